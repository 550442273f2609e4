"""Plain HTTP requests to the API server: bytes in, bytes out, and always a time limit."""

import io
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial

import aiohttp
import anyio
import structlog
from yarl import URL

from muster.cluster.connections import ANSWER_SECONDS, CONNECT_SECONDS, IDLE_SECONDS, Connections
from muster.cluster.credentials import Credentials, CredentialsError, Loader
from muster.cluster.response import NOT_SENT, Response
from muster.cluster.sockets import Sockets

log = structlog.get_logger()

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
"""A GET of this type is answered in it."""

_MOST_RETRIES = 10
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)


class ApiError(Exception):
    def __init__(self, response: Response) -> None:
        super().__init__(response.message)
        self.response = response


class Client:
    """Made by `connect`. Paths include their query, and are sent as given."""

    def __init__(
        self, session: aiohttp.ClientSession, source: Loader, credentials: Credentials
    ) -> None:
        self._session = session
        self._source = source
        self._credentials = credentials
        self._connections = Connections(credentials, _headers(credentials))
        self._reloading = anyio.Lock()
        self._reloaded_at = float("-inf")

    @property
    def server(self) -> str:
        return self._credentials.server

    @property
    def namespace(self) -> str:
        return self._credentials.namespace

    @property
    def token(self) -> str | None:
        scheme, _, token = (self._credentials.authorization or "").partition(" ")
        return token if scheme.lower() == "bearer" else None

    async def request(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        seconds: float = ANSWER_SECONDS,
        headers: Mapping[str, str] | None = None,
        *,
        patient: bool = True,
    ) -> Response:
        """A network failure is a response too. A 401 is tried once more with new credentials.

        If `patient`, a request that the server puts off is sent again when it says, provided that
        this is within `seconds` of the first try.
        """
        attempt = partial(self._attempt, method, path, body, content_type, seconds, headers)
        give_up_at = time.monotonic() + seconds
        retries_left, reloaded = _MOST_RETRIES if patient else 0, False
        while True:
            response = await attempt()
            is_soon = time.monotonic() + response.retry_after < give_up_at
            if response.status == 401 and not reloaded:
                reloaded = True
                await self.reload_credentials()
            elif retries_left and is_soon and _is_put_off(method, response):
                retries_left -= 1
                await anyio.sleep(response.retry_after)
            else:
                return response

    async def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        may_send: Callable[[], bool] = lambda: True,
    ) -> Response:
        """One attempt at a small request, at the least cost in CPU."""
        if not may_send():
            return NOT_SENT
        if self._credentials.proxy:
            return await self._attempt(method, path, body, content_type, ANSWER_SECONDS)
        return await self._connections.send(method, path, body, content_type or JSON, may_send)

    @asynccontextmanager
    async def stream(self, path: str, seconds: float) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a long GET. Raises `ApiError` if refused, broken or past `seconds`."""
        try:
            async with self._open("GET", path, b"", JSON, seconds) as reply:
                if reply.status == 200:
                    yield reply.content
                    return
                refusal = await _read(reply)
        except _NETWORK_ERRORS as error:
            raise ApiError(Response.unanswered(self.server, error)) from error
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
                    raise CredentialsError(f"they are now for {fresh.server}; restart to use it")
                self._credentials = fresh
                self._connections.use(fresh, _headers(fresh))
            except CredentialsError as error:
                log.warning("cannot reload credentials", cause=str(error))
            self._reloaded_at = time.monotonic()

    async def keep_credentials_fresh(self) -> None:
        """Reload ahead of expiry, for ever. Without this they are reloaded only after a 401."""
        while True:
            await anyio.sleep(self._credentials.reload_after)
            await self.reload_credentials()

    def close(self) -> None:
        self._connections.close()

    async def _attempt(
        self,
        method: str,
        path: str,
        body: bytes,
        content_type: str,
        seconds: float,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        try:
            async with self._open(method, path, body, content_type, seconds, headers) as reply:
                return await _read(reply)
        except _NETWORK_ERRORS as error:
            return Response.unanswered(self.server, error)

    def _open(
        self,
        method: str,
        path: str,
        body: bytes,
        content_type: str,
        seconds: float,
        headers: Mapping[str, str] | None = None,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        credentials = self._credentials
        accept = {"Accept": PROTOBUF} if (method, content_type) == ("GET", PROTOBUF) else {}
        return self._session.request(
            method,
            URL(credentials.server + path, encoded=True),
            # aiohttp warns of a large body that is not a stream.
            data=io.BytesIO(body) if len(body) > 1 << 20 else body or None,
            headers={
                **_headers(credentials),
                **accept,
                "Content-Type": content_type or JSON,
                **(headers or {}),
            },
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS),
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            middlewares=() if method == "GET" else (_never_resend,),
        )


@asynccontextmanager
async def connect(source: Loader) -> AsyncIterator[Client]:
    """Raises `CredentialsError`. The server is not contacted until the first request."""
    credentials = await source.load()
    sockets = Sockets()
    # No limit on connections: callers bound their own, and the lease must never wait for one.
    connector = aiohttp.TCPConnector(
        limit=0, keepalive_timeout=IDLE_SECONDS, socket_factory=sockets.make
    )
    try:
        async with aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=1 << 20
        ) as session:
            with closing(Client(session, source, credentials)) as client:
                yield client
    finally:
        await sockets.hang_up()


def _headers(credentials: Credentials) -> dict[str, str]:
    # Compression would cost the API server CPU, and that is what limits the rate of binds.
    headers = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "muster"}
    if credentials.authorization:
        headers["Authorization"] = credentials.authorization
    return headers


def _is_put_off(method: str, response: Response) -> bool:
    """A write that drew a 5xx may have been carried out, so only its caller can repeat it."""
    may_repeat = response.status == 429 or (response.status >= 500 and method == "GET")
    return may_repeat and response.retry_after > 0


async def _read(reply: aiohttp.ClientResponse) -> Response:
    return Response.received(reply.status, await reply.read(), reply.headers.get("Retry-After", ""))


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
