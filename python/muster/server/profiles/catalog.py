"""Keeps the profiles in force, and what they refer to, on every replica that serves the webhook.

Nothing is watched while no profile can exist. While a kind is listed afresh, its last state counts.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from muster.cluster.client import Client
from muster.cluster.decoded import Mirror, Name
from muster.cluster.discovery import Discovery
from muster.cluster.watch import Source, Watch
from muster.config import Pool, Settings
from muster.config.pool import LABEL as POOL
from muster.objects import Object
from muster.server.profiles import koordinator
from muster.server.profiles.apply import Rulebook
from muster.server.profiles.inspection import Inspector
from muster.server.profiles.profile import Profile, read_own

LOOK_SECONDS = 1.0
PATIENCE_SECONDS = 0.9
"""How long a pod waits for what is not known yet, such as a namespace made just before it. The
API server waits for a second or more."""

_NAMESPACES = Source("namespaces", "/api/v1/namespaces")
_CLASSES = Source("priorityclasses", "/apis/scheduling.k8s.io/v1/priorityclasses")
_FOREIGN = Source("clustercolocationprofiles", koordinator.PATH, optional=True, foreign=True)

T = TypeVar("T")


class _Known(Generic[T]):
    """The objects of a cluster-scoped kind, by name."""

    def __init__(self, read: Callable[[Object], T | None], stir: Callable[[], None]) -> None:
        self.items: dict[str, T] = {}
        self.is_awaited = True
        self.sink = Mirror(read, self._on_list, self._on_change)
        self._stir = stir

    def stop_awaiting(self, _kind: str = "") -> None:
        self.is_awaited = False
        self._stir()

    def _on_list(self) -> None:
        self.items = {name: item for (_, name), item in self.sink.items.items()}
        self.stop_awaiting()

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
        self._settings = settings
        self._pool = pool
        self._inspector = Inspector(client, namespace, identity, self._stir)
        self._stirred = anyio.Event()
        self._forget()

    async def rulebook(self, settings: Settings, namespace: str) -> Rulebook | None:
        """For a new pod in `namespace`. None if the first lists have not come."""
        if not _sources(settings):
            return self._rulebook(settings)
        with anyio.move_on_after(PATIENCE_SECONDS):
            if self._watched != _sources(settings):
                self._stir()
            while not (
                self._is_listed(settings)
                and namespace in self._namespaces.items
                and self._inspector.has_tried(self._foreign.items.values())
            ):
                await self._stirred.wait()
        return self._rulebook(settings) if self._is_listed(settings) else None

    async def run(self) -> None:
        while True:
            async with anyio.create_task_group() as tasks:
                self._watch(_sources(self._settings()), tasks)
                while _sources(settings := self._settings()) == self._watched:
                    stirred = self._stirred
                    if settings and self._is_listed(settings):
                        await self._inspector.try_patches(self._foreign.items.values())
                        await self._inspector.report(self._rulebook(settings))
                    with anyio.move_on_after(LOOK_SECONDS):
                        await stirred.wait()
                tasks.cancel_scope.cancel()
            self._forget()

    def _forget(self) -> None:
        self._watched: tuple[Source, ...] = ()
        self._namespaces = _Known(_labels, self._stir)
        self._classes = _Known(_priority, self._stir)
        self._foreign = _Known(self._read_foreign, self._stir)

    def _watch(self, sources: tuple[Source, ...], tasks: TaskGroup) -> None:
        self._watched = sources
        if sources:
            tasks.start_soon(Watch(self._client, _NAMESPACES, self._namespaces.sink).run)
            tasks.start_soon(Watch(self._client, _CLASSES, self._classes.sink).run)
        if _FOREIGN in sources:
            discovery, known = Discovery(self._client), self._foreign
            tasks.start_soon(discovery.run)
            # Muster's own profiles go on without a kind that it may not list.
            watch = Watch(self._client, _FOREIGN, known.sink, discovery, known.stop_awaiting)
            tasks.start_soon(watch.run)

    def _is_listed(self, settings: Settings) -> bool:
        is_awaited = {
            _NAMESPACES: self._namespaces.is_awaited,
            _CLASSES: self._classes.is_awaited,
            _FOREIGN: self._foreign.is_awaited,
        }
        return not any(is_awaited[source] for source in _sources(settings))

    def _rulebook(self, settings: Settings) -> Rulebook:
        """Muster's own profiles come last, and so have the last word."""
        foreign = self._foreign.items if _FOREIGN in _sources(settings) else {}
        profiles = [self._inspector.judged(foreign[name]) for name in sorted(foreign)]
        origin = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": self._namespace}
        for name, given in sorted(settings.profiles.items()):
            profiles.append(read_own(name, given, origin | {"name": "muster"}, self._pool))
        known = self._namespaces.items, self._classes.items
        return Rulebook(settings, self._pool, self._namespace, profiles, *known)

    def _read_foreign(self, state: Object) -> Profile | None:
        is_ours = _labels(state).get(POOL, "") == self._pool.name
        return koordinator.read_koordinators(state) if is_ours else None

    def _stir(self) -> None:
        stirred, self._stirred = self._stirred, anyio.Event()
        stirred.set()


def _sources(settings: Settings | None) -> tuple[Source, ...]:
    if settings and "koordinator" in settings.take_over:
        return _NAMESPACES, _CLASSES, _FOREIGN
    return (_NAMESPACES, _CLASSES) if settings and settings.profiles else ()


def _labels(state: Object) -> dict[str, str]:
    return state["metadata"].get("labels") or {}


def _priority(state: Object) -> Object:
    return {"priority": state.get("value", 0), "preemptionPolicy": state.get("preemptionPolicy")}
