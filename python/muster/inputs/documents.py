"""Reads a text that may be YAML or JSON."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from muster.inputs.json_values import AS_TEXT, TYPED, JsonError, check_value, json_values
from muster.inputs.limits import DocumentLimits
from muster.inputs.yaml_documents import Document, TextLoader, TypedLoader, yaml_documents


def documents_in(
    text: str, origin: object, within: DocumentLimits, *, typed: bool
) -> Iterable[Document]:
    """Unless `typed`, numbers are left as the text that they were written as."""
    # YAML does not take one value after another, nor every escape of JSON's, and is far slower.
    if text.lstrip().startswith(("{", "[")):
        values = json_values(iter([text]), origin, within, TYPED if typed else AS_TEXT)
        with suppress(JsonError):
            # With a second value it cannot be YAML any more.
            first = list(islice(values, 2))
            return (_checked(line, value, origin) for line, value in chain(first, values))
    return yaml_documents(text, origin, within, TypedLoader if typed else TextLoader)


def _checked(line: int, value: object, origin: object) -> Document:
    check_value(value, f"{origin}, line {line}")
    return Document(line, value)
