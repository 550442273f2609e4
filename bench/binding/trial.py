"""One contender on one workload and new servers, measured from the outside."""

import math
import signal
import time
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import TypeAlias

from bench import meters, planes
from bench.binding import arrivals
from bench.binding.contenders import MUSTER, Contender, Running, Start, exempt_from_flow_control
from bench.binding.workloads import WARM_UP_PODS, Load, Skill, Workload
from bench.binds import Binds, Ended
from muster.objects import pods
from muster.objects.names import HOLDER
from muster.sandbox import SandboxError
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.snapshot import Snapshot

BINDING, ADMITTING, FROM_START, ARRIVING = "binding", "admitting", "from_start", "arriving"

Spans: TypeAlias = dict[str, dict[str, float]]
"""Figures by name, for each span of time."""

TRAILING_SECONDS = 1


@dataclass(frozen=True)
class Shortfall:
    """How far a peer got that did not finish."""

    bound: int
    pods: int
    seconds: float
    reason: str
    at_best: Spans
    """Figures that it could not have beaten with more time."""
    wording: str = "bound {:,} of {:,} pods"

    def __str__(self) -> str:
        progress = self.wording.format(self.bound, self.pods)
        return f"{progress} in {self.seconds:.0f} s, {self.reason}"


@dataclass(frozen=True)
class Trial:
    spans: Spans
    engine_cpu_ms_a_pod: dict[str, float] = field(default_factory=dict)
    writes_a_pod: dict[str, float] = field(default_factory=dict)
    waits_ms: list[float] = field(default_factory=list)
    """In a trickle, each pod's time from creation to binding, in the order of arrival."""
    shortfall: Shortfall | None = None
    shared_cards_a_pod: float = 0


class _OutOfTime(Exception):
    pass


def run_trial(
    contender: Contender, workload: Workload, load: Load, time_limit: float, saved: Path
) -> Trial:
    """Trials with the same contender and load can share the file `saved`, to start sooner."""
    with planes.filled(partial(_fill, contender, load), saved) as plane:
        start = contender.prepare(plane, load)
        warm_caches(plane)
        with _kubelet(plane, workload), Binds(plane.api) as binds:
            trial = _Attempt(plane, contender, load, binds, time_limit).run(start, workload)
    if trial.shortfall and contender.name == MUSTER.name:
        raise SandboxError(f"in {workload.name}, Muster {trial.shortfall}")
    return trial


def _fill(contender: Contender, load: Load, plane: ControlPlane) -> None:
    exempt_from_flow_control(plane)
    contender.install(plane)
    plane.api.create_all(load.nodes + load.objects)
    if not load.arrival_rate:
        for objects in (contender.dialect.groups, contender.dialect.pods):
            plane.api.create_all(each for gang in load.gangs for each in objects(gang))


def _kubelet(plane: ControlPlane, workload: Workload) -> AbstractContextManager[object]:
    """Sharers wait for their cards' holders to report. It writes nothing but those reports."""
    return Kubelet(plane.api, HOLDER) if Skill.SHARES in workload.needs else nullcontext()


def warm_caches(plane: ControlPlane) -> None:
    """The API server loads the objects of a custom resource only when it is first asked for one."""
    for spec in (each["spec"] for each in plane.api.list("CustomResourceDefinition")):
        version = next(each["name"] for each in spec["versions"] if each["storage"])
        plane.api.list(f"{spec['group']}/{version}/{spec['names']['kind']}", limit="1")


