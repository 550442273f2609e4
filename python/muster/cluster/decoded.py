"""Sinks for watches whose objects are decoded in Python: one named object, or a whole kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

from muster.cluster import nesting
from muster.objects import Object

Name: TypeAlias = tuple[str, str]
"""A namespace, which is empty for a cluster-scoped object, and a name."""

T = TypeVar("T")


class _Decoder(ABC):
    def sync(self, kind: str, page: bytes | None) -> tuple[str, str]:
        match nesting.loads(page) if page is not None else {"items": [], "metadata": {}}:
            case {"items": list(items), "metadata": dict(metadata)}:
                self._take_page(items)
            case _:
                raise ValueError(f"not a list of {kind}")
        if not metadata.get("continue"):
            self._end_list(served=page is not None)
        return metadata.get("resourceVersion", ""), metadata.get("continue", "")

    def ingest(self, kind: str, lines: bytes) -> tuple[str | None, tuple[int, str] | None]:
        version = None
        for line in filter(bytes.strip, lines.split(b"\n")):
            match nesting.loads(line):
                case {"type": "ERROR", "object": dict(status)}:
                    return version, (status.get("code", 0), status.get("message", ""))
                case {
                    "type": change,
                    "object": {"metadata": {"resourceVersion": version}} as state,
                }:
                    if change != "BOOKMARK":
                        self._take_event(state, deleted=change == "DELETED")
                case _:
                    raise ValueError(f"not a watch event of {kind}")
        return version, None

    @abstractmethod
    def _take_page(self, items: list[Object]) -> None: ...

    @abstractmethod
    def _end_list(self, *, served: bool) -> None: ...

    @abstractmethod
    def _take_event(self, state: Object, *, deleted: bool) -> None: ...


class NamedObject(_Decoder):
    def __init__(self, observe: Callable[[Object | None], None]) -> None:
        """`observe` gets every state of the object, possibly twice, and None while it is absent."""
        self._observe = observe
        self._listed: Object | None = None

    def begin_sync(self, kind: str) -> None:
        self._listed = None

    def _take_page(self, items: list[Object]) -> None:
        self._listed = items[0] if items else self._listed

    def _end_list(self, *, served: bool) -> None:
        self._observe(self._listed)

    def _take_event(self, state: Object, *, deleted: bool) -> None:
        self._observe(None if deleted else state)


class Mirror(_Decoder, Generic[T]):
    """What `read` makes of each object of a kind. Where that is None, nothing."""

    def __init__(
        self,
        read: Callable[[Object], T | None],
        on_list: Callable[[], None],
        on_change: Callable[[Name], None],
    ) -> None:
        self._read = read
        self._on_list = on_list
        self._on_change = on_change
        self.items: dict[Name, T] = {}
        self.is_current = False
        """False until a whole list has come, and while the cluster does not serve the kind."""

    def begin_sync(self, kind: str) -> None:
        self.items, self.is_current = {}, False

    def _take_page(self, items: list[Object]) -> None:
        for state in items:
            name = _name_of(state)
            if (item := self._read(state)) is not None:
                self.items[name] = item

    def _end_list(self, *, served: bool) -> None:
        self.is_current = served
        self._on_list()

    def _take_event(self, state: Object, *, deleted: bool) -> None:
        name = _name_of(state)
        if not deleted and (item := self._read(state)) is not None:
            self.items[name] = item
        elif self.items.pop(name, None) is None:
            return
        self._on_change(name)


def _name_of(state: Object) -> Name:
    match state:
        case {"metadata": {"name": str(name)} as metadata}:
            return str(metadata.get("namespace", "")), name
    raise ValueError("an object has no name")
