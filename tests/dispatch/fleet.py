"""A manager and two workers: real control planes, each with the chart and the Job controller."""

import base64
import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from muster.controllers.dispatch.jobs import ADMISSION, CHECK, WORKER
from muster.objects import manifests
from muster.sandbox import SandboxError, definitions
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.polling import wait_for
from muster.sandbox.scheduler import Muster

EXAMPLES = Path(__file__).parents[2] / "examples"
QUEUE = "vision"
JOBSETS = definitions.definition("jobset.x-k8s.io/v1alpha2", "JobSet")
SETTINGS = {
    "dispatch": {"workers": {name: {"secret": name} for name in ("east", "west")}},
    "admission": {"backoff": "100ms"},
}
PATIENCE = 60


class Cluster:
    def __init__(self, name, plane, stack, settings):
        self.name, self.plane, self.api = name, plane, plane.api
        self._stack = stack
        self.controllers = stack.enter_context(plane.start_controller_manager())
        plane.install_chart({"config": settings})
        definitions.install(self.api, JOBSETS)
        self.api.create(manifests.queue(QUEUE))
        self.pods_made = defaultdict(int)
        """By job, those that have gone again too."""
        self._count_pods()

    def start(self):
        self.muster = Muster(self.plane, "--no-leader-election", forked=True)
        self._stack.callback(lambda muster=self.muster: print(self.name, muster.process.log()))
        self._stack.enter_context(self.muster)

    def job(self, name, kind="Job"):
        return self.api.find(kind, name) or {}

    def names(self, kind="Job"):
        return sorted(each["metadata"]["name"] for each in self.api.list(kind))

    def phase(self, name, kind="Job"):
        return self.job(name, kind).get("metadata", {}).get("labels", {}).get(ADMISSION)

    def annotation(self, name, key):
        return self.job(name)["metadata"].get("annotations", {}).get(key)

    def pods(self, job):
        found = self.api.list("Pod", labelSelector=f"job-name={job}")
        return [each["metadata"]["name"] for each in found]

    def set_queue(self, **spec):
        self.api.patch("Queue", QUEUE, {"spec": spec})

    def _count_pods(self):
        def count():
            for event in watch:
                if event["type"] == "ADDED":
                    self.pods_made[event["object"]["metadata"]["labels"].get("job-name")] += 1

        watch = self.api.watch("Pod", self.api.snapshot("Pod")[1])
        thread = threading.Thread(target=count)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(watch.interrupt)


class Worker(Cluster):
    def __init__(self, name, stack):
        super().__init__(name, stack.enter_context(ControlPlane()), stack, {})
        self.api.create(manifests.node(name, 8))
        self.api.create_all(example("dispatch/worker-access.yaml"))
        self.kubelet = stack.enter_context(Kubelet(self.api))
        self.token = self.plane.token_for("manager")

    def kubeconfig(self, **user):
        authority = base64.b64encode(self.plane.authority.read_bytes()).decode()
        cluster = {"server": self.plane.server, "certificate-authority-data": authority}
        return {
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": "manager", "user": user or {"token": self.token}}],
            "contexts": [{"name": "it", "context": {"cluster": self.name, "user": "manager"}}],
            "current-context": "it",
        }

    def finish(self, job, exit_code=0):
        for name in self.pods(job):
            self.kubelet.finish(name, exit_code=exit_code)

    @contextmanager
    def allowing_only(self, *verbs):
        """Meanwhile the manager has only these of its rights to jobs here."""
        role = "ClusterRole", "muster-remote-manager"
        rules = self.api.get(*role)["rules"]
        fewer = [rule | {"verbs": verbs} if "watch" in rule["verbs"] else rule for rule in rules]
        self.api.patch(*role, {"rules": fewer})
        yield
        self.api.patch(*role, {"rules": rules})


class Fleet:
    def __init__(self, plane, stack):
        stack.callback(plane.install_chart)
        stack.callback(definitions.remove, plane.api, JOBSETS)
        own, east, west = (stack.enter_context(ExitStack()) for _ in range(3))
        with ThreadPoolExecutor() as pool:
            starting = pool.submit(Worker, "east", east), pool.submit(Worker, "west", west)
            self.manager = Cluster("manager", plane, own, SETTINGS)
        self.workers = self.east, self.west = [each.result() for each in starting]
        self.clusters = [self.manager, *self.workers]
        own.callback(self._remove_secrets)
        for cluster in self.clusters:
            cluster.start()

    def give_access(self, worker, leading_to=None, **user):
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": worker.name, "namespace": NAMESPACE},
            "stringData": {"kubeconfig": yaml.safe_dump((leading_to or worker).kubeconfig(**user))},
        }
        if self.manager.api.find("Secret", worker.name, NAMESPACE):
            self.manager.api.patch("Secret", worker.name, secret, NAMESPACE)
        else:
            self.manager.api.create(secret)

    def set_lost_timeout(self, timeout):
        settings = SETTINGS | {"dispatch": SETTINGS["dispatch"] | {"lostTimeout": timeout}}
        patch = {"data": {"config.yaml": json.dumps(settings)}}
        self.manager.api.patch("ConfigMap", "muster", patch, NAMESPACE)

    def submit(self, name, **spec):
        (job,) = example("dispatch/job.yaml")
        job["metadata"]["name"] = name
        job["spec"] |= spec
        self.manager.api.create(job)

    def check(self, job):
        return self.manager.annotation(job, CHECK) or ""

    def status(self, job, kind="Job"):
        return self.manager.job(job, kind).get("status", {})

    def conditions(self, job):
        found = self.status(job).get("conditions", ())
        return [each["type"] for each in found if each["status"] == "True"]

    def pods_made(self, job):
        return {each.name: each.pods_made[job] for each in self.clusters if each.pods_made[job]}

    def expect(self, read, wanted):
        __tracebackhide__ = True

        def probe():
            for cluster in self.clusters:
                cluster.controllers.check()
            return read() == wanted

        with suppress(SandboxError):
            wait_for(probe, "the expected state", PATIENCE)
            return
        assert read() == wanted

    def expect_running(self, job, worker):
        __tracebackhide__ = True

        def read():
            on_manager = self.manager.annotation(job, WORKER), self.manager.phase(job)
            return *on_manager, self.status(job).get("ready"), len(worker.pods(job))

        self.expect(read, (worker.name, "Admitted", 2, 2))

    def _remove_secrets(self):
        for worker in self.workers:
            if self.manager.api.find("Secret", worker.name, NAMESPACE):
                self.manager.api.delete("Secret", worker.name, NAMESPACE)


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))
