"""Puts a trace, a cluster and the policies to compare together, and notes all that it assumes."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

from muster.config import Settings, read_settings
from muster.inputs import InputError, limits
from muster.objects import Object, Objects, manifests
from muster.objects.names import GPU
from muster.simulator.api_server import GRACE_SECONDS
from muster.simulator.packing import gpus_on
from muster.simulator.replay import queue_tree
from muster.simulator.replay.declared import Declared, read_manifests
from muster.simulator.replay.policy import MUSTER, Policy
from muster.simulator.replay.time_limits import NONE, with_time_limits
from muster.simulator.sheet import span
from muster.simulator.traces.files import read_trace
from muster.simulator.traces.job import DateOrder, Job, Part, Reading
from muster.terminal import some

_GPUS_A_NODE = 8
_CPU_ONLY = "asked for no GPU, and the nodes' CPUs are not known"


@dataclass(frozen=True)
class Options:
    """As the command's options of the same names."""

    files: Sequence[Path]
    manifests: Sequence[Path] = ()
    nodes: int | None = None
    load: float | None = None
    gpus_per_node: int | None = None
    guarantees: Mapping[str, float] = field(default_factory=dict)
    guarantee_by_demand: bool = False
    config: Path | None = None
    changes: Sequence[str] = ()
    compare: Sequence[str] = ()
    time_limits: str = NONE
    checkpoint_seconds: float | None = None
    date_order: DateOrder | None = None
    queue_column: str | None = None


@dataclass(frozen=True)
class Scenario:
    files: Sequence[Path]
    jobs: Sequence[Job]
    """In order of submission, the first at time 0. A part has one pod for each of its nodes."""
    nodes: Objects
    priority_classes: Mapping[str, Object]
    checkpoint_seconds: float | None
    policies: Sequence[Policy]
    """The first is the one that the others are compared with."""
    left_out: Mapping[str, int]
    assumptions: Sequence[str]

    @property
    def gpus(self) -> int:
        return gpus_on(self.nodes)


def prepare(options: Options) -> Scenario:
    declared = read_manifests(options.manifests)
    classes = frozenset(declared.priority_classes)
    trace = read_trace(options.files, Reading(options.date_order, options.queue_column, classes))
    jobs = trace.jobs
    if not declared.nodes:
        jobs = [_gpus_only(job) for job in jobs if job.gpus]
        trace.left_out[_CPU_ONLY] = len(trace.jobs) - len(jobs)
    jobs, about_limits = with_time_limits(jobs, options.time_limits)

    nodes = _nodes(options, declared, jobs)
    pod_gpus = options.gpus_per_node or max(gpus_on([node]) for node in nodes)
    tenants = list(dict.fromkeys(job.queue for job in jobs))
    spellings = {queue_tree.queue_name(tenant): tenant for tenant in reversed(tenants)}
    jobs = [
        replace(
            job,
            queue=spellings[queue_tree.queue_name(job.queue)],
            submit=job.submit - jobs[0].submit,
            parts=_cut(job.parts, pod_gpus),
        )
        for job in jobs
    ]
    limits.PODS.check(_most_pods(jobs), _named(options))
    policies = _policies(options, declared, jobs, gpus_on(nodes))
    return Scenario(
        options.files,
        jobs,
        nodes,
        declared.priority_classes,
        options.checkpoint_seconds,
        policies,
        dict(+trace.left_out),
        [
            about_limits,
            *trace.assumptions,
            *_assumptions(options, declared, pod_gpus, policies),
            *queue_tree.oddities(policies[0].queues, tenants, nodes),
        ],
    )


def mean_demand(jobs: Sequence[Job]) -> float | None:
    """The GPUs in use from the first submission to the last, if no job had to wait."""
    first, last = jobs[0].submit, jobs[-1].submit
    work = sum(job.gpus * min(job.duration, last - job.submit) for job in jobs)
    return work / (last - first) if last > first else None


def _most_pods(jobs: Sequence[Job]) -> int:
    """At one time, if no job had to wait."""
    changes = sorted(
        (moment, sign * job.pods)
        for job in jobs
        for moment, sign in ((job.submit, 1), (job.submit + job.duration, -1))
    )
    return max(accumulate(change for _, change in changes))


def _named(options: Options) -> str:
    return ", ".join(map(str, (*options.files, *options.manifests)))


