"""Reads the text of `config.yaml`, and says what is wrong with a bad one."""

import json
import re
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from muster.config.sections import Settings
from muster.config.values import hint, quote

WHOLE_FILE = "config.yaml"
"""Stands for the key when a problem belongs to no one key."""


class Problem(NamedTuple):
    key: str
    complaint: str


class SettingsError(Exception):
    """The settings were refused, for every one of `problems`."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(". ".join(f"{key}: {complaint}" for key, complaint in problems))
        self.problems = problems


def parse_settings(source: str | bytes) -> Settings:
    """Read the text of `config.yaml`, or raise `SettingsError`."""
    try:
        document = yaml.load(source, _TextLoader)
    except yaml.YAMLError as error:
        raise SettingsError([Problem(WHOLE_FILE, _syntax_complaint(error))]) from None
    except RecursionError:
        raise SettingsError([Problem(WHOLE_FILE, "nested too deeply to be settings")]) from None
    try:
        return Settings.model_validate({} if document is None else document)
    except ValidationError as error:
        raise SettingsError([problem_of(details) for details in error.errors()]) from None


_TEXT_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "null", "seq", "map", "merge")}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as they were typed, so that a label value of 12.10 or `no` survives."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0] in _TEXT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag in _TEXT_TAGS
    }

    def scan_flow_scalar(self, style: Any) -> yaml.ScalarToken:
        """An escape can name what is no character. PyYAML lets that through, or fails untidily."""
        mark = self.get_mark()
        try:
            token: yaml.ScalarToken = super().scan_flow_scalar(style)
            token.value.encode()
        except (OverflowError, ValueError):
            problem = "a backslash escape in this text names no character"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark) from None
        return token

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                line = key.start_mark.line + 1
                if key.value in lines:
                    complaint = f"set twice, on lines {lines[key.value]} and {line}; keep one"
                    raise SettingsError([Problem(_key([key.value]), complaint)])
                lines[key.value] = line
        return mapping


def _syntax_complaint(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        cause = ", ".join(filter(None, [error.context, error.problem]))
        return f"line {mark.line + 1}, column {mark.column + 1} is not valid YAML: {cause}"
    return f"not UTF-8 text: {str(error).splitlines()[0]}"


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
