//! `Unschedulable` is given only when nodes would help.

use crate::scene::*;

#[test]
fn work_that_nodes_would_not_start_has_another_reason_though_the_cluster_is_full() {
    let cases = [
        (pod("p", 1).queue("small"), "OverLimit"),
        (member("p", 1, 1).queue("small").requires("rack"), "OverLimit"),
        (pod("p", 1).queue("small").apart("x", "rack"), "OverLimit"),
        (member("p", 1, 2).requires("rack"), "WaitingForMembers"),
        (pod("p", 1).mounts("missing"), "WaitingForVolume"),
        (pod("p", 1).near("nobody", "rack"), "WaitingForPods"),
        (member("p", 1, 1).requires("rakc"), "InvalidRequest"),
    ];
    for (waiting, reason) in cases {
        let mut sim = racks(&[&[1]]).queues([queue("small").limit(1.0)]);
        sim.launch([pod("old", 1).app("x").queue("small")]);
        sim.play([waiting]);
        sim.assert_waits("p", reason, "");
    }
}

#[test]
fn work_that_is_unschedulable_starts_when_the_right_node_comes() {
    let cases = [
        (member("p", 1, 2).requires("rack").times(2), "b"),
        (pod("p", 1).near("x", "rack").times(1), "a"),
        (pod("p", 0).apart("x", "zone").times(1), "far"),
        (member("p", 1, 2).app("y").spread("y", "rack", 1).times(2), "a"),
    ];
    for (pods, rack) in cases {
        let mut sim = racks(&[&[1], &[1]]);
        sim.launch([pod("old", 1).app("x").on("a0")]);
        sim.play(pods);
        sim.assert_waits("p-0", "Unschedulable", "");
        let zone = if rack == "far" { "B" } else { "A" };
        sim.add_node(node("new", 1).label("zone", zone).label("rack", rack));
        sim.settle_and_restart();
        assert_eq!(sim.cluster.pods_on("new").count(), 1, "{rack}");
    }
}

#[test]
fn the_reason_follows_the_pod_that_is_needed() {
    let mut sim = racks(&[&[1]]);
    sim.play([pod("db", 1).app("db"), pod("p", 2).near("db", "rack")]);
    sim.assert_waits("p", "Unschedulable", "");
    sim.delete("db");
    sim.settle_and_restart();
    sim.assert_waits("p", "WaitingForPods", "");
}

#[test]
fn a_gang_that_brings_the_pod_that_it_needs_asks_for_nodes() {
    let mut sim = racks(&[&[1]]);
    sim.play([
        pod("lead", 1).gang("g", 2).app("lead"),
        pod("p", 1).gang("g", 2).near("lead", "rack"),
    ]);
    sim.assert_waits("p", "Unschedulable", "");
}

#[test]
fn no_node_is_asked_for_by_a_pod_that_must_share_a_full_one() {
    let mut sim = cluster(nodes(2, 8));
    sim.launch([pod("db", 8).app("db")]);
    sim.play([pod("p", 1).near("db", HOST)]);
    sim.play(member("g", 4, 2).requires(HOST).times(3));
    for name in ["p", "g-2"] {
        sim.assert_waits(name, "WaitingForPods", "no new node would help");
    }
}
