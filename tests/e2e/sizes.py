"""A few tests are smaller by default than the trouble that they are about."""

import os
import time
from contextlib import contextmanager

IS_FULL_SIZE = bool(os.environ.get("MUSTER_FULL_SIZE"))


def size(usual, full):
    """The second with MUSTER_FULL_SIZE=1, which takes minutes."""
    return full if IS_FULL_SIZE else usual


@contextmanager
def timed(what, target):
    """Prints the seconds beside their target. No test asserts a speed."""
    began = time.monotonic()
    yield
    seconds = time.monotonic() - began
    print(f"{what}: {seconds:.1f} s, target {target} s {'met' if seconds <= target else 'MISSED'}")
