"""Judges Muster by what the API shows, and by nothing else.

One watch gives every change of every pod in the order in which it was stored. So each bind is
judged against the very state that it landed on, also if that has healed a moment later.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import Enum
from fractions import Fraction
from typing import NamedTuple, Self

from bench.faults.delays import Delays
from bench.faults.evictions import Eviction, History, needless
from bench.following import Change, Follower
from bench.users import SIZE, WORK
from muster.objects import Object, pods
from muster.objects.amounts import allocated, requested
from muster.objects.names import GPU
from muster.sandbox import admission, audit
from muster.sandbox.api import Api
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.snapshot import Snapshot

PARTIAL_SECONDS = 90
"""Time for the longest fault, a new leader, and the timeout of a broken gang."""


class Breach(Enum):
    NODE = "overfilled nodes"
    CARD = "overfilled or unheld cards"
    LIMIT = "exceeded limits"
    GANG = "gangs left partial"
    EVICTION = "needless evictions"
    STALE_WRITE = "writes after the lease had lapsed"
    KUBELET = "other faults that the kubelet met"


class Finding(NamedTuple):
    at: float
    breach: Breach
    text: str


@dataclass
class _Gang:
    """A lone pod is a gang of one."""

    size: int
    live: set[str] = field(default_factory=set)
    """The UIDs of the members that are bound and not leaving."""
    is_over: bool = False
    """A member has succeeded, so what becomes of the others is their user's doing."""
    partial_since: float | None = None
    eviction: Eviction | None = None
    evicted_from: frozenset[str] = frozenset()
    """The members that were live when that began."""


