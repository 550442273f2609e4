"""A replay's report in words and tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rich.console import Group

from muster.objects import Object, Objects
from muster.simulator.sheet import Sheet, percent, span
from muster.terminal import plain

_SPREAD = ("medianSeconds", "p99Seconds", "worstSeconds")
_SUMMARY: Mapping[str, Callable[[Object], str]] = {
    "Allocation": lambda run: percent(run["allocation"]["meanPercent"]),
    "Useful allocation": lambda run: percent(run["allocation"]["usefulPercent"]),
    "Wait, median": lambda run: span(run["waits"]["all"]["medianSeconds"]),
    "Wait, p99": lambda run: span(run["waits"]["all"]["p99Seconds"]),
    "Single-node wait, p99": lambda run: span(run["waits"]["singleNode"]["p99Seconds"]),
    "Multi-node wait, p99": lambda run: span(run["waits"]["multiNode"]["p99Seconds"]),
    "Least served queue": lambda run: percent(run["fairness"]["leastServedPercent"]),
    "Jain's index": lambda run: f"{n:.3f}" if (n := run["fairness"]["jainIndex"]) else "-",
    "Evictions": lambda run: f"{run['evictions']['count']:,}",
    "GPU-hours lost": lambda run: f"{run['evictions']['gpuHoursLost']:,.1f}",
    "Jobs finished": lambda run: f"{run['jobs']['finished']:,}",
    "Stopped by time limit": lambda run: f"{run['jobs']['timedOut']:,}",
    "Started, never ended": lambda run: f"{run['jobs']['unfinished']:,}",
    "Never started": lambda run: f"{run['jobs']['neverStarted']:,}",
    "Last job ended after": lambda run: span(run["lastEndSeconds"]),
}


def for_terminal(report: Object) -> Group:
    return Group(
        plain(f"{headline(report)}\n"),
        *(each.for_terminal() for each in (summary(report), *details(report))),
        plain("Assumptions", "bold"),
        *(plain(f"- {each}") for each in report["assumptions"]),
    )


def headline(report: Object) -> str:
    trace, cluster = report["trace"], report["cluster"]
    files = ", ".join(Path(each).name for each in trace["files"])
    load = cluster["loadPercent"]
    left_out = "; ".join(f"{count:,} that {why}" for why, count in trace["leftOut"].items())
    return (
        f"{files}: {trace['jobs']:,} jobs and {trace['gpuHours']:,.0f} GPU-hours, submitted over "
        f"{span(trace['spanSeconds'])}. Nodes: {cluster['nodes']:,}. GPUs: {cluster['gpus']:,}."
        + ("" if load is None else f" Load: {percent(load)}.")
        + (f" Records left out: {left_out}." if left_out else "")
    )


def summary(report: Object) -> Sheet:
    runs = report["runs"]
    rows = [[title, *map(cell, runs)] for title, cell in _SUMMARY.items()]
    return Sheet("Summary", ["", *(run["name"] for run in runs)], rows)


def details(report: Object) -> Iterator[Sheet]:
    """Those that have rows."""
    runs = report["runs"]
    kinds = {"single-node": "singleNode", "multi-node": "multiNode"}
    sheets = (
        _waits("Waits by kind", "Kind", runs, lambda all: {k: all[v] for k, v in kinds.items()}),
        _waits("Waits by size", "GPUs", runs, lambda all: all["bySize"]),
        _waits("Waits by queue", "Queue", runs, lambda all: all["byQueue"]),
        _fairness(runs),
        _counts("Evictions", "Cause", runs, lambda run: run["evictions"]["byCause"]),
        _stranded(runs),
        _counts("The engine's warnings", "Warning", runs, lambda run: run["engineWarnings"]),
    )
    return (sheet for sheet in sheets if sheet.rows)


def _waits(title: str, heading: str, runs: Objects, groups: Callable[[Object], Object]) -> Sheet:
    rows = [
        [
            "" if index else name,
            run["name"],
            *(f"{waits[count]:,}" for count in ("jobs", "neverStarted")),
            *(span(waits[figure]) for figure in _SPREAD),
        ]
        for name in groups(runs[0]["waits"])
        for index, run in enumerate(runs)
        if (waits := groups(run["waits"])[name])["jobs"]
    ]
    columns = [heading, "Run", "Jobs", "Never started", "Median", "p99", "Worst"]
    return Sheet(title, columns, rows, text_columns=2)


def _fairness(runs: Objects) -> Sheet:
    rows = [
        [
            "" if index else name,
            run["name"],
            f"{queue['dueGpus']:,.1f}",
            f"{queue['gpuHours']:,.1f}",
            percent(queue["servedPercent"]),
        ]
        for name in runs[0]["fairness"]["byQueue"]
        for index, run in enumerate(runs)
        for queue in [run["fairness"]["byQueue"][name]]
    ]
    return Sheet("Fairness", ["Queue", "Run", "GPUs due", "GPU-hours", "Served"], rows, 2)


def _counts(title: str, heading: str, runs: Objects, counts: Callable[[Object], Object]) -> Sheet:
    rows = [[run["name"], name, f"{n:,}"] for run in runs for name, n in counts(run).items()]
    return Sheet(title, ["Run", heading, "Count"], rows, text_columns=2)


def _stranded(runs: Objects) -> Sheet:
    groups: defaultdict[tuple[str, str], Objects] = defaultdict(list)
    for run in runs:
        for job in run["stranded"]:
            groups[run["name"], job["reason"]].append(job)
    rows = [
        [*key, f"{jobs[0]['job']}: {jobs[0]['message']}", f"{len(jobs):,}"]
        for key, jobs in groups.items()
    ]
    return Sheet("Jobs that never started or ended", ["Run", "Reason", "Such as", "Jobs"], rows, 3)
