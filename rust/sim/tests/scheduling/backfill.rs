//! Held room is used meanwhile by work that does not delay the gang.

use crate::scene::*;

/// The gang `g` holds the node, of which half is free. `old` leaves the other half after an hour, if
/// it has a limit. A quarter of that hour has passed.
fn half_gathered(has_limit: bool) -> Sim {
    let mut sim = cluster([node("n", 4)]).queues([queue("default"), queue("owed").guarantee(4.0)]);
    let old = pod("old", 1).priority(20).grace(0);
    sim.submit(Pod { max_runtime: has_limit.then_some(HOUR), ..old }.times(2));
    sim.run_for(SECOND);
    sim.submit(pod("g", 2).gang("g", 2).priority(5).times(2));
    sim.run_for(15 * MINUTE - SECOND);
    assert_eq!(sim.held("Gathering"), ["n", "n"]);
    sim
}

fn fills_in(mut sim: Sim, pod: Pod) -> bool {
    let name = pod.name.clone();
    sim.launch([pod]);
    sim.node_of(&name).is_some()
}

fn peer() -> Pod {
    pod("peer", 1).priority(5)
}

#[test]
fn work_fills_in_if_its_limit_and_grace_period_end_before_the_gang_should_start() {
    let cases = [
        (peer().max_runtime(40 * MINUTE), true),
        (peer().deadline(40 * MINUTE), true),
        (peer().max_runtime(40 * MINUTE).grace(10 * MINUTE), false),
        (peer().max_runtime(46 * MINUTE).grace(0), false),
        (peer(), false),
    ];
    for (index, (pod, expected)) in cases.into_iter().enumerate() {
        assert_eq!(fills_in(half_gathered(true), pod), expected, "case {index}");
    }
}

#[test]
fn a_queues_default_runtime_lets_its_work_fill_in_after_a_restart_too() {
    let mut sim = half_gathered(true);
    sim.add_queue(queue("default").default_runtime(30 * MINUTE));
    sim.restart_after(SECOND);
    assert!(fills_in(sim, peer()));
}

#[test]
fn no_limit_is_short_enough_if_the_gang_waits_for_a_pod_that_has_none() {
    assert!(!fills_in(half_gathered(false), peer().max_runtime(MINUTE)));
}

#[test]
fn a_stream_that_fills_in_does_not_delay_the_gang() {
    let mut sim = half_gathered(true);
    sim.submit(peer().max_runtime(10 * MINUTE).exits_in(30 * SECOND).times(20));
    sim.run_until(|sim| !sim.running("g").is_empty());
    assert!(sim.elapsed() <= HOUR + 2 * SECOND, "{}", sim.elapsed());
    assert_eq!(sim.victims().iter().filter(|name| name.starts_with("peer")).count(), 8);
}

#[test]
fn work_that_the_gang_may_evict_fills_in_and_is_evicted_when_the_rest_is_free() {
    let mut sim = half_gathered(false);
    sim.play([pod("low", 2).recreated()]);
    assert_eq!((sim.running("low").len(), sim.victims()), (1, vec![]));
    ["old-0", "old-1"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.victims()), (vec!["g-0", "g-1"], vec!["low"]));
}

#[test]
fn lower_priority_that_the_gang_could_not_evict_does_not_fill_in() {
    let mut sim = half_gathered(false);
    sim.add_queue(queue("default").guarantee(4.0));
    assert!(!fills_in(sim, pod("low", 1).protected()));

    let mut sim = half_gathered(false);
    sim.change_pod("g-0", Pod::never_preempts);
    assert!(!fills_in(sim, pod("low", 1)));
}

#[test]
fn work_that_could_evict_the_gang_uses_its_room() {
    assert!(fills_in(half_gathered(false), pod("high", 1).priority(6)));
    assert!(fills_in(half_gathered(false), pod("owed", 1).queue("owed")));
}

#[test]
fn work_that_could_evict_the_gang_takes_over_its_hold() {
    let mut sim = half_gathered(false);
    sim.play([pod("high", 4).priority(6)]);
    sim.assert_waits("high", "Unschedulable", "Room is held for it");
    ["old-0", "old-1"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.victims()), (vec!["high"], vec![]));
}

#[test]
fn a_strict_queue_does_not_fill_in() {
    let mut sim = half_gathered(true);
    sim.add_queue(queue("default").with(json!({"order": "StrictFIFO"})));
    assert!(!fills_in(sim, peer().max_runtime(MINUTE)));
}
