"""Opens a snapshot, however it was saved since, and feeds engines from it."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import orjson

from muster import _native
from muster.config import Settings, SettingsError, parse_settings
from muster.inputs import InputError
from muster.objects import Object

FORMAT = "muster-snapshot"
VERSION = 1

_GZIP = b"\x1f\x8b"
_CHUNK = 1 << 20
_SPACE = re.compile(r"\s*")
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


def root_of(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}"


def is_snapshot(file: Path) -> bool:
    """Whether it begins as JSON, as no table of jobs does. A pipe is left unread."""
    try:
        if not file.is_file():
            return False
        with _opened(file) as text:
            start = text.read(4096).lstrip()
            return start.startswith("{") or f'"{FORMAT}"' in start
    except (OSError, InputError):
        return ".jsonl" in file.suffixes


def load(file: Path) -> Snapshot:
    """Raises `InputError`."""
    with _opened(file) as text:
        # `jq --slurp` puts them all in one list.
        values = (
            (line, each)
            for line, value in _values(text, file)
            for each in (value if isinstance(value, list) else [value])
        )
        snapshot = _begun(next(values, (1, None))[1], file)
        for count, (line, value) in enumerate(values, start=1):
            try:
                if "end" not in value:
                    _add(snapshot, value)
                    continue
                moment = datetime.fromisoformat(value["end"])
                snapshot.time, is_whole = round(moment.timestamp() * 1000), value["lines"] == count
            except (TypeError, KeyError, ValueError):
                raise InputError(f"{file}, line {line}: no part of a snapshot; {_AGAIN}") from None
            if not is_whole:
                raise InputError(f"{file}: parts were removed or added; {_AGAIN}")
            if more := next(values, None):
                raise InputError(f"{file}, line {more[0]}: more follows the snapshot's end")
            return snapshot
    raise InputError(f"{file}: it is cut short, and lacks its end mark; {_AGAIN}")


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
def _opened(file: Path) -> Iterator[TextIO]:
    """By its content, whatever its name."""
    try:
        with ExitStack() as stack:
            source: Any = stack.enter_context(file.open("rb"))
            if source.peek(2).startswith(_GZIP):
                source = stack.enter_context(gzip.open(source))
            encoding = json.detect_encoding(source.peek(4)[:4])
            yield stack.enter_context(io.TextIOWrapper(source, encoding))
    except EOFError:
        raise InputError(f"{file}: it is cut short; {_AGAIN}") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file}: it is damaged ({error}); {_AGAIN}") from None
    except UnicodeError:
        raise InputError(f"{file}: not a snapshot, or a damaged one: it is not Unicode") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _values(text: TextIO, file: Path) -> Iterator[tuple[int, Any]]:
    """Each with its line. They may span lines, and only one at a time is held."""
    decoder, rest, line, is_first = json.JSONDecoder(), "", 1, True
    while True:
        space = _SPACE.match(rest)
        start = space.end() if space else 0
        try:
            value, end = decoder.raw_decode(rest, start)
        except (ValueError, RecursionError) as error:
            # Whole lines, so that a value on one line is parsed once.
            if more := "".join(text.readlines(len(rest) - start + 1)):
                rest += more
                continue
            if start == len(rest):
                return
            if is_first and FORMAT not in rest[:_CHUNK]:
                raise _no_snapshot(file) from None
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{file}, line {line}: it is cut short or damaged; {_AGAIN}") from None
        yield line + rest.count("\n", 0, start), value
        line, rest, is_first = line + rest.count("\n", 0, end), rest[end:], False
