"""The API server may refuse a Binding, as an admission policy makes it do here."""

from scene import BOUND, EVICTED

from muster.objects.manifests import gang, node, pod

WORDS = "the change freeze forbids it"


def test_a_refused_pod_quotes_the_server_frees_its_room_and_binds_when_allowed(cluster):
    cluster.add(node("n1", 4), pod("refused", 4))
    with cluster.refusing_binds("refused", WORDS):
        cluster.expect(refused="BindRefused")
        assert WORDS in cluster.message("refused")
        cluster.add(pod("other", 4))
        cluster.expect(other=BOUND)
    cluster.finish("other")
    cluster.expect(refused=BOUND)


def test_a_gang_left_partial_is_completed_when_the_refusal_ends(cluster):
    cluster.add(node("n1", 4), gang("trio", 3, 1))
    with cluster.refusing_binds("trio-2", WORDS):
        cluster.expect(trio={BOUND: 2, "BindRefused": 1})
    cluster.expect(trio=BOUND)


def test_a_gang_that_stays_partial_is_released_whole(cluster):
    cluster.configure(gangs={"brokenTimeout": "2s"})
    cluster.add(node("n1", 4), gang("trio", 3, 1))
    with cluster.refusing_binds("trio-2", WORDS):
        cluster.expect({"trio-0": EVICTED, "trio-1": EVICTED})
        cluster.add(pod("other", 4))
        cluster.expect(other=BOUND)
