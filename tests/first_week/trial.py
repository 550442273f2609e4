"""The cluster on which Muster is tried for a week, and the people who try it.

People act only through kubectl, Helm and the `muster` command. The trial itself plays the machines:
it runs the Deployment's replicas, and ends pods.
"""

import json
import shlex
import threading
from contextlib import contextmanager

import yaml
from operators import Operators
from sizes import IS_FULL_SIZE, size
from typer.testing import CliRunner

from muster.cli import app
from muster.objects import pods as facts
from muster.objects.manifests import namespace, node
from muster.objects.names import RACK
from muster.sandbox import definitions
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports
from muster.sandbox.scheduler import Muster
from muster.sandbox.snapshot import Snapshot

SAVES_ITS_WORK = "example.com/saves-its-work"
"""A pod with this label uses its grace period. Any other exits at once."""
TEAMS = {"ada": "vision", "bob": "vision", "lin": "language", "sam": "serving"}
"""Each team has a namespace and a queue of its name."""


class Person:
    def __init__(self, plane, kubeconfig):
        self._plane, self._kubeconfig = plane, kubeconfig

    def kubectl(self, line, *manifests):
        text = yaml.dump_all(manifests, Dumper=yaml.CSafeDumper)
        return self._plane.kubectl("--kubeconfig", self._kubeconfig, *shlex.split(line), stdin=text)

    def apply(self, *manifests):
        self.kubectl("apply -f -", *manifests)

    def muster(self, line, *manifests, status=0):
        """In this process, which saves a second each time. Returns all that it printed."""
        result = self._muster(line, manifests)
        assert result.exit_code == status, result.output
        return result.output

    def ask(self, line, *manifests):
        """As JSON, and from the scheduler. None if the command fails."""
        result = self._muster(f"{line} -o json", manifests)
        answer = None if result.exit_code else json.loads(result.stdout)
        return answer if answer and answer.get("source", "scheduler") == "scheduler" else None

    def _muster(self, line, manifests):
        env, text = {"KUBECONFIG": str(self._kubeconfig)}, yaml.safe_dump_all(manifests)
        return CliRunner().invoke(app, shlex.split(line), text, env, catch_exceptions=False)


