"""Reads objects, and tries manifests out in dry runs, with the user's own rights."""

import json
import re
from urllib.parse import quote

from muster.cluster.client import JSON, ApiError, Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.kinds import Kind, Kinds, UnknownKind, read_kinds
from muster.cluster.response import NO_ANSWER, Response
from muster.config.values import hint
from muster.objects import Object

_DRY_RUN = "?dryRun=All&fieldValidation=Strict"
_APPLY = "application/apply-patch+yaml"
_lacks_right = re.compile(r'is forbidden: User ".*" cannot \w+ resource').search
"""A quota and an admission policy refuse with 403 too, in other words."""


class Objects:
    """The methods mean what those of the same name on `Oracle` mean."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._kinds: Kinds | None = None

    async def find(self, api_version: str, kind: str, namespace: str, name: str) -> Object | None:
        try:
            served = await self._kind(api_version, kind)
        except BadQuestion:
            return None
        if not name:
            return None
        response = await self._request(
            "GET", served.path(namespace or self._client.namespace, name)
        )
        return response.json() if response.ok else None

    async def try_out(self, manifest: Object, exists: bool) -> Object | None:
        match manifest:
            case {"apiVersion": str(version), "kind": str(kind), "metadata": dict(metadata)}:
                served = await self._kind(version, kind)
            case _:
                raise BadQuestion("a manifest needs apiVersion, kind and metadata")
        namespace = str(metadata.get("namespace") or self._client.namespace)
        if exists:
            response = await self._update(served.path(namespace, str(metadata["name"])), manifest)
        else:
            response = await self._request("POST", served.path(namespace) + _DRY_RUN, manifest)
        if response.ok:
            return dict(response.json())
        if response.status == 403 and _lacks_right(response.message):
            return None
        advice = await self.namespace_advice(namespace) if response.status == 404 else ""
        raise BadQuestion("; ".join(filter(None, (response.message, advice))))

    async def namespace_advice(self, namespace: str) -> str:
        response = await self._client.request(
            "GET", f"/api/v1/namespaces/{quote(namespace, safe='')}"
        )
        if response.status != 404:
            return ""
        response = await self._client.request("GET", "/api/v1/namespaces")
        known = response.json()["items"] if response.ok else []
        advice = hint(namespace, [each["metadata"]["name"] for each in known])
        return advice if advice.endswith("?") else ""

    async def _update(self, path: str, manifest: Object) -> Response:
        stored = await self._request("GET", path)
        if not stored.ok:
            return stored
        version = {"resourceVersion": stored.json()["metadata"]["resourceVersion"]}
        whole = manifest | {"metadata": manifest["metadata"] | version}
        response = await self._request("PUT", path + _DRY_RUN, whole)
        if response.status not in (409, 422):
            return response
        # A manifest lacks what the server generated and lets nobody remove, like a Job's selector.
        query = f"{_DRY_RUN}&fieldManager=kubectl&force=true"
        applied = await self._request("PATCH", path + query, manifest, _APPLY)
        return applied if applied.ok or applied.status == 422 else response

    async def _kind(self, api_version: str, kind: str) -> Kind:
        try:
            self._kinds = self._kinds or await read_kinds(self._client)
            return self._kinds.of(api_version, kind)
        except UnknownKind as error:
            raise BadQuestion(str(error)) from error
        except ApiError as error:
            raise Unanswerable(f"cannot ask the cluster for its kinds: {error}") from error

    async def _request(
        self, method: str, path: str, body: Object | None = None, content_type: str = JSON
    ) -> Response:
        encoded = json.dumps(body, default=str).encode() if body else b""
        response = await self._client.request(method, path, encoded, content_type)
        if response.status in (NO_ANSWER, 401, 429) or response.status >= 500:
            raise Unanswerable(f"the API server failed: {response.message}")
        return response
