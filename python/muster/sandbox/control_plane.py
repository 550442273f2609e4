"""Real etcd and kube-apiserver on loopback, and the Kubernetes programs that talk to them."""

import json
import secrets
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import yaml

from muster.objects import Object
from muster.sandbox import SandboxError, binaries
from muster.sandbox.api import Api, ApiError
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports
from muster.sandbox.processes import Process, ProcessGroup, loopback_environment

NAMESPACE = "muster-system"
# In the repository this is a link to charts/muster, which the wheel and the sdist follow.
CHART = (Path(__file__).parent / "chart").resolve()

DEVICE_GATES = "DRADeviceTaints=true,DRAConsumableCapacity=true,DRAPartitionableDevices=true"
"""These are alpha in Kubernetes 1.34. Without them the API server drops their fields unsaid."""
CLAIM_CONTROLLER = "resourceclaim-controller"
"""Makes claims from templates, and frees those of pods that have ended."""


class ControlPlane:
    """Use as a context manager: nothing that it started, or wrote to disk, outlives it."""

    def __init__(self, saved: Path | None = None) -> None:
        """It starts empty, or with the objects in a file that `save` wrote."""
        self._saved = saved

    def __enter__(self) -> Self:
        self.binaries = binaries.fetch()
        with ExitStack() as stack:
            self.processes = ProcessGroup()
            stack.callback(self.processes.close)
            self.folder = self.processes.folder
            client_port, peer_port, api_port = free_ports(3)
            self.server = f"https://127.0.0.1:{api_port}"
            self.authority = self.folder / "apiserver.crt"
            self.key = self.folder / "apiserver.key"
            self.tunnel = self.folder / "tunnel"
            """The API server reaches pods only by an HTTP proxy at this socket, if one is run."""
            self.token = secrets.token_hex(16)
            """The administrator's."""
            self.api = Api(self.server, self.authority, self.token)
            stack.callback(self.api.close)

            self._etcd_url = f"http://127.0.0.1:{client_port}"
            self.etcd = self._start_etcd(peer_port)
            self.api_server = self._start_api_server(api_port)
            self.wait_until_ready()
            self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            self.etcd.check()
            return self.api_is_ready()

        self.api_server.wait_for(is_ready, "the API server to become ready", 120)

    def api_is_ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            self.api.request("GET", "/api/v1/namespaces/default")
        except ApiError:
            return False
        return True

    def save(self, file: Path) -> None:
        self._run("etcdctl", [f"--endpoints={self._etcd_url}", "snapshot", "save", file])

    def token_for(
        self, account: str = "muster", namespace: str = NAMESPACE, node: str = "", secret: str = ""
    ) -> str:
        """With `node`, it names that Node, as the token of a pod there does.

        With `secret`, it stops working when that Secret is deleted.
        """
        path = self.api.path("ServiceAccount", account, namespace) + "/token"
        kind, name = ("Node", node) if node else ("Secret", secret)
        bound = {"apiVersion": "v1", "kind": kind, "name": name} if name else None
        request = {"spec": {"expirationSeconds": 30 * 24 * 3600, "boundObjectRef": bound}}
        return str(json.loads(self.api.request("POST", path, request))["status"]["token"])

    def kubeconfig_for(
        self, account: str = "muster", namespace: str = NAMESPACE, node: str = ""
    ) -> Path:
        """A kubeconfig with the rights of one ServiceAccount and no others."""
        token = self.token_for(account, namespace, node)
        return self.write_kubeconfig(f"{namespace}.{account}", {"token": token})

    def write_kubeconfig(self, user: str, credentials: Object, server: str = "") -> Path:
        """`server` is the URL of a proxy before the API server."""
        cluster = {"server": server or self.server, "certificate-authority": str(self.authority)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "current-context": "sandbox",
        }
        # A new name each time, so that a process never finds its file half rewritten.
        file = self.folder / f"{user}-{secrets.token_hex(3)}.kubeconfig"
        file.touch(mode=0o600)
        file.write_text(yaml.safe_dump(kubeconfig))
        return file

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        own = ("--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "kubectl")
        return self._run("kubectl", [*own, *arguments], stdin)

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._run("helm", ["--kubeconfig", self.kubeconfig, *arguments], stdin)

    def install_chart(self, values: Object | None = None, namespace: str = NAMESPACE) -> None:
        """Install or upgrade Muster's chart. Nothing runs its Deployment: see `Muster`.

        So nothing stands behind its Service either, and the webhook is left out unless `values`
        give it a URL on loopback. What was edited since the last install is overwritten.
        """
        values = values or {}
        webhook = values.get("webhook", {})
        if not webhook.get("url", "").startswith("https://127.0.0.1:"):
            values = values | {"webhook": webhook | {"enabled": False}}
        self.helm(
            *("upgrade", "--install", "muster", CHART, "--namespace", namespace),
            *("--create-namespace", "--force-conflicts", "--values", "-"),
            stdin=json.dumps(values),
        )
        wait_for(self._definitions_are_established, "the chart's CRDs to be served")

    def start_controller_manager(
        self, controllers: Sequence[str] = ("job", "garbagecollector")
    ) -> Process:
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--feature-gates={DEVICE_GATES}",
            "--leader-elect=false",
            # By default the controllers send 20 requests a second, and Jobs would wait on that.
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            "--secure-port=0",
        )

    def start_kube_scheduler(self, kubeconfig: Path | None = None) -> Process:
        """Start kube-scheduler with its client's rate limit lifted."""
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(kubeconfig or self.kubeconfig), "qps": -1},
        }
        file = self.folder / "kube-scheduler.yaml"
        file.write_text(yaml.safe_dump(configuration))
        return self._start("kube-scheduler", f"--config={file}", "--secure-port=0")

    def _start_etcd(self, peer_port: int) -> Process:
        peer = f"http://127.0.0.1:{peer_port}"
        member = (
            f"--data-dir={self.folder / 'etcd'}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        if self._saved:
            # From etcd 3.5 on, this is the job of a program of its own.
            tool = "etcdutl" if (self.binaries / "etcdutl").exists() else "etcdctl"
            self._run(tool, ["snapshot", "restore", self._saved, *member])
        return self._start(
            "etcd",
            *member,
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
        )

    def _start_api_server(self, port: int) -> Process:
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        tunnel = {
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": str(self.tunnel)}},
        }
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": tunnel}],
        }
        (self.folder / "egress.yaml").write_text(yaml.safe_dump(egress))
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--egress-selector-config-file={self.folder / 'egress.yaml'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            # The server makes its own certificate before it reads the key that signs tokens, so
            # one key serves for both and the sandbox needs no cryptography library.
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            # Each waits for a controller that does not run here: one to give a namespace its
            # default ServiceAccount, the other to lift a new node's not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--delete-collection-workers=8",
            f"--feature-gates={DEVICE_GATES}",
            "--runtime-config=resource.k8s.io/v1alpha3=true",  # for DeviceTaintRules
        )

    def _definitions_are_established(self) -> bool:
        return all(
            any(
                condition["type"] == "Established" and condition["status"] == "True"
                for condition in definition["status"].get("conditions") or ()
            )
            for definition in self.api.list("CustomResourceDefinition")
        )

    def _start(self, program: str, *arguments: str) -> Process:
        return self.processes.start(program, [self.binaries / program, *arguments])

    def _run(self, program: str, arguments: Sequence[str | Path], stdin: str = "") -> str:
        # Keeps the user's own plugins, preferences and caches out of it, and untouched.
        private = {
            name: str(self.folder / "home")
            for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
        }
        result = subprocess.run(
            [self.binaries / program, *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            env=loopback_environment() | private,
            process_group=self.processes.id,
        )
        if result.returncode:
            raise SandboxError(f"{program} failed: {result.stderr.strip()}")
        return result.stdout
