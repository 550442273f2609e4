"""Plays a cluster's users: submits work, replaces its lost pods, and ends it when it has run."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self, TypeAlias

from bench.following import Change, Follower
from muster.objects import Object, Objects, manifests, pods
from muster.objects.names import QUEUE
from muster.sandbox import pod_status
from muster.sandbox.api import STRATEGIC_PATCH, Api, ApiError
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelet import Kubelet

WORK = "example.com/work"
"""The label with which every pod names its work."""
SIZE = "example.com/size"
"""The annotation with which it says how many pods that work needs at once."""

_TURN_SECONDS = 0.1
_CLEAN_UP_AFTER_SECONDS = 0.5
_AT_ONCE = 4
_JOB_BACK_OFF_SECONDS = 600
"""The longest that the Job controller waits before it replaces a pod that has failed."""
_IGNORE_EVICTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
}


class Form(Enum):
    POD = "pod"
    GANG = "gang"
    """Pods with a group label and no owner."""
    JOB = "job"
    ADMITTED = "admitted"
    """A Job that is made suspended, for Muster to admit."""


@dataclass
class Work:
    name: str
    form: Form
    queue: str
    size: int
    seconds: float
    """How long all its pods have still to run together."""
    each: dict[str, Any]
    """What else `manifests.pod` is given."""

    made: int = 0
    """Pods, or Jobs."""
    seen: set[str] = field(default_factory=set)
    ended_at: float | None = None

    @property
    def gpus(self) -> float:
        return self.size * float(self.each.get("gpus") or self.each.get("fraction") or 0)

    def pod(self, name: str) -> Object:
        gang: dict[str, Any] = {"group": self.name, "min_member": self.size}
        terms = gang | self.each if self.form is Form.GANG else self.each
        pod = manifests.pod(name, queue=self.queue, **terms)
        pod["metadata"]["labels"][WORK] = self.name
        pod["metadata"]["annotations"][SIZE] = str(self.size)
        return pod

    def job(self) -> Object:
        job = manifests.job(
            self.pod(self.name), self.size, backoffLimit=1000, podFailurePolicy=_IGNORE_EVICTIONS
        )
        if self.form is Form.ADMITTED:
            job["metadata"]["labels"] = {QUEUE: self.queue}
            job["spec"]["suspend"] = True
        return job


Source: TypeAlias = Callable[[Collection[Work]], Work | None]
"""Given the unfinished work, the next to submit, or None if there is enough for now."""


class Users:
    """Acts while entered. It never ends work that lacks a pod, and so hides no partial gang."""

    def __init__(self, api: Api, source: Source, checks: Sequence[Callable[[], None]]) -> None:
        """`checks` raise if something that it relies on has stopped."""
        self.unfinished: dict[str, Work] = {}
        self.finished: Counter[str] = Counter()
        """By form."""
        self._api = api
        self._source = source
        self._checks = checks
        self._pods = Follower(api, "Pod", self._note_arrivals, labelSelector=WORK)
        self._is_winding_up = False
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._pods)
            self._threads = stack.enter_context(ThreadPoolExecutor(1 + _AT_ONCE))
            self._acting = self._threads.submit(self._act)
            stack.callback(self._acting.exception)
            stack.callback(self._stopping.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raise whatever has stopped it."""
        for check in (self._pods.check, *self._checks):
            check()
        if self._acting.done():
            self._acting.result()

    def submit(self, work: Work) -> None:
        self.unfinished[work.name] = work

    def wind_up(self) -> None:
        """Submit no more, and end all work as soon as it runs."""
        self._is_winding_up = True

    def _note_arrivals(self, changes: list[Change]) -> None:
        for before, pod in changes:
            if pod and not before and (work := self.unfinished.get(pods.labels(pod)[WORK])):
                work.seen.add(pod["metadata"]["uid"])

    def _act(self) -> None:
        last_turn = time.monotonic()
        while not self._stopping.wait(_TURN_SECONDS):
            while not self._is_winding_up and (new := self._source(self._all())):
                self.submit(new)
            # In this order, a pod that has just come is counted twice rather than replaced.
            unseen = {work.name: work.made - len(work.seen) for work in self._all()}
            members: defaultdict[str, Objects] = defaultdict(list)
            for pod in list(self._pods.items.values()):
                members[pods.labels(pod)[WORK]].append(pod)
            now = time.monotonic()
            turns = [
                self._threads.submit(
                    self._tend, self.unfinished[name], members[name], coming, now - last_turn
                )
                for name, coming in unseen.items()
            ]
            last_turn = now
            for turn in turns:
                turn.result()

    def _all(self) -> list[Work]:
        return list(self.unfinished.values())

    def _tend(self, work: Work, members: Objects, coming: int, elapsed: float) -> None:
        staying = [pod for pod in members if not (pods.is_terminating(pod) or pods.has_ended(pod))]
        running = [pod for pod in staying if pod["status"]["phase"] == "Running"]
        if work.ended_at:
            if time.monotonic() > work.ended_at + _CLEAN_UP_AFTER_SECONDS:
                self._clean_up(work)
        elif len(running) >= work.size:
            work.seconds -= elapsed
            if (work.seconds <= 0 or self._is_winding_up) and sum(map(self._end, running)):
                work.ended_at = time.monotonic()
        elif work.form in (Form.POD, Form.GANG):
            for _ in range(work.size - len(staying) - coming):
                self._create(work, work.pod(f"{work.name}-{work.made}"))
        elif not work.made:
            self._create(work, work.job())

    def _create(self, work: Work, manifest: Object) -> None:
        with _allowing(409):
            self._api.create(manifest)
        work.made += 1

    def _end(self, pod: Object) -> bool:
        """Unless it has changed, which an eviction would have made it."""
        meta = pod["metadata"]
        patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}}
        patch["status"] = pod_status.ended(pod, 0)
        with _allowing(404, 409):
            self._api.patch("Pod", meta["name"], patch, "default", "status", STRATEGIC_PATCH)
            return True
        # The first try may have landed unanswered.
        now = self._api.find("Pod", meta["name"])
        return now is not None and now["status"]["phase"] == "Succeeded"

    def _clean_up(self, work: Work) -> None:
        with _allowing(404):
            if work.form in (Form.JOB, Form.ADMITTED):
                self._api.delete("Job", work.name, propagationPolicy="Background")
            else:
                selector = f"labelSelector={WORK}%3D{work.name}"
                self._api.request("DELETE", f"{self._api.path('Pod')}?{selector}")
        del self.unfinished[work.name]
        self.finished[work.form.value] += 1


@contextmanager
def work_on(plane: ControlPlane, api: Api, source: Source) -> Iterator[tuple[Users, Kubelet]]:
    """With the kubelet's stand-in and Kubernetes' own Job controller, which the work needs."""
    with plane.start_controller_manager() as controllers, Kubelet(api) as kubelet:
        kubelet.use_grace_periods()
        kubelet.backdate_failures(_JOB_BACK_OFF_SECONDS)
        with Users(api, source, (controllers.check, kubelet.check)) as users:
            yield users, kubelet


@contextmanager
def _allowing(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise
