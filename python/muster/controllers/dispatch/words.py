"""What a job is told about its workers, and from when on."""

import math

from muster.controllers.dispatch.case import Sight
from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import REASON, Bar
from muster.objects.times import read_timestamp, timestamp

ANSWER_SECONDS = 30.0
"""A copy that has not been booked after this long is said to be ignored."""
STOP_SECONDS = 60.0
"""A copy that is still there this long after its deletion is said to be stuck."""

UNBIDDEN = "something other than Muster, such as Kueue, unsuspended its copy"
_DISTRUSTED = (
    "something other than Muster, such as Kueue, unsuspends copies in this namespace, so it gets "
    "no more; stop that, then restart Muster on the manager"
)
_LONGEST = 400


def obstacle(sight: Sight, bar: Bar | None, now: float) -> str | None:
    """What keeps the job from being given to this worker."""
    if sight.trouble:
        return sight.trouble.cause
    if sight.copy and (words := sight.failure or stuck(sight.copy, now)):
        return words
    if sight.is_distrusted:
        return _DISTRUSTED
    if bar:
        return f"passed over until {timestamp(bar.until)}: {bar.cause}"
    if sight.copy is None:
        return sight.failure
    if sight.copy.may_have_pods:
        return "an earlier copy is being stopped"
    if now >= _answer_due(sight.copy):
        return "nothing there has queued its copy; check that Muster runs there"
    if sight.copy.phase == "Paused":
        return f"its copy was paused{reason(sight.copy)}"
    return sight.copy.annotations.get(REASON) if sight.copy.phase == "Queued" else None


def stuck(copy: Copy, now: float) -> str | None:
    if now < _end_due(copy):
        return None
    finalizers = ", ".join(copy.metadata.get("finalizers") or ["none"])
    return (
        f"its copy has been terminating since {copy.metadata['deletionTimestamp']} "
        f"(finalizers: {finalizers}); see what holds it or its pods there"
    )


def moments(copy: Copy) -> tuple[float, float]:
    """When there is more to say of a copy that stays as it is."""
    return _answer_due(copy), _end_due(copy)


def about(worker: str | None, words: str) -> str:
    return f"worker {worker}: {shortened(words)}"


def reason(copy: Copy) -> str:
    given = copy.annotations.get(REASON)
    return f" ({shortened(given)})" if given else ""


def shortened(words: str) -> str:
    line = " ".join(words.split())
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST]}..."


def _answer_due(copy: Copy) -> float:
    created = read_timestamp(copy.metadata.get("creationTimestamp", ""))
    return math.inf if copy.phase or created is None else created + ANSWER_SECONDS


def _end_due(copy: Copy) -> float:
    deleted = read_timestamp(copy.metadata.get("deletionTimestamp", ""))
    return math.inf if deleted is None else deleted + STOP_SECONDS
