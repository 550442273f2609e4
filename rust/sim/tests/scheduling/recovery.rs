use muster_kube::Kind;
use muster_sim::Faults;

use crate::scene::*;

#[test]
fn a_gang_left_partial_by_a_crash_is_completed_before_other_work() {
    let mut sim = cluster(nodes(4, 8));
    sim.concurrency = 1;
    sim.submit(gang("a", &[8; 4]));
    sim.run_until(|sim| !sim.running("a").is_empty());
    sim.restart_after(10 * MINUTE);
    assert!(sim.running("a").len() < 4);
    sim.play([pod("urgent", 8).priority(1000).never_preempts()]);
    assert_eq!(sim.running(""), ["a-0", "a-1", "a-2", "a-3"]);
}

fn gang_with_a_cordoned_member() -> Sim {
    let mut sim = cluster(nodes(2, 4));
    sim.play(pod("g", 4).gang("g", 2).recreated().times(2));
    sim.change_node("n1", |node| node.cordoned = true);
    sim.delete("g-1");
    sim.submit([pod("newcomer", 4).priority(1000).never_preempts()]);
    sim.run_for(30 * SECOND);
    sim
}

#[test]
fn a_repaired_node_goes_to_the_gang_that_lost_it() {
    let mut sim = gang_with_a_cordoned_member();
    sim.change_node("n1", |node| node.cordoned = false);
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["g-0", "g-1r"]);
}

#[test]
fn a_broken_gang_is_released_at_the_timeout_which_a_restart_does_not_reset() {
    let mut sim = gang_with_a_cordoned_member();
    sim.restart_after(SECOND);
    sim.run_for(29 * SECOND);
    assert_eq!(sim.evicted, NONE);
    sim.run_for(SECOND + 50);
    assert_eq!(sim.evicted, ["g-0"]);
    assert_eq!(sim.cluster.pods["g-0"].conditions["DisruptionTarget"]["status"], "True");
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["newcomer"]);
}

#[test]
fn a_lost_members_room_is_held_until_its_replacement_comes_even_across_a_restart() {
    for member in [pod("g", 1), pod("g", 0).fraction(600)] {
        let mut sim = cluster([node("n", 2)]);
        sim.play(member.clone().gang("g", 2).times(2));
        sim.delete("g-1");
        sim.submit([pod("newcomer", 1)]);
        sim.run_for(10 * SECOND);
        sim.restart_after(SECOND);
        sim.run_for(10 * SECOND);
        assert_eq!(sim.node_of("newcomer"), None);
        sim.play([member.gang("g", 2)]);
        assert_eq!(sim.running(""), ["g", "g-0"]);
    }
}

#[test]
fn room_that_is_clearing_is_held_for_a_repair() {
    let mut sim = cluster([node("a", 4), node("b", 4)]);
    sim.submit([pod("g-0", 4).gang("g", 2).on("a"), pod("g-1", 4).gang("g", 2)]);
    sim.submit([pod("slow", 2).foreign_on("b").exits_in(30 * SECOND), pod("small", 2)]);
    sim.delete("slow");
    sim.run_for(20 * SECOND);
    sim.assert_waits("small", "Unschedulable", "held for other work");
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["g-0", "g-1"]);
}

#[test]
fn a_gang_that_its_owner_deletes_holds_nothing_and_costs_no_write() {
    let mut sim = cluster([node("n", 3)]);
    sim.play(gang("g", &[1; 3]));
    for name in ["g-0", "g-1", "g-2"] {
        sim.delete(name);
        sim.run_for(20);
    }
    sim.submit([pod("next", 3)]);
    sim.run_for(SECOND);
    assert_eq!(sim.running(""), ["next"]);
    assert_eq!(sim.count("record"), 0);
}

#[test]
fn a_partial_gang_that_muster_never_started_is_released() {
    let mut sim = cluster([node("n", 4)]);
    sim.play(pod("g", 1).gang("g", 3).on("n").times(2));
    assert_eq!(sim.evicted, ["g-0", "g-1"]);
}

#[test]
fn a_refused_bind_frees_its_room_at_once_and_backs_off() {
    let mut sim = cluster([node("n", 1)]);
    sim.refused = vec!["denied".into()];
    sim.submit([pod("denied", 1), pod("next", 1)]);
    sim.run_for(100);
    assert_eq!(sim.running(""), ["next"]);
    sim.delete("next");
    sim.run_for(10 * MINUTE);
    sim.assert_waits("denied", "BindRefused", "denied by policy");
    assert_eq!(sim.count("bind"), 2);
    assert!(sim.count("dry-run-bind") < 30);
    sim.refused.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["denied"]);
}

#[test]
fn a_gang_with_a_refused_member_is_released_once_and_not_bound_in_part_again() {
    let mut sim = cluster([node("n", 3)]);
    sim.refused = vec!["g-2".into()];
    sim.submit(pod("g", 1).gang("g", 3).recreated().times(3));
    sim.run_for(5 * MINUTE);
    sim.restart_after(SECOND);
    sim.run_for(30 * MINUTE);
    assert_eq!(sim.evicted, ["g-0", "g-1"]);
    sim.assert_waits("g-0r", "BindRefused", "pod g-2");
    sim.refused.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running("g").len(), 3);
}

