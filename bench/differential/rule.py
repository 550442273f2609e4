"""What a rule of the differential test is, and what it draws from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from bench.differential.cluster import Cluster
from bench.differential.dice import Dice
from muster.objects import Object

Many = TypeVar("Many", list[Any], Object)


@dataclass(frozen=True)
class Setting:
    """Where one part of a probe goes."""

    cluster: Cluster
    node: Object
    namespace: str
    pod: str
    own: str
    """A name for the part's own volumes and objects, or the start of one."""
    is_control: bool

    def unless_control(self, feature: Many) -> Many:
        return type(feature)() if self.is_control else feature


@dataclass(frozen=True)
class Rule:
    name: str
    draw: Callable[[Dice, Setting], Object]
    """Makes a part of a probe, with any of `labels`, `spec`, `container` and `objects`."""
    field: str | None
    """The rule decides a pair if the verdict changes when this field is taken out of the part.

    None if `draw` itself leaves something out, with `Setting.unless_control`.
    """
    suits: Callable[[Object], bool] = lambda _: True
    """The nodes on which it is worth asking."""
