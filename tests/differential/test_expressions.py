"""Muster's CEL and quantities against the API server's, which has the same libraries for the rules
of a CRD as for selectors. `MUSTER_SEEDS=1..50` tries others."""

import json
import os
import random
import re
from collections import Counter

import pytest

from muster import _native
from muster.config import Settings
from muster.objects.manifests import node, pod
from muster.sandbox import device_manifests as build
from muster.sandbox.api import ApiError
from muster.sandbox.polling import wait_for

AT_ONCE = 300
# By type. A capital in angle brackets is for another expression of that type.
# Kubernetes fails on a sum of quantities to the right of ==, where Muster compares.
FORMS = {
    "B": "<I> % 2 == 0;<I> < <I>;<S> < <S>;<S> == <S>;size(<S>) % 2 == 0;<B> && <B>;<B> || <B>"
    ";<S>.contains(<S>);<S>.endsWith(<S>);<S>.matches(<R>);<I> in <L>;<L>.isSorted();<L> == <L>"
    ";<L>.all(x, <I> / x > 0);<L>.exists(x, <I> % x == 0);<L>.exists_one(x, x > <I>)"
    ";sets.contains(<L>, <L>);<Q>.isLessThan(<Q>);<Q> == quantity(<T>);<V> == <V>"
    ";<V>.isGreaterThan(<V>);isQuantity(<T>);isSemver(<W>);isSemver(<W>, true)"
    ";double(<I>) / 3.0 < double(<I>)",
    "I": "<I> + <I>;<I> - <I>;<I> * <I>;<I> / <I>;<I> % <I>;-<I>;size(<S>);size(<L>);int(<S>)"
    ";<S>.indexOf(<S>);<S>.lastIndexOf(<S>);<S>.indexOf(<S>, <I>);<S>.lastIndexOf(<S>, <I>)"
    ";<L>[<I>];<L>[?<I>].orValue(<I>);<L>.sum();<L>.max();<L>.indexOf(<I>);<L>.lastIndexOf(<I>)"
    ";<Q>.compareTo(<Q>);<V>.compareTo(<V>);<V>.minor();size(<S>.split(<S>))"
    ";size(<S>.split(<S>, <I>));size(<S>.findAll(<R>));int(uint(<I>));<B> ? <I> : <I>",
    "S": "<S> + <S>;<S>.charAt(<I>);<S>.substring(<I>);<S>.substring(<I>, <I>);<S>.trim()"
    ";<S>.upperAscii();<S>.replace(<S>, <S>);<S>.replace(<S>, <S>, <I>);<S>.find(<R>)"
    ";<S>.split(<S>).join(<S>);string(<I>)",
    "L": "<L> + <L>;[<I>, <I>];<L>.map(x, x * <I>);<L>.filter(x, x < <I>)",
    "Q": "quantity(<T>);quantity(<T>);<Q>.add(<Q>);<Q>.sub(<I>)",
    "V": "semver(<W>);semver(<W>, true)",
}
ATOMS = {
    "B": "true;false",
    "I": "0;0;1;1;2;3;-1;7;9223372036854775807;-9223372036854775807",
    "S": "'';'a';'b';'ab';'abab';'é';'aéa';' a ';'12';'-3'",
    "R": "'a';'a*';'^b|é';'[0-9]+';'(ab)+$';'';'\\\\s'",
    "L": "[1];[0, 2];[3, 1, 3];[-1, 0, 7]",
    "W": "'1.2.3';'1.10.0';'1.2.3-rc.1';'1.2.3-rc.10';'1.2.3-1';'1.2.3+b';'v1.2';'01.2.3';'1';''",
    "Q": "quantity('1');quantity('1024');quantity('1Ki');quantity('1500m');quantity('1.5')",
    "V": "semver('1.2.3');semver('1.2.3-a');semver('2.0.0')",
}
QUANTITY = [
    ["", "", "", "+", "-"],
    ["0", "1", "1", "15", "001", "1.", ".5", "1.5", "1024", "0.0000000001", "1.2.3", "1 "],
    ["", "", "n", "m", "k", "K", "M", "Ki", "Mi", "mi", "e3", "E3", "e-3", "e+3", "e", "E", "e1.5"],
]


