"""One pool's UsageDays in the API server. A label with the date lets a list choose a period."""

import re
from collections.abc import AsyncGenerator, Callable, Iterator
from urllib.parse import urlencode

import orjson

from muster.cluster.client import Client
from muster.cluster.response import Response
from muster.cluster.tally import count_request
from muster.config import Pool
from muster.config.pool import LABEL as POOL_LABEL
from muster.usage.books import LOOK_BACK_DAYS
from muster.usage.day import Day
from muster.usage.times import date_of

PATH = "/apis/muster.sh/v1alpha1/usagedays"
DAY_LABEL = "muster.sh/day"

_PAGE = 8
_TOKEN = re.compile(rb'"continue": ?"([^"]*)"')
_FIXES = {
    403: "upgrade the chart, which gives Muster its rights on usagedays.muster.sh",
    404: "upgrade the chart's release that has the CRDs, which adds usagedays.muster.sh",
}


class StoreError(Exception):
    def __init__(self, response: Response) -> None:
        super().__init__(response.message)
        self.status = response.status
        self.fix = _FIXES.get(response.status, "none is needed unless this lasts")


class Store:
    """Every method raises `StoreError`."""

    def __init__(
        self, client: Client, pool: Pool, may_send: Callable[[], bool] = lambda: True
    ) -> None:
        self._client = client
        self._pool = pool.name
        self._may_send = may_send

    async def pages(self, first: int, last: int | None = None) -> AsyncGenerator[bytes, None]:
        """For `days_in`. They are not parsed here, since a year of them would hold up binds."""
        period = [f"{DAY_LABEL}>{_label(first - 1)}"]
        if last is not None:
            period.append(f"{DAY_LABEL}<{_label(last + 1)}")
        query = {"labelSelector": self._selector(*period), "limit": str(_PAGE)}
        while True:
            page = _checked(await self._request("GET", f"{PATH}?{urlencode(query)}")).body
            yield page
            # The list's own metadata follows its items.
            token = _TOKEN.match(page, page.rfind(b'"continue"'))
            if not token or not token[1]:
                return
            query["continue"] = token[1].decode()

    async def newest(self, today: int, last: int | None = None) -> Day | None:
        for back in (1, 4, LOOK_BACK_DAYS):
            found = None
            async for page in self.pages(today - back, last):
                found = max(days_in(page), key=lambda day: day.number, default=found)
            if found:
                return found
        return None

    async def read(self, number: int) -> Day | None:
        response = await self._request("GET", f"{PATH}/{self._name(number)}")
        if response.status == 404:
            return None
        return Day.from_object(orjson.loads(_checked(response).body))

    async def write(self, day: Day) -> None:
        """Replaces whatever is stored, but only if this replica still leads after seeing that.

        So a write that was sent by a deposed leader, or got no answer, cannot land on a later one.
        """
        response = await self._put(day)
        if response.status == 409 or (response.status == 404 and day.version):
            stored = await self.read(day.number)
            day.version = stored.version if stored else None
            response = await self._put(day)
        day.version = orjson.loads(_checked(response).body)["metadata"]["resourceVersion"]

    async def delete_before(self, number: int) -> None:
        query = urlencode({"labelSelector": self._selector(f"{DAY_LABEL}<{_label(number)}")})
        listed = _checked(await self._request("GET", f"{PATH}?{query}&limit=1"))
        page = orjson.loads(listed.body)
        # With a selector, a page may be empty although more follows.
        if page["items"] or page["metadata"].get("continue"):
            _checked(await self._request("DELETE", f"{PATH}?{query}"))

    async def _put(self, day: Day) -> Response:
        name = self._name(day.number)
        labels = {DAY_LABEL: _label(day.number)} | ({POOL_LABEL: self._pool} if self._pool else {})
        body = orjson.dumps(
            {
                "apiVersion": "muster.sh/v1alpha1",
                "kind": "UsageDay",
                "metadata": {"name": name, "labels": labels, "resourceVersion": day.version or ""},
                "spec": day.spec(),
            }
        )
        if day.version:
            return await self._request("PUT", f"{PATH}/{name}", body)
        return await self._request("POST", PATH, body)

    async def _request(self, method: str, path: str, body: bytes = b"") -> Response:
        if method == "GET":
            response = await self._client.request(method, path)
        else:
            response = await self._client.send(method, path, body, may_send=self._may_send)
            if response.status == 401:
                await self._client.reload_credentials()
        count_request("usage", response.status)
        return response

    def _name(self, number: int) -> str:
        return ".".join(filter(None, (self._pool, date_of(number).isoformat())))

    def _selector(self, *more: str) -> str:
        return ",".join((f"{POOL_LABEL}={self._pool}" if self._pool else f"!{POOL_LABEL}", *more))


def days_in(page: bytes) -> Iterator[Day]:
    return map(Day.from_object, orjson.loads(page)["items"])


def _label(number: int) -> str:
    return date_of(number).strftime("%Y%m%d")


def _checked(response: Response) -> Response:
    if not response.ok:
        raise StoreError(response)
    return response
