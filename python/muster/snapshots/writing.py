"""Writes a snapshot: one JSON value a line. docs/operations/snapshots.md has the format."""

import gzip
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import orjson

from muster import _native
from muster.cluster.listing import PAGE
from muster.config import Settings
from muster.inputs import limits
from muster.objects import Object, Objects
from muster.objects.kinds import plural_of, root_of
from muster.snapshots.owner_shapes import owner_kinds
from muster.snapshots.reading import FORMAT, VERSION, new_engine
from muster.snapshots.scrubbing import scrubbed_settings, shapes
from muster.snapshots.shapes import pick


class Sink(Protocol):
    def write(self, data: bytes, /) -> int: ...


class Writer:
    """Nothing reaches `sink` without being scrubbed."""

    def __init__(self, sink: Sink, settings: Settings, namespace: str, pool: str) -> None:
        self.sources = new_engine(settings, namespace, pool).sources()
        self.counts: dict[str, int] = {}
        """Of objects, by path."""
        self._sink, self._shapes, self._lines = sink, shapes(settings, self.sources), 0
        header = {"format": FORMAT, "version": VERSION, "muster": _native.__version__}
        whose = {"namespace": namespace, "pool": pool}
        self._write(header | whose | {"settings": scrubbed_settings(settings)})

    def add(self, path: str, kind: str, items: Objects) -> None:
        self.counts[path] = self.counts.get(path, 0) + len(items)
        self._write_page(path, kind, [pick(item, self._shapes[path]) for item in items])

    def add_unread(self, path: str, cause: str) -> None:
        self._write({"path": path, "unread": cause})

    def end(self, now: int | None = None) -> None:
        moment = datetime.fromtimestamp(time.time() if now is None else now / 1000, UTC)
        stamp = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._write({"end": stamp, "lines": self._lines})

    def _write_page(self, path: str, kind: str, items: Objects) -> None:
        encoded = orjson.dumps(items)
        # Halved until a reader takes it, whatever it holds: a value has at least one byte.
        if len(encoded) > limits.SNAPSHOT_PART.values.most // 2 and (half := len(items) // 2):
            self._write_page(path, kind, items[:half])
            self._write_page(path, kind, items[half:])
        else:
            self._write({"path": path, "kind": kind, "items": orjson.Fragment(encoded)})

    def _write(self, value: Object) -> None:
        self._sink.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
        self._lines += 1


@contextmanager
def creating(file: Path) -> Iterator[Sink]:
    """The file appears whole or not at all, and only its owner may read it."""
    # Through a link, its target is replaced.
    target = file.resolve()
    descriptor, draft = tempfile.mkstemp(prefix=".muster-snapshot-", dir=target.parent)
    try:
        with os.fdopen(descriptor, "wb") as plain:
            if file.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", compresslevel=5, fileobj=plain) as packed:
                    yield packed
            else:
                yield plain
            plain.flush()
            os.fsync(descriptor)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_objects(
    file: Path,
    objects: Iterable[Object],
    settings: Settings | None = None,
    *,
    now: int | None = None,
    namespace: str = "muster-system",
    pool: str = "",
) -> None:
    """A snapshot of objects as a server would show them, with `apiVersion`, `kind` and a UID.

    Those of kinds that the engine does not read are left out. `now` is in milliseconds.
    """
    settings = settings or Settings()
    plurals = {(row.api_version, row.kind): row.plural for row in owner_kinds(settings)}
    by_kind: dict[tuple[str, str], Objects] = {}
    for item in objects:
        by_kind.setdefault((item["apiVersion"], item["kind"]), []).append(item)
    with creating(file) as sink:
        writer = Writer(sink, settings, namespace, pool)
        paths = {path for _, path, _, _ in writer.sources}
        for (version, kind), items in by_kind.items():
            plural = plurals.get((version, kind)) or plural_of(kind)
            if (path := f"{root_of(version)}/{plural}") in paths:
                for start in range(0, len(items), PAGE):
                    writer.add(path, kind, items[start : start + PAGE])
        for _, path, _, is_foreign in writer.sources:
            if not is_foreign and path not in writer.counts:
                writer.add(path, "", [])
        writer.end(now)
