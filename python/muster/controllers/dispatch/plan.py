"""What to write next for one job, from what the clusters show of it. Nothing here does I/O.

Each function returns writes in the order in which they are to be tried. After one has changed
anything, the case is looked at afresh.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from muster.controllers.dispatch import copies, status, writes
from muster.controllers.dispatch.copies import STARTED, Copy
from muster.controllers.dispatch.jobs import CHECK, PROBLEM, REASON, UNREACHABLE_SINCE, WORKER, Job
from muster.controllers.dispatch.writes import Write

GRACE_SECONDS = 30.0
"""A leader tries a worker for this long itself, whatever its predecessor wrote on the job."""
ANSWER_SECONDS = 30.0
"""A copy that has not been booked after this long is said to be ignored."""

_LONGEST_WORDS = 400
_NO_PROBLEM: dict[str, str | None] = {PROBLEM: None, UNREACHABLE_SINCE: None}


class Trouble(NamedTuple):
    cause: str
    since: float


class Sight(NamedTuple):
    """What is known of the job on one worker. One that is just being listed has only defaults."""

    is_current: bool = False
    copy: Copy | None = None
    trouble: Trouble | None = None
    """Why the worker cannot be seen."""
    failure: str | None = None
    """Why the last write for this job failed there."""


@dataclass(frozen=True)
class Case:
    job: Job | None
    workers: dict[str, Sight]
    """With the one that the job names."""
    origin: str
    now: float
    lost_timeout: float
    status_refusal: str | None = None


def on_worker(case: Case, worker: str) -> list[Write]:
    job, sight = case.job, case.workers[worker]
    copy = sight.copy
    if not sight.is_current or (copy and copy.is_deleted):
        return []
    if copy is None:
        if job and job.is_on_offer:
            return [writes.create(job, copies.manifest(job, case.origin, worker))]
        return []
    if job is None or not _is_wanted(case, job, copy, worker):
        return [writes.delete(copy)]
    if job.worker != worker or copy.is_finished:
        return []
    planned = writes.edit(copy, copies.catching_up(job, copy))
    if job.may_start and copy.is_reserved:
        planned += writes.annotate("start", copy, {CHECK: "Ready", STARTED: "true"})
    return planned


def on_manager(case: Case) -> list[Write]:
    job = case.job
    if job is None:
        return []
    if job.worker is None:
        return _without_worker(case, job)
    if job.is_finished and not job.is_leaving:
        return writes.annotate("note", job, _NO_PROBLEM)
    sight = case.workers[job.worker]
    if sight.trouble:
        return _out_of_reach(case, job, sight.trouble)
    if not sight.is_current:
        return []
    copy = sight.copy if sight.copy and sight.copy.mark.uid == job.uid else None
    if job.is_leaving and copy is None:
        return _withdraw(case, job)
    if copy is None:
        return _retry(job, f"its copy on worker {job.worker} was deleted")
    if not job.is_leaving and copy.booking.get("expired") and not copy.is_finished:
        # Each new copy would have a new clock, so the job would run for ever.
        why = f"its copy on worker {job.worker} reached its time limit"
        return writes.annotate("reject", job, {CHECK: f"Rejected: {why}"})
    if not job.is_leaving and (how := _displacement(copy)):
        return _retry(job, f"its copy on worker {job.worker} {how}")
    return _follow(case, job, copy, sight.failure)


def next_alarm(case: Case) -> float | None:
    """When `on_manager` may say something else although no object has changed."""
    job, moments = case.job, []
    if job and job.worker is None:
        moments = [_answer_due(sight.copy) for sight in case.workers.values() if sight.copy]
    elif job and job.worker is not None and (trouble := case.workers[job.worker].trouble):
        moments = [_lost_at(case, job, trouble)]
    return min((each for each in moments if case.now < each < math.inf), default=None)


def _is_wanted(case: Case, job: Job, copy: Copy, worker: str) -> bool:
    if job.worker is None:
        return job.is_on_offer and not copy.was_started and copy.is_up_to_date(job)
    if (job.worker, job.uid) != (worker, copy.mark.uid):
        return False
    return not job.is_leaving or (_has_result_to_give(job, copy) and not case.status_refusal)


def _has_result_to_give(job: Job, copy: Copy) -> bool:
    """A job that ended just as it was evicted need not run again."""
    return copy.is_finished and not job.is_finished and not job.is_deleted


def _without_worker(case: Case, job: Job) -> list[Write]:
    if job.is_on_offer:
        return _choose(case, job) or _explain_wait(case, job)
    if job.verdict == "Ready" and not job.is_leaving and not job.is_finished:
        # Someone removed the annotation, or passed the check, by hand.
        return [*_come_to_rest(case, job), *_retry(job, "no worker has it")]
    return []


def _choose(case: Case, job: Job) -> list[Write]:
    found = {name: sight.copy for name, sight in case.workers.items() if sight.copy}
    if any(copy.was_started and copy.mark.uid == job.uid for copy in found.values()):
        return []
    for name, copy in found.items():
        if copy.is_reserved and copy.is_up_to_date(job):
            return writes.annotate("choose", job, {WORKER: name, CHECK: "Pending", **_NO_PROBLEM})
    return []


def _explain_wait(case: Case, job: Job) -> list[Write]:
    sights = case.workers.values()
    if not all(sight.copy or sight.trouble or sight.failure for sight in sights):
        # An answer is on its way. Until then the words could only be less true than they are.
        return []
    causes = {name: _obstacle(sight, case.now) for name, sight in case.workers.items()}
    words = "; ".join(_about(name, cause) for name, cause in causes.items() if cause)
    if {sight.copy.phase for sight in sights if sight.copy} == {"Paused"}:
        return _retry(job, words)
    return writes.annotate("note", job, {CHECK: f"Pending: {words}" if words else "Pending"})


def _obstacle(sight: Sight, now: float) -> str | None:
    if sight.trouble:
        return sight.trouble.cause
    if sight.failure or sight.copy is None:
        return sight.failure
    if sight.copy.was_started:
        return "an earlier copy is being stopped"
    if now >= _answer_due(sight.copy):
        return "nothing there has queued its copy; check that Muster runs there"
    if sight.copy.phase == "Paused":
        return f"its copy was paused{_reason(sight.copy)}"
    return sight.copy.annotations.get(REASON) if sight.copy.phase == "Queued" else None


def _answer_due(copy: Copy) -> float:
    created = _read_time(copy.metadata.get("creationTimestamp", ""))
    return math.inf if copy.phase or created is None else created + ANSWER_SECONDS


def _unreachable_since(job: Job, trouble: Trouble) -> float:
    stored = _read_time(job.annotations.get(UNREACHABLE_SINCE, ""))
    return trouble.since if stored is None else min(stored, trouble.since)


def _lost_at(case: Case, job: Job, trouble: Trouble) -> float:
    tried_enough = trouble.since + min(GRACE_SECONDS, case.lost_timeout)
    return max(_unreachable_since(job, trouble) + case.lost_timeout, tried_enough)


def _out_of_reach(case: Case, job: Job, trouble: Trouble) -> list[Write]:
    if case.now < _lost_at(case, job, trouble):
        problem, since = _about(job.worker, trouble.cause), _time(_unreachable_since(job, trouble))
        return writes.annotate("note", job, {PROBLEM: problem, UNREACHABLE_SINCE: since})
    if job.is_leaving:
        return _withdraw(case, job)
    return _retry(job, f"worker {job.worker} is lost: {_shortened(trouble.cause)}")


def _displacement(copy: Copy) -> str | None:
    """How the chosen copy lost its place, if it has."""
    if copy.is_finished:
        return None
    if copy.is_deleted:
        return "was deleted"
    if copy.phase == "Paused":
        return f"was paused{_reason(copy)}"
    if not copy.has_place or (copy.was_started and copy.verdict != "Ready"):
        return f"was requeued{_reason(copy)}"
    return None


def _follow(case: Case, job: Job, copy: Copy, failure: str | None) -> list[Write]:
    notes = dict(_NO_PROBLEM)
    if failure:
        notes[PROBLEM] = _about(job.worker, failure)
    elif case.status_refusal:
        notes[PROBLEM] = _shortened(case.status_refusal)
    if copy.was_started and not job.is_leaving:
        notes[CHECK] = "Ready"
    planned = writes.annotate("note", job, notes)
    # A suspended Job that showed a start time or active pods could not be changed.
    if _has_result_to_give(job, copy) if job.is_leaving else not job.is_suspended:
        planned += writes.set_status(job, status.copied(job, copy))
    return planned


def _withdraw(case: Case, job: Job) -> list[Write]:
    """Gives the job's quota back, so it comes last."""
    if not (job.is_suspended or job.is_finished or job.is_deleted):
        return []
    withdrawal = writes.annotate("withdraw", job, {WORKER: None, **_NO_PROBLEM})
    return [*_come_to_rest(case, job), *withdrawal]


def _come_to_rest(case: Case, job: Job) -> list[Write]:
    return writes.set_status(job, status.at_rest(job, _time(case.now)))


def _retry(job: Job, why: str) -> list[Write]:
    return writes.annotate("retry", job, {CHECK: f"Retry: {why}"})


def _about(worker: str | None, words: str) -> str:
    return f"worker {worker}: {_shortened(words)}"


def _reason(copy: Copy) -> str:
    reason = copy.annotations.get(REASON)
    return f" ({_shortened(reason)})" if reason else ""


def _shortened(words: str) -> str:
    line = " ".join(words.split())
    return line if len(line) <= _LONGEST_WORDS else f"{line[:_LONGEST_WORDS]}..."


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _read_time(text: str) -> float | None:
    try:
        return max(datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp(), 0)
    except ValueError:
        return None
