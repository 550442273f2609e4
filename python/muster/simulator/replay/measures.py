"""The figures of one run, from the histories of its jobs. docs/operations/simulator.md has each."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeAlias

from muster.objects import Object
from muster.simulator.replay.controller import Fate, History
from muster.simulator.replay.queue_tree import queue_name
from muster.simulator.traces.job import Job

HOUR = 3600
Interval: TypeAlias = tuple[float, float, float]
"""From, until, and GPUs."""


@dataclass(frozen=True)
class Record:
    job: Job
    history: History

    def held(self) -> Iterator[Interval]:
        return ((each.start, each.end, self.job.gpus) for each in self.history.stints)

    def kept(self) -> Iterator[Interval]:
        return ((each.start, each.start + each.kept, self.job.gpus) for each in self.history.stints)

    def waiting(self) -> Iterator[Interval]:
        """Nothing for a job that never started, which is counted apart and would drown the rest."""
        since = self.job.submit
        for stint in self.history.stints:
            yield since, stint.start, self.job.gpus
            since = stint.end
        if self.history.fate is Fate.UNFINISHED:
            yield since, self.history.end, self.job.gpus


def allocation(records: Sequence[Record], gpus: int, until: float) -> Object:
    def mean(intervals: Callable[[Record], Iterable[Interval]]) -> float:
        parts = (each for record in records for each in intervals(record))
        total = sum(size * max(min(end, until) - start, 0) for start, end, size in parts)
        return 100 * total / gpus / until if until else 0

    return {"meanPercent": mean(Record.held), "usefulPercent": mean(Record.kept)}


def timeline(records: Sequence[Record], gpus: int, step: float, steps: int) -> Object:
    """Means over each step."""
    held = _stepwise((each for record in records for each in record.held()), step, steps)
    waiting = _stepwise((each for record in records for each in record.waiting()), step, steps)
    return {
        "stepSeconds": step,
        "allocatedPercent": [round(100 * each / gpus, 2) for each in held],
        "waitingGpus": [round(each, 2) for each in waiting],
    }


def waits(records: Sequence[Record]) -> Object:
    def by(group: Callable[[Job], str], order: Callable[[Job], float | str]) -> Object:
        groups: defaultdict[str, list[Record]] = defaultdict(list)
        for record in sorted(records, key=lambda record: order(record.job)):
            groups[group(record.job)].append(record)
        return {name: _waits(members) for name, members in groups.items()}

    return {
        "all": _waits(records),
        "singleNode": _waits([each for each in records if not _is_multi_node(each.job)]),
        "multiNode": _waits([each for each in records if _is_multi_node(each.job)]),
        "bySize": by(_size_class, lambda job: job.gpus),
        "byQueue": by(lambda job: job.queue, lambda job: job.queue),
    }


def evictions(records: Sequence[Record]) -> Object:
    causes: Counter[str] = Counter()
    jobs, lost = 0, 0.0
    for record in records:
        stints = [each for each in record.history.stints if each.evicted_for]
        causes.update(each.evicted_for for each in stints)
        jobs += bool(stints)
        lost += record.job.gpus * sum(each.end - each.start - each.kept for each in stints)
    return {
        "count": causes.total(),
        "jobs": jobs,
        "gpuHoursLost": lost / HOUR,
        "byCause": dict(causes.most_common()),
    }


def fairness(records: Sequence[Record], dues: Mapping[str, float]) -> Object:
    groups: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[queue_name(record.job.queue)].append(record)
    queues = {
        members[0].job.queue: {"dueGpus": dues[name], **_service(members, dues[name])}
        for name, members in sorted(groups.items())
    }
    served = [
        each["servedPercent"] for each in queues.values() if each["servedPercent"] is not None
    ]
    squares = sum(each**2 for each in served)
    return {
        "leastServedPercent": min(served, default=None),
        "jainIndex": sum(served) ** 2 / len(served) / squares if squares else None,
        "byQueue": queues,
    }


def _service(records: Sequence[Record], due: float) -> Object:
    changes = [
        (moment, sign * size * is_held, sign * size)
        for record in records
        for is_held, intervals in ((True, record.held()), (False, record.waiting()))
        for start, end, size in intervals
        for moment, sign in ((start, 1), (end, -1))
    ]
    held = wanted = before = had = got = owed = 0.0
    for moment, more_held, more_wanted in sorted(changes):
        had += held * (moment - before)
        got += min(held, due) * (moment - before)
        owed += min(wanted, due) * (moment - before)
        held, wanted, before = held + more_held, wanted + more_wanted, moment
    return {"gpuHours": had / HOUR, "servedPercent": 100 * got / owed if owed else None}


def _waits(records: Sequence[Record]) -> Object:
    started = [record for record in records if record.history.stints]
    in_all = [sum(end - start for start, end, _ in record.waiting()) for record in started]
    first = [record.history.stints[0].start - record.job.submit for record in started]
    return {
        "jobs": len(records),
        "neverStarted": len(records) - len(started),
        **_spread(in_all),
        "toFirstStart": _spread(first),
    }


def _spread(seconds: Iterable[float]) -> Object:
    """The 99th percentile is by nearest rank, so it is a wait that some job had."""
    if not (ordered := sorted(max(0.0, round(each, 1)) for each in seconds)):
        return dict.fromkeys(("medianSeconds", "p99Seconds", "worstSeconds"))
    return {
        "medianSeconds": median(ordered),
        "p99Seconds": ordered[math.ceil(99 * len(ordered) / 100) - 1],
        "worstSeconds": ordered[-1],
    }


def _is_multi_node(job: Job) -> bool:
    return job.pods > 1


def _size_class(job: Job) -> str:
    if job.gpus < 1:
        return "a share" if job.gpus else "no GPU"
    most = 1 << (math.ceil(job.gpus) - 1).bit_length()
    return str(most) if most <= 2 else f"{most // 2 + 1}-{most}"


def _stepwise(intervals: Iterable[Interval], step: float, steps: int) -> list[float]:
    """A change counts in part for the step that it falls in, and in full from the next on."""
    changes = [0.0] * (steps + 2)
    for start, end, size in intervals:
        for moment, change in ((start, size), (end, -size)):
            index, passed = divmod(min(moment / step, steps), 1)
            changes[int(index)] += change * (1 - passed)
            changes[int(index) + 1] += change * passed
    return [max(0.0, level) for level in itertools.accumulate(changes[:steps])]
