"""The short form of `python -m bench faults`."""

import json
import subprocess
import sys
from pathlib import Path

from bench.users import Form

KILLS = ["kill-in-gang", "kill-in-preemption", "kill-in-holder-start"]
OTHERS = [
    *("restart-api-server", "expire-watches", "run-kube-scheduler"),
    *("throttle", "delay-replies", "drop-replies"),
]


def test_the_promises_hold_through_a_round_of_faults(tmp_path):
    figures, kinds = tmp_path / "faults.json", KILLS + OTHERS
    arguments = [f"--faults={len(kinds)}", "--lease-duration=4", f"--json={figures}"]
    result = subprocess.run(
        [sys.executable, "-m", "bench", "faults", *arguments, *(f"--kind={it}" for it in kinds)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(figures.read_text())
    assert not any(report["breaches"].values())
    faults = {fault["kind"]: fault for fault in report["faults"]}
    assert faults.keys() == set(kinds)
    assert all(fault["binds"] for fault in faults.values())
    assert {kind for kind in kinds if faults[kind]["seconds_to_next_bind"]} == set(KILLS)
    assert all(report["flow"][f"finished: {form.value}"] for form in Form)
