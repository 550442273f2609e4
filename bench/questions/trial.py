"""Starts Muster on a filled cluster, and asks it each question while small pods keep coming."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench import meters
from bench.binds import Binds
from bench.questions.scene import Scene
from bench.reclaim.trickle import Trickle, small_pod
from muster.objects import Objects
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.scheduler import Muster

_PATIENCE_SECONDS = 600
_COPIES = "muster_query_cpu_seconds_total"


@dataclass(frozen=True)
class Cost:
    """CPU is that of the scheduler and its copy together, the small pods' share included."""

    cpu_seconds: float
    seconds: float
    bind_median_ms: float
    bind_worst_ms: float


@dataclass(frozen=True)
class Trial:
    cold_cpu_seconds: float
    cold_seconds: float
    quiet: Cost
    costs: dict[str, Cost]
    outcomes: dict[str, str]
    """A few words of each answer, which show what was worked out."""


def run_trial(plane: ControlPlane, scene: Scene, quiet_seconds: float) -> Trial:
    plane.api.create(small_pod("first"))
    with Binds(plane.api) as binds:
        launch = time.perf_counter()
        with Muster(plane, "--no-leader-election") as muster:
            session = _Session(plane, muster, binds)
            session.wait_for(["first"])
            cold = meters.read(plane, [muster.process])
            muster.wait_until_answering()
            # Time for the first reports.
            time.sleep(2 * quiet_seconds)
            with Trickle(plane.api, binds.at) as trickle:
                quiet = session.measure(trickle, lambda: time.sleep(quiet_seconds))
                costs = {
                    name: session.measure(trickle, partial(session.ask, name, *question))
                    for name, question in scene.questions().items()
                }
    return Trial(cold.cpu, cold.wall - launch, quiet, costs, session.outcomes)


class _Session:
    def __init__(self, plane: ControlPlane, muster: Muster, binds: Binds) -> None:
        self._plane, self._muster, self._binds = plane, muster, binds
        self.outcomes: dict[str, str] = {}

    def wait_for(self, names: list[str]) -> None:
        deadline = time.perf_counter() + _PATIENCE_SECONDS
        bound = self._binds.at
        if not self._binds.wait_for(
            lambda: all(map(bound.get, names)), deadline, [self._muster.process]
        ):
            raise SandboxError(f"waited {_PATIENCE_SECONDS} s in vain for small pods to be bound")

    def measure(self, trickle: Trickle, act: Callable[[], None]) -> Cost:
        # A scrape costs the scheduler too, so it is outside the time.
        copies = self._muster.metric(_COPIES) or 0
        before = meters.read(self._plane, [self._muster.process])
        act()
        after = meters.read(self._plane, [self._muster.process])
        sent = {name: at for name, at in list(trickle.sent) if before.wall <= at <= after.wall}
        self.wait_for(list(sent))
        waits = [1000 * (self._binds.at[name] - at) for name, at in sent.items()]
        cpu = after.cpu - before.cpu + (self._muster.metric(_COPIES) or 0) - copies
        return Cost(cpu, after.wall - before.wall, median(waits), max(waits))

    def ask(self, name: str, arguments: list[str], manifests: Objects) -> None:
        options = ("--kubeconfig", str(self._plane.kubeconfig), "-o", "json")
        command = [sys.executable, "-m", "muster", *arguments, *options]
        given = "\n".join(map(json.dumps, manifests))
        result = subprocess.run(command, input=given, capture_output=True, text=True)
        if result.returncode or (answer := json.loads(result.stdout))["source"] != "scheduler":
            raise SandboxError(f"the scheduler did not answer `{name}`: {result.stderr.strip()}")
        lists = (key for key in ("start", "wait", "evict", "jobs", "nodes") if answer.get(key))
        words = [f"{key} {len(answer[key]):,}" for key in lists]
        if "estimatedStart" in answer:
            words = ["an estimate" if answer["estimatedStart"] else "no estimate"]
        self.outcomes[name] = ", ".join(words)
