"""Each check of the audit passes a cluster that is exactly full, and fails one just beyond."""

from muster.objects.manifests import namespace, node, pod, pod_group, queue
from muster.objects.names import (
    GPU,
    GPU_MODEL,
    HOLDER,
    QUEUE,
    RACK,
    RANK,
    SEGMENT_REQUIRED,
    SEGMENT_SIZE,
    SHARE_DEVICES,
    SUBGROUP,
    TOPOLOGY_REQUIRED,
)
from muster.objects.pods import title
from muster.sandbox import device_manifests as dra
from muster.sandbox.audit import audit
from muster.sandbox.snapshot import Snapshot


def findings(*objects):
    cluster = Snapshot(flavors={"h100": {GPU_MODEL: "H100"}})
    by_name = {
        "Node": cluster.nodes,
        "Queue": cluster.queues,
        "Namespace": cluster.namespaces,
        "ResourceSlice": cluster.slices,
    }
    by_title = {
        "Pod": cluster.pods,
        "PodGroup": cluster.groups,
        "EvictionRecord": cluster.evictions,
        "ResourceClaim": cluster.claims,
    }
    for each in (namespace("default"), node("n1", 4, gpu_memory_mib=1000), *objects):
        if each["kind"] in by_name:
            by_name[each["kind"]][each["metadata"]["name"]] = each
        else:
            by_title[each["kind"]][title(each)] = each
    return audit(cluster)


def bound(name, gpus=0, status=None, **fields):
    made = pod(name, gpus, **{"nodeName": "n1", **fields})
    made["metadata"]["uid"] = name
    return made | {"status": status or {"phase": "Running"}}


def sharer(name, devices="GPU-a", **fields):
    return bound(name, annotations={SHARE_DEVICES: devices}, **fields)


def holder(card="GPU-a"):
    init = {"name": "read", "state": {"terminated": {"message": card}}}
    status = {"phase": "Running", "initContainerStatuses": [init]}
    return bound("holder", 1, status, labels={HOLDER: ""})


def claimed(name, device="gpu-0", users=(), pod_fields=None, **result):
    """A claim that has this device of n1, and the running pods that it is reserved for."""
    pods = [bound(each, claim=name, **pod_fields or {}) for each in users or [name]]
    address = {"request": "gpu", "driver": dra.DRIVER, "pool": "n1", "device": device}
    return [dra.allocated(dra.claim(name), [address | result], pods), *pods]


def test_an_overfilled_node():
    full = [bound("ours", 3), bound("theirs", 1, schedulerName="other")]
    assert findings(*full, bound("done", 4, {"phase": "Succeeded"})) == []
    leaving = bound("leaving", 1)
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    assert findings(*full, leaving) == ["node n1 is overfilled: nvidia.com/gpu is at 5 of 4"]


def test_a_pod_that_the_kubelet_refused():
    refused = bound("p", status={"phase": "Failed", "reason": "OutOfcpu"})
    assert findings(refused) == ["node n1 refused pod default/p: OutOfcpu"]


def test_an_overfilled_card():
    full = [holder(), sharer("a", fraction=0.1), sharer("b", fraction=0.2)]
    assert findings(*full, sharer("c", gpu_memory="700Mi")) == []
    assert findings(*full, sharer("c", gpu_memory="701Mi")) == [
        "card GPU-a of node n1 is overfilled: its shares are 1.001"
    ]


def test_a_sharer_without_its_number_of_different_cards():
    (twice,) = findings(holder(), sharer("p", "GPU-a,GPU-a", fraction=0.5, cards=2))
    assert twice.startswith("pod default/p asked for 2 different cards")
    assert findings(bound("p", fraction=0.5)) == [
        "pod default/p asked for 1 different cards and got []"
    ]


def test_a_sharer_without_a_holder_and_a_holder_without_a_sharer():
    assert findings(holder("GPU-b"), sharer("p", fraction=0.5)) == [
        "pod default/p shares card GPU-a, which has no holder",
        "holder default/holder keeps a card that nobody shares",
    ]


def test_a_limit_exceeded_however_the_pods_came_to_the_queue():
    objects = [
        *(queue("x", parent="lab"), queue("y", parent="lab")),
        *(namespace("team", {QUEUE: "x"}), bound("a", 1, namespace="team")),
        *(pod_group("g", queue="y"), bound("b", 1, group="g", queue="elsewhere")),
        *(holder(), sharer("c", fraction=0.5, queue="y")),
    ]
    assert findings(queue("lab", limit=2.5), *objects) == []
    assert findings(queue("lab", limit="2499m"), *objects) == [
        "queue lab is over its limit: nvidia.com/gpu is at 2.5 of 2.499"
    ]