def expression(dice, kind, depth):
    if kind == "T":
        return repr("".join(map(dice.choice, QUANTITY)))
    is_atom = kind not in FORMS or depth == 0 or (kind != "B" and dice.random() < 0.4)
    form = dice.choice((ATOMS if is_atom else FORMS)[kind].split(";"))
    return re.sub("<([A-Z])>", lambda part: f"({expression(dice, part[1], depth - 1)})", form)


def their_verdicts(api, seed, expressions):
    """By number. One whose cost the API server cannot bound is left out."""
    group, numbers = f"seed{seed}.example.com", list(range(len(expressions)))
    while True:
        rules = [{"rule": expressions[number], "message": f"<{number}>"} for number in numbers]
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-validations": rules}}
        spec = {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": "Probe", "plural": "probes"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        try:
            api.create(kind | {"metadata": {"name": f"probes.{group}"}, "spec": spec})
            break
        except ApiError as error:
            refused = {int(at) for at in re.findall(r"validations\[(\d+)\]", str(error))}
            if not refused:
                raise
            numbers = [number for at, number in enumerate(numbers) if at not in refused]

    def refusal():
        probe = {"apiVersion": f"{group}/v1", "kind": "Probe", "metadata": {"name": "p"}}
        with pytest.raises(ApiError) as raised:
            api.request("POST", f"/apis/{group}/v1/probes", probe)
        return raised.value.status == 422 and str(raised.value)

    message = wait_for(refusal, "the CRD to be served")
    api.delete("CustomResourceDefinition", f"probes.{group}")
    failed = re.findall(r"(rule: )?<(\d+)>", message)
    return dict.fromkeys(numbers, "true") | {int(n): "error" if e else "false" for e, n in failed}


def our_verdicts(expressions):
    """Each selects the one device for a pod of its own."""
    shared = build.device("gpu", allowMultipleAllocations=True)
    numbered = [(f"p{number}", each) for number, each in enumerate(expressions)]
    objects = {
        "nodes": [node("n", pods=AT_ONCE)],
        "deviceclasses": [build.device_class()],
        "resourceslices": build.pool("n", [shared]),
        "resourceclaims": [build.claim(name, build.request(where=[it])) for name, it in numbered],
        "pods": [pod(name, claim=name) for name, _ in numbered],
    }
    engine = _native.Engine("muster-system", "test")
    engine.configure(Settings().to_json())
    for kind, *_ in engine.sources():
        for item in (items := objects.get(kind, [])):
            item["metadata"] |= {"uid": kind + item["metadata"]["name"], "namespace": "default"}
        engine.sync(kind, json.dumps({"metadata": {}, "items": items}).encode())
    verdicts = {None: "true", "Unschedulable": "false", "InvalidRequest": "error"}
    jobs = json.loads(engine.answer(0, b'{"ask": "jobs"}'))["jobs"]
    return {int(job["name"][1:]): verdicts[job["reason"]] for job in jobs}


@pytest.mark.parametrize("seed", range(*map(int, os.getenv("MUSTER_SEEDS", "0..1").split(".."))))
def test_random_expressions_mean_what_they_do_to_the_api_server(api, seed):
    dice = random.Random(seed)
    expressions = [expression(dice, "B", dice.randint(1, 3)) for _ in range(AT_ONCE)]
    theirs, ours = their_verdicts(api, seed, expressions), our_verdicts(expressions)

    differing = [(expressions[at], it, ours[at]) for at, it in theirs.items() if ours[at] != it]
    assert not differing, "\n".join(map(str, differing))
    counts = Counter(theirs.values())
    assert min(counts[verdict] for verdict in ("true", "false", "error")) > 20, counts
