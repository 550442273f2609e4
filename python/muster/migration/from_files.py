"""Gathers the objects to translate from manifests."""

import re
from collections.abc import Sequence
from pathlib import Path

import orjson

from muster import _native
from muster.inputs import InputError
from muster.inputs.files import origin_of
from muster.inputs.manifest_paths import objects_at, without_nulls
from muster.migration.inventory import Inventory
from muster.objects import Object

_QUEUE_KINDS = ("Queue", "ElasticQuota", "ClusterQueue", "Cohort")
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")


def read_files(paths: Sequence[Path]) -> Inventory:
    """An object that is given again replaces the first, as with `kubectl apply`."""
    inventory = Inventory()
    known = {kind.casefold(): kind for _, kind, _ in _native.migrated_kinds()}
    latest: dict[tuple[str, ...], tuple[str, bytes]] = {}
    for path in dict.fromkeys(paths):
        for place, item in list(objects_at(path, inventory.remarks)):
            identity, body = _identity(item, place, known), orjson.dumps(without_nulls(item))
            if identity in latest and latest[identity][1] != body:
                title = f"{item['kind']} {identity[-1]}"
                inventory.remarks.append(f"{latest[identity][0]}: {title} is replaced by {place}")
            latest[identity] = place, body
    if not latest:
        raise InputError(f"{', '.join(map(origin_of, paths))}: there is no Kubernetes object in it")
    inventory.objects = [body for _, body in latest.values()]
    return inventory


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
