"""Whose turn it is, when the order is strict, is shared between people, or looks at the past."""

import time

from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import node, pod, pods, queue
from muster.objects.names import USER


def test_in_strict_order_nothing_passes_work_that_could_fit(cluster, api):
    cluster.add(node("n1", 4), queue("lab", order="StrictFIFO"), queue("q", parent="lab"))
    cluster.start()
    cluster.add(pod("giant", 8, queue="q"), pod("running", 2, queue="q"))
    cluster.expect(giant=UNSCHEDULABLE, running=BOUND)
    cluster.add(pod("large", 4, queue="q"), pod("small", 1, queue="q"), pod("outside", 1))
    cluster.expect(large=UNSCHEDULABLE, small="WaitingInLine", outside=BOUND)
    assert "default/large" in cluster.message("small")
    api.patch("Queue", "q", {"spec": {"order": "FirstFit"}})
    cluster.expect(small=BOUND, large=UNSCHEDULABLE)


def test_a_sweep_does_not_bury_a_teammate(cluster, api, other_namespace):
    def by(user):
        return {"queue": "q", "labels": {USER: user}}

    cluster.add(node("n1", 3), queue("q", shareBetween="Users"), pods("ahead", 3, 1, **by("ann")))
    cluster.expect(ahead=BOUND)
    cluster.add(pods("sweep", 4, 1, **by("ann")))
    cluster.add(
        pod("abroad", 1, namespace=other_namespace, **by("ann")), pod("mate", 1, **by("bo"))
    )
    cluster.expect(sweep=UNSCHEDULABLE, abroad=UNSCHEDULABLE, mate=UNSCHEDULABLE)
    cluster.finish("ahead-0")
    cluster.expect(mate=BOUND)

    # The guarantee only shows when Muster has seen the edit.
    api.patch("Queue", "q", {"spec": {"shareBetween": "Namespaces", "guarantee": {"cpu": 1}}})
    cluster.eventually(lambda: cluster.muster.metric("muster_queue_guarantee", resource="cpu"), 1)
    cluster.finish("ahead-1")
    cluster.expect(abroad=BOUND, sweep=UNSCHEDULABLE)


def test_with_history_two_queues_take_turns_with_the_whole_cluster(cluster):
    cluster.configure(fairShare={"strength": 1, "halfLife": "1m", "leastTurn": "2s"})
    cluster.add(node("n1", 8), queue("a"), queue("b"), pod("a", 8, queue="a"))
    cluster.expect(a=BOUND)
    cluster.add(pod("b", 8, queue="b"))
    cluster.recreate("a")
    cluster.recreate("b")
    cluster.configure(fairShare={"strength": 1, "leastTurn": "1h"})
    cluster.expect(a=BOUND, b=UNSCHEDULABLE)
    assert cluster.evictions() == {("Turn", "b"): 1, ("Turn", "a"): 1}


def test_past_usage_survives_a_restart(cluster, api):
    def recorded():
        record = api.find("UsageRecord", "history")
        entries = record["spec"].get("entries", ()) if record else ()
        return [entry["queue"] for entry in entries if entry["share"] or entry["past"]]

    cluster.upgrade({"config": {"fairShare": {"strength": 1, "halfLife": "10m"}}})
    cluster.add(node("n1", 8), queue("a"), queue("b"), pod("earlier", 8, queue="a"))
    cluster.eventually(recorded, ["a"])
    cluster.kill()
    time.sleep(1.1)  # use is sampled once a second, so a shorter run would leave no past
    cluster.finish("earlier")
    # Without a past, a would go first by age and by name.
    cluster.add(pod("a", 8, queue="a"), pod("b", 8, queue="b"))
    cluster.expect(b=BOUND, a=UNSCHEDULABLE)
    assert cluster.muster.metric("muster_queue_past_share", queue="a") > 0
