"""Gathers objects from files, folders and standard input."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from muster import _native
from muster.migration.inventory import Inventory, encoded
from muster.sandbox.api import Object
from muster.sandbox.csv_table import InputError, read_text
from muster.sandbox.manifest_file import NoObjectError, objects_in

_SUFFIXES = (".yaml", ".yml", ".json")
_STANDARD_INPUT = Path("-")
_QUEUE_KINDS = ("Queue", "ElasticQuota", "ClusterQueue", "Cohort")
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")


def read_files(paths: Sequence[Path]) -> Inventory:
    """An object that is given again replaces the first, as with `kubectl apply`."""
    inventory = Inventory()
    known = {kind.casefold(): kind for _, kind, _ in _native.migrated_kinds()}
    latest: dict[tuple[str, ...], tuple[str, bytes]] = {}
    for path in dict.fromkeys(paths):
        found = list(_in_folder(path, inventory) if path.is_dir() else _in_file(path))
        for place, item in found:
            identity, body = _identity(item, place, known), _encoded(item, place)
            if identity in latest and latest[identity][1] != body:
                title = f"{item['kind']} {identity[-1]}"
                inventory.remarks.append(f"{latest[identity][0]}: {title} is replaced by {place}")
            latest[identity] = place, body
    if not latest:
        raise InputError(f"{', '.join(map(_origin, paths))}: there is no Kubernetes object in it")
    inventory.objects = [body for _, body in latest.values()]
    return inventory


def _origin(file: Path) -> str:
    return "standard input" if file == _STANDARD_INPUT else str(file)


def _in_file(file: Path) -> Iterator[tuple[str, Object]]:
    text = _piped() if file == _STANDARD_INPUT else read_text(file)
    return objects_in(text, _origin(file), typed=True)


def _piped() -> str:
    content = sys.stdin.buffer.read()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"standard input, line {line}: not UTF-8 text") from None


def _in_folder(folder: Path, inventory: Inventory) -> Iterator[tuple[str, Object]]:
    """Beside its manifests a folder may hold Helm values and the like, which are passed over."""

    def refuse(error: OSError) -> NoReturn:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                file, count = Path(parent, name), 0
                try:
                    for found in _in_file(file):
                        count += 1
                        yield found
                except NoObjectError as error:
                    if count:
                        raise
                    inventory.remarks.append(f"{error}; the file is passed over")


def _identity(item: Object, place: str, known: dict[str, str]) -> tuple[str, ...]:
    """Refuses what the translation would pass over in silence, as no system's object."""
    kind, version, meta = item["kind"], item.get("apiVersion"), item.get("metadata") or {}
    if (meant := known.get(kind.strip().casefold(), kind)) != kind:
        raise InputError(f"{place}: there is no kind {kind!r}; did you mean {meant}?")
    if not (kind.isascii() and kind.isalnum()):
        raise InputError(f"{place}: there is no kind {kind!r}; a kind is ASCII letters and digits")
    if not version or not isinstance(version, str):
        raise InputError(f"{place}: this {kind} has no apiVersion")
    if not isinstance(meta, dict):
        raise InputError(f"{place}: the metadata of this {kind} is not a mapping")
    if not (name := meta.get("name")):
        if kind in known.values() and not meta.get("generateName"):
            raise InputError(f"{place}: this {kind} has no metadata.name")
        name = place
    elif kind in _QUEUE_KINDS and not _NAME.fullmatch(str(name)):
        raise InputError(f"{place}: {kind} {name!r}: use lower-case letters, digits, '-' and '.'")
    return version.rpartition("/")[0], kind, str(meta.get("namespace") or "default"), str(name)


def _encoded(item: Object, place: str) -> bytes:
    try:
        return encoded(_without_nulls(item))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{place}: no API server would take this {item['kind']}: {error}"
        ) from None


def _without_nulls(value: Any) -> Any:
    """As the API server stores it: a key with nothing after it, such as `labels:`, is not there."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
