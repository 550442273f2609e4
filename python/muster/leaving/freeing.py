"""Goes through every job, pod and node, and sends the writes that `_native.Leaving` asks for."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import anyio
import orjson

from muster import _native
from muster.cluster.calls import call, for_each, paged
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.kinds import Kind, Kinds
from muster.cluster.response import Response
from muster.controllers.dispatch.jobs import WORKER
from muster.leaving.census import Census, reference
from muster.leaving.release import Release
from muster.objects import Object
from muster.objects.pods import annotations

FATES = ("freed", "running", "paused", "abroad", "stranded", "withdrawn")
_MOST_STEPS = 12
_PAUSE_SECONDS = 0.3
_HELD_AGAIN = "something has held it again. Does a Muster run with --no-leader-election?"

_Steps: TypeAlias = list[tuple[str, str, str, bytes]]


@dataclass
class _Case:
    about: Object
    fate: str
    names_muster: bool
    was_written: bool = False
    failure: str | None = None


class Freeing:
    def __init__(self, client: Client, release: Release, served: Kinds, dry_run: bool) -> None:
        self._client = client
        self._release = release
        self._dry_run = dry_run
        self._edge = _native.Leaving(release.settings.to_json(), release.pool.name)
        # Jobs go first, so that the census has what pods they make meanwhile.
        wanted = [*self._edge.job_kinds(), ("v1", "Pod"), ("v1", "Node")]
        by_name = {(each.api_version, each.kind): each for each in served.served}
        self._kinds = [by_name[each] for each in wanted if each in by_name]
        self._cases: dict[str, _Case] = {}
        """By UID."""
        self._unlisted: list[Object] = []
        """The kinds that the last sweep could not list to the end."""

    @property
    def freed_for_muster(self) -> Iterator[Object]:
        """The jobs that are free to make pods which only Muster would bind."""
        return (it.about for it in self._cases.values() if it.fate == "freed" and it.names_muster)

    def outcome(self) -> Object:
        cases = self._cases.values()
        done = {
            fate: [it.about for it in cases if it.fate == fate and not it.failure] for fate in FATES
        }
        failed = [it.about | {"message": it.failure} for it in cases if it.failure]
        return done | {"failed": self._unlisted + failed}

    async def sweep(self) -> Census:
        """An object or a kind that cannot be read has failed, and holds up no other."""
        census, self._unlisted = Census(self._release), []
        for kind in self._kinds:
            async for items in self._pages(kind, census):
                await self._settle_all(kind, items, census)
        return census

    async def _pages(self, kind: Kind, census: Census) -> AsyncIterator[list[Object]]:
        try:
            async for page in paged(self._client, kind.path()):
                # The items of a list of a built-in kind do not say what they are.
                yield [it | {"apiVersion": kind.api_version, "kind": kind.kind} for it in page]
        except (BadQuestion, Unanswerable) as error:
            about = {"kind": kind.kind, "namespace": None, "name": "*"}
            self._unlisted.append(about | {"message": str(error)})
            census.has_every_pod &= kind.kind != "Pod"

    async def _settle_all(self, kind: Kind, items: list[Object], census: Census) -> None:
        async def settle(item: Object) -> None:
            await self._settle(kind, item, census)
            census.count(item, is_ours=item["metadata"]["uid"] in self._cases)

        await for_each(items, settle)

    async def _settle(self, kind: Kind, item: Object, census: Census) -> None:
        meta = item["metadata"]
        if kind.kind == "Pod" and not item["spec"].get("schedulingGates"):
            return
        try:
            parting = self._part_with(item)
        except ValueError as error:
            self._cases[meta["uid"]] = _Case(reference(item), "", False, failure=str(error))
            return
        if not parting:
            return
        fate, steps = parting
        if (known := self._cases.get(meta["uid"])) and (known.failure or known.was_written):
            known.failure = known.failure or (_HELD_AGAIN if steps else None)
            return
        worker = annotations(item).get(WORKER)
        about = reference(item) | ({"worker": worker} if worker else {})
        case = _Case(about, fate.lower(), kind.kind != "Pod" and census.names_muster(item))
        self._cases[meta["uid"]] = case
        if steps and not self._dry_run:
            case.was_written = True
            await self._write(kind.path(meta.get("namespace"), meta["name"]), meta["uid"], steps)

    async def _write(self, path: str, uid: str, steps: _Steps) -> None:
        """A patch tests what it was made from. If that has changed, it is made anew."""
        case = self._cases[uid]
        for _ in range(_MOST_STEPS):
            response = await self._send(steps)
            refusal = None if response.ok else response.message
            if response.status == 403:
                break
            if refusal:
                await anyio.sleep(_PAUSE_SECONDS)
                response = await call(self._client, "GET", path)
            item = response.json() if response.ok else None
            if response.status == 404 or (item and item["metadata"]["uid"] != uid):
                del self._cases[uid]
                return
            if not item:
                break
            try:
                fate, steps = self._part_with(item) or (case.fate, [])
            except ValueError as error:
                refusal = str(error)
                break
            case.fate = fate.lower()
            if not steps:
                return
        case.failure = refusal or _HELD_AGAIN

    def _part_with(self, item: Object) -> tuple[str, _Steps] | None:
        """Its fate, and the writes that lead there. Raises `ValueError` if it cannot be read."""
        item["metadata"].pop("managedFields", None)
        return self._edge.part_with(orjson.dumps(item))

    async def _send(self, steps: _Steps) -> Response:
        """Returns the last answer, or the first refusal. What is gone needs no deleting."""
        for method, path, content_type, body in steps:
            response = await self._client.request(method, path, body, content_type)
            if not response.ok and (method, response.status) != ("DELETE", 404):
                break
        return response
