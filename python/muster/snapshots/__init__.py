"""A cluster's scheduling state in a file, from which an engine can be fed offline."""

from muster.snapshots.reading import Snapshot, is_snapshot, load
from muster.snapshots.writing import write_objects

__all__ = ["Snapshot", "is_snapshot", "load", "write_objects"]
