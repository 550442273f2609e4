"""`python -m bench bind`."""

import dataclasses
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.console import Console

from bench.binding import results
from bench.binding.contenders import CONTENDERS, MUSTER, Contender, prepare_muster
from bench.binding.node_file import read_nodes
from bench.binding.peer_folder import contender_from
from bench.binding.peers import KAI, PEERS, VOLCANO
from bench.binding.rounds import take_turns
from bench.binding.shape import POD_CPU, POD_MEMORY, Shape
from bench.binding.trial import ARRIVING, FROM_START, Trial, run_trial
from bench.binding.workloads import GPUS_A_NODE, WARM_UP_PODS, WORKLOADS, Skill, Workload
from bench.binding.workloads import nodes as like_nodes
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile, choose
from bench.output import Json, save_json, write_json
from muster.objects import Objects
from muster.objects.names import GPU
from muster.sandbox import SandboxError

_NODES, _LARGE_GANG, _ARRIVALS = 1000, 2000, 300
_NAMES = {name: name for name in (*CONTENDERS, *PEERS)}

_PeerFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A directory with its binaries and CRD files.")
]


def bind(
    nodes: Annotated[int | None, typer.Option(min=1, show_default=str(_NODES))] = None,
    gpus_a_node: Annotated[int | None, typer.Option(min=1, show_default=str(GPUS_A_NODE))] = None,
    nodes_from: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The output of `kubectl get nodes -o json` or yaml."),
    ] = None,
    pods: Annotated[int, typer.Option(min=2, help="Pods in a backlog.")] = 5000,
    gpus_a_pod: Annotated[int, typer.Option(min=0)] = 1,
    gang_size: Annotated[int, typer.Option(min=2, help="In the workload gangs.")] = 20,
    large_gang: Annotated[
        int | None,
        typer.Option(min=2, help="Its pods.", show_default=f"{_LARGE_GANG}, at most --pods"),
    ] = None,
    arrivals: Annotated[
        int | None,
        typer.Option(
            min=1, help="The trickle's pods.", show_default=f"{_ARRIVALS}, or under --pods"
        ),
    ] = None,
    arrival_rate: Annotated[float, typer.Option(min=0.01, help="Pods a second.")] = 10,
    volcano: _PeerFolder = None,
    kai: _PeerFolder = None,
    period: Annotated[
        float | None,
        typer.Option(min=0.001, help="Another pause between Volcano's and KAI's cycles, in s."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=0, help="0 with --flame only profiles.")] = 3,
    time_limit: Annotated[float, typer.Option(min=0.1, help="Seconds for one trial.")] = 300,
    workload: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(WORKLOADS)}.")
    ] = None,
    contender: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(_NAMES)}.")
    ] = None,
    json_file: JsonFile = RESULTS / "binding.json",
    flame: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Profile one more run of Muster into this SVG file."),
    ] = None,
) -> None:
    """Measure Muster beside other schedulers and a client that only posts Bindings."""
    if not rounds and not flame:
        raise typer.BadParameter("with --rounds 0 and no --flame there is nothing to do")
    shape = Shape(
        _nodes(nodes, gpus_a_node, nodes_from),
        pods,
        gpus_a_pod,
        gang_size,
        large_gang or min(_LARGE_GANG, pods),
        arrivals or min(_ARRIVALS, max(1, pods - WARM_UP_PODS)),
        arrival_rate,
    )
    workloads = _workloads(workload, gpus_a_pod)
    for each in workloads:
        check_fit(each, shape)
    contenders, absent = _contenders(contender, {VOLCANO.name: volcano, KAI.name: kai}, period)
    need_linux()
    if flame:
        flame.parent.mkdir(parents=True, exist_ok=True)
    if rounds:
        for name in absent:
            typer.echo(f"{name} sits out, since --{name} DIR is not given.")
        settings = {"nodes": len(shape.nodes), "period": period, "time_limit": time_limit}
        report: Json = {**vars(shape), **settings, "sat_out": absent, "workloads": {}}
        report["room"] = sum(shape.room.values())
        for each in workloads:
            summary = None
            for summary in measure(each, shape, contenders, rounds, time_limit):
                report["workloads"][each.name] = summary
                save_json(json_file, report)
            for table in results.tables(each.name, summary) if summary else ():
                Console().print(table)
        write_json(json_file, report)
    if flame:
        _profile(workloads[0], shape, time_limit, flame)
        typer.echo(f"Wrote {flame}", err=True)


