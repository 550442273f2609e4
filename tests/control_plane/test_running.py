import json
import threading

import pytest
from observing import logged, wait_for_bind, wait_for_log, wait_for_reason, wait_for_state
from prometheus_client.parser import text_string_to_metric_families

from muster.objects.manifests import gang, node, pod, pods, queue
from muster.sandbox.api import ApiError
from muster.sandbox.faulty_proxy import answer, hang_up, held_until, lose_reply
from muster.sandbox.polling import wait_for

RENEWALS = "^PUT .*/leases/muster$"


def test_it_is_alive_throughout_and_ready_only_once_in_sync(api, start_muster, proxy, proxied):
    proxy.on("", hang_up)
    muster = start_muster(kubeconfig=proxied, forked=False)
    assert proxy.url in wait_for_log(muster, "cannot list")["cause"]
    assert muster.get("/healthz")[0] == 200
    assert muster.get("/readyz") == (503, "waiting for the settings\n")

    api.create_all([node("n", 1), pod("early", 1)])
    proxy.on("/api/v1/pods", held_until(released := threading.Event()))
    proxy.heal(hang_up)
    wait_for_state(muster, "listing")
    assert muster.get("/readyz")[0] == 503

    released.set()
    wait_for_bind(muster, api, "early")
    assert muster.get("/readyz") == (200, "leading\n")


def test_metrics_name_no_pod_or_job(api, start_muster, proxy, proxied):
    api.create_all([node("n", 2), queue("team", guarantee=2)])
    api.create_all([*gang("secret-job", 2, 1, queue="team"), pod("secret-pod", 9)])
    muster = start_muster(kubeconfig=proxied)
    wait_for_bind(muster, api, "secret-job-1")
    wait_for_reason(muster, api, "secret-pod")
    muster.process.wait_for(
        lambda: muster.metric("muster_api_requests_total", purpose="bind", code="201") == 2,
        "both binds to be counted",
    )
    proxy.end_watches()
    muster.process.wait_for(
        lambda: muster.metric("muster_watch_restarts_total", cause="closed"), "a restart"
    )

    page = muster.get("/metrics")[1]
    names = [family.name for family in text_string_to_metric_families(page)]
    assert len(set(names)) == len(names)
    assert 'queue="team"' in page
    assert "secret" not in page


def test_every_pod_is_bound_once_through_throttling_and_lost_replies(
    api, start_muster, proxy, proxied
):
    proxy.on("/binding", answer(429, headers={"Retry-After": "1"}), times=3)
    proxy.on("/binding", lose_reply, times=3)
    proxy.on("/binding", hang_up, times=3)
    proxy.on("/binding", answer(401), times=3)
    proxy.on(r"/pods\?watch", answer(410), times=1)
    api.create_all([node("a", 8), node("b", 8), *pods("p", 16, 1)])
    muster = start_muster(kubeconfig=proxied)
    nodes = [wait_for_bind(muster, api, f"p-{index}") for index in range(16)]
    assert (nodes.count("a"), nodes.count("b")) == (8, 8)
    assert muster.metric("muster_api_throttled_seconds_total") >= 1
    assert muster.metric("muster_api_requests_total", purpose="bind", code="0") == 6


def test_no_more_requests_are_in_flight_than_the_settings_allow(
    api, start_muster, proxy, proxied, tmp_path
):
    (tmp_path / "config.yaml").write_text("api: {concurrency: 3}")
    proxy.on("/binding", held_until(released := threading.Event()))
    api.create_all([node("n", 8), *pods("p", 8, 1)])
    muster = start_muster("--config", tmp_path / "config.yaml", kubeconfig=proxied)
    muster.process.wait_for(lambda: len(proxy.seen("/binding")) >= 3, "the first binds")
    renewals = len(proxy.seen(RENEWALS))
    muster.process.wait_for(lambda: len(proxy.seen(RENEWALS)) > renewals, "the lease to be renewed")
    assert len(proxy.seen("/binding")) == 3
    released.set()
    assert {wait_for_bind(muster, api, f"p-{index}") for index in range(8)} == {"n"}


def test_nothing_is_evicted_until_the_hold_is_stored(api, kubelet, start_muster, proxy, proxied):
    words = "gangrecords.muster.sh is forbidden"
    forbidden = answer(403, json.dumps({"kind": "Status", "message": words}))
    proxy.on("^PATCH .*/gangrecords/", forbidden)
    api.create_all([node("n", 1), queue("owner", guarantee=1), pod("borrower", 1)])
    muster = start_muster(kubeconfig=proxied)
    wait_for_bind(muster, api, "borrower")
    api.create(pod("owed", 1, queue="owner"))
    assert wait_for_log(muster, "request failed")["answer"] == words
    wait_for_reason(muster, api, "owed")
    assert not proxy.seen("/pods/borrower/status|^DELETE .*/pods/|^POST .*/evictionrecords")

    proxy.heal(forbidden)
    wait_for_bind(muster, api, "owed")
    assert api.find("Pod", "borrower") is None


@pytest.fixture
def queue_definition(api):
    """Yields functions that remove and restore the Queue CRD, and leaves it restored."""
    kind, name = "CustomResourceDefinition", "queues.muster.sh"
    saved = api.get(kind, name)
    del saved["metadata"]["resourceVersion"], saved["metadata"]["uid"]

    def served():
        try:
            return api.list("Queue") is not None
        except ApiError:
            return False

    def remove():
        api.delete(kind, name)
        wait_for(lambda: not api.find(kind, name), "the CRD to go")

    def restore():
        if not api.find(kind, name):
            api.create(saved)
        wait_for(served, "the CRD to be served")

    yield remove, restore
    restore()


def test_a_crd_may_be_absent_appear_and_vanish(api, start_muster, queue_definition):
    remove, restore = queue_definition
    remove()
    api.create_all([node("n", 8), pod("plain", 1), pod("queued", 1, queue="team")])
    muster = start_muster().wait_until_ready()
    wait_for_bind(muster, api, "plain")
    assert wait_for_reason(muster, api, "queued") == "QueueNotFound"
    (line,) = logged(muster, "does not serve")
    assert "queues" in line["path"]

    restore()
    api.create(queue("team"))
    wait_for_bind(muster, api, "queued")

    remove()
    wait_for_log(muster, "does not serve", 2)
    api.create_all([pod("plain-again", 1), pod("queued-again", 1, queue="team")])
    wait_for_bind(muster, api, "plain-again")
    assert wait_for_reason(muster, api, "queued-again") == "QueueNotFound"
