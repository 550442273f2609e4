"""A probe is a random pod that can go on one node at most. Together they are a pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from bench.differential import device_rules, node_rules, pod_rules, volume_rules
from bench.differential.cluster import Cluster, pin_to
from bench.differential.dice import POD_LABELS, VERSION, VERSIONS, Dice
from bench.differential.rule import Rule, Setting
from muster.objects import Object, Objects, manifests

SUITES = {
    "pods": (*node_rules.RULES, *pod_rules.RULES, *volume_rules.RULES),
    "devices": device_rules.RULES,
}
"""A probe mixes rules of one suite."""


@dataclass(frozen=True)
class Probe:
    rule: Rule
    """The one that it is mainly about. It may have others."""
    node: Object
    pod: Object
    objects: Objects
    """Storage or devices of its own. Every name starts with the pod's, and a hyphen."""

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def owned(self) -> Objects:
        """The objects that can be made only after the pod."""
        return [item for item in self.objects if "ownerReferences" in item["metadata"]]


def probe(cluster: Cluster, rules: Sequence[Rule], number: int) -> Probe:
    """It depends on the cluster's seed and not on other probes, so it can be asked again alone."""
    return _draw(cluster, rules, number, f"p{number}", whole=True)


def control(cluster: Cluster, rules: Sequence[Rule], number: int) -> Probe:
    """The same probe without the field that its rule is about. It may use the probe's objects."""
    original, name = probe(cluster, rules, number), f"c{number}"
    alike = _draw(cluster, rules, number, original.name, whole=False)
    if alike.objects != original.objects or any(
        "ephemeral" in volume for volume in alike.pod["spec"].get("volumes", ())
    ):
        return _draw(cluster, rules, number, name, whole=False)
    return replace(alike, pod=_merged(alike.pod, {"metadata": {"name": name}}), objects=[])


def _draw(cluster: Cluster, rules: Sequence[Rule], number: int, name: str, whole: bool) -> Probe:
    dice = Dice(f"{cluster.seed}/{number}")
    rule = rules[number % len(rules)]
    node = dice.choice(list(filter(rule.suits, cluster.nodes)) or cluster.nodes)
    namespace = dice.namespace()
    others = dice.sample(rules, dice.weighted({0: 6, 1: 3, 2: 1}))
    setting = partial(Setting, cluster, node, namespace, name)
    parts = [
        each.draw(dice, setting(f"{name}-{index}", is_control=each is rule and not whole))
        for index, each in enumerate([*(each for each in others if each.draw != rule.draw), rule])
    ]
    # Unless tolerations are in question, the node's taints must not hide the other rules.
    if not any("tolerations" in part.get("spec", ()) for part in parts):
        parts.insert(0, {"spec": {"tolerations": node["spec"]["taints"]}})
    if not whole and rule.field:
        parts[-1] = _without(rule.field, parts[-1])
    labels = dice.labels({"app": POD_LABELS["app"], VERSION: VERSIONS}, 0.9)
    bare: Object = {"labels": labels, "spec": {}, "container": {}, "objects": []}
    drawn = reduce(_merged, parts, bare)

    spec = drawn["spec"]
    if constraints := spec.get("topologySpreadConstraints"):
        # The API server takes one hard constraint for each key.
        by_key = {each["topologyKey"]: each for each in constraints}
        spec["topologySpreadConstraints"] = list(by_key.values())
    container = manifests.container(resources=pin_to(node["metadata"]["name"]))
    spec["containers"] = [_merged(container, drawn["container"])]
    pod = manifests.pod(name, namespace=namespace, labels=drawn["labels"], **spec)
    return Probe(rule, node, pod, drawn["objects"])


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        both = {key: _merged(first[key], second[key]) for key in second if key in first}
        return first | second | both
    return first + second if isinstance(first, list) else second


def _without(field: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(field, each) for key, each in value.items() if key != field}
    return [_without(field, each) for each in value] if isinstance(value, list) else value
