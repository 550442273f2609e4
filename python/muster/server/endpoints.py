"""/metrics, /healthz and /readyz, served on the event loop so that a stuck loop fails its probe."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

import anyio
from aiohttp import web
from prometheus_client import REGISTRY, CollectorRegistry, disable_created_metrics, generate_latest

from muster.server.metrics import EngineCollector

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class ListenError(Exception):
    """The address cannot be listened on."""


class Scheduler(Protocol):
    def readiness(self) -> tuple[bool, str]: ...

    def engine_metrics(self) -> str: ...


@asynccontextmanager
async def serve(host: str, port: int, scheduler: Scheduler) -> AsyncIterator[int]:
    """An empty host means every address. Yields the port, which matters when 0 was asked for."""
    runner = web.AppRunner(_application(scheduler), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            cause = error.strerror or error
            raise ListenError(f"cannot listen on {host}:{port}: {cause}") from error
        yield runner.addresses[0][1]
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


def _application(scheduler: Scheduler) -> web.Application:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    engine = CollectorRegistry()
    engine.register(EngineCollector(scheduler.engine_metrics))

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(REGISTRY) + generate_latest(engine)
        return web.Response(body=body, headers={"Content-Type": _TEXT_FORMAT})

    async def healthz(_: web.Request) -> web.Response:
        # Whether the API server can be reached plays no part: a restart would not bring it back.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        ready, state = scheduler.readiness()
        return web.Response(status=200 if ready else 503, text=f"{state}\n")

    application = web.Application()
    application.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]
    )
    return application
