"""Without `takeOver`, Kueue admits, gates and pins, and Muster places what it lets go.

Here the test does what Kueue would. `test_real_kueue.py` runs Kueue itself.
"""

from kueue import KEY, pod_group
from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import node, pod, pods
from muster.objects.names import HOSTNAME

GATED = "SchedulingGated"


def test_a_pod_group_starts_whole_where_it_is_pinned_once_its_gates_are_lifted(cluster):
    def lift(name, **spec):
        cluster.api.patch("Pod", name, {"spec": spec})

    gates = [{"name": f"{KEY}admission"}, {"name": f"{KEY}topology"}]
    cluster.add([node(name, 1) for name in ("n1", "n2", "n3")], pod("other", 1, nodeName="n1"))
    cluster.add(pods("train", 2, 1, schedulingGates=gates, **pod_group("train", 2, "team")))
    for name in ("train-0", "train-1"):
        lift(name, schedulingGates=gates[1:])
    lift("train-0", schedulingGates=None, nodeSelector={HOSTNAME: "n3"})
    cluster.expect(train={"WaitingForMembers": 1, GATED: 1})

    lift("train-1", schedulingGates=None, nodeSelector={HOSTNAME: "n1"})
    cluster.expect(train=UNSCHEDULABLE)
    cluster.delete("other")
    cluster.expect(train=BOUND)
    assert [cluster.nodes_of(name) for name in ("train-0", "train-1")] == [["n3"], ["n1"]]
    assert cluster.events("FieldIgnored") == []
