"""Plays the API server: answers the engine's requests, and takes pods to and from their nodes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import orjson

from muster.objects import Object, Objects, pods
from muster.simulator import SimulationError
from muster.simulator.clock import SECOND_MS, Clock, timestamp
from muster.simulator.kubelet import Kubelet
from muster.simulator.store import Key, Store

if TYPE_CHECKING:
    from muster._native import Reply, Request

GRACE_SECONDS = 30
"""Kubernetes' default."""
_NOT_FOUND = b'{"reason": "NotFound"}'


class PodWatcher:
    """Hears what becomes of pods, as their controller would."""

    def started(self, pod: Object) -> None:
        """It is bound and runs."""

    def evicted(self, pod: Object) -> None:
        """Its grace period has begun."""

    def gone(self, pod: Object, cause: str) -> None:
        """An evicted pod has left its node. The cause is its EvictionRecord's."""


class ApiServer:
    def __init__(self, clock: Clock, standing: Iterable[Object]) -> None:
        """A standing pod with a node has run since its `startTime`, or else since it was made."""
        self.store = Store(clock)
        self.kubelets: dict[str, Kubelet] = {}
        self.watcher = PodWatcher()
        self.evictions = 0
        """Pods, not gangs."""
        self.node_writes = 0
        self._clock = clock
        self._causes: dict[str, str] = {}
        self._dependents: defaultdict[str, Objects] = defaultdict(list)
        for manifest in standing:
            self._put(manifest)
        # A sharer needs its card's holder to be there.
        for pod in sorted(filter(pods.takes_room, self.all("pods")), key=pods.is_sharer):
            self._admit(pod, pod["status"].get("startTime", pod["metadata"]["creationTimestamp"]))

    def all(self, kind: str) -> Iterable[Object]:
        return self.store.objects[kind].values()

    def create(self, manifest: Object) -> Object:
        """Returns the stored object, which shows every later change."""
        item = self._put(manifest)
        if item["kind"] == "Pod" and pods.takes_room(item):
            self._admit(item, timestamp(self._clock.now))
        self.store.announce("ADDED", item)
        return item

    def delete(self, item: Object) -> None:
        """At once, and with the records that it owns."""
        if not self.store.holds(item):
            return
        if item["kind"] == "Pod" and pods.takes_room(item):
            self.kubelets[pods.node_of(item)].release(item)
        self.store.remove(item)
        for dependent in self._dependents.pop(item["metadata"]["uid"], ()):
            self.delete(dependent)

    def succeed(self, pod: Object) -> None:
        """A running pod ends well and is cleaned up."""
        self.kubelets[pods.node_of(pod)].release(pod)
        end = {"terminated": {"exitCode": 0, "finishedAt": timestamp(self._clock.now)}}
        ended = [{"name": each["name"], "state": end} for each in pod["spec"]["containers"]]
        pod["status"] = pod["status"] | {"phase": "Succeeded", "containerStatuses": ended}
        self.delete(pod)

    def answer(self, request: "Request") -> "Reply":
        number, purpose, method, path, _, raw = request
        if purpose in ("event", "dry-run-bind"):
            return number, 200, b""
        kind, key = _address(path)
        item, body = self.store.objects[kind].get(key), orjson.loads(raw or b"{}")
        match purpose, method:
            case "create-holder" | "eviction-record", "POST":
                self._create_in(key[0], body)
            case "record" | "usage-record", "PATCH" if item is None:
                self._create_in(key[0], body)
            case _ if item is None:
                return number, 404, _NOT_FOUND
            case "record" | "usage-record", "PATCH":
                item["spec"] = body["spec"]
                self.store.announce("MODIFIED", item)
            case "bind", _:
                self._bind(item, body)
            case "mark-disrupted" | "pod-status", _:
                item["status"] = _merged(item["status"], body["status"])
                self.store.announce("MODIFIED", item)
            case "batch-resources", _:
                self._publish(item, body)
            case "queue-status" | "group-status" | "reservation-status", _:
                # The engine remembers what it wrote, so a watch event would tell it nothing.
                item["status"] = body[0]["value"]
            case "evict", _:
                self._evict(item, body)
            case _, "DELETE":
                self.delete(item)
            case _:
                raise SimulationError(f"the virtual cluster cannot answer {method} {path}")
        return number, 200, b""

    def _put(self, manifest: Object) -> Object:
        item = self.store.put(manifest)
        if item["kind"] == "Pod":
            item.setdefault("status", {"phase": "Pending"})
        elif item["kind"] == "Node":
            self.kubelets[item["metadata"]["name"]] = Kubelet(item)
        return item

    def _create_in(self, namespace: str, body: Object) -> None:
        item = self.create(body | {"metadata": body["metadata"] | {"namespace": namespace}})
        for owner in item["metadata"].get("ownerReferences", ()):
            self._dependents[owner["uid"]].append(item)
        if item["kind"] == "EvictionRecord":
            self._causes.update((pod["uid"], item["spec"]["cause"]) for pod in item["spec"]["pods"])

    def _admit(self, pod: Object, since: str) -> None:
        if (kubelet := self.kubelets.get(pods.node_of(pod))) is None:
            raise SimulationError(f"pod {pods.title(pod)}: there is no node {pods.node_of(pod)}")
        pod["status"] = kubelet.admit(pod, since)

    def _bind(self, pod: Object, binding: Object) -> None:
        if pods.node_of(pod):
            raise SimulationError(f"pod {pods.title(pod)} was bound twice")
        pod["metadata"]["annotations"] = pods.annotations(pod) | binding["metadata"]["annotations"]
        pod["spec"] = pod["spec"] | {"nodeName": binding["target"]["name"]}
        self._admit(pod, timestamp(self._clock.now))
        self.store.announce("MODIFIED", pod)
        self.watcher.started(pod)

    def _publish(self, node: Object, patch: Object) -> None:
        def merged(before: Object, changes: Object) -> Object:
            return {key: value for key, value in (before | changes).items() if value is not None}

        meta, status = node["metadata"], node["status"]
        meta["annotations"] = merged(meta.get("annotations", {}), patch["metadata"]["annotations"])
        node["status"] = status | {
            field: merged(status.get(field, {}), amounts)
            for field, amounts in patch["status"].items()
        }
        self.kubelets[meta["name"]].resize()
        self.node_writes += 1
        self.store.announce("MODIFIED", node)

    def _evict(self, pod: Object, options: Object) -> None:
        if pods.is_terminating(pod):
            return
        own = pod["spec"].get("terminationGracePeriodSeconds", GRACE_SECONDS)
        grace = options.get("gracePeriodSeconds", own) if pods.node_of(pod) else 0
        end = self._clock.now + SECOND_MS * grace
        pod["metadata"]["deletionTimestamp"] = timestamp(end)
        self.store.announce("MODIFIED", pod)
        self._clock.at(end, partial(self._exit, pod))
        self.evictions += 1
        self.watcher.evicted(pod)

    def _exit(self, pod: Object) -> None:
        self.delete(pod)
        self.watcher.gone(pod, self._causes.pop(pod["metadata"]["uid"], "Unrecorded"))


def _address(path: str) -> tuple[str, Key]:
    """The kind and the key. The name is empty for a collection."""
    parts = path.partition("?")[0].split("/")
    rest = [*parts[3 if parts[1] == "api" else 4 :], ""]
    if rest[0] == "namespaces":
        return rest[2], (rest[1], rest[3])
    return rest[0], ("", rest[1])


def _merged(status: Object, patch: Object) -> Object:
    conditions: dict[str, Object] = {}
    for each in (*status.get("conditions", ()), *patch.get("conditions", ())):
        conditions[each["type"]] = conditions.get(each["type"], {}) | each
    merged = status | patch | {"conditions": list(conditions.values())}
    return {field: value for field, value in merged.items() if value is not None}