class Trial:
    def __init__(self, plane, kubelet, onlooker):
        self.plane, self.api, self.kubelet, self.onlooker = plane, plane.api, kubelet, onlooker
        self.actors, self.replicas = [], {}
        self.expected_victims = 0
        """How many pods the steps so far have had a reason to see evicted."""
        (self.webhook_port,) = free_ports(1)
        kubelet.backdate_failures(60)
        kubelet.use_grace_periods(lambda pod: SAVES_ITS_WORK in facts.labels(pod))
        names = [f"{rack}{index}" for rack in "ab" for index in range(4)]
        self.api.create_all(node(name, 8, labels={RACK: name[0]}) for name in names)
        self.api.create_all(map(namespace, set(TEAMS.values())))
        self.operators = Operators(self, "vision", kinds=("PyTorchJob", "RayCluster"))
        self._extend_edit({"kubeflow.org": "pytorchjobs", "ray.io": "rayclusters"})
        plane.start_controller_manager(["job", "garbagecollector", "clusterrole-aggregation"])
        plane.start_kube_scheduler()
        self.operator = Person(plane, plane.kubeconfig)
        self.ada, self.bob, self.lin, self.sam = (self._hire(*each) for each in TEAMS.items())

    # The Deployment, which no kubelet runs

    def start_replicas(self):
        for name in ("first", "second"):
            if name not in self.replicas:
                # The API server can call only one address outside the cluster.
                webhook = ("--webhook-listen", f"127.0.0.1:{self.webhook_port}") * (name == "first")
                self.replicas[name] = Muster(self.plane, *webhook, forked=True).wait_until_ready()
        self.until(lambda: self.operator.ask("queues"), "the scheduler to answer")

    def stop_replicas(self):
        while self.replicas:
            assert self.replicas.popitem()[1].process.stop() == 0

    def roll_out(self):
        for name in list(self.replicas):
            assert self.replicas.pop(name).process.stop() == 0
            self.start_replicas()

    def leader(self):
        def probe():
            return [name for name, it in self.replicas.items() if it.metric("muster_leader")]

        return self.until(probe, "a leader")[0]

    def kill_leader(self):
        """Only at full size is its lease waited out."""
        self.replicas.pop(self.leader()).process.kill()
        if not IS_FULL_SIZE:
            self.api.patch("Lease", "muster", {"spec": {"leaseDurationSeconds": 1}}, NAMESPACE)

    @contextmanager
    def obeying_the_deployment(self):
        def obey():
            wait_for(
                lambda: not self.api.get("Deployment", "muster", NAMESPACE)["spec"]["replicas"], "0"
            )
            self.stop_replicas()

        thread = threading.Thread(target=obey)
        thread.start()
        yield
        thread.join()

    # Pods

    def pods(self, name):
        """Those that are named so, or begin so, and are not on their way out."""
        listed = self.api.list("Pod", fieldSelector="status.phase!=Failed,status.phase!=Succeeded")
        named = (it for it in listed if f"{it['metadata']['name']}-".startswith(f"{name}-"))
        return [it for it in named if not facts.is_terminating(it)]

    def nodes_of(self, name):
        return sorted(filter(None, map(facts.node_of, self.pods(name))))

    def running(self, name, count=1):
        """Waits for so many, and returns their nodes."""

        def probe():
            return sum(it["status"]["phase"] == "Running" for it in self.pods(name)) == count

        self.until(probe, f"{count} of {name} to run")
        return self.nodes_of(name)

    def waiting(self, name, count=1):
        """Waits until so many have been told why they wait, and returns their reasons."""

        def probe():
            reasons = [why[0] for why in map(facts.waiting_reason, self.pods(name)) if why]
            return len(reasons) == count and set(reasons)

        return self.until(probe, f"{count} of {name} to be given a reason")

    def finish(self, *pods):
        for each in pods:
            self.kubelet.finish(each["metadata"]["name"], each["metadata"]["namespace"])

    def emptied(self):
        def probe():
            return not any(map(facts.takes_room, self.api.list("Pod", labelSelector="!theirs")))

        self.until(probe, "all of Muster's pods to go")

    def until(self, probe, what):
        def checked():
            self.kubelet.check()
            for act in self.actors:
                act()
            return probe()

        return wait_for(checked, what, size(60, 600))

    def check_promises(self):
        self.until(lambda: not audit(Snapshot.read(self.api)), "a clean audit")
        assert self.kubelet.faults == []

    def define(self, *kinds):
        definitions.install(self.api, *kinds)

    def _extend_edit(self, resources):
        """As those projects' own charts do."""
        rules = [
            {"apiGroups": [group], "resources": [plural], "verbs": ["*"]}
            for group, plural in resources.items()
        ]
        labels = {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}
        metadata = {"name": "frameworks", "labels": labels}
        self.api.create({"kind": "ClusterRole", "metadata": metadata, "rules": rules})

    def _hire(self, name, team):
        """With the role `edit` in their team's namespace, and nothing else."""
        metadata = {"name": name, "namespace": team}
        self.api.create({"kind": "ServiceAccount", "metadata": metadata})
        role, subjects = (
            {"kind": "ClusterRole", "name": "edit"},
            [{"kind": "ServiceAccount", **metadata}],
        )
        self.api.create(
            {"kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}
        )
        file = self.plane.kubeconfig_for(name, team)
        kubeconfig = yaml.safe_load(file.read_text())
        kubeconfig["contexts"][0]["context"]["namespace"] = team
        file.write_text(yaml.safe_dump(kubeconfig))
        return Person(self.plane, file)
