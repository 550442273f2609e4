"""Queues decide whose pods go first, and when a pod may not go at all."""

import time

from scene import BOUND, UNSCHEDULABLE

from muster.objects import pods as facts
from muster.objects.manifests import gang, node, pod, pods, priority_class, queue
from muster.objects.names import GPU, QUEUE


def backlog(*queues, each=12):
    return [item for name in queues for item in pods(name, each, 1, queue=name)]


def running(count, of=12):
    return {BOUND: count, UNSCHEDULABLE: of - count}


def test_the_surplus_above_guarantees_is_split_by_weight(cluster):
    cluster.add(node("n1", 12), queue("a", guarantee=4), queue("b", weight=3), backlog("a", "b"))
    cluster.expect(a=running(6), b=running(6))
    cluster.expect_usage("b", GPU, 6, "fairShare")
    cluster.expect_columns(
        "Queue", "a", Guarantee="4", Allocated="6", Requested="12", Fair_Share="6", Waiting=6
    )
    assert facts.condition(cluster.api.get("Queue", "a"), "Ready")["status"] == "True"
    assert cluster.plane.kubectl("get", "queues").split()[:3] == ["NAME", "PARENT", "GUARANTEE"]


def test_a_queue_of_higher_priority_gets_the_surplus_but_not_a_guarantee(cluster):
    cluster.add(node("n1", 8), queue("low", guarantee=2), queue("high", priority=1))
    cluster.add(backlog("low", "high"))
    cluster.expect(low=running(2), high=running(6))


def test_shares_are_split_level_by_level(cluster):
    cluster.add(node("n1", 12), queue("lab"), queue("alone"))
    cluster.add(queue("x", parent="lab"), queue("y", parent="lab", weight=2))
    cluster.add(backlog("x", "y", "alone"))
    cluster.expect(alone=running(6), x=running(2), y=running(4))
    cluster.expect_usage("lab", GPU, 6)


def test_a_parents_limit_binds_its_children_and_can_be_raised(cluster, api):
    cluster.add(node("n1", 16), queue("lab", limit=4))
    cluster.add(queue("x", parent="lab"), queue("y", parent="lab"), backlog("x", "y", each=3))
    cluster.expect(x={BOUND: 2, "OverLimit": 1}, y={BOUND: 2, "OverLimit": 1})
    assert "lab" in cluster.message("x")
    api.patch("Queue", "lab", {"spec": {"limit": {GPU: 6}}})
    cluster.expect(x=BOUND, y=BOUND)


def test_only_work_that_new_nodes_would_start_is_unschedulable(cluster, api):
    cluster.add(node("n1", 4), queue("capped", limit=6), pod("full", 4, queue="capped"))
    cluster.expect(full=BOUND)
    cluster.add(gang("over", 2, 2, queue="capped"), pod("within", 2, queue="capped"))
    cluster.add(gang("short", 1, 2, minimum=2))
    cluster.expect(over="OverLimit", short="WaitingForMembers", within=UNSCHEDULABLE)
    api.patch("Queue", "capped", {"spec": {"limit": {GPU: 8}}})
    cluster.expect(over=UNSCHEDULABLE)


def test_queues_are_compared_by_their_dominant_resource(cluster):
    cluster.add(node("n1", 8, cpu=16), queue("gpus"), queue("cpus"))
    cluster.add(pods("gpus", 8, 2, cpu=1, queue="gpus"), pods("cpus", 8, cpu=4, queue="cpus"))
    cluster.expect(gpus=running(4, of=8), cpus=running(3, of=8))


def test_within_a_queue_priority_goes_first_and_then_age(cluster):
    cluster.add(priority_class("urgent", 1000), node("n1", 2), pod("older", 1))
    time.sleep(1.1)  # creation times are whole seconds
    cluster.add(pod("newer", 1), pod("urgent", 1, priorityClassName="urgent"))
    cluster.expect(urgent=BOUND, older=BOUND, newer=UNSCHEDULABLE)


def test_a_namespaces_queue_label_applies_unless_the_pod_has_its_own(cluster, other_namespace):
    cluster.api.patch("Namespace", other_namespace, {"metadata": {"labels": {QUEUE: "team"}}})
    cluster.add(node("n1", 8), queue("team", limit=1), queue("own"))
    cluster.add(pods("plain", 2, 1, namespace=other_namespace))
    cluster.add(pod("labelled", 2, namespace=other_namespace, queue="own"))
    cluster.expect(plain={BOUND: 1, "OverLimit": 1}, labelled=BOUND)
    cluster.expect_usage("own", GPU, 2)


