use muster_kube::Kind;

use crate::scene::*;

#[test]
fn two_gangs_do_not_each_get_a_part() {
    let mut sim = cluster(nodes(4, 8));
    for (a, b) in gang("a", &[8; 4]).into_iter().zip(gang("b", &[8; 4])) {
        for pod in [a, b] {
            sim.submit([pod]);
            sim.run_for(SECOND);
        }
    }
    sim.settle_and_restart();
    assert_eq!((sim.running("a").len(), sim.running("b").len()), (4, 0));
    (0..4).for_each(|index| sim.finish(&format!("a-{index}"), Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!(sim.running("b").len(), 4);
}

#[test]
fn a_gang_says_how_many_members_would_fit() {
    let mut sim = cluster(nodes(2, 4));
    sim.submit([pod("system", 4).foreign_on("n1")]);
    sim.play(gang("g", &[4, 4]).into_iter().chain(gang("huge", &[4, 4, 4])));
    sim.assert_waits("g-0", "Unschedulable", "only 1 of 2 members could fit");
    sim.assert_waits("huge-0", "Unschedulable", "can never start");
}

#[test]
fn a_gang_fits_where_the_greedy_order_does_not() {
    // Each node must take one 3 and two 2s. The largest first, on the fullest node, takes two 3s.
    for node_count in [2, 60] {
        for strategy in ["pack", "spread"] {
            let mut sim = cluster(nodes(node_count, 7));
            sim.configure(json!({"placement": {"strategy": strategy}}));
            sim.play(gang("g", &[2, 3, 2].repeat(node_count)));
            assert_eq!(sim.running("g").len(), 3 * node_count);
        }
    }
}

#[test]
fn a_member_that_could_go_anywhere_leaves_room_for_one_that_cannot() {
    let mut sim = cluster([node("a", 4).label("disk", "fast"), node("b", 8)]);
    sim.play([pod("any", 4).gang("g", 2), pod("picky", 2).gang("g", 2).select("disk", "fast")]);
    assert_eq!((sim.node_of("any"), sim.node_of("picky")), (Some("b"), Some("a")));
}

#[test]
fn the_minimum_is_met_by_whichever_members_fit() {
    let mut sim = cluster([node("n", 4)]);
    sim.play([pod("a", 4), pod("b", 3), pod("c", 2), pod("d", 2)].map(|pod| pod.gang("g", 2)));
    assert_eq!(sim.running(""), ["c", "d"]);
}

#[test]
fn elastic_pods_come_after_other_gangs_minimums() {
    let mut sim = cluster([node("n", 5)]);
    sim.play(pod("a", 1).gang("a", 2).times(5).into_iter().chain(gang("b", &[1, 1])));
    assert_eq!((sim.running("a").len(), sim.running("b").len()), (3, 2));
    sim.finish("b-0", Phase::Succeeded);
    sim.settle_and_restart();
    assert_eq!(sim.running("a").len(), 4);
}

#[test]
fn pods_wait_for_their_podgroup_which_then_describes_the_gang() {
    let mut sim = cluster([node("n", 3)]);
    sim.add_queue(queue("vision"));
    sim.play(pod("p", 1).group("g").queue("elsewhere").times(2));
    sim.assert_waits("p-0", "WaitingForMembers", "no PodGroup g");
    sim.add_group("g", json!({"minMember": 3, "queue": "vision"}));
    sim.settle_and_restart();
    sim.assert_waits("p-1", "WaitingForMembers", "2 of 3");
    assert_eq!(sim.status(Kind::PodGroup, "g")["phase"], "Pending");
    sim.play([pod("p-2", 1).group("g")]);
    let status = sim.status(Kind::PodGroup, "g");
    assert_eq!(
        (&status["phase"], &status["bound"], &status["waiting"]),
        (&json!("Running"), &json!(3), &json!(0))
    );
    assert_eq!(sim.status(Kind::Queue, "vision")["allocated"][GPU], "3");
}

#[test]
fn a_podgroups_priority_class_orders_its_gang() {
    let mut sim = cluster([node("n", 1)]);
    sim.add_group("g", json!({"priorityClassName": "high"}));
    sim.apply(Kind::PriorityClass, json!({"metadata": {"name": "high"}, "value": 100}));
    sim.play([pod("a", 1).priority(50), pod("b", 1).group("g")]);
    assert_eq!(sim.running(""), ["b"]);
}

fn serving(sim: &mut Sim) {
    let subgroups = json!([
        {"name": "prefill", "minMember": 2},
        {"name": "decode", "minSubGroups": 1},
        {"name": "decode-0", "parent": "decode", "minMember": 2},
        {"name": "decode-1", "parent": "decode", "minMember": 2},
    ]);
    sim.add_group("serve", json!({"subGroups": subgroups}));
    for (subgroup, gpus) in [("prefill", 1), ("decode-0", 2), ("decode-1", 1)] {
        sim.submit(
            pod(subgroup, gpus).group("serve").label("muster.sh/subgroup", subgroup).times(2),
        );
    }
    sim.settle_and_restart();
}

#[test]
fn a_parent_needs_k_of_its_children_and_each_child_comes_whole() {
    for (gpus, expected) in [(3, [0, 0, 0]), (5, [2, 0, 2]), (7, [2, 2, 0]), (8, [2, 2, 2])] {
        let mut sim = cluster([node("n", gpus)]);
        serving(&mut sim);
        assert_eq!(
            ["prefill", "decode-0", "decode-1"].map(|part| sim.running(part).len()),
            expected,
            "{gpus} GPUs"
        );
    }
}

#[test]
fn a_broken_subgroup_that_the_gang_can_do_without_is_released_alone() {
    let mut sim = cluster([node("n", 8)]);
    serving(&mut sim);
    sim.finish("decode-1-0", Phase::Failed);
    sim.settle_and_restart();
    assert_eq!(sim.evicted, ["decode-1-1"]);
}

#[test]
fn members_that_succeeded_are_not_missing() {
    // The pod stays; is deleted in sight of the scheduler; comes and goes while there is none.
    for (deleted, unseen) in [(false, false), (true, false), (true, true)] {
        let mut sim = cluster([node("n", 4)]);
        sim.play(gang("g", &[1; 4]));
        if unseen {
            sim.restart_after(MINUTE);
        }
        sim.finish("g-0", Phase::Succeeded);
        if deleted {
            sim.delete("g-0");
        }
        sim.settle_and_restart();
        sim.play([pod("next", 1)]);
        assert_eq!(sim.evicted, NONE);
        assert_eq!(sim.node_of("next"), Some("n"));
    }
}

#[test]
fn a_success_is_remembered_after_its_pod_is_gone() {
    let mut sim = cluster([node("n", 3)]);
    sim.play(pod("g", 1).gang("Gang_1", 3).recreated().times(3));
    sim.finish("g-0", Phase::Succeeded);
    sim.delete("g-0");
    sim.settle_and_restart();
    sim.finish("g-1", Phase::Failed);
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["g-1r", "g-2"]);
    ["g-1r", "g-2"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!(sim.count("record"), 2, "one to store it, and one to remove it");
}

#[test]
fn a_jobs_last_completions_start_though_they_are_fewer_than_the_minimum() {
    let mut sim = cluster([node("n", 4)]);
    sim.play(pod("first", 1).gang("g", 4).recreated().times(4));
    (0..4).for_each(|index| sim.finish(&format!("first-{index}"), Phase::Succeeded));
    sim.run_for(MINUTE);
    sim.play(pod("last", 1).gang("g", 4).recreated().times(2));
    assert_eq!(sim.running("last").len(), 2);
}

#[test]
fn an_earlier_run_under_the_same_name_gives_no_credit() {
    let mut sim = cluster([node("n", 2)]);
    sim.play(gang("g", &[1, 1]));
    ["g-0", "g-1"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    sim.run_for(MINUTE);
    sim.play([pod("again", 1).gang("g", 2)]);
    sim.assert_waits("again", "WaitingForMembers", "1 of 2");
}

#[test]
fn a_job_that_partly_finished_and_shrank_leaks_no_quota() {
    let mut sim = cluster([node("n", 16)]);
    sim.add_queue(queue("default").limit(8.0));
    sim.play(pod("job", 1).gang("job", 8).times(8));
    (0..6).for_each(|index| sim.finish(&format!("job-{index}"), Phase::Succeeded));
    ["job-6", "job-7"].into_iter().for_each(|name| sim.change_pod(name, |pod| pod.gang("job", 4)));
    sim.play([pod("six", 6), pod("one", 1)]);
    assert_eq!(sim.running(""), ["job-6", "job-7", "six"]);
    sim.assert_waits("one", "OverLimit", "limit of 8 nvidia.com/gpu");
}

#[test]
fn a_job_that_is_deleted_and_made_again_at_once_inherits_no_credit() {
    for unseen in [false, true] {
        let mut sim = cluster([node("n", 4)]);
        sim.play(gang("g", &[1; 4]));
        (0..3).for_each(|index| sim.finish(&format!("g-{index}"), Phase::Succeeded));
        (0..2).for_each(|index| sim.delete(&format!("g-{index}")));
        sim.run_for(MINUTE);
        if unseen {
            sim.restart_after(SECOND);
        }
        sim.finish("g-3", Phase::Succeeded);
        sim.run_for(if unseen { 0 } else { MINUTE });
        ["g-2", "g-3"].into_iter().for_each(|name| sim.delete(name));
        sim.play([pod("again", 1).gang("g", 4)]);
        sim.assert_waits("again", "WaitingForMembers", "1 of 4");
    }
}

#[test]
fn a_success_still_counts_after_every_other_member_has_been_replaced() {
    let mut sim = cluster([node("n", 2)]);
    sim.play([pod("a", 1).gang("g", 2), pod("b", 1).gang("g", 2), pod("c", 1).gang("g", 2)]);
    sim.run_for(MINUTE);
    sim.finish("a", Phase::Succeeded);
    sim.run_for(MINUTE);
    sim.finish("b", Phase::Failed);
    sim.play([pod("d", 1).gang("g", 2)]);
    sim.finish("c", Phase::Failed);
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["d"]);
}

#[test]
fn an_elastic_pod_whose_holder_never_starts_does_not_hold_up_the_minimum() {
    let mut sim = cluster([node("a", 1), Node { stalls_holders: true, ..node("b", 1) }]);
    sim.submit(pod("g", 0).fraction(600).gang("g", 1).times(2));
    sim.run_for(SECOND);
    assert_eq!(sim.running(""), ["g-0"]);
}

#[test]
fn an_elastic_pod_is_not_bound_before_the_minimum() {
    let mut sim = cluster([Node { stalls_holders: true, ..node("n", 1) }]);
    sim.submit([pod("a", 0).fraction(600).gang("g", 1), pod("b", 0).gang("g", 1)]);
    sim.run_for(MINUTE);
    assert_eq!(sim.running(""), NONE);
    sim.assert_waits("b", "WaitingForCard", "");
}
