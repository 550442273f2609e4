"""`muster demo`."""

import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, tell
from muster.cli.options import Format

_UNUSED = "Taken, as by every command, but not used: the demo makes its own cluster."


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
        Format, typer.Option("--output", "-o", help="How to show the outcome.")
    ] = Format.TABLE,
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
        _fail(error, BAD_INPUT)

    settings = {} if nodes else teams.settings()

    # Unwind as on Ctrl-C, so that every server has ended by the time this process does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        clean = Demo(
            settings, *objects, in_full=not nodes, as_json=output is Format.JSON, keep=keep
        ).run()
    except SandboxError as error:
        _fail(error, FAILURE)
    if not clean:
        raise typer.Exit(FAILURE)


def _fail(error: Exception, status: int) -> NoReturn:
    tell(f"muster demo: {error}")
    raise typer.Exit(status)