def _gpus_only(job: Job) -> Job:
    parts = (part for part in job.parts if part.gpus)
    return replace(job, parts=tuple(Part(p.gpus, min(p.nodes, math.ceil(p.gpus))) for p in parts))


def _cut(parts: Sequence[Part], pod_gpus: int) -> tuple[Part, ...]:
    return tuple(replace(p, nodes=max(p.nodes, math.ceil(p.gpus / pod_gpus))) for p in parts)


def _nodes(options: Options, declared: Declared, jobs: Sequence[Job]) -> Objects:
    if sum(map(bool, (declared.nodes, options.nodes, options.load))) != 1:
        raise InputError(
            "describe the cluster in one way: --nodes COUNT, --load 0.9, or -f with Node manifests"
        )
    if nodes := list(declared.nodes.values()):
        if not gpus_on(nodes):
            raise InputError(f"no Node has {GPU} in its status.allocatable")
        return nodes
    each, count = options.gpus_per_node or _GPUS_A_NODE, options.nodes or 0
    if options.load:
        if (demand := mean_demand(jobs)) is None:
            raise InputError("--load: all jobs are submitted at once; give --nodes instead")
        largest = max(sum(part.nodes for part in _cut(job.parts, each)) for job in jobs)
        count = max(round(demand / options.load / each), largest)
    place = f"--load {options.load:g} takes" if options.load else "--nodes gives"
    limits.NODES.check(count, f"{place} {count:,} nodes")
    limits.GPUS.check(count * each, f"{place} {count:,} nodes of {each} GPUs")
    slots = max(110, 2 * each)
    return [manifests.node(f"node-{index:05}", each, pods=slots) for index in range(count)]


def _policies(options: Options, declared: Declared, jobs: Sequence[Job], gpus: int) -> list[Policy]:
    work: Counter[str] = Counter()
    for job in jobs:
        work[queue_tree.queue_name(job.queue)] += round(1000 * job.gpus * job.duration)
    guarantees: dict[str, float] = {}
    if options.guarantee_by_demand:
        guarantees = {name: gpus * each // (work.total() or 1) for name, each in work.items()}
    queues = queue_tree.complete(declared.queues, work, {**guarantees, **options.guarantees})
    limits.QUEUES.check(len(queues), _named(options))
    settings = read_settings(options.config) if options.config else declared.settings or Settings()
    first = Policy(MUSTER, settings, queues).changed(options.changes)
    policies = [first, *map(first.rival, dict.fromkeys(options.compare))]
    for name, count in Counter(policy.name for policy in policies).items():
        if count > 1:
            raise InputError(f"--compare: two runs are named {name}; rename one")
    for policy in policies:
        queue_tree.check_tree(policy.queues, work)
    return policies


def _assumptions(
    options: Options, declared: Declared, pod_gpus: int, policies: Sequence[Policy]
) -> Iterator[str]:
    if declared.nodes:
        yield "Every node is ready and takes any job: taints and cordons are not applied."
    else:
        yield "The nodes are alike, and only GPUs limit fit."
    if options.load:
        yield f"The cluster is sized for a load of {options.load:.0%}, and to hold the largest job."
    yield f"A job is one gang, cut evenly into pods of at most {pod_gpus} GPUs."
    yield "Starting takes no time, and where a job runs does not change how long it does."
    lost = "all its progress"
    if options.checkpoint_seconds:
        lost = (
            f"its progress since its last checkpoint, made every {span(options.checkpoint_seconds)}"
        )
    yield f"An evicted job keeps its GPUs for {GRACE_SECONDS}s, loses {lost}, and is queued anew."
    if options.guarantee_by_demand:
        yield (
            "Each queue is guaranteed the part of the cluster that it has of all GPU-hours, "
            "which is knowledge of the future."
        )
    elif bare := [name for name, spec in policies[0].queues.items() if "guarantee" not in spec]:
        yield f"Queues with no guarantee: {some(bare)}."
    if options.changes:
        yield f"Changed settings: {', '.join(options.changes)}."
    for each in policies:
        if each.wish not in ("", each.name):
            yield f"{each.name} is {MUSTER} with {each.wish}."
    if baselines := [each.name for each in policies if each.is_baseline]:
        yield (
            f"Under {' and '.join(baselines)}, all jobs share one queue and one priority, with no "
            "holds and no evictions for other work."
        )
    if declared.ignored:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in declared.ignored.items())
        yield f"Not read from the manifests: {kinds}."
    yield from declared.remarks
