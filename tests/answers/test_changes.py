import json

import pytest
import yaml
from typer.testing import CliRunner

from muster.answers.changes import applied
from muster.cli import app
from muster.config import Settings
from muster.objects.manifests import job, node, pod, queue
from muster.simulator.clock import START_MS, Clock
from muster.simulator.store import Store
from muster.snapshots import write_objects

JOB = yaml.safe_dump(job(pod("train", 2, queue="q"), 2))


@pytest.fixture
def what_if(tmp_path):
    """On a snapshot of one node, a queue whose limit keeps a pod waiting, and a gated pod."""
    store, saved = Store(Clock(START_MS)), tmp_path / "cluster.jsonl"
    objects = [node("n", 8), queue("q", limit=4), pod("wide", 5, queue="q")]
    objects.append(pod("gated", 1, schedulingGates=[{"name": "example.com/wait"}]))
    write_objects(saved, map(store.put, objects), Settings(), now=START_MS)

    def run(content, *arguments):
        file = tmp_path / "change.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = ["-f", str(file), "--snapshot", str(saved), "-o", "json"]
        return CliRunner().invoke(app, ["what-if", *options, *arguments])

    return run


def started(result):
    assert result.exit_code == 0, result.output
    return [(row["namespace"], row["name"]) for row in json.loads(result.stdout)["start"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_counts_however_it_was_saved(what_if, encoding):
    content = JOB.replace("  namespace: default\n", "").replace("\n", "\r\n").encode(encoding)
    assert started(what_if(content, "-n", "team")) == [("team", "train")]


def test_a_field_that_a_queue_no_longer_has_is_gone(what_if):
    assert started(what_if(yaml.safe_dump(queue("q")))) == [("default", "wide")]


def test_a_pod_that_exists_can_lose_its_gate_and_keeps_its_size(what_if):
    result = what_if(yaml.safe_dump_all([pod("gated", 1), pod("wide", 1, queue="q")]))
    assert started(result) == [("default", "gated")]
    assert "Pod/wide exists" in json.loads(result.stdout)["notes"][1]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("kind: Pod\napiVersion: v1", "document 2 (Pod): metadata.name: it must be given"),
        ("kind: Pod\nmetadata: {name: p}", "document 2 (Pod): apiVersion"),
        ("kind: Pod\napiVersion: v1\nmetadata: 3", "document 2: metadata"),
        (yaml.safe_dump(queue("q", limt={})), "document 2 (Queue q): spec.limt: unknown field"),
        (yaml.safe_dump(node("m") | {"status": None}), "a new node needs it"),
        ("a: [", "not valid YAML"),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: muster},"
            " data: {config.yaml: 'gangs: {holdAftr: 1m}'}}",
            'did you mean "holdAfter"',
        ),
    ],
)
def test_a_bad_manifest_is_named_by_its_file_document_and_field(what_if, second, words):
    result = what_if(f"{JOB}---\n{second}")
    assert result.exit_code == 2
    assert "change.yaml, line " in result.stderr
    assert words in result.stderr


def test_what_others_have_set_outlasts_an_apply():
    stored = {"spec": {"ours": 1, "dropped": 2, "theirs": 3}}
    last = {"spec": {"ours": 1, "dropped": 2}}
    assert applied(stored, {"spec": {"ours": 4}}, last) == {"spec": {"ours": 4, "theirs": 3}}
