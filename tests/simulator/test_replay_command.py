import json
import re
import sys
from xml.etree import ElementTree

import pytest

from muster.objects.manifests import node

JOBS = "job,queue,submit,duration,gpus\na,vision,0,100,8\nb,speech,50,100,8\n"
QUEUE = "apiVersion: muster.sh/v1alpha1\nkind: Queue\nmetadata: {name: vision}\n"


def test_processes_give_what_one_does(simulate, examples):
    words = "replay", examples / "jobs.csv", "-f", examples / "cluster.yaml", "-o", "json"
    alone, together = (
        json.loads(simulate(*words, "--compare", "fifo", "--processes", count).stdout)
        for count in (1, 2)
    )
    assert alone == together
    assert [run["jobs"]["finished"] for run in alone["runs"]] == [14, 14]


def test_a_users_text_stays_text(simulate, save, tmp_path):
    queue, job, run = "[/red]<b>$\\x^$研究", "<script>\x1b[2J", "_$a$ & [/b]"
    jobs = save("<i>.csv", f"{JOBS}c,{queue},0,1,1\n{job},vision,0,1,64\n")
    options = "--nodes", 1, "--processes", 1, "--compare", f"{run}:gangs.holdAfter=1h"
    printed = simulate("replay", jobs, *options, "--html", tmp_path / "out.html").stdout
    for text in (queue, run, "<script>\\x1b[2J", "Time limits: no job states one."):
        assert text in printed

    page = (tmp_path / "out.html").read_text()
    assert not re.search(r"<(script|b|i)>|\x1b|src=|href=\"[^#]", page)
    assert "Time limits: no job states one." in page
    plots = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]
    assert len(plots) == 4
    assert {queue, run} <= set(plots[-1].itertext())


def test_without_matplotlib_a_page_is_refused_before_the_run(simulate, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for module in ("page", "plots"):
        monkeypatch.delitem(sys.modules, f"muster.simulator.replay.{module}", raising=False)
    result = simulate("replay", "absent.csv", "--html", tmp_path / "out.html", status=1)
    assert "muster-scheduler[plots]" in result.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("", "describe the cluster in one way"),
        ("--nodes 1 --load 0.9", "describe the cluster in one way"),
        ("--load 90", "0.9, or 90%"),
        ("--nodes 1 jobs.csv", "given twice"),
        ("--nodes 1 absent.csv", "absent.csv: No such file"),
        ("--nodes 1 --queue visoin=4", "did you mean 'vision'?"),
        ("--nodes 1 --queue vision", "as in vision=24"),
        ("--nodes 1 --time-limits 0x", "a factor such as 2x"),
        ("--nodes 1 --checkpoint 30", "such as 30m"),
        ("--nodes 1 --compare lifo", "write fifo, skip-ahead"),
        ("--nodes 1 --compare muster:gangs.holdAfter=1h", "two runs are named muster"),
        ("--nodes 1 --set gangs.holdAfer=1h", 'did you mean "holdAfter"?'),
        ("--nodes 1 --set queues.minRuntime=soon", "is not a duration"),
        ("--nodes 1 --set \udcff=1", "is not UTF-8"),
        ("--nodes 1 --queue-column team", "no column named team"),
        ("--nodes 1 --html jobs.csv", "that is an input"),
        ("--nodes 1 --html absent/out.html", "cannot be written"),
    ],
)
def test_bad_options_are_refused(simulate, save, tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    jobs = save("jobs.csv", JOBS)
    assert complaint in simulate("replay", "jobs.csv", *options.split(), status=2).stderr
    assert (list(tmp_path.iterdir()), jobs.read_text()) == ([jobs], JOBS)


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (QUEUE + "spec: {garantee: {}}", "Queue vision: spec: garantee: unknown key; did you mean"),
        (QUEUE + "spec: {limit: {cpu: lots}}", "limit.cpu: 'lots' is not a quantity"),
        (QUEUE + "spec: {order: fifo}", "order: cannot use 'fifo'"),
        (QUEUE + "spec: {parent: research}", "parent 'research' not found"),
        (QUEUE + "spec: {parent: speech}", "jobs join only leaves"),
        (QUEUE.replace("vision", "x") + "spec: {parent: x}", "its own ancestor"),
        (QUEUE.replace("vision", "Vision_Team"), "write vision-team"),
        (QUEUE.replace("Queue", "queue"), "did you mean Queue?"),
        ("---\n---\nkind: Node\nmetadata: {name: n}", "line 3: Node n: status.allocatable"),
        ("kind: [", "line 1, column 8: not valid YAML"),
        ("- a", "line 1: not a Kubernetes object"),
        ("", "no Kubernetes object"),
    ],
)
def test_bad_manifests_are_refused(simulate, save, manifest, complaint):
    words = "replay", save("jobs.csv", JOBS), "--nodes", 1, "-f", save("m.yaml", manifest)
    assert complaint in simulate(*words, status=2).stderr


def test_what_may_be_a_misspelling_is_among_the_assumptions(replay, save):
    report = replay(
        "job,queue,submit,duration,gpus\na,Team_A,0,60,1\nb,team a,0,60,1\n",
        *("--nodes", 1, "-f", save("m.yaml", QUEUE), "--set", "queues.limit.gpu=4"),
    )
    assert report["assumptions"][-3:] == [
        "These tenants are taken to be one: Team_A, team a.",
        "Queues that no job is in: vision.",
        "Queues name resources that no node has: gpu.",
    ]
    assert list(report["runs"][0]["waits"]["byQueue"]) == ["Team_A"]


def test_a_tenant_is_the_same_however_its_accent_is_encoded(replay):
    report = replay(f"{JOBS}c,caf\xe9,0,60,1\nd,cafe\u0301,0,60,1\n", "--nodes", 1)
    assert report["runs"][0]["waits"]["byQueue"]["caf\xe9"]["jobs"] == 2


def test_manifests_may_be_in_a_folder_and_merge_keys(replay, tmp_path):
    (folder := tmp_path / "manifests").mkdir()
    (folder / "queue.yaml").write_text(QUEUE + "spec: {<<: {weight: 3}}")
    report = replay(JOBS, "--nodes", 1, "-f", folder)
    assert report["runs"][0]["queues"]["vision"] == {"weight": "3"}


def test_null_gives_a_setting_its_default_back(replay):
    changes = "--set", "gangs.holdAfter=1h", "--set", "gangs.holdAfter=null"
    assert (
        replay(JOBS, "--nodes", 1, *changes)["runs"][0]["settings"]["gangs"]["holdAfter"] == "10m"
    )


def test_a_resource_with_dots_in_its_name_can_be_set_for_every_queue(replay):
    report = replay(
        "job,submit,duration,gpus\na,0,600,4\nb,0,600,4\n",
        *("--nodes", 1, "--compare", "gangs.holdAfter=1h,queues.limit.nvidia.com/gpu=4"),
    )
    assert [round(run["waits"]["all"]["worstSeconds"]) for run in report["runs"]] == [0, 600]


def test_a_replay_uses_the_nodes_of_any_pool(replay, save):
    pooled = node("n", 8, labels={"muster.sh/pool": "a"})
    report = replay(JOBS, "-f", save("nodes.json", json.dumps(pooled)))
    assert report["runs"][0]["jobs"]["finished"] == 2
