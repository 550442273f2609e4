"""The cluster as the API shows it at one moment."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Self

from muster.sandbox import pods
from muster.sandbox.amounts import Amounts, allocated, share
from muster.sandbox.api import Api, Object
from muster.sandbox.manifests import GPU, GROUP, QUEUE


@dataclass
class Snapshot:
    """Namespaced objects are keyed by `namespace/name`, the others by name."""

    nodes: dict[str, Object] = field(default_factory=dict)
    pods: dict[str, Object] = field(default_factory=dict)
    groups: dict[str, Object] = field(default_factory=dict)
    queues: dict[str, Object] = field(default_factory=dict)
    namespaces: dict[str, Object] = field(default_factory=dict)
    evictions: dict[str, Object] = field(default_factory=dict)

    @classmethod
    def read(cls, api: Api) -> Self:
        def by_name(kind: str) -> dict[str, Object]:
            return {item["metadata"]["name"]: item for item in api.list(kind)}

        def by_title(kind: str) -> dict[str, Object]:
            return {pods.title(item): item for item in api.list(kind)}

        return cls(
            nodes=by_name("Node"),
            pods=by_title("Pod"),
            groups=by_title("PodGroup"),
            queues=by_name("Queue"),
            namespaces=by_name("Namespace"),
            evictions=by_title("EvictionRecord"),
        )

    def workload_pods(self) -> list[Object]:
        """The pods that users have handed to Muster."""
        return [pod for pod in self.pods.values() if pods.is_for_muster(pod)]

    def victims(self) -> list[tuple[Object, Object]]:
        """Each pod that an EvictionRecord lists, with that record's spec."""
        records = [record["spec"] for record in self.evictions.values()]
        return [(victim, record) for record in records for victim in record.get("pods", ())]

    def group_spec(self, pod: Object) -> Object:
        key = f"{pod['metadata']['namespace']}/{pods.labels(pod).get(GROUP)}"
        spec: Object = self.groups.get(key, {}).get("spec", {})
        return spec

    def queue_of(self, pod: Object) -> str:
        namespace = self.namespaces[pod["metadata"]["namespace"]]
        return (
            self.group_spec(pod).get("queue")
            or pods.labels(pod).get(QUEUE)
            or pods.labels(namespace).get(QUEUE, "default")
        )

    def lineage(self, queue: str) -> list[str]:
        """The queue and those above it, up to the top, a missing parent or a cycle."""
        found: list[str] = []
        while queue in self.queues and queue not in found:
            found.append(queue)
            queue = self.queues[queue].get("spec", {}).get("parent", "")
        return found

    def share_of(self, pod: Object) -> Fraction:
        """The part of each of its cards that a bound pod shares, or 0 if it names no card."""
        node = self.nodes.get(pods.node_of(pod))
        return share(pod, node) if node and pods.shared_cards(pod) else Fraction()

    def charge(self, pod: Object) -> Amounts:
        """What a bound pod costs its queue, with shares as fractions of a GPU."""
        charge = allocated(pod)
        charge[GPU] = charge.get(GPU, 0) + self.share_of(pod) * len(pods.shared_cards(pod))
        return charge
