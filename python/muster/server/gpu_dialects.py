"""How Volcano, HAMi and Koordinator ask for GPUs in a container's resources, and what that means.

The resources exist only where those systems' own node agents run, so a kubelet would refuse them.
"""

from typing import NamedTuple

from muster.objects.names import GPU

MIB = 1 << 20
LARGEST_CARD = 4 << 40
"""Far more than any card has, and less than a number of MiB that was given a unit by mistake."""


class Untranslatable(Exception):
    """Its text is the cause, for the user."""


class Dialect(NamedTuple):
    """The names of its resources. Percentages are of one card."""

    cards: str = ""
    memory: str = ""
    percent: str = ""
    """Of the card's memory."""
    compute: str = ""
    """In percent."""
    priority: str = ""
    memory_unit: int = MIB
    totals: bool = False
    """Koordinator's way: amounts are sums over the cards, and one must say how much memory."""

    @property
    def resources(self) -> set[str]:
        return {self.cards, self.memory, self.percent, self.compute, self.priority} - {""}


DIALECTS = (
    Dialect(
        cards="volcano.sh/vgpu-number",
        memory="volcano.sh/vgpu-memory",
        percent="volcano.sh/vgpu-memory-percentage",
        compute="volcano.sh/vgpu-cores",
    ),
    Dialect(cards="volcano.sh/gpu-number", memory="volcano.sh/gpu-memory"),
    Dialect(
        cards=GPU,
        memory="nvidia.com/gpumem",
        percent="nvidia.com/gpumem-percentage",
        compute="nvidia.com/gpucores",
        priority="nvidia.com/priority",
    ),
    Dialect(
        cards="koordinator.sh/gpu.shared",
        memory="koordinator.sh/gpu-memory",
        percent="koordinator.sh/gpu-memory-ratio",
        compute="koordinator.sh/gpu-core",
        memory_unit=1,
        totals=True,
    ),
    Dialect(percent="koordinator.sh/gpu", compute="koordinator.sh/gpu", totals=True),
)
RESOURCES = frozenset(name for dialect in DIALECTS for name in dialect.resources)
FOREIGN_RESOURCES = RESOURCES - {GPU}


class Request(NamedTuple):
    """So much of each of `cards` cards. With neither `memory` nor `percent`, they are whole."""

    cards: int
    memory: int | None
    """In bytes."""
    percent: int | None
    not_honoured: list[str]


def read_request(amounts: dict[str, int]) -> Request:
    """`amounts` are those of `RESOURCES` that one container names. Raises `Untranslatable`."""
    dialect = _dialect_of(amounts)

    def said(*names: str) -> str:
        return " and ".join(f"{name} {amounts[name]}" for name in names)

    # All three systems take a zero for an amount that is not given.
    memory, percent, compute = (
        amounts.get(name, 0) for name in (dialect.memory, dialect.percent, dialect.compute)
    )
    cards = _count_cards(dialect, amounts, is_asked_for=bool(memory or percent or compute))
    unused = {dialect.priority: "pods that share a card take equal turns on it"}
    if not cards:
        for name in filter(amounts.get, (dialect.memory, dialect.percent, dialect.compute)):
            unused[name] = f"{said(dialect.cards)} asks for no card"
        memory = percent = compute = 0
    elif dialect.totals:
        if bool(memory) == bool(percent):
            raise Untranslatable(f"give one of {dialect.memory} and {dialect.percent}")
        for name in filter(amounts.get, (dialect.percent, dialect.compute)):
            if amounts[name] % cards:
                raise Untranslatable(f"{said(name)} cannot be divided evenly among {cards} cards")
        # Too little memory must not round to none, which would mean whole cards.
        memory = max(memory // cards, 1) if memory else 0
        percent, compute = percent // cards, compute // cards

    for name, amount in ((dialect.percent, percent), (dialect.compute, compute)):
        if amount > 100:
            raise Untranslatable(f"{said(name)} is over 100 percent of a card")
    if memory and not MIB <= memory * dialect.memory_unit <= LARGEST_CARD:
        way = "a bare number of MiB" if dialect.memory_unit == MIB else "a unit, as in 8Gi"
        raise Untranslatable(f"{said(dialect.memory)} is no size for a part of a card; write {way}")

    if memory and percent:
        unused[dialect.percent] = f"{said(dialect.memory)} is given too"
        percent = 0
    if compute == 100 and not dialect.totals:
        # That is how Volcano and HAMi ask for a card that nobody else uses.
        if memory or 0 < percent < 100:
            why = f"{said(dialect.compute)} takes the card whole, with all its memory"
            unused[dialect.memory if memory else dialect.percent] = why
        memory = percent = 0
    elif compute and compute != percent:
        unused[dialect.compute] = "the share of compute follows the share of memory"
    return Request(
        cards,
        memory * dialect.memory_unit or None,
        percent if 0 < percent < 100 else None,
        [f"{said(name)} is not honoured: {why}" for name, why in unused.items() if name in amounts],
    )


def _dialect_of(amounts: dict[str, int]) -> Dialect:
    """One that is named only with zeros, as a chart's defaults are, yields to any other."""
    named = [each for each in DIALECTS if each.resources & amounts.keys()]
    used = [each for each in named if any(map(amounts.get, each.resources))]
    if len(used) > 1:
        first, second = (min(filter(amounts.get, each.resources)) for each in used[:2])
        raise Untranslatable(f"{first} and {second} are two ways to ask for GPUs; keep one")
    return (used or named)[0]


def _count_cards(dialect: Dialect, amounts: dict[str, int], is_asked_for: bool) -> int:
    cards = amounts.get(dialect.cards)
    if not dialect.totals:
        return int(is_asked_for) if cards is None else cards
    percent = amounts.get(dialect.percent, 0)
    if cards or percent <= 100:
        return cards or int(is_asked_for)
    if percent % 100:
        raise Untranslatable(f"{dialect.percent} {percent} is above 100 and no multiple of it")
    return percent // 100
