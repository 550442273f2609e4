"""Says which parts of an object to keep. What a shape does not name is left out."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

Shape: TypeAlias = "dict[str, Shape] | Callable[[Any], Any]"
"""By key in lower case, as Kubeflow takes roles in any. The shape of a list is its items'."""

EACH = "*"
"""As a key: every value of a mapping, or every item of a list."""


def whole(value: Any) -> Any:
    return value


def fields(scalars: str = "", /, **nested: Shape) -> dict[str, Shape]:
    named: dict[str, Shape] = {name: {} for name in scalars.split()}
    return {name.lower(): shape for name, shape in (named | nested).items()}


def at(path: str, shape: Shape) -> Shape:
    """Keys joined by dots, of which the last may have dots of its own."""
    first, dot, rest = path.lower().partition(".")
    return {path.lower(): shape} | ({first: at(rest, shape)} if dot else {})


def merged(*shapes: Shape) -> Shape:
    """A function has the last word on its part."""
    nothing: Shape = {}
    return reduce(_both, shapes, nothing)


def pick(value: Any, shape: Shape) -> Any:
    if callable(shape):
        return shape(value)
    if isinstance(value, list):
        return [pick(item, shape.get(EACH, shape)) for item in value]
    if not isinstance(value, dict):
        return None if shape else value
    if not shape:
        # Some fields count by being there and not blank, whatever they hold.
        return {"omitted": True} if value else {}
    if EACH in shape:
        return {
            key: pick(inner, _both(shape[EACH], shape.get(key.lower(), {})))
            for key, inner in value.items()
        }
    return {
        key: pick(inner, wanted)
        for key, inner in value.items()
        if (wanted := shape.get(key.lower())) is not None
    }


def _both(one: Shape, other: Shape) -> Shape:
    if callable(one) or callable(other):
        return one if callable(one) else other
    return one | other | {key: _both(one[key], other[key]) for key in one.keys() & other.keys()}
