"""A queue takes back its guarantee and its fair share, once, and only with a complete plan."""

from scene import BOUND, EVICTED, TERMINATING, UNSCHEDULABLE, WAITING_FOR_ROOM
from serving import replica_set

from muster.objects import pods as facts
from muster.objects.manifests import gang, node, pod, pods, priority_class, queue
from muster.objects.names import GPU


def test_a_victim_does_not_take_its_place_back_and_can_read_why_it_lost_it(cluster, api):
    cluster.add(node("n1", 8), queue("a", guarantee=3), queue("b", guarantee=5))
    cluster.add(pod("borrower", 4, queue="a"), pod("small", 1, queue="b"))
    cluster.expect(borrower=BOUND, small=BOUND)
    uid = cluster.pods("borrower")[0]["metadata"]["uid"]
    cluster.add(pod("owed", 4, queue="b"))
    cluster.recreate("borrower")
    cluster.expect(owed=BOUND, small=BOUND, borrower=UNSCHEDULABLE)
    assert cluster.muster.metric("muster_evictions_total", cause="guarantee") == 1
    cluster.expect_restart_to_change_nothing()

    (record,) = api.list("EvictionRecord", "default")
    assert record["spec"]["claimant"] == {"namespace": "default", "name": "owed", "queue": "b"}
    (victim,) = record["spec"]["pods"]
    assert (victim["uid"], victim["node"]) == (uid, "n1")
    assert "owed" in record["spec"]["message"]
    row = {"Victim": "borrower", "Queue": "a", "Claimant": "owed", "Claimant_Queue": "b"}
    cluster.expect_columns(
        "EvictionRecord", record["metadata"]["name"], Cause="Guarantee", Pods=1, **row
    )


