"""The agent's own Node and its pods, as the API server has them."""

from typing import NamedTuple

import anyio
import structlog

from muster.agent.pods import Pod, read_amounts, read_pod
from muster.cluster.client import Client
from muster.cluster.decoded import Mirror, NamedObject
from muster.cluster.watch import Source, Watch
from muster.objects import Object

log = structlog.get_logger()


class Node(NamedTuple):
    uid: str
    reserved_memory: int


class View:
    def __init__(self, client: Client, name: str) -> None:
        self.node: Node | None = None
        self._client = client
        self._name = name
        self._pods = Mirror(_read_both_ways, lambda: None, lambda _: None)

    async def run(self) -> None:
        pods = Source("pods", f"/api/v1/pods?fieldSelector=spec.nodeName%3D{self._name}")
        node = Source("nodes", "/api/v1/nodes", name=self._name)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Watch(self._client, pods, self._pods).run)
            tasks.start_soon(Watch(self._client, node, NamedObject(self._observe)).run)

    @property
    def is_current(self) -> bool:
        """Under a misspelt name there would be no pods, and every limit would be lifted."""
        return self._pods.is_current and self.node is not None

    def pods(self, koordinator: bool) -> list[Pod]:
        return [both[koordinator] for both in self._pods.items.values()]

    def _observe(self, node: Object | None) -> None:
        if node is None:
            log.warning("there is no such Node", node=self._name, fix="check --node")
            self.node = None
            return
        status = node.get("status") or {}
        capacity, allocatable = (read_amounts(status.get(key) or {}) for key in _ROOM)
        reserved = capacity.beyond(allocatable).memory if allocatable.memory else 0
        self.node = Node(node["metadata"]["uid"], reserved)


_ROOM = ("capacity", "allocatable")


def _read_both_ways(pod: Object) -> tuple[Pod, Pod] | None:
    """Without Koordinator's labels and with them, so that a change of `takeOver` needs no list."""
    plain, foreign = read_pod(pod, False), read_pod(pod, True)
    return (plain, foreign) if plain and foreign else None
