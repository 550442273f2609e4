"""The Lease `muster-queries`, which says where the leader takes questions. Any user may read it."""

import json
import ssl
from dataclasses import asdict, dataclass, fields
from typing import Self

import anyio
import structlog

from muster.cluster.client import ApiError, Client
from muster.cluster.credentials import Credentials, CredentialsError, tls_context
from muster.cluster.response import Response
from muster.cluster.tally import count_request
from muster.objects import Object

log = structlog.get_logger()

NAME = "muster-queries"
SERVER_NAME = "muster"
"""What the certificate is for. It is pinned, so the name tells nothing."""

ANSWER_SECONDS = 8
CHECK_SECONDS = 30


@dataclass(frozen=True)
class Signpost:
    address: str
    """HOST:PORT."""
    certificate: str
    pool: str

    @classmethod
    def in_lease(cls, response: Response) -> Self | None:
        try:
            notes = response.json()["metadata"]["annotations"]
            return cls(*(notes[f"muster.sh/{each.name}"] for each in fields(cls)))
        except (ValueError, KeyError, TypeError):
            return None

    async def load(self) -> Credentials:
        """For a client that trusts this certificate and no other."""
        try:
            # With no text at all, the system's authorities would be trusted.
            tls = tls_context(cadata=self.certificate or "none")
        except (ssl.SSLError, TypeError) as error:
            raise CredentialsError(f"the Lease {NAME} holds no certificate") from error
        return Credentials(f"https://{self.address}", tls, server_name=SERVER_NAME)


async def read_signpost(client: Client, namespace: str) -> Signpost | None:
    """Raises `ApiError`."""
    response = await _request(client, namespace, "GET")
    if not response.ok and response.status != 404:
        raise ApiError(response)
    return Signpost.in_lease(response)


async def keep_signpost(client: Client, namespace: str, signpost: Signpost, holder: str) -> None:
    """Write it, and again should it be deleted, or a former leader's write land late."""
    pause, complaint = 0.5, None
    while True:
        response = await _request(client, namespace, "GET")
        if (response.ok or response.status == 404) and Signpost.in_lease(response) != signpost:
            response = await _request(client, namespace, "PUT", _lease(signpost, holder, response))
        if response.ok:
            pause, complaint = 0.5, None
            await anyio.sleep(CHECK_SECONDS)
            continue
        if response.message != complaint:
            complaint = response.message
            log.warning("cannot say where questions are taken; retrying", cause=complaint)
        await anyio.sleep(pause)
        pause = min(2 * pause, CHECK_SECONDS)


def _lease(signpost: Signpost, holder: str, stored: Response) -> bytes:
    metadata: Object = stored.json()["metadata"] if stored.ok else {"name": NAME}
    notes = {f"muster.sh/{key}": value for key, value in asdict(signpost).items()}
    # Helm knows the Lease for its own by annotations too.
    metadata["annotations"] = metadata.get("annotations", {}) | notes
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    return json.dumps(lease | {"spec": {"holderIdentity": holder}}).encode()


async def _request(client: Client, namespace: str, method: str, body: bytes = b"") -> Response:
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{NAME}"
    response = await client.request(method, path, body, seconds=ANSWER_SECONDS)
    count_request("lease", response.status)
    return response
