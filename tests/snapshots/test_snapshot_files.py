import codecs
import gzip
import json
from pathlib import Path

import pytest

from muster.inputs import InputError
from muster.snapshots import is_snapshot, load
from muster.snapshots.writing import creating

FIRST_RELEASE = Path(__file__).with_name("version-1.jsonl")
"""Every later release must open this. Never write it again."""
TEXT = FIRST_RELEASE.read_text()
LINES = TEXT.splitlines(keepends=True)


def indented(**options):
    return "\n".join(json.dumps(json.loads(line), indent=2, **options) for line in LINES)


def content(snapshot):
    pages = {path: [json.loads(it.items) for it in each] for path, each in snapshot.pages.items()}
    return snapshot.time, snapshot.settings, snapshot.namespace, snapshot.pool, pages


def test_a_file_of_version_1_opens():
    snapshot = load(FIRST_RELEASE)
    assert (snapshot.time, snapshot.namespace) == (1_800_000_000_000, "muster-system")
    assert snapshot.settings.gangs.hold_after == "5m"
    queue = snapshot.find("muster.sh/v1alpha1", "Queue", "default", "vision")
    assert queue["spec"] == {"guarantee": {"nvidia.com/gpu": 8}}
    assert snapshot.find("v1", "Pod", "default", "first")["spec"]["nodeName"] == "n1"
    assert snapshot.find("v1", "Pod", "other", "first") is None
    assert snapshot.find("v1", "Node", "", "first") is None
    requests, _, _ = snapshot.engine().step(snapshot.time, [], 10)
    assert [path.split("/")[6] for _, why, _, path, _, _ in requests if why == "bind"] == ["small"]


SAVED = {
    "gzipped": gzip.compress(TEXT.encode()),
    "mark": codecs.BOM_UTF8 + TEXT.encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "powershell-gzipped": gzip.compress(TEXT.encode("utf-16")),
    "jq": indented().encode(),
    "jq-sorted": indented(sort_keys=True).encode(),
    "jq-slurped": json.dumps(list(map(json.loads, LINES)), indent=2).encode(),
    "one-line": TEXT.replace("\n", "").encode(),
    "blank-lines": TEXT.replace("\n", "\n\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_loads_the_same_however_it_was_saved(way, tmp_path):
    (file := tmp_path / "renamed.txt").write_bytes(SAVED[way])
    assert is_snapshot(file)
    assert content(load(file)) == content(load(FIRST_RELEASE))


BAD = {
    "not a snapshot; take one": [b"", b"kind: Pod\n", b'{"kind": "Pod"}', b"[" * 100_000],
    "it is not Unicode": [b"\x89PNG\r\n"],
    "cut short": ["".join(LINES[:-1]).encode(), TEXT[:60].encode(), SAVED["gzipped"][:-30]],
    "line 3: it is cut short or damaged": [TEXT.replace(LINES[2], LINES[2][9:]).encode()],
    "it is damaged": [SAVED["gzipped"][:-8] + bytes(8)],
    "parts were removed": [TEXT.replace(LINES[1], "").encode()],
    "line 2: no part of a snapshot": [TEXT.replace('"items":[', '"items":[1,', 1).encode()],
    "line 28: no part of a snapshot": [
        TEXT.replace(LINES[-1], json.dumps({"end": end, "lines": 27})).encode()
        for end in ("9999-12-31T23:59:59Z", "2027-01-15T08:00:00")
    ],
    "names no character": [TEXT.replace('"pool":""', '"pool":"\\ud800"').encode()],
    "more follows": [2 * TEXT.encode()],
    "version 2.*upgrade": [TEXT.replace('"version":1', '"version":2').encode()],
    'holdAftr.*did you mean "holdAfter"': [TEXT.replace("holdAfter", "holdAftr").encode()],
}


@pytest.mark.parametrize("said", BAD)
def test_a_bad_file_is_refused_with_the_cause(said, tmp_path):
    for bad in BAD[said]:
        (file := tmp_path / "bad").write_bytes(bad)
        with pytest.raises(InputError, match=said):
            load(file)


def test_an_empty_file_is_known_by_its_name(tmp_path):
    for name in ("cluster.jsonl", "jobs.csv"):
        (tmp_path / name).touch()
    assert [each.name for each in tmp_path.iterdir() if is_snapshot(each)] == ["cluster.jsonl"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "old.gz").write_text("old")

    def write():
        with creating(file) as sink:
            sink.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("old.gz", "old")]
