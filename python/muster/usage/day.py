"""One UTC day's GPU time, in rows that are kept just as a UsageDay stores them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import groupby
from typing import Self, TypeAlias

from muster.objects import Object
from muster.usage.times import DAY, HOUR, date_of, day_of, millis, stamp

Key: TypeAlias = tuple[str, str, str, str]
"""The values of `NAMES`."""

NAMES = ("queue", "namespace", "user", "flavor")
PARTS = ("guaranteed", "borrowed", "lost")

FOLDED = "*"
"""Stands for several names. No namespace can be called so, and so nobody is shown it as theirs."""

EXACT_ROWS = 800
MOST_ROWS = 1000


@dataclass
class Day:
    number: int
    until: int
    """All of the day's time before this is in its rows, and none after."""
    version: str | None = None
    """The resourceVersion, if it is known to be stored."""
    rows: dict[Key, Object] = field(default_factory=dict)

    @classmethod
    def from_object(cls, stored: Object) -> Self:
        spec = stored["spec"]
        return cls(
            day_of(date.fromisoformat(spec["day"])),
            millis(datetime.fromisoformat(spec["until"])),
            stored["metadata"]["resourceVersion"],
            {key_of(row): row for row in spec.get("rows", ())},
        )

    def spec(self) -> Object:
        return {
            "day": date_of(self.number).isoformat(),
            "until": stamp(self.until, "milliseconds"),
            "rows": list(self.rows.values()),
        }

    def add(self, key: Key, part: str, hour: int, amount: int) -> None:
        row = self._row_for(key)
        hours = unpack(row.get(part, ""))
        hours[hour] += amount
        row[part] = pack(hours)

    def add_all(self, other: Self) -> None:
        for key, row in other.rows.items():
            own = self._row_for(key)
            for part in row.keys() & PARTS:
                pairs = zip(unpack(own.get(part, "")), unpack(row[part]), strict=True)
                own[part] = pack([a + b for a, b in pairs])

    def rewind(self, hour_start: int) -> None:
        """Forgets what was counted from then on."""
        self.until = min(hour_start, (self.number + 1) * DAY)
        kept = (self.until - self.number * DAY) // HOUR
        for row in self.rows.values():
            for part in row.keys() & PARTS:
                row[part] = pack(unpack(row[part])[:kept] + [0] * (24 - kept))

    def rates(self) -> dict[Key, float]:
        return {key: row["gpus"] for key, row in self.rows.items() if "gpus" in row}

    def set_rates(self, rates: Mapping[Key, float]) -> None:
        """A folded row gets none: no pod would explain it, so a restart would count it twice."""
        for row in self.rows.values():
            row.pop("gpus", None)
        for key, gpus in rates.items():
            if key in self.rows or len(self.rows) < EXACT_ROWS:
                self._row_for(key)["gpus"] = gpus

    def _row_for(self, key: Key) -> Object:
        """Rows are only ever added, so a key finds the same row all day."""
        usable = (each for each, most in _ladder(key) if each in self.rows or len(self.rows) < most)
        key = next(usable, (FOLDED, FOLDED, FOLDED, FOLDED))
        if key not in self.rows:
            self.rows[key] = {name: value for name, value in zip(NAMES, key, strict=True) if value}
        return self.rows[key]


def key_of(item: Object) -> Key:
    get = item.get
    return get("queue", ""), get("namespace", ""), get("user", ""), get("flavor", "")


def pack(hours: list[int]) -> str:
    """`5 5 5 7 0 0 ...` is written `5x3 7`."""
    runs = [(amount, len(list(run))) for amount, run in groupby(hours)]
    if len(runs) > 1 and runs[-1][0] == 0:
        runs.pop()
    return " ".join(f"{amount}x{count}" if count > 1 else str(amount) for amount, count in runs)


def unpack(text: str) -> list[int]:
    hours: list[int] = []
    for run in text.split(maxsplit=24)[:24]:
        amount, _, count = run.partition("x")
        hours += [int(amount)] * int(count or 1)
    return (hours + [0] * 24)[:24]


def _ladder(key: Key) -> Iterator[tuple[Key, int]]:
    """Ever coarser keys, each with the number of rows from which no new one like it is made."""
    queue, namespace, _, flavor = key
    yield key, EXACT_ROWS
    yield (queue, namespace, FOLDED, flavor), 950
    yield (queue, FOLDED, FOLDED, flavor), MOST_ROWS - 1
