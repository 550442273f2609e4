"""Turns counters of CPU time into rates."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.agent.node.cgroup import CpuTime
from muster.agent.node.machine import Machine
from muster.agent.node.plan import Placed


class CpuUse(NamedTuple):
    """Millicores, since the last reading."""

    seconds: float
    node: int
    pods: dict[str, int]
    """By UID."""
    throttled: set[str]


class CpuMeter:
    def __init__(self, machine: Machine, counts_newcomers: bool) -> None:
        """A newcomer's figure is right as a part of the node's, and too low as its own rate."""
        self._counts_newcomers = counts_newcomers
        self._machine = machine
        self._time: float | None = None
        self._node = 0.0
        self._pods: dict[str, CpuTime] = {}

    def read(self, now: float, placed: Iterable[Placed]) -> CpuUse | None:
        """None the first time."""
        node = self._machine.cpu_seconds()
        pods = {pod.uid: time for pod, place in placed if (time := place.group.cpu_time())}
        use = None
        if self._time is not None and (seconds := now - self._time) > 0:
            scale = 1000 / seconds
            use = CpuUse(seconds, max(round((node - self._node) * scale), 0), {}, set())
            # A pod that has used more is not new, but newly watched. The node's count is coarser.
            most_since = node - self._node + 0.1
            for uid, time in pods.items():
                before = self._pods.get(uid)
                if not before and self._counts_newcomers and time.seconds <= most_since:
                    before = CpuTime(0, 0)
                # A counter falls when its cgroup is made anew.
                if before and before.seconds <= time.seconds:
                    use.pods[uid] = round((time.seconds - before.seconds) * scale)
                    if time.throttlings != before.throttlings:
                        use.throttled.add(uid)
        self._time, self._node, self._pods = now, node, pods
        return use
