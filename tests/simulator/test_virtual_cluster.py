import pytest

from muster.config import Settings
from muster.objects import pods
from muster.objects.manifests import gang, node, pod, queue
from muster.objects.names import HOLDER, SHARE_DEVICES
from muster.simulator import SimulationError
from muster.simulator.clock import MINUTE_MS, START_MS
from muster.simulator.cluster import VirtualCluster


def holder(card):
    reported = [{"name": "report", "state": {"terminated": {"exitCode": 0, "message": card}}}]
    made = pod(
        f"holder-{card}".lower(),
        1,
        namespace="muster-system",
        labels={HOLDER: "true"},
        nodeName="n",
        initContainers=[{"name": "report"}],
    )
    return made | {"status": {"phase": "Running", "initContainerStatuses": reported}}


def sharer(name, fraction, card):
    return pod(name, fraction=fraction, annotations={SHARE_DEVICES: card}, nodeName="n")


@pytest.mark.parametrize(
    ("standing", "complaint"),
    [
        ([pod("a", 2, nodeName="n"), pod("b", 1, nodeName="n")], "too little nvidia.com/gpu"),
        ([pod("a", cpu="4001m", nodeName="n")], "too little cpu"),
        ([pod("a", nodeName="other")], "there is no node other"),
        ([sharer("a", 0.5, "GPU-x")], "lacks a holder"),
        (
            [holder("GPU-x"), sharer("a", 0.5, "GPU-x"), sharer("b", 0.501, "GPU-x")],
            "too little of card 0",
        ),
    ],
)
def test_the_kubelet_bears_no_overfilling(standing, complaint):
    with pytest.raises(SimulationError, match=complaint):
        VirtualCluster([node("n", 2, cpu=4), *standing], Settings())


def test_a_card_that_is_shared_from_the_start_is_filled_further():
    standing = [node("n", 1), sharer("old", 0.5, "GPU-x"), holder("GPU-x")]
    cluster = VirtualCluster(standing, Settings())
    new = cluster.api.create(pod("new", fraction=0.5))
    cluster.run(START_MS + MINUTE_MS)
    assert pods.shared_cards(new) == ["GPU-x"]


def test_a_holder_goes_with_its_last_sharer_and_frees_the_card():
    cluster = VirtualCluster([node("n", 2)], Settings())
    share = cluster.api.create(pod("share", fraction=0.5))
    cluster.run(START_MS + MINUTE_MS)
    whole = cluster.api.create(pod("whole", 2))
    cluster.run(START_MS + 2 * MINUTE_MS)
    assert pods.waiting_reason(whole)[0] == "Unschedulable"
    cluster.api.succeed(share)
    cluster.run(START_MS + 3 * MINUTE_MS)
    assert cluster.api.kubelets["n"].cards_of(whole) == [0, 1]
    cluster.expect_no_warnings()


def test_victims_keep_their_room_for_their_own_grace_periods():
    victims = [
        pod("same", 1, namespace=namespace, nodeName="n", terminationGracePeriodSeconds=grace)
        for namespace, grace in (("slow", 120), ("quick", 10))
    ]
    cluster = VirtualCluster([node("n", 2), queue("owner", guarantee=2), *victims], Settings())
    members = [cluster.api.create(each) for each in gang("g", 2, 1, queue="owner")]
    cluster.run(START_MS + 10 * MINUTE_MS, lambda: all(map(pods.node_of, members)))
    assert round((cluster.clock.now - START_MS) / 1000) == 120
    assert cluster.api.evictions == 2
