"""Muster admits, the real Job controller makes the pods, and the real kube-scheduler binds them."""

from contextlib import closing
from pathlib import Path

import pytest
import yaml
from scene import BOUND
from workloads import documents

from muster.objects import pods as facts
from muster.objects.manifests import gang, job, node, pod, queue
from muster.objects.names import GPU, QUEUE
from muster.sandbox.api import Api, ApiError
from muster.sandbox.definitions import definition
from muster.sandbox.polling import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "admission"
ADMISSION = "muster.sh/admission"
ELSEWHERE = {"schedulerName": "default-scheduler"}
NO_PODS = {}


@pytest.fixture(scope="module")
def kube_scheduler(plane):
    with plane.start_kube_scheduler():
        yield


@pytest.fixture
def cluster(cluster, kube_scheduler):
    return cluster


def queued(name, pods, in_queue="team", annotations=None, member=ELSEWHERE, **spec):
    manifest = job(pod(name, 1, **member), pods, suspend=True, **spec)
    manifest["metadata"] |= {"labels": {QUEUE: in_queue}, "annotations": annotations}
    return manifest


def expect_states(cluster, kind="Job", **wanted):
    __tracebackhide__ = True

    def read():
        return {name: facts.labels(cluster.api.get(kind, name)).get(ADMISSION) for name in wanted}

    cluster.eventually(read, wanted)


def expect_reason(cluster, name, reason):
    __tracebackhide__ = True

    def read():
        return facts.annotations(cluster.api.get("Job", name)).get("muster.sh/reason", "")

    cluster.eventually(lambda: read()[: len(reason)], reason)


def template_of(api, name):
    return api.get("Job", name)["spec"]["template"]["spec"]


def test_jobs_wait_without_pods_and_take_the_quota_that_finished_pods_return(cluster, api):
    cluster.run_controllers("job")
    cluster.add(node("n1", 8), queue("vision", limit=3))
    cluster.add(yaml.safe_load((EXAMPLES / "job.yaml").read_text()))
    cluster.expect(queued={BOUND: 3})
    assert api.get("Job", "queued")["spec"]["parallelism"] == 3

    native = queued("own", 2, "vision", member={})
    cluster.add(native, queued("lost", 1, "visoin"))
    expect_reason(cluster, "own", "OverLimit: ")
    expect_reason(cluster, "lost", 'QueueNotFound: queue "visoin" not found; did you mean "vision"')
    cluster.expect(own=NO_PODS, lost=NO_PODS)
    cluster.expect_restart_to_change_nothing()

    # One of its four pods is yet to come, and keeps its room.
    cluster.finish("queued")
    cluster.expect(queued={"Succeeded": 3, BOUND: 1}, own={BOUND: 2})
    cluster.expect_usage("vision", GPU, 3)
    assert cluster.muster.metric("muster_api_requests_total", purpose="admit") == 1
    assert cluster.muster.metric("muster_binds_total") == 2


