"""The cluster as the API shows it at one moment."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Self

from muster.config import Settings, SettingsError, parse_settings
from muster.config.systems import scheduler_names
from muster.objects import Object, pods
from muster.objects.amounts import Amounts, allocated, share, total
from muster.objects.names import GPU, GROUP, QUEUE
from muster.sandbox import card_parts, devices
from muster.sandbox.api import Api
from muster.sandbox.control_plane import NAMESPACE


@dataclass
class Snapshot:
    """Namespaced objects are keyed by `namespace/name`, the others by name."""

    nodes: dict[str, Object] = field(default_factory=dict)
    pods: dict[str, Object] = field(default_factory=dict)
    groups: dict[str, Object] = field(default_factory=dict)
    queues: dict[str, Object] = field(default_factory=dict)
    namespaces: dict[str, Object] = field(default_factory=dict)
    evictions: dict[str, Object] = field(default_factory=dict)
    slices: dict[str, Object] = field(default_factory=dict)
    claims: dict[str, Object] = field(default_factory=dict)
    flavors: dict[str, dict[str, str]] = field(default_factory=dict)
    """The labels that a node of each has."""
    taken_over: tuple[str, ...] = ()
    """The other schedulers' names that Muster answers to."""

    @classmethod
    def read(cls, api: Api) -> Self:
        def by_name(kind: str) -> dict[str, Object]:
            return {item["metadata"]["name"]: item for item in api.list(kind)}

        def by_title(kind: str) -> dict[str, Object]:
            return {pods.title(item): item for item in api.list(kind)}

        settings = _settings(api)
        return cls(
            nodes=by_name("Node"),
            pods=by_title("Pod"),
            groups=by_title("PodGroup"),
            queues=by_name("Queue"),
            namespaces=by_name("Namespace"),
            evictions=by_title("EvictionRecord"),
            slices=by_name("ResourceSlice"),
            claims=by_title("ResourceClaim"),
            flavors={name: dict(each.node_selector) for name, each in settings.flavors.items()},
            taken_over=scheduler_names(settings.take_over),
        )

    @cached_property
    def inventory(self) -> devices.Inventory:
        return devices.inventory(self.slices.values())

    def workload_pods(self) -> list[Object]:
        """The pods that users have handed to Muster."""
        return [pod for pod in self.pods.values() if pods.is_for_muster(pod, self.taken_over)]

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

    def claim(self, pod: Object, name: str) -> Object | None:
        return self.claims.get(f"{pod['metadata']['namespace']}/{name}")

    def flavor_of(self, pod: Object) -> str | None:
        """That of its node: the narrowest that selects it, and then the first by name."""
        labels = pods.labels(self.nodes.get(pods.node_of(pod), {"metadata": {}})).items()
        fitting = (name for name, wanted in self.flavors.items() if wanted.items() <= labels)
        return min(fitting, key=lambda name: (-len(self.flavors[name]), name), default=None)

    def share_of(self, pod: Object) -> Fraction:
        """The part of each of its cards that a bound pod shares, or 0 if it names no card."""
        node = self.nodes.get(pods.node_of(pod))
        return share(pod, node) if node and pods.shared_cards(pod) else Fraction()

    def charge(self, pod: Object) -> Amounts:
        """What a bound pod costs its queue, with every part of a card as a fraction of a GPU."""
        charge = allocated(pod)
        if node := self.nodes.get(pods.node_of(pod)):
            charge[GPU] = card_parts.of_resources(charge, node)
        claims = filter(None, (self.claim(pod, name) for name in devices.claim_names(pod)))
        # A claim that several pods share costs its devices once.
        own = [each for each in claims if devices.users(each)[:1] == [pod["metadata"]["uid"]]]
        shares = {GPU: self.share_of(pod) * len(pods.shared_cards(pod))}
        return total([charge, shares, *(card_parts.of_claim(each, self.inventory) for each in own)])


def _settings(api: Api) -> Settings:
    stored = api.find("ConfigMap", "muster", NAMESPACE) or {}
    try:
        return parse_settings(stored.get("data", {}).get("config.yaml", ""))
    except SettingsError:
        return Settings()  # Muster goes on with earlier settings, which the API no longer shows
