"""Runs a fresh engine against the stand-in, on a virtual clock, and reads its CPU time."""

import gc
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.stand_in import StandIn
from muster import _native
from muster.config import Settings
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import NAMESPACE

START_MS = 1_800_000_000_000
MINUTE_MS = 60_000
_ROUND_TRIP_MS = 10


@dataclass(frozen=True)
class Reading:
    decide_ms: float
    all_ms: float


@contextmanager
def without_collection() -> Iterator[None]:
    """A collection of the stand-in's objects could fall within a step, and be timed with it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Driver:
    """Does for an engine what `muster run` does."""

    def __init__(self, cluster: StandIn, settings: Settings) -> None:
        self.evicted: set[str] = set()
        self.longest_step_ms = 0.0
        self._cluster = cluster
        self._replies: list[_native.Reply] = []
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

    def read(self) -> Reading:
        families = {each["name"]: each for each in json.loads(self._engine.query("metrics"))}
        samples = families["muster_engine_cpu_seconds_total"]["samples"]
        phases = {each["labels"]["phase"]: 1000 * each["value"] for each in samples}
        return Reading(phases["decide"], sum(phases.values()))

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
