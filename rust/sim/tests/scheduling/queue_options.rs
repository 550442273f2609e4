//! Draining, lending, strict order, sharing within a queue, and settings that contradict each other.

use muster_kube::Kind;

use crate::scene::*;

#[test]
fn draining_evicts_each_gang_below_the_queue_whole_and_starts_nothing() {
    let mut sim = cluster([node("n", 8)]).queues([queue("top"), queue("a").under("top")]);
    sim.play(
        pod("g", 1)
            .gang("g", 2)
            .queue("a")
            .recreated()
            .times(3)
            .into_iter()
            .chain([pod("outside", 1)]),
    );
    sim.add_queue(queue("top").drain());
    sim.settle();
    assert_eq!(sim.metric("muster_evictions_total", "drain"), 3.0);
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.causes()), (vec!["outside"], vec!["Drain"]));
    sim.assert_waits("g-0r", "QueueClosed", "Drain");
}

#[test]
fn draining_leaves_work_that_is_never_a_victim_until_that_changes() {
    let open = queue("default").guarantee(4.0).min_runtime(5 * MINUTE);
    let mut sim = cluster([node("n", 4)]).queues([open.clone()]);
    sim.add_budget(budget("web", 1));
    sim.launch([pod("kept", 1).protected(), pod("web", 1).budget("web"), pod("young", 1)]);
    sim.add_queue(open.drain());
    sim.run_for(4 * MINUTE);
    assert_eq!(sim.victims(), NONE);
    sim.settle_and_restart();
    assert_eq!(sim.victims(), ["young"]);
    sim.add_budget(budget("web", 0));
    sim.settle();
    assert_eq!(sim.running(""), ["kept"]);
    sim.change_pod("kept", |pod| Pod { protected: false, ..pod });
    sim.settle();
    assert_eq!(sim.running(""), NONE);
}

#[test]
fn a_queue_that_is_held_evicts_nothing_and_claims_nothing() {
    let mut sim = cluster([node("n", 2)]).queues([queue("a"), queue("b").guarantee(2.0)]);
    sim.play([pod("a", 1).queue("a"), pod("low", 1).queue("b")]);
    sim.add_queue(queue("b").guarantee(2.0).with(json!({"state": "Hold"})));
    sim.play([pod("high", 1).queue("b").priority(10)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn what_is_not_lent_is_kept_free_for_its_queue() {
    let mut sim = cluster(nodes(2, 4)).queues([queue("a").guarantee(5.0).lends(2.0), queue("b")]);
    sim.play(pod("b", 1).queue("b").times(8));
    assert_eq!(sim.running("b").len(), 5);
    sim.assert_waits("b-7", "OverLimit", "does not lend");
    sim.play(pod("a", 1).queue("a").times(3));
    assert_eq!((sim.running("a").len(), sim.victims()), (3, vec![]));
}

#[test]
fn what_is_not_lent_is_also_kept_of_the_limits_above() {
    let tree = [
        queue("top").limit(4.0),
        queue("a").under("top").guarantee(3.0).lends(0.0),
        queue("b").under("top"),
    ];
    let mut sim = cluster([node("n", 16)]).queues(tree);
    sim.play(pod("b", 1).queue("b").times(4));
    assert_eq!(sim.running(""), ["b-0"]);
    sim.assert_waits("b-1", "OverLimit", "does not lend");
}

#[test]
fn a_resource_that_the_lending_limit_does_not_name_is_lent_freely() {
    let lender = queue("a")
        .guarantee(4.0)
        .with(json!({"guarantee": {"cpu": 8}, "lendingLimit": {"cpu": 6}}));
    let mut sim = cluster([node("n", 4).host(8, 8)]).queues([lender]);
    sim.play([pod("gpus", 4).host(6, 0), pod("more", 0).host(1, 0)]);
    assert_eq!(sim.running(""), ["gpus"]);
}

#[test]
fn a_borrower_starts_when_the_lending_limit_is_raised() {
    let mut sim = cluster([node("n", 4)]).queues([queue("a").guarantee(4.0).lends(0.0)]);
    sim.play([pod("p", 2)]);
    assert_eq!(sim.running(""), NONE);
    sim.add_queue(queue("a").guarantee(4.0).lends(2.0));
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["p"]);
}

fn strict_tree() -> Sim {
    cluster([node("n", 4)]).queues([
        queue("top").with(json!({"order": "StrictFIFO"})),
        queue("default").under("top"),
        queue("other").under("top"),
    ])
}

#[test]
fn in_a_strict_leaf_nothing_passes_blocked_work() {
    let mut sim = strict_tree();
    for pod in [pod("old", 2), pod("blocked", 4), pod("behind", 1)] {
        sim.launch([pod]);
    }
    sim.assert_waits("behind", "WaitingInLine", "");
    sim.launch([pod("elsewhere", 1).queue("other"), pod("urgent", 1).priority(1)]);
    assert_eq!(sim.running(""), ["elsewhere", "old", "urgent"]);
    sim.delete("urgent");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("behind"), None);
    sim.delete("blocked");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("behind"), Some("n"));
}

#[test]
fn work_that_can_never_fit_or_is_barred_blocks_no_one_in_a_strict_leaf() {
    let mut sim = strict_tree();
    sim.launch([
        pod("huge", 8),
        pod("short", 1).gang("g", 2),
        pod("nowhere", 1).select("pool", "none"),
    ]);
    sim.play([pod("behind", 1)]);
    assert_eq!(sim.running(""), ["behind"]);
}

