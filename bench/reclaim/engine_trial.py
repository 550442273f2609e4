"""One reclaim in a fresh engine, with no API server and on a virtual clock."""

from dataclasses import dataclass

from bench.driver import MINUTE_MS, START_MS, Driver, without_collection
from bench.reclaim.cases import Case, Scene
from bench.stand_in import StandIn
from muster.config import Settings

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
    cluster = StandIn(START_MS, scene.cluster + scene.running)
    driver = Driver(cluster, Settings())
    driver.run(until=cluster.now + MINUTE_MS)

    arrival, before = cluster.now, driver.read()
    driver.longest_step_ms = 0
    for pod in scene.gang:
        cluster.create(pod)
    plan = None
    if scene.case.fits:
        driver.run(arrival + _WHOLE_MS, lambda: bool(cluster.objects["gangrecords"]))
        plan = driver.read()
        driver.run(arrival + _WHOLE_MS, lambda: len(driver.evicted) >= scene.victim_count)
    else:
        driver.run(arrival + MINUTE_MS)
    answer = driver.read()
    driver.run(arrival + _WHOLE_MS)
    whole = driver.read()

    scene.verify(cluster.objects["pods"])
    return EngineTrial(
        plan.decide_ms - before.decide_ms if plan else None,
        answer.decide_ms - before.decide_ms,
        answer.all_ms - before.all_ms,
        whole.decide_ms - before.decide_ms,
        whole.all_ms - before.all_ms,
        driver.longest_step_ms,
    )
