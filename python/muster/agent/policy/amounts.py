"""CPU and memory together."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import Field

_Count = Annotated[int, Field(ge=-(1 << 80), le=1 << 80)]
"""The bounds hold where amounts are read back from a file, and keep arithmetic from overflowing."""


class Amounts(NamedTuple):
    cpu: _Count = 0
    """Millicores."""
    memory: _Count = 0
    """Bytes."""

    def beyond(self, other: "Amounts") -> "Amounts":
        return Amounts(max(self.cpu - other.cpu, 0), max(self.memory - other.memory, 0))


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


def most(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(max, zip(*parts, strict=True)))
