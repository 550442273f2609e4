"""Shares of a card, and the holder pods that keep such a card from whole-GPU pods."""

from scene import BOUND, EVICTED, TERMINATING, UNSCHEDULABLE
from sizes import size

from muster.objects import pods as facts
from muster.objects.amounts import requested
from muster.objects.manifests import gang, node, pod, pods, queue
from muster.objects.names import GPU, SHARE_FRACTION
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.kubelet import card_uuid


def holder_on(name):
    return lambda pod: facts.is_holder(pod) and facts.node_of(pod) == name


def test_gpu_memory_is_not_oversold(cluster):
    cluster.add(node("n1", 1, gpu_memory_mib=40960), pods("p", 25, gpu_memory="1800Mi"))
    cluster.expect(p={BOUND: 22, UNSCHEDULABLE: 3})
    cluster.expect_restart_to_change_nothing()


def test_gpu_memory_needs_a_card_that_is_known_to_be_large_enough(cluster):
    cluster.add(node("unlabelled", 1), node("small", 1, gpu_memory_mib=16384))
    cluster.add(node("large", 1, gpu_memory_mib=81920), pods("p", 3, gpu_memory="30Gi"))
    cluster.expect(p={BOUND: 2, UNSCHEDULABLE: 1})
    assert cluster.nodes_of("p") == ["large", "large"]


def test_shares_that_fit_a_limit_exactly_are_bound(cluster):
    kept = {"queue": "q", "preemptible": False}
    cluster.add(node("n1", 1), queue("q", guarantee=0.3, limit=0.3))
    cluster.add(pod("a", fraction=0.1, **kept), pod("b", fraction=0.2, **kept))
    cluster.expect(a=BOUND, b=BOUND)
    cluster.add(pod("c", fraction=0.01, **kept))
    cluster.expect_usage("q", GPU, "0.3")
    cluster.expect_restart_to_change_nothing()
    assert facts.waiting_reason(cluster.pods("c")[0])[0] in ("OverLimit", "OverGuarantee")


def test_a_burst_of_halves_puts_two_on_each_card(cluster):
    cluster.add(node("n1", 8))
    cluster.start()
    for attempt in range(size(2, 20)):
        if attempt:
            cluster.delete("half")
        cluster.add(pods(f"half-{attempt}", 17, fraction=0.5))
        cluster.expect(half={BOUND: 16, UNSCHEDULABLE: 1})
        assert cluster.cards_of("half") == {card_uuid("n1", index): 2 for index in range(8)}
    cluster.expect_restart_to_change_nothing()


def test_a_holder_is_made_read_and_removed_with_its_last_sharer(cluster):
    taint = {"key": "dedicated", "value": "gpu", "effect": "NoExecute"}
    tolerant = {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}
    cluster.configure(holders={"image": "example.com/holder:1"})
    cluster.add(node("n1", 1, taints=[taint]), pods("share", 2, fraction=0.25, **tolerant))
    cluster.expect(share=BOUND)

    (holder,) = cluster.holders()
    assert cluster.cards_of("share") == {facts.held_card(holder): 2}
    assert requested(holder) == {GPU: 1, "pods": 1}
    assert holder["spec"]["priorityClassName"] == "system-node-critical"
    assert holder["spec"]["initContainers"][0]["image"] == "example.com/holder:1"

    cluster.add(pod("whole", 1, **tolerant))
    cluster.delete("share-0")
    cluster.expect(whole=UNSCHEDULABLE)
    cluster.finish("share-1")
    cluster.expect(whole=BOUND)
    assert cluster.holders() == []


def test_a_share_of_several_cards_gets_different_cards_of_one_node(cluster):
    cluster.add(node("one", 1), node("three", 3), pods("wide", 2, fraction=0.5, cards=3))
    cluster.add(pod("wider", fraction=0.1, cards=4))
    cluster.expect(wide=BOUND, wider=UNSCHEDULABLE)
    assert cluster.cards_of("wide") == {card_uuid("three", index): 2 for index in range(3)}


