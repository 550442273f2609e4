import json

import pytest

from muster.cluster import listing
from muster.cluster.client import ApiError
from muster.objects.manifests import node
from muster.sandbox.faulty_proxy import answer

pytestmark = pytest.mark.anyio

NODES = "/api/v1/nodes"
SOON = {"Retry-After": "1"}


@pytest.fixture
def names(api, client):
    api.create_all(map(node, "abc"))

    async def names():
        found = [page["items"] async for page in listing.pages(client, NODES, size=1)]
        return "".join(item["metadata"]["name"] for items in found for item in items)

    return names


async def test_a_list_that_expires_goes_on_with_the_token_that_is_offered(names, proxy):
    async def expire(request, forward):
        # Another token that leads on from the same name: base64 may hold line breaks.
        query = f"{request.rel_url.query['continue']}\n"
        status = json.dumps({"reason": "Expired", "metadata": {"continue": query}})
        return await answer(410, status)(request, forward)

    proxy.on(r"continue=\w", expire, times=1)
    assert await names() == "abc"


async def test_a_list_that_expires_with_no_offer_fails(names, proxy):
    proxy.on(r"continue=\w", answer(410))
    with pytest.raises(ApiError, match="injected"):
        await names()


async def test_an_empty_page_does_not_end_a_list(api, names, proxy):
    first = json.loads(api.request("GET", f"{NODES}?limit=1"))
    proxy.on(NODES, answer(200, json.dumps(first | {"items": None})), times=1)
    assert await names() == "bc"


@pytest.mark.parametrize(
    ("method", "status", "headers", "tries"),
    [
        ("DELETE", 429, SOON, 2),
        ("GET", 503, SOON, 2),
        ("DELETE", 504, SOON, 1),
        ("GET", 503, {}, 1),
        ("GET", 429, {"Retry-After": "30"}, 1),
    ],
)
async def test_a_request_that_is_put_off_is_repeated_if_that_is_safe_and_soon(
    client, proxy, method, status, headers, tries
):
    proxy.on("/pods/a", answer(status, headers=headers), times=1)
    response = await client.request(method, "/api/v1/namespaces/default/pods/a", seconds=30)
    seen = proxy.seen("/pods/a")
    assert (len(seen), response.status) == (tries, 404 if tries == 2 else status)
    assert seen[-1].at - seen[0].at >= tries - 1


async def test_a_forbidden_kind_is_told_from_an_absent_one(client):
    assert await listing.is_served(client, "/api/v1/secrets")
    assert not await listing.is_served(client, "/api/v1/absent")
    assert not await listing.is_served(client, "/apis/example.com/v1/absent")
