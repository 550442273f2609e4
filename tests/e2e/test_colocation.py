"""Load, overcommit and Koordinator's Reservations, with the rights that the chart gives for them.

These tests upgrade the chart, so they have a control plane of their own. Two CRDs stand in for
metrics-server.
"""

from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from scene import BOUND, UNSCHEDULABLE
from serving import replica_set

from muster.objects.manifests import node, pod
from muster.sandbox import definitions
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.definitions import definition
from muster.sandbox.reset import remove_all

METRICS = "metrics.k8s.io/v1beta1"
KOORDINATOR = "scheduling.koordinator.sh/v1alpha1"
THEIRS = f"{KOORDINATOR}/Reservation"
BATCH_CPU = "kubernetes.io/batch-cpu"
SETTINGS = {
    "takeOver": ["koordinator"],
    "load": {"source": "metrics", "interval": "200ms", "warmUp": 0},
    "overcommit": {"enabled": True},
}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        definitions.install(
            plane.api,
            definition(METRICS, "NodeMetrics", "nodes", scope="Cluster"),
            definition(METRICS, "PodMetrics", "pods"),
            definition(KOORDINATOR, "Reservation", scope="Cluster"),
        )
        plane.install_chart({"config": SETTINGS})
        yield plane


@pytest.fixture
def api(api):
    yield api
    remove_all(api, "NodeMetrics", "PodMetrics", THEIRS)


def put(api, version, kind, name, **fields):
    if api.find(f"{version}/{kind}", name):
        api.patch(f"{version}/{kind}", name, fields)
    else:
        api.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields})


def usage(cpus):
    return {"cpu": str(cpus), "memory": "8Gi"}


def measure(api, **cpus):
    now = datetime.now(UTC).isoformat()
    for name, used in cpus.items():
        put(api, METRICS, "NodeMetrics", name, timestamp=now, usage=usage(used))


def test_pods_keep_off_a_hot_node_and_are_moved_off_one_that_stays_hot(cluster, api):
    cluster.configure(**SETTINGS, rebalancing={"enabled": True, "hotFor": "1s"})
    cluster.add(node("n1"), node("n2"))
    measure(api, n1=5, n2=60)
    cluster.start()
    cluster.eventually(lambda: cluster.muster.metric("muster_nodes_by_load", state="hot"), 1)
    cluster.run_controllers("replicaset")
    cluster.add(replica_set(pod("web", cpu=2), 1))
    cluster.eventually(lambda: cluster.nodes_of("web"), ["n1"])

    name = cluster.pods("web")[0]["metadata"]["name"]
    put(api, METRICS, "PodMetrics", name, containers=[{"usage": usage(10)}])
    cluster.actors.append(lambda: measure(api, n1=60, n2=5))
    cluster.eventually(lambda: cluster.nodes_of("web"), ["n2"])
    assert cluster.evictions() == {("Rebalanced", None): 1}


def test_batch_pods_run_on_what_is_reclaimed_until_the_figures_are_stale(cluster, api):
    def report(time):
        spec = {"time": time, "node": usage(10), "reclaimable": usage(5)}
        put(api, "muster.sh/v1alpha1", "NodeUsage", "n1", spec=spec)

    def published():
        status = api.get("Node", "n1")["status"]
        return [status[field].get(BATCH_CPU) for field in ("capacity", "allocatable")]

    cluster.configure(**SETTINGS | {"load": {}})
    example = Path(__file__).parents[2] / "examples" / "batch-job.yaml"
    cluster.add(node("n1"), pod("service", cpu=64), yaml.safe_load(example.read_text()))
    cluster.run_controllers("job")
    cluster.expect(service=BOUND, crunch={UNSCHEDULABLE: 4})
    report(datetime.now(UTC).isoformat())
    cluster.expect(crunch={BOUND: 2, UNSCHEDULABLE: 2})
    assert published() == ["5k", "5k"]
    report("2020-01-01T00:00:00Z")
    cluster.eventually(published, [None, None])
    cluster.expect(crunch={BOUND: 2, UNSCHEDULABLE: 2})
    report(datetime.now(UTC).isoformat())
    cluster.eventually(published, ["5k", "5k"])


def test_koordinators_reservation_is_kept_for_its_owner(cluster, api):
    def phase():
        return api.get(THEIRS, "r").get("status", {}).get("phase")

    cluster.add(node("n1", 4))
    owners = [{"labelSelector": {"matchLabels": {"app": "web"}}}]
    spec = {"template": {"spec": pod("any", 3)["spec"]}, "owners": owners}
    put(api, KOORDINATOR, "Reservation", "r", spec=spec)
    cluster.add(pod("other", 2))
    cluster.expect(other=UNSCHEDULABLE)
    cluster.eventually(phase, "Available")
    cluster.add(pod("web", 2, labels={"app": "web"}, schedulerName="koord-scheduler"))
    cluster.expect(web=BOUND, other=BOUND)
    cluster.eventually(phase, "Succeeded")
