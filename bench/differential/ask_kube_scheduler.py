"""Gets kube-scheduler's verdicts without letting it change anything.

Its account may only read, and write pods' status. So for a pod that fits it is refused the bind, or
the write to a volume or claim, forgets the pod, and then reports an error. The next probe finds the
same cluster, with no watch to wait for.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from bench.differential import stage
from bench.differential.answers import PATIENCE_SECONDS, Changes, Verdict, refusal
from bench.differential.probes import Probe
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import DEVICE_GATES, NAMESPACE, ControlPlane
from muster.sandbox.processes import Process

_ACCOUNT = "dry-kube-scheduler"
_FAILED_TO_BIND = ("running Bind plugin", "running PreBind plugin")
_NEVER_SECONDS = 24 * 3600


def ask_kube_scheduler(plane: ControlPlane, probes: list[Probe]) -> dict[str, Verdict]:
    verdicts = {}
    with (
        stage.ready(plane.api, probes) as submit,
        _account(plane) as kubeconfig,
        _start(plane, kubeconfig) as process,
        Changes(plane.api, "Pod") as changes,
    ):
        for probe in probes:
            submit(probe)
            verdicts[probe.name] = _verdict(probe, changes, process)
    return verdicts


def _verdict(probe: Probe, changes: Changes, process: Process) -> Verdict:
    for pod in changes.until_quiet(PATIENCE_SECONDS):
        if pod["metadata"]["name"] == probe.name and (why := refusal(pod)):
            if why[1].startswith(_FAILED_TO_BIND):
                return Verdict(True, "placed")
            return Verdict(False, ": ".join(why))
    process.check()
    raise SandboxError(f"kube-scheduler gave no verdict on {probe.name}")


def _start(plane: ControlPlane, kubeconfig: Path) -> Process:
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": -1},
        # A probe that was tried again could hold its node while another is judged.
        "podInitialBackoffSeconds": _NEVER_SECONDS,
        "podMaxBackoffSeconds": _NEVER_SECONDS,
        # Under Muster's name it takes the very same manifests.
        "profiles": [
            {"schedulerName": "muster", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        ],
    }
    file = plane.folder / f"{_ACCOUNT}.yaml"
    file.write_text(yaml.safe_dump(configuration))
    command = [
        *(str(plane.binaries / "kube-scheduler"), f"--config={file}", "--secure-port=0"),
        f"--feature-gates=SchedulerPopFromBackoffQ=false,{DEVICE_GATES}",
    ]
    return plane.processes.start("kube-scheduler", command)


@contextmanager
def _account(plane: ControlPlane) -> Iterator[Path]:
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": _ACCOUNT}}
    account = {"name": _ACCOUNT, "namespace": NAMESPACE}
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch", "update"]},
    ]
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": _ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    with ExitStack() as stack:
        for item in (
            {**rbac, "kind": "ClusterRole", "rules": rules},
            {**rbac, "kind": "ClusterRoleBinding", **binding},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        ):
            created = plane.api.create(item)
            stack.callback(plane.api.delete, created["kind"], _ACCOUNT, NAMESPACE)
        yield plane.kubeconfig_for(_ACCOUNT)
