"""Virtual time, in milliseconds since the Unix epoch as the engine counts it."""

import heapq
import itertools
from collections.abc import Callable
from functools import lru_cache

from muster.objects import times

START_MS = 1_800_000_000_000
SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
DAY_MS = 24 * 60 * MINUTE_MS


class Clock:
    def __init__(self, now: int) -> None:
        self.now = now
        self._alarms: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, due: int, action: Callable[[], None]) -> None:
        """Actions that are due together run in the order in which they were set."""
        heapq.heappush(self._alarms, (due, next(self._order), action))

    def next_alarm(self) -> int | None:
        return self._alarms[0][0] if self._alarms else None

    def ring(self) -> None:
        while self._alarms and self._alarms[0][0] <= self.now:
            heapq.heappop(self._alarms)[2]()


@lru_cache(maxsize=16)
def timestamp(ms: int) -> str:
    return times.timestamp(ms // SECOND_MS)
