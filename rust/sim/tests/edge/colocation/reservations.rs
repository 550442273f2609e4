//! Muster's own Reservations.

use super::*;

fn with_queues(nodes: &[u32]) -> Stage {
    let mut stage = Stage::new(nodes, json!({"evictions": {"suspend": false}}));
    stage.add([queue("own", json!({})), queue("sure", json!({"guarantee": {GPU: 64}}))]);
    stage
}

fn slots(count: u32, gpus: u32) -> Value {
    json!({"queue": "own", "count": count, "resources": {GPU: gpus}})
}

fn later(stage: &Stage, spec: Value) -> Value {
    with(spec, json!({"start": stage.time(1000), "duration": "1h"}))
}

fn lasting(pod: Value, limit: &str) -> Value {
    annotated(pod, json!({"muster.sh/max-runtime": limit}))
}

fn verdict(stage: &Stage, name: &str) -> String {
    let ready = &stage.reservation(name)["conditions"][0];
    format!("{}: {}", ready["reason"].as_str().unwrap(), ready["message"].as_str().unwrap())
}

#[test]
fn only_its_queue_uses_an_active_one_and_goes_there_first() {
    let mut stage = with_queues(&[8, 8]);
    stage.add([reservation("r", with(slots(1, 6), json!({"duration": "1h"})))]);
    stage.add([in_queue(pod("own-0", 2), "own")]);
    stage.add(pods("other", 6, 2, |it, _| it));
    assert_eq!((stage.nodes_of("own"), stage.bound("other")), (vec!["n0"], 5));
    stage.assert_waits("other-5", &["Unschedulable", "reservation r"]);
    let status = stage.reservation("r");
    assert_eq!(
        [&status["phase"], &status["nodes"], &status["reserved"], &status["used"], &status["pods"]],
        [
            &json!("Active"),
            &json!([{"name": "n0", "slots": 1}]),
            &json!({GPU: "6"}),
            &json!({GPU: "2"}),
            &json!(1)
        ]
    );
    stage.assert_quiet_after_restart();

    stage.remove("Pod", "own-0");
    assert_eq!((stage.bound("other"), &stage.reservation("r")["used"][GPU]), (5, &json!("0")));
    stage.run(3600);
    assert_eq!((stage.bound("other"), &stage.reservation("r")["phase"]), (6, &json!("Expired")));
}

#[test]
fn before_its_start_only_work_that_ends_in_time_or_can_be_evicted_uses_it() {
    let mut stage = with_queues(&[8]);
    stage.add([
        reservation("r", later(&stage, slots(1, 8))),
        queue("slow", json!({"minRuntime": "1h"})),
    ]);
    let sure = |name| in_queue(pod(name, 1), "sure");
    stage.add([
        lasting(sure("short"), "10m"),
        pod("loose", 1),
        sure("firm"),
        lasting(sure("long"), "17m"),
        in_queue(pod("young", 1), "slow"),
    ]);
    let bound =
        |stage: &Stage| ["short", "loose", "firm", "long", "young"].map(|it| stage.bound(it));
    assert_eq!(
        (bound(&stage), &stage.reservation("r")["phase"]),
        ([1, 1, 0, 0, 0], &json!("Booked"))
    );
    stage.add([in_queue(pod("own", 8), "own")]);
    stage.run(900);
    stage.restart();
    assert_eq!((stage.bound("loose"), stage.bound("own")), (1, 0));
    stage.run(100);
    assert_eq!((bound(&stage), stage.bound("own")), ([0; 5], 1));
    assert!(stage.causes().contains(&"Reservation") && stage.told("Reserved").len() == 1);
}

#[test]
fn at_its_start_no_more_is_evicted_than_its_slots_need() {
    let mut stage = with_queues(&[8]);
    stage.add([pod("a", 1), pod("b", 4), with(pod("c", 2), json!({"spec": {"priority": 5}}))]);
    stage.add([reservation("r", slots(1, 5))]);
    assert_eq!(["a", "b", "c"].map(|it| stage.bound(it)), [1, 0, 1]);
    assert!(verdict(&stage, "r").starts_with("Reserved"));
}

#[test]
fn it_takes_free_nodes_first_and_never_those_of_guaranteed_work() {
    let mut stage = with_queues(&[8, 8, 8]);
    stage.add([on(in_queue(pod("firm", 1), "sure"), "n0"), on(pod("loose", 1), "n1")]);
    stage.add([reservation("first", slots(1, 8)), reservation("second", slots(1, 8))]);
    let node = |stage: &Stage, name| stage.reservation(name)["nodes"][0]["name"].clone();
    assert_eq!([node(&stage, "first"), node(&stage, "second")], ["n2", "n1"]);
    stage.add([reservation("third", slots(2, 8))]);
    assert_eq!((stage.bound("firm"), stage.bound("loose")), (1, 0));
    assert!(verdict(&stage, "third").contains("only 1 of its 2 slots"));
    stage.change("Reservation", "third", json!({"spec": {"count": 1}}));
    assert!(verdict(&stage, "third").starts_with("Occupied"));
    stage.assert_quiet_after_restart();
    stage.remove("Pod", "firm");
    stage.run(2);
    assert!(verdict(&stage, "third").starts_with("Reserved"));
}

#[test]
fn two_that_do_not_overlap_in_time_share_a_node() {
    let mut stage = with_queues(&[8]);
    let (first, second) =
        (with(slots(1, 8), json!({"duration": "10m"})), later(&stage, slots(1, 8)));
    stage.add([reservation("first", first), reservation("second", second)]);
    assert_eq!(["first", "second"].map(|it| stage.reservation(it)["slots"].clone()), [1, 1]);
}

