"""Sends the writes for one cluster, a few at a time, and at most one at a time for each job.

Only names wait here. A write is planned when its turn comes, so none is sent on old news.
"""

import asyncio
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import anyio
import structlog

from muster.cluster.client import Client
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request
from muster.controllers.dispatch.jobs import Key, field
from muster.controllers.dispatch.writes import Purpose, Write

log = structlog.get_logger()

LANES = 8
TICK_SECONDS = 0.5
LONGEST_PAUSE = 60.0
WATCH_LAG_SECONDS = 10.0
"""How long the watch is given to show a change before the same write is tried again."""

_DOING: dict[Purpose, str] = {
    "offer": "create the copy",
    "start": "start the copy",
    "edit": "edit the copy",
    "delete": "delete the copy",
    "status": "copy the status",
}


class Outcome(Enum):
    CHANGED = auto()
    """By this write, or by someone else's just before it."""
    UNCHANGED = auto()
    """Accepted, but the API server dropped all that was new in it."""
    REFUSED = auto()
    FAILED = auto()


@dataclass
class Attempt:
    write: Write
    outcome: Outcome
    again_at: float
    failures: int = 0
    complaint: str | None = None
    failing_since: float | None = None
    """By the wall clock, as plans tell the time."""


class Outbox:
    def __init__(
        self,
        client: Client,
        may_send: Callable[[], bool],
        plan: Callable[[Key], list[Write]],
        on_accepted: Callable[[Key, Write], None],
        on_complaint: Callable[[Key], None],
    ) -> None:
        """`on_complaint` hears when the answer of `complaint` may have changed."""
        self._client = client
        self._may_send = may_send
        self._plan = plan
        self._on_accepted = on_accepted
        self._on_complaint = on_complaint
        self._line: asyncio.Queue[Key] = asyncio.Queue()
        self._stirred: set[Key] = set()
        self._busy: set[Key] = set()
        self._attempts: dict[Key, dict[Purpose, Attempt]] = {}

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for _ in range(LANES):
                tasks.start_soon(self._work)
            while True:
                await anyio.sleep(TICK_SECONDS)
                now = time.monotonic()
                for key, attempts in self._attempts.items():
                    if any(each.again_at <= now for each in attempts.values()):
                        self.stir(key)

    def stir(self, key: Key) -> None:
        """Have this job looked at."""
        if key not in self._stirred and key not in self._busy:
            self._line.put_nowait(key)
        self._stirred.add(key)

    def complaint(self, key: Key) -> str | None:
        """Why a write that is still wanted has not been made."""
        attempts = self._attempts.get(key, {}).values()
        return next((each.complaint for each in attempts if each.complaint), None)

    def failing_since(self, key: Key) -> dict[Purpose, float]:
        """Of the writes that are still wanted, those that have only failed so far."""
        return {
            purpose: each.failing_since
            for purpose, each in self._attempts.get(key, {}).items()
            if each.failing_since is not None
        }

    def refusal(self, key: Key, purpose: Purpose) -> str | None:
        attempt = self._attempts.get(key, {}).get(purpose)
        return attempt.complaint if attempt and attempt.outcome is Outcome.REFUSED else None

    async def _work(self) -> None:
        while True:
            key = await self._line.get()
            self._stirred.remove(key)
            self._busy.add(key)
            before = self.complaint(key)
            if write := self._next_write(key):
                await self._send(key, write)
            else:
                # Thousands of jobs with nothing to write must not keep the lease from its turn.
                await asyncio.sleep(0)
            self._busy.remove(key)
            if key in self._stirred:
                self._line.put_nowait(key)
            if self.complaint(key) != before:
                self._on_complaint(key)

    def _next_write(self, key: Key) -> Write | None:
        try:
            planned = self._plan(key)
        except (KeyError, TypeError, AttributeError, RecursionError):
            # A worker can send anything, and a kind with no schema can hold anything.
            log.exception("cannot make sense of a job or its copy; leaving it", job=str(key))
            planned = []
        earlier = self._attempts.pop(key, {})
        attempts = {
            each.purpose: earlier[each.purpose] for each in planned if each.purpose in earlier
        }
        if attempts:
            self._attempts[key] = attempts
        for write in planned:
            attempt = attempts.get(write.purpose)
            if attempt is None or attempt.again_at <= time.monotonic():
                return write
            if not attempt.failures and attempt.write != write:
                return write
            if attempt.outcome in (Outcome.CHANGED, Outcome.FAILED):
                break
        return None

    async def _send(self, key: Key, write: Write) -> None:
        response = await self._request(write, write.path)
        if write.purpose == "status" and response.status == 404:
            # A kind that has no status subresource keeps its status with the rest.
            response = await self._request(write, write.path.removesuffix("/status"))
        attempts = self._attempts.setdefault(key, {})
        earlier = attempts.get(write.purpose)
        attempt = attempts[write.purpose] = _judge(write, response, earlier)
        if response.ok:
            self._on_accepted(key, write)
        elif attempt.complaint and attempt.complaint != (earlier and earlier.complaint):
            server = self._client.server
            log.warning("dispatch is held up", job=str(key), server=server, cause=attempt.complaint)
        if attempt.outcome in (Outcome.UNCHANGED, Outcome.REFUSED):
            self.stir(key)
        await anyio.sleep(response.retry_after)

    async def _request(self, write: Write, path: str) -> Response:
        body = json.dumps(write.body, separators=(",", ":")).encode()
        response = await self._client.send(
            write.method, path, body, write.content_type, self._may_send
        )
        count_request(f"dispatch-{write.purpose}", response.status)
        if response.status == 401:
            await self._client.reload_credentials()
        return response


def _judge(write: Write, response: Response, earlier: Attempt | None) -> Attempt:
    now = time.monotonic()
    if response.ok and write.purpose == "status" and _version_in(response) == write.version:
        return Attempt(write, Outcome.UNCHANGED, math.inf)
    if response.ok or (write.version and response.status in (404, 409)):
        return Attempt(write, Outcome.CHANGED, now + WATCH_LAG_SECONDS)
    is_passing = response.status in (NO_ANSWER, 401, 429) or response.status >= 500
    failures = earlier.failures + 1 if earlier else 1
    pause = min(2.0 ** min(failures - 1, 10), LONGEST_PAUSE)
    complaint = f"cannot {_DOING.get(write.purpose, 'annotate the job')}: {response.message}"
    if response.status == 409:
        complaint = "a namesake is there that is not this manager's copy; delete or rename one"
    outcome = Outcome.FAILED if is_passing else Outcome.REFUSED
    since = earlier.failing_since if earlier and earlier.failures else time.time()
    return Attempt(write, outcome, now + pause, failures, complaint, since)


def _version_in(response: Response) -> object:
    try:
        return field(response.json(), "metadata.resourceVersion")
    except ValueError:
        return None
