"""The demo's course: start a cluster, let Muster schedule it, show the outcome and audit it."""

import dataclasses
import json
import time
from collections.abc import Sequence

from rich.console import Console

from muster.objects import Object
from muster.sandbox import binaries, report
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.playground import stay_up
from muster.sandbox.scheduler import Muster
from muster.sandbox.settling import settle
from muster.sandbox.snapshot import Snapshot
from muster.terminal import plain

_MOST_FINDINGS_SHOWN = 20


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

            def check_cluster() -> None:
                for part in (plane.etcd, plane.api_server, kubelet):
                    part.check()

            with Muster(plane) as muster:

                def check() -> None:
                    check_cluster()
                    muster.process.check()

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
                    muster.process.stop()
                    stay_up(plane, self.settings, cluster.workload_pods(), notes, check_cluster)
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
