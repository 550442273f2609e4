"""Creates a trickle of single pods, by a timetable that is the same for every contender."""

import gc
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

from bench.binding.dialects import Dialect, Gang
from muster.objects import Objects
from muster.sandbox.api import Api

_SEED = 1
_MOST_REQUESTS = 32


def send(api: Api, dialect: Dialect, gangs: Sequence[Gang], rate: float) -> dict[str, float]:
    """When the request that creates each pod was sent. None waits for an earlier one's answer."""
    # Even gaps could fall into step with a scheduler's cycle, for better or worse.
    dice = random.Random(_SEED)
    times = accumulate(dice.expovariate(rate) for _ in gangs)
    timetable = [
        (due, dialect.groups(gang), dialect.pods(gang))
        for due, gang in zip(times, gangs, strict=True)
    ]
    sent = {}

    def create(groups: Objects, pods: Objects) -> None:
        # Off the clock, but no earlier: Volcano writes Events about a group that has no pod yet.
        for group in groups:
            api.create(group)
        for pod in pods:
            sent[pod["metadata"]["name"]] = time.perf_counter()
            api.create(pod)

    # A collection would stop the thread that sees binds, and count against the contender.
    gc.disable()
    try:
        with ThreadPoolExecutor(_MOST_REQUESTS) as pool:
            start, requests = time.perf_counter(), []
            for due, groups, pods in timetable:
                time.sleep(max(0, start + due - time.perf_counter()))
                requests.append(pool.submit(create, groups, pods))
    finally:
        gc.enable()
    for request in requests:
        request.result()
    return sent
