"""`python -m bench bind`."""

import dataclasses
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench import results
from bench.contenders import CONTENDERS, MUSTER, Contender, prepare_muster
from bench.options import RESULTS, JsonFile, choose
from bench.output import Json, write_json
from bench.trial import BINDING, run_trial
from bench.workloads import GPUS_A_NODE, WORKLOADS, Workload
from muster.sandbox import SandboxError


def bind(
    nodes: Annotated[int, typer.Option(min=1, help=f"Nodes of {GPUS_A_NODE} GPUs.")] = 1000,
    pods: Annotated[int, typer.Option(min=2, help="Pods, all created beforehand.")] = 5000,
    rounds: Annotated[int, typer.Option(min=0, help="0 with --flame only profiles.")] = 5,
    workload: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(WORKLOADS)}.")
    ] = None,
    contender: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(CONTENDERS)}.")
    ] = None,
    json_file: JsonFile = RESULTS / "latest.json",
    flame: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Profile one more run of Muster into this SVG file."),
    ] = None,
) -> None:
    """Measure Muster beside kube-scheduler and a client that only posts Bindings."""
    if pods > nodes * GPUS_A_NODE:
        raise typer.BadParameter(f"{nodes} nodes have room for {nodes * GPUS_A_NODE} pods")
    if not rounds and not flame:
        raise typer.BadParameter("with --rounds 0 and no --flame there is nothing to do")
    workloads, contenders = choose(WORKLOADS, workload), choose(CONTENDERS, contender)
    if sys.platform != "linux":
        raise SandboxError("CPU time is read from /proc, so this needs Linux")
    for file in filter(None, (json_file, flame)):
        file.parent.mkdir(parents=True, exist_ok=True)
    if rounds:
        summaries = {
            each.name: _measure(each, able, nodes, pods, rounds)
            for each in workloads
            if (able := [one for one in contenders if one.keeps_rules or not each.faults])
        }
        write_json(json_file, {"nodes": nodes, "pods": pods, "workloads": summaries})
    if flame:
        _profile(workloads[0], nodes, pods, flame)
        typer.echo(f"Wrote {flame}", err=True)


def _measure(
    workload: Workload, contenders: list[Contender], nodes: int, pods: int, count: int
) -> Json:
    rounds: list[results.Round] = []
    for number in range(count):
        rounds.append({})
        # Each round starts with another contender, so that a drifting machine favours none.
        turn = number % len(contenders)
        for each in contenders[turn:] + contenders[:turn]:
            trial = rounds[-1][each.name] = run_trial(each, workload, nodes, pods)
            rate = trial.spans[BINDING].pods_a_second
            said = f"{each.name}, {rate:.0f} pods/s"
            typer.echo(f"round {number + 1}/{count} of {workload.name}: {said}", err=True)
    summary = results.summarise(workload.name, rounds)
    for table in results.tables(workload.name, summary):
        Console().print(table)
    return summary


def _profile(workload: Workload, nodes: int, pods: int, file: Path) -> None:
    # py-spy starts Muster itself, because many systems let a process trace only its children.
    py_spy = Path(sys.executable).with_name("py-spy")
    under = (py_spy, "record", "--native", "--format", "flamegraph", "--output", file, "--")
    file.unlink(missing_ok=True)
    profiled = dataclasses.replace(MUSTER, prepare=partial(prepare_muster, under=under))
    run_trial(profiled, workload, nodes, pods)
    if not file.exists():
        raise SandboxError(f"py-spy did not write {file}")
