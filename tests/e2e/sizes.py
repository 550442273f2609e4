"""A few tests are smaller by default than the trouble that they are about."""

import os


def size(usual, full):
    """The second with MUSTER_FULL_SIZE=1, which takes minutes."""
    return full if os.environ.get("MUSTER_FULL_SIZE") else usual
