"""A full cluster of thirty pods a node, all with time limits, and a backlog of gangs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.growth import population
from muster.objects import Object, Objects, manifests

BLOCK = 4
"""So many nodes have one job of each kind."""

_TEAMS = 9
_RUNNING: tuple[tuple[str, int, dict[str, Any]], ...] = (
    ("train", 4, {"gpus": 4, "cpu": 32, "memory": "256Gi", "min_member": 4}),
    ("sweep", 16, {"gpus": 1, "cpu": 8, "memory": "64Gi"}),
    ("prepare", 100, {"cpu": 2, "memory": "8Gi"}),
)


@dataclass(frozen=True)
class Scene:
    """The teams have borrowed the tenth that is guaranteed to `serving`."""

    nodes: int

    @property
    def pods(self) -> int:
        return self.nodes // BLOCK * sum(size for _, size, _ in _RUNNING)

    def objects(self) -> Iterator[Objects]:
        yield population.nodes(0, self.nodes)
        tenth = self.nodes * population.GPUS_A_NODE // 10
        names = ["serving", *(f"team-{index}" for index in range(_TEAMS))]
        yield [manifests.queue(name, guarantee=tenth) for name in names]
        for block in range(self.nodes // BLOCK):
            yield [pod for kind in _RUNNING for pod in self._running(block, *kind)]
        for number in range(self._waiting):
            yield self._gang(f"waiting-{number:04}", BLOCK, f"team-{number % _TEAMS}")

    def questions(self) -> dict[str, tuple[list[str], Objects]]:
        """Each one's arguments, and the manifests that it reads from standard input."""
        first, last = (f"job/waiting-{number:04}" for number in (0, self._waiting - 1))
        member = manifests.pod("launch", population.GPUS_A_NODE, queue="serving", cpu=32)
        job = manifests.job(member, max(self.nodes // 80, 1))
        raised = manifests.queue("team-0", guarantee=self.nodes * population.GPUS_A_NODE // 5)
        return {
            "explain the first in line": (["explain", first], []),
            "explain the last in line": (["explain", last], []),
            "explain a queue": (["explain", "queue/team-0"], []),
            "what-if a gang": (["what-if", "-f", "-"], [job]),
            "what-if a guarantee": (["what-if", "-f", "-"], [raised, manifests.queue("serving")]),
            "what-if a drain": (["what-if", "--drain", population.node_name(0)], []),
            "queues": (["queues"], []),
            "jobs": (["jobs", "-A"], []),
            "nodes": (["nodes"], []),
        }

    @property
    def _waiting(self) -> int:
        return max(self.nodes // 50, 1)

    def _running(self, block: int, kind: str, size: int, each: dict[str, Any]) -> Iterator[Object]:
        limit = f"{60 + (block * 97 + size * 31) % 1380}m"
        terms = {"queue": f"team-{block % _TEAMS}", "max_runtime": limit, **each}
        for index, pod in enumerate(self._job(f"{kind}-experiment-{block:06}", size, terms)):
            pod["spec"]["nodeName"] = population.node_name(block * BLOCK + index % BLOCK)
            yield pod

    def _gang(self, name: str, size: int, queue: str) -> Objects:
        asks = {"gpus": population.GPUS_A_NODE, "cpu": 64, "min_member": size}
        return self._job(name, size, {"queue": queue, "max_runtime": "8h", **asks})

    def _job(self, name: str, size: int, terms: dict[str, Any]) -> Objects:
        # With no grace period the API server removes a pod at once, so no kubelet need run.
        return population.job_pods(name, size, terminationGracePeriodSeconds=0, **terms)
