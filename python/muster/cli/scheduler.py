"""Puts the scheduler's parts together and runs them until a signal comes, or one of them fails."""

import gc
import signal
from collections.abc import AsyncIterator

import anyio
import structlog

from muster import _native
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.config import Settings
from muster.controllers.replica import Replica
from muster.controllers.settings import SettingsFollower
from muster.server.endpoints import serve

log = structlog.get_logger()


async def run_scheduler(
    credentials: CredentialSource,
    namespace: str,
    address: tuple[str, int],
    settings: Settings | None,
    elect: bool,
) -> None:
    """With no `settings`, they are taken from the ConfigMap."""
    async with connect(credentials) as client:
        # The Kubernetes library has just been imported. Spare every collection a walk through it.
        gc.freeze()
        replica = Replica(client, namespace, elect=elect)
        if settings:
            replica.configure(settings)
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with serve(*address, replica) as port, anyio.create_task_group() as tasks:
                log.info(
                    "started",
                    version=_native.__version__,
                    server=client.server,
                    namespace=namespace,
                    port=port,
                )
                stop = anyio.Event()
                tasks.start_soon(_stop_on_signal, signals, stop)
                tasks.start_soon(client.keep_credentials_fresh)
                if not settings:
                    follower = SettingsFollower(
                        client, namespace, replica.identity, replica.configure
                    )
                    tasks.start_soon(follower.run)
                await replica.run(stop)
                tasks.cancel_scope.cancel()
    log.info("stopped")


async def _stop_on_signal(signals: AsyncIterator[signal.Signals], stop: anyio.Event) -> None:
    received = await anext(signals)
    log.info("stopping", signal=received.name)
    stop.set()
