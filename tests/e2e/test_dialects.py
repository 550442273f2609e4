"""Without `takeOver`: others' groups and shares count on Muster's pods, and nothing else does."""

import json
from urllib.parse import urlsplit

import pytest
from foreign import (
    DEFINITIONS,
    ELASTIC_QUOTA,
    GANG,
    HYPER_NODE,
    KAI_GROUP,
    KAI_TOPOLOGY,
    NETWORK_TOPOLOGY,
    PLUGINS_GROUP,
    QUOTA,
    ROLE,
    SIGS_GROUP,
    VOLCANO_GROUP,
    VOLCANO_QUEUE,
    example,
    ignored_fields,
    kai_queue,
    koordinator_gang,
    make,
    members,
    versions,
)
from scene import BOUND, UNANSWERED, UNSCHEDULABLE

from muster import _native
from muster.config import Settings
from muster.objects.manifests import node, pod, pod_group, pods, queue
from muster.objects.names import GPU, RACK, ZONE

TOO_FEW = "WaitingForMembers"
INVALID = "InvalidRequest"
SUBGROUP = "kai.scheduler/subgroup-name"
PAIR = "example.com/pair"


def slot(case):
    """Keywords for a pod that takes a node to itself, but only from the pods of the same case."""
    return {"resources": {f"example.com/{case}": 1}}


def two_racks(*cases):
    """One zone, in which the node `a-0` is in the rack `a`."""
    slots = {f"example.com/{case}": 1 for case in cases}
    names = ("a-0", "a-1", "b-0", "b-1")
    return [node(name, 1, resources=slots, labels={ZONE: "z", RACK: name[0]}) for name in names]


def racks_of(cluster, prefix):
    return {name[0] for name in cluster.nodes_of(prefix)}


