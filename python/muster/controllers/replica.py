"""The life of one replica: wait for settings, stand by, lead, and stand by again."""

import secrets
import socket
from collections.abc import Callable, Coroutine

import anyio
import structlog
from prometheus_client import Gauge

from muster import _native
from muster.cluster.client import Client
from muster.cluster.lease import Lease, Timing
from muster.config import ORDINARY, Pool, Settings
from muster.controllers.dispatch import Dispatch
from muster.controllers.feed import configured
from muster.controllers.term import Term
from muster.logs import set_log_level

log = structlog.get_logger()

LEADER = Gauge("muster_leader", "1 on the replica that is scheduling, 0 on a standby")

DRAIN_SECONDS = 10
RELEASE_SECONDS = 3


class Replica:
    def __init__(
        self, client: Client, namespace: str, pool: Pool = ORDINARY, *, election: Timing | None
    ) -> None:
        """With no `election` it leads without a lease."""
        # Random, so that a restarted container cannot mistake its last life's lease for its own.
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.pool = pool
        self._client = client
        self._namespace = namespace
        self._lease = Lease(client, namespace, self.identity, election) if election else None
        self._margin = (election or Timing()).margin
        self._settings = Settings()
        self._configured = anyio.Event()
        self._term: Term | None = None
        self._term_outdated = anyio.Event()
        self._dispatch = Dispatch(client, namespace, pool)
        self.duties: list[Callable[[], Coroutine[None, None, None]]] = []
        """What else is run whenever this replica leads."""

    @property
    def term(self) -> Term | None:
        return self._term

    def configure(self, settings: Settings) -> None:
        """Apply settings now and to later terms, or raise `SettingsError` and change nothing."""
        # On a spare engine, so that a standby refuses just what the leader does.
        configured(self._new_engine(), settings)
        self._settings = settings
        set_log_level(settings.log.level)
        self._dispatch.configure(settings)
        if self._term and self._term.can_take(settings):
            self._term.configure(settings)
        elif self._term:
            self._term_outdated.set()
        self._configured.set()

    def settings(self) -> Settings | None:
        return self._settings if self._configured.is_set() else None

    async def run(self, stop: anyio.Event) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._campaign, stop)
            await stop.wait()
            with anyio.move_on_after(DRAIN_SECONDS) as draining:
                if self._term:
                    await self._term.drain(self._margin)
            tasks.cancel_scope.cancel()
        if draining.cancelled_caught:
            # Running out the lease gives those writes time to land before the next leader lists.
            log.warning("stopped with writes unanswered, so the lease is left to run out")
        elif self._lease:
            with anyio.move_on_after(RELEASE_SECONDS):
                await self._lease.release()

    def readiness(self) -> tuple[bool, str]:
        if not self._configured.is_set():
            return False, "waiting for the settings"
        if self._term is None:
            if self._lease and self._lease.in_touch:
                return True, "standing by"
            return False, "cannot reach the lease"
        if kinds := self._term.unsynced():
            return False, f"listing {', '.join(kinds)}"
        return True, "leading"

    def engine_metrics(self) -> str:
        """As JSON. A standby has no engine, so that sums over replicas count nothing twice."""
        return self._term.metrics() if self._term else "[]"

    async def _campaign(self, stop: anyio.Event) -> None:
        await self._configured.wait()
        while not stop.is_set():
            if self._lease:
                await self._lease.acquire()
            if not stop.is_set():
                await self._lead(stop)
                log.warning("lost the lease; stopped scheduling")

    async def _lead(self, stop: anyio.Event) -> None:
        log.info("leading", identity=self.identity)
        may_send = self._lease.held if self._lease else lambda: True
        LEADER.set(1)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._serve_terms, may_send, stop)
                tasks.start_soon(self._dispatch.run, may_send)
                for duty in self.duties:
                    tasks.start_soon(duty)
                await (self._lease.keep() if self._lease else anyio.sleep_forever())
                tasks.cancel_scope.cancel()
        finally:
            self._term = None
            LEADER.set(0)

    async def _serve_terms(self, may_send: Callable[[], bool], stop: anyio.Event) -> None:
        """The lease is kept throughout. A new term must list what the last one wrote."""
        while not stop.is_set():
            self._term_outdated = anyio.Event()
            async with anyio.create_task_group() as tasks:
                engine = self._new_engine()
                self._term = Term(self._client, engine, self.pool, self._settings, tasks, may_send)
                self._term.start()
                await self._term_outdated.wait()
                log.info("takeOver or owners changed; listing everything afresh")
                with anyio.move_on_after(DRAIN_SECONDS) as draining:
                    await self._term.drain(self._margin)
                tasks.cancel_scope.cancel()
            if draining.cancelled_caught:
                log.warning("gave up on unanswered writes; leaving them time to land")
                await anyio.sleep(self._margin)

    def _new_engine(self) -> _native.Engine:
        return _native.Engine(self._namespace, self.identity, self.pool.name)
