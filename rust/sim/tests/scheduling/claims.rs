//! What happens between a plan and its claimant's bind, and what is left to read afterwards.

use muster_kube::Kind;

use crate::scene::*;

fn high(gpus: u64) -> Pod {
    pod("high", gpus).priority(10)
}

/// One node, full of `low`.
fn filled_by(low: impl IntoIterator<Item = Pod>) -> Sim {
    let low: Vec<Pod> = low.into_iter().collect();
    let mut sim = cluster([node("n", low.iter().map(|pod| pod.gpus).sum())]);
    sim.play(low);
    sim
}

#[test]
fn the_hold_is_stored_first_then_the_record_and_the_mark_and_then_the_victim_is_deleted() {
    let mut sim = filled_by([pod("low", 1).exits_in(20 * SECOND)]);
    sim.launch([high(1)]);
    let first =
        |purpose| sim.requests.iter().position(|request| request.purpose == purpose).unwrap();
    assert!(["record", "eviction-record", "mark-disrupted", "evict"].map(first).is_sorted());
    assert_eq!(
        sim.cluster.pods["low"].conditions["DisruptionTarget"]["reason"],
        "PreemptionByScheduler"
    );
    assert_eq!((sim.held("Evicting"), sim.told("Preempted")), (vec!["n"], vec!["low"]));
    assert_eq!(sim.cluster.pods["high"].nominated.as_deref(), Some("n"));
    sim.assert_waits("high", "WaitingForRoom", "");
    assert_eq!(
        (sim.metric("muster_holds", ""), sim.metric("muster_waiting_pods", "WaitingForRoom")),
        (1.0, 1.0)
    );
    sim.settle();
    assert_eq!(
        (sim.running(""), sim.metric("muster_evictions_total", "priority")),
        (vec!["high"], 1.0)
    );
}

#[test]
fn each_member_of_a_claimant_is_nominated_to_the_node_that_it_gets() {
    let mut sim = cluster(nodes(2, 4));
    sim.play(pod("low", 4).exits_in(20 * SECOND).times(2));
    sim.launch(high(4).gang("high", 2).times(2));
    let nominated =
        ["high-0", "high-1"].map(|name| sim.cluster.pods[name].nominated.clone().unwrap());
    sim.settle_and_restart();
    assert_eq!(["high-0", "high-1"].map(|name| sim.node_of(name).unwrap()), nominated);
}

#[test]
fn room_is_held_while_victims_leave_at_different_speeds() {
    for restarts in [false, true] {
        let mut sim = cluster([node("n", 8)]).queues([queue("a"), queue("b").guarantee(8.0)]);
        sim.play(
            [pod("fast", 4), pod("slow", 4).exits_in(30 * SECOND)]
                .map(|pod| pod.queue("a").recreated()),
        );
        sim.launch([pod("b", 8).queue("b")]);
        if restarts {
            sim.restart_after(5 * SECOND);
        }
        sim.run_for(27 * SECOND);
        assert_eq!(sim.running(""), NONE);
        sim.run_for(2 * SECOND);
        assert_eq!(sim.running(""), ["b"]);
        sim.settle_and_restart();
        assert_eq!(sim.victims(), ["fast", "slow"]);
    }
}

#[test]
fn a_claimant_starts_in_the_room_that_it_cleared_though_other_room_is_free_by_then() {
    for cleared in ["n0", "n1"] {
        let mut sim = cluster(nodes(2, 4));
        let priority = |node| if node == cleared { 0 } else { 5 };
        for node in ["n0", "n1"] {
            sim.play([pod(node, 4).priority(priority(node)).exits_in(20 * SECOND)]);
        }
        sim.launch([high(4)]);
        assert_eq!(sim.held("Evicting"), [cleared]);
        sim.restart_after(MINUTE);
        sim.delete(if cleared == "n0" { "n1" } else { "n0" });
        sim.settle_and_restart();
        assert_eq!(sim.node_of("high"), Some(cleared));
    }
}

#[test]
fn a_crash_after_any_write_loses_nothing_and_evicts_no_one_more() {
    for (writes, seed) in (1..=16).flat_map(|writes| [(writes, 0), (writes, 1)]) {
        let mut sim = Sim::new(seed);
        nodes(3, 2).into_iter().for_each(|node| sim.add_node(node));
        sim.play(pod("low", 2).gang("low", 2).recreated().exits_in(5 * SECOND).times(2));
        sim.play([pod("bystander", 2).priority(5)]);
        let before = sim.requests.len();
        sim.concurrency = 1;
        sim.submit([high(2)]);
        sim.run_until(|sim| sim.requests.len() >= before + writes || sim.node_of("high").is_some());
        sim.restart_after(2 * SECOND);
        sim.settle_and_restart();
        assert_eq!(sim.victims(), ["low-0", "low-1"], "after {writes} writes");
        assert_eq!((sim.running(""), sim.causes()), (vec!["bystander", "high"], vec!["Priority"]));
    }
}