def test_a_restarted_muster_believes_what_it_granted_and_not_an_edited_request(cluster, api):
    cluster.add(node("n1", 1), pod("first", fraction=0.75))
    cluster.expect(first=BOUND)
    cluster.kill()

    def ask_for(fraction):
        api.patch("Pod", "first", {"metadata": {"annotations": {SHARE_FRACTION: fraction}}})

    ask_for("0.1")
    cluster.add(pod("second", fraction=0.5))
    cluster.expect(first=BOUND, second=UNSCHEDULABLE)
    ask_for("0.75")


def test_an_enforced_share_goes_only_to_a_real_card_of_known_size(cluster):
    sliced = {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "time-slicing"}
    mig = {"nvidia.com/mig.strategy": "single"}
    cluster.configure(shares={"enforcement": "mps"})
    cluster.add(
        node("unlabelled", 1),
        node("sliced", 4, gpu_memory_mib=40960, labels=sliced),
        node("mig", 7, gpu_memory_mib=4864, model="A100-SXM4-40GB-MIG-1g.5gb", labels=mig),
        node("plain", 1, gpu_memory_mib=40960),
    )
    cluster.add(pods("p", 2, fraction=0.75))
    cluster.expect(p={BOUND: 1, UNSCHEDULABLE: 1})
    assert cluster.nodes_of("p") == ["plain"]


def test_no_member_binds_until_all_of_the_gangs_holders_are_ready(cluster, kubelet):
    kubelet.never_start(holder_on("n2"))
    cluster.add(node("n1", 1), node("n2", 1), gang("pair", 2, fraction=0.75))
    cluster.expect(pair="WaitingForCard")
    holders = {facts.node_of(each): each for each in cluster.holders()}
    assert facts.held_card(holders["n1"])

    kubelet.never_start(lambda _: False)
    cluster.api.delete("Pod", holders["n2"]["metadata"]["name"], NAMESPACE)
    cluster.expect(pair=BOUND)


def test_a_holder_that_never_starts_is_given_up_for_another_card(cluster, kubelet):
    stuck = []

    def the_first_node_tried(pod):
        if facts.is_holder(pod) and not stuck:
            stuck.append(facts.node_of(pod))
        return facts.is_holder(pod) and facts.node_of(pod) in stuck

    kubelet.never_start(the_first_node_tried)
    cluster.configure(holders={"startTimeout": "2s"})
    cluster.add(node("n1", 1), node("n2", 1), pod("share", fraction=0.5))
    cluster.expect(share=BOUND)
    assert sorted(stuck + cluster.nodes_of("share")) == ["n1", "n2"]


def test_a_lost_holders_sharers_are_evicted_before_its_card_is_free(cluster, api, kubelet):
    cluster.add(node("n1", 1), pod("quick", fraction=0.5), pod("slow", fraction=0.25))
    cluster.expect(quick=BOUND, slow=BOUND)
    kubelet.freeze("quick")
    kubelet.freeze("slow")
    api.delete("Pod", cluster.holders()[0]["metadata"]["name"], NAMESPACE)
    cluster.expect(quick=TERMINATING, slow=TERMINATING)
    assert facts.condition(cluster.pods("slow")[0], "DisruptionTarget")["status"] == "True"

    kubelet.thaw("quick")
    cluster.add(pod("whole", 1))
    cluster.expect(quick=EVICTED)
    cluster.expect_restart_to_change_nothing()
    assert cluster.nodes_of("whole") == []
    kubelet.thaw("slow")
    cluster.expect(slow=EVICTED, whole=BOUND)


def test_what_happened_to_holders_and_sharers_while_muster_was_down_is_mended(cluster, api):
    cluster.add(node("n1", 1), node("n2", 1), pod("left", fraction=0.6), pod("lost", fraction=0.6))
    cluster.expect(left=BOUND, lost=BOUND)
    cluster.kill()
    (holder,) = filter(holder_on(*cluster.nodes_of("lost")), cluster.holders())
    cluster.kubelet.finish(holder["metadata"]["name"], NAMESPACE, exit_code=1)
    cluster.delete("left")
    cluster.expect(lost=EVICTED)
    cluster.eventually(cluster.holders, [])
