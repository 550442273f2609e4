"""Where a command gets its control planes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from muster.sandbox.control_plane import ControlPlane


@contextmanager
def fresh() -> Iterator[ControlPlane]:
    """With the chart installed, and no nodes or pods."""
    with ControlPlane() as plane:
        plane.install_chart()
        yield plane


@contextmanager
def filled(fill: Callable[[ControlPlane], None], saved: Path) -> Iterator[ControlPlane]:
    """New servers each time. Only the first are filled: the others start from their data."""
    if saved.exists():
        with ControlPlane(saved) as plane:
            yield plane
    else:
        with fresh() as plane:
            fill(plane)
            plane.save(saved)
            yield plane
