//! Devices count in queues, holds and preemption as any other GPU does.

use crate::device_scene::*;

fn terms(name: &str, field: &str, gpus: f64) -> Queue {
    queue(name).with(json!({field: {GPU: gpus}, "priority": -1}))
}

#[test]
fn claims_and_plain_requests_count_against_one_limit() {
    let mut sim = gpu_nodes(1, 8).queues([terms("q", "limit", 3.0)]);
    sim.add_node(node("plain", 2));
    sim.play([pod("plain", 1).queue("q")]);
    sim.play(pod("p", 0).queue("q").asks(gpus(1)).times(3));
    sim.assert_waits("p-2", "OverLimit", "a limit of 3 nvidia.com/gpu");
    let status = sim.status(Kind::Queue, "q");
    assert_eq!([&status["allocated"][GPU], &status["requested"][GPU]], ["3", "4"]);
}

#[test]
fn a_setting_tells_what_a_drivers_devices_count_as() {
    let nics = slice("n", "nic.example.com", ["a", "b"].map(|name| json!({"name": name})));
    let mut sim =
        equipped([nics]).queues([queue("q").with(json!({"limit": {"example.com/nic": 1}}))]);
    sim.configure(json!({"devices": {"resources": {"nic.example.com": "example.com/nic"}}}));
    sim.play(pod("p", 0).queue("q").asks(only(some("nic", 1, Value::Null))).times(2));
    sim.assert_waits("p-1", "OverLimit", "example.com/nic");
}

#[test]
fn a_later_alternative_is_taken_if_the_first_would_pass_a_limit() {
    let mut sim = gpu_nodes(1, 4).queues([terms("q", "limit", 1.0)]);
    let alternatives =
        [("two", 2), ("one", 1)].map(|(name, count)| some("gpu", count, json!({"name": name})));
    sim.play([pod("p", 0)
        .queue("q")
        .asks(json!({"requests": [{"name": "main", "firstAvailable": alternatives}]}))]);
    assert_eq!(given(&sim, "p").len(), 1);
}

#[test]
fn a_flavor_has_its_nodes_devices() {
    let limit = json!({"flavorOrder": ["h"], "flavors": {"h": {"limit": {GPU: 1}}}});
    let mut sim = gpu_nodes(2, 2).queues([queue("q").with(limit)]);
    sim.configure(json!({"flavors": {"h": {"nodeSelector": {HOST: "n1"}}}}));
    sim.play(pod("p", 0).queue("q").asks(gpus(1)).times(4));
    assert_eq!(sim.seats("p", HOST), "n1n0n0");
}

#[test]
fn a_guarantee_takes_back_just_the_devices_that_it_needs_and_holds_them_across_a_restart() {
    let mut sim = gpu_nodes(2, 4).queues([terms("owner", "guarantee", 3.0)]);
    sim.claim_lag = Some(10 * SECOND);
    sim.play(pod("borrower", 0).asks(gpus(1)).recreated().exits_in(20 * SECOND).times(8));
    sim.submit([pod("owner", 0).queue("owner").asks(gpus(3))]);
    sim.run_until(|sim| sim.evicted.len() == 3);
    for _ in 0..3 {
        sim.run_for(8 * SECOND);
        sim.restart_after(SECOND);
    }
    sim.settle_and_restart();
    assert_eq!(
        (sim.running("owner"), sim.evicted.len(), sim.causes()),
        (vec!["owner"], 3, vec!["Guarantee"])
    );
}

#[test]
fn queues_share_devices_fairly() {
    let mut sim = gpu_nodes(2, 4).queues([queue("a"), queue("b")]);
    sim.play(pod("a", 0).queue("a").asks(gpus(1)).recreated().times(8));
    sim.play(pod("b", 0).queue("b").asks(gpus(1)).recreated().times(8));
    assert_eq!((sim.running("a").len(), sim.running("b").len(), sim.evicted.len()), (4, 4, 4));
}

#[test]
fn only_the_pod_that_has_the_right_device_is_preempted() {
    let mut sim = gpu_nodes(1, 4);
    sim.play(pod("low", 0).asks(gpus(1)).times(4));
    let second = only(some("gpu", 1, selecting("device.attributes['gpu.nvidia.com'].index == 1")));
    sim.play([pod("high", 0).priority(10).asks(second)]);
    assert_eq!((sim.victims(), given(&sim, "high")), (vec!["low-1"], vec!["gpu-1"]));
}

#[test]
fn a_shared_claim_is_freed_only_by_all_its_pods() {
    for (priority, victims) in [(0, vec!["one", "other"]), (20, vec![])] {
        let mut sim = gpu_nodes(1, 1);
        sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
        sim.play([pod("one", 0).uses("ours"), pod("other", 0).uses("ours").priority(priority)]);
        sim.play([pod("high", 0).priority(10).asks(gpus(1))]);
        assert_eq!(sim.victims(), victims);
    }
}

#[test]
fn small_slices_make_way_for_a_whole_card() {
    let mut sim = equipped([mig_slice("n", 2)]);
    sim.play(pod("low", 0).asks(profile("1g.5gb")).times(9));
    sim.play([pod("high", 0).priority(10).asks(profile("7g.40gb"))]);
    assert_eq!((sim.running("high"), sim.victims()), (vec!["high"], vec!["low-7", "low-8"]));
}

