import dataclasses
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from muster.objects import manifests
from muster.sandbox import binaries
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.reset import remove_nodes, remove_workloads

ROOT = Path(__file__).parents[2]

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="CPU time is read from /proc")


def bench(tmp_path, *arguments, rounds=1):
    """What the command printed, and its JSON file."""
    figures = tmp_path / "figures.json"
    result = subprocess.run(
        [sys.executable, "-m", "bench", *arguments, "--rounds", str(rounds), "--json", figures],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout, json.loads(figures.read_text())


@pytest.fixture
def main(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from bench.__main__ import main

    return main


@pytest.fixture
def bench_on_plane(main, plane, api, tmp_path, monkeypatch, capsys):
    """The same in this process, on the shared control plane, which saves one start a trial."""

    def empty():
        remove_workloads(api)
        remove_nodes(api)
        if api.find("FlowSchema", "contenders"):
            api.delete("FlowSchema", "contenders")
        for peer in ("kube-scheduler", "bare-client"):
            if api.find("ServiceAccount", peer, NAMESPACE):
                api.delete("ServiceAccount", peer, NAMESPACE)
                for binding in api.list("ClusterRoleBinding"):
                    if binding["metadata"]["name"].startswith(f"{peer}:"):
                        api.delete("ClusterRoleBinding", binding["metadata"]["name"])

    @contextmanager
    def emptied_afterwards():
        try:
            yield plane
        finally:
            empty()

    def run(*arguments):
        figures = tmp_path / "figures.json"
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json", str(figures)])
        assert ended.value.code == 0
        return capsys.readouterr().out, json.loads(figures.read_text())

    monkeypatch.setattr("bench.planes.fresh", emptied_afterwards)
    monkeypatch.setattr("bench.binding.trial.TRAILING_SECONDS", 0)
    monkeypatch.setattr("bench.meters._MOST_IDLE_TRIES", 0)
    return run


@pytest.fixture
def refusal(main, tmp_path, monkeypatch, capsys):
    """The message with which the command refuses its arguments, before it starts any server."""
    monkeypatch.setattr("bench.planes.fresh", None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        assert ended.value.code == 2
        return " ".join(capsys.readouterr().err.replace("│", "").split())

    return run


def fake_volcano(folder, script):
    """A directory for --volcano, whose scheduler is a shell script and whose CRDs take anything."""

    def definition(plural, group, kind, scope="Cluster", **version):
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version |= {"name": "v1beta1", "served": True, "storage": True}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}.volcano.sh"},
            "spec": {
                "group": f"{group}.volcano.sh",
                "scope": scope,
                "names": {"plural": plural, "kind": kind},
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            },
        }

    definitions = [
        definition("podgroups", "scheduling", "PodGroup", "Namespaced"),
        definition("queues", "scheduling", "Queue", subresources={"status": {}}),
        definition("numatopologies", "nodeinfo", "Numatopology"),
        definition("hypernodes", "topology", "HyperNode"),
        definition("nodeshards", "shard", "NodeShard"),
    ]
    (folder / "crds.yaml").write_text(yaml.safe_dump_all(definitions))
    (folder / "vc-scheduler").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "vc-scheduler").chmod(0o755)
    return folder


@needs_linux
def test_a_tiny_benchmark_measures_every_contender_and_judges_every_target(
    bench_on_plane, tmp_path
):
    flame = tmp_path / "flame.svg"
    printed, report = bench_on_plane(
        *("--nodes", 10, "--pods", 60, "--rounds", 1, "--workload", "single-pods", "--flame", flame)
    )
    summary = report["workloads"]["single-pods"]
    assert summary["medians"].keys() == {"muster", "kube-scheduler", "bare-client"}
    for medians in summary["medians"].values():
        assert medians["spans"]["from_start"]["cpu_ms_a_pod"] > 0
    assert summary["medians"]["muster"]["engine_cpu_ms_a_pod"]["decide"] > 0
    verdicts = [span["met"] for target in summary["targets"] for span in target["spans"].values()]
    assert sum(verdict is not None for verdict in verdicts) == 5
    assert summary["medians"]["bare-client"]["writes_a_pod"]["POST pods/binding 201"] == 1
    assert report["sat_out"] == ["volcano", "kai"]
    assert "kai sits out" in printed
    assert "Targets" in printed
    assert "<svg" in flame.read_text()


