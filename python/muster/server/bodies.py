"""Reads requests' bodies within limits, since they are parsed in the process that schedules."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import anyio
from aiohttp import web

READ_SECONDS = 10
MOST_MARKS = 500_000
"""Of brackets and commas. A value takes two bytes of JSON, and up to 100 once it is parsed."""
SMALL = 64 << 10
MOST_LARGE = 4
"""So many larger bodies are in hand at once. The rest stay unread until they have their turn."""


class TooLarge(Exception):
    """The message is written for the user."""

    def __init__(self, message: str, start: bytes) -> None:
        super().__init__(message)
        self.start = start
        """The first bytes of the body."""


class TooSlow(Exception):
    """The message is written for the user."""


class Bodies:
    def __init__(self, what: str, largest: int) -> None:
        """`what` names a body in messages, such as "a question"."""
        self._what = what
        self._largest = largest
        self._large = anyio.Semaphore(MOST_LARGE)

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[bytes]:
        """Raises `TooLarge` or `TooSlow`. Stay within for as long as what is parsed is kept."""
        length = request.content_length
        # Of one that says that it is too large, only the start is read.
        is_cheap = length is not None and not SMALL < length <= self._largest
        async with nullcontext() if is_cheap else self._large:
            with anyio.move_on_after(READ_SECONDS) as reading:
                body = await self._read(request)
            if reading.cancelled_caught:
                raise TooSlow(f"{self._what} must arrive within {READ_SECONDS} s")
            if len(body) > MOST_MARKS and sum(map(body.count, b"[{,")) > MOST_MARKS:
                rule = f"{self._what} has at most {MOST_MARKS} brackets and commas"
                raise TooLarge(rule, body[:SMALL])
            yield body

    async def _read(self, request: web.Request) -> bytes:
        body = bytearray()
        while chunk := await request.content.readany():
            body += chunk
            if len(body) > SMALL and max(len(body), request.content_length or 0) > self._largest:
                rule = f"{self._what} has at most {self._largest >> 20} MiB"
                raise TooLarge(rule, bytes(body[:SMALL]))
        return bytes(body)
