"""A snapshot's forecast in words and tables."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rich.console import Group

from muster.objects import Object, Objects
from muster.simulator.sheet import Sheet, percent, span
from muster.terminal import plain

_MOST_ROWS = 40
_VERBS = {"start": "starts", "end": "ends", "evict": "is evicted"}
_STOPS = {
    "quiet": "nothing more happens",
    "horizon": "the horizon",
    "effort": "too much to compute",
}
_SUMMARY: Mapping[str, Callable[[Object], str]] = {
    "Starts": lambda run: f"{len(_events(run, 'start')):,}",
    "Last start after": lambda run: span(_last(_events(run, "start"))),
    "Ends": lambda run: f"{len(_events(run, 'end')):,}",
    "Evictions": lambda run: f"{len(_events(run, 'evict')):,}",
    "Still waiting": lambda run: f"{len(run['waiting']):,}",
    "Allocation": lambda run: percent(run["allocationPercent"]),
    "Ran for": lambda run: span(run["lengthSeconds"]),
    "Stopped by": lambda run: _STOPS[run["stoppedBy"]],
}


def for_terminal(report: Object) -> Group:
    snapshot, runs = report["snapshot"], report["runs"]
    rows = [[title, *map(cell, runs)] for title, cell in _SUMMARY.items()]
    sheets = [Sheet("Summary", ["", *(run["name"] for run in runs)], rows)]
    for run in runs:
        sheets += _details(run, f" ({run['name']})" if len(runs) > 1 else "")
    headline = f"{Path(snapshot['file']).name}: the cluster at {snapshot['time']}."
    return Group(
        plain(f"{headline} GPUs: {runs[0]['gpus']:,g}.\n"),
        *(sheet.for_terminal() for sheet in sheets if sheet.rows),
        plain("Assumptions", "bold"),
        *(plain(f"- {each}") for each in report["assumptions"]),
    )


def _details(run: Object, suffix: str) -> Iterator[Sheet]:
    events, waiting = run["events"], run["waiting"]
    rows = [
        [
            span(each["afterSeconds"]),
            _job(each),
            _VERBS[each["event"]] + (f": {each['cause']}" if each["cause"] else ""),
            each["queue"] or "",
            f"{each['pods']:,}",
            f"{each['gpus']:,g}",
        ]
        for each in events[:_MOST_ROWS]
    ]
    columns = ["After", "Job", "Event", "Queue", "Pods", "GPUs"]
    yield Sheet(_title(f"What happens{suffix}", events), columns, rows, text_columns=4)
    rows = [
        [_job(each), each["queue"] or "", each["reason"] or "", each["message"] or ""]
        for each in waiting[:_MOST_ROWS]
    ]
    columns = ["Job", "Queue", "Reason", "Why"]
    yield Sheet(_title(f"Still waiting{suffix}", waiting), columns, rows, text_columns=4)


def _title(title: str, items: Objects) -> str:
    if len(items) <= _MOST_ROWS:
        return title
    return f"{title}: the first {_MOST_ROWS} of {len(items):,}; -o json has all"


def _job(each: Object) -> str:
    return f"{each['namespace']} {each['kind']}/{each['name']}"


def _events(run: Object, kind: str) -> Objects:
    return [each for each in run["events"] if each["event"] == kind]


def _last(events: Objects) -> float | None:
    return events[-1]["afterSeconds"] if events else None
