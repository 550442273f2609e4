//! A queue narrows whom its work may evict, which flavors it may use, and who may submit.

use muster_kube::Kind;
use muster_sim::run_contest_with_policies;

use crate::properties::{assert_all_pass, seeds};
use crate::scene::*;

/// Of one-GPU pods of the priorities 4, 5 and 6, which fill the cluster from a queue: those that go for three
/// pods of priority 5 in the queue `q`.
fn victims(queues: impl IntoIterator<Item = Queue>, holder: &str) -> Vec<String> {
    let mut sim = cluster([node("n", 3)]).queues(queues);
    sim.play([4, 5, 6].map(|it| pod(&format!("p{it}"), 1).queue(holder).priority(it).recreated()));
    sim.play(pod("new", 1).queue("q").priority(5).times(3));
    sim.victims().into_iter().map(String::from).collect()
}

#[test]
fn each_policy_narrows_its_own_kind_of_eviction_and_no_other() {
    // With this weight, its fair share is all but the whole cluster.
    let borrower = || queue("q").with(json!({"weight": 100_000}));
    let all = ["p4", "p5", "p6"];
    let kinds = [
        ("withinQueue", queue("q"), "q", 1),
        ("reclaim", queue("q").guarantee(3.0), "default", 3),
        ("whileBorrowing", borrower(), "default", 3),
    ];
    for (field, queue, holder, most) in kinds {
        for (value, count) in [("Any", most), ("LowerPriority", 1), ("Never", 0)] {
            let mut policy =
                json!({"withinQueue": "Never", "reclaim": "Never", "whileBorrowing": "Never"});
            policy[field] = value.into();
            let victims = victims([queue.clone().preempts(policy)], holder);
            assert_eq!(victims, all[..count], "{field}: {value}");
        }
    }
    let capped = json!({"whileBorrowingUpTo": 5});
    assert_eq!(victims([borrower().preempts(capped.clone())], "default"), all[..2]);
    assert_eq!(victims([queue("q").guarantee(3.0).preempts(capped)], "default"), all);
}

#[test]
fn work_is_told_that_its_queues_policy_keeps_it_from_its_guarantee() {
    let meek = queue("q").guarantee(1.0).preempts(json!({"reclaim": "Never"}));
    let mut sim = cluster([node("n", 1)]).queues([meek]);
    sim.play([pod("borrower", 1)]);
    sim.play([pod("owed", 1).queue("q")]);
    sim.assert_waits(
        "owed",
        "Unschedulable",
        "its queue's preemption policy kept it from evicting",
    );
}

#[test]
fn a_policy_is_inherited_field_by_field_and_does_not_protect_its_own_queue() {
    let top = || queue("top").preempts(json!({"withinQueue": "Never", "reclaim": "Never"}));
    let leaf = || queue("q").under("top").guarantee(3.0).preempts(json!({"reclaim": "Any"}));
    assert_eq!(victims([top(), leaf()], "q"), NONE);
    assert_eq!(victims([top(), leaf()], "default").len(), 3);
    assert_eq!(victims([top(), queue("q").guarantee(3.0)], "top").len(), 3);
}

#[test]
fn work_that_may_not_evict_moves_nothing_either_until_the_policy_changes() {
    let mut sim =
        cluster(nodes(2, 8)).queues([queue("default").preempts(json!({"withinQueue": "Never"}))]);
    sim.play(["n0", "n1"].map(|on| pod(on, 4).on(on).owned_by("ReplicaSet", "set")));
    sim.play([pod("large", 8)]);
    assert_eq!(sim.victims(), NONE);
    sim.add_queue(queue("default"));
    sim.settle_and_restart();
    assert_eq!((sim.running("large"), sim.causes()), (vec!["large"], vec!["Moved"]));
}

#[test]
fn a_queue_that_may_not_evict_takes_no_turn() {
    let meek = queue("b").preempts(json!({"whileBorrowing": "Never"}));
    let mut sim = cluster([node("n", 4)]).queues([queue("a"), meek]);
    sim.configure(json!({"fairShare": {"strength": 1, "halfLife": "2h"}}));
    ["a", "b"].into_iter().for_each(|name| sim.launch([pod(name, 4).queue(name).recreated()]));
    sim.run_for(6 * HOUR);
    assert_eq!((sim.running(""), sim.victims()), (vec!["a"], vec![]));
}

#[test]
fn contests_under_policies_come_to_rest_with_no_forbidden_victim() {
    assert_all_pass(seeds(40), run_contest_with_policies);
    assert!((0..10).any(|seed| !run_contest_with_policies(seed).evicted.is_empty()));
}

/// With the flavors `a` and `h`, and nodes of one GPU that are of the flavor that their letter is.
fn pools(nodes: &[&str], more_of_h: Value) -> Sim {
    let mut sim = cluster(nodes.iter().map(|name| node(name, 1).label("model", &name[..1])));
    let mut flavors =
        json!({"a": {"nodeSelector": {"model": "a"}}, "h": {"nodeSelector": {"model": "h"}}});
    muster_sim::merge(&mut flavors["h"], &more_of_h);
    sim.configure(json!({"flavors": flavors}));
    sim
}

fn confined(name: &str) -> Queue {
    queue(name).with(json!({"otherFlavors": "Forbidden", "flavors": {"h": {"limit": {GPU: 4}}}}))
}

#[test]
fn other_flavors_are_forbidden_only_for_the_resources_that_a_flavor_names() {
    let mut sim = pools(&["a0", "h0", "x0"], json!({}));
    sim = sim.queues([confined("top"), queue("q").under("top")]);
    sim.launch(pod("p", 1).queue("q").times(2));
    sim.launch([pod("cpu", 0).queue("q").select("model", "x")]);
    assert_eq!((sim.seats("p", "model"), sim.node_of("cpu")), ("h".into(), Some("x0")));
}

#[test]
fn other_flavors_stay_forbidden_while_no_node_is_of_any() {
    let mut sim = pools(&["x0"], json!({})).queues([confined("q")]);
    sim.launch([pod("p", 1).queue("q")]);
    sim.assert_waits("p", "Unschedulable", "no node is of a flavor that queue q lets it use");
    sim.add_node(node("h0", 1).label("model", "h"));
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("h0"));
}

#[test]
fn a_flavors_taint_keeps_off_work_that_does_not_tolerate_it() {
    let mut sim = pools(&["h0"], json!({"taints": [{"key": "spot", "effect": "NoSchedule"}]}));
    let tolerations = json!({"spec": {"tolerations": [{"key": "spot", "operator": "Exists"}]}});
    sim.launch([pod("plain", 1)]);
    sim.assert_waits("plain", "Unschedulable", "whose taints it tolerates");
    sim.launch([pod("tolerant", 1).with(tolerations)]);
    assert_eq!(sim.running(""), ["tolerant"]);
}

#[test]
fn a_namespace_may_submit_once_it_has_the_labels() {
    let selector =
        json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]});
    let top = queue("top").with(json!({"namespaceSelector": selector}));
    let mut sim = cluster([node("n", 1)]).queues([top, queue("q").under("top")]);
    sim.play([pod("p", 1).queue("q")]);
    sim.assert_waits("p", "QueueForbidden", "queue top does not admit namespace team");
    sim.apply(Kind::Namespace, json!({"metadata": {"name": "team", "labels": {"tier": "gold"}}}));
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["p"]);
}
