"""Stops a Muster, keeps it from leading meanwhile, and takes its webhook out of the way."""

import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from muster.cluster import lease
from muster.cluster.calls import body_of, call
from muster.cluster.client import MERGE_PATCH, Client
from muster.cluster.failures import Unanswerable
from muster.leaving.release import Release
from muster.objects import Object

_WEBHOOKS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
_RELEASE_SECONDS = 5


async def scale_down(client: Client, release: Release, dry_run: bool) -> int:
    """Returns how many replicas its Deployment had."""
    if release.name is None:
        return 0
    path = f"/apis/apps/v1/namespaces/{release.namespace}/deployments/muster/scale"
    scale = await _find(client, path, "read Muster's Deployment")
    replicas: int = scale["spec"].get("replicas", 0) if scale else 0
    if replicas and not dry_run:
        response = await call(client, "PATCH", path, {"spec": {"replicas": 0}}, MERGE_PATCH)
        body_of(response, "scale Muster's Deployment down")
    return replicas


@asynccontextmanager
async def in_its_place(
    client: Client, release: Release, seconds: float, dry_run: bool, tell: Callable[[str], None]
) -> AsyncIterator[None]:
    """Holds the lease, so that no write of a leader's is under way, and no standby takes over."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{release.namespace}/leases/{lease.NAME}"
    stored = release.namespace and not dry_run and await _find(client, path, "read Muster's lease")
    if not (stored and release.namespace):
        yield
        return
    if leader := stored["spec"].get("holderIdentity"):
        tell(f"Waiting for the leader, {leader}, to stop.")
    identity = f"prepare-uninstall-{secrets.token_hex(3)}"
    own = lease.Lease(client, release.namespace, identity, lease.Timing())

    async def keep() -> None:
        await own.keep()
        raise Unanswerable("Muster's lease was lost, so a Muster may lead again; run this again")

    try:
        with anyio.move_on_after(seconds):
            await own.acquire()
        if not own.held():
            raise Unanswerable(
                f"the Lease {release.namespace}/{lease.NAME} could not be taken in {seconds:g} s, "
                "so nothing is freed. Stop any Muster that runs outside its Deployment, and "
                "whatever scales that up again, such as Argo CD or Flux. Then run this again"
            )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep)
            yield
            tasks.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
            await own.release()


async def remove_webhooks(client: Client, release: Release, dry_run: bool) -> list[str]:
    """With `failurePolicy: Fail` and no replica, they would refuse the pods of freed jobs."""
    removed = []
    for plural in _WEBHOOKS:
        name = f"{plural}/{release.pool.release_name}"
        path = f"/apis/admissionregistration.k8s.io/v1/{name}"
        response = await call(client, "GET" if dry_run else "DELETE", path)
        if response.status != 404:
            body_of(response, f"remove {name}")
            removed.append(name)
    return removed


async def _find(client: Client, path: str, doing: str) -> Object | None:
    response = await call(client, "GET", path)
    return None if response.status == 404 else body_of(response, doing)
