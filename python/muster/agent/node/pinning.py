"""Gives Exclusive pods their CPUs and the other pods the rest, unless the kubelet does that."""

from collections.abc import Sequence
from typing import NamedTuple

from muster.agent.node import files
from muster.agent.node.machine import Machine, Unreadable
from muster.agent.node.plan import Placed
from muster.agent.pods import Pod
from muster.agent.policy.cores import Cpus, Zone, assign
from muster.config.qos import Qos


class Pinning(NamedTuple):
    """Pods are known by their UIDs."""

    own: dict[str, Cpus]
    cpus: dict[str, Cpus]
    """Of every pod, or of none while no pod has its own."""
    held: dict[str, int]
    """The millicores that no other pod can use, whoever gave them."""
    refused: dict[Pod, str]
    """With the cause."""


NO_PINNING = Pinning({}, {}, {}, {})


class Pinner:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._online: Cpus = frozenset()
        self._zones: list[Zone] = []

    def pin(self, placed: Sequence[Placed], before: dict[str, Cpus]) -> Pinning:
        pods = [pod for pod, _ in placed]
        asking = [each for each in placed if each[0].qos is Qos.EXCLUSIVE]
        manager = self._machine.cpu_manager()
        if manager == "static":
            cause = "the kubelet's static CPU manager has this node, and needs a Guaranteed pod"
            held = {pod.uid: 1000 * pod.static_cpus for pod in pods if pod.static_cpus}
            return Pinning({}, {}, held, {pod: cause for pod, _ in asking if pod.uid not in held})
        if not asking:
            return NO_PINNING
        if cause := self._obstacle(manager, asking[0]):
            return Pinning({}, {}, {}, {pod: cause for pod, _ in asking})

        whole = [pod for pod, _ in asking if pod.request.cpu and pod.request.cpu % 1000 == 0]
        whole.sort(key=lambda pod: pod.standing, reverse=True)
        own = assign(self._zones, {pod.uid: pod.request.cpu // 1000 for pod in whole}, before)
        shared = self._online.difference(*own.values())
        refused = {
            pod: f"no NUMA zone of the node has {pod.request.cpu // 1000} CPUs left to give"
            if pod in whole
            else f"it requests {pod.request.cpu}m of CPU in all; request whole CPUs"
            for pod, _ in asking
            if pod.uid not in own
        }
        cpus = {pod.uid: own.get(pod.uid, shared) for pod in pods} if own else {}
        return Pinning(own, cpus, {uid: 1000 * len(each) for uid, each in own.items()}, refused)

    def _obstacle(self, manager: str | None, placed: Placed) -> str:
        if manager != "none":
            file = self._machine.cpu_manager_state or "no file"
            return f"the agent cannot tell from {file} that the kubelet leaves CPUs to it"
        if not files.exists(f"{placed[1].group.cpuset}/cpuset.cpus"):
            return "the node's pods do not have the cpuset controller"
        try:
            if (online := self._machine.online()) != self._online:
                self._zones, self._online = self._machine.zones(), online
        except Unreadable as error:
            return f"the node's cores cannot be told: {error}"
        return "" if any(self._zones) else "the node's NUMA zones have no cores"
