"""Everything that runs while faults are injected."""

import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from bench.faults import scene
from bench.faults.checker import PARTIAL_SECONDS, Breach, Checker, Finding
from bench.faults.replicas import Replicas
from bench.following import PatientApi
from bench.users import Users, work_on
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.faulty_proxy import Fault
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.polling import wait_for
from muster.sandbox.processes import Process

T = TypeVar("T")

_USUAL_LEASE_SECONDS = 15
_MOST_URGENT = 4
_SWITCH_SECONDS = 0.0005
"""The proxies share the interpreter with dozens of threads, and would wait 5 ms at every turn."""
_PATIENCE_SECONDS = PARTIAL_SECONDS + 30


@dataclass
class Rig:
    plane: ControlPlane
    replicas: Replicas
    checker: Checker
    users: Users
    kubelet: Kubelet
    demand: scene.Demand
    dice: random.Random
    pace: float
    """What the lengths of faults are multiplied by, so that they shrink with the lease."""
    stopped: set[Process] = field(default_factory=set)
    """The replicas that a fault ends. Any other that ends has crashed."""
    stale_writes: list[Finding] = field(default_factory=list)

    def findings(self) -> list[Finding]:
        """The checker's, and those that only a proxy or the kubelet can make."""
        judged = [f" refused pod {title}: OutOf" for title in self.checker.overfillers]
        faults = (it for it in self.kubelet.faults if not any(words in it for words in judged))
        on_nodes = (Finding(time.time(), Breach.KUBELET, fault) for fault in faults)
        return [*self.checker.findings(), *self.stale_writes, *on_nodes]

    def wait_for(self, probe: Callable[[], T | None], what: str) -> T:
        def probe_while_sound() -> T | None:
            self.checker.check()
            self.users.check()
            for process in (each.muster.process for each in self.replicas.each):
                if process not in self.stopped:
                    process.check()
            return probe()

        return wait_for(probe_while_sound, what, _PATIENCE_SECONDS)

    def pass_time(self, least: float, most: float) -> None:
        time.sleep(self.pace * self.dice.uniform(least, most))

    def provoke(self, probe: Callable[[], T | None], shape: scene.Shape, what: str) -> T:
        """Wait, and should the steady load not bring it about, submit work that will."""
        submitted: list[str] = []
        due = time.monotonic() + self.pace

        def probe_or_submit() -> T | None:
            nonlocal due
            unfinished = sum(name in self.users.unfinished for name in submitted)
            if not (found := probe()) and time.monotonic() > due and unfinished < _MOST_URGENT:
                self.users.submit(work := self.demand.urgent(shape))
                submitted.append(work.name)
                due = time.monotonic() + self.pace
            return found

        return self.wait_for(probe_or_submit, what)

    @contextmanager
    def spoiling(self, pattern: str, fault: Fault) -> Iterator[None]:
        """In the requests of both replicas."""
        for each in self.replicas.each:
            each.proxy.on(pattern, fault)
        try:
            with self.checker.delays.spell():
                yield
        finally:
            for each in self.replicas.each:
                each.proxy.heal(fault)

    def recover(self) -> None:
        """Until both replicas are ready, pods are bound again, and no gang is still partial."""
        since = time.time()
        self.wait_for(
            lambda: self.replicas.states() == ["leading", "standing by"], "a leader and a standby"
        )
        self.provoke(lambda: self.checker.binds[-1:] > [since], scene.SMALL_POD, "a bind")
        self.wait_for(
            lambda: all(at > since for at in self.checker.partial_gangs().values()),
            "partial gangs to be completed or released",
        )


@contextmanager
def set_up(plane: ControlPlane, seed: int, lease_seconds: int) -> Iterator[Rig]:
    pace = lease_seconds / _USUAL_LEASE_SECONDS
    demand = scene.Demand(seed, pace)
    plane.install_chart({"config": scene.CONFIG})
    plane.api.create_all(scene.cluster())
    with ExitStack() as stack:
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        api = stack.enter_context(closing(PatientApi(plane)))
        checker = stack.enter_context(Checker(api))
        users, kubelet = stack.enter_context(work_on(plane, api, demand))
        replicas = stack.enter_context(Replicas(plane, lease_seconds))
        yield Rig(plane, replicas, checker, users, kubelet, demand, random.Random(seed), pace)
