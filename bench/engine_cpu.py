"""Sets up a virtual cluster for timing the engine in it, and reads the engine's CPU time."""

import gc
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from muster.config import Settings
from muster.objects import Object, Objects
from muster.simulator.clock import DAY_MS, MINUTE_MS, START_MS, timestamp
from muster.simulator.cluster import VirtualCluster

_ROUND_TRIP_MS = 10


@dataclass(frozen=True)
class Reading:
    decide_ms: float
    all_ms: float


@contextmanager
def without_collection() -> Iterator[None]:
    """A collection of the cluster's objects could fall within a step, and be timed with it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def settled_cluster(standing: Objects, settings: Settings) -> VirtualCluster:
    dice = random.Random(0)

    def aged(manifest: Object) -> Object:
        """Unlike ages leave the engine a choice to make by the work that would be lost."""
        born = timestamp(START_MS - dice.randrange(DAY_MS))
        return manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": born}}

    cluster = VirtualCluster(map(aged, standing), settings, round_trip_ms=_ROUND_TRIP_MS)
    cluster.run(until=START_MS + MINUTE_MS)
    return cluster


def read(cluster: VirtualCluster) -> Reading:
    cluster.expect_no_warnings()
    phases = cluster.engine_cpu_seconds()
    return Reading(1000 * phases["decide"], 1000 * sum(phases.values()))
