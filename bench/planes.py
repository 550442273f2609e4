"""Where a command gets its control planes."""

from collections.abc import Iterator
from contextlib import contextmanager

from muster.sandbox.control_plane import ControlPlane


@contextmanager
def fresh() -> Iterator[ControlPlane]:
    """With the chart installed, and no nodes or pods."""
    with ControlPlane() as plane:
        plane.install_chart()
        yield plane
