"""One contender in one scenario on new servers, measured from the outside."""

import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvloop

from bench import meters, planes
from bench.admission import objects
from bench.admission.contenders import Contender, access_for
from bench.admission.harness import Harness
from bench.admission.scenarios import Scenario
from bench.binding import trial
from bench.binding.contenders import MUSTER, Running, Start, add_account, exempt_from_flow_control
from bench.binding.trial import (
    ADMITTING,
    ARRIVING,
    FROM_START,
    Shortfall,
    Spans,
    Trial,
    warm_caches,
)
from muster.objects import manifests
from muster.sandbox import SandboxError, definitions
from muster.sandbox.control_plane import ControlPlane

_HARNESS = "harness"
_WORDING = "saw {:,} of {:,} Jobs to their end"


def run_trial(contender: Contender, scenario: Scenario, time_limit: float, saved: Path) -> Trial:
    """Trials with the same contender and scenario can share the file `saved`, to start sooner."""
    with planes.filled(partial(_fill, contender, scenario), saved) as plane:
        start = contender.prepare(plane, scenario)
        warm_caches(plane)
        attempt = _Attempt(plane, contender, scenario, time_limit)
        try:
            return attempt.backlog(start) if scenario.is_backlog else attempt.arrivals(start)
        finally:
            for process in attempt.running.processes:
                process.kill()


def _fill(contender: Contender, scenario: Scenario, plane: ControlPlane) -> None:
    exempt_from_flow_control(plane)
    add_account(plane, _HARNESS, "cluster-admin")
    contender.install(plane)
    plane.api.create_all(manifests.namespace(queue.name) for queue in scenario.queues)
    if contender.definitions:
        definitions.install(plane.api, *contender.definitions)
        plane.api.create_all(objects.queues(scenario))
    if scenario.is_backlog:
        plane.api.create_all(map(objects.job, scenario.jobs))


@dataclass
class _Attempt:
    plane: ControlPlane
    contender: Contender
    scenario: Scenario
    time_limit: float
    running: Running = field(default_factory=lambda: Running([]))
    reading: meters.Reading = field(init=False)
    """The last that was taken while the contender was there."""
    failure: str | None = None

    def backlog(self, start: Start) -> Trial:
        harness, writes = self._ready(self.scenario)
        launch = self.reading
        self.running = start()
        end = self._play(harness)
        spans = {FROM_START: self._figures(harness, launch, end)}
        first = harness.ledger.first_admission or launch.wall
        spans[FROM_START]["first_admission_seconds"] = first - launch.wall
        spans[ADMITTING] = {"jobs_a_second": len(harness.ledger.ended) / (end - first)}
        return self._trial(
            harness, spans, writes, {FROM_START: end - launch.wall, ADMITTING: end - first}
        )

    def arrivals(self, start: Start) -> Trial:
        harness, _ = self._ready(self.scenario.warm_up())
        launch = self.reading
        self.running = start()
        end = self._play(harness)
        if self.failure or not harness.ledger.is_done:
            reason = f"{self.failure or 'and ran out of time'} in the warm-up"
            count = len(self.scenario.jobs)
            return Trial({}, shortfall=Shortfall(0, count, end - launch.wall, reason, {}, _WORDING))
        harness, writes = self._ready(self.scenario)
        warm = self.reading
        end = self._play(harness)
        figures = self._figures(harness, warm, end) | {"arrivals_late_seconds": harness.lateness}
        return self._trial(harness, {ARRIVING: figures}, writes, {ARRIVING: end - warm.wall})

    def _ready(self, scenario: Scenario) -> tuple[Harness, Counter[str]]:
        """With the writes so far. The clock starts here."""
        _, version = self.plane.api.snapshot("Job", limit="1")
        harness = Harness(access_for(self.plane, _HARNESS), scenario, version)
        meters.wait_until_idle(self.plane)
        writes = meters.writes(self.plane.api)
        self.reading = meters.read(self.plane, self.running.processes)
        return harness, writes

    def _play(self, harness: Harness) -> float:
        start = self.reading.wall

        def go_on() -> bool:
            return self._is_alive() and time.perf_counter() < start + self.time_limit

        end = uvloop.run(harness.play(start, go_on))
        # What an admission or an end still causes, such as an Event, is part of its cost.
        time.sleep(trial.TRAILING_SECONDS if harness.ledger.is_done else 0)
        self._is_alive()
        return end

    def _is_alive(self) -> bool:
        try:
            for process in self.running.processes:
                process.check()
        except SandboxError as error:
            self.failure = f"and then {error}"
            return False
        self.reading = meters.read(self.plane, self.running.processes)
        return True

    def _figures(self, harness: Harness, start: meters.Reading, end: float) -> dict[str, float]:
        ledger = harness.ledger
        costs = self.reading.costs_since(start, len(ledger.ended)) if ledger.ended else {}
        return ledger.figures(start.wall, end) | costs

    def _trial(
        self, harness: Harness, spans: Spans, earlier: Counter[str], seconds: dict[str, float]
    ) -> Trial:
        """The first span is the whole trial. `seconds` are by span."""
        ledger, whole = harness.ledger, next(iter(spans))
        count, ended = len(ledger.jobs), len(ledger.ended)
        writes = meters.writes(self.plane.api) - earlier - harness.writes
        if ledger.admissions:
            spans[whole]["writes_an_admission"] = writes.total() / ledger.admissions
        reason, at_best = self.failure, {}
        if self.contender.name == MUSTER.name and ledger.peak > 1:
            reason = f"but had {ledger.peak:.1%} of a cohort's quota running"
        elif not reason and not ledger.is_done:
            reason = "and ran out of time"
            at_best = {span: {"jobs_a_second": count / each} for span, each in seconds.items()}
        shortfall = (
            Shortfall(ended, count, seconds[whole], reason, at_best, _WORDING) if reason else None
        )
        if not ended:
            return Trial(spans, shortfall=shortfall)
        engine = {} if self.failure else self.running.engine_seconds()
        return Trial(
            spans,
            {phase: 1000 * each / ended for phase, each in engine.items()},
            {what: total / ended for what, total in writes.most_common()},
            shortfall=shortfall,
        )
