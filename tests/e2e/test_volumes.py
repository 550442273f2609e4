"""Muster chooses volumes and nodes, and Kubernetes' own controllers bind the claims."""

import pytest
from scene import BOUND, UNSCHEDULABLE
from storage import CLAIM, Provisioner, claim, claim_spec, mounting, storage_class, volume

from muster.objects.manifests import gang, node, pod
from muster.sandbox.reset import remove_all

WAITING = "WaitingForVolume"


@pytest.fixture(autouse=True)
def controllers(cluster, api):
    cluster.run_controllers("persistentvolume-binder", "ephemeral-volume")
    yield
    cluster.clean_up()
    remove_all(api, CLAIM, "PersistentVolume", "StorageClass")


def test_a_claim_gets_the_smallest_volume_that_suits_and_its_pod_follows_it(cluster, api):
    sole = {"mode": "ReadWriteOncePod"}
    cluster.add(
        node("n1", 8), node("n2", 8), storage_class("local", "kubernetes.io/no-provisioner")
    )
    for name, where, size in (("tiny", "n1", "1Gi"), ("large", "n2", "9Gi"), ("snug", "n2", "3Gi")):
        cluster.add(volume(name, "local", where, size, **sole))
    cluster.add(claim("vast", "local", "1Ti", **sole), pod("greedy", **mounting("vast")))
    cluster.add(pod("first", 1, **mounting("data")))
    cluster.expect(first=WAITING, greedy=UNSCHEDULABLE)
    assert "data" in cluster.message("first")
    assert "vast" in cluster.message("greedy")

    cluster.add(claim("data", "local", "2Gi", **sole))
    cluster.expect(first=BOUND)
    assert api.get(CLAIM, "data")["spec"]["volumeName"] == "snug"

    cluster.add(pod("second", 1, **mounting("data")))
    cluster.expect(second=WAITING)
    assert "ReadWriteOncePod" in cluster.message("second")
    assert cluster.nodes_of("first") == ["n2"]
    cluster.delete("first")
    cluster.expect(second=BOUND)
    assert cluster.nodes_of("second") == ["n2"]


def test_no_member_binds_until_every_volume_of_the_gang_is_made(cluster):
    provisioner = Provisioner(cluster)
    scratch = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("fast")}}}
    cluster.add([node(f"n{index}", 4) for index in range(3)], storage_class("fast"))
    cluster.add(gang("pair", 2, 4, volumes=[scratch]))
    cluster.start()
    ready = provisioner.provide("pair-0-data")
    cluster.expect(pair=WAITING)

    # The volume that is made keeps its member's node, and the other member takes the third.
    full = provisioner.give_back("pair-1-data")
    other = provisioner.asked("pair-1-data")
    assert {ready, full, other} == {"n0", "n1", "n2"}

    cluster.restart()
    cluster.add(pod("rival-0", 4), pod("rival-1", 4))
    cluster.expect(pair=WAITING, rival={BOUND: 1, UNSCHEDULABLE: 1})
    assert cluster.nodes_of("rival") == [full]

    provisioner.provide("pair-1-data")
    cluster.expect(pair=BOUND)
    assert cluster.nodes_of("pair-0") + cluster.nodes_of("pair-1") == [ready, other]
