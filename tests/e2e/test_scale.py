"""Muster's writes and memory follow what matters, not the size of the cluster's objects."""

import sys
import time
from pathlib import Path

import pytest
import yaml
from scene import BOUND, UNSCHEDULABLE
from sizes import IS_FULL_SIZE, size, timed

from muster.objects import pods as facts
from muster.objects.amounts import quantity
from muster.objects.manifests import container, node, pod, pods
from muster.sandbox.control_plane import CHART


def test_a_new_node_does_not_rewrite_the_waiting_pods(cluster, monkeypatch):
    monkeypatch.setattr("scene.PATIENCE", size(40, 400))
    cluster.add(node("n1", 8), node("n2", 8), pods("running", 2, 8))
    cluster.expect(running=BOUND)
    cluster.add(pods("waiting", size(100, 2000), 1))
    cluster.expect(waiting=UNSCHEDULABLE)
    before = cluster.settle()
    if IS_FULL_SIZE:
        time.sleep(60)
        assert cluster.writes_since(before) == []

    with timed("a pod for the new node is bound", 10):
        cluster.add(node("cpu-only"), pod("cpu", cpu=1))
        cluster.until(lambda: facts.node_of(cluster.api.get("Pod", "cpu")), "the bind")
    cluster.expect(cpu=BOUND)
    time.sleep(size(0, 60))
    cluster.settle()
    assert cluster.writes_since(before) == [("Pod", "cpu")]
    cluster.expect_restart_to_change_nothing()


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")
def test_memory_does_not_grow_with_what_pods_carry(api, start_muster):
    """With no kubelet and no audit, which would each read every payload again."""
    count, each, rounds = size((40, 600 << 10, 2), (2000, 100 << 10, 5))

    def start():
        # A fork would not count the pages of its libraries until it touched them.
        return start_muster("--no-leader-election", forked=False).wait_until_ready()

    def memory(field):
        lines = Path(f"/proc/{muster.process.pid}/status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))

    def expect_bound(wanted):
        def probe():
            return muster.metric("muster_pods", state="bound") == wanted

        muster.process.wait_for(probe, f"{wanted} pods to be bound", 600)

    def delete():
        """Deleting them as a collection would outlast the API server's time limit."""
        for index in range(count):
            api.delete("Pod", f"p-{index}", gracePeriodSeconds=0)
        expect_bound(0)

    def fill(payload):
        """Half of the pods have finished."""
        main = container(env=[{"name": "PAYLOAD", "value": "x" * payload}])
        api.create_all(pods("p", count, containers=[main]))
        expect_bound(count)
        for index in range(count // 2):
            api.patch("Pod", f"p-{index}", {"status": {"phase": "Succeeded"}}, subresource="status")
        expect_bound(count // 2)

    def settled_with(payload):
        fill(payload)
        settled = memory("VmRSS")
        delete()
        return settled

    api.create_all(node(f"n{index}") for index in range(50))
    muster = start()
    with_bare_pods = settled_with(0)
    loaded = [settled_with(each) for _ in range(rounds - 1)]
    fill(each)
    loaded.append(memory("VmRSS"))
    print("MiB:", with_bare_pods >> 20, [it >> 20 for it in loaded])
    # Keeping the payloads would cost twice the second bound. The other half is left for buffers.
    assert max(loaded) - with_bare_pods < min(with_bare_pods / 5, count * each / 2)

    # The payloads of the usual size are far too few to come near the limit.
    if IS_FULL_SIZE:
        muster.process.kill()
        muster = start()
        expect_bound(count // 2)
        limits = yaml.safe_load((CHART / "values.yaml").read_text())["resources"]["limits"]
        print("MiB at the peak of a restart:", memory("VmHWM") >> 20)
        assert memory("VmHWM") < quantity(limits["memory"])
    delete()
