"""How a kubelet's topology manager agrees on one set of NUMA zones for several resources."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Zones: TypeAlias = frozenset[int]


class Hint(NamedTuple):
    """Zones that have room for a request."""

    zones: Zones
    preferred: bool
    """No fewer zones could hold the request, even on an empty node."""


def subsets(count: int) -> list[Zones]:
    """Every choice among so many zones, in the kubelet's order: by size, then as a bit mask."""
    masks = sorted(range(1, 1 << count), key=int.bit_count)
    return [frozenset(zone for zone in range(count) if mask >> zone & 1) for mask in masks]


def merge(offers: Sequence[Sequence[Hint]], count: int) -> Hint:
    """The best that one hint from each resource's offer can have in common."""
    everywhere = frozenset(range(count))
    candidates = []
    for choice in itertools.product(*(offer or [Hint(everywhere, False)] for offer in offers)):
        if shared := everywhere.intersection(*(hint.zones for hint in choice)):
            agreed = all(hint == (shared, True) for hint in choice)
            candidates.append(Hint(shared, agreed))
    needed = max((min(len(hint.zones) for hint in offer) for offer in offers if offer), default=0)
    order = subsets(count)

    def rank(hint: Hint) -> tuple[bool, bool, int, int]:
        # Short of agreement, it comes as near as it can to the width that the widest request needs.
        gap = 0 if hint.preferred else len(hint.zones) - needed
        return not hint.preferred, gap > 0, abs(gap), order.index(hint.zones)

    return min(candidates, key=rank, default=Hint(everywhere, False))
