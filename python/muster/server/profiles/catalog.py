"""Keeps the profiles in force, and what they refer to, on every replica that serves the webhook.

Nothing is watched while no profile can exist. While a kind is listed afresh, its last state counts.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

import anyio
import orjson
import structlog
from prometheus_client import Gauge

from muster.cluster.client import Client
from muster.cluster.decoded import Mirror, Name, Object
from muster.cluster.discovery import Discovery
from muster.cluster.events import warning_event
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request
from muster.cluster.watch import Source, Watch
from muster.config import Pool, Settings
from muster.config.pool import LABEL as POOL
from muster.server.profiles import koordinator
from muster.server.profiles.apply import Rulebook
from muster.server.profiles.profile import Profile, read_own
from muster.server.profiles.strategic_merge import merged

log = structlog.get_logger()

VALID = Gauge("muster_profile_valid", "1 for a profile in force, 0 for one with a flaw", ["profile"])

LOOK_SECONDS = 1.0
PATIENCE_SECONDS = 1.0
"""How long a pod waits for what is not known yet, such as a namespace made just before it."""
ANSWER_SECONDS = 2.0

_NAMESPACES = Source("namespaces", "/api/v1/namespaces")
_CLASSES = Source("priorityclasses", "/apis/scheduling.k8s.io/v1/priorityclasses")
_FOREIGN = Source("clustercolocationprofiles", koordinator.PATH, optional=True, foreign=True)

T = TypeVar("T")


class _Known(Generic[T]):
    """The objects of a cluster-scoped kind, by name."""

    def __init__(self, read: Callable[[Object], T | None], stir: Callable[[], None]) -> None:
        self.items: dict[str, T] = {}
        self.is_listed = False
        self.sink = Mirror(read, self._on_list, self._on_change)
        self._stir = stir

    def do_without(self, _kind: str) -> None:
        self.is_listed = True
        self._stir()

    def _on_list(self) -> None:
        self.items = {name: item for (_, name), item in self.sink.items.items()}
        self.is_listed = True
        self._stir()

    def _on_change(self, key: Name) -> None:
        if key in self.sink.items:
            self.items[key[1]] = self.sink.items[key]
        else:
            self.items.pop(key[1], None)
        self._stir()


class Catalog:
    def __init__(
        self,
        client: Client,
        namespace: str,
        identity: str,
        settings: Callable[[], Settings | None],
        pool: Pool,
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._identity = identity
        self._settings = settings
        self._pool = pool
        self._stirred = asyncio.Event()
        self._published = asyncio.Event()
        self._book: Rulebook | None = None
        self._namespaces = _Known(_labels, self._stirred.set)
        self._classes = _Known(_priority, self._stirred.set)
        self._foreign = _Known(self._read_foreign, self._stirred.set)
        self._verdicts: dict[bytes, str] = {}
        self._logged: set[str] = set()
        self._announced: set[str] = set()

    async def rulebook(self, settings: Settings, namespace: str) -> Rulebook | None:
        """For a new pod in `namespace`. None until the first lists have come."""
        if not any(_needs(settings)):
            return Rulebook(settings, self._pool, self._namespace, [], {}, {})
        with anyio.move_on_after(PATIENCE_SECONDS):
            while not (
                self._book and self._book.settings is settings and namespace in self._book.namespaces
            ):
                self._stirred.set()
                await self._published.wait()
                await anyio.sleep(0.01)
        return self._book

    async def run(self) -> None:
        while True:
            needs = _needs(self._settings())
            async with anyio.create_task_group() as tasks:
                if any(needs):
                    for watch in self._watches(needs[1]):
                        tasks.start_soon(watch)
                while _needs(settings := self._settings()) == needs:
                    if settings and any(needs):
                        await self._publish(settings)
                    with anyio.move_on_after(LOOK_SECONDS):
                        await self._stirred.wait()
                    self._stirred.clear()
                tasks.cancel_scope.cancel()
            self._book = None
            VALID.clear()
