"""Shows people's text as text."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """With whatever would steer a terminal spelt out. Line breaks stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def plain(text: object, style: str = "") -> Text:
    """Text that neither rich nor the terminal will take for instructions."""
    return Text(printable(str(text)), style)


def some(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def table(title: str, *columns: str, rows: Iterable[Iterable[object]] = ()) -> Table:
    """For a report. `views.screen.table` is for thousands of rows."""
    made = Table(title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for column in columns:
        made.add_column(plain(column), overflow="fold")
    for row in rows:
        made.add_row(*map(plain, row))
    return made
