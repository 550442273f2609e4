"""The settings in `config.yaml`: their names, defaults and limits, and what to say of a bad one.

These models are the one definition. The engine gets them as JSON, and the chart's values schema is
generated from them.
"""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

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


def _matching(pattern: str, wanted: str, bare: dict[str, Any] | None = None) -> GetPydanticSchema:
    """Restrict a string. `bare` is the JSON schema of the unquoted values that Helm may see."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{_quote(text)} is not {wanted}")
        return text

    quoted = {"type": "string", "pattern": f"^({pattern})$"}
    return GetPydanticSchema(
        lambda source, handler: handler(Annotated[source, AfterValidator(check)]),
        lambda _schema, _handler: {"anyOf": [quoted, bare]} if bare else quoted,
    )


_SUBDOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "use at most 63 letters, digits, '-', '_' and '.'"

Duration = Annotated[
    str,
    _matching(
        r"0|([0-9]{1,6}(d|h|ms|m|s))+",
        "a duration; write whole numbers of up to 6 digits with units, as in 90s, 1h30m or 7d",
        bare={"const": 0},
    ),
]


def _above_zero(duration: str) -> str:
    if not re.search("[1-9]", duration):
        raise ValueError(f"{_quote(duration)} is no time at all; write a duration above zero")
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
Image = Annotated[str, _matching(r"[!-~]+", "an image; write one such as ubuntu:24.04")]
FlavorName = Annotated[str, _matching(_LABEL_WORD, f"a flavor's name; {_LABEL_RULE}")]
LabelKey = Annotated[
    str,
    _matching(f"({_SUBDOMAIN}/)?{_LABEL_WORD}", "a label key; write one such as example.com/rack"),
]
LabelValue = Annotated[
    str,
    _matching(
        f"({_LABEL_WORD})?", f"a label value; {_LABEL_RULE}", bare={"type": ["number", "boolean"]}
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
Switch = Annotated[bool, WithJsonSchema({"enum": [True, False, "true", "false"]})]
LogLevel = Literal["debug", "info", "warning", "error"]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Refuse unknown keys. A key left blank takes its default, as it does in Helm."""
        if not isinstance(given, dict):
            return given
        known = [to_camel(name) for name in cls.model_fields]
        for key in given:
            if key not in known:
                context = {"key": str(key), "hint": _hint(str(key), known)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return {key: value for key, value in given.items() if value is not None}


class Placement(Section):
    strategy: Literal["pack", "spread"] = "pack"
    """`pack` fills nodes and cards one by one; `spread` prefers the emptiest."""


class Topology(Section):
    levels: list[LabelKey] = Field(default=[], json_schema_extra={"uniqueItems": True})
    """Node label keys of the network's levels, widest first."""

    @field_validator("levels")
    @classmethod
    def _distinct(cls, levels: list[str]) -> list[str]:
        for index, level in enumerate(levels):
            if level in levels[:index]:
                raise ValueError(f"{_quote(level)} is listed twice; remove one")
        return levels


class Flavor(Section):
    node_selector: dict[LabelKey, LabelValue] = {}
    """The labels that a node of this flavor has."""


class Gangs(Section):
    broken_timeout: Duration = "60s"
    """A gang that stays below its minimum this long is released whole."""

    hold_after: Duration = "10m"
    """How long a gang is blocked before nodes are held for it."""


class Evictions(Section):
    exit_timeout: PositiveDuration = "60s"
    """How long past its grace period a terminating pod is counted on to go. Must be above zero."""

    max_grace_period: PositiveDuration = "1h"
    """The longest grace period that an evicted pod gets. Must be above zero."""

    consolidate: Switch = True
    """Whether running work is moved to bring free room together for waiting work."""

    move_timeout: PositiveDuration = "10m"
    """How long room is held for a moved pod's replacement. Must be above zero."""

    keep_records: PositiveDuration = "7d"
    """How long an EvictionRecord is kept. Must be above zero."""


class TimeLimits(Section):
    warn_before: Duration = "5m"
    """How long before the end of its time limit work gets a warning Event."""


class FairShare(Section):
    strength: Strength = 0
    """How much past usage counts beside present usage, from 0 to 100. With 0 it is not kept."""

    half_life: PositiveDuration = "1d"
    """Past usage counts half as much after this long. Must be above zero."""

    least_turn: PositiveDuration = "30m"
    """How long work runs before it can be evicted for another's turn. Must be above zero."""


class Volumes(Section):
    bind_timeout: PositiveDuration = "10m"
    """How long placed pods keep their room while their claims are bound. Must be above zero."""


class Holders(Section):
    image: Image = "ubuntu:24.04"
    """The image of the pods that hold shared cards."""

    image_pull_secrets: list[ObjectName] = []
    """Names of Secrets, in Muster's namespace, for pulling that image."""

    priority_class_name: ObjectName = "system-node-critical"
    """The holders' PriorityClass. Nothing should be able to preempt it."""

    runtime_class_name: ObjectName | None = None
    """The holders' RuntimeClass, where the NVIDIA runtime is not the nodes' default."""

    start_timeout: PositiveDuration = "2m"
    """A holder that has not started after this long is given up. Must be above zero."""


class Api(Section):
    concurrency: Concurrency = 32
    """The most requests in flight to the API server, from 1 to 512."""


class Log(Section):
    level: LogLevel = "info"
    """The least severe level that is logged."""


class Settings(Section):
    placement: Placement = Placement()
    """How a node is chosen among those that fit."""

    topology: Topology = Topology()
    """The shape of the network."""

    flavors: dict[FlavorName, Flavor] = {}
    """Kinds of node, each a name with a `nodeSelector`. Checked, but not yet used."""

    gangs: Gangs = Gangs()
    """Timers for gangs."""

    evictions: Evictions = Evictions()
    """Reclaim, preemption and consolidation."""

    time_limits: TimeLimits = TimeLimits()
    """Work that has a time limit."""

    fair_share: FairShare = FairShare()
    """Fair share over time."""

    volumes: Volumes = Volumes()
    """Claims that wait for their first consumer."""

    take_over: Annotated[list[str], WithJsonSchema({"type": "array", "maxItems": 0})] = []
    """Other schedulers to stand in for. This version supports none."""

    holders: Holders = Holders()
    """The pods that keep shared cards away from whole-GPU pods."""

    api: Api = Api()
    """Use of the API server."""

    log: Log = Log()
    """Logging."""

    @field_validator("take_over")
    @classmethod
    def _unsupported(cls, systems: list[str]) -> list[str]:
        if systems:
            raise ValueError(f"{_quote(systems[0])} is not supported by this version; use []")
        return systems

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)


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
        raise SettingsError([_problem(details) for details in error.errors()]) from None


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