@needs_linux
@pytest.mark.long
def test_workloads_with_a_rule_are_bound_by_it_and_not_given_to_the_bare_client(bench_on_plane):
    _, report = bench_on_plane(
        *("bind", "--nodes", 10, "--pods", 30, "--rounds", 1),
        *("--workload", "anti-affinity", "--workload", "spread"),
        *("--contender", "muster", "--contender", "bare-client"),
    )
    ran = {name: list(summary["medians"]) for name, summary in report["workloads"].items()}
    assert ran == {"anti-affinity": ["muster"], "spread": ["muster"]}


@needs_linux
@pytest.mark.long
def test_claims_are_timed_beside_kube_scheduler_and_halves_keep_to_their_writes(bench_on_plane):
    printed, report = bench_on_plane(
        *("--nodes", 3, "--pods", 20, "--rounds", 1),
        *("--workload", "claims", "--workload", "half-gpus"),
    )
    claims, halves = report["workloads"]["claims"], report["workloads"]["half-gpus"]
    assert claims["medians"].keys() == {"muster", "kube-scheduler"}
    assert claims["medians"]["muster"]["writes_a_pod"]["PATCH resourceclaims/status 200"] == 1
    assert claims["targets"][0]["spans"]["from_start"]["met"] is not None
    assert halves["rounds"][0].keys() == {"muster"}
    assert halves["rounds"][0]["muster"]["shared_cards_a_pod"] == 0.5
    assert halves["targets"][0]["spans"]["from_start"]["met"]
    assert "1 a pod, 2 a card" in printed


@needs_linux
@pytest.mark.long
def test_the_gangs_of_jobs_are_timed_beside_the_same_gangs_given_by_labels(bench_on_plane):
    printed, report = bench_on_plane(
        *("owners", "--nodes", 2, "--jobs", 3, "--parallelism", 4, "--rounds", 1)
    )
    writes = {name: of["writes_a_pod"] for name, of in report["medians"].items()}
    assert writes.keys() == {"muster", "muster-by-labels"}
    assert [each["POST pods/binding 201"] for each in writes.values()] == [1, 1]
    verdicts = [span["met"] for target in report["targets"] for span in target["spans"].values()]
    assert sum(verdict is not None for verdict in verdicts) == 2
    assert "Targets" in printed


@needs_linux
@pytest.mark.long
def test_a_tiny_admission_keeps_to_its_quota_and_counts_only_the_contenders_writes(tmp_path):
    printed, report = bench(
        tmp_path, "admission", "--scale", "0.005", "--scenario", "cohorts", "--contender", "muster"
    )
    summary = report["scenarios"]["cohorts"]
    figures = summary["medians"]["muster"]["spans"]["arriving"]
    assert 0 < figures["quota_peak_percent"] <= 100
    assert figures["jobs_a_second"] <= summary["most_jobs_a_second"]
    writes = summary["medians"]["muster"]["writes_a_pod"]
    assert [request for request in writes if " jobs" in request] == ["PATCH jobs 200"]
    assert "Targets" in printed


def test_a_preempted_job_holds_quota_to_no_use_and_waits_until_its_last_admission(main):
    from bench.admission.ledger import Ledger
    from bench.admission.scenarios import LARGE, Job, Queue, Scenario

    queue = Queue("q", "c", nominal_cpus=40, borrowing_limit=0)
    ledger = Ledger(Scenario("one", [queue], [Job("a", queue, LARGE)], is_backlog=True))
    for now, suspended, ended in ((1, False, False), (2, True, False), (3, False, False)):
        ledger.see("a", suspended, ended, now)
    ledger.see("a", False, True, 4)
    assert ledger.figures(0, 4) == {
        "seconds": 4,
        "admissions_a_second": 0.5,
        "jobs_a_second": 0.25,
        "preemptions": 1,
        "quota_held_percent": 25,
        "quota_useful_percent": 12.5,
        "quota_peak_percent": 50,
        "large_mean_seconds": 3,
        "large_p99_seconds": 3,
    }


def test_more_jobs_than_the_nodes_have_room_for_are_refused(refusal):
    assert "have room for 8" in refusal("owners", "--nodes", 1)


