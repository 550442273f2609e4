import os
import signal
import threading

import pytest
from observing import logged, wait_for_bind, wait_for_log, wait_for_reason, wait_for_state
from sizes import size

from muster.cluster.watch import FIRST_PAGE
from muster.objects.manifests import node, pod, pods
from muster.objects.pods import node_of, shared_cards
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.faulty_proxy import held_until

RENEWALS = "^PUT .*/leases/muster$"


def holder_of_lease(api):
    return api.get("Lease", "muster", NAMESPACE)["spec"].get("holderIdentity")


@pytest.mark.parametrize("successor", ["standby", "cold start"])
def test_a_new_leader_does_not_hand_out_used_cards(api, kubelet, start_muster, successor):
    def cards():
        return [shared_cards(api.get("Pod", name)) for name in ("old-0", "old-1")]

    api.create(node("gpu", 2))
    api.create_all(pods("old", 2, fraction=0.6))
    leader = start_muster()
    for name in ("old-0", "old-1"):
        wait_for_bind(leader, api, name)
    before = cards()
    if successor == "standby":
        muster = start_muster()
        wait_for_state(muster, "standing by")
        assert (leader.metric("muster_leader"), muster.metric("muster_leader")) == (1, 0)
    leader.process.kill()

    api.create(pod("large", fraction=0.6))
    api.create(pod("small", fraction=0.4))
    if successor == "cold start":
        # These put the waiting pod on an earlier page than the ones that fill the cards.
        gone = {"nodeName": "elsewhere", "schedulerName": "default-scheduler"}
        api.create_all(pods("more", size(2 * FIRST_PAGE, 2000), **gone))
        api.delete("Lease", "muster", NAMESPACE)
        muster = start_muster()
    else:
        # The test of a paused leader waits out a whole lease.
        api.patch("Lease", "muster", {"spec": {"leaseDurationSeconds": 1}}, NAMESPACE)

    assert wait_for_bind(muster, api, "small") == "gpu"
    assert wait_for_reason(muster, api, "large") == "Unschedulable"
    assert not node_of(api.get("Pod", "large"))
    assert cards() == before
    assert before[0] != before[1]


def test_a_leader_paused_past_its_lease_writes_nothing_more(api, start_muster, proxy, proxied):
    api.create(node("n", 1))
    paused = start_muster("--lease-duration", "6", kubeconfig=proxied).wait_until_ready()
    standby = start_muster().wait_until_ready()
    os.kill(paused.process.pid, signal.SIGSTOP)
    api.create(pod("waiting", 1))
    wait_for_bind(standby, api, "waiting")

    # The pod's creation is waiting in its socket, and its view says that the card is free.
    os.kill(paused.process.pid, signal.SIGCONT)
    wait_for_log(paused, "lost the lease")
    wait_for_state(paused, "standing by")
    assert not proxy.seen("^(POST|PATCH|DELETE)")

    assert standby.process.stop() == 0
    wait_for_state(paused, "leading")
    api.create(pod("second", 1))
    assert wait_for_reason(paused, api, "second") == "Unschedulable"
    assert len(proxy.seen(r"^GET /api/v1/pods\?limit")) == 2


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_lease_is_released_only_after_writes_in_flight(api, start_muster, proxy, proxied, stop):
    proxy.on("/binding", held_until(released := threading.Event()))
    api.create_all([node("n", 1), pod("slow", 1)])
    muster = start_muster(kubeconfig=proxied, forked=False)
    muster.process.wait_for(lambda: proxy.seen("/binding"), "the bind to be sent")

    os.kill(muster.process.pid, stop)
    wait_for_log(muster, "stopping")
    api.create(pod("late"))
    renewals = len(proxy.seen(RENEWALS))
    muster.process.wait_for(lambda: len(proxy.seen(RENEWALS)) > renewals, "the lease to be renewed")
    assert holder_of_lease(api)

    released.set()
    assert muster.process.stop() == 0
    assert node_of(api.get("Pod", "slow")) == "n"
    assert not node_of(api.get("Pod", "late"))
    assert not holder_of_lease(api)
    assert logged(muster, "")[-1]["event"] == "stopped"
