"""Each case can be worked out by hand. Nodes have 8 GPUs, and a grace period is 30 s."""

import pytest
import yaml

from muster.objects.manifests import node, queue
from muster.objects.names import GPU, GPU_MODEL

HEADER = "job,queue,submit,duration,gpus\n"
LIMITED = "job,submit,duration,gpus,time_limit\n"


def near(value):
    """The engine may take a few virtual milliseconds."""
    return pytest.approx(value, abs=0.01, rel=1e-4)


def worst(run, grouping="byQueue"):
    return {name: each["worstSeconds"] for name, each in run["waits"][grouping].items()}


def test_waits_and_allocation(replay):
    report = replay(
        HEADER + "a,q,100,600,8\nb,q,200,100,4\nc,q,300,100,2\nd,q,1100,50,1", "--nodes", 1
    )
    (run,) = report["runs"]
    assert worst(run, "bySize") == {"1": 0, "2": 400, "3-4": 500, "5-8": 0}
    assert (run["waits"]["all"]["medianSeconds"], run["waits"]["all"]["p99Seconds"]) == (200, 500)
    assert run["allocation"]["meanPercent"] == near(100 * (4800 + 400 + 200) / 8000)
    assert run["lastEndSeconds"] == near(1050)
    timeline = run["timeline"]
    area = sum(timeline["allocatedPercent"]) / 100 * 8 * timeline["stepSeconds"]
    assert area == near(5450)
    assert (timeline["allocatedPercent"][100], timeline["waitingGpus"][100]) == (100, 6)


def test_the_p99_is_by_nearest_rank(replay):
    rows = "".join(f"j{index},q,0,10,8\n" for index in range(200))
    waits = replay(HEADER + rows, "--nodes", 1)["runs"][0]["waits"]["all"]
    figures = waits["medianSeconds"], waits["p99Seconds"], waits["worstSeconds"]
    assert figures == pytest.approx((995, 1970, 1990), abs=0.5)


def test_a_gang_is_held_room_where_fifo_blocks_and_skip_ahead_starves_it(replay):
    jobs = HEADER + "a,q,0,2000,8\ngang,q,100,100,16\nb,q,200,1000,8\nc,q,1100,3000,8\n"
    report = replay(jobs, "--nodes", 2, "--compare", "fifo", "--compare", "skip-ahead")
    waits = {
        run["name"]: [run["waits"][kind]["worstSeconds"] for kind in ("multiNode", "singleNode")]
        for run in report["runs"]
    }
    assert waits == {"muster": [1900, 1000], "fifo": [1900, 1900], "skip-ahead": [4100, 100]}


def test_time_limits_let_work_fill_held_room_and_are_stated(replay):
    jobs = LIMITED + "a,0,5000,8,5000\ngang,100,100,16,100\nfiller,1000,1000,8,1000\n"
    for limits, wait, words in (
        ("none", 4100, "no job states one"),
        ("trace", 0, "repeat the durations, so this run knows the future"),
        ("2x", 0, "2 times each job's duration, so this run knows the future"),
    ):
        report = replay(jobs, "--nodes", 2, "--time-limits", limits)
        assert report["runs"][0]["waits"]["singleNode"]["worstSeconds"] == wait
        assert report["runs"][0]["jobs"]["finished"] == 3
        assert words in report["assumptions"][0]


def test_a_job_that_its_time_limit_stops_is_over(replay):
    jobs = LIMITED + "slow,0,5000,16,1000\nnext,10,100,8,\n"
    (run,) = replay(jobs, "--nodes", 2, "--time-limits", "trace")["runs"]
    assert run["jobs"] == {"finished": 1, "timedOut": 1, "unfinished": 0, "neverStarted": 0}
    assert run["waits"]["singleNode"]["worstSeconds"] == pytest.approx(1020, abs=1)
    assert run["evictions"]["count"] == 0


@pytest.mark.parametrize(("options", "kept"), [([], 0), (["--checkpoint", "5m"], 900)])
def test_an_evicted_gang_is_made_again_and_loses_its_progress(replay, options, kept):
    jobs = HEADER + "borrower,guest,0,2000,16\nowner,Host Team,1000,500,8\n"
    (run,) = replay(jobs, "--nodes", 2, "--queue", "Host Team=16", *options)["runs"]
    assert worst(run) == {"Host Team": 30, "guest": 500}
    assert run["waits"]["multiNode"]["toFirstStart"]["worstSeconds"] == 0
    assert run["evictions"] == {
        "count": 1,
        "jobs": 1,
        "gpuHoursLost": near(16 * (1030 - kept) / 3600),
        "byCause": {"Guarantee": 1},
    }
    assert run["allocation"] == {"meanPercent": near(100), "usefulPercent": near(kept / 10)}
    assert run["lastEndSeconds"] == near(1530 + 2000 - kept)


def test_fairness_is_what_a_queue_got_of_what_it_was_due(replay):
    jobs = HEADER + "a,first,0,300,8\nb,second,0,100,4\n"
    report = replay(jobs, "--nodes", 1, "--compare", "fifo")
    assert report["runs"][1]["fairness"] == {
        "leastServedPercent": near(25),
        "jainIndex": near(1.25**2 / 2 / (1 + 0.25**2)),
        "byQueue": {
            "first": {"dueGpus": 4, "gpuHours": near(2400 / 3600), "servedPercent": near(100)},
            "second": {"dueGpus": 4, "gpuHours": near(400 / 3600), "servedPercent": near(25)},
        },
    }


