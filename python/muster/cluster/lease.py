"""Leader election on a Lease, by the rules that client-go follows.

Clocks differ between machines, so the times written in the Lease are never read. A standby takes
over once it has seen the Lease unchanged for its whole duration. A leader counts its shorter tenure
from before it sent its last good renewal, so it has stopped before anyone else can start.
"""

import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import anyio
import structlog

from muster.cluster.client import Client
from muster.cluster.response import Response
from muster.cluster.tally import count_request

log = structlog.get_logger()

NAME = "muster"


@dataclass(frozen=True)
class Timing:
    """In seconds. A dead leader is replaced within `duration + poll`."""

    duration: int = 15
    tenure: float = 10
    renew: float = 2
    poll: float = 1
    request: float = 4

    @classmethod
    def lasting(cls, duration: int) -> Self:
        """In the default proportions."""
        scale = duration / cls.duration
        return cls(duration, scale * cls.tenure, scale * cls.renew, scale * cls.poll)

    @property
    def margin(self) -> float:
        """How long writes that were given up on are left to land before anyone lists again."""
        return self.duration - self.tenure


class Lease:
    def __init__(self, client: Client, namespace: str, identity: str, timing: Timing) -> None:
        self._client = client
        self._namespace = namespace
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{NAME}"
        self._identity = identity
        self._timing = timing
        self._stored: dict[str, Any] | None = None
        self._taken_until = 0.0
        self._held_until = 0.0
        self._has_led = False
        self._last_news: str | None = None
        self.in_touch = False
        """Whether the latest attempt to read or take the Lease got a proper answer."""

    def held(self) -> bool:
        """Ask before every write: the process may have been paused since the last renewal."""
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        # Writes of a term that was lost may still land. Its own replica owes them the same margin
        # that any other would give.
        if self._has_led:
            self.in_touch = False
            await anyio.sleep(self._timing.margin)
        while not await self._try_to_take():
            left = self._taken_until - time.monotonic()
            await anyio.sleep(left if 0 < left < self._timing.poll else self._timing.poll)
        self._last_news, self._has_led = None, True

    async def keep(self) -> None:
        """Renew the Lease, and return as soon as it is lost."""
        pause = self._timing.renew
        while self.held():
            with anyio.move_on_after(self._held_until - time.monotonic()):
                await anyio.sleep(pause)
                renewed = self.held() and (await self._claim() or await self._try_to_take())
                pause = self._timing.renew if renewed else self._timing.poll

    async def release(self) -> None:
        """Let a standby take over at once. Call only when no write of this term is in flight."""
        self._held_until = 0.0
        # Read first: a renewal that was cut off may have been stored all the same.
        if await self._read() and self._stored and self._holder == self._identity:
            spec = {**self._stored["spec"], "holderIdentity": "", "leaseDurationSeconds": 1}
            if await self._write(spec):
                log.info("released the lease")

    @property
    def _holder(self) -> str:
        return str(self._stored["spec"].get("holderIdentity", "")) if self._stored else ""

    async def _try_to_take(self) -> bool:
        if not await self._read():
            return False
        if self._holder not in ("", self._identity):
            self._held_until = 0.0
            if self._is_news(self._holder):
                log.info("standing by", leader=self._holder)
        if time.monotonic() < self._taken_until:
            self.in_touch = True
            return False
        return await self._claim()

    async def _read(self) -> bool:
        response = await self._request("GET")
        if response.status == 404:
            # `_taken_until` stands: deleting the Lease does not stop the one who held it.
            self._stored = None
            return True
        return self._accept(response)

    async def _claim(self) -> bool:
        began = time.monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = dict(self._stored["spec"]) if self._stored else {}
        if self._holder != self._identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._stored else 0
            spec.update(
                holderIdentity=self._identity, acquireTime=now, leaseTransitions=transitions
            )
        spec.update(renewTime=now, leaseDurationSeconds=self._timing.duration)
        if not await self._write(spec):
            return False
        self._held_until = began + self._timing.tenure
        self.in_touch = True
        return self.held()

    async def _write(self, spec: dict[str, Any]) -> bool:
        """Succeeds only if the Lease is as it was last read. A PUT creates one that is missing."""
        metadata = self._stored["metadata"] if self._stored else {"name": NAME}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
        response = await self._request("PUT", json.dumps({**lease, "spec": spec}).encode())
        # A PUT with no version gets a 422 if another replica has just created the Lease.
        outrun = response.status == 409 or (response.status == 422 and not self._stored)
        return not outrun and self._accept(response)

    async def _request(self, method: str, body: bytes = b"") -> Response:
        response = await self._client.request(
            method, self._path, body, seconds=self._timing.request
        )
        count_request("lease", response.status)
        return response

    def _accept(self, response: Response) -> bool:
        lease = _lease_in(response)
        if lease is None:
            self.in_touch = False
            if self._is_news(response.message):
                log.warning(
                    "cannot read or write the lease; retrying",
                    lease=f"{self._namespace}/{NAME}",
                    status=response.status,
                    cause=response.message,
                )
            return False
        changed = self._stored is None or lease["spec"] != self._stored["spec"]
        self._stored = lease
        if self._holder in ("", self._identity):
            self._taken_until = 0.0
        elif changed:
            duration = lease["spec"].get("leaseDurationSeconds", self._timing.duration)
            self._taken_until = time.monotonic() + duration
        return True

    def _is_news(self, news: str) -> bool:
        previous, self._last_news = self._last_news, news
        return news != previous


def _lease_in(response: Response) -> dict[str, Any] | None:
    try:
        lease = response.json()
        return {"metadata": lease["metadata"], "spec": lease["spec"]} if response.ok else None
    except (ValueError, KeyError, TypeError):
        return None
