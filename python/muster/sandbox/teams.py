"""The demo's own cluster: five teams that together want more GPUs than there are."""

from muster.objects import Object
from muster.objects.manifests import gang, node, pod, pods, queue
from muster.objects.names import CLIQUE, GPU_MODEL, RACK, TOPOLOGY_REQUIRED, ZONE

_H100 = {GPU_MODEL: "NVIDIA-H100-80GB-HBM3"}
_L40S = {GPU_MODEL: "NVIDIA-L40S"}


def settings() -> Object:
    return {"topology": {"levels": [ZONE, RACK]}}


def nodes() -> list[Object]:
    """One zone has two racks of H100s, each an NVLink domain. The other has a rack of L40Ss."""

    def h100(index: int) -> Object:
        place = {ZONE: "east", RACK: f"rack-{index // 2}", CLIQUE: f"clique-{index // 2}"}
        return node(f"h100-{index}", 8, labels=_H100 | place, gpu_memory_mib=81920)

    def l40s(index: int) -> Object:
        place = {ZONE: "west", RACK: "rack-2"}
        return node(f"l40s-{index}", 4, labels=_L40S | place, gpu_memory_mib=49152)

    return [*map(h100, range(4)), *map(l40s, range(2))]


def queues() -> list[Object]:
    return [
        queue("research", guarantee=30),
        queue("vision", parent="research", guarantee=16),
        queue("language", parent="research", guarantee=8, limit=12),
        queue("robotics", parent="research", guarantee=6),
        queue("serving", guarantee=5),
        queue("notebooks", guarantee=1, limit=2),
    ]


def jobs() -> list[Object]:
    return [
        *gang("detector", 2, 8, queue="vision", annotations={TOPOLOGY_REQUIRED: RACK}),
        *gang("video-model", 4, 8, queue="vision", nodeSelector=_H100),
        pod("giant", 16, queue="vision"),
        pod("typo", 1, queue="visoin"),
        *gang("finetune", 2, 4, queue="language", nodeSelector=_H100),
        *pods("sweep", 6, 1, queue="language", nodeSelector=_H100),
        *gang("half-submitted", 2, 1, minimum=4, queue="language"),
        *gang("chat", 2, 2, queue="serving", preemptible=False, nodeSelector=_L40S),
        *pods("embeddings", 3, gpu_memory="12Gi", queue="serving", nodeSelector=_L40S),
        *pods("notebook", 10, fraction="0.25", queue="notebooks", nodeSelector=_L40S),
    ]


def late_jobs() -> list[Object]:
    """These come when the others run, and take back what their queue has lent."""
    return [pod("grasping", 6, queue="robotics", nodeSelector=_H100)]
