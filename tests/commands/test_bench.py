import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads CPU time from /proc")
def test_a_tiny_benchmark_measures_every_contender_and_judges_every_target(tmp_path):
    flame = tmp_path / "flame.svg"
    sizes = ["--nodes", "20", "--pods", "100", "--rounds", "1"]
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "bench",
            *sizes,
            "--json",
            tmp_path / "figures.json",
            "--flame",
            flame,
        ],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    summary = json.loads((tmp_path / "figures.json").read_text())["workloads"]["single-pods"]
    assert summary["medians"].keys() == {"muster", "kube-scheduler", "bare-client"}
    for medians in summary["medians"].values():
        assert medians["spans"]["from_start"]["cpu_ms_a_pod"] > 0
    assert summary["medians"]["muster"]["engine_cpu_ms_a_pod"]["decide"] > 0
    verdicts = [span["met"] for target in summary["targets"] for span in target["spans"].values()]
    assert sum(verdict is not None for verdict in verdicts) == 4
    assert "Targets" in result.stdout
    assert "<svg" in flame.read_text()
