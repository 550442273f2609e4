"""Reads a CSV file as people save one, and says exactly where it is wrong."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

from muster.inputs import InputError, limits
from muster.inputs.files import read_pieces
from muster.inputs.limits import Limit

_DELIMITERS = ",;\t|"
_OR = " or "
_BETWEEN = "\r"
"""No cell has one: every line break is read as a line feed."""
_HEADER_WITHIN = 1000
_COMMENT = re.compile(r'[ \t]*(?P<quote>"?)#(?P<word>[^\s#])?')
_NUMBERS = {
    mark: re.compile(
        rf"\+?(?=[{mark}]?\d)"
        rf"(?P<whole>\d{{0,20}}|[1-9]\d{{0,2}}([{group} '\u2019\xa0\u202f]\d{{3}}){{1,6}})"
        rf"([{mark}](?P<part>\d{{0,30}}))?(?P<power>[eE][-+]?\d\d?)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
"""By decimal mark. The other mark may group thousands."""


@dataclass(frozen=True)
class Layout:
    """The columns of a format. A required one may have alternatives, written `A or B`."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    name: str = ""
    """Of the format, where a file may be in one of several."""


class Table:
    """The rows below the header, which is the first line that fits one of the layouts.

    Blank rows and `#` comments are skipped, and so are titles above the header. Letter case,
    spaces, `-` and `_` make no difference to a column's name.
    """

    def __init__(self, file: Path, *layouts: Layout) -> None:
        self.file = file
        saved = _lines_of(file)
        lines = ["" if _COMMENT.match(line) else line for line in saved]
        self.header_line, delimiter, self._header, self.layout = _find_header(file, lines, layouts)
        for index in range(self.header_line, len(lines)):
            if lines[index] != saved[index] and self._is_row(saved[index], index + 1, delimiter):
                lines[index] = saved[index]
        self._marks: dict[str, set[str]] = {}
        names = (*self.layout.required, *self.layout.optional)
        known = [name for each in names for name in each.split(_OR) if self.has(name)]
        for name in known:
            if self._header.count(_folded(name)) > 1:
                place = f"{file}, line {self.header_line}"
                raise InputError(f"{place}: two columns are named {name}; remove one")
        self.places = {name: place for place, name in enumerate(known)}
        """Of the layout's columns among a row's cells. No other column is kept."""
        self.rows = list(self._rows(lines, delimiter, list(map(self.index, known))))
        if not self.rows:
            raise InputError(f"{file}: there are no rows below the header")

    def has(self, column: str) -> bool:
        return _folded(column) in self._header

    def index(self, column: str) -> int:
        return self._header.index(_folded(column))

    def decimal_marks(self, column: str) -> set[str]:
        """Those that the column's numbers prove, by being readable with no other."""
        if column not in self._marks:
            readings = map(_readings, {row.text(column) for row in self.rows})
            self._marks[column] = {mark for each in readings if len(each) == 1 for mark in each}
        return self._marks[column]

    def _is_row(self, line: str, number: int, delimiter: str) -> bool:
        """A row can begin as a comment does, with a name such as #12."""
        start = _COMMENT.match(line)
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter))
        is_full = len(cells) == len(self._header) and any(map(str.strip, cells[1:]))
        if not (start and start["word"] and is_full):
            return False
        if not start["quote"]:
            raise InputError(
                f"{self.file}, line {number}, column 1: this can be a row or a comment; put "
                "its first cell in quotation marks, or a space after the #"
            )
        return True

    def _rows(self, lines: Sequence[str], delimiter: str, kept: list[int]) -> Iterator["Row"]:
        start, width, needed = self.header_line, len(self._header), max(kept) + 1
        # Programs that separate with bars quote nothing, so a quotation mark there is only text.
        is_bare = delimiter == "|" and '"' not in lines[start - 1]
        reader = csv.reader(
            (f"{each}\n" for each in lines[start:]),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        line = start + 1
        try:
            for cells in reader:
                is_blank = not any(map(str.strip, cells))
                # Exports that were joined end to end repeat the header.
                if not is_blank and lines[line - 1].lstrip("\ufeff") != lines[start - 1]:
                    if len(cells) < needed or any(map(str.strip, cells[width:])):
                        raise InputError(
                            f"{self.file}, line {line}, column {min(len(cells), width) + 1}: the "
                            f"row has {len(cells)} cells and the header on line {start} has {width}"
                        )
                    yield Row(self, line, _BETWEEN.join([cells[each].strip() for each in kept]))
                line = start + reader.line_num + 1
        except csv.Error as error:
            place = f"{self.file}, line {line}"
            raise InputError(f"{place}: {error}; check its quotation marks") from error


@dataclass(frozen=True, slots=True)
class Row:
    table: Table
    line: int
    cells: str
    """Joined, since a short text by itself takes twenty times its length."""

    def text(self, column: str) -> str:
        """Of one of the layout's columns. Empty if the file lacks it."""
        place = self.table.places.get(column)
        return "" if place is None else self.cells.split(_BETWEEN)[place]

    def is_number(self, column: str) -> bool:
        return bool(_readings(self.text(column)))

    def number(self, column: str, advice: str = "write a number from 0 up") -> Fraction:
        """Whether 1.234 is about one or about a thousand, the rest of its column must show."""
        text = self.text(column)
        if text.isascii() and text.isdigit() and len(text) <= 20:
            return Fraction(int(text))
        readings = _readings(text)
        if not readings:
            raise self.error(column, advice)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(marks := self.table.decimal_marks(column)) == 1:
            return readings[min(marks)]
        whole = max(readings.values())
        advice = f"write {whole} with no thousands separator, or {text}0 if those are decimals"
        raise self.error(column, f"it can be read in two ways; {advice}")

    def whole_number(self, column: str) -> int:
        advice = "write a whole number of up to 12 digits, such as 12000"
        number = self.number(column, advice)
        if number.denominator != 1 or number >= 10**12:
            raise self.error(column, advice)
        return int(number)

    def check(self, column: str, limit: Limit, amount: float | Fraction) -> None:
        if amount > limit.most:
            raise limit.refusal(self._place(column))

    def error(self, column: str, advice: str) -> InputError:
        return InputError(f"{self._place(column)}: {advice}")

    def _place(self, column: str) -> str:
        cell = f"{self.table.file}, line {self.line}, column {self.table.index(column) + 1}"
        return f"{cell} ({column}): cannot use {self.text(column)[:80]!r}"


def _lines_of(file: Path) -> list[str]:
    lines = [""]
    for piece in read_pieces(file, limits.TABLE):
        lines += (more := (lines.pop() + piece).split("\n"))
        limits.TABLE_LINES.check(len(lines) - 1, file)
        if len(longest := max(more, key=len)) > limits.TABLE_LINE.most:
            raise limits.TABLE_LINE.refusal(f"{file}, line {lines.index(longest) + 1}")
    return lines


def _readings(text: str) -> dict[str, Fraction]:
    """The number that the text is with each decimal mark."""
    return {
        mark: Fraction(
            f"0{''.join(filter(str.isdigit, found['whole']))}.{found['part'] or 0}"
            f"{found['power'] or ''}"
        )
        for mark, pattern in _NUMBERS.items()
        if (found := pattern.fullmatch(text))
    }


def _fold(name: str) -> str:
    return re.sub(r'[-_"\s\ufeff]', "", name).lower()


_folded = cache(_fold)
"""For the few names that are asked for in every row."""


def _find_header(
    file: Path, lines: Sequence[str], layouts: Sequence[Layout]
) -> tuple[int, str, list[str], Layout]:
    """The header's line number, its delimiter, its column names and the layout that it fits."""
    line_number, nearest, absent = 1, layouts[0], list(layouts[0].required)
    for number, line in enumerate(lines[:_HEADER_WITHIN], start=1):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            limits.COLUMNS.check(line.count(delimiter) + 1, f"{file}, line {number}")
            names = list(map(_fold, line.split(delimiter)))
            for layout in layouts:
                missing = [
                    each
                    for each in layout.required
                    if not any(_folded(name) in names for name in each.split(_OR))
                ]
                if not missing:
                    return number, delimiter, names, layout
                if len(layout.required) - len(missing) > len(nearest.required) - len(absent):
                    line_number, nearest, absent = number, layout, missing
    others = ", ".join(each.name for each in layouts if each is not nearest)
    raise InputError(
        f"{file}, line {line_number}: no column named {', '.join(absent)}; the header needs "
        f"{', '.join(nearest.required)}, separated by commas, semicolons, tabs or |"
        + (f", within the first {_HEADER_WITHIN:,} lines" if len(lines) > _HEADER_WITHIN else "")
        + (f". That is for {nearest.name}; the other formats are {others}" if others else "")
    )
