"""Finds the Kubernetes objects in a text as people save it, and says where it is wrong."""

from collections.abc import Iterator

import yaml

from muster.inputs import InputError, limits
from muster.inputs.documents import documents_in
from muster.objects import Object


class NoObjectError(InputError):
    """A document has neither a kind nor an apiVersion, so it was never meant for a cluster."""


def objects_in(text: str, origin: object, *, typed: bool) -> Iterator[tuple[str, Object]]:
    """Each with its place, as `origin, line 3`. Lists are unpacked.

    Unless `typed`, numbers are left as the text that they were written as.
    """
    for line, document, node in documents_in(text, origin, limits.MANIFESTS, typed=typed):
        if document:
            yield from _unpacked(document, node, origin, f"{origin}, line {line}", {})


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
