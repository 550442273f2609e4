//! Topology rules through replacement, growth, eviction, holds and moves.

use crate::scene::*;

/// The gang `g` runs on `b0` and `b1`. Then these nodes join, each in the rack of its first letter.
fn running_in_b(rule: fn(Pod, &'static str) -> Pod, joining: &[&str]) -> Sim {
    let mut sim = racks(&[&[], &[4, 4]]);
    sim.play(rule(member("g", 4, 2), "rack").recreated().times(2));
    for name in joining {
        let zone = if name.starts_with('a') { "far" } else { "A" };
        sim.add_node(node(name, 4).label("zone", zone).label("rack", &name[..1]));
    }
    sim
}

fn lose_b1(sim: &mut Sim) {
    let lost = sim.cluster.pods_on("b1").next().unwrap().spec.name.clone();
    sim.change_node("b1", |node| node.cordoned = true);
    sim.delete(&lost);
}

#[test]
fn a_replacement_goes_in_the_domain_of_the_members_that_run() {
    for rule in [Pod::requires, Pod::prefers] {
        let mut sim = running_in_b(rule, &["a0", "b2"]);
        sim.restart_after(SECOND);
        lose_b1(&mut sim);
        sim.settle_and_restart();
        assert_eq!((sim.seats("g", "rack"), sim.victims()), ("bb".into(), vec![]));
    }
}

#[test]
fn a_replacement_that_only_prefers_the_domain_goes_as_near_as_there_is_room() {
    let mut sim = running_in_b(Pod::prefers, &["a0", "c0"]);
    lose_b1(&mut sim);
    sim.settle_and_restart();
    assert_eq!(sim.spans("g", "rack"), "bc");
}

#[test]
fn a_replacement_waits_for_a_full_domain_until_the_gang_is_released_and_starts_elsewhere() {
    let mut sim = running_in_b(Pod::requires, &["a0", "a1"]);
    lose_b1(&mut sim);
    sim.run_for(50 * SECOND);
    assert_eq!(sim.seats("g", "rack"), "b");
    sim.settle_and_restart();
    assert_eq!((sim.seats("g", "rack"), sim.causes()), ("aa".into(), vec!["GangBroken"]));
}

#[test]
fn elastic_pods_join_in_the_required_domain_or_wait() {
    let mut sim = running_in_b(Pod::requires, &["a0", "b2"]);
    sim.play(pod("more", 4).gang("g", 2).requires("rack").times(2));
    assert_eq!(sim.seats("more", HOST), "b2");
    sim.assert_waits("more-1", "Unschedulable", "rack");
}

#[test]
fn an_elastic_pod_evicts_only_in_its_gangs_domain() {
    let mut sim = racks(&[&[4], &[4, 4]]);
    sim.launch([pod("low", 4).on("a0"), pod("mid", 4).on("b0").priority(5)]);
    sim.launch([member("g", 4, 1).requires("rack").priority(9)]);
    sim.play([pod("more", 4).gang("g", 1).requires("rack").priority(9)]);
    assert_eq!((sim.victims(), sim.node_of("more")), (vec!["mid"], Some("b0")));
}

#[test]
fn no_pod_is_evicted_because_a_label_or_a_rule_changed() {
    let mut sim = running_in_b(Pod::requires, &["a0", "a1"]);
    sim.change_node("b1", |node| _ = node.labels.insert("rack".into(), "z".into()));
    sim.settle_and_restart();
    sim.add_group("g", json!({"minMember": 2, "topology": {"required": HOST}}));
    sim.settle_and_restart();
    assert_eq!((sim.spans("g", "rack"), sim.victims()), ("bz".into(), vec![]));
}

fn urgent(rule: fn(Pod, &'static str) -> Pod) -> Vec<Pod> {
    rule(member("g", 4, 2), "rack").priority(9).times(2)
}

#[test]
fn a_rack_bound_gang_preempts_a_full_rack() {
    for rule in [Pod::requires, Pod::prefers] {
        let mut sim = racks(&[&[4, 4], &[4, 4]]);
        // The youngest, which lose the least, are in different racks.
        [["a0", "b1"], ["a1", "b0"]].iter().for_each(|nodes| sim.launch(fillers(nodes, 4)));
        sim.play(urgent(rule));
        let outcome = (sim.victims(), &*sim.seats("g", "rack"));
        assert!(
            [(vec!["xa0", "xa1"], "aa"), (vec!["xb0", "xb1"], "bb")].contains(&outcome),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_rack_bound_gang_takes_one_victim_beside_an_empty_node() {
    for rule in [Pod::requires, Pod::prefers] {
        for (full, victim) in [(["a0", "a1", "b0"], "xb0"), (["a1", "b0", "b1"], "xa1")] {
            let mut sim = racks(&[&[4, 4], &[4, 4]]);
            sim.launch(fillers(&full, 4));
            sim.play(urgent(rule));
            assert_eq!(
                (sim.victims(), sim.seats("g", "rack")),
                (vec![victim], victim[1..2].repeat(2))
            );
        }
    }
}

#[test]
fn a_preferred_level_costs_no_extra_victim() {
    let mut sim = racks(&[&[4, 4], &[4, 4], &[4]]);
    sim.launch(fillers(&["a0", "a1", "b0", "b1"], 4));
    sim.play(urgent(Pod::prefers));
    assert_eq!((sim.victims().len(), sim.running("g").len()), (1, 2));
}

#[test]
fn a_gang_evicts_in_the_domain_where_that_costs_least() {
    let mut sim = racks(&[&[4, 4], &[4, 4], &[4, 4]]);
    let pods = fillers(&["a0", "a1", "b0", "b1", "c0", "c1"], 4).into_iter();
    sim.launch(pods.zip([0, 5, 1, 1, 5, 0]).map(|(pod, priority)| pod.priority(priority)));
    sim.play(urgent(Pod::requires));
    assert_eq!(sim.victims(), ["xb0", "xb1"]);
}

#[test]
fn nothing_is_evicted_if_no_one_domain_can_be_cleared() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    sim.launch(fillers(&["a0", "b0"], 4));
    sim.launch(fillers(&["a1", "b1"], 4).into_iter().map(|pod| pod.priority(10)));
    sim.play(urgent(Pod::requires));
    assert_eq!((sim.victims(), sim.running("g")), (vec![], vec![]));
}

#[test]
fn a_guarantee_is_reclaimed_in_one_domain_across_a_restart() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]).queues([queue("owed").guarantee(8.0)]);
    let slow = |pod: Pod| pod.recreated().exits_in(20 * SECOND);
    sim.launch(fillers(&["a0", "a1", "b0", "b1"], 4).into_iter().map(slow));
    sim.launch(member("g", 4, 2).requires("rack").queue("owed").times(2));
    let held = sim.held("Evicting").concat();
    sim.restart_after(SECOND);
    sim.settle_and_restart();
    assert_eq!((sim.spans("g", "rack"), sim.victims().len()), (held[..1].repeat(2), 2));
}

/// The gang `g` has waited long. Rack `b` clears in an hour, and `a` in two, though `a0` clears first.
fn gathering() -> Sim {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    let pods = fillers(&["a0", "a1", "b0", "b1"], 3).into_iter().zip([20, 120, 60, 60]);
    sim.launch(pods.map(|(pod, minutes)| pod.max_runtime(minutes * MINUTE).grace(0)));
    sim.submit(member("g", 4, 2).requires("rack").times(2));
    sim.run_for(11 * MINUTE);
    sim
}

#[test]
fn room_is_gathered_in_the_one_domain_that_clears_first() {
    let mut sim = gathering();
    assert_eq!(sim.held("Gathering"), ["b0", "b1"]);
    sim.restart_after(SECOND);
    sim.launch(pod("small", 1).times(4));
    assert_eq!(sim.seats("small", "rack"), "aa");
    sim.run_for(50 * MINUTE);
    assert_eq!(sim.seats("g", "rack"), "bb");
}

#[test]
fn a_gang_fills_in_a_held_domain_only_if_it_ends_in_time() {
    for (limit, expected) in [(30 * MINUTE, "bb"), (HOUR, "")] {
        let mut sim = gathering();
        sim.launch([pod("last", 1).on("a1")]);
        sim.launch(member("fill", 1, 2).requires("rack").max_runtime(limit).times(2));
        assert_eq!(sim.seats("fill", "rack"), expected);
    }
}

#[test]
fn a_gang_that_no_domain_could_ever_hold_gathers_nothing() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    sim.play(member("g", 4, 3).requires("rack").times(3));
    sim.assert_waits("g-0", "Unschedulable", "never");
    assert_eq!(sim.held("Gathering"), NONE);
}

