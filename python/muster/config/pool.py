"""Which of a cluster's Musters this is. The chart's `_names.tpl` gives the same names.

It is an option and no setting: a replica that fell back to the default settings would take the
ordinary Muster's nodes.
"""

from dataclasses import dataclass
from typing import Any

LABEL = "muster.sh/pool"
NAME_PATTERN = r"[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?"


@dataclass(frozen=True)
class Pool:
    name: str = ""
    """Empty for the ordinary Muster."""

    @property
    def scheduler_name(self) -> str:
        return f"muster-{self.name}" if self.name else "muster"

    @property
    def release_name(self) -> str:
        """That of its webhook configurations and its ClusterRole."""
        return f"muster.{self.name}" if self.name else "muster"

    def binds(self, pod: dict[str, Any], taken_over: tuple[str, ...]) -> bool:
        """A pod that names a scheduler which Muster stands in for goes by its label."""
        scheduler = pod["spec"].get("schedulerName")
        labels = pod.get("metadata", {}).get("labels") or {}
        is_taken_over = scheduler in taken_over and labels.get(LABEL, "") == self.name
        return bool(is_taken_over or scheduler == self.scheduler_name)


ORDINARY = Pool()


def named_pool(pod: dict[str, Any]) -> str | None:
    """The name of the pool that a pod names, by its scheduler or else by its label."""
    scheduler = pod["spec"].get("schedulerName") or ""
    if scheduler == "muster" or scheduler.startswith("muster-"):
        return scheduler.removeprefix("muster").removeprefix("-")
    return (pod.get("metadata", {}).get("labels") or {}).get(LABEL) or None
