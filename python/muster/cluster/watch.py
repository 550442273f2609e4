"""Keeps a sink up to date with one kind: list it, watch it, and recover from whatever happens.

    list --> watch --> closed, or failed briefly --> watch again from the last version seen
     ^         |
     +---------+  expired, unreadable, or out of reach for too long

The sink hears `begin_sync` as soon as its view cannot be trusted, not when the next list arrives.
"""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Protocol
from urllib.parse import urlencode

import aiohttp
import anyio
import structlog
from prometheus_client import Counter

from muster.cluster.client import ApiError, Client
from muster.cluster.discovery import Discovery
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request

log = structlog.get_logger()

RESTARTS = Counter(
    "muster_watch_restarts_total",
    "Watches that ended: closed (routine), failed (and resumed) or expired (and listed afresh)",
    ["kind", "cause"],
)

STALE_SECONDS = 10.0
"""How long a watch may keep failing before its view is declared out of date."""

OWN_KINDS = "/apis/muster.sh/"
"""The chart installs these. Any other optional kind is one that a sound cluster may lack."""

_NEEDS_UPGRADE = "a change of takeOver or owners takes a `helm upgrade` that sets it under `config`"

WATCH_SECONDS = (40, 60)
"""The server is asked to end each watch after a time in this range, which proves it alive."""

OVERDUE_SECONDS = 10.0
FIRST_PAGE = 100
PAGE_BYTES = 4 << 20
"""Pages are sized to about this, so that large objects cannot make memory spike."""


class Sink(Protocol):
    """The methods mean what those of the same name on the engine mean."""

    def begin_sync(self, kind: str) -> None: ...

    def sync(self, kind: str, page: bytes | None) -> tuple[str, str]: ...

    def ingest(self, kind: str, lines: bytes) -> tuple[str | None, tuple[int, str] | None]: ...


class Source(NamedTuple):
    kind: str
    path: str
    optional: bool = False
    """The cluster may lack it."""
    foreign: bool = False
    """It is another project's, and Muster can schedule without it."""
    name: str | None = None
    """Follow only the object of this name."""


@dataclass
class _Expired(Exception):
    """The view cannot be brought up to date by watching."""

    cause: str
    retry_after: int = 0


