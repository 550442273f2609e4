"""A cluster of any size with one mix of work: ten pods a node take 7/8 of its GPUs."""

import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any

from muster.objects import Object, Objects, manifests
from muster.objects.names import RACK, ZONE

GPUS_A_NODE, PODS_A_NODE = 8, 10
WAVE = 100
"""So many pods have one job of each kind."""

_QUEUES = 10
_JOBS: tuple[tuple[str, int, dict[str, Any]], ...] = (
    ("train", 8, {"gpus": 2, "cpu": 24, "memory": "192Gi", "min_member": 8}),
    ("sweep", 24, {"gpus": 1, "cpu": 8, "memory": "64Gi"}),
    ("evaluate", 16, {"gpus": 1, "cpu": 12, "memory": "32Gi"}),
    ("finetune", 4, {"gpus": 2, "cpu": 16, "memory": "128Gi"}),
    ("serve", 8, {"fraction": 0.5, "cpu": 4, "memory": "16Gi"}),
    ("notebook", 8, {"fraction": 0.25, "cpu": 2, "memory": "8Gi"}),
    ("prepare", 32, {"cpu": 4, "memory": "16Gi"}),
)


def node_name(index: int) -> str:
    return f"gpu-node-{index:05}.cluster.internal"


def nodes(start: int, stop: int) -> Objects:
    def node(index: int) -> Object:
        labels = {ZONE: f"zone-{index % 3}", RACK: f"rack-{index // 25}"}
        return manifests.node(
            node_name(index), GPUS_A_NODE, cpu=128, memory="1Ti", model="H100", labels=labels
        )

    return list(map(node, range(start, stop)))


def queues() -> Objects:
    return [manifests.queue(f"team-{index}") for index in range(_QUEUES)]


def waves() -> Iterator[Objects]:
    """Each wave is one team's."""
    for number in count():
        queue = f"team-{number % _QUEUES}"
        yield [
            pod
            for kind, size, each in _JOBS
            for pod in job_pods(f"{kind}-experiment-{number:06}", size, queue=queue, **each)
        ]


def like_waves() -> Iterator[Objects]:
    """Of one-GPU pods only."""
    for number in count():
        queue = f"team-{number % _QUEUES}"
        yield job_pods(f"sweep-experiment-{number:06}", WAVE, queue=queue, gpus=1, cpu=8)


def job_pods(job: str, size: int, **each: Any) -> Objects:
    """With the labels and the owner that the Job controller gives them, since those take memory."""
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, job))
    labels = {"job-name": job, "controller-uid": uid}
    labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": uid, "controller": True}
    group = job if "min_member" in each else None
    pods = manifests.pods(job, size, group=group, labels=labels, **each)
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    return pods
