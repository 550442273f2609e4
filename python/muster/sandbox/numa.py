"""A node's NUMA zones, as its kubelet hands them out and as NodeResourceTopology shows them.

A resource is aligned if the zones list it. Listing CPUs or memory stands for the `static` policy of
that resource's manager. No policy option is modelled.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

from muster.objects import Object
from muster.objects.amounts import Amounts, amounts, in_words, peak
from muster.objects.manifests import Quantity
from muster.sandbox.numa_hints import Hint, Zones, merge, subsets

Policy: TypeAlias = Literal["none", "best-effort", "restricted", "single-numa-node"]
ByZone: TypeAlias = defaultdict[tuple[int, str], Fraction]

MISALIGNED = "TopologyAffinityError"
NOT_ALLOCATED = "UnexpectedAdmissionError"


class Rejection(Exception):
    """Its text is the pod's `status.reason`."""


@dataclass
class Grant:
    """What a pod has of each zone until it ends."""

    taken: ByZone = field(default_factory=lambda: defaultdict(Fraction))
    memory_groups: set[Zones] = field(default_factory=set)


class Numa:
    def __init__(
        self,
        zones: Sequence[Mapping[str, Quantity]],
        policy: Policy = "single-numa-node",
        scope: Literal["container", "pod"] = "container",
        reserved: Mapping[str, Quantity] | None = None,
    ) -> None:
        """`zones` has each zone's capacity. The system keeps `reserved` of every one."""
        self.policy, self.scope, self.count = policy, scope, len(zones)
        self.capacity: ByZone = defaultdict(Fraction)
        self.allocatable: ByZone = defaultdict(Fraction)
        for zone, capacity in enumerate(zones):
            for name, amount in amounts(capacity).items():
                self.capacity[zone, name] = amount
                self.allocatable[zone, name] = amount - amounts(reserved).get(name, 0)
        self._listed = list(self.capacity)

    def admit(self, pod: Object, others: Collection[Grant]) -> Grant:
        """Raises `Rejection` if the kubelet would fail the pod."""
        spec = pod["spec"]
        admission = _Admission(self, others)
        for_the_pod = None
        if self.scope == "pod":
            for_the_pod = admission.align(peak(spec, lambda each: self._aligned(pod, each)))
        init = spec.get("initContainers", [])
        for container in init + spec["containers"]:
            request = self._aligned(pod, container)
            ends_early = container in init and container.get("restartPolicy") != "Always"
            admission.take(request, for_the_pod or admission.align(request), ends_early)
        return admission.grant

    def report(self, node: str, grants: Collection[Grant]) -> Object:
        free = self.free(grants)
        zones = [
            {
                "name": f"node-{zone}",
                "type": "Node",
                "resources": [
                    {
                        "name": name,
                        "capacity": in_words(self.capacity[zone, name]),
                        "allocatable": in_words(self.allocatable[zone, name]),
                        "available": in_words(free[zone, name]),
                    }
                    for where, name in self._listed
                    if where == zone
                ],
            }
            for zone in range(self.count)
        ]
        return {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": node},
            "attributes": [
                {"name": "topologyManagerPolicy", "value": self.policy},
                {"name": "topologyManagerScope", "value": self.scope},
            ],
            "zones": zones,
        }

    def free(self, grants: Collection[Grant]) -> ByZone:
        free = self.allocatable.copy()
        for grant in grants:
            for place, amount in grant.taken.items():
                free[place] -= amount
        return free

    def _aligned(self, pod: Object, container: Object) -> Amounts:
        # The CPU and memory managers pass over a pod that has pod-level resources.
        pinned = pod["status"]["qosClass"] == "Guaranteed" and not pod["spec"].get("resources")
        listed = {name for _, name in self._listed}

        def counts(name: str, amount: Fraction) -> bool:
            if name == "cpu":
                return pinned and amount.denominator == 1
            return pinned or not _is_memory(name)

        request = amounts(container.get("resources", {}).get("requests"))
        return {
            name: amount
            for name, amount in request.items()
            if amount and name in listed and counts(name, amount)
        }


