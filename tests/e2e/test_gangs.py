"""A gang is bound whole or not at all, and is mended or released when it breaks."""

import time
from itertools import chain

from scene import BOUND, EVICTED, UNSCHEDULABLE

from muster.objects import pods as facts
from muster.objects.manifests import gang, job, node, pod, pod_group, pods
from muster.sandbox.faulty_proxy import FaultyProxy, go_silent

FOUR_NODES = [node(f"n{index}", 8) for index in range(4)]


def test_of_two_gangs_that_arrive_interleaved_one_runs_and_then_the_other(cluster):
    cluster.add(FOUR_NODES)
    cluster.start()
    a, b = gang("a", 4, 8), gang("b", 4, 8)
    cluster.add(a[0], b[0], a[1], b[1], a[2], b[2])
    cluster.expect(a="WaitingForMembers", b="WaitingForMembers")
    cluster.add(a[3], b[3])
    cluster.expect(a=BOUND, b=UNSCHEDULABLE)
    cluster.expect_restart_to_change_nothing()
    cluster.finish("a")
    cluster.expect(b=BOUND)


def test_a_crash_after_the_first_bind_leaves_one_whole_gang(cluster, plane, start_muster):
    cluster.add(FOUR_NODES, *chain(*zip(gang("a", 4, 8), gang("b", 4, 8), strict=True)))
    with FaultyProxy(plane) as proxy:
        proxy.on("/binding", lambda request, forward: forward(request), times=1)
        proxy.on("/binding", go_silent)
        doomed = start_muster("--no-leader-election", kubeconfig=proxy.kubeconfig())
        (bound,) = cluster.until(lambda: [n for n in "ab" if cluster.nodes_of(n)], "the first bind")
        doomed.process.kill()
    assert len(cluster.nodes_of(bound)) == 1
    other = "b" if bound == "a" else "a"
    cluster.expect({bound: BOUND, other: UNSCHEDULABLE})
    cluster.finish(bound)
    cluster.expect({other: BOUND})


def test_a_gang_found_partial_is_completed_before_an_older_one_starts(cluster):
    cluster.add(FOUR_NODES, gang("older", 3, 8), gang("partial", 4, 8))
    cluster.bind_by_hand("partial-2", "n1")
    cluster.expect(partial=BOUND, older=UNSCHEDULABLE)


def test_a_member_that_succeeded_is_not_missing_even_once_it_is_deleted(cluster, api):
    cluster.configure(gangs={"brokenTimeout": "1s"})
    cluster.add(node("n1", 8), gang("kept", 4, 1), gang("pruned", 4, 1))
    cluster.expect(kept=BOUND, pruned=BOUND)
    cluster.finish("kept-0", "pruned-0")
    cluster.delete("pruned-0")
    cluster.settle()
    assert api.get("GangRecord", "pruned")["spec"]["succeeded"]["members"] == {"": 1}
    cluster.restart()
    time.sleep(3)
    cluster.add(pods("next", 2, 1))
    cluster.expect(next=BOUND, kept={"Succeeded": 1, BOUND: 3}, pruned=BOUND)

    cluster.delete("pruned")
    cluster.eventually(lambda: api.list("GangRecord"), [])


def break_a_gang_for_repair(cluster, timeout):
    cluster.configure(gangs={"brokenTimeout": timeout})
    cluster.add(node("n1", 4), node("n2", 4), gang("pair", 2, 4))
    cluster.expect(pair=BOUND)
    lost = "pair-0" if cluster.nodes_of("pair-0") == ["n2"] else "pair-1"
    cluster.cordon("n2")
    cluster.delete(lost)
    cluster.add(pod("replacement", 4, group="pair", min_member=2), pod("newcomer", 4))


def test_a_replacement_gets_the_repaired_node_before_a_newcomer(cluster):
    break_a_gang_for_repair(cluster, "5m")
    cluster.expect(replacement=UNSCHEDULABLE, newcomer=UNSCHEDULABLE)
    cluster.cordon("n2", False)
    cluster.expect(pair=BOUND, replacement=BOUND, newcomer=UNSCHEDULABLE)
    cluster.expect_restart_to_change_nothing()


def test_the_survivor_is_released_if_the_node_never_returns(cluster):
    break_a_gang_for_repair(cluster, "2s")
    cluster.expect(pair=EVICTED, newcomer=BOUND, replacement="WaitingForMembers")


