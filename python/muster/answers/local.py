"""An engine on this machine, fed with the user's credentials. It never steps or writes."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import anyio

from muster import _native
from muster.answers.answerer import Answerer
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.releases import installed_pools
from muster.cluster.response import Response
from muster.config import Pool, Settings
from muster.config.pool import LABEL as POOL
from muster.config.values import hint
from muster.controllers.feed import Feed, configured, what_chooses_kinds
from muster.controllers.settings import NAME, SettingsFollower
from muster.objects import Object

_ANSWER_SECONDS = 8
_IDENTITY = "local"


class _Fed(NamedTuple):
    engine: _native.Engine
    feed: Feed
    kinds_read_for: object
    life: anyio.CancelScope


class LocalEngine:
    """It starts to follow the cluster when it is first needed, and goes on until `stop`."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._pool = Pool()
        self._turn = anyio.Lock()
        self._stirred = asyncio.Event()
        self._following: asyncio.Task[None] | None = None
        self._fed: _Fed | None = None
        self.has_settings = True
        """False if there is no ConfigMap, so that the defaults are in force."""

    async def answerer(self) -> Answerer:
        """Waits until the engine is in sync. Raises `Unanswerable` or `BadQuestion`."""
        async with self._turn:
            if not self._following:
                self._pool = await self._read_pool()
                self._following = asyncio.create_task(self._follow())
                self._following.add_done_callback(lambda _: self._stirred.set())
            try:
                return Answerer(await self._in_sync(self._following), self._pool, self._client)
            except Unanswerable:
                await self._stop()
                raise

    async def stop(self) -> None:
        async with self._turn:
            await self._stop()

    async def _stop(self) -> None:
        following, self._following, self._fed = self._following, None, None
        if following:
            following.cancel()
            await asyncio.wait([following])

    async def _in_sync(self, following: asyncio.Task[None]) -> _native.Engine:
        while True:
            self._stirred.clear()
            if following.done():
                fault = following.exception()
                while isinstance(fault, BaseExceptionGroup):
                    fault = fault.exceptions[0]
                raise Unanswerable(f"reading the cluster failed: {fault}")
            if self._fed:
                if not self._fed.feed.unsynced():
                    return self._fed.engine
                await _check_lists(self._fed.feed)
            await self._stirred.wait()

    async def _read_pool(self) -> Pool:
        """By the request that follows the settings, so that a refusal of that shows here."""
        path = f"/api/v1/namespaces/{self._namespace}/configmaps?fieldSelector=metadata.name%3D"
        response = await self._client.request("GET", path + NAME, seconds=_ANSWER_SECONDS)
        if not response.ok:
            raise Unanswerable(response.message)
        found = _metadata_in(response)
        self.has_settings = bool(found)
        if found:
            return Pool(found[0].get("labels", {}).get(POOL, ""))
        others: list[str] = []
        with anyio.move_on_after(_ANSWER_SECONDS), suppress(BadQuestion, Unanswerable):
            others = list(await installed_pools(self._client))
        if others and self._namespace not in others:
            raise BadQuestion(
                f'--muster-namespace: Muster is not installed in "{self._namespace}"; '
                f"{hint(self._namespace, others)}"
            )
        return Pool()

    async def _follow(self) -> None:
        async with anyio.create_task_group() as tasks:

            def configure(settings: Settings) -> None:
                if self._fed and self._fed.kinds_read_for == what_chooses_kinds(settings):
                    configured(self._fed.engine, settings)
                    return
                engine = _native.Engine(self._namespace, _IDENTITY, self._pool.name)
                feed = Feed(self._client, configured(engine, settings), self._stirred.set)
                if self._fed:
                    self._fed.life.cancel()
                self._fed = _Fed(engine, feed, what_chooses_kinds(settings), anyio.CancelScope())
                tasks.start_soon(_run, self._fed)

            await SettingsFollower(
                self._client, self._namespace, _IDENTITY, configure, self._pool, read_only=True
            ).run()


async def _run(fed: _Fed) -> None:
    with fed.life:
        async with anyio.create_task_group() as tasks:
            fed.feed.start(tasks)


async def _check_lists(feed: Feed) -> None:
    """The scheduler would go on trying. A user is told at once."""
    for source, response in list(feed.failures.items()):
        # A list is forbidden before it is looked for, and few roles name kinds that are not there.
        if response.status == 403 and not await feed.discovery.may_serve(source.path):
            feed.begin_sync(source.kind)
            feed.sync(source.kind, None)
        elif response.status not in (410, 429):
            raise Unanswerable(f"cannot list {source.kind}: {response.message}")


def _metadata_in(response: Response) -> list[Object]:
    try:
        return [each["metadata"] for each in response.json()["items"]]
    except (ValueError, KeyError, TypeError):
        raise Unanswerable("the server does not answer as a Kubernetes API server does") from None
