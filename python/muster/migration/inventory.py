"""The objects that were found, and what could not be looked at."""

from dataclasses import dataclass, field

from muster.objects import Objects


@dataclass
class Inventory:
    objects: list[bytes] = field(default_factory=list)
    """As JSON, which takes a fraction of the memory that a cluster's pods would as dictionaries."""
    unread: Objects = field(default_factory=list)
    """The `apiVersion`, `kind` and `cause` of each kind that exists and could not be listed."""
    remarks: list[str] = field(default_factory=list)
    """On files and objects that were left out."""
