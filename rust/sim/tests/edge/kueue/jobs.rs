//! Suspended Jobs and gated pods for another scheduler, admitted by a ClusterQueue's quota.

use super::*;
use crate::admission::{self, native};

/// Of pods of one GPU.
fn job(name: &str, local_queue: &str, pods: u32) -> Value {
    labelled(
        admission::job(name, "", pods, 1),
        json!({"muster.sh/queue": null, QUEUE_NAME: local_queue}),
    )
}

fn with_keys(job: Value, annotations: Value) -> Value {
    with(job, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
}

#[test]
fn jobs_borrow_within_their_limit_and_the_next_starts_when_one_ends() {
    let mut stage = in_its_place(&[16]);
    stage.add(team(
        "a",
        json!({"nominalQuota": 2, "borrowingLimit": 2}),
        json!({"cohortName": "all"}),
    ));
    stage.add(team("b", json!(8), json!({"cohortName": "all"})));
    stage.add([job("own", "a", 2), job("lent", "a", 2), job("late", "a", 2), job("lost", "c", 1)]);
    assert_eq!(stage.states(["own", "lent", "late"]), ["Admitted", "Admitted", "Queued"]);
    stage.assert_told("late", &["OverLimit", "queue a"]);
    stage.assert_told("lost", &["QueueNotFound", "LocalQueue \"team/c\""]);
    // Its pods take the place of what was admitted.
    stage.start("own", &["n0", "n0"]);
    stage.run(15);
    for kind in ["ClusterQueue", "LocalQueue"] {
        assert_eq!(counts(&stage, kind, "a"), [1, 2], "{kind}");
    }
    let usage = &stage.get("ClusterQueue", "a")["status"]["flavorsUsage"][0]["resources"][0];
    assert_eq!([&usage["total"], &usage["borrowed"]], ["4", "2"]);
    stage.assert_quiet_after_restart();
    stage.complete("own");
    stage.remove("Pod", "own-");
    assert_eq!(stage.states(["late"]), ["Admitted"]);
    assert_told(&stage, &[]);
}

#[test]
fn a_job_gets_the_labels_and_tolerations_of_the_first_flavor_with_quota() {
    let mut stage = in_its_place(&[]);
    let (taints, tolerations) = (
        json!([{"key": "spot", "effect": "NoSchedule"}]),
        json!([{"key": "spot", "operator": "Exists"}]),
    );
    stage.add([model("h"), with(model("a"), json!({"spec": {"tolerations": tolerations}}))]);
    stage.add([
        with(model_node("a0", 8), json!({"spec": {"taints": taints}})),
        model_node("h0", 8),
        model_node("x0", 8),
    ]);
    let groups = [group(GPU, &[("h", json!(2)), ("a", json!(2))])];
    stage.add(team("q", Value::Null, json!({"resourceGroups": groups})));
    stage.add(["first", "second", "third"].map(|name| job(name, "q", 2)));
    assert_eq!(stage.states(["first", "second", "third"]), ["Admitted", "Admitted", "Queued"]);
    let [first, second] = ["first", "second"].map(|name| &stage.template_of(name)["spec"]);
    assert_eq!(
        [&first["nodeSelector"], &first["tolerations"]],
        [&json!({"model": "h"}), &Value::Null]
    );
    assert_eq!(
        [&second["nodeSelector"], &second["tolerations"]],
        [&json!({"model": "a"}), &tolerations]
    );
    stage.assert_quiet_after_restart();
}

#[test]
fn without_a_check_of_fit_the_quota_of_a_flavor_that_has_no_nodes_is_enough() {
    let mut stage =
        Stage::new(&[], json!({"takeOver": ["kueue"], "admission": {"checkFit": false}}));
    stage.add([model("h")]);
    stage.add(team("q", Value::Null, json!({"resourceGroups": [group(GPU, &[("h", json!(2))])]})));
    stage.add([job("first", "q", 2), job("second", "q", 1)]);
    assert_eq!(stage.states(["first", "second"]), ["Admitted", "Queued"]);
    assert_eq!(stage.template_of("first")["spec"]["nodeSelector"], json!({"model": "h"}));
}

#[test]
fn a_job_is_suspended_again_for_one_that_the_policy_lets_preempt_it() {
    let cases = [
        ("a", json!({"withinClusterQueue": "LowerPriority"}), true),
        ("a", json!({"reclaimWithinCohort": "Any"}), false),
        ("b", json!({"reclaimWithinCohort": "LowerPriority"}), true),
        ("b", json!({"withinClusterQueue": "LowerPriority"}), false),
    ];
    for (holder, policy, preempts) in cases {
        let mut stage = in_its_place(&[8]);
        stage.add([workload_class("high", 10)]);
        stage.add(team("a", json!(2), json!({"cohortName": "all", "preemption": policy})));
        stage.add(team("b", json!(0), json!({"cohortName": "all"})));
        stage.add([job("old", holder, 2)]);
        stage.start("old", &["n0", "n0"]);
        stage.add([of_class(job("new", "a", 2), "high")]);
        assert_eq!(stage.get("Job", "old")["spec"]["suspend"], preempts, "{policy}");
        if preempts {
            stage.stop("old");
        } else {
            stage.assert_told("new", &["OverLimit", "its queue's preemption policy"]);
        }
        let expected = if preempts { ["Queued", "Admitted"] } else { ["Admitted", "Queued"] };
        assert_eq!(stage.states(["old", "new"]), expected, "{policy}");
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_drained_cluster_queue_suspends_its_jobs_and_a_stopped_local_queue_lets_them_run() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(4), json!({})).into_iter().chain([job("old", "a", 1)]));
    stage.change("LocalQueue", "a", json!({"spec": {"stopPolicy": "Hold"}}));
    stage.start("old", &["n0"]);
    stage.add([job("new", "a", 1)]);
    assert_eq!(stage.states(["old", "new"]), ["Admitted", "Queued"]);
    stage.assert_told("new", &["QueueClosed", "LocalQueue team/a is stopped"]);
    stage.change("ClusterQueue", "a", json!({"spec": {"stopPolicy": "HoldAndDrain"}}));
    assert_eq!(stage.states(["old"]), ["Evicting"]);
    stage.stop("old");
    assert_eq!(stage.states(["old", "new"]), ["Queued"; 2]);
}

