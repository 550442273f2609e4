"""Reads the values that the options of several commands take. A bad one ends the command."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from muster.cli.exits import BAD_INPUT, fail
from muster.inputs import InputError

if TYPE_CHECKING:
    from muster.config import Pool, Settings


def check_namespace(namespace: str, option: str = "--namespace") -> None:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        fail(BAD_INPUT, f"{option} {namespace!r}: use lower-case letters, digits and '-'")


def is_duration(text: str) -> bool:
    return bool(re.fullmatch(r"([0-9]{1,6}[dhms])+", text))


def read_address(option: str, listen: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(\[[^\[\]]+\]|[^:\[\]]*):([0-9]{1,5})", listen)
    if not parts or int(parts[2]) > 65535:
        fail(BAD_INPUT, f"{option} {listen!r}: write HOST:PORT, as in 127.0.0.1:8080 or [::1]:8080")
    return parts[1].strip("[]"), int(parts[2])


def read_pool(name: str) -> "Pool":
    from muster.config.pool import NAME_PATTERN, Pool

    if name and not re.fullmatch(NAME_PATTERN, name):
        fail(BAD_INPUT, f"--pool {name!r}: use up to 32 lower-case letters, digits and '-'")
    return Pool(name)


def read_settings(file: Path) -> "Settings":
    from muster import config

    try:
        return config.read_settings(file)
    except InputError as error:
        fail(BAD_INPUT, str(error))
