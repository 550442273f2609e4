use super::*;
use crate::owners::{family, job};

#[test]
fn queues_come_as_a_tree_with_guarantee_use_borrowing_and_backlog() {
    let mut stage = Stage::new(&[8], json!({}));
    let child = |name, gpus| with(guaranteed(name, gpus), json!({"spec": {"parent": "research"}}));
    stage.add([
        queue("research", json!({})),
        child("vision", 2),
        child("language", 4),
        guaranteed("serving", 2),
    ]);
    stage.add(pods("v", 5, 2, |pod, _| in_queue(pod, "vision")));
    let answer = stage.ask(json!({"ask": "queues"}));
    let queues = &answer["queues"];
    assert_eq!(column(queues, "name"), ["default", "research", "language", "vision", "serving"]);
    assert_eq!(column(queues, "depth"), [0, 0, 1, 1, 0]);
    assert_eq!(
        queues[3]["gpus"],
        json!({"guarantee": 2, "limit": null, "used": 8, "borrowed": 6, "backlog": 2, "fairShare": 8})
    );
    assert_has(&queues[1], json!({"isLeaf": false, "gpus": {"guarantee": 6, "borrowed": 2}}));
    assert_eq!(answer["gpus"], json!({"capacity": 8, "used": 8}));
}

#[test]
fn an_owners_pods_are_one_job_and_those_that_wait_come_first() {
    let mut stage = Stage::new(&[5], json!({}));
    stage.add(family(job("j", json!({"parallelism": 2})), 2));
    stage.add(family(object("apps/v1", "ReplicaSet", "web", json!({"replicas": 4})), 4));
    stage.add([pod("huge", 6), pod("next", 1)]);
    let jobs = stage.ask(json!({"ask": "jobs"}))["jobs"].take();
    assert_eq!(column(&jobs, "name"), ["web", "next", "huge", "j"]);
    assert_eq!(column(&jobs, "state"), ["Partial", "Waiting", "Waiting", "Running"]);
    assert_has(
        &jobs[0],
        json!({"kind": "ReplicaSet", "runningPods": 3, "waitingPods": 1, "gpus": 3}),
    );
    let waiting = stage.ask(json!({"ask": "jobs", "waiting": true, "limit": 1}));
    assert_has(&waiting, json!({"total": 3, "jobs": [jobs[0]]}));
}

fn sized(name: &str, gpus: u32, cpus: u32, node: &str) -> Value {
    let requests = json!({GPU: gpus.to_string(), "cpu": cpus.to_string()});
    let containers = json!([{"name": "main", "resources": {"requests": requests}}]);
    with(pod(name, gpus), json!({"spec": {"containers": containers, "nodeName": node}}))
}

#[test]
fn gpus_that_only_a_reservation_of_something_else_keeps_idle_are_held() {
    let mut stage = Stage::new(&[8], json!({}));
    let reservation = json!({"count": 1, "resources": {"cpu": 63}});
    stage.add([sized("p", 1, 1, "n0")]);
    stage.add([cluster_object("muster.sh/v1alpha1", "Reservation", "r", reservation)]);
    let answer = stage.ask(json!({"ask": "nodes"}));
    assert_has(&answer["gpus"], json!({"free": 7, "held": 7, "stranded": 0}));
}

#[test]
fn gpus_are_stranded_where_no_known_pod_could_use_them_and_held_where_they_are_promised() {
    let mut stage = Stage::new(&[8, 8, 8], json!({}));
    let reservation = json!({"count": 1, "resources": {GPU: 4}});
    stage.add([sized("hungry", 2, 64, "n0"), sized("odd", 5, 1, "n1"), sized("usual", 2, 1, "n2")]);
    stage.add([cluster_object("muster.sh/v1alpha1", "Reservation", "r", reservation)]);
    let answer = stage.ask(json!({"ask": "nodes"}));
    assert_has(&answer["gpus"], json!({"capacity": 24, "used": 9, "free": 15, "held": 4}));
    assert_has(&answer["nodes"][1]["gpus"], json!({"free": 3, "stranded": 1}));
    let hungry = &answer["nodes"][0];
    assert_eq!(
        hungry["gpus"]["stranded"].as_u64().unwrap() + hungry["gpus"]["held"].as_u64().unwrap(),
        6
    );
    assert_eq!(
        hungry["whole"],
        json!([{"queue": "default", "namespace": "team", "pod": "hungry", "gpus": 2}])
    );
    assert_has(
        &stage.ask(json!({"ask": "nodes", "names": ["n7"]}))["error"],
        json!({"kind": "NotFound"}),
    );
}
