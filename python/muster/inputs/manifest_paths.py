"""Reads what `-f` names: a file, a folder, or standard input."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from muster.inputs import InputError
from muster.inputs.files import read_text
from muster.inputs.manifest_file import NoObjectError, objects_in
from muster.objects import Object

_SUFFIXES = (".yaml", ".yml", ".json")
_STANDARD_INPUT = Path("-")


def objects_at(path: Path, remarks: list[str]) -> Iterator[tuple[str, Object]]:
    """Each with its place. `remarks` gains the files of a folder that are passed over."""
    return _in_folder(path, remarks) if path.is_dir() else _in_file(path)


def origin_of(file: Path) -> str:
    return "standard input" if file == _STANDARD_INPUT else str(file)


def _in_file(file: Path) -> Iterator[tuple[str, Object]]:
    text = _piped() if file == _STANDARD_INPUT else read_text(file)
    return objects_in(text, origin_of(file), typed=True)


def _piped() -> str:
    content = sys.stdin.buffer.read()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"standard input, line {line}: not UTF-8 text") from None


def _in_folder(folder: Path, remarks: list[str]) -> Iterator[tuple[str, Object]]:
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
                    remarks.append(f"{error}; the file is passed over")


def without_nulls(value: Any) -> Any:
    """As the API server stores it: a key with nothing after it, such as `labels:`, is not there."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
