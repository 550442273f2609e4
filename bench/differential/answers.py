"""A scheduler's verdict on a probe, and the watches through which it comes."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from muster.objects import Object, pods
from muster.sandbox import SandboxError
from muster.sandbox.api import Api, Watch

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Verdict:
    allowed: bool | None
    """None, which agrees with nothing, if it did not judge the pair or gave the wrong devices."""
    words: str


def refusal(pod: Object) -> tuple[str, str] | None:
    """The reason and message that a scheduler wrote, and not the API server."""
    why = pods.waiting_reason(pod)
    return None if why is None or why[0] == "SchedulingGated" else why


class Changes:
    """Objects of some kinds as they are made or changed, from the time of entering."""

    def __init__(self, api: Api, *kinds: str) -> None:
        self._events: queue.SimpleQueue[Object] = queue.SimpleQueue()
        self._watches = [api.watch(kind, api.snapshot(kind, limit="1")[1]) for kind in kinds]
        self._threads = [threading.Thread(target=self._follow, args=[w]) for w in self._watches]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for watch, thread in zip(self._watches, self._threads, strict=True):
            watch.interrupt()
            thread.join()

    def until_quiet(self, seconds: float) -> Iterator[Object]:
        with suppress(queue.Empty):
            while event := self._events.get(timeout=seconds):
                if event["type"] == "ERROR":
                    raise SandboxError(f"a watch failed: {event['object']['message']}")
                if event["type"] != "DELETED":
                    yield event["object"]

    def _follow(self, watch: Watch) -> None:
        for event in watch:
            self._events.put(event)
