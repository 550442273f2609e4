//! What is written in one namespace names no work of another.

use serde_json::json;

use super::*;
use crate::admission::job;

/// Of the writes to the namespace `team`.
fn assert_none_names_the_secret(stage: &Stage) {
    for request in stage.requests.iter().filter(|it| it.path.contains("/namespaces/team/")) {
        let body = String::from_utf8_lossy(&request.body);
        assert!(!body.contains("hush") && !body.contains("secret"), "{}: {body}", request.path);
    }
}

#[test]
fn victims_learn_the_queue_and_the_cause_and_only_the_log_has_the_claimant() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([guaranteed("sure", 4), job("a", "default", 1, 2), pod("bare", 2)]);
    stage.start("a", &["n0"]);
    stage.add([elsewhere(in_queue(pod("hush", 4), "sure"))]);
    stage.run(15);

    let told = "evicted for another namespace's work in queue sure, which is within its guarantee";
    stage.assert_told("a", &[told]);
    assert!(stage.told("Preempted").iter().all(|it| it.contains(told)));
    assert_eq!((stage.told("Preempted").len(), stage.count("mark-disrupted")), (2, 2));
    assert_none_names_the_secret(&stage);
    let log = format!("{:?}", stage.scheduler().0.take_log());
    assert!(log.contains("evicted for pod secret/hush of queue sure"), "{log}");

    stage.run(24 * 3600);
    let by = json!({"namespace": null, "name": null, "queue": "sure"});
    let eviction = json!({"cause": "Guarantee", "message": told, "by": by});
    assert_has(&stage.explain("pod/bare")["evictions"][0], eviction);
}

#[test]
fn the_first_in_line_is_named_only_within_its_namespace_and_to_those_who_see_it() {
    let strict = |name| queue(name, json!({"order": "StrictFIFO"}));
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([strict("shared"), strict("own"), pod("running", 1)]);
    stage.add([elsewhere(in_queue(pod("hush", 4), "shared")), in_queue(pod("first", 4), "own")]);
    stage.add([object("muster.sh/v1alpha1", "PodGroup", "g", json!({"queue": "shared"}))]);
    stage.add(gang("g", 2, 1));
    stage.add([job("j", "shared", 1, 1), in_queue(pod("second", 1), "own")]);
    stage.run(15);

    stage.assert_waits("g-0", &["WaitingInLine", "another namespace's work was first in line"]);
    stage.assert_told("j", &["another namespace's work was first in line"]);
    stage.assert_waits("second", &["team/first was first in line"]);
    assert_none_names_the_secret(&stage);
    assert_has(&stage.explain("gang/g"), json!({"message": "secret/hush was first in line"}));
}
