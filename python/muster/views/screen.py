"""Lays out and prints lines. Rich's own tables take seconds for thousands of rows."""

import locale
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from muster.terminal import printable

Lines: TypeAlias = Iterator[Text]
Row: TypeAlias = Sequence[Text | str]

GAP = "  "
_IN_ASCII = str.maketrans("█▒░·×├└│─", "#+-.x|`|-")  # noqa: RUF001


def width() -> int | None:
    """None if the output is no terminal. Nothing is then wrapped or left out."""
    console = Console()
    return console.width if console.is_terminal else None


def one_line(words: str, style: str = "") -> Text:
    """One line that neither rich nor the terminal will take for instructions."""
    return Text(printable(words).replace("\n", "\\n"), style)


def prose(words: str, style: str = "", lead: Text | None = None) -> Lines:
    """Wrapped between words, and hanging from `lead`."""
    lead, words = lead or Text(), one_line(words).plain
    lines = [words]
    if columns := width():
        room = max(columns - lead.cell_len, 20)
        lines = textwrap.wrap(words, room, break_long_words=False, break_on_hyphens=False)
    for line in lines:
        yield Text.assemble(lead, (line, style))
        lead = Text(" " * lead.cell_len)


def table(
    titles: Sequence[str],
    rows: Iterable[Row],
    right: Collection[str] = (),
    spare: Sequence[str] = (),
) -> Lines:
    """A line for the titles and one for each row.

    Empty columns are left out, and so are the `spare` ones, in order, while it is too wide.
    """
    body = [[one_line(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    sizes = {
        index: max(len(title), widest)
        for index, title in enumerate(titles)
        if (widest := max((row[index].cell_len for row in body), default=0))
    }
    columns = width()
    for title in spare:
        if columns and sum(sizes.values()) + len(GAP) * (len(sizes) - 1) > columns:
            sizes.pop(titles.index(title), None)
    for row in ([Text(title, "bold") for title in titles], *body):
        line, owed = Text(), 0
        for index, size in sizes.items():
            cell = row[index]
            slack = size - cell.cell_len
            before = slack if titles[index] in right else 0
            owed += before
            if cell:
                line.append(" " * owed).append_text(cell)
                owed = 0
            owed += slack - before + len(GAP)
        yield line


def segments(lines: Iterable[Text], console: Console) -> Segments:
    # In the C locale Python writes UTF-8 all the same.
    in_ascii = console.options.ascii_only or "utf" not in locale.getencoding().lower()
    parts = (part for line in lines for part in line.render(console, end="\n"))
    return Segments(map(_in_ascii, parts) if in_ascii else parts)


def show(lines: Iterable[Text]) -> None:
    console = Console()
    console.print(segments(lines, console), crop=False)


def _in_ascii(part: Segment) -> Segment:
    words = part.text.translate(_IN_ASCII).encode("ascii", "backslashreplace").decode()
    return Segment(words, part.style)
