"""The days that are being counted. It does no I/O.

A day in memory is the whole truth about that day, and is stored whole. So a write that is repeated,
or that replaces one which came late, counts nothing twice. Each day has its own `until`, and they
are stored oldest first. So wherever writing stops, the newest stored day says where to go on.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import orjson

from muster.objects import Object
from muster.usage.day import NAMES, PARTS, Day, Key, key_of
from muster.usage.times import DAY, HOUR, MINUTE, SECOND

CHECKPOINT_EVERY = 5 * MINUTE
LOOK_BACK_DAYS = 31
"""How far back the pods that run are counted at a start, and how long a day waits to be stored."""


class Books:
    def __init__(self, newest: Day | None, now: int, first_kept: int = 0) -> None:
        """`newest` is the last day stored, if any is within `LOOK_BACK_DAYS`."""
        self.first_kept = first_kept
        self.days = {newest.number: newest} if newest else {}
        self.arrears: dict[int, Day] = {}
        """Time that turned out to be lost, on days that have to be read before it can be added."""
        self.unstored: set[int] = set()
        self.until = max(now - LOOK_BACK_DAYS * DAY, first_kept * DAY)
        self.rates: dict[Key, float] = {}
        if newest and newest.until >= self.until:
            self.until, self.rates = newest.until, newest.rates()
        self.began = self.until
        # From this day on, one that is not in memory is empty.
        self._first_known = newest.number if newest else self.until // DAY
        self._cells: deque[Object] = deque()
        self._reading: Object | None = None

    def checkpoint(self) -> str:
        rates = [dict(zip(NAMES, key, strict=True), gpus=gpus) for key, gpus in self.rates.items()]
        believed = self.until + CHECKPOINT_EVERY
        return orjson.dumps(
            {"until": self.until, "believedUntil": believed, "rates": rates}
        ).decode()

    def take(self, reading: str) -> None:
        """What `read_meter` gave. Nothing may be stored until `file_some` has filed it all."""
        self._reading = parsed = orjson.loads(reading)
        self._cells.extend(parsed.pop("cells"))

    def file_some(self) -> bool:
        """A few milliseconds of work. Returns whether more is left."""
        for _ in range(min(len(self._cells), 50)):
            self._file(self._cells.popleft())
        if self._reading and not self._cells:
            rates = {key_of(each): each["gpus"] for each in self._reading["rates"]}
            self._advance(max(self._reading["until"], self.until), rates)
            self._reading = None
        return bool(self._cells)

    def settle(self, number: int, stored: Day | None) -> None:
        """Adds a day's arrears to what is stored of it. With nothing stored, nothing was lost."""
        arrears = self.arrears.pop(number)
        if stored:
            stored.add_all(arrears)
            self.days[number] = stored
            self.unstored.add(number)

    def forget(self, numbers: Iterable[int]) -> None:
        """The day that is being counted stays."""
        for number in [each for each in numbers if each < self.until // DAY]:
            self.days.pop(number, None)
            self.unstored.discard(number)
            self._first_known = max(self._first_known, number + 1)

    def with_stored(self, stored: Iterable[Day]) -> Iterator[Day]:
        """Every day once, however long ago `stored` was read."""
        for day in stored:
            if day.number < self._first_known and day.number not in self.days:
                if arrears := self.arrears.get(day.number):
                    day.add_all(arrears)
                yield day
        yield from self.days.values()

    def _file(self, cell: Object) -> None:
        number, into_day = divmod(cell["hour"], DAY)
        if number < self.first_kept:
            return
        for part in PARTS:
            if (amount := round(cell[part] * SECOND)) > 0:
                self._to_change(number).add(key_of(cell), part, into_day // HOUR, amount)

    def _to_change(self, number: int) -> Day:
        shelf = self.days if number in self.days or number >= self._first_known else self.arrears
        if number not in shelf:
            shelf[number] = Day(number, (number + 1) * DAY)
        if shelf is self.days:
            self.unstored.add(number)
        return shelf[number]

    def _advance(self, until: int, rates: dict[Key, float]) -> None:
        today = until // DAY
        if rates:
            self._to_change(today)
        # The meter was not read at midnight. What ran both before and after surely ran then.
        lasting = {key: min(gpus, rates[key]) for key, gpus in self.rates.items() if key in rates}
        for number, day in self.days.items():
            if self.until // DAY <= number <= today and (number in self.unstored or day.rates()):
                day.until = min(until, (number + 1) * DAY)
                day.set_rates(rates if number == today else lasting)
                self.unstored.add(number)
        self.until, self.rates = until, rates
