"""What a reclaim may cost."""

from dataclasses import dataclass

from bench.reclaim.cases import BLOCKED, HALF, Case

GROWTH = 10


@dataclass(frozen=True)
class Target:
    name: str
    case: Case
    figure: str
    """A field of the trial."""
    at_most: float
    nodes: int | None = None
    """The one size that is judged. Otherwise each is."""
    is_growth: bool = False
    """Whether the figure is divided by that for `GROWTH` times fewer nodes."""


_KAI_MS = 1500

ENGINE_TARGETS = tuple(
    target
    for case in (HALF, BLOCKED)
    for target in (
        Target("ms to decide the answer", case, "answer_decide_ms", _KAI_MS / 100, nodes=500),
        Target("its growth from N/10 nodes", case, "answer_decide_ms", 15, is_growth=True),
    )
)
LIVE_TARGETS = tuple(
    Target("ms to bind a small pod, at worst", case, "during_worst_ms", 1000)
    for case in (HALF, BLOCKED)
)
