"""`python -m bench colocation`."""

from statistics import median
from typing import Annotated

import typer
from rich.console import Console

from bench.colocation.trial import COLOCATED, MODES, Trial
from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, Json, figure, table, write_json

LEAST_USE, MOST_ABOVE = 60, 1
_HEADINGS = {
    "cpu_percent": "CPU use, %",
    "services_cpu_percent": "By services, %",
    "above_threshold_percent": "Above threshold, %",
    "held_back_percent": "Batch held back, %",
    "finished": "Finished",
    "evicted": "Evicted",
    "node_writes_a_node_hour": "Writes a node-hour",
}


def colocation(
    nodes: Annotated[int, typer.Option(min=1)] = 20,
    days: Annotated[float, typer.Option(min=0.01, help="How many are measured.")] = 2,
    warm_up_days: Annotated[float, typer.Option(min=0, help="How many come before.")] = 1,
    rounds: Annotated[int, typer.Option(min=1, help="Each has another seed.")] = 3,
    json_file: JsonFile = RESULTS / "colocation.json",
) -> None:
    """Measure CPU use with and without batch work beside services, on a synthetic load."""
    modes: Json = {}
    shown = table(f"A synthetic load: medians of {rounds} rounds", "", *_HEADINGS.values())
    for mode in MODES:
        runs = [Trial(mode, nodes, seed).run(days, warm_up_days) for seed in range(rounds)]
        medians = {key: median(run[key] for run in runs) for key in _HEADINGS}
        modes[mode.name] = {"medians": medians, "rounds": runs}
        shown.add_row(mode.name, *map(figure, medians.values()))
    Console().print(shown)
    use, above = (
        modes[COLOCATED.name]["medians"][key] for key in ("cpu_percent", "above_threshold_percent")
    )
    typer.echo(f"CPU use of at least {LEAST_USE}%: {figure(use)}{VERDICTS[use >= LEAST_USE]}")
    verdict = VERDICTS[above < MOST_ABOVE]
    typer.echo(f"Under {MOST_ABOVE}% of node-minutes above the threshold: {figure(above)}{verdict}")
    write_json(json_file, {"nodes": nodes, "days": days, "load": "synthetic", "modes": modes})
