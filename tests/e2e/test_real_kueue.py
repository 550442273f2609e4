"""A real Kueue admits, and Muster places. docs/kueue.md says how to run this."""

import os
from pathlib import Path

import kueue
import pytest
import real_kueue
from foreign import make, status
from scene import BOUND, UNSCHEDULABLE

from muster.sandbox import pods as facts
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.manifests import HOSTNAME, RACK, job, node, pod, pods

BINARY, CRDS = (os.environ.get(name, "") for name in ("KUEUE_BINARY", "KUEUE_CRDS"))
POOL = "example.com/pool"

pytestmark = pytest.mark.skipif(
    not (BINARY and CRDS),
    reason="set KUEUE_BINARY to Kueue's controller, and KUEUE_CRDS to the folder of its CRDs",
)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.install_chart()
        process = real_kueue.start(plane, Path(BINARY).resolve(), Path(CRDS))
        yield plane
        print(f"--- kueue\n{process.log()[-6000:]}")


def test_jobs_and_pod_groups_that_kueue_admits_are_placed_as_gangs(cluster):
    def add_job(name, count):
        member = pod(name, 1, annotations={f"{kueue.KEY}podset-required-topology": RACK})
        manifest = job(member, count, completionMode="Indexed")
        manifest["metadata"]["labels"] = kueue.queued("racked")
        cluster.add(manifest)

    cluster.run_controllers("job")
    for name in ("a-0", "b-0", "b-1"):
        cluster.add(node(name, 1, labels={POOL: "racked", RACK: name[0]}))
    cluster.add([node(name, 1, labels={POOL: "flat"}) for name in ("f-0", "f-1")])
    levels = [{"nodeLabel": RACK}, {"nodeLabel": HOSTNAME}]
    cluster.add(
        make(kueue.TOPOLOGY, "racks", levels=levels),
        make(kueue.FLAVOR, "racked", nodeLabels={POOL: "racked"}, topologyName="racks"),
        make(kueue.FLAVOR, "flat", nodeLabels={POOL: "flat"}),
        *kueue.team("racked", "racked", 2),
        *kueue.team("flat", "flat", 2),
    )

    # Kueue suspends each Job, and pins the pods of the one that it admits.
    add_job("first", 2)
    cluster.expect(first={BOUND: 2})
    for each in cluster.pods("first"):
        assert facts.node_of(each) == each["spec"]["nodeSelector"][HOSTNAME]
    assert cluster.nodes_of("first") == ["b-0", "b-1"]
    add_job("second", 2)
    cluster.eventually(
        lambda: status(cluster.api, kueue.CLUSTER_QUEUE, "racked").get("pendingWorkloads"), 1
    )
    assert cluster.pods("second") == []
    cluster.finish("first")
    cluster.expect(second={BOUND: 2})

    # Without a topology it goes by quota alone, and so admits a group that has no room.
    cluster.add(pod("other", 1, nodeName="f-0"))
    cluster.add(pods("group", 2, 1, **kueue.pod_group("group", 2, "flat")))
    cluster.expect(group=UNSCHEDULABLE)
    cluster.delete("other")
    cluster.expect(group=BOUND)
    assert cluster.nodes_of("group") == ["f-0", "f-1"]
    assert cluster.events("FieldIgnored") == []
