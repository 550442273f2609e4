"""The stand-in kubelet catches what a faulty scheduler does. Here the test is that scheduler."""

from fractions import Fraction

import pytest

from muster.sandbox import pods as facts
from muster.sandbox.amounts import quantity, requested
from muster.sandbox.kubelet import card_uuid
from muster.sandbox.manifests import GPU, HOLDER, SHARE_DEVICES, container, node, pod
from muster.sandbox.numa import Numa
from muster.sandbox.polling import wait_for

PORT = {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}


@pytest.fixture
def run(api, kubelet):
    """Put a pod on n1, and return "Running" or the reason for which it was refused."""

    def outcome(name):
        status = api.get("Pod", name)["status"]
        return status["phase"] != "Pending" and status.get("reason", status["phase"])

    def run(name, gpus=0, **fields):
        api.create(pod(name, gpus, nodeName="n1", **fields))
        return wait_for(lambda: outcome(name), f"the kubelet to take pod {name}")

    return run


@pytest.mark.parametrize(
    ("text", "value"),
    [("1500m", Fraction(3, 2)), ("1Gi", 2**30), ("5E", 5 * 10**18), ("1e3", 1000), ("2k", 2000)],
)
def test_quantities_are_exact(text, value):
    assert quantity(text) == value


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
    share = {"fraction": 0.25, "annotations": {SHARE_DEVICES: card}}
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


def test_a_pod_is_failed_at_its_deadline_and_no_other_is(api, kubelet, run):
    api.create(node("n1"))
    run("ample", activeDeadlineSeconds=3600)
    run("brief", activeDeadlineSeconds=1)
    wait_for(lambda: facts.has_ended(api.get("Pod", "brief")), "the deadline to pass")
    assert api.get("Pod", "brief")["status"]["reason"] == "DeadlineExceeded"
    assert facts.condition(api.get("Pod", "ample"), "Ready")["status"] == "True"
