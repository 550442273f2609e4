"""Past a limit, a command refuses with status 2, under a cap on memory and CPU time."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from muster.cluster.credentials import CredentialsError
from muster.cluster.embedded_kubeconfig import EmbeddedKubeconfig
from muster.config import Settings
from muster.inputs import limits
from muster.inputs.limits import Limit, LimitError
from muster.objects.manifests import node, queue
from muster.simulator.replay.report import replay_all
from muster.simulator.replay.scenario import Options, prepare
from muster.simulator.traces.files import read_trace
from muster.simulator.traces.job import Reading
from muster.snapshots import load, write_objects

MIB = 1 << 20
SNAPSHOT = Path(__file__).parents[1] / "snapshots" / "version-1.jsonl"
HEADER = SNAPSHOT.read_text().partition("\n")[0] + "\n"
JOBS = "job,queue,submit,duration,gpus\n"
SACCT = "JobID|Submit|Start|End|AllocTRES\n"
RAN = "2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T01:00:00"
NODES = "sn,cpu_milli,memory_mib,gpu\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"

REPLAY = "simulate replay IN --nodes 1"
WITH_MANIFESTS = "simulate replay jobs.csv --nodes 1 -f IN"
PACK = "simulate pack --nodes IN --pods pods.csv"
WHAT_IF = f"what-if --snapshot {SNAPSHOT}"


@pytest.fixture(scope="module")
def muster(tmp_path_factory):
    """Takes a command line, and what its file IN holds or its standard input repeats."""
    folder = tmp_path_factory.mktemp("capped")
    (folder / "jobs.csv").write_text(f"{JOBS}a,vision,0,60,1\nb,vision,60,60,1\n")
    (folder / "nodes.csv").write_text(f"{NODES}n,1,1,1\n")
    (folder / "pods.csv").write_text(f"{PODS}p,1,1,0,0\n")
    line = [sys.executable, Path(__file__).with_name("capped.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=folder, **pipes) as runner:

        def run(command, content="", endless=""):
            (folder / "IN").write_bytes(content if isinstance(content, bytes) else content.encode())
            print(json.dumps([command.split(), endless]), file=runner.stdin, flush=True)
            return json.loads(runner.stdout.readline())

        yield run


def assert_refused(outcome, place, limit):
    status, said = outcome
    assert status == 2, said
    assert place in said
    assert said.endswith(f"over the limit of {limit} for {limit.of}; {limit.way_out}\n")


def packed(start, repeated, mib):
    """Members of gzip may simply be joined, so this is quick to make."""
    return gzip.compress(start.encode()) + gzip.compress(repeated * (MIB // len(repeated))) * mib


def multiplied(first, times, levels, form="[{}]"):
    """Each level of aliases repeats the one before so many times."""
    lines = (
        f"a{n + 1}: &a{n + 1} {form.format(', '.join([f'*a{n}'] * times))}" for n in range(levels)
    )
    return "\n".join([f"a0: &a0 {first}", *lines])


def rows(header, row, count):
    return header + "".join(f"{row.format(n)}\n" for n in range(count))


def stream(objects):
    return "\n".join(map(json.dumps, objects))


ALIASES = multiplied("x", 10, 12)
PAST_A_LIMIT = {
    "aliases": ("migrate IN", lambda: ALIASES, limits.MANIFESTS.values),
    "aliases-what-if": (f"{WHAT_IF} -f IN", lambda: ALIASES, limits.MANIFESTS.values),
    "aliases-settings": (f"{WHAT_IF} --config IN", lambda: ALIASES, limits.SETTINGS.values),
    "merges": (
        WITH_MANIFESTS,
        lambda: multiplied("{k: v}", 10, 12, "{{<<: [{}]}}"),
        limits.MANIFESTS.values,
    ),
    "aliases-of-text": ("migrate IN", lambda: multiplied("x" * MIB, 9, 3), limits.MANIFESTS.size),
    "aliases-nested": ("migrate IN", lambda: multiplied("x", 1, 200), limits.NESTING),
    "yaml-nested": ("migrate IN", lambda: "- " * MIB, limits.NESTING),
    "json-nested": ("migrate IN", lambda: "[" * MIB, limits.NESTING),
    "json-values": ("migrate IN", lambda: packed("[", b"[],", 20), limits.MANIFESTS.values),
    "gzip": (REPLAY, lambda: packed(JOBS, b"x", 4096), limits.TABLE),
    "lines": (REPLAY, lambda: packed(JOBS, b"\n", 5), limits.TABLE_LINES),
    "one-line": (REPLAY, lambda: packed(JOBS, b"x", 2), limits.TABLE_LINE),
    "columns": (REPLAY, lambda: "a," * 100_000, limits.COLUMNS),
    "gpus": (REPLAY, lambda: f"{JOBS}a,q,0,60,1e12", limits.JOB_GPUS),
    "duration": (REPLAY, lambda: f"{JOBS}a,q,0,365000000d,1", limits.DAYS),
    "span": (REPLAY, lambda: f"{JOBS}a,q,1970-01-01,1,1\nb,q,2026-01-01,1,1", limits.DAYS),
    "pods": (REPLAY, lambda: rows(JOBS, "{},q,0,60,100000", 1000), limits.PODS),
    "queues": (REPLAY, lambda: rows(JOBS, "a,q{},0,60,1", 10_001), limits.QUEUES),
    "sacct-nodes": (REPLAY, lambda: f"{SACCT}1|{RAN}|gres/gpu=1,node=9P", limits.JOB_NODES),
    "sacct-memory": (REPLAY, lambda: f"{SACCT}1|{RAN}|gres/gpu=1,mem=9999P", limits.JOB_ROOM),
    "sacct-parts": (REPLAY, lambda: rows(SACCT, f"1+{{}}|{RAN}|cpu=1", 1001), limits.JOB_PARTS),
    "node-gpus": (WITH_MANIFESTS, lambda: stream([node("n", "1e999999999")]), limits.NODE_GPUS),
    "openb-nodes": (PACK, lambda: rows(NODES, "n{},1,1,1", 50_001), limits.NODES),
    "openb-gpus": (PACK, lambda: rows(NODES, "n{},1,1,1024", 1000), limits.GPUS),
    "snapshot-part": (
        "simulate replay IN",
        lambda: packed(HEADER + "[", b"[],", 20),
        limits.SNAPSHOT_PART.values,
    ),
    "snapshot-parts": (
        "jobs --snapshot IN",
        lambda: packed(HEADER, b'{"path":"","unread":""}\n', 3),
        limits.SNAPSHOT_PARTS,
    ),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(muster, case):
    command, content, limit = PAST_A_LIMIT[case]
    assert_refused(muster(command, content()), " IN", limit)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("migrate -", limits.MANIFESTS.size),
        ("simulate replay jobs.csv --nodes 1 --config -", limits.SETTINGS.size),
    ],
)
def test_a_pipe_that_never_ends_is_refused(muster, command, limit):
    assert_refused(muster(command, endless="a: b\n"), "standard input", limit)


def test_a_large_table_takes_no_memory_for_the_columns_that_are_not_read(muster):
    """Its 27 million cells, each by itself, would take more than the cap."""
    unread = ",ab" * 5000
    header = JOBS.strip() + "".join(f",c{n}" for n in range(5000))
    table = packed(f"{header}\na,q,0,60,1{unread}\n", f"b,q,0,0,1{unread}\n".encode(), 80)
    status, said = muster(REPLAY, table)
    assert status == 0, said
    assert "5,520" in said


def test_a_vast_snapshot_is_refused(muster, tmp_path):
    (file := tmp_path / "sparse").write_text(HEADER)
    os.truncate(file, limits.SNAPSHOT.most + 1)
    assert_refused(muster(f"jobs --snapshot {file}"), str(file), limits.SNAPSHOT)


def test_a_packed_snapshot_is_measured_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT", limits.SNAPSHOT._replace(most=4 * MIB))
    (file := tmp_path / "packed").write_bytes(packed(f"{HEADER}7\n", b" \n", 4))
    with pytest.raises(LimitError, match="packed: over the limit of 4 MiB"):
        load(file)


@pytest.mark.parametrize(
    ("options", "place", "limit"),
    [
        ("--nodes 50000 --gpus-per-node 1024", "--nodes", limits.GPUS),
        ("--load 0.00000000000000000001", "--load", limits.NODES),
        (f"--nodes 1 --set {'a.' * 5000}b=1", "cannot set", limits.NESTING),
        (f"--nodes 1 --set queues.limit={'[' * 5000}", "cannot set", limits.NESTING),
    ],
    ids=["nodes", "load", "key", "value"],
)
def test_an_option_past_a_limit_is_refused(muster, options, place, limit):
    assert_refused(muster(f"simulate replay jobs.csv {options}"), place, limit)


def test_a_chain_of_queues_past_the_limit_is_refused(muster):
    chain = [queue("q0"), *(queue(f"q{n + 1}", parent=f"q{n}") for n in range(16))]
    assert_refused(muster(WITH_MANIFESTS, stream(chain)), "queue q16", limits.QUEUE_DEPTH)


def test_a_backlog_past_the_limit_ends_the_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PODS", limits.PODS._replace(most=5))
    (file := tmp_path / "jobs.csv").write_text(rows(JOBS, "j{0},q,{0}00,1,16", 9))
    scenario = prepare(Options([file], nodes=1))
    with pytest.raises(LimitError, match=r"jobs\.csv: with all that waits when job 'j2' comes"):
        replay_all([scenario], 1)


@pytest.mark.parametrize(("text", "said"), [(ALIASES, "50,000 values"), ("[" * 9999, "100 levels")])
def test_a_workers_kubeconfig_past_a_limit_is_refused(text, said):
    with pytest.raises(CredentialsError, match=f"over the limit of {said}"):
        EmbeddedKubeconfig(text.encode())


def test_a_page_too_large_for_a_reader_is_written_in_parts(tmp_path, monkeypatch):
    small = limits.SNAPSHOT_PART._replace(values=Limit(4000, "values", "", ""))
    nodes = [node(f"n{n}", 8) for n in range(100)]
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SNAPSHOT_PART", small)
        write_objects(file := tmp_path / "snapshot", nodes, Settings())
    pages = [page.items for page in load(file).pages["/api/v1/nodes"]]
    assert max(map(len, pages)) < 4000
    names = [item["metadata"]["name"] for page in pages for item in yaml.safe_load(page)]
    assert names == [each["metadata"]["name"] for each in nodes]


def test_a_packed_trace_reads_as_the_plain_one(tmp_path):
    plain = Path(__file__).parents[2] / "examples" / "simulator" / "sacct.txt"
    (file := tmp_path / "sacct.txt.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert read_trace([file], Reading()).jobs == read_trace([plain], Reading()).jobs
