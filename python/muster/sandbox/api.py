"""A small blocking client of the Kubernetes API. Objects are plain dictionaries."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from muster.objects import Object, Objects
from muster.sandbox import SandboxError
from muster.sandbox.polling import wait_for

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_MUSTER = "muster.sh"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(SandboxError):
    """The server refused a request, or, with `status` 0, did not answer."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status or 'no answer'}: {message}")
        self.status = status
        self.message = message


@dataclass(frozen=True)
class _Resource:
    root: str
    plural: str
    namespaced: bool


class Watch:
    """The events of one watch request. `interrupt` ends the iteration from another thread."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response
        self._interrupted = False

    def __iter__(self) -> Iterator[Object]:
        rest = b""
        try:
            # A broken watch is an ended watch: either way the caller resumes from its last event.
            with suppress(urllib3.exceptions.HTTPError):
                for chunk in self._response.stream(None):
                    # A TLS socket that is shut down gives what it still holds undecrypted.
                    if self._interrupted:
                        return
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from map(json.loads, lines)
        finally:
            self.close()

    def close(self) -> None:
        self._response.close()

    def interrupt(self) -> None:
        self._interrupted = True
        with suppress(ValueError, RuntimeError, OSError):  # it had ended already
            self._response.shutdown()


class Api:
    """Safe to share between threads.

    Kinds are named as in manifests: `Queue`, or `muster.sh/v1alpha1/Queue` where several groups
    have one. A bare name that Kubernetes or Muster has always means theirs.
    """

    def __init__(self, server: str, authority: Path, token: str) -> None:
        self._pool = urllib3.connection_from_url(
            server, ca_certs=str(authority), maxsize=32, retries=False, timeout=120
        )
        self._token = token
        self._resources: dict[str, _Resource] = {}

    def close(self) -> None:
        self._pool.close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> bytes:
        return self._open(method, path, body, content_type, accept).data

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        """The path of an object or, with no name, its collection. `None` is every namespace."""
        if kind not in self._resources:
            # Discovery lags a little behind a new CRD.
            wait_for(lambda: kind in self._discover(), f"the API to serve the kind {kind}", 10)
        resource = self._resources[kind]
        scope = f"/namespaces/{namespace}" if resource.namespaced and namespace else ""
        return f"{resource.root}{scope}/{resource.plural}/{name}".rstrip("/")

    def create(self, manifest: Object) -> Object:
        namespace = manifest["metadata"].get("namespace", "default")
        kind = f"{manifest.get('apiVersion', '')}/{manifest['kind']}".lstrip("/")
        path = self.path(kind, namespace=namespace)
        return self._json("POST", f"{path}?fieldValidation=Strict", manifest)

    def create_all(self, manifests: Iterable[Object]) -> None:
        """Create many objects at once, in no particular order."""
        pool = ThreadPoolExecutor(8)
        try:
            for _ in pool.map(self.create, manifests):
                pass
        finally:
            pool.shutdown(cancel_futures=True)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self._json("GET", self.path(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, kind: str, namespace: str | None = None, **query: str) -> Objects:
        """`query` takes the API's own parameters, such as `labelSelector`."""
        return self.snapshot(kind, namespace, **query)[0]

    def snapshot(
        self, kind: str, namespace: str | None = None, **query: str
    ) -> tuple[Objects, str]:
        """A list, and the resource version to watch from."""
        found = self._json("GET", f"{self.path(kind, namespace=namespace)}?{urlencode(query)}")
        return found["items"], found["metadata"]["resourceVersion"]

    def watch(
        self, kind: str, version: str, accept: str = "application/json", **query: str
    ) -> Watch:
        parameters = urlencode({"watch": "true", "resourceVersion": version, **query})
        path = f"{self.path(kind, namespace=None)}?{parameters}"
        return Watch(self._open("GET", path, accept=accept, stream=True))

    def patch(
        self,
        kind: str,
        name: str,
        patch: Object,
        namespace: str = "default",
        subresource: str = "",
        content_type: str = MERGE_PATCH,
    ) -> Object:
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        return self._json("PATCH", path, patch, content_type)

    def delete(self, kind: str, name: str, namespace: str = "default", **options: object) -> None:
        """`options` are DeleteOptions, such as `gracePeriodSeconds`."""
        self.request("DELETE", self.path(kind, name, namespace), options)

    def delete_all(self, kind: str, namespace: str = "default") -> None:
        """Delete a whole collection at once, with no grace period."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        self.request("DELETE", self.path(kind, namespace=namespace), options)

    def _discover(self) -> dict[str, _Resource]:
        found: dict[str, _Resource] = {}
        # The core group comes first and so wins a shared name, such as Event.
        for root in ("/api", "/apis"):
            groups = json.loads(self.request("GET", root, accept=_DISCOVERY))["items"]
            for group in sorted(groups, key=lambda each: each["metadata"].get("name") != _MUSTER):
                for version in group["versions"]:
                    parts = (group["metadata"].get("name"), version["version"])
                    api_version = "/".join(filter(None, parts))
                    for each in version.get("resources", ()):
                        resource = _Resource(
                            f"{root}/{api_version}", each["resource"], each["scope"] == "Namespaced"
                        )
                        kind = each["responseKind"]["kind"]
                        found.setdefault(kind, resource)
                        found.setdefault(f"{api_version}/{kind}", resource)
        self._resources |= found
        return found

    def _json(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Object:
        answer: Object = json.loads(self.request(method, path, body, content_type))
        return answer

    def _open(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": content_type,
            "Accept": accept,
        }
        try:
            response = self._pool.urlopen(
                method,
                path,
                None if body is None else _encoded(body),
                headers,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(f"{method} {path}", 0, str(error)) from error
        if response.status >= 400:
            message = response.data.decode(errors="replace")
            with suppress(ValueError, KeyError):
                message = json.loads(message)["message"]
            raise ApiError(f"{method} {path}", response.status, message)
        return response


def _encoded(body: object) -> bytes:
    """As kubectl writes it. A claim's opaque parameters are stored, and compared, as bytes."""
    if isinstance(body, bytes):
        return body
    return json.dumps(body, separators=(",", ":"), sort_keys=True).encode()
