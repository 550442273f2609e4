"""What the contenders are given to schedule."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from itertools import accumulate

from bench.binding.dialects import Gang
from bench.binding.shape import Shape
from muster.objects import Object, Objects, manifests, pods
from muster.objects.amounts import quantity
from muster.objects.names import GPU, HOSTNAME, ZONE
from muster.sandbox import device_manifests
from muster.sandbox.snapshot import Snapshot

GPUS_A_NODE = 8
WARM_UP_PODS = 20

_MOST_REPLICAS = 100
_MOST_ZONES = 10


class Skill(Flag):
    """What a workload can need of a contender, beyond binding a backlog of plain pods."""

    NONE = 0
    ARRIVALS = auto()
    RULES = auto()
    CLAIMS = auto()
    SHARES = auto()


@dataclass(frozen=True)
class Load:
    nodes: Objects
    gangs: list[Gang]
    arrival_rate: float | None = None
    """Pods a second. None for a backlog, which is all there before the contender starts."""
    objects: Objects = field(default_factory=list)
    """What else the pods need."""

    @property
    def pod_count(self) -> int:
        return sum(len(gang.pods) for gang in self.gangs)


@dataclass(frozen=True)
class Workload:
    name: str
    pod_count: Callable[[Shape], int]
    option: str
    """The one that sets the number of pods."""
    build: Callable[[Shape, int], Load]
    """Given a number of pods for which the nodes have room."""
    needs: Skill = Skill.NONE
    faults: Callable[[Snapshot], Iterator[str]] | None = None
    """For pods with a rule: where the outcome breaks it."""

    def load(self, shape: Shape) -> Load:
        return self.build(shape, self.pod_count(shape))


def nodes(count: int, gpus: int = GPUS_A_NODE) -> Objects:
    return [manifests.node(f"node-{index}", gpus) for index in range(count)]


def _alone(pod: Object) -> Gang:
    return Gang(pod["metadata"]["name"], [pod])


def _single_pods(shape: Shape, count: int) -> Load:
    return Load(shape.nodes, [_alone(shape.pod(f"single-{index}")) for index in range(count)])


def _gang(shape: Shape, name: str, size: int) -> Gang:
    return Gang(name, [shape.pod(f"{name}-{index}") for index in range(size)])


def _gangs(shape: Shape, count: int) -> Load:
    sizes = (min(shape.gang_size, left) for left in range(count, 0, -shape.gang_size))
    return Load(shape.nodes, [_gang(shape, f"gang-{n}", size) for n, size in enumerate(sizes)])


def _large_gang(shape: Shape, count: int) -> Load:
    return Load(shape.nodes, [_gang(shape, "large", count)])


def _trickle(shape: Shape, count: int) -> Load:
    return Load(shape.nodes, _single_pods(shape, count).gangs, shape.arrival_rate)


def _apps(shape: Shape, count: int, replicas: int, rule: Callable[[Object], Object]) -> list[Gang]:
    """`rule` makes the fields of a pod's spec from the selector of its app."""

    def replica(index: int) -> Object:
        labels = {"app": f"app-{index // replicas}"}
        return shape.pod(f"replica-{index}", labels=labels, **rule({"matchLabels": labels}))

    return [_alone(replica(index)) for index in range(count)]


