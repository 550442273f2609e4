"""A table of text that a terminal and a web page can both show, and the spelling of its figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.table import Table

from muster.terminal import table

_UNITS = (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 1))
"""Each with its seconds, and the count from which it is used."""


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """So many come first. The rest hold figures."""

    def for_terminal(self) -> Table:
        made = table(self.title, *self.columns, rows=self.rows)
        made.collapse_padding = True
        for column in made.columns[self.text_columns :]:
            column.justify = "right"
        return made


def percent(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}%"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, length, least in _UNITS:
        if seconds >= least * length:
            return f"{seconds / length:,.1f}{unit}"
    return f"{seconds:.0f}s"
