"""Puts a web application on a port."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import anyio.lowlevel
from aiohttp import web


class ListenError(Exception):
    """The address cannot be listened on."""


@asynccontextmanager
async def listen(
    application: web.Application,
    address: tuple[str, int],
    option: str,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[int]:
    """Yields the port, which matters when 0 was asked for.

    An empty host means every address. `option` is how the user chooses another.
    """
    host, port = address
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            cause = error.strerror or error
            raise ListenError(
                f"cannot listen on {host}:{port}: {cause}; choose another address with {option}"
            ) from error
        yield runner.addresses[0][1]
    finally:
        with anyio.CancelScope(shield=True):
            await _close(runner)


async def _close(runner: web.AppRunner) -> None:
    """aiohttp does not wait for TLS's goodbye, and a reply as the loop closes makes that fail."""
    handlers = runner.server.connections if runner.server else []
    transports = [handler.transport for handler in handlers if handler.transport]
    await runner.cleanup()
    for transport in transports:
        transport.abort()
    await anyio.lowlevel.checkpoint()
