"""The memory of `muster run` beside a real API server that is filled further and further."""

import time
from dataclasses import dataclass
from itertools import islice

from bench.growth import population
from bench.meters import peak_mib
from muster.objects import Object
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.faulty_proxy import FaultyProxy, hang_up
from muster.sandbox.scheduler import Muster

_SYNC_SECONDS = 1200
_SETTLING_SECONDS = 3
"""For the first steps and reports."""
_POD_PHASES = "muster_pods"


@dataclass(frozen=True)
class Memory:
    """The most that the process has had resident, in MiB."""

    listed: float
    relisted: float


class Filling:
    """Pods are made on their nodes, which spares the API server a bind for each.

    No kubelet runs, so it does not matter that a node may get more than it could hold.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._nodes = self._pods = 0
        self._waves = population.waves()
        plane.api.create_all(population.queues())

    def grow_to(self, nodes: int, pods: int) -> None:
        self._plane.api.create_all(population.nodes(self._nodes, nodes))
        self._nodes = nodes
        for wave in islice(self._waves, (pods - self._pods) // population.WAVE):
            self._plane.api.create_all(map(self._seated, wave))

    def _seated(self, pod: Object) -> Object:
        self._pods += 1
        pod["spec"]["nodeName"] = population.node_name(self._pods % self._nodes)
        return pod


def measure(plane: ControlPlane, relists: int, pods: int) -> Memory:
    with (
        FaultyProxy(plane, secure=True) as proxy,
        Muster(plane, "--no-leader-election", kubeconfig=proxy.kubeconfig()) as muster,
    ):
        _wait_for_sync(muster)
        listed = peak_mib(muster.process)
        for _ in range(relists):
            _cut_until_expired(proxy, muster)
            _wait_for_sync(muster)
        if (bound := muster.metric(_POD_PHASES, state="bound")) != pods:
            raise SandboxError(f"Muster counts {bound} bound pods, and there are {pods}")
        return Memory(listed, peak_mib(muster.process))


def _cut_until_expired(proxy: FaultyProxy, muster: Muster) -> None:
    def expiries() -> float:
        return muster.metric("muster_watch_restarts_total", kind="pods", cause="expired") or 0

    before = expiries()
    proxy.on("", hang_up)
    proxy.end_watches()
    muster.process.wait_for(lambda: expiries() > before, "the pods' watch to expire", _SYNC_SECONDS)
    proxy.heal(hang_up)


def _wait_for_sync(muster: Muster) -> None:
    """The engine gives its gauges only while its view is whole."""
    muster.process.wait_for(
        lambda: muster.metric(_POD_PHASES) is not None, "Muster's lists", _SYNC_SECONDS
    )
    time.sleep(_SETTLING_SECONDS)
