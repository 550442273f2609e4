"""CPU and memory together."""

from collections.abc import Iterable
from typing import NamedTuple


class Amounts(NamedTuple):
    cpu: int = 0
    """Millicores."""
    memory: int = 0
    """Bytes."""

    def beyond(self, other: "Amounts") -> "Amounts":
        return Amounts(max(self.cpu - other.cpu, 0), max(self.memory - other.memory, 0))


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


def most(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(max, zip(*parts, strict=True)))
