"""Rules between a pod and its node."""

from collections.abc import Callable

from bench.differential.cluster import (
    CORDONED,
    CPUS_A_NODE,
    EFFECTS,
    NOT_READY,
    TAINTS,
    host_port,
)
from bench.differential.dice import NODE_LABELS, REQUIRED, Dice
from bench.differential.rule import Rule, Setting
from muster.objects import Object, pods


def _selector(dice: Dice, at: Setting) -> Object:
    near = pods.labels(at.node) | dice.labels(NODE_LABELS, 0.4)
    return {"spec": {"nodeSelector": dict(dice.some(list(near.items())))}}


def _affinity(dice: Dice, _: Setting) -> Object:
    required = dice.node_selector()
    if dice.chance(0.15):
        required["nodeSelectorTerms"].append({})
    return {"spec": {"affinity": {"nodeAffinity": {REQUIRED: required}}}}


def _by_name(dice: Dice, at: Setting) -> Object:
    name = dice.choice((at.node, dice.choice(at.cluster.nodes)))["metadata"]["name"]
    field = {"key": "metadata.name", "operator": dice.choice(("In", "NotIn")), "values": [name]}
    term = {
        "matchFields": [field],
        **dice.perhaps(0.3, matchExpressions=[dice.expression(NODE_LABELS)]),
    }
    return {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}}


def _tolerations(dice: Dice, at: Setting) -> Object:
    def nearly(taint: Object) -> Object:
        value = dice.choice(TAINTS.get(taint["key"], ("",)))
        forms = [
            {"key": taint["key"], "value": taint.get("value", "")},
            {"key": taint["key"], "operator": "Exists"},
            {"key": taint["key"], "operator": "Equal", "value": value},
            {"operator": "Exists"},
        ]
        return dice.choice(forms) | dice.perhaps(0.3, effect=dice.choice(EFFECTS))

    taints = at.node["spec"]["taints"]
    return {"spec": {"tolerations": [nearly(each) for each in taints if dice.chance(0.85)]}}


def _ports(dice: Dice, _: Setting) -> Object:
    return {"container": {"ports": [host_port(dice)]}}


def _cpus(dice: Dice, at: Setting) -> Object:
    residents = len(at.cluster.residents(at.node))
    millis = 1000 * CPUS_A_NODE - 500 * dice.randint(residents - 1, 2 * residents)
    return {"container": {"resources": {"requests": {"cpu": f"{millis}m"}}}}


def _tainted(*keys: str) -> Callable[[Object], bool]:
    return lambda node: any(taint["key"] in keys for taint in node["spec"]["taints"])


RULES = (
    Rule("node selector", _selector, "nodeSelector"),
    Rule("node affinity", _affinity, "affinity"),
    Rule("node affinity: matchFields", _by_name, "affinity"),
    Rule("taints", _tolerations, "tolerations", _tainted(*TAINTS)),
    Rule("cordon", _tolerations, "tolerations", _tainted(CORDONED)),
    Rule("node not ready", _tolerations, "tolerations", _tainted(NOT_READY)),
    Rule("host ports", _ports, "ports"),
    Rule("requests", _cpus, "resources"),
)
