"""Which batch pods go when memory runs short. Amounts are bytes."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.config.colocation import Agent

RELIEF = 0.03
"""Of the node. Evictions go this far below the threshold, so that they do not come one by one."""


class Candidate(NamedTuple):
    uid: str
    standing: tuple[int, int]
    memory: int


def is_short(capacity: int, used: int, agent: Agent) -> bool:
    return used > capacity * agent.memory_threshold / 100


def is_critical(capacity: int, used: int, agent: Agent) -> bool:
    return used > capacity * agent.kill_threshold / 100


def excess(capacity: int, used: int, agent: Agent) -> int:
    """What must still be freed, once memory has been short."""
    return max(used - int(capacity * (agent.memory_threshold / 100 - RELIEF)), 0)


def victims(
    capacity: int, used: int, leaving: int, candidates: Iterable[Candidate], agent: Agent
) -> list[Candidate]:
    """The lowest standing first, then the largest. `leaving` is held by pods evicted already."""
    if not is_short(capacity, used - leaving, agent):
        return []
    needed = excess(capacity, used - leaving, agent)
    chosen = []
    for each in sorted(candidates, key=lambda each: (each.standing, -each.memory, each.uid)):
        if needed > 0 and each.memory:
            chosen.append(each)
            needed -= each.memory
    # A large pod that came late may free enough without the small ones before it.
    for each in reversed(chosen.copy()):
        if needed + each.memory <= 0:
            chosen.remove(each)
            needed += each.memory
    return chosen
