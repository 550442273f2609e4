"""Plays the Jobs' authors and their controller: it creates each, and ends it once it has run."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from datetime import UTC, datetime

from bench.admission import objects
from bench.admission.client import Access, JobClient
from bench.admission.ledger import Ledger
from bench.admission.scenarios import Job, Scenario
from bench.binding.bare_client import IN_FLIGHT
from muster.sandbox import SandboxError

_POLL_SECONDS = 0.02


class Harness:
    """For one play of a scenario. Times are on the clock of `time.perf_counter`."""

    def __init__(self, access: Access, scenario: Scenario, version: str) -> None:
        """It sees what happens after that resource version."""
        self.ledger = Ledger(scenario)
        self.writes: Counter[str] = Counter()
        """Its own, by the keys of `meters.writes`."""
        self.lateness = 0.0
        """The longest that a Job's creation was sent after its time."""
        self._client, self._version = JobClient(access), version
        arriving = [] if scenario.is_backlog else scenario.jobs
        self._arrivals = [(job, json.dumps(objects.job(job)).encode()) for job in arriving]
        # Apart, so that a burst of arrivals does not keep a Job that has run from ending.
        self._creating, self._ending = asyncio.Semaphore(IN_FLIGHT), asyncio.Semaphore(IN_FLIGHT)
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: list[BaseException] = []
        self._in_flight = 0
        self._is_over = False

    async def play(self, start: float, go_on: Callable[[], bool]) -> float:
        """Until every Job has ended, or `go_on` says no. Returns when that was."""
        self._spawn(self._follow())
        self._spawn(self._arrive(start))
        try:
            while not (self.ledger.is_done or self._failures) and go_on():  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            end = max(self.ledger.ended.values()) if self.ledger.is_done else time.perf_counter()
            # A write that is not answered would be counted as the contender's.
            self._is_over = True
            while self._in_flight:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._client.close()
        if self._failures:
            raise self._failures[0]
        return end

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        def note(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self._failures.append(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(note)

    async def _follow(self) -> None:
        async with aclosing(self._client.changes(self._version)) as changes:
            async for _, job in changes:
                if self._is_over:
                    return
                name, now = job["metadata"]["name"], time.perf_counter()
                has_ended = "completionTime" in job["status"]
                if self.ledger.see(name, job["spec"]["suspend"], has_ended, now):
                    self._spawn(self._run(self.ledger.jobs[name], now))

    async def _arrive(self, start: float) -> None:
        for job, body in self._arrivals:
            if (early := start + job.due - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            self._spawn(self._create(job, body, start + job.due))

    async def _create(self, job: Job, body: bytes, due: float) -> None:
        async with self._creating:
            if not self._is_over:
                now = self.ledger.created[job.name] = time.perf_counter()
                self.lateness = max(self.lateness, now - due)
                await self._write("POST", job, "", body, "application/json")

    async def _run(self, job: Job, admitted: float) -> None:
        await asyncio.sleep(job.size.seconds)
        async with self._ending:
            if not self._is_over and self.ledger.admitted.get(job.name) == admitted:
                await self._write("PATCH", job, "/status", _ending(), "application/json-patch+json")

    async def _write(self, verb: str, job: Job, part: str, body: bytes, content_type: str) -> None:
        rest = part and f"/{job.name}{part}"
        self._in_flight += 1
        try:
            response = await self._client.send(verb, job.queue.name, rest, body, content_type)
        finally:
            self._in_flight -= 1
        self.writes[f"{verb} jobs{part} {response.status}"] += 1
        # A patch whose test fails is refused without a cause, and an invalid one with.
        was_preempted = response.status == 422 and not response.json()["details"].get("causes")
        if not (response.ok or was_preempted):
            raise SandboxError(f"{verb} of the Job {job.name}{part}: {response.message}")


def _ending() -> bytes:
    """The least status that the API server takes as complete, unless the Job is suspended again."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
    patch = [
        {"op": "test", "path": "/spec/suspend", "value": False},
        {"op": "add", "path": "/status", "value": status},
    ]
    return json.dumps(patch).encode()
