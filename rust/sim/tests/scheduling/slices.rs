//! MIG slices and time-sliced replicas are charged as their part of a card.

use muster_kube::Kind;

use crate::scene::*;

fn labelled(name: &str, gpus: u64, labels: Value) -> Node {
    node(name, gpus).with(json!({"metadata": {"labels": labels}}))
}

fn single(name: &str) -> Node {
    labelled(name, 14, json!({"nvidia.com/gpu.product": "A100-SXM4-40GB-MIG-1g.5gb"}))
}

fn selling(node: Node, resource: &str, count: u64) -> Node {
    node.with(json!({"status": {"allocatable": {resource: count.to_string()}}}))
}

fn asking(name: &str, resource: &str) -> Pod {
    pod(name, 0)
        .with(json!({"spec": {"containers": [{"resources": {"requests": {resource: "1"}}}]}}))
}

#[test]
fn each_way_to_cut_a_card_fills_a_limit_of_one_card_exactly() {
    let product = |name: &str| labelled("n", 0, json!({"nvidia.com/gpu.product": name}));
    let replicas = |gpus| {
        labelled("n", gpus, json!({"nvidia.com/gpu.replicas": "3", "nvidia.com/gpu.count": "2"}))
    };
    let cases = [
        (single("n"), GPU, 7),
        (
            single("n").with(json!({"metadata": {"labels": {"nvidia.com/gpu.replicas": "2"}}})),
            GPU,
            14,
        ),
        (replicas(6), GPU, 3),
        (replicas(0), "nvidia.com/gpu.shared", 3),
        (labelled("n", 0, json!({"nvidia.com/gpu.count": "4"})), "nvidia.com/gpu.shared", 5),
        (product("NVIDIA-H100-80GB-HBM3"), "nvidia.com/mig-1g.10gb", 7),
        (product("NVIDIA-H100-80GB-HBM3"), "nvidia.com/mig-3g.40gb", 2),
        (product("NVIDIA-A30"), "nvidia.com/mig-1g.6gb", 4),
    ];
    for (node, resource, fit) in cases {
        let mut sim = cluster([selling(node, resource, 20)])
            .queues([queue("q").with(json!({"limit": {GPU: 1}}))]);
        sim.play(asking("p", resource).queue("q").times(15));
        assert_eq!(sim.running("p").len(), fit, "{resource}");
    }
}

#[test]
fn the_cluster_has_its_cards_and_not_their_slices() {
    let mixed = selling(
        selling(node("mixed", 1), "nvidia.com/mig-3g.20gb", 1),
        "nvidia.com/mig-4g.20gb",
        1,
    );
    let mut sim = cluster([single("single"), mixed])
        .queues([queue("q").with(json!({"guarantee": {GPU: 4}}))]);
    sim.play([asking("p", "nvidia.com/mig-3g.20gb").queue("q")]);
    assert_eq!(sim.metric("muster_capacity", GPU), 4.0);
    let status = sim.status(Kind::Queue, "q");
    assert_eq!(
        [&status["allocated"][GPU], &status["allocated"]["nvidia.com/mig-3g.20gb"]],
        ["429m", "1"]
    );
    assert_eq!(status["conditions"][1]["reason"], "Consistent");
}

#[test]
fn a_pod_that_a_whole_card_would_put_over_its_limit_takes_a_slice() {
    let mut sim = cluster([node("whole", 1), single("cut")])
        .queues([queue("q").with(json!({"limit": {GPU: 0.5}}))]);
    sim.play(pod("p", 1).queue("q").times(4));
    assert_eq!(sim.seats("p", HOST), "cutcutcut");
}

#[test]
fn a_guarantee_of_slices_evicts_from_no_whole_card() {
    let small = queue("small").with(json!({"guarantee": {GPU: 0.5}, "priority": -1}));
    let mut sim = cluster([node("whole", 1), single("cut")]).queues([small]);
    sim.play([pod("other", 1).on("whole"), pod("system", 14).foreign_on("cut")]);
    sim.play([pod("p", 1).queue("small")]);
    assert_eq!((sim.running("p"), sim.victims()), (vec![], vec![]));
}

#[test]
fn a_gang_is_not_put_partly_on_slices() {
    let mut sim = cluster([node("whole", 4), single("cut")]);
    sim.play([pod("system", 12).foreign_on("cut")]);
    sim.play(member("g", 2, 3).times(3));
    sim.assert_waits("g-0", "Unschedulable", "no one kind of node");
}

#[test]
fn a_share_is_of_a_whole_card_or_none() {
    let mut sim =
        cluster([single("cut"), labelled("timed", 8, json!({"nvidia.com/gpu.replicas": "4"}))]);
    sim.play([pod("p", 0).fraction(500)]);
    sim.assert_waits("p", "Unschedulable", "cut by MIG or time-slicing");
    sim.add_node(node("whole", 1));
    sim.settle();
    assert_eq!(sim.node_of("p"), Some("whole"));
}