def test_groups_are_read_while_queues_and_status_are_left_to_their_owners(cluster):
    cluster.define(*DEFINITIONS)
    groups = {
        "kai": KAI_GROUP,
        "volcano": VOLCANO_GROUP,
        "sigs": SIGS_GROUP,
        "plugins": PLUGINS_GROUP,
    }
    cluster.add(two_racks(*groups, "annotated"))
    wanted = {}

    # A gang that is too large takes nothing. One that fits grows beyond its minimum.
    for name, kind in groups.items():
        cluster.add(make(kind, f"{name}-large", minMember=5), make(kind, f"{name}-ok", minMember=3))
        cluster.add(members(kind, f"{name}-large", 5, **slot(name)))
        cluster.add(members(kind, f"{name}-ok", 5, **slot(name)))
        wanted |= {f"{name}-large": UNSCHEDULABLE, f"{name}-ok": {BOUND: 4, UNSCHEDULABLE: 1}}
    cluster.add(koordinator_gang("annotated", 5, 5, **slot("annotated")))
    light = "pod-group.scheduling.sigs.k8s.io/"
    cluster.add(pods("light", 2, labels={f"{light}name": "light", f"{light}min-available": "3"}))
    wanted |= {"annotated": UNSCHEDULABLE, "light": TOO_FEW}

    # These have as many pods as their minimums add up to, and each lacks one part.
    parts = [{"name": "head", "minMember": 1}, {"name": "rest", "minMember": 2}]
    cluster.add(make(KAI_GROUP, "parts", subGroups=parts))
    cluster.add(members(KAI_GROUP, "parts.rest", 3, labels={SUBGROUP: "rest"}))
    cluster.add(make(VOLCANO_GROUP, "roles", minMember=3, minTaskMember={"head": 1, "rest": 2}))
    cluster.add(members(VOLCANO_GROUP, "roles.rest", 3, annotations={ROLE: "rest"}))
    cluster.add(koordinator_gang("joint-rest", 3, 2, groups=["joint-head", "joint-rest"]))
    wanted |= dict.fromkeys(("parts", "roles", "joint"), TOO_FEW)

    # Volcano passes over roles that add up to more than minMember, as its Job controller's may.
    cluster.add(make(VOLCANO_GROUP, "loose", minMember=1, minTaskMember={"rest": 5}))
    cluster.add(members(VOLCANO_GROUP, "loose", 2, annotations={ROLE: "rest"}))
    cluster.add(make(KAI_GROUP, "either", minSubGroup=1, subGroups=parts))
    cluster.add(members(KAI_GROUP, "either", 2, labels={SUBGROUP: "rest"}))
    cluster.add(make(KAI_GROUP, "twice", minMember=9), pod_group("twice", minMember=2))
    cluster.add(members(KAI_GROUP, "twice", 2))
    wanted |= dict.fromkeys(("loose", "either", "twice"), BOUND)

    nothing = {"cpu": 0}
    cluster.add(kai_queue("shut", cpu={}), make(VOLCANO_QUEUE, "shut", capability=nothing))
    cluster.add(make(ELASTIC_QUOTA, "shut", max=nothing), queue("own", limit=nothing))
    for name, key in (("k", "kai.scheduler/queue"), ("q", f"{QUOTA}name")):
        cluster.add(pod(f"unread-{name}", cpu=1, labels={key: "shut"}))
        cluster.add(pod(f"migrated-{name}", cpu=1, labels={key: "own"}))
    for name in ("kai-scheduler", "volcano", "koord-scheduler"):
        cluster.add(pod(f"theirs-{name}", schedulerName=name))
    wanted |= {"unread": BOUND, "migrated": "OverLimit", "theirs": UNANSWERED}

    # With no webhook to rewrite them, no kubelet would admit these.
    cluster.add(pod("unwritten-v", resources={"volcano.sh/vgpu-number": 1}))
    cluster.add(pod("unwritten-k", resources={"koordinator.sh/gpu": 50}))
    cluster.add(make(KAI_GROUP, "delayed", minMember=1, preemptionDelay="5m"))
    cluster.add(members(KAI_GROUP, "delayed", 1))
    wanted |= {"unwritten": INVALID, "delayed": BOUND}

    halves = pods("half", 9, fraction=0.5)
    for each in halves:
        each["metadata"]["annotations"] = {"gpu-fraction": "0.5"}
    cluster.add(halves)
    wanted |= {"half": {BOUND: 8, UNSCHEDULABLE: 1}}

    untouched = versions(cluster.api)
    cluster.expect(wanted)
    assert "volcano.sh/vgpu-number" in cluster.message("unwritten-v")
    assert list(cluster.cards_of("half").values()) == [2] * 4
    cluster.delete("half")
    cluster.eventually(lambda: "PodGroup/delayed" in ignored_fields(cluster), True)
    assert "preemptionDelay" in ignored_fields(cluster)["PodGroup/delayed"]

    cluster.add(members(KAI_GROUP, "parts.head", 1, labels={SUBGROUP: "head"}))
    cluster.add(members(VOLCANO_GROUP, "roles.head", 1, labels={ROLE: "head"}))
    cluster.add(koordinator_gang("joint-head", 1, 1, groups=["joint-head", "joint-rest"]))
    cluster.expect(parts=BOUND, roles=BOUND, joint=BOUND)
    assert versions(cluster.api) == untouched
    # The chart gives no right to write them, so an attempt would show only here.
    assert not cluster.muster.metric("muster_api_requests_total", code="403")


