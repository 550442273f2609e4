import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.reset import remove_workloads

ROOT = Path(__file__).parents[2]

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="CPU time is read from /proc")


def bench(tmp_path, *arguments):
    """What the command printed, and its JSON file."""
    figures = tmp_path / "figures.json"
    result = subprocess.run(
        [sys.executable, "-m", "bench", *arguments, "--rounds", "1", "--json", figures],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout, json.loads(figures.read_text())


@pytest.fixture
def bench_on_plane(plane, api, tmp_path, monkeypatch, capsys):
    """The same in this process, on the shared control plane, which saves one start a trial."""
    monkeypatch.syspath_prepend(ROOT)
    from bench.__main__ import main

    @contextmanager
    def emptied_afterwards():
        yield plane
        remove_workloads(api)
        api.delete_all("Node")

    def run(*arguments):
        figures = tmp_path / "figures.json"
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json", str(figures)])
        assert ended.value.code == 0
        return capsys.readouterr().out, json.loads(figures.read_text())

    monkeypatch.setattr("bench.planes.fresh", emptied_afterwards)
    monkeypatch.setattr("bench.trial._TRAILING_SECONDS", 0)
    yield run
    for peer in ("kube-scheduler", "bare-client"):
        if api.find("ServiceAccount", peer, NAMESPACE):
            api.delete("ServiceAccount", peer, NAMESPACE)
        for binding in api.list("ClusterRoleBinding"):
            if binding["metadata"]["name"].startswith(f"{peer}:"):
                api.delete("ClusterRoleBinding", binding["metadata"]["name"])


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
    assert sum(verdict is not None for verdict in verdicts) == 4
    assert "Targets" in printed
    assert "<svg" in flame.read_text()


@needs_linux
def test_workloads_with_a_rule_are_bound_by_it_and_not_given_to_the_bare_client(bench_on_plane):
    _, report = bench_on_plane(
        *("bind", "--nodes", 10, "--pods", 30, "--rounds", 1),
        *("--workload", "anti-affinity", "--workload", "spread"),
        *("--contender", "muster", "--contender", "bare-client"),
    )
    ran = {name: list(summary["medians"]) for name, summary in report["workloads"].items()}
    assert ran == {"anti-affinity": ["muster"], "spread": ["muster"]}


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


def test_chosen_probes_of_the_differential_test_are_asked_alone(bench_on_plane):
    printed, report = bench_on_plane("differential", "--seed", 2, "--probe", 0, "--probe", 3)
    asked = {rule: counts["pairs"] for rule, counts in report["rules"].items() if counts["pairs"]}
    assert asked == {"node selector": 1, "taints": 1}
    assert (report["seeds"], report["disagreements"]) == ([2], [])
    assert "Pairs, by their main rule" in printed
