"""Rules between pods: affinity, anti-affinity and spread.

A rule about one field starts from a plain term, since among many random fields one seldom decides.
"""

from collections import Counter

from bench.differential.dice import (
    HOST,
    NAMESPACES,
    POD_LABELS,
    POOL,
    RACK,
    REQUIRED,
    VERSION,
    ZONE,
    Dice,
)
from bench.differential.rule import Rule, Setting
from muster.objects import Object, pods

_DRAWN, _REPELLED = "podAffinity", "podAntiAffinity"
_POLICIES = ("Honor", "Ignore")


def _terms(kind: str, *terms: Object) -> Object:
    return {"spec": {"affinity": {kind: {REQUIRED: list(terms)}}}}


def _any_terms(dice: Dice, kind: str) -> Object:
    return _terms(kind, *(dice.pod_term() for _ in range(dice.weighted({1: 2, 2: 1}))))


def _about_a_neighbour(dice: Dice, at: Setting, **fields: object) -> Object:
    """A term that selects the `app` of some pod on the node."""
    app = pods.labels(dice.choice(at.cluster.residents(at.node))).get("app", "none")
    term = {
        "topologyKey": dice.weighted({HOST: 4, RACK: 1, ZONE: 1}),
        "labelSelector": {"matchLabels": {"app": app}},
    }
    return _terms(dice.choice((_DRAWN, _REPELLED)), term | fields)


def _namespaces(dice: Dice, at: Setting) -> Object:
    others = [name for name in NAMESPACES if name != at.namespace]
    return _about_a_neighbour(dice, at, namespaces=dice.some(others))


def _namespace_selector(dice: Dice, at: Setting) -> Object:
    return _about_a_neighbour(dice, at, namespaceSelector=dice.namespace_selector())


def _same_version(dice: Dice, at: Setting) -> Object:
    return _about_a_neighbour(dice, at, matchLabelKeys=[VERSION], namespaceSelector={})


def _other_version(dice: Dice, at: Setting) -> Object:
    return _about_a_neighbour(dice, at, mismatchLabelKeys=[VERSION], namespaceSelector={})


def _empty_selector(dice: Dice, at: Setting) -> Object:
    return _about_a_neighbour(dice, at, labelSelector={})


def _first_of_its_kind(dice: Dice, _: Setting) -> Object:
    own = {"job": "new"}
    term = {"topologyKey": dice.topology_key(), "labelSelector": {"matchLabels": own}}
    return {"labels": own, **_terms(_DRAWN, term, *[dice.pod_term()] * dice.chance(0.2))}


def _role(dice: Dice, _: Setting) -> Object:
    return {"labels": {"role": dice.choice(POD_LABELS["role"])}}


def _constraints(*constraints: Object, **spec: object) -> Object:
    hard = [{"whenUnsatisfiable": "DoNotSchedule", **each} for each in constraints]
    return {"spec": {"topologySpreadConstraints": hard, **spec}}


def _any_spread(dice: Dice, at: Setting) -> Object:
    def constraint() -> Object:
        wild = {"topologyKey": dice.topology_key(), "maxSkew": 1, **dice.pod_selection()}
        return {
            **dice.choice((wild, _plain_constraint(dice, at))),
            **dice.perhaps(0.2, minDomains=dice.randint(1, 5)),
            **dice.perhaps(0.3, nodeAffinityPolicy=dice.choice(_POLICIES)),
            **dice.perhaps(0.3, nodeTaintsPolicy=dice.choice(_POLICIES)),
        }

    return _constraints(*(constraint() for _ in range(dice.randint(1, 2))))


def _plain_constraint(dice: Dice, at: Setting, **fields: object) -> Object:
    """Its `maxSkew` is aimed near the skew that the probe would make, where one pod matters."""
    key = dice.choice([key for key in (ZONE, RACK, POOL, HOST) if key in pods.labels(at.node)][:3])
    crowd: Counter[str] = Counter()
    for node in (each for each in at.cluster.nodes if key in pods.labels(each)):
        crowd[pods.labels(node)[key]] += sum(
            pod["metadata"]["namespace"] == at.namespace
            and "app" in pods.labels(pod)
            and not pods.is_terminating(pod)
            for pod in at.cluster.residents(node)
        )
    lead = crowd[pods.labels(at.node)[key]] - min(crowd.values())
    return {
        "topologyKey": key,
        "maxSkew": max(lead + dice.randint(0, 1), 1),
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        **fields,
    }


def _min_domains(dice: Dice, at: Setting) -> Object:
    return _constraints(_plain_constraint(dice, at, minDomains=dice.randint(2, 5)))


def _affinity_policy(dice: Dice, at: Setting) -> Object:
    label = dice.choice(list(pods.labels(at.node).items()))
    constraint = _plain_constraint(dice, at, nodeAffinityPolicy="Ignore")
    return _constraints(constraint, nodeSelector=dict([label]))


def _taints_policy(dice: Dice, at: Setting) -> Object:
    return _constraints(_plain_constraint(dice, at, nodeTaintsPolicy="Honor"))


def _spread_by_version(dice: Dice, at: Setting) -> Object:
    return _constraints(_plain_constraint(dice, at, matchLabelKeys=[VERSION]))


def _spread_of_nothing(dice: Dice, _: Setting) -> Object:
    """With an empty or missing selector no pod counts, so only the node's label matters."""
    key = dice.choice((ZONE, RACK))
    return _constraints({"topologyKey": key, "maxSkew": 1, **dice.perhaps(0.7, labelSelector={})})


def _lacks_a_key(node: Object) -> bool:
    return not pods.labels(node).keys() >= {ZONE, RACK}


RULES = (
    Rule("pod affinity", lambda dice, _: _any_terms(dice, _DRAWN), "affinity"),
    Rule("pod anti-affinity", lambda dice, _: _any_terms(dice, _REPELLED), "affinity"),
    Rule("pod terms: namespaces", _namespaces, "namespaces"),
    Rule("pod terms: namespaceSelector", _namespace_selector, "namespaceSelector"),
    Rule("pod terms: matchLabelKeys", _same_version, "matchLabelKeys"),
    Rule("pod terms: mismatchLabelKeys", _other_version, "mismatchLabelKeys"),
    Rule("pod terms: empty or missing selector", _empty_selector, "labelSelector"),
    Rule("pod affinity to itself", _first_of_its_kind, "labels"),
    Rule("running pods' anti-affinity", _role, "labels"),
    Rule("spread", _any_spread, "topologySpreadConstraints"),
    Rule("spread: minDomains", _min_domains, "minDomains"),
    Rule("spread: nodeAffinityPolicy", _affinity_policy, "nodeAffinityPolicy"),
    Rule("spread: nodeTaintsPolicy", _taints_policy, "nodeTaintsPolicy"),
    Rule("spread: matchLabelKeys", _spread_by_version, "matchLabelKeys"),
    Rule("spread: missing key", _spread_of_nothing, "topologySpreadConstraints", _lacks_a_key),
)
