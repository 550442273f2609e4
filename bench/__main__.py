"""`python -m bench`."""

import sys

import typer

from bench.admission.command import admission
from bench.agent import agent
from bench.binding.command import bind
from bench.binding.owners import owners
from bench.churn.command import churn
from bench.colocation.command import colocation
from bench.differential.command import differential
from bench.faults.command import faults
from bench.growth.commands import growth, memory
from bench.packing.command import packing
from bench.plots.command import plots
from bench.questions.command import questions
from bench.queueing.command import queueing
from bench.reclaim.commands import reclaim, reclaim_live
from bench.topology.command import topology
from muster.inputs import InputError
from muster.sandbox import SandboxError
from muster.simulator import SimulationError

_COMMANDS = (
    bind,
    owners,
    admission,
    packing,
    queueing,
    growth,
    memory,
    questions,
    reclaim,
    reclaim_live,
    topology,
    agent,
    colocation,
    differential,
    faults,
    churn,
    plots,
)


def main(arguments: list[str]) -> None:
    app = typer.Typer(
        help="Muster's benchmarks. With no command, bind runs.",
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in _COMMANDS:
        app.command()(command)
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["bind", *arguments]
    try:
        app(arguments)
    except InputError as error:
        typer.echo(f"bench: {error}", err=True)
        sys.exit(2)
    except (SandboxError, SimulationError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
