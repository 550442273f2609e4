//! Without `takeOver`, Kueue admits, and Muster places the pods that it lets go.

use super::*;
use crate::owners::{family, job};

const HOST: &str = "kubernetes.io/hostname";

fn hosts(count: u32) -> Stage {
    let mut stage = Stage::new(&[], json!({}));
    stage.add((0..count).map(|at| format!("n{at:02}")).map(|it| node(&it, 1, json!({HOST: it}))));
    stage
}

/// As Kueue makes the pods of a job that it has admitted on a topology.
fn gated(object: Value) -> Value {
    if object["kind"] != "Pod" {
        return object;
    }
    let pod = labelled(object, json!({"kueue.x-k8s.io/podset": "main"}));
    let pod = annotated(pod, json!({"kueue.x-k8s.io/podset-required-topology": "rack"}));
    with(pod, json!({"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/topology"}]}}))
}

fn pin(stage: &mut Stage, pod: &str, node: &str) {
    stage.change(
        "Pod",
        pod,
        json!({"spec": {"schedulingGates": null, "nodeSelector": {HOST: node}}}),
    );
}

#[test]
fn a_gang_starts_where_its_pods_are_pinned_once_the_last_gate_is_lifted() {
    let mut stage = hosts(64);
    let owner = queued(job("j", json!({"parallelism": 64})), "q");
    stage.add(family(owner, 64).into_iter().map(gated));
    let pins = (0..64).map(|at| (format!("j-{at}"), format!("n{:02}", 63 - at)));
    for (pod, node) in pins.clone() {
        assert_eq!(stage.bound(""), 0);
        pin(&mut stage, &pod, &node);
    }
    pins.for_each(|(pod, node)| assert_eq!(stage.get("Pod", &pod)["spec"]["nodeName"], node));
    assert_eq!(stage.queue_of("j-0"), "default");
    assert_told(&stage, &[]);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_pod_group_starts_whole_or_not_at_all() {
    let mut stage = hosts(2);
    stage.add([with(pod("other", 1), json!({"spec": {"nodeSelector": {HOST: "n01"}}}))]);
    stage.add(pods("g", 2, 1, |pod, _| {
        let pod = labelled(gated(queued(pod, "q")), json!({"kueue.x-k8s.io/pod-group-name": "g"}));
        annotated(pod, json!({"kueue.x-k8s.io/pod-group-total-count": "2"}))
    }));
    pin(&mut stage, "g-0", "n00");
    pin(&mut stage, "g-1", "n01");
    stage.assert_waits("g-0", &["Unschedulable"]);
    stage.remove("Pod", "other");
    assert_eq!(stage.nodes_of("g-"), ["n00", "n01"]);
}

#[test]
fn kueues_queues_classes_and_limits_are_left_to_it() {
    let mut stage = hosts(1);
    stage.add(
        team("q", json!(0), json!({})).into_iter().chain([queue("q", json!({"state": "Hold"}))]),
    );
    let pod = of_class(queued(pod("p", 1), "q"), "unknown");
    stage.add([labelled(pod, json!({"kueue.x-k8s.io/max-exec-time-seconds": "1"}))]);
    stage.run(60);
    assert_eq!((stage.queue_of("p"), stage.count("foreign-status")), ("default", 0));
    assert_told(&stage, &[]);
}

#[test]
fn a_job_that_kueue_admitted_without_a_label_is_evicted_but_never_suspended() {
    let mut stage = hosts(1);
    stage.add(family(job("j", json!({"parallelism": 1})), 1).into_iter().map(gated));
    pin(&mut stage, "j-0", "n00");
    stage.add([with(pod("urgent", 1), json!({"spec": {"priority": 10}}))]);
    assert_eq!((stage.bound("urgent"), stage.count("suspend")), (1, 0));
}
