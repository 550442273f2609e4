"""One cgroup, in either version. It reads, and only says what to write: the journal writes."""

import os
import re
import signal
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from muster.agent.node import files
from muster.agent.node.machine import Memory

Writes: TypeAlias = dict[str, str]
"""Texts by the paths of their files."""

_LEAST_QUOTA_MICROSECONDS = 1000
_USUAL_PERIOD_MICROSECONDS = 100_000
# containerd, CRI-O and Docker, under either driver. CRI-O's `crio-conmon-ID` is no container.
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([0-9a-f]{64})(?:\.scope)?")


class Version(NamedTuple):
    """The names of files and fields."""

    name: str
    quota: str
    period: str
    burst: str
    weight: str
    memory_limit: str
    memory_use: str
    whole_tree: str
    """Begins the fields of memory.stat that count the cgroups below too."""


V1 = Version(
    *("v1", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.cfs_burst_us", "cpu.shares"),
    *("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
V2 = Version(
    *("v2", "cpu.max", "cpu.max", "cpu.max.burst", "cpu.weight"),
    *("memory.max", "memory.current", ""),
)


class CpuTime(NamedTuple):
    seconds: float
    throttlings: int


@dataclass(frozen=True, slots=True)
class Cgroup:
    """Its folder under each controller. In v2 they are one. A reading is None if it has gone."""

    version: Version
    cpu: str
    cpuacct: str
    cpuset: str
    memory: str

    def child(self, name: str) -> "Cgroup":
        folders = (self.cpu, self.cpuacct, self.cpuset, self.memory)
        return Cgroup(self.version, *[f"{each}/{name}" for each in folders])

    def children(self) -> list["Cgroup"]:
        return [self.child(name) for name in files.folders(self.cpu)]

    def containers(self) -> dict[str, "Cgroup"]:
        """Of a pod, by their IDs."""
        matches = map(_CONTAINER.fullmatch, files.folders(self.cpu))
        return {each[1]: self.child(each[0]) for each in matches if each}

    def exists(self) -> bool:
        return files.exists(self.cpu)

    def cpu_time(self) -> CpuTime | None:
        try:
            stat = files.read(f"{self.cpu}/cpu.stat")
            if self.version is V1:
                seconds = files.number(files.read(f"{self.cpuacct}/cpuacct.usage")) / 1e9
            else:
                seconds = files.field(stat, "usage_usec") / 1e6
            return CpuTime(seconds, files.field(stat, "nr_throttled"))
        except (OSError, ValueError):
            return None

    def memory_use(self) -> Memory | None:
        try:
            use = files.number(files.read(f"{self.memory}/{self.version.memory_use}"))
            stat = files.read(f"{self.memory}/memory.stat")
            inactive = files.field(stat, f"{self.version.whole_tree}inactive_file")
            active = files.field(stat, f"{self.version.whole_tree}active_file")
        except (OSError, ValueError):
            return None
        return Memory(max(use - inactive, 0), max(use - inactive - active, 0))

    def pressure(self) -> dict[str, float]:
        return files.pressure(self.cpu, ".pressure") if self.version is V2 else {}

    @property
    def quota_file(self) -> str:
        return f"{self.cpu}/{self.version.quota}"

    def period(self) -> int:
        """In microseconds. The kubelet can be told to use another than the usual."""
        try:
            return files.number(files.read(f"{self.cpu}/{self.version.period}").rpartition(" ")[2])
        except (OSError, ValueError):
            return _USUAL_PERIOD_MICROSECONDS

    def limit_cpu(self, millicores: int, period: int) -> Writes:
        quota = max(millicores * period // 1000, _LEAST_QUOTA_MICROSECONDS)
        return {self.quota_file: f"{quota} {period}" if self.version is V2 else str(quota)}

    def let_burst(self, millicores: int, percent: float) -> Writes:
        """The kernel refuses a quota under the burst, so a resize has to be followed downwards."""
        try:
            quota = files.number(files.read(self.quota_file).partition(" ")[0])
            burst = int(min(quota, millicores * self.period() // 1000) * percent / 100)
        except (OSError, ValueError):
            return {}
        return _if_there(f"{self.cpu}/{self.version.burst}", burst) if burst > 0 else {}

    def weigh(self, millicores: int) -> Writes:
        """As the kubelet does a request."""
        shares = min(max(millicores * 1024 // 1000, 2), 262144)
        weight = shares if self.version is V1 else 1 + (shares - 2) * 9999 // 262142
        return {f"{self.cpu}/{self.version.weight}": str(weight)}

    def make_idle(self) -> Writes:
        return _if_there(f"{self.cpu}/cpu.idle", 1)

    def limit_memory(self, amount: int) -> Writes:
        return {f"{self.memory}/{self.version.memory_limit}": str(amount)}

    def protect_memory(self, amount: int) -> Writes:
        """Only v2 can."""
        return {f"{self.memory}/memory.low": str(amount)} if amount else {}

    def confine(self, cpus: frozenset[int]) -> Writes:
        """Of a pod. In v1 a parent must cover its children, so only they can be narrowed."""
        groups = self.children() if self.version is V1 else [self]
        return {f"{each.cpuset}/cpuset.cpus": files.cpu_list(cpus) for each in groups}

    def kill(self) -> None:
        """Every process in and below it. Raises OSError."""
        if files.exists(switch := f"{self.memory}/cgroup.kill"):
            files.write(switch, "1")
            return
        for each in self.children():
            with suppress(FileNotFoundError):
                each.kill()
        # A process in another PID namespace reads as 0, which would mean the agent's own group.
        for pid in files.read(f"{self.memory}/cgroup.procs").split():
            if pid.isdecimal() and int(pid) > 1 and int(pid) != os.getpid():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)


def _if_there(path: str, value: int) -> Writes:
    """For what older kernels lack."""
    return {path: str(value)} if files.exists(path) else {}
