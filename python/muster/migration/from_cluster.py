"""Gathers objects from a cluster, with nothing but GET requests."""

from collections.abc import AsyncIterator
from urllib.parse import urlencode

from muster import _native
from muster.cluster.client import ApiError, Client, connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.response import NO_ANSWER, Response
from muster.migration.inventory import Inventory, encoded
from muster.objects import Object

_PAGE = 500


async def read_cluster(credentials: CredentialSource) -> Inventory:
    """Raises `CredentialsError`, and `ApiError` if the server cannot be asked at all."""
    inventory = Inventory()
    # By UID, since a kind that is served in two versions shows each object twice.
    found: dict[str, bytes] = {}
    listed: set[tuple[str, str]] = set()
    async with connect(credentials) as client:
        # Any web server would say 404 to every list, which looks like a cluster with no queues.
        await _get(client, "/api/v1", "resources")
        for version, kind, plural in _native.migrated_kinds():
            root = f"/apis/{version}" if "/" in version else f"/api/{version}"
            try:
                async for item in _listed(client, f"{root}/{plural}"):
                    item["metadata"].pop("managedFields", None)
                    body = encoded({"apiVersion": version, "kind": kind} | item)
                    found.setdefault(item["metadata"]["uid"], body)
                listed.add(_family(version, kind))
            except ApiError as error:
                if error.response.status != 404 and await _is_served(client, root, plural):
                    unread = {"apiVersion": version, "kind": kind, "cause": str(error)}
                    inventory.unread.append(unread)
    # A version that needs a webhook to convert to it fails once that has stopped, and adds nothing.
    inventory.unread = [
        each for each in inventory.unread if _family(each["apiVersion"], each["kind"]) not in listed
    ]
    inventory.objects = list(found.values())
    return inventory


def _family(version: str, kind: str) -> tuple[str, str]:
    """The same for every version of a kind."""
    return version.rpartition("/")[0], kind


async def _listed(client: Client, path: str) -> AsyncIterator[Object]:
    token = ""
    while True:
        query = urlencode({"limit": _PAGE, "continue": token})
        page = await _get(client, f"{path}?{query}", "items")
        for item in page["items"] or ():
            yield item
        if not (token := page["metadata"].get("continue")):
            return


async def _is_served(client: Client, root: str, plural: str) -> bool:
    """A list is forbidden before it is looked for, so a 403 does not show that a CRD is there."""
    try:
        served = await _get(client, root, "resources")
    except ApiError as error:
        if error.response.status in (NO_ANSWER, 401):
            raise
        return error.response.status != 404
    return any(each["name"] == plural for each in served["resources"])


async def _get(client: Client, path: str, expected: str) -> Object:
    response = await client.request_patiently("GET", path)
    if not response.ok:
        raise ApiError(response)
    try:
        answer: Object = response.json()
        answer[expected]
    except (ValueError, KeyError, TypeError):
        cause = f"{client.server}{path} does not answer as a Kubernetes API server does"
        raise ApiError(Response(NO_ANSWER, cause.encode())) from None
    return answer
