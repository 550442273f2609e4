"""`muster migrate` on files. tests/e2e/test_take_over.py runs it on a cluster."""

import json
import textwrap
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from muster.cli import app
from muster.config import parse_settings
from muster.migration.report import as_yaml
from muster.objects.amounts import amounts
from muster.sandbox.ports import free_ports

EXAMPLES = Path(__file__).parents[2] / "examples" / "dialects"
GPU = "nvidia.com/gpu"
QUEUE = """\
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: team}
spec: {weight: 2, parent: upper, capability: {cpu: 8}}
"""
UPPER = QUEUE.replace("team", "upper").replace(" parent: upper,", "")
BOTH = f"{QUEUE}---\n{UPPER}"
OBJECTS = list(yaml.safe_load_all(BOTH))
BARE = [{key: each[key] for key in ("metadata", "spec")} for each in OBJECTS]


def migrate(*arguments, status=0, stdin=None):
    words = ["migrate", *map(str, arguments)]
    result = CliRunner().invoke(app, words, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def report(*arguments, stdin=None):
    return json.loads(migrate(*arguments, "-o", "json", stdin=stdin).stdout)


def test_the_examples_give_queues_with_parents_first_and_settings_as_helm_values():
    printed, found = migrate(EXAMPLES).stdout, report("-f", EXAMPLES)
    assert list(yaml.safe_load_all(printed)) == found["queues"]
    assert [each["kind"] for each in found["notes"]] == ["LocalQueue", "WorkloadPriorityClass"]
    specs = {each["metadata"]["name"]: each["spec"] for each in found["queues"]}
    assert list(specs) == [
        "biology",
        "labs",
        "robotics",
        "weather",
        "grasping",
        "proteins",
        "speech",
    ]
    assert amounts(specs["speech"]["guarantee"]) == amounts({GPU: 4, "cpu": 16, "memory": "64G"})
    assert amounts(specs["grasping"]["limit"]) == {GPU: 8}

    comment = printed.partition("as Helm values:\n")[2].partition("#\n")[0]
    values = yaml.safe_load(textwrap.dedent(comment.replace("#", "")))
    assert values == {"config": found["settings"]}
    settings = parse_settings(yaml.safe_dump(values["config"]))
    assert sorted(settings.take_over) == ["kai", "koordinator", "kueue", "volcano"]
    assert [each.key for each in settings.flavors["h100"].tolerations] == [GPU]


def test_a_field_that_is_not_carried_over_is_listed_with_its_object():
    text = UPPER.replace("weight: 2", "extendClusters: [{name: east}]")
    (note,) = report("-", stdin=text)["notes"]
    assert (note["kind"], note["name"], note["field"]) == ("Queue", "upper", "spec.extendClusters")
    assert "#   Queue upper\n#     spec.extendClusters: " in migrate("-", stdin=text).stdout


@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028", "\u2029", "\x1b[2J\0\ud800"])
def test_foreign_text_stays_inside_its_comment(line_break):
    text = line_break.join(["", "---", "kind: Secret", ""])
    note = dict.fromkeys(("kind", "namespace", "name", "field", "message"), text)
    unread = dict.fromkeys(("apiVersion", "kind", "cause"), text)
    found = report("-", stdin=UPPER)
    found |= {"notes": [note], "unread": [unread], "remarks": [text], "settings": {text: text}}
    assert list(yaml.safe_load_all(as_yaml(found).encode())) == found["queues"]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(BOTH.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(f"---\n# none\n---\n{BOTH}---\n".encode("utf-8-sig"), id="empty-documents"),
        pytest.param(yaml.safe_dump({"kind": "List", "items": OBJECTS}), id="kubectl-list"),
        pytest.param(json.dumps(OBJECTS, indent="\t").replace("2", "2.0"), id="array-with-tabs"),
        pytest.param("\n".join(map(json.dumps, OBJECTS)), id="jq"),
        pytest.param(json.dumps(OBJECTS[0] | {"kind": "QueueList", "items": BARE}), id="raw-list"),
        pytest.param(BOTH.replace("weight: 2", "<<: {weight: 2}"), id="merge-key"),
        pytest.param(BOTH.replace("{name:", "{labels: , uid: null, name:"), id="nulls"),
        pytest.param(BOTH.replace("weight: 2", "weight: 2.0"), id="whole-float"),
        pytest.param(BOTH.replace("cpu: 8", "cpu: 0.8e1"), id="exponent"),
        pytest.param(
            BOTH.replace(
                "{name:", "{creationTimestamp: 2026-01-02T03:04:05Z, labels: {a: 1}, name:"
            ),
            id="unquoted",
        ),
    ],
)
def test_objects_mean_the_same_however_they_were_saved(tmp_path, saved):
    file = tmp_path / "saved"
    file.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    wanted = migrate("-f", "-", stdin=BOTH).stdout
    assert "name: team" in wanted
    assert migrate(file).stdout == migrate("-", stdin=file.read_bytes()).stdout == wanted


def test_a_folder_is_read_to_any_depth_and_what_is_left_out_is_named(tmp_path):
    files = {
        "a.yaml": UPPER.replace("weight: 2", "weight: 7"),
        "b/deeper/both.YML": BOTH,
        "b/values.yaml": "replicas: 2",
        "b/README.md": "[",
        ".git/state.json": "[",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = report(tmp_path)
    assert found["queues"] == report("-", stdin=BOTH)["queues"]
    passed_over, replaced = sorted(found["remarks"], reverse=True)
    assert "values.yaml, line 1" in passed_over
    assert "a.yaml, line 1: Queue upper is replaced by" in replaced


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no Kubernetes object"),
        (f"{QUEUE}\tstatus: {{}}", "line 5, column 1: not valid YAML"),
        (f"{QUEUE}\0", "line 5: not valid YAML"),
        (f"{QUEUE}# \udce9", "line 5: not UTF-8"),
        (f"{QUEUE}---\nreplicas: 2", "line 6: not a Kubernetes object"),
        (QUEUE + UPPER, "line 6: a second kind; put --- between objects"),
        (QUEUE.replace("Queue", "queue"), "line 1: there is no kind 'queue'; did you mean Queue?"),
        (QUEUE.replace("Queue", "Queue."), "line 1: there is no kind 'Queue.'"),
        (QUEUE.replace("team", "Team A"), "line 1: Queue 'Team A': use lower-case letters"),
        (QUEUE.partition("\n")[2], "line 1: this Queue has no apiVersion"),
        (QUEUE.replace("name:", "nmae:"), "line 1: this Queue has no metadata.name"),
        (f"{QUEUE}status: &again [*again]", "line 5: over the limit of 100 levels"),
        ('{"kind": "List", "items": [7]}', "line 1, item 1: not a Kubernetes object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_input_gets_status_2_and_its_place(tmp_path, text, said):
    file = tmp_path / "bad.yaml"
    file.write_bytes(text.encode(errors="surrogateescape"))
    result = migrate("-f", file, status=2)
    assert result.stdout == ""
    assert result.stderr.startswith(f"muster: {file}")
    assert said in result.stderr


def test_a_cluster_that_cannot_be_reached_is_not_taken_for_an_empty_one(tmp_path):
    file = tmp_path / "kubeconfig"
    assert "no such file" in migrate("--kubeconfig", file, status=2).stderr
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    kubeconfig = {
        "clusters": [{"name": "down", "cluster": {"server": server}}],
        "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "users": [],
    }
    file.write_text(yaml.safe_dump(kubeconfig))
    result = migrate("--kubeconfig", file, "--context", "down", status=1)
    assert (result.stdout, f"no answer from {server}" in result.stderr) == ("", True)
