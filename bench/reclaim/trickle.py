"""A steady stream of small jobs that need no GPU."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Container
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from muster.objects import Object, manifests
from muster.sandbox.api import Api

_INTERVAL_SECONDS = 0.1
_MOST_RUNNING = 10
_MOST_REQUESTS = 16


def small_pod(name: str) -> Object:
    return manifests.pod(name, cpu="100m", memory="128Mi", terminationGracePeriodSeconds=0)


class Trickle:
    """Creates pods while it is entered. They also end, since freed room may set off a search."""

    def __init__(self, api: Api, bound: Container[str]) -> None:
        self.sent: list[tuple[str, float]] = []
        """Each pod's name, and when its creation began."""
        self._api = api
        self._bound = bound
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._flowing = self._thread.submit(self._flow)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.shutdown()
        self._flowing.result()

    def _flow(self) -> None:
        # Were each request to wait for the last, the slowest spells would have the fewest pods.
        with ThreadPoolExecutor(_MOST_REQUESTS) as pool:
            requests: list[Future[object]] = []
            alive: deque[str] = deque()
            for index in itertools.count():
                name, now = f"small-{index}", time.perf_counter()
                self.sent.append((name, now))
                requests.append(pool.submit(self._api.create, small_pod(name)))
                alive.append(name)
                while len(alive) > _MOST_RUNNING and alive[0] in self._bound:
                    requests.append(pool.submit(self._api.delete, "Pod", alive.popleft()))
                if self._stopping.wait(now + _INTERVAL_SECONDS - time.perf_counter()):
                    break
        for request in requests:
            request.result()
