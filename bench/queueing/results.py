"""Holds replays against the target for gangs, as JSON and as tables."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Group

from bench.output import VERDICTS, Json
from muster.simulator.replay.policy import BASELINES, SKIP_AHEAD
from muster.simulator.replay.tables import headline
from muster.simulator.sheet import Sheet, percent, span
from muster.terminal import plain

_WAIT_RATIO = 0.5
_POINTS = 2
_COLUMNS = (
    "Run",
    "Alloc.",
    "Useful",
    "Multi\np99",
    "Single\np99",
    "All\nmedian",
    "Evicted",
    "GPU-h\nlost",
    "Never\nended",
)


def judge(time_limits: str, report: Json) -> Json:
    (base,) = (run for run in report["runs"] if run["name"] == SKIP_AHEAD)
    targets = [_verdict(run, base) for run in report["runs"] if run["name"] not in BASELINES]
    return {"time_limits": time_limits, "targets": targets, **report}


def _verdict(run: Json, base: Json) -> Json:
    ours, theirs = (each["waits"]["multiNode"]["p99Seconds"] for each in (run, base))
    points = {
        name: run["allocation"][name] - base["allocation"][name] for name in run["allocation"]
    }
    # Leaving a job out of the waits by never starting it is no way to shorten them.
    is_whole = len(run["stranded"]) <= len(base["stranded"])
    return {
        "run": run["name"],
        "wait_ratio": ours / theirs if theirs and ours is not None else None,
        "wait_met": None if None in (ours, theirs) else is_whole and ours <= _WAIT_RATIO * theirs,
        "allocation_points": points["meanPercent"],
        "useful_points": points["usefulPercent"],
        # Work that an eviction threw away is no credit.
        "allocation_met": points["usefulPercent"] >= -_POINTS,
    }


def for_terminal(cases: Sequence[Json]) -> Group:
    assumptions = dict.fromkeys(each for case in cases for each in case["assumptions"])
    return Group(
        *(part for case in cases for part in _case(case).renderables),
        _targets(cases).for_terminal(),
        plain("Assumptions", "bold"),
        *(plain(f"- {each}") for each in assumptions),
    )


def _case(case: Json) -> Group:
    rows = [
        [
            run["name"],
            *map(percent, run["allocation"].values()),
            *(span(run["waits"][kind]["p99Seconds"]) for kind in ("multiNode", "singleNode")),
            span(run["waits"]["all"]["medianSeconds"]),
            *(f"{run['evictions'][figure]:,.0f}" for figure in ("count", "gpuHoursLost")),
            f"{len(run['stranded']):,}",
        ]
        for run in case["runs"]
    ]
    title = f"Time limits: {case['time_limits']}"
    return Group(plain(headline(case)), Sheet(title, _COLUMNS, rows).for_terminal())


def _targets(cases: Sequence[Json]) -> Sheet:
    rows = [
        [
            trace_name(case),
            case["time_limits"],
            each["run"],
            ("-" if each["wait_ratio"] is None else f"{each['wait_ratio']:.2f}")
            + VERDICTS[each["wait_met"]],
            f"{each['allocation_points']:+.1f}",
            f"{each['useful_points']:+.1f}{VERDICTS[each['allocation_met']]}",
        ]
        for case in cases
        for each in case["targets"]
    ]
    columns = (
        "Trace",
        "Limits",
        "Run",
        f"Multi-node p99\n≤ {_WAIT_RATIO} times",
        "Allocation\npoints",
        f"Useful\n≥ -{_POINTS} points",
    )
    return Sheet("Targets, against skip-ahead", columns, rows, text_columns=3)


def trace_name(case: Json) -> str:
    files = case["trace"]["files"]
    return Path(files[0]).stem[:16] if len(files) == 1 else f"{len(files)} together"
