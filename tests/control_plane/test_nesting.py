"""An object that is nested too deeply harms only itself, whoever lists its kind."""

import json

import orjson
import pytest
from typer.testing import CliRunner

from muster.cli import app
from muster.cluster import nesting
from muster.cluster.decoded import Mirror
from muster.objects.manifests import job, node, pod
from muster.sandbox import definitions
from muster.snapshots import load

DEPTHS = (130, 300, 1100)


def nested(levels):
    return orjson.Fragment('{"f:a":' * levels + r'"]}\"\\"' + "}" * levels)


def buried(manifest, levels):
    """As JSON. The API server keeps these fields as they are sent, for any kind."""
    entry = {"operation": "Update", "apiVersion": manifest["apiVersion"], "fieldsType": "FieldsV1"}
    manifest["metadata"]["managedFields"] = [entry | {"fieldsV1": nested(levels)}]
    return orjson.dumps(manifest)


def test_only_what_is_too_deep_is_emptied():
    for levels in (*DEPTHS, 9000):
        before, deep, after = nesting.loads(orjson.dumps(["[{", nested(levels), nested(100)]))
        assert (before, orjson.dumps(after)) == ("[{", orjson.dumps(nested(100)))
        assert not nesting.is_within(deep, nesting.ENGINE_LEVELS)
        assert nesting.is_within(deep, 200)
    assert [nesting.is_within([[{}]], levels) for levels in (2, 3)] == [False, True]


@pytest.mark.parametrize("text", [b"", b"[" * 9999, b"]" * 300, b'"\\' * 99999])
def test_what_is_no_json_is_still_refused(text):
    with pytest.raises(orjson.JSONDecodeError):
        nesting.loads(text)


@pytest.fixture
def deep_objects(api):
    api.create_all([node("n"), pod("plain"), job(pod("plain"))])
    for levels in DEPTHS:
        notes = {"muster.sh/booking": "[" * 700 + "]" * 700}
        member = pod(f"deep-{levels}", annotations=notes)
        for manifest in (member, job(member)):
            api.request("POST", api.path(manifest["kind"]), buried(manifest, levels))
    yield
    # The sweep after each test could not list them.
    api.delete_all("Pod")
    api.delete_all("Job")


def test_a_mirror_a_snapshot_and_a_migration_have_the_rest(plane, api, deep_objects, tmp_path):
    mirror = Mirror(lambda state: state, lambda: None, lambda _: None)
    mirror.sync("pods", api.request("GET", api.path("Pod")))
    assert mirror.is_current
    assert len(mirror.items) == 4
    gone = orjson.Fragment(api.request("GET", api.path("Pod", "deep-1100")).strip())
    mirror.ingest("pods", orjson.dumps({"type": "DELETED", "object": gone}))
    assert len(mirror.items) == 3

    def run(*words):
        result = CliRunner().invoke(app, [*words, "--kubeconfig", str(plane.kubeconfig)])
        assert result.exit_code == 0, result.output
        return result.stdout

    run("snapshot", str(file := tmp_path / "saved"))
    assert load(file).find("v1", "Pod", "default", "deep-1100")

    groups = definitions.definition("scheduling.volcano.sh/v1beta1", "PodGroup")
    definitions.install(api, groups)
    path = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
    kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    try:
        for levels in (1, 130):
            group = kind | {"metadata": {"name": f"g{levels}"}, "spec": {"a": nested(levels)}}
            api.request("POST", path, orjson.dumps(group))
        report = json.loads(run("migrate", "-o", "json"))
    finally:
        definitions.remove(api, groups)
    assert report["remarks"] == ["PodGroup default/g130: it has over 100 levels"]
    assert "g1" in {note["name"] for note in report["notes"]}
