"""The `muster` command. Exit status 2 means bad input, and 1 any other failure.

A command imports what is slow to load inside its function, so that `--help` stays quick.
"""

from typing import Annotated

import typer

from muster.cli.agent import agent
from muster.cli.demo import demo
from muster.cli.migrate import migrate
from muster.cli.run import run
from muster.cli.simulate import simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(run)
app.command()(agent)
app.command()(demo)
app.command()(migrate)
app.add_typer(simulate, name="simulate")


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
    app(prog_name="muster")
