"""`muster demo` as a user runs it. Each run has a control plane of its own."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import urllib3
from rich.console import Console

from muster.sandbox.polling import wait_for
from muster.terminal import plain

TRY_A_SHARE = (
    "kubectl run half --image x --dry-run=server -o yaml --annotations muster.sh/gpu-fraction=0.5 "
    """--overrides '{"spec": {"schedulerName": "muster"}}'"""
)


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def demo(scratch):
    """Starts the demo, and checks afterwards that it left no process and no file."""

    @contextmanager
    def start(*arguments):
        with subprocess.Popen(
            [sys.executable, "-m", "muster", "demo", *arguments],
            env=os.environ | {"TMPDIR": str(scratch), "COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    # A shell's background job ignores SIGINT, and its children would too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, inherited)
    assert processes_in(scratch) == []
    assert list(scratch.iterdir()) == []


def processes_in(folder):
    """Every child of the demo has its scratch folder on its command line."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [line for line in listing.splitlines() if f"{folder}/" in line]


def wait_for_api_server(scratch):
    wait_for(lambda: "kube-apiserver" in "".join(processes_in(scratch)), "the API server", 300)


def test_it_shows_who_got_what_and_stays_up_for_kubectl_until_ctrl_c(demo, tmp_path):
    with demo("--keep") as process:
        export = next(line for line in process.stderr if "export KUBECONFIG=" in line)
        exports = export + process.stderr.readline()

        def shell(line):
            bare = {"HOME": str(tmp_path), "PATH": os.defpath}
            ran = subprocess.run(exports + line, shell=True, env=bare, capture_output=True)
            return ran.stdout.decode()

        listing = shell(process.stderr.readline())
        shell("kubectl create rolebinding ada --clusterrole edit --user ada")
        wait_for(lambda: "yes" in shell("kubectl auth can-i create jobs --as ada"), "ada's rights")
        wait_for(lambda: "NVIDIA_VISIBLE_DEVICES" in shell(TRY_A_SHARE), "the webhook")
        url = next(line for line in process.stderr if "dashboard is at" in line).split()[-1]
        with urllib3.PoolManager() as browser:
            overview = browser.request("GET", f"{url}overview").json()["overview"]
        process.send_signal(signal.SIGINT)
        shown = process.stdout.read()
        assert process.wait() == 0
    assert overview["nodes"]["gpus"]["capacity"] == 40
    assert "queue.muster.sh/vision" in listing
    assert "pod/detector-0" in listing
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    for start in (
        "vision detector gang of 2 x 8 GPU 2 of 2",
        "notebooks notebook 10 x 0.25 GPU 8 of 10",
        "notebook 2 OverLimit",
        "robotics grasping 1 x 6 GPU 1 of 1",
        "language sweep 6 x 1 GPU 2 of 6",
        "sweep 2 Guarantee",
        "sweep 2 Unschedulable",
        "video-model 4 Unschedulable",
        "half-submitted 2 WaitingForMembers",
        "typo 1 QueueNotFound",
        "Audit passed",
    ):
        assert any(row.startswith(start) for row in rows), shown


def test_it_schedules_openb_files(demo, tmp_path):
    nodes, pods = tmp_path / "nodes.csv", tmp_path / "pods.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\na,8000,8192,1,T4\nb,8000,8192,2,A10\n")
    pods.write_text(
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
        + "".join(f"share-{index},1000,1024,1,400,T4\n" for index in range(3))
        + "whole,1000,1024,2,1000,\n"
    )
    with demo("--nodes", nodes, "--pods", pods, "-o", "json") as process:
        shown, notes = process.communicate()
    assert process.returncode == 0, notes
    outcome = json.loads(shown)
    assert outcome["bound"] == {"a share of a card": 2, "whole cards": 1}
    assert outcome["waiting"] == {"Unschedulable": 1}
    assert (outcome["gpus_allocated"], outcome["findings"]) == (2.8, [])


def test_a_bad_file_is_refused_before_any_server_starts(demo, tmp_path):
    nodes = tmp_path / "[red]\x1b.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu\na,[bold]many,1,1\n")
    with demo("--nodes", nodes, "--pods", nodes) as process:
        _, notes = process.communicate()
    assert process.returncode == 2
    (line,) = notes.splitlines()
    assert r"[red]\x1b.csv, line 2, column 2 (cpu_milli): cannot use '[bold]many'" in line


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_ends_every_server_before_the_demo_exits(demo, scratch, stop):
    with demo() as process:
        wait_for_api_server(scratch)
        process.send_signal(stop)
        _, notes = process.communicate()
    assert process.returncode == 128 + stop
    assert "Traceback" not in notes


def test_no_server_survives_even_sigkill(demo, scratch):
    with demo() as process:
        wait_for_api_server(scratch)
        process.kill()
    wait_for(lambda: not processes_in(scratch), "the servers to end")


def test_text_from_the_cluster_is_shown_as_text():
    console = Console(file=io.StringIO(), force_terminal=True)
    console.print(plain("[red]:fire: \x1b[2J"))
    assert console.file.getvalue() == "[red]:fire: \\x1b[2J\n"
