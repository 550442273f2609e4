"""Turns counters of CPU time into rates."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.agent.node.cgroup import Cgroup, CpuTime
from muster.agent.node.machine import Machine
from muster.agent.node.plan import Placed

_SKEW_SECONDS = 0.1


class CpuUse(NamedTuple):
    """Millicores, since the last reading."""

    seconds: float
    node: int
    pods: dict[str, int]
    """By UID."""
    throttled: set[str]


class CpuMeter:
    def __init__(self, machine: Machine, top: Cgroup | None, counts_newcomers: bool) -> None:
        """A newcomer's figure is right as a part of the node's, and too low as its own rate."""
        self._machine = machine
        self._top = top
        self._counts_newcomers = counts_newcomers
        self._time: float | None = None
        self._totals: list[float] = []
        self._pods: dict[str, CpuTime] = {}

    def read(self, now: float, placed: Iterable[Placed]) -> CpuUse | None:
        """None the first time."""
        totals = [self._machine.cpu_seconds()]
        if self._top and (of_pods := self._top.cpu_time()):
            totals.append(of_pods.seconds)
        pods = {pod.uid: time for pod, place in placed if (time := place.group.cpu_time())}
        use = None
        if self._time is not None and (seconds := now - self._time) > 0:
            # The node's count is sampled at timer ticks, and can fall short of the pods' exact one.
            node = max(0, *(new - old for new, old in zip(totals, self._totals, strict=False)))
            scale = 1000 / seconds
            use = CpuUse(seconds, round(node * scale), {}, set())
            for uid, time in pods.items():
                before = self._pods.get(uid)
                # A pod that has used more than the node is not new, but newly watched.
                if not before and self._counts_newcomers and time.seconds <= node + _SKEW_SECONDS:
                    before = CpuTime(0, 0)
                # A counter falls when its cgroup is made anew.
                if before and before.seconds <= time.seconds:
                    use.pods[uid] = round((time.seconds - before.seconds) * scale)
                    if time.throttlings != before.throttlings:
                        use.throttled.add(uid)
        self._time, self._totals, self._pods = now, totals, pods
        return use
