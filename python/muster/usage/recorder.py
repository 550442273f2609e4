"""The leader's part: reads the engine's meter now and then, and stores what it counted."""

from collections.abc import Callable

import anyio
import structlog

from muster import _native
from muster.cluster.client import Client
from muster.config import Pool, Usage
from muster.config.values import seconds
from muster.usage.books import CHECKPOINT_EVERY, LOOK_BACK_DAYS, Books
from muster.usage.day import Day
from muster.usage.store import Store, StoreError
from muster.usage.times import DAY, HOUR, MINUTE, SECOND, date_of, stamp, wall_clock

log = structlog.get_logger()

WRITE_EVERY = 30 * SECOND
BURST = 10
CLOSE_SECONDS = 3
MOST_SKEW = HOUR
"""A former leader's clock may have been so far ahead. That time is waited out."""
LINGER = 10 * MINUTE
"""A stored day stays in memory, for a question that listed the days just before it was written."""


class Recorder:
    """One for each term. No trouble with the API server ever leaves it as an exception."""

    def __init__(
        self,
        client: Client,
        engine: _native.Engine,
        pool: Pool,
        may_send: Callable[[], bool],
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self.settings = Usage()
        self.books: Books | None = None
        """None until the meter has been started, and while usage is not enabled."""
        self.trouble: StoreError | None = None
        self._store = Store(client, pool, may_send)
        self._engine = engine
        self._may_send = may_send
        self._clock = clock
        self._busy = anyio.Lock()
        self._closed = False
        self._changes: int | None = None
        self._read_at = self._retry_at = self._bucket_full_at = 0
        self._stored_at: dict[int, int] = {}
        self._swept_before = 0

    def configure(self, settings: Usage) -> None:
        self.settings = settings

    async def run(self) -> None:
        while not self._closed:
            await self.look()
            await anyio.sleep(1)

    async def close(self) -> None:
        """Stores what is left, and nothing after that."""
        self._closed = True
        with anyio.move_on_after(CLOSE_SECONDS):
            async with self._busy:
                await self._finish()

    async def look(self) -> None:
        """Does whatever is due, which is mostly nothing."""
        async with self._busy:
            now = self._clock()
            if self._closed or not self._may_send():
                return
            if not self.settings.enabled:
                await self._rest(now)
            elif now >= self._retry_at:
                try:
                    await self._record(now)
                except StoreError as error:
                    self._retry_at = self._clock() + WRITE_EVERY
                    self._complain(error)
                else:
                    if self.trouble:
                        log.info("storing usage again")
                    self.trouble = None

    async def _record(self, now: int) -> None:
        first_kept = max(0, (now - round(seconds(self.settings.keep_for) * SECOND)) // DAY)
        if self.books is None:
            self.books = Books(await self._last_counted(now), now, first_kept)
            self._engine.start_meter(self.books.checkpoint())
            self._changes = None
        books = self.books
        books.first_kept = first_kept
        if self._is_due(books, now):
            await self._read_meter(books)
            await self._store_days(books)
        idle = [each for each in books.days if self._stored_at.get(each, 0) + LINGER < now]
        books.forget(set(idle) - books.unstored)
        if first_kept != self._swept_before:
            await self._store.delete_before(first_kept)
            self._swept_before = first_kept
            self._stored_at = {each: self._stored_at.get(each, 0) for each in books.days}

    async def _last_counted(self, now: int) -> Day | None:
        """Nothing is counted before a day's `until`, so one far in the future is not believed."""
        newest = await self._store.newest(now // DAY)
        if newest and newest.until > now + MOST_SKEW:
            log.warning(
                "usage is stored for a time yet to come; counting again from this hour",
                until=stamp(newest.until),
                fix="check the nodes' clocks, and delete the UsageDays that are later than today",
            )
            newest = await self._store.newest(now // DAY, last=now // DAY)
            if newest and newest.until > now + MOST_SKEW:
                newest.rewind(now // HOUR * HOUR)
        return newest

    def _is_due(self, books: Books, now: int) -> bool:
        if books.unstored or books.arrears:
            return True
        has_token = now >= self._bucket_full_at - (BURST - 1) * WRITE_EVERY
        is_stale = bool(books.rates) and now >= self._read_at + CHECKPOINT_EVERY
        return has_token and (is_stale or self._engine.meter_changes() != self._changes)

    async def _read_meter(self, books: Books) -> None:
        now = self._clock()
        if (reading := self._engine.read_meter(now)) is not None:
            self._changes, self._read_at = self._engine.meter_changes(), now
            books.take(reading)
        while books.file_some():
            await anyio.lowlevel.checkpoint()

    async def _store_days(self, books: Books) -> None:
        if not books.unstored and not books.arrears:
            return
        now = self._clock()
        self._bucket_full_at = min(max(self._bucket_full_at, now), now + (BURST - 1) * WRITE_EVERY)
        self._bucket_full_at += WRITE_EVERY
        try:
            for number in sorted(books.arrears):
                books.settle(number, await self._store.read(number))
            for number in sorted(books.unstored):
                await self._store.write(books.days[number])
                books.unstored.remove(number)
                self._stored_at[number] = self._clock()
        except StoreError:
            self._shed(books)
            raise

    def _shed(self, books: Books) -> None:
        """Memory stays bounded however long nothing can be stored."""
        for number in sorted(books.arrears)[:-LOOK_BACK_DAYS]:
            books.settle(number, None)
        oldest = books.until // DAY - LOOK_BACK_DAYS
        given_up = [each for each in books.unstored if each < oldest]
        if given_up:
            log.warning(
                "gave up on usage that could not be stored", through=f"{date_of(oldest - 1)}"
            )
        books.forget(given_up)

    async def _rest(self, now: int) -> None:
        await self._finish()
        self.books = self.trouble = None
        # A meter that was started cannot be stopped, and would fill memory if it were never read.
        if self._changes is not None and now >= self._read_at + CHECKPOINT_EVERY:
            self._read_at = now
            self._engine.read_meter(now)

    async def _finish(self) -> None:
        if self.books and self._may_send():
            try:
                await self._read_meter(self.books)
                await self._store_days(self.books)
            except StoreError as error:
                self._complain(error)

    def _complain(self, error: StoreError) -> None:
        if self._may_send() and (not self.trouble or self.trouble.status != error.status):
            log.warning("cannot store usage", cause=str(error), fix=error.fix)
        self.trouble = error
