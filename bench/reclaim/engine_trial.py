"""One reclaim in a fresh engine, with no API server and on a virtual clock."""

import gc
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.reclaim.cases import Case, Scene
from bench.reclaim.stand_in import StandIn
from muster import _native
from muster.config import Settings
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import NAMESPACE

_START_MS = 1_800_000_000_000
_ROUND_TRIP_MS = 10
_MINUTE_MS = 60_000
_WHOLE_MS = 15 * _MINUTE_MS
"""Beyond `gangs.holdAfter`, so that the hold for a gang that cannot fit is part of the run."""
_GRACE_SECONDS = 30


@dataclass(frozen=True)
class EngineTrial:
    """CPU milliseconds from the gang's arrival. README.md says where each span ends."""

    plan_decide_ms: float | None
    answer_decide_ms: float
    answer_all_ms: float
    whole_decide_ms: float
    whole_all_ms: float
    longest_step_ms: float


@dataclass(frozen=True)
class _Reading:
    decide_ms: float
    all_ms: float


def run_engine_trial(case: Case, node_count: int) -> EngineTrial:
    # A collection of the stand-in's objects could fall within a step, and be timed with it.
    gc.disable()
    try:
        return _run(Scene(case, node_count, _GRACE_SECONDS))
    finally:
        gc.enable()


def _run(scene: Scene) -> EngineTrial:
    cluster = StandIn(_START_MS, scene.cluster + scene.running)
    driver = _Driver(cluster)
    driver.run(until=cluster.now + _MINUTE_MS)

    arrival, before = cluster.now, driver.read()
    driver.longest_step_ms = 0
    for pod in scene.gang:
        cluster.create(pod)
    plan = None
    if scene.case.fits:
        driver.run(arrival + _WHOLE_MS, lambda: bool(cluster.objects["gangrecords"]))
        plan = driver.read()
        driver.run(arrival + _WHOLE_MS, lambda: len(driver.evicted) >= scene.victim_count)
    else:
        driver.run(arrival + _MINUTE_MS)
    answer = driver.read()
    driver.run(arrival + _WHOLE_MS)
    whole = driver.read()

    scene.verify(cluster.objects["pods"])
    return EngineTrial(
        plan.decide_ms - before.decide_ms if plan else None,
        answer.decide_ms - before.decide_ms,
        answer.all_ms - before.all_ms,
        whole.decide_ms - before.decide_ms,
        whole.all_ms - before.all_ms,
        driver.longest_step_ms,
    )


class _Driver:
    """Does for an engine what `muster run` does, with default settings."""

    def __init__(self, cluster: StandIn) -> None:
        self.evicted: set[str] = set()
        self.longest_step_ms = 0.0
        self._cluster = cluster
        self._replies: list[_native.Reply] = []
        settings = Settings()
        self._room = settings.api.concurrency
        self._engine = _native.Engine(NAMESPACE, "bench")
        self._engine.configure(settings.to_json())
        for kind, _, _ in _native.sources():
            self._engine.begin_sync(kind)
            for page in cluster.pages(kind):
                self._engine.sync(kind, page)

    def run(self, until: int, done: Callable[[], bool] = lambda: False) -> None:
        cluster = self._cluster
        while cluster.now < until and not done():
            wake_at = self._step()
            if self._replies:
                cluster.now += _ROUND_TRIP_MS
            else:
                due = min(filter(None, (wake_at, cluster.next_exit(), until)))
                cluster.now = max(due, cluster.now + 1)

    def read(self) -> _Reading:
        families = {each["name"]: each for each in json.loads(self._engine.query("metrics"))}
        samples = families["muster_engine_cpu_seconds_total"]["samples"]
        phases = {each["labels"]["phase"]: 1000 * each["value"] for each in samples}
        return _Reading(phases["decide"], sum(phases.values()))

    def _step(self) -> int | None:
        for kind, lines in self._cluster.take_events().items():
            self._engine.ingest(kind, lines)
        start = time.thread_time()
        requests, wake_at, log = self._engine.step(self._cluster.now, self._replies, self._room)
        self.longest_step_ms = max(self.longest_step_ms, 1000 * (time.thread_time() - start))
        for level, event, fields in log:
            if level == "warning":
                raise SandboxError(f"the engine warned: {event}: {dict(fields)}")
        self.evicted.update(path for _, purpose, _, path, _, _ in requests if purpose == "evict")
        self._replies = list(map(self._cluster.answer, requests))
        return wake_at
