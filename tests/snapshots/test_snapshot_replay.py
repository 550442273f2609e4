"""In the file, two nodes are full: `first` has an hour left, and `endless` has run for one."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from muster.cli import app
from muster.objects.manifests import gang, node, pod
from muster.simulator.clock import MINUTE_MS, START_MS, Clock
from muster.simulator.store import Store
from muster.snapshots import write_objects

FILE = Path(__file__).with_name("version-1.jsonl")
TRACE = Path(__file__).parents[2] / "examples/simulator/jobs.csv"


def replay(*arguments, file=FILE):
    words = ["simulate", "replay", *map(str, (file, *arguments))]
    return CliRunner().invoke(app, words, env={"COLUMNS": "200"})


def runs(*arguments, file=FILE):
    return json.loads(replay(*arguments, "--processes", 1, "-o", "json", file=file).stdout)["runs"]


def minutes(run, event):
    """Cut to fives, since grace periods add up."""
    return {
        it["name"]: it["afterSeconds"] // 300 * 5 for it in run["events"] if it["event"] == event
    }


def test_work_ends_at_its_limit_and_without_one_never():
    (run,) = runs()
    assert minutes(run, "start") == {"small": 0}
    assert minutes(run, "end") == {"small": 30, "first": 60}
    assert {it["name"]: it["outlook"] for it in run["waiting"]} == {
        "train": "notYet",
        "huge": "never",
    }


def test_an_assumed_runtime_lets_the_gang_start():
    (run,) = runs("--assume-runtime", "4h")
    assert minutes(run, "start") == {"small": 0, "train": 180}
    assert minutes(run, "end") == {"small": 30, "first": 60, "endless": 180, "train": 240}
    gpu_hours = 0.5 + 8 + 3 * 8 + 16
    assert run["allocationPercent"] == pytest.approx(100 * gpu_hours / (4 * 17), abs=0.5)
    assert [each["name"] for each in run["waiting"]] == ["huge"]
    (short,) = runs("--assume-runtime", "4h", "--horizon", "2h")
    assert (short["stoppedBy"], minutes(short, "start")) == ("horizon", {"small": 0})


def test_each_run_has_its_own_settings(tmp_path):
    store = Store(Clock(START_MS - 20 * MINUTE_MS))
    running = pod("running", 4, max_runtime="80m", nodeName="n1")
    waiting = [*gang("big", 2, 4, max_runtime="1h"), pod("long", 4, max_runtime="3h")]
    objects = list(map(store.put, [node("n1", 8), running, *waiting]))
    write_objects(file := tmp_path / "gap.jsonl.gz", objects, now=START_MS)
    held, unheld = runs("--compare", "unheld:gangs.holdAfter=1d", file=file)
    assert minutes(held, "start") == {"big": 60, "long": 120}
    assert minutes(unheld, "start") == {"long": 0, "big": 180}
    (changed,) = runs("--set", "gangs.holdAfter=1d", file=file)
    assert changed | {"name": "unheld"} == unheld


def test_the_tables_tell_what_happens_and_what_never_starts():
    lines = [line.split() for line in replay("--assume-runtime", "4h").stdout.splitlines()]
    assert ["3.0h", "default", "Gang/train", "starts", "vision", "2", "16"] in lines
    assert ["default", "Pod/huge", "default", "Unschedulable"] in [line[:4] for line in lines]


@pytest.mark.parametrize(
    ("file", "arguments", "said"),
    [
        (FILE, ["--nodes", 4], "--nodes is for traces"),
        (FILE, ["--time-limits", "none"], "--time-limits is for traces"),
        (FILE, [TRACE], "is replayed by itself"),
        (FILE, ["--compare", "fifo"], "--compare fifo: a snapshot's queues"),
        (FILE, ["--set", "queues.weight=2"], "--set queues.weight=2: a snapshot's queues"),
        (FILE, ["--set", "takeOver=[kai]"], "takeOver and owners"),
        (FILE, ["--set", "gangs.holdAftr=1m"], 'did you mean "holdAfter"'),
        (FILE, ["--assume-runtime", "long"], "--assume-runtime long: write a duration"),
        (TRACE, ["--horizon", "1d"], "--horizon is for snapshots"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(file, arguments, said):
    result = replay(*arguments, file=file)
    assert result.exit_code == 2
    assert said in result.stderr
