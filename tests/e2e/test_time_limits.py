"""Work ends at its time limit, and known ends let small work fill the room held for a gang."""

from pathlib import Path

import yaml
from scene import BOUND, EVICTED, UNSCHEDULABLE, seconds

from muster.objects.manifests import gang, job, node, pod, queue
from muster.objects.names import MAX_RUNTIME

EXAMPLE = Path(__file__).parents[2] / "examples" / "preemptible-job.yaml"
HELD = "Room is held for it"


def test_a_job_is_warned_and_stopped_for_good_until_it_is_submitted_anew(cluster, api):
    finetune = yaml.safe_load(EXAMPLE.read_text())
    finetune["metadata"]["annotations"][MAX_RUNTIME] = "4s"
    cluster.run_controllers("job", "garbagecollector")
    cluster.kubelet.backdate_failures(60)
    cluster.add(node("n1", 8), queue("language"), finetune)
    cluster.eventually(cluster.evictions, {("TimeLimit", None): 2})
    cluster.eventually(lambda: len(cluster.events("TimeLimitExceeded")), 1)
    (warning,) = cluster.events("TimeLimitNear")
    assert warning["type"] == "Warning"
    assert seconds(warning["metadata"]["creationTimestamp"]) < seconds(cluster.records()[0]["time"])

    cluster.restart()
    cluster.expect(finetune={"TimeLimitExceeded": 2})
    assert "4s" in cluster.message("finetune")
    submitted = api.get("Job", "finetune")
    assert not submitted["status"].get("failed")
    record = f"owner.{submitted['metadata']['uid']}"
    cluster.expect_columns("GangRecord", record, Owner="Job/finetune")

    api.delete("Job", "finetune", propagationPolicy="Background")
    cluster.eventually(lambda: api.list("Pod") + api.list("GangRecord"), [])
    cluster.add(yaml.safe_load(EXAMPLE.read_text()))
    cluster.expect(finetune={BOUND: 2})


def test_a_queues_default_and_maximum_apply_below_it_to_any_work(cluster):
    cluster.add(node("n1", 8), queue("lab", defaultRuntime="1s"), queue("x", parent="lab"))
    cluster.add(
        queue("capped", maxRuntime="3s", guarantee=1), queue("y", parent="capped", guarantee=1)
    )
    cluster.add(pod("silent", 1, queue="x"), pod("stated", 1, queue="x", max_runtime="1h"))
    cluster.add(pod("greedy", 1, queue="y", max_runtime="1h", preemptible=False))
    cluster.expect(silent=EVICTED, greedy=EVICTED, stated=BOUND)
    assert cluster.evictions() == {("TimeLimit", None): 2}
    assert [event["involvedObject"]["name"] for event in cluster.events("TimeLimitCut")] == [
        "greedy"
    ]


def test_a_blocked_gang_gathers_room_and_only_work_that_ends_in_time_fills_it(cluster, api):
    cluster.configure(gangs={"holdAfter": "1s"})
    cluster.run_controllers("job")
    cluster.add(
        node("n1", 8), pod("first", 4, max_runtime="1h"), pod("second", 4, max_runtime="1h")
    )
    cluster.expect(first=BOUND, second=BOUND)
    cluster.add(gang("impossible", 3, 4), gang("large", 2, 4))
    cluster.expect(impossible=UNSCHEDULABLE, large=UNSCHEDULABLE)
    cluster.eventually(lambda: HELD in cluster.message("large"), True)
    assert "never start" in cluster.message("impossible")
    cluster.expect_columns("GangRecord", "large", Claim="Gathering")
    assert api.find("GangRecord", "impossible") is None

    cluster.finish("first")
    cluster.add(pod("endless", 1), pod("long", 1, max_runtime="2h"))
    cluster.add(pod("short", 1, max_runtime="10m"), pod("deadline", 1, activeDeadlineSeconds=600))
    cluster.add(job(pod("brief", 1), activeDeadlineSeconds=600))
    cluster.expect(
        short=BOUND, deadline=BOUND, brief={BOUND: 1}, endless=UNSCHEDULABLE, long=UNSCHEDULABLE
    )
    cluster.expect_restart_to_change_nothing()

    cluster.kubelet.finish(cluster.pods("brief")[0]["metadata"]["name"])
    cluster.finish("short", "deadline", "second")
    cluster.expect(large=BOUND, endless=UNSCHEDULABLE, long=UNSCHEDULABLE)