def _problem(error: ErrorDetails) -> Problem:
    path, value, context = list(error["loc"]), error["input"], error.get("ctx", {})
    match error["type"]:
        case "unknown_key":
            path.append(context["key"])
            complaint = error["msg"]
        case "value_error":
            complaint = str(context["error"])
        case "literal_error":
            choices = re.findall("'(.*?)'", context["expected"])
            complaint = f"{_quote(value)} is not allowed; {_hint(str(value), choices)}"
        case "model_type" | "dict_type":
            complaint = f"{_quote(value)} is not a mapping; write `key: value` pairs"
        case "bool_type" | "bool_parsing":
            complaint = f"{_quote(value)} is not allowed; write true or false"
        case "float_type" | "float_parsing":
            complaint = f"{_quote(value)} is not a number; write one such as 0.5"
        case "list_type":
            complaint = f"{_quote(value)} is not a list; write one in [brackets]"
        case _:
            complaint = f"{_quote(value)} {error['msg'].removeprefix('Input ')}"
    return Problem(_key(path), complaint)


def _key(path: Iterable[str | int]) -> str:
    """A dotted key, made safe to print and of a size fit for a metric's label."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    dotted = "".join(parts).removesuffix(".[key]").removeprefix(".")
    return json.dumps(dotted[:120])[1:-1] or WHOLE_FILE


def _quote(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value if len(value) <= 80 else f"{value[:77]}...")
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "an empty value"


def _hint(given: str, choices: list[str]) -> str:
    folded = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(given[:80].lower(), folded, n=1):
        return f'did you mean "{folded[close[0]]}"?'
    return f"use one of {', '.join(choices)}"
