//! Which Muster admits a job or a gated pod.

use muster_kube::Door;

use super::*;
use crate::admission::{job, limited, native, with_pods};

fn with_queues(settings: Value) -> Stage {
    let mut stage = two_pools(&[4], &[4], settings);
    stage.add([limited("ours", 4), in_a(limited("theirs", 4))]);
    stage
}

fn by_template(job: Value) -> Value {
    with_pods(job, json!({"schedulerName": "muster-a"}))
}

#[test]
fn a_job_is_admitted_by_the_pool_of_its_label_or_its_pods_and_is_kept_to_those_nodes() {
    let mut stage = with_queues(json!({}));
    stage.add([
        job("plain", "ours", 1, 4),
        in_a(job("labelled", "theirs", 1, 2)),
        by_template(job("native", "theirs", 1, 2)),
        in_a(job("more", "theirs", 1, 1)),
    ]);
    let states = stage.states(["plain", "labelled", "native", "more"]);
    assert_eq!(states, ["Admitted", "Admitted", "Admitted", "Queued"]);
    let spec = &stage.template_of("labelled")["spec"];
    assert_eq!(spec["nodeSelector"], json!({POOL: "a"}));
    assert_eq!(spec["tolerations"], json!([{"key": POOL, "operator": "Equal", "value": "a"}]));
    assert_eq!(stage.template_of("plain")["spec"].get("nodeSelector"), None);
    stage.start("labelled", &["a0"]);
    stage.make("native", "native-0", None);
    assert_eq!(stage.nodes_of("native"), vec!["a0"]);
    assert_eq!(stage.usage("theirs"), "4");
    stage.assert_quiet_after_restart();
}

#[test]
fn a_job_changes_pool_only_while_it_has_been_given_nothing() {
    let mut stage = with_queues(json!({}));
    stage.add([in_a(job("j", "theirs", 1, 2))]);
    stage.start("j", &["a0"]);
    let labels = |more| json!({"metadata": {"labels": more}});
    relabel(&mut stage, "Job", "j", None);
    stage.assert_quiet_after_restart();
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    assert_eq!(stage.usage("theirs"), "2");

    stage.change("Job", "j", labels(json!({"muster.sh/admission": "Paused"})));
    stage.stop("j");
    stage.change("Job", "j", labels(json!({"muster.sh/admission": "Queued"})));
    stage.run(5);
    stage.assert_told("j", &["QueueNotFound", "belongs to pool \"a\""]);
    stage.change("Job", "j", labels(json!({"muster.sh/queue": "ours"})));
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    assert_eq!(stage.usage("ours"), "2");
    assert!(!stage.template_of("j")["spec"].to_string().contains(POOL));
}

#[test]
fn a_job_whose_pods_are_another_musters_is_told_so() {
    let mut stage = with_queues(json!({"takeOver": ["volcano"]}));
    let volcanos = with_pods(job("k", "theirs", 1, 1), json!({"schedulerName": "volcano"}));
    stage.add([in_a(native(job("j", "theirs", 1, 1))), in_a(volcanos)]);
    assert_eq!(stage.states(["j", "k"]), ["Queued"; 2]);
    stage.assert_told("j", &["InvalidRequest", "pool \"a\"", "schedulerName muster-a"]);
    stage.assert_told("k", &["InvalidRequest", "\"volcano\" belong to the ordinary pool"]);
}

#[test]
fn a_job_for_another_cluster_gets_no_selector_for_this_ones_pool() {
    let mut stage = with_queues(json!({"dispatch": {"workers": {"w": {}}}}));
    let abroad = json!({"spec": {"managedBy": "muster.sh/dispatch"}});
    stage.add([in_a(with(job("j", "theirs", 1, 1), abroad))]);
    assert_eq!(stage.states(["j"]), ["Reserved"]);
    let booking = stage.get("Job", "j")["metadata"]["annotations"]["muster.sh/booking"].as_str();
    assert!(booking.is_some_and(|it| it.contains(r#""pool":"a""#) && !it.contains(POOL)));
}

#[test]
fn a_gated_pod_passes_by_its_own_pool_and_stays_in_its_account() {
    let mut stage = with_queues(json!({}));
    let spec = json!({"schedulerName": "default-scheduler", "schedulingGates": [{"name": "muster.sh/admission"}]});
    stage.add([in_a(in_queue(with(pod("p", 3), json!({"spec": spec})), "theirs"))]);
    assert_eq!(stage.get("Pod", "p")["spec"]["nodeSelector"], json!({POOL: "a"}));
    stage.change("Pod", "p", json!({"spec": {"nodeName": "a0"}}));
    relabel(&mut stage, "Pod", "p", None);
    stage.assert_quiet_after_restart();
    assert_eq!(stage.usage("theirs"), "3");
}

/// What the webhooks of these pools make of a new object, one after the other.
fn created(object: &Value, pools: &[&str]) -> Value {
    let settings = muster_sim::default_settings().to_string();
    pools.iter().fold(object.clone(), |mut object, pool| {
        let door = Door::new(&settings).unwrap().in_pool(pool);
        let (patch, _) = door.review(object.to_string().as_bytes(), true).unwrap();
        let patch: json_patch::Patch =
            serde_json::from_str(patch.as_deref().unwrap_or("[]")).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        object
    })
}

#[test]
fn a_pools_webhook_holds_its_own_work_and_the_ordinary_one_also_that_of_no_pool() {
    let eager = with(job("j", "q", 1, 1), json!({"spec": {"suspend": false}}));
    let plain = with(in_queue(pod("p", 1), "q"), json!({"spec": {"schedulerName": "other"}}));
    let is_held =
        |it: &Value| it["spec"]["suspend"] == true || it["spec"]["schedulingGates"][0].is_object();
    let reason = |it: &Value| it["metadata"]["annotations"]["muster.sh/reason"].to_string();
    for ordinary in [&eager, &plain] {
        assert_eq!(created(ordinary, &["a"]), *ordinary);
    }
    for pooled in [in_a(eager.clone()), by_template(eager), in_a(plain.clone())] {
        let (seen, unseen) = (created(&pooled, &["", "a"]), created(&pooled, &["", "b"]));
        assert!(is_held(&created(&pooled, &["a"])) && is_held(&seen) && is_held(&unseen));
        assert_eq!(reason(&seen), "null");
        assert!(reason(&unseen).contains("WaitingForPool: no Muster of pool"), "{unseen}");
    }
    assert_eq!(created(&for_a(plain.clone()), &["", "a"]), for_a(plain));
}
