"""Explains a pod or a Job that exists, but that the engine has no reason to know."""

import re
from datetime import UTC, datetime

from muster.answers import Oracle
from muster.objects import Object

_KINDS = (
    ("v1", "Pod", {"", "po", "pod", "pods"}),
    ("batch/v1", "Job", {"", "job", "jobs", "job.batch", "jobs.batch"}),
)
_BLANK = {
    **dict.fromkeys(("queue", "user", "outlook", "position", "estimatedStart", "estimate")),
    **dict.fromkeys(("started", "endsBy", "partOf")),
    **dict.fromkeys(("priority", "runningPods", "waitingPods", "gpus", "wantedGpus"), 0),
    **{"aheadCount": 0, "ahead": [], "nodes": [], "evictions": []},
}

Verdict = tuple[str, str, str]
"""State, reason and message."""


async def explain(
    oracle: Oracle, typed_kind: str | None, namespace: str, name: str
) -> Object | None:
    """An answer with the keys of the engine's, or None if there is no such object."""
    if not re.fullmatch(r"[a-z0-9][-.a-z0-9]{0,252}", name):
        return None
    for version, kind, spellings in _KINDS:
        if (typed_kind or "").lower() in spellings and (
            found := await oracle.find(version, kind, namespace, name)
        ):
            state, reason, message = _of_pod(found) if kind == "Pod" else _of_job(found)
            return {
                "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
                "source": oracle.source,
                **{"namespace": namespace, "kind": kind, "name": name},
                **{"state": state, "reason": reason, "message": message},
                "created": found["metadata"].get("creationTimestamp"),
                **_BLANK,
            }
    return None


def _of_pod(pod: Object) -> Verdict:
    status = pod.get("status", {})
    if (phase := status.get("phase")) in ("Succeeded", "Failed"):
        return "Finished", phase, _ended(status)
    if pod["metadata"].get("deletionTimestamp"):
        return "Stopping", "Deleted", "It is being deleted, and waits for nothing."
    state = "Running" if pod["spec"].get("nodeName") else "Waiting"
    return _foreign(pod["spec"], state) or (
        state,
        "NotSeenYet",
        "Muster has not seen it yet. Ask again in a moment.",
    )


def _of_job(job: Object) -> Verdict:
    status = job.get("status", {})
    for condition in status.get("conditions", ()):
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return "Finished", condition["type"], _ended(condition)
    if job["spec"].get("suspend"):
        return (
            "Paused",
            "Suspended",
            "Its owner has suspended it. Set spec.suspend to false to let it run.",
        )
    state = "Running" if status.get("ready") else "Waiting"
    return _foreign(job["spec"]["template"]["spec"], state) or (
        state,
        "NoPods",
        "Muster has seen no pod of it. If that lasts, see why none is made: "
        f"kubectl describe job {job['metadata']['name']} -n {job['metadata']['namespace']}",
    )


def _ended(outcome: Object) -> str:
    return f"It has ended, and waits for nothing. {outcome.get('message', '')}".rstrip()


def _foreign(spec: Object, state: str) -> Verdict | None:
    scheduler = spec.get("schedulerName", "default-scheduler")
    if scheduler == "muster":
        return None
    advice = (
        "If that is a pool's Muster, ask it with --muster-namespace."
        if scheduler.startswith("muster-")
        else "To have Muster schedule it, submit it with schedulerName: muster."
    )
    words = f'It names the scheduler "{scheduler}", and is in no queue of this Muster. {advice}'
    return state, "OtherScheduler", words
