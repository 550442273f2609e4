"""Schedulers whose binaries the user supplies, and how each is set up to do its best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.binding.dialects import Dialect, Gang, with_pod_groups
from muster.objects import Object, Objects
from muster.objects.amounts import in_words, requested

# Each pauses between cycles. The first cycle decides a whole backlog, and later ones only take CPU
# from its binds. In a trickle, a pod waits for the next cycle.
BACKLOG_PERIOD_SECONDS, TRICKLE_PERIOD_SECONDS = 10, 0.01


@dataclass(frozen=True)
class Peer:
    name: str
    dialect: Dialect
    programs: Mapping[str, Sequence[str]]
    """Flags by binary. They may name `{period}`, the pause between cycles, and `{KUBECONFIG}`."""
    definitions: Sequence[str]
    """The CRDs that these programs read."""
    queues: Objects
    folder_variables: Sequence[str] = ()
    """Environment variables that say where it may put files."""


def _queue(api_version: str, name: str, **fields: Object) -> Object:
    return {"apiVersion": api_version, "kind": "Queue", "metadata": {"name": name}, **fields}


_VOLCANO_API = "scheduling.volcano.sh/v1beta1"


def _volcano_group(gang: Gang) -> Object:
    size = len(gang.pods)
    needs = {name: in_words(size * amount) for name, amount in requested(gang.pods[0]).items()}
    # Admitted already, as a group is by the time that Volcano's job controller creates its pods.
    return {
        "spec": {"minMember": size, "minResources": needs, "queue": "default"},
        "status": {"phase": "Inqueue"},
    }


VOLCANO = Peer(
    "volcano",
    with_pod_groups("volcano", "scheduling.k8s.io/group-name", _VOLCANO_API, _volcano_group),
    programs={
        "vc-scheduler": (
            "--schedule-period={period}",
            "--kubeconfig={KUBECONFIG}",
            "--kube-api-qps=-1",
            "--leader-elect=false",
        )
    },
    definitions=(
        "podgroups.scheduling.volcano.sh",
        "queues.scheduling.volcano.sh",
        "numatopologies.nodeinfo.volcano.sh",
        "hypernodes.topology.volcano.sh",
        "nodeshards.shard.volcano.sh",
    ),
    queues=[
        _queue(_VOLCANO_API, name, spec={"weight": 1, **spec}, status={"state": "Open"})
        for name, spec in (("root", {}), ("default", {"parent": "root"}))
    ],
    # It always opens a Unix socket for its log level, by default in a shared folder.
    folder_variables=("DEBUG_SOCKET_DIR",),
)

_KAI_UNLIMITED = {
    resource: {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    for resource in ("cpu", "gpu", "memory")
}


def _kai_group(gang: Gang) -> Object:
    return {"spec": {"minMember": len(gang.pods), "queue": "default-queue"}}


KAI = Peer(
    "kai",
    with_pod_groups("kai-scheduler", "pod-group-name", "scheduling.run.ai/v2alpha2", _kai_group),
    programs={
        "scheduler": (
            "--schedule-period={period}",
            "--qps=-1",
            "--v=0",
            # Neither server can be turned off. The second is always on loopback.
            "--listen-address=127.0.0.1:0",
            "--plugin-server-port=0",
        ),
        "binder": (
            "--qps=-1",
            "--max-concurrent-reconciles=32",
            "--zap-log-level=error",
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
        ),
    },
    definitions=(
        "podgroups.scheduling.run.ai",
        "queues.scheduling.run.ai",
        "bindrequests.scheduling.run.ai",
        "topologies.kai.scheduler",
    ),
    queues=[
        _queue("scheduling.run.ai/v2", name, spec={"resources": _KAI_UNLIMITED, **spec})
        for name, spec in (("top", {}), ("default-queue", {"parentQueue": "top"}))
    ],
)

PEERS = {each.name: each for each in (VOLCANO, KAI)}

KUEUE = "kueue"
"""It binds nothing, and so is a peer only in the admission benchmark."""