def test_slices_and_replicas_count_as_parts_of_a_card():
    mixed, renamed, quarters = "nvidia.com/mig-3g.20gb", f"{GPU}.shared", {f"{GPU}.replicas": "4"}
    objects = [
        *(node("a", 7, model="A100-MIG-2g.10gb"), bound("a", 2, nodeName="a", queue="q")),
        *(
            node("b", resources={mixed: 1}),
            bound("b", nodeName="b", resources={mixed: 1}, queue="q"),
        ),
        node("c", 4, resources={renamed: 4}, labels=quarters),
        bound("c", 1, nodeName="c", resources={renamed: 2}, queue="q"),
        *(
            node("d", 4, model="A30-MIG-1g.6gb", labels=quarters),
            bound("d", 4, nodeName="d", queue="q"),
        ),
    ]
    assert findings(queue("q", limit=2.75), *objects) == []
    assert findings(queue("q", limit=2.74), *objects) == [
        "queue q is over its limit: nvidia.com/gpu is at 2.75 of 2.74"
    ]


def test_devices_count_as_cards_or_parts_and_a_shared_claim_counts_once():
    inside = {"pod_fields": {"queue": "q"}}
    gpus = [
        dra.device("whole"),
        *(dra.device(f"{n}g", {"profile": f"{n}g.20gb"}) for n in (3, 4)),
        dra.device("shared", capacity={"memory": 40, "cores": 8}, allowMultipleAllocations=True),
    ]
    objects = [
        *dra.pool("n1", gpus),
        *claimed("a", "whole", ["a1", "a2"], **inside),
        *claimed("b", "3g", **inside),
        *claimed("c", "4g", **inside),
        *claimed("d", "shared", shareID="d", consumedCapacity={"memory": 10, "cores": 4}, **inside),
        *claimed("e", "whole", adminAccess=True, **inside),
    ]
    assert findings(queue("q", limit=2.5), *objects) == []
    assert findings(queue("q", limit=2.49), *objects) == [
        "queue q is over its limit: nvidia.com/gpu is at 2.5 of 2.49"
    ]


def test_a_flavors_limit_exceeded_and_a_gang_on_two_flavors():
    def limited(gpus):
        return queue("q", flavors={"h100": {"limit": {GPU: gpus}}})

    fast = [node("fast", 4, model="H100"), bound("a", 2, nodeName="fast", queue="q", group="g")]
    assert findings(limited(2), *fast, bound("b", 1, queue="q"), bound("launcher", group="g")) == []
    assert findings(limited(1), *fast, bound("b", 1, queue="q", group="g")) == [
        "queue q is over its limit for h100: nvidia.com/gpu is at 2 of 1",
        "gang default/g must be on one flavor, and is on 2",
    ]


def test_a_device_given_twice():
    first = [*dra.gpu_pool("n1", 2), *claimed("a")]
    assert findings(*first, *claimed("b", "gpu-1")) == []
    assert findings(*first, *claimed("b")) == ["device gpu.nvidia.com/n1/gpu-0 is given 2 times"]


def test_an_overdrawn_capacity():
    def share(name, memory):
        return claimed(name, shareID=name, consumedCapacity={"memory": memory})

    card = dra.gpu_pool("n1", 1, capacity={"memory": 40}, allowMultipleAllocations=True)
    assert findings(*card, *share("a", 30), *share("b", 10)) == []
    assert findings(*card, *share("a", 30), *share("b", 11)) == [
        "device gpu.nvidia.com/n1/gpu-0 is overdrawn: memory is at 41 of 40"
    ]


def test_an_overdrawn_counter_of_the_latest_generation():
    def card(cores, generation):
        parts = [dra.device(name, consumes={"card": {"cores": 4}}) for name in "xy"]
        return dra.pool("n1", parts, counters={"card": {"cores": cores}}, generation=generation)

    both = [*card(7, generation=2), *claimed("a", "x"), *claimed("b", "y")]
    assert findings(*both, *card(8, generation=3)) == []
    assert findings(*both, *card(8, generation=1)) == [
        "counter set gpu.nvidia.com/n1/card is overdrawn: cores is at 8 of 7"
    ]


def test_a_pod_that_is_bound_without_its_devices():
    claim, user = claimed("a", pod_fields={"nodeName": "n2"})
    claim["status"]["allocation"]["nodeSelector"] = dra.only_on("n1")
    others = bound("guest", claim="a"), bound("early", claim="b"), bound("unmade", template="t")
    assert findings(node("n2"), *dra.gpu_pool("n1", 1), claim, dra.claim("b"), user, *others) == [
        "pod default/a is bound, but claim a is allocated for other nodes",
        "pod default/a is bound, but device gpu.nvidia.com/n1/gpu-0 is out of the node's reach",
        "pod default/guest is bound, but claim a is not reserved for it",
        "pod default/early is bound, but claim b is not allocated",
        "pod default/unmade is bound, but claim <devices> is not allocated",
    ]


