"""`python -m bench topology`."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict
from statistics import median
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from bench.options import RESULTS, JsonFile, choose
from bench.output import VERDICTS, Json, figure, medians, table, write_json
from bench.topology.cases import CASES, SEGMENT, SUBGROUPS
from bench.topology.cluster import Cluster
from bench.topology.trial import run_trial

_AT_MOST = 5
_WITH, _WITHOUT = "with", "without"


def topology(
    nodes: Annotated[int, typer.Option(min=1, help="Nodes of 8 GPUs, half full.")] = 5000,
    pods: Annotated[int, typer.Option(min=1, help="The gang's, of 2 GPUs each.")] = 1024,
    case: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(CASES)}.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Trials of each gang.")] = 5,
    json_file: JsonFile = RESULTS / "topology.json",
) -> None:
    """Measure the engine's CPU time for one large gang, with a three-level topology and without."""
    if pods % (SUBGROUPS * SEGMENT):
        raise typer.BadParameter(f"--pods must be a multiple of {SUBGROUPS * SEGMENT}")
    cluster = Cluster(nodes)
    trials: dict[str, list[Json]] = {}
    for number, each in itertools.product(range(rounds), choose(CASES, case)):
        typer.echo(f"round {number + 1}/{rounds}: {each.name}", err=True)
        # They take turns to go first, so that a drifting machine favours neither.
        order = (_WITH, _WITHOUT) if number % 2 else (_WITHOUT, _WITH)
        both = {rules: asdict(run_trial(each, cluster, pods, rules == _WITH)) for rules in order}
        trials.setdefault(each.name, []).append(both)
    summaries = {name: _summarise(each) for name, each in trials.items()}
    for shown in _tables(summaries, rounds):
        Console().print(shown)
    write_json(json_file, {"nodes": nodes, "pods": pods, "cases": summaries})


def _summarise(rounds: list[Json]) -> Json:
    ratios = {
        name: median(each[_WITH][name] / each[_WITHOUT][name] for each in rounds)
        for name in ("decide_ms", "all_ms")
    }
    return {
        "medians": {rules: medians([each[rules] for each in rounds]) for rules in rounds[0]},
        "ratios": ratios,
        "at_most": _AT_MOST,
        "met": ratios["decide_ms"] <= _AT_MOST,
        "rounds": rounds,
    }


def _tables(summaries: Json, rounds: int) -> Iterator[Table]:
    title = f"Engine CPU in ms: medians of {rounds} rounds"
    figures = table(title, "Case", "Topology", "Decide", "All phases", "Racks spanned")
    targets = table("Targets: with over without", "Case", "Target", "Decide", "All phases")
    for name, summary in summaries.items():
        for rules, row in summary["medians"].items():
            figures.add_row(name, rules, *map(figure, row.values()))
        decide, whole = map(figure, summary["ratios"].values())
        targets.add_row(name, f"≤ {_AT_MOST}", decide + VERDICTS[summary["met"]], whole)
    yield figures
    yield targets
