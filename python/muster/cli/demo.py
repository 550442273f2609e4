"""`muster demo`."""

import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

_UNUSED = "Taken, as by every command, but not used: the demo makes its own cluster."


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


def demo(
    nodes: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="An openb node list, to use with --pods."),
    ] = None,
    pods: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="An openb pod list, to use with --nodes."),
    ] = None,
    keep: Annotated[
        bool,
        typer.Option("--keep", help="Stay up until Ctrl-C, with a kubeconfig and a dashboard."),
    ] = False,
    output: Annotated[
        Output, typer.Option("--output", "-o", help="How to show the outcome.")
    ] = Output.TABLE,
    kubeconfig: Annotated[Path | None, typer.Option(metavar="FILE", help=_UNUSED)] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help=_UNUSED)] = None,
) -> None:
    """Watch Muster schedule simulated GPU nodes on a real control plane, on this machine only."""
    from muster.inputs import InputError, openb
    from muster.objects import Objects
    from muster.sandbox import SandboxError, teams
    from muster.sandbox.demo import Demo

    if kubeconfig or context:
        typer.echo("muster demo: makes its own cluster, and will not touch that one", err=True)

    objects: tuple[Objects, Objects, Objects, Objects]
    try:
        if nodes and pods:
            objects = openb.read_nodes(nodes), [], openb.read_pods(pods), []
        elif nodes or pods:
            raise InputError("--nodes and --pods go together: give both or neither")
        else:
            objects = teams.nodes(), teams.queues(), teams.jobs(), teams.late_jobs()
    except InputError as error:
        _fail(error, 2)

    settings = {} if nodes else teams.settings()

    # Unwind as on Ctrl-C, so that every server has ended by the time this process does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        clean = Demo(
            settings, *objects, in_full=not nodes, as_json=output is Output.JSON, keep=keep
        ).run()
    except SandboxError as error:
        _fail(error, 1)
    if not clean:
        raise typer.Exit(1)


def _fail(error: Exception, status: int) -> NoReturn:
    from muster.terminal import printable

    typer.echo(printable(f"muster demo: {error}"), err=True)
    raise typer.Exit(status)
