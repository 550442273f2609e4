"""Offers pods to the engine one by one. None leaves, and one that does not fit is dropped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import orjson

from muster.config import Settings
from muster.objects import Object, Objects, pods
from muster.objects.amounts import quantity
from muster.objects.names import GPU, GPU_MODEL, SHARE_FRACTION
from muster.simulator import SimulationError
from muster.simulator.clock import MINUTE_MS
from muster.simulator.cluster import VirtualCluster

_POD_SLOTS = str(10**9)
"""So many that they neither limit fit nor sway a score."""


@dataclass(frozen=True)
class Placement:
    pod: str
    gpus: Fraction
    node: str = ""
    """Empty for a pod that did not fit."""
    cards: tuple[int, ...] = ()


def pack(
    nodes: Objects, offered: Objects, settings: Settings, advance: Callable[[], None]
) -> list[Placement]:
    """The objects are an openb list's. `advance` is called after each pod."""
    cluster = VirtualCluster(map(_without_pod_limit, nodes), settings)
    # Room only shrinks, so a shape that once fitted nowhere need not be looked into again.
    unfit: set[bytes] = set()
    placements = []
    for manifest in offered:
        name, gpus = manifest["metadata"]["name"], gpus_asked(manifest)
        pod = _offer(cluster, manifest)
        if node := pods.node_of(pod):
            cards = cluster.api.kubelets[node].cards_of(pod)
            placements.append(Placement(name, gpus, node, tuple(cards)))
        else:
            if (shape := orjson.dumps([pod["spec"], pods.annotations(pod)])) not in unfit:
                _expect_no_room(cluster, pod)
                unfit.add(shape)
            cluster.api.delete(pod)
            placements.append(Placement(name, gpus))
        advance()
    cluster.expect_no_warnings()
    if cluster.api.evictions:
        raise SimulationError(f"the engine evicted {cluster.api.evictions} pods, and none may move")
    return placements


def gpus_asked(pod: Object) -> Fraction:
    whole = pod["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0)
    return quantity(pods.annotations(pod).get(SHARE_FRACTION, whole))


def gpus_on(nodes: Objects) -> int:
    return sum(int(quantity(node["status"]["allocatable"].get(GPU, 0))) for node in nodes)


def absent_models(nodes: Objects, offered: Objects) -> list[str]:
    present = {pods.labels(node).get(GPU_MODEL) for node in nodes}
    return sorted({model for pod in offered for model in _models(pod) if model not in present})


def _without_pod_limit(node: Object) -> Object:
    room = node["status"]["allocatable"] | {"pods": _POD_SLOTS}
    return node | {"status": node["status"] | {"capacity": room, "allocatable": room}}


def _offer(cluster: VirtualCluster, manifest: Object) -> Object:
    """Returns the pod once it is bound or has been told why not."""
    pod = cluster.api.create(manifest | {"spec": manifest["spec"] | {"preemptionPolicy": "Never"}})

    def is_answered() -> bool:
        return "nodeName" in pod["spec"] or (
            "conditions" in pod["status"] and not pods.is_about_to_start(pod)
        )

    cluster.run(cluster.clock.now + MINUTE_MS, is_answered)
    return pod


def _expect_no_room(cluster: VirtualCluster, pod: Object) -> None:
    """Dropping a pod that fits could flatter the figure, so the engine's word is not taken."""
    for name in _allowed_nodes(cluster, pod):
        if cluster.api.kubelets[name].has_room(pod):
            raise SimulationError(
                f"pod {pod['metadata']['name']} fits on node {name}, but the engine did not "
                f"place it: {pods.waiting_reason(pod)}"
            )


def _allowed_nodes(cluster: VirtualCluster, pod: Object) -> Iterator[str]:
    models = _models(pod)
    for node in cluster.api.all("nodes"):
        if not models or pods.labels(node).get(GPU_MODEL) in models:
            yield node["metadata"]["name"]


def _models(pod: Object) -> list[str]:
    if not (affinity := pod["spec"].get("affinity")):
        return []
    required = affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return list(required["nodeSelectorTerms"][0]["matchExpressions"][0]["values"])
