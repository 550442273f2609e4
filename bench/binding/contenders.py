"""The programs that bind the pods. Each is a process of its own with a ServiceAccount's token."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.binding.dialects import Dialect, muster_marks
from bench.binding.shape import room_for
from bench.binding.workloads import Load, Skill
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.processes import Process
from muster.sandbox.scheduler import Muster

ENGINE_PHASES = ("read", "decide", "write")


@dataclass(frozen=True)
class Running:
    processes: Sequence[Process]
    engine_seconds: Callable[[], dict[str, float]] = dict
    """CPU time by phase, for a contender that reports it."""


Start = Callable[[], Running]


@dataclass(frozen=True)
class Contender:
    name: str
    dialect: Dialect
    install: Callable[[ControlPlane], None]
    """Creates what it needs in the cluster, before the pods."""
    prepare: Callable[[ControlPlane, Load], Start]
    """Does whatever else is not to be timed."""
    skills: Skill = Skill.NONE


def prepare_muster(plane: ControlPlane, under: Sequence[str | Path] = ()) -> Start:
    kubeconfig = plane.kubeconfig_for()

    def start() -> Running:
        muster = Muster(plane, "--no-leader-election", kubeconfig=kubeconfig, under=under)

        def seconds_in(phase: str) -> float:
            seconds = muster.metric("muster_engine_cpu_seconds_total", phase=phase)
            if seconds is None:
                raise SandboxError(f"Muster's metrics have no CPU time for the phase {phase}")
            return seconds

        return Running([muster.process], lambda: {each: seconds_in(each) for each in ENGINE_PHASES})

    return start


def _prepare_kube_scheduler(plane: ControlPlane, _: Load) -> Start:
    kubeconfig = plane.kubeconfig_for("kube-scheduler")
    return lambda: Running([plane.start_kube_scheduler(kubeconfig)])


def _prepare_bare_client(plane: ControlPlane, load: Load) -> Start:
    room = room_for(load.gangs[0].pods[0], load.nodes)
    places = (node for turn in range(max(room.values())) for node in room if turn < room[node])
    bindings = [
        (
            plane.api.path("Pod", meta["name"], meta["namespace"]) + "/binding",
            {
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": meta["name"], "uid": meta["uid"]},
                "target": {"kind": "Node", "name": next(places)},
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
    return lambda: Running([plane.processes.start("bare-client", command)])


def exempt_from_flow_control(plane: ControlPlane) -> None:
    """The API server would otherwise answer a burst of binds with 429, and make the sender wait."""
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    accounts = {"kind": "ServiceAccount", "serviceAccount": {"namespace": NAMESPACE, "name": "*"}}
    rule = {"subjects": [accounts], "resourceRules": [everything | {"clusterScope": True}]}
    plane.api.create(
        {
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": "contenders"},
            "spec": {"priorityLevelConfiguration": {"name": "exempt"}, "rules": [rule]},
        }
    )


def add_account(plane: ControlPlane, name: str, *roles: str) -> None:
    # Beside Muster's own account, so that one rule gives them all their API priority.
    account = {"name": name, "namespace": NAMESPACE}
    plane.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    plane.api.create_all(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"{name}:{role}"},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", **account}],
        }
        for role in roles
    )


MUSTER = Contender(
    "muster",
    Dialect("muster", muster_marks),
    lambda _: None,  # every control plane has the chart
    lambda plane, _: prepare_muster(plane),
    ~Skill.NONE,
)
BY_LABELS = replace(MUSTER, name="muster-by-labels")
"""The peer of a Muster that is given its gangs in another way."""
KUBE_SCHEDULER = Contender(
    "kube-scheduler",
    Dialect("default-scheduler"),
    lambda plane: add_account(
        plane, "kube-scheduler", "system:kube-scheduler", "system:volume-scheduler"
    ),
    _prepare_kube_scheduler,
    ~Skill.SHARES,
)
BARE_CLIENT = Contender(
    "bare-client",
    Dialect("bare-client"),
    lambda plane: add_account(plane, "bare-client", "system:kube-scheduler"),
    _prepare_bare_client,
)
CONTENDERS = {each.name: each for each in (MUSTER, KUBE_SCHEDULER, BARE_CLIENT)}
