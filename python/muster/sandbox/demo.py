"""The demo's course: start a cluster, let Muster schedule it, show the outcome and audit it."""

import dataclasses
import json
import re
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from muster.sandbox import binaries, pods, report
from muster.sandbox.api import Object
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import CLAIM_CONTROLLER, NAMESPACE, ControlPlane
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.report import plain
from muster.sandbox.scheduler import Muster
from muster.sandbox.settling import settle
from muster.sandbox.snapshot import Snapshot

_MOST_FINDINGS_SHOWN = 20
_CONTROLLERS = (
    "job",
    "cronjob",
    "deployment",
    "replicaset",
    "statefulset",
    "disruption",
    "garbagecollector",
    "namespace",
    CLAIM_CONTROLLER,
)


@dataclasses.dataclass(frozen=True)
class Demo:
    settings: Object
    nodes: Sequence[Object]
    queues: Sequence[Object]
    pods: Sequence[Object]
    late_pods: Sequence[Object]
    """Submitted once each of the others runs or has its reason."""
    in_full: bool
    """Show every job and node, not a summary."""
    as_json: bool
    keep: bool

    def run(self) -> bool:
        """Return whether the audit was clean."""
        notes = Console(stderr=True, highlight=False, soft_wrap=True)
        binaries.fetch()
        notes.print("Starting etcd and kube-apiserver on loopback")
        with ControlPlane() as plane, Kubelet(plane.api) as kubelet:
            notes.print("Installing Muster's chart with Helm")
            plane.install_chart({"config": self.settings})
            notes.print(f"Adding {len(self.nodes):,} simulated nodes and {len(self.pods):,} pods")
            # Everything is there before Muster starts, so fair share decides and not who was first.
            plane.api.create_all([*self.nodes, *self.queues, *self.pods])
            notes.print("Running Muster")
            with Muster(plane) as muster:

                def check() -> None:
                    for part in (plane.etcd, plane.api_server, muster.process, kubelet):
                        part.check()

                def follow(lull: float) -> None:
                    with notes.status("Scheduling") as status:
                        for tally in settle(plane.api, check, lull):
                            status.update(
                                f"{tally.bound:,} pods bound, {tally.explained:,} waiting"
                            )

                started = time.monotonic()
                if self.late_pods:
                    follow(lull=0)
                    notes.print("Adding work for a queue whose guarantee is lent out")
                    plane.api.create_all(self.late_pods)
                follow(lull=2)
                notes.print(f"At rest after {time.monotonic() - started:.0f} s\n")

                cluster = Snapshot.read(plane.api)
                findings = list(dict.fromkeys([*audit(cluster), *kubelet.faults]))
                self._show(cluster, findings)
                if self.keep:
                    _stay_up(plane, muster, cluster, notes, check)
        return not findings

    def _show(self, cluster: Snapshot, findings: list[str]) -> None:
        summary = report.Summary.of(cluster)
        if self.as_json:
            print(json.dumps(dataclasses.asdict(summary) | {"findings": findings}), flush=True)
            return
        console = Console(highlight=False)
        for table in (report.in_full if self.in_full else report.in_summary)(cluster):
            console.print(table)
        console.print(report.totals(summary))
        if findings:
            console.print(plain(f"Audit failed. Findings: {len(findings):,}.", "bold red"))
            for finding in findings[:_MOST_FINDINGS_SHOWN]:
                console.print(plain(f"  {finding}"))
        else:
            verdict = "Audit passed: nothing is overfilled, and no gang is partial or scattered."
            console.print(plain(verdict, "green"))


def _stay_up(
    plane: ControlPlane,
    muster: Muster,
    cluster: Snapshot,
    notes: Console,
    check: Callable[[], None],
) -> None:
    # Muster runs beside this cluster, so the chart's Deployment must not make pods in it.
    plane.api.patch("Deployment", "muster", {"spec": {"replicas": 0}}, NAMESPACE)
    plane.start_controller_manager(_CONTROLLERS)
    kubectl = shlex.quote(str(plane.binaries / "kubectl"))
    with suppress(KeyboardInterrupt):
        url = _start_dashboard(plane)
        notes.print(
            plain(
                "\nThe cluster stays up until you press Ctrl-C. In another terminal:\n\n"
                f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}\n"
                f"  {kubectl} get queues,pods\n"
                + "".join(f"  {_command()} {each}\n" for each in _to_try(cluster))
                + f"\nThe dashboard is at {url}\n"
                f"Muster's metrics are at http://127.0.0.1:{muster.port}/metrics"
            )
        )
        while True:
            check()
            time.sleep(1)


def _start_dashboard(plane: ControlPlane) -> str:
    """Returns its address."""
    line = [sys.executable, "-m", "muster", "dashboard", "--kubeconfig", str(plane.kubeconfig)]
    child = plane.processes.start("dashboard", line)
    printed = re.compile(r"^(http://\S+)\n", re.MULTILINE)
    return child.wait_for(lambda: printed.search(child.log()), "the dashboard")[1]


def _command() -> str:
    """How to run this very Muster from another terminal, which may lack this one's PATH."""
    script = Path(sys.executable).with_name("muster")
    return shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "muster"])


def _to_try(cluster: Snapshot) -> list[str]:
    waiting = [pod for pod in cluster.workload_pods() if pods.waiting_reason(pod)]
    explain = [f"explain pod/{pod['metadata']['name']}" for pod in waiting[-1:]]
    return ["queues", "jobs", "nodes", *explain]
