"""A loopback proxy before the real API server. It records requests and spoils chosen ones."""

import asyncio
import math
import re
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeAlias

import aiohttp
from aiohttp import web
from yarl import URL

from muster.cluster.sockets import Sockets
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane

Request: TypeAlias = web.BaseRequest
Reply: TypeAlias = web.StreamResponse

_REQUEST_HEADERS = ("Authorization", "Content-Type", "Accept")
_REPLY_HEADERS = ("Content-Type", "Retry-After")
_START_SECONDS = 30


class Forward(Protocol):
    async def __call__(self, request: Request, piece: int = 0, **query: str) -> Reply:
        """`query` replaces parameters. Given `piece`, a watch is relayed in pieces of that size."""


Fault: TypeAlias = Callable[[Request, Forward], Awaitable[Reply]]
"""Deals with a request in the proxy's thread."""


@dataclass
class Seen:
    method: str
    url: URL
    target: str
    authorization: str | None
    at: float
    status: int | None = None
    """The API server's own answer: 0 if it gave none, and None if it has not been asked."""

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass
class _Rule:
    pattern: str
    fault: Fault
    times: float


class FaultyProxy:
    """Serves while it is entered. Patterns are searched for in `METHOD /path?query`."""

    def __init__(self, plane: ControlPlane, *, secure: bool = False) -> None:
        """A `secure` one has the API server's own certificate. The other speaks plain HTTP."""
        self.watch_lag = 0.0
        """The seconds for which what comes on a watch is held back."""
        self._plane = plane
        self._secure = secure
        self._rules: list[_Rule] = []
        self._seen: list[Seen] = []
        self._watches: set[aiohttp.ClientResponse] = set()

    def __enter__(self) -> Self:
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)))
        self._thread.start()
        if not started.wait(_START_SECONDS):
            raise SandboxError("the proxy did not start")
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def kubeconfig(self, token_file: Path | None = None) -> Path:
        """One that leads through the proxy, by default with the rights that Muster has."""
        user = {"tokenFile": str(token_file)} if token_file else {"token": self._plane.token_for()}
        return self._plane.write_kubeconfig("proxied", user, self.url)

    def on(self, pattern: str, fault: Fault, times: float = math.inf) -> None:
        """A request meets only the first fault that matches."""
        self._rules.append(_Rule(pattern, fault, times))

    def heal(self, fault: Fault) -> None:
        self._rules = [rule for rule in self._rules if rule.fault is not fault]

    def seen(self, pattern: str) -> list[Seen]:
        return [request for request in self._seen if re.search(pattern, str(request))]

    def forget(self) -> None:
        """Empty the record of requests."""
        self._seen = []

    def end_watches(self) -> None:
        """End every open watch with no error, as the API server does under load."""
        self._loop.call_soon_threadsafe(self._end_watches)

    def _end_watches(self) -> None:
        while self._watches:
            self._watches.pop().close()

    async def _serve(self, started: threading.Event) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        sockets, trust = Sockets(), ssl.create_default_context(cafile=self._plane.authority)
        connector = aiohttp.TCPConnector(ssl=trust, limit=0, socket_factory=sockets.make)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            server = web.Server(self._handle, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.01)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=self._own_tls()).start()
            self.url = f"{'https' if self._secure else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
            started.set()
            await self._stop.wait()
            await runner.cleanup()
            # A connection that was accepted at the last moment joins the list only after that.
            await asyncio.sleep(0.01)
            for connection in server.connections:
                connection.force_close()
            await asyncio.sleep(0)
        await sockets.hang_up()

    def _own_tls(self) -> ssl.SSLContext | None:
        if not self._secure:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self._plane.authority, self._plane.key)
        return context

    async def _handle(self, request: Request) -> Reply:
        authorization = request.headers.get("Authorization")
        seen = Seen(
            request.method, request.rel_url, request.raw_path, authorization, time.monotonic()
        )
        self._seen.append(seen)

        async def forward(request: Request, piece: int = 0, **query: str) -> Reply:
            seen.status = 0
            try:
                return await self._forward(request, seen, piece, query)
            except (aiohttp.ClientError, ConnectionError):
                return await hang_up(request, forward)

        for rule in self._rules:
            if rule.times and re.search(rule.pattern, str(seen)):
                rule.times -= 1
                return await rule.fault(request, forward)
        return await forward(request)

    async def _forward(
        self, request: Request, seen: Seen, piece: int, query: Mapping[str, str]
    ) -> Reply:
        url = request.rel_url.update_query(query) if query else request.rel_url
        async with self._session.request(
            request.method,
            URL(f"{self._plane.server}{url}", encoded=True),
            data=await request.read() or None,
            headers=_only(_REQUEST_HEADERS, request.headers),
        ) as reply:
            seen.status, headers = reply.status, _only(_REPLY_HEADERS, reply.headers)
            if "watch" not in url.query:
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            response = web.StreamResponse(status=reply.status, headers=headers)
            await self._relay(request, reply, response, piece)
            return response

    async def _relay(
        self, request: Request, watch: aiohttp.ClientResponse, response: Reply, piece: int
    ) -> None:
        self._watches.add(watch)
        try:
            await response.prepare(request)
            while chunk := await watch.content.read(piece or 1 << 20):
                await asyncio.sleep(self.watch_lag or (0.001 if piece else 0))
                await response.write(chunk)
        except aiohttp.ClientError:
            # One that `end_watches` took out ends well. Any other break is passed on.
            if watch in self._watches:
                raise
        finally:
            self._watches.discard(watch)


def _only(names: tuple[str, ...], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


def answer(
    status: int,
    body: str = '{"kind": "Status", "message": "injected"}',
    headers: Mapping[str, str] | None = None,
) -> Fault:
    """Answer in the API server's place."""

    async def fault(request: Request, forward: Forward) -> Reply:
        return web.Response(status=status, text=body, headers=headers)

    return fault


def altered(piece: int = 0, **query: str) -> Fault:
    """Forward with these arguments."""
    return lambda request, forward: forward(request, piece, **query)


def held_until(released: threading.Event) -> Fault:
    async def fault(request: Request, forward: Forward) -> Reply:
        while not released.is_set():  # noqa: ASYNC110 (it is set from another thread)
            await asyncio.sleep(0.01)
        return await forward(request)

    return fault


async def lose_reply(request: Request, forward: Forward) -> Reply:
    await forward(request)
    return await hang_up(request, forward)


async def hang_up(request: Request, forward: Forward) -> Reply:
    if request.transport:
        request.transport.abort()
    return web.Response()


async def go_silent(request: Request, forward: Forward) -> Reply:
    """Accept a watch and then say nothing, like a connection whose far end has died."""
    await web.StreamResponse().prepare(request)
    return await asyncio.Future[Reply]()
