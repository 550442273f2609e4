"""Reads what `-f` names: a file, a folder, or standard input."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from muster.inputs import InputError, limits
from muster.inputs.files import origin_of, read_text
from muster.inputs.manifest_file import NoObjectError, objects_in
from muster.objects import Object

_SUFFIXES = (".yaml", ".yml", ".json")


def objects_at(
    path: Path, remarks: list[str], *, typed: bool = True
) -> Iterator[tuple[str, Object]]:
    """Each with its place. `remarks` gains the files of a folder that are passed over."""
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib raises for a name that is too long)
        yield from _in_file(path, typed)
        return
    for file in _files_in(path):
        count = 0
        try:
            for found in _in_file(file, typed):
                count += 1
                yield found
        except NoObjectError as error:
            # Beside its manifests a folder may hold Helm values and the like.
            if count:
                raise
            remarks.append(f"{error}; the file is passed over")


def _in_file(file: Path, typed: bool) -> Iterator[tuple[str, Object]]:
    return objects_in(read_text(file, limits.MANIFESTS.size), origin_of(file), typed=typed)


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)


def without_nulls(value: Any) -> Any:
    """As the API server stores it: a key with nothing after it, such as `labels:`, is not there."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
