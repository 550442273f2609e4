"""The agent's requests to the API server. Each is safe to repeat."""

import time
from collections.abc import Collection

import orjson
import structlog

from muster.agent.node.relief import Eviction
from muster.agent.pods import Pod
from muster.cluster.client import JSON, JSON_PATCH, MERGE_PATCH, Client
from muster.cluster.events import warning_event
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request
from muster.objects import Object
from muster.objects.times import timestamp

log = structlog.get_logger()

USAGES = "/apis/muster.sh/v1alpha1/nodeusages"
ANSWER_SECONDS = 10

_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_POD_IS_GONE = (404, 409)


class Courier:
    def __init__(self, client: Client, node: str) -> None:
        self._client = client
        self._node = node
        self._usage = f"{USAGES}/{node}"
        self._complaints: dict[str, str] = {}

    async def recall(self) -> Object | None:
        """The status of the node's NodeUsage, which is empty if it has none. None on failure."""
        response = await self._send("recall", "GET", self._usage, expected=[404])
        if response.ok:
            return response.json().get("status") or {}
        return {} if response.status == 404 else None

    async def report(self, usage: Object, node_uid: str) -> bool:
        owners = [{"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": node_uid}]
        # Each part is replaced whole, so that what is no longer known does not linger.
        parts = usage | {"metadata/ownerReferences": owners}
        patch = [{"op": "add", "path": f"/{key}", "value": value} for key, value in parts.items()]
        response = await self._send("node-usage", "PATCH", self._usage, patch, JSON_PATCH, [404])
        if response.status == 404:
            metadata = {"name": self._node, "ownerReferences": owners}
            new = {"apiVersion": "muster.sh/v1alpha1", "kind": "NodeUsage", "metadata": metadata}
            response = await self._send("node-usage", "POST", USAGES, new | usage)
        return response.ok

    async def withdraw(self, condition: Object) -> None:
        patch = {"spec": {"reclaimable": None}, "status": {"conditions": [condition]}}
        await self._send("node-usage", "PATCH", self._usage, patch, MERGE_PATCH, [404])

    async def evict(self, eviction: Eviction) -> bool:
        """A delete, as no disruption budget can be waited for. The mark spares a Job's retries."""
        pod = eviction.pod
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "TerminationByMusterAgent",
            "message": eviction.message,
            "lastTransitionTime": timestamp(time.time()),
        }
        # A UID cannot be changed, so naming it keeps the patch off a namesake.
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        marked = await self._send(
            "mark", "PATCH", f"{path}/status", patch, _STRATEGIC_PATCH, _POD_IS_GONE
        )
        if marked.status == NO_ANSWER:
            return False
        options = {"gracePeriodSeconds": eviction.grace_period, "preconditions": {"uid": pod.uid}}
        response = await self._send("evict", "DELETE", path, options, expected=_POD_IS_GONE)
        return response.ok or response.status in _POD_IS_GONE

    async def tell(self, pod: Pod, reason: str, message: str) -> bool:
        """A pod gets one Event for each message, also across restarts. False is worth a retry."""
        about = {"apiVersion": "v1", "kind": "Pod", "uid": pod.uid}
        about |= {"namespace": pod.namespace, "name": pod.name}
        path, event = warning_event(about, f"{pod.uid}/{message}", reason, message, self._node)
        response = await self._send("event", "POST", path, event, expected=[409])
        return NO_ANSWER < response.status < 500 and response.status != 429

    async def _send(
        self,
        purpose: str,
        method: str,
        path: str,
        body: object = None,
        content_type: str = JSON,
        expected: Collection[int] = (),
    ) -> Response:
        encoded = b"" if body is None else orjson.dumps(body)
        response = await self._client.request(method, path, encoded, content_type, ANSWER_SECONDS)
        count_request(purpose, response.status)
        if response.ok:
            self._complaints.pop(purpose, None)
        elif response.status not in expected and self._complaints.get(purpose) != response.message:
            self._complaints[purpose] = response.message
            log.warning("a request failed", request=f"{method} {path}", cause=response.message)
        return response
