"""Tells whether each eviction was needed, from what the API showed before and after it.

An outsider cannot know what Muster knew when it decided. So each test asks only what must have been
true at some time in the `LOOK_BACK_SECONDS` before the eviction.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain

from bench.faults.delays import Delays
from bench.users import SIZE, WORK
from muster.objects import Object, Objects, pods
from muster.objects.amounts import amounts, requested
from muster.objects.names import GPU, PREEMPTIBLE
from muster.sandbox.snapshot import Snapshot

LOOK_BACK_SECONDS = 30
"""Longer than any fault keeps a decision from being carried out."""
START_WITHIN_SECONDS = 90


class Level:
    """A figure through time."""

    def __init__(self) -> None:
        self._times = [-math.inf]
        self._values = [Fraction()]

    def add(self, at: float, amount: Fraction) -> None:
        self._times.append(at)
        self._values.append(self._values[-1] + amount)

    def peak(self, since: float, until: float) -> Fraction:
        first, end = bisect_right(self._times, since) - 1, bisect_right(self._times, until)
        return max(self._values[first:end])


@dataclass
class Eviction:
    """The pods that one work lost at one time."""

    work: str
    at: float
    was_partial: bool
    pods: Objects = field(default_factory=list)


@dataclass
class History:
    cluster: Snapshot
    evictions: list[Eviction] = field(default_factory=list)
    records: defaultdict[str, list[tuple[float, Object]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """When each EvictionRecord came, and its spec, by its victims' UIDs."""
    samples: dict[str, Object] = field(default_factory=dict)
    """One pod of each work, by the name of the work and of every one of its pods."""
    starts: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """When each work had all its pods bound."""
    nodes: defaultdict[str, Level] = field(default_factory=lambda: defaultdict(Level))
    queues: defaultdict[str, Level] = field(default_factory=lambda: defaultdict(Level))
    """These two count GPUs in use: on a node, whoever put them there, and in a leaf queue."""
    held: defaultdict[tuple[str, str], Level] = field(default_factory=lambda: defaultdict(Level))
    """By node and work, the GPUs of waiting pods that are nominated there."""
    intrusions: list[float] = field(default_factory=list)
    """When another scheduler took GPUs. It does not see held room, and so can spoil a plan."""
    delays: Delays = field(default_factory=Delays)

    def records_of(self, eviction: Eviction) -> Objects:
        return [spec for _, spec in self._dated_records(eviction)]

    def _dated_records(self, eviction: Eviction) -> list[tuple[float, Object]]:
        """A Job that is evicted before its pods have come is recorded under names like theirs."""
        own = [each for pod in eviction.pods for each in self.records[pod["metadata"]["uid"]]]
        since = eviction.at - LOOK_BACK_SECONDS
        return own or [it for it in self.records[eviction.work] if since < it[0] < eviction.at]

    def note_record(self, spec: Object, at: float) -> None:
        for victim in spec["pods"]:
            self.records[victim["uid"]].append((at, spec))
            if victim["name"] not in self.samples:
                self.records[victim["name"].rpartition("-")[0]].append((at, spec))

    def claimant_in(self, record: Object) -> Object | None:
        """It is named as in `pod-1-0`, `gang-2` or `Job/job-3 (suspended)`."""
        name = record.get("claimant", {}).get("name", "")
        return self.samples.get(name.rpartition("/")[2].partition(" ")[0])

    def start_after(self, eviction: Eviction, claimant: Object) -> float | None:
        """Room may open elsewhere while the eviction's writes are on their way."""
        starts = self.starts[pods.labels(claimant)[WORK]]
        recorded = (at for at, _ in self._dated_records(eviction))
        decided = min(max(recorded, default=math.inf), eviction.at)
        after = (at for at in starts if decided <= at <= eviction.at + START_WITHIN_SECONDS)
        before = (at for at in reversed(starts) if at < eviction.at)
        excused = (at for at in chain(after, before) if self.delays.excuse(at, eviction.at))
        return next(excused, None)

    def held_for_others(self, node: str, claimant: Object, at: float) -> Fraction:
        own = pods.labels(claimant)[WORK]
        levels = (it for (place, work), it in self.held.items() if place == node and work != own)
        return sum((level.peak(at, at) for level in levels), Fraction())

    def may_be_of_two_plans(self, one: Eviction, other: Eviction) -> bool:
        """Another scheduler took GPUs after the first was decided, and before the second."""
        first, second = sorted((one.at, other.at))
        return any(at < second and self.delays.excuse(at, first) for at in self.intrusions)


