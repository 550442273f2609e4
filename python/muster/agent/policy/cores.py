"""Which CPUs each Exclusive pod has to itself."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

Cpus: TypeAlias = frozenset[int]
Zone: TypeAlias = Sequence[Cpus]
"""A NUMA zone's cores, each with its hardware threads."""


def assign(
    zones: Sequence[Zone], wanted: Mapping[str, int], before: Mapping[str, Cpus]
) -> dict[str, Cpus]:
    """Pods keep what they have. Others are served in order, and left out if no zone has room.

    The node's first core is never given, so that the other pods always have one.
    """
    cores = [core for zone in zones for core in zone]
    first: Cpus = min(cores, key=min)
    free = frozenset[int]().union(*cores) - first
    given = {}
    for pod, cpus in before.items():
        if len(cpus) == wanted.get(pod) and cpus <= free:
            given[pod], free = cpus, free - cpus
    for pod, count in wanted.items():
        if pod in given:
            continue
        room = [(sum(len(core & free) for core in zone), zone) for zone in zones]
        if fitting := [each for each in room if each[0] >= count]:
            # The fullest zone that fits, which keeps the emptier for a larger pod.
            given[pod] = _take(min(fitting, key=lambda each: each[0])[1], free, count)
            free -= given[pod]
    return given


def _take(zone: Zone, free: Cpus, count: int) -> Cpus:
    """Whole cores, then the threads of cores that are split already, then of one more core."""
    taken: list[int] = []
    for core in zone:
        if core <= free and len(taken) + len(core) <= count:
            taken += core
    rest = sorted(zone, key=lambda core: core <= free)
    taken += [cpu for core in rest for cpu in sorted(core & free) if cpu not in taken]
    return frozenset(taken[:count])
