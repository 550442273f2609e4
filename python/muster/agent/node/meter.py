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
    """By UID. A pod is here from its second reading on."""
    throttled: set[str]


class CpuMeter:
    def __init__(self, machine: Machine) -> None:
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
            for uid, time in pods.items():
                # A counter falls when its cgroup is made anew.
                if (before := self._pods.get(uid)) and before.seconds <= time.seconds:
                    use.pods[uid] = round((time.seconds - before.seconds) * scale)
                    if time.throttlings != before.throttlings:
                        use.throttled.add(uid)
        self._time, self._node, self._pods = now, node, pods
        return use
