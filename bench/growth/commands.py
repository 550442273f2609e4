"""`python -m bench growth` and `memory`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from statistics import median
from typing import Annotated

import typer
from rich.console import Console

from bench import planes
from bench.growth import engine_trials, memory_trial, population
from bench.growth.population import PODS_A_NODE, WAVE
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, Json, figure, medians, table, write_json

CASES = {
    "nodes": ("nodes", "a pod placed"),
    "alike": ("waiting", "a change, with like pods"),
    "mixed": ("waiting", "a change, with mixed jobs"),
}
"""What grows, and what is timed."""

_GROWTH, _BACKLOG_GROWTH = 10, 100
_HEADINGS = ("Decide, µs", "All phases, µs", "Median, µs", "Longest step, ms", "Evictions")
_TIME_AT_MOST = 2
_BACKLOG_AT_MOST = 1.5
_CROWDED_AT_MOST_MIB = 400


def _whole_waves(nodes: int) -> int:
    if nodes % (step := WAVE // PODS_A_NODE):
        raise typer.BadParameter(f"it must be a multiple of {step}")
    return nodes


Nodes = Annotated[
    int,
    typer.Option(
        min=1, callback=_whole_waves, help="The small cluster. The large one has ten times as many."
    ),
]


def growth(
    nodes: Nodes = 1500,
    waiting: Annotated[
        int,
        typer.Option(
            min=20, help="The short backlog. The long one has a hundred times as many pods."
        ),
    ] = 1000,
    rounds: Annotated[int, typer.Option(min=1, help="Trials of each size.")] = 3,
    json_file: JsonFile = RESULTS / "growth.json",
) -> None:
    """Measure how the engine's CPU time grows with the cluster, and with the backlog."""
    sizes, backlogs = (nodes, _GROWTH * nodes), (waiting, _BACKLOG_GROWTH * waiting)
    cases = {"nodes": _compare(engine_trials.fill, sizes, rounds, "decide_us", _TIME_AT_MOST)}
    for name, waves in (("alike", population.like_waves), ("mixed", population.waves)):
        change = partial(engine_trials.change, waves, nodes)
        cases[name] = _compare(change, backlogs, rounds, "all_us", _BACKLOG_AT_MOST)
    for name, (unit, what) in CASES.items():
        case = cases[name]
        title = f"Engine CPU for {what}: medians of {rounds} rounds"
        shown = table(title, unit.title(), *_HEADINGS)
        for size, row in case["medians"].items():
            shown.add_row(f"{size:,}", *map(figure, row.values()))
        verdicts = {case["judged"]: f" (≤ {case['at_most']}){VERDICTS[case['met']]}"}
        shown.add_row(
            "Ratio",
            *(figure(ratio) + verdicts.get(key, "") for key, ratio in case["ratios"].items()),
        )
        Console().print(shown)
    write_json(json_file, {"nodes": nodes, "cases": cases})


def _compare(
    trial: Callable[[int], engine_trials.Cost],
    sizes: tuple[int, int],
    rounds: int,
    judged: str,
    at_most: float,
) -> Json:
    small, large = sizes
    trials: list[dict[int, dict[str, float]]] = []
    for number in range(rounds):
        typer.echo(f"round {number + 1}/{rounds}: {small:,} and {large:,}", err=True)
        # They take turns to go first, so that a drifting machine favours neither.
        trials.append({size: asdict(trial(size)) for size in sizes[:: -1 if number % 2 else 1]})
    ratios = {
        name: median(each[large][name] / each[small][name] for each in trials)
        for name in trials[0][small]
        if name != "evictions"
    }
    return {
        "medians": {size: medians([each[size] for each in trials]) for size in sizes},
        "ratios": ratios,
        "judged": judged,
        "at_most": at_most,
        "met": ratios[judged] <= at_most,
        "rounds": trials,
    }


def memory(
    nodes: Nodes = 1500,
    relists: Annotated[int, typer.Option(min=0, help="Outages, each of about 15 s.")] = 2,
    json_file: JsonFile = RESULTS / "memory.json",
) -> None:
    """Measure the memory of `muster run` on a real API server, through lists and relists."""
    need_linux()
    many = _GROWTH * nodes * PODS_A_NODE
    sizes = (
        (0, 0),
        (nodes, nodes * PODS_A_NODE),
        (_GROWTH * nodes // 3, many),
        (_GROWTH * nodes, many),
    )
    rows: list[Json] = []
    with planes.fresh() as plane:
        filling = memory_trial.Filling(plane)
        for node_count, pod_count in sizes:
            typer.echo(f"{node_count:,} nodes, {pod_count:,} pods", err=True)
            filling.grow_to(node_count, pod_count)
            peaks = memory_trial.measure(plane, relists, pod_count)
            rows.append({"nodes": node_count, "pods": pod_count, **asdict(peaks)})

    empty, small, crowded, large = (row["relisted"] for row in rows)
    targets = {
        "growth": large / small,
        "growth_beyond_empty": (large - empty) / (small - empty) if small > empty else None,
        "growth_met": large <= _GROWTH * small,
        "crowded_met": crowded < _CROWDED_AT_MOST_MIB,
    }
    notes = (
        "",
        "",
        f"< {_CROWDED_AT_MOST_MIB}{VERDICTS[crowded < _CROWDED_AT_MOST_MIB]}",
        f"{figure(large / small)} times (≤ {_GROWTH}){VERDICTS[large <= _GROWTH * small]}",
    )
    shown = table("Peak resident MiB", "Nodes", "Pods", "After the list", "After relists", "Target")
    for row, note in zip(rows, notes, strict=True):
        shown.add_row(*(f"{value:,.0f}" for value in row.values()), note)
    Console().print(shown)
    write_json(json_file, {"relists": relists, "sizes": rows, **targets})
