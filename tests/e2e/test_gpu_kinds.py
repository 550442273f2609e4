"""Not every `nvidia.com/gpu` is alike: there are models, MIG slices and replicas of one card."""

from scene import BOUND, EVICTED

from muster.objects.amounts import amounts
from muster.objects.manifests import gang, node, pod, pods, queue
from muster.objects.names import GPU, GPU_MODEL


def test_flavors_are_tried_in_order_and_each_has_its_own_limit_and_guarantee(cluster, api):
    models = {"a100": "A100", "h100": "H100"}
    cluster.configure(
        flavors={name: {"nodeSelector": {GPU_MODEL: m}} for name, m in models.items()}
    )
    cluster.add([node(name, 4, model=model) for name, model in models.items()])
    cluster.add(queue("a", flavorOrder=["h100"], flavors={"h100": {"limit": {GPU: 2}}}))
    cluster.add(queue("b", flavors={"h100": {"guarantee": {GPU: 4}}}), pod("first", 1, queue="a"))
    cluster.expect(first=BOUND)
    cluster.add(gang("pair", 2, 1, queue="a"))
    cluster.expect(pair=BOUND)
    assert cluster.nodes_of("first") + cluster.nodes_of("pair") == ["h100", "a100", "a100"]

    def allocated():
        flavors = api.get("Queue", "a").get("status", {}).get("flavors", {})
        return {name: amounts(each.get("allocated")).get(GPU) for name, each in flavors.items()}

    cluster.eventually(allocated, {"a100": 2, "h100": 1})
    cluster.add(pod("owed", 4, queue="b"))
    cluster.expect(owed=BOUND, first=EVICTED, pair=BOUND)


def test_mig_slices_and_replicas_are_charged_as_parts_of_a_card(cluster):
    mixed, renamed = "nvidia.com/mig-3g.20gb", f"{GPU}.shared"
    replicas = {f"{GPU}.replicas": "4", f"{GPU}.sharing-strategy": "time-slicing"}
    cluster.add(node("single", 7, model="A100-SXM4-40GB-MIG-1g.5gb"))
    cluster.add(node("mixed", resources={mixed: 2}))
    cluster.add(node("sliced", 8, model="T4-SHARED", labels=replicas))
    cluster.add(node("renamed", resources={renamed: 8}, model="T4", labels=replicas))
    cluster.add(queue("mig", limit=1), queue("turns", limit=1))

    def on(name):
        return {"nodeSelector": {"kubernetes.io/hostname": name}}

    cluster.add(pod("large", resources={mixed: 1}, queue="mig"))
    cluster.add(pod("half", resources={renamed: 2}, queue="turns"))
    cluster.expect(large=BOUND, half=BOUND)
    cluster.add(pods("seventh", 5, 1, queue="mig", **on("single")))
    cluster.add(pods("quarter", 3, 1, queue="turns", **on("sliced")))
    cluster.expect(seventh={BOUND: 4, "OverLimit": 1}, quarter={BOUND: 2, "OverLimit": 1})
    cluster.expect_usage("turns", GPU, 1)
