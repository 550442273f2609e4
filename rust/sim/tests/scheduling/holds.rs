//! Work that has waited too long gathers room.

use crate::scene::*;

const HELD: &str = "Room is held for it";

/// Pods that take the node's GPUs one each, and have no owner to move them.
fn fill(name: &str, node: &str, gpus: usize) -> Vec<Pod> {
    pod(name, 1).on(node).times(gpus)
}

/// Keeps one-GPU pods of staggered lengths waiting, until the gang `g` runs or two hours have passed.
fn stream(sim: &mut Sim, mut each_minute: impl FnMut(&mut Sim)) {
    for minute in 0..120 {
        let waiting =
            sim.cluster.pods.values().filter(|pod| pod.waits() && pod.spec.gang.is_none()).count();
        let small = |index| {
            pod(&format!("s{minute}-{index}"), 1)
                .lasts((5 + index as i64) * MINUTE)
                .max_runtime(15 * MINUTE)
        };
        sim.submit((waiting..8).map(small));
        sim.run_for(MINUTE);
        each_minute(sim);
        if !sim.running("g").is_empty() {
            return;
        }
    }
}

fn submit_gang_in_the_first_minute(sim: &mut Sim) {
    if !sim.cluster.pods.contains_key("g-0") {
        sim.submit(gang("g", &[4, 4]));
    }
}

#[test]
fn a_gang_starves_amid_a_stream_if_it_may_never_hold() {
    let mut sim = cluster(nodes(2, 4));
    sim.configure(json!({"gangs": {"holdAfter": "10h"}}));
    stream(&mut sim, submit_gang_in_the_first_minute);
    assert_eq!(sim.running("g"), NONE);
}

#[test]
fn a_gang_amid_a_stream_starts_by_the_time_that_it_is_told() {
    for restarts in [false, true] {
        let mut sim = cluster(nodes(2, 4));
        let mut promised = None;
        stream(&mut sim, |sim| {
            submit_gang_in_the_first_minute(sim);
            let words =
                sim.message("g-0").split(' ').map(|word| word.trim_end_matches(['.', ',', ';']));
            promised =
                promised.or(words.filter_map(|word| word.parse::<jiff::Timestamp>().ok()).next());
            if restarts {
                sim.restart_after(SECOND);
            }
        });
        let (started, promised) =
            (sim.cluster.pods["g-0"].bound_at.unwrap(), promised.unwrap().as_millisecond());
        assert!(
            started <= promised && sim.elapsed() <= 28 * MINUTE,
            "{started} {promised} {}",
            sim.elapsed()
        );
        assert_eq!(sim.victims(), NONE);
    }
}

#[test]
fn the_hold_comes_after_hold_after_evicts_nothing_and_survives_a_restart() {
    let mut sim = cluster([node("n", 4)]);
    sim.launch(fill("old", "n", 4));
    sim.launch(gang("g", &[2, 2]));
    sim.run_for(10 * MINUTE - 5 * SECOND);
    assert_eq!(sim.held("Gathering"), NONE);
    sim.run_for(10 * SECOND);
    assert_eq!(
        (sim.held("Gathering"), sim.metric("muster_holds", "") > 0.0),
        (vec!["n", "n"], true)
    );
    sim.assert_waits("g-0", "Unschedulable", HELD);

    sim.restart_after(MINUTE);
    sim.finish("old-0", Phase::Succeeded);
    sim.play([pod("small", 1)]);
    sim.assert_waits("small", "Unschedulable", "held for work that has waited long");
    (1..4).for_each(|index| sim.finish(&format!("old-{index}"), Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.victims()), (vec!["g-0", "g-1"], vec![]));
}

#[test]
fn the_hold_is_on_the_node_whose_limits_end_first() {
    let mut sim = cluster(nodes(3, 4));
    sim.launch(pod("unlimited", 2).on("n0").times(2));
    sim.launch(pod("late", 2).on("n1").max_runtime(2 * HOUR).times(2));
    sim.launch(pod("soon", 1).on("n2").max_runtime(HOUR).times(4));
    sim.submit([pod("large", 4)]);
    sim.run_for(11 * MINUTE);
    assert_eq!(sim.held("Gathering"), ["n2"]);
}

#[test]
fn without_limits_the_hold_is_where_the_fewest_pods_must_end() {
    let mut sim = cluster(nodes(2, 4));
    sim.launch(fill("many", "n0", 4).into_iter().chain(pod("few", 2).on("n1").times(2)));
    sim.play([pod("large", 4)]);
    assert_eq!(sim.held("Gathering"), ["n1"]);
}

