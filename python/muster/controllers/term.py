"""A spell of leading: a new engine, fed by new lists, stepped whenever it may have work.

Nothing outlives a term, because whatever another leader did in between would make it wrong.
"""

import asyncio
import time
from collections.abc import Callable

import structlog
from anyio.abc import TaskGroup

from muster import _native
from muster.cluster.client import Client
from muster.cluster.sender import Sender
from muster.config import Pool, Settings
from muster.controllers.feed import Feed, what_chooses_kinds
from muster.usage.recorder import Recorder

log = structlog.get_logger()


class Term:
    """Runs in `tasks` from `start` until they are cancelled."""

    def __init__(
        self,
        client: Client,
        engine: _native.Engine,
        pool: Pool,
        settings: Settings,
        tasks: TaskGroup,
        may_send: Callable[[], bool],
    ) -> None:
        self.engine = engine
        self.recorder = Recorder(client, engine, pool, may_send)
        self._tasks = tasks
        # However many inputs set this in one turn of the event loop, they share one step.
        self._stirred = asyncio.Event()
        self._sender = Sender(client, tasks, may_send, self._stirred.set)
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at: int | None = None
        self._draining = False
        self._panic: BaseException | None = None
        self.configure(settings)
        self._kinds_read_for = what_chooses_kinds(settings)
        self._feed = Feed(client, engine, self._stirred.set)

    def start(self) -> None:
        self._tasks.start_soon(self._schedule)
        self._feed.start(self._tasks)
        self._tasks.start_soon(self.recorder.run)

    def can_take(self, settings: Settings) -> bool:
        """An engine reads the same kinds all its life."""
        return what_chooses_kinds(settings) == self._kinds_read_for

    def configure(self, settings: Settings) -> None:
        self.engine.configure(settings.to_json())
        self.recorder.configure(settings.usage)
        self._concurrency = settings.api.concurrency
        self._stirred.set()

    async def drain(self, margin: float) -> None:
        """Decide and send nothing more, wait for the writes in flight, and store the usage."""
        self._draining = True
        await self._sender.drain(margin)
        await self.recorder.close()

    def unsynced(self) -> list[str]:
        return self._feed.unsynced()

    def metrics(self) -> str:
        try:
            return self.engine.query("metrics")
        except BaseException as panic:
            # The web server would only log it, and a broken engine must not go on deciding.
            self._panic = panic
            self._stirred.set()
            raise

    async def _schedule(self) -> None:
        while not self._draining:
            if self._panic:
                raise self._panic
            self._stirred.clear()
            self._step()
            await self._stirred.wait()

    def _step(self) -> None:
        now = time.time_ns() // 1_000_000
        requests, wake_at, lines = self.engine.step(
            now, self._sender.take_replies(), self._sender.room(self._concurrency)
        )
        self._sender.submit(requests)
        if wake_at != self._alarm_at:
            self._set_alarm(wake_at, now)
        if lines:
            logger = log.bind()
            for level, event, fields in lines:
                getattr(logger, level)(event, **dict(fields))

    def _set_alarm(self, wake_at: int | None, now: int) -> None:
        """Even a time that has come goes through the event loop, so that the lease gets a turn."""
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = wake_at
        if wake_at is not None:
            self._alarm = asyncio.get_running_loop().call_later((wake_at - now) / 1000, self._ring)

    def _ring(self) -> None:
        self._alarm = self._alarm_at = None
        self._stirred.set()
