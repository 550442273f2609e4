"""The kinds of value that a setting takes, each with its check and its schema for Helm."""

import difflib
import json
import re
from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, GetPydanticSchema, WithJsonSchema

_LONGEST = 1024
"""Of any value. So many terms of a duration add up to no more than the engine can count."""


def _matching(pattern: str, wanted: str, bare: dict[str, Any] | None = None) -> GetPydanticSchema:
    """Restrict a string. `bare` is the JSON schema of the unquoted values that Helm may see."""

    def check(text: str) -> str:
        if len(text) > _LONGEST or not re.fullmatch(pattern, text):
            raise ValueError(f"{quote(text)} is not {wanted}")
        return text

    quoted = {"type": "string", "pattern": f"^({pattern})$"}
    return GetPydanticSchema(
        lambda source, handler: handler(Annotated[source, AfterValidator(check)]),
        # A copy, because Pydantic writes each field's default into what it is given.
        lambda _schema, _handler: {"anyOf": [quoted, bare]} if bare else dict(quoted),
    )


_SUBDOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_VALUE_PATTERN = f"({_LABEL_WORD})?"
_FIELD_PATH = r"[-A-Za-z0-9_/]+(\.[-A-Za-z0-9_/]+)*"
_LABEL_RULE = "use at most 63 letters, digits, '-', '_' and '.'"

Duration = Annotated[
    str,
    _matching(
        r"0|([0-9]{1,6}(d|h|ms|m|s))+",
        "a duration; write whole numbers of up to 6 digits with units, as in 90s, 1h30m or 7d",
        bare={"const": 0},
    ),
]


_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def seconds(duration: Duration) -> float:
    parts = re.findall("([0-9]+)([a-z]+)", duration)
    return sum(int(number) * _UNIT_SECONDS[unit] for number, unit in parts)


def _above_zero(duration: str) -> str:
    if not re.search("[1-9]", duration):
        raise ValueError(f"{quote(duration)} is no time at all; write a duration above zero")
    return duration


PositiveDuration = Annotated[
    Duration,
    AfterValidator(_above_zero),
    Field(json_schema_extra={"type": "string", "pattern": "[1-9]"}),
]
ObjectName = Annotated[
    str,
    _matching(
        _SUBDOMAIN,
        "a Kubernetes name; use lower-case letters, digits, '-' and '.'",
        bare={"type": "integer"},
    ),
]
ScopedName = Annotated[
    str,
    _matching(
        rf"({_SUBDOMAIN}/)?{_SUBDOMAIN}",
        "a Kubernetes name, or one after a namespace and '/'",
        bare={"type": "integer"},
    ),
]
Image = Annotated[str, _matching(r"[!-~]+", "an image; write one such as ubuntu:24.04")]
FlavorName = Annotated[str, _matching(_LABEL_WORD, f"a flavor's name; {_LABEL_RULE}")]
LabelKey = Annotated[
    str,
    _matching(f"({_SUBDOMAIN}/)?{_LABEL_WORD}", "a label key; write one such as example.com/rack"),
]
LabelValue = Annotated[
    str,
    _matching(
        LABEL_VALUE_PATTERN, f"a label value; {_LABEL_RULE}", bare={"type": ["number", "boolean"]}
    ),
]
ApiVersion = Annotated[
    str, _matching(rf"{_SUBDOMAIN}/[a-z0-9]{{1,63}}", "a group and version, such as example.com/v1")
]
KindName = Annotated[str, _matching(r"[A-Z][A-Za-z0-9]{0,62}", "a kind, such as TrainingRun")]
FieldPath = Annotated[str, _matching(_FIELD_PATH, "a field's path, such as spec.workers.replicas")]
Condition = Annotated[
    str,
    _matching(rf"!?{_FIELD_PATH}(=[!-~]+)?", "a condition; write PATH, !PATH or PATH=VALUE"),
]
CdiKind = Annotated[
    str,
    _matching(
        f"{_SUBDOMAIN}/{_LABEL_WORD}",
        "a CDI kind; write one such as k8s.device-plugin.nvidia.com/gpu",
    ),
]
DriverName = Annotated[
    str, _matching(_SUBDOMAIN, "a DRA driver's name; write one such as gpu.example.com")
]
ResourceName = Annotated[
    str,
    _matching(
        f"{_SUBDOMAIN}/{_LABEL_WORD}",
        "an extended resource's name; write one such as example.com/gpu",
    ),
]
NodePath = Annotated[
    str,
    _matching(
        r"(/\.?[-A-Za-z0-9_+@][-A-Za-z0-9_.+@]*)+",
        "an absolute path; write one such as /opt/gpu, without spaces, '..' or a final '/'",
    ),
]
Concurrency = Annotated[
    int,
    Field(ge=1, le=512),
    WithJsonSchema(
        {
            "type": ["integer", "string"],
            "minimum": 1,
            "maximum": 512,
            "pattern": "^([1-9][0-9]?|[1-4][0-9]{2}|50[0-9]|51[0-2])$",
        }
    ),
]
Strength = Annotated[
    float,
    Field(ge=0, le=100, allow_inf_nan=False),
    WithJsonSchema(
        {
            "type": ["number", "string"],
            "minimum": 0,
            "maximum": 100,
            "pattern": r"^(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+)$",
        }
    ),
]
Percent = Strength
Switch = Annotated[bool, WithJsonSchema({"enum": [True, False, "true", "false"]})]
LogLevel = Literal["debug", "info", "warning", "error"]


def _distinct(items: list[str]) -> list[str]:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{quote(item)} is listed twice; remove one")
    return items


DISTINCT = GetPydanticSchema(
    lambda source, handler: handler(Annotated[source, AfterValidator(_distinct)]),
    lambda schema, handler: handler(schema) | {"uniqueItems": True},
)
"""For a list of strings in which none may come twice."""


def quote(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value if len(value) <= 80 else f"{value[:77]}...")
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, bool | int | float):
        return json.dumps(value)[:80]
    return "a list" if isinstance(value, list) else "an empty value"


def hint(given: str, choices: list[str]) -> str:
    folded = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(given[:80].lower(), folded, n=1):
        return f'did you mean "{folded[close[0]]}"?'
    return f"use one of {', '.join(choices)}"