#[test]
fn the_hold_moves_when_a_better_node_appears() {
    let mut sim = cluster([node("n0", 4)]);
    sim.launch(fill("unlimited", "n0", 4));
    sim.play([pod("large", 4)]);
    sim.add_node(node("n1", 4));
    sim.submit(pod("soon", 2).on("n1").max_runtime(HOUR).times(2));
    sim.run_for(11 * MINUTE);
    assert_eq!(sim.held("Gathering"), ["n1"]);
}

#[test]
fn a_limit_that_is_in_the_way_is_held_too() {
    let mut sim = cluster([node("n", 16)]).queues([queue("default").limit(4.0)]);
    sim.launch(fill("old", "n", 4));
    sim.play(gang("g", &[2, 2]));
    sim.assert_waits("g-0", "OverLimit", HELD);
    sim.finish("old-0", Phase::Succeeded);
    sim.play([pod("small", 1)]);
    sim.assert_waits("small", "OverLimit", "");
    (1..4).for_each(|index| sim.finish(&format!("old-{index}"), Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["g-0", "g-1"]);
}

#[test]
fn a_gang_that_waits_for_its_limit_keeps_no_node_from_other_queues() {
    let mut sim = cluster([node("n", 6)]).queues([queue("default").limit(4.0), queue("other")]);
    sim.launch(fill("old", "n", 4));
    sim.play(gang("g", &[2, 2]));
    sim.finish("old-0", Phase::Succeeded);
    sim.play([pod("outsider", 3).queue("other")]);
    assert_eq!(sim.node_of("outsider"), Some("n"));
}

#[test]
fn gangs_in_different_pools_do_not_both_hold_one_limit() {
    let mut sim = cluster(["x", "y"].map(|name| node(name, 4).label("pool", name)))
        .queues([queue("default").limit(4.0)]);
    sim.launch([fill("old-x", "x", 2), fill("old-y", "y", 2)].concat());
    sim.play(["x", "y"].map(|pool| pod(pool, 4).select("pool", pool)));
    assert_eq!(["x", "y"].map(|name| sim.message(name).contains(HELD)), [true, false]);
    for name in ["old-x-0", "old-x-1", "old-y-0", "old-y-1"] {
        sim.finish(name, Phase::Succeeded);
    }
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["x"]);
}

#[test]
fn gangs_that_need_the_same_nodes_hold_one_at_a_time_in_the_order_of_turns() {
    let mut sim = cluster(nodes(3, 2));
    sim.launch(
        ["n0", "n1", "n2"]
            .into_iter()
            .flat_map(|node| fill(node, node, 2))
            .map(|pod| pod.priority(9)),
    );
    sim.play(gang("a", &[2, 2]).into_iter().chain(pod("b", 2).gang("b", 2).priority(1).times(2)));
    assert_eq!(
        (sim.message("a-0").contains(HELD), sim.message("b-0").contains(HELD)),
        (false, true)
    );
    for name in sim.running("n").into_iter().map(str::to_owned).collect::<Vec<_>>() {
        sim.finish(&name, Phase::Succeeded);
        sim.run_for(MINUTE);
    }
    assert_eq!(sim.running(""), ["b-0", "b-1"]);
    sim.settle_and_restart();
    sim.assert_waits("a-0", "Unschedulable", HELD);
}

#[test]
fn gangs_in_different_pools_hold_at_the_same_time() {
    let mut sim = cluster(["x", "y"].map(|name| node(name, 2).label("pool", name)));
    sim.launch([fill("old-x", "x", 2), fill("old-y", "y", 2)].concat());
    sim.play(["x", "y"].map(|pool| pod(pool, 2).select("pool", pool)));
    assert_eq!(sim.held("Gathering"), ["x", "y"]);
}

#[test]
fn work_that_can_never_fit_holds_nothing_and_keeps_no_one_from_holding() {
    let mut sim = cluster(nodes(2, 4)).queues([queue("default"), queue("tight").limit(2.0)]);
    sim.launch(fill("old", "n0", 4).into_iter().chain([pod("system", 1).foreign_on("n1")]));
    let over_limit = pod("over", 4).queue("tight");
    sim.play(
        [vec![pod("wide", 8), over_limit], gang("many", &[4; 3]), gang("blocked", &[4; 2])]
            .concat(),
    );
    assert_eq!(sim.held("Gathering"), NONE);
    ["wide", "many-0"]
        .into_iter()
        .for_each(|name| sim.assert_waits(name, "Unschedulable", "can never start"));
    sim.play([pod("possible", 4)]);
    sim.assert_waits("possible", "Unschedulable", HELD);
}

#[test]
fn a_pod_that_waits_for_just_one_other_to_end_holds_nothing() {
    let mut sim = cluster([node("n", 4)]);
    sim.launch([pod("old", 4)]);
    sim.play([pod("next", 4)]);
    assert_eq!(sim.count("record"), 0);
}