#[test]
fn a_pod_is_moved_so_that_a_gang_gets_one_domain() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    sim.launch(fillers(&["a0", "b0"], 4).into_iter().map(Pod::recreated));
    sim.play(member("g", 4, 2).requires("rack").times(2));
    assert_eq!((sim.victims().len(), sim.causes()), (1, vec!["Moved"]));
    assert_eq!(sim.spans("", "rack"), "aabb");
}

#[test]
fn a_gang_is_moved_only_to_where_its_own_rule_holds() {
    for (others, expected) in [([&[2][..], &[2]], "aa"), ([&[2], &[2, 2]], "cc")] {
        let mut sim = racks(&[&[8], others[0], others[1]]);
        sim.launch(member("g", 2, 2).requires("rack").recreated().on("a0").times(2));
        sim.play([pod("large", 8)]);
        assert_eq!(sim.seats("g", "rack"), expected);
        assert_eq!(sim.node_of("large").is_some(), expected == "cc");
    }
}

#[test]
fn an_elastic_pod_is_not_moved_out_of_its_gangs_domain() {
    let mut sim = racks(&[&[8, 2], &[2]]);
    let pod_on = |name, node| pod(name, 2).gang("g", 1).requires("rack").recreated().on(node);
    sim.launch([pod_on("g-0", "a1")]);
    sim.launch([pod_on("g-1", "a0")]);
    sim.play([pod("large", 8)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_member_keeps_its_gang_in_its_domain_until_it_is_really_deleted() {
    let mut sim = racks(&[&[1]]);
    sim.play(member("g", 1, 1).requires("rack").times(2));
    sim.add_node(node("b0", 1).label("rack", "b"));
    sim.refused_writes = vec![("evict", "")];
    sim.launch([pod("high", 1).priority(10).select("rack", "a")]);
    assert_eq!(sim.running(""), ["g-0"]);
    sim.refused_writes.clear();
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.seats("g", "rack")), (vec!["g-1", "high"], "b".into()));
}
