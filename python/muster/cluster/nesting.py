"""Decodes the API server's JSON so that one deeply nested object harms no other.

The server stores 10,000 levels, even in a pod's `managedFields`. orjson reads 1,024 and writes 254,
and Python's own recursion ends between those.
"""

import re
from typing import Any

import orjson

ENGINE_LEVELS = 126
_KEPT_LEVELS = 200
"""More than the engine reads, so that it never takes what was cut for the object itself."""
_WRITABLE_LEVELS = 254
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])')


def loads(text: bytes) -> Any:
    """What is too deep to work with is emptied. Raises `ValueError`."""
    try:
        value = orjson.loads(text)
        orjson.dumps(value)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.loads(_cut(text))
    return value


def is_within(value: Any, levels: int) -> bool:
    # Many times faster than a walk.
    for _ in range(_WRITABLE_LEVELS - levels):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return True


def _cut(text: bytes) -> bytes:
    kept, start, level = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            level += 1
            if level == _KEPT_LEVELS:
                kept.append(text[start : token.end()])
        elif token[2]:
            if level == _KEPT_LEVELS:
                start = token.start()
            level -= 1
    return b"".join([*kept, text[start:]])
