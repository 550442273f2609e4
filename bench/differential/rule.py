"""What a rule of the differential test is, and what it draws from."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.differential.cluster import Cluster
from bench.differential.dice import Dice
from muster.sandbox.api import Object


@dataclass(frozen=True)
class Setting:
    """Where one part of a probe goes."""

    cluster: Cluster
    node: Object
    namespace: str
    pod: str
    own: str
    """A name for the part's own volumes and objects, or the start of one."""


@dataclass(frozen=True)
class Rule:
    name: str
    draw: Callable[[Dice, Setting], Object]
    """Makes a part of a probe, with any of `labels`, `spec`, `container` and `objects`."""
    field: str
    """The rule decides a pair if the verdict changes when this field is taken out of the part."""
    suits: Callable[[Object], bool] = lambda _: True
    """The nodes on which it is worth asking."""
