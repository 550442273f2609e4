"""The agent's loop on a folder tree, with no API server and a clock that the test turns."""

from agent_pods import with_uid

from muster.agent.node.guard import Guard
from muster.agent.node.machine import Machine
from muster.agent.node.store import Store
from muster.agent.pods import read_pod
from muster.config import parse_settings

PASS = 0.5


class Rig:
    def __init__(self, tree):
        self.tree = tree
        self.now = 0.0
        self.pods = {}
        self.surveys = []
        self.used = {}
        self.store = None
        self.restart()
        self.configure()

    def restart(self):
        """As after kill -9, with the API server away."""
        self.close()
        self.store = Store(self.tree.state)
        machine = Machine(self.tree.proc, self.tree.sys, self.tree.cpu_manager_state)
        self.guard = Guard(machine, self.tree.root, self.store)

    def close(self):
        if self.store:
            self.store.close()

    def configure(self, agent="{}"):
        self.guard.configure(parse_settings(f"agent: {agent}").agent)

    def start(self, *manifests):
        for each in map(with_uid, manifests):
            self.tell(each | {"status": self.tree.start(each)})

    def tell(self, manifest):
        self.pods[manifest["metadata"]["name"]] = manifest
        self._know()

    def forget(self, name):
        del self.pods[name]
        self._know()

    def run(self, seconds=2 * PASS):
        for _ in range(round(seconds / PASS)):
            self.used = self.tree.run(PASS)
            self.now += PASS
            if survey := self.guard.run_pass(self.now):
                self.surveys.append(survey)

    def evicted(self):
        return {each.pod.name for each in self.guard.relief.evictions.values()}

    def killed(self):
        return {name for name in self.pods if self.tree.read(name, "cgroup.kill")}

    def _know(self):
        self.guard.know([read_pod(each, False) for each in self.pods.values()])
