import re

import corpus
import orjson
import pytest
from corpus import CANARY, NOW, SETTINGS

from muster.config import Settings
from muster.objects.manifests import job, pod
from muster.snapshots import load, write_objects


@pytest.fixture(scope="module")
def objects():
    return corpus.cluster()


@pytest.fixture(scope="module")
def file(objects, tmp_path_factory):
    file = tmp_path_factory.mktemp("scrubbed") / "cluster.jsonl"
    write_objects(file, objects, SETTINGS, now=NOW)
    return file


def test_no_secret_is_saved(objects, file):
    assert all(CANARY in str(each) for each in objects)
    assert CANARY not in file.read_text()
    saved = {page.kind for pages in load(file).pages.values() for page in pages} - {""}
    unread = {"ResourceClaimTemplate", "TrainingRuntime", "Secret", "ServiceAccount"}
    unread |= {"ClusterRole", "ClusterRoleBinding"}
    assert saved == {each["kind"] for each in objects} - unread


def test_the_engine_decides_the_same(objects, file):
    def decisions(engine):
        requests, _, log = engine.step(NOW, [], 100_000)
        # The other bodies are patches, which depend on what else the object holds.
        return log, [(why, path, why == "bind" and body) for _, why, _, path, _, body in requests]

    log, requests = decisions(load(file).engine())
    assert (log, requests) == decisions(corpus.fed(objects))
    bound = {path.split("/")[6] for why, path, _ in requests if why == "bind"}
    assert len(bound) > 30
    assert "blinded" not in bound
    assert {"admit", "bind-volume", "protect-claim"} <= {why for why, _, _ in requests}


@pytest.mark.parametrize(
    "question",
    [
        {"ask": "queues"},
        {"ask": "jobs", "queue": None, "waiting": False, "limit": None},
        {"ask": "nodes", "names": []},
        {"ask": "forecast", "settings": None, "horizon": 86400, "assumedRuntime": 3600},
    ],
    ids=lambda question: question["ask"],
)
def test_the_answers_are_the_same(objects, file, question):
    asked = orjson.dumps(question | {"namespace": None, "visible": None})
    answer = orjson.loads(load(file).engine().answer(NOW, asked))
    assert len(answer.get(question["ask"]) or answer["events"]) > 10
    assert answer == orjson.loads(corpus.fed(objects).answer(NOW, asked))


def test_every_field_that_the_engine_decodes_is_named():
    """A field that Rust begins to read would otherwise be missing from snapshots, unnoticed."""
    root = corpus.EXAMPLES.parent
    files = ("pod", "fit", "meta", "mounts", "cluster", "budget", "storage", "volumes", "zones")
    rust = "".join((root / f"rust/kube/src/read/{name}.rs").read_text() for name in files)
    rust += (root / "rust/kube/src/owners/job.rs").read_text()
    structs = "".join(re.findall(r"Deserialize\)\][^{;]*struct \w+ \{(.*?)\n\}", rust, re.DOTALL))
    structs = re.sub(r"#\[serde\(skip\)\]\n.*", "", structs)
    decoded = {it.replace("_", "") for it in re.findall(r"^ +(?:pub\S* )?(\w+):", structs, re.M)}
    python = "".join(it.read_text() for it in (root / "python/muster/snapshots").glob("*.py"))
    flattened, within_whole = {"traits"}, {"matchlabelexpressions", "required"}
    assert len(decoded) > 100
    assert decoded - set(re.findall(r"\w+", python.lower())) == flattened | within_whole


def test_what_muster_stores_in_annotations_and_settings_is_scrubbed_too(tmp_path):
    sample = {"spec": {"priority": 5, "containers": [{"name": "main", "image": CANARY}]}}
    asked = {"className": "queued", "parameters": {"token": CANARY}}
    stored = {
        "muster.sh/suspended": {"version": 1, "parts": [{"members": [2, 0]}], "pods": [sample]},
        "muster.sh/booking": {"uid": "u", "grant": {"queue": "q", "provisioning": asked}},
    }
    owner = job(pod("train"))
    owner["metadata"]["annotations"] = {k: orjson.dumps(v).decode() for k, v in stored.items()}
    settings = {"admission": {"provisioning": asked}, "flavors": {"a": {"provisioning": asked}}}
    write_objects(tmp_path / "one", [owner], Settings.model_validate(settings))
    assert CANARY not in (tmp_path / "one").read_text()
    assert load(tmp_path / "one").settings.flavors["a"].provisioning.class_name == "queued"
    found = load(tmp_path / "one").find("batch/v1", "Job", "default", "train")
    del sample["spec"]["containers"][0]["image"], asked["parameters"]
    assert {k: orjson.loads(v) for k, v in found["metadata"]["annotations"].items()} == stored
