"""Sees binds from the outside, with a watch that costs the API server little."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from muster.objects.names import HOLDER
from muster.sandbox import SandboxError
from muster.sandbox.api import Api, Watch
from muster.sandbox.processes import Process

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_POLL_SECONDS = 0.02


class Ended(SandboxError):
    """A process that should have been binding pods has ended."""


class Binds:
    """Notes binds while it is entered, in a thread that does nothing else, so none is seen late."""

    def __init__(self, api: Api) -> None:
        self.at: dict[str, float] = {}
        """By pod, in the order seen, on the clock of `time.perf_counter`."""
        self._api = api
        self._stopping = False
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        _, self._version = self._api.snapshot("Pod", limit="1")
        self._watch = self._open()
        self._following = self._thread.submit(self._follow)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._watch.interrupt()
        self._thread.shutdown()

    def wait_for(
        self, done: Callable[[], bool], deadline: float, binders: Iterable[Process]
    ) -> bool:
        """Whether it came about in time."""
        while True:
            try:
                for process in binders:
                    process.check()
            except SandboxError as error:
                raise Ended(str(error)) from None
            if self._following.done():
                self._following.result()
            if done():
                return True
            if time.perf_counter() > deadline:
                return False
            time.sleep(_POLL_SECONDS)

    def _open(self) -> Watch:
        return self._api.watch(
            "Pod",
            self._version,
            _METADATA_ONLY,
            fieldSelector="spec.nodeName!=",
            labelSelector=f"!{HOLDER}",
        )

    def _follow(self) -> None:
        while not self._stopping:
            for event in self._watch:
                if event["type"] == "ERROR":
                    raise SandboxError(f"the watch of binds failed: {event['object']['message']}")
                meta = event["object"]["metadata"]
                if event["type"] == "ADDED":
                    self.at[meta["name"]] = time.perf_counter()
                self._version = meta["resourceVersion"]
            # Under a burst the API server may end a watch early.
            if not self._stopping:
                self._watch = self._open()
        self._watch.close()
