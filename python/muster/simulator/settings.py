"""The engine's settings for a simulation: a `config.yaml`, and changes written as `KEY=VALUE`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from muster.config import Settings, SettingsError, parse_settings
from muster.inputs import InputError


def read_settings(file: Path) -> Settings:
    try:
        return parse_settings(file.read_bytes())
    except OSError as error:
        raise InputError(f"--config {file}: {error.strerror}") from error
    except SettingsError as error:
        raise InputError(f"--config {file}: {error}") from error


def altered(settings: Settings, changes: Iterable[str]) -> Settings:
    for change in changes:
        document = settings.model_dump(by_alias=True)
        assign(document, change)
        try:
            settings = parse_settings(json.dumps(document, ensure_ascii=False))
        except SettingsError as error:
            raise InputError(f"cannot set {change!r}: {error}") from error
    return settings


def assign(document: dict[str, Any], change: str, most_dots: int = -1) -> None:
    """The key is dotted. The value is YAML, with its scalars left as text."""
    key, _, text = change.partition("=")
    try:
        value = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        value = None
    if value is None:
        raise InputError(f"cannot set {change!r}: write KEY=VALUE, as in gangs.holdAfter=30m")
    *sections, last = key.strip().split(".", most_dots)
    for section in sections:
        inner = document.get(section)
        document[section] = dict(inner) if isinstance(inner, dict) else {}
        document = document[section]
    document[last] = value
