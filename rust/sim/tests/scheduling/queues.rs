use muster_kube::Kind;

use crate::scene::*;

/// How many GPUs each leaf gets of `gpus`, when each asks for all of them. Its status must agree.
fn divide<const N: usize>(gpus: u64, queues: &[Queue], leaves: [&str; N]) -> [usize; N] {
    let mut sim = cluster([node("n", gpus)]);
    queues.iter().for_each(|queue| sim.add_queue(queue.clone()));
    sim.play(
        leaves.iter().flat_map(|leaf| pod(leaf, 1).host(2, 8).queue(leaf).times(gpus as usize)),
    );
    leaves.map(|leaf| {
        let got = sim.running(leaf).len();
        assert_eq!(sim.status(Kind::Queue, leaf)["fairShare"][GPU], got.to_string(), "{leaf}");
        got
    })
}

fn weighted(name: &str, weight: f64) -> Queue {
    queue(name).with(json!({"weight": weight}))
}

#[test]
fn the_surplus_goes_by_weight() {
    assert_eq!(divide(8, &[queue("a"), queue("b")], ["a", "b"]), [4, 4]);
    assert_eq!(divide(8, &[weighted("a", 1.5), weighted("b", 0.5)], ["a", "b"]), [6, 2]);
    assert_eq!(divide(8, &[weighted("a", 0.0), queue("b").limit(6.0)], ["a", "b"]), [2, 6]);
}

#[test]
fn guarantees_come_first_and_do_not_count_against_the_surplus() {
    assert_eq!(divide(16, &[queue("a").guarantee(8.0), queue("b")], ["a", "b"]), [12, 4]);
}

#[test]
fn guarantees_above_the_cluster_are_cut_in_proportion() {
    assert_eq!(
        divide(8, &[queue("a").guarantee(12.0), queue("b").guarantee(4.0)], ["a", "b"]),
        [6, 2]
    );
}

#[test]
fn a_higher_sibling_gets_the_surplus_but_not_anothers_guarantee() {
    assert_eq!(
        divide(
            8,
            &[queue("a").guarantee(3.0), queue("b").with(json!({"priority": 1}))],
            ["a", "b"]
        ),
        [3, 5]
    );
}

#[test]
fn shares_are_divided_level_by_level() {
    let tree = [
        queue("r"),
        queue("x").under("r"),
        queue("mid").under("r"),
        queue("y").under("mid"),
        queue("z").under("mid"),
        queue("s"),
    ];
    assert_eq!(divide(16, &tree, ["x", "y", "z", "s"]), [4, 2, 2, 8]);
}

#[test]
fn a_parent_without_a_guarantee_is_owed_its_childrens() {
    let tree =
        [queue("r"), queue("x").under("r").guarantee(6.0), queue("s").with(json!({"priority": 1}))];
    assert_eq!(divide(8, &tree, ["x", "s"]), [6, 2]);
}

#[test]
fn a_parents_limit_binds_its_children_together() {
    assert_eq!(
        divide(
            8,
            &[queue("r").limit(4.0), queue("x").under("r"), queue("y").under("r")],
            ["x", "y"]
        ),
        [2, 2]
    );
}

#[test]
fn each_queue_is_judged_by_its_dominant_resource() {
    let mut sim = cluster([node("n", 0).host(9, 18)]);
    ["a", "b"].into_iter().for_each(|name| sim.add_queue(queue(name)));
    sim.play(
        [pod("a", 0).host(1, 4).queue("a").times(9), pod("b", 0).host(3, 1).queue("b").times(9)]
            .concat(),
    );
    assert_eq!((sim.running("a").len(), sim.running("b").len()), (3, 2));
    assert_eq!(
        ["a", "b"].map(|name| sim.status(Kind::Queue, name)["fairShare"]["cpu"].clone()),
        ["3", "6"]
    );
}

