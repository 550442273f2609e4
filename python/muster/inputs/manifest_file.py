"""Reads Kubernetes objects from YAML or JSON as people save it, and says where it is wrong."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import yaml

from muster.inputs import InputError
from muster.objects import Object

_TAG = "tag:yaml.org,2002:"
_NULL = re.compile("^(null|Null|NULL|~|)$")
_SPACE = re.compile(r"\s*")
_FIELDS_OF_TEXT = {"name", "namespace", "labels", "annotations", "matchLabels", "nodeSelector"}


class NoObjectError(InputError):
    """A document has neither a kind nor an apiVersion, so it was never meant for a cluster."""


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars other than null as typed, so that a label of 12.10 or `no` survives."""


_TextLoader.add_implicit_resolver(f"{_TAG}null", _NULL, None)
_TextLoader.add_constructor(f"{_TAG}null", lambda _loader, _node: None)


class _TypedLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """Gives numbers and booleans where kubectl does, and no dates.

    libyaml parses, since a cluster's dump is large. It does not compose, since deep nesting would
    overflow its stack.
    """

    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        for key, value in mapping.value:
            _keep_as_text(key)
            if isinstance(key, yaml.ScalarNode) and key.value in _FIELDS_OF_TEXT:
                entries = value.value if isinstance(value, yaml.MappingNode) else [(key, value)]
                for _, entry in entries:
                    _keep_as_text(entry)
        return mapping


def _number(text: str) -> float:
    """kubectl sends `2.0` as 2, so a field for whole numbers takes it."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _keep_as_text(node: yaml.Node) -> None:
    if node.tag.removeprefix(_TAG) in ("bool", "int", "float"):
        node.tag = f"{_TAG}str"


_TypedLoader.add_constructor(f"{_TAG}float", lambda _loader, node: _number(node.value))
for _name, _pattern in {
    "null": _NULL.pattern,
    "merge": "<<$",
    "bool": "(?i:true|false|yes|no|on|off)$",
    "int": "[-+]?(0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F]+)$",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?$",
}.items():
    _TypedLoader.add_implicit_resolver(_TAG + _name, re.compile(_pattern), None)


def objects_in(text: str, origin: object, *, typed: bool) -> Iterator[tuple[str, Object]]:
    """Each with its place, as `origin, line 3`. Lists are unpacked.

    Unless `typed`, numbers are left as the text that they were written as.
    """
    try:
        for line, document, node in _json_values(text, typed) or _yaml_documents(text, typed):
            yield from _unpacked(document, node, origin, f"{origin}, line {line}", {})
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{origin}, line {mark.line + 1}, column {mark.column + 1}" if mark else origin
        hint = "; if it is a template, render it first" if "{{" in text else ""
        raise InputError(f"{place}: not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise InputError(f"{origin}, line {line}: not valid YAML: {error.reason}") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError) as error:
        # The last two come of a tag that does not suit its value, as in `!!int many`.
        raise InputError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}") from None


def _json_values(text: str, typed: bool) -> list[tuple[int, object, None]]:
    """Empty if it is not JSON. YAML does not take one value after another, as jq prints them."""
    decoder = json.JSONDecoder(
        parse_int=int if typed else str, parse_float=_number if typed else str
    )
    values: list[tuple[int, object, None]] = []
    line, start, end = 1, 0, 0
    with suppress(ValueError):
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            line, start = line + text.count("\n", start, space.end()), space.end()
            value, end = decoder.raw_decode(text, start)
            values.append((line, value, None))
        return values
    return []


def _yaml_documents(text: str, typed: bool) -> Iterator[tuple[int, object, yaml.Node]]:
    loader = _TypedLoader(text) if typed else _TextLoader(text)
    while loader.check_node():
        if (root := loader.get_node()) and (document := loader.construct_document(root)):
            yield root.start_mark.line + 1, document, root


def _unpacked(
    document: object, node: yaml.Node | None, origin: object, place: str, implied: Object
) -> Iterator[tuple[str, Object]]:
    """`implied` is what the items of a list such as a NodeList need not say of themselves."""
    if not isinstance(document, list):
        item = _object(document, node, origin, place, implied)
        if not item["kind"].endswith("List") and not isinstance(item.get("items"), list):
            yield place, item
            return
        kind = item["kind"].removesuffix("List")
        implied = {"apiVersion": item.get("apiVersion"), "kind": kind} if kind else {}
        document = item.get("items") or []
        node = node and {key.value: value for key, value in node.value}.get("items")
    if not isinstance(document, list):
        raise InputError(f"{place}: the items of a list must be a sequence")
    for index, each in enumerate(document):
        inner = node.value[index] if node else None
        at = (
            f"{origin}, line {inner.start_mark.line + 1}" if inner else f"{place}, item {index + 1}"
        )
        yield from _unpacked(each, inner, origin, at, implied)


def _object(
    document: object, node: yaml.Node | None, origin: object, place: str, implied: Object
) -> Object:
    complaint = f"{place}: not a Kubernetes object, since it has no kind"
    if not isinstance(document, dict) or not {"kind", "apiVersion"} & {*document, *implied}:
        raise NoObjectError(complaint)
    if not (kind := document.get("kind") or implied.get("kind")):
        raise InputError(complaint)
    # Files that were joined with `cat` would otherwise lose every object but the last. A key that
    # is merged in with `<<` stands above the mapping, and may be overridden.
    lines = [key.start_mark.line for key, _ in (node.value if node else ()) if key.value == "kind"]
    if node and len(own := [line for line in lines if line >= node.start_mark.line]) > 1:
        raise InputError(f"{origin}, line {own[1] + 1}: a second kind; put --- between objects")
    return implied | document | {"kind": str(kind)}
