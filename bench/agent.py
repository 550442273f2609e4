"""`python -m bench agent`."""

import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.console import Console

from bench import meters, planes
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, Json, figure, table, write_json
from muster.config.qos import BATCH_CPU, BATCH_MEMORY, LABEL, Qos
from muster.objects import Object, manifests
from muster.sandbox import SandboxError
from muster.sandbox.cgroups import Kind
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.node_tree import GIB, NodeTree
from muster.sandbox.scheduler import Muster

MOST_PERCENT, MOST_MIB = 1, 100
CPUS = 64
CASES = {"calm": 0.2, "squeezed": 0.55}
"""With the part of the node that the services use."""
TURN_SECONDS = 10
"""So often a batch pod is replaced, and the agent's pages are fetched."""


def agent(
    pods: Annotated[int, typer.Option(min=4, help="Half of them are batch pods.")] = 110,
    seconds: Annotated[float, typer.Option(min=1, help="For each case.")] = 120,
    cgroup_version: Annotated[int, typer.Option(min=1, max=2)] = 2,
    json_file: JsonFile = RESULTS / "agent.json",
) -> None:
    """Measure the CPU and memory of `muster agent` on a full node."""
    need_linux()
    with planes.fresh() as plane:
        plane.install_chart(
            {"agent": {"enabled": True}, "config": {"overcommit": {"enabled": True}}}
        )
        cases = measure(plane, Kind(cgroup_version), pods, seconds)
    shown = table(
        f"The agent with {pods} pods", "Case", "% of a core", "Peak MiB", "Writes a second"
    )
    for name, each in cases.items():
        percent, mib = each["percent_of_a_core"], each["peak_mib"]
        shown.add_row(
            name,
            figure(percent) + VERDICTS[percent < MOST_PERCENT],
            figure(mib) + VERDICTS[mib < MOST_MIB],
            figure(each["writes_a_second"]),
        )
    Console().print(shown)
    report = {"pods": pods, "seconds": seconds, "cgroup_version": cgroup_version, "cases": cases}
    write_json(json_file, report)


def measure(plane: ControlPlane, kind: Kind, pods: int, seconds: float) -> dict[str, Json]:
    # In memory where possible, as a node's cgroups and /run are.
    with TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
        node = _Node(plane, NodeTree(Path(folder), kind, CPUS, 512 * GIB), pods)
        kubeconfig = plane.kubeconfig_for("muster-agent", node="n")
        options = ("--node=n", *node.tree.options())
        with Muster(plane, *options, command="agent", kubeconfig=kubeconfig) as running:
            running.wait_until_ready()
            return {name: _case(node, running, load, seconds) for name, load in CASES.items()}


class _Node:
    def __init__(self, plane: ControlPlane, tree: NodeTree, pods: int) -> None:
        self.plane, self.tree = plane, tree
        self.services = [f"service-{n}" for n in range(pods - pods // 2)]
        self.batch: list[str] = []
        self._millicores = CPUS * 1000 * 4 // 10 // (pods // 2)
        node = manifests.node("n", cpu=CPUS)
        node["status"]["allocatable"] = node["status"]["capacity"] | {"memory": "500Gi"}
        plane.api.create(node)
        for n, name in enumerate(self.services):
            qos = Qos.EXCLUSIVE if n < 2 else Qos.LATENCY_SENSITIVE if n % 2 else None
            pod = manifests.pod(name, cpu=1, memory="4Gi", labels={LABEL: qos} if qos else {})
            resources = pod["spec"]["containers"][0]["resources"]
            resources["limits"] = resources["requests"]
            self._start(pod)
        for _ in range(pods // 2):
            self._start_batch()

    def replace_a_batch_pod(self) -> None:
        name = self.batch.pop(0)
        self.tree.stop(name)
        self.plane.api.delete("Pod", name, gracePeriodSeconds=0)
        self._start_batch()

    def _start_batch(self) -> None:
        name = f"batch-{len(self.tree.pods)}"
        amounts = {BATCH_CPU: str(self._millicores), BATCH_MEMORY: "2Gi"}
        self._start(manifests.pod(name, resources=amounts))
        self.batch.append(name)
        self.tree.demand[name] = CPUS

    def _start(self, pod: Object) -> None:
        pod["spec"]["nodeName"], name = "n", pod["metadata"]["name"]
        status = self.tree.start(self.plane.api.create(pod))
        self.plane.api.patch("Pod", name, {"status": status}, subresource="status")
        self.tree.hold(name, GIB)


def _case(node: _Node, running: Muster, load: float, seconds: float) -> Json:
    noise = random.Random(0)

    def run(length: float) -> None:
        end = (before := time.monotonic()) + length
        while before < end:
            each = CPUS * load * noise.gauss(1, 0.1) / len(node.services)
            node.tree.demand |= dict.fromkeys(node.services, each)
            time.sleep(0.04)
            now = time.monotonic()
            node.tree.run(now - before)
            before = now

    def writes() -> float:
        return running.metric("muster_agent_writes_total") or 0

    run(min(seconds, TURN_SECONDS))
    written, began = writes(), meters.read(node.plane, [running.process])
    while (left := began.wall + seconds - time.perf_counter()) > 0:
        node.replace_a_batch_pod()
        for page in ("/metrics", "/readyz", "/healthz"):
            running.get(page)
        run(min(left, TURN_SECONDS))
    ended = meters.read(node.plane, [running.process])
    if running.get("/readyz")[1] != "enforcing\n":
        raise SandboxError(f"the agent was not enforcing:\n{running.process.log()}")
    return {
        "percent_of_a_core": 100 * (ended.cpu - began.cpu) / (ended.wall - began.wall),
        "peak_mib": meters.peak_mib(running.process),
        "writes_a_second": (writes() - written) / (ended.wall - began.wall),
    }
