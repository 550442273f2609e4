//! Checks, and autoscalers.

use super::*;

pub fn answer(stage: &mut Stage, kind: &str, name: &str, check: &str, verdict: &str) {
    let key = format!("check.muster.sh/{check}");
    stage.change(kind, name, json!({"metadata": {"annotations": {key: verdict}}}));
}

pub fn provisioning() -> Value {
    json!({"admission": {"provisioning": {"className": "atomic.example.com", "parameters": {"ValidUntilSeconds": "60"}}}})
}

/// Sets a condition on the one ProvisioningRequest.
pub fn provide(stage: &mut Stage, condition: &str) {
    let [request] = stage.all("ProvisioningRequest")[..] else {
        panic!("there is not one request")
    };
    let name = request["metadata"]["name"].as_str().unwrap().to_owned();
    let conditions = json!([{"type": condition, "status": "True", "message": "out of stock"}]);
    stage.change("ProvisioningRequest", &name, json!({"status": {"conditions": conditions}}));
}

fn checked(job: Value) -> Stage {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([
        queue("all", json!({"admissionChecks": ["budget"]})),
        queue("q", json!({"parent": "all", "admissionChecks": ["scan"]})),
        job,
    ]);
    stage
}

#[test]
fn a_job_has_its_room_and_starts_when_every_check_is_ready() {
    let mut stage =
        checked(annotated(job("j", "q", 2, 1), json!({"check.muster.sh/scan": "Ready"})));
    stage.assert_told("j", &["WaitingForChecks", "check.muster.sh/budget", "check.muster.sh/scan"]);
    // What its author wrote does not count.
    answer(&mut stage, "Job", "j", "budget", "Ready");
    assert_eq!((stage.states(["j"]), stage.usage("q").as_str()), (["Reserved"], "2"));
    stage.change("Job", "j", json!({"metadata": {"annotations": {"check.muster.sh/scan": null}}}));
    stage.assert_quiet_after_restart();
    assert_eq!(stage.states(["j"]), ["Reserved"]);
    answer(&mut stage, "Job", "j", "scan", "Ready: clean");
    assert_eq!((stage.states(["j"]), stage.reason("Job", "j")), (["Admitted"], ""));
}

#[test]
fn a_check_can_ask_for_another_try_or_reject() {
    let mut stage = checked(job("j", "q", 2, 1));
    answer(&mut stage, "Job", "j", "scan", "Ready");
    answer(&mut stage, "Job", "j", "budget", "Retry: the ledger is closed");
    stage.assert_told(
        "j",
        &["BackingOff: check \"budget\" asked for another try: the ledger is closed"],
    );
    assert_eq!(stage.usage("q"), "0");
    stage.run(60);
    answer(&mut stage, "Job", "j", "budget", "Ready");
    assert_eq!(stage.states(["j"]), ["Reserved"]);
    answer(&mut stage, "Job", "j", "scan", "Rejected: a bad image");
    stage.assert_told("j", &["Paused: check \"scan\" rejected it: a bad image"]);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_queue_on_hold_starts_no_job_that_its_checks_approve() {
    let mut stage = checked(job("j", "q", 2, 1));
    stage.change("Queue", "all", json!({"spec": {"state": "Hold"}}));
    ["scan", "budget"].iter().for_each(|check| answer(&mut stage, "Job", "j", check, "Ready"));
    assert_eq!((stage.states(["j"]), stage.count("admit")), (["Queued"], 0));
}

#[test]
fn its_time_counts_from_its_admission() {
    let mut stage =
        checked(annotated(job("j", "q", 1, 1), json!({"muster.sh/max-runtime": "10m"})));
    stage.run(500);
    ["scan", "budget"].iter().for_each(|check| answer(&mut stage, "Job", "j", check, "Ready"));
    stage.start("j", &["n0"]);
    stage.run(550);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    stage.run(60);
    stage.assert_told("j", &["TimeLimitExceeded"]);
}

#[test]
fn nodes_are_asked_for_all_at_once_and_only_if_there_are_too_few() {
    let mut stage = Stage::new(&[2], provisioning());
    stage.add([
        limited("q", 9),
        job("small", "q", 1, 1),
        job("j", "q", 4, 2),
        job("over", "q", 1, 1),
    ]);
    assert_eq!(stage.states(["small", "j", "over"]), ["Admitted", "Reserved", "Queued"]);
    let [request] = stage.all("ProvisioningRequest")[..] else { panic!() };
    let (name, spec) = (request["metadata"]["name"].clone(), &request["spec"]);
    assert_eq!(
        (&spec["provisioningClassName"], &spec["podSets"][0]["count"]),
        (&json!("atomic.example.com"), &json!(4))
    );
    let template =
        stage.get("PodTemplate", spec["podSets"][0]["podTemplateRef"]["name"].as_str().unwrap());
    assert_eq!(template["template"]["spec"]["containers"][0]["resources"]["limits"][GPU], "2");
    stage.assert_quiet_after_restart();

    provide(&mut stage, "Provisioned");
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    assert_eq!(
        stage.template_of("j")["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"],
        name
    );
    provide(&mut stage, "BookingExpired");
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    stage.complete("j");
    assert_eq!((stage.all("ProvisioningRequest").len(), stage.states(["over"])), (0, ["Admitted"]));
}

#[test]
fn a_request_that_fails_is_made_anew_after_a_while_and_one_that_is_revoked_is_not() {
    let mut stage = Stage::new(&[], provisioning());
    stage.add([limited("q", 8), job("j", "q", 4, 2)]);
    provide(&mut stage, "Failed");
    stage.assert_told("j", &["BackingOff: its ProvisioningRequest failed: out of stock"]);
    assert_eq!(stage.all("ProvisioningRequest").len(), 0);
    stage.run(60);
    provide(&mut stage, "Provisioned");
    provide(&mut stage, "CapacityRevoked");
    stage.assert_told("j", &["Paused: its ProvisioningRequest was revoked"]);
}

#[test]
fn a_request_that_cannot_be_made_is_named_on_the_job() {
    let mut stage = Stage::new(&[], provisioning());
    stage.forbidden = vec!["provision"];
    stage.add([limited("q", 8), job("j", "q", 4, 2)]);
    stage.assert_told("j", &["BackingOff: its ProvisioningRequest could not be made: forbidden"]);
}

#[test]
fn a_dispatched_job_keeps_its_quota_until_it_has_left_its_worker() {
    let mut stage = Stage::new(&[], json!({"dispatch": {"workers": {"east": {}}}}));
    let abroad =
        |name| with(job(name, "q", 2, 1), json!({"spec": {"managedBy": "muster.sh/dispatch"}}));
    stage.add([limited("q", 2), abroad("j"), abroad("next")]);
    assert_eq!(
        (stage.states(["j", "next"]), stage.template_of("j")),
        (["Reserved", "Queued"], &template(1))
    );
    let worker = |name: Value| json!({"metadata": {"annotations": {"muster.sh/worker": name}}});
    stage.change("Job", "j", worker("east".into()));
    answer(&mut stage, "Job", "j", "dispatch", "Ready");
    stage.run(4000);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    answer(&mut stage, "Job", "j", "dispatch", "Retry: east is lost");
    stage.assert_quiet_after_restart();
    assert_eq!(stage.states(["j", "next"]), ["Evicting", "Queued"]);
    stage.change("Job", "j", worker(Value::Null));
    assert_eq!(stage.usage("q"), "2");
    assert_eq!(stage.states(["j", "next"]).iter().filter(|it| **it == "Reserved").count(), 1);
}