def test_freed_room_is_held_for_the_claimant_until_the_slow_victim_is_gone(cluster, api, kubelet):
    cluster.add(node("n1", 8), queue("a"), queue("b", guarantee=8), pod("quick", 4, queue="a"))
    cluster.add(pod("slow", 4, queue="a", terminationGracePeriodSeconds=77))
    cluster.expect(quick=BOUND, slow=BOUND)
    kubelet.freeze("slow")
    cluster.add(pod("owed", 8, queue="b"))
    cluster.recreate("quick")
    cluster.expect(owed=WAITING_FOR_ROOM, slow=TERMINATING, quick=UNSCHEDULABLE)
    cluster.expect_restart_to_change_nothing()

    (owed,), (slow,) = cluster.pods("owed"), cluster.pods("slow")
    assert owed["status"]["nominatedNodeName"] == "n1"
    assert slow["metadata"]["deletionGracePeriodSeconds"] == 77
    mark = facts.condition(slow, "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert "owed" in mark["message"]
    assert "slow" in {event["involvedObject"]["name"] for event in cluster.events("Preempted")}
    cluster.expect_columns(
        "GangRecord", f"pod.{owed['metadata']['uid']}", Pod="owed", Claim="Evicting"
    )

    kubelet.thaw("slow")
    cluster.expect(owed=BOUND, slow=EVICTED, quick=UNSCHEDULABLE)
    assert cluster.evictions() == {("Guarantee", "owed"): 2}
    cluster.eventually(lambda: api.list("GangRecord"), [])


def test_nothing_is_evicted_until_the_whole_gang_would_fit(cluster):
    cluster.add(node("n1", 4), node("n2", 4), queue("a"), queue("b", guarantee=8))
    cluster.add(pod("system", 4, nodeName="n2", schedulerName="default-scheduler"))
    cluster.add(pods("borrower", 2, 2, queue="a"))
    cluster.expect(borrower=BOUND)
    cluster.add(gang("pair", 2, 4, queue="b"))
    cluster.expect(pair=UNSCHEDULABLE, borrower=BOUND, system=BOUND)
    assert "only 1 of 2 members could fit" in cluster.message("pair")
    assert cluster.evictions() == {}

    cluster.finish("system")
    cluster.expect(pair=BOUND, borrower=EVICTED)


def test_elastic_pods_go_first_and_then_a_whole_gang_across_a_tree(cluster, other_namespace):
    cluster.add(node("n1", 8), queue("lab"), queue("x", parent="lab"), queue("y"))
    cluster.add(queue("org", guarantee=4), queue("z", parent="org"))
    cluster.add(gang("elastic", 4, 1, minimum=2, queue="x"))
    cluster.expect(elastic=BOUND)
    cluster.add(gang("rigid", 4, 1, queue="x", namespace=other_namespace))
    cluster.expect(rigid=BOUND)

    cluster.add(pod("fair", 2, queue="y"))
    cluster.expect(fair=BOUND, elastic={BOUND: 2, EVICTED: 2}, rigid=BOUND)
    cluster.add(pod("owed", 4, queue="z"))
    cluster.expect(owed=BOUND, fair=BOUND, elastic=BOUND, rigid=EVICTED)
    assert cluster.evictions() == {("FairShare", "fair"): 2, ("Guarantee", None): 4}
    (record,) = cluster.api.list("EvictionRecord", other_namespace)
    assert record["spec"]["claimant"] == {"queue": "z"}
    assert {victim["gang"] for victim in record["spec"]["pods"]} == {"rigid"}


def test_shares_of_a_card_are_claimants_and_victims(cluster, high):
    cluster.add(priority_class("highest", 200), node("n1", 1), queue("a"), queue("b", guarantee=1))
    cluster.add(pods("borrower", 2, fraction=0.5, queue="a"))
    cluster.expect(borrower=BOUND)
    cluster.add(pod("half", fraction=0.5, queue="b"))
    cluster.expect(half=BOUND, borrower={BOUND: 1, EVICTED: 1})

    cluster.add(pod("whole", 1, queue="b", **high))
    cluster.expect(whole=BOUND, half=EVICTED, borrower=EVICTED)
    assert cluster.holders() == []

    cluster.add(pod("quarter", fraction=0.25, queue="b", priorityClassName="highest"))
    cluster.expect(quarter=BOUND, whole=EVICTED)
    assert cluster.evictions() == {
        ("Guarantee", "half"): 1,
        ("Guarantee", "whole"): 1,
        ("Priority", "whole"): 1,
        ("Priority", "quarter"): 1,
    }


def test_a_replica_is_moved_to_make_room_but_never_from_within_its_guarantee(cluster, api):
    cluster.configure(placement={"strategy": "spread"})
    cluster.run_controllers("replicaset")
    cluster.add(node("n1", 8), node("n2", 8), queue("a"), queue("b", guarantee=16))
    cluster.add(replica_set(pod("web", 4, queue="b"), 2))
    cluster.expect(web={BOUND: 2})
    cluster.add(pod("large", 8, queue="a"))
    cluster.expect(large=UNSCHEDULABLE)
    assert "fragmented" in cluster.message("large")
    assert (cluster.nodes_of("web"), cluster.evictions()) == (["n1", "n2"], {})

    cluster.configure(placement={"strategy": "spread"}, evictions={"consolidate": False})
    cluster.until(lambda: cluster.muster.process.log().count("settings applied") == 2, "settings")
    api.patch("Queue", "b", {"spec": {"guarantee": {GPU: 0}}})
    cluster.settle()
    assert cluster.evictions() == {}

    cluster.configure(placement={"strategy": "spread"})
    cluster.expect(large=BOUND, web={BOUND: 2})
    assert cluster.evictions() == {("Moved", "large"): 1}
    assert cluster.records()[0]["pods"][0]["owner"] == "ReplicaSet/web"
    cluster.eventually(lambda: api.list("GangRecord"), [])


def test_what_is_not_lent_stays_free_and_the_rest_is_taken_back(cluster):
    cluster.add(node("n1", 8), queue("owner", guarantee=6, lendingLimit={GPU: 2}), queue("guest"))
    cluster.add(pods("guest", 5, 1, queue="guest"))
    cluster.expect(guest={BOUND: 4, "OverLimit": 1})
    assert "does not lend" in cluster.message("guest")
    cluster.add(pod("kept", 4, queue="owner"))
    cluster.expect(kept=BOUND)
    assert cluster.evictions() == {}
    cluster.add(pod("lent", 2, queue="owner"))
    cluster.expect(lent=BOUND, guest={BOUND: 2, EVICTED: 2, UNSCHEDULABLE: 1})


def test_draining_a_queue_evicts_all_below_it_that_is_preemptible(cluster, api):
    cluster.add(node("n1", 8), queue("lab"), queue("x", parent="lab", guarantee=4), queue("y"))
    cluster.add(gang("pair", 2, 1, queue="x"), pod("kept", 1, queue="x", preemptible=False))
    cluster.add(pod("outside", 1, queue="y"))
    cluster.expect(pair=BOUND, kept=BOUND, outside=BOUND)
    api.patch("Queue", "lab", {"spec": {"state": "Drain"}})
    cluster.add(pod("new", 1, queue="x"))
    cluster.expect(pair=EVICTED, new="QueueClosed", kept=BOUND, outside=BOUND)
    assert cluster.evictions() == {("Drain", None): 2}
