"""Which nodes a pod may go on, and which of them it gets."""

from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import container, node, node_affinity, pod, pods


def test_selectors_and_required_node_affinity_choose_the_node(cluster):
    cluster.add(node("old", labels={"year": "2019", "disk": "hdd"}))
    cluster.add(node("new", labels={"year": "2024", "disk": "ssd"}), node("bare"))
    by_name = node_affinity("metadata.name", "In", "new")
    required = by_name["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    (term,) = required["nodeSelectorTerms"]
    term["matchFields"] = term.pop("matchExpressions")
    rules = {
        "selector": ({"nodeSelector": {"disk": "hdd"}}, "old"),
        "in": ({"affinity": node_affinity("disk", "In", "ssd", "nvme")}, "new"),
        "notin": ({"affinity": node_affinity("disk", "NotIn", "ssd", "hdd")}, "bare"),
        "absent": ({"affinity": node_affinity("disk", "DoesNotExist")}, "bare"),
        "greater": ({"affinity": node_affinity("year", "Gt", "2020")}, "new"),
        "less": ({"affinity": node_affinity("year", "Lt", "2020")}, "old"),
        "field": ({"affinity": by_name}, "new"),
    }
    cluster.add([pod(name, **rule) for name, (rule, _) in rules.items()])
    cluster.add(pod("nowhere", nodeSelector={"disk": "tape"}))
    cluster.expect(dict.fromkeys(rules, BOUND), nowhere=UNSCHEDULABLE)
    for name, (_, wanted) in rules.items():
        assert (name, cluster.nodes_of(name)) == (name, [wanted])

    cluster.api.patch("Node", "bare", {"metadata": {"labels": {"disk": "tape"}}})
    cluster.expect(nowhere=BOUND)


def test_taints_and_cordons_keep_pods_off_until_tolerated_or_lifted(cluster, api):
    def on(name):
        return {"nodeSelector": {"kubernetes.io/hostname": name}}

    def tainted(name, effect):
        return node(name, taints=[{"key": "team", "value": "a", "effect": effect}])

    cluster.add(tainted("hard", "NoSchedule"), tainted("harder", "NoExecute"))
    cluster.add(tainted("soft", "PreferNoSchedule"), node("cordoned", unschedulable=True))
    cluster.add([pod(name, **on(name)) for name in ("hard", "harder", "soft", "cordoned")])
    cluster.add(pod("tolerant", tolerations=[{"key": "team", "value": "a"}], **on("hard")))
    cluster.add(pod("mistaken", tolerations=[{"key": "team", "value": "b"}], **on("hard")))
    barred = ("hard", "harder", "cordoned", "mistaken")
    cluster.expect(dict.fromkeys(barred, UNSCHEDULABLE), soft=BOUND, tolerant=BOUND)

    cluster.cordon("cordoned", False)
    api.patch("Node", "hard", {"spec": {"taints": None}})
    cluster.expect(cordoned=BOUND, hard=BOUND, mistaken=BOUND, harder=UNSCHEDULABLE)


def test_a_host_port_is_given_once_on_each_node(cluster):
    def port(protocol):
        ports = [{"containerPort": 80, "hostPort": 8080, "protocol": protocol}]
        return {"containers": [container(ports=ports)]}

    cluster.add(node("n1"), node("n2"), pods("tcp", 3, **port("TCP")), pod("udp", **port("UDP")))
    cluster.expect(tcp={BOUND: 2, UNSCHEDULABLE: 1}, udp=BOUND)
    assert cluster.nodes_of("tcp") == ["n1", "n2"]


def test_a_gated_pod_takes_no_room_and_holds_back_its_gang(cluster, api):
    member = {"group": "pair", "min_member": 2}
    cluster.add(node("n1", 4), pod("gated", 2, schedulingGates=[{"name": "a.io/wait"}], **member))
    cluster.add(pod("mate", 2, **member), pod("other", 4))
    cluster.expect(gated="SchedulingGated", mate="WaitingForMembers", other=BOUND)
    cluster.finish("other")
    api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    cluster.expect(gated=BOUND, mate=BOUND)


def test_pack_fills_one_node(cluster):
    cluster.add([node(f"n{index}", 8) for index in range(4)], pods("p", 4, 2))
    cluster.expect(p=BOUND)
    assert len(set(cluster.nodes_of("p"))) == 1


def test_spread_takes_the_emptiest_node(cluster):
    cluster.configure(placement={"strategy": "spread"})
    cluster.add([node(f"n{index}", 8) for index in range(4)], pods("p", 4, 2))
    cluster.expect(p=BOUND)
    assert cluster.nodes_of("p") == ["n0", "n1", "n2", "n3"]