def _anti_affinity(shape: Shape, count: int) -> Load:
    def rule(selector: Object) -> Object:
        terms = [{"topologyKey": HOSTNAME, "labelSelector": selector}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        return {"affinity": {"podAntiAffinity": required}}

    # However the earlier pods were placed, this many nodes have room left for the last one.
    never_full = sum(filled >= count for filled in accumulate(sorted(shape.room.values())))
    return Load(shape.nodes, _apps(shape, count, min(_MOST_REPLICAS, never_full), rule))


def _replicas_together(cluster: Snapshot) -> Iterator[str]:
    crowds = Counter((pods.labels(pod)["app"], pods.node_of(pod)) for pod in cluster.pods.values())
    return (f"{app} has {n} pods on {node}" for (app, node), n in crowds.items() if n > 1)


def _spread(shape: Shape, count: int) -> Load:
    def rule(selector: Object) -> Object:
        evenly = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [{**evenly, "labelSelector": selector}]}

    def cut_into(zones: int) -> dict[str, int]:
        return {name: index * zones // len(shape.room) for index, name in enumerate(shape.room)}

    def each_takes_its_part(zones: int) -> bool:
        room: Counter[int] = Counter()
        for name, zone in cut_into(zones).items():
            room[zone] += shape.room[name]
        return all(room[zone] >= math.ceil(count / zones) for zone in range(zones))

    # The apps divide among the zones, so every zone gets the same number of pods, to within one.
    zones = max(filter(each_takes_its_part, range(1, _MOST_ZONES + 1)))
    zone_of, zoned = cut_into(zones), copy.deepcopy(shape.nodes)
    for meta in (node["metadata"] for node in zoned):
        meta["labels"][ZONE] = f"zone-{zone_of.get(meta['name'], 0)}"
    return Load(zoned, _apps(shape, count, _MOST_REPLICAS // zones * zones, rule))


def _skewed_apps(cluster: Snapshot) -> Iterator[str]:
    zone_of = {name: pods.labels(node)[ZONE] for name, node in cluster.nodes.items()}
    apps: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in cluster.pods.values():
        apps[pods.labels(pod)["app"]][zone_of[pods.node_of(pod)]] += 1
    for app, by_zone in apps.items():
        counts = [by_zone[zone] for zone in set(zone_of.values())]
        if max(counts) - min(counts) > 1:
            yield f"{app} has {max(counts)} pods in one zone and {min(counts)} in another"


def _claims(shape: Shape, count: int) -> Load:
    """Each GPU is a device in a slice, not a resource of its node, and each pod has a claim."""
    bare, objects = copy.deepcopy(shape.nodes), [device_manifests.device_class()]
    for node in bare:
        gpus = int(quantity(node["status"]["allocatable"].get(GPU, 0)))
        objects += device_manifests.gpu_pool(node["metadata"]["name"], gpus)
        for room in ("capacity", "allocatable"):
            node["status"][room].pop(GPU, None)
    names = [f"claimant-{index}" for index in range(count)]
    request = device_manifests.request(count=shape.gpus_a_pod)
    objects += [device_manifests.claim(name, request) for name in names]
    return Load(
        bare, [_alone(shape.pod(each, gpus=0, claim=each)) for each in names], None, objects
    )


def _halves(shape: Shape, count: int) -> Load:
    half = {"gpus": 0, "fraction": 0.5, "cards": shape.gpus_a_pod}
    return Load(shape.nodes, [_alone(shape.pod(f"half-{n}", **half)) for n in range(count)])


def _pods(shape: Shape) -> int:
    return shape.pods


SINGLE_PODS = Workload("single-pods", _pods, "--pods", _single_pods)
GANGS = Workload("gangs", _pods, "--pods", _gangs)
LARGE_GANG = Workload("large-gang", lambda shape: shape.large_gang, "--large-gang", _large_gang)
TRICKLE = Workload(
    "trickle", lambda shape: WARM_UP_PODS + shape.arrivals, "--arrivals", _trickle, Skill.ARRIVALS
)
ANTI_AFFINITY = Workload(
    "anti-affinity", _pods, "--pods", _anti_affinity, Skill.RULES, _replicas_together
)
SPREAD = Workload("spread", _pods, "--pods", _spread, Skill.RULES, _skewed_apps)
CLAIMS = Workload("claims", _pods, "--pods", _claims, Skill.CLAIMS)
HALVES = Workload("half-gpus", _pods, "--pods", _halves, Skill.SHARES)
OWNERS = Workload("owners", _pods, "--jobs", _gangs)
"""Has a command of its own, in which Muster is its own peer."""
WORKLOADS = {
    each.name: each
    for each in (SINGLE_PODS, GANGS, LARGE_GANG, TRICKLE, ANTI_AFFINITY, SPREAD, CLAIMS, HALVES)
}
