"""`muster simulate pack` and `muster simulate replay`."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, print_json, tell
from muster.cli.options import Format
from muster.inputs import InputError, limits
from muster.simulator import SimulationError
from muster.simulator.traces.job import DateOrder

simulate = typer.Typer(
    no_args_is_help=True, help="Run the real engine on a virtual cluster, with your own workload."
)

_UNUSED = "Taken, as by every command, but not used: a simulation touches no cluster."
_Kubeconfig = Annotated[Path | None, typer.Option(metavar="FILE", help=_UNUSED)]
_Context = Annotated[str | None, typer.Option(metavar="NAME", help=_UNUSED)]
_Output = Annotated[Format, typer.Option("--output", "-o", help="How to show the outcome.")]
_Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings, as for muster run --config.")
]
_Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Can be repeated."),
]
_FOR_SNAPSHOTS = ("--assume-runtime", "--horizon")
_FOR_TRACES = (
    *("--manifests", "--nodes", "--load", "--gpus-per-node", "--queue", "--guarantee-by-demand"),
    *("--time-limits", "--checkpoint", "--queue-column", "--date-order", "--html"),
)


@simulate.callback()
def _simulate() -> None:
    # A name that the terminal cannot spell must not cost the result of a long run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@simulate.command()
def pack(
    nodes: Annotated[Path, typer.Option(metavar="CSV", help="An openb node list.")],
    pods: Annotated[Path, typer.Option(metavar="CSV", help="An openb pod list.")],
    placements: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write each pod's node and cards as CSV.")
    ] = None,
    config: _Config = None,
    changes: _Changes = None,
    output: _Output = Format.TABLE,
    kubeconfig: _Kubeconfig = None,
    context: _Context = None,
) -> None:
    """Place pods one by one in file order, and see how much of the GPUs they fill."""
    from rich.console import Console

    from muster.config import Settings, read_settings
    from muster.inputs import openb
    from muster.simulator import pack_report, packing
    from muster.simulator.outputs import check_output
    from muster.simulator.parallel import run_all
    from muster.simulator.settings import altered
    from muster.terminal import some

    with _exit_status("pack"):
        settings = altered(read_settings(config) if config else Settings(), changes or ())
        cluster, offered = openb.read_nodes(nodes), openb.read_pods(pods)
        if placements:
            check_output("--placements", placements, (nodes, pods, config, kubeconfig))
        if absent := packing.absent_models(cluster, offered):
            tell(f"Pods name models that no node has: {some(absent)}.")
        (placed,) = run_all([partial(packing.pack, cluster, offered, settings)], len(offered), 1)
        if placements:
            placements.write_text(pack_report.as_csv(placed), encoding="utf-8")
    summary = pack_report.summarise(cluster, placed)
    if output is Format.JSON:
        print_json(summary)
    else:
        Console().print(pack_report.for_terminal(summary))


@simulate.command()
def replay(
    invocation: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Job CSV, sacct --parsable2, itp or Helios; or one snapshot."
        ),
    ],
    manifests: Annotated[
        list[Path] | None,
        typer.Option(
            "--manifests",
            "-f",
            metavar="YAML",
            help="Nodes, Queues, PriorityClasses and the ConfigMap muster. Can be repeated.",
        ),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(min=1, max=limits.NODES.most, metavar="COUNT", help="So many like nodes."),
    ] = None,
    load: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="As many nodes as give this load, such as 0.9."),
    ] = None,
    gpus_per_node: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=limits.NODE_GPUS.most,
            metavar="COUNT",
            help="Also the most in one pod. Default: 8, or the largest Node's.",
        ),
    ] = None,
    queues: Annotated[
        list[str] | None,
        typer.Option("--queue", metavar="NAME=GPUS", help="A queue's guarantee. Can be repeated."),
    ] = None,
    guarantee_by_demand: Annotated[
        bool,
        typer.Option(
            "--guarantee-by-demand", help="Divide the cluster among the queues by their GPU-hours."
        ),
    ] = False,
    config: _Config = None,
    changes: _Changes = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="Also run fifo, skip-ahead, NAME:KEY=VALUE,... or a .yaml file. Can be repeated.",
        ),
    ] = None,
    time_limits: Annotated[
        str,
        typer.Option(
            metavar="WHICH", help="none, those of the trace, or the duration times such as 2x."
        ),
    ] = "none",
    checkpoint: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Jobs save their progress this often. Default: never."
        ),
    ] = None,
    queue_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that names a job's queue.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How to read a date such as 01/02/2026.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write one web page, with plots.")
    ] = None,
    assume_runtime: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="In a snapshot, work with no time limit runs this long. Default: for ever.",
        ),
    ] = None,
    horizon: Annotated[
        str, typer.Option(metavar="DURATION", help="How far to run a snapshot.")
    ] = "7d",
    processes: Annotated[
        int | None, typer.Option(min=1, metavar="COUNT", help="Default: one a core.")
    ] = None,
    output: _Output = Format.TABLE,
    kubeconfig: _Kubeconfig = None,
    context: _Context = None,
) -> None:
    """Run a history of jobs or a snapshot through time: allocation, waits and evictions."""
    from muster.simulator.outputs import check_output
    from muster.simulator.replay import flags, forecast_tables, tables
    from muster.simulator.replay.forecast import forecast
    from muster.simulator.replay.report import replay_all
    from muster.simulator.replay.scenario import Options, prepare
    from muster.snapshots import is_snapshot

    if snapshot := next(filter(is_snapshot, files), None):
        with _exit_status("replay"):
            if len(files) > 1:
                raise InputError(f"{snapshot} is a snapshot, and is replayed by itself")
            _refuse(invocation, _FOR_TRACES, f"is for traces, and {snapshot} is a snapshot")
            report = forecast(
                snapshot,
                config=config,
                changes=changes or (),
                compare=compare or (),
                horizon=horizon,
                assumed_runtime=assume_runtime,
                processes=processes,
            )
        _show(report, output, forecast_tables.for_terminal)
        return
    with _exit_status("replay"):
        _refuse(invocation, _FOR_SNAPSHOTS, f"is for snapshots, and {files[0]} is none")
        if html:
            page = _load_page()
            rivals = (Path(each) for each in compare or () if "=" not in each)
            check_output("--html", html, (*files, *(manifests or ()), *rivals, config, kubeconfig))
        options = Options(
            files=files,
            manifests=manifests or (),
            nodes=nodes,
            load=flags.load(load),
            gpus_per_node=gpus_per_node,
            guarantees=dict(map(flags.guarantee, queues or ())),
            guarantee_by_demand=guarantee_by_demand,
            config=config,
            changes=changes or (),
            compare=compare or (),
            time_limits=time_limits,
            checkpoint_seconds=flags.checkpoint(checkpoint),
            date_order=date_order,
            queue_column=queue_column,
        )
        (report,) = replay_all([prepare(options)], processes)
        if html:
            html.write_text(page(report), encoding="utf-8", errors="replace")
    _show(report, output, tables.for_terminal)


def _refuse(invocation: typer.Context, options: tuple[str, ...], why: str) -> None:
    for parameter in invocation.command.params:
        source = invocation.get_parameter_source(parameter.name or "")
        if parameter.opts[0] in options and source and source.name == "COMMANDLINE":
            raise InputError(f"{parameter.opts[0]} {why}")


def _show(report: dict[str, Any], output: Format, tables: Callable[[dict[str, Any]], Any]) -> None:
    from rich.console import Console

    if output is Format.JSON:
        print_json(report)
    else:
        Console().print(tables(report))


def _load_page() -> Callable[[dict[str, Any]], str]:
    try:
        from muster.simulator.replay.page import page
    except ModuleNotFoundError as error:
        raise SimulationError(
            f"--html needs {error.name}; install it with: pip install 'muster-scheduler[plots]'"
        ) from error
    return page


@contextmanager
def _exit_status(command: str) -> Iterator[None]:

    try:
        yield
    except (InputError, SimulationError, OSError) as error:
        tell(f"muster simulate {command}: {error}")
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILURE) from None
