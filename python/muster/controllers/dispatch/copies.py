"""A job's copy on a worker: how it is made, and how it is known again."""

import copy
import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from muster.config.pool import LABEL as POOL
from muster.controllers.dispatch import jobs, numbers
from muster.controllers.dispatch.jobs import Job, Kind, Queued, field
from muster.objects import Object

ORIGIN = "muster.sh/origin"
"""A label that names the manager."""
COPY_OF = "muster.sh/copy-of"
STARTED = "muster.sh/started"
"""The worker resets the check when it requeues a copy. This stays, and tells that it has run."""

_MANAGERS_OWN = {
    *(jobs.BOOKING, jobs.REASON, jobs.WORKER, jobs.PROBLEM, jobs.UNREACHABLE_SINCE, STARTED),
    *(jobs.CLUSTER, jobs.PASSED_OVER),
    *("muster.sh/suspended", "kubectl.kubernetes.io/last-applied-configuration"),
}
_GENERATED_LABELS = [
    prefix + name
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
]


class Mark(NamedTuple):
    job: str
    """Its kind and name. Some operators hand a job's annotations down to what they make for it."""
    uid: str
    digest: str
    numbers: numbers.Numbers
    """The job's, as they were last passed on."""


@dataclass(frozen=True)
class Copy(Queued):
    mark: Mark

    @classmethod
    def read(cls, kind: Kind, state: Object) -> Self | None:
        """Of an object with this manager's label. None if it has only inherited that."""
        try:
            mark = Mark(**json.loads(state["metadata"]["annotations"][COPY_OF]))
        except (ValueError, KeyError, TypeError, RecursionError):
            return None
        is_sound = isinstance(mark.numbers, dict) and all(
            type(each) is int for each in mark.numbers.values()
        )
        return cls(kind, state, mark) if is_sound and mark.job == _title(kind, state) else None

    @property
    def was_started(self) -> bool:
        return STARTED in self.annotations

    @property
    def started_unbidden(self) -> bool:
        """Whether something on the worker has let it run, as Kueue does."""
        has_pods = self.kind.is_batch_job and bool(self.status.get("active"))
        return not self.was_started and (has_pods or not self.is_suspended)

    @property
    def may_have_pods(self) -> bool:
        waits_for_them = "foregroundDeletion" in (self.metadata.get("finalizers") or ())
        return self.was_started or self.started_unbidden or waits_for_them

    @property
    def is_reserved(self) -> bool:
        """Whether it has room, and waits to be told to start."""
        return self.phase == "Reserved" and not self.may_have_pods and not self.is_deleted

    def is_up_to_date(self, job: Job) -> bool:
        return (self.mark.uid, self.mark.digest) == (job.uid, _digest(job))


def manifest(job: Job, origin: str) -> Object:
    """Suspended, and with a check that only the manager makes ready."""
    mark = Mark(_title(job.kind, job.state), job.uid, _digest(job), numbers.read(job))
    annotations = {
        key: value
        for key, value in job.annotations.items()
        if key not in _MANAGERS_OWN and not key.startswith(jobs.CHECKS)
    }
    made: Object = {
        "apiVersion": job.kind.api_version,
        "kind": job.kind.name,
        "metadata": {
            "namespace": job.metadata["namespace"],
            "name": job.metadata["name"],
            "labels": _labels(job) | {ORIGIN: origin},
            "annotations": annotations
            | {jobs.CHECK: "Pending", COPY_OF: json.dumps(mark._asdict())},
        },
        **copy.deepcopy(_content(job)),
    }
    _set(made, job.kind.suspend, True)
    for path in (job.kind.managed_by, *numbers.TIMES_TO_LIVE):
        _remove(made, path)
    if job.kind.is_batch_job and not made["spec"].get("manualSelector"):
        _remove(made, "spec.selector")
        for path in ("metadata.labels", "spec.template.metadata.labels"):
            for label in _GENERATED_LABELS:
                (field(made, path) or {}).pop(label, None)
    return made


def catching_up(job: Job, copy: Copy) -> list[Object]:
    """JSON patch operations that give the copy the job's numbers, if those were edited.

    A job that is scaled down gives up quota on the manager, so its copy must shrink too.
    """
    mark = copy.mark._replace(numbers=numbers.read(job))
    if mark == copy.mark:
        return []
    path = f"/metadata/annotations/{numbers.escaped(COPY_OF)}"
    marking = {"op": "add", "path": path, "value": json.dumps(mark._asdict())}
    return [*numbers.edits(copy.mark.numbers, job, copy), marking]


def _title(kind: Kind, state: Object) -> str:
    return f"{kind.name}/{state['metadata']['name']}"


def _labels(job: Job) -> dict[str, str]:
    """The manager's pool is none of the worker's."""
    return {key: value for key, value in job.labels.items() if key not in (jobs.ADMISSION, POOL)}


def _content(job: Job) -> Object:
    left_out = ("apiVersion", "kind", "metadata", "status")
    return {key: value for key, value in job.state.items() if key not in left_out}


def _digest(job: Job) -> str:
    """Annotations are left out: other controllers keep notes there, and a copy would never rest."""
    text = json.dumps([_labels(job), _content(job)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _set(state: Object, path: str, value: object) -> None:
    *parents, last = path.split(".")
    for key in parents:
        state = state.setdefault(key, {})
    state[last] = value


def _remove(state: Object, path: str) -> None:
    above, _, last = path.rpartition(".")
    parent = field(state, above) if above else state
    if isinstance(parent, dict):
        parent.pop(last, None)
