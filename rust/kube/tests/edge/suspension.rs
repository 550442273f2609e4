use serde_json::{Value, json};

use crate::owners::{family, job, pytorch, replicas};
use crate::stage::*;

const MEMO: &str = "muster.sh/suspended";

fn urgent(gpus: u32) -> Value {
    with(pod("urgent", gpus), json!({"spec": {"priority": 10}}))
}

fn is_suspended(stage: &Stage, kind: &str, name: &str) -> bool {
    let job = stage.get(kind, name);
    job["spec"]["suspend"] == true || job["spec"]["runPolicy"]["suspend"] == true
}

fn anew(pods: Vec<Value>) -> impl Iterator<Item = Value> {
    let pods = pods.into_iter().filter(|it| it["kind"] == "Pod");
    pods.map(|pod| {
        with(pod.clone(), json!({"metadata": {"uid": format!("new-{}", pod["metadata"]["uid"])}}))
    })
}

/// A Job of two pods on a node of two GPUs, which a more urgent pod has taken from it.
fn evicted(settings: Value) -> (Stage, Vec<Value>) {
    let (mut stage, family) =
        (Stage::new(&[2], settings), family(job("j", json!({"parallelism": 2})), 2));
    stage.add(family.clone());
    stage.add([urgent(1)]);
    stage.run(10);
    assert_eq!((stage.bound("urgent"), stage.bound("j-")), (1, 0));
    (stage, family)
}

#[test]
fn a_job_is_suspended_after_its_pods_are_marked_and_before_they_are_deleted() {
    let (stage, _) = evicted(json!({}));
    let purposes = stage.requests.iter().map(|request| request.purpose);
    let order: Vec<_> =
        purposes.filter(|it| ["mark-disrupted", "suspend", "evict"].contains(it)).collect();
    assert_eq!(order, ["mark-disrupted", "mark-disrupted", "suspend", "evict", "evict"]);
    assert!(is_suspended(&stage, "Job", "j"));
    let event = stage.events.iter().rfind(|event| event["reason"] == "FailedScheduling").unwrap();
    assert_eq!(event["involvedObject"]["kind"], "Job");
}

#[test]
fn it_is_resumed_when_it_fits_and_later_work_does_not_take_its_room() {
    let (mut stage, family) = evicted(json!({}));
    stage.assert_quiet_after_restart();
    stage.add([pod("later", 2)]);
    stage.remove("Pod", "urgent");
    assert!(!is_suspended(&stage, "Job", "j"));
    assert_eq!(stage.get("Job", "j")["metadata"]["annotations"].get(MEMO), None);
    stage.add(anew(family));
    assert_eq!((stage.bound("j-"), stage.bound("later"), stage.count("bind")), (2, 0, 5));
    assert_eq!(stage.told("Resumed").len(), 1);
    stage.assert_quiet_after_restart();
}

#[test]
fn its_room_is_given_up_if_its_pods_never_come() {
    let (mut stage, _) = evicted(json!({}));
    stage.add([pod("later", 2)]);
    stage.remove("Pod", "urgent");
    stage.run(50);
    assert_eq!(stage.bound("later"), 0);
    stage.run(10);
    assert_eq!(stage.bound("later"), 1);
}

#[test]
fn it_waits_no_longer_once_it_is_deleted_resumed_or_left_to_its_user() {
    let changes = [
        None,
        Some((json!({"spec": {"suspend": false}}), false)),
        Some((json!({"metadata": {"annotations": {MEMO: null}}}), true)),
        Some((json!({"metadata": {"annotations": {MEMO: "{\"version\": 1}"}}}), false)),
    ];
    for change in changes {
        let (mut stage, _) = evicted(json!({}));
        match change {
            None => stage.remove("Job", "j"),
            Some((patch, stays)) => {
                stage.change("Job", "j", patch);
                assert_eq!(is_suspended(&stage, "Job", "j"), stays);
                assert_eq!(stage.get("Job", "j")["metadata"]["annotations"].get(MEMO), None);
            }
        }
        stage.add([pod("later", 2)]);
        stage.remove("Pod", "urgent");
        assert_eq!(stage.bound("later"), 1);
    }
}

