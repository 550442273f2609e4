"""`python -m bench differential`."""

from dataclasses import asdict, astuple
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
import yaml
from rich.console import Console

from bench import planes
from bench.differential.cluster import Cluster
from bench.differential.comparison import Pair, compare, tally
from bench.differential.probes import SUITES
from bench.options import RESULTS, JsonFile, choose
from bench.output import table, write_json
from muster.sandbox import SandboxError

_PAIRS_A_RULE = 8
_NAMES = {name: name for name in SUITES}


def differential(
    suite: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(SUITES)}.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the first cluster.")] = 100,
    clusters: Annotated[int, typer.Option(min=1, help="Each has the next seed.")] = 20,
    pairs: Annotated[
        int | None,
        typer.Option(
            min=1, help="Of each suite on each cluster.", show_default=f"{_PAIRS_A_RULE} a rule"
        ),
    ] = None,
    probe: Annotated[
        list[int] | None,
        typer.Option(min=0, help="Only this probe, on the first cluster. Can be repeated."),
    ] = None,
    json_file: JsonFile = RESULTS / "differential.json",
) -> None:
    """Check that Muster and kube-scheduler agree on where random pods may go."""
    suites = choose(_NAMES, suite)
    seeds = range(seed, seed + (1 if probe else clusters))
    compared: list[Pair] = []
    with planes.fresh() as plane:
        for cluster, name in product(map(Cluster, seeds), suites):
            numbers = probe or range(pairs or _PAIRS_A_RULE * len(SUITES[name]))
            fresh = compare(plane, cluster, name, sorted(set(numbers)))
            _print_disagreements(cluster, fresh, json_file.parent)
            compared += fresh

    tallies = tally(compared)
    figures = table("Pairs, by their main rule", "Rule", "Pairs", "Allowed", "It decided", "Differ")
    for rule, counts in tallies.items():
        figures.add_row(rule, *map(str, astuple(counts)))
    figures.add_section()
    totals = map(sum, zip(*map(astuple, tallies.values()), strict=True))
    figures.add_row("all", *map(str, totals))
    Console().print(figures)
    differing = [
        {"suite": pair.suite, "seed": pair.seed, "probe": pair.number}
        for pair in compared
        if not pair.agrees
    ]
    rules = {rule: asdict(counts) for rule, counts in tallies.items()}
    write_json(json_file, {"seeds": list(seeds), "rules": rules, "disagreements": differing})
    if differing:
        raise SandboxError(f"the schedulers disagree on {len(differing)} of {len(compared)} pairs")


def _print_disagreements(cluster: Cluster, pairs: list[Pair], folder: Path) -> None:
    differing = [pair for pair in pairs if not pair.agrees]
    typer.echo(
        f"seed {cluster.seed}, {pairs[0].suite}: {len(differing)} of {len(pairs)} pairs differ",
        err=True,
    )
    if not differing:
        return
    file = folder / f"cluster-{cluster.seed}.yaml"
    objects = [*cluster.namespaces, *cluster.nodes, *cluster.pods, *cluster.storage]
    file.write_text(yaml.safe_dump_all(objects, default_flow_style=None, width=100))
    for pair in differing:
        typer.echo(f"---\n# Seed {cluster.seed}. The cluster is in {file}\n{pair.describe()}")
