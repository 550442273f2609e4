"""One reclaim by `muster run` on a fresh control plane, with small jobs coming all the while."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from bench import planes
from bench.binding.contenders import Running, prepare_muster
from bench.binds import Binds
from bench.reclaim.cases import Case, Scene
from bench.reclaim.trickle import Trickle, small_pod
from muster.objects import pods
from muster.objects.names import GROUP
from muster.sandbox import SandboxError
from muster.sandbox.api import Api
from muster.sandbox.audit import audit
from muster.sandbox.control_plane import ControlPlane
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


def run_live_trial(case: Case, node_count: int, seconds: float) -> LiveTrial:
    with planes.fresh() as plane:
        return _reclaim_on(plane, case, node_count, seconds)


def _reclaim_on(plane: ControlPlane, case: Case, node_count: int, seconds: float) -> LiveTrial:
    # With no grace period the API server removes a victim at once, so no kubelet need run.
    scene = Scene(case, node_count, grace_seconds=0)
    plane.api.create_all(scene.cluster)
    plane.api.create_all(scene.running)
    muster = prepare_muster(plane)()
    (process,) = muster.processes
    with process, Binds(plane.api) as binds:
        trial = _measure(scene, plane.api, muster, binds, seconds)
        if not case.fits:
            process.wait_for(lambda: _is_told(plane.api), "the gang to be told why it waits")
    cluster = Snapshot.read(plane.api)
    scene.verify({pod["metadata"]["name"]: pod for pod in cluster.pods.values()})
    if findings := audit(cluster):
        raise SandboxError(f"the case {case.name} failed the audit: {'; '.join(findings[:5])}")
    return trial


def _measure(scene: Scene, api: Api, muster: Running, binds: Binds, seconds: float) -> LiveTrial:
    def wait_for(done: Callable[[], bool], what: str) -> None:
        if not binds.wait_for(done, time.perf_counter() + _PATIENCE_SECONDS, muster.processes):
            raise SandboxError(f"waited {_PATIENCE_SECONDS} s in vain for {what}")

    def wait_for_all(names: list[str], what: str) -> None:
        wait_for(lambda: all(name in binds.at for name in names), what)

    members = [pod["metadata"]["name"] for pod in scene.gang]
    api.create(small_pod("first"))
    wait_for_all(["first"], "Muster to start")
    decided = muster.engine_seconds()["decide"]

    with Trickle(api, binds.at) as trickle:
        time.sleep(seconds)
        arrival = time.perf_counter()
        api.create_all(scene.gang)
        if scene.case.fits:
            wait_for_all(members, "the gang to be bound")
        else:
            time.sleep(seconds)
        wait_for(lambda: trickle.sent[-1][1] >= arrival, "a small pod to follow the gang")
        sent = dict(trickle.sent)
        wait_for_all(list(sent), "the small pods to be bound")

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
