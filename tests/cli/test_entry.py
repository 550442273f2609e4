import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from muster import cli
from muster.cli.completion import complete
from muster.objects.manifests import job, pod


@pytest.fixture
def run(plane, tmp_path):
    """With Muster's scripts and kubectl on the path."""
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, plane.binaries, os.defpath)))
    env = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(plane.kubeconfig)}
    return lambda *words: subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)


@pytest.fixture
def main(monkeypatch, capsys):
    def main(*words):
        monkeypatch.setattr(sys, "argv", ["muster", *words])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr()

    return main


def test_help_loads_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "muster", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert {"muster.cli.submit", "muster.cli.what_if"} <= loaded
    assert not loaded & {"kubernetes_asyncio", "aiohttp", "pydantic", "muster._native"}


def test_a_mistyped_command_gets_a_suggestion(main):
    status, output = main("queus")
    assert status == 2
    assert "Did you mean 'queues'" in output.err


def test_a_fault_is_one_line_unless_debugging(main, monkeypatch):
    def fail(*_, **__):
        raise ExceptionGroup("tasks", [KeyError("two\nlines")])

    monkeypatch.setattr(cli, "app", fail)
    status, output = main("queues")
    assert status == 1
    assert output.err == "muster: unexpected KeyError: 'two\\nlines' (MUSTER_DEBUG=1 shows where)\n"
    monkeypatch.setenv("MUSTER_DEBUG", "1")
    with pytest.raises(ExceptionGroup):
        main("queues")


def test_global_options_may_come_before_the_command(main):
    status, output = main("-n", "a", "--context=b", "submit", "--dry-run", "--image=i", "ls", "-nc")
    assert (status, 'namespace: "a"' in output.out, '"-nc"' in output.out) == (0, True, True)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("s", ["submit", "snapshot", "simulate", ":4"]),
        ("simulate ", ["pack", "replay", ":4"]),
        ("submit --name cancel --t", ["--time", "--topology", ":4"]),
        ("jobs --output=j", ["json", ":4"]),
        ("completion z", ["zsh", ":4"]),
        ("queues --snapshot ", [":0"]),
        ("submit --image i -- --t", [":0"]),
        ("cancel --kubeconfig /absent ", [":4"]),
    ],
)
def test_what_is_completed(line, wanted):
    *finished, typed = line.split(" ")
    candidates = complete(typer.main.get_command(cli.app), finished, typed)
    assert [each.partition("\t")[0] for each in candidates] == wanted


def test_kubectl_runs_and_completes_its_plugin(api, run):
    api.create(job(pod("train")))
    assert "Usage: kubectl muster cancel" in run("kubectl", "muster", "cancel", "--help").stdout
    completed = run("kubectl", "__complete", "muster", "-n", "default", "cancel", "job/t")
    assert completed.stdout.split() == ["job/train", ":4"]


def test_bash_completes_with_the_script(run):
    script = """
        source <(muster completion bash)
        COMP_WORDS=(muster jobs --output =) COMP_CWORD=3
        $(complete -p muster | cut -d' ' -f3)
        echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", script).stdout == "table json\n"
