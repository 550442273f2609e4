//! The hard rules between pods.

use muster_kube::Kind;

use crate::scene::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[test]
fn anti_affinity_counts_both_ways_and_ends_when_the_other_pod_has_gone() {
    for (first, second) in [("x", "y"), ("y", "x")] {
        let dress = |name, app| match app {
            "x" => pod(name, 1).app("x").apart("y", "rack"),
            _ => pod(name, 1).app("y"),
        };
        let mut sim = racks(&[&[4, 4]]);
        sim.play([dress("first", first).exits_in(MINUTE)]);
        sim.play([dress("second", second)]);
        sim.assert_waits("second", "Unschedulable", "rack");
        sim.delete("first");
        sim.settle_and_restart();
        assert_eq!(sim.running(""), ["second"]);
    }
}

#[test]
fn pods_that_come_at_once_see_each_other() {
    let mut sim = racks(&[&[4, 4], &[4], &[4]]);
    sim.play(pod("p", 1).app("x").apart("x", "rack").times(4));
    assert_eq!(sim.spans("p", "rack"), "abc");
}

#[test]
fn a_node_without_the_key_is_in_no_domain() {
    let mut sim = cluster([node("bare", 4)]);
    sim.play(pod("apart", 1).app("x").apart("x", "rack").times(2));
    sim.play([pod("near", 0).near("x", "rack"), pod("even", 0).app("y").spread("y", "rack", 1)]);
    assert_eq!(sim.running(""), ["apart-0", "apart-1"]);
}

#[test]
fn a_change_of_a_pods_labels_is_heeded() {
    let mut sim = racks(&[&[4]]);
    sim.play([pod("old", 1).app("x").foreign_on("a0")]);
    sim.play([pod("apart", 1).apart("x", "rack"), pod("near", 1).near("y", "rack")]);
    assert_eq!(sim.running(""), ["old"]);
    sim.change_pod("old", |pod| pod.app("y"));
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["apart", "near", "old"]);
}

