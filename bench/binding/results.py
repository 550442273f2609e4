"""Reduces a workload's rounds to medians, as JSON and as tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from statistics import median
from typing import TypeAlias

from rich.table import Table
from rich.text import Text

from bench.binding.contenders import MUSTER
from bench.binding.targets import TARGETS, Target
from bench.binding.trial import ARRIVING, BINDING, FROM_START, Trial
from bench.output import VERDICTS, Json, figure, table

Round: TypeAlias = dict[str, Trial]
"""By contender. The last round may lack some."""


@dataclass(frozen=True)
class Headings:
    spans: Mapping[str, str]
    figures: Sequence[Mapping[str, str]]
    """A span has one table for each of these of which it has a figure."""
    unit: str


_WRITES = "writes"
"""In `Headings.figures`, the sum of a trial's writes."""

_OF_BINDING = Headings(
    {FROM_START: "from launch", BINDING: "from first bind", ARRIVING: "once warm"},
    [
        {
            "pods_a_second": "Pods/s",
            "first_bind_seconds": "First bind, s",
            "longest_pause_seconds": "Longest pause, s",
            "median_ms": "Median ms",
            "p99_ms": "p99 ms",
            "worst_ms": "Worst ms",
            "cpu_ms_a_pod": "CPU ms/pod",
            "server_cpu_ms_a_pod": "Servers' ms/pod",
            _WRITES: "Writes/pod",
        }
    ],
    "pod",
)


def summarise(workload: str, rounds: list[Round]) -> Json:
    finished: dict[str, list[Trial]] = {}
    partial: dict[str, list[Trial]] = {}
    unfinished = []
    for number, trials in enumerate(rounds, start=1):
        for name, trial in trials.items():
            if trial.shortfall:
                unfinished.append({"who": name, "round": number, "outcome": str(trial.shortfall)})
            if trial.spans:
                (partial if trial.shortfall else finished).setdefault(name, []).append(trial)
    return {
        "medians": {name: _medians(trials) for name, trials in finished.items()},
        "unfinished": unfinished,
        "partial": {name: _medians(trials) for name, trials in partial.items()},
        "targets": [
            _judge(target, pairs)
            for target in TARGETS.get(workload, ())
            if (pairs := _pairs(rounds, target.peer or MUSTER.name))
        ],
        "rounds": [{name: asdict(trial) for name, trial in each.items()} for each in rounds],
    }


def _medians(trials: list[Trial]) -> Json:
    def of(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: median(row.get(key, 0) for row in rows) for key in keys}

    return {
        "spans": {span: of([trial.spans[span] for trial in trials]) for span in trials[0].spans},
        "engine_cpu_ms_a_pod": of([trial.engine_cpu_ms_a_pod for trial in trials]),
        "writes_a_pod": of([trial.writes_a_pod for trial in trials]),
    }


def _pairs(rounds: list[Round], peer: str) -> list[tuple[Trial, Trial]]:
    """None at all if Muster did not finish in some round, since the others would flatter it."""
    pairs = [(each[MUSTER.name], each[peer]) for each in rounds if {MUSTER.name, peer} <= set(each)]
    return [] if any(ours.shortfall for ours, _ in pairs) else pairs


def _judge(target: Target, pairs: list[tuple[Trial, Trial]]) -> Json:
    cut_short = any(theirs.shortfall for _, theirs in pairs)

    def ratio_of(ours: Trial, theirs: Trial, span: str) -> float | None:
        if target.peer is None and target.ours:
            return target.ours(ours)
        spans = theirs.shortfall.at_best if theirs.shortfall else theirs.spans
        # A very short run can take less CPU than one tick of the kernel's accounting.
        if not (divisor := spans.get(span, {}).get(target.figure)):
            return None
        return (target.ours(ours) if target.ours else ours.spans[span][target.figure]) / divisor

    def in_span(span: str) -> Json:
        ratios = [each for pair in pairs if (each := ratio_of(*pair, span)) is not None]
        if len(ratios) < len(pairs):
            return {"ratio": None, "met": None}
        met = target.is_met_by(median(ratios)) if span == target.span else None
        # Against a peer that was cut short the true ratio is higher, so this one shows no miss.
        return {"ratio": median(ratios), "met": None if cut_short and not met else met}

    return {
        "name": target.name,
        "peer": target.peer or target.figure,
        "goal": target.goal,
        "peer_unfinished": cut_short,
        "spans": {span: in_span(span) for span in pairs[0][0].spans},
    }


def by_row(summary: Json) -> dict[str, Json]:
    """The medians of finished trials, and apart from them those of the others."""
    partial = {f"{name}, unfinished": of for name, of in summary["partial"].items()}
    return {**summary["medians"], **partial}


def tables(workload: str, summary: Json, headings: Headings = _OF_BINDING) -> Iterator[Table]:
    medians = by_row(summary)
    for (span, title), titles in product(headings.spans.items(), headings.figures):
        rows = {name: of["spans"][span] for name, of in medians.items() if span in of["spans"]}
        if keys := [key for key in titles if any(key in row for row in rows.values())]:
            last = [titles[_WRITES]] if _WRITES in titles else []
            figures = table(
                f"{workload}, {title}: medians of {len(summary['rounds'])} rounds",
                *("Who", *(titles[key] for key in keys), *last),
            )
            for name, row in rows.items():
                writes = [f"{sum(medians[name]['writes_a_pod'].values()):.2f}" for _ in last]
                figures.add_row(name, *(figure(row.get(key)) for key in keys), *writes)
            yield figures

    if summary["unfinished"]:
        unfinished = table(f"{workload}: did not finish", "Who", "Round", "How far it got")
        for each in summary["unfinished"]:
            unfinished.add_row(each["who"], str(each["round"]), Text(each["outcome"]))
        yield unfinished

    for name, of in medians.items():
        if phases := of["engine_cpu_ms_a_pod"]:
            engine = table(f"{name}'s engine, CPU µs a {headings.unit}", *phases, "all phases")
            engine.add_row(*(f"{1000 * ms:.1f}" for ms in (*phases.values(), sum(phases.values()))))
            yield engine

    if summary["targets"]:
        spans = (headings.spans[span] for span in summary["targets"][0]["spans"])
        columns = ("Muster's", "Over that of", "Target", *spans)
        targets = table("Targets: medians of each round's ratio", *columns)
        for each in summary["targets"]:
            cells = (_verdict(each["peer_unfinished"], **span) for span in each["spans"].values())
            targets.add_row(each["name"], each["peer"], _goal(each["goal"]), *cells)
        yield targets


def _goal(goal: tuple[str, float] | None) -> str:
    if goal is None:
        return "none"
    relation, bound = goal
    return f"{relation} {bound:g}" if bound >= 0.25 else f"{relation} 1/{1 / bound:g}"


def _verdict(peer_unfinished: bool, ratio: float | None, met: bool | None) -> str:
    if not ratio:
        return "peer did not finish" if peer_unfinished else "too short to tell"
    number = f"{ratio:.2f}" if ratio >= 0.25 else f"1/{1 / ratio:,.1f}"
    return ("over " if peer_unfinished else "") + number + VERDICTS[met]
