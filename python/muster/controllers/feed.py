"""Lists and watches every kind that an engine reads, and hands it what comes.

The engine decides nothing while a kind is out of date. Foreign kinds are waited for only at the
start, and only briefly: from then on the engine goes by what it knows of them.
"""

from collections.abc import Callable
from functools import partial

import anyio
import structlog
from anyio.abc import TaskGroup

from muster import _native
from muster.cluster.client import Client
from muster.cluster.discovery import Discovery
from muster.cluster.response import Response
from muster.cluster.watch import Source, Watch
from muster.config import WHOLE_FILE, Problem, Settings, SettingsError

log = structlog.get_logger()

FOREIGN_GRACE_SECONDS = 3.0
"""How long the first lists of foreign kinds are waited for, once every other list is there."""


def configured(engine: _native.Engine, settings: Settings) -> _native.Engine:
    """Raises `SettingsError`, and then nothing has changed."""
    try:
        engine.configure(settings.to_json())
    except ValueError as error:
        raise SettingsError([Problem(WHOLE_FILE, str(error))]) from error
    return engine


def what_chooses_kinds(settings: Settings) -> object:
    """An engine reads the same kinds all its life, so a change of this takes a new one."""
    return set(settings.take_over), settings.owners


class Feed:
    """It is the sink of its own watches."""

    def __init__(self, client: Client, engine: _native.Engine, stir: Callable[[], None]) -> None:
        """The engine must be configured. `stir` is called when it has had news, or a list fails."""
        self._engine = engine
        self._stir = stir
        sources = [Source(*each) for each in engine.sources()]
        self.discovery = Discovery(client)
        self.failures: dict[Source, Response] = {}
        """Why the latest list failed, for the kinds that the engine cannot do without."""
        self._watches = [
            Watch(client, each, self, self.discovery, self._do_without, partial(self._failed, each))
            for each in sources
        ]
        self._sources = {source.kind: source for source in sources}
        self._foreign = {source.kind for source in sources if source.foreign}
        self._awaited = {source.kind for source in sources}
        self._only_foreign_awaited = anyio.Event()

    def start(self, tasks: TaskGroup) -> None:
        tasks.start_soon(self.discovery.run)
        tasks.start_soon(self._give_up_on_stragglers)
        for watch in self._watches:
            tasks.start_soon(watch.run)

    def unsynced(self) -> list[str]:
        """What the engine waits for. Foreign kinds are many, and named only when they are all."""
        return sorted(self._awaited - self._foreign or self._awaited)

    def begin_sync(self, kind: str) -> None:
        self._engine.begin_sync(kind)
        self.failures.pop(self._sources[kind], None)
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
        self._stir()
        return self._engine.ingest(kind, lines)

    def _failed(self, source: Source, response: Response) -> None:
        if not source.foreign:
            self.failures[source] = response
            self._stir()

    def _do_without(self, kind: str) -> None:
        if kind in self._foreign:
            self._engine.do_without(kind)
            self._stop_awaiting(kind)

    def _stop_awaiting(self, kind: str) -> None:
        self._stir()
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
