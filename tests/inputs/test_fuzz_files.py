"""Whatever a file or an option holds, the command works or refuses with status 2."""

import io
import json
import signal
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import typer
import yaml
from fuzzing import ODD_WORDS, altered, fuzz, garbled, saved
from hypothesis import given
from hypothesis import strategies as st

from muster.cli import app
from muster.cluster.credentials import CredentialsError
from muster.cluster.embedded_kubeconfig import EmbeddedKubeconfig
from muster.config import Settings, SettingsError, parse_settings
from muster.objects.manifests import job, node, pod, priority_class, queue
from muster.snapshots.reading import new_engine

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "simulator"
SNAPSHOT = ROOT / "tests" / "snapshots" / "version-1.jsonl"
MUSTER = typer.main.get_command(app)
MOST_CPU_SECONDS = 60

JOBS = """\
job,queue,user,submit,duration,gpus,nodes,cpus,memory_gib,time_limit,priority,preemptible
a,vision,ana,0,1h,8,2,4,16,2h,1,true
b,speech,ben,60,00:10:00,0.5,1,1,0.5,600,5,no
"""
SACCT = "".join((EXAMPLES / "sacct.txt").read_text().splitlines(keepends=True)[:4])
CLUSTER = [
    node("n", 8, labels={"a": "b"}),
    queue("vision", guarantee=4, limit=8, weight=2, parent="top", maxRuntime="3h", priority=1),
    queue("top", minRuntime="1m", flavors={"a": {"limit": {"cpu": 1}}}, flavorOrder=["a"]),
    priority_class("high", 9),
    {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "muster"},
        "data": {"config.yaml": "flavors: {a: {}}"},
    },
]
CHANGES = [*CLUSTER, job(pod("train", 2, queue="vision"), 2), pod("first", 1, tolerations=[{}])]
FOREIGN = [
    each
    for system in ("kai", "volcano", "koordinator", "kueue")
    for each in yaml.safe_load_all((ROOT / "examples" / "dialects" / f"{system}.yaml").read_text())
]
PARTS = list(map(json.loads, SNAPSHOT.read_text().splitlines()))


def stream(values):
    return "\n".join(map(json.dumps, values))


def manifests(objects):
    return altered(objects).map(stream) | garbled(yaml.safe_dump_all(objects))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    saved(folder / "jobs.csv", JOBS)
    saved(folder / "cluster.json", stream(CLUSTER))
    return folder


def status_of(*arguments):
    def give_up(*_):
        pytest.fail("it hangs")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
    printed, complaint = (io.TextIOWrapper(io.BytesIO(), errors="backslashreplace") for _ in "12")
    try:
        with redirect_stdout(printed), redirect_stderr(complaint), pytest.raises(SystemExit) as end:
            MUSTER.main(list(map(str, arguments)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    complaint.seek(0)
    said = complaint.read()
    assert end.value.code in (0, 2), said
    assert said.replace("\n", "").isprintable()
    assert said or not end.value.code
    return end.value.code


TRACE = "simulate replay {file} -f {folder}/cluster.json --time-limits trace -o json"
CASES = {
    "jobs": (TRACE, JOBS, garbled(JOBS, ODD_WORDS)),
    "sacct": (TRACE, SACCT, garbled(SACCT, ODD_WORDS)),
    **{
        f"openb-{kind}": (
            f"simulate pack --{kind} {{file}} --{other} {EXAMPLES}/{other}.csv -o json",
            text := (EXAMPLES / f"{kind}.csv").read_text(),
            garbled(text, ODD_WORDS),
        )
        for kind, other in (("nodes", "pods"), ("pods", "nodes"))
    },
    "replay": (
        "simulate replay {folder}/jobs.csv -f {file} -o json",
        stream(CLUSTER),
        manifests(CLUSTER),
    ),
    "migrate": ("migrate {file}", stream(FOREIGN), manifests(FOREIGN)),
    "what-if": (f"what-if -f {{file}} --snapshot {SNAPSHOT}", stream(CHANGES), manifests(CHANGES)),
    "snapshot": (
        "simulate replay {file} -o json",
        stream(PARTS),
        altered(PARTS).map(stream) | garbled(stream(PARTS)),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_any_file_is_used_or_refused(folder, case):
    command, sound, damaged = CASES[case]
    file = folder / "file"
    arguments = command.format(file=file, folder=folder).split()
    saved(file, sound)
    assert status_of(*arguments) == 0

    @fuzz(10)
    @given(damaged)
    def check(text):
        saved(file, text)
        status_of(*arguments)

    check()


OPTIONS = [
    "--queue=vision=2.5",
    "--time-limits=1.5x",
    "--checkpoint=1h30m",
    "--queue-column=user",
    "--set=gangs.holdAfter=1h",
    "--set=queues.limit={cpu: 4}",
    "--compare=name:fairShare.strength=1,queues.weight=2",
]


@fuzz(20)
@given(st.data())
def test_any_option_is_used_or_refused(folder, data):
    option, _, value = data.draw(st.sampled_from(OPTIONS)).partition("=")
    # No argument of a process can hold a NUL.
    value = data.draw(garbled(value)).replace("\0", "")
    replay = "simulate", "replay", folder / "jobs.csv", "--nodes=2", "--processes=1", "-ojson"
    status_of(*replay, f"{option}={value}")


SETTINGS = Settings().model_dump(by_alias=True) | {
    "flavors": {"a": {"nodeSelector": {"a": "b"}, "taints": [{"key": "a", "effect": "NoExecute"}]}},
    "owners": [
        {"apiVersion": "a.io/v1", "kind": "Run", "plural": "runs", "roles": [{"replicas": ["a"]}]}
    ],
}


@fuzz(30)
@given(altered(SETTINGS).map(json.dumps) | garbled(yaml.safe_dump(SETTINGS)))
def test_settings_are_refused_in_one_line_or_else_the_engine_takes_them(text):
    try:
        settings = parse_settings(text)
    except SettingsError as error:
        said = str(error)
    else:
        said = "taken"
        new_engine(settings, "muster-system", "")
        assert parse_settings(settings.to_json()) == settings
    assert said.isprintable()


KUBECONFIG = {
    "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", "proxy-url": ""}}],
    "users": [{"name": "u", "user": {"token": "hunter2"}}],
    "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    "current-context": "x",
}


@fuzz(20)
@given(altered(KUBECONFIG).map(json.dumps) | garbled(yaml.safe_dump(KUBECONFIG)))
def test_a_workers_kubeconfig_is_taken_or_refused_without_its_token(text):
    said = ""
    try:
        EmbeddedKubeconfig(text.encode(errors="surrogateescape"))
    except CredentialsError as error:
        said = str(error)
    assert "hunter2" not in said
