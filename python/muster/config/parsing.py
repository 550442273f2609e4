"""Reads the text of `config.yaml`, and says what is wrong with a bad one."""

import json
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from muster.config.sections import Settings
from muster.config.values import hint, quote
from muster.inputs import InputError, limits
from muster.inputs.files import decoded, read_text
from muster.inputs.yaml_documents import TextLoader, yaml_documents

WHOLE_FILE = "config.yaml"
"""Stands for the key when a problem belongs to no one key."""
_MOST_PROBLEMS = 20


class Problem(NamedTuple):
    key: str
    complaint: str


class SettingsError(Exception):
    """The settings were refused, for every one of `problems`, and perhaps for more."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(". ".join(f"{key}: {complaint}" for key, complaint in problems))
        self.problems = problems


def read_settings(file: Path) -> Settings:
    """The file that `--config` names. Raises `InputError`."""
    try:
        return parse_settings(read_text(file, limits.SETTINGS.size))
    except InputError as error:
        raise InputError(f"--config {error}") from None
    except SettingsError as error:
        raise InputError(f"--config {file}: {error}") from None


def parse_settings(source: str | bytes) -> Settings:
    """Read the text of `config.yaml`, or raise `SettingsError`."""
    try:
        text = source if isinstance(source, str) else decoded(source, WHOLE_FILE)
        documents = list(islice(yaml_documents(text, WHOLE_FILE, limits.SETTINGS, _Loader), 2))
    except InputError as error:
        complaint = (
            str(error).removeprefix(WHOLE_FILE).lstrip(":, ").replace(": not ", " is not ", 1)
        )
        raise SettingsError([Problem(WHOLE_FILE, json.dumps(complaint)[1:-1])]) from None
    if len(documents) > 1:
        complaint = f"line {documents[1].line} begins another; settings are a single document"
        raise SettingsError([Problem(WHOLE_FILE, complaint)])
    return settings_from(documents[0].value if documents else {})


def settings_from(document: object) -> Settings:
    """For what has been parsed already. Raises `SettingsError`."""
    try:
        return Settings.model_validate(document)
    except ValidationError as error:
        raise SettingsError(list(map(problem_of, error.errors()[:_MOST_PROBLEMS]))) from None


class _Loader(TextLoader):
    def review(self, mapping: yaml.MappingNode) -> None:
        super().review(mapping)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                line = key.start_mark.line + 1
                if key.value in lines:
                    complaint = f"set twice, on lines {lines[key.value]} and {line}; keep one"
                    raise SettingsError([Problem(_key([key.value]), complaint)])
                lines[key.value] = line


def problem_of(error: ErrorDetails) -> Problem:
    path, value, context = list(error["loc"]), error["input"], error.get("ctx", {})
    match error["type"]:
        case "unknown_key":
            path.append(context["key"])
            complaint = error["msg"]
        case "value_error":
            complaint = str(context["error"])
        case "literal_error":
            choices = re.findall("'(.*?)'", context["expected"])
            complaint = f"{quote(value)} is not allowed; {hint(str(value), choices)}"
        case "model_type" | "dict_type":
            complaint = f"{quote(value)} is not a mapping; write `key: value` pairs"
        case "bool_type" | "bool_parsing":
            complaint = f"{quote(value)} is not allowed; write true or false"
        case "float_type" | "float_parsing":
            complaint = f"{quote(value)} is not a number; write one such as 0.5"
        case "missing":
            complaint = "missing; it has no default"
        case "list_type":
            complaint = f"{quote(value)} is not a list; write one in [brackets]"
        case _:
            complaint = f"{quote(value)} {error['msg'].removeprefix('Input ')}"
    return Problem(_key(path), complaint)


def _key(path: Iterable[str | int]) -> str:
    """A dotted key, made safe to print and of a size fit for a metric's label."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    dotted = "".join(parts).removesuffix(".[key]").removeprefix(".")
    return json.dumps(dotted[:120])[1:-1] or WHOLE_FILE
