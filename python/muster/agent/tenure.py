"""One agent's time on its node: waiting its turn, guarding, and handing over or restoring.

The passes never wait for the API server. They leave what is to be sent, and other tasks send it.
"""

import asyncio
import time
from collections.abc import Callable

import anyio
import structlog

from muster.agent.courier import Courier
from muster.agent.node.guard import Condition, Guard, Survey
from muster.agent.node.machine import Unreadable
from muster.agent.node.store import Store
from muster.agent.usage import Usage
from muster.agent.view import View
from muster.cluster.client import Client
from muster.config import Settings
from muster.config.values import seconds
from muster.logs import set_log_level
from muster.objects import Object

log = structlog.get_logger()

CLAIM_SECONDS = 0.05
RETRY_SECONDS = 1
PARTING_SECONDS = 2

_STOPPED = Condition(False, "Stopped", "the agent has stopped, and put back what it changed")


class Tenure:
    def __init__(
        self, client: Client, node: str, store: Store, make_guard: Callable[[], Guard]
    ) -> None:
        self._store = store
        self._make_guard = make_guard
        self._view = View(client, node)
        self._courier = Courier(client, node)
        self._settings: Settings | None = None
        self._guard: Guard | None = None
        self._usage: Usage | None = None
        self._report: Object = {}
        self._has_report = asyncio.Event()
        self._has_errands = asyncio.Event()
        self._told: set[tuple[str, str]] = set()
        """Each pod's UID, and why it has no cores of its own."""

    def configure(self, settings: Settings) -> None:
        set_log_level(settings.log.level)
        self._settings = settings

    def readiness(self) -> tuple[bool, str]:
        """A rolling update stops the old agent once the new one is ready."""
        if not self._guard:
            ready = self._store.is_in_line
            return ready, "standing by" if ready else "waiting for the settings and the pods"
        condition = self._guard.condition
        state = "enforcing" if condition.is_true else f"not enforcing: {condition.reason}"
        return condition.reason != "Starting", state

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._view.run)
            while not self._store.claim():
                if self._settings and self._view.is_current:
                    self._store.wait_in_line()
                await anyio.sleep(CLAIM_SECONDS)
            guard = self._guard = self._make_guard()
            tasks.start_soon(self._send_reports)
            tasks.start_soon(self._run_errands, guard)
            await self._run_passes(guard)

    async def end(self) -> int:
        """Call it after cancelling `run`. Returns how many files could not be put back."""
        if not self._guard and self._store.is_in_line:
            # If both are being stopped, the other may just have left the restoring to this one.
            self._store.stop_waiting()
            with anyio.move_on_after(PARTING_SECONDS):
                while not self._store.claim():  # noqa: ASYNC110 (another process has it)
                    await anyio.sleep(CLAIM_SECONDS)
                self._guard = self._make_guard()
        if not self._guard or self._store.has_successor():
            log.info("stopped, and left the node to another agent")
            return 0
        unrestored = self._guard.restore()
        log.info("stopped, and put back what was changed", files_left=unrestored)
        with anyio.move_on_after(PARTING_SECONDS):
            await self._courier.withdraw(
                (self._usage or Usage({})).condition(_STOPPED, time.time())
            )
        return unrestored

    async def _run_passes(self, guard: Guard) -> None:
        complaint = ""
        while True:
            self._inform(guard)
            try:
                if survey := guard.run_pass(time.monotonic()):
                    self._account(survey, guard)
            except Unreadable as error:
                if complaint != (complaint := str(error)):
                    log.error("cannot measure the node", cause=complaint)
            if guard.relief.evictions or guard.pinning.refused:
                self._has_errands.set()
            await asyncio.sleep(seconds(guard.agent.interval))

    def _inform(self, guard: Guard) -> None:
        if self._settings:
            guard.configure(self._settings.agent)
            if self._view.is_current and self._view.node:
                guard.reserve(self._view.node.reserved_memory)
                guard.know(self._view.pods("koordinator" in self._settings.take_over))

    def _account(self, survey: Survey, guard: Guard) -> None:
        if self._usage and self._settings:
            now = time.time()
            self._usage.add(survey, guard, self._settings, now)
            # Figures that rest on an old list of pods are left to go stale.
            if self._view.is_current and self._usage.is_due(guard, self._settings):
                self._report = self._usage.report(guard, now)
                self._has_report.set()

    async def _send_reports(self) -> None:
        pause = RETRY_SECONDS
        while (stored := await self._courier.recall()) is None:
            await anyio.sleep(pause)
            pause = min(2 * pause, 10)
        usage = self._usage = Usage(stored)
        while await self._has_report.wait():
            self._has_report.clear()
            if not (
                self._view.node and await self._courier.report(self._report, self._view.node.uid)
            ):
                usage.report_again()

    async def _run_errands(self, guard: Guard) -> None:
        while await self._has_errands.wait():
            self._has_errands.clear()
            if not await self._evict(guard) or not await self._explain(guard):
                await anyio.sleep(RETRY_SECONDS)

    async def _evict(self, guard: Guard) -> bool:
        due = [each for each in guard.relief.evictions.values() if not each.is_requested]
        for each in due:
            each.is_requested = await self._courier.evict(each)
        for each in due:
            if each.is_requested:
                await self._courier.tell(each.pod, "Evicted", each.message)
        return all(each.is_requested for each in due)

    async def _explain(self, guard: Guard) -> bool:
        refused = {(pod.uid, cause): pod for pod, cause in guard.pinning.refused.items()}
        self._told &= refused.keys()
        for key in refused.keys() - self._told:
            message = f"This Exclusive pod runs on shared cores: {key[1]}."
            if not await self._courier.tell(refused[key], "NoExclusiveCores", message):
                return False
            self._told.add(key)
        return True
