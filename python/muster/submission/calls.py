"""Requests to the API server, and what to tell the user when one fails."""

from urllib.parse import urlencode

import orjson

from muster.answers import BadQuestion, Object, Unanswerable
from muster.cluster.client import Client
from muster.cluster.response import Response

_PAGE = 500
_BAD_INPUT = (400, 404, 409, 422)


async def call(client: Client, method: str, path: str, body: Object | None = None) -> Response:
    return await client.request_patiently(method, path, orjson.dumps(body) if body else b"")


def body_of(response: Response, doing: str) -> Object:
    """Raises `BadQuestion` or `Unanswerable` unless the request was carried out."""
    if response.status == 401:
        raise Unanswerable("the server does not accept your credentials; log in again")
    if not response.ok:
        kind = BadQuestion if response.status in _BAD_INPUT else Unanswerable
        raise kind(f"cannot {doing}: {response.message}")
    try:
        found: Object = orjson.loads(response.body)
        found["metadata"]
    except (ValueError, KeyError, TypeError):
        raise Unanswerable("the server does not answer as a Kubernetes API server does") from None
    return found


async def listed(client: Client, path: str, selector: str = "") -> list[Object]:
    items: list[Object] = []
    token = ""
    while True:
        query = urlencode({"limit": _PAGE, "continue": token, "labelSelector": selector})
        response = await call(client, "GET", f"{path}?{query}")
        page = body_of(response, f"list {path.rpartition('/')[2]}")
        items += page.get("items") or ()
        if not (token := page["metadata"].get("continue")):
            return items


async def delete(client: Client, path: str, item: Object) -> Response:
    """This very object, and not a later namesake, with all that it owns."""
    options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
    return await call(client, "DELETE", path, options)