class Watch:
    def __init__(
        self,
        client: Client,
        source: Source,
        sink: Sink,
        discovery: Discovery | None = None,
        on_refusal: Callable[[str], None] = lambda kind: None,
        on_failure: Callable[[Response], None] = lambda response: None,
    ) -> None:
        """An optional source needs `discovery`.

        `on_failure` hears of every list that fails, and `on_refusal` of those that are refused.
        """
        self._client = client
        self._source = source
        self._sink = sink
        self._discovery = discovery if source.optional else None
        self._on_refusal = on_refusal
        self._on_failure = on_failure
        self._version = ""
        self._absent = False
        self._failures = 0
        self._failing_since: float | None = None
        self._complaint: str | None = None

    async def run(self) -> None:
        # Discovery can lag, so it is not taken at its word for a kind that decisions depend on.
        discovery = self._discovery if self._source.foreign else None
        if discovery and not await discovery.may_serve(self._source.path):
            await self._sit_out_absence(discovery)
        while True:
            try:
                await self._list()
                await self._follow()
            except ApiError as error:
                await self._list_failed(error.response)
            except _Expired as expired:
                self._sink.begin_sync(self._source.kind)
                RESTARTS.labels(self._source.kind, "expired").inc()
                log.info("listing afresh", kind=self._source.kind, cause=expired.cause)
                await self._back_off(expired.retry_after)

    async def _list(self) -> None:
        # With no resourceVersion the list is current. With 0 it may come from a cache that is
        # behind, and miss the previous leader's last binds.
        query = {"limit": str(FIRST_PAGE)}
        while True:
            response = await self._client.request("GET", self._path(query), patient=False)
            if not (self._absent and response.status == 404):
                count_request("list", response.status)
            if response.status == 429 and "continue" in query:
                # Starting over could keep a long list from ever finishing, and adds to the load.
                await self._back_off(response.retry_after)
                continue
            if not response.ok:
                raise ApiError(response)
            if "continue" not in query:
                self._absent = False
                self._sink.begin_sync(self._source.kind)
            try:
                self._version, token = self._sink.sync(self._source.kind, response.body)
            except ValueError as error:
                raise ApiError(Response(NO_ANSWER, f"unreadable list: {error}".encode())) from error
            if not token:
                self._failing_since = None
                return
            fitting = int(query["limit"]) * PAGE_BYTES // len(response.body)
            query = {"limit": str(min(max(fitting, 10), 1000)), "continue": token}

    async def _list_failed(self, response: Response) -> None:
        if response.status == 404 and self._discovery:
            await self._sit_out_absence(self._discovery)
            return
        self._complain("list", response)
        self._on_failure(response)
        # These say nothing against the kind. After a 410 for its continue token a list starts over.
        if response.status not in (NO_ANSWER, 401, 410, 429):
            self._on_refusal(self._source.kind)
        await self._back_off(response.retry_after)

    async def _sit_out_absence(self, discovery: Discovery) -> None:
        if not self._absent:
            self._note_absence()
            self._sink.begin_sync(self._source.kind)
            self._sink.sync(self._source.kind, None)
            self._absent = True
        await discovery.wait_for(self._source.path)

    def _note_absence(self) -> None:
        event = "the cluster does not serve this kind, so there are taken to be none"
        logger = log.bind(kind=self._source.kind, path=self._source.path)
        if self._source.path.startswith(OWN_KINDS):
            logger.warning(
                event,
                cause="its CustomResourceDefinition is not installed",
                fix="install or upgrade the Helm chart; no restart is needed",
            )
        else:
            logger.debug(event)

    async def _follow(self) -> NoReturn:
        was_away = False
        while True:
            try:
                if was_away:
                    await self._check_version()
                    was_away = False
                await self._watch_once()
                RESTARTS.labels(self._source.kind, "closed").inc()
            except ApiError as error:
                was_away |= error.response.status == NO_ANSWER or error.response.status >= 500
                await self._watch_failed(error)

    async def _check_version(self) -> None:
        """A server that is back from a backup may not have reached the last version seen.

        A watch from that version would not fail, but show nothing until it has. A list fails.
        """
        query = {"resourceVersion": self._version, "resourceVersionMatch": "NotOlderThan"}
        path = self._path(query | {"limit": "1"})
        response = await self._client.request("GET", path, seconds=OVERDUE_SECONDS, patient=False)
        count_request("list", response.status)
        if not response.ok:
            raise ApiError(response)

    async def _watch_failed(self, error: ApiError) -> None:
        response, now = error.response, time.monotonic()
        # A 504 says that the version is from the future, as it is after a restore of etcd. After a
        # timeout nothing tells how long the connection had been dead.
        if response.status in (404, 410, 504) or isinstance(error.__cause__, TimeoutError):
            raise _Expired(response.message)
        self._complain("watch", response)
        self._failing_since = self._failing_since or now
        if now + response.retry_after >= self._failing_since + STALE_SECONDS:
            raise _Expired(response.message, response.retry_after)
        RESTARTS.labels(self._source.kind, "failed").inc()
        await self._back_off(response.retry_after)

    async def _watch_once(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with self._client.stream(self._path(query), seconds + OVERDUE_SECONDS) as body:
            opened = time.monotonic()
            try:
                await self._feed(body)
            finally:
                worked = self._version != query["resourceVersion"] or time.monotonic() > opened + 1
                if worked:
                    self._failures, self._failing_since, self._complaint = 0, None, None
        if not worked:
            raise ApiError(Response(NO_ANSWER, b"the watch was closed at once"))

    async def _feed(self, body: aiohttp.StreamReader) -> None:
        # A line that the end of the stream cuts short is dropped, and comes again on resuming.
        unfinished: list[bytes] = []
        while chunk := await body.readany():
            end = chunk.rfind(b"\n") + 1
            if not end:
                unfinished.append(chunk)
                continue
            lines = b"".join([*unfinished, chunk[:end]]) if unfinished else chunk[:end]
            unfinished = [chunk[end:]] if end < len(chunk) else []
            try:
                version, error = self._sink.ingest(self._source.kind, lines)
            except ValueError as unreadable:
                raise _Expired(f"unreadable watch event: {unreadable}") from unreadable
            self._version = version or self._version
            if error:
                code, message = error
                raise (
                    ApiError(Response(429, message.encode())) if code == 429 else _Expired(message)
                )

    def _path(self, query: dict[str, str]) -> str:
        if self._source.name:
            query = {**query, "fieldSelector": f"metadata.name={self._source.name}"}
        separator = "&" if "?" in self._source.path else "?"
        return f"{self._source.path}{separator}{urlencode(query)}"

    def _complain(self, verb: str, response: Response) -> None:
        """Log a failure, unless it only repeats the last one."""
        if response.message == self._complaint:
            return
        self._complaint = response.message
        fields = {"kind": self._source.kind, "status": response.status, "cause": response.message}
        if response.status == 403:
            grant = f"grant {verb} on {self._source.path}, as the Helm chart's roles do"
            fields["fix"] = f"{grant}; {_NEEDS_UPGRADE}" if self._source.foreign else grant
        elif response.status == 401:
            fields["fix"] = "the server does not accept these credentials; renew or replace them"
        log.warning(f"cannot {verb}; retrying", **fields)

    async def _back_off(self, at_least: float = 0) -> None:
        longest = min(0.1 * 2 ** min(self._failures, 10), 5.0)
        self._failures += 1
        await anyio.sleep(max(at_least, random.uniform(longest / 2, longest)))
