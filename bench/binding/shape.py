"""The sizes of a run: its nodes, and how many pods of what kind come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from muster.objects import Object, Objects, manifests
from muster.objects.amounts import amounts, requested

POD_CPU, POD_MEMORY = 1, "4Gi"


@dataclass(frozen=True)
class Shape:
    nodes: Objects
    pods: int
    gpus_a_pod: int
    gang_size: int
    large_gang: int
    arrivals: int
    arrival_rate: float

    def pod(self, name: str, **fields: Any) -> Object:
        sized: Object = {"gpus": self.gpus_a_pod, "cpu": POD_CPU, "memory": POD_MEMORY}
        return manifests.pod(name, **sized | fields)

    @cached_property
    def room(self) -> dict[str, int]:
        return room_for(self.pod("any"), self.nodes)


def room_for(pod: Object, nodes: Objects) -> dict[str, int]:
    """How many such pods each node takes, for the nodes that take any."""
    needs = requested(pod)

    def on(node: Object) -> int:
        has = amounts(node["status"]["allocatable"])
        return min(has.get(resource, 0) // amount for resource, amount in needs.items())

    return {node["metadata"]["name"]: count for node in nodes if (count := on(node)) > 0}
