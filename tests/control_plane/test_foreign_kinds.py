"""Whatever becomes of other projects' kinds, and of the settings that name them, pods are bound."""

import json
import threading

import pytest
from observing import logged, wait_for_bind, wait_for_log, wait_for_state

from muster.objects.manifests import node, pod
from muster.objects.pods import node_of
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.faulty_proxy import answer, held_until
from muster.sandbox.polling import wait_for

CRD = "CustomResourceDefinition"
FLINK = "flinkdeployments.flink.apache.org"
POD_LISTS = r"^GET /api/v1/pods\?limit"


@pytest.fixture
def define(api):
    """Installs a kind until the test ends."""
    names = []

    def define(name, version, kind):
        plural, _, group = name.partition(".")
        schema = {"openAPIV3Schema": {"type": "object"}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        names.append(name)
        api.create({"kind": CRD, "metadata": {"name": name}, "spec": spec})

    yield define
    for name in names:
        if api.find(CRD, name):
            api.delete(CRD, name)
    wait_for(lambda: not any(api.find(CRD, name) for name in names), "the CRDs to go")


def test_no_foreign_kind_holds_up_scheduling(api, start_muster, proxy, proxied, define):
    def bind(name):
        api.create(pod(name, 1))
        wait_for_bind(muster, api, name)

    never = threading.Event()
    proxy.on("/replicasets", held_until(never))
    proxy.on("/statefulsets", broken := answer(500, '{"message": "conversion webhook failed"}'))
    api.create(node("n", 8))
    muster = start_muster(kubeconfig=proxied)
    muster.process.wait_for(lambda: proxy.seen("/replicasets"), "the lists to begin")
    assert not proxy.seen("flink")
    define(FLINK, "v1beta1", "FlinkDeployment")
    bind("first")
    assert muster.get("/readyz") == (200, "leading\n")
    assert "replicasets" in wait_for_log(muster, "doing without")["kinds"]
    (line,) = logged(muster, "cannot list")
    assert line["cause"] == "conversion webhook failed"
    assert not proxy.seen("kubeflow|ray.io|volcano")

    proxy.heal(broken)
    for kind in ("flinkdeployments", "statefulsets"):
        muster.process.wait_for(lambda kind=kind: proxy.seen(rf"/{kind}\?watch"), f"{kind}")

    # Neither the CRD that vanishes nor the watch that expires is ever listed again.
    proxy.on(r"/(flink)?deployments\?limit", held_until(never))
    proxy.on(r"/deployments\?watch", answer(410))
    api.delete(CRD, FLINK)
    muster.process.wait_for(
        lambda: (
            proxy.end_watches()
            or all(len(proxy.seen(rf"/{each}deployments\?limit")) > 1 for each in ("", "flink"))
        ),
        "both to be listed afresh",
    )
    bind("second")
    assert muster.get("/readyz") == (200, "leading\n")
    assert len(proxy.seen(POD_LISTS)) == 1


def test_new_kinds_in_the_settings_begin_a_new_term_under_the_same_lease(
    api, start_muster, proxy, proxied, define
):
    def configure(**settings):
        applied = len(logged(muster, "settings applied"))
        data = {"config.yaml": json.dumps(settings)}
        api.patch("ConfigMap", "muster", {"data": data}, NAMESPACE)
        wait_for_log(muster, "settings applied", applied + 1)

    def tenure():
        return api.get("Lease", "muster", NAMESPACE)["spec"]["acquireTime"]

    define("runs.example.com", "v1", "Run")
    proxy.on("/slow/binding", held_until(released := threading.Event()))
    theirs = [pod(name, 1, schedulerName="volcano") for name in ("theirs-0", "theirs-1")]
    api.create_all([node("n", 2), pod("slow", 1), *theirs])
    muster = start_muster(kubeconfig=proxied)
    muster.process.wait_for(lambda: proxy.seen("/slow/binding"), "the bind to be sent")
    began = tenure()

    configure(takeOver=["volcano", "kai"])
    wait_for_log(muster, "takeOver or owners changed")
    assert len(proxy.seen(POD_LISTS)) == 1
    released.set()

    def bound():
        return [each["metadata"]["name"] for each in api.list("Pod") if node_of(each)]

    # The new term sees the bind that the old one had in flight, and so has one card to give.
    muster.process.wait_for(lambda: len(bound()) == 2, "one of their pods to be bound")
    configure(takeOver=["kai", "volcano"], placement={"strategy": "spread"})
    assert len(logged(muster, "takeOver or owners changed")) == 1

    configure(owners=[{"apiVersion": "example.com/v1", "kind": "Run", "plural": "runs"}])
    (refusal,) = muster.process.wait_for(
        lambda: [each for each in logged(muster, "cannot list") if "runs" in each["cause"]], "a 403"
    )
    assert "helm upgrade" in refusal["fix"]
    wait_for_state(muster, "leading")
    api.create(pod("late"))
    wait_for_bind(muster, api, "late")
    assert bound() in (["late", "slow", "theirs-0"], ["late", "slow", "theirs-1"])
    assert len(proxy.seen(POD_LISTS)) == 3
    assert tenure() == began
    assert not logged(muster, "lost the lease")
