"""Kept-alive HTTP/1.1 connections for the engine's requests.

A bind through an aiohttp session costs more CPU than all else that Muster does for a pod. These
requests are small and alike, so each is written as one string, and httptools parses the answer.
Nothing is ever sent twice, and nothing is awaited between asking `may_send` and writing.
"""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from typing import cast

import httptools
from yarl import URL

from muster.cluster.credentials import Credentials
from muster.cluster.response import NOT_SENT, Response

CONNECT_SECONDS = 10
ANSWER_SECONDS = 65
"""A little over the API server's own limit of a minute, so that its answer usually comes first."""

IDLE_SECONDS = 30
"""Load balancers drop idle connections, some without a word. An older one is not used again."""

_is_path = re.compile(r"/[!-~]*").fullmatch


class Connections:
    """Opens as many connections as there are requests at once."""

    def __init__(self, credentials: Credentials, headers: Mapping[str, str]) -> None:
        self._server = URL(credentials.server)
        self._prefix = self._server.raw_path.rstrip("/")
        self._idle: list[_Connection] = []
        self.use(credentials, headers)

    def use(self, credentials: Credentials, headers: Mapping[str, str]) -> None:
        """Take new credentials for the same server."""
        self._credentials = credentials
        fields = {"Host": self._server.host_port_subcomponent, **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in fields.items())

    async def send(
        self, method: str, path: str, body: bytes, content_type: str, may_send: Callable[[], bool]
    ) -> Response:
        if not _is_path(path):
            return Response(400, f"not sent: {path!r} is not an encoded path".encode())
        try:
            connection = self._take_idle() or await self._connect()
            if may_send():
                head = (
                    f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}"
                    f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
                )
                response = await connection.exchange(head.encode() + body)
            else:
                response = NOT_SENT
        except OSError as error:
            return Response.unanswered(self._credentials.server, error)
        self._idle.append(connection)
        return response

    def close(self) -> None:
        while self._idle:
            self._idle.pop().abort()

    def _take_idle(self) -> "_Connection | None":
        # Newest first, so that a trickle of requests keeps one connection warm.
        while self._idle:
            connection = self._idle.pop()
            if connection.is_usable(self._credentials):
                return connection
            connection.abort()
        return None

    async def _connect(self) -> "_Connection":
        credentials, host = self._credentials, self._server.raw_host or ""
        secure = self._server.scheme == "https"
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: _Connection(credentials),
                host,
                self._server.port or 0,
                ssl=credentials.tls if secure else None,
                server_hostname=(credentials.server_name or host) if secure else None,
            )
        return connection


class _Connection(asyncio.Protocol):
    """Carries one request at a time. The parser calls the methods named `on_...`."""

    def __init__(self, credentials: Credentials) -> None:
        self._tls = credentials.tls
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Response] | None = None
        self._body: list[bytes] = []
        self._retry_after = ""
        self._used_at = time.monotonic()

    def is_usable(self, credentials: Credentials) -> bool:
        fresh = time.monotonic() < self._used_at + IDLE_SECONDS
        return fresh and self._tls is credentials.tls and not self._transport.is_closing()

    async def exchange(self, request: bytes) -> Response:
        """Raises OSError if no whole answer comes."""
        if self._transport.is_closing():
            raise ConnectionError("the connection was closed")
        self._answer = self._loop.create_future()
        deadline = self._loop.call_later(ANSWER_SECONDS, lambda: self._fail(TimeoutError()))
        try:
            self._transport.write(request)
            return await self._answer
        except BaseException:
            # If cancelled, hanging up is also what tells the API server to abandon the request.
            self.abort()
            raise
        finally:
            deadline.cancel()
            self._used_at = time.monotonic()

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(ConnectionError(str(error or "the connection was closed")))

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(ConnectionError(f"what it sent is not an HTTP answer: {error}"))

    def on_message_begin(self) -> None:
        self._body, self._retry_after = [], ""
        if not self._answer or self._answer.done():
            self.abort()  # An answer to nothing, such as a 408, must not pass for the next one.

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200 or not self._answer or self._answer.done():
            return
        self._answer.set_result(Response.received(status, b"".join(self._body), self._retry_after))
        self._body = []
        if not self._parser.should_keep_alive():
            self.abort()

    def _fail(self, error: OSError) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self.abort()
