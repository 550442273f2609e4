import gzip
import json
import stat

import pytest
from typer.testing import CliRunner

from muster.cli import app
from muster.objects.manifests import job, node, pod, pods, queue
from muster.sandbox import definitions
from muster.sandbox.control_plane import NAMESPACE
from muster.snapshots import load, taking

SECRET = "hunter2"


def snapshot(kubeconfig, *arguments):
    return CliRunner().invoke(
        app, ["snapshot", "--kubeconfig", *map(str, (kubeconfig, *arguments))]
    )


def test_it_saves_a_cluster_with_the_schedulers_own_rights(plane, api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(taking, "PAGE", 2)
    leaky = pod("leaky", 1, queue="vision")
    leaky["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": SECRET}]
    api.create_all([node("n1", 8), queue("vision", guarantee=4), *pods("plain", 4, 1), job(leaky)])
    plane.kubectl("apply", "-f", "-", stdin=json.dumps(leaky))
    data = {"config.yaml": "gangs: {holdAfter: 3m}"}
    api.patch("ConfigMap", "muster", {"data": data}, NAMESPACE)
    kubeconfig = plane.kubeconfig_for()

    result = snapshot(kubeconfig)
    assert (result.exit_code, result.stderr) == (0, "")
    (file,) = tmp_path.iterdir()
    assert result.stdout.startswith(f"Saved {file.name} (nodes: 1, pods: 5, ")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert SECRET.encode() not in gzip.decompress(file.read_bytes())
    saved = load(file)
    assert saved.settings.gangs.hold_after == "3m"
    assert saved.find("batch/v1", "Job", "default", "leaky")["spec"]["parallelism"] == 1
    assert saved.find("muster.sh/v1alpha1", "Queue", "", "vision")["spec"]["guarantee"]
    requests, _, _ = saved.engine().step(saved.time, [], 100)
    assert [why for _, why, *_ in requests].count("bind") == 5

    before = file.read_bytes()
    refused = snapshot(kubeconfig, file)
    assert (refused.exit_code, file.read_bytes()) == (2, before)
    assert "give --force" in refused.stderr

    # Bad settings give way to the last good ones, which name a kind that the role does not cover.
    owners = "owners: [{apiVersion: example.com/v1, kind: Sweep, plural: sweeps}]"
    patch = {"metadata": {"annotations": {"muster.sh/last-good-config": owners}}}
    api.patch("ConfigMap", "muster", patch | {"data": {"config.yaml": "gang: 1"}}, NAMESPACE)
    sweeps = definitions.definition("example.com/v1", "Sweep")
    definitions.install(api, sweeps)
    try:
        result = snapshot(kubeconfig, file, "--force", "-o", "json")
    finally:
        definitions.remove(api, sweeps)
    settings, unread = json.loads(result.stdout)["warnings"]
    assert "the last good settings are saved" in settings
    assert unread.startswith("sweeps.example.com/v1 cannot be listed")
    assert list(load(file).unread) == ["/apis/example.com/v1/sweeps"]

    piped = snapshot(plane.kubeconfig, "-", "--muster-namespace", "elsewhere")
    file.write_bytes(piped.stdout_bytes)
    assert load(file).namespace == "elsewhere"
    assert "Check --muster-namespace" in piped.stderr


def test_without_the_rights_it_says_so_and_leaves_no_file(plane, tmp_path):
    if not plane.api.find("ServiceAccount", "no-snapshots"):
        plane.api.create({"kind": "ServiceAccount", "metadata": {"name": "no-snapshots"}})
    result = snapshot(plane.kubeconfig_for("no-snapshots", "default"), tmp_path / "s.jsonl")
    assert result.exit_code == 1
    assert "takes the right to read the whole cluster" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "said"), [("", "a folder"), ("absent/s", "cannot be written")])
def test_a_bad_file_name_is_refused_first(name, said, tmp_path):
    result = snapshot(tmp_path / "no-kubeconfig", tmp_path / name)
    assert result.exit_code == 2
    assert said in result.stderr
