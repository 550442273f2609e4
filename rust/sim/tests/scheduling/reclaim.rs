//! One queue takes room from another, up to its guarantee and then up to its fair share.

use crate::scene::*;

/// Its siblings get the surplus first, so it claims only by a guarantee.
fn humble(name: &str) -> Queue {
    queue(name).with(json!({"priority": -1}))
}

#[test]
fn a_victim_does_not_take_its_place_straight_back() {
    let mut sim =
        cluster([node("n", 8)]).queues([queue("a").guarantee(3.0), queue("b").guarantee(5.0)]);
    sim.play([pod("a", 4).queue("a").recreated(), pod("b-small", 1).queue("b")]);
    sim.play([pod("b-large", 4).queue("b")]);
    assert_eq!((sim.victims(), sim.causes()), (vec!["a"], vec!["Guarantee"]));
    assert_eq!(sim.running(""), ["b-large", "b-small"]);
    sim.assert_waits("ar", "Unschedulable", "");
}

#[test]
fn nothing_is_evicted_for_a_gang_that_would_still_not_fit() {
    let mut sim = cluster(nodes(2, 4)).queues([queue("a"), queue("b").guarantee(8.0)]);
    sim.play([pod("a", 4).queue("a").on("n0"), pod("system", 4).foreign_on("n1")]);
    sim.play(pod("b", 4).queue("b").gang("b", 2).times(2));
    assert_eq!((sim.victims(), sim.held("Gathering")), (vec![], vec![]));
    sim.assert_waits("b-0", "Unschedulable", "only 1 of 2");
}

#[test]
fn a_queue_keeps_what_it_has_within_its_guarantee() {
    let mut sim =
        cluster([node("n", 8)]).queues([humble("a").guarantee(4.0), queue("b").guarantee(8.0)]);
    sim.play(pod("a", 1).queue("a").recreated().times(8));
    sim.play(pod("b", 1).queue("b").priority(1000).times(8));
    assert_eq!((sim.running("a").len(), sim.running("b").len(), sim.evicted.len()), (4, 4, 4));
}

#[test]
fn a_gang_within_its_guarantee_is_safe_whatever_its_minimum_costs() {
    for (first, succeeds) in [(pod("first", 0), false), (pod("first", 1), true)] {
        let mut sim =
            cluster([node("n", 3)]).queues([queue("a").guarantee(2.0), queue("b").guarantee(3.0)]);
        sim.play([first, pod("second", 1)].map(|pod| pod.gang("g", 1).queue("a")));
        if succeeds {
            sim.finish("first", Phase::Succeeded);
        }
        sim.play([pod("borrower", 1)]);
        sim.play([pod("b", 3).queue("b")]);
        assert_eq!(sim.victims(), NONE);
    }
}

#[test]
fn any_pods_may_go_as_long_as_the_queue_keeps_its_guarantee() {
    let mut sim = cluster([node("n0", 4).label("pool", "x"), node("n1", 4)])
        .queues([queue("a").guarantee(4.0), queue("b").guarantee(4.0)]);
    sim.play(pod("old", 1).queue("a").on("n0").recreated().times(4));
    sim.play(pod("young", 1).queue("a").times(4));
    sim.play([pod("b", 4).queue("b").select("pool", "x")]);
    assert_eq!((sim.running("old").len(), sim.running("young").len()), (0, 4));
    assert_eq!(sim.node_of("b"), Some("n0"));
}

#[test]
fn small_pods_do_not_all_go_and_then_claim_the_guarantee_back_from_a_large_one() {
    let mut sim = cluster([node("n0", 3).label("pool", "x"), node("n1", 3)])
        .queues([queue("a").guarantee(5.0), queue("b").guarantee(3.0)]);
    sim.play(pod("small", 1).queue("a").on("n0").recreated().times(3));
    sim.play([pod("large", 3).queue("a").recreated()]);
    sim.play([pod("b", 3).queue("b").select("pool", "x")]);
    assert_eq!(sim.victims(), NONE, "any one of them would fit back into the guarantee");
}