def test_one_write_beyond_the_allowance_misses_the_target_and_events_do_not_count(main):
    from bench.binding.results import summarise
    from bench.binding.trial import Trial

    def met(**more):
        writes = {"POST pods/binding 201": 1, "POST pods 201": 0.5, "POST events 201": 3, **more}
        trial = Trial({"from_start": {}}, writes_a_pod=writes, shared_cards_a_pod=0.5)
        (target,) = summarise("half-gpus", [{"muster": trial}])["targets"]
        return target["spans"]["from_start"]["met"]

    assert met(other=0.5)
    assert not met(other=0.5005)


@needs_linux
@pytest.mark.long
def test_gangs_are_bound_on_the_uneven_nodes_of_a_file(bench_on_plane, tmp_path):
    nodes = [manifests.node(f"has-{gpus}", gpus, unschedulable=True) for gpus in (0, 2, 5, 8)]
    file = tmp_path / "nodes.yaml"
    file.write_text(yaml.safe_dump({"kind": "List", "items": nodes}))
    _, report = bench_on_plane(
        *("--nodes-from", file, "--pods", 7, "--gpus-a-pod", 2, "--gang-size", 3, "--rounds", 1),
        *("--workload", "gangs", "--contender", "muster", "--contender", "bare-client"),
    )
    assert (report["nodes"], report["room"]) == (4, 7)
    assert report["workloads"]["gangs"]["medians"].keys() == {"muster", "bare-client"}


@needs_linux
@pytest.mark.long
def test_a_trickle_times_every_pod_that_follows_the_warm_up(bench_on_plane):
    _, report = bench_on_plane(
        *("--nodes", 4, "--arrivals", 10, "--arrival-rate", 200, "--rounds", 1),
        *("--workload", "trickle"),
    )
    summary = report["workloads"]["trickle"]
    assert summary["medians"].keys() == {"muster", "kube-scheduler"}
    for trial in summary["rounds"][0].values():
        figures = trial["spans"]["arriving"]
        assert len(trial["waits_ms"]) == 10
        assert 0 < figures["median_ms"] <= figures["p99_ms"] <= figures["worst_ms"]
        assert "POST pods 201" not in trial["writes_a_pod"]
    assert summary["targets"][0]["spans"]["arriving"]["met"] is not None


@needs_linux
@pytest.mark.long
def test_a_peer_that_gives_up_is_reported_and_finds_the_same_cluster_in_the_next_round(tmp_path):
    script = f"""
        kubectl="{binaries.fetch()}/kubectl --cache-dir $DEBUG_SOCKET_DIR/cache"
        $kubectl get podgroups.scheduling.volcano.sh large -o jsonpath='gang of {{.spec.minMember}}'
        echo '{{"kind": "Binding", "apiVersion": "v1", "metadata": {{"name": "large-0"}},
            "target": {{"name": "node-0"}}}}' | $kubectl create --validate=false -f - >/dev/null
    """
    printed, report = bench(
        tmp_path,
        *("--volcano", fake_volcano(tmp_path, script), "--contender", "volcano"),
        *("--workload", "large-gang", "--large-gang", "3", "--nodes", "1"),
        rounds=2,
    )
    summary = report["workloads"]["large-gang"]
    reasons = [each["volcano"]["shortfall"]["reason"] for each in summary["rounds"]]
    assert reasons == 2 * ["and then vc-scheduler ended with status 0:\ngang of 3"]
    assert summary["medians"] == {}
    assert "did not finish" in printed


@needs_linux
@pytest.mark.long
def test_muster_out_of_time_is_a_wrong_outcome_and_earlier_trials_are_kept(
    bench_on_plane, tmp_path, monkeypatch
):
    from bench.binding.contenders import CONTENDERS, MUSTER, Running

    def idle(plane, _):
        return lambda: Running([plane.processes.start("idle", ["sleep", "60"])])

    muster = dataclasses.replace(MUSTER, prepare=idle)
    peer = dataclasses.replace(CONTENDERS["bare-client"], prepare=idle)
    # The peer goes first, so that there is an earlier trial.
    monkeypatch.setattr("bench.binding.command.CONTENDERS", {"muster": peer, "bare-client": muster})
    with pytest.raises(AssertionError, match="Muster bound 0 of 2 pods"):
        bench_on_plane(
            *("--nodes", 1, "--pods", 2, "--workload", "single-pods", "--time-limit", 0.1),
            *("--contender", "muster", "--contender", "bare-client"),
        )
    summary = json.loads((tmp_path / "figures.json").read_text())["workloads"]["single-pods"]
    assert summary["rounds"][0]["bare-client"]["shortfall"]["at_best"] == {
        "from_start": {"pods_a_second": 20}
    }


