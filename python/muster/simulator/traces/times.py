"""Moments and durations as people and programs spell them, in seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from muster.inputs import limits
from muster.inputs.csv_table import Row, Table
from muster.simulator.traces.job import DAY_SECONDS, DateOrder

_IN_FIGURES = re.compile(r"([0-9]{1,4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,4})(?![0-9])(.*)", re.DOTALL)
_DOTTED_CLOCK = re.compile(r"(?<=[ T])[0-9]{1,2}(\.[0-9]{2}){1,2}(?![0-9.])")
_COMPACT = re.compile(r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([0-9]{6})?")
_SPREADSHEET_DAYS = (36_526, 54_789)
"""The years 2000 to 2050, in the days that a spreadsheet counts."""
_LATEST_SECONDS = 10**10
_LONGEST_DATE = 100
_DATE_ADVICE = "write a date and time such as 2026-03-31T09:30:00, or a number of seconds"

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TERM = r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:ins?)?|s(?:ecs?)?) ?"
_ON_A_CLOCK = re.compile(
    r"(?:(?P<d>[0-9]{1,6})(?:-| days?,? ))?(?:(?P<h>[0-9]{1,6}):)?"
    r"(?P<m>[0-5]?[0-9]):(?P<s>[0-5][0-9](?:[.,][0-9]{1,9})?)"
)


class Moments:
    """Reads one file's moments. One with no time zone is taken as UTC.

    Whether 01/02/2026 is in January, the file's other dates must show, or else the user.
    """

    def __init__(self, table: Table, columns: Sequence[str], order: DateOrder | None) -> None:
        cells = {row.text(column) for row in table.rows for column in columns}
        dates = {found.group(1, 2, 3) for found in map(_IN_FIGURES.match, cells) if found}
        possible = (_orders_of(date) for date in dates if len(date[0]) < 4)
        # A date that is wrong in every order is reported when its row is read.
        proven = set(DateOrder).intersection(*filter(None, possible))
        self._orders = {order} if order else proven

        first = columns[0]
        numbers = [row for row in table.rows if row.is_number(first)]
        if numbers and not all(_COMPACT.fullmatch(row.text(first)) for row in numbers):
            _expect_seconds(table, numbers, first)
            self._in_seconds = True
        else:
            self._in_seconds = False

    def read(self, row: Row, column: str) -> float:
        if self._in_seconds:
            return since_zero(row, column)
        text = row.text(column)
        if found := _IN_FIGURES.match(text):
            text = self._day(row, column, found.group(1, 2, 3)) + found[4]
        try:
            moment = _parse(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            raise row.error(column, _DATE_ADVICE) from None
        if not 0 <= seconds < _LATEST_SECONDS:
            raise row.error(column, "check its year")
        return seconds

    def _day(self, row: Row, column: str, figures: Sequence[str]) -> str:
        orders = {DateOrder.YMD} if len(figures[0]) == 4 else self._orders
        days = {order: day for order in sorted(orders) if (day := _day_in(order, figures))}
        if len(set(days.values())) > 1:
            choices = " or ".join(f"--date-order {each} for {day}" for each, day in days.items())
            raise row.error(column, f"it can be read in several ways; give {choices}")
        if not days and _orders_of(figures):
            advice = "write day, month and year in one order throughout, and check --date-order"
            raise row.error(column, advice)
        if not days:
            raise row.error(column, _DATE_ADVICE)
        return min(days.values())


def since_zero(row: Row, column: str, per_second: int = 1) -> float:
    seconds = float(row.number(column) / per_second)
    if seconds >= _LATEST_SECONDS:
        raise row.error(column, "that is centuries; check its unit")
    return seconds


def duration(row: Row, column: str, *, unit: int = 1, hours_optional: bool = False) -> float:
    """A bare number counts in `unit` seconds. Only Slurm says what 01:30 is: it has no hours."""
    text = row.text(column).lower()
    if clock := _ON_A_CLOCK.fullmatch(text):
        if not clock["h"] and not hours_optional:
            raise row.error(column, f"it can be read in two ways; write 0:{text} or {text}:00")
        parts = clock.groupdict("0").items()
        seconds = sum(_UNITS[name] * float(count.replace(",", ".")) for name, count in parts)
    elif (spelt := in_units(text)) is not None:
        seconds = spelt
    else:
        seconds = unit * float(row.number(column, "write seconds, 1h30m or 01:30:00"))
    row.check(column, limits.DAYS, seconds / DAY_SECONDS)
    return seconds


def in_units(text: str) -> float | None:
    """The seconds in `90s`, `1h30m` or `2 days`."""
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return None
    return sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_TERM, text))


def _expect_seconds(table: Table, numbers: Sequence[Row], column: str) -> None:
    dates = (row for row in table.rows if _IN_FIGURES.match(row.text(column)))
    if date := next((row for row in dates if not row.is_number(column)), None):
        raise numbers[0].error(column, f"line {date.line} has a date here; write one kind only")
    low, high = _SPREADSHEET_DAYS
    values = [row.number(column) for row in numbers]
    if all(low <= each <= high for each in values) and any(each % 1 for each in values):
        advice = "these look like a spreadsheet's days; format them as dates, or count from 0"
        raise numbers[0].error(column, advice)


def _orders_of(figures: Sequence[str]) -> set[DateOrder]:
    return {order for order in DateOrder if _day_in(order, figures)}


def _day_in(order: DateOrder, figures: Sequence[str]) -> str | None:
    year, month, day = (figures[order.index(letter)] for letter in "ymd")
    if len(year) in (2, 4):
        with suppress(ValueError):
            return str(datetime(int(f"20{year}"[-4:]), int(month), int(day)).date())
    return None


def _parse(text: str) -> datetime:
    if len(text) > _LONGEST_DATE:
        raise ValueError(text)
    text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil reads UTC+1 as POSIX does, an hour behind. People mean an hour ahead.
    text = re.sub(r"(UTC|GMT)(?=[-+])", "", text)
    # It also fills in what is missing, which two different defaults give away.
    one, other = (
        parser.parse(text, default=datetime(2000 + n, n, n), tzinfos=_zone) for n in (1, 2)
    )
    if one != other:
        raise ValueError(text)
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo:
    """A name alone, such as CST, can mean several zones."""
    if name and offset is None:
        raise ValueError(name)
    return timezone(timedelta(seconds=offset or 0))
