"""No pod is bound that the kubelet's topology manager would reject."""

import pytest
from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import container, node, pod, pods
from muster.objects.names import GPU
from muster.sandbox.numa import Numa
from muster.sandbox.polling import wait_for

CRD = "CustomResourceDefinition"
NAME = "noderesourcetopologies.topology.node.k8s.io"
ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
ZONES = [{GPU: 4, "cpu": 8}] * 2


@pytest.fixture
def install_definition(api):
    def install():
        spec = {
            "group": "topology.node.k8s.io",
            "scope": "Cluster",
            "names": {"kind": "NodeResourceTopology", "plural": "noderesourcetopologies"},
            "versions": [
                {"name": "v1alpha2", "served": True, "storage": True, "schema": ANY_FIELDS}
            ],
        }
        # Groups under k8s.io need this.
        approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
        api.create({"kind": CRD, "metadata": {"name": NAME, "annotations": approval}, "spec": spec})

    yield install
    if api.find(CRD, NAME):
        api.delete(CRD, NAME)
    wait_for(lambda: not api.find(CRD, NAME), "the CRD to go")


def test_zones_are_kept_once_their_crd_comes_and_while_their_report_lags(
    cluster, kubelet, install_definition
):
    cluster.add(node("n1", 8, cpu=16))
    cluster.start()
    assert '"warning"' not in cluster.muster.process.log()

    def lists():
        return cluster.muster.metric("muster_api_requests_total", purpose="list", code="200")

    before = lists()
    install_definition()
    kubelet.align("n1", Numa(ZONES))
    kubelet.publish_zones("n1")
    cluster.until(lambda: lists() > before, "Muster to find the new kind")

    # The report still shows both zones as empty when the later pods are judged.
    cluster.add(pods("three", 2, 3))
    cluster.expect(three=BOUND)
    pinned = container(resources={"cpu": 9, "memory": "1Gi"})
    cluster.add(pod("two", 2), pod("pinned", containers=[pinned]), pod("unpinned", 1, cpu=9))
    cluster.expect(two=UNSCHEDULABLE, pinned=UNSCHEDULABLE, unpinned=BOUND)
    assert "NUMA" in cluster.message("two")
    assert "NUMA" in cluster.message("pinned")

    kubelet.publish_zones("n1")
    cluster.delete("three-0")
    cluster.eventually(lambda: kubelet.publish_zones("n1") or cluster.nodes_of("two"), ["n1"])
