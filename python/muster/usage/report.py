"""Adds days up into the rows of an answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

from muster.objects import Object
from muster.usage.day import NAMES, PARTS, Day, Key, unpack
from muster.usage.question import Every, Refusal
from muster.usage.times import DAY, HOUR, date_of, day_of, stamp

MOST_ROWS = 100_000


def add_up(
    days: Iterable[Day],
    is_wanted: Callable[[Key], bool],
    by: Sequence[str],
    every: Every | None,
    period: tuple[int, int],
) -> Object:
    """`period` begins at a whole hour. An hour that it ends in is taken whole."""
    columns = [NAMES.index(name) for name in by]
    sums: defaultdict[tuple[tuple[int, int], tuple[str, ...]], list[int]]
    sums = defaultdict(lambda: [0, 0, 0])
    for day in days:
        spans = _spans(day.number, every, period)
        for key, row in day.rows.items():
            if not spans or not is_wanted(key):
                continue
            names, parts = tuple(key[column] for column in columns), _disjoint(row)
            for span, hours in spans:
                for index, part in enumerate(parts):
                    if amount := sum(part[hours]):
                        sums[span, names][index] += amount
        if len(sums) > MOST_ROWS:
            raise Refusal(
                "BadInput",
                f"the answer would have over {MOST_ROWS:,} rows; "
                "ask for a shorter period, a longer --every or less --by",
            )
    rows = [
        {"start": stamp(start), "end": stamp(end), **dict(zip(by, names, strict=True))}
        | _gpu_hours(parts)
        for ((start, end), names), parts in sorted(sums.items())
    ]
    total = [sum(parts[index] for parts in sums.values()) for index in range(len(PARTS))]
    return {"rows": rows, "total": _gpu_hours(total)}


def _disjoint(row: Object) -> list[list[int]]:
    """Lost time is stored as a part of the rest. Borrowed time goes first, as it does in fact."""
    guaranteed, borrowed, lost = parts = [unpack(row.get(part, "")) for part in PARTS]
    for hour in range(24) if "lost" in row else ():
        lost[hour] = min(lost[hour], guaranteed[hour] + borrowed[hour])
        guaranteed[hour] -= max(lost[hour] - borrowed[hour], 0)
        borrowed[hour] = max(borrowed[hour] - lost[hour], 0)
    return parts


def _spans(
    number: int, every: Every | None, period: tuple[int, int]
) -> list[tuple[tuple[int, int], slice]]:
    """The answer's periods that a day has hours in, each with those hours."""
    since, until = period
    midnight = number * DAY
    hours = range(max((since - midnight) // HOUR, 0), min(-((midnight - until) // HOUR), 24))
    if not hours:
        return []
    if every == "hour":
        starts = ((midnight + hour * HOUR, hour) for hour in hours)
        return [((at, min(at + HOUR, until)), slice(hour, hour + 1)) for at, hour in starts]
    start, end = _calendar(number, every) if every else period
    return [((max(start, since), min(end, until)), slice(hours.start, hours.stop))]


def _calendar(number: int, every: Every) -> tuple[int, int]:
    """The day, week or month that a day is in."""
    first, after = number, number + 1
    if every == "week":
        first -= date_of(number).weekday()
        after = first + 7
    elif every == "month":
        the_first = date_of(number).replace(day=1)
        first, after = day_of(the_first), day_of((the_first + timedelta(days=31)).replace(day=1))
    return first * DAY, after * DAY


def _gpu_hours(parts: list[int]) -> dict[str, float]:
    hours = [round(amount / HOUR, 6) for amount in parts]
    return dict(zip(PARTS, hours, strict=True), total=round(sum(hours), 6))