def test_each_way_that_a_queue_refuses_has_its_reason_and_can_be_mended(cluster, api):
    cluster.add(node("n1", 16), queue("small", guarantee=1), queue("held", state="Hold"))
    cluster.add(queue("private", namespaces=["theirs"]), queue("orphan", parent="nobody"))
    cluster.add(queue("inner"), queue("leaf", parent="inner"), queue("capped", limit=3))
    cluster.add([pod(name, 1, queue=name) for name in ("held", "private", "orphan", "inner")])
    cluster.add(pod("missing", 1, queue="smal"), pod("kept", 2, queue="small", preemptible=False))
    cluster.add(gang("over", 2, 2, queue="capped"), pod("fine", 1, queue="leaf"))
    cluster.expect(
        held="QueueClosed",
        private="QueueForbidden",
        orphan="QueueInvalid",
        inner="QueueInvalid",
        missing="QueueNotFound",
        kept="OverGuarantee",
        over="OverLimit",
        fine=BOUND,
    )
    assert "smal" in cluster.message("missing")
    assert "nobody" in cluster.message("orphan")
    cluster.expect_restart_to_change_nothing()
    assert facts.condition(api.get("Queue", "orphan"), "Ready")["status"] == "False"

    cluster.add(queue("smal"), queue("nobody"))
    api.delete("Queue", "leaf")
    api.patch("Queue", "held", {"spec": {"state": "Open"}})
    api.patch("Queue", "private", {"spec": {"namespaces": ["default"]}})
    api.patch("Queue", "small", {"spec": {"guarantee": {GPU: 2}}})
    api.patch("Queue", "capped", {"spec": {"limit": None}})
    mended = ("held", "private", "orphan", "inner", "missing", "kept", "over")
    cluster.expect(dict.fromkeys(mended, BOUND))


def test_a_pod_that_fits_no_node_holds_no_quota_and_no_room(cluster, api):
    cluster.configure(gangs={"holdAfter": "0"})
    cluster.add(node("n1", 4), node("n2", 4), queue("q", limit=8), pod("giant", 8, queue="q"))
    cluster.expect(giant=UNSCHEDULABLE)
    cluster.add(pods("half", 2, 4, queue="q"))
    cluster.expect(half=BOUND)
    cluster.expect_restart_to_change_nothing()
    assert "no node is large enough" in cluster.message("giant")
    assert api.list("GangRecord") == []


def test_a_deleted_queue_and_a_cycle_of_queues_stop_only_their_own_new_pods(cluster, api):
    cluster.add(node("n1", 8), queue("gone"), queue("loop"), queue("b"))
    cluster.add(pod("old-0", 2, queue="gone"), pod("old-1", 2, queue="loop"))
    cluster.expect(old=BOUND)
    api.delete("Queue", "gone")
    cluster.add(queue("c", parent="loop"))
    api.patch("Queue", "loop", {"spec": {"parent": "c"}})
    cluster.restart()
    cluster.add(pod("gone", 1, queue="gone"), pod("loop", 1, queue="loop"))
    cluster.add(pods("b", 5, 1, queue="b"))
    cluster.expect(old=BOUND, gone="QueueNotFound", loop="QueueInvalid", b=running(4, of=5))
    cluster.expect_restart_to_change_nothing()
    assert '"gone"' in cluster.message("gone")
    assert "cycle" in cluster.message("loop")


def test_figures_that_contradict_each_other_are_named_and_start_no_evictions(cluster, api):
    cluster.add(node("n1", 8), queue("a", guarantee=8), queue("b", guarantee=8), queue("sound"))
    cluster.add(queue("narrow", guarantee={"cpu": 4}, limit={"cpu": 2}))
    cluster.add(queue("lab", guarantee={"cpu": 2}), queue("x", parent="lab", guarantee={"cpu": 3}))
    cluster.add(queue("generous", guarantee={"cpu": 1}, lendingLimit={"cpu": 2}))
    cluster.add(queue("hasty", defaultRuntime="2h", maxRuntime="1h"))
    cluster.add(pod("a", 8, queue="a"))
    cluster.add([pod(name, cpu=1, queue=name) for name in ("narrow", "x", "generous", "hasty")])
    cluster.expect(a=BOUND, narrow=BOUND, x=BOUND, generous=BOUND, hasty=BOUND)
    cluster.add(pod("b", 8, queue="b"))
    cluster.expect(a=BOUND, b=UNSCHEDULABLE)
    for name, reason in {
        "a": "GuaranteesOverCluster",
        "b": "GuaranteesOverCluster",
        "narrow": "LimitBelowGuarantee",
        "lab": "ChildrenOverGuarantee",
        "generous": "LendingOverGuarantee",
        "hasty": "DefaultOverMaxRuntime",
        "sound": "Consistent",
    }.items():
        cluster.expect_columns("Queue", name, Status="Open", Consistency=reason)
        verdict = facts.condition(api.get("Queue", name), "Consistent")["status"]
        assert verdict == str(reason == "Consistent")

    cluster.add(node("n2", 8))
    cluster.expect(a=BOUND, b=BOUND)
    cluster.expect_columns("Queue", "a", Consistency="Consistent")
