"""Seeded draws of the labels, selectors and terms that running pods and probes share.

There are few keys and values, so that a random selector often matches and often does not.
"""

import random
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

from muster.objects import Object, Objects

T = TypeVar("T")
Vocabulary: TypeAlias = Mapping[str, Sequence[str]]

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
POOL = "example.com/pool"
GENERATION = "example.com/generation"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

NODE_LABELS = {
    ZONE: ("east", "west", "north"),
    RACK: ("r1", "r2", "r3", ""),
    POOL: ("train", "serve"),
    GENERATION: ("2", "9", "10", "old"),
}
POD_LABELS = {"app": ("web", "db", "cache"), "role": ("leader", "worker", "canary")}
VERSION = "version"
"""No selector names this label, since a key of `matchLabelKeys` may not be in the selector too."""
VERSIONS = ("v1", "v2")
NAMESPACES = ("shop", "lab", "ops")
NAMESPACE_LABELS = {"team": ("red", "blue"), "stage": ("live", "test")}

_TOPOLOGY_KEYS = {HOST: 6, ZONE: 6, RACK: 6, "example.com/on-no-node": 1}


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def some(self, items: Sequence[T], most: int = 2) -> list[T]:
        """At least one, if there are any."""
        return self.sample(items, min(self.randint(1, most), len(items)))

    def perhaps(self, probability: float, **fields: object) -> Object:
        return fields if self.chance(probability) else {}

    def labels(self, vocabulary: Vocabulary, presence: float) -> dict[str, str]:
        return {key: self.choice(vocabulary[key]) for key in vocabulary if self.chance(presence)}

    def namespace(self) -> str:
        # One is crowded, so that terms within a namespace have enough pods to count.
        return self.choices(NAMESPACES, (3, 1, 1))[0]

    def expression(self, vocabulary: Vocabulary) -> Object:
        key = self.choice(list(vocabulary))
        operator = self.weighted({"In": 4, "NotIn": 2, "Exists": 2, "DoesNotExist": 1})
        values = self.some(vocabulary[key]) if operator in ("In", "NotIn") else []
        return {"key": key, "operator": operator, "values": values}

    def selector(self, vocabulary: Vocabulary) -> Object:
        """Never empty."""
        key = self.choice(list(vocabulary))
        exact = {"matchLabels": {key: self.choice(vocabulary[key])}}
        expressions = [self.expression(vocabulary) for _ in range(self.weighted({1: 4, 2: 1}))]
        loose = {"matchExpressions": expressions}
        forms: Objects = [exact, loose, {**exact, **loose}]
        return self.choices(forms, (4, 4, 1))[0]

    def node_selector(self) -> Object:
        """As in a pod's or a volume's required node affinity."""

        def requirement() -> Object:
            if self.chance(0.25):
                operator, bound = self.choice(("Gt", "Lt")), self.choice(("2", "5", "9", "10"))
                return {"key": GENERATION, "operator": operator, "values": [bound]}
            return self.expression(NODE_LABELS)

        def term() -> Object:
            return {"matchExpressions": [requirement() for _ in range(self.randint(1, 2))]}

        return {"nodeSelectorTerms": [term() for _ in range(self.randint(1, 2))]}

    def topology_key(self) -> str:
        return self.weighted(_TOPOLOGY_KEYS)

    def pod_selection(self) -> Object:
        """The fields by which a term or a spread constraint picks pods."""
        if self.chance(0.06):
            return {}
        selector = {} if self.chance(0.08) else self.selector(POD_LABELS)
        return {"labelSelector": selector, **self.perhaps(0.15, matchLabelKeys=[VERSION, "absent"])}

    def namespace_selector(self) -> Object:
        if self.chance(0.25):
            return {}
        # In kube-scheduler 1.34.3 a selector with only NotIn or DoesNotExist wrongly matches every
        # namespace. This keeps clear of that, and changes no meaning: every namespace has a name.
        named = {"key": "kubernetes.io/metadata.name", "operator": "Exists"}
        selector = self.selector(NAMESPACE_LABELS)
        return selector | {"matchExpressions": [*selector.get("matchExpressions", ()), named]}

    def pod_term(self) -> Object:
        term = {"topologyKey": self.topology_key(), **self.pod_selection()}
        if "labelSelector" in term and "matchLabelKeys" not in term:
            term |= self.perhaps(0.15, mismatchLabelKeys=[VERSION])
        term |= self.perhaps(0.2, namespaces=self.some(NAMESPACES))
        return term | self.perhaps(0.2, namespaceSelector=self.namespace_selector())
