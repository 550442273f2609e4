"""What to write next for one job, from what the clusters show of it. Nothing here does I/O.

Each function returns writes in the order in which they are to be tried. After one has changed
anything, the case is looked at afresh.
"""

import math

from muster.controllers.dispatch import copies, status, words, writes
from muster.controllers.dispatch.case import Case, Sight, Trouble
from muster.controllers.dispatch.copies import STARTED, Copy
from muster.controllers.dispatch.jobs import (
    CHECK,
    CLUSTER,
    PASSED_OVER,
    PROBLEM,
    UNREACHABLE_SINCE,
    WORKER,
    Bar,
    Job,
    stored_bars,
)
from muster.controllers.dispatch.writes import Purpose, Write
from muster.objects.times import read_timestamp, timestamp

GRACE_SECONDS = 30.0
"""A leader tries a worker for this long itself, whatever its predecessor wrote on the job."""
PATIENCE_SECONDS = 120.0
"""A write that has failed for this long is given up. No request sent before is still under way."""
BAR_SECONDS = 600.0

_NO_PROBLEM: dict[str, str | None] = {PROBLEM: None, UNREACHABLE_SINCE: None}


def on_worker(case: Case, worker: str) -> list[Write]:
    job, sight = case.job, case.sights[worker]
    copy = sight.copy
    if sight.cluster is None or (copy and copy.is_deleted):
        return []
    if copy is None:
        if job and _is_offered(case, job, worker):
            return [writes.create(job, copies.manifest(job, case.origin))]
        return []
    if job is None or not _is_wanted(case, job, copy, worker):
        return [writes.delete(copy, may_have_pods=copy.may_have_pods or sight.is_distrusted)]
    if case.home != worker or copy.is_finished:
        return []
    planned = writes.edit(copy, copies.catching_up(job, copy))
    if job.may_start and copy.is_reserved and not _rivals(case):
        planned += writes.annotate("start", copy, {CHECK: "Ready", STARTED: "true"})
    return planned


def on_manager(case: Case) -> list[Write]:
    job = case.job
    if job is None:
        return []
    return _bar_the_unbidden(case, job) or (
        _without_worker(case, job) if job.worker is None else _with_worker(case, job)
    )


def next_alarm(case: Case) -> float | None:
    """When a plan may say something else although no object has changed."""
    if (job := case.job) is None:
        return None
    moments = [bar.until for bar in job.bars(case.now).values()]
    if case.trouble:
        moments.append(_lost_at(case, job, case.trouble))
    for sight in case.sights.values():
        moments += words.moments(sight.copy) if sight.copy else ()
        moments += (since + PATIENCE_SECONDS for since in sight.failing_since.values())
    return min((each for each in moments if case.now < each < math.inf), default=None)


def _is_offered(case: Case, job: Job, worker: str) -> bool:
    is_barred = case.sights[worker].is_distrusted or worker in job.bars(case.now)
    return job.is_on_offer and not is_barred


def _is_wanted(case: Case, job: Job, copy: Copy, worker: str) -> bool:
    if job.worker is None:
        return _is_offered(case, job, worker) and not copy.may_have_pods and copy.is_up_to_date(job)
    if (case.home, job.uid) != (worker, copy.mark.uid) or copy.started_unbidden:
        return False
    return not job.is_leaving or (_has_result_to_give(job, copy) and not case.status_refusal)


def _rivals(case: Case) -> list[str]:
    """The workers, other than the chosen one, on which the job may have pods."""
    return [name for name, copy in case.copies.items() if copy.may_have_pods and name != case.home]


def _is_hopeless(case: Case, sight: Sight, *purposes: Purpose) -> bool:
    since = min(sight.failing_since.get(purpose, math.inf) for purpose in purposes)
    return case.now >= since + PATIENCE_SECONDS


def _barring(case: Case, job: Job, workers: list[str], cause: str) -> dict[str, str]:
    bar = Bar(words.shortened(cause), case.now + BAR_SECONDS)
    return {PASSED_OVER: stored_bars(job.bars(case.now) | dict.fromkeys(workers, bar))}


def _bar_the_unbidden(case: Case, job: Job) -> list[Write]:
    unbidden = [name for name, copy in case.copies.items() if copy.started_unbidden]
    if not (unbarred := [name for name in unbidden if name not in job.bars(case.now)]):
        return []
    return writes.annotate("note", job, _barring(case, job, unbarred, words.UNBIDDEN))


