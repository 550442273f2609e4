"""Plain HTTP requests to the API server: bytes in, bytes out, and always a time limit."""

import json
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
import anyio
import structlog
from multidict import CIMultiDict
from yarl import URL

from muster.cluster.credentials import Credentials, CredentialsError, CredentialSource

log = structlog.get_logger()

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
NO_ANSWER = 0
"""The status of a request that timed out or lost its connection. It may have been carried out."""

NETWORK_ERRORS = (aiohttp.ClientError, OSError)

# A little over the API server's own limit of a minute, so that its answer usually comes first.
_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)
_LONGEST_RETRY_AFTER = 60


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: int = 0

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def message(self) -> str:
        """Why the request failed, in the server's words if it has any."""
        try:
            return str(self.json()["message"])
        except (ValueError, KeyError, TypeError):
            return self.body[:300].decode(errors="replace").strip() or f"HTTP {self.status}"


class ApiError(Exception):
    def __init__(self, response: Response) -> None:
        super().__init__(response.message)
        self.response = response


class Client:
    """Made by `connect`. Paths include their query, and are sent as given."""

    def __init__(
        self, session: aiohttp.ClientSession, source: CredentialSource, credentials: Credentials
    ) -> None:
        self._session = session
        self._source = source
        self._credentials = credentials
        self._headers: dict[str, CIMultiDict[str]] = {}
        self._reloading = anyio.Lock()
        self._reloaded_at = float("-inf")

    @property
    def server(self) -> str:
        return self._credentials.server

    async def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        limit: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> Response:
        """Send once, whatever happens. A network failure is a response with status `NO_ANSWER`."""
        try:
            async with self._open(method, path, body, content_type, limit) as reply:
                return _response(reply, await reply.read())
        except NETWORK_ERRORS as error:
            return self._no_answer(error)

    async def request(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        limit: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> Response:
        """Like `send`, but a 401 is tried once more with reloaded credentials."""
        response = await self.send(method, path, body, content_type, limit)
        if response.status == 401:
            await self.reload_credentials()
            response = await self.send(method, path, body, content_type, limit)
        return response

    @asynccontextmanager
    async def stream(self, path: str, seconds: float) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a long GET. Raises `ApiError` if refused, broken or past `seconds`."""
        limit = aiohttp.ClientTimeout(total=seconds, sock_connect=_TIMEOUT.sock_connect)
        try:
            async with self._open("GET", path, b"", JSON, limit) as reply:
                if reply.status == 200:
                    yield reply.content
                    return
                refusal = _response(reply, await reply.read())
        except NETWORK_ERRORS as error:
            raise ApiError(self._no_answer(error)) from error
        if refusal.status == 401:
            await self.reload_credentials()
        raise ApiError(refusal)

    async def reload_credentials(self) -> None:
        """On failure the old ones stay. Many requests refused together cause one reload."""
        async with self._reloading:
            if time.monotonic() - self._reloaded_at < 1:
                return
            try:
                fresh = await self._source.load()
                if fresh.server != self.server:
                    raise CredentialsError(
                        f"they are now for {fresh.server}; restart to move there"
                    )
                self._credentials, self._headers = fresh, {}
            except CredentialsError as error:
                log.warning("cannot reload credentials", cause=str(error))
            self._reloaded_at = time.monotonic()

    async def keep_credentials_fresh(self) -> None:
        """Reload ahead of expiry, for ever. Without this they are reloaded only after a 401."""
        while True:
            await anyio.sleep(self._credentials.reload_after)
            await self.reload_credentials()

    def _open(
        self, method: str, path: str, body: bytes, content_type: str, limit: aiohttp.ClientTimeout
    ) -> "aiohttp.client._RequestContextManager":
        credentials = self._credentials
        return self._session.request(
            method,
            URL(credentials.server + path, encoded=True),
            data=body or None,
            headers=self._headers.get(content_type) or self._make_headers(content_type),
            timeout=limit,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            middlewares=(_never_resend,) if method in ("PUT", "DELETE") else (),
        )

    def _make_headers(self, content_type: str) -> CIMultiDict[str]:
        # Compression would cost the API server CPU, and that is what limits the rate of binds.
        headers = CIMultiDict({"Accept": JSON, "Accept-Encoding": "identity"})
        headers["User-Agent"] = "muster"
        headers["Content-Type"] = content_type or JSON
        if self._credentials.authorization:
            headers["Authorization"] = self._credentials.authorization
        self._headers[content_type] = headers
        return headers

    def _no_answer(self, error: Exception) -> Response:
        cause = "timed out" if isinstance(error, TimeoutError) else str(error) or repr(error)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = f"its certificate is not trusted: {error.certificate_error}"
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error.strerror or cause
        return Response(NO_ANSWER, f"no answer from {self.server}: {cause}".encode())


@asynccontextmanager
async def connect(source: CredentialSource) -> AsyncIterator[Client]:
    """Raises `CredentialsError`. The server is not contacted until the first request."""
    credentials = await source.load()
    # No limit on connections: callers bound their own, and the lease must never queue behind binds.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=30, socket_factory=_probed_socket)
    async with aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=1 << 20
    ) as session:
        yield Client(session, source, credentials)


def _response(reply: aiohttp.ClientResponse, body: bytes) -> Response:
    if reply.status < 400:
        return Response(reply.status, body)
    seconds = reply.headers.get("Retry-After", "")
    retry_after = min(int(seconds), _LONGEST_RETRY_AFTER) if seconds.isdecimal() else 0
    return Response(reply.status, body, retry_after)


async def _never_resend(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE after these errors, hiding an unknown outcome."""
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket that fails about 20 s after its peer vanishes. A quiet watch would never notice."""
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 3), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    return connection