#[test]
fn a_gang_whose_eviction_a_crash_cut_short_goes_whole_even_if_the_claimant_has_gone() {
    let mut sim = filled_by(pod("low", 1).gang("low", 4).times(4));
    sim.concurrency = 1;
    sim.submit([high(1)]);
    sim.run_until(|sim| !sim.evicted.is_empty());
    sim.restart_after(MINUTE);
    sim.delete("high");
    sim.settle_and_restart();
    assert_eq!(sim.running(""), NONE);
}

#[test]
fn a_shares_hold_survives_a_restart() {
    let mut sim = cluster([node("n", 1)]);
    sim.play(
        [pod("fast", 0), pod("slow", 0).exits_in(30 * SECOND)]
            .map(|pod| pod.fraction(500).recreated()),
    );
    sim.launch([high(0).fraction(800)]);
    sim.restart_after(SECOND);
    sim.settle_and_restart();
    assert_eq!((sim.victims(), sim.running("")), (vec!["fast", "slow"], vec!["high"]));
}

#[test]
fn nothing_is_evicted_while_the_hold_cannot_be_stored() {
    let mut sim = filled_by([pod("low", 1)]);
    sim.refused_writes = vec![("record", "")];
    sim.submit([high(1)]);
    sim.run_for(30 * MINUTE);
    assert_eq!((sim.victims(), sim.count("mark-disrupted")), (vec![], 0));
    assert!(sim.count("record") < 200, "{} tries", sim.count("record"));
    sim.refused_writes.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn a_refused_record_or_mark_does_not_stop_the_eviction() {
    for purpose in ["eviction-record", "mark-disrupted"] {
        let mut sim = filled_by([pod("low", 1)]);
        sim.refused_writes = vec![(purpose, "")];
        sim.play([high(1)]);
        assert_eq!(sim.running(""), ["high"]);
    }
}

#[test]
fn the_claimant_starts_sooner_if_room_opens_elsewhere() {
    let mut sim = filled_by([pod("low", 1).exits_in(MINUTE)]);
    sim.launch([high(1)]);
    sim.add_node(node("new", 1));
    sim.run_for(SECOND);
    assert_eq!((sim.node_of("high"), sim.held("Evicting")), (Some("new"), vec![]));
}

#[test]
fn a_claimant_that_is_deleted_gives_its_room_back() {
    for unseen in [false, true] {
        let mut sim = filled_by([pod("low", 1).recreated().exits_in(20 * SECOND)]);
        sim.launch([high(1)]);
        if unseen {
            sim.restart_after(SECOND);
        }
        sim.delete("high");
        sim.run_for(20 * SECOND);
        assert_eq!(sim.running(""), ["lowr"]);
        sim.settle_and_restart();
    }
}

#[test]
fn a_nomination_is_cleared_when_its_node_can_no_longer_be_used() {
    let mut sim = filled_by([pod("low", 1).exits_in(20 * SECOND)]);
    sim.launch([high(1)]);
    sim.change_node("n", |node| node.cordoned = true);
    sim.settle_and_restart();
    assert_eq!(sim.cluster.pods["high"].nominated, None);
    sim.assert_waits("high", "Unschedulable", "cordoned");
}

#[test]
fn two_claimants_do_not_count_on_the_same_room() {
    let mut sim = filled_by(pod("low", 2).recreated().exits_in(20 * SECOND).times(3));
    sim.launch([pod("first", 2).priority(10)]);
    sim.launch([pod("second", 2).priority(10)]);
    assert_eq!(sim.evicted.len(), 2);
    sim.settle_and_restart();
    assert_eq!((sim.evicted.len(), sim.running("low").len()), (2, 1));
}

#[test]
fn two_claimants_of_one_card_both_start() {
    let mut sim = filled_by([pod("low", 1).exits_in(20 * SECOND)]);
    sim.play(high(0).fraction(300).times(2));
    assert_eq!(sim.running(""), ["high-0", "high-1"]);
}

#[test]
fn room_gathered_later_does_not_take_the_limit_from_a_claimant() {
    let leaves = [queue("a").guarantee(2.0), queue("b"), queue("c").guarantee(2.0)];
    let mut sim = cluster(["x", "y"].map(|name| node(name, 4).label("pool", name)))
        .queues(leaves.map(|leaf| leaf.under("top")).into_iter().chain([queue("top").limit(4.0)]));
    sim.launch(
        [pod("victim", 2).on("x").exits_in(30 * SECOND), pod("other", 2).on("y").priority(1)]
            .map(|pod| pod.queue("b")),
    );
    sim.submit(pod("g", 1).gang("g", 2).queue("c").select("pool", "y").never_preempts().times(2));
    sim.run_for(10 * MINUTE - 10 * SECOND);
    sim.play([pod("claimant", 2).queue("a").select("pool", "x")]);
    assert_eq!(sim.running(""), ["claimant", "other"]);
}

#[test]
fn a_second_claimant_uses_what_the_first_ones_victim_leaves_over() {
    let mut sim = filled_by([pod("large", 4).exits_in(20 * SECOND), pod("small", 2).priority(1)]);
    sim.launch([pod("first", 2).priority(10)]);
    sim.play([pod("second", 2).priority(10)]);
    assert_eq!(sim.running(""), ["first", "second", "small"]);
}

#[test]
fn a_victim_that_never_exits_blocks_no_one_and_is_gone_round_after_the_timeout() {
    for restarts in [false, true] {
        let mut sim = cluster(nodes(2, 4));
        sim.play([
            pod("stuck", 4).on("n0").never_exits().grace(45 * SECOND),
            pod("other", 4).on("n1").priority(1),
        ]);
        sim.launch([high(4)]);
        sim.launch([pod("cpu", 0).host(1, 1)]);
        assert_eq!(sim.running("cpu"), ["cpu"]);
        if restarts {
            sim.restart_after(SECOND);
        }
        sim.run_for(99 * SECOND);
        assert_eq!((sim.victims(), sim.metric("muster_stuck_pods", "")), (vec!["stuck"], 0.0));
        sim.run_for(4 * SECOND);
        assert_eq!(
            (sim.victims(), sim.metric("muster_stuck_pods", "")),
            (vec!["other", "stuck"], 1.0)
        );
        sim.play([pod("late", 4)]);
        assert_eq!((sim.node_of("high"), sim.node_of("late")), (Some("n1"), None));
    }
}

#[test]
fn a_claimant_with_no_way_round_a_stuck_victim_gives_up_its_hold() {
    let mut sim = filled_by([pod("stuck", 2).never_exits(), pod("low", 2).recreated()]);
    sim.play([high(4)]);
    assert_eq!((sim.victims(), sim.running("")), (vec!["low", "stuck"], vec!["lowr"]));
    sim.assert_waits("high", "Unschedulable", "");
}

#[test]
fn a_victim_whose_deletion_is_refused_is_gone_round_after_the_timeout() {
    let mut sim = cluster(nodes(2, 4));
    sim.play([pod("guarded", 4).on("n0"), pod("other", 4).on("n1").priority(1)]);
    sim.refused_writes = vec![("evict", "guarded")];
    sim.launch([high(4)]);
    sim.run_for(55 * SECOND);
    assert_eq!(sim.victims(), NONE);
    sim.run_for(2 * MINUTE);
    assert_eq!((sim.victims(), sim.node_of("high")), (vec!["other"], Some("n1")));
    sim.refused_writes.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["guarded", "high"], "a victim that is no longer needed is spared");
}

