"""`python -m bench reclaim` and `python -m bench reclaim-live`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench.binding.workloads import GPUS_A_NODE
from bench.options import RESULTS, JsonFile, choose
from bench.output import write_json
from bench.reclaim import results
from bench.reclaim.cases import BLOCKED, CASES, HALF, Case
from bench.reclaim.engine_trial import EngineTrial, run_engine_trial
from bench.reclaim.live_trial import LiveTrial, run_live_trial
from bench.reclaim.targets import ENGINE_TARGETS, LIVE_TARGETS, Target

Sizes = Annotated[
    list[int] | None, typer.Option(min=2, help=f"Nodes of {GPUS_A_NODE} GPUs. Can be repeated.")
]
Cases = Annotated[list[str] | None, typer.Option(help=f"Only these, of: {', '.join(CASES)}.")]
Rounds = Annotated[int, typer.Option(min=1, help="Trials of each case at each size.")]


@dataclass(frozen=True)
class _Benchmark:
    title: str
    run: Callable[[Case, int], EngineTrial | LiveTrial]
    headings: Mapping[str, str]
    targets: Sequence[Target]


def reclaim(
    nodes: Sizes = None,
    case: Cases = None,
    rounds: Rounds = 5,
    json_file: JsonFile = RESULTS / "reclaim.json",
) -> None:
    """Measure the engine's CPU time for one large reclaim, by default on 500 and 5,000 nodes."""
    headings = {
        "plan_decide_ms": "Plan,\ndecide",
        "answer_decide_ms": "Answer,\ndecide",
        "answer_all_ms": "Answer,\nall",
        "whole_decide_ms": "Whole,\ndecide",
        "whole_all_ms": "Whole,\nall",
        "longest_step_ms": "Longest\nstep",
    }
    benchmark = _Benchmark("Engine CPU in ms", run_engine_trial, headings, ENGINE_TARGETS)
    _measure(benchmark, choose(CASES, case), nodes or [500, 5000], rounds, json_file)


def reclaim_live(
    nodes: Sizes = None,
    case: Cases = None,
    rounds: Rounds = 3,
    seconds: Annotated[
        float,
        typer.Option(min=0.1, help="Of small pods before the gang, and after one that cannot fit."),
    ] = 10,
    json_file: JsonFile = RESULTS / "reclaim-live.json",
) -> None:
    """Measure how small pods fare in a reclaim on a real API server, by default of 500 nodes."""
    headings = {
        "before_median_ms": "Before,\nmedian",
        "before_worst_ms": "Before,\nworst",
        "during_median_ms": "During,\nmedian",
        "during_worst_ms": "During,\nworst",
        "during_pods": "During,\npods",
        "gang_seconds": "Gang,\nin s",
        "decide_ms": "Decide,\nCPU ms",
    }
    run = partial(run_live_trial, seconds=seconds)
    benchmark = _Benchmark("Creation to bind, small pods in ms", run, headings, LIVE_TARGETS)
    cases = choose(CASES, case or [HALF.name, BLOCKED.name])
    _measure(benchmark, cases, nodes or [500], rounds, json_file)


def _measure(
    benchmark: _Benchmark, cases: list[Case], sizes: list[int], rounds: int, json_file: Path
) -> None:
    trials: results.Trials = {}
    for number, case, nodes in itertools.product(range(rounds), cases, sorted(set(sizes))):
        typer.echo(f"round {number + 1}/{rounds}: {case.name}, {nodes} nodes", err=True)
        trials.setdefault((case.name, nodes), []).append(asdict(benchmark.run(case, nodes)))
    summary = results.summarise(trials, benchmark.targets)
    for table in results.tables(benchmark.title, benchmark.headings, summary):
        Console().print(table)
    write_json(json_file, summary)
