"""`muster simulate pack` and `muster simulate replay`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.demo import Output
from muster.cli.run import BAD_INPUT, FAILURE

simulate = typer.Typer(
    no_args_is_help=True, help="Run the real engine on a virtual cluster, with your own workload."
)

_UNUSED = "Taken, as by every command, but not used: a simulation touches no cluster."
_Kubeconfig = Annotated[Path | None, typer.Option(metavar="FILE", help=_UNUSED)]
_Context = Annotated[str | None, typer.Option(metavar="NAME", help=_UNUSED)]
_Output = Annotated[Output, typer.Option("--output", "-o", help="How to show the outcome.")]
_Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings, as for muster run --config.")
]
_Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Can be repeated."),
]


@simulate.command()
def pack(
    nodes: Annotated[Path, typer.Option(metavar="CSV", help="An openb node list.")],
    pods: Annotated[Path, typer.Option(metavar="CSV", help="An openb pod list.")],
    placements: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write each pod's node and cards as CSV.")
    ] = None,
    config: _Config = None,
    changes: _Changes = None,
    output: _Output = Output.TABLE,
    kubeconfig: _Kubeconfig = None,
    context: _Context = None,
) -> None:
    """Place pods one by one in file order, and see how much of the GPUs they fill."""
    from rich.console import Console

    from muster.config import Settings
    from muster.sandbox import openb
    from muster.simulator import pack_report, packing
    from muster.simulator.outputs import check_output
    from muster.simulator.parallel import run_all
    from muster.simulator.settings import altered, read_settings

    with _exit_status("pack"):
        settings = altered(read_settings(config) if config else Settings(), changes or ())
        cluster, offered = openb.read_nodes(nodes), openb.read_pods(pods)
        if placements:
            check_output("--placements", placements, (nodes, pods, config, kubeconfig))
        (placed,) = run_all([partial(packing.pack, cluster, offered, settings)], len(offered), 1)
        if placements:
            placements.write_text(pack_report.as_csv(placed), encoding="utf-8")
    summary = pack_report.summarise(cluster, placed)
    if output is Output.JSON:
        typer.echo(json.dumps(summary, indent=2))
    else:
        Console().print(pack_report.for_terminal(summary))


@contextmanager
def _exit_status(command: str) -> Iterator[None]:
    from muster.sandbox.csv_table import InputError
    from muster.sandbox.report import plain
    from muster.simulator import SimulationError

    try:
        yield
    except (InputError, SimulationError, OSError) as error:
        typer.echo(plain(f"muster simulate {command}: {error}").plain, err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILURE) from None
