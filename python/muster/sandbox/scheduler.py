"""`muster run` as a child process, with the rights that the chart gives it and no others."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.ports import free_ports


class Muster:
    """Starts at once. As a context manager, it is killed on leaving."""

    def __init__(
        self,
        plane: ControlPlane,
        *arguments: str | Path,
        kubeconfig: Path | None = None,
        under: Sequence[str | Path] = (),
        forked: bool = False,
        command: str = "run",
    ) -> None:
        """`under` is a command to run it with, such as a profiler. `forked` starts it sooner."""
        self._plane = plane
        (self.port,) = free_ports(1)
        run: list[str | Path] = [
            *(command, "--kubeconfig", kubeconfig or plane.kubeconfig_for()),
            *("--listen", f"127.0.0.1:{self.port}"),
            *arguments,
        ]
        if forked:
            self.process = plane.processes.fork_muster(run)
        else:
            line = [*under, sys.executable, "-m", "muster", *run]
            self.process = plane.processes.start("muster", line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its pages. The status is 0 if no answer came."""
        with urllib3.HTTPConnectionPool("127.0.0.1", self.port, retries=False, timeout=30) as pool:
            try:
                response = pool.request("GET", path)
            except urllib3.exceptions.HTTPError:
                return 0, ""
            return response.status, response.data.decode()

    def wait_until_ready(self) -> Self:
        self.process.wait_for(lambda: self.get("/readyz")[0] == 200, "Muster to become ready")
        return self

    def wait_until_answering(self, namespace: str = NAMESPACE) -> Self:
        """Until it leads, and has said where it takes questions."""

        def has_announced() -> bool:
            lease = self._plane.api.find("Lease", "muster-queries", namespace)
            holder = lease and lease["spec"].get("holderIdentity")
            # The Lease outlives a Muster that was killed, so it must name this one.
            is_own = holder and holder in self.process.log()
            return bool(is_own and self.get("/readyz")[1] == "leading\n")

        self.process.wait_for(has_announced, "Muster to take questions")
        return self

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples with this name and at least these labels, if there are any."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
