"""A client that rides out restarts of the API server, and a view of one kind kept through it."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias

import urllib3

from muster.objects import Object
from muster.sandbox.api import Api, ApiError, Watch
from muster.sandbox.control_plane import ControlPlane

Change: TypeAlias = tuple[Object | None, Object | None]
"""An object before and after. None is before it was made, or after it is gone."""

_PATIENCE_SECONDS = 120
_RETRY_SECONDS = 0.2


class PatientApi(Api):
    """The administrator's. A request that is repeated may find that its first try has landed."""

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__(plane.server, plane.authority, plane.token)

    def _open(self, *arguments: Any, **options: Any) -> urllib3.BaseHTTPResponse:
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return super()._open(*arguments, **options)
            except ApiError as error:
                is_passing = error.status in (0, 429) or error.status >= 500
                if not (is_passing or "not yet ready" in error.message):
                    raise
                if time.monotonic() > give_up_at:
                    raise
            time.sleep(_RETRY_SECONDS)


class Follower:
    """Keeps `items` up to date while it is entered, in a thread of its own."""

    def __init__(
        self, api: Api, kind: str, on_changes: Callable[[list[Change]], None], **query: str
    ) -> None:
        """`on_changes` hears of one change at a time, or of all that a new list has shown."""
        self.items: dict[str, Object] = {}
        """By UID."""
        self.lists = 0
        self._api = api
        self._kind = kind
        self._on_changes = on_changes
        self._query = query
        self._watch: Watch | None = None
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._following = self._thread.submit(self._follow, self._list())
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while not self._following.done():
            if self._watch:
                self._watch.interrupt()
            time.sleep(0.01)
        self._thread.shutdown()

    def check(self) -> None:
        """Raise whatever has ended the thread."""
        if self._following.done():
            self._following.result()

    def _follow(self, version: str) -> None:
        while not self._stopping.is_set():
            for event in self._events(version):
                if event["type"] == "ERROR":
                    version = self._list()
                    break
                item, meta = event["object"], event["object"]["metadata"]
                version, before = meta["resourceVersion"], self.items.get(meta["uid"])
                self.items[meta["uid"]] = item
                self._on_changes([(before, item)])
                if event["type"] == "DELETED":
                    self._on_changes([(self.items.pop(meta["uid"]), None)])

    def _events(self, version: str) -> Iterator[Object]:
        self._watch = self._api.watch(self._kind, version, **self._query)
        return iter(self._watch)

    def _list(self) -> str:
        listed, version = self._api.snapshot(self._kind, None, **self._query)
        before, self.items = self.items, {each["metadata"]["uid"]: each for each in listed}
        pairs = ((before.get(uid), self.items.get(uid)) for uid in before | self.items)
        self._on_changes([(old, new) for old, new in pairs if old != new])
        self.lists += 1
        return version
