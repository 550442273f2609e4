"""A job as a history records it, before there is a cluster to run it on."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

DEFAULT_QUEUE = "default"
DAY_SECONDS = 86400


@dataclass(frozen=True, slots=True)
class Part:
    """Amounts in all, spread evenly over at least so many nodes."""

    gpus: float
    """Whole, or a share of one card."""
    nodes: int = 1
    cpus: float = 0
    memory_mib: float = 0


@dataclass(frozen=True, slots=True)
class Job:
    """Times are seconds."""

    name: str
    queue: str
    submit: float
    duration: float
    parts: tuple[Part, ...]
    """They start together. Only a heterogeneous job has several."""
    time_limit: float | None = None
    user: str = ""
    priority: int | str = 0
    """A value, or the name of a PriorityClass."""
    preemptible: bool = True

    @property
    def gpus(self) -> float:
        return sum(part.gpus for part in self.parts)

    @property
    def pods(self) -> int:
        return sum(part.nodes for part in self.parts)


@dataclass
class Trace:
    jobs: list[Job] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Records that are not replayed, by reason."""
    assumptions: list[str] = field(default_factory=list)


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


@dataclass(frozen=True)
class Reading:
    """What the user has said about how to read the files."""

    date_order: DateOrder | None = None
    queue_column: str | None = None
    priority_classes: frozenset[str] = frozenset()
