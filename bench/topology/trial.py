"""One gang in a fresh engine, from its arrival until it is bound."""

from dataclasses import dataclass

from bench.engine_cpu import read, settled_cluster, without_collection
from bench.topology.cases import Case
from bench.topology.cluster import NODES_IN, RACK, Cluster
from muster.config import Settings
from muster.objects import pods
from muster.sandbox import SandboxError
from muster.simulator.clock import MINUTE_MS


@dataclass(frozen=True)
class Trial:
    decide_ms: float
    all_ms: float
    racks: int


@without_collection()
def run_trial(case: Case, cluster: Cluster, size: int, ruled: bool) -> Trial:
    settings = Settings.model_validate({"topology": {"levels": list(NODES_IN)}})
    virtual = settled_cluster(cluster.objects(), settings)

    group, members = case.gang(size, ruled)
    before = read(virtual)
    virtual.api.create(group)
    placed = [virtual.api.create(pod) for pod in members]
    virtual.run(until=virtual.clock.now + MINUTE_MS)
    after = read(virtual)

    if waiting := [pod for pod in placed if not pods.node_of(pod)]:
        why = pods.waiting_reason(waiting[0])
        raise SandboxError(f"in the case {case.name}, {len(waiting)} pods were not bound: {why}")
    nodes = [pods.node_of(pod) for pod in placed]
    if ruled and (faults := list(case.faults(cluster, nodes))):
        raise SandboxError(f"the case {case.name} went wrong: {'; '.join(faults[:5])}")
    racks = {cluster.labels[node][RACK] for node in nodes}
    return Trial(after.decide_ms - before.decide_ms, after.all_ms - before.all_ms, len(racks))