def test_being_ahead_is_judged_from_launch_and_at_the_best_for_a_peer_that_was_cut_short(main):
    from bench.binding.results import summarise
    from bench.binding.trial import Shortfall, Trial

    def ran(from_launch, from_first_bind):
        rates = {"from_start": from_launch, "binding": from_first_bind}
        return Trial({span: {"pods_a_second": rate} for span, rate in rates.items()})

    cut_short = Shortfall(1, 600, 30, "and ran out of time", {"from_start": {"pods_a_second": 20}})
    trials = {
        "muster": ran(100, 900),
        "kube-scheduler": ran(200, 300),
        "volcano": Trial({}, shortfall=cut_short),
        "kai": Trial({}, shortfall=Shortfall(0, 600, 1, "and then ended", {})),
    }
    targets = summarise("gangs", [trials, {"muster": ran(1, 1)}])["targets"]
    assert {target["peer"]: target["spans"]["from_start"] for target in targets} == {
        "kube-scheduler": {"ratio": 0.5, "met": False},
        "volcano": {"ratio": 5, "met": True},
        "kai": {"ratio": None, "met": None},
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--nodes 2 --pods 17", "single-pods has 17 pods of 1 nvidia.com/gpu"),
        ("--nodes 9 --gpus-a-node 3 --gpus-a-pod 2 --pods 10", "the 9 nodes have room for 9"),
        ("--gpus-a-pod 0 --workload claims", "the pods of claims need a GPU"),
        ("--gpus-a-pod 9", "no node has room"),
        ("--large-gang 8001", "--large-gang: the workload large-gang has 8,001 pods"),
        ("--nodes-from nodes.json --nodes 3", "takes the place of --nodes"),
        ("--nodes-from nowhere.json", "No such file"),
        ("--contender kai", "needs --kai DIR"),
        ("--kai nowhere", "is not a directory"),
        ("admission --kueue manager", "give both --kueue and --kueue-crds"),
        ("admission --contender kueue", "needs --kueue FILE"),
        ("--kai .", "has no program named scheduler"),
    ],
)
def test_arguments_that_cannot_work_are_refused_before_any_trial(refusal, arguments, message):
    assert message in refusal(*arguments.split())


def test_a_peer_without_its_crds_is_refused(refusal, tmp_path):
    (fake_volcano(tmp_path, "") / "crds.yaml").unlink()
    assert "has the CRD podgroups.scheduling.volcano.sh" in refusal("--volcano", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no nodes"),
        ("NAME STATUS\nnode-0 Ready", "something other than Kubernetes objects"),
        (json.dumps({"items": [manifests.pod("a")]}), "a Pod, which is not a Node"),
        (json.dumps({"items": 2 * [manifests.node("a")]}), "the node a is in it 2 times"),
        (json.dumps(manifests.node("a", cpu="many")), "node a, 'many' is not a quantity"),
    ],
)
def test_a_file_that_is_not_a_list_of_nodes_is_refused(refusal, tmp_path, content, message):
    (tmp_path / "nodes").write_text(content)
    assert message in refusal("--nodes-from", "nodes")


def test_a_tiny_reclaim_is_measured_in_the_engine_for_every_case_and_size(tmp_path):
    printed, report = bench(tmp_path, "reclaim", "--nodes", "4", "--nodes", "40")
    runs = {(run["case"], run["nodes"]): run["medians"] for run in report["runs"]}
    assert runs.keys() == {(case, n) for case in ("half", "blocked", "tenth") for n in (4, 40)}
    half = runs["half", 40]
    assert 0 < half["plan_decide_ms"] <= half["answer_decide_ms"] < half["answer_all_ms"]
    assert 0 < half["longest_step_ms"] < half["whole_all_ms"]
    assert runs["blocked", 40]["plan_decide_ms"] is None
    growth = {target["case"]: target["measured"] for target in report["targets"]}
    assert growth == {
        case: runs[case, 40]["answer_decide_ms"] / runs[case, 4]["answer_decide_ms"]
        for case in ("half", "blocked")
    }
    assert "Targets" in printed


