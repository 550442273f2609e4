"""The engine alone: filling a cluster, and one change at a time beside a backlog."""

import random
from dataclasses import dataclass
from itertools import chain, islice

from bench.engine_cpu import read, settled_cluster, without_collection
from bench.growth import population
from muster.config import Settings
from muster.sandbox import SandboxError, manifests, pods
from muster.sandbox.api import Object, Objects
from muster.simulator.api_server import PodWatcher
from muster.simulator.clock import MINUTE_MS, SECOND_MS

_CHANGES = 1000
_BETWEEN_CHANGES_MS = 100


@dataclass(frozen=True)
class Cost:
    """The engine's CPU time for each pod or change, and for the one step that took longest."""

    decide_us: float
    all_us: float
    longest_step_ms: float


def fill(nodes: int) -> Cost:
    """The pods come in waves, one a second."""
    with without_collection():
        cluster = settled_cluster(population.nodes(0, nodes) + population.queues(), Settings())
        before, created = read(cluster), []
        cluster.longest_step_ms = 0
        for wave in islice(population.waves(), nodes * population.PODS_A_NODE // population.WAVE):
            created += map(cluster.api.create, wave)
            cluster.run(until=cluster.clock.now + SECOND_MS)
        after = read(cluster)
    if unbound := sum(not pods.node_of(pod) for pod in created):
        raise SandboxError(f"{unbound} of {len(created)} pods were not bound")
    return Cost(
        1000 * (after.decide_ms - before.decide_ms) / len(created),
        1000 * (after.all_ms - before.all_ms) / len(created),
        cluster.longest_step_ms,
    )


class _Running(PodWatcher):
    def __init__(self) -> None:
        self.pods: Objects = []

    def started(self, pod: Object) -> None:
        if not pods.labels(pod).get(manifests.GROUP):
            self.pods.append(pod)


def change(nodes: int, waiting: int) -> Cost:
    """On a full cluster, by turns a running pod ends and a new one comes."""
    waves, running, dice = population.waves(), _Running(), random.Random(0)
    with without_collection():
        cluster = settled_cluster(population.nodes(0, nodes) + population.queues(), Settings())
        cluster.api.watcher = running
        # An eighth more fills the cluster.
        fitting = nodes * population.PODS_A_NODE * 8 // 7
        for size in (fitting, waiting):
            for pod in chain.from_iterable(islice(waves, -(-size // population.WAVE))):
                cluster.api.create(pod)
            # Long enough for every reason to be written, and for a gang to get its hold.
            cluster.run(until=cluster.clock.now + 15 * MINUTE_MS)

        before, newcomers = read(cluster), chain.from_iterable(waves)
        cluster.longest_step_ms = 0
        for turn in range(_CHANGES):
            if turn % 2:
                cluster.api.create(next(newcomers))
            else:
                pod = running.pods.pop(dice.randrange(len(running.pods)))
                if cluster.api.store.holds(pod):
                    cluster.api.succeed(pod)
            cluster.run(until=cluster.clock.now + _BETWEEN_CHANGES_MS)
        after = read(cluster)
    return Cost(
        1000 * (after.decide_ms - before.decide_ms) / _CHANGES,
        1000 * (after.all_ms - before.all_ms) / _CHANGES,
        cluster.longest_step_ms,
    )
