"""The status that a job on the manager should have.

Other kinds take their copy's as it is. For a Job the API server allows only what one unbroken run
could bring about, although a job may have several copies, one after the other.
"""

from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import Job, has_condition
from muster.objects import Object

_NEVER_DECREASE = ("succeeded", "failed")
_NEVER_UNDONE = ("FailureTarget", "SuccessCriteriaMet")
"""Conditions that foretell the end. Were the copy lost before that, no other's status would fit."""


def copied(job: Job, copy: Copy) -> Object:
    if not job.kind.is_batch_job:
        return copy.status
    status = dict(copy.status)
    for counter in _NEVER_DECREASE:
        if job.status.get(counter, 0) > status.get(counter, 0):
            status[counter] = job.status[counter]
    if start := job.status.get("startTime"):
        status["startTime"] = start
        if "completionTime" in status:
            status["completionTime"] = max(status["completionTime"], start)
    return status if copy.is_finished else _without(status, *_NEVER_UNDONE)


def at_rest(job: Job, now: str) -> Object:
    """With no copy running."""
    if job.is_finished:
        return job.status
    if not job.kind.is_batch_job:
        return {}
    status = dict(job.status)
    for key in ("active", "ready", "terminating", "uncountedTerminatedPods"):
        if status.get(key):
            del status[key]
    if job.is_suspended and not has_condition(status, "Suspended"):
        suspended = {
            "type": "Suspended",
            "status": "True",
            "reason": "JobSuspended",
            "message": "It runs on no worker",
            "lastProbeTime": now,
            "lastTransitionTime": now,
        }
        status["conditions"] = [*_without(status, "Suspended").get("conditions", ()), suspended]
    return status


def _without(status: Object, *types: str) -> Object:
    kept = [each for each in status.get("conditions", ()) if each["type"] not in types]
    rest = {key: value for key, value in status.items() if key != "conditions"}
    return rest | {"conditions": kept} if kept else rest