#[test]
fn a_node_that_refuses_binds_is_tried_last() {
    let mut sim = cluster(nodes(2, 1));
    sim.refused = vec!["n0".into()];
    sim.play([pod("p", 1)]);
    assert_eq!(sim.node_of("p"), Some("n1"));
}

#[test]
fn a_bind_with_an_unknown_outcome_keeps_its_room_for_as_long_as_it_takes() {
    let mut sim = cluster([node("n", 1)]);
    sim.settle();
    sim.set_faults(Faults { loss: 1.0, ..Faults::default() });
    sim.submit([pod("first", 1)]);
    sim.run_for(SECOND);
    sim.submit([pod("second", 1).priority(10).protected()]);
    sim.run_for(60 * MINUTE);
    sim.set_faults(Faults::default());
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["first"]);
}

#[test]
fn a_refusal_after_an_unknown_outcome_is_checked_before_the_room_is_freed() {
    let mut sim = cluster([node("n", 1)]);
    sim.settle();
    sim.set_faults(Faults { loss: 1.0, ..Faults::default() });
    sim.submit([pod("first", 1), pod("second", 1)]);
    sim.run_for(100);
    sim.set_faults(Faults::default());
    sim.refused = vec!["first".into()];
    sim.run_for(MINUTE);
    assert_eq!(sim.running(""), NONE);
    sim.run_for(10 * SECOND);
    assert_eq!((sim.running(""), sim.count("verify-bind")), (vec!["second"], 1));
}

#[test]
fn a_plan_is_dropped_if_its_node_is_taken_before_its_turn_to_be_sent() {
    let mut sim = cluster([node("a", 8), node("b", 2).label("pool", "b")]);
    sim.concurrency = 1;
    sim.submit(pod("early", 0).priority(1).times(50));
    sim.submit(pod("g", 1).gang("g", 2).select("pool", "b").times(2));
    sim.run_until(|sim| sim.count("bind") == 10);
    sim.play([pod("theirs", 1).foreign_on("b")]);
    assert_eq!(sim.running("g"), NONE);
}

#[test]
fn a_podgroup_shows_that_its_gang_is_degraded() {
    let mut sim = cluster([node("n", 2)]);
    sim.add_group("g", json!({"minMember": 2}));
    sim.play(pod("g", 1).group("g").times(2));
    sim.finish("g-0", Phase::Failed);
    sim.run_for(10 * SECOND);
    assert_eq!(sim.status(Kind::PodGroup, "g")["phase"], "Degraded");
    sim.settle_and_restart();
    assert_eq!(sim.evicted, ["g-1"]);
}

#[test]
fn a_repair_whose_holder_never_starts_does_not_put_off_the_release_for_long() {
    let mut sim = cluster(nodes(2, 1));
    sim.play(pod("g", 0).fraction(600).gang("g", 2).recreated().times(2));
    sim.change_node("n1", |node| node.stalls_holders = true);
    let holder = sim.cluster.holders().find(|holder| holder.node.as_deref() == Some("n1"));
    sim.delete(&holder.unwrap().spec.name.clone());
    sim.run_for(91 * SECOND);
    assert_eq!(sim.evicted, ["g-1", "g-0"]);
}

#[test]
fn a_refusal_stops_the_binds_of_its_gang_that_have_not_been_sent() {
    let mut sim = cluster([node("n", 50)]);
    (sim.concurrency, sim.refused) = (4, vec!["g-0".into()]);
    sim.submit(gang("g", &[1; 50]));
    sim.run_for(5 * MINUTE);
    assert_eq!((sim.count("bind"), sim.evicted.len()), (4, 3));
}

#[test]
fn a_repair_goes_on_in_a_queue_that_is_held() {
    let mut sim = cluster([node("n", 3)]);
    sim.play(pod("g", 1).gang("g", 2).recreated().times(2));
    sim.add_queue(queue("default").with(json!({"state": "Hold"})));
    sim.finish("g-0", Phase::Failed);
    sim.play([pod("other", 1)]);
    assert_eq!(sim.running(""), ["g-0r", "g-1"]);
}

#[test]
fn a_hold_keeps_its_host_port_across_a_restart() {
    let listening =
        |name| pod(name, 0).with(json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}}));
    let mut sim = cluster(nodes(2, 0));
    sim.play(listening("g").gang("g", 2).times(2));
    sim.delete("g-1");
    sim.run_for(SECOND);
    sim.restart_after(SECOND);
    sim.submit([listening("newcomer")]);
    sim.run_for(10 * SECOND);
    assert_eq!(sim.running(""), ["g-0"]);
}

#[test]
fn a_gang_whose_minimum_is_raised_is_degraded() {
    let mut sim = cluster([node("n", 4)]);
    sim.add_group("g", json!({"minMember": 2}));
    sim.play(pod("g", 1).group("g").times(2));
    sim.add_group("g", json!({"minMember": 4}));
    sim.run_for(10 * SECOND);
    assert_eq!(sim.status(Kind::PodGroup, "g")["phase"], "Degraded");
}