#[test]
fn a_slot_moves_when_its_node_is_lost_and_stays_where_it_is_otherwise() {
    let mut stage = with_queues(&[8, 8]);
    stage.add([on(in_queue(pod("firm", 8), "sure"), "n0"), reservation("r", slots(1, 8))]);
    stage.remove("Pod", "firm");
    stage.assert_quiet_after_restart();
    assert_eq!(stage.reservation("r")["nodes"][0]["name"], "n1");
    stage.change("Node", "n1", json!({"spec": {"unschedulable": true}}));
    stage.run(2);
    assert_eq!(stage.reservation("r")["nodes"][0]["name"], "n0");
}

#[test]
fn maintenance_empties_its_nodes_of_all_that_a_budget_allows() {
    let mut stage = with_queues(&[8]);
    stage.add([node("sick", 8, json!({"rack": "7"}))]);
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "b",
        json!({"selector": {"matchLabels": {"app": "db"}}}),
    );
    stage.add([with(budget, json!({"status": {"disruptionsAllowed": 0}}))]);
    stage.add([
        on(of_cpus("small", 1), "sick"),
        on(labelled(pod("db", 1), json!({"app": "db"})), "sick"),
    ]);
    stage.add([reservation("r", json!({"nodeSelector": {"rack": "7"}}))]);
    stage.add([with(of_cpus("new", 0), json!({"spec": {"nodeSelector": {"rack": "7"}}}))]);
    assert_eq!(["small", "db", "new"].map(|it| stage.bound(it)), [0, 1, 0]);
    assert!(verdict(&stage, "r").contains("on sick"));
    stage.change("PodDisruptionBudget", "b", json!({"status": {"disruptionsAllowed": 1}}));
    stage.run(2);
    assert_eq!(stage.bound("db"), 0);
    stage.remove("Reservation", "r");
    assert_eq!(stage.nodes_of("new"), ["sick"]);
}

#[test]
fn no_work_starts_whose_time_limit_runs_into_maintenance() {
    let mut stage = with_queues(&[8]);
    stage.add([reservation("repair", later(&stage, json!({})))]);
    stage.add([lasting(pod("short", 1), "10m"), lasting(pod("long", 1), "17m"), pod("endless", 1)]);
    assert_eq!(["short", "long", "endless"].map(|it| stage.bound(it)), [1, 0, 1]);
    stage.assert_waits("long", &["reservation repair"]);
}

#[test]
fn its_users_are_not_evicted_for_room_that_nobody_else_could_take() {
    let mut stage = with_queues(&[8]);
    stage.add([reservation("r", slots(1, 8)), in_queue(pod("own", 8), "own")]);
    stage.add([in_queue(pod("entitled", 8), "sure")]);
    stage.run(1000);
    assert_eq!((stage.bound("own"), stage.causes()), (1, vec![]));
    stage.add([with(in_queue(pod("urgent", 8), "own"), json!({"spec": {"priority": 5}}))]);
    assert_eq!((stage.bound("urgent"), stage.causes()), (1, vec!["Priority"]));
}

#[test]
fn what_its_queue_ran_before_does_not_use_it_up() {
    let mut stage = with_queues(&[8]);
    stage.add([in_queue(pod("own", 4), "own"), reservation("r", slots(1, 4)), pod("other", 1)]);
    assert_eq!((stage.bound("other"), &stage.reservation("r")["used"][GPU]), (0, &json!("0")));
}

#[test]
fn a_gang_is_evicted_whole_and_an_admitted_job_is_suspended() {
    let mut stage = with_queues(&[2, 2]);
    let member = |it, _| {
        annotated(
            labelled(it, json!({"muster.sh/group": "g"})),
            json!({"muster.sh/min-member": "2"}),
        )
    };
    stage.add(pods("g", 2, 2, member));
    stage.add([reservation("r", slots(1, 2))]);
    assert_eq!(stage.bound("g-"), 0);
    stage.add([crate::admission::job("j", "default", 1, 2)]);
    stage.change("Reservation", "r", json!({"spec": {"count": 2}}));
    assert_eq!((stage.count("admit"), stage.states(["j"])), (1, ["Queued"]));
}

#[test]
fn a_faulty_one_says_why_and_one_that_cannot_be_read_keeps_nothing() {
    let mut stage = with_queues(&[8]);
    stage.add([
        reservation("bad", json!({"count": 1, "resources": {GPU: "many"}})),
        reservation("nowhere", json!({"nodeSelector": {"rack": "9"}})),
        reservation("orphan", json!({"queue": "owm", "count": 1, "resources": {GPU: 1}})),
        pod("p", 7),
    ]);
    assert!(verdict(&stage, "bad").contains("\"many\", which is not a quantity"));
    assert!(verdict(&stage, "nowhere").starts_with("NoNodes"));
    assert!(verdict(&stage, "orphan").contains("did you mean \"own\""));
    assert_eq!(stage.bound("p"), 1);
}

#[test]
fn maintenance_takes_an_older_reservations_nodes_only_while_it_lasts() {
    let mut stage = with_queues(&[8]);
    stage.add([reservation("serving", json!({"queue": "own", "count": 1}))]);
    stage.run(10);
    stage.add([reservation("repair", json!({"start": stage.time(600), "duration": "10m"}))]);
    for expected in [1, 0, 1] {
        stage.run(5);
        assert_eq!(stage.reservation("serving")["slots"], expected);
        stage.run(600);
    }
}
