use muster_kube::Kind;

use crate::scene::*;

fn events(sim: &Sim) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let show = |event: &Value| {
        [&event["reason"], &event["involvedObject"]["kind"], &event["involvedObject"]["name"]]
            .map(text)
            .join(" ")
    };
    sim.cluster.events.iter().map(show).collect()
}

#[test]
fn a_pod_that_fits_costs_one_write() {
    let mut sim = cluster(nodes(10, 8));
    sim.play(pod("p", 1).times(80));
    assert_eq!((sim.count("bind"), sim.requests.len()), (80, 80));
}

#[test]
fn binds_go_before_reasons() {
    let mut sim = cluster([node("n", 0)]);
    sim.concurrency = 1;
    sim.submit(pod("waits", 1).times(100));
    sim.run_until(|sim| sim.count("pod-status") == 10);
    sim.submit([pod("fits", 0)]);
    sim.run_until(|sim| sim.count("bind") == 1);
    assert!(sim.count("pod-status") <= 12);
}

#[test]
fn a_new_node_or_a_count_that_moves_rewrites_no_waiting_pod() {
    let mut sim = cluster(nodes(2, 8));
    sim.submit(pod("old", 1).times(16));
    sim.play(pod("waits", 2).times(2000));
    assert_eq!(sim.count("pod-status"), 2001, "one each, and one when room is held for the first");
    assert!(sim.count("event") <= 101);
    let before = sim.requests.len();
    sim.run_for(MINUTE);
    sim.add_node(node("cpu-only", 0));
    sim.finish("old-0", Phase::Succeeded);
    sim.play([pod("cpu", 0).host(1, 1)]);
    assert_eq!(
        sim.requests[before..].iter().map(|request| request.purpose).collect::<Vec<_>>(),
        ["bind"]
    );
}

#[test]
fn a_cause_that_returns_while_another_is_being_written_is_shown_again() {
    for seed in 0..40 {
        let mut sim = Sim::new(seed);
        sim.add_node(node("n", 1));
        sim.play([pod("runs", 1), pod("waits", 1)]);
        sim.set_faults(muster_sim::Faults { delay: 8 * SECOND, ..Default::default() });
        for cordoned in [true, false] {
            sim.change_node("n", |node| node.cordoned = cordoned);
            sim.run_for(4 * SECOND);
        }
        sim.settle();
        sim.assert_waits("waits", "Unschedulable", "no suitable node has room");
    }
}

#[test]
fn fragmentation_is_named() {
    let mut sim = cluster(nodes(2, 8));
    sim.play([pod("a", 4).on("n0"), pod("b", 4).on("n1"), pod("large", 8)]);
    sim.assert_waits(
        "large",
        "Unschedulable",
        "8 free in all and at most 4 in one place, so the free room was fragmented",
    );
}

#[test]
fn a_gang_gets_one_event_for_each_turn_of_its_fortunes() {
    let mut sim = cluster([node("n", 2)]);
    sim.add_group("described", json!({"minMember": 2}));
    sim.play(gang("labelled", &[1, 1]));
    sim.launch(pod("member", 1).group("described").times(2));
    sim.finish("labelled-0", Phase::Failed);
    sim.settle_and_restart();
    let expected = [
        "Scheduled Pod labelled-0",
        "FailedScheduling PodGroup described",
        "GangReleased Pod labelled-1",
        "Scheduled PodGroup described",
    ];
    assert_eq!(events(&sim), expected);
}

#[test]
fn a_queues_status_sums_its_subtree_and_drops_what_is_no_longer_used() {
    let mut sim = cluster([node("n", 2)]);
    sim.add_queue(queue("top"));
    sim.add_queue(queue("leaf").under("top"));
    sim.play([pod("a", 0).fraction(500).host(2, 0), pod("b", 2)].map(|pod| pod.queue("leaf")));
    let status = sim.status(Kind::Queue, "top");
    assert_eq!(status["allocated"], json!({GPU: "500m", "cpu": "2", "pods": "1"}));
    assert_eq!(status["requested"], json!({GPU: "2500m", "cpu": "2", "pods": "2"}));
    assert_eq!((&status["fairShare"][GPU], &status["waiting"]), (&json!("2"), &json!(1)));
    ["a", "b"].into_iter().for_each(|name| sim.delete(name));
    sim.settle_and_restart();
    assert_eq!(sim.status(Kind::Queue, "top")["allocated"], json!({GPU: "0"}));
}

#[test]
fn a_podgroup_is_finished_when_its_pods_have_succeeded() {
    let mut sim = cluster([node("n", 2)]);
    sim.add_group("g", json!({"minMember": 2}));
    sim.play(pod("g", 1).group("g").times(2));
    ["g-0", "g-1"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    sim.settle_and_restart();
    let status = sim.status(Kind::PodGroup, "g");
    assert_eq!((&status["phase"], &status["succeeded"]), (&json!("Finished"), &json!(2)));
    ["g-0", "g-1"].into_iter().for_each(|name| sim.delete(name));
    sim.settle_and_restart();
    assert_eq!(sim.status(Kind::PodGroup, "g")["phase"], "Finished");
}
