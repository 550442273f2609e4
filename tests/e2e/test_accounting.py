"""A node is as full as its kubelet thinks it is."""

import time

from scene import BOUND, UNSCHEDULABLE
from sizes import size

from muster.objects import pods as facts
from muster.objects.manifests import container, gang, node, pod, pod_group, pods, queue
from muster.objects.names import GPU
from muster.sandbox.api import STRATEGIC_PATCH


def test_an_init_container_is_charged_with_the_sidecars_before_it(cluster):
    init = [container("sidecar", cpu=2, restartPolicy="Always"), container("setup", cpu=5)]
    cluster.add(node("n1", cpu=8), pod("seven", cpu=3, initContainers=init))
    cluster.expect(seven=BOUND)
    cluster.add(pod("two", cpu=2), pod("one", cpu=1))
    cluster.expect(two=UNSCHEDULABLE, one=BOUND)
    cluster.expect_restart_to_change_nothing()


def test_overhead_pod_level_requests_and_pod_slots_count(cluster, api):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}}
    cluster.add({**runtime, "handler": "vm", "overhead": {"podFixed": {"cpu": "2"}}})
    pod_level = pod("podlevel", cpu=1)
    pod_level["spec"]["resources"] = {"requests": {"cpu": "4"}}
    cluster.add(node("n1", cpu=8, pods=4), pod("boxed", cpu=1, runtimeClassName="vm"), pod_level)
    api.delete("RuntimeClass", "vm")
    cluster.expect(boxed=BOUND, podlevel=BOUND)
    cluster.add(pod("two", cpu=2), pod("one", cpu=1), pods("empty", 2))
    cluster.expect(two=UNSCHEDULABLE, one=BOUND, empty={BOUND: 1, UNSCHEDULABLE: 1})


def test_a_terminating_pods_memory_is_not_free(cluster):
    cluster.add(node("n1", 1, memory="16Gi"), pod("old", fraction=0.25, memory="12Gi"))
    cluster.expect(old=BOUND)
    with cluster.slow_to_terminate("old"):
        cluster.add(pod("new", fraction=0.25, memory="8Gi"))
        cluster.settle()
        assert cluster.nodes_of("new") == []
    cluster.expect(new=BOUND)
    cluster.expect_restart_to_change_nothing()


def test_a_node_that_loses_a_gpu_takes_no_gpu_pod_until_there_is_room(cluster):
    cluster.add(node("n1", 4), pods("old", 4, 1))
    cluster.expect(old=BOUND)
    # The kubelet would refuse a pod that it had yet to admit when the GPU went.
    cluster.eventually(
        lambda: {each["status"]["phase"] for each in cluster.pods("old")}, {"Running"}
    )
    cluster.set_node_status("n1", allocatable={GPU: "3"})
    cluster.restart()
    cluster.add(pod("gpu", 1), pod("cpu", cpu=1))
    cluster.expect(cpu=BOUND, gpu=UNSCHEDULABLE)
    cluster.delete("old-0")
    cluster.settle()
    cluster.expect(gpu=UNSCHEDULABLE)
    cluster.delete("old-1")
    cluster.expect(gpu=BOUND, old=BOUND)
    cluster.expect_restart_to_change_nothing()


def test_a_huge_request_does_not_wrap_round(cluster):
    cluster.add(node("n1", memory="64Gi"), queue("q", limit={"memory": "8Gi", "cpu": "1E"}))
    halves = [container("a", memory="5E"), container("b", memory="5E")]
    cluster.add(pod("huge", queue="q", containers=halves))
    cluster.add(pods("small", 3, cpu=1, memory="4Gi", queue="q"))
    cluster.expect(small={BOUND: 2, "OverLimit": 1})
    cluster.expect_usage("q", "memory", "8Gi")
    cluster.expect_restart_to_change_nothing()
    assert cluster.nodes_of("huge") == []
    assert "memory" in cluster.message("huge")


def test_shrinking_a_partly_finished_job_leaks_no_quota(cluster, api):
    cluster.add(node("n1", 16), queue("q", limit=8), pod_group("job", queue="q", minMember=8))
    cluster.add(pods("done", 6, 1, group="job"), pods("busy", 2, 1, group="job"))
    cluster.expect(done=BOUND, busy=BOUND)
    cluster.finish("done")
    api.patch("PodGroup", "job", {"spec": {"minMember": 4}})
    cluster.expect_usage("q", GPU, 2)
    cluster.add(pod("six", 6, queue="q"))
    cluster.expect(six=BOUND)
    cluster.add(pod("one", 1, queue="q"))
    cluster.expect(one="OverLimit", busy=BOUND)
    cluster.expect_restart_to_change_nothing()


def test_a_rare_resource_is_found_after_every_restart(cluster):
    rdma = {"example.com/rdma": 20}
    cluster.add([node(f"n{i}", 8, resources=rdma if i == 6 else None) for i in range(10)])
    for attempt in range(starts := size(3, 20)):
        cluster.add(pod(f"rdma-{attempt}", resources={"example.com/rdma": 1}))
        cluster.expect(rdma=BOUND)
        cluster.kill()
    assert cluster.nodes_of("rdma") == ["n6"] * starts


def test_a_full_node_is_still_full_after_being_not_ready(cluster):
    cluster.add(node("n1", 4), gang("old", 2, 2))
    cluster.expect(old=BOUND)
    cluster.set_node_status("n1", conditions=[{"type": "Ready", "status": "Unknown"}])
    cluster.add(pod("gpu", 1), pod("cpu", cpu=1))
    cluster.expect(gpu=UNSCHEDULABLE, cpu=UNSCHEDULABLE)
    time.sleep(size(0, 120))
    cluster.set_node_status("n1", conditions=[{"type": "Ready", "status": "True"}])
    cluster.expect(cpu=BOUND, gpu=UNSCHEDULABLE, old=BOUND)
    cluster.expect_restart_to_change_nothing()


def test_other_schedulers_pods_are_counted_and_left_alone(cluster):
    theirs = {"schedulerName": "default-scheduler"}
    cluster.add(node("n1", 4), pod("running", 3, nodeName="n1", **theirs), pod("idle", **theirs))
    cluster.add(pods("ours", 2, 1))
    cluster.expect(ours={BOUND: 1, UNSCHEDULABLE: 1}, running=BOUND, idle="Unanswered")
    cluster.finish("running")
    cluster.expect(ours=BOUND, idle="Unanswered")


def test_a_resize_counts_at_the_larger_size_until_the_kubelet_has_applied_it(cluster, api, kubelet):
    def resize(cpu):
        patch = {
            "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
        }
        api.patch("Pod", "resized", patch, subresource="resize", content_type=STRATEGIC_PATCH)

    cluster.add(node("n1", cpu=8), pod("resized", cpu=6))
    cluster.expect(resized=BOUND)
    kubelet.freeze("resized")
    resize("2")
    cluster.add(pod("four", cpu=4))
    cluster.expect(four=UNSCHEDULABLE)
    kubelet.thaw("resized")
    cluster.expect(four=BOUND)

    kubelet.freeze("resized")
    resize("4")
    cluster.add(pod("one", cpu=1))
    cluster.expect(one=UNSCHEDULABLE)

    # More than the node has: the kubelet will never grant it, so it must not count.
    resize("100")
    kubelet.thaw("resized")
    cluster.expect(one=BOUND)
    assert facts.condition(cluster.pods("resized")[0], "PodResizePending")["reason"] == "Infeasible"
