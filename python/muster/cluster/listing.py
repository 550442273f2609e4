"""Reads a collection once, page by page, as a command does. `watch` keeps one up to date."""

from collections.abc import AsyncIterator
from urllib.parse import urlencode

from muster.cluster.client import ApiError, Client
from muster.cluster.response import NO_ANSWER, Response
from muster.objects import Object

PAGE = 500


async def read(client: Client, path: str, expected: str) -> Object:
    """The answer to a GET, which must have the key `expected`. Raises `ApiError`."""
    response = await client.request("GET", path)
    if not response.ok:
        raise ApiError(response)
    try:
        answer: Object = response.json()
        answer[expected]
    except (ValueError, KeyError, TypeError):
        cause = f"{client.server} does not answer as a Kubernetes API server does"
        raise ApiError(Response(NO_ANSWER, cause.encode())) from None
    return answer


async def pages(
    client: Client, path: str, selector: str = "", size: int = PAGE
) -> AsyncIterator[Object]:
    """Each has a list of `items`, which may be empty. No object comes twice. Raises `ApiError`.

    The server keeps the state in which a list began for only a few minutes. A list that takes
    longer goes on from the same name in the present state.
    """
    token = ""
    while True:
        query = urlencode({"limit": size, "continue": token, "labelSelector": selector})
        try:
            page = await read(client, f"{path}?{query}", "items")
        except ApiError as error:
            offered = _offered_token(error.response)
            if not offered or offered == token:
                raise
            token = offered
            continue
        yield page | {"items": page["items"] or []}
        if not (token := _token_in(page)):
            return


async def is_served(client: Client, path: str) -> bool:
    """A list is forbidden before it is looked for, so a 403 does not show that a kind is there.

    Raises `ApiError` if the server cannot be asked at all.
    """
    root, _, plural = path.rpartition("/")
    try:
        served = await read(client, root, "resources")
    except ApiError as error:
        if error.response.status in (NO_ANSWER, 401):
            raise
        return error.response.status != 404
    return any(each["name"] == plural for each in served["resources"])


def _offered_token(response: Response) -> str:
    try:
        return _token_in(response.json()) if response.status == 410 else ""
    except ValueError:
        return ""


def _token_in(answer: object) -> str:
    match answer:
        case {"metadata": {"continue": str(token)}}:
            return token
    return ""
