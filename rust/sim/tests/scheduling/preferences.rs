//! The soft rules.

use crate::scene::*;

fn preferred(kind: &str, terms: impl Iterator<Item = Value>) -> Value {
    let terms: Value = terms.collect();
    json!({"spec": {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}})
}

fn likes_racks(weights: &[(&str, u32)]) -> Value {
    let term = |(rack, weight): &(&str, u32)| {
        let expression = json!({"key": "rack", "operator": "In", "values": [rack]});
        json!({"weight": weight, "preference": {"matchExpressions": [expression]}})
    };
    preferred("nodeAffinity", weights.iter().map(term))
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn minds_app(kind: &str, app: &str) -> Value {
    let term = json!({"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": app}}});
    preferred(kind, [json!({"weight": 10, "podAffinityTerm": term})].into_iter())
}

fn soft_taint(sim: &mut Sim, node: &str) {
    let taint = json!({"spec": {"taints": [{"key": "soft", "effect": "PreferNoSchedule"}]}});
    sim.change_node(node, |node| node.extra = taint);
}

/// Lone pods, in the order of their names.
fn one_by_one(sim: &mut Sim, pod: Pod, count: usize) -> String {
    pod.times(count).into_iter().for_each(|pod| sim.launch([pod]));
    sim.settle_and_restart();
    sim.seats("p-", "rack")
}

#[test]
fn preferred_node_affinity_comes_before_the_strategy_and_gives_way_when_full() {
    let mut sim = racks(&[&[1], &[2], &[2]]);
    let pod = pod("p", 1).with(likes_racks(&[("b", 1), ("c", 50)]));
    assert_eq!(one_by_one(&mut sim, pod, 5), "ccbba");
}

#[test]
fn the_strategy_decides_among_the_nodes_that_are_liked_best() {
    for (strategy, expected) in [("pack", "b1"), ("spread", "b0")] {
        let mut sim = racks(&[&[1], &[4, 4]]);
        sim.configure(json!({"placement": {"strategy": strategy}}));
        sim.launch(fillers(&["b1"], 1));
        sim.play([pod("p", 1).with(likes_racks(&[("b", 1)]))]);
        assert_eq!(sim.node_of("p"), Some(expected));
    }
}

#[test]
fn a_soft_taint_is_the_last_resort_unless_it_is_tolerated() {
    let tolerant = json!({"spec": {"tolerations": [{"key": "soft", "operator": "Exists"}]}});
    for (extra, expected) in [(Value::Null, "bba"), (tolerant, "abb")] {
        let mut sim = racks(&[&[1], &[2]]);
        soft_taint(&mut sim, "a0");
        assert_eq!(one_by_one(&mut sim, pod("p", 1).with(extra), 3), expected);
    }
}

#[test]
fn a_soft_taint_outweighs_one_other_preference_and_not_two() {
    for (extra, expected) in [(Value::Null, "a"), (minds_app("podAffinity", "db"), "b")] {
        let mut sim = racks(&[&[4], &[4]]);
        soft_taint(&mut sim, "b0");
        sim.launch([pod("db", 1).app("db").on("b0")]);
        let pod = pod("p", 1).with(likes_racks(&[("b", 100)])).with(extra);
        assert_eq!(one_by_one(&mut sim, pod, 1), expected);
    }
}

#[test]
fn preferred_pod_affinity_draws_and_anti_affinity_repels() {
    for (kind, node, expected) in [("podAffinity", "b0", "bba"), ("podAntiAffinity", "a0", "bba")] {
        let mut sim = racks(&[&[1], &[2]]);
        sim.launch([pod("db", 0).app("db").on(node)]);
        assert_eq!(one_by_one(&mut sim, pod("p", 1).with(minds_app(kind, "db")), 3), expected);
    }
}

#[test]
fn running_pods_affinity_and_preferences_count() {
    let olds = [
        pod("old", 0).near("x", "rack").on("b0"),
        pod("old", 0).with(minds_app("podAffinity", "x")).foreign_on("b0"),
        pod("old", 0).with(minds_app("podAntiAffinity", "x")).on("a0"),
    ];
    for old in olds {
        let mut sim = racks(&[&[1], &[2]]);
        sim.launch([old]);
        assert_eq!(one_by_one(&mut sim, pod("p", 1).app("x"), 1), "b");
    }
}

#[test]
fn the_members_of_a_gang_heed_their_preferences_about_each_other() {
    let mut sim = racks(&[&[4], &[4], &[4]]);
    sim.play(member("g", 1, 3).app("x").with(minds_app("podAntiAffinity", "x")).times(3));
    assert_eq!(sim.spans("g", "rack"), "abc");
}

#[test]
fn soft_spread_levels_the_domains_as_far_as_there_is_room() {
    let rule = json!({
        "maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "x"}},
    });
    let mut sim = racks(&[&[8], &[8], &[1]]);
    sim.play(
        pod("p", 1).app("x").with(json!({"spec": {"topologySpreadConstraints": [rule]}})).times(7),
    );
    assert_eq!(sim.spans("p", "rack"), "aaabbbc");
}

#[test]
fn pods_that_ask_for_no_spread_are_packed() {
    let mut sim = racks(&[&[4], &[4]]);
    assert_eq!(one_by_one(&mut sim, pod("p", 1).app("x").owned_by("ReplicaSet", "x"), 3), "aaa");
}

#[test]
fn a_topology_rule_comes_first_and_preferences_choose_between_domains_that_fit() {
    let mut sim = racks(&[&[1], &[1, 1], &[1, 1, 1]]);
    sim.play(member("g", 1, 2).prefers("rack").with(likes_racks(&[("a", 100), ("c", 1)])).times(2));
    assert_eq!(sim.seats("g", "rack"), "cc");
}

#[test]
fn no_pod_is_evicted_for_a_preference() {
    let mut sim = racks(&[&[1], &[1]]);
    sim.launch(fillers(&["a0"], 1));
    sim.play([pod("p", 1).priority(9).with(likes_racks(&[("a", 100)]))]);
    assert_eq!((sim.node_of("p"), sim.victims()), (Some("b0"), vec![]));
}
