"""The virtual cluster's objects, as lists and watches show them. A kind is named by its plural."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import orjson

from muster.objects import Object
from muster.objects.kinds import plural_of
from muster.simulator.clock import Clock, timestamp

Key: TypeAlias = tuple[str, str]
"""A namespace, which is empty for an object that has none, and a name."""

_PAGE = 1000


class Store:
    def __init__(self, clock: Clock) -> None:
        self.objects: defaultdict[str, dict[Key, Object]] = defaultdict(dict)
        self._clock = clock
        self._version = 0
        self._unseen: defaultdict[str, list[bytes]] = defaultdict(list)

    def put(self, manifest: Object) -> Object:
        """Keeps a copy that no watch has shown yet. A UID and an age that it has stay.

        The copy shares all below `metadata`'s own keys with the manifest, which may be a template
        for thousands. So such parts are replaced, never changed in place.
        """
        self._version += 1
        metadata = {
            "uid": f"00000000-0000-4000-8000-{self._version:012x}",
            "creationTimestamp": timestamp(self._clock.now),
            **manifest["metadata"],
            "resourceVersion": str(self._version),
        }
        item: Object = manifest | {"metadata": metadata}
        self.objects[plural_of(item["kind"])][key_of(item)] = item
        return item

    def holds(self, item: Object) -> bool:
        """Whether this very object is still there, and not a namesake."""
        return self.objects[plural_of(item["kind"])].get(key_of(item)) is item

    def remove(self, item: Object) -> None:
        del self.objects[plural_of(item["kind"])][key_of(item)]
        self.announce("DELETED", item)

    def announce(self, verb: str, item: Object) -> None:
        self._version += 1
        item["metadata"]["resourceVersion"] = str(self._version)
        self._unseen[plural_of(item["kind"])].append(orjson.dumps({"type": verb, "object": item}))

    def pages(self, kind: str) -> Iterator[bytes]:
        items = list(self.objects[kind].values())
        for start in range(0, len(items) or 1, _PAGE):
            more = "more" if start + _PAGE < len(items) else ""
            metadata = {"resourceVersion": str(self._version), "continue": more}
            yield orjson.dumps({"metadata": metadata, "items": items[start : start + _PAGE]})

    def take_events(self) -> Iterator[tuple[str, bytes]]:
        """Each kind's watch lines since the last call."""
        for kind in list(self._unseen):
            yield kind, b"\n".join(self._unseen.pop(kind))


def key_of(item: Object) -> Key:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]
