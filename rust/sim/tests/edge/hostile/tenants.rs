//! Labels and annotations that claim what is another's.

use serde_json::json;

use crate::admission::{job, limited};
use crate::stage::*;

#[test]
fn a_pod_whose_owners_name_another_user_has_none() {
    let of = |object, user: &str| labelled(object, json!({"muster.sh/user": user}));
    let mut stage = Stage::new(&[8], json!({}));
    let top = of(object("apps/v1", "Deployment", "d", json!({})), "ada");
    let sets = ["ada", "bo"]
        .map(|user| owned(of(object("apps/v1", "ReplicaSet", user, json!({})), user), &top));
    stage.add([top].into_iter().chain(sets.clone()));
    let (scheduler, now) = stage.scheduler();
    scheduler
        .start_meter(&json!({"until": now, "believedUntil": now, "rates": []}).to_string())
        .unwrap();
    stage.add([
        owned(pod("silent", 1), &sets[0]),
        owned(of(pod("differs", 2), "bo"), &sets[0]),
        owned(of(pod("between", 4), "ada"), &sets[1]),
    ]);
    let (scheduler, now) = stage.scheduler();
    let reading: serde_json::Value = scheduler.read_meter(now).unwrap().parse().unwrap();
    let rates =
        reading["rates"].as_array().unwrap().iter().map(|it| json!([it["user"], it["gpus"]]));
    assert_eq!(json!(rates.collect::<Vec<_>>()), json!([["", 6.0], ["ada", 1.0]]));
}

#[test]
fn a_pod_that_names_the_admission_of_another_namespace_or_of_a_pod_only_takes_room() {
    let intruder = |name, gpus, namespace, grant: &str, phase| {
        let pod = annotated(pod(name, gpus), json!({"muster.sh/admitted": format!("{grant}.1/0")}));
        let spec = json!({"schedulerName": "default-scheduler", "nodeName": "n0"});
        with(
            pod,
            json!({"metadata": {"namespace": namespace}, "spec": spec, "status": {"phase": phase}}),
        )
    };
    let mut stage = Stage::new(&[8], json!({}));
    let gates = json!({"schedulerName": "default-scheduler", "schedulingGates": [{"name": "muster.sh/admission"}]});
    stage.add([
        limited("q", 2),
        with(pod("gated", 9), json!({"spec": gates})),
        job("j", "q", 2, 1),
    ]);
    stage.add([
        intruder("done", 1, "other", "Job-j", "Succeeded"),
        intruder("runs", 2, "other", "Job-j", "Running"),
    ]);
    stage.add([
        intruder("hides", 4, "team", "Pod-gated", "Running"),
        with(pod("late", 1), json!({"spec": {"preemptionPolicy": "Never"}})),
    ]);
    assert_eq!(stage.usage("q"), "2");
    stage.assert_waits("late", &["Unschedulable"]);
}

#[test]
fn a_request_with_an_exponent_that_wraps_is_charged_as_kubernetes_reads_it() {
    let mut stage = Stage::new(&[8], json!({}));
    let containers =
        json!([{"name": "c", "resources": {"requests": {"nvidia.com/gpu": "8e4294967296"}}}]);
    let sly = with(pod("sly", 0), json!({"spec": {"containers": containers}}));
    stage.add([limited("q", 7), labelled(sly, json!({"muster.sh/queue": "q"}))]);
    stage.assert_waits("sly", &["OverLimit"]);
}

#[test]
fn a_pod_cannot_join_the_gang_that_muster_makes_for_a_job() {
    let mut stage = Stage::new(&[8], json!({}));
    let group = json!({"scheduling.k8s.io/group-name": "Job/j (admission)"});
    stage.add([limited("q", 2), job("j", "q", 2, 1), annotated(pod("sly", 1), group)]);
    stage.assert_waits("sly", &["InvalidRequest", "slash"]);
    assert_eq!(stage.state_of("Job", "j"), "Admitted");
}