def _nodes(count: int | None, gpus: int | None, file: Path | None) -> Objects:
    if file is None:
        return like_nodes(count or _NODES, gpus or GPUS_A_NODE)
    if count or gpus:
        raise typer.BadParameter("--nodes-from takes the place of --nodes and --gpus-a-node")
    return read_nodes(file)


def _workloads(names: list[str] | None, gpus_a_pod: int) -> list[Workload]:
    chosen = choose(WORKLOADS, names)
    void = [
        each for each in chosen if each.needs & (Skill.CLAIMS | Skill.SHARES) and not gpus_a_pod
    ]
    if names and void:
        raise typer.BadParameter(
            f"the pods of {void[0].name} need a GPU", param_hint="--gpus-a-pod"
        )
    return [each for each in chosen if each not in void]


def check_fit(workload: Workload, shape: Shape) -> None:
    pod = f"{shape.gpus_a_pod} {GPU}, {POD_CPU} CPU and {POD_MEMORY}"
    count, room = workload.pod_count(shape), sum(shape.room.values())
    if not room:
        raise typer.BadParameter(f"no node has room for a pod of {pod}", param_hint="--gpus-a-pod")
    if count > room:
        raise typer.BadParameter(
            f"the workload {workload.name} has {count:,} pods of {pod}, and the "
            f"{len(shape.nodes):,} nodes have room for {room:,}. Give {count - room:,} fewer.",
            param_hint=workload.option,
        )


def _contenders(
    names: list[str] | None, folders: dict[str, Path | None], period: float | None
) -> tuple[list[Contender], list[str]]:
    """Those that run, and the names of those that lack a directory."""
    known = CONTENDERS | {
        name: contender_from(PEERS[name], folder, period)
        for name, folder in folders.items()
        if folder
    }
    chosen = choose(_NAMES, names)
    absent = [name for name in chosen if name not in known]
    if names and absent:
        raise typer.BadParameter(f"--contender {absent[0]} needs --{absent[0]} DIR")
    return [known[name] for name in chosen if name in known], absent


def measure(
    workload: Workload, shape: Shape, contenders: list[Contender], count: int, time_limit: float
) -> Iterator[Json]:
    """The summary so far, after every trial."""
    load = workload.load(shape)
    if not (able := [each for each in contenders if workload.needs in each.skills]):
        typer.echo(f"None of the chosen contenders takes part in {workload.name}.")
        return
    trials = {each.name: partial(run_trial, each, workload, load, time_limit) for each in able}
    yield from take_turns(workload.name, trials, count, _in_brief)


def _in_brief(trial: Trial) -> str:
    if ARRIVING in trial.spans:
        return f"a median of {trial.spans[ARRIVING]['median_ms']:.1f} ms"
    return f"{trial.spans[FROM_START]['pods_a_second']:.0f} pods/s from launch"


def _profile(workload: Workload, shape: Shape, time_limit: float, file: Path) -> None:
    # py-spy starts Muster itself, because many systems let a process trace only its children.
    py_spy = Path(sys.executable).with_name("py-spy")
    under = (py_spy, "record", "--native", "--format", "flamegraph", "--output", file, "--")
    file.unlink(missing_ok=True)
    profiled = dataclasses.replace(MUSTER, prepare=lambda plane, _: prepare_muster(plane, under))
    with TemporaryDirectory(prefix="muster-bench-") as folder:
        run_trial(profiled, workload, workload.load(shape), time_limit, Path(folder, MUSTER.name))
    if not file.exists():
        raise SandboxError(f"py-spy did not write {file}")