def test_a_reservation_that_outlived_its_plan():
    def waiting(reason):
        why = {"type": "PodScheduled", "status": "False", "reason": reason}
        status = {"phase": "Pending", "conditions": [why]}
        return claimed("a", pod_fields={"nodeName": "", "status": status})

    assert findings(*waiting("WaitingForCard")) == []
    assert findings(*waiting("BindRefused")) == [
        "pod default/a has no place, but has claim a reserved"
    ]


def test_a_partial_gang():
    def member(name, phase):
        return bound(name, status={"phase": phase}, group="g", min_member=2)

    partial = ["gang default/g is partial: 1 of at least 2 members are bound"]
    assert findings(member("a", "Running"), member("b", "Succeeded")) == []
    assert findings(member("a", "Running"), member("b", "Failed")) == partial
    assert findings(pod_group("g", minMember=2), bound("a", group="g")) == partial


RACKS = [node(name, labels={RACK: name[0]}) for name in ("a1", "a2", "b1")]


def placed(where, rank, subgroup="", **annotations):
    labels = {RANK: rank, SUBGROUP: subgroup}
    member = bound(f"{subgroup}{rank}", group="g", labels=labels, annotations=annotations)
    member["spec"]["nodeName"] = where
    return member


def test_a_gang_outside_its_required_domain():
    def on(*nodes):
        members = (placed(name, n, **{TOPOLOGY_REQUIRED: RACK}) for n, name in enumerate(nodes))
        return [*RACKS, *members]

    assert findings(*on("a1", "a2")) == []
    assert findings(*on("a1", "b1")) == [f"gang default/g must be in one {RACK}, and is in 2"]
    assert findings(*on("n1")) == [f"gang default/g is on a node that has no {RACK}"]
    assert findings(*on("a1", "b1"), pod_group("g", topology={"preferred": RACK})) == []


def test_a_subgroup_or_a_segment_outside_its_required_domain():
    rule = {"required": RACK}
    parts = [
        {"name": "top", "topology": rule},
        *({"name": name, "parent": "top"} for name in ("x", "y")),
        {"name": "cut", "segments": {"size": 2, "topology": rule}},
    ]
    sound = [*RACKS, pod_group("g", subGroups=parts), placed("a1", 0, "x"), placed("b1", 1, "cut")]
    assert findings(*sound, placed("a2", 0, "y"), placed("a1", 2, "cut")) == []
    assert findings(*sound, placed("b1", 0, "y"), placed("a1", 0, "cut")) == [
        f"subgroup top of gang default/g must be in one {RACK}, and is in 2",
        f"segment 0 of subgroup cut of gang default/g must be in one {RACK}, and is in 2",
    ]
    cut = {SEGMENT_SIZE: 2, SEGMENT_REQUIRED: RACK}
    assert findings(*RACKS, placed("a1", 2, **cut), placed("b1", 3, **cut)) == [
        f"segment 1 of gang default/g must be in one {RACK}, and is in 2"
    ]


def test_an_eviction_without_its_record():
    def record(uid):
        meta = {"name": "r", "namespace": "default"}
        return {"kind": "EvictionRecord", "metadata": meta, "spec": {"pods": [{"uid": uid}]}}

    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim = bound("victim", status={"phase": "Running", "conditions": [mark]})
    victim["metadata"]["uid"] = "its-own"
    assert findings(victim, record("its-own")) == []
    assert findings(victim, record("a-namesake")) == [
        "pod default/victim is being evicted, and no EvictionRecord says why"
    ]


def test_a_nomination_that_outlived_its_plan():
    def nominated(reason):
        why = {"type": "PodScheduled", "status": "False", "reason": reason}
        status = {"phase": "Pending", "nominatedNodeName": "n1", "conditions": [why]}
        return pod("p") | {"status": status}

    assert findings(nominated("WaitingForRoom")) == []
    assert findings(nominated("Unschedulable")) == [
        "pod default/p is nominated to node n1, but waits for no victim"
    ]


def test_a_share_in_kais_keys_counts_unless_the_pod_has_musters():
    def kai(name, key, value, **fields):
        return bound(name, annotations={SHARE_DEVICES: "GPU-a", key: value}, **fields)

    half = [holder(), kai("a", "gpu-fraction", "0.4"), kai("b", "gpu-memory", "900", fraction=0.1)]
    assert findings(*half, kai("c", "gpu-memory", "500")) == []
    assert findings(*half, kai("c", "gpu-memory", "501")) == [
        "card GPU-a of node n1 is overfilled: its shares are 1.001"
    ]
