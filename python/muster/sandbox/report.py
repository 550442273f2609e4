"""Shows who got what in a demo, and why the rest wait."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from rich.table import Table
from rich.text import Text

from muster.objects import Object, pods
from muster.objects.amounts import amounts, in_words, quantity, requested
from muster.objects.names import GPU, GROUP, SHARE_FRACTION, SHARE_MEMORY
from muster.sandbox.snapshot import Snapshot
from muster.terminal import plain, table


@dataclass(frozen=True)
class Summary:
    nodes: int
    gpus: float
    gpus_allocated: float
    shared_cards: int
    submitted: dict[str, int]
    """Pods, by the kind of their request. So is `bound`."""
    bound: dict[str, int]
    waiting: dict[str, int]
    """Pods, by reason."""
    evicted: dict[str, int]
    """Pods, by cause. They are gone, and in none of the other counts."""

    @classmethod
    def of(cls, cluster: Snapshot) -> Self:
        submitted = cluster.workload_pods()
        bound = list(filter(pods.takes_room, submitted))
        reasons = filter(None, map(pods.waiting_reason, submitted))
        return cls(
            nodes=len(cluster.nodes),
            gpus=float(sum(map(_cards_of, cluster.nodes.values()))),
            gpus_allocated=float(sum(cluster.charge(pod)[GPU] for pod in bound)),
            shared_cards=len({card for pod in bound for card in pods.shared_cards(pod)}),
            submitted=dict(Counter(map(_request_kind, submitted))),
            bound=dict(Counter(map(_request_kind, bound))),
            waiting=dict(Counter(reason for reason, _ in reasons)),
            evicted=dict(Counter(record["cause"] for _, record in cluster.victims())),
        )


def totals(summary: Summary) -> Text:
    used = f" ({summary.gpus_allocated / summary.gpus:.1%})" if summary.gpus else ""
    evicted = f" Evicted: {sum(summary.evicted.values()):,} more." if summary.evicted else ""
    return plain(
        f"{sum(summary.bound.values()):,} of {sum(summary.submitted.values()):,} pods run on "
        f"{summary.nodes:,} nodes, with {summary.gpus_allocated:,.2f} of {summary.gpus:,.0f} GPUs"
        f"{used}. Shared cards: {summary.shared_cards:,}.{evicted}"
    )


def in_summary(cluster: Snapshot) -> Iterator[Table]:
    """Tables whose length does not grow with the cluster."""
    summary = Summary.of(cluster)
    rows = []
    for kind, count in sorted(summary.submitted.items()):
        bound = summary.bound.get(kind, 0)
        rows.append((kind, f"{count:,}", f"{bound:,}", f"{count - bound:,}"))
    yield _table("Pods", ("Asking for", "Submitted", "Running", "Waiting"), rows)

    examples: dict[str, tuple[str, str]] = {}
    for pod in cluster.workload_pods():
        if why := pods.waiting_reason(pod):
            examples.setdefault(why[0], (pod["metadata"]["name"], why[1]))
    if examples:
        waits = [(why, f"{count:,}", *examples[why]) for why, count in summary.waiting.items()]
        yield _table("Why the rest wait", ("Reason", "Pods", "Such as", "Message"), waits)


def in_full(cluster: Snapshot) -> Iterator[Table]:
    jobs: defaultdict[tuple[str, str], list[Object]] = defaultdict(list)
    for pod in cluster.workload_pods():
        name = pods.labels(pod).get(GROUP) or _stem(pod["metadata"]["name"])
        jobs[cluster.queue_of(pod), name].append(pod)
    evicted = Counter(
        (
            victim["queue"],
            victim["gang"] or _stem(victim["name"]),
            record["cause"],
            record["message"],
        )
        for victim, record in cluster.victims()
    )
    running, waiting = [], []
    for (queue, name), members in sorted(jobs.items()):
        size = len(members) + sum(n for key, n in evicted.items() if key[:2] == (queue, name))
        places = [pods.node_of(pod) for pod in members if pods.node_of(pod)]
        count, where = f"{len(places)} of {size}", " ".join(sorted(set(places)))
        running.append((queue, name, _request(members[0], size), count, where))
        if reasons := list(filter(None, map(pods.waiting_reason, members))):
            reason, message = reasons[0]
            waiting.append((name, len(reasons), reason, message))
    yield _table("Who got what", ("Queue", "Job", "Asks for", "Running", "Nodes"), running)
    yield _table(
        "Queues, in GPUs",
        ("Queue", "Guarantee", "Limit", "Requested", "Fair share", "Allocated"),
        list(_queue_rows(cluster, None, 0)),
    )
    yield _table(
        "Cards (█ taken whole, ▒ shared, · free)",
        ("Node", "Cards", "Use of the shared cards"),
        [_node_row(cluster, name) for name in cluster.nodes],
    )
    yield _table("Why the rest wait", ("Job", "Pods", "Reason", "Message"), waiting)
    if evicted:
        rows = [(name, count, cause, why) for (_, name, cause, why), count in evicted.items()]
        yield _table("Who made room", ("Job", "Pods", "Cause", "Message"), rows)


def _stem(name: str) -> str:
    return re.sub(r"-\d+$", "", name)


def _queue_rows(cluster: Snapshot, parent: str | None, depth: int) -> Iterator[tuple[str, ...]]:
    for name, queue in cluster.queues.items():
        spec, status = queue.get("spec", {}), queue.get("status", {})
        if spec.get("parent") == parent:
            fields = [spec.get("guarantee"), spec.get("limit")]
            fields += [status.get(key) for key in ("requested", "fairShare", "allocated")]
            gpus = [in_words(quantity(f[GPU])) if f and GPU in f else "-" for f in fields]
            yield ("  " * depth + name, *gpus)
            yield from _queue_rows(cluster, name, depth + 1)


def _node_row(cluster: Snapshot, node: str) -> tuple[str, str, str]:
    whole = 0
    shared: defaultdict[str, Fraction] = defaultdict(Fraction)
    for pod in cluster.workload_pods():
        if pods.takes_room(pod) and pods.node_of(pod) == node:
            whole += int(requested(pod).get(GPU, 0))
            for card in pods.shared_cards(pod):
                shared[card] += cluster.share_of(pod)
    free = _cards_of(cluster.nodes[node]) - whole - len(shared)
    picture = " ".join("█" * whole + "▒" * len(shared) + "·" * free)
    return node, picture, " ".join(f"{float(use):.0%}" for use in sorted(shared.values()))


def _request(member: Object, size: int) -> str:
    notes = pods.annotations(member)
    each = notes.get(SHARE_MEMORY) or notes.get(SHARE_FRACTION)
    cards = requested(member).get(GPU, 0)
    gang = "gang of " if GROUP in pods.labels(member) else ""
    return f"{gang}{size} x {each or cards} GPU"


def _request_kind(pod: Object) -> str:
    if pods.is_sharer(pod):
        return "a share of a card"
    return "whole cards" if GPU in requested(pod) else "no GPU"


def _cards_of(node: Object) -> int:
    return int(amounts(node["status"]["allocatable"]).get(GPU, 0))


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    made = table(title, *columns, rows=rows)
    for name, column in zip(columns, made.columns, strict=True):
        column.no_wrap = name in ("Reason", "Cause", "Job")
    return made