@dataclass
class _Attempt:
    plane: ControlPlane
    contender: Contender
    load: Load
    binds: Binds
    time_limit: float
    running: Running = field(init=False)
    launch: meters.Reading = field(init=False)

    def run(self, start: Start, workload: Workload) -> Trial:
        count, rate = self.load.pod_count, self.load.arrival_rate
        writes = meters.writes(self.plane.api)
        meters.wait_until_idle(self.plane)
        self.launch = meters.read(self.plane)
        self.running = start()
        try:
            spans, waits = self._trickle(rate) if rate else (self._backlog(), [])
            engine = self.running.engine_seconds()
        except _OutOfTime:
            at_best = {} if rate else {FROM_START: {"pods_a_second": count / self.time_limit}}
            return self._short("and ran out of time", at_best)
        except Ended as error:
            return self._short(f"and then {error}", {})
        finally:
            self._stop()
        cluster = Snapshot.read(self.plane.api)
        if findings := _faults(workload, cluster, count):
            return self._short(f"but failed the audit: {'; '.join(findings[:5])}", {})
        writes = meters.writes(self.plane.api) - writes
        cards = sum(map(pods.is_holder, cluster.pods.values()))
        writes -= Counter({"PATCH pods/status 200": cards})  # the kubelet's
        if rate:
            writes -= Counter(dict.fromkeys(("POST pods 201", "POST podgroups 201"), count))
        return Trial(
            spans,
            {phase: 1000 * seconds / count for phase, seconds in engine.items()},
            {what: total / count for what, total in writes.most_common()},
            waits,
            shared_cards_a_pod=cards / count,
        )

    def _backlog(self) -> Spans:
        count, deadline = self.load.pod_count, self.launch.wall + self.time_limit
        self._wait_for_binds(1, deadline)
        first = self._read()
        self._wait_for_binds(count, deadline)
        began, *_, finished = times = list(self.binds.at.values())
        last = self._read_after_trailing_work()
        return {
            FROM_START: {
                "pods_a_second": count / (finished - self.launch.wall),
                **last.costs_since(self.launch, count),
                "first_bind_seconds": began - self.launch.wall,
            },
            BINDING: {
                "pods_a_second": (count - 1) / (finished - began),
                **last.costs_since(first, count - 1),
                "longest_pause_seconds": max(later - at for at, later in pairwise(times)),
            },
        }

    def _trickle(self, rate: float) -> tuple[Spans, list[float]]:
        def send(begin: int, end: int) -> dict[str, float]:
            gangs = self.load.gangs[begin:end]
            sent = arrivals.send(self.plane.api, self.contender.dialect, gangs, rate)
            self._wait_for_binds(end, time.perf_counter() + self.time_limit)
            return sent

        # The first pod shows that the contender is up, and the next ones open its connections.
        send(0, 1)
        send(1, WARM_UP_PODS)
        warm = self._read()
        sent = send(WARM_UP_PODS, self.load.pod_count)
        waits = [1000 * (self.binds.at[name] - at) for name, at in sent.items()]
        figures = {
            "median_ms": median(waits),
            "p99_ms": sorted(waits)[math.ceil(0.99 * len(waits)) - 1],
            "worst_ms": max(waits),
            **self._read_after_trailing_work().costs_since(warm, len(waits)),
        }
        return {ARRIVING: figures}, [round(wait, 2) for wait in waits]

    def _wait_for_binds(self, count: int, deadline: float) -> None:
        binds = self.binds
        if not binds.wait_for(lambda: len(binds.at) >= count, deadline, self.running.processes):
            raise _OutOfTime

    def _read(self) -> meters.Reading:
        return meters.read(self.plane, self.running.processes)

    def _read_after_trailing_work(self) -> meters.Reading:
        # What a bind still causes, such as its watch event or an Event, is part of its cost.
        end = time.perf_counter() + TRAILING_SECONDS
        self.binds.wait_for(lambda: False, end, self.running.processes)
        return self._read()

    def _stop(self) -> None:
        for process in self.running.processes:
            if self.contender.name == MUSTER.name:
                process.stop(by=signal.SIGINT)  # a profiler around it then writes its file
            else:
                process.kill()

    def _short(self, reason: str, at_best: Spans) -> Trial:
        seconds = time.perf_counter() - self.launch.wall
        shortfall = Shortfall(len(self.binds.at), self.load.pod_count, seconds, reason, at_best)
        return Trial({}, shortfall=shortfall)


def _faults(workload: Workload, cluster: Snapshot, pod_count: int) -> list[str]:
    findings = audit(cluster)
    submitted = (pod for pod in cluster.pods.values() if not pods.is_holder(pod))
    bound = sum(pods.node_of(pod) in cluster.nodes for pod in submitted)
    if bound != pod_count:
        findings.append(f"{bound} of {pod_count} pods are bound to a node that exists")
    elif workload.faults:
        findings += workload.faults(cluster)
    return findings
