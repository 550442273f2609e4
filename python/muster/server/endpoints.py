"""/metrics, /healthz and /readyz, served on the event loop so that a stuck loop fails its probe."""

import time
from collections.abc import Callable
from typing import Protocol

import anyio
from aiohttp import web
from prometheus_client import REGISTRY, CollectorRegistry, disable_created_metrics, generate_latest

from muster.server.metrics import EngineCollector

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
MOST_SCRAPES = 16
REST_AFTER_SCRAPE = 4
"""So many times as long as it took. Scrapes then get at most a fifth of the event loop."""


class Scheduler(Protocol):
    def readiness(self) -> tuple[bool, str]: ...

    def engine_metrics(self) -> str: ...


def endpoints(scheduler: Scheduler, can_admit: Callable[[], bool]) -> web.Application:
    """The Service sends admission reviews to any ready replica, so `can_admit` is part of that."""
    engine = CollectorRegistry()
    engine.register(EngineCollector(scheduler.engine_metrics))

    def readiness() -> tuple[bool, str]:
        ready, state = scheduler.readiness()
        if ready and not can_admit():
            return False, f"{state}, but waiting for the webhook's certificate"
        return ready, state

    return pages(readiness, engine)


def pages(readiness: Callable[[], tuple[bool, str]], *more: CollectorRegistry) -> web.Application:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    turn, rested_at = anyio.Lock(), 0.0

    async def metrics(_: web.Request) -> web.Response:
        nonlocal rested_at
        if turn.statistics().tasks_waiting >= MOST_SCRAPES:
            return web.Response(status=429, text=f"{MOST_SCRAPES} scrapes are waiting; try again\n")
        async with turn:
            await anyio.sleep(max(rested_at - time.monotonic(), 0))
            began = time.thread_time()
            body = b"".join(map(generate_latest, (REGISTRY, *more)))
            rested_at = time.monotonic() + REST_AFTER_SCRAPE * (time.thread_time() - began)
        return web.Response(body=body, headers={"Content-Type": _TEXT_FORMAT})

    async def healthz(_: web.Request) -> web.Response:
        # Whether the API server can be reached plays no part: a restart would not bring it back.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        ready, state = readiness()
        return web.Response(status=200 if ready else 503, text=f"{state}\n")

    application = web.Application()
    application.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]
    )
    return application
