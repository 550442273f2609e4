"""Puts the scheduler's parts together and runs them until a signal comes, or one of them fails."""

import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import structlog

from muster import _native
from muster.answers.endpoint import Endpoint
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.lease import Timing
from muster.config import Pool, Settings
from muster.controllers.heap import keep_buffers_off_heap, keep_heap_trim
from muster.controllers.replica import Replica
from muster.controllers.settings import SettingsFollower
from muster.server.endpoints import endpoints
from muster.server.listening import listen

log = structlog.get_logger()


async def run_scheduler(
    credentials: CredentialSource,
    namespace: str,
    pool: Pool,
    address: tuple[str, int],
    settings: Settings | None,
    election: Timing | None,
    webhook_address: tuple[str, int] | None,
    certificate_folder: Path | None,
    query_address: tuple[str, int] | None,
) -> None:
    """With no `settings`, they are taken from the ConfigMap."""
    keep_buffers_off_heap()
    async with connect(credentials) as client, AsyncExitStack() as servers:
        replica = Replica(client, namespace, pool, election=election)
        if settings:
            replica.configure(settings)
        webhook = None
        if webhook_address:
            from muster.cli.webhook import serve_webhook

            webhook = await servers.enter_async_context(
                serve_webhook(client, namespace, replica, webhook_address, certificate_folder)
            )
        endpoint = Endpoint(client, namespace, replica)
        query_port = None
        if query_address:
            query_port = await servers.enter_async_context(
                listen(endpoint.application, query_address, "--query-listen", endpoint.tls)
            )
            replica.duties.append(endpoint.announce)
        # Nearly every library has now been imported. Spare every collection a walk through them.
        gc.freeze()
        pages = endpoints(replica, webhook.has_certificate if webhook else lambda: True)
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with (
                listen(pages, address, "--listen") as port,
                anyio.create_task_group() as tasks,
            ):
                log.info(
                    "started",
                    version=_native.__version__,
                    server=client.server,
                    namespace=namespace,
                    scheduler_name=pool.scheduler_name,
                    port=port,
                    webhook_port=webhook.port if webhook else None,
                )
                stop = anyio.Event()
                tasks.start_soon(_stop_on_signal, signals, stop)
                tasks.start_soon(client.keep_credentials_fresh)
                tasks.start_soon(keep_heap_trim)
                if webhook:
                    tasks.start_soon(webhook.keep_certificate)
                    tasks.start_soon(webhook.follow_profiles)
                if query_address and query_port:
                    tasks.start_soon(endpoint.open, query_address[0], query_port)
                if not settings:
                    follower = SettingsFollower(
                        client, namespace, replica.identity, replica.configure, pool
                    )
                    tasks.start_soon(follower.run)
                await replica.run(stop)
                tasks.cancel_scope.cancel()
    log.info("stopped")


async def _stop_on_signal(signals: AsyncIterator[signal.Signals], stop: anyio.Event) -> None:
    received = await anext(signals)
    log.info("stopping", signal=received.name)
    stop.set()
