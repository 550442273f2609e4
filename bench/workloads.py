"""What the contenders are given to schedule."""

from collections.abc import Callable
from dataclasses import dataclass

from muster.sandbox import manifests
from muster.sandbox.api import Objects

GPUS_A_NODE = 8


@dataclass(frozen=True)
class Workload:
    name: str
    pods: Callable[[int, str], Objects]
    """From their number and the scheduler's name. A pod takes at most one GPU."""


def nodes(count: int) -> Objects:
    return [manifests.node(f"node-{index}", GPUS_A_NODE) for index in range(count)]


def _single_pods(count: int, scheduler: str) -> Objects:
    return manifests.pods("single", count, 1, cpu=1, memory="4Gi", schedulerName=scheduler)


WORKLOADS = {workload.name: workload for workload in [Workload("single-pods", _single_pods)]}
