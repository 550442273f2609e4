"""Puts the webhook's parts together. Imported only when one is served: `cryptography` is slow."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from muster.cluster.client import Client
from muster.controllers.certificate import CertificateKeeper
from muster.controllers.certificate_files import follow_certificate_files
from muster.controllers.replica import Replica
from muster.server.listening import listen
from muster.server.profiles.catalog import Catalog
from muster.server.webhook import Webhook


class Listening(NamedTuple):
    port: int
    has_certificate: Callable[[], bool]
    keep_certificate: Callable[[], Coroutine[None, None, None]]
    """Must be run, and never ends."""
    follow_profiles: Callable[[], Coroutine[None, None, None]]
    """The same."""


@asynccontextmanager
async def serve_webhook(
    client: Client, namespace: str, replica: Replica, address: tuple[str, int], folder: Path | None
) -> AsyncIterator[Listening]:
    """With no `folder` to read a certificate from, Muster keeps its own."""
    catalog = Catalog(client, namespace, replica.identity, replica.settings, replica.pool)
    webhook = Webhook(replica.settings, replica.pool, catalog)
    keep = (
        partial(follow_certificate_files, folder, webhook.use_certificate)
        if folder
        else CertificateKeeper(client, namespace, webhook.use_certificate, replica.pool).run
    )
    async with listen(webhook.application, address, "--webhook-listen", webhook.tls) as port:
        yield Listening(port, webhook.has_certificate, keep, catalog.run)
