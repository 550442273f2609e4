"""Prepares an uninstall, with an administrator's rights. Errors are in `cluster.failures`.

Muster is stopped first, so that nothing holds again what is then freed. No step depends on a record
of an earlier run, so the command may be interrupted and repeated.
"""

from collections.abc import Callable

from muster.cluster.calls import served_kinds
from muster.cluster.client import Client
from muster.leaving import advice, stopping
from muster.leaving.freeing import Freeing
from muster.leaving.holders import remove_idle
from muster.leaving.release import Release
from muster.objects import Object


async def prepare(
    client: Client, release: Release, seconds: float, dry_run: bool, tell: Callable[[str], None]
) -> Object:
    """Returns the report. `seconds` is how long Muster may take to stop."""
    freeing = Freeing(client, release, await served_kinds(client), dry_run)
    replicas = await stopping.scale_down(client, release, dry_run)
    async with stopping.in_its_place(client, release, seconds, dry_run, tell):
        webhooks = await stopping.remove_webhooks(client, release, dry_run)
        census = await freeing.sweep()
        if not dry_run:
            # A replica that is slow to end may have held more, before its webhook was forgotten.
            census = await freeing.sweep()
        holders = await remove_idle(client, census, dry_run)
    report = {
        "dryRun": dry_run,
        "pool": release.pool.name,
        "namespace": release.namespace,
        "stoppedReplicas": replicas,
        "removedWebhooks": webhooks,
        **freeing.outcome(),
        "removedHolders": holders.removed,
        "keptHolders": holders.kept,
        "pending": census.pending(freeing.freed_for_muster),
    }
    report["failed"] += holders.failed
    return report | {
        "notes": advice.notes(release, report, census),
        "next": advice.next_steps(release, report),
        "back": advice.way_back(release),
    }
