"""The whole node, as /proc, /sys and the kubelet's checkpoint show it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import orjson

from muster.agent.node import files
from muster.agent.policy.amounts import Amounts
from muster.agent.policy.cores import Cpus, Zone
from muster.inputs import InputError, limits
from muster.inputs.files import read_text

T = TypeVar("T")

_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")


class Unreadable(Exception):
    """The message names the file and the cause."""


class Memory(NamedTuple):
    working_set: int
    held: int
    """What the kernel cannot take back. A full page cache is no reason to evict."""


@dataclass(frozen=True)
class Machine:
    """Its readings raise `Unreadable`."""

    proc: Path
    sys: Path
    cpu_manager_state: Path | None

    def capacity(self) -> Amounts:
        memory = _parse(f"{self.proc}/meminfo", lambda text: files.field(text, "MemTotal:"))
        return Amounts(1000 * len(self.online()), 1024 * memory)

    def online(self) -> Cpus:
        return _cpus(f"{self.sys}/devices/system/cpu/online")

    def cpu_seconds(self) -> float:
        def busy(text: str) -> float:
            _, user, nice, system, _, _, irq, softirq, *_ = text.partition("\n")[0].split()
            return sum(map(files.number, (user, nice, system, irq, softirq))) * _TICK_SECONDS

        return _parse(f"{self.proc}/stat", busy)

    def memory(self) -> Memory:
        def used(text: str) -> Memory:
            whole, available, *spare = (
                1024 * files.field(text, f"{name}:")
                for name in (
                    "MemTotal",
                    "MemAvailable",
                    "MemFree",
                    "Inactive(file)",
                    "SReclaimable",
                )
            )
            return Memory(max(whole - sum(spare), 0), max(whole - available, 0))

        return _parse(f"{self.proc}/meminfo", used)

    def pressure(self) -> dict[str, float]:
        return files.pressure(f"{self.proc}/pressure")

    def zones(self) -> list[Zone]:
        """A kernel built without NUMA has one."""
        system, online = f"{self.sys}/devices/system", self.online()
        cores = {
            _cpus(f"{system}/cpu/cpu{cpu}/topology/thread_siblings_list") & online for cpu in online
        }
        names = [name for name in files.folders(f"{system}/node") if re.match(r"node\d", name)]
        zones = [_cpus(f"{system}/node/{name}/cpulist", may_be_empty=True) for name in names]
        return [
            sorted((core for core in cores if core and core <= zone), key=min)
            for zone in zones or [online]
        ]

    def cpu_manager(self) -> str | None:
        """The kubelet's policy, such as `none` or `static`, if that can be told."""
        file = self.cpu_manager_state
        try:
            state = file and orjson.loads(read_text(file, limits.SMALL_FILE))
        except (InputError, ValueError):
            return None
        match state:
            case {"policyName": str(policy)}:
                return policy
        return None


def _cpus(path: str, may_be_empty: bool = False) -> Cpus:
    cpus = _parse(path, files.cpus_in)
    if not (cpus or may_be_empty):
        raise Unreadable(f"{path}: it names no CPU")
    return cpus


def _parse(path: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(files.read(path))
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise Unreadable(f"{path}: not as the kernel writes it: {error}") from error
