"""What a contender costs, read from outside it."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from muster.sandbox import SandboxError
from muster.sandbox.api import Api
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.processes import Process

_WRITING_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_IDLE_SECONDS, _IDLE_CPU_SECONDS, _MOST_IDLE_TRIES = 0.25, 0.04, 60


@dataclass(frozen=True)
class Reading:
    wall: float
    cpu: float
    server_cpu: float

    def costs_since(self, earlier: "Reading", pod_count: int) -> dict[str, float]:
        return {
            "cpu_ms_a_pod": 1000 * (self.cpu - earlier.cpu) / pod_count,
            "server_cpu_ms_a_pod": 1000 * (self.server_cpu - earlier.server_cpu) / pod_count,
        }


def need_linux() -> None:
    if sys.platform != "linux":
        raise SandboxError("CPU time and memory are read from /proc, so this needs Linux")


def read(plane: ControlPlane, processes: Iterable[Process] = ()) -> Reading:
    return Reading(time.perf_counter(), _cpu(processes), _cpu((plane.etcd, plane.api_server)))


def peak_mib(process: Process) -> float:
    return _mib(process.pid, "VmHWM")


def resident_mib(pid: int) -> float:
    return _mib(pid, "VmRSS")


def wait_until_idle(plane: ControlPlane) -> None:
    """So that no contender pays for what the set-up has left the servers to do."""
    for _ in range(_MOST_IDLE_TRIES):
        before = read(plane)
        time.sleep(_IDLE_SECONDS)
        if read(plane).server_cpu - before.server_cpu <= _IDLE_CPU_SECONDS:
            return


def writes(api: Api) -> Counter[str]:
    """The API server's count of requests to write, by keys such as `POST pods/binding 201`."""
    lines = api.request("GET", "/metrics", accept="text/plain").decode().splitlines()
    wanted = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
    counts: Counter[str] = Counter()
    for family in text_string_to_metric_families(wanted):
        for labels, count in ((sample.labels, int(sample.value)) for sample in family.samples):
            # The server renews a lease of its own, and no contender has one.
            if labels["verb"] in _WRITING_VERBS and labels["resource"] != "leases":
                resource = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
                counts[f"{labels['verb']} {resource} {labels['code']}"] += count
    return counts


def _mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def _cpu(processes: Iterable[Process]) -> float:
    """User and system seconds of every thread: fields 14 and 15 in proc_pid_stat(5)."""
    ticks = 0
    for process in processes:
        from_third_field = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(from_third_field[11]) + int(from_third_field[12])
    return ticks / os.sysconf("SC_CLK_TCK")
