"""Which figures of each command's JSON file are plotted."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.binding.contenders import MUSTER
from bench.binding.trial import ARRIVING, FROM_START
from bench.growth.commands import CASES
from bench.output import Json
from bench.queueing.results import trace_name


@dataclass(frozen=True)
class Panel:
    title: str
    bars: Mapping[str, float]
    """By label. Beside a bar of Muster's, the others are grey."""
    span: tuple[float, float] | None = None
    """Of an axis that does not begin at zero, on which the figures are dots."""


def _binding(report: Json) -> Iterator[Panel]:
    for workload, summary in report["workloads"].items():
        for span, figure, unit in (
            (FROM_START, "pods_a_second", "pods a second from launch"),
            (ARRIVING, "median_ms", "median ms until bound"),
        ):
            spans = {who: each["spans"] for who, each in summary["medians"].items()}
            if bars := {who: each[span][figure] for who, each in spans.items() if span in each}:
                yield Panel(f"{workload}: {unit}", bars)


def _packing(report: Json) -> Iterator[Panel]:
    labels = {"mean": MUSTER.name, "fgd": "FGD, published", "best_fit": "best fit, published"}
    for name, summary in report["lists"].items():
        bars = {label: summary[key] for key, label in labels.items() if key in summary}
        yield Panel(f"{name}: % of GPUs allocated", bars, (min(80, *bars.values()), 100))


def _queueing(report: Json) -> Iterator[Panel]:
    for case in report["cases"]:
        waits = {run["name"]: run["waits"]["multiNode"]["p99Seconds"] for run in case["runs"]}
        if hours := {name: each / 3600 for name, each in waits.items() if each is not None}:
            title = f"{trace_name(case)}, limits {case['time_limits']}: multi-node p99 hours"
            yield Panel(title, hours)


def _growth(report: Json) -> Iterator[Panel]:
    for name, (unit, what) in CASES.items():
        case = report["cases"][name]
        bars = {f"{int(n):,} {unit}": each[case["judged"]] for n, each in case["medians"].items()}
        yield Panel(f"µs for {what}", bars)


def _memory(report: Json) -> Iterator[Panel]:
    for key, title in (("listed", "peak MiB after the list"), ("relisted", "and after relists")):
        sizes = report["sizes"]
        yield Panel(title, {f"{s['nodes']:,} nodes, {s['pods']:,} pods": s[key] for s in sizes})


def _reclaim(report: Json) -> Iterator[Panel]:
    for key, title in (("answer_decide_ms", "ms to decide"), ("longest_step_ms", "longest step")):
        runs = report["runs"]
        yield Panel(title, {f"{r['case']}, {r['nodes']:,} nodes": r["medians"][key] for r in runs})


def _topology(report: Json) -> Iterator[Panel]:
    for key, title in (("decide_ms", "ms to decide"), ("racks", "racks spanned")):
        bars = {
            f"{name}, {rules} rules": figures[key]
            for name, case in report["cases"].items()
            for rules, figures in case["medians"].items()
        }
        yield Panel(title, bars)


PANELS: Mapping[str, Callable[[Json], Iterator[Panel]]] = {
    "binding": _binding,
    "packing": _packing,
    "queueing": _queueing,
    "growth": _growth,
    "memory": _memory,
    "reclaim": _reclaim,
    "topology": _topology,
}
"""By the name of the JSON file."""
