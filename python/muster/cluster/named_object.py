"""A sink for a watch of one named object, decoded in Python."""

import json
from collections.abc import Callable
from typing import Any


class NamedObject:
    def __init__(self, observe: Callable[[dict[str, Any] | None], None]) -> None:
        """`observe` gets every state of the object, possibly twice, and None while it is absent."""
        self._observe = observe
        self._listed: dict[str, Any] | None = None

    def begin_sync(self, kind: str) -> None:
        self._listed = None

    def sync(self, kind: str, page: bytes | None) -> tuple[str, str]:
        match json.loads(page) if page is not None else {"items": [], "metadata": {}}:
            case {"items": list(items), "metadata": dict(metadata)}:
                self._listed = items[0] if items else self._listed
            case _:
                raise ValueError(f"not a list of {kind}")
        if not metadata.get("continue"):
            self._observe(self._listed)
        return metadata.get("resourceVersion", ""), metadata.get("continue", "")

    def ingest(self, kind: str, lines: bytes) -> tuple[str | None, tuple[int, str] | None]:
        version = None
        for line in filter(bytes.strip, lines.split(b"\n")):
            match json.loads(line):
                case {"type": "ERROR", "object": dict(status)}:
                    return version, (status.get("code", 0), status.get("message", ""))
                case {
                    "type": change,
                    "object": {"metadata": {"resourceVersion": version}} as state,
                }:
                    if change != "BOOKMARK":
                        self._observe(None if change == "DELETED" else state)
                case _:
                    raise ValueError(f"not a watch event of {kind}")
        return version, None
