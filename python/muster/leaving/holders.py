"""Removes the holders whose cards nobody shares. The others must outlive Muster."""

from dataclasses import dataclass, field

from muster.cluster.calls import delete, for_each
from muster.cluster.client import Client
from muster.leaving.census import Census, reference
from muster.objects import Object, pods


@dataclass
class Holders:
    removed: list[Object] = field(default_factory=list)
    kept: list[Object] = field(default_factory=list)
    failed: list[Object] = field(default_factory=list)


async def remove_idle(client: Client, census: Census, dry_run: bool) -> Holders:
    holders = Holders()
    if not census.has_every_pod:  # Any card may have a sharer that was not seen.
        return holders
    known = {pods.held_card(each) for each in census.holders if not pods.has_ended(each)}

    async def settle(holder: Object) -> None:
        about = reference(holder) | {"node": pods.node_of(holder)}
        if sharers := _sharers_of(holder, census.sharers[pods.node_of(holder)], known):
            holders.kept.append(about | {"sharers": sharers})
            return
        path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}"
        response = None if dry_run else await delete(client, path, holder)
        if response is None or response.ok or response.status == 404:
            holders.removed.append(about)
        else:
            holders.failed.append(reference(holder) | {"message": response.message})

    await for_each([each for each in census.holders if not pods.is_terminating(each)], settle)
    return holders


def _sharers_of(holder: Object, on_node: dict[str, list[str]], known: set[str | None]) -> list[str]:
    if pods.has_ended(holder):
        return []
    if card := pods.held_card(holder):
        return on_node.get(card, [])
    # While its init container runs again, as after a reboot, any card without a holder may be its.
    return [name for card, names in on_node.items() if card not in known for name in names]
