"""One reclaim in a fresh engine, with no API server and on a virtual clock."""

from dataclasses import dataclass

from bench.engine_cpu import read, settled_cluster, without_collection
from bench.reclaim.cases import Case, Scene
from muster.config import Settings
from muster.simulator.clock import MINUTE_MS

_WHOLE_MS = 15 * MINUTE_MS
"""Beyond `gangs.holdAfter`, so that the hold for a gang that cannot fit is part of the run."""
_GRACE_SECONDS = 30


@dataclass(frozen=True)
class EngineTrial:
    """CPU milliseconds from the gang's arrival. README.md says where each span ends."""

    plan_decide_ms: float | None
    answer_decide_ms: float
    answer_all_ms: float
    whole_decide_ms: float
    whole_all_ms: float
    longest_step_ms: float


@without_collection()
def run_engine_trial(case: Case, node_count: int) -> EngineTrial:
    scene = Scene(case, node_count, _GRACE_SECONDS)
    cluster = settled_cluster(scene.cluster + scene.running, Settings())

    arrival, before = cluster.clock.now, read(cluster)
    cluster.longest_step_ms = 0
    for pod in scene.gang:
        cluster.api.create(pod)
    plan = None
    if scene.case.fits:
        cluster.run(arrival + _WHOLE_MS, lambda: any(cluster.api.all("gangrecords")))
        plan = read(cluster)
        cluster.run(arrival + _WHOLE_MS, lambda: cluster.api.evictions >= scene.victim_count)
    else:
        cluster.run(arrival + MINUTE_MS)
    answer = read(cluster)
    cluster.run(arrival + _WHOLE_MS)
    whole = read(cluster)

    scene.verify({pod["metadata"]["name"]: pod for pod in cluster.api.all("pods")})
    return EngineTrial(
        plan.decide_ms - before.decide_ms if plan else None,
        answer.decide_ms - before.decide_ms,
        answer.all_ms - before.all_ms,
        whole.decide_ms - before.decide_ms,
        whole.all_ms - before.all_ms,
        cluster.longest_step_ms,
    )
