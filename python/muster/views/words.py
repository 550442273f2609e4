"""Amounts, times and names, as people say them."""

from datetime import datetime
from itertools import pairwise

from muster.objects import Object

_SPANS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))


def number(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")


def size(amount: float) -> str:
    for power, unit in ((50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if amount >= 2**power:
            return number(round(amount / 2**power, 1)) + unit
    return number(amount)


def counted(amount: float, noun: str) -> str:
    return f"{number(amount)} {noun}{'' if 0 < amount <= 1 else 's'}"


def span(start: str, end: str) -> str:
    """In the two largest units, as in `2h5m`."""
    left = int((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds())
    for (large, unit), (small, lesser) in pairwise(_SPANS):
        if left >= large:
            rest = left % large // small
            return f"{left // large}{unit}" + (f"{rest}{lesser}" if rest else "")
    return f"{max(left, 0)}s"


def relative(time: str, now: str) -> str:
    if (ahead := span(now, time)) != "0s":
        return f"in {ahead}"
    return "now" if (ago := span(time, now)) == "0s" else f"{ago} ago"


def moment(time: str, now: str) -> str:
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M} UTC ({relative(time, now)})"


def title(job: Object) -> str:
    return f"{job['kind']}/{job['name']}" if job["name"] else "(another namespace's)"
