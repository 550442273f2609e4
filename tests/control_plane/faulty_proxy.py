"""A loopback proxy before the real API server. It records requests and spoils chosen ones."""

import asyncio
import re
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from muster.cluster.sockets import Sockets


@dataclass
class Seen:
    method: str
    url: URL
    target: str
    authorization: str | None
    at: float

    def __str__(self):
        return f"{self.method} {self.url}"


@dataclass
class Rule:
    pattern: str
    fault: object
    times: float


class FaultyProxy:
    """Patterns are searched for in `METHOD /path?query`. A fault is `async (request, forward)`."""

    def __init__(self, server, authority):
        self._server = server
        self._tls = ssl.create_default_context(cafile=authority)
        self._rules = []
        self._seen = []
        self._watches = set()

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)))
        self._thread.start()
        assert started.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def on(self, pattern, fault, times=float("inf")):
        self._rules.append(Rule(pattern, fault, times))

    def heal(self, fault):
        self._rules = [rule for rule in self._rules if rule.fault is not fault]

    def seen(self, pattern):
        return [request for request in self._seen if re.search(pattern, str(request))]

    def end_watches(self):
        """End every open watch with no error, as the API server does under load."""
        self._loop.call_soon_threadsafe(lambda: [reply.close() for reply in list(self._watches)])

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        sockets = Sockets()
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0, socket_factory=sockets.make)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            server = web.Server(self._handle, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.01)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            started.set()
            await self._stop.wait()
            await runner.cleanup()
            # A connection that was accepted at the last moment joins the list only after that.
            await asyncio.sleep(0.01)
            for connection in server.connections:
                connection.force_close()
            await asyncio.sleep(0)
        await sockets.hang_up()

    async def _handle(self, request):
        authorization = request.headers.get("Authorization")
        seen = Seen(
            request.method, request.rel_url, request.raw_path, authorization, time.monotonic()
        )
        self._seen.append(seen)
        for rule in self._rules:
            if rule.times and re.search(rule.pattern, str(seen)):
                rule.times -= 1
                return await rule.fault(request, self._forward)
        return await self._forward(request)

    async def _forward(self, request, piece=None, **changed_query):
        url = request.rel_url.update_query(changed_query) if changed_query else request.rel_url
        kept = ("Authorization", "Content-Type", "Accept")
        async with self._session.request(
            request.method,
            URL(f"{self._server}{url}", encoded=True),
            data=await request.read() or None,
            headers={name: request.headers[name] for name in kept if name in request.headers},
        ) as reply:
            if "watch" not in url.query:
                return web.Response(status=reply.status, body=await reply.read())
            response = web.StreamResponse(status=reply.status)
            self._watches.add(reply)
            try:
                with suppress(aiohttp.ClientError, ConnectionError):
                    await response.prepare(request)
                    while chunk := await reply.content.read(piece or 1 << 20):
                        await response.write(chunk)
                        await asyncio.sleep(0.001 if piece else 0)
            finally:
                self._watches.discard(reply)
            return response


def answer(status, body='{"kind": "Status", "message": "injected"}', headers=None):
    """Answer in the API server's place."""

    async def fault(request, forward):
        return web.Response(status=status, text=body, headers=headers)

    return fault


def altered(**changes):
    """Forward with other query parameters or, given `piece`, relay a watch in pieces that size."""
    return lambda request, forward: forward(request, **changes)


def held_until(released):
    """Forward only once the `threading.Event` is set."""

    async def fault(request, forward):
        while not released.is_set():  # noqa: ASYNC110 (it is set from another thread)
            await asyncio.sleep(0.01)
        return await forward(request)

    return fault


async def lose_reply(request, forward):
    await forward(request)
    return await hang_up(request, forward)


async def hang_up(request, forward):
    request.transport.close()
    return web.Response()


async def go_silent(request, forward):
    """Accept a watch and then say nothing, like a connection whose far end has died."""
    await web.StreamResponse().prepare(request)
    await asyncio.Future()
