"""Which API groups and versions the cluster serves, from one request for all absent kinds.

A cluster lacks most of the kinds that Muster can read, and asking for each every few seconds would
be most of an idle Muster's requests.
"""

from collections.abc import Callable

import anyio
import structlog

from muster.cluster.client import Client
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request

log = structlog.get_logger()

POLL_SECONDS = 3.0
ANSWER_SECONDS = 10.0
_GRANT = "grant get on /apis, as Kubernetes' own role system:discovery does"


class Discovery:
    """Answers once `run` has had its first look."""

    def __init__(
        self, client: Client, on_look: Callable[[Response], None] = lambda response: None
    ) -> None:
        """`on_look` hears how each look went, which tells whether the cluster is in reach."""
        self._client = client
        self._on_look = on_look
        self._served: set[str] | None = None
        """While the cluster does not say, anything may be served."""
        self._first_look = self._next_look = anyio.Event()
        self._refused = False

    async def run(self) -> None:
        while True:
            response = await self._client.request(
                "GET", "/apis", seconds=ANSWER_SECONDS, patient=False
            )
            if not (response.ok and self._first_look.is_set()):
                count_request("discovery", response.status)
            self._read(response)
            self._on_look(response)
            looked, self._next_look = self._next_look, anyio.Event()
            looked.set()
            await anyio.sleep(max(POLL_SECONDS, response.retry_after))

    async def may_serve(self, path: str) -> bool:
        """Whether the group and version of this collection are served. Its kind may not be."""
        await self._first_look.wait()
        root, *rest = path.strip("/").split("/")
        return self._served is None or root != "apis" or "/".join(rest[:2]) in self._served

    async def wait_for(self, path: str) -> None:
        """Return after the next look that makes it worth asking for this collection."""
        while True:
            await self._next_look.wait()
            if await self.may_serve(path):
                return

    def _read(self, response: Response) -> None:
        if response.status in (NO_ANSWER, 401, 429):
            # The kinds would fare no better, and their watches report it.
            return
        try:
            groups = response.json()["groups"]
            self._served = {each["groupVersion"] for group in groups for each in group["versions"]}
        except (ValueError, KeyError, TypeError):
            self._served = None
        if self._served is None and not self._refused:
            log.warning(
                "cannot read the API's groups; asking for every absent kind instead",
                status=response.status,
                cause=response.message,
                **({"fix": _GRANT} if response.status == 403 else {}),
            )
        self._refused = self._served is None