#[test]
fn rights_go_by_the_devices_that_would_be_taken_and_not_by_the_cheapest() {
    let mut sim = equipped([gpu_slice("whole", 1, |_| Value::Null), mig_slice("cut", 1)])
        .queues([terms("small", "guarantee", 0.5)]);
    sim.play([pod("other", 0).asks(gpus(1)).select(HOST, "whole")]);
    sim.play([pod("p", 0).queue("small").asks(gpus(1)).select(HOST, "whole")]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn devices_that_nothing_will_free_are_not_counted_on() {
    let mut sim = gpu_nodes(1, 2);
    sim.apply(Kind::DeviceClaim, allocated("theirs", "n0", "gpu-0"));
    sim.play([pod("low", 0).asks(gpus(1))]);
    sim.play([pod("high", 0).priority(10).asks(gpus(2))]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_large_claim_gathers_its_devices() {
    let mut sim = gpu_nodes(1, 4);
    sim.play(pod("small", 0).asks(gpus(1)).times(4));
    sim.play([pod("large", 0).asks(gpus(4))]);
    sim.play(pod("later", 0).asks(gpus(1)).times(4));
    assert_eq!(sim.held("Gathering"), ["n0"]);
    for index in 0..4 {
        sim.finish(&format!("small-{index}"), Phase::Succeeded);
        sim.settle_and_restart();
    }
    assert_eq!(sim.running(""), ["large"]);
}

#[test]
fn a_lost_members_devices_are_kept_for_its_replacement() {
    let mut sim = gpu_nodes(2, 2);
    sim.play(member("g", 0, 2).asks(gpus(2)).recreated().times(2));
    sim.play([pod("other", 0).asks(gpus(2))]);
    sim.controllers_stall = true;
    sim.delete("g-1");
    sim.run_for(10 * SECOND);
    sim.restart_after(SECOND);
    sim.run_for(10 * SECOND);
    sim.play([pod("g-2", 0).gang("g", 2).asks(gpus(2))]);
    assert_eq!(sim.running(""), ["g-0", "g-2"]);
}

#[test]
fn scattered_claims_are_moved_together_for_a_large_one() {
    let mut sim = gpu_nodes(2, 2);
    sim.play(pod("small", 0).asks(gpus(1)).recreated().times(4));
    ["small-0", "small-3"].iter().for_each(|pod| sim.finish(pod, Phase::Succeeded));
    sim.play([pod("large", 0).asks(gpus(2))]);
    assert_eq!((sim.running("").len(), sim.causes()), (3, vec!["Moved"]));
}

#[test]
fn protected_pods_join_a_claim_that_has_its_devices_and_hear_of_one_that_is_missing() {
    let mut sim = gpu_nodes(1, 2).queues([terms("q", "guarantee", 1.0)]);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    for (name, claim) in [("first", "ours"), ("second", "ours"), ("lost", "theirs")] {
        sim.play([pod(name, 0).queue("q").label("muster.sh/preemptible", "false").uses(claim)]);
    }
    assert_eq!(sim.running(""), ["first", "second"]);
    sim.assert_waits("lost", "WaitingForClaim", "is not found");
}

#[test]
fn a_guarantee_covers_shared_claims_whole_or_not_at_all() {
    let mut sim = gpu_nodes(1, 2).queues(["a", "b"].map(|name| terms(name, "guarantee", 1.0)));
    ["x", "y"].iter().for_each(|name| sim.apply(Kind::DeviceClaim, device_claim(name, &gpus(1))));
    for name in ["x1", "y1", "x2", "y2"] {
        sim.play([pod(name, 0).queue("a").uses(&name[..1])]);
    }
    sim.play([pod("b", 0).queue("b").asks(gpus(1))]);
    assert_eq!(sim.running(""), ["b", "x1", "x2"]);
}

#[test]
fn a_claim_that_is_only_planned_is_not_priced_again() {
    let mut sim = gpu_nodes(1, 4).queues([terms("q", "limit", 2.0)]);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.play([pod("low", 0).queue("q").asks(gpus(1))]);
    sim.play(pod("p", 0).queue("q").priority(10).uses("ours").times(2));
    assert_eq!((sim.running("").len(), sim.victims()), (3, vec![]));
}

#[test]
fn waiting_pods_ask_for_a_shared_claim_once() {
    let mut sim = gpu_nodes(1, 1).queues([terms("q", "limit", 0.0)]);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.play(pod("p", 0).queue("q").uses("ours").times(8));
    assert_eq!(sim.status(Kind::Queue, "q")["requested"][GPU], "1");
}

#[test]
fn a_hold_for_a_shared_claim_outlasts_a_restart() {
    let mut sim = gpu_nodes(1, 1);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.play([pod("low", 0).asks(gpus(1)).exits_in(20 * SECOND)]);
    sim.submit(pod("high", 0).priority(10).uses("ours").times(2));
    sim.run_until(|sim| sim.evicted.len() == 1);
    sim.restart_after(SECOND);
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["high-0", "high-1"]);
}
