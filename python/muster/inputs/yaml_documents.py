"""Reads YAML into what JSON can hold. libyaml parses, once a text is known to be within limits."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import yaml

from muster.inputs import InputError, limits
from muster.inputs.json_values import number
from muster.inputs.limits import DocumentLimits, Limit

_TAG = "tag:yaml.org,2002:"
_FIELDS_OF_TEXT = {"name", "namespace", "labels", "annotations", "matchLabels", "nodeSelector"}
_OPENINGS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_NO_CHARACTER = "a backslash escape in this text names no character"


class YamlError(InputError):
    line = 1


class Document(NamedTuple):
    line: int
    value: Any
    node: yaml.Node | None = None
    """Where each part of it stood."""


class TextLoader(yaml.CSafeLoader):
    """Leaves scalars other than null as typed, so that a label of 12.10 or `no` survives."""

    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]
    yaml_constructors: ClassVar = {
        tag: yaml.CSafeLoader.yaml_constructors[tag]
        for tag in (None, f"{_TAG}str", f"{_TAG}seq", f"{_TAG}map")
    }

    @classmethod
    def add_scalar(cls, name: str, spelling: str, read: Callable[[str], object]) -> None:
        pattern = re.compile(rf"(?:{spelling})\Z")

        def construct(loader: "TextLoader", node: Any) -> object:
            # A tag need not suit its value, as in `!!int many`.
            if not pattern.match(text := loader.construct_scalar(node)):
                problem = f"this is no {name}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            return read(text)

        cls.add_implicit_resolver(_TAG + name, pattern, None)
        cls.add_constructor(_TAG + name, construct)

    def construct_document(self, node: yaml.Node) -> Any:
        for mapping in _mappings_in(node):
            self.review(mapping)
        return super().construct_document(node)

    def review(self, mapping: yaml.MappingNode) -> None:
        """Sees each mapping as it was written, before any other is merged into it."""
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"


class TypedLoader(TextLoader):
    """Gives numbers and booleans where kubectl does, and no dates."""

    def review(self, mapping: yaml.MappingNode) -> None:
        super().review(mapping)
        for key, value in mapping.value:
            if isinstance(key, yaml.ScalarNode) and key.value in _FIELDS_OF_TEXT:
                entries = value.value if isinstance(value, yaml.MappingNode) else [(key, value)]
                for _, entry in entries:
                    if entry.tag.removeprefix(_TAG) in ("bool", "int", "float"):
                        entry.tag = f"{_TAG}str"


def _integer(text: str) -> int:
    digits = text.replace("_", "")
    return int(digits, 16 if "x" in digits else 8 if digits.lstrip("+-").startswith("0") else 10)


TextLoader.add_scalar("null", "null|Null|NULL|~|", lambda _: None)
TextLoader.add_scalar("merge", "<<", str)
TypedLoader.add_scalar(
    "bool", "(?ai:true|false|yes|no|on|off)", lambda text: text.lower() in ("true", "yes", "on")
)
TypedLoader.add_scalar(
    "int", "[-+]?(0[0-7_]{0,21}|[1-9][0-9_]{0,17}|0x[0-9a-fA-F]{1,15})", _integer
)
TypedLoader.add_scalar(
    "float", r"[-+]?(\.[0-9]+|[0-9]{1,99}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?", number
)


def yaml_documents(
    text: str, origin: object, within: DocumentLimits, loader: type[TextLoader] = TextLoader
) -> Iterator[Document]:
    """Those that are not blank. Raises `InputError`."""
    try:
        _measure(text, origin, within)
        reader = loader(text)
        while reader.check_node():
            if (root := reader.get_node()) and (
                value := reader.construct_document(root)
            ) is not None:
                yield Document(root.start_mark.line + 1, value, root)
    except yaml.MarkedYAMLError as error:
        problem = str(error.problem)
        mark: Any = error.problem_mark
        line, column = mark.line + 1, mark.column + 1
        if "maximum nesting" in problem:
            # libyaml looks ahead, and so may reach its own limit before `_measure` has seen ours.
            raise limits.NESTING.refusal(f"{origin}, line {line}") from None
        if "Unicode character escape" in problem:
            problem = _NO_CHARACTER
        elif "{{" in text:
            problem += "; if it is a template, render it first"
        if mark.index == len(text) and not text.endswith("\n"):
            # libyaml puts the end on a line of its own.
            line, column = line - 1, len(text.rpartition("\n")[2]) + 1
        raise _invalid(origin, line, problem, f", column {column}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise _invalid(origin, line, error.reason) from None
    except UnicodeEncodeError as error:
        raise _invalid(origin, text.count("\n", 0, error.start) + 1, "it is not UTF-8") from None


def _invalid(origin: object, line: int, problem: str, column: str = "") -> YamlError:
    error = YamlError(f"{origin}, line {line}{column}: not valid YAML: {problem}")
    error.line = line
    return error


class _Extent(NamedTuple):
    values: int = 1
    characters: int = 0
    levels: int = 0


_ENDLESS = _Extent(levels=limits.NESTING.most + 1)
"""What an alias stands for inside the very thing that it names."""


@dataclass(slots=True)
class _Unclosed:
    anchor: str | None
    values_before: int
    characters_before: int
    levels_within: int = 0


def _measure(text: str, origin: object, within: DocumentLimits) -> None:
    """Builds nothing. Deep nesting would overflow libyaml's stack, and aliases can multiply."""
    within.size.check(len(text), origin)
    anchors: dict[str | None, _Extent] = {}
    path = [_Unclosed(None, 0, 0)]
    values = characters = 0

    def check(limit: Limit, amount: int, event: Any) -> None:
        if amount > limit.most:
            raise limit.refusal(f"{origin}, line {event.start_mark.line + 1}")

    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchors[event.anchor] = _Extent(characters=len(event.value))
        elif isinstance(event, _OPENINGS):
            check(limits.NESTING, len(path), event)
            path.append(_Unclosed(event.anchor, values, characters))
            anchors[event.anchor] = _ENDLESS
            values += 1
        elif isinstance(event, _ENDS):
            whole = path.pop()
            levels = whole.levels_within + 1
            path[-1].levels_within = max(path[-1].levels_within, levels)
            if whole.anchor:
                anchors[whole.anchor] = _Extent(
                    values - whole.values_before, characters - whole.characters_before, levels
                )
        elif isinstance(event, yaml.AliasEvent):
            named = anchors.get(event.anchor, _Extent())
            values, characters = values + named.values, characters + named.characters
            path[-1].levels_within = max(path[-1].levels_within, named.levels)
            check(limits.NESTING, len(path) - 1 + named.levels, event)
            check(within.size, characters, event)
        check(within.values, values, event)


def _mappings_in(root: yaml.Node) -> Iterator[yaml.MappingNode]:
    """Each once, however many aliases it has."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode) or node in seen:
            continue
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            yield node
            waiting += (each for pair in reversed(node.value) for each in pair)
        else:
            waiting += reversed(node.value)
