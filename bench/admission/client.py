"""Writes and watches Jobs at little cost, since that CPU is taken from the API server's."""

import json
import ssl
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import aiohttp

from muster.cluster.connections import Connections
from muster.cluster.credentials import Credentials
from muster.cluster.response import Response
from muster.sandbox import SandboxError


@dataclass(frozen=True)
class Access:
    server: str
    authority: str
    token: str


class JobClient:
    def __init__(self, access: Access) -> None:
        self._server = access.server
        self._tls = ssl.create_default_context(cafile=access.authority)
        self._headers = {"Authorization": f"Bearer {access.token}"}
        self._connections = Connections(Credentials(access.server, self._tls), self._headers)

    def close(self) -> None:
        self._connections.close()

    async def send(
        self, method: str, namespace: str, rest: str, body: bytes, content_type: str
    ) -> Response:
        """`rest` follows the path of the namespace's Jobs."""
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs{rest}"
        return await self._connections.send(method, path, body, content_type, lambda: True)

    async def changes(
        self, version: str, accept: str = "application/json"
    ) -> AsyncGenerator[tuple[str, dict[str, Any]], None]:
        """The type and the object of each event after that resource version, without end."""
        headers = self._headers | {"Accept": accept}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as http:
            # Under a burst the API server may end a watch early.
            while True:
                url = f"{self._server}/apis/batch/v1/jobs?watch=true&resourceVersion={version}"
                try:
                    async with http.get(url, ssl=self._tls, raise_for_status=True) as response:
                        async for line in response.content:
                            event = json.loads(line)
                            found = event["object"]
                            if event["type"] == "ERROR":
                                raise SandboxError(f"the watch of Jobs failed: {found['message']}")
                            version = found["metadata"]["resourceVersion"]
                            yield event["type"], found
                except aiohttp.ClientPayloadError:
                    continue
                except aiohttp.ClientError as error:
                    raise SandboxError(f"the watch of Jobs failed: {error}") from None