def test_a_job_that_never_starts_is_counted_and_explained(replay):
    report = replay(HEADER + "huge,q,0,10,64\nsmall,q,5,10,1\n", "--nodes", 2, "--compare", "fifo")
    for run in report["runs"]:
        assert (run["jobs"]["neverStarted"], run["jobs"]["finished"]) == (1, 1)
        multi = run["waits"]["multiNode"]
        assert (multi["jobs"], multi["neverStarted"], multi["p99Seconds"]) == (1, 1, None)
        assert [(job["job"], job["reason"]) for job in run["stranded"]] == [
            ("huge", "Unschedulable")
        ]


def test_jobs_that_evict_each_other_for_ever_do_not_keep_the_replay_going(replay):
    jobs = HEADER + "a,one,0,4h,8\nb,two,0,4h,8\n"
    (run,) = replay(jobs, "--nodes", 1, "--set", "fairShare.strength=1")["runs"]
    assert run["jobs"]["unfinished"] == len(run["stranded"]) == 2
    (run,) = replay(jobs, "--nodes", 1, "--set", "fairShare.strength=1", "--checkpoint", "10m")[
        "runs"
    ]
    assert run["jobs"]["finished"] == 2


def test_shares_fill_one_card(replay):
    jobs = HEADER + "a,q,0,100,0.5\nb,q,0,100,0.5\nc,q,0,100,0.25\n"
    (run,) = replay(jobs, "--nodes", 1, "--gpus-per-node", 1)["runs"]
    assert (run["waits"]["all"]["medianSeconds"], worst(run)) == (0, {"q": 100})


def test_a_load_sizes_the_cluster(replay):
    rows = "".join(f"j{index},q,0,2000,4\n" for index in range(9)) + "last,q,1000,1,1\n"
    assert replay(HEADER + rows, "--load", "90%")["cluster"] == {
        "nodes": 5,
        "gpus": 40,
        "loadPercent": 90,
    }


KUBECTL_LIST = """\
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: n, creationTimestamp: 2026-01-01T00:00:00Z, labels: {driver: 12.10}}
  spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
  status: {allocatable: {cpu: 8, memory: 64Gi, nvidia.com/gpu: "4"}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}
- {apiVersion: v1, kind: Service, metadata: {name: other}}
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: team-a}
spec: {minRuntime: 200s, namespaces: [elsewhere]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: muster}
data:
  config.yaml: |
    gangs: {holdAfter: 1h}
"""


def test_manifests_give_nodes_queues_priorities_and_settings(replay, save):
    jobs = "job,queue,submit,duration,gpus,cpus,priority\n"
    jobs += "low,Team_A,0,1000,0,8,\nhigh,Team_A,100,100,2,1,urgent\n"
    rival = save(
        "rival.yaml", "apiVersion: muster.sh/v1alpha1\nkind: Queue\nmetadata: {name: team-a}"
    )
    report = replay(
        jobs,
        *("-f", save("cluster.yaml", KUBECTL_LIST), "--compare", rival),
        *("--compare", "calm: queues.minRuntime=1h, gangs.holdAfter=2h"),
    )
    runs = report["runs"]
    assert [run["name"] for run in runs] == ["muster", str(rival), "calm"]
    assert [worst(run, "bySize")["2"] for run in runs] == pytest.approx([130, 30, 900], abs=1)
    assert [run["settings"]["gangs"]["holdAfter"] for run in runs] == ["1h", "1h", "2h"]
    assert runs[0]["evictions"]["byCause"] == {"Priority": 1}
    assert "Not read from the manifests: 1 Service." in report["assumptions"]


def test_a_queue_keeps_to_its_limit_for_a_flavor(replay, save):
    flavors = {"h100": {"nodeSelector": {GPU_MODEL: "H100"}}}
    objects = [
        *(node(model.lower(), 8, model=model) for model in ("A100", "H100")),
        queue("q", flavors={"h100": {"limit": {GPU: 4}}}, flavorOrder=["h100"]),
    ]
    report = replay(
        HEADER + "".join(f"j{index},q,0,600,4\n" for index in range(4)),
        *("-f", save("cluster.yaml", yaml.safe_dump_all(objects))),
        *("--config", save("config.yaml", yaml.safe_dump({"flavors": flavors}))),
        *("--compare", "skip-ahead"),
    )
    assert [worst(run)["q"] for run in report["runs"]] == [near(600), 0]


def test_jobs_without_gpus_run_only_where_the_nodes_cpus_are_known(replay, examples):
    text = (examples / "sacct.txt").read_text()
    by_flags = replay(text, "--nodes", 4)
    by_manifests = replay(text, "-f", examples / "cluster.yaml")
    assert (by_flags["trace"]["jobs"], sum(by_flags["trace"]["leftOut"].values())) == (6, 3)
    assert by_manifests["runs"][0]["jobs"]["finished"] == 7


def test_helios_is_replayed_whole(replay, traces):
    text = (traces / "helios-venus/helios_venus_2vc_sept.csv").read_text()
    report = replay("".join(text.splitlines(True)[:409]), "--nodes", 22, "--time-limits", "trace")
    assert report["runs"][0]["jobs"]["finished"] == 400
    assert "knows the future" in report["assumptions"][0]
