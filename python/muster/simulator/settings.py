"""Changes to the settings of a simulation, written as `KEY=VALUE`."""

from collections.abc import Iterable
from typing import Any

from muster.config import Settings, SettingsError
from muster.config.parsing import settings_from
from muster.config.values import quote
from muster.inputs import InputError, limits
from muster.inputs.yaml_documents import YamlError, yaml_documents


def altered(settings: Settings, changes: Iterable[str]) -> Settings:
    for change in changes:
        document = settings.model_dump(by_alias=True)
        assign(document, change)
        try:
            settings = settings_from(document)
        except SettingsError as error:
            raise InputError(f"cannot set {quote(change)}: {error}") from error
    return settings


def assign(document: dict[str, Any], change: str, most_dots: int = -1) -> None:
    """The key is dotted. The value is YAML with its scalars left as text, or `null`."""
    key, _, text = change.partition("=")
    place = f"cannot set {quote(change)}"
    *sections, last = key.strip().split(".", most_dots)
    limits.NESTING.check(len(sections), place)
    if not key.strip().isprintable():
        raise InputError(f"{place}: its key holds a control character, or is not UTF-8")
    try:
        (value,) = (each.value for each in yaml_documents(text, place, limits.SETTINGS))
    except (YamlError, ValueError):
        if text != "null":
            raise InputError(f"{place}: write KEY=VALUE, as in gangs.holdAfter=30m") from None
        value = None
    for section in sections:
        inner = document.get(section)
        document[section] = dict(inner) if isinstance(inner, dict) else {}
        document = document[section]
    document[last] = value
