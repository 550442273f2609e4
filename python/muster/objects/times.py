"""Moments as Kubernetes writes them: in UTC, and to the second. Here they are epoch seconds."""

import time
from datetime import datetime


def timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def read_timestamp(written: str) -> float | None:
    """None if it is none. A moment before the epoch counts as that."""
    try:
        return max(datetime.strptime(written, "%Y-%m-%dT%H:%M:%S%z").timestamp(), 0)
    except ValueError:
        return None
