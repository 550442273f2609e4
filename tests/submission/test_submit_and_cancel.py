"""As someone with the role `edit` in one namespace, against the real API server."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from muster.cli import app
from muster.cluster.response import Response
from muster.objects.manifests import job, namespace, node, pod, queue
from muster.objects.pods import node_of
from muster.sandbox.polling import wait_for
from muster.submission import submitting

TEAM = "submitters"


@pytest.fixture(scope="module")
def kubeconfig(plane):
    api = plane.api
    if not api.find("Namespace", TEAM):
        api.create(namespace(TEAM))
        # No controller runs that would gather these into `edit`.
        parts = api.list("ClusterRole", labelSelector="kubernetes.io/bootstrapping=rbac-defaults")
        edit = ("system:aggregate-to-edit", "system:aggregate-to-view")
        rules = [rule for it in parts if it["metadata"]["name"] in edit for rule in it["rules"]]
        named = {"metadata": {"name": "ada", "namespace": TEAM}}
        bound = {
            "roleRef": {"kind": "Role", "name": "ada"},
            "subjects": [{"kind": "ServiceAccount", **named["metadata"]}],
        }
        for kind, body in {
            "ServiceAccount": {},
            "Role": {"rules": rules},
            "RoleBinding": bound,
        }.items():
            api.create({"kind": kind, **named, **body})
    file = plane.kubeconfig_for("ada", TEAM)
    content = yaml.safe_load(file.read_text())
    content["contexts"][0]["context"]["namespace"] = TEAM
    file.write_text(yaml.safe_dump(content))
    return file


@pytest.fixture
def muster(api, kubeconfig):
    yield lambda *words: CliRunner().invoke(app, words, env={"KUBECONFIG": str(kubeconfig)})
    for each in names(api, "Service"):
        api.delete("Service", each, TEAM)


def names(api, kind="Job"):
    return sorted(each["metadata"]["name"] for each in api.list(kind, TEAM))


def test_a_job_is_submitted_runs_as_a_gang_and_is_cancelled(plane, api, muster, start_muster):
    api.create_all([node("n1", 8), node("n2", 8), queue("serving", namespaces=["theirs"])])
    api.create_all([queue("research"), queue("vision", parent="research")])
    scheduler = start_muster()
    submit = (
        "submit",
        "--gpus",
        "8",
        "--nodes",
        "2",
        "--time",
        "2h",
        "--name",
        "train",
        "--image",
        "i",
    )
    with plane.start_controller_manager():
        scheduler.wait_until_answering()
        for name, said in {
            "vison": 'did you mean "vision"?',
            "research": "queue research: ",
            "serving": f"does not admit namespace {TEAM}",
        }.items():
            refused = muster(*submit, "--queue", name)
            assert (refused.exit_code, names(api)) == (2, [])
            assert said in refused.stderr

        result = muster(*submit, "--queue", "vision", "--", "torchrun", "train.py")
        assert f"muster cancel train -n {TEAM}" in result.stdout
        wait_for(lambda: {*map(node_of, api.list("Pod", TEAM))} == {"n1", "n2"}, "both ranks")
        first, _ = api.list("Pod", TEAM)
        assert (first["spec"]["hostname"], first["spec"]["subdomain"]) == ("train-0", "train")
        labels, notes = first["metadata"]["labels"], first["metadata"]["annotations"]
        assert labels.items() >= api.get("Service", "train", TEAM)["spec"]["selector"].items()
        assert labels["muster.sh/user"] == f"system_serviceaccount_{TEAM}_ada"
        assert notes["muster.sh/charged-to"] == "vision"
        assert notes["batch.kubernetes.io/job-completion-index"] == "0"
        assert muster("cancel", "train").stdout == "Cancelled Job/train\n"

        def is_gone():
            leaving = (each["metadata"].get("deletionTimestamp") for each in api.list("Pod", TEAM))
            return all(leaving) and not names(api, "Service")

        wait_for(is_gone, "the pods and the Service to go with the Job")


def test_kubectl_takes_a_dry_run_as_it_was_typed(plane, muster):
    typed = ["run", "1e-4", "y", "0o17", "null", "1:30", "a: b\n# c", "é\x1b"]
    options = ("--dry-run", "--nodes", "2", "--queue", "vision", "--image", "i")
    printed = muster("submit", *options, *typed).stdout
    stored = plane.kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", stdin=printed)
    made, _ = json.loads(stored)["items"]
    assert made["spec"]["template"]["spec"]["containers"][0]["command"] == typed
    assert "muster.sh/queue" not in made["metadata"]["labels"]


def test_nothing_is_left_half_made(api, muster, monkeypatch):
    submit = ("submit", "--nodes", "2", "--name", "taken", "--queue", "unchecked", "--image", "i")
    taken = {"metadata": {"name": "taken", "namespace": TEAM}, "spec": {"clusterIP": "None"}}
    api.create({"kind": "Service", **taken})
    result = muster(*submit)
    assert (result.exit_code, names(api)) == (2, [])
    assert "Service taken exists already" in result.stderr
    api.delete("Service", "taken", TEAM)

    async def call(client, method, path, body, real=submitting.call):
        if path.endswith("/services"):
            assert names(api) == ["taken"]
            return Response(403, b"exceeded quota")
        return await real(client, method, path, body)

    with monkeypatch.context() as patched:
        patched.setattr(submitting, "call", call)
        result = muster(*submit)
    assert (result.exit_code, names(api)) == (1, [])
    assert "cannot create Service taken: exceeded quota" in result.stderr

    result = muster(*submit, "-n", "default")
    assert result.exit_code == 1
    assert 'cannot create resource "jobs"' in result.stderr
    # No scheduler runs that could say whether the queue exists.
    made, service = json.loads(muster(*submit, "-o", "json").stdout)["items"]
    assert service["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]


def test_only_what_is_named_or_selected_is_cancelled(api, muster):
    def labelled(name, queue, **labels):
        made = job(pod(name, namespace=TEAM, queue=queue))
        made["metadata"]["labels"] = labels
        return made

    sweep = [labelled(f"lr-{n}", "vision" if n else "speech", sweep="lr") for n in range(40)]
    api.create_all([*sweep, labelled("train", "vision", a="b"), pod("notebook", namespace=TEAM)])
    for words, said in {
        ("trian", "lr-1"): 'nothing is cancelled; did you mean "train"?',
        ("jbos/train",): 'did you mean "jobs"?',
        ("job", "train"): 'write "job/train"',
        ("job/",): "write NAME or KIND/NAME",
        ("job/..",): "not found",
        ("secret/train",): "a Secret is no job",
        ("gang/train",): "--kind pod -l muster.sh/group=NAME",
        (): "name the jobs",
        ("train", "-l", "sweep=lr"): "name the jobs, or else",
        ("-l", " "): "would match every job",
        ("-l", "sweep=lr", "--queue", ""): "would match every job",
        ("-l", "sweep in"): "cannot list jobs",
        ("-l", "muster.sh/queue=vision"): "--queue also reads pod templates",
        ("--queue", "vison"): 'did you mean "vision"?',
    }.items():
        result = muster("cancel", *words)
        assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
    assert muster("cancel", "-l", "sweep=lr", "--dry-run").stdout.count("Would cancel") == 40
    assert "No job in namespace" in muster("cancel", "-l", "sweep=other").stderr
    assert len(names(api)) == 41

    assert muster("cancel", "-l", "sweep=lr", "--queue", "vision").stdout.endswith("39 in all\n")
    assert names(api) == ["lr-0", "train"]
    result = muster("cancel", "po/notebook", "jobs.batch/train", "train", "-o", "json")
    cancelled = [(each["kind"], each["name"]) for each in json.loads(result.stdout)["cancelled"]]
    assert cancelled == [("Pod", "notebook"), ("Job", "train")]
    assert (names(api), names(api, "Pod")) == (["lr-0"], [])
