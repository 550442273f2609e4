"""Within a queue, higher priority takes the place of lower, unless something protects it."""

from scene import BOUND, EVICTED, TERMINATING, UNSCHEDULABLE, WAITING_FOR_ROOM, seconds
from serving import disruption_budget

from muster.objects import pods as facts
from muster.objects.manifests import gang, node, pod, pods, priority_class, queue


def test_a_full_limit_is_preempted_for_even_if_the_victims_never_started(cluster, kubelet, high):
    kubelet.never_start(lambda each: each["metadata"]["name"].startswith("pulling"))
    cluster.add(priority_class("polite", 200) | {"preemptionPolicy": "Never"})
    cluster.add(node("n1", 8), queue("q", limit=4))
    cluster.add(pods("pulling", 2, 1, queue="q"), pods("running", 2, 1, queue="q"))
    cluster.expect(pulling=BOUND, running=BOUND)
    cluster.add(pod("polite", 4, queue="q", priorityClassName="polite"))
    cluster.expect(polite="OverLimit", pulling=BOUND, running=BOUND)
    assert "preemptionPolicy" in cluster.message("polite")

    cluster.add(pod("urgent", 4, queue="q", **high))
    cluster.expect(urgent=BOUND, polite="OverLimit", pulling=EVICTED, running=EVICTED)
    assert cluster.evictions() == {("Priority", "urgent"): 4}


def test_a_gang_preempts_only_where_it_may_run_and_only_what_it_needs(cluster, high):
    for name in ("a-0", "a-1", "b-0", "b-1"):
        cluster.add(node(name, 4, labels={"rack": name[0]}))
        cluster.add(pod(name, 4, nodeSelector={"kubernetes.io/hostname": name}))
    cluster.expect(a=BOUND, b=BOUND)
    cluster.add(gang("first", 2, 4, nodeSelector={"rack": "b"}, **high))
    cluster.expect(first=BOUND, a=BOUND, b=EVICTED)

    cluster.delete("a-0")
    cluster.add(gang("second", 2, 4, nodeSelector={"rack": "a"}, **high))
    cluster.expect(first=BOUND, second=BOUND, a=EVICTED)
    assert cluster.evictions() == {("Priority", "first"): 2, ("Priority", "second"): 1}


def test_a_victim_that_never_exits_blocks_no_one_and_is_gone_round(cluster, kubelet, high):
    cluster.configure(evictions={"exitTimeout": "2s"})
    cluster.add(node("n1", 4), node("n2", 4), pods("low", 2, 4, terminationGracePeriodSeconds=2))
    cluster.expect(low=BOUND)
    kubelet.freeze("low-0")
    kubelet.freeze("low-1")
    cluster.add(pod("urgent", 4, **high))
    cluster.until(lambda: any(map(facts.is_terminating, cluster.pods("low"))), "an eviction")
    cluster.add(pod("cpu", cpu=1))
    cluster.expect(cpu=BOUND, low=TERMINATING, urgent=WAITING_FOR_ROOM)

    stuck, second = sorted(cluster.pods("low"), key=lambda p: p["metadata"]["deletionTimestamp"])
    ends = [seconds(each["metadata"]["deletionTimestamp"]) for each in (stuck, second)]
    assert ends[1] - ends[0] >= 4, "the grace period and the timeout had not both passed"
    kubelet.thaw(second["metadata"]["name"])
    cluster.expect(urgent=BOUND, low={TERMINATING: 1, EVICTED: 1})
    assert cluster.nodes_of("urgent") == [facts.node_of(second)]
    assert cluster.muster.metric("muster_stuck_pods") == 1

    kubelet.thaw(stuck["metadata"]["name"])
    cluster.expect(low=EVICTED)


def test_work_is_safe_for_the_min_runtime_of_the_queue_above(cluster, high):
    cluster.add(node("n1", 1), queue("lab", minRuntime="4s"), queue("q", parent="lab"))
    cluster.add(pod("young", 1, queue="q"))
    cluster.expect(young=BOUND)
    started = facts.condition(cluster.pods("young")[0], "PodScheduled")["lastTransitionTime"]
    cluster.add(pod("urgent", 1, queue="q", **high))
    cluster.expect(urgent=BOUND, young=EVICTED)
    # The API server stamps the bind, to the second, a little after Muster decided it.
    assert seconds(cluster.records()[0]["time"]) - seconds(started) >= 3


def test_a_disruption_budget_gives_up_no_more_than_it_allows(cluster, api, high):
    guarded = {"app": "guarded"}
    cluster.run_controllers("disruption")
    cluster.add(node("n1", 3), pods("guarded", 3, 1, labels=guarded))
    cluster.add(disruption_budget("guarded", guarded, minAvailable=3))
    cluster.expect(guarded=BOUND)
    cluster.add(pods("urgent", 2, 1, **high))
    cluster.expect(urgent=UNSCHEDULABLE, guarded=BOUND)
    assert "PodDisruptionBudget" in cluster.message("urgent")

    api.patch("PodDisruptionBudget", "guarded", {"spec": {"minAvailable": 2}})
    cluster.expect(urgent={BOUND: 1, UNSCHEDULABLE: 1}, guarded={BOUND: 2, EVICTED: 1})
    cluster.settle()
    assert sum(cluster.evictions().values()) == 1
