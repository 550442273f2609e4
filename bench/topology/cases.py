"""The gangs, with their rules and without, and what those rules promise."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.topology.cluster import BLOCK, RACK, ZONE, Cluster
from muster.objects import Object, Objects, manifests

GPUS_A_MEMBER = 2
SUBGROUPS = 8
SEGMENT = 8

_GANG = "train"


@dataclass(frozen=True)
class Case:
    name: str
    gang: Callable[[int, bool], tuple[Object, Objects]]
    """The PodGroup and the pods by rank, from their number and whether they have the rules."""
    faults: Callable[[Cluster, Sequence[str]], Iterator[str]]
    """Where the pods' nodes, by rank, break the rules."""


def _member(number: int, rank: int, labels: dict[str, str]) -> Object:
    labels = {"batch.kubernetes.io/job-completion-index": str(rank), **labels}
    name = f"{_GANG}-{number}"
    return manifests.pod(name, GPUS_A_MEMBER, cpu=2, memory="8Gi", group=_GANG, labels=labels)


def _flat(size: int, ruled: bool) -> tuple[Object, Objects]:
    group = manifests.pod_group(_GANG, minMember=size)
    if ruled:
        group["spec"]["topology"] = {"required": ZONE, "preferred": RACK}
    return group, [_member(rank, rank, {}) for rank in range(size)]


def _nested(size: int, ruled: bool) -> tuple[Object, Objects]:
    each = size // SUBGROUPS
    parts: Objects = [{"name": f"part-{index}", "minMember": each} for index in range(SUBGROUPS)]
    group = manifests.pod_group(_GANG, subGroups=parts)
    if ruled:
        group["spec"]["topology"] = {"required": ZONE}
        for part in parts:
            part["topology"] = {"required": BLOCK}
            part["segments"] = {"size": SEGMENT, "topology": {"required": RACK}}
    return group, [
        _member(number, number % each, {"muster.sh/subgroup": f"part-{number // each}"})
        for number in range(size)
    ]


def _split(cluster: Cluster, nodes: Sequence[str], size: int, level: str) -> Iterator[str]:
    for start in range(0, len(nodes), size):
        domains = {cluster.labels[node][level] for node in nodes[start : start + size]}
        if len(domains) > 1:
            yield f"pods {start} to {start + size - 1} span {len(domains)} values of {level}"


def _flat_faults(cluster: Cluster, nodes: Sequence[str]) -> Iterator[str]:
    yield from _split(cluster, nodes, len(nodes), ZONE)
    blocks, racks = ([cluster.labels[node][level] for node in nodes] for level in (BLOCK, RACK))
    for places in (blocks, racks, nodes):
        runs = Counter(place for place, _ in itertools.groupby(places))
        yield from (f"the ranks in {place} have gaps" for place, n in runs.items() if n > 1)

    room: Counter[str] = Counter()
    for node, labels in cluster.labels.items():
        if labels[ZONE] == cluster.labels[nodes[0]][ZONE]:
            room[labels[BLOCK]] += cluster.free_gpus[node] // GPUS_A_MEMBER
    fewer = len(set(blocks)) - 1
    if sum(members for _, members in room.most_common(fewer)) >= len(nodes):
        yield f"the gang spans {fewer + 1} blocks, where {fewer} would do"


def _nested_faults(cluster: Cluster, nodes: Sequence[str]) -> Iterator[str]:
    for size, level in ((len(nodes), ZONE), (len(nodes) // SUBGROUPS, BLOCK), (SEGMENT, RACK)):
        yield from _split(cluster, nodes, size, level)


CASES = {
    each.name: each
    for each in (Case("flat", _flat, _flat_faults), Case("nested", _nested, _nested_faults))
}
