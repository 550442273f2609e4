"""What the chart lets Muster and its users do, and how Muster fares with less."""

import json
from pathlib import Path

import pytest

from muster import _native
from muster.config import parse_settings
from muster.config.systems import SCHEDULER_NAMES
from muster.objects.manifests import job, node, pod, priority_class, queue
from muster.objects.names import QUEUE
from muster.objects.pods import node_of, waiting_reason
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.polling import wait_for


def may(api, user, verb, resource, namespace="default", name=""):
    resource, _, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = {
        "user": user,
        "resourceAttributes": {**attributes, "namespace": namespace, "name": name},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return json.loads(api.request("POST", path, {"spec": review}))["status"]["allowed"]


@pytest.mark.parametrize(
    ("allowed", "request_"),
    [
        (True, ("create", "pods", NAMESPACE)),
        (False, ("create", "pods")),
        (True, ("create", "pods/binding")),
        (True, ("patch", "pods")),
        (False, ("update", "pods")),
        (False, ("create", "pods/exec", NAMESPACE)),
        (False, ("patch", "nodes", "")),
        (False, ("get", "secrets", NAMESPACE)),
        (True, ("watch", "configmaps", NAMESPACE, "muster")),
        (False, ("list", "configmaps", NAMESPACE)),
        (True, ("update", "leases.coordination.k8s.io", NAMESPACE, "muster")),
        (False, ("create", "leases.coordination.k8s.io", NAMESPACE, "other")),
        (True, ("patch", "queues.muster.sh/status", "")),
        (False, ("patch", "queues.muster.sh", "")),
        (True, ("watch", "jobs.batch")),
        (True, ("patch", "jobs.batch")),
        (False, ("delete", "jobs.batch")),
        (False, ("patch", "deployments.apps")),
        (False, ("list", "queues.scheduling.run.ai", "")),
        (False, ("patch", "podgroups.scheduling.volcano.sh/status")),
        (False, ("delete", "poddisruptionbudgets.policy")),
        (True, ("patch", "persistentvolumeclaims")),
        (False, ("delete", "persistentvolumeclaims")),
        (False, ("create", "persistentvolumes", "")),
        (False, ("patch", "storageclasses.storage.k8s.io", "")),
        (True, ("watch", "noderesourcetopologies.topology.node.k8s.io", "")),
        (False, ("patch", "noderesourcetopologies.topology.node.k8s.io", "")),
        (True, ("watch", "devicetaintrules.resource.k8s.io", "")),
        (False, ("patch", "resourceslices.resource.k8s.io", "")),
        (True, ("patch", "resourceclaims.resource.k8s.io/status")),
        (True, ("update", "resourceclaims.resource.k8s.io/binding")),
        (False, ("delete", "resourceclaims.resource.k8s.io")),
        (True, ("create", "evictionrecords.muster.sh")),
        (False, ("patch", "evictionrecords.muster.sh")),
        (False, ("patch", "usagerecords.muster.sh", "", "history")),
        (False, ("create", "podtemplates")),
    ],
)
def test_the_service_account_has_no_more_rights_than_it_needs(plane, allowed, request_):
    assert may(plane.api, f"system:serviceaccount:{NAMESPACE}:muster", *request_) == allowed


OWNERS = [
    {"apiVersion": "example.com/v1", "kind": "Run", "plural": "runs", "suspend": "spec.paused"},
    {"apiVersion": "example.com/v1", "kind": "Walk", "plural": "walks"},
]


def sources_for(config):
    engine = _native.Engine(NAMESPACE, "test")
    engine.configure(parse_settings(json.dumps(config)).to_json())
    return {path for _, path, _, _ in engine.sources()}


def test_namespace_users_write_pod_groups_and_only_read_records(plane):
    api = plane.api
    with plane.start_controller_manager(["clusterrole-aggregation"]) as controller:
        for role in ("view", "edit"):
            plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
        controller.wait_for(
            lambda: all(
                may(api, "edit", verb, "podgroups.muster.sh") for verb in ("list", "create")
            ),
            "the roles to be aggregated",
        )
    wait_for(lambda: may(api, "view", "list", "gangrecords.muster.sh"), "view to be granted")
    assert not may(api, "view", "create", "podgroups.muster.sh")
    assert not may(api, "edit", "patch", "podgroups.muster.sh/status")
    for records in ("gangrecords.muster.sh", "evictionrecords.muster.sh"):
        assert may(api, "view", "get", records)
        assert may(api, "edit", "list", records)
        assert not may(api, "view", "list", records, "elsewhere")
        assert not any(may(api, "edit", verb, records) for verb in ("create", "patch", "delete"))
    assert not may(api, "edit", "create", "queues.muster.sh", "")


FEATURES = ("admission", "shares", "volumes", "devices", "operators", "dialects")
LEAN = {
    "features": dict.fromkeys(FEATURES, False),
    "config": {"evictions": {"suspend": False}, "usage": {"enabled": False}},
    "queries": {"enabled": False},
    "webhook": {"enabled": False},
}


def rights(objects):
    """Each as (verb, resource, group). One in Muster's namespace alone has a verb with a dot."""
    return {
        (verb + mark, resource, group)
        for kind, mark in (("ClusterRole", ""), ("Role", "."))
        for rule in objects[kind, "muster"]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def spelt(text):
    """The pairs of verb and resource in `get list: a b; patch: c`."""
    parts = (part.split(":") for part in text.split(";"))
    return {(verb, it) for verbs, names in parts for verb in verbs.split() for it in names.split()}


def writes(found):
    return {(verb, it) for verb, it, _ in found if verb.rstrip(".") not in ("get", "list", "watch")}


def merged(base, more):
    if not isinstance(more, dict):
        return more
    return base | {key: merged(base.get(key, {}), value) for key, value in more.items()}


CORE = """create: pods/binding events gangrecords evictionrecords;
    delete: pods gangrecords evictionrecords; create. update.: leases; patch.: configmaps;
    patch: pods/status queues/status podgroups/status reservations/status gangrecords"""
ADMISSION = {"features": {"admission": True}}
DIALECTS = {"features": {"dialects": True}}
ADMITTING = "patch: jobs jobs/status pods"
KUBEFLOW = "pytorchjobs tfjobs xgboostjobs jaxjobs paddlejobs mpijobs"
WRITES = [
    ({"config": {"evictions": {"suspend": True}, "owners": OWNERS}}, "patch: jobs runs"),
    (
        {"features": {"operators": True}, "config": {"evictions": {"suspend": True}}},
        f"patch: jobs jobsets trainjobs rayclusters rayjobs {KUBEFLOW}",
    ),
    (
        ADMISSION | {"config": {"flavors": {"a": {"provisioning": {"className": "a"}}, "b": None}}},
        f"{ADMITTING}; create patch: podtemplates; create patch delete: provisioningrequests",
    ),
    ({"features": {"volumes": True}}, "patch: persistentvolumes persistentvolumeclaims"),
    (
        {"features": {"devices": True}},
        "update patch: resourceclaims resourceclaims/binding; patch: resourceclaims/status",
    ),
    (
        {"features": {"shares": True}, "config": {"fairShare": {"strength": "0.5"}}},
        "create.: pods; create patch: usagerecords",
    ),
    ({"config": {"usage": {"enabled": True}}}, "create update deletecollection: usagedays"),
    ({"config": {"overcommit": {"enabled": True}}}, "patch: nodes/status"),
    (DIALECTS | {"config": {"takeOver": ["volcano"]}}, "patch: podgroups"),
    (
        ADMISSION | {"config": {"takeOver": ["kueue"]}},
        f"{ADMITTING} clusterqueues/status localqueues/status",
    ),
]


def test_each_right_to_write_comes_with_its_feature(render):
    lean = writes(rights(render(json.dumps(LEAN))))
    assert lean == spelt(CORE)
    for values, more in WRITES:
        granted = writes(rights(render(json.dumps(merged(LEAN, values)))))
        assert granted - lean == spelt(more), values
    with pytest.raises(SandboxError, match=r"set features\.admission to true"):
        render(json.dumps(merged(LEAN, {"config": {"takeOver": ["kueue"]}})))


@pytest.mark.parametrize("systems", [[], [*SCHEDULER_NAMES, "kueue"]])
def test_muster_may_watch_just_the_kinds_that_it_reads_and_patch_no_other(render, systems):
    config = {"takeOver": systems, "owners": OWNERS}
    granted = rights(render(json.dumps({"config": config, "webhook": {"enabled": False}})))
    paths = (path.split("/") for path in sources_for(config))
    read = {(parts[-1], parts[2] if parts[1] == "apis" else "") for parts in paths}
    for wanted, more in (("watch", set()), ("list", {("usagedays", "muster.sh")})):
        assert {(it, group) for verb, it, group in granted if verb == wanted} == read | more
    patched = {(it.split("/")[0], group) for verb, it, group in granted if verb == "patch"}
    assert patched <= read


def test_the_chart_suspends_the_kinds_that_the_engine_does(render):
    table = json.loads((Path(__file__).parents[2] / "rust/kube/src/owners/kinds.json").read_text())
    wanted = {(it["plural"], it["apiVersion"].split("/")[0]) for it in table if "suspend" in it}
    hooks = render()["MutatingWebhookConfiguration", "muster"]["webhooks"]
    (rules,) = [hook["rules"] for hook in hooks if hook["name"] == "queue.jobs.muster.sh"]
    assert {(it, rule["apiGroups"][0]) for rule in rules for it in rule["resources"]} == wanted


def test_with_the_fewest_rights_muster_schedules_and_says_what_it_lacks(
    plane, api, kubelet, start_muster
):
    def says(kind, name, words):
        def told():
            found = api.get(kind, name)
            return str(found["metadata"].get("annotations")) + str(waiting_reason(found))

        muster.process.wait_for(lambda: words in told(), f"{name} to say {words}")

    waiting = job(pod("queued", schedulerName="other"), suspend=True)
    waiting["metadata"]["labels"] = {QUEUE: "team"}
    account = f"system:serviceaccount:{NAMESPACE}:muster"
    try:
        plane.install_chart(LEAN)
        wait_for(lambda: not may(api, account, "patch", "pods"), "the rights to go")
        api.create_all([node("n", 2), queue("team"), priority_class("lean", 9), pod("low", 2)])
        muster = start_muster("--no-queries").wait_until_ready()
        muster.process.wait_for(lambda: node_of(api.get("Pod", "low")), "a bind")
        api.create(pod("high", 1, priorityClassName="lean"))
        muster.process.wait_for(lambda: node_of(api.get("Pod", "high")), "a preemption")
        assert not muster.metric("muster_api_requests_total", code="403")

        api.create_all([pod("share", fraction=0.5), waiting])
        says("Pod", "share", 'cannot create resource "pods"')
        muster.process.wait_for(
            lambda: 'patch resource \\"jobs' in muster.process.log(), "a log line"
        )
        api.patch("ConfigMap", "muster", {"data": {"config.yaml": "by: hand"}}, NAMESPACE)
    finally:
        api.delete("PriorityClass", "lean")
        plane.install_chart()
    # An upgrade also overwrites what was edited by hand.
    assert api.get("ConfigMap", "muster", NAMESPACE)["data"] == {"config.yaml": "{}\n"}