def test_an_evicted_job_is_restored_and_admitted_onto_another_flavor(cluster, api, high):
    spot = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
    cluster.configure(
        flavors={
            "a100": {"nodeSelector": {"card": "a100"}, "tolerations": [spot]},
            "h100": {"nodeSelector": {"card": "h100"}},
        }
    )
    cluster.run_controllers("job")
    cluster.add(node("old", 2, labels={"card": "a100"}), queue("team"))
    api.patch("Node", "old", {"spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}]}})
    cluster.add(queued("train", 2, backoffLimit=0))
    cluster.expect(train={BOUND: 2})
    given = template_of(api, "train")
    assert (given["nodeSelector"], given["tolerations"]) == ({"card": "a100"}, [spot])

    cluster.add(queued("urgent", 2, member=ELSEWHERE | high))
    cluster.expect(urgent={BOUND: 2}, train=NO_PODS)
    expect_states(cluster, train="Queued")
    assert {"nodeSelector", "tolerations"} & template_of(api, "train").keys() == set()
    assert cluster.evictions() == {("Priority", "Job/urgent (admission)"): 2}

    cluster.restart()
    cluster.add(node("new", 2, labels={"card": "h100"}))
    cluster.expect(train={BOUND: 2})
    assert cluster.nodes_of("train") == ["new", "new"]
    assert template_of(api, "train")["nodeSelector"] == {"card": "h100"}

    api.patch("Job", "urgent", {"spec": {"suspend": True}})
    cluster.finish("train")
    cluster.eventually(lambda: api.get("Job", "train")["status"].get("succeeded"), 2)
    cluster.expect_usage("team", GPU, 0)
    expect_states(cluster, urgent="Paused")
    cluster.expect(urgent=NO_PODS)


def test_a_job_whose_pods_never_run_backs_off_and_is_then_paused(cluster):
    cluster.configure(admission={"readyTimeout": "1s", "backoff": "500ms", "retryLimit": 1})
    cluster.run_controllers("job")
    cluster.add(node("n1", 2), queue("team"))
    cluster.add(queued("stuck", 2, member={"schedulerName": "absent"}))
    expect_reason(cluster, "stuck", "Paused: its pods were not ready for 1s")
    cluster.expect(stuck=NO_PODS)
    cluster.eventually(lambda: len(cluster.events("BackingOff")), 1)


def test_a_gated_group_passes_whole_and_keeps_to_its_rack(cluster):
    racks = {"n1": "r1", "n2": "r2", "n3": "r2"}
    nodes = [node(name, 2, labels={"rack": rack}) for name, rack in racks.items()]
    gated = {"queue": "team", "schedulingGates": [{"name": ADMISSION}], **ELSEWHERE}
    rule = {"muster.sh/topology-required": "rack"}
    cluster.add(nodes, queue("team", limit=3), gang("group", 3, 1, annotations=rule, **gated))
    cluster.expect(group=BOUND)
    assert "n1" not in cluster.nodes_of("group")

    cluster.add(pod("next", 1, **gated))
    cluster.expect(next="SchedulingGated")
    cluster.eventually(lambda: cluster.message("next").startswith("OverLimit: "), True)
    cluster.finish("group")
    cluster.expect(next=BOUND)
    assert cluster.muster.metric("muster_binds_total") == 0


def test_only_a_checks_own_account_approves_and_then_nodes_are_asked_for(cluster, plane, api):
    def answer(client, check):
        try:
            client.patch("Job", "big", {"metadata": {"annotations": check}})
        except ApiError as error:
            return error.message

    version, request = "autoscaling.x-k8s.io/v1", "ProvisioningRequest"
    cluster.define(definition(version, request))
    cluster.upgrade(
        {"config": {"admission": {"provisioning": {"className": "atomic.example.com"}}}}
    )
    cluster.run_controllers("job")
    plane.kubectl("apply", "--filename", EXAMPLES / "check.yaml")
    cluster.add(queued("big", 2, "funded", {"check.muster.sh/scan": "Ready"}))
    expect_states(cluster, big="Reserved")

    with closing(Api(plane.server, plane.authority, plane.token_for("budget", "default"))) as own:
        assert "takes the verb approve" in answer(own, {"check.muster.sh/scan": "Ready"})
        assert "only Muster may" in answer(own, {"muster.sh/booking": None})
        assert answer(own, {"check.muster.sh/budget": "Ready"}) is None
    assert api.list(request) == []
    assert answer(api, {"check.muster.sh/scan": "Ready"}) is None

    (asked,) = cluster.until(lambda: api.list(request), "a request for nodes")
    (pod_set,) = asked["spec"]["podSets"]
    template = api.get("PodTemplate", pod_set["podTemplateRef"]["name"])["template"]
    assert (pod_set["count"], template["spec"]["containers"][0]["resources"]["limits"]) == (
        2,
        {GPU: "1"},
    )
    cluster.expect(big=NO_PODS)
    cluster.add(node("bought", 2))
    status = {"conditions": [{"type": "Provisioned", "status": "True"}]}
    api.patch(request, asked["metadata"]["name"], {"status": status}, subresource="status")
    cluster.expect(big={BOUND: 2})
    consumed = {
        facts.annotations(each)["autoscaling.x-k8s.io/consume-provisioning-request"]
        for each in cluster.pods("big")
    }
    assert consumed == {asked["metadata"]["name"]}

    cluster.finish("big")
    wait_for(lambda: not api.list(request), "the request to go")
    plane.kubectl("delete", "--filename", EXAMPLES / "check.yaml")


def test_other_projects_kinds_are_admitted_in_turn(cluster, operators, api):
    sizes = {"pytorchjob": ("PyTorchJob", 4), "jobset": ("JobSet", 5), "rayjob": ("RayJob", 3)}
    cluster.add(queue("team", state="Hold"))
    for name in sizes:
        *_, manifest = documents(name, name, labels={QUEUE: "team"})
        _address_elsewhere(manifest)
        spec = manifest["spec"]
        (spec.setdefault("runPolicy", {}) if name == "pytorchjob" else spec)["suspend"] = True
        cluster.add(node(f"for-{name}", 4, labels={"pool": name}))
        operators.submit(manifest)
    for name, (kind, _) in sizes.items():
        expect_states(cluster, kind, **{name: "Queued"})
    cluster.expect(dict.fromkeys(sizes, NO_PODS))

    api.patch("Queue", "team", {"spec": {"state": "Open"}})
    cluster.expect({name: {BOUND: pods} for name, (_, pods) in sizes.items()})
    cluster.expect_usage("team", GPU, 10)


def _address_elsewhere(value):
    if isinstance(value, dict):
        if value.pop("schedulerName", None):
            value.pop("nodeSelector", None)
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        _address_elsewhere(each)
