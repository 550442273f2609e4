"""The engine alone: filling a cluster, and one change at a time beside a backlog."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median

from bench.engine_cpu import read, settled_cluster, without_collection
from bench.growth import population
from muster.config import Settings
from muster.objects import Object, Objects, pods
from muster.objects.names import GROUP
from muster.sandbox import SandboxError
from muster.simulator.api_server import PodWatcher
from muster.simulator.clock import MINUTE_MS, SECOND_MS
from muster.simulator.cluster import VirtualCluster
from muster.simulator.packing import gpus_asked

_CHANGES = 1000
_BETWEEN_CHANGES_MS = 100


@dataclass(frozen=True)
class Cost:
    """The engine's CPU time for each pod or change, and for the one step that took longest."""

    decide_us: float
    all_us: float
    median_us: float
    """Of the steps that follow one wave or change."""
    longest_step_ms: float
    evictions: int


class _Meter:
    def __init__(self, cluster: VirtualCluster) -> None:
        self._cluster = cluster
        self._before, self._evictions = read(cluster), cluster.api.evictions
        self._turns_ms: list[float] = []
        cluster.longest_step_ms = 0

    def run_for(self, span_ms: int) -> None:
        self._cluster.all_steps_ms = 0
        self._cluster.run(until=self._cluster.clock.now + span_ms)
        self._turns_ms.append(self._cluster.all_steps_ms)

    def cost(self, items_a_turn: int) -> Cost:
        after, items = read(self._cluster), items_a_turn * len(self._turns_ms)
        return Cost(
            1000 * (after.decide_ms - self._before.decide_ms) / items,
            1000 * (after.all_ms - self._before.all_ms) / items,
            1000 * median(self._turns_ms) / items_a_turn,
            self._cluster.longest_step_ms,
            self._cluster.api.evictions - self._evictions,
        )


def fill(nodes: int) -> Cost:
    """The pods come in waves, one a second."""
    with without_collection():
        cluster = settled_cluster(population.nodes(0, nodes) + population.queues(), Settings())
        meter = _Meter(cluster)
        created: Objects = []
        for wave in islice(population.waves(), nodes * population.PODS_A_NODE // population.WAVE):
            created += map(cluster.api.create, wave)
            meter.run_for(SECOND_MS)
    if unbound := sum(not pods.node_of(pod) for pod in created):
        raise SandboxError(f"{unbound} of {len(created)} pods were not bound")
    return meter.cost(population.WAVE)


class _Running(PodWatcher):
    def __init__(self) -> None:
        self.pods: Objects = []

    def started(self, pod: Object) -> None:
        if not pods.labels(pod).get(GROUP):
            self.pods.append(pod)


def change(make_waves: Callable[[], Iterator[Objects]], nodes: int, waiting: int) -> Cost:
    """On a full cluster, by turns a running pod ends and a new one comes."""
    waves, running, dice = make_waves(), _Running(), random.Random(0)
    with without_collection():
        cluster = settled_cluster(population.nodes(0, nodes) + population.queues(), Settings())
        cluster.api.watcher = running
        wave_gpus = sum(map(gpus_asked, next(make_waves())))
        for count in (nodes * population.GPUS_A_NODE / wave_gpus, waiting / population.WAVE):
            for pod in chain.from_iterable(islice(waves, math.ceil(count))):
                cluster.api.create(pod)
            # Long enough for every reason to be written, and for a gang to get its hold.
            cluster.run(until=cluster.clock.now + 15 * MINUTE_MS)

        meter, newcomers = _Meter(cluster), chain.from_iterable(waves)
        for turn in range(_CHANGES):
            if turn % 2:
                cluster.api.create(next(newcomers))
            else:
                pod = running.pods.pop(dice.randrange(len(running.pods)))
                if cluster.api.store.holds(pod):
                    cluster.api.succeed(pod)
            meter.run_for(_BETWEEN_CHANGES_MS)
    return meter.cost(1)
