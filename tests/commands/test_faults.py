"""The short form of `python -m bench faults`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench.faults import rig as rigs
from bench.faults.checker import Breach
from bench.faults.kinds import KINDS, STRANGER, run_kube_scheduler
from bench.users import Form
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.faulty_proxy import altered

KILLS = ["kill-in-gang", "kill-in-preemption", "kill-in-holder-start"]
OTHERS = [
    *("restart-api-server", "expire-watches", "run-kube-scheduler"),
    *("throttle", "delay-replies", "drop-replies"),
]
SLOW = [kind for kind in KINDS if kind not in KILLS + OTHERS]


@pytest.mark.parametrize(
    "kinds",
    [
        pytest.param(KILLS + OTHERS, id="quick"),
        pytest.param(SLOW, id="slow", marks=pytest.mark.long),
    ],
)
def test_the_promises_hold_through_a_round_of_faults(tmp_path, kinds):
    figures = tmp_path / "faults.json"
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
    timed = {kind for kind in kinds if faults[kind]["seconds_to_next_bind"]}
    assert timed == {*KILLS, "pause-leader"}.intersection(kinds)
    assert all(report["flow"][f"finished: {form.value}"] for form in Form)


@pytest.mark.long
def test_a_muster_that_cannot_see_another_schedulers_pods_is_caught():
    with ControlPlane() as plane, rigs.set_up(plane, seed=0, lease_seconds=4) as rig:
        rig.recover()
        for replica in rig.replicas.each:
            replica.proxy.on(r"^GET /api/v1/pods\?", altered(labelSelector=f"!{STRANGER}"))
            replica.proxy.end_watches()
        assert run_kube_scheduler(rig).proof.endswith("was bound")
        rig.wait_for(lambda: Breach.NODE in {it.breach for it in rig.findings()}, "the finding")