class Checker:
    """Watches while it is entered. Nodes and queues must not change meanwhile.

    Times are those of `time.time`, as in Muster's logs.
    """

    def __init__(self, api: Api) -> None:
        self.binds: list[float] = []
        self.takeovers: list[float] = []
        """When the Lease got a new holder."""
        self.partial_spells: list[float] = []
        self.counts: Counter[str] = Counter()
        self.journal: list[tuple[float, str]] = []
        """What became of each pod, for whoever has a finding to explain."""
        self.overfillers: set[str] = set()
        """The titles of the pods that did not fit their node, in a race or not."""
        self.delays = Delays()
        self._cluster = replace(Snapshot.read(api), pods={})
        self._history = History(self._cluster, delays=self.delays)
        self._findings: list[Finding] = []
        self._gangs: dict[str, _Gang] = {}
        self._residents: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        """By node and UID, the pods that take room."""
        self._created_at: dict[str, float] = {}
        self._strangers_came_at: dict[str, float] = {}
        self._lock = threading.Lock()
        own_lease = f"metadata.namespace={NAMESPACE},metadata.name=muster"
        self._followers = (
            Follower(api, "Pod", self._take_pods),
            Follower(api, "EvictionRecord", self._take_records),
            Follower(api, "Lease", self._take_lease, fieldSelector=own_lease),
        )

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for follower in self._followers:
                stack.enter_context(follower)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raise if the checker itself has broken."""
        for follower in self._followers:
            follower.check()

    @property
    def gaps(self) -> int:
        """How often its watch of pods expired, so that it saw only the sum of some changes."""
        return self._followers[0].lists - 1

    def partial_gangs(self) -> dict[str, float]:
        """Since when each has had some of its members, and not all."""
        with self._lock:
            gangs = self._gangs.items()
            return {name: gang.partial_since for name, gang in gangs if gang.partial_since}

    def bind_after_takeover(self, since: float) -> float | None:
        """When a replica that took the Lease after `since` first bound a pod."""
        takeover = next((at for at in self.takeovers if at > since), None)
        return takeover and next((at for at in self.binds if at > takeover), None)

    def evictions(self) -> Counter[str]:
        """Works, not pods, by their recorded cause."""
        with self._lock:
            records = map(self._history.records_of, self._history.evictions)
            return Counter(each[-1]["cause"] if each else "unrecorded" for each in records)

    def findings(self) -> list[Finding]:
        """For when all work has had its chance to start."""
        found, now = list(self._findings), time.time()
        for name, since in self.partial_gangs().items():
            found += _judge_spell(name, since, now)
        with self._lock:
            for eviction, why in needless(self._history):
                text = f"{eviction.work} was evicted, but {why}"
                found.append(Finding(eviction.at, Breach.EVICTION, text))
        return sorted(found, key=lambda finding: finding.at)

    def _take_lease(self, changes: list[Change]) -> None:
        for change in changes:
            before, after = (each and each["spec"].get("holderIdentity") for each in change)
            if after and after != before:
                self.takeovers.append(time.time())
                self.journal.append((time.time(), f"{after} holds the lease"))

    def _take_records(self, changes: list[Change]) -> None:
        with self._lock:
            for spec in (after["spec"] for before, after in changes if after and not before):
                self._history.note_record(spec, time.time())
                for victim in spec["pods"]:
                    self.journal.append((time.time(), f"{victim['name']}: {spec['message']}"))

    def _take_pods(self, changes: list[Change]) -> None:
        now = time.time()
        with self._lock:
            for before, after in changes:
                self._book(before, after, now)
                self._book_nomination(before, -1, now)
                self._book_nomination(after, 1, now)
                self._follow_gang(before, after, now)
                if (state := _in_words(after)) != _in_words(before) and (pod := after or before):
                    self.journal.append((now, f"{pod['metadata']['name']} {state}"))
            for before, after in changes:
                if after and pods.node_of(after) and not (before and pods.node_of(before)):
                    self._judge_arrival(after, now)
                elif before and pods.is_holder(before) and not _takes_room(after):
                    self._judge_cards(pods.node_of(before), now)

    def _book(self, before: Object | None, after: Object | None, now: float) -> None:
        pod, history = after or before, self._history
        assert pod
        uid, node = pod["metadata"]["uid"], pods.node_of(pod)
        self._created_at.setdefault(uid, now)
        self._residents[node].pop(uid, None)
        if _takes_room(after):
            self._residents[node][uid] = pod
        if not (sign := _takes_room(after) - _takes_room(before)):
            return
        gpus = sign * allocated(pod).get(GPU, Fraction())
        history.nodes[node].add(now, gpus)
        if pods.is_for_muster(pod):
            history.queues[self._cluster.queue_of(pod)].add(
                now, sign * self._cluster.charge(pod)[GPU]
            )
        elif not pods.is_holder(pod):
            self._strangers_came_at.setdefault(uid, now)
            if gpus > 0:
                history.intrusions.append(now)

    def _book_nomination(self, pod: Object | None, sign: int, now: float) -> None:
        if pod and not pods.node_of(pod) and (node := pod["status"].get("nominatedNodeName")):
            held = self._history.held[node, pods.labels(pod).get(WORK, "")]
            held.add(now, sign * Fraction(requested(pod).get(GPU, 1)))

    def _judge_arrival(self, pod: Object, now: float) -> None:
        node, is_own = pods.node_of(pod), pods.is_for_muster(pod) or pods.is_holder(pod)
        residents = self._residents[node].values()
        if not self._fits(pod, residents):
            self.overfillers.add(pods.title(pod))
            known = [each for each in residents if not self._may_have_missed(each, pod, now)]
            if is_own and not self._fits(pod, known):
                self._note(Breach.NODE, audit.overfilled_nodes(self._view(known)), now)
            else:
                self.counts["races with another scheduler"] += 1
        if not is_own:
            self.counts["binds by another scheduler"] += 1
        elif pods.is_holder(pod):
            self.counts["holders"] += 1
        else:
            self.binds.append(now)
            self._judge_cards(node, now)
            self._judge_limits(pod, now)

    def _fits(self, newcomer: Object, residents: Iterable[Object]) -> bool:
        node, uid = self._cluster.nodes[pods.node_of(newcomer)], newcomer["metadata"]["uid"]
        used = [allocated(each) for each in residents if each["metadata"]["uid"] != uid]
        return not admission.shortage(requested(newcomer), node, used)

    def _may_have_missed(self, resident: Object, newcomer: Object, now: float) -> bool:
        """Muster has one watch of pods too, so it knows of every bind before a pod's creation."""
        came_at = self._strangers_came_at.get(resident["metadata"]["uid"])
        if came_at is None or not self.delays.excuse(came_at, now):
            return False
        # A holder is decided on before it is created.
        return pods.is_holder(newcomer) or self._created_at[newcomer["metadata"]["uid"]] <= came_at

    def _judge_cards(self, node: str, now: float) -> None:
        view = self._view(self._residents[node].values())
        self._note(Breach.CARD, [*audit.overfilled_cards(view), *audit.unheld_cards(view)], now)

    def _judge_limits(self, newcomer: Object, now: float) -> None:
        def top(pod: Object) -> list[str]:
            return self._cluster.lineage(self._cluster.queue_of(pod))[-1:]

        everyone = (pod for each in self._residents.values() for pod in each.values())
        family = (pod for pod in everyone if top(pod) == top(newcomer))
        self._note(Breach.LIMIT, audit.exceeded_limits(self._view(family)), now)

    def _follow_gang(self, before: Object | None, after: Object | None, now: float) -> None:
        pod = after or before
        if not pod or not (name := pods.labels(pod).get(WORK)):
            return
        uid, history = pod["metadata"]["uid"], self._history
        history.samples[pod["metadata"]["name"]] = history.samples.setdefault(name, pod)
        gang = self._gangs.setdefault(name, _Gang(int(pods.annotations(pod)[SIZE])))
        gang.is_over |= pod["status"]["phase"] == "Succeeded"
        is_leaving = after is None or pods.is_terminating(after)
        if _takes_room(after) and not is_leaving:
            if uid not in gang.live and len(gang.live) + 1 == gang.size:
                history.starts[name].append(now)
            gang.live.add(uid)
        elif uid in gang.live:
            # A Job's controller takes back a pod that it has made twice.
            if is_leaving and not gang.is_over and len(gang.live) <= gang.size:
                self._note_victim(name, gang, pod, now)
            gang.live.remove(uid)

        if 0 < len(gang.live) < gang.size and not gang.is_over:
            gang.partial_since = gang.partial_since or now
        elif gang.partial_since:
            self.partial_spells.append(now - gang.partial_since)
            self._findings += _judge_spell(name, gang.partial_since, now)
            gang.partial_since = None

    def _note_victim(self, name: str, gang: _Gang, pod: Object, now: float) -> None:
        if not gang.eviction or pod["metadata"]["uid"] not in gang.evicted_from:
            gang.eviction = Eviction(name, now, was_partial=bool(gang.partial_since))
            gang.evicted_from = frozenset(gang.live)
            self._history.evictions.append(gang.eviction)
        gang.eviction.pods.append(pod)

    def _view(self, some: Iterable[Object]) -> Snapshot:
        return replace(self._cluster, pods={pods.title(pod): pod for pod in some})

    def _note(self, breach: Breach, texts: Iterable[str], now: float) -> None:
        """What goes on being wrong is noted once."""
        known = {finding.text for finding in self._findings}
        self._findings += (Finding(now, breach, text) for text in texts if text not in known)


def _judge_spell(gang: str, since: float, until: float) -> Iterator[Finding]:
    if until - since > PARTIAL_SECONDS:
        yield Finding(since, Breach.GANG, f"gang {gang} was partial for {until - since:.0f} s")


def _takes_room(pod: Object | None) -> bool:
    return pod is not None and pods.takes_room(pod)


def _in_words(pod: Object | None) -> str:
    if pod is None:
        return "is gone"
    reason, _ = pods.waiting_reason(pod) or ("", "")
    words = [
        pod["status"]["phase"],
        pod["status"].get("reason") or reason,
        pods.node_of(pod) or pod["status"].get("nominatedNodeName"),
        pods.condition(pod, "DisruptionTarget") and "marked",
        pods.is_terminating(pod) and "terminating",
    ]
    return " ".join(map(str, filter(None, words)))
