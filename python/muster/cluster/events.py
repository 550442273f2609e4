"""Warning Events that every replica may send, with no lease."""

import hashlib
import time

from muster.objects import Object
from muster.objects.times import timestamp


def warning_event(
    about: Object, occasion: str, reason: str, message: str, identity: str
) -> tuple[str, Object]:
    """The path to POST to, and the Event on the object that `about` refers to.

    Every replica makes the same name of an `occasion`, so the API server keeps one Event of all.
    """
    digest = hashlib.sha256(occasion.encode()).hexdigest()[:16]
    now = timestamp(time.time())
    return f"/api/v1/namespaces/{about.get('namespace', 'default')}/events", {
        "metadata": {"name": f"muster.{digest}"},
        "involvedObject": about,
        "type": "Warning",
        "reason": reason,
        "message": message[:1024],
        "source": {"component": "muster"},
        "reportingInstance": identity,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
