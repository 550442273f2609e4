//! Work takes the place of lower priority in its own queue.

use muster_kube::Kind;

use crate::scene::*;

#[test]
fn only_a_higher_priority_preempts() {
    for (priority, expected) in [(4, "old"), (5, "old"), (6, "new")] {
        let mut sim = cluster([node("n", 1)]);
        sim.play([pod("old", 1).priority(5).recreated()]);
        sim.play([pod("new", 1).priority(priority)]);
        assert_eq!(sim.running(""), [expected]);
    }
}

#[test]
fn priority_does_not_reach_into_another_queue() {
    let mut sim = cluster([node("n", 4)]).queues(["a", "b"].map(queue));
    sim.play([pod("a", 4).queue("a")]);
    sim.play([pod("b", 4).queue("b").priority(1000)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_full_limit_is_preempted_though_the_cluster_has_room() {
    let mut sim = cluster([node("n", 8)]).queues([queue("default").limit(4.0)]);
    sim.play(pod("low", 1).recreated().exits_in(10 * SECOND).times(4));
    sim.play([pod("high", 4).priority(10)]);
    assert_eq!(
        (sim.running(""), sim.evicted.len(), sim.causes()),
        (vec!["high"], 4, vec!["Priority"])
    );
    sim.assert_waits("low-0r", "OverLimit", "");
}

#[test]
fn a_limit_is_freed_on_one_node_for_a_pod_that_goes_to_another() {
    let mut sim = cluster([node("n0", 4), node("n1", 4).label("pool", "x")])
        .queues([queue("default").limit(4.0)]);
    sim.play(pod("low", 2).on("n0").recreated().times(2));
    sim.play([pod("high", 2).priority(10).select("pool", "x")]);
    assert_eq!((sim.node_of("high"), sim.evicted.len()), (Some("n1"), 1));
}

#[test]
fn one_victim_frees_both_the_node_and_the_limit() {
    let mut sim = cluster([node("n0", 2).label("pool", "x"), node("n1", 4)])
        .queues([queue("default").limit(4.0)]);
    sim.play([pod("in-the-way", 2).on("n0").priority(5), pod("lowest", 2).on("n1")]);
    sim.play([pod("high", 2).priority(10).select("pool", "x")]);
    assert_eq!(sim.victims(), ["in-the-way"]);
}

#[test]
fn a_gang_preempts_only_on_the_nodes_that_it_selects() {
    for (filled, expected) in [(4, &["low-2", "low-3"][..]), (3, &["low-2"])] {
        let rack = |(index, node): (usize, Node)| node.label("rack", ["a", "b"][index / 2]);
        let mut sim = cluster(nodes(4, 4).into_iter().enumerate().map(rack));
        sim.play(
            (0..filled)
                .map(|index| pod(&format!("low-{index}"), 4).on(&format!("n{index}")).recreated()),
        );
        sim.play(pod("high", 4).gang("high", 2).priority(10).select("rack", "b").times(2));
        assert_eq!((sim.victims(), sim.running("high").len()), (expected.to_vec(), 2));
    }
}

#[test]
fn no_victim_is_taken_on_a_node_that_is_cordoned_or_tainted() {
    let taint = json!({"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}});
    let mut sim = cluster([
        Node { cordoned: true, ..node("n0", 1) },
        node("n1", 1).with(taint),
        node("n2", 1),
    ]);
    sim.play([pod("a", 1).on("n0"), pod("b", 1).on("n1"), pod("c", 1).on("n2").priority(5)]);
    sim.play([pod("high", 1).priority(10)]);
    assert_eq!(sim.victims(), ["c"]);
}

#[test]
fn a_pod_that_is_bound_and_has_yet_to_start_is_preempted() {
    let mut sim = cluster([node("n", 1)]);
    sim.submit([pod("low", 1)]);
    sim.run_until(|sim| sim.node_of("low").is_some());
    sim.submit([pod("high", 1).priority(10)]);
    sim.run_until(|sim| !sim.evicted.is_empty());
    assert_eq!(sim.cluster.pods["low"].phase, Phase::Pending);
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn work_with_a_pod_that_never_preempts_takes_no_ones_place() {
    let high = |name| pod(name, 1).priority(10).queue("b");
    let gang = vec![high("g-0").gang("g", 2), high("g-1").gang("g", 2).never_preempts()];
    for (claimant, victims_queue) in
        [(vec![high("p").never_preempts()], "b"), (gang.clone(), "b"), (gang, "a")]
    {
        let mut sim = cluster([node("n", 2)]).queues([queue("a"), queue("b").guarantee(2.0)]);
        sim.play([pod("low", 2).queue(victims_queue)]);
        let name = claimant[0].name.clone();
        sim.play(claimant);
        assert_eq!(sim.running(""), ["low"]);
        sim.assert_waits(&name, "Unschedulable", "preemptionPolicy");
    }
}

#[test]
fn work_whose_bind_was_refused_evicts_no_more_until_a_dry_run_passes() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("low", 1).recreated()]);
    sim.refused = vec!["high".into()];
    sim.submit([pod("high", 1).priority(10)]);
    sim.run_for(HOUR);
    assert_eq!((sim.victims(), sim.running("")), (vec!["low"], vec!["lowr"]));
    sim.restart_after(SECOND);
    sim.run_for(HOUR);
    assert_eq!(sim.victims(), ["low"]);
    sim.refused.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn a_podgroups_priority_class_lets_its_gang_preempt() {
    let mut sim = cluster([node("n", 1)]);
    sim.apply(Kind::PriorityClass, json!({"metadata": {"name": "high"}, "value": 100}));
    sim.add_group("g", json!({"priorityClassName": "high"}));
    sim.play([pod("low", 1).priority(50)]);
    sim.play([pod("member", 1).group("g")]);
    assert_eq!(sim.running(""), ["member"]);
}

#[test]
fn a_victim_may_preempt_in_its_turn_and_the_chain_ends() {
    let mut sim = cluster([node("n0", 1).label("pool", "x"), node("n1", 1)]);
    sim.play([pod("mid", 1).on("n0").priority(5).recreated(), pod("low", 1).on("n1").recreated()]);
    sim.play([pod("high", 1).priority(10).select("pool", "x")]);
    assert_eq!((sim.victims(), sim.running("")), (vec!["low", "mid"], vec!["high", "midr"]));
}

#[test]
fn a_share_preempts_only_as_much_of_a_card_as_it_needs() {
    let mut sim = cluster([node("n", 1).card(40_960)]);
    sim.play(pod("low", 0).gpu_memory(10_240).recreated().times(4));
    sim.play([pod("high", 0).fraction(300).priority(10)]);
    assert_eq!((sim.running("high").len(), sim.evicted.len()), (1, 2));
}

#[test]
fn a_share_of_two_cards_preempts_on_both() {
    let mut sim = cluster([node("n", 2)]);
    sim.play(pod("low", 0).fraction(500).recreated().times(4));
    sim.play([pod("high", 0).fraction(500).cards(2).priority(10)]);
    assert_eq!((sim.running("high").len(), sim.evicted.len()), (1, 2));
}

#[test]
fn a_pod_is_preempted_for_its_host_port_or_its_slot() {
    let listening =
        |name| pod(name, 0).with(json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}}));
    for (slots, low, high) in
        [(110, listening("low"), listening("high")), (2, pod("low", 0), pod("high", 0))]
    {
        let mut sim = cluster([Node { pods: slots, ..node("n", 0) }]);
        sim.play([low, pod("other", 0).priority(1)]);
        sim.play([high.priority(10)]);
        assert_eq!(sim.running(""), ["high", "other"]);
    }
}
