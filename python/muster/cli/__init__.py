"""The `muster` command. Exit status 2 means bad input, and 1 any other failure.

A command imports what is slow to load inside its function, so that `--help` stays quick.
"""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.agent import agent
from muster.cli.cancel import cancel
from muster.cli.completion import COMPLETE, complete, completion
from muster.cli.dashboard import dashboard
from muster.cli.demo import demo
from muster.cli.exits import FAILURE, first_of, tell
from muster.cli.leaving import prepare_uninstall
from muster.cli.migrate import migrate
from muster.cli.run import run
from muster.cli.simulate import simulate
from muster.cli.snapshot import snapshot
from muster.cli.submit import submit
from muster.cli.usage import usage
from muster.cli.views import explain, jobs, nodes, queues
from muster.cli.what_if import what_if

_SEE, _WORK, _TRY, _OPERATE = "See the cluster", "Run jobs", "Try things out", "Operate"
_GLOBAL = re.compile(
    r"--(namespace|muster-namespace|context|kubeconfig)(?P<value>=.*)?|-n(?P<joined>.+)?"
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(rich_help_panel=_SEE)(queues)
app.command(rich_help_panel=_SEE)(jobs)
app.command(rich_help_panel=_SEE)(nodes)
app.command(rich_help_panel=_SEE)(explain)
app.command(rich_help_panel=_SEE)(usage)
app.command(rich_help_panel=_SEE)(dashboard)
# Whatever follows the first word of the user's command is that command's, even without `--`.
app.command(rich_help_panel=_WORK, context_settings={"allow_interspersed_args": False})(submit)
app.command(rich_help_panel=_WORK)(cancel)
app.command(rich_help_panel=_TRY)(what_if)
app.command(rich_help_panel=_TRY)(snapshot)
app.command(rich_help_panel=_TRY)(demo)
app.add_typer(simulate, name="simulate", rich_help_panel=_TRY)
app.command(rich_help_panel=_OPERATE)(run)
app.command(rich_help_panel=_OPERATE)(agent)
app.command(rich_help_panel=_OPERATE)(migrate)
app.command(rich_help_panel=_OPERATE)(prepare_uninstall)
app.command(rich_help_panel=_OPERATE)(completion)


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
            *finished, typed = words[1:] or [""]
            root = typer.main.get_command(app)
            typer.echo("\n".join(complete(root, _command_first(finished), typed)))
        else:
            name = "kubectl muster" if program == "kubectl-muster" else "muster"
            app(_command_first(words), prog_name=name)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as fault:  # A panic in the engine is not an Exception.
        if os.environ.get("MUSTER_DEBUG"):
            raise
        tell(f"muster: {_one_line(first_of(fault))} (MUSTER_DEBUG=1 shows where)")
        sys.exit(FAILURE)


def _command_first(words: list[str]) -> list[str]:
    """kubectl's users also write its global options before the command."""
    start = 0
    while start < len(words) and (option := _GLOBAL.fullmatch(words[start])):
        start += 1 if option["value"] or option["joined"] else 2
    end = start + (2 if words[start : start + 1] == ["simulate"] else 1)
    return [*words[start:end], *words[:start], *words[end:]]


def _one_line(fault: BaseException) -> str:
    return " ".join(f"unexpected {type(fault).__name__}: {fault}".split())
