"""One reclaim by `muster run` on a fresh control plane, with small jobs coming all the while."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from bench import planes
from bench.binds import watch_binds
from bench.contenders import Running, prepare_muster
from bench.reclaim.cases import Case, Scene
from bench.reclaim.trickle import Trickle, small_pod
from muster.sandbox import SandboxError, pods
from muster.sandbox.api import Api
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.manifests import GROUP
from muster.sandbox.snapshot import Snapshot

_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class LiveTrial:
    """Small pods' times from creation to bind, before and during the reclaim, and its own cost."""

    before_median_ms: float
    before_worst_ms: float
    during_median_ms: float
    during_worst_ms: float
    during_pods: int
    gang_seconds: float | None
    decide_ms: float


class _Binds:
    """When each pod was seen bound. It looks only while it waits."""

    def __init__(self, names: Iterator[str]) -> None:
        self.at: dict[str, float] = {}
        self._names = names

    def wait_for(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise SandboxError(f"waited {_PATIENCE_SECONDS} s in vain for {what}")
            name = next(self._names)
            self.at[name] = time.perf_counter()

    def wait_for_all(self, names: list[str], what: str) -> None:
        self.wait_for(lambda: all(name in self.at for name in names), what)

    def wait_out(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() >= end, "the time to pass")


def run_live_trial(case: Case, node_count: int, seconds: float) -> LiveTrial:
    with planes.fresh() as plane:
        return _reclaim_on(plane, case, node_count, seconds)


def _reclaim_on(plane: ControlPlane, case: Case, node_count: int, seconds: float) -> LiveTrial:
    # With no grace period the API server removes a victim at once, so no kubelet need run.
    scene = Scene(case, node_count, grace_seconds=0)
    plane.api.create_all(scene.cluster)
    plane.api.create_all(scene.running)
    _, version = plane.api.snapshot("Pod", limit="1")
    muster = prepare_muster(plane)()
    with muster.process, closing(watch_binds(plane.api, version, muster.process)) as names:
        trial = _measure(scene, plane.api, muster, _Binds(names), seconds)
        if not case.fits:
            muster.process.wait_for(lambda: _is_told(plane.api), "the gang to be told why it waits")
    cluster = Snapshot.read(plane.api)
    scene.verify({pod["metadata"]["name"]: pod for pod in cluster.pods.values()})
    if findings := audit(cluster):
        raise SandboxError(f"the case {case.name} failed the audit: {'; '.join(findings[:5])}")
    return trial


def _measure(scene: Scene, api: Api, muster: Running, binds: _Binds, seconds: float) -> LiveTrial:
    members = [pod["metadata"]["name"] for pod in scene.gang]
    api.create(small_pod("first"))
    binds.wait_for_all(["first"], "Muster to start")
    decided = muster.engine_seconds()["decide"]

    with Trickle(api, binds.at) as trickle, ThreadPoolExecutor(1) as thread:
        binds.wait_out(seconds)
        arrival = time.perf_counter()
        creation = thread.submit(api.create_all, scene.gang)
        binds.wait_for(creation.done, "the gang to be created")
        creation.result()
        if scene.case.fits:
            binds.wait_for_all(members, "the gang to be bound")
        else:
            binds.wait_out(seconds)
        binds.wait_for(lambda: trickle.sent[-1][1] >= arrival, "a small pod to follow the gang")
        # One that is sent later could be seen late, while the trickle stops.
        sent = dict(trickle.sent)
        binds.wait_for_all(list(sent), "the small pods to be bound")

    before = [1000 * (binds.at[name] - at) for name, at in sent.items() if at < arrival]
    during = [1000 * (binds.at[name] - at) for name, at in sent.items() if at >= arrival]
    return LiveTrial(
        median(before),
        max(before),
        median(during),
        max(during),
        len(during),
        max(binds.at[name] for name in members) - arrival if scene.case.fits else None,
        1000 * (muster.engine_seconds()["decide"] - decided),
    )


def _is_told(api: Api) -> bool:
    return all(map(pods.waiting_reason, api.list("Pod", labelSelector=GROUP)))
