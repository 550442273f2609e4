"""A command's requests to the API server, and what to tell the user when one fails."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

import anyio
import orjson

from muster.cluster.client import JSON, ApiError, Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.kinds import Kinds, read_kinds
from muster.cluster.listing import pages
from muster.cluster.response import Response
from muster.objects import Object

T = TypeVar("T")

_AT_ONCE = 32
_BAD_INPUT = (400, 404, 409, 422)


async def call(
    client: Client, method: str, path: str, body: Object | None = None, content_type: str = JSON
) -> Response:
    return await client.request(method, path, orjson.dumps(body) if body else b"", content_type)


def body_of(response: Response, doing: str) -> Object:
    """Raises `BadQuestion` or `Unanswerable` unless the request was carried out."""
    if not response.ok:
        raise _failure(response, doing)
    try:
        found: Object = response.json()
        found["metadata"]
    except (ValueError, KeyError, TypeError):
        raise Unanswerable("the server does not answer as a Kubernetes API server does") from None
    return found


async def paged(client: Client, path: str, selector: str = "") -> AsyncIterator[list[Object]]:
    try:
        async for page in pages(client, path, selector):
            yield page["items"]
    except ApiError as error:
        raise _failure(error.response, f"list {path.rpartition('/')[2]}") from error


async def listed(client: Client, path: str, selector: str = "") -> list[Object]:
    return [item async for page in paged(client, path, selector) for item in page]


async def served_kinds(client: Client) -> Kinds:
    try:
        return await read_kinds(client)
    except ApiError as error:
        raise Unanswerable(f"cannot ask the cluster for its kinds: {error}") from error


async def delete(client: Client, path: str, item: Object) -> Response:
    """This very object, and not a later namesake, with all that it owns."""
    options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
    return await call(client, "DELETE", path, options)


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[None]]) -> None:
    """Several at once, but not so many as to burden the server."""
    left = iter(items)

    async def worker() -> None:
        for item in left:
            await work(item)

    async with anyio.create_task_group() as tasks:
        for _ in range(min(_AT_ONCE, len(items))):
            tasks.start_soon(worker)


def _failure(response: Response, doing: str) -> Exception:
    if response.status == 401:
        return Unanswerable("the server does not accept your credentials; log in again")
    kind = BadQuestion if response.status in _BAD_INPUT else Unanswerable
    return kind(f"cannot {doing}: {response.message}")