#[test]
fn the_hold_goes_with_its_gang_or_when_its_queue_closes() {
    let ends: [fn(&mut Sim); 2] =
        [|sim| sim.delete("large"), |sim| sim.add_queue(queue("a").with(json!({"state": "Hold"})))];
    for end in ends {
        let mut sim = cluster([node("n", 4)]).queues([queue("a")]);
        sim.launch(fill("old", "n", 3).into_iter().map(|pod| pod.queue("a")));
        sim.play([pod("large", 4).queue("a")]);
        assert_eq!(sim.held("Gathering"), ["n"]);
        end(&mut sim);
        sim.run_for(SECOND);
        assert_eq!(sim.held("Gathering"), NONE);
        sim.settle_and_restart();
    }
}

/// A gang that takes the whole cluster has waited for it, and has just started.
fn oversized_gang_started() -> Sim {
    let mut sim =
        cluster([node("n", 4)]).queues([queue("a"), queue("b"), queue("owed").guarantee(1.0)]);
    sim.launch(pod("old", 1).queue("a").lasts(15 * MINUTE).times(4));
    sim.submit(pod("g", 2).gang("g", 2).queue("a").recreated().times(2));
    sim.run_until(|sim| sim.running("g").len() == 2);
    sim
}

#[test]
fn a_gang_larger_than_its_fair_share_that_waited_gets_a_least_turn() {
    let mut sim = oversized_gang_started();
    sim.launch([pod("b", 1).queue("b")]);
    sim.restart_after(SECOND);
    sim.run_for(29 * MINUTE);
    assert_eq!(sim.victims(), NONE);
    sim.run_for(2 * MINUTE);
    assert_eq!((sim.running(""), sim.causes()), (vec!["b"], vec!["FairShare"]));
}

#[test]
fn a_guarantee_or_a_priority_cuts_that_turn_short() {
    for claimant in [pod("p", 1).queue("owed"), pod("p", 1).queue("a").priority(1)] {
        let mut sim = oversized_gang_started();
        sim.launch([claimant]);
        assert_eq!(sim.running(""), ["p"]);
    }
}

/// A whole-node pod has waited for an hour when a gang of two such comes.
fn a_wide_gang_behind(single: Pod) -> Sim {
    let mut sim = cluster(nodes(2, 4));
    sim.launch(fill("a", "n0", 4).into_iter().chain(fill("b", "n1", 4)).chain([single]));
    sim.run_for(60 * MINUTE);
    sim.launch(gang("g", &[4, 4]));
    sim
}

#[test]
fn a_gang_of_several_nodes_takes_over_the_hold_once_it_has_waited_a_quarter_as_long() {
    let mut sim = a_wide_gang_behind(pod("single", 4));
    sim.run_for(19 * MINUTE);
    assert!(sim.message("single").contains(HELD) && !sim.message("g-0").contains(HELD));
    sim.run_for(2 * MINUTE);
    assert!(!sim.message("single").contains(HELD) && sim.message("g-0").contains(HELD));
    sim.settle_and_restart();
    assert_eq!(sim.held("Gathering"), ["n0", "n1"]);
}

#[test]
fn a_gang_of_several_nodes_takes_no_hold_from_a_higher_priority() {
    let mut sim = a_wide_gang_behind(pod("single", 4).priority(1).never_preempts());
    sim.run_for(2 * HOUR);
    assert!(sim.message("single").contains(HELD) && !sim.message("g-0").contains(HELD));
}

#[test]
fn without_time_limits_the_hold_keeps_clear_of_pods_that_have_run_for_long() {
    let mut sim = cluster(nodes(2, 4));
    sim.launch(pod("old", 2).on("n0").times(2));
    sim.run_for(10 * HOUR);
    sim.launch(fill("new", "n1", 4));
    sim.launch([pod("large", 4)]);
    sim.run_for(11 * MINUTE);
    assert_eq!(sim.held("Gathering"), ["n1"]);
}

#[test]
fn a_short_pod_preempts_on_held_room_though_a_long_one_like_it_could_not() {
    let mut sim = cluster(nodes(1, 4));
    let running = [pod("base", 2).priority(5), pod("low", 1)];
    sim.launch(running.map(|pod| pod.on("n0").max_runtime(5 * HOUR)));
    sim.launch([pod("large", 4).priority(5).never_preempts()]);
    sim.run_for(11 * MINUTE);
    let like = |name, hours| pod(name, 2).priority(5).max_runtime(hours * HOUR);
    sim.launch([like("long", 9), like("longer", 10), like("short", 1)]);
    sim.run_for(5 * MINUTE);
    assert_eq!(sim.running(""), ["base", "short"]);
}
