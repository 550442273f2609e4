"""Keeps the demo's cluster up, and makes it fit for what the manual has a user try."""

import re
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from muster.objects import Object, Objects, pods
from muster.sandbox.control_plane import CLAIM_CONTROLLER, NAMESPACE, ControlPlane
from muster.sandbox.ports import free_ports
from muster.sandbox.scheduler import Muster
from muster.terminal import plain

_CONTROLLERS = (
    *("job", "cronjob", "deployment", "replicaset", "statefulset", "disruption"),
    *("garbagecollector", "namespace", "clusterrole-aggregation", CLAIM_CONTROLLER),
)


def stay_up(
    plane: ControlPlane,
    settings: Object,
    submitted: Objects,
    notes: Console,
    check: Callable[[], None],
) -> None:
    """Until Ctrl-C, with a Muster of its own that serves the webhook. `check` raises to give up."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with suppress(KeyboardInterrupt):
        plane.install_chart({"config": settings, "webhook": {"url": f"https://{address}"}})
        # Muster runs beside this cluster, so the chart's Deployment must not make pods in it. Helm
        # does not own this field, and so a user's `helm upgrade` does not dispute it.
        plane.api.patch("Deployment", "muster", {"spec": {"paused": True}}, NAMESPACE)
        plane.start_controller_manager(_CONTROLLERS)
        with Muster(plane, "--webhook-listen", address) as muster:
            muster.wait_until_ready()
            url = _start_dashboard(plane)
            notes.print(
                plain(
                    "\nThe cluster stays up until you press Ctrl-C. In another terminal:\n\n"
                    + "".join(f"  {each}\n" for each in _to_try(plane, submitted))
                    + f"\nThe dashboard is at {url}\n"
                    f"Muster's metrics are at http://127.0.0.1:{muster.port}/metrics"
                )
            )
            while True:
                check()
                muster.process.check()
                time.sleep(1)


def _start_dashboard(plane: ControlPlane) -> str:
    """Returns its address."""
    line = [sys.executable, "-m", "muster", "dashboard", "--kubeconfig", str(plane.kubeconfig)]
    child = plane.processes.start("dashboard", line)
    printed = re.compile(r"^(http://\S+)\n", re.MULTILINE)
    return child.wait_for(lambda: printed.search(child.log()), "the dashboard")[1]


def _to_try(plane: ControlPlane, submitted: Objects) -> list[str]:
    waiting = [pod for pod in submitted if pods.waiting_reason(pod)]
    explain = [f"explain pod/{pod['metadata']['name']}" for pod in waiting[-1:]]
    return [
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f'export PATH={shlex.quote(str(plane.binaries))}:"$PATH"  # for kubectl and helm',
        "kubectl get queues,pods",
        *(f"{_command()} {each}" for each in ("queues", "jobs", "nodes", *explain)),
    ]


def _command() -> str:
    """How to run this very Muster from another terminal, which may lack this one's PATH."""
    script = Path(sys.executable).with_name("muster")
    return shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "muster"])
