"""Joins the manager's jobs to its workers, for as long as this replica leads and has any."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from functools import partial

import anyio
import structlog
from anyio.abc import TaskGroup
from prometheus_client import Counter

from muster.cluster.client import Client
from muster.cluster.decoded import Mirror, NamedObject
from muster.cluster.discovery import Discovery
from muster.cluster.watch import Source, Watch
from muster.config import Pool, Settings
from muster.config.values import seconds
from muster.controllers.dispatch import plan
from muster.controllers.dispatch.case import Case, Sight, Trouble
from muster.controllers.dispatch.jobs import CHECK, WORKER, Job, Key, Kind, dispatched_kinds
from muster.controllers.dispatch.outbox import Outbox
from muster.controllers.dispatch.worker import Worker
from muster.controllers.dispatch.writes import Write
from muster.objects import Object

log = structlog.get_logger()

TICK_SECONDS = 1.0

STARTS = Counter("muster_dispatch_starts_total", "Copies that were told to start", ["worker"])
RETRIES = Counter(
    "muster_dispatch_retries_total", "Jobs sent back to their queue for a lost worker or copy"
)


class Dispatch:
    """Lasts as long as its replica, and holds nothing but the settings."""

    def __init__(self, client: Client, namespace: str, pool: Pool) -> None:
        self._pool = pool
        self._client = client
        self._namespace = namespace
        self._settings = Settings()
        self._changed = asyncio.Event()

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._changed.set()

    async def run(self, may_send: Callable[[], bool]) -> None:
        """Every write is conditional and safe to land late, so this may simply be cancelled."""
        while True:
            while not self._settings.dispatch.workers:
                await self._next_settings()
            origin, kinds = await self._find_origin(), dispatched_kinds(self._settings)
            async with anyio.create_task_group() as tasks:
                dispatcher = Dispatcher(
                    self._client, self._namespace, self._pool, origin, kinds, may_send
                )
                tasks.start_soon(dispatcher.run)
                while self._settings.dispatch.workers and dispatched_kinds(self._settings) == kinds:
                    dispatcher.configure(self._settings, tasks)
                    await self._next_settings()
                tasks.cancel_scope.cancel()

    async def _next_settings(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _find_origin(self) -> str:
        """A name for this manager that no other has, and that outlasts reinstalling Muster."""
        uids = []
        with anyio.CancelScope() as looking:

            def observe(namespace: Object | None) -> None:
                if namespace:
                    uids.append(namespace["metadata"]["uid"])
                    looking.cancel()

            source = Source("dispatch/namespaces", "/api/v1/namespaces", name="kube-system")
            await Watch(self._client, source, NamedObject(observe)).run()
        return hashlib.sha256(f"{uids[0]}/{self._namespace}".encode()).hexdigest()[:20]


class Dispatcher:
    """Whatever changes for a job, in any cluster, has every cluster's outbox look at that job."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        pool: Pool,
        origin: str,
        kinds: list[Kind],
        may_send: Callable[[], bool],
    ) -> None:
        self.client = client
        self.namespace = namespace
        self.origin = origin
        self.kinds = kinds
        self._pool = pool
        self._may_send = may_send
        self._jobs = {kind: self._mirror(kind) for kind in kinds}
        self._outbox = Outbox(client, may_send, self._plan, self._on_written, self.stir)
        self._workers: dict[str, Worker] = {}
        self._lost_timeout = 0.0
        self._configured_at = 0.0
        self._alarms: dict[Key, float] = {}

    def configure(self, settings: Settings, tasks: TaskGroup) -> None:
        self._lost_timeout = seconds(settings.dispatch.lost_timeout)
        self._configured_at = time.time()
        wanted = {name: each.secret for name, each in settings.dispatch.workers.items()}
        for name, worker in list(self._workers.items()):
            if wanted.get(name) != worker.secret:
                self._workers.pop(name).stop()
        for name in wanted.keys() - self._workers.keys():
            self._workers[name] = Worker(self, name, wanted[name])
            tasks.start_soon(self._workers[name].run)
        self._workers = dict(sorted(self._workers.items()))
        for kind in self.kinds:
            self.stir_kind(kind)

    async def run(self) -> None:
        log.info("dispatching", origin=self.origin)
        discovery = Discovery(self.client)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(discovery.run)
                tasks.start_soon(self._outbox.run)
                tasks.start_soon(self._keep_time)
                for kind, mirror in self._jobs.items():
                    # Not by label: a job that lost it for a moment would pass for deleted.
                    name = f"dispatch/{kind.resource}"
                    source = Source(name, kind.path(), optional=True, foreign=True)
                    tasks.start_soon(Watch(self.client, source, mirror, discovery).run)
        finally:
            for worker in self._workers.values():
                worker.stop()

    def stir(self, key: Key) -> None:
        self._outbox.stir(key)
        for worker in self._workers.values():
            worker.stir(key)

    def stir_kind(self, kind: Kind) -> None:
        copies = (name for worker in self._workers.values() for name in worker.copies(kind))
        for name in (*self._jobs[kind].items, *copies):
            self.stir(Key(kind, *name))

    def outbox_for(self, worker: str, client: Client) -> Outbox:
        def plan_there(key: Key) -> list[Write]:
            case = self._case(key)
            return plan.on_worker(case, worker) if case and worker in self._workers else []

        def on_written(key: Key, write: Write) -> None:
            if write.purpose == "start":
                STARTS.labels(worker).inc()

        return Outbox(client, self._may_send, plan_there, on_written, self.stir)

    def _mirror(self, kind: Kind) -> Mirror[Job]:
        return Mirror(
            partial(Job.read, kind, pool=self._pool),
            partial(self.stir_kind, kind),
            lambda name: self.stir(Key(kind, *name)),
        )

    async def _keep_time(self) -> None:
        while True:
            await anyio.sleep(TICK_SECONDS)
            now = time.time()
            for key in [key for key, moment in self._alarms.items() if moment <= now]:
                self.stir(key)

    def _plan(self, key: Key) -> list[Write]:
        self._alarms.pop(key, None)
        if not (case := self._case(key)):
            return []
        if (moment := plan.next_alarm(case)) is not None:
            self._alarms[key] = moment
        return plan.on_manager(case)

    def _case(self, key: Key) -> Case | None:
        """None while the manager's own jobs are in doubt: every copy would look like an orphan."""
        versions = (each for each in self.kinds if each.resource == key.kind.resource)
        # A kind that is served in two versions is handled in one.
        if key.kind != next((each for each in versions if self._jobs[each].is_current), None):
            return None
        job = self._jobs[key.kind].items.get((key.namespace, key.name))
        sights = {name: worker.sight(key) for name, worker in self._workers.items()}
        if job and job.worker is not None and job.worker not in sights:
            trouble = Trouble("it is not in dispatch.workers", self._configured_at)
            sights[job.worker] = Sight(trouble=trouble)
        refusal = self._outbox.refusal(key, "status")
        return Case(job, sights, self.origin, time.time(), self._lost_timeout, refusal)

    def _on_written(self, key: Key, write: Write) -> None:
        if write.purpose == "choose":
            log.info("dispatched", job=str(key), worker=write.annotations[WORKER])
        elif write.purpose == "retry":
            RETRIES.inc()
            log.info("sent back to its queue", job=str(key), cause=write.annotations[CHECK])
