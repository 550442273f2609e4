"""The stand-in kubelet catches what a faulty scheduler does. Here the test is that scheduler."""

from contextlib import closing
from fractions import Fraction

import pytest

from muster.objects import pods as facts
from muster.objects.amounts import quantity, requested
from muster.objects.manifests import container, node, pod
from muster.objects.names import GPU, HOLDER, SHARE_DEVICES
from muster.sandbox import device_manifests as dra
from muster.sandbox.api import Api
from muster.sandbox.kubelet import card_uuid
from muster.sandbox.numa import Numa
from muster.sandbox.polling import wait_for

PORT = {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}


@pytest.fixture
def run(plane, api, kubelet):
    """Bind a new pod to n1, and return "Running" or the reason for which it was refused."""

    def outcome(name):
        status = api.get("Pod", name)["status"]
        return status["phase"] != "Pending" and status.get("reason", status["phase"])

    def run(name, gpus=0, *, card=None, before_binding=lambda _: None, **fields):
        before_binding(api.create(pod(name, gpus, **fields)))
        metadata = {"name": name, "annotations": {SHARE_DEVICES: card} if card else {}}
        binding = {"metadata": metadata, "target": {"name": "n1"}}
        scheduler.request("POST", api.path("Pod", name) + "/binding", binding)
        return wait_for(lambda: outcome(name), f"the kubelet to take pod {name}")

    # Only Muster's account may name a pod's cards.
    with closing(Api(plane.server, plane.authority, plane.token_for())) as scheduler:
        yield run


@pytest.mark.parametrize(
    ("text", "value"),
    [("1500m", Fraction(3, 2)), ("1Gi", 2**30), ("5E", 5 * 10**18), ("1e3", 1000), ("2k", 2000)],
)
def test_quantities_are_exact(text, value):
    assert quantity(text) == value


def test_an_exponent_is_cut_to_32_bits_as_the_api_server_does(api):
    for power, value in ((2**32, 8), (2**32 + 1, 80), (-(2**63), 8), ("0" * 20 + "1", 80)):
        stored = api.create(pod(f"p{power}", cpu=f"8e{power}"))["spec"]["containers"][0]
        assert quantity(f"8e{power}") == quantity(stored["resources"]["requests"]["cpu"]) == value
    with pytest.raises(ValueError, match="not a quantity"):
        quantity(f"8e{2**63}")


def test_a_pods_request_is_its_largest_stage_plus_overhead():
    def cpus(*init, **spec):
        manifest = pod("p", cpu=3, initContainers=list(init))
        manifest["spec"] |= spec
        return requested(manifest)["cpu"]

    sidecar, setup = container("a", cpu=2, restartPolicy="Always"), container("b", cpu=6)
    assert cpus(sidecar) == 5
    assert cpus(sidecar, setup) == 8
    assert cpus(setup, sidecar) == 6
    assert cpus(overhead={"cpu": "1"}, resources={"requests": {"cpu": "10"}}) == 11


def test_a_deleted_pod_can_keep_its_room_for_its_grace_period(api, kubelet, run):
    api.create(node("n1", 1))
    kubelet.use_grace_periods()
    assert run("saving", 1, terminationGracePeriodSeconds=600) == "Running"
    assert run("brief", terminationGracePeriodSeconds=1) == "Running"
    for name in ("saving", "brief"):
        api.delete("Pod", name)
    wait_for(lambda: not api.find("Pod", "brief"), "the shorter grace period to end")
    assert run("early", 1) == "OutOfnvidia.com/gpu"
    kubelet.finish("saving")
    wait_for(lambda: not api.find("Pod", "saving"), "the pod to go once it has ended")


def test_a_pod_that_does_not_fit_is_failed(api, kubelet, run):
    api.create(node("n1", 2, cpu=4, pods=3))
    assert run("first", 2, cpu=3) == "Running"
    assert run("gpu", 1) == "OutOfnvidia.com/gpu"
    assert run("cpu", cpu="1001m") == "OutOfcpu"
    assert run("elsewhere", nodeSelector={"disk": "ssd"}) == "NodeAffinity"
    assert run("port", **PORT) == "Running"
    assert run("clash", **PORT) == "NodePorts"
    assert run("exact", cpu=1) == "Running"
    assert run("fourth") == "OutOfpods"
    assert len(kubelet.faults) == 5


