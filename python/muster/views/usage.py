"""GPU-hours, as a table or as CSV."""

import csv
import io

from rich.text import Text

from muster.objects import Object
from muster.views.screen import Lines, table

_FIGURES = ("guaranteed", "borrowed", "lost", "total")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def render(answer: Object) -> Lines:
    period = f"from {_minute(answer['since'])} to {_minute(answer['until'])} UTC"
    if not answer["rows"]:
        yield Text(f"No GPU-hours {period}.")
        return
    names = (["start"] if answer["every"] else []) + answer["by"]

    def cell(row: Object, name: str) -> str:
        if name == "start":
            return _minute(row[name]) if answer["every"] == "hour" else str(row[name][:10])
        return row[name] or "-"

    def figures(row: Object) -> list[str]:
        return [f"{row[each]:,.2f}" for each in _FIGURES]

    rows = [[cell(row, name) for name in names] + figures(row) for row in answer["rows"]]
    total = ["TOTAL", *[""] * (len(names) - 1), *figures(answer["total"])]
    titles = [name.upper() for name in (*names, *_FIGURES)]
    yield Text(f"GPU-hours {period}")
    yield Text()
    yield from table(titles, [*rows, total], right=titles[len(names) :])


def as_csv(answer: Object) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["start", "end", *answer["by"], *(f"{each}_gpu_hours" for each in _FIGURES)])
    for row in answer["rows"]:
        names = [_inert(row[name]) for name in answer["by"]]
        figures = [f"{row[each]:.6f}" for each in _FIGURES]
        writer.writerow([row["start"], row["end"], *names, *figures])
    return text.getvalue().encode()


def _inert(text: str) -> str:
    """A spreadsheet would run such a cell as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _minute(stamp: str) -> str:
    return stamp[:16].replace("T", " ")
