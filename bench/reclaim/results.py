"""Reduces rounds of reclaims to medians and verdicts, as JSON and as tables."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import TypeAlias

from rich.table import Table

from bench.output import VERDICTS, Json, figure, medians, table
from bench.reclaim.targets import GROWTH, Target

Trials: TypeAlias = dict[tuple[str, int], list[Json]]
"""By case and number of nodes, the figures of each round."""


def summarise(trials: Trials, targets: Sequence[Target]) -> Json:
    return {
        "runs": [
            {"case": case, "nodes": nodes, "medians": medians(rounds), "rounds": rounds}
            for (case, nodes), rounds in trials.items()
        ],
        "targets": [verdict for target in targets for verdict in _judge(target, trials)],
    }


def _judge(target: Target, trials: Trials) -> Iterator[Json]:
    """One verdict for each size that ran and that the target is about."""
    by_size = {
        nodes: [each[target.figure] for each in rounds]
        for (case, nodes), rounds in trials.items()
        if case == target.case.name and target.nodes in (None, nodes)
    }
    for nodes, values in by_size.items():
        if target.is_growth:
            if nodes % GROWTH or not (smaller := by_size.get(nodes // GROWTH)):
                continue
            values = [ours / theirs for ours, theirs in zip(values, smaller, strict=True)]
        yield {
            "name": target.name,
            "case": target.case.name,
            "nodes": nodes,
            "at_most": target.at_most,
            "measured": median(values),
            "met": median(values) <= target.at_most,
        }


def tables(title: str, headings: Mapping[str, str], summary: Json) -> Iterator[Table]:
    """`headings` are by figure."""
    title = f"{title}: medians of {len(summary['runs'][0]['rounds'])} rounds"
    figures = table(title, "Case", "Nodes", *headings.values())
    figures.collapse_padding = True
    for run in summary["runs"]:
        cells = (figure(run["medians"][name]) for name in headings)
        figures.add_row(run["case"], figure(run["nodes"]), *cells)
    yield figures

    if summary["targets"]:
        targets = table("Targets", "Case", "Nodes", "Figure", "Target", "Measured")
        for each in summary["targets"]:
            bound, measured = f"≤ {each['at_most']:,g}", figure(each["measured"])
            where = (each["case"], figure(each["nodes"]))
            targets.add_row(*where, each["name"], bound, measured + VERDICTS[each["met"]])
        yield targets
