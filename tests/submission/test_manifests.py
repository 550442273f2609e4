"""What `muster submit --dry-run` prints, which takes no cluster."""

import json
import re
from itertools import product

import pytest
from typer.testing import CliRunner

from muster import _native
from muster.cli import app
from muster.cluster.users import user_label


def dry_run(*arguments):
    words = ["submit", "--dry-run", "-o", "json", "--image", "example.com/torch:2", *arguments]
    return CliRunner().invoke(app, words, env={"KUBECONFIG": "/absent"})


def template(*arguments):
    printed = json.loads(dry_run(*arguments).stdout)
    return printed.get("items", [printed])[0]["spec"]["template"]


def variables(pod):
    env = pod["spec"]["containers"][0]["env"]
    return {it["name"]: it.get("value") or it["valueFrom"]["fieldRef"]["fieldPath"] for it in env}


def test_torchrun_is_told_where_to_meet():
    options = ("--name", "train", "--gpus", "8", "--nodes", "4", "--env", "MASTER_PORT=1234")
    job, service = json.loads(dry_run(*options).stdout)["items"]
    pod = job["spec"]["template"]
    told = {
        "MASTER_ADDR": "train-0.train",
        "MASTER_PORT": "1234",
        "NNODES": "4",
        "NPROC_PER_NODE": "8",
        "NODE_RANK": "metadata.annotations['batch.kubernetes.io/job-completion-index']",
    }
    assert variables(pod) == told | {f"PET_{name}": value for name, value in told.items()}
    assert pod["spec"]["subdomain"] == service["metadata"]["name"] == "train"
    assert (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) == (
        "None",
        True,
    )


def test_each_option_lands_where_muster_reads_it():
    pod = template(
        *("--time", "2h", "--queue", "vision", "--topology", "example.com/rack", "--pool", "a"),
        *("--priority-class", "high", "--cpu", "4", "--memory", "1Gi", "--label", "sweep=lr"),
    )
    assert pod["metadata"] == {
        "labels": {"sweep": "lr", "muster.sh/queue": "vision"},
        "annotations": {
            "muster.sh/max-runtime": "2h",
            "muster.sh/topology-required": "example.com/rack",
        },
    }
    assert (pod["spec"]["schedulerName"], pod["spec"]["priorityClassName"]) == ("muster-a", "high")
    limits = {"memory": "1Gi", "nvidia.com/gpu": "1"}
    resources = pod["spec"]["containers"][0]["resources"]
    assert resources == {"requests": limits | {"cpu": "4"}, "limits": limits}


def test_a_share_needs_no_webhook():
    pod = template("--gpus", ".250")
    assert pod["metadata"]["annotations"] == {"muster.sh/gpu-fraction": "0.25"}
    assert variables(pod)["PET_NPROC_PER_NODE"] == "1"
    assert _native.check_pod(json.dumps(pod).encode()) is None


def test_the_command_reaches_the_container_as_typed():
    def as_the_kubelet_expands(word):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda found: "expanded" if found[1] else "$", word)

    typed = ["sh", "-n", "x", "$(NNODES)", "$$", "$$$(NNODES)", "$HOME", "a b", "", "$"]
    for words in (typed, ["--", *typed]):
        pod = template("--env", "A=$(NNODES)=$$", *words)
        assert list(map(as_the_kubelet_expands, pod["spec"]["containers"][0]["command"])) == typed
        assert as_the_kubelet_expands(variables(pod)["A"]) == "$(NNODES)=$$"


@pytest.mark.parametrize(
    ("command", "stem"), [([], "torch"), (["python", "-u", "src/2_Fine.Tune.py"], "fine-tune")]
)
def test_a_job_is_named_after_its_script_or_image(command, stem):
    assert re.fullmatch(
        f"{stem}-[0-9a-f]{{8}}", json.loads(dry_run(*command).stdout)["metadata"]["name"]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        *(["--gpus", each] for each in ("1.5", "-1", "nan", "8,0")),
        *(["--time", each] for each in ("2", "0s", "02:00:00")),
        *(["--name", each] for each in ("Train", "1st", "a" * 62, "")),
        *(["--env", each] for each in ("A", "=1", "NVIDIA_VISIBLE_DEVICES=all", "MASTER_PORT=x")),
        *(["--label", each] for each in ("a=b c", "a b=c", "muster.sh/queue=vision")),
        *(["--memory", "64"], ["--cpu", "many"], ["--queue", "Vision"], ["--image", ""]),
    ],
    ids=" ".join,
)
def test_a_bad_option_is_named(arguments):
    result = dry_run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"muster: {arguments[0]}")


def test_no_service_account_has_the_label_of_one_in_another_namespace():
    homes = {}
    for size, last, length in product(range(63), "ab", (1, 20, 35, 60, 253)):
        namespace = "n" * size + last
        label = user_label(f"system:serviceaccount:{namespace}:{'x' * length}")
        assert len(label) <= 63
        assert homes.setdefault(label, namespace) == namespace if len(namespace) < 52 else not label
    runner = "training-pipeline-runner-production"
    label = user_label(f"system:serviceaccount:research-speech:{runner}")
    assert label == f"system_sa_research-speech_{runner}"


def test_any_user_has_a_label_of_their_own():
    assert user_label("ada@example.com") == "ada_example.com"
    labels = set(
        map(user_label, ("李", "王", "a" + "x" * 80, "b" + "x" * 80, "@ab", "_" * 60 + "é.a"))
    )
    assert len(labels) == 6
    assert all(re.fullmatch(r"[a-z0-9][-\w.]{0,61}[a-z0-9]", each, re.ASCII) for each in labels)
