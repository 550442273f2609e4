"""One question at a time for each user, so that nobody's questions keep another's waiting long."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

MOST_OF_A_USER = 8
MOST_IN_ALL = 64


class Busy(Exception):
    """The message is written for the user."""


class Turns:
    def __init__(self) -> None:
        self._present: Counter[str] = Counter()
        self._locks: dict[str, anyio.Lock] = {}

    @asynccontextmanager
    async def of(self, user: str) -> AsyncIterator[None]:
        """Raises `Busy` if there is no room to wait."""
        if self._present[user] >= MOST_OF_A_USER:
            raise Busy(f"it has {MOST_OF_A_USER} questions of yours already; try again")
        if self._present.total() >= MOST_IN_ALL:
            raise Busy(f"it has {MOST_IN_ALL} questions waiting; try again")
        self._present[user] += 1
        try:
            async with self._locks.setdefault(user, anyio.Lock()):
                yield
        finally:
            self._present[user] -= 1
            if not self._present[user]:
                del self._present[user], self._locks[user]
