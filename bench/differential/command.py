"""`python -m bench differential`."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated

import typer
import yaml
from rich.console import Console

from bench import planes
from bench.differential.cluster import Cluster
from bench.differential.comparison import Pair, compare, tally
from bench.differential.probes import RULES
from bench.options import RESULTS, JsonFile
from bench.output import table, write_json
from muster.sandbox import SandboxError


def differential(
    seed: Annotated[int, typer.Option(min=0, help="Of the first cluster.")] = 100,
    clusters: Annotated[int, typer.Option(min=1, help="Each has the next seed.")] = 20,
    pairs: Annotated[int, typer.Option(min=1, help="On each cluster.")] = 8 * len(RULES),
    probe: Annotated[
        list[int] | None,
        typer.Option(min=0, help="Only this probe, on the first cluster. Can be repeated."),
    ] = None,
    json_file: JsonFile = RESULTS / "differential.json",
) -> None:
    """Check that Muster and kube-scheduler agree on where random pods may go."""
    json_file.parent.mkdir(parents=True, exist_ok=True)
    seeds = range(seed, seed + (1 if probe else clusters))
    compared: list[Pair] = []
    with planes.fresh() as plane:
        for cluster in map(Cluster, seeds):
            fresh = compare(plane, cluster, sorted(set(probe or range(pairs))))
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
    differing = [{"seed": pair.seed, "probe": pair.number} for pair in compared if not pair.agrees]
    rules = {rule: asdict(counts) for rule, counts in tallies.items()}
    write_json(json_file, {"seeds": list(seeds), "rules": rules, "disagreements": differing})
    if differing:
        raise SandboxError(f"the schedulers disagree on {len(differing)} of {len(compared)} pairs")


def _print_disagreements(cluster: Cluster, pairs: list[Pair], folder: Path) -> None:
    differing = [pair for pair in pairs if not pair.agrees]
    typer.echo(f"seed {cluster.seed}: {len(differing)} of {len(pairs)} pairs differ", err=True)
    if not differing:
        return
    file = folder / f"cluster-{cluster.seed}.yaml"
    objects = [*cluster.namespaces, *cluster.nodes, *cluster.pods, *cluster.storage]
    file.write_text(yaml.safe_dump_all(objects, default_flow_style=None, width=100))
    for pair in differing:
        typer.echo(f"---\n# Seed {cluster.seed}. The cluster is in {file}\n{pair.describe()}")