def test_each_system_s_topology_keeps_a_gang_in_its_domain(cluster):
    def within(level):
        return {"topologyConstraint": {"topology": "hall", "requiredTopologyLevel": level}}

    def under(**tier):
        return {"networkTopology": {"mode": "hard", **tier}}

    def gather(layer):
        rules = {"gatherStrategy": [{"layer": layer, "strategy": "MustGather"}]}
        return {f"{GANG}network-topology-spec": json.dumps(rules)}

    cluster.define(*DEFINITIONS)
    cluster.add(two_racks("kai", "volcano", "soft", "koordinator", "parts", "pairs"))
    shapes = (KAI_TOPOLOGY, HYPER_NODE, NETWORK_TOPOLOGY)
    for each in (*example("kai"), *example("volcano"), *example("koordinator")):
        if f"{each['apiVersion']}/{each['kind']}" in shapes:
            cluster.add(each)

    # Three pods fit the zone, and no rack.
    for kind, name, rule in (
        (KAI_GROUP, "tight-alias", within("rack")),
        (KAI_GROUP, "tight-label", within(RACK)),
        (KAI_GROUP, "wide-alias", within("zone")),
        (VOLCANO_GROUP, "tight-tier", under(highestTierAllowed=1)),
        (VOLCANO_GROUP, "tight-named", under(highestTierName="leaf")),
        (VOLCANO_GROUP, "wide-tier", under(highestTierAllowed=2)),
    ):
        case = slot("kai" if kind == KAI_GROUP else "volcano")
        cluster.add(make(kind, name, minMember=3, **rule), members(kind, name, 3, **case))
    soft = under(highestTierAllowed=1, mode="soft")
    cluster.add(make(VOLCANO_GROUP, "wide-soft", minMember=3, **soft))
    cluster.add(members(VOLCANO_GROUP, "wide-soft", 3, **slot("soft")))
    for name, layer in (("tight-layer", "Rack"), ("wide-layer", "Zone")):
        cluster.add(koordinator_gang(name, 3, 3, rules=gather(layer), **slot("koordinator")))
    cluster.add(
        make(KAI_GROUP, "typo", minMember=1, **within("rakc")), members(KAI_GROUP, "typo", 1)
    )

    # By name the members of the two halves alternate, so that order alone would mix them.
    halves = [{"name": name, "minMember": 2, **within("rack")} for name in "xy"]
    policy = {"name": "pair", "matchLabelKeys": [PAIR], "subGroupSize": 2, "minSubGroups": 2}
    policy |= under(highestTierAllowed=1)
    cluster.add(make(KAI_GROUP, "parts", subGroups=halves))
    cluster.add(make(VOLCANO_GROUP, "pairs", minMember=4, subGroupPolicy=[policy]))
    for kind, name, key in ((KAI_GROUP, "parts", SUBGROUP), (VOLCANO_GROUP, "pairs", PAIR)):
        for index, half in enumerate("xyxy"):
            cluster.add(members(kind, f"{name}.{index}", 1, labels={key: half}, **slot(name)))

    cluster.expect(tight=UNSCHEDULABLE, wide=BOUND, typo=INVALID, parts=BOUND, pairs=BOUND)
    assert "rakc" in cluster.message("typo")
    for name in ("parts", "pairs"):
        first, second, third, fourth = (racks_of(cluster, f"{name}-{index}") for index in range(4))
        assert first == third != second == fourth


def bound_by_engine(objects):
    """The nodes that the engine gives to pods, when these objects are all that its lists hold."""
    for number, each in enumerate(objects):
        each["metadata"] |= {"uid": f"uid-{number}", "creationTimestamp": "2026-01-01T00:00:00Z"}
        if each["kind"] != "Node":
            each["metadata"]["namespace"] = "default"
    engine = _native.Engine("muster-system", "test")
    engine.configure(Settings().to_json())
    for kind, path, *_ in engine.sources():
        path = urlsplit(path).path
        listed = [o for o in objects if path.endswith(f"/{o['apiVersion']}/{o['kind'].lower()}s")]
        engine.begin_sync(kind)
        page = {"metadata": {"resourceVersion": "1"}, "items": listed}
        engine.sync(kind, json.dumps(page).encode())
    bound, replies = [], []
    for step in range(5):
        requests, *_ = engine.step(1_800_000_000_000 + step, replies, 100)
        replies = [(request[0], 200, b"") for request in requests]
        bound += [json.loads(request[-1]) for request in requests if request[1] == "bind"]
    return sorted(binding["target"]["name"] for binding in bound)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("kubernetes-workload", "v1alpha1"),
        *(("kubernetes-podgroup", version) for version in ("v1alpha2", "v1alpha3", "v1beta1")),
    ],
)
def test_kubernetes_own_groups_are_gangs(name, version):
    """On the objects alone: the API server of these tests is older than that API."""

    def bound_on(*names):
        group, job = example(name)
        spec = job["spec"]["template"]["spec"]
        assert spec["containers"][0]["resources"] == {"limits": {GPU: 1}}
        workers = pods("worker", 3, 1, **{key: spec[key] for key in spec.keys() - {"containers"}})
        nodes = [node(each, 1, labels={RACK: each[0]}) for each in names]
        return bound_by_engine(
            [group | {"apiVersion": f"scheduling.k8s.io/{version}"}, *workers, *nodes]
        )

    assert bound_on("a-0") == []
    assert bound_on("a-0", "a-1") == ["a-0", "a-1"]
    assert bound_on("a-0", "b-0") == (["a-0", "b-0"] if name == "kubernetes-workload" else [])
