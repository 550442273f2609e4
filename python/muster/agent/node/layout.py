"""Finds the kubelet's cgroups.

    cgroupfs   kubepods/burstable/podUID
    systemd    kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID.slice

Guaranteed pods are right under the top. The kubelet's `cgroupRoot` can put it all further down.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from muster.agent.node import files
from muster.agent.node.cgroup import V1, V2, Cgroup

_TIERS = ("burstable", "besteffort")
_DEEPEST = 3
_V1_FOLDERS = {
    "cpu": ("cpu,cpuacct", "cpuacct,cpu", "cpu"),
    "cpuacct": ("cpu,cpuacct", "cpuacct,cpu", "cpuacct"),
    "cpuset": ("cpuset",),
    "memory": ("memory",),
}


class UnknownLayout(Exception):
    """The message says what was looked for, and where."""


class Place(NamedTuple):
    """Of a pod."""

    group: Cgroup
    above: tuple[Cgroup, ...]
    """All but the root."""
    is_best_effort: bool
    """To the kubelet, which then gives it no limit and never resizes it."""
    period: int


@dataclass(frozen=True)
class Layout:
    root: Cgroup
    path: tuple[str, ...]
    """From the root to the top of the pods' cgroups."""

    def __str__(self) -> str:
        driver = "systemd" if self._stem else "cgroupfs"
        return f"cgroup {self.root.version.name} with the {driver} driver, at {'/'.join(self.path)}"

    @cached_property
    def top(self) -> Cgroup:
        return self.root.child("/".join(self.path))

    def tier(self, name: str) -> Cgroup:
        return self.top.child(self._tier_folder(name))

    def find(self, uid: str) -> Place | None:
        for tier in (*_TIERS, ""):
            path = (*self.path, self._tier_folder(tier)) if tier else self.path
            name = f"pod{uid}"
            if self._stem:
                name = f"{path[-1].removesuffix('.slice')}-{name.replace('-', '_')}.slice"
            if files.exists("/".join((self.root.cpu, *path, name))):
                above = tuple(self.root.child("/".join(path[: n + 1])) for n in range(len(path)))
                group = above[-1].child(name)
                return Place(group, above, tier == "besteffort", group.period())
        return None

    def is_writable(self) -> bool:
        return all(os.access(each, os.W_OK) for each in self.limit_files())

    def limit_files(self) -> list[str]:
        tier = self.tier("besteffort")
        return [tier.quota_file, *tier.limit_memory(0)]

    def _tier_folder(self, name: str) -> str:
        return f"{self._stem}-{name}.slice" if self._stem else name

    @property
    def _stem(self) -> str:
        return self.path[-1].removesuffix(".slice") if self.path[-1].endswith(".slice") else ""

    def has_pods(self) -> bool:
        groups = (self.top, *map(self.tier, _TIERS))
        names = (name for group in groups for name in files.folders(group.cpu))
        return any(name.rpartition("-pod")[1] or name.startswith("pod") for name in names)


def detect(folder: Path) -> Layout:
    """Raises `UnknownLayout`."""
    root = _root(folder)
    found = [Layout(root, path) for path in _tops(root.cpu, ())]
    found = [each for each in found if all(each.tier(name).exists() for name in _TIERS)]
    if len(found) > 1:
        # A change of driver leaves the old tree behind, empty.
        found = [each for each in found if each.has_pods()] or found
    if not found:
        raise UnknownLayout(
            f"{root.cpu} has no kubepods or kubepods.slice with burstable and besteffort in it"
        )
    if len(found) > 1:
        paths = " and ".join("/".join(each.path) for each in found)
        raise UnknownLayout(f"{root.cpu} has the cgroups of more than one kubelet: {paths}")
    for file in found[0].limit_files():
        if not files.exists(file):
            raise UnknownLayout(f"{file} is missing, so the kernel cannot limit pods")
    return found[0]


def _root(folder: Path) -> Cgroup:
    if (folder / "cgroup.controllers").exists():
        return Cgroup(V2, *[str(folder)] * 4)
    # A hybrid layout is v1 with an extra folder, `unified`, that has none of these controllers.
    mounts = {}
    for controller, names in _V1_FOLDERS.items():
        there = [folder / name for name in names if (folder / name).is_dir()]
        if not there:
            raise UnknownLayout(f"{folder} is not cgroup v2, and has no v1 controller {controller}")
        mounts[controller] = str(there[0])
    return Cgroup(V1, **mounts)


def _tops(folder: str, path: tuple[str, ...]) -> list[tuple[str, ...]]:
    found = []
    for name in files.folders(folder):
        if name in ("kubepods", "kubepods.slice") or name.endswith("-kubepods.slice"):
            found.append((*path, name))
        # A scope is a container, and a kubelet inside one is another node's.
        elif len(path) + 1 < _DEEPEST and not name.endswith(".scope"):
            found += _tops(f"{folder}/{name}", (*path, name))
    return found
