"""Muster beside a real Kueue, and then in its place. docs/contributing.md says how to run this."""

import os
from pathlib import Path

import kueue
import pytest
import real_kueue
from foreign import make, status
from scene import BOUND, UNSCHEDULABLE
from typer.testing import CliRunner

from muster.cli import app
from muster.objects import pods as facts
from muster.objects.manifests import job, node, pod, pods
from muster.objects.names import HOSTNAME, RACK
from muster.sandbox.control_plane import ControlPlane

BINARY, CRDS = (os.environ.get(name, "") for name in ("KUEUE_BINARY", "KUEUE_CRDS"))
ADMISSION = "muster.sh/admission"
POOL = "example.com/pool"

pytestmark = pytest.mark.skipif(
    not (BINARY and CRDS),
    reason="set KUEUE_BINARY to Kueue's controller, and KUEUE_CRDS to the folder of its CRDs",
)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.install_chart()
        yield plane


@pytest.fixture
def controller(plane):
    with real_kueue.start(plane, Path(BINARY).resolve(), Path(CRDS)) as process:
        yield process
        print(f"--- kueue\n{process.log()[-6000:]}")


def test_muster_places_what_kueue_admits_and_then_takes_its_place(plane, controller, cluster):
    def add_job(name, count):
        member = pod(name, 1, annotations={f"{kueue.KEY}podset-required-topology": RACK})
        manifest = job(member, count, completionMode="Indexed")
        manifest["metadata"]["labels"] = kueue.queued("racked")
        cluster.add(manifest)

    def counts(kind):
        shown = status(cluster.api, kind, "racked")
        return shown.get("pendingWorkloads"), shown.get("admittedWorkloads")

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
    cluster.eventually(lambda: counts(kueue.CLUSTER_QUEUE), (1, 1))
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

    # The Job that Kueue has left waiting is Muster's to admit.
    add_job("third", 2)
    cluster.kill()
    real_kueue.stop(plane, controller)
    arguments = ["migrate", "--kubeconfig", str(plane.kubeconfig)]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (printed.exit_code, printed.stdout.count("kind: Queue")) == (0, 2)
    plane.install_chart({"config": {"takeOver": ["kueue"]}})
    cluster.eventually(
        lambda: cluster.api.get("Job", "third")["metadata"]["labels"].get(ADMISSION), "Queued"
    )
    cluster.finish("second")
    cluster.expect(third={BOUND: 2})
    cluster.eventually(lambda: counts(kueue.LOCAL_QUEUE), (0, 1))
    cluster.eventually(lambda: counts(kueue.CLUSTER_QUEUE), (0, 1))
    assert cluster.events("FieldIgnored") == []