#[test]
fn freed_room_goes_to_the_queue_with_the_lowest_share_whatever_its_pods_priority() {
    let mut sim = cluster([node("n", 4)]);
    ["a", "b"].into_iter().for_each(|name| sim.add_queue(queue(name)));
    sim.play(pod("a", 1).queue("a").priority(1000).times(8));
    sim.submit(pod("b", 1).queue("b").never_preempts().times(4));
    (0..3).for_each(|index| sim.finish(&format!("a-{index}"), Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!((sim.running("a").len(), sim.running("b").len()), (2, 2));
}

#[test]
fn within_a_queue_work_goes_by_priority_then_age() {
    let mut sim = cluster([]);
    for (name, priority) in [("d", 0), ("c", 0), ("b", 5), ("a", 5)] {
        sim.submit([pod(name, 1).priority(priority)]);
        sim.run_for(2 * SECOND);
    }
    for (index, expected) in ["b", "a", "d", "c"].into_iter().enumerate() {
        sim.settle_and_restart();
        sim.add_node(node(&format!("n{index}"), 1));
        sim.settle();
        assert_eq!(sim.node_of(expected), Some(format!("n{index}").as_str()));
    }
}

#[test]
fn protected_work_stays_within_the_guarantee_whatever_its_priority() {
    let mut sim = cluster([node("n", 8)]);
    sim.add_queue(queue("a").guarantee(2.0));
    sim.submit(pod("kept", 1).queue("a").priority(1000).protected().times(3));
    sim.play([
        pod("loose", 4).queue("a"),
        pod("cpu", 0).host(1, 1).queue("a").protected(),
        pod("unowed", 1).protected(),
    ]);
    assert_eq!(sim.running(""), ["kept-0", "kept-1", "loose"]);
    sim.assert_waits("kept-2", "OverGuarantee", "guarantee of 2 nvidia.com/gpu");
    sim.assert_waits("cpu", "OverGuarantee", "guaranteed nothing");
    sim.assert_waits("unowed", "OverGuarantee", "queue default");
}

#[test]
fn an_impossible_job_holds_no_quota_and_says_so_even_when_its_queue_is_full() {
    let mut sim = cluster(nodes(2, 4));
    sim.add_queue(queue("default").limit(8.0));
    sim.play([pod("a-huge", 8), pod("b", 4), pod("c", 4)]);
    assert_eq!(sim.running(""), ["b", "c"]);
    sim.assert_waits("a-huge", "Unschedulable", "no node is large enough");
}

#[test]
fn work_over_its_limit_never_asks_for_nodes() {
    let mut sim = cluster([node("n", 2), node("cpu", 0)]);
    sim.add_queue(queue("default").limit(2.0));
    sim.play([pod("a", 2), pod("b", 1), pod("c", 9), pod("d", 1).select("pool", "scaled-to-zero")]);
    sim.assert_waits("b", "OverLimit", "2 in use");
    sim.assert_waits("c", "OverLimit", "can never start");
    sim.assert_waits("d", "OverLimit", "");
    sim.add_queue(queue("default"));
    sim.settle_and_restart();
    sim.assert_waits("b", "Unschedulable", "");
}

#[test]
fn the_namespace_names_the_queue_unless_the_pod_does() {
    let mut sim = cluster([node("n", 8)]);
    ["a", "b"].into_iter().for_each(|name| sim.add_queue(queue(name)));
    sim.play([pod("before", 4)]);
    sim.apply(
        Kind::Namespace,
        json!({"metadata": {"name": "team", "labels": {"muster.sh/queue": "a"}}}),
    );
    sim.run_for(SECOND);
    sim.play([pod("plain", 1), pod("own", 2).queue("b")]);
    assert_eq!(
        ["a", "b"].map(|name| sim.status(Kind::Queue, name)["allocated"][GPU].clone()),
        ["1", "2"]
    );
}

#[test]
fn a_parent_can_hold_its_children_and_keep_namespaces_out() {
    let mut sim = cluster([node("n", 8)]);
    sim.add_queue(queue("leaf").under("top"));
    sim.add_queue(queue("top").with(json!({"namespaces": ["other"]})));
    sim.play([pod("p", 1).queue("leaf")]);
    sim.assert_waits("p", "QueueForbidden", "namespace team");
    sim.add_queue(queue("top").with(json!({"namespaces": ["team"], "state": "Hold"})));
    sim.settle_and_restart();
    sim.assert_waits("p", "QueueClosed", "queue top");
    sim.add_queue(queue("top"));
    sim.settle();
    assert_eq!(sim.running(""), ["p"]);
}

#[test]
fn a_tree_may_be_deep() {
    let mut sim = cluster([node("n", 8)]);
    sim.add_queue(queue("q0").limit(3.0));
    (1..16).for_each(|depth| {
        sim.add_queue(queue(&format!("q{depth}")).under(&format!("q{}", depth - 1)))
    });
    sim.play(pod("p", 1).queue("q15").times(4));
    sim.assert_waits("p-3", "OverLimit", "queue q0");
}

#[test]
fn a_running_pod_counts_in_the_queue_that_it_was_bound_in() {
    let escapes: [fn(&mut Sim); 2] = [
        |sim| sim.remove(Kind::PodGroup, "g"),
        |sim| sim.add_group("g", json!({"queue": "missing"})),
    ];
    for escape in escapes {
        let mut sim = cluster([node("n", 8)]);
        sim.add_queue(queue("a").limit(4.0));
        sim.add_group("g", json!({"queue": "a"}));
        sim.play([pod("first", 4).group("g").label("note", "the checker cannot follow this")]);
        escape(&mut sim);
        sim.play([pod("second", 4).queue("a")]);
        sim.assert_waits("second", "OverLimit", "4 in use");
    }
}

#[test]
fn a_pod_that_muster_did_not_bind_counts_only_in_a_queue_that_admits_its_namespace() {
    let theirs = |namespace| {
        queue("theirs").guarantee(4.0).limit(4.0).with(json!({"namespaces": [namespace]}))
    };
    let allocated = |sim: &Sim| sim.status(Kind::Queue, "theirs")["allocated"][GPU].clone();
    let intruder = pod("intruder", 4).on("n").label("muster.sh/queue", "theirs");
    let mut sim = cluster([node("n", 4)]).queues([theirs("team")]);
    sim.play([intruder.label("muster.sh/preemptible", "false")]);
    assert_eq!(allocated(&sim), "4");

    sim.add_queue(theirs("other"));
    sim.settle_and_restart();
    assert_eq!(allocated(&sim), "0");
    sim.play([pod("own", 4).namespace("other").queue("theirs")]);
    assert_eq!(sim.running(""), ["own"]);
}
