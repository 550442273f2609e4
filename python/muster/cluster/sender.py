"""Sends the engine's requests, a bounded number at a time, and gathers the replies.

The engine keeps the queue, where requests can still be reordered or withdrawn, and is asked for no
more than `room`. A request is sent again here only when the server says it did nothing: after a 429
or a 401, or in another form after a 422 on a claim's finalizer. This runs once for every pod bound,
so it uses lasting workers and asyncio's own queue.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import structlog
from anyio.abc import TaskGroup
from prometheus_client import Counter

from muster.cluster.client import Client
from muster.cluster.finalizer import add_as_protobuf
from muster.cluster.response import NO_ANSWER, NOT_SENT, Response
from muster.cluster.tally import count_request

if TYPE_CHECKING:
    from muster._native import Reply, Request

log = structlog.get_logger()

THROTTLED = Counter(
    "muster_api_throttled_seconds_total", "Time for which the API server had sending paused"
)

MOST_THROTTLED_TRIES = 10
"""Then the engine gets the 429, so that a request that always draws one cannot stall the rest."""


class Sender:
    def __init__(
        self,
        client: Client,
        tasks: TaskGroup,
        may_send: Callable[[], bool],
        on_reply: Callable[[], None],
    ) -> None:
        self._client = client
        self._tasks = tasks
        self._may_send = may_send
        self._on_reply = on_reply
        self._queue: asyncio.Queue[Request] = asyncio.Queue()
        self._replies: list[Reply] = []
        self._workers = 0
        self._unanswered = 0
        self._on_the_wire = 0
        self._paused_until = 0.0
        self._closed = False
        self._unknown_at = -math.inf

    def room(self, concurrency: int) -> int:
        """How many more requests may be submitted. A reply always follows a time with none."""
        if time.monotonic() < self._paused_until and self._unanswered:
            return 0
        return max(concurrency - self._unanswered, 0)

    def submit(self, requests: "list[Request]") -> None:
        for request in requests:
            self._queue.put_nowait(request)
        self._unanswered += len(requests)
        while self._workers < self._unanswered:
            self._workers += 1
            self._tasks.start_soon(self._work)

    def take_replies(self) -> "list[Reply]":
        replies, self._replies = self._replies, []
        return replies

    async def drain(self, margin: float) -> None:
        """Send nothing more, and wait for the answers to what has been sent.

        A write whose answer did not tell its outcome is left `margin` seconds to land.
        """
        self._closed = True
        while self._on_the_wire:  # noqa: ASYNC110 (an event would cost every request something)
            await anyio.sleep(0.01)
        await anyio.sleep(max(self._unknown_at + margin - time.monotonic(), 0))

    async def _work(self) -> None:
        while True:
            request = await self._queue.get()
            response = await self._deliver(request)
            # A victim, as it comes back marked, shows what its job will need when it is resumed.
            wanted = request[2] == "GET" or request[1] == "mark-disrupted" or not response.ok
            self._replies.append((request[0], response.status, response.body if wanted else b""))
            self._unanswered -= 1
            self._on_reply()

    async def _deliver(self, request: "Request") -> Response:
        _, purpose, method, path, content_type, body = request
        throttled, reloaded = 0, False
        while True:
            # Another 429 may lengthen the pause during the sleep.
            while (pause := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110
                await anyio.sleep(pause)
            if self._closed:
                return NOT_SENT
            self._on_the_wire += 1
            response = await self._client.send(method, path, body, content_type, self._may_send)
            self._on_the_wire -= 1
            count_request(purpose, response.status)
            if response.status == NO_ANSWER or response.status >= 500:
                self._note_failure(method, response)
                return response
            if response.status == 429 and (throttled := throttled + 1) < MOST_THROTTLED_TRIES:
                self._pause(response)
            elif response.status == 401 and not reloaded:
                reloaded = True
                await self._client.reload_credentials()
            elif response.status == 422 and purpose == "protect-claim":
                self._on_the_wire += 1
                response = await add_as_protobuf(self._client, purpose, path, body, self._may_send)
                self._on_the_wire -= 1
                return response
            else:
                return response

    def _note_failure(self, method: str, response: Response) -> None:
        if method != "GET" and response is not NOT_SENT:
            self._unknown_at = time.monotonic()
        # The server as a whole is starting or overloaded. Another 5xx is about the one request.
        if response.status == 503 and response.retry_after:
            self._pause(response)

    def _pause(self, response: Response) -> None:
        now, seconds = time.monotonic(), response.retry_after or 1
        if now >= self._paused_until:
            log.warning("throttled by the API server", seconds=seconds, cause=response.message)
        THROTTLED.inc(max(now + seconds - max(self._paused_until, now), 0))
        self._paused_until = max(self._paused_until, now + seconds)
