import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads CPU time from /proc")
def test_a_tiny_benchmark_measures_every_contender_and_judges_every_target(tmp_path):
    flame = tmp_path / "flame.svg"
    printed, report = bench(tmp_path, "--nodes", "20", "--pods", "100", "--flame", flame)
    summary = report["workloads"]["single-pods"]
    assert summary["medians"].keys() == {"muster", "kube-scheduler", "bare-client"}
    for medians in summary["medians"].values():
        assert medians["spans"]["from_start"]["cpu_ms_a_pod"] > 0
    assert summary["medians"]["muster"]["engine_cpu_ms_a_pod"]["decide"] > 0
    verdicts = [span["met"] for target in summary["targets"] for span in target["spans"].values()]
    assert sum(verdict is not None for verdict in verdicts) == 4
    assert "Targets" in printed
    assert "<svg" in flame.read_text()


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


def test_small_pods_are_timed_before_and_during_a_tiny_live_reclaim(plane, api, monkeypatch):
    # On the shared control plane, since starting another takes longer than the trial.
    monkeypatch.syspath_prepend(ROOT)
    from bench.reclaim.cases import HALF
    from bench.reclaim.live_trial import reclaim_on

    trial = reclaim_on(plane, HALF, node_count=4, seconds=0.3)
    assert 0 < trial.before_median_ms <= trial.before_worst_ms
    assert 0 < trial.during_median_ms <= trial.during_worst_ms
    assert trial.gang_seconds > 0
    assert trial.decide_ms > 0