#[test]
fn a_victim_that_could_not_be_deleted_is_not_chosen_again() {
    let mut sim = cluster(nodes(3, 1));
    sim.play(pod("guarded", 1).times(2).into_iter().chain([pod("dearer", 1).priority(5)]));
    sim.refused_writes = vec![("evict", "guarded")];
    sim.play([high(1)]);
    assert_eq!(sim.running(""), ["guarded-0", "guarded-1", "high"]);
}

#[test]
fn a_victim_that_could_not_be_deleted_is_tried_again_after_an_hour() {
    let mut sim = cluster(nodes(2, 1));
    sim.play([pod("guarded", 1), pod("dearer", 1).priority(5)]);
    sim.refused_writes = vec![("evict", "guarded")];
    sim.launch([high(1)]);
    sim.run_for(5 * MINUTE);
    sim.refused_writes.clear();
    sim.launch([pod("next", 1).priority(10)]);
    sim.run_for(50 * MINUTE);
    assert_eq!(sim.running(""), ["guarded", "high"]);
    sim.settle();
    assert_eq!(sim.running(""), ["high", "next"]);
}

#[test]
fn a_grace_period_is_cut_to_the_maximum() {
    let mut sim = filled_by([pod("low", 1).grace(24 * HOUR).exits_in(24 * HOUR)]);
    sim.launch([high(1)]);
    sim.run_for(HOUR - MINUTE);
    assert_eq!(sim.running(""), NONE);
    sim.run_for(MINUTE);
    assert_eq!(sim.running(""), ["high"]);
}

#[test]
fn a_claim_that_cannot_be_stored_keeps_no_room_from_other_work() {
    let mut sim = cluster([node("n", 2)]);
    sim.play([pod("low", 1)]);
    sim.refused_writes = vec![("record", "")];
    sim.launch([high(2)]);
    sim.launch([pod("small", 1)]);
    assert_eq!(sim.running(""), ["low", "small"]);
}

