"""The programs that bind the pods. Each is a process of its own with a ServiceAccount's token."""

import itertools
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from muster.sandbox import SandboxError
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.processes import Process
from muster.sandbox.scheduler import Muster

ENGINE_PHASES = ("read", "decide", "write")


@dataclass(frozen=True)
class Running:
    process: Process
    engine_seconds: Callable[[], dict[str, float]] = dict
    """CPU time by phase, for a contender that reports it."""


Start = Callable[[], Running]


@dataclass(frozen=True)
class Contender:
    name: str
    scheduler_name: str
    prepare: Callable[[ControlPlane], Start]
    """Does what is not to be timed, once the nodes and pods exist."""
    keeps_rules: bool = True


def prepare_muster(plane: ControlPlane, under: Sequence[str | Path] = ()) -> Start:
    kubeconfig = plane.kubeconfig_for()

    def start() -> Running:
        muster = Muster(plane, "--no-leader-election", kubeconfig=kubeconfig, under=under)

        def seconds_in(phase: str) -> float:
            seconds = muster.metric("muster_engine_cpu_seconds_total", phase=phase)
            if seconds is None:
                raise SandboxError(f"Muster's metrics have no CPU time for the phase {phase}")
            return seconds

        return Running(muster.process, lambda: {each: seconds_in(each) for each in ENGINE_PHASES})

    return start


def _prepare_kube_scheduler(plane: ControlPlane) -> Start:
    _add_account(plane, "kube-scheduler", "system:kube-scheduler", "system:volume-scheduler")
    kubeconfig = plane.kubeconfig_for("kube-scheduler")
    return lambda: Running(plane.start_kube_scheduler(kubeconfig))


def _prepare_bare_client(plane: ControlPlane) -> Start:
    _add_account(plane, "bare-client", "system:kube-scheduler")
    nodes = itertools.cycle(node["metadata"]["name"] for node in plane.api.list("Node"))
    bindings = [
        (
            plane.api.path("Pod", meta["name"], meta["namespace"]) + "/binding",
            {
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": meta["name"], "uid": meta["uid"]},
                "target": {"kind": "Node", "name": next(nodes)},
            },
        )
        for meta in (pod["metadata"] for pod in plane.api.list("Pod"))
    ]
    plan = {
        "server": plane.server,
        "authority": str(plane.authority),
        "token": plane.token_for("bare-client"),
        "bindings": bindings,
    }
    file = plane.folder / "bindings.json"
    file.write_text(json.dumps(plan))
    command = [sys.executable, str(Path(__file__).with_name("bare_client.py")), str(file)]
    return lambda: Running(plane.processes.start("bare-client", command))


def _add_account(plane: ControlPlane, name: str, *roles: str) -> None:
    # Beside Muster's own account: those of kube-system get a higher API priority level.
    plane.kubectl("create", "serviceaccount", name, "--namespace", NAMESPACE)
    for role in roles:
        plane.kubectl(
            *("create", "clusterrolebinding", f"{name}:{role}", f"--clusterrole={role}"),
            f"--serviceaccount={NAMESPACE}:{name}",
        )


MUSTER = Contender("muster", "muster", prepare_muster)
KUBE_SCHEDULER = Contender("kube-scheduler", "default-scheduler", _prepare_kube_scheduler)
BARE_CLIENT = Contender("bare-client", "bare-client", _prepare_bare_client, keeps_rules=False)
CONTENDERS = {each.name: each for each in (MUSTER, KUBE_SCHEDULER, BARE_CLIENT)}
