"""Pod affinity, anti-affinity and spread hold between members that are all placed at once."""

from collections import Counter

from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import gang, node, pod
from muster.objects.names import GROUP, HOSTNAME, ZONE


def term(group, key):
    return {"labelSelector": {"matchLabels": {GROUP: group}}, "topologyKey": key}


def required(kind, group, key):
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term(group, key)]}}


def zones(**sizes):
    """The node `a-0` is in the zone `a`."""
    names = (f"{zone}-{index}" for zone, size in sizes.items() for index in range(size))
    return [node(name, 8, labels={ZONE: name[0]}) for name in names]


def test_the_members_of_a_gang_draw_repel_and_spread_each_other(cluster):
    ring = required("podAffinity", "ring", ZONE) | required("podAntiAffinity", "ring", HOSTNAME)
    even = [{**term("even", ZONE), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    cluster.add(zones(a=2, b=3, c=1), gang("ring", 3, 1, affinity=ring))
    cluster.add(gang("even", 6, 1, topologySpreadConstraints=even))
    cluster.add(gang("apart", 4, 1, affinity=required("podAntiAffinity", "apart", ZONE)))
    cluster.add(pod("follower", affinity=required("podAffinity", "apart", HOSTNAME)))
    cluster.expect(ring=BOUND, even=BOUND, apart=UNSCHEDULABLE, follower="WaitingForPods")
    assert cluster.nodes_of("ring") == ["b-0", "b-1", "b-2"]
    assert Counter(name[0] for name in cluster.nodes_of("even")) == {"a": 2, "b": 2, "c": 2}
    assert ZONE in cluster.message("apart")

    cluster.add(zones(d=1))
    cluster.expect(apart=BOUND, follower=BOUND)
    assert [name[0] for name in cluster.nodes_of("apart")] == list("abcd")
    assert cluster.nodes_of("follower")[0] in cluster.nodes_of("apart")
