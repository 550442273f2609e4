"""Gathers objects from a cluster, with nothing but GET requests."""

import orjson

from muster import _native
from muster.cluster import listing
from muster.cluster.client import ApiError, connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.nesting import is_within
from muster.inputs.limits import NESTING
from muster.migration.inventory import Inventory
from muster.objects import Object
from muster.objects.kinds import root_of

_PAGE = listing.PAGE


async def read_cluster(credentials: CredentialSource) -> Inventory:
    """Raises `CredentialsError`, and `ApiError` if the server cannot be asked at all."""
    inventory = Inventory()
    # By UID, since a kind that is served in two versions shows each object twice.
    found: dict[str, bytes] = {}
    listed: set[tuple[str, str]] = set()
    async with connect(credentials) as client:
        # Any web server would say 404 to every list, which looks like a cluster with no queues.
        await listing.read(client, "/api/v1", "resources")
        for version, kind, plural in _native.migrated_kinds():
            path = f"{root_of(version)}/{plural}"
            try:
                async for page in listing.pages(client, path, size=_PAGE):
                    for item in page["items"]:
                        _take(found, inventory, {"apiVersion": version, "kind": kind} | item)
                listed.add(_family(version, kind))
            except ApiError as error:
                if error.response.status != 404 and await listing.is_served(client, path):
                    unread = {"apiVersion": version, "kind": kind, "cause": str(error)}
                    inventory.unread.append(unread)
    # A version that needs a webhook to convert to it fails once that has stopped, and adds nothing.
    inventory.unread = [
        each for each in inventory.unread if _family(each["apiVersion"], each["kind"]) not in listed
    ]
    inventory.objects = list(found.values())
    return inventory


def _take(found: dict[str, bytes], inventory: Inventory, item: Object) -> None:
    meta = item["metadata"]
    meta.pop("managedFields", None)
    if is_within(item, NESTING.most):
        found.setdefault(meta["uid"], orjson.dumps(item))
        return
    name = "/".join(filter(None, (meta.get("namespace"), meta["name"])))
    if (remark := f"{item['kind']} {name}: it has over {NESTING}") not in inventory.remarks:
        inventory.remarks.append(remark)


def _family(version: str, kind: str) -> tuple[str, str]:
    """The same for every version of a kind."""
    return version.rpartition("/")[0], kind
