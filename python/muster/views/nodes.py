"""Nodes, one a line, with a picture of their cards."""

import math
from collections import Counter

from rich.text import Text

from muster.objects import Object
from muster.views.screen import GAP, Lines, Row, one_line, prose, table
from muster.views.words import counted, number, size

_MARKS = {
    "whole": ("█", "green"),
    "shared": ("▒", "cyan"),
    "held": ("h", "yellow"),
    "stranded": ("×", "red"),  # noqa: RUF001
    "free": ("·", "dim"),
}
_MOST_CARDS = 16
_FIGURES = ("USED", "FREE", "HELD", "STRANDED", "CPU", "MEMORY")


def render(answer: Object, in_detail: bool = False) -> Lines:
    nodes = answer["nodes"]
    if not nodes:
        yield Text("There are no nodes.")
        return
    yield from table(
        ("NODE", "STATE", "PLACE", "FLAVOR", "CARDS", *_FIGURES, "SHARES"),
        map(_row, nodes),
        right=_FIGURES,
        spare=("MEMORY", "CPU", "FLAVOR", "PLACE", "SHARES"),
    )
    if in_detail and (uses := [row for node in nodes for row in _uses(node)]):
        yield Text()
        yield from table(("NODE", "POD", "QUEUE", "GPUS", "CARD"), uses, ["GPUS"], ["CARD"])
    yield Text()
    yield Text(GAP).join(Text.assemble(mark, f" {what}") for what, mark in _MARKS.items())
    gpus = {key: number(amount) for key, amount in answer["gpus"].items()}
    yield from prose(
        f"{counted(len(nodes), 'node')}, {gpus['capacity']} GPUs: {gpus['used']} used and "
        f"{gpus['free']} free, of which {gpus['held']} held and {gpus['stranded']} stranded."
    )


def _row(node: Object) -> Row:
    gpus, cpu, memory = node["gpus"], node["cpu"], node["memory"]
    return (
        node["name"],
        "" if node["state"] == "Ready" else one_line(node["state"], "red"),
        "/".join(each or "-" for each in node["domains"]),
        node["flavor"] or "",
        _cards(node),
        f"{number(gpus['used'])}/{number(gpus['capacity'])}",
        *(number(gpus[key]) for key in ("free", "held", "stranded")),
        f"{number(cpu['used'])}/{number(cpu['capacity'])}",
        f"{size(memory['used'])}/{size(memory['capacity'])}",
        " ".join(f"{1 - card['free']:.0%}" for card in node["shared"]),
    )


def _cards(node: Object) -> Text:
    """Less than a whole card, held or stranded, is in the figures only."""
    gpus = node["gpus"]
    left = capacity = math.ceil(gpus["capacity"])
    wanted = {
        "whole": math.ceil(round(sum(use["gpus"] for use in node["whole"]), 3)),
        "shared": len(node["shared"]),
        "held": int(gpus["held"]),
        "stranded": int(max(gpus["stranded"] - sum(c["free"] for c in node["shared"]) + 1e-3, 0)),
        "free": capacity,
    }
    picture = Text()
    for what, count in wanted.items():
        left -= min(count, left)
        end = round((capacity - left) * _MOST_CARDS / max(capacity, _MOST_CARDS))
        mark, style = _MARKS[what]
        picture.append(mark * (end - len(picture)), style)
    return picture


def _uses(node: Object) -> list[Row]:
    """Other namespaces' pods are added up by queue."""
    cards = [("whole", node["whole"])]
    cards += [(card["device"] or "shared", card["shares"]) for card in node["shared"]]
    rows: list[Row] = []
    for card, uses in cards:
        amounts: Counter[tuple[str, str]] = Counter()
        for use in uses:
            pod = f"{use['namespace']}/{use['pod']}" if use["pod"] else "(another namespace's)"
            amounts[pod, use["queue"] or "(another scheduler)"] += use["gpus"]
        rows += [(node["name"], *whose, number(gpus), card) for whose, gpus in amounts.items()]
    return rows
