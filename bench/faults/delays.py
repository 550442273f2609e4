"""How long a correct scheduler's writes may lag behind what it knew when it decided on them."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

IN_FLIGHT_SECONDS = 5
"""With no fault at work. It is the margin that Muster itself leaves its writes to land."""


class Delays:
    """The spells in which a fault held requests back. Times are those of `time.time`."""

    def __init__(self) -> None:
        self._spells: list[tuple[float, float]] = []

    @contextmanager
    def spell(self) -> Iterator[None]:
        since = time.time()
        self._spells.append((since, math.inf))
        try:
            yield
        finally:
            self._spells[-1] = (since, time.time())

    def excuse(self, changed_at: float, landed_at: float) -> bool:
        """Whether a write may have been decided before that change, and landed only then."""
        held = sum(
            max(min(until, landed_at) - max(since, changed_at), 0) for since, until in self._spells
        )
        # A back-off that doubles can outlast the fault by as long again.
        return landed_at - changed_at < IN_FLIGHT_SECONDS + 2 * held
