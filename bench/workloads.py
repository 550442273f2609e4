"""What the contenders are given to schedule."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from muster.sandbox import manifests, pods
from muster.sandbox.api import Object, Objects
from muster.sandbox.snapshot import Snapshot

GPUS_A_NODE = 8

_HOST = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_MOST_REPLICAS = 100
_MOST_ZONES = 10


@dataclass(frozen=True)
class Workload:
    name: str
    objects: Callable[[int, int, str], Objects]
    """From the numbers of nodes and pods, and the scheduler's name. A pod takes one GPU."""
    faults: Callable[[Snapshot], Iterator[str]] | None = None
    """For pods with a rule: where the outcome breaks it."""


def nodes(count: int) -> Objects:
    return [manifests.node(f"node-{index}", GPUS_A_NODE) for index in range(count)]


def _single_pods(node_count: int, count: int, scheduler: str) -> Objects:
    singles = manifests.pods("single", count, 1, cpu=1, memory="4Gi", schedulerName=scheduler)
    return nodes(node_count) + singles


def _apps(count: int, replicas: int, scheduler: str, rule: Callable[[Object], Object]) -> Objects:
    """`rule` makes the fields of a pod's spec from the selector of its app."""

    def replica(index: int) -> Object:
        labels = {"app": f"app-{index // replicas}"}
        spec = {"schedulerName": scheduler, **rule({"matchLabels": labels})}
        return manifests.pod(f"replica-{index}", 1, cpu=1, memory="4Gi", labels=labels, **spec)

    return [replica(index) for index in range(count)]


def _anti_affinity(node_count: int, count: int, scheduler: str) -> Objects:
    def rule(selector: Object) -> Object:
        terms = [{"topologyKey": _HOST, "labelSelector": selector}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        return {"affinity": {"podAntiAffinity": required}}

    # However the earlier pods were placed, this many nodes have room left for the last app.
    never_full = node_count - (count - 1) // GPUS_A_NODE
    return nodes(node_count) + _apps(count, min(_MOST_REPLICAS, never_full), scheduler, rule)


def _replicas_together(cluster: Snapshot) -> Iterator[str]:
    crowds = Counter((pods.labels(pod)["app"], pods.node_of(pod)) for pod in cluster.pods.values())
    return (f"{app} has {n} pods on {node}" for (app, node), n in crowds.items() if n > 1)


def _spread(node_count: int, count: int, scheduler: str) -> Objects:
    def rule(selector: Object) -> Object:
        evenly = {"topologyKey": _ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [{**evenly, "labelSelector": selector}]}

    # With equal zones and apps that divide among them, no zone is full before the others.
    zones = max(each for each in range(1, _MOST_ZONES + 1) if node_count % each == 0)
    zoned = nodes(node_count)
    for index, node in enumerate(zoned):
        node["metadata"]["labels"][_ZONE] = f"zone-{index * zones // node_count}"
    return zoned + _apps(count, _MOST_REPLICAS // zones * zones, scheduler, rule)


def _skewed_apps(cluster: Snapshot) -> Iterator[str]:
    zone_of = {name: pods.labels(node)[_ZONE] for name, node in cluster.nodes.items()}
    apps: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in cluster.pods.values():
        apps[pods.labels(pod)["app"]][zone_of[pods.node_of(pod)]] += 1
    for app, by_zone in apps.items():
        counts = [by_zone[zone] for zone in set(zone_of.values())]
        if max(counts) - min(counts) > 1:
            yield f"{app} has {max(counts)} pods in one zone and {min(counts)} in another"


SINGLE_PODS = Workload("single-pods", _single_pods)
ANTI_AFFINITY = Workload("anti-affinity", _anti_affinity, _replicas_together)
SPREAD = Workload("spread", _spread, _skewed_apps)
WORKLOADS = {each.name: each for each in (SINGLE_PODS, ANTI_AFFINITY, SPREAD)}
