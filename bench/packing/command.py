"""`python -m bench packing`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, Json, table, write_json
from bench.packing.protocol import DEMAND, NODE_FILE, PUBLISHED, pod_file, run_trial
from muster.config import Settings
from muster.inputs import InputError, openb
from muster.simulator.outputs import check_output
from muster.simulator.packing import gpus_on
from muster.simulator.parallel import run_all
from muster.simulator.settings import altered


def packing(
    folder: Annotated[Path, typer.Argument(help=f"Holds {NODE_FILE} and the pod lists.")],
    lists: Annotated[
        list[str] | None,
        typer.Option("--list", help=f"Only openb_pod_list_NAME.csv, not: {', '.join(PUBLISHED)}."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Trials of each list.")] = 10,
    first_seed: Annotated[int, typer.Option(min=0, help="To check on other draws.")] = 0,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="Default: one a core.")] = None,
    json_file: JsonFile = RESULTS / "packing.json",
) -> None:
    """Measure the share of GPUs allocated when openb pods ask for 130% of them."""
    settings = altered(Settings(), changes or ())
    files = {name: pod_file(folder, name) for name in lists or PUBLISHED}
    if not gpus_on(openb.read_nodes(folder / NODE_FILE)):
        raise InputError(f"{folder / NODE_FILE}: no node has a GPU")
    for file in files.values():
        openb.read_pods(file)
    check_output("--json", json_file, (folder / NODE_FILE, *files.values()))

    numbers = range(first_seed, first_seed + seeds)
    trials = [
        partial(run_trial, folder, name, seed, settings) for name in files for seed in numbers
    ]
    figures = iter(run_all(trials, len(trials), processes))
    summaries = {name: _summarise(name, [next(figures) for _ in numbers]) for name in files}
    Console().print(_table(summaries, seeds))
    write_json(json_file, {"seeds": list(numbers), "set": changes or [], "lists": summaries})


def _summarise(name: str, figures: list[float]) -> Json:
    published = PUBLISHED.get(name)
    return {
        "mean": mean(figures),
        "deviation": stdev(figures) if len(figures) > 1 else None,
        "least": min(figures),
        "most": max(figures),
        **(asdict(published) if published else {}),
        "met": mean(figures) >= published.target if published else None,
        "by_seed": figures,
    }


def _table(summaries: Json, seeds: int) -> Table:
    title = f"Percent of GPUs allocated at {float(DEMAND):.0%} demand: {seeds} seeds"
    shown = table(title, "List", "Best fit", "FGD", "Target", "Muster", "SD", "Least", "Most")
    shown.collapse_padding = True
    shown.caption, shown.caption_justify = "Best fit and FGD are as published.", "left"
    for name, summary in summaries.items():
        cells = {
            field: "-" if summary.get(field) is None else f"{summary[field]:.2f}"
            for field in ("best_fit", "fgd", "target", "mean", "deviation", "least", "most")
        }
        cells["mean"] += VERDICTS[summary["met"]]
        shown.add_row(escape(name), *cells.values())
    return shown
