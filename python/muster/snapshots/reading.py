"""Opens a snapshot, however it was saved since, and feeds engines from it."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import orjson

from muster import _native
from muster.config import Settings, SettingsError, parse_settings
from muster.inputs import InputError, limits
from muster.inputs.files import check_size, opened
from muster.inputs.json_values import JsonError, check_value, json_values
from muster.objects import Object
from muster.objects.kinds import root_of

FORMAT = "muster-snapshot"
VERSION = 1

_YEARS = range(1970, 2200)
_AGAIN = "copy it again, or take another with `muster snapshot`"


class _Page(NamedTuple):
    kind: str
    items: bytes
    """JSON, which is a tenth of the size of the objects."""


@dataclass
class Snapshot:
    settings: Settings
    namespace: str
    """Muster's own."""
    pool: str
    """Empty for the ordinary Muster."""
    time: int = 0
    """In milliseconds since the Unix epoch."""
    unread: dict[str, str] = field(default_factory=dict)
    """By path, why a kind could not be listed."""
    pages: dict[str, list[_Page]] = field(default_factory=dict, repr=False)

    def engine(self) -> _native.Engine:
        """A new one, fed and never stepped."""
        engine = new_engine(self.settings, self.namespace, self.pool)
        for kind, path, _, _ in engine.sources():
            engine.begin_sync(kind)
            for page in self.pages.get(path, ()):
                engine.sync(kind, b'{"metadata":{"continue":"more"},"items":%b}' % page.items)
            # The engine tells a kind that has no objects from one that is not served.
            engine.sync(kind, b'{"metadata":{}}' if path in self.pages else None)
        return engine

    def find(self, api_version: str, kind: str, namespace: str, name: str) -> Object | None:
        """As much of the object as was saved."""
        root, quoted = (
            root_of(api_version),
            json.dumps(name, ensure_ascii=False).encode(errors="replace"),
        )
        for path, pages in self.pages.items():
            for page in pages if path.rpartition("/")[0] == root else ():
                for item in orjson.loads(page.items) if _may_hold(page, kind, quoted) else ():
                    meta = item["metadata"]
                    if meta.get("name") == name and meta.get("namespace", namespace) == namespace:
                        return {"apiVersion": api_version, "kind": kind, **item}
        return None


def new_engine(settings: Settings, namespace: str, pool: str) -> _native.Engine:
    engine = _native.Engine(namespace, "snapshot", pool)
    engine.configure(settings.to_json())
    return engine


def is_snapshot(file: Path) -> bool:
    """Whether it begins as JSON, as no table of jobs does. A pipe is left unread."""
    try:
        if not file.is_file():
            return False
        with _as_text(file) as text:
            start = text.read(4096).lstrip()
    except (OSError, InputError):
        start = ""
    if not start:
        return ".jsonl" in file.suffixes
    return start.startswith("{") or f'"{FORMAT}"' in start


def load(file: Path) -> Snapshot:
    """Raises `InputError`."""
    check_size(file, limits.SNAPSHOT)
    with _as_text(file) as text:
        parts = _parts(text, file)
        line, header = next(parts, (1, None))
        check_value(header, f"{file}, line {line}")
        snapshot = _begun(header, file)
        for count, (line, part) in enumerate(parts, start=1):
            limits.SNAPSHOT_PARTS.check(count, file)
            try:
                if "end" not in part:
                    _add(snapshot, part)
                    continue
                snapshot.time, is_whole = _time_of(part["end"]), part["lines"] == count
            except (TypeError, KeyError, ValueError):
                raise InputError(f"{file}, line {line}: no part of a snapshot; {_AGAIN}") from None
            if not is_whole:
                raise InputError(f"{file}: parts were removed or added; {_AGAIN}")
            if more := next(parts, None):
                raise InputError(f"{file}, line {more[0]}: more follows the snapshot's end")
            return snapshot
    raise InputError(f"{file}: it is cut short, and lacks its end mark; {_AGAIN}")


def _time_of(written: str) -> int:
    moment = datetime.fromisoformat(written)
    if moment.tzinfo is None or moment.year not in _YEARS:
        raise ValueError(written)
    return round(moment.timestamp() * 1000)


def _may_hold(page: _Page, kind: str, name: bytes) -> bool:
    return page.kind == kind and name in page.items


def _begun(header: Any, file: Path) -> Snapshot:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _no_snapshot(file)
    version, namespace, pool = map(header.get, ("version", "namespace", "pool"))
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{file}: its format is version {version!r}, from Muster {header.get('muster')}. "
            f"Muster {_native.__version__} reads version {VERSION}; upgrade muster-scheduler"
        )
    is_whole = isinstance(namespace, str) and isinstance(pool, str) and "settings" in header
    if version != VERSION or not is_whole:
        needs = "a version number, a namespace, a pool and settings"
        raise InputError(f"{file}: its header needs {needs}; {_AGAIN}")
    try:
        settings = parse_settings(json.dumps(header["settings"], ensure_ascii=False))
    except SettingsError as error:
        raise InputError(f"{file}: settings from Muster {header.get('muster')}: {error}") from None
    return Snapshot(settings, str(namespace), str(pool))


def _add(snapshot: Snapshot, part: Object) -> None:
    path = str(part["path"])
    if "unread" in part:
        snapshot.unread[path] = str(part["unread"])
        return
    items = part["items"]
    if not (isinstance(items, list) and all(isinstance(it["metadata"], dict) for it in items)):
        raise TypeError
    snapshot.pages.setdefault(path, []).append(_Page(part["kind"], orjson.dumps(items)))


def _no_snapshot(file: Path) -> InputError:
    return InputError(f"{file}: not a snapshot; take one with `muster snapshot`")


@contextmanager
def _as_text(file: Path) -> Iterator[TextIO]:
    try:
        with opened(file, limits.SNAPSHOT) as source:
            yield io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]))
    except UnicodeError:
        raise InputError(f"{file}: not a snapshot, or a damaged one: it is not Unicode") from None


def _parts(text: TextIO, file: Path) -> Iterator[tuple[int, Any]]:
    """Each with its line."""
    pieces = iter(lambda: text.read(1 << 16) + text.readline(1 << 24), "")
    if FORMAT not in (start := next(pieces, "")):
        raise _no_snapshot(file)
    try:
        for line, value in json_values(chain([start], pieces), file, limits.SNAPSHOT_PART):
            # `jq --slurp` puts them all in one list.
            for part in value if isinstance(value, list) else [value]:
                yield line, part
    except JsonError as error:
        place = f"{file}, line {error.line}"
        raise InputError(f"{place}: it is cut short or damaged; {_AGAIN}") from None
