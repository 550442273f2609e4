"""One gang in a fresh engine, from its arrival until it is bound."""

from dataclasses import dataclass

from bench.driver import MINUTE_MS, START_MS, Driver, without_collection
from bench.stand_in import StandIn
from bench.topology.cases import Case
from bench.topology.cluster import NODES_IN, RACK, Cluster
from muster.config import Settings
from muster.sandbox import SandboxError, pods


@dataclass(frozen=True)
class Trial:
    decide_ms: float
    all_ms: float
    racks: int


@without_collection()
def run_trial(case: Case, cluster: Cluster, size: int, ruled: bool) -> Trial:
    server = StandIn(START_MS, cluster.objects())
    driver = Driver(server, Settings.model_validate({"topology": {"levels": list(NODES_IN)}}))
    driver.run(until=server.now + MINUTE_MS)

    group, members = case.gang(size, ruled)
    before = driver.read()
    for item in (group, *members):
        server.create(item)
    driver.run(until=server.now + MINUTE_MS)
    after = driver.read()

    placed = [server.objects["pods"][pod["metadata"]["name"]] for pod in members]
    if waiting := [pod for pod in placed if not pods.node_of(pod)]:
        why = pods.waiting_reason(waiting[0])
        raise SandboxError(f"in the case {case.name}, {len(waiting)} pods were not bound: {why}")
    nodes = [pods.node_of(pod) for pod in placed]
    if ruled and (faults := list(case.faults(cluster, nodes))):
        raise SandboxError(f"the case {case.name} went wrong: {'; '.join(faults[:5])}")
    racks = {cluster.labels[node][RACK] for node in nodes}
    return Trial(after.decide_ms - before.decide_ms, after.all_ms - before.all_ms, len(racks))