class _Admission:
    """One pod's containers being given their zones, one after another."""

    def __init__(self, numa: Numa, others: Collection[Grant]) -> None:
        self.grant = Grant()
        self._numa = numa
        self._free = numa.free(others)
        self._groups = {group for other in others for group in other.memory_groups}
        # What init containers leave to those that follow. Memory passes only within one group.
        self._reusable: ByZone = defaultdict(Fraction)
        self._reusable_memory: defaultdict[tuple[Zones, str], Fraction] = defaultdict(Fraction)

    def align(self, request: Amounts) -> Hint:
        """The zones for a request. With none, each resource's manager chooses for itself."""
        if self._numa.policy == "none":
            return Hint(frozenset(), False)
        memory, units = _split(request)
        offers = [self._unit_hints(name, amount) for name, amount in units.items()]
        # Having no hint reads as having no preference, so such memory fails only when it is taken.
        if memory and (offer := self._memory_hints(memory)):
            offers.append(offer)
        if not offers:
            return Hint(frozenset(), True)
        if self._numa.policy == "single-numa-node":
            offers = [[hint for hint in offer if len(hint.zones) == 1] for offer in offers]
        best = merge(offers, self._numa.count)
        if not best.preferred and self._numa.policy != "best-effort":
            raise Rejection(MISALIGNED)
        return best

    def take(self, request: Amounts, hint: Hint, ends_early: bool) -> None:
        memory, units = _split(request)
        zones = sorted(range(self._numa.count), key=lambda zone: zone not in hint.zones)
        for name, amount in units.items():
            reused = _draw(self._reusable, name, amount, zones)
            fresh = self._take_free(name, amount - sum(reused.values()), zones)
            if ends_early:
                for zone in zones:
                    self._reusable[zone, name] += reused[zone] + fresh[zone]
        if memory:
            self._take_memory(memory, hint, ends_early)

    def _take_memory(self, request: Amounts, hint: Hint, ends_early: bool) -> None:
        covering = (each for each in self._memory_hints(request) if each.zones >= hint.zones)
        group, preferred = next(covering, (None, False))
        if group is None or (hint.preferred and not preferred and group != hint.zones):
            raise Rejection(NOT_ALLOCATED)
        self._groups.add(group)
        self.grant.memory_groups.add(group)
        for name, amount in request.items():
            spare = self._reusable_memory[group, name]
            self._take_free(name, amount - min(amount, spare), sorted(group))
            left = max(spare, amount) if ends_early else spare - min(amount, spare)
            self._reusable_memory[group, name] = left

    def _take_free(self, name: str, amount: Fraction, zones: list[int]) -> dict[int, Fraction]:
        drawn = _draw(self._free, name, amount, zones)
        if sum(drawn.values()) < amount:
            raise Rejection(NOT_ALLOCATED)
        for zone, part in drawn.items():
            self.grant.taken[zone, name] += part
        return drawn

    def _unit_hints(self, name: str, amount: Fraction) -> list[Hint]:
        """For CPUs or a device. The fewest zones count even the units that are reserved."""
        choices = subsets(self._numa.count)
        fewest = next(
            (len(zones) for zones in choices if _sum(self._numa.capacity, zones, name) >= amount), 0
        )
        inherited = {zone for zone in range(self._numa.count) if self._reusable[zone, name]}
        return [
            Hint(zones, len(zones) == fewest)
            for zones in choices
            if zones >= inherited
            and _sum(self._free, zones, name) + _sum(self._reusable, zones, name) >= amount
        ]

    def _memory_hints(self, request: Amounts) -> list[Hint]:
        """For memory and huge pages together. A zone serves one group of zones at a time."""
        large_enough = [
            zones
            for zones in subsets(self._numa.count)
            if all(_sum(self._numa.allocatable, zones, name) >= request[name] for name in request)
        ]
        return [
            Hint(zones, len(zones) == len(large_enough[0]))
            for zones in large_enough
            if all(group == zones or group.isdisjoint(zones) for group in self._groups)
            and all(
                _sum(self._free, zones, name) + self._reusable_memory[zones, name] >= amount
                for name, amount in request.items()
            )
        ]


def _is_memory(resource: str) -> bool:
    return resource == "memory" or resource.startswith("hugepages-")


def _split(request: Amounts) -> tuple[Amounts, Amounts]:
    """The memory in a request, and what comes in units: CPUs and devices."""
    memory = {name: amount for name, amount in request.items() if _is_memory(name)}
    return memory, {name: amount for name, amount in request.items() if name not in memory}


def _sum(pool: ByZone, zones: Iterable[int], name: str) -> Fraction:
    return sum((pool[zone, name] for zone in zones), Fraction())


def _draw(pool: ByZone, name: str, amount: Fraction, zones: list[int]) -> dict[int, Fraction]:
    """Remove up to `amount` from the pool, zone by zone, and say how much each zone gave."""
    drawn = {}
    for zone in zones:
        drawn[zone] = min(amount, pool[zone, name])
        pool[zone, name] -= drawn[zone]
        amount -= drawn[zone]
    return drawn