@pytest.mark.long
def test_small_pods_are_timed_before_and_during_a_tiny_live_reclaim(bench_on_plane):
    _, report = bench_on_plane(
        "reclaim-live", "--nodes", 4, "--case", "half", "--seconds", 0.3, "--rounds", 1
    )
    (trial,) = (run["medians"] for run in report["runs"])
    assert 0 < trial["before_median_ms"] <= trial["before_worst_ms"]
    assert 0 < trial["during_median_ms"] <= trial["during_worst_ms"]
    assert trial["gang_seconds"] > 0
    assert trial["decide_ms"] > 0


def test_a_small_gang_is_measured_with_its_topology_and_without(tmp_path):
    printed, report = bench(tmp_path, "topology", "--nodes", "1500", "--pods", "128")
    assert report["cases"].keys() == {"flat", "nested"}
    for case in report["cases"].values():
        ruled, plain = case["medians"]["with"], case["medians"]["without"]
        assert ruled["racks"] < plain["racks"]
        assert case["ratios"]["decide_ms"] == ruled["decide_ms"] / plain["decide_ms"]
    assert "Targets" in printed


@pytest.mark.long
def test_growth_is_judged_by_the_ratio_of_the_large_size_to_the_small(tmp_path):
    printed, report = bench(tmp_path, "growth", "--nodes", "10", "--waiting", "20")
    for name, sizes in (("nodes", ["10", "100"]), ("mixed", ["20", "2000"])):
        case = report["cases"][name]
        small, large = (case["medians"][size][case["judged"]] for size in sizes)
        assert small > 0
        assert case["met"] == (large / small <= case["at_most"])
    assert "Ratio" in printed


@needs_linux
@pytest.mark.long
def test_memory_is_read_at_each_size_of_a_tiny_cluster(bench_on_plane, monkeypatch):
    monkeypatch.setattr("bench.growth.memory_trial._SETTLING_SECONDS", 0.5)
    _, report = bench_on_plane("memory", "--nodes", 10, "--relists", 0)
    sizes = [(each["nodes"], each["pods"]) for each in report["sizes"]]
    assert sizes == [(0, 0), (10, 100), (33, 1000), (100, 1000)]
    assert all(20 < each["listed"] <= each["relisted"] for each in report["sizes"])


@needs_linux
@pytest.mark.long
def test_questions_are_put_to_a_tiny_clusters_scheduler_and_judged_by_its_cold_start(
    bench_on_plane, monkeypatch
):
    from bench.questions.scene import Scene

    everything = Scene(12).questions()
    asked = {name: everything[name] for name in ("explain the first in line", "what-if a gang")}
    monkeypatch.setattr(Scene, "questions", lambda _: asked)
    monkeypatch.setattr("muster.sandbox.control_plane.ControlPlane.save", lambda *_: None)
    _, report = bench_on_plane("questions", "--nodes", 12, "--rounds", 1, "--seconds", 1)
    outcomes = report["rounds"][0]["outcomes"]
    assert outcomes["explain the first in line"] == "an estimate"
    assert all(row["met"] == (row["ratio"] < 0.1) for row in report["questions"].values())


@pytest.mark.long
def test_chosen_probes_of_the_differential_test_are_asked_alone(bench_on_plane):
    printed, report = bench_on_plane(
        "differential", "--seed", 2, "--probe", 0, "--probe", 3, "--suite", "pods"
    )
    asked = {rule: counts["pairs"] for rule, counts in report["rules"].items() if counts["pairs"]}
    assert asked == {"node selector": 1, "taints": 1}
    assert (report["seeds"], report["disagreements"]) == ([2], [])
    assert "Pairs, by their main rule" in printed


def test_an_hour_of_colocation_adds_batch_use_to_the_same_services(tmp_path):
    printed, report = bench(
        tmp_path,
        "colocation",
        *["--nodes", "2", "--days", "0.04", "--warm-up-days", "0.02", "--rounds", "1"],
    )
    alone, colocated, unguarded = (mode["medians"] for mode in report["modes"].values())
    assert alone["cpu_percent"] == alone["services_cpu_percent"]
    assert colocated["services_cpu_percent"] == alone["services_cpu_percent"]
    assert alone["cpu_percent"] + 20 < colocated["cpu_percent"]
    assert colocated["above_threshold_percent"] <= unguarded["above_threshold_percent"]
    assert "synthetic" in printed
