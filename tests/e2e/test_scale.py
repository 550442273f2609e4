"""Muster's writes and memory follow what matters, not the size of the cluster's objects."""

import sys
from pathlib import Path

import pytest
import yaml
from scene import BOUND, UNSCHEDULABLE

from muster.sandbox.amounts import quantity
from muster.sandbox.control_plane import CHART
from muster.sandbox.manifests import container, node, pod, pods


def test_a_new_node_does_not_rewrite_the_waiting_pods(cluster):
    cluster.add(node("n1", 8), node("n2", 8), pods("running", 2, 8))
    cluster.expect(running=BOUND)
    cluster.add(pods("waiting", 100, 1))
    cluster.expect(waiting=UNSCHEDULABLE)
    before = cluster.settle()

    cluster.add(node("cpu-only"), pod("cpu", cpu=1))
    cluster.expect(cpu=BOUND)
    cluster.settle()
    assert cluster.writes_since(before) == [("Pod", "cpu")]
    cluster.expect_restart_to_change_nothing()


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")
def test_memory_does_not_grow_with_what_pods_carry(api, start_muster):
    """With no kubelet and no audit, which would each read every payload again."""
    count, each = 40, 600 * 1024

    def memory(field):
        lines = Path(f"/proc/{muster.process.pid}/status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))

    def bind(batch):
        binds = (muster.metric("muster_binds_total") or 0) + len(batch)
        api.create_all(batch)
        muster.process.wait_for(lambda: muster.metric("muster_binds_total") == binds, "the binds")

    def carrying(payload):
        main = container(env=[{"name": "PAYLOAD", "value": "x" * payload}])
        return pods(f"p{payload}", count, containers=[main])

    api.create_all(node(f"n{index}") for index in range(10))
    # A fork would not count the pages of its libraries until it touched them.
    muster = start_muster("--no-leader-election", forked=False).wait_until_ready()
    bind(carrying(0))
    with_bare_pods = memory("VmRSS")
    for attempt in range(2):
        api.delete_all("Pod")
        bind(carrying(each + attempt))
        # Keeping the payloads would cost twice this. The other half is left for buffers.
        assert memory("VmRSS") - with_bare_pods < count * each / 2

    muster.process.kill()
    muster = start_muster("--no-leader-election", forked=False).wait_until_ready()
    bind([pod("after")])
    limits = yaml.safe_load((CHART / "values.yaml").read_text())["resources"]["limits"]
    assert memory("VmHWM") < quantity(limits["memory"])
    api.delete_all("Pod")
