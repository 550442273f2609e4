use serde_json::{Value, json};

use crate::owners::{child, family, job, jobset, pytorch, replicas};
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

#[test]
fn a_job_with_a_member_that_has_finished_still_goes_whole_and_needs_only_the_rest() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add(family(job("j", json!({"parallelism": 4, "completions": 4})), 4));
    stage.succeed("j-0");
    stage.change("Job", "j", json!({"status": {"succeeded": 1}}));
    stage.add([urgent(2)]);
    stage.run(10);
    assert_eq!((stage.count("evict"), is_suspended(&stage, "Job", "j")), (3, true));
    stage.add([node("more", 1, json!({}))]);
    assert!(!is_suspended(&stage, "Job", "j"));
}

#[test]
fn marking_may_take_long_if_it_goes_on() {
    let mut stage = Stage::new(&[12], json!({}));
    stage.add(family(job("j", json!({"parallelism": 12})), 12));
    stage.latency = 2000;
    stage.add([urgent(1)]);
    stage.run(200);
    assert!(is_suspended(&stage, "Job", "j"));
}

#[test]
fn the_room_of_a_later_stage_is_kept_while_the_first_starts_again() {
    let set = jobset(
        json!([{"name": "driver"}, {"name": "w", "template": {"spec": {"parallelism": 3}}}]),
    );
    let set = with(set, json!({"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}}));
    let (driver, workers) =
        (child(&set, "driver", 0, 1, json!({})), child(&set, "w", 0, 3, json!({})));
    let mut stage = Stage::new(&[4], json!({}));
    stage.add(
        [vec![set], driver.clone(), workers.clone(), vec![urgent(4), pod("later", 3)]].concat(),
    );
    stage.run(10);
    stage.remove("Pod", "urgent");
    stage.add(anew(driver));
    stage.run(40);
    assert_eq!((stage.bound("driver"), stage.bound("later")), (1, 0));
    stage.add(anew(workers));
    assert_eq!((stage.bound("w-"), stage.bound("later")), (3, 0));
    stage.assert_quiet_after_restart();
}

#[test]
fn where_a_webhook_pinned_its_pods_this_time_does_not_count() {
    let set = jobset(json!([{"name": "w", "replicas": 2}]));
    let mut stage = Stage::new(&[], json!({}));
    stage.add(["a", "b"].map(|name| node(name, 1, json!({"rack": name, "pool": name}))));
    let pinned = ["a", "b"].into_iter().zip(0..).flat_map(|(name, at)| {
        let meta = json!({"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}});
        let patch =
            json!({"metadata": meta, "spec": {"nodeSelector": {"rack": name, "pool": name}}});
        child(&set, "w", at, 1, json!({})).into_iter().map(move |it| with(it, patch.clone()))
    });
    stage.add([set.clone()].into_iter().chain(pinned).chain([urgent(1)]));
    stage.run(10);
    assert!(is_suspended(&stage, "JobSet", "set"));
    stage.remove("Pod", "urgent");
    assert!(!is_suspended(&stage, "JobSet", "set"));
}

#[test]
fn no_room_is_kept_for_pods_that_must_join_a_first_one() {
    let set = jobset(json!([{"name": "w", "template": {"spec": {"parallelism": 3}}}]));
    let set = annotated(set, json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}));
    let (mut stage, mut family) = (Stage::new(&[3], json!({})), child(&set, "w", 0, 3, json!({})));
    stage.add([vec![set], family.clone(), vec![urgent(3)]].concat());
    stage.run(10);
    stage.remove("Pod", "urgent");
    stage.add(anew(family.drain(..2).collect()).chain([pod("other", 2)]));
    assert_eq!((stage.bound("w-"), stage.bound("other")), (1, 1));
}

#[test]
fn a_job_that_asks_for_admission_while_it_is_suspended_has_it_after_its_turn() {
    let (mut stage, _) = evicted(json!({}));
    let labels = json!({"muster.sh/queue": "default", "muster.sh/admission": "Queued"});
    let template = crate::admission::template(1);
    let meta = json!({"labels": labels, "annotations": {"note": "mine"}, "generation": 1});
    stage.change("Job", "j", json!({"metadata": meta, "spec": {"template": template}}));
    stage.run(10);
    assert_eq!((stage.count("resume"), stage.state_of("Job", "j")), (0, "Queued"));
    stage.remove("Pod", "urgent");
    assert_eq!(stage.count("resume"), 1);
    stage.run(10);
    assert_eq!(stage.state_of("Job", "j"), "Admitted");
}
