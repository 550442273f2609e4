"""The cluster that an end-to-end test plays out on.

A test adds objects and says what should become of the pods:

    cluster.add(node("n1", 4), gang("train", 2, 2), pods("small", 3, 1))
    cluster.expect(train=BOUND, small=UNSCHEDULABLE)

A pod is known by its name, and `train` also stands for `train-0`, `train-1` and so on. Muster
starts at the first expectation, so it finds everything that was added before that at once. The name
of an owner, such as a Job, stands for the pods of it that exist, and a longer name for some.
"""

import json
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial

import yaml

from muster.objects import pods as facts
from muster.objects.amounts import amounts
from muster.objects.names import HOLDER
from muster.sandbox import SandboxError, definitions, devices
from muster.sandbox.api import ApiError
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.polling import wait_for
from muster.sandbox.snapshot import Snapshot

# A pod's state is one of these, or else the reason for which it waits.
BOUND = "Bound"
TERMINATING = "Terminating"
EVICTED = "Evicted"
UNANSWERED = "Unanswered"
UNSCHEDULABLE = "Unschedulable"
WAITING_FOR_ROOM = "WaitingForRoom"

PATIENCE = 40
# Longer than Muster puts off a reason or a status, so a write that is coming falls inside it.
LULL = 1.6
OWNER_KINDS = ("Job", "CronJob", "ReplicaSet", "Deployment", "StatefulSet")
WRITTEN_KINDS = (
    *("Pod", "PodGroup", "Queue", "Reservation", "ResourceClaim"),
    *("GangRecord", "EvictionRecord", "Event"),
)


