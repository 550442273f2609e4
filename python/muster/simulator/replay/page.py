"""A replay's report as one web page that loads nothing else."""

import html
from collections.abc import Sequence

from muster.objects import Object
from muster.simulator.replay import tables
from muster.simulator.replay.plots import plots
from muster.simulator.sheet import Sheet
from muster.terminal import plain

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Muster replay</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
svg { width: 100%; height: auto }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #ddd }
.figure { text-align: right }
</style>
<h1>Muster replay</h1>"""
_DEFINITIONS = (
    "Allocation is the mean share of GPUs that jobs held, from the first submission to the last.",
    "Useful allocation leaves out the work that evictions then lost.",
    "A job's wait is all the time that it was queued, also after an eviction. Jobs that never "
    "started are counted beside the waits, and are not in them.",
    "A queue is due its guarantee, and its part by weight of the GPUs that nobody is guaranteed. "
    "Served is the GPU-hours that it held up to its due, over those that it wanted up to its due.",
    "Jain's index is 1 if all queues were served alike, and 1/N if one of N was served alone.",
)


def page(report: Object) -> str:
    return "\n".join(
        (
            _HEAD,
            f"<p>{_text(tables.headline(report))}</p>",
            _table(tables.summary(report)),
            _list("Assumptions", report["assumptions"]),
            *(_section(title, svg) for title, svg in plots(report)),
            *map(_table, tables.details(report)),
            _list("Definitions", _DEFINITIONS),
            "</html>\n",
        )
    )


def _table(sheet: Sheet) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        opening = (f"<{tag}>", f'<{tag} class="figure">')
        marked = (
            f"{opening[index >= sheet.text_columns]}{_text(cell)}</{tag}>"
            for index, cell in enumerate(cells)
        )
        return f"<tr>{''.join(marked)}</tr>\n"

    rows = row("th", sheet.columns) + "".join(row("td", each) for each in sheet.rows)
    return _section(sheet.title, f"<table>\n{rows}</table>")


def _list(title: str, items: Sequence[str]) -> str:
    return _section(title, f"<ul>{''.join(f'<li>{_text(each)}</li>' for each in items)}</ul>")


def _section(title: str, markup: str) -> str:
    return f"<section><h2>{_text(title)}</h2>\n{markup}</section>"


def _text(text: str) -> str:
    return html.escape(plain(text).plain)
