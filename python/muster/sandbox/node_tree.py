"""Ordinary folders that stand in for a node's cgroups, /proc and /sys, and a kernel that counts."""

import json
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from muster.objects import Object
from muster.sandbox.cgroups import V1_MOUNTS, Cgroups, Kind

GIB = 1 << 30

_CONTROLS = {
    1: {
        **{"cpu.shares": "1024", "cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"},
        **{"cpu.cfs_burst_us": "0", "cpu.idle": "0", "cgroup.procs": ""},
        "memory.limit_in_bytes": "9223372036854771712",
    },
    2: {
        **{"cpu.weight": "100", "cpu.max": "max 100000", "cpu.max.burst": "0", "cpu.idle": "0"},
        **{"memory.max": "max", "memory.low": "0", "cgroup.procs": "", "cgroup.kill": ""},
        "cpuset.cpus": "",
    },
}
_PRESSURE = "some avg10=0.00 avg60={:.2f} avg300=0.00 total=0\n"


class NodeTree(Cgroups):
    """It has two NUMA zones, and CPUs n and n + cpus/2 are the threads of one core."""

    def __init__(self, folder: Path, kind: Kind, cpus: int = 16, memory: int = 64 * GIB) -> None:
        self.proc, self.sys, self.state = folder / "proc", folder / "sys", folder / "state"
        self.cpu_manager_state = folder / "cpu_manager_state"
        self.cpus, self.memory = cpus, memory
        self.ticks_a_second = 100
        """With fewer, /proc/stat misses some of the CPU time, as in a starved virtual machine."""
        self.demand: dict[str, float] = {}
        """The cores that each pod would use. The name "" is the system's, here as in `hold`."""
        self._seconds: dict[str, float] = {}
        self._quotas: dict[str, float | None] = {}
        self._throttlings = Counter[str]()
        self._held: dict[str, tuple[int, int]] = {}
        super().__init__(folder / "cgroup", kind)
        if kind.version == 2:
            (self.root / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
        self._lay_out_cpus()
        self.cpu_manager_state.write_text(json.dumps({"policyName": "none"}))
        self.press("memory", 0)
        self.hold("", 0)
        self.run(0)

    def options(self) -> list[str]:
        """For `muster agent`."""
        return [
            *(f"--cgroup-root={self.root}", f"--proc-root={self.proc}", f"--sys-root={self.sys}"),
            *(f"--state-dir={self.state}", f"--cpu-manager-state={self.cpu_manager_state}"),
        ]

    def defaults(self, folder: str) -> dict[str, str]:
        cpus = {"cpuset.cpus": f"0-{self.cpus - 1}"}
        return cpus | _CONTROLS[self.kind.version] | self._cpu(0, 0) | self._memory(0, 0)

    def stop(self, name: str) -> None:
        self.demand.pop(name, None)
        self.hold(name, 0)
        for mount in {*V1_MOUNTS.values()} if self.kind.version == 1 else [""]:
            shutil.rmtree(self.root / mount / self.folder(name))

    def controls(self) -> Object:
        """Every file that an agent might write, with its text."""
        names = {*_CONTROLS[self.kind.version], "cpuset.cpus"}
        files = (each for each in self.root.rglob("*") if each.name in names)
        return {str(each.relative_to(self.root)): each.read_text().strip() for each in files}

    def run(self, seconds: float) -> dict[str, float]:
        """Let time pass. Returns the cores that each used: its demand, or else its quota."""
        used = {}
        for name, demand in list(self.demand.items()):
            used[name] = min(demand, (name and self._quota(name)) or demand)
            self._throttlings[name] += used[name] < demand
            self._seconds[name] = self._seconds.get(name, 0) + used[name] * seconds
            if name:
                self._put(
                    self.folder(name), self._cpu(self._seconds[name], self._throttlings[name])
                )
        whole = sum(self._seconds.values())
        self._put(self.tier(), self._cpu(whole - self._seconds.get("", 0), 0))
        _replace(self.proc / "stat", f"cpu  {round(self.ticks_a_second * whole)}{' 0' * 9}")
        return used

    @contextmanager
    def running(self, step: float = 0.01) -> Iterator[None]:
        """Meanwhile time passes by itself."""
        stop = threading.Event()

        def keep_time() -> None:
            before = time.monotonic()
            while not stop.wait(step):
                now = time.monotonic()
                self.run(now - before)
                before = now

        thread = threading.Thread(target=keep_time)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def hold(self, name: str, memory: float, cache: float = 0) -> None:
        """`cache` is page cache that is in use, beside `memory`."""
        self._held[name] = int(memory), int(cache)
        if name:
            self._put(self.folder(name), self._memory(*self._held[name]))
        held, cached = map(sum, zip(*self._held.values(), strict=True))
        system = self._held[""]
        self._put(self.tier(), self._memory(held - system[0], cached - system[1]))
        fields = {"MemTotal": self.memory, "MemFree": self.memory - held - cached}
        fields |= {"MemAvailable": self.memory - held, "Inactive(file)": 0, "SReclaimable": 0}
        lines = (f"{key}: {value >> 10:>12} kB" for key, value in fields.items())
        _replace(self.proc / "meminfo", "\n".join(lines))

    def press(self, resource: str, percent: float, name: str = "") -> None:
        own = name and self.path(self.folder(name), f"{resource}.pressure")
        _replace(own or self.proc / "pressure" / resource, _PRESSURE.format(percent))

    def _quota(self, name: str) -> float | None:
        # Unlike a kernel's, the file is empty for a moment as it is written.
        with suppress(IndexError):
            self._quotas[name] = self.quota(name)
        return self._quotas.get(name)

    def _cpu(self, seconds: float, throttlings: int) -> dict[str, str]:
        stat = f"nr_periods 0\nnr_throttled {throttlings}"
        if self.kind.version == 1:
            return {"cpu.stat": stat, "cpuacct.usage": str(round(seconds * 1e9))}
        return {"cpu.stat": f"usage_usec {round(seconds * 1e6)}\n{stat}"}

    def _memory(self, held: int, cache: int) -> dict[str, str]:
        use, stat = str(held + cache), f"inactive_file 0\nactive_file {cache}"
        if self.kind.version == 1:
            stat = (
                f"inactive_file 0\nactive_file 0\ntotal_inactive_file 0\ntotal_active_file {cache}"
            )
            return {"memory.usage_in_bytes": use, "memory.stat": stat}
        return {"memory.current": use, "memory.stat": f"anon {held}\n{stat}"}

    def _put(self, folder: str, texts: dict[str, str]) -> None:
        for file, text in texts.items():
            _replace(self.path(folder, file), text)

    def _lay_out_cpus(self) -> None:
        system, cores = self.sys / "devices" / "system", self.cpus // 2
        _replace(system / "cpu" / "online", f"0-{self.cpus - 1}")
        for cpu in range(self.cpus):
            siblings = f"{cpu % cores},{cpu % cores + cores}"
            _replace(system / f"cpu/cpu{cpu}/topology/thread_siblings_list", siblings)
        for zone in range(2):
            first, last = zone * cores // 2, (zone + 1) * cores // 2 - 1
            cpus = f"{first}-{last},{first + cores}-{last + cores}"
            _replace(system / f"node/node{zone}/cpulist", cpus)


def _replace(file: Path, text: str) -> None:
    """In one step, as a reader sees a kernel's file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.part")
    draft.write_text(f"{text}\n")
    draft.replace(file)
