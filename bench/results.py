"""Reduces a workload's rounds to medians, as JSON and as tables."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from statistics import median
from typing import TypeAlias

from rich.table import Table

from bench.contenders import MUSTER
from bench.output import VERDICTS, Json, table
from bench.targets import TARGETS, Target
from bench.trial import BINDING, FROM_START, SPANS, Figures, Trial

Round: TypeAlias = dict[str, Trial]
"""By contender."""

_SPAN_TITLES = {BINDING: "from first bind", FROM_START: "from launch"}


def summarise(workload: str, rounds: list[Round]) -> Json:
    ran = rounds[0].keys()
    return {
        "medians": {name: _medians([each[name] for each in rounds]) for name in ran},
        "targets": [
            _judge(target, rounds)
            for target in TARGETS.get(workload, ())
            if {MUSTER.name, target.peer.name} <= ran
        ],
        "rounds": [{name: asdict(trial) for name, trial in each.items()} for each in rounds],
    }


def _medians(trials: list[Trial]) -> Json:
    return {
        "spans": {
            span: {
                field.name: median(getattr(trial.spans[span], field.name) for trial in trials)
                for field in fields(Figures)
            }
            for span in SPANS
        },
        "engine_cpu_ms_a_pod": {
            phase: median(trial.engine_cpu_ms_a_pod[phase] for trial in trials)
            for phase in trials[0].engine_cpu_ms_a_pod
        },
    }


def _judge(target: Target, rounds: list[Round]) -> Json:
    def in_span(span: str) -> Json:
        pairs = [
            (target.ours(each[MUSTER.name], span), target.theirs(each[target.peer.name], span))
            for each in rounds
        ]
        # A very short run can take less CPU than one tick of the kernel's accounting.
        if not all(theirs for _, theirs in pairs):
            return {"ratio": None, "met": None}
        ratio = median(ours / theirs for ours, theirs in pairs)
        return {"ratio": ratio, "met": target.is_met_by(ratio) if span == target.span else None}

    return {
        "name": target.name,
        "peer": target.peer.name,
        "at_least": target.at_least,
        "at_most": target.at_most,
        "spans": {span: in_span(span) for span in SPANS},
    }


def tables(workload: str, summary: Json) -> Iterator[Table]:
    title = f"{workload}: medians of {len(summary['rounds'])} rounds"
    figures = table(title, "Timed", "Who", "Pods/s", "CPU ms/pod", "Servers' ms/pod")
    for span in SPANS:
        for name, medians in summary["medians"].items():
            rate, cpu, servers = medians["spans"][span].values()
            figures.add_row(_SPAN_TITLES[span], name, f"{rate:.0f}", f"{cpu:.3f}", f"{servers:.2f}")
        figures.add_section()
    yield figures

    for name, medians in summary["medians"].items():
        if phases := medians["engine_cpu_ms_a_pod"]:
            engine = table(f"{name}'s engine, CPU µs a pod", *phases, "all phases")
            engine.add_row(*(f"{1000 * ms:.1f}" for ms in (*phases.values(), sum(phases.values()))))
            yield engine

    if summary["targets"]:
        headings = ("Muster's", "Over that of", "Target", *_SPAN_TITLES.values())
        targets = table("Targets: medians of each round's ratio", *headings)
        for target in summary["targets"]:
            verdicts = (_verdict(**target["spans"][span]) for span in SPANS)
            targets.add_row(target["name"], target["peer"], _bound(target), *verdicts)
        yield targets


def _bound(target: Json) -> str:
    if target["at_least"] is not None:
        return f"≥ {target['at_least']:g}"
    return "none" if target["at_most"] is None else f"≤ 1/{1 / target['at_most']:g}"


def _verdict(ratio: float | None, met: bool | None) -> str:
    if not ratio:
        return "too short to tell"
    figure = f"{ratio:.2f}" if ratio >= 0.25 else f"1/{1 / ratio:,.1f}"
    return figure + VERDICTS[met]
