"""A fresh engine and the virtual cluster that it schedules."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

import orjson

from muster import _native
from muster.config import Settings
from muster.objects import Object
from muster.simulator import SimulationError
from muster.simulator.api_server import ApiServer
from muster.simulator.clock import START_MS, Clock

_NAMESPACE = "muster-system"


class VirtualCluster:
    """Does for an engine what `muster run` does. Change the cluster through `api`."""

    def __init__(
        self,
        standing: Iterable[Object],
        settings: Settings,
        *,
        now: int = START_MS,
        round_trip_ms: int = 0,
    ) -> None:
        self.clock = Clock(now)
        self.api = ApiServer(self.clock, standing)
        self.warnings: Counter[str] = Counter()
        """What the engine logged as a warning. Nothing fails here, so there should be none."""
        self.longest_step_ms = self.all_steps_ms = 0.0
        self._round_trip_ms = round_trip_ms
        self._replies: list[_native.Reply] = []
        self._room = settings.api.concurrency
        self._engine = _native.Engine(_NAMESPACE, "simulator")
        self._engine.configure(settings.to_json())
        self._watched = [kind for kind, *_ in self._engine.sources()]
        for kind in self._watched:
            self._engine.begin_sync(kind)
            for page in self.api.store.pages(kind):
                self._engine.sync(kind, page)

    def run(self, until: int, done: Callable[[], bool] = lambda: False) -> None:
        """Jumps from one thing that happens to the next, and stops as soon as `done`."""
        clock = self.clock
        while clock.now < until and not done():
            wake_at = self._step()
            if self._replies:
                clock.now += self._round_trip_ms
            elif not done():
                due = min(filter(None, (wake_at, clock.next_alarm(), until)))
                clock.now = max(due, clock.now + 1)

    def expect_no_warnings(self) -> None:
        for warning in self.warnings:
            raise SimulationError(f"the engine warned: {warning}")

    def engine_cpu_seconds(self) -> dict[str, float]:
        """By phase: `read`, `decide` and `write`."""
        families = {each["name"]: each for each in orjson.loads(self._engine.query("metrics"))}
        samples = families["muster_engine_cpu_seconds_total"]["samples"]
        return {each["labels"]["phase"]: each["value"] for each in samples}

    def _step(self) -> int | None:
        self.clock.ring()
        for kind, lines in self.api.store.take_events():
            if kind in self._watched:
                self._engine.ingest(kind, lines)
        start = time.thread_time()
        requests, wake_at, log = self._engine.step(self.clock.now, self._replies, self._room)
        step_ms = 1000 * (time.thread_time() - start)
        self.longest_step_ms = max(self.longest_step_ms, step_ms)
        self.all_steps_ms += step_ms
        for level, event, fields in log:
            if level == "warning":
                self.warnings[f"{event}: {dict(fields)}"] += 1
        self._replies = list(map(self.api.answer, requests))
        return wake_at
