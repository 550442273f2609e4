"""Puts a web application on a port, with the limits that every port of Muster's has."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import anyio.lowlevel
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from aiohttp.typedefs import Handler

MOST_CONNECTIONS = 512
"""Beyond these, the oldest idle one is closed. So nobody can use them up by only connecting."""
MOST_REQUESTS = 512
HANDSHAKE_SECONDS = 10

# Anyone can send what is no HTTP, and the answer says so. A traceback for each would fill the log.
server_logger.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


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
    busy: set[web.RequestHandler] = set()

    @web.middleware
    async def count(request: web.Request, handler: Handler) -> web.StreamResponse:
        if len(busy) >= MOST_REQUESTS:
            raise web.HTTPTooManyRequests(text=f"{MOST_REQUESTS} requests are in hand; try again\n")
        busy.add(request.protocol)
        try:
            return await handler(request)
        finally:
            busy.discard(request.protocol)

    def accept() -> web.RequestHandler:
        assert runner.server
        connections = [each for each in runner.server.connections if each.transport]
        idle = [each for each in connections if each not in busy]
        for each in idle[: max(len(connections) + 1 - MOST_CONNECTIONS, 0)]:
            _abort(each)
        return runner.server()

    application.middlewares.append(count)
    # A small body could otherwise unpack to any size.
    runner = web.AppRunner(
        application,
        access_log=None,
        shutdown_timeout=1,
        auto_decompress=False,
        read_bufsize=1 << 14,
    )
    await runner.setup()
    try:
        try:
            server = await asyncio.get_running_loop().create_server(
                accept,
                host or None,
                port,
                ssl=tls,
                ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
                backlog=MOST_REQUESTS,
            )
        except OSError as error:
            cause = error.strerror or error
            raise ListenError(
                f"cannot listen on {host}:{port}: {cause}; choose another address with {option}"
            ) from error
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()
    finally:
        with anyio.CancelScope(shield=True):
            await _close(runner)


def _abort(connection: web.RequestHandler) -> None:
    """A peer that does not read would keep a polite close waiting."""
    if transport := connection.transport:
        connection.force_close()
        transport.abort()


async def _close(runner: web.AppRunner) -> None:
    """aiohttp does not wait for TLS's goodbye, and a reply as the loop closes makes that fail."""
    handlers = runner.server.connections if runner.server else []
    transports = [handler.transport for handler in handlers if handler.transport]
    await runner.cleanup()
    for transport in transports:
        transport.abort()
    await anyio.lowlevel.checkpoint()