#[test]
fn it_takes_its_room_back_by_the_same_rights_as_pods() {
    let (mut stage, _) = evicted(json!({}));
    stage.add([with(pod("idle", 1), json!({"spec": {"priority": -1}}))]);
    stage.remove("Pod", "urgent");
    assert!(!is_suspended(&stage, "Job", "j") && stage.find("Pod", "idle").is_none());
}

#[test]
fn each_role_and_the_topology_count_for_its_turn() {
    let owner = annotated(pytorch(json!({})), json!({"muster.sh/topology-required": "rack"}));
    let mut stage = Stage::new(&[], json!({}));
    stage.add([node("a", 7, json!({"rack": "a"})), owner.clone()]);
    stage.add(replicas(&owner, "master", 1, 1).into_iter().chain(replicas(&owner, "worker", 3, 2)));
    stage.add([urgent(7)]);
    stage.run(10);
    stage.add([node("b", 6, json!({"rack": "b"})), node("c", 1, json!({"rack": "c"}))]);
    assert!(is_suspended(&stage, "PyTorchJob", "torch"));
    stage.add([node("b2", 1, json!({"rack": "b"}))]);
    assert!(!is_suspended(&stage, "PyTorchJob", "torch"));
}

#[test]
fn the_topmost_owner_of_the_job_is_suspended_and_never_what_only_started_it() {
    let ray = |spec| object("ray.io/v1", "RayJob", "top", spec);
    let cases = [
        (object("batch/v1", "CronJob", "top", json!({})), [false, true]),
        (ray(json!({"shutdownAfterJobFinishes": true})), [true, false]),
        (ray(json!({})), [false, false]),
        (object("example.com/v1", "Unknown", "top", json!({})), [false, false]),
    ];
    for (top, expected) in cases {
        let (mut stage, kind) = (Stage::new(&[1], json!({})), top["kind"].as_str().unwrap());
        stage.add([top.clone()].into_iter().chain(family(owned(job("j", json!({})), &top), 1)));
        stage.add([urgent(1)]);
        stage.run(10);
        assert_eq!(stage.bound("urgent"), 1);
        assert_eq!(
            [is_suspended(&stage, kind, "top"), is_suspended(&stage, "Job", "j")],
            expected,
            "{top}"
        );
    }
}

#[test]
fn a_job_that_only_shrinks_or_is_kueues_is_not_suspended() {
    let metas = [
        json!({"annotations": {"muster.sh/min-member": "1"}}),
        json!({"labels": {"kueue.x-k8s.io/queue-name": "q"}}),
    ];
    for meta in metas {
        let mut stage = Stage::new(&[2], json!({}));
        stage.add(family(with(job("j", json!({"parallelism": 2})), json!({"metadata": meta})), 2));
        stage.add([urgent(1)]);
        assert_eq!((stage.bound("urgent"), stage.count("suspend")), (1, 0));
    }
    assert_eq!(evicted(json!({"evictions": {"suspend": false}})).0.count("suspend"), 0);
}

#[test]
fn a_suspension_that_is_refused_leaves_an_ordinary_eviction() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.forbidden.push("suspend");
    stage.add(family(job("j", json!({})), 1));
    stage.add([urgent(1)]);
    assert_eq!((stage.bound("urgent"), stage.count("suspend")), (1, 1));
}

#[test]
fn the_memo_has_no_values_of_variables() {
    let container = json!({"name": "main", "env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["hunter2"], "resources": {"requests": {"nvidia.com/gpu": "1"}}});
    let mut stage = Stage::new(&[1], json!({}));
    stage.add(
        family(job("j", json!({})), 1)
            .into_iter()
            .map(|it| with(it, json!({"spec": {"containers": [container]}}))),
    );
    stage.add([urgent(1)]);
    let memo = stage.get("Job", "j")["metadata"]["annotations"][MEMO].as_str().unwrap();
    assert!(memo.contains("nvidia.com/gpu") && !memo.contains("hunter2"), "{memo}");
}
