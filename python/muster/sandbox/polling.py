"""Waiting for a condition instead of for a length of time."""

import time
from collections.abc import Callable
from typing import TypeVar

from muster.sandbox import SandboxError

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Call `probe` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise SandboxError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return found