#[test]
fn a_term_looks_in_its_own_namespace_or_those_that_it_names_or_selects() {
    let cases = [
        (json!({}), true),
        (json!({"namespaces": ["other"]}), false),
        (json!({"namespaces": ["third"]}), true),
        (json!({"namespaceSelector": {}}), false),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}), false),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "tin"}}}), true),
    ];
    for (mut term, binds) in cases {
        term["topologyKey"] = "rack".into();
        term["labelSelector"] =
            json!({"matchExpressions": [{"key": "role", "operator": "Exists"}]});
        let mut sim = racks(&[&[4]]);
        sim.apply(
            Kind::Namespace,
            json!({"metadata": {"name": "other", "labels": {"tier": "gold"}}}),
        );
        sim.launch([pod("theirs", 1).namespace("other").label("role", "db")]);
        sim.play([pod("p", 1)
            .with(json!({"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}))]);
        assert_eq!(sim.node_of("p").is_some(), binds, "{term}");
    }
}

#[test]
fn a_pod_waits_for_the_pod_that_it_needs_and_then_goes_beside_it() {
    let mut sim = racks(&[&[1], &[2, 4]]);
    sim.play([pod("p", 1).near("db", "rack")]);
    sim.assert_waits("p", "WaitingForPods", "");
    sim.play([pod("db", 4).app("db")]);
    assert_eq!(sim.node_of("p"), Some("b0"));
}

#[test]
fn the_first_of_pods_that_are_drawn_to_their_own_kind_may_go_anywhere() {
    let mut sim = racks(&[&[1, 1], &[1, 1]]);
    sim.play(pod("p", 1).app("x").near("x", "rack").times(3));
    assert_eq!(sim.seats("p", "rack"), "aa");
    sim.assert_waits("p-2", "Unschedulable", "rack");
}

#[test]
fn a_gang_whose_members_are_drawn_to_each_other_gets_a_domain_for_them_all() {
    let mut sim = racks(&[&[1, 1], &[2, 2], &[1]]);
    sim.play(member("g", 1, 3).app("x").near("x", "rack").times(3));
    assert_eq!(sim.seats("g", "rack"), "bbb");
}

#[test]
fn workers_that_are_drawn_to_their_leader_start_with_it() {
    let mut sim = racks(&[&[1], &[2, 2, 1], &[2, 2]]);
    let workers = pod("g", 2).gang("g", 3).near("lead", "rack").times(2);
    sim.play(workers.into_iter().chain([pod("lead", 1).gang("g", 3).app("lead")]));
    assert_eq!(sim.seats("", "rack"), "bbb");
}

#[test]
fn members_that_repel_each_other_start_only_if_each_has_a_domain() {
    for (size, expected) in [(3, "abc"), (4, "")] {
        let mut sim = racks(&[&[4, 4], &[4], &[4]]);
        sim.play(member("g", 1, size).app("x").apart("x", "rack").times(size as usize));
        assert_eq!(sim.spans("g", "rack"), expected);
    }
}

#[test]
fn members_that_need_a_node_each_take_a_rack_that_has_enough() {
    let mut sim = racks(&[&[2, 2], &[8, 8, 8]]);
    sim.play(member("g", 1, 3).requires("rack").app("x").apart("x", HOST).times(3));
    assert_eq!(sim.seats("g", "rack"), "bbb");
}

#[test]
fn spread_keeps_its_skew_also_against_a_full_domain() {
    for (max_skew, expected) in [(1, "aabbc"), (2, "aaabbbc")] {
        let mut sim = racks(&[&[8], &[8], &[1]]);
        sim.play(pod("p", 1).app("x").spread("x", "rack", max_skew).times(8));
        assert_eq!(sim.spans("p", "rack"), expected);
        sim.assert_waits("p-7", "Unschedulable", "rack");
    }
}

#[test]
fn a_gang_is_spread_as_a_whole_or_waits() {
    for (size, expected) in [(5, "aabbc"), (6, "")] {
        let mut sim = racks(&[&[8], &[8], &[1]]);
        sim.play(member("g", 1, size).app("x").spread("x", "rack", 1).times(size as usize));
        assert_eq!(sim.spans("g", "rack"), expected);
    }
}

#[test]
fn spread_does_not_count_terminating_pods_or_other_namespaces() {
    let mut sim = racks(&[&[8], &[0]]);
    let old = |name| pod(name, 1).app("x").on("a0");
    sim.launch([old("theirs").namespace("other"), old("leaving").never_exits()]);
    sim.play([pod("p", 1).app("x").spread("x", "rack", 1)]);
    assert_eq!(sim.node_of("p"), None);
    sim.delete("leaving");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("a0"));
}

#[test]
fn spread_heeds_min_domains_and_its_policies() {
    // Rack `b` is tainted, and rack `c` is not selected.
    let cases = [
        (json!({}), 1),
        (json!({"nodeTaintsPolicy": "Honor"}), 3),
        (json!({"nodeTaintsPolicy": "Honor", "minDomains": 2}), 1),
        (json!({"nodeTaintsPolicy": "Honor", "nodeAffinityPolicy": "Ignore"}), 1),
    ];
    let taint = json!({"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}});
    for (mut rule, expected) in cases {
        let mut sim = zones(&[&[&[8], &[8]], &[&[8]]]);
        sim.change_node("b0", |node| node.extra = taint.clone());
        (rule["maxSkew"], rule["topologyKey"]) = (1.into(), "rack".into());
        rule["whenUnsatisfiable"] = "DoNotSchedule".into();
        rule["labelSelector"]["matchLabels"]["app"] = "x".into();
        let spec = json!({"spec": {"topologySpreadConstraints": [rule]}});
        sim.play(pod("p", 1).app("x").select("zone", "A").with(spec).times(3));
        assert_eq!(sim.running("p").len(), expected, "{rule}");
    }
}

#[test]
fn match_label_keys_spread_each_revision_by_itself() {
    let rule = json!({
        "maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "x"}}, "matchLabelKeys": ["revision"],
    });
    let mut sim = racks(&[&[8], &[0]]);
    for name in ["new", "old"] {
        let pod = pod(name, 1).app("x").label("revision", name);
        sim.play(pod.with(json!({"spec": {"topologySpreadConstraints": [rule]}})).times(2));
    }
    assert_eq!(sim.running(""), ["new-0", "old-0"]);
}

#[test]
fn a_pod_that_is_in_the_way_by_anti_affinity_is_evicted_by_the_usual_rights() {
    let (shy, noisy) = (|pod: Pod| pod.apart("x", "rack"), |pod: Pod| pod.app("x"));
    let dresses: [fn(Pod) -> Pod; 2] = [shy, noisy];
    for [old, new] in [dresses, [dresses[1], dresses[0]]] {
        for (priority, victims) in [(9, &["old"][..]), (0, &[])] {
            // The one in the way is on another node than the one with the room.
            let mut sim = racks(&[&[1, 4]]);
            sim.launch([old(pod("old", 1)).on("a0"), pod("bystander", 1).on("a1")]);
            sim.play([new(pod("new", 2)).priority(priority)]);
            assert_eq!((&sim.victims()[..], sim.running("new").len()), (victims, victims.len()));
        }
    }
}

#[test]
fn nothing_is_evicted_if_one_of_those_in_the_way_must_stay() {
    let mut sim = racks(&[&[4, 4]]);
    sim.launch([pod("low", 1).app("x").on("a0"), pod("theirs", 1).app("x").foreign_on("a1")]);
    sim.play([pod("p", 1).apart("x", "rack").priority(9)]);
    assert_eq!((sim.victims(), sim.node_of("p")), (vec![], None));
}

#[test]
fn room_that_is_held_keeps_its_place_in_a_spread() {
    let mut sim = racks(&[&[4, 1], &[0]]);
    sim.launch([pod("old", 4).app("x").on("a0")]);
    sim.submit([pod("p", 4).app("x").spread("x", "rack", 1).priority(9)]);
    sim.run_for(5 * SECOND);
    sim.play([pod("late", 1).app("x")]);
    assert_eq!((sim.victims(), sim.running("")), (vec!["old"], vec!["late", "p"]));
}

#[test]
fn a_pod_evicts_as_few_as_bring_it_within_its_skew() {
    let mut sim = racks(&[&[8], &[0]]);
    sim.launch(pod("old", 1).app("x").on("a0").times(3));
    sim.play([pod("p", 1).app("x").spread("x", "rack", 2).priority(9)]);
    assert_eq!((sim.victims().len(), sim.node_of("p")), (2, Some("a0")));
}

#[test]
fn a_pod_never_evicts_the_pod_that_it_is_drawn_to() {
    for (gpus, victims) in [(1, &["other"][..]), (2, &[])] {
        let mut sim = racks(&[&[2], &[2]]);
        sim.launch([pod("other", 1).on("a0").priority(5), pod("db", 1).app("db").on("a0")]);
        sim.play([pod("p", gpus).near("db", "rack").priority(9)]);
        assert_eq!(sim.victims(), victims);
    }
}

#[test]
fn held_room_keeps_away_the_pods_that_its_claimant_repels() {
    for restarts in [false, true] {
        let mut sim = racks(&[&[4, 1]]);
        sim.launch([pod("old", 4).exits_in(25 * SECOND)]);
        sim.launch([pod("shy", 4).apart("x", "rack").priority(9)]);
        if restarts {
            sim.restart_after(SECOND);
        }
        sim.play([pod("noisy", 1).app("x")]);
        assert_eq!((sim.running(""), sim.victims()), (vec!["shy"], vec!["old"]));
    }
}

#[test]
fn a_replacement_takes_the_place_of_the_member_that_it_repels_once_that_has_gone() {
    let mut sim = racks(&[&[4], &[4]]);
    let pod = member("g", 1, 2).app("x").apart("x", "rack").recreated();
    sim.play(pod.exits_in(20 * SECOND).times(2));
    sim.delete("g-0");
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.victims()), (vec!["g-0r", "g-1"], vec![]));
}

#[test]
fn a_pod_is_not_moved_to_where_it_is_repelled() {
    let mut sim = cluster(nodes(2, 8));
    sim.launch(
        fillers(&["n0", "n1"], 4).into_iter().map(|pod| pod.app("x").apart("x", HOST).recreated()),
    );
    sim.play([pod("large", 8)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_running_pod_is_not_evicted_when_its_rules_stop_holding() {
    let mut sim = racks(&[&[4]]);
    sim.play([pod("db", 1).app("db"), pod("p", 1).near("db", "rack").apart("x", "rack")]);
    sim.delete("db");
    sim.play([pod("intruder", 1).app("x").foreign_on("a0")]);
    assert_eq!((sim.running(""), sim.victims()), (vec!["intruder", "p"], vec![]));
}
