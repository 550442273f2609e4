"""The `muster` command. Exit status 2 means bad input, and 1 any other failure.

A command imports what is slow to load inside its function, so that `--help` stays quick.
"""

import importlib
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.agent import agent
from muster.cli.completion import COMPLETE, complete
from muster.cli.demo import demo
from muster.cli.migrate import migrate
from muster.cli.run import FAILURE, run
from muster.cli.simulate import simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_GLOBAL = re.compile(
    r"--(namespace|muster-namespace|context|kubeconfig)(?P<value>=.*)?|-n(?P<joined>.+)?"
)
_LOOK, _WORK, _TRY, _OPERATE = "See the cluster", "Run jobs", "Try things out", "Operate"

for _panel, _module, _name in [
    (_LOOK, "views", "queues"),
    (_LOOK, "views", "jobs"),
    (_LOOK, "views", "nodes"),
    (_LOOK, "views", "explain"),
    (_LOOK, "usage", "usage"),
    (_LOOK, "dashboard", "dashboard"),
    (_WORK, "submit", "submit"),
    (_WORK, "submit", "cancel"),
    (_TRY, "what_if", "what_if"),
    (_TRY, "snapshot", "snapshot"),
    (_OPERATE, "completion", "completion"),
]:
    try:
        _command = getattr(importlib.import_module(f"muster.cli.{_module}"), _name)
    except (ImportError, AttributeError, SyntaxError):
        continue
    app.command(
        rich_help_panel=_panel, context_settings={"allow_interspersed_args": _name != "submit"}
    )(_command)
app.command(rich_help_panel=_TRY)(demo)
app.add_typer(simulate, name="simulate", rich_help_panel=_TRY)
for _command in (run, agent, migrate):
    app.command(rich_help_panel=_OPERATE)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from muster import _native

        typer.echo(f"muster {_native.__version__}")
        raise typer.Exit


@app.callback()
def _muster(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A Kubernetes scheduler for GPU clusters: gangs, GPU shares and fair queues."""


def main() -> None:
    program, words = Path(sys.argv[0]).stem, sys.argv[1:]
    if program == "kubectl_complete-muster":
        words.insert(0, COMPLETE)
    try:
        if words[:1] == [COMPLETE]:
            candidates = complete(
                typer.main.get_command(app), _command_first(words[1:-1]) + words[1:][-1:]
            )
            typer.echo("\n".join(candidates))
        else:
            name = "kubectl muster" if program == "kubectl-muster" else "muster"
            app(_command_first(words), prog_name=name)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as fault:  # A panic in the engine is not an Exception.
        if os.environ.get("MUSTER_DEBUG"):
            raise
        typer.echo(f"muster: {_one_line(fault)} (MUSTER_DEBUG=1 shows where)", err=True)
        sys.exit(FAILURE)


def _command_first(words: list[str]) -> list[str]:
    """kubectl's users also write its global options before the command."""
    start = 0
    while start < len(words) and (option := _GLOBAL.fullmatch(words[start])):
        start += 1 if option["value"] or option["joined"] else 2
    end = start + (2 if words[start : start + 1] == ["simulate"] else 1)
    return [*words[start:end], *words[:start], *words[end:]]


def _one_line(fault: BaseException) -> str:
    from muster.cli.asking import printable

    while isinstance(fault, BaseExceptionGroup):
        fault = fault.exceptions[0]
    return printable(" ".join(f"unexpected {type(fault).__name__}: {fault}".split()))
