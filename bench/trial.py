"""One contender on one workload and a fresh control plane, measured from the outside."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from bench import planes
from bench.binds import watch_binds
from bench.contenders import Contender
from bench.workloads import Workload
from muster.sandbox import SandboxError, pods
from muster.sandbox.audit import audit
from muster.sandbox.processes import Process
from muster.sandbox.snapshot import Snapshot

BINDING, FROM_START = "binding", "from_start"
SPANS = (BINDING, FROM_START)

_TRAILING_SECONDS = 1


@dataclass(frozen=True)
class Figures:
    pods_a_second: float
    cpu_ms_a_pod: float
    server_cpu_ms_a_pod: float


@dataclass(frozen=True)
class Trial:
    spans: dict[str, Figures]
    engine_cpu_ms_a_pod: dict[str, float]


@dataclass(frozen=True)
class _Reading:
    wall: float
    cpu: float
    server_cpu: float


def run_trial(contender: Contender, workload: Workload, node_count: int, pod_count: int) -> Trial:
    with planes.fresh() as plane:
        plane.api.create_all(workload.objects(node_count, pod_count, contender.scheduler_name))
        start = contender.prepare(plane)
        _, version = plane.api.snapshot("Pod", limit="1")

        def read(*processes: Process) -> _Reading:
            return _Reading(
                time.perf_counter(), _cpu(*processes), _cpu(plane.etcd, plane.api_server)
            )

        launch = read()
        running = start()
        binds = watch_binds(plane.api, version, running.process)
        next(binds)
        first = read(running.process)
        for _ in range(pod_count - 1):
            next(binds)
        finished = time.perf_counter()
        binds.close()
        # What a bind still causes, such as its watch event or an Event, is part of its cost.
        time.sleep(_TRAILING_SECONDS)
        running.process.check()
        last = read(running.process)
        engine = running.engine_seconds()
        running.process.stop(by=signal.SIGINT)
        _verify(contender, workload, Snapshot.read(plane.api), pod_count)

    def since(begin: _Reading, count: int) -> Figures:
        return Figures(
            count / (finished - begin.wall),
            1000 * (last.cpu - begin.cpu) / count,
            1000 * (last.server_cpu - begin.server_cpu) / count,
        )

    return Trial(
        {BINDING: since(first, pod_count - 1), FROM_START: since(launch, pod_count)},
        {phase: 1000 * seconds / pod_count for phase, seconds in engine.items()},
    )


def _cpu(*processes: Process) -> float:
    """User and system seconds of every thread: fields 14 and 15 in proc_pid_stat(5)."""
    ticks = 0
    for process in processes:
        from_third_field = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(from_third_field[11]) + int(from_third_field[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def _verify(contender: Contender, workload: Workload, cluster: Snapshot, pod_count: int) -> None:
    findings = audit(cluster)
    bound = sum(pods.node_of(pod) in cluster.nodes for pod in cluster.pods.values())
    if bound != pod_count:
        findings.append(f"{bound} of {pod_count} pods are bound to a node that exists")
    elif workload.faults:
        findings += workload.faults(cluster)
    if findings:
        raise SandboxError(f"{contender.name} failed the audit: {'; '.join(findings[:5])}")
