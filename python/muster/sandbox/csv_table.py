"""Reads a CSV file as people save one, and says exactly where it is wrong."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

_DELIMITERS = ",;\t"
# Data frames write 8.0 and 1e+05. Three decimals are left out: 8.000 is eight thousand to many.
_NUMBER = re.compile(r"[0-9]{1,15}([.,][0-9]{1,2})?|[0-9]([.,][0-9]{1,15})?[eE]\+?[0-9]{1,2}")


class InputError(Exception):
    """A user's file cannot be read. The message names the place and the way out."""


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    header: Sequence[str]
    cells: Sequence[str]

    def text(self, column: str) -> str:
        """Empty if the file has no such column."""
        return self.cells[self.header.index(column)] if column in self.header else ""

    def whole_number(self, column: str) -> int:
        if _NUMBER.fullmatch(text := self.text(column)):
            number = Fraction(text.replace(",", "."))
            if number.denominator == 1 and number < 10**12:
                return int(number)
        raise self.error(column, "write a whole number of up to 12 digits, such as 12000")

    def error(self, column: str, advice: str) -> InputError:
        place = f"{self.file}, line {self.line}, column {self.header.index(column) + 1} ({column})"
        return InputError(f"{place}: cannot use {self.text(column)[:80]!r}: {advice}")


def read_rows(file: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """The rows below the header, which is the first line that names the required columns.

    Blank rows and `#` comments are skipped, and so are titles above the header.
    """
    lines = [
        "\n" if line.lstrip(' \t"').startswith("#") else line
        for line in io.StringIO(_decode(file), newline=None)
    ]
    start, delimiter, header = _find_header(file, lines, required)
    for column in (*required, *optional):
        if header.count(column) > 1:
            raise InputError(f"{file}, line {start}: two columns are named {column}; remove one")
    needed = max(header.index(name) for name in (*required, *optional) if name in header) + 1
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                if len(cells) < needed or any(cells[len(header) :]):
                    raise InputError(
                        f"{file}, line {line}, column {min(len(cells), len(header)) + 1}: the row "
                        f"has {len(cells)} cells and the header on line {start} has {len(header)}"
                    )
                yield Row(file, line, header, cells)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {line}: {error}; check its quotation marks") from error


def _decode(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text; save it as CSV UTF-8") from error


def _find_header(
    file: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its column names."""
    nearest, fewest_missing = 1, list(required)
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            names = [
                "_".join(cell.replace('"', "").lower().split()) for cell in line.split(delimiter)
            ]
            missing = [name for name in required if name not in names]
            if not missing:
                return number, delimiter, names
            if len(missing) < len(fewest_missing):
                nearest, fewest_missing = number, missing
    raise InputError(
        f"{file}, line {nearest}: no column named {', '.join(fewest_missing)}; "
        f"the header needs {', '.join(required)}"
    )
