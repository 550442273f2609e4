"""Stands in for the API server and the kubelets: accepts every request and shows it in a watch."""

import json
import random
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bench.workloads import GPUS_A_NODE
from muster.sandbox import SandboxError, pod_status, pods
from muster.sandbox.api import Object, Objects
from muster.sandbox.manifests import GPU

if TYPE_CHECKING:
    from muster._native import Reply, Request

_PAGE = 1000
_DAY_MS = 24 * 3600 * 1000


class StandIn:
    """Kinds are named by their plurals. Everything is in one namespace. The caller moves `now`."""

    def __init__(self, now: int, standing: Objects) -> None:
        self.now = now
        self.objects: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        self._version = 0
        self._random = random.Random(0)
        self._unseen: defaultdict[str, list[str]] = defaultdict(list)
        self._gpus_in_use: Counter[str] = Counter()
        self._exits: deque[tuple[int, Object]] = deque()
        """Soonest first, because all pods have the same grace period."""
        for manifest in standing:
            # Unlike ages leave the engine a choice to make by the work that would be lost.
            born = now - self._random.randrange(_DAY_MS)
            item = self._store(manifest, born)
            if item["kind"] == "Pod":
                self._start(item, born)

    def pages(self, kind: str) -> Iterator[bytes]:
        items = list(self.objects[kind].values())
        for start in range(0, len(items) or 1, _PAGE):
            more = "more" if start + _PAGE < len(items) else ""
            metadata = {"resourceVersion": str(self._version), "continue": more}
            yield json.dumps({"metadata": metadata, "items": items[start : start + _PAGE]}).encode()

    def create(self, manifest: Object) -> None:
        self._announce("ADDED", self._store(manifest, self.now))

    def answer(self, request: "Request") -> "Reply":
        number, purpose, method, path, _, raw = request
        body = json.loads(raw or "{}")
        # After /namespaces/default/ come the kind and the name.
        kind, name, *_ = [*path.partition("?")[0].partition("/default/")[2].split("/"), ""]
        match purpose, method:
            case "bind", _:
                self._bind(self.objects[kind][name], body)
            case "mark-disrupted" | "pod-status", _:
                _patch_status(self.objects[kind][name], body["status"])
                self._announce("MODIFIED", self.objects[kind][name])
            case "evict", _:
                self._terminate(self.objects[kind][name])
            case "record" | "eviction-record", "DELETE":
                if name in self.objects[kind]:
                    self._announce("DELETED", self.objects[kind].pop(name))
            case "record", _ if name in self.objects[kind]:
                self.objects[kind][name]["spec"] = body["spec"]
                self._announce("MODIFIED", self.objects[kind][name])
            case "record" | "eviction-record", _:
                self.create(body | {"metadata": body["metadata"] | {"namespace": "default"}})
        return number, 200, b""

    def next_exit(self) -> int | None:
        return self._exits[0][0] if self._exits else None

    def take_events(self) -> dict[str, bytes]:
        """Each kind's watch lines since the last call. Pods go at the end of their grace period."""
        while self._exits and self._exits[0][0] <= self.now:
            _, pod = self._exits.popleft()
            self._gpus_in_use[pods.node_of(pod)] -= _gpus(pod)
            self._announce("DELETED", self.objects["pods"].pop(pod["metadata"]["name"]))
        unseen, self._unseen = self._unseen, defaultdict(list)
        return {kind: "".join(lines).encode() for kind, lines in unseen.items()}

    def _store(self, manifest: Object, born: int) -> Object:
        self._version += 1
        metadata = manifest["metadata"] | {
            "uid": str(uuid.UUID(int=self._random.getrandbits(128))),
            "resourceVersion": str(self._version),
            "creationTimestamp": _timestamp(born),
        }
        item = manifest | {"metadata": metadata}
        if item["kind"] == "Pod":
            item["status"] = {"phase": "Pending"}
        self.objects[_plural(item)][metadata["name"]] = item
        return item

    def _bind(self, pod: Object, binding: Object) -> None:
        node, metadata = binding["target"]["name"], pod["metadata"]
        if self._gpus_in_use[node] + _gpus(pod) > GPUS_A_NODE:
            raise SandboxError(f"{metadata['name']} was bound to {node} before that had room")
        metadata["annotations"] = metadata["annotations"] | binding["metadata"]["annotations"]
        pod["spec"] = pod["spec"] | {"nodeName": node}
        self._start(pod, self.now)
        self._announce("MODIFIED", pod)

    def _start(self, pod: Object, at: int) -> None:
        self._gpus_in_use[pods.node_of(pod)] += _gpus(pod)
        since = _timestamp(at)
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": since}
        pod["status"] = pod_status.running(pod) | {"startTime": since, "conditions": [scheduled]}

    def _terminate(self, pod: Object) -> None:
        if not pods.is_terminating(pod):
            end = self.now + 1000 * pod["spec"]["terminationGracePeriodSeconds"]
            pod["metadata"]["deletionTimestamp"] = _timestamp(end)
            self._exits.append((end, pod))
            self._announce("MODIFIED", pod)

    def _announce(self, verb: str, item: Object) -> None:
        self._version += 1
        item["metadata"]["resourceVersion"] = str(self._version)
        self._unseen[_plural(item)].append(json.dumps({"type": verb, "object": item}) + "\n")


def _patch_status(pod: Object, patch: Object) -> None:
    conditions: dict[str, Object] = {}
    for each in (*pod["status"].get("conditions", ()), *patch.get("conditions", ())):
        conditions[each["type"]] = conditions.get(each["type"], {}) | each
    status = pod["status"] | patch | {"conditions": list(conditions.values())}
    pod["status"] = {field: value for field, value in status.items() if value is not None}


def _gpus(pod: Object) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0))


def _plural(item: Object) -> str:
    return f"{item['kind'].lower()}s"


def _timestamp(ms: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ms // 1000))