def _with_worker(case: Case, job: Job) -> list[Write]:
    if case.home not in (None, job.worker):
        return writes.annotate("note", job, {WORKER: case.home})
    if job.is_finished and not job.is_leaving:
        return writes.annotate("note", job, _NO_PROBLEM)
    if case.home is None:
        return _out_of_reach(case, job, case.trouble) if case.trouble else []
    sight, copy = case.sights[case.home], case.copies.get(case.home)
    if job.is_leaving:
        # A copy that never ran is no longer told to, so it is harmless if it cannot be deleted.
        if copy is None or (not copy.may_have_pods and _is_hopeless(case, sight, "delete")):
            return _withdraw(case, job)
        return _follow(case, job, copy, sight)
    if copy is None:
        return _retry(job, f"its copy on worker {job.worker} was deleted")
    if copy.booking.get("expired") and not copy.is_finished:
        # Each new copy would have a new clock, so the job would run for ever.
        why = f"its copy on worker {job.worker} reached its time limit"
        return writes.annotate("reject", job, {CHECK: f"Rejected: {why}"})
    if how := _displacement(copy):
        return _retry(job, f"its copy on worker {job.worker} {how}")
    # The start waits behind an edit whose outcome is unknown.
    if sight.failure and not copy.was_started and _is_hopeless(case, sight, "start", "edit"):
        verdict = {CHECK: f"Retry: {words.about(job.worker, sight.failure)}"}
        barring = _barring(case, job, [case.home], sight.failure)
        return writes.annotate("retry", job, verdict | barring)
    return _follow(case, job, copy, sight)


def _has_result_to_give(job: Job, copy: Copy) -> bool:
    """A job that ended just as it was evicted need not run again."""
    return copy.was_started and copy.is_finished and not job.is_finished and not job.is_deleted


def _without_worker(case: Case, job: Job) -> list[Write]:
    if job.is_on_offer:
        return _choose(case, job) or _explain_wait(case, job)
    if job.verdict == "Ready" and not job.is_leaving and not job.is_finished:
        # Someone removed the annotation, or passed the check, by hand.
        return [*_come_to_rest(case, job), *_retry(job, "no worker has it")]
    return []


def _choose(case: Case, job: Job) -> list[Write]:
    if _rivals(case):
        return []
    for name, copy in case.copies.items():
        if copy.is_reserved and _is_wanted(case, job, copy, name):
            choice = {WORKER: name, CLUSTER: case.sights[name].cluster}
            return writes.annotate("choose", job, {**choice, CHECK: "Pending", **_NO_PROBLEM})
    return []


def _explain_wait(case: Case, job: Job) -> list[Write]:
    bars, sights = job.bars(case.now), case.sights
    causes = {name: words.obstacle(each, bars.get(name), case.now) for name, each in sights.items()}
    if not all(sights[name].copy or cause for name, cause in causes.items()):
        # An answer is on its way. Until then the words could only be less true than they are.
        return []
    said = "; ".join(words.about(name, cause) for name, cause in causes.items() if cause)
    if {sight.copy.phase for sight in sights.values() if sight.copy} == {"Paused"}:
        return _retry(job, said)
    return writes.annotate("note", job, {CHECK: f"Pending: {said}" if said else "Pending"})


def _unreachable_since(job: Job, trouble: Trouble) -> float:
    stored = read_timestamp(job.annotations.get(UNREACHABLE_SINCE, ""))
    return trouble.since if stored is None else min(stored, trouble.since)


def _lost_at(case: Case, job: Job, trouble: Trouble) -> float:
    tried_enough = trouble.since + min(GRACE_SECONDS, case.lost_timeout)
    return max(_unreachable_since(job, trouble) + case.lost_timeout, tried_enough)


def _out_of_reach(case: Case, job: Job, trouble: Trouble) -> list[Write]:
    if case.now < _lost_at(case, job, trouble):
        problem = words.about(job.worker, trouble.cause)
        since = timestamp(_unreachable_since(job, trouble))
        return writes.annotate("note", job, {PROBLEM: problem, UNREACHABLE_SINCE: since})
    if job.is_leaving:
        return _withdraw(case, job)
    return _retry(job, f"worker {job.worker} is lost: {words.shortened(trouble.cause)}")


def _displacement(copy: Copy) -> str | None:
    """How the chosen copy lost its place, if it has."""
    if copy.started_unbidden:
        return "was unsuspended by something other than Muster"
    if copy.is_finished:
        return None
    if copy.is_deleted:
        return "was deleted"
    if copy.phase == "Paused":
        return f"was paused{words.reason(copy)}"
    if not copy.has_place or (copy.was_started and copy.verdict != "Ready"):
        return f"was requeued{words.reason(copy)}"
    return None


def _problem(case: Case, copy: Copy, sight: Sight) -> str | None:
    if cause := sight.failure or words.stuck(copy, case.now):
        return words.about(case.home, cause)
    for rival in [] if copy.was_started else _rivals(case):
        if cause := words.obstacle(case.sights[rival], None, case.now):
            return words.about(rival, cause)
    return case.status_refusal and words.shortened(case.status_refusal)


def _follow(case: Case, job: Job, copy: Copy, sight: Sight) -> list[Write]:
    notes = _NO_PROBLEM | {PROBLEM: _problem(case, copy, sight), CLUSTER: sight.cluster}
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
    withdrawal = writes.annotate("withdraw", job, {WORKER: None, CLUSTER: None, **_NO_PROBLEM})
    return [*_come_to_rest(case, job), *withdrawal]


def _come_to_rest(case: Case, job: Job) -> list[Write]:
    return writes.set_status(job, status.at_rest(job, timestamp(case.now)))


def _retry(job: Job, why: str) -> list[Write]:
    return writes.annotate("retry", job, {CHECK: f"Retry: {why}"})
