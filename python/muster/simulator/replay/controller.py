"""Plays a trace's users and Kubernetes' Job controller, and records what became of each job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from muster.inputs import limits
from muster.objects import Object, Objects, manifests, pods
from muster.simulator.api_server import PodWatcher
from muster.simulator.clock import DAY_MS, SECOND_MS, START_MS
from muster.simulator.cluster import VirtualCluster
from muster.simulator.replay import job_manifests
from muster.simulator.replay.policy import Policy
from muster.simulator.replay.scenario import Scenario

_TIME_LIMIT = "TimeLimit"


class Fate(StrEnum):
    FINISHED = "finished"
    TIMED_OUT = "timedOut"
    UNFINISHED = "unfinished"
    NEVER_STARTED = "neverStarted"


@dataclass(slots=True)
class Stint:
    """One stay on the nodes, in seconds of the scenario."""

    start: float
    end: float
    """When the GPUs were free again, which is after any grace period."""
    kept: float
    """How much of it, from its start, was not lost to an eviction."""
    evicted_for: str = ""


@dataclass(slots=True)
class History:
    fate: Fate = Fate.NEVER_STARTED
    stints: list[Stint] = field(default_factory=list)
    end: float = 0
    """When it ended, or else when the replay did."""
    reason: tuple[str, str] | None = None
    """Why it still waited then, and the message."""


@dataclass(frozen=True)
class Outcome:
    histories: list[History]
    """One for each of the scenario's jobs."""
    warnings: dict[str, int]


@dataclass
class _Live:
    """A job from its submission to its end."""

    history: History
    owner: Object
    templates: Objects
    remaining_ms: int
    pods: dict[str, Object] = field(default_factory=dict)
    """By UID."""
    running: int = 0
    since: int | None = None
    """Set while all its pods run, which is the only time that it makes progress."""


def play(scenario: Scenario, policy: Policy, advance: Callable[[], None]) -> Outcome:
    """`advance` is called as each job ends."""
    queues = [manifests.queue(name, **spec) for name, spec in policy.queues.items()]
    cluster = VirtualCluster([*scenario.nodes, *queues], policy.settings)
    controller = cluster.api.watcher = _Controller(cluster, scenario, policy, advance)
    while not controller.is_done() and cluster.clock.now < controller.deadline:
        cluster.run(controller.deadline, controller.is_done)
    controller.give_up()
    return Outcome(controller.histories, dict(cluster.warnings))


class _Controller(PodWatcher):
    def __init__(
        self,
        cluster: VirtualCluster,
        scenario: Scenario,
        policy: Policy,
        advance: Callable[[], None],
    ) -> None:
        self.histories = [History() for _ in scenario.jobs]
        self._api, self._clock = cluster.api, cluster.clock
        self._scenario, self._policy, self._advance = scenario, policy, advance
        self._live: dict[str, _Live] = {}
        self._templates: dict[str, Object] = {}
        """By the UID of the pod that was made from each."""
        self._open = len(scenario.jobs)
        self._pods_made = 0
        self._checkpoint_ms = _ms(scenario.checkpoint_seconds or 0)
        # Jobs may wait for ever, or evict each other for ever. So a replay is over once no work has
        # been kept for long enough that any job could have waited for another and then run.
        self._patience_ms = DAY_MS + 2 * _ms(max(job.duration for job in scenario.jobs))
        self.deadline = START_MS + _ms(scenario.jobs[-1].submit) + self._patience_ms
        for index, job in enumerate(scenario.jobs):
            self._clock.at(START_MS + _ms(job.submit), partial(self._submit, index))

    def is_done(self) -> bool:
        return not self._open

    def started(self, pod: Object) -> None:
        job = self._live[_owner_name(pod)]
        job.running += 1
        if job.running == len(job.templates):
            job.since = self._clock.now
            stint = Stint(self._seconds(), self._seconds(), 0)
            job.history.stints.append(stint)
            job.history.fate = Fate.UNFINISHED
            self._clock.at(job.since + job.remaining_ms, partial(self._finish, job, stint))

    def evicted(self, pod: Object) -> None:
        job = self._live[_owner_name(pod)]
        job.running -= bool(pods.node_of(pod))
        if job.since is not None:
            ran, job.since = self._clock.now - job.since, None
            if kept := ran - ran % self._checkpoint_ms if self._checkpoint_ms else 0:
                job.remaining_ms -= kept
                job.history.stints[-1].kept = kept / SECOND_MS
                self._note_progress()

    def gone(self, pod: Object, cause: str) -> None:
        if (job := self._live.get(_owner_name(pod))) is None:
            return
        uid = pod["metadata"]["uid"]
        del job.pods[uid]
        template = self._templates.pop(uid)
        if job.history.stints and pods.node_of(pod):
            stint = job.history.stints[-1]
            stint.end = self._seconds()
            if cause == _TIME_LIMIT:
                stint.kept = stint.end - stint.start
            else:
                stint.evicted_for = cause
        if cause == _TIME_LIMIT:
            self._end(job, Fate.TIMED_OUT)
        else:
            # A Job with a pod failure policy replaces a pod only once it is gone.
            self._make_pod(job, template)

    def give_up(self) -> None:
        for job in self._live.values():
            job.history.end = self._seconds()
            reasons = filter(None, map(pods.waiting_reason, job.pods.values()))
            job.history.reason = next(reasons, None)
            if job.since is not None:
                job.history.stints[-1].end = self._seconds()

    def _submit(self, index: int) -> None:
        job, name = self._scenario.jobs[index], f"job-{index}"
        place = f"{self._scenario.files[0]}: with all that waits when job {job.name[:80]!r} comes"
        limits.PODS.check(len(self._templates) + job.pods, place)
        owner = self._api.create(job_manifests.owner(name))
        templates = job_manifests.members(job, owner, self._policy, self._scenario.priority_classes)
        live = self._live[name] = _Live(self.histories[index], owner, templates, _ms(job.duration))
        for template in templates:
            self._make_pod(live, template)

    def _make_pod(self, job: _Live, template: Object) -> None:
        self._pods_made += 1
        metadata = template["metadata"]
        name = f"{metadata['name']}-{self._pods_made}"
        pod = self._api.create(template | {"metadata": metadata | {"name": name}})
        job.pods[pod["metadata"]["uid"]] = pod
        self._templates[pod["metadata"]["uid"]] = template

    def _finish(self, job: _Live, stint: Stint) -> None:
        if job.since is not None and stint is job.history.stints[-1]:
            stint.end = self._seconds()
            stint.kept = stint.end - stint.start
            for pod in job.pods.values():
                self._api.succeed(pod)
            self._end(job, Fate.FINISHED)

    def _end(self, job: _Live, fate: Fate) -> None:
        job.history.fate, job.history.end = fate, self._seconds()
        for uid, pod in job.pods.items():
            self._api.delete(pod)
            del self._templates[uid]
        self._api.delete(job.owner)
        del self._live[job.owner["metadata"]["name"]]
        self._open -= 1
        self._note_progress()
        self._advance()

    def _note_progress(self) -> None:
        self.deadline = max(self.deadline, self._clock.now + self._patience_ms)

    def _seconds(self) -> float:
        return (self._clock.now - START_MS) / SECOND_MS


def _owner_name(pod: Object) -> str:
    return str(pod["metadata"]["ownerReferences"][0]["name"])


def _ms(seconds: float) -> int:
    return round(SECOND_MS * seconds)