def test_a_failed_members_room_is_kept_for_its_replacement_across_a_restart(cluster):
    cluster.add(node("n1", 8), pod_group("pair", minMember=2), pods("pair", 2, 4, group="pair"))
    cluster.expect(pair=BOUND)
    cluster.add(pod("newcomer", 4))
    cluster.finish("pair-0", exit_code=1)
    cluster.delete("pair-0")
    cluster.expect_columns("PodGroup", "pair", Phase="Degraded", Bound=1)
    cluster.expect_restart_to_change_nothing()
    assert cluster.nodes_of("newcomer") == []
    cluster.add(pod("pair-2", 4, group="pair"))
    cluster.expect(pair=BOUND, newcomer=UNSCHEDULABLE)


def test_a_gang_waits_for_its_pod_group_and_then_for_its_members(cluster):
    cluster.add(node("n1", 8), pods("train", 2, 1, group="train"))
    cluster.expect(train="WaitingForMembers")
    cluster.add(pod_group("train", minMember=3))
    cluster.expect_columns(
        "PodGroup", "train", Phase="Pending", Min=3, Waiting=2, Reason="WaitingForMembers"
    )
    cluster.add(pod("train-2", 1, group="train"))
    cluster.expect(train=BOUND)
    cluster.expect_columns("PodGroup", "train", Phase="Running", Queue="default", Bound=3)
    assert facts.condition(cluster.api.get("PodGroup", "train"), "Scheduled")["status"] == "True"
    cluster.finish("train")
    cluster.expect_columns("PodGroup", "train", Phase="Finished", Succeeded=3)


def test_pods_beyond_the_minimum_take_room_as_it_comes(cluster):
    cluster.add(node("n1", 3), gang("elastic", 5, 1, minimum=2))
    cluster.expect(elastic={BOUND: 3, UNSCHEDULABLE: 2})
    cluster.add(node("n2", 1))
    cluster.expect(elastic={BOUND: 4, UNSCHEDULABLE: 1})


def test_members_of_different_sizes_are_placed_if_any_order_fits(cluster):
    # Only 3+3 and 2+2+4 fill these nodes; taking the largest first into the tightest does not.
    cluster.add(node("six", 6), node("eight", 8))
    sizes = [2, 3, 4, 2, 3]
    cluster.add(*(pod(f"mix-{i}", n, group="mix", min_member=6) for i, n in enumerate(sizes)))
    cluster.add(pod("mix-launcher", cpu=1, group="mix", min_member=6))
    cluster.expect(mix=BOUND)


def test_gangs_of_one_name_in_two_namespaces_are_two_gangs(cluster, other_namespace):
    member = {"group": "train", "min_member": 2}
    cluster.add(node("n1", 8), pod("here", 1, **member))
    cluster.add(pod("there", 1, namespace=other_namespace, **member))
    cluster.expect(here="WaitingForMembers", there="WaitingForMembers")


def test_events_are_written_for_a_gang_and_not_for_each_pod(cluster):
    cluster.add(node("n1", 8), gang("fits", 4, 1), gang("waits", 4, 4), pod("alone", 1))
    cluster.expect(fits=BOUND, alone=BOUND, waits=UNSCHEDULABLE)
    cluster.settle()
    (scheduled,), (failed,) = cluster.events("Scheduled"), cluster.events("FailedScheduling")
    assert scheduled["involvedObject"]["name"].startswith("fits")
    assert failed["involvedObject"]["name"].startswith("waits")
    assert (scheduled["type"], failed["type"]) == ("Normal", "Warning")
    assert cluster.muster.metric("muster_binds_total") == 5


def test_a_real_job_runs_as_a_gang_to_completion(cluster, api, kubelet):
    def running():
        found = api.list("Pod", fieldSelector="status.phase=Running")
        return [each["metadata"]["name"] for each in found]

    cluster.run_controllers("job")
    kubelet.backdate_failures(60)
    member = pod("train", 4, group="train", min_member=3)
    cluster.add(node("n1", 8), job(member, 3, completionMode="Indexed"))
    cluster.expect(train={UNSCHEDULABLE: 3})
    cluster.add(node("n2", 4))
    cluster.eventually(lambda: len(running()), 3)
    kubelet.finish(running()[0], exit_code=1)
    cluster.eventually(lambda: (len(api.list("Pod")), len(running())), (4, 3))
    for name in running():
        kubelet.finish(name)
    cluster.eventually(lambda: api.get("Job", "train")["status"].get("succeeded"), 3)