#[test]
fn a_job_waits_for_its_cluster_queues_checks_and_for_whatever_gates_it() {
    let mut stage = in_its_place(&[8]);
    let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}});
    let gate = |value: Value| json!({"metadata": {"annotations": {"kueue.x-k8s.io/admission-gated-by": value}}});
    stage.add(team("a", json!(4), checks));
    stage.add([with(job("j", "a", 1), gate("example.com/scan".into()))]);
    stage.assert_told("j", &["example.com/scan", "holds it back"]);
    stage.change("Job", "j", gate(Value::Null));
    stage.assert_told("j", &["WaitingForChecks", "check.muster.sh/budget"]);
    stage.change(
        "Job",
        "j",
        json!({"metadata": {"annotations": {"check.muster.sh/budget": "Ready"}}}),
    );
    assert_eq!(stage.states(["j"]), ["Admitted"]);
}

#[test]
fn a_job_is_admitted_in_part_and_to_one_domain() {
    let mut stage = in_its_place(&[]);
    stage.add([node("a", 1, json!({"rack": "a"})), node("b", 4, json!({"rack": "b"}))]);
    stage.add(team("q", json!(3), json!({})));
    let job =
        with_keys(job("j", "q", 5), json!({"kueue.x-k8s.io/podset-required-topology": "rack"}));
    stage.add([annotated(job, json!({"kueue.x-k8s.io/job-min-parallelism": "2"}))]);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    assert_eq!(stage.get("Job", "j")["spec"]["parallelism"], 3);
    assert_eq!(stage.template_of("j")["spec"]["nodeSelector"], json!({"rack": "b"}));
    assert_told(&stage, &[]);
}

#[test]
fn an_admitted_job_that_names_muster_is_bound_and_charged_once() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("q", json!(2), json!({})).into_iter().chain([native(job("j", "q", 2))]));
    (0..2).for_each(|index| stage.make("j", &format!("j-{index}"), None));
    stage.run(15);
    assert_eq!((stage.bound("j-"), counts(&stage, "LocalQueue", "q")), (2, [0, 1]));
    stage.assert_quiet_after_restart();
}

#[test]
fn a_pod_group_passes_kueues_gate_whole() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("q", json!(1), json!({})));
    stage.add(pods("g", 2, 1, |pod, _| {
        let gates = json!([{"name": "kueue.x-k8s.io/admission"}]);
        let pod = with(
            pod,
            json!({"spec": {"schedulerName": "default-scheduler", "schedulingGates": gates}}),
        );
        let pod = labelled(queued(pod, "q"), json!({"kueue.x-k8s.io/pod-group-name": "g"}));
        annotated(pod, json!({"kueue.x-k8s.io/pod-group-total-count": "2"}))
    }));
    stage.assert_waits("g-0", &["OverLimit"]);
    stage.add([cluster_queue("q", json!(2), json!({}))]);
    assert_eq!(
        ["g-0", "g-1"].map(|pod| &stage.get("Pod", pod)["spec"]["schedulingGates"]),
        [&json!([]); 2]
    );
    stage.assert_quiet_after_restart();
}