#[test]
fn work_that_can_never_fit_says_so_behind_blocked_work_too() {
    let mut sim = strict_tree();
    sim.launch([pod("old", 2), pod("huge", 8)]);
    sim.play([pod("blocked", 4).priority(1).never_preempts()]);
    sim.assert_waits("huge", "Unschedulable", "can never start");
}

#[test]
fn a_leaf_may_turn_strict_order_off_again() {
    let mut sim = strict_tree();
    sim.add_queue(queue("default").under("top").with(json!({"order": "FirstFit"})));
    for pod in [pod("old", 2), pod("blocked", 4), pod("behind", 1)] {
        sim.launch([pod]);
    }
    assert_eq!(sim.running(""), ["behind", "old"]);
}

#[test]
fn a_sweep_does_not_bury_a_teammate() {
    type Dress = fn(Pod, &str) -> Pod;
    let cases: [(&str, Dress, usize); 5] = [
        ("None", Pod::user, 0),
        ("Users", Pod::user, 2),
        ("Users", Pod::namespace, 2),
        ("Namespaces", Pod::namespace, 2),
        ("Namespaces", Pod::user, 0),
    ];
    for (between, dress, expected) in cases {
        let mut sim = cluster([node("n", 4)]).queues([
            queue("top").with(json!({"shareBetween": between})),
            queue("default").under("top"),
        ]);
        sim.launch(dress(pod("sweep", 1), "ann").times(10));
        sim.launch(dress(pod("mate", 1), "bo").times(4));
        (0..3).for_each(|index| sim.finish(&format!("sweep-{index}"), Phase::Succeeded));
        sim.settle_and_restart();
        assert_eq!((sim.running("mate").len(), sim.victims()), (expected, vec![]), "{between}");
    }
}

#[test]
fn priority_comes_before_sharing_between_users() {
    let mut sim =
        cluster([node("n", 2)]).queues([queue("default").with(json!({"shareBetween": "Users"}))]);
    sim.play(
        pod("ann", 1).user("ann").priority(1).times(2).into_iter().chain([pod("bo", 1).user("bo")]),
    );
    assert_eq!(sim.running(""), ["ann-0", "ann-1"]);
}

#[test]
fn settings_that_contradict_are_named_and_the_queue_works_on_with_no_loop() {
    let both = |guarantee| {
        vec![
            queue("q").guarantee(guarantee),
            queue("a").under("q").guarantee(6.0),
            queue("b").under("q").guarantee(6.0),
        ]
    };
    let with_leaves = |top: Queue| vec![top, queue("a").under("q"), queue("b").under("q")];
    let cases = [
        (with_leaves(queue("q").guarantee(6.0).limit(4.0)), "LimitBelowGuarantee"),
        (both(8.0), "ChildrenOverGuarantee"),
        (both(12.0), "GuaranteesOverCluster"),
        (with_leaves(queue("q").guarantee(2.0).lends(4.0)), "LendingOverGuarantee"),
        (
            with_leaves(queue("q").default_runtime(2 * HOUR).max_runtime(HOUR)),
            "DefaultOverMaxRuntime",
        ),
        (with_leaves(queue("q").guarantee(8.0)), "Consistent"),
    ];
    for (tree, reason) in cases {
        let mut sim = cluster([node("n", 8)]).queues(tree);
        for leaf in ["a", "b"] {
            sim.launch(pod(leaf, 2).queue(leaf).recreated().times(4));
        }
        let conditions = &sim.status(Kind::Queue, "q")["conditions"];
        assert_eq!(
            (&conditions[0]["type"], &conditions[0]["status"]),
            (&json!("Ready"), &json!("True"))
        );
        assert_eq!(
            (&conditions[1]["type"], &conditions[1]["reason"]),
            (&json!("Consistent"), &json!(reason))
        );
        assert_eq!(conditions[1]["status"] == "True", reason == "Consistent");
        sim.run_for(30 * MINUTE);
        assert!(
            !sim.running("b").is_empty() && sim.evicted.len() <= 2,
            "{reason}: {:?}",
            sim.evicted
        );
        sim.settle_and_restart();
    }
}

#[test]
fn guarantees_are_consistent_again_when_the_cluster_grows() {
    let mut sim = cluster([node("n0", 4)]).queues([queue("a").guarantee(6.0), queue("unowed")]);
    let reasons = |sim: &Sim| {
        ["a", "unowed"].map(|name| sim.status(Kind::Queue, name)["conditions"][1]["reason"].clone())
    };
    sim.settle_and_restart();
    assert_eq!(reasons(&sim), ["GuaranteesOverCluster", "Consistent"]);
    sim.add_node(node("n1", 4));
    sim.settle_and_restart();
    assert_eq!(reasons(&sim), ["Consistent", "Consistent"]);
}

#[test]
fn an_unreadable_option_makes_the_queue_invalid_and_stops_no_running_work() {
    let cases = [
        ("minRuntime", json!("-5m")),
        ("defaultRuntime", json!("0")),
        ("maxRuntime", json!("0s")),
        ("maxRuntime", json!("-1h")),
        ("lendingLimit", json!({GPU: "-1"})),
    ];
    for (field, value) in cases {
        let mut sim = cluster([node("n", 2)]).queues([queue("q")]);
        sim.play([pod("old", 1).queue("q").recreated()]);
        sim.add_queue(queue("q").with(json!({field: value})));
        sim.play([pod("new", 2).queue("q").priority(10)]);
        sim.assert_waits("new", "QueueInvalid", field);
        assert_eq!(sim.running(""), ["old"]);
    }
}