def test_room_is_free_once_a_pod_has_ended_and_not_while_it_terminates(api, kubelet, run):
    api.create(node("n1", 1))
    assert run("slow", 1) == "Running"
    kubelet.freeze("slow")
    api.delete("Pod", "slow")
    assert run("early", 1) == "OutOfnvidia.com/gpu"
    kubelet.thaw("slow")
    assert api.find("Pod", "slow") is None
    assert run("next", 1) == "Running"
    kubelet.finish("next")
    assert run("last", 1) == "Running"


def test_a_pod_that_fits_the_node_but_no_zone_is_failed_until_a_zone_is_freed(api, kubelet, run):
    api.create(node("n1", 8))
    kubelet.align("n1", Numa([{GPU: 4}, {GPU: 4}]))
    assert [run("first", 3), run("second", 3)] == ["Running"] * 2
    assert run("split", 2) == "TopologyAffinityError"
    kubelet.finish("second")
    assert run("whole", 4) == "Running"
    assert kubelet.faults == ["node n1 refused pod default/split: TopologyAffinityError"]


def test_a_card_that_is_shared_without_a_holder_is_a_fault(api, kubelet, run):
    card = card_uuid("n1", 1)
    share = {"fraction": 0.25, "card": card}
    api.create(node("n1", 2))
    run("whole", 1)
    run("holder", 1, labels={HOLDER: ""}, initContainers=[container("read", 1)])
    assert facts.held_card(api.get("Pod", "holder")) == card
    run("sharer", **share)
    assert kubelet.faults == []

    kubelet.finish("holder", exit_code=1)
    run("late", **share)
    run("intruder", 1)
    assert kubelet.faults == [
        f"pod default/late was bound to card {card}, which no running holder keeps",
        f"pod default/intruder was given card {card}, which still has sharers",
    ]


def test_a_pod_is_failed_unless_its_claims_devices_are_its_own_and_in_reach(api, kubelet, run):
    def claiming(name, pool=None, is_reserved=True):
        def allocate(user):
            result = {"request": "gpu", "driver": dra.DRIVER, "pool": pool, "device": "gpu-0"}
            status = dra.allocated({}, [result], [user] if is_reserved else [])
            api.patch("ResourceClaim", name, status if pool else {}, subresource="status")

        api.create(dra.claim(name))
        return run(name, claim=name, before_binding=allocate)

    api.create_all([node("n1"), *dra.gpu_pool("n1", 1), *dra.gpu_pool("n2", 1)])
    assert claiming("unmet") == "FailedPrepareDynamicResources"
    claiming("unreserved", "n1", is_reserved=False)
    claiming("far", "n2")
    assert claiming("first", "n1") == "Running"
    claiming("second", "n1")
    kubelet.finish("first")
    assert claiming("third", "n1") == "Running"
    assert [fault.rpartition(": ")[2] for fault in kubelet.faults] == [
        "claim unmet is not allocated",
        "claim unreserved is not reserved for it",
        "device gpu.nvidia.com/n2/gpu-0 is out of the node's reach",
        "device gpu.nvidia.com/n1/gpu-0 is given 2 times",
    ]


def test_the_api_server_keeps_the_fields_that_are_behind_feature_gates(api):
    gated = {"taints": [{"key": "a", "effect": "NoSchedule"}], "allowMultipleAllocations": True}
    part = dra.device("part", consumes={"card": {"cores": 1}}, **gated)
    (sent,) = dra.pool("n1", [part], counters={"card": {"cores": 7}})
    kept = api.create(sent)["spec"]
    assert (kept.keys(), kept["devices"][0].keys()) == (sent["spec"].keys(), part.keys())


def test_a_pod_is_failed_at_its_deadline_and_no_other_is(api, kubelet, run):
    api.create(node("n1"))
    run("ample", activeDeadlineSeconds=3600)
    run("brief", activeDeadlineSeconds=1)
    wait_for(lambda: facts.has_ended(api.get("Pod", "brief")), "the deadline to pass")
    assert api.get("Pod", "brief")["status"]["reason"] == "DeadlineExceeded"
    assert facts.condition(api.get("Pod", "ample"), "Ready")["status"] == "True"
