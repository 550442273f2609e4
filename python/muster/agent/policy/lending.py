"""How much of a node batch pods may be given."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.agent.policy.amounts import Amounts, total
from muster.config import Settings
from muster.config.values import seconds

SHARP_FALL = 0.1
"""Of the node. A loss of this much room is reported at once."""


class Service(NamedTuple):
    request: Amounts
    use: Amounts
    started: float | None
    """None while it is still to start."""


def unsettled(services: Iterable[Service], now: float, settings: Settings) -> Amounts:
    """What services that are too new to be predicted may yet take."""
    settled_by = now - seconds(settings.overcommit.warm_up)
    return total(
        each.request.beyond(each.use)
        for each in services
        if each.started is None or each.started > settled_by
    )


def reclaimable(capacity: Amounts, peak: Amounts, expected: Amounts, settings: Settings) -> Amounts:
    """`peak` is the services' predicted one, and `expected` what `unsettled` gives."""
    overcommit, agent = settings.overcommit, settings.agent
    # What is lent above a threshold would be taken back at once.
    room = Amounts(
        int(capacity.cpu * min(overcommit.cpu_target, agent.cpu_threshold) / 100),
        int(capacity.memory * min(overcommit.memory_target, agent.memory_threshold) / 100),
    )
    padded = Amounts(*(round(each * (100 + overcommit.margin) / 100) for each in peak))
    left = room.beyond(total([padded, expected]))
    # A batch pod that asks for CPU alone would come, be evicted for its memory, and come again.
    return left if left.memory else Amounts()


def fell_sharply(capacity: Amounts, before: Amounts, after: Amounts) -> bool:
    loss = before.beyond(after)
    return any(lost >= SHARP_FALL * whole for lost, whole in zip(loss, capacity, strict=True))
