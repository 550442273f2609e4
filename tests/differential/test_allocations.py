"""The check of Muster's allocations passes a right one, and names what is wrong with others."""

import pytest

from muster.objects.manifests import node, pod
from muster.sandbox import device_manifests as build

TAINT = {"key": "example.com/faulty", "effect": "NoSchedule"}
CONFIG = {"opaque": {"driver": build.DRIVER, "parameters": {}}}
STEPPED = {"value": "40", "requestPolicy": {"validRange": {"min": "4", "step": "8"}}}
NODES = [node("n1"), node("n2")]


def gpu(name, numa=0, ecc=True, **fields):
    return build.device(name, {"numa": numa, "ecc": ecc}, capacity={"memory": 40}, **fields)


WISH = build.claim(
    "c",
    build.request("pair", 2, where=[f'device.attributes["{build.DRIVER}"].ecc']),
    build.first_available("part", build.request("some", capacity={"memory": 5})),
    constraints=[{"requests": ["pair"], "matchAttribute": f"{build.DRIVER}/numa"}],
    config=[CONFIG | {"requests": ["part"]}],
)
OBJECTS = [
    WISH,
    build.device_class(),
    build.taint_rule("rule", TAINT, device="ruled-out"),
    *build.pool(
        "n1",
        [
            *(gpu("a"), gpu("b"), gpu("far", numa=1), gpu("plain", ecc=False), gpu("ruled-out")),
            gpu("tainted", taints=[TAINT]),
            build.device("shared", capacity={"memory": STEPPED}, allowMultipleAllocations=True),
        ],
    ),
]


def faults(second="b", consumed="12", on="n1", config=(CONFIG,), finalizer=True):
    from bench.differential.allocations import Judge

    def result(request, device, **fields):
        return {"request": request, "driver": build.DRIVER, "pool": "n1", "device": device} | fields

    user = pod("p", claim="c")
    user["metadata"]["uid"] = "its-own"
    results = [result("pair", name) for name in ("a", second) if name]
    if consumed:
        results += [
            result("part/some", "shared", shareID="1", consumedCapacity={"memory": consumed})
        ]
    claim = build.allocated(WISH, results, [user], nodeSelector=on and build.only_on(on))
    copied = [each | {"source": "FromClaim", "requests": ["part"]} for each in config]
    claim["status"]["allocation"]["devices"]["config"] = copied
    finalizers = ["resource.kubernetes.io/delete-protection"] if finalizer else []
    claim["metadata"] = claim["metadata"] | {"finalizers": finalizers}
    return list(Judge(OBJECTS, NODES[0], NODES).faults(user, {"c": claim}))


def test_a_right_allocation_passes():
    assert faults() == []


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"second": None}, "has not got 2 different devices"),
        ({"second": "missing"}, "there is no device"),
        ({"second": "plain"}, "is not selected"),
        ({"second": "far"}, "numa is broken"),
        ({"second": "tainted"}, "not tolerated"),
        ({"second": "ruled-out"}, "not tolerated"),
        ({"consumed": "5"}, "recorded wrongly"),
        ({"consumed": None}, "request part is met in 0 ways"),
        ({"on": None}, "nodeSelector is wrong about n2"),
        ({"config": ()}, "wrong configuration"),
        ({"finalizer": False}, "no finalizer"),
    ],
)
def test_a_wrong_one_is_named(mistake, words):
    (fault,) = faults(**mistake)
    assert words in fault
