"""`python -m bench`."""

import sys

import typer

from bench.binding import bind
from bench.differential.command import differential
from bench.reclaim.commands import reclaim, reclaim_live
from bench.topology.command import topology
from muster.sandbox import SandboxError


def main(arguments: list[str]) -> None:
    app = typer.Typer(
        help="Muster's benchmarks. With no command, bind runs.",
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in (bind, reclaim, reclaim_live, topology, differential):
        app.command()(command)
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["bind", *arguments]
    try:
        app(arguments)
    except (SandboxError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