#[test]
fn a_claimant_whose_holder_is_always_refused_stops_evicting() {
    let mut sim = filled_by([pod("low", 1).recreated()]);
    sim.refused = vec!["holders".into()];
    sim.submit([high(0).fraction(500)]);
    sim.run_for(3 * HOUR);
    assert!((1..=2).contains(&sim.evicted.len()), "{:?}", sim.evicted);
}

#[test]
fn a_record_in_the_victims_namespace_tells_which_queue_took_their_place_and_why() {
    let mut sim = cluster([node("n", 2)]).queues([queue("a"), queue("b").guarantee(2.0)]);
    sim.play(
        [
            pod("x", 1).gang("g", 1).namespace("vision").owned_by("StatefulSet", "trainer"),
            pod("y", 1).namespace("speech"),
        ]
        .map(|pod| pod.queue("a")),
    );
    let uid = sim.cluster.pods["x"].uid.clone();
    sim.play([pod("claimant", 2).queue("b")]);
    let records: Vec<&Value> = sim.cluster.all(Kind::EvictionRecord).collect();
    assert_eq!(
        records.iter().map(|record| &record["metadata"]["namespace"]).collect::<Vec<_>>(),
        ["speech", "vision"]
    );
    let spec = &records[1]["spec"];
    assert_eq!((&spec["cause"], &spec["count"]), (&json!("Guarantee"), &json!(1)));
    assert_eq!(spec["claimant"], json!({"queue": "b"}));
    assert_eq!(
        spec["pods"],
        json!([{"name": "x", "uid": uid, "node": "n", "queue": "a", "gang": "g", "owner": "StatefulSet/trainer"}])
    );
}

#[test]
fn many_victims_share_records_of_500() {
    let mut sim = cluster([Node { pods: 600, ..node("n", 501) }]);
    sim.play(pod("low", 1).on("n").times(501));
    sim.play([high(501)]);
    let mut counts: Vec<usize> =
        sim.records().iter().map(|spec| spec["pods"].as_array().unwrap().len()).collect();
    counts.sort_unstable();
    assert_eq!(counts, [1, 500]);
    assert!(sim.told("Preempted").len() < 200);
}

#[test]
fn a_broken_gang_and_a_lost_card_have_records_too() {
    let mut sim = cluster([node("n", 3)]);
    sim.play(gang("g", &[1, 1]).into_iter().chain([pod("sharer", 0).fraction(500)]));
    sim.finish("g-0", Phase::Failed);
    sim.delete(&sim.holder_names()[0]);
    sim.settle_and_restart();
    assert_eq!(sim.causes(), ["CardLost", "GangBroken"]);
}

#[test]
fn an_old_record_is_removed_when_the_next_one_is_made() {
    let mut sim = filled_by([pod("p0", 1)]);
    let first_victims = |sim: &Sim| {
        let mut names: Vec<String> = sim
            .records()
            .iter()
            .map(|spec| spec["pods"][0]["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort_unstable();
        names
    };
    for priority in [1, 2] {
        sim.play([pod(&format!("p{priority}"), 1).priority(priority)]);
        sim.run_for(4 * 24 * HOUR);
    }
    assert_eq!(first_victims(&sim), ["p0", "p1"]);
    sim.play([high(1)]);
    assert_eq!(first_victims(&sim), ["p1", "p2"]);
}

#[test]
fn records_beyond_the_newest_ten_thousand_are_removed() {
    let mut sim = cluster([node("n", 1)]);
    for index in 0..10_000 {
        let time = if index == 77 { "2027-01-14T00:00:00Z" } else { "2027-01-15T00:00:00Z" };
        let metadata =
            json!({"name": format!("r{index}"), "namespace": "team", "creationTimestamp": time});
        sim.apply(
            Kind::EvictionRecord,
            json!({"metadata": metadata, "spec": {"time": time, "cause": "Drain"}}),
        );
    }
    sim.launch([pod("low", 1)]);
    sim.launch([high(1)]);
    assert_eq!(
        (sim.records().len(), sim.cluster.object(Kind::EvictionRecord, "team/r77")),
        (10_000, None)
    );
}

#[test]
fn a_claimant_does_not_start_in_free_room_that_only_its_victims_going_makes_its_own() {
    let mut sim = cluster([node("a", 2), node("b", 4)]);
    sim.launch([pod("low", 2).on("b")]);
    sim.launch(member("g", 2, 2).priority(9).times(2));
    let lost =
        sim.running("g").into_iter().find(|pod| sim.node_of(pod) == Some("b")).unwrap().to_owned();
    sim.finish(&lost, Phase::Failed);
    sim.submit([pod("high", 2).priority(5)]);
    sim.run_for(10 * SECOND);
    assert_eq!((sim.victims(), sim.node_of("high")), (vec!["low"], Some("b")));
}