class Scene:
    def __init__(self, plane, kubelet, start_muster):
        self.plane, self.api, self.kubelet = plane, plane.api, kubelet
        self.muster = None
        self.actors = []  # called each time that a test looks at the cluster while it waits
        self._start_muster = start_muster
        self._namespaces = {}  # of the pods that were added and should still exist
        self._manifests = {}
        self._owners = set()
        self._evicted = Counter()  # by name, as often as a test has expected it
        self._clean_up = ExitStack()

    # What users and operators do

    def configure(self, **settings):
        data = {"config.yaml": yaml.safe_dump(settings)}
        self.api.patch("ConfigMap", "muster", {"data": data}, NAMESPACE)

    def upgrade(self, values):
        """For settings that need more rights, or fewer. They last until the test ends."""
        self._clean_up.callback(self.plane.install_chart)
        self.plane.install_chart(values)

    def add(self, *objects):
        """Create objects one after another. The members of a list are created concurrently."""
        for each in objects:
            batch = each if isinstance(each, list) else [each]
            self.api.create_all(batch)
            for item in batch:
                meta = item["metadata"]
                if item["kind"] == "Pod":
                    self._namespaces[meta["name"]] = meta["namespace"]
                    self._manifests[meta["name"]] = item
                elif item["kind"] in OWNER_KINDS:
                    self.follow(meta["name"])
                elif item["kind"] == "PriorityClass":
                    self._clean_up.callback(self.api.delete, item["kind"], meta["name"])

    def follow(self, owner):
        """Let a name stand for the pods that something else makes under it."""
        self._owners.add(owner)

    def define(self, *kinds):
        """Install CustomResourceDefinitions, until the test ends."""
        self._clean_up.callback(definitions.remove, self.api, *kinds)
        definitions.install(self.api, *kinds)

    def recreate(self, name):
        """Wait for a pod to be evicted, and make it again as an owner would."""
        __tracebackhide__ = True
        self.expect({name: EVICTED})
        self.add(self._manifests[name])

    def run_controllers(self, *names):
        """Kubernetes' own, until the test ends."""
        if "deployment" in names:
            # Muster runs beside this cluster, so the chart's Deployment must make no pods in it.
            self._pause_chart(True)
            self._clean_up.callback(self._pause_chart, False)
        self._clean_up.enter_context(self.plane.start_controller_manager(names))

    def delete(self, *prefixes):
        """Delete pods and wait until they are gone."""
        doomed = [(name, self._namespaces.pop(name)) for name in self._names(*prefixes)]
        for name, namespace in doomed:
            self.api.delete("Pod", name, namespace)
        self.until(lambda: not any(self.api.find("Pod", *each) for each in doomed), "pods to go")

    @contextmanager
    def slow_to_terminate(self, name):
        """The pod is deleted on entering, and stays Terminating until leaving."""
        self.kubelet.freeze(name)
        self.api.delete("Pod", name)
        yield
        self.kubelet.thaw(name)
        del self._namespaces[name]

    def finish(self, *prefixes, exit_code=0):
        present = self._present()
        for name in [name for prefix in prefixes for name in self._members(prefix, present)]:
            if name not in present or not facts.has_ended(present[name]):
                self.kubelet.finish(name, self._namespaces.get(name, "default"), exit_code)

    def cordon(self, node, cordoned=True):
        self.api.patch("Node", node, {"spec": {"unschedulable": cordoned}})

    def set_node_status(self, node, **status):
        self.api.patch("Node", node, {"status": status}, subresource="status")

    def bind_by_hand(self, name, node):
        self.api.request("POST", self.api.path("Pod", name) + "/binding", _binding(name, node))

    @contextmanager
    def refusing_binds(self, prefix, message):
        """An admission policy refuses the Bindings of pods whose names start with `prefix`."""
        binds = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/binding"]}
        rule = {"expression": f"!request.name.startsWith('{prefix}')", "message": message}
        specs = {
            "ValidatingAdmissionPolicy": {
                "matchConstraints": {"resourceRules": [{**binds, "operations": ["CREATE"]}]},
                "validations": [rule],
            },
            "ValidatingAdmissionPolicyBinding": {
                "policyName": "refuse",
                "validationActions": ["Deny"],
            },
        }

        def in_force():
            path = self.api.path("Pod", f"{prefix}-probe") + "/binding?dryRun=All"
            try:
                self.api.request("POST", path, _binding(f"{prefix}-probe", "any"))
            except ApiError as error:
                return message in error.message

        for kind, spec in specs.items():
            version = "admissionregistration.k8s.io/v1"
            meta = {"name": "refuse"}
            self.api.create({"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec})
        try:
            wait_for(in_force, "the policy to take effect")
            yield
        finally:
            for kind in specs:
                self.api.delete(kind, "refuse")
            wait_for(lambda: not in_force(), "the policy to lapse")

    # Muster's life

    def start(self, wait=True):
        self.muster = self._start_muster("--no-leader-election")
        if wait:
            self.muster.wait_until_ready()

    def kill(self):
        self.muster.process.kill()
        self.muster = None

    def restart(self):
        self.kill()
        self.start()

    # What can be seen

    def pods(self, prefix):
        present = self._present()
        return [present[name] for name in self._members(prefix, present)]

    def nodes_of(self, prefix):
        return sorted(filter(None, map(facts.node_of, self.pods(prefix))))

    def cards_of(self, prefix):
        """How many of these pods share each card."""
        return Counter(card for pod in self.pods(prefix) for card in facts.shared_cards(pod))

    def devices_of(self, *prefixes):
        """What these pods' claims have been given, each as `pool/device`."""
        claims = {each["metadata"]["name"]: each for each in self.api.list("ResourceClaim")}
        members = (pod for prefix in prefixes for pod in self.pods(prefix))
        names = {name for pod in members for name in devices.claim_names(pod)}
        results = (result for name in names for result in devices.results(claims[name]))
        return sorted(f"{result['pool']}/{result['device']}" for result in results)

    def message(self, prefix):
        """Why the first waiting pod of that name waits."""
        return next(filter(None, map(facts.waiting_reason, self.pods(prefix))))[1]

    def holders(self):
        return self.api.list("Pod", NAMESPACE, labelSelector=HOLDER)

    def events(self, reason):
        return self.api.list("Event", fieldSelector=f"reason={reason}")

    def records(self):
        return [record["spec"] for record in self.api.list("EvictionRecord")]

    def evictions(self):
        """How many pods the records list, by cause and claimant."""
        found = Counter()
        for record in self.records():
            found[record["cause"], record.get("claimant", {}).get("name")] += len(record["pods"])
        return dict(found)

    def columns(self, kind, name):
        """The object's row in `kubectl get`, by heading."""
        accept = "application/json;as=Table;v=v1;g=meta.k8s.io"
        table = json.loads(self.api.request("GET", self.api.path(kind, name), accept=accept))
        headings = [column["name"] for column in table["columnDefinitions"]]
        return dict(zip(headings, table["rows"][0]["cells"], strict=True))

    def versions(self):
        """Changes with any write that Muster could make."""
        return {
            (kind, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
            for kind in WRITTEN_KINDS
            for item in self.api.list(kind)
        }

    # Expectations

    def until(self, probe, what):
        def checked():
            self.kubelet.check()
            if self.muster:
                self.muster.process.check()
            self._let_actors_act()
            return probe()

        return wait_for(checked, what, PATIENCE)

    def eventually(self, read, wanted):
        __tracebackhide__ = True
        if self.muster is None:
            self.start()
        with suppress(SandboxError):
            self.until(lambda: read() == wanted, "the expected state")
            return
        self.kubelet.check()
        self.muster.process.check()
        self._let_actors_act()
        assert read() == wanted

    def expect(self, names=None, /, **more):
        """Wait until the named pods are all in a state, or in several as `{state: count}`."""
        __tracebackhide__ = True
        wanted = {
            prefix: states if isinstance(states, dict) else {states: len(self._names(prefix))}
            for prefix, states in {**(names or {}), **more}.items()
        }

        def read():
            present = self._present()
            return {
                prefix: dict(
                    Counter(_state(present.get(name)) for name in self._members(prefix, present))
                )
                for prefix in wanted
            }

        self.eventually(read, wanted)
        added = (prefix for prefix in wanted if not self._is_followed(prefix))
        for name in set(self._names(*added)) - self._present().keys():
            del self._namespaces[name]
            self._evicted[name] += 1

    def expect_usage(self, queue, resource, amount, field="allocated"):
        __tracebackhide__ = True

        def read():
            status = self.api.get("Queue", queue).get("status", {})
            return amounts(status.get(field)).get(resource, 0) if status else None

        self.eventually(read, amounts({resource: amount})[resource])

    def expect_columns(self, kind, name, **wanted):
        __tracebackhide__ = True

        def read():
            row = self.columns(kind, name)
            return {heading: row[heading.replace("_", "-")] for heading in wanted}

        self.eventually(read, wanted)

    def settle(self):
        """Wait for a lull in the writes, and return the versions."""

        def requests():
            count = partial(self.muster.metric, "muster_api_requests_total")
            return count() - (count(purpose="usage") or 0)

        def lull():
            sent, before, end = requests(), self.versions(), time.monotonic() + LULL
            while time.monotonic() < end:
                time.sleep(LULL / 8)
                if requests() != sent:
                    return None
            return self.versions() == before and [before]

        return self.until(lull, "the writes to stop")[0]

    def writes_since(self, before):
        return sorted({key for key, _ in self.versions().items() ^ before.items()})

    def expect_restart_to_change_nothing(self):
        __tracebackhide__ = True
        before = self.settle()
        self.restart()
        time.sleep(LULL)
        self.muster.process.check()
        assert self.writes_since(before) == []

    def expect_promises_kept(self):
        """What must hold after every test, whatever it is about."""
        __tracebackhide__ = True
        self.eventually(lambda: audit(Snapshot.read(self.api)), [])
        assert self.kubelet.faults == []
        present = self._present()
        states = {name: _state(present.get(name)) for name in self._namespaces}
        assert [name for name, state in states.items() if state in (EVICTED, TERMINATING)] == []

        def recorded():
            victims = (pod["name"] for record in self.records() for pod in record["pods"])
            return Counter(name for name in victims if name in self._manifests)

        self.eventually(recorded, self._evicted)

    def clean_up(self):
        self._clean_up.close()

    def _let_actors_act(self):
        for act in self.actors:
            act()

    def _pause_chart(self, paused):
        self.api.patch("Deployment", "muster", {"spec": {"paused": paused or None}}, NAMESPACE)

    def _present(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.list("Pod")}

    def _members(self, prefix, present):
        if self._is_followed(prefix):
            return [name for name in present if _is_under(name, prefix)]
        return self._names(prefix)

    def _is_followed(self, prefix):
        if any(_is_under(name, prefix) for name in self._namespaces):
            return prefix in self._owners
        return any(_is_under(prefix, owner) for owner in self._owners)

    def _names(self, *prefixes):
        names = []
        for prefix in prefixes:
            found = [name for name in self._namespaces if _is_under(name, prefix)]
            assert found, f"the test has added no pod named {prefix}"
            names += found
        return names


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def _is_under(name, prefix):
    return f"{name}-".startswith(f"{prefix}-")


def _state(pod):
    if pod is None:
        return EVICTED
    if facts.is_terminating(pod):
        return TERMINATING
    if facts.has_ended(pod):
        return pod["status"]["phase"]
    if facts.node_of(pod):
        return BOUND
    return (facts.waiting_reason(pod) or [UNANSWERED])[0]


def _binding(name, node):
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": name},
        "target": {"kind": "Node", "name": node},
    }
