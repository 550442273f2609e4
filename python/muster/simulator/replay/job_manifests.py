"""A trace's job as Kubernetes would have it: a Job, and its pods."""

import math
from collections.abc import Iterator, Mapping

from muster.objects import Object, Objects, manifests
from muster.objects.names import USER
from muster.simulator.replay.policy import ONE_QUEUE, Policy
from muster.simulator.replay.queue_tree import queue_name
from muster.simulator.traces.job import Job

_IGNORE_EVICTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
}


def owner(name: str) -> Object:
    """It has only what the engine reads of a Job: that it replaces every evicted pod."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"podFailurePolicy": _IGNORE_EVICTIONS},
    }


def members(job: Job, made: Object, policy: Policy, classes: Mapping[str, Object]) -> Objects:
    """The pods of the Job that was `made`, each still with that Job's name."""
    name, sizes = made["metadata"]["name"], list(_sizes(job))
    terms: Object = {"queue": ONE_QUEUE}
    if not policy.is_baseline:
        terms = {
            "queue": queue_name(job.queue),
            "preemptible": None if job.preemptible else False,
            "labels": {USER: job.user} if job.user else None,
            **(
                classes[job.priority]
                if isinstance(job.priority, str)
                else {"priority": job.priority}
            ),
        }
    if len(sizes) > 1:
        terms |= {"group": name, "min_member": len(sizes)}
    if job.time_limit:
        terms["max_runtime"] = f"{math.ceil(job.time_limit)}s"
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}
    pods = [manifests.pod(name, **size, **terms) for size in sizes]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [reference | {"uid": made["metadata"]["uid"]}]
    return pods


def _sizes(job: Job) -> Iterator[Object]:
    for part in job.parts:
        each, spare = divmod(int(part.gpus), part.nodes)
        for index in range(part.nodes):
            yield {
                "gpus": each + (index < spare),
                "fraction": f"{part.gpus:.9f}" if 0 < part.gpus < 1 else None,
                "cpu": f"{int(1000 * part.cpus / part.nodes)}m" if part.cpus else None,
                "memory": f"{int(part.memory_mib / part.nodes)}Mi" if part.memory_mib else None,
            }
