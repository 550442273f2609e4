"""Puts the agent's parts together and runs them until a signal comes, or one of them fails."""

import gc
import signal
from collections.abc import Callable

import anyio
import structlog

from muster.agent.node.guard import Guard
from muster.agent.node.store import Store
from muster.agent.tenure import Tenure
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.config import Pool, Settings
from muster.controllers.settings import SettingsFollower
from muster.server.endpoints import pages
from muster.server.listening import listen

log = structlog.get_logger()


async def run_agent(
    node: str,
    store: Store,
    make_guard: Callable[[], Guard],
    credentials: CredentialSource,
    namespace: str,
    pool: Pool,
    settings: Settings | None,
    address: tuple[str, int],
) -> int:
    """Returns how many cgroup files it could not put back.

    After a fault it puts back none, since the next agent goes on from there.
    """
    async with connect(credentials) as client:
        tenure = Tenure(client, node, store, make_guard)
        gc.freeze()
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with (
                listen(pages(tenure.readiness), address, "--listen") as port,
                anyio.create_task_group() as tasks,
            ):
                log.info("started", node=node, server=client.server, port=port)
                if settings:
                    tenure.configure(settings)
                else:
                    follower = SettingsFollower(
                        client, namespace, node, tenure.configure, pool, read_only=True
                    )
                    tasks.start_soon(follower.run)
                tasks.start_soon(client.keep_credentials_fresh)
                tasks.start_soon(tenure.run)
                log.info("stopping", signal=(await anext(signals)).name)
                tasks.cancel_scope.cancel()
            return await tenure.end()
