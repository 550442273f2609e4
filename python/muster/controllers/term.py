"""A spell of leading: a new engine, fed by new lists, stepped whenever it may have work.

Nothing outlives a term, because whatever another leader did in between would make it wrong.

The engine decides nothing while a kind is out of date. Foreign kinds are waited for only at the
start, and only briefly: from then on the engine goes by what it knows of them.
"""

import asyncio
import time
from collections.abc import Callable

import anyio
import structlog
from anyio.abc import TaskGroup

from muster import _native
from muster.cluster.client import Client
from muster.cluster.discovery import Discovery
from muster.cluster.sender import Sender
from muster.cluster.watch import Source, Watch
from muster.config import Settings

log = structlog.get_logger()

FOREIGN_GRACE_SECONDS = 3.0
"""How long the first lists of foreign kinds are waited for, once every other list is there."""


class Term:
    """Runs in `tasks` from `start` until they are cancelled. It is the sink of its own watches."""

    def __init__(
        self,
        client: Client,
        engine: _native.Engine,
        settings: Settings,
        tasks: TaskGroup,
        may_send: Callable[[], bool],
    ) -> None:
        self._engine = engine
        self._tasks = tasks
        # However many inputs set this in one turn of the event loop, they share one step.
        self._stirred = asyncio.Event()
        self._sender = Sender(client, tasks, may_send, self._stirred.set)
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at: int | None = None
        self._draining = False
        self._panic: BaseException | None = None
        self.configure(settings)
        self._kinds_read_for = _what_chooses_kinds(settings)
        sources = [Source(*each) for each in engine.sources()]
        self._discovery = Discovery(client)
        self._watches = [
            Watch(client, source, self, self._discovery, self._do_without) for source in sources
        ]
        self._foreign = {source.kind for source in sources if source.foreign}
        self._awaited = {source.kind for source in sources}
        self._only_foreign_awaited = anyio.Event()

    def start(self) -> None:
        self._tasks.start_soon(self._schedule)
        self._tasks.start_soon(self._discovery.run)
        self._tasks.start_soon(self._give_up_on_stragglers)
        for watch in self._watches:
            self._tasks.start_soon(watch.run)

    def can_take(self, settings: Settings) -> bool:
        """An engine reads the same kinds all its life."""
        return _what_chooses_kinds(settings) == self._kinds_read_for

    def configure(self, settings: Settings) -> None:
        self._engine.configure(settings.to_json())
        self._concurrency = settings.api.concurrency
        self._stirred.set()

    async def drain(self) -> None:
        """Decide and send nothing more, and wait for the writes in flight."""
        self._draining = True
        await self._sender.drain()

    def unsynced(self) -> list[str]:
        """What scheduling waits for. Foreign kinds are many, and named only when they are all."""
        return sorted(self._awaited - self._foreign or self._awaited)

    def metrics(self) -> str:
        try:
            return self._engine.query("metrics")
        except BaseException as panic:
            # The web server would only log it, and a broken engine must not go on deciding.
            self._panic = panic
            self._stirred.set()
            raise

    def begin_sync(self, kind: str) -> None:
        self._engine.begin_sync(kind)
        if kind not in self._foreign:
            self._awaited.add(kind)
        elif kind not in self._awaited:
            self._engine.do_without(kind)

    def sync(self, kind: str, page: bytes | None) -> tuple[str, str]:
        version, token = self._engine.sync(kind, page)
        if not token:
            self._stop_awaiting(kind)
        return version, token

    def ingest(self, kind: str, lines: bytes) -> tuple[str | None, tuple[int, str] | None]:
        self._stirred.set()
        return self._engine.ingest(kind, lines)

    def _do_without(self, kind: str) -> None:
        if kind in self._foreign:
            self._engine.do_without(kind)
            self._stop_awaiting(kind)

    def _stop_awaiting(self, kind: str) -> None:
        self._stirred.set()
        if kind not in self._awaited:
            return
        self._awaited.remove(kind)
        if self._awaited <= self._foreign:
            self._only_foreign_awaited.set()
        if not self._awaited:
            log.info("in sync with the cluster; scheduling")

    async def _give_up_on_stragglers(self) -> None:
        # Counted from the other lists, so that a slow or absent API server uses up none of it.
        await self._only_foreign_awaited.wait()
        await anyio.sleep(FOREIGN_GRACE_SECONDS)
        if late := sorted(self._awaited & self._foreign):
            log.warning(
                "doing without kinds until they are listed",
                kinds=", ".join(late),
                cause=f"no list had come {FOREIGN_GRACE_SECONDS:g} s after the others",
            )
        for kind in late:
            self._do_without(kind)

    async def _schedule(self) -> None:
        while not self._draining:
            if self._panic:
                raise self._panic
            self._stirred.clear()
            self._step()
            await self._stirred.wait()

    def _step(self) -> None:
        now = time.time_ns() // 1_000_000
        requests, wake_at, lines = self._engine.step(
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


def _what_chooses_kinds(settings: Settings) -> object:
    return set(settings.take_over), settings.owners
