//! Who is never a victim, and who is preferred.

use muster_kube::Kind;

use crate::scene::*;

fn high(gpus: u64) -> Pod {
    pod("high", gpus).priority(10)
}

#[test]
fn other_schedulers_pods_and_protected_work_are_never_victims() {
    let mut sim = cluster(nodes(2, 1)).queues([queue("default").guarantee(1.0)]);
    sim.play([pod("theirs", 1).foreign_on("n0").priority(-5), pod("kept", 1).protected()]);
    sim.add_queue(queue("default"));
    sim.add_queue(queue("owed").guarantee(2.0));
    sim.play([high(1), pod("owed", 1).queue("owed")]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_label_that_is_added_after_the_bind_protects_nothing() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("low", 1)]);
    sim.change_pod("low", |pod| pod.label("muster.sh/preemptible", "false"));
    sim.settle_and_restart();
    sim.play([high(1)]);
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn one_protected_member_protects_its_gang() {
    let mut sim = cluster([node("n", 2)]).queues([queue("default").guarantee(2.0)]);
    sim.play([pod("a", 1).gang("g", 2).protected(), pod("b", 1).gang("g", 2)]);
    sim.play([high(1)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn work_is_safe_for_the_min_runtime_of_the_nearest_queue_which_a_restart_does_not_reset() {
    let tree = [
        queue("top").min_runtime(HOUR),
        queue("mid").under("top").min_runtime(5 * MINUTE),
        queue("default").under("mid"),
    ];
    for low in [vec![pod("low", 2)], gang("low", &[1, 1])] {
        let mut sim = cluster([node("n", 2)]).queues(tree.clone());
        sim.launch(low);
        sim.launch([high(2)]);
        sim.assert_waits("high", "Unschedulable", "minRuntime");
        sim.run_for(2 * MINUTE);
        sim.restart_after(SECOND);
        sim.run_until(|sim| !sim.evicted.is_empty());
        assert!((300..=301).contains(&(sim.elapsed() / SECOND)), "{}", sim.elapsed());
        sim.settle_and_restart();
        assert_eq!(sim.running(""), ["high"]);
    }
}

#[test]
fn min_runtime_counts_from_the_gangs_start_not_from_a_replaced_members() {
    let mut sim = cluster([node("n", 2)]).queues([queue("default").min_runtime(5 * MINUTE)]);
    sim.launch(pod("low", 1).gang("low", 2).recreated().times(2));
    sim.run_for(4 * MINUTE);
    sim.finish("low-0", Phase::Failed);
    sim.run_for(MINUTE);
    sim.launch([high(2)]);
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn a_budget_must_allow_all_that_a_plan_takes() {
    for (min_available, expected) in [(3, 0), (2, 2)] {
        let mut sim = cluster([node("n", 4)]);
        sim.add_budget(budget("web", min_available));
        sim.play(pod("web", 1).budget("web").recreated().times(4));
        sim.play([high(2)]);
        assert_eq!(sim.evicted.len(), expected);
        assert_eq!(sim.message("high").contains("PodDisruptionBudget"), expected == 0);
    }
}

#[test]
fn a_plan_goes_round_a_budget() {
    let mut sim = cluster([node("n", 3)]);
    sim.add_budget(budget("web", 1));
    sim.play(
        pod("web", 1).budget("web").times(2).into_iter().chain([pod("dearer", 1).priority(5)]),
    );
    sim.play([high(2)]);
    assert_eq!(
        (sim.running("web").len(), sim.running("dearer").len(), sim.running("high").len()),
        (1, 0, 1)
    );
}

#[test]
fn claimants_that_come_together_or_before_the_status_moves_share_one_allowance() {
    for pause in [0, 10 * SECOND] {
        let mut sim = cluster([node("n", 3)]);
        sim.add_budget(budget("web", 2));
        sim.play(pod("web", 1).budget("web").exits_in(MINUTE).times(3));
        sim.budgets_stall = true;
        for claimant in high(1).times(2) {
            sim.submit([claimant]);
            sim.run_for(pause);
        }
        sim.settle();
        assert_eq!(sim.evicted.len(), 1);
    }
}

#[test]
fn a_count_that_has_not_fallen_is_not_taken_to_show_an_eviction_at_once() {
    let mut sim = cluster([node("n", 3)]);
    sim.add_budget(budget("web", 2));
    sim.play(pod("web", 1).budget("web").times(3));
    sim.budgets_stall = true;
    sim.launch([pod("first", 1).priority(10)]);
    let late = sim.cluster.object(Kind::DisruptionBudget, "web").unwrap().clone();
    sim.apply(Kind::DisruptionBudget, late);
    sim.launch([high(1)]);
    assert_eq!(sim.evicted.len(), 1);
}

#[test]
fn a_terminating_pod_counts_against_a_budget_after_a_restart() {
    let mut sim = cluster([node("n", 3)]);
    sim.add_budget(budget("web", 2));
    sim.play(pod("web", 1).budget("web").exits_in(MINUTE).times(3));
    sim.budgets_stall = true;
    sim.launch([pod("first", 1).priority(10)]);
    sim.restart_after(SECOND);
    sim.launch([high(1)]);
    assert_eq!(sim.evicted.len(), 1);
}

#[test]
fn a_budget_whose_status_is_missing_or_out_of_date_allows_nothing_until_it_is_written() {
    for had_status in [false, true] {
        let mut sim = cluster([node("n", 2)]);
        sim.budgets_stall = !had_status;
        sim.add_budget(budget("web", 1));
        sim.play(pod("web", 1).budget("web").times(2));
        sim.budgets_stall = true;
        sim.add_budget(budget("web", 0));
        sim.run_for(SECOND);
        sim.play([high(1)]);
        assert_eq!(sim.victims(), NONE);
        sim.budgets_stall = false;
        sim.wake_disruption_controller();
        sim.settle_and_restart();
        assert_eq!(sim.running("high"), ["high"]);
    }
}

#[test]
fn a_budget_guards_only_its_own_namespace_and_only_while_it_exists() {
    for namespace in ["other", "team"] {
        let mut sim = cluster([node("n", 1)]);
        let spec = json!({"selector": {}});
        sim.apply(
            Kind::DisruptionBudget,
            json!({"metadata": {"name": "all", "namespace": namespace}, "spec": spec}),
        );
        sim.play([pod("low", 1)]);
        sim.play([high(1)]);
        assert_eq!(sim.evicted.is_empty(), namespace == "team");
        sim.remove(Kind::DisruptionBudget, "all");
        sim.settle();
        assert_eq!(sim.running(""), ["high"]);
    }
}

#[test]
fn a_gang_loses_its_elastic_pods_or_goes_whole() {
    for (gpus, expected) in [(1, 1), (2, 2), (3, 4)] {
        let mut sim = cluster([node("n", 4)]);
        sim.play(pod("g", 1).gang("g", 2).times(4));
        sim.play([high(gpus)]);
        assert_eq!((sim.evicted.len(), sim.causes()), (expected, vec!["Priority"]));
    }
}

#[test]
fn whichever_member_is_in_the_way_goes_as_the_elastic_one() {
    for pool in ["n0", "n1", "n2"] {
        let mut sim = cluster(["n0", "n1", "n2"].map(|name| node(name, 1).label("pool", name)));
        sim.play(pod("g", 1).gang("g", 2).times(3));
        sim.play([high(1).select("pool", pool)]);
        assert_eq!((sim.evicted.len(), sim.node_of("high")), (1, Some(pool)));
    }
}

#[test]
fn an_optional_subgroup_goes_whole_and_alone() {
    let mut sim = cluster([node("n", 4)]);
    let subgroups = json!([{"name": "x", "minMember": 2}, {"name": "y", "minMember": 2}]);
    sim.add_group("g", json!({"minSubGroups": 1, "subGroups": subgroups}));
    sim.play(
        ["x", "y"]
            .into_iter()
            .flat_map(|part| pod(part, 1).group("g").label("muster.sh/subgroup", part).times(2)),
    );
    sim.play([high(1)]);
    assert!(
        [["x-0", "x-1"], ["y-0", "y-1"]].iter().any(|part| sim.victims() == part),
        "{:?}",
        sim.evicted
    );
    assert_eq!(sim.causes(), ["Priority"]);
}

#[test]
fn a_gang_that_goes_is_paid_for_once() {
    let mut sim = cluster(nodes(4, 2));
    sim.play(pod("g", 2).gang("g", 2).times(2));
    sim.play(pod("lone", 2).priority(1).times(2));
    sim.play(high(2).gang("high", 2).times(2));
    assert_eq!(sim.victims(), ["g-0", "g-1"]);
}

#[test]
fn elastic_pods_go_before_lower_priority() {
    let mut sim = cluster(nodes(3, 1));
    sim.play(pod("g", 1).gang("g", 1).priority(5).times(2).into_iter().chain([pod("lowest", 1)]));
    sim.play([high(1)]);
    assert_eq!((sim.running("g").len(), sim.running("lowest").len()), (1, 1));
}

#[test]
fn work_beyond_its_fair_share_goes_first_then_other_queues_then_the_claimants_own() {
    let weighted = |name, weight: u32| queue(name).with(json!({"weight": weight}));
    let mut sim = cluster(nodes(3, 1)).queues([
        weighted("beyond", 0),
        weighted("within", 100),
        queue("own").guarantee(2.0),
    ]);
    sim.play([pod("beyond", 1).queue("beyond").priority(5)]);
    sim.play([pod("within", 1).queue("within").priority(3)]);
    sim.play([pod("own", 1).queue("own")]);
    sim.play([pod("first", 1).queue("own").priority(10)]);
    assert_eq!(sim.victims(), ["beyond"]);
    sim.add_queue(queue("own").guarantee(3.0));
    sim.play([pod("second", 1).queue("own").priority(10)]);
    assert_eq!(sim.victims(), ["beyond", "within"]);
}

#[test]
fn the_lowest_priority_goes_however_long_it_has_run() {
    let mut sim = cluster(nodes(2, 1));
    sim.play([pod("old", 1)]);
    sim.run_for(HOUR);
    sim.play([pod("young", 1).priority(1)]);
    sim.play([high(1)]);
    assert_eq!(sim.victims(), ["old"]);
}

#[test]
fn the_least_work_is_lost_which_is_size_times_time_run() {
    for (large_has_run, expected) in [(10 * MINUTE, "large"), (20 * MINUTE, "small")] {
        let mut sim = cluster([node("n0", 1), node("n1", 4)]);
        sim.play([pod("small", 1).on("n0")]);
        sim.run_for(HOUR - large_has_run);
        sim.play([pod("large", 4)]);
        sim.run_for(large_has_run);
        sim.play([high(1)]);
        assert_eq!(sim.victims(), [expected]);
    }
}

#[test]
fn a_cheap_victim_that_a_dearer_one_makes_needless_is_spared() {
    let mut sim = cluster([node("n", 5)]);
    sim.play([pod("cheap", 1), pod("dear", 4).priority(5)]);
    sim.play([high(4)]);
    assert_eq!(sim.victims(), ["dear"]);
}

#[test]
fn nothing_is_evicted_for_room_that_is_already_clearing() {
    let mut sim = cluster(nodes(2, 1));
    sim.play([pod("leaving", 1).priority(20).exits_in(25 * SECOND), pod("low", 1)]);
    sim.delete("leaving");
    sim.play([high(1)]);
    assert_eq!(sim.running(""), ["high", "low"]);
}
