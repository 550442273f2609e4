//! What the webhook makes of an object.

use muster_kube::Door;

use super::*;

fn review(mut object: Value, is_new: bool, settings: Value) -> (Value, Option<String>) {
    let door = Door::new(&with(muster_sim::default_settings(), settings).to_string()).unwrap();
    let (patch, warning) = door.review(object.to_string().as_bytes(), is_new).unwrap();
    let patch: json_patch::Patch = serde_json::from_str(patch.as_deref().unwrap_or("[]")).unwrap();
    json_patch::patch(&mut object, &patch).unwrap();
    (object, warning)
}

fn created(object: Value) -> Value {
    review(object, true, json!({})).0
}

fn unsuspended(job: Value) -> Value {
    with(job, json!({"spec": {"suspend": false}}))
}

#[test]
fn a_job_with_a_queue_label_is_suspended_unless_it_is_part_of_another_or_kueues() {
    let eager = unsuspended(job("j", "q", 1, 1));
    assert_eq!(created(eager.clone()), labelled(job("j", "q", 1, 1), json!({ADMISSION: "Queued"})));
    let set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", json!({}));
    let kueues =
        labelled(eager.clone(), json!({"muster.sh/queue": null, "kueue.x-k8s.io/queue-name": "q"}));
    for left in [
        owned(eager.clone(), &set),
        kueues.clone(),
        labelled(eager.clone(), json!({"muster.sh/queue": null})),
    ] {
        assert_eq!(created(left.clone()), left);
    }
    let cron = object("batch/v1", "CronJob", "nightly", json!({}));
    assert_eq!(created(owned(eager, &cron))["spec"]["suspend"], true);
    assert_eq!(review(kueues, true, json!({"takeOver": ["kueue"]})).0["spec"]["suspend"], true);
}

#[test]
fn a_copy_of_an_admitted_job_starts_afresh() {
    let mut stage = Stage::new(&[], two_flavors());
    let partial = annotated(job("j", "q", 4, 1), json!({"muster.sh/min-parallelism": "1"}));
    stage.add([limited("q", 2), node("n", 8, json!({"card": "h100"})), partial]);
    let copy =
        created(annotated(stage.get("Job", "j").clone(), json!({"check.muster.sh/scan": "Ready"})));
    assert_eq!(
        copy["metadata"]["annotations"],
        json!({"muster.sh/min-parallelism": "1", "check.muster.sh/scan": "Pending"})
    );
    let spec = &copy["spec"];
    assert_eq!(
        (&spec["suspend"], &spec["parallelism"], &spec["template"]["spec"]["nodeSelector"]),
        (&json!(true), &json!(4), &json!({}))
    );
}

#[test]
fn unsuspending_a_job_that_is_not_admitted_only_ends_its_pause() {
    let paused = labelled(unsuspended(job("j", "q", 1, 1)), json!({ADMISSION: "Paused"}));
    let (after, warning) = review(paused.clone(), false, json!({}));
    assert_eq!(after, labelled(job("j", "q", 1, 1), json!({ADMISSION: "Queued"})));
    assert!(warning.unwrap().contains("stays suspended"));
    let withdrawn = labelled(paused, json!({"muster.sh/queue": null}));
    assert_eq!(review(withdrawn.clone(), false, json!({})), (withdrawn, None));
}

#[test]
fn a_job_of_a_dispatched_queue_is_given_its_manager_once() {
    let settings = || json!({"dispatch": {"workers": {"east": {}}, "queues": ["far", "team/own", "other/near"]}});
    let manager = |job| review(job, true, settings()).0["spec"]["managedBy"].clone();
    assert_eq!(manager(job("j", "far", 1, 1)), "muster.sh/dispatch");
    assert_eq!(manager(job("j", "own", 1, 1)), "muster.sh/dispatch");
    assert_eq!(manager(job("j", "near", 1, 1)), Value::Null);
    let for_a_workers_pool = with_pods(job("j", "far", 1, 1), json!({"schedulerName": "muster-a"}));
    let (marked, mut stage) =
        (review(for_a_workers_pool, true, settings()).0, Stage::new(&[], settings()));
    stage.add([limited("far", 1), marked]);
    assert_eq!(stage.states(["j"]), ["Reserved"]);
    assert_eq!(
        manager(labelled(job("j", "far", 1, 1), json!({"muster.sh/origin": "hub"}))),
        Value::Null
    );
}

#[test]
fn only_another_schedulers_pod_that_no_admission_covers_is_gated() {
    let own = labelled(pod("p", 1), json!({"muster.sh/queue": "q"}));
    let plain = with(own.clone(), json!({"spec": {"schedulerName": "default-scheduler"}}));
    let gated = created(plain.clone());
    assert_eq!(gated["spec"]["schedulingGates"], json!([{"name": ADMISSION}]));
    let linked = annotated(plain.clone(), json!({"muster.sh/admitted": "u.1/0"}));
    for left in [own, gated, linked, with(plain, json!({"spec": {"nodeName": "n"}}))] {
        assert_eq!(created(left.clone()), left);
    }
}

#[test]
fn kueues_labels_on_a_service_reach_its_pods_only_in_kueues_place() {
    let labels = json!({"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/priority-class": "high"});
    let workers = json!({"leaderWorkerTemplate": {"workerTemplate": template(1)}});
    for (version, kind, spec, at) in [
        ("apps/v1", "Deployment", json!({"template": template(1)}), "/spec/template"),
        ("apps/v1", "StatefulSet", json!({"template": template(1)}), "/spec/template"),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            workers,
            "/spec/leaderWorkerTemplate/workerTemplate",
        ),
    ] {
        let service = labelled(object(version, kind, "s", spec), labels.clone());
        assert_eq!(created(service.clone()), service);
        let mut expected = service.clone();
        expected.pointer_mut(at).unwrap()["metadata"]["labels"] = labels.clone();
        assert_eq!(review(service, false, json!({"takeOver": ["kueue"]})).0, expected);
    }
}

#[test]
fn the_author_of_a_job_that_cannot_wait_is_warned() {
    let lasting = queued(object("ray.io/v1", "RayJob", "j", json!({})), "q");
    let (after, warning) = review(lasting.clone(), true, json!({}));
    assert_eq!(after, lasting);
    assert!(warning.unwrap().contains("spec.shutdownAfterJobFinishes"));
}

#[test]
fn deep_managed_fields_do_not_get_a_job_past_the_door() {
    let deep = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let job =
        with(job("j", "q", 1, 1), json!({"metadata": {"managedFields": [{"fieldsV1": deep}]}}));
    assert_eq!(created(unsuspended(job))["spec"]["suspend"], true);
}

#[test]
fn a_pod_that_names_no_admission_in_the_annotation_for_that_is_gated() {
    let spec = json!({"spec": {"schedulerName": "default-scheduler"}});
    let pod = labelled(with(pod("p", 1), spec), json!({"muster.sh/queue": "q"}));
    let pod = created(annotated(pod, json!({"muster.sh/admitted": ""})));
    assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": ADMISSION}]));
}