#[test]
fn the_surplus_is_reclaimed_up_to_the_fair_share() {
    for (weight, expected) in [(1, 4), (3, 6)] {
        let mut sim = cluster([node("n", 8)])
            .queues([queue("a"), queue("b").with(json!({"weight": weight}))]);
        sim.play(pod("a", 1).queue("a").priority(1000).recreated().times(8));
        sim.play(pod("b", 1).queue("b").recreated().times(8));
        assert_eq!((sim.running("b").len(), sim.evicted.len()), (expected, expected));
        assert_eq!(sim.causes(), ["FairShare"]);
    }
}

#[test]
fn the_guarantee_is_reclaimed_and_then_a_share_of_the_rest() {
    let mut sim = cluster([node("n", 8)]).queues([queue("a"), queue("b").guarantee(4.0)]);
    sim.play(pod("a", 1).queue("a").recreated().times(8));
    sim.play(pod("b", 1).queue("b").recreated().times(8));
    assert_eq!((sim.running("b").len(), sim.evicted.len()), (6, 6));
    assert_eq!(sim.causes(), ["FairShare", "Guarantee"]);
}

#[test]
fn a_claimant_never_goes_beyond_the_share_that_it_claims() {
    let mut sim = cluster([node("n", 8)]).queues([queue("a"), queue("b")]);
    sim.play(pod("a", 1).queue("a").recreated().times(8));
    sim.launch([pod("b", 5).queue("b")]);
    sim.settle_and_restart();
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_fair_share_takes_nothing_from_a_queue_within_its_own() {
    let mut sim = cluster([node("n0", 4).label("pool", "x"), node("n1", 8)])
        .queues(["a", "b", "c"].map(queue));
    sim.play(
        [pod("a", 4).queue("a").on("n0")]
            .into_iter()
            .chain(pod("c", 4).queue("c").on("n1").times(2)),
    );
    sim.play([pod("b", 4).queue("b").select("pool", "x")]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn work_that_can_never_start_does_not_sway_the_shares_even_when_it_is_new() {
    let mut sim = cluster([node("n0", 4).label("pool", "x"), node("n1", 4)])
        .queues(["a", "b", "c"].map(queue));
    sim.play([pod("a", 4).queue("a").on("n0")]);
    sim.play([pod("b", 1).queue("b").select("pool", "x"), pod("huge", 16).queue("c")]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_guarantee_takes_from_a_queue_within_its_fair_share() {
    let mut sim = cluster([node("n0", 4).label("pool", "x"), node("n1", 8)])
        .queues([queue("a"), queue("b").guarantee(4.0)]);
    sim.play([pod("a", 4).queue("a").on("n0")]);
    sim.play([pod("b", 4).queue("b").select("pool", "x")]);
    assert_eq!((sim.victims(), sim.causes()), (vec!["a"], vec!["Guarantee"]));
}

#[test]
fn elastic_pods_of_two_shapes_both_reclaim() {
    let mut sim = cluster([node("n", 4)]).queues([queue("a"), queue("b").guarantee(4.0)]);
    sim.play(
        pod("a", 1)
            .queue("a")
            .recreated()
            .times(3)
            .into_iter()
            .chain([pod("g-0", 1).gang("g", 1).queue("b")]),
    );
    sim.play([pod("g-1", 1), pod("g-2", 2)].map(|pod| pod.gang("g", 1).queue("b")));
    assert_eq!(sim.running(""), ["g-0", "g-1", "g-2"]);
}

#[test]
fn a_huge_waiting_job_does_not_cost_its_queue_its_guarantee() {
    let mut sim = cluster(nodes(2, 4)).queues([queue("a"), humble("b").guarantee(4.0)]);
    sim.play(pod("a", 4).queue("a").recreated().times(2));
    sim.play([pod("huge", 8).queue("b").priority(10), pod("small", 4).queue("b")]);
    assert_eq!((sim.running("small").len(), sim.evicted.len()), (1, 1));
}

#[test]
fn one_plan_takes_its_own_lower_priority_to_fit_the_guarantee_and_reclaims_the_rest() {
    let mut sim = cluster([node("n", 4)]).queues([queue("a"), humble("b").guarantee(4.0)]);
    sim.play([pod("a", 2).queue("a").recreated(), pod("low", 2).queue("b").recreated()]);
    sim.play([pod("high", 4).queue("b").priority(10)]);
    assert_eq!((sim.victims(), sim.causes()), (vec!["a", "low"], vec!["Guarantee", "Priority"]));
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn a_guarantee_of_cpus_is_reclaimed_like_one_of_gpus() {
    let mut sim = cluster([node("n", 0).host(8, 8)])
        .queues([queue("a"), humble("b").with(json!({"guarantee": {"cpu": 6}}))]);
    sim.play(pod("a", 0).host(2, 0).queue("a").recreated().times(4));
    sim.play(pod("b", 0).host(2, 0).queue("b").times(4));
    assert_eq!(
        (sim.running("b").len(), sim.evicted.len(), sim.causes()),
        (3, 3, vec!["Guarantee"])
    );
}

#[test]
fn a_guarantee_is_reclaimed_from_a_sibling_that_fills_the_parents_limit() {
    let tree =
        [queue("top").limit(4.0), queue("a").under("top"), humble("b").under("top").guarantee(3.0)];
    let mut sim = cluster([node("n", 16)]).queues(tree);
    sim.play(pod("a", 1).queue("a").recreated().times(4).into_iter().chain([pod("outside", 1)]));
    sim.play([pod("b", 3).queue("b")]);
    assert_eq!((sim.running("a").len(), sim.evicted.len()), (1, 3));
    assert_eq!((sim.running("b").len(), sim.running("outside").len()), (1, 1));
}

#[test]
fn a_queue_at_its_own_limit_evicts_no_one_else() {
    let mut sim =
        cluster([node("n", 4)]).queues([queue("a"), queue("b").guarantee(2.0).limit(2.0)]);
    sim.play([pod("a", 2).queue("a"), pod("first", 2).queue("b")]);
    sim.play([pod("second", 2).queue("b")]);
    assert_eq!(sim.victims(), NONE);
    sim.assert_waits("second", "OverLimit", "");
}

#[test]
fn a_guarantee_counts_for_the_claimant_at_any_level_of_its_side() {
    let tree = [
        queue("a"),
        humble("top").guarantee(4.0),
        queue("mid").under("top"),
        queue("leaf").under("mid"),
    ];
    let mut sim = cluster([node("n", 8)]).queues(tree);
    sim.play(pod("a", 1).queue("a").recreated().times(8));
    sim.play(pod("leaf", 1).queue("leaf").times(8));
    assert_eq!(
        (sim.running("leaf").len(), sim.evicted.len(), sim.causes()),
        (4, 4, vec!["Guarantee"])
    );
}

#[test]
fn a_guarantee_protects_the_victim_at_every_level_of_its_side() {
    for (top, leaf) in [(6.0, 0.0), (0.0, 6.0)] {
        let tree = [
            humble("top").guarantee(top),
            queue("a").under("top").guarantee(leaf),
            queue("b").guarantee(8.0),
        ];
        let mut sim = cluster([node("n", 8)]).queues(tree);
        sim.play(pod("a", 1).queue("a").recreated().times(8));
        sim.play(pod("b", 1).queue("b").times(8));
        assert_eq!((sim.running("a").len(), sim.evicted.len()), (6, 2));
    }
}

#[test]
fn a_parents_guarantee_does_not_protect_one_child_from_another() {
    let tree = [
        queue("top").guarantee(8.0),
        queue("a").under("top"),
        humble("b").under("top").guarantee(2.0),
    ];
    let mut sim = cluster([node("n", 8)]).queues(tree);
    sim.play(pod("a", 1).queue("a").recreated().times(8));
    sim.play(pod("b", 1).queue("b").times(8));
    assert_eq!((sim.running("b").len(), sim.evicted.len()), (2, 2));
}

#[test]
fn fair_shares_are_compared_between_the_topmost_queues_of_the_two_sides() {
    let tree = [queue("r"), queue("x").under("r"), queue("y").under("r"), queue("s")];
    let mut sim = cluster([node("n", 8)]).queues(tree);
    for leaf in ["s", "x", "y"] {
        sim.play(pod(leaf, 1).queue(leaf).recreated().times(8));
    }
    assert_eq!(["s", "x", "y"].map(|leaf| sim.running(leaf).len()), [4, 2, 2]);
    assert_eq!(sim.evicted.len(), 6);
}

#[test]
fn reclaim_reaches_across_a_deep_tree() {
    let mut sim = cluster([node("n", 8)]);
    for side in ["a", "b"] {
        sim.add_queue(queue(&format!("{side}0")));
        (1..16).for_each(|depth| {
            sim.add_queue(queue(&format!("{side}{depth}")).under(&format!("{side}{}", depth - 1)))
        });
    }
    sim.add_queue(queue("b15").under("b14").guarantee(6.0));
    sim.play(pod("a", 2).queue("a15").recreated().times(4));
    sim.play([pod("b", 6).queue("b15")]);
    assert_eq!((sim.running("b").len(), sim.evicted.len()), (1, 3));
}

#[test]
fn a_share_is_reclaimed_from_the_sharers_of_one_card() {
    let mut sim = cluster([node("n", 2)]).queues([queue("a"), humble("b").guarantee(0.5)]);
    sim.play(pod("a", 0).fraction(250).queue("a").recreated().times(8));
    sim.play([pod("b", 0).fraction(500).queue("b")]);
    assert_eq!((sim.running("b").len(), sim.evicted.len()), (1, 2));
    assert_eq!(sim.count("create-holder"), 2, "the card keeps its holder");
}

#[test]
fn a_whole_card_is_reclaimed_from_its_fewest_sharers() {
    let mut sim = cluster([node("n", 2)]).queues([queue("a"), humble("b").guarantee(1.0)]);
    sim.play(pod("half", 0).fraction(500).queue("a").recreated().times(2));
    sim.play([pod("alone", 0).fraction(600).queue("a").recreated()]);
    sim.play([pod("b", 1).queue("b")]);
    assert_eq!((sim.victims(), sim.running("b").len()), (vec!["alone"], 1));
}

#[test]
fn a_share_reclaims_a_whole_card_and_gets_a_holder_for_it() {
    for share in [pod("b", 0).fraction(500), pod("b", 0).gpu_memory(8192)] {
        let mut sim = cluster([node("n", 1)]).queues([queue("a"), humble("b").guarantee(1.0)]);
        sim.play([pod("a", 1).queue("a").recreated().exits_in(20 * SECOND)]);
        sim.play([share.queue("b")]);
        assert_eq!((sim.victims(), sim.running("")), (vec!["a"], vec!["b"]));
    }
}

#[test]
fn a_card_with_a_sharer_that_must_stay_is_not_reclaimed() {
    let mut sim = cluster([node("n", 1)]).queues([
        queue("a"),
        queue("b").guarantee(1.0),
        queue("c").guarantee(0.1),
    ]);
    sim.play([pod("a", 0).fraction(800).queue("a"), pod("c", 0).fraction(100).queue("c")]);
    sim.play([pod("b", 1).queue("b")]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_lowered_guarantee_is_reclaimed_with_no_new_pod() {
    let mut sim =
        cluster([node("n", 4)]).queues([queue("a").guarantee(4.0), queue("b").guarantee(4.0)]);
    sim.play([pod("a", 4).queue("a").recreated()]);
    sim.play([pod("b", 4).queue("b")]);
    assert_eq!(sim.victims(), NONE);
    sim.add_queue(queue("a"));
    sim.settle_and_restart();
    assert_eq!((sim.victims(), sim.running("")), (vec!["a"], vec!["b"]));
}