def needless(history: History) -> Iterator[tuple[Eviction, str]]:
    """A leader may record an eviction and die, so a pod can have several records. One must hold."""
    by_start: defaultdict[tuple[str, float | None], list[Eviction]] = defaultdict(list)
    for eviction in history.evictions:
        if (records := history.records_of(eviction)) and (by := history.claimant_in(records[-1])):
            by_start[pods.labels(by)[WORK], history.start_after(eviction, by)].append(eviction)

    def objection(eviction: Eviction, record: Object) -> str | None:
        if record["cause"] == "GangBroken":
            return None if eviction.was_partial else "its gang was not partial"
        if "claimant" not in record:
            return f"nothing here is a cause for {record['cause']}"
        claimant = history.claimant_in(record)
        if not claimant or not (start := history.start_after(eviction, claimant)):
            return f"{record['claimant']['name']} did not start after that"
        work = pods.labels(claimant)[WORK]
        others = [each for each in by_start[work, start] if each is not eviction]
        if _had_room(history, claimant, start, eviction, others):
            return f"{work} had room without it"
        return _protection(history, eviction, claimant, record["cause"])

    for eviction in history.evictions:
        objections = [objection(eviction, record) for record in history.records_of(eviction)]
        if all(objections):
            yield eviction, next(filter(None, objections), "no EvictionRecord says why")


def _protection(history: History, eviction: Eviction, claimant: Object, cause: str) -> str | None:
    cluster, victim = history.cluster, eviction.pods[0]
    queue = cluster.queue_of(victim)
    if pods.labels(victim).get(PREEMPTIBLE) == "false":
        return "it is not preemptible"
    if queue == cluster.queue_of(claimant):
        lead = claimant["spec"]["priority"] - victim["spec"]["priority"]
        return None if lead > 0 or (lead == 0 and cause == "Moved") else "its priority is no lower"
    guarantee = amounts(cluster.queues[queue]["spec"].get("guarantee")).get(GPU, 0)
    used = history.queues[queue].peak(eviction.at - LOOK_BACK_SECONDS, eviction.at)
    return f"queue {queue} was within its guarantee" if used <= guarantee else None


def _had_room(
    history: History, claimant: Object, start: float, eviction: Eviction, others: list[Eviction]
) -> bool:
    """In the GPUs that the plan's other victims left, and those that lay idle all the while."""
    cluster, size = history.cluster, int(pods.annotations(claimant)[SIZE])
    since = min(each.at for each in (eviction, *others)) - LOOK_BACK_SECONDS
    until = max(start, eviction.at)
    each_needs = requested(claimant).get(GPU, 1)
    fellows = (each for each in others if not history.may_be_of_two_plans(eviction, each))
    queue, gone = cluster.queue_of(claimant), [pod for each in fellows for pod in each.pods]
    lineage = cluster.lineage(queue)
    room = Counter[str]()
    if set(lineage).isdisjoint(cluster.lineage(cluster.queue_of(eviction.pods[0]))) or not (
        others or any("limit" in cluster.queues[name]["spec"] for name in lineage)
    ):
        for name, node in cluster.nodes.items():
            gpus = amounts(node["status"]["allocatable"])[GPU]
            held = history.held_for_others(name, claimant, eviction.at)
            room[name] = max(int(gpus - history.nodes[name].peak(since, until) - held), 0)
    else:
        # It may have gone for the quota that it shared with the claimant, and not for its node.
        gone = [pod for pod in gone if cluster.queue_of(pod) == queue]
    for pod in gone:
        room[pods.node_of(pod)] += int(requested(pod).get(GPU, 0))
    return sum(free // each_needs for free in room.values()) >= size
