"""What came of a packing: as JSON, as a table, and pod by pod."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Group

from muster.objects import Object, Objects
from muster.simulator.packing import Placement, gpus_on
from muster.simulator.sheet import Sheet, percent
from muster.terminal import plain


def summarise(nodes: Objects, placements: Sequence[Placement]) -> Object:
    by_request: defaultdict[str, list[Placement]] = defaultdict(list)
    for each in sorted(placements, key=lambda each: each.gpus):
        by_request[_request(each)].append(each)
    gpus, counts = gpus_on(nodes), _counts(placements)
    shared = {(each.node, each.cards) for each in placements if each.node and 0 < each.gpus < 1}
    return {
        "nodes": len(nodes),
        "gpus": gpus,
        **counts,
        "allocatedPercent": 100 * counts["gpusAllocated"] / gpus if gpus else None,
        "sharedCards": len(shared),
        "byRequest": {request: _counts(group) for request, group in by_request.items()},
    }


def for_terminal(summary: Object) -> Group:
    rows = [
        [
            request,
            *(f"{counts[name]:,}" for name in ("pods", "placed", "dropped")),
            *(f"{counts[name]:,.2f}" for name in ("gpusRequested", "gpusAllocated")),
        ]
        for request, counts in (*summary["byRequest"].items(), ("all", summary))
    ]
    columns = ["Asking for", "Pods", "Placed", "Dropped", "GPUs asked", "GPUs placed"]
    total = (
        f"Allocated {summary['gpusAllocated']:,.2f} of {summary['gpus']:,} GPUs "
        f"({percent(summary['allocatedPercent'], 2)}) on {summary['nodes']:,} nodes. "
        f"Shared cards: {summary['sharedCards']:,}."
    )
    return Group(Sheet("Pods", columns, rows).for_terminal(), plain(total))


def as_csv(placements: Sequence[Placement]) -> str:
    """The names are Kubernetes names, so a spreadsheet can take none for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("pod", "node", "devices"))
    writer.writerows((each.pod, each.node, "|".join(map(str, each.cards))) for each in placements)
    return text.getvalue()


def _request(placement: Placement) -> str:
    if placement.gpus < 1:
        return "a share" if placement.gpus else "no GPU"
    return "1 GPU" if placement.gpus == 1 else f"{placement.gpus} GPUs"


def _counts(placements: Sequence[Placement]) -> Object:
    placed = [each for each in placements if each.node]
    return {
        "pods": len(placements),
        "placed": len(placed),
        "dropped": len(placements) - len(placed),
        "gpusRequested": float(sum(each.gpus for each in placements)),
        "gpusAllocated": float(sum(each.gpus for each in placed)),
    }
