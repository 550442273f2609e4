"""Waits until a scheduler has answered every pod and has nothing more to say."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from muster.objects import Object, pods
from muster.sandbox import SandboxError
from muster.sandbox.api import Api


@dataclass(frozen=True)
class Tally:
    bound: int
    explained: int
    """Waiting, with a reason that will not pass by itself."""
    unanswered: int


def settle(
    api: Api, check: Callable[[], None], lull: float, patience: float = 180
) -> Iterator[Tally]:
    """Yield the tally now and then, until the pods have been at rest for `lull` seconds.

    `check` raises to give up. It watches, because listing thousands of pods again and again would
    slow what it waits for.
    """
    known: dict[str, Object] = {}
    version = None
    last_change = time.monotonic()
    while True:
        check()
        if version is None:
            listed, version = api.snapshot("Pod")
            known = {pods.title(pod): pod for pod in listed}
        for event in api.watch("Pod", version, timeoutSeconds="1"):
            last_change = time.monotonic()
            if event["type"] == "ERROR":
                version = None
                break
            pod = event["object"]
            version = pod["metadata"]["resourceVersion"]
            known[pods.title(pod)] = pod
            if event["type"] == "DELETED":
                del known[pods.title(pod)]
        tally = _tally([pod for pod in known.values() if pods.is_for_muster(pod)])
        yield tally
        quiet = time.monotonic() - last_change
        if quiet > lull and not tally.unanswered and not any(map(_moves, known.values())):
            return
        if quiet > patience:
            raise SandboxError(
                f"nothing has happened for {patience:g} s, and {tally.unanswered} pods are "
                "neither bound nor told why they wait"
            )


def _tally(submitted: list[Object]) -> Tally:
    bound = sum(1 for pod in submitted if pods.node_of(pod))
    explained = sum(
        1 for pod in submitted if pods.waiting_reason(pod) and not pods.is_about_to_start(pod)
    )
    return Tally(bound, explained, len(submitted) - bound - explained)


def _moves(pod: Object) -> bool:
    starting = bool(pods.node_of(pod)) and pod["status"]["phase"] == "Pending"
    return starting or pods.is_terminating(pod)
