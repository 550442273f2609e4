"""How much CPU batch pods may use just now, in all and each. Amounts are millicores."""

from collections.abc import Sequence
from typing import NamedTuple

from muster.config.colocation import Agent

HEADROOM = 0.03
"""Of the node. The budget aims this far under the threshold."""
LEAST_CHANGE = 0.02
"""Of the node. The budget does not follow noise, since a change is a write for every pod."""
GROWTH = 0.1
"""Of the node, in a second. A spike often comes in waves, so room is given back slowly."""
LEAST_QUOTA = 10
"""The kernel takes no quota under 1 ms in its usual period of 100 ms."""


class Claim(NamedTuple):
    request: int
    limit: int
    use: int | None
    """None if it was held back, or is new, so that what it wants is not known."""


def budget(capacity: int, services: int, before: int | None, elapsed: float, agent: Agent) -> int:
    """`before` is the budget of `elapsed` seconds ago."""
    room = capacity * (agent.cpu_threshold / 100 - HEADROOM) - services
    if room <= (least := capacity * agent.least_batch_cpu / 100):
        return round(least)
    if before is None or room < before - capacity * LEAST_CHANGE:
        return round(room)
    if room > before + capacity * LEAST_CHANGE:
        return round(min(room, before + capacity * GROWTH * elapsed))
    return before


def divide(budget: int, claims: Sequence[Claim]) -> list[int]:
    """Each pod's quota: a part by its request, with what the others leave shared out again."""
    if sum(each.limit for each in claims) <= budget:
        return [max(each.limit, LEAST_QUOTA) for each in claims]
    weights = [max(each.request, LEAST_QUOTA) for each in claims]
    wants = [each.limit if each.use is None else min(each.use, each.limit) for each in claims]
    left, weight = budget, sum(weights)
    level = float(budget)
    for want, own in sorted(zip(wants, weights, strict=True), key=lambda each: each[0] / each[1]):
        if want * weight > left * own:
            level = left / weight
            break
        left, weight = left - want, weight - own
    return [
        max(min(each.limit, budget, int(level * own)), LEAST_QUOTA)
        for each, own in zip(claims, weights, strict=True)
    ]
