//! Other schedulers' plain pods and pod groups.

use super::checks::{answer, provide, provisioning};
use super::*;

fn gated(name: &str, gpus: u32) -> Value {
    let spec =
        json!({"schedulerName": "default-scheduler", "schedulingGates": [{"name": ADMISSION}]});
    labelled(with(pod(name, gpus), json!({"spec": spec})), json!({"muster.sh/queue": "q"}))
}

fn group(size: u32) -> Vec<Value> {
    let member = |index| labelled(gated(&format!("g-{index}"), 1), json!({"muster.sh/group": "g"}));
    (0..size)
        .map(|index| annotated(member(index), json!({"muster.sh/min-member": size.to_string()})))
        .collect()
}

/// How many of the pods have no gate left.
fn through(stage: &Stage) -> usize {
    stage.all("Pod").iter().filter(|it| it["spec"]["schedulingGates"] == json!([])).count()
}

#[test]
fn a_pod_passes_its_gate_within_its_quota_and_is_never_bound_by_muster() {
    let mut stage = Stage::new(&[], two_flavors());
    let other =
        json!({"spec": {"schedulingGates": [{"name": "example.com/other"}, {"name": ADMISSION}]}});
    stage.add([
        limited("q", 2),
        node("n", 8, json!({"card": "h100"})),
        with(gated("held", 1), other),
        gated("a", 2),
        gated("b", 1),
    ]);
    assert_eq!((through(&stage), stage.count("bind")), (1, 0));
    assert_eq!(stage.get("Pod", "a")["spec"]["nodeSelector"], json!({"card": "h100"}));
    stage.assert_waits("b", &["SchedulingGated: OverLimit: "]);
    stage.assert_quiet_after_restart();
    stage.change("Pod", "a", json!({"spec": {"nodeName": "n"}}));
    stage.assert_quiet_after_restart();
    assert_eq!(stage.usage("q"), "2");
    stage.succeed("a");
    assert_eq!((stage.state_of("Pod", "b"), stage.state_of("Pod", "held")), ("Admitted", "none"));
}

#[test]
fn a_group_passes_whole_and_each_pod_keeps_to_the_domain() {
    let mut stage = Stage::new(&[], json!({}));
    stage.add([
        limited("q", 9),
        node("a", 2, json!({"rack": "r1"})),
        node("b", 2, json!({"rack": "r2"})),
    ]);
    let members = group(3)
        .into_iter()
        .map(|it| annotated(it, json!({"muster.sh/topology-required": "rack"})));
    stage.add(members);
    stage.assert_waits("g-0", &["SchedulingGated: Unschedulable"]);
    stage.add([node("c", 1, json!({"rack": "r2"}))]);
    assert_eq!(through(&stage), 3);
    assert!(stage.all("Pod").iter().all(|it| it["spec"]["nodeSelector"] == json!({"rack": "r2"})));
    stage.assert_quiet_after_restart();
}

#[test]
fn a_group_waits_for_the_checks_of_all_and_goes_back_whole() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([queue("q", json!({"admissionChecks": ["scan"]}))].into_iter().chain(group(2)));
    answer(&mut stage, "Pod", "g-0", "scan", "Ready");
    stage.assert_quiet_after_restart();
    assert_eq!((through(&stage), stage.usage("q").as_str()), (0, "2"));
    answer(&mut stage, "Pod", "g-1", "scan", "Retry");
    assert_eq!((stage.state_of("Pod", "g-0"), stage.usage("q").as_str()), ("Queued", "0"));
    stage.run(60);
    ["g-0", "g-1"].iter().for_each(|pod| answer(&mut stage, "Pod", pod, "scan", "Ready"));
    assert_eq!((through(&stage), stage.count("evict")), (2, 0));
}

#[test]
fn a_group_has_one_request_for_its_nodes() {
    let mut stage = Stage::new(&[], provisioning());
    stage.add([limited("q", 9)].into_iter().chain(group(3)));
    assert_eq!(stage.all("ProvisioningRequest")[0]["spec"]["podSets"][0]["count"], 3);
    assert_eq!(through(&stage), 0);
    provide(&mut stage, "Provisioned");
    assert_eq!(through(&stage), 3);
}

#[test]
fn a_pod_that_is_evicted_at_its_gate_waits_again_and_one_past_it_is_deleted() {
    for (checks, left) in [(json!(["scan"]), 2), (json!([]), 1)] {
        let mut stage = Stage::new(&[1], json!({}));
        let urgent = labelled(
            with(pod("urgent", 1), json!({"spec": {"priority": 10}})),
            json!({"muster.sh/queue": "q"}),
        );
        stage.add([queue("q", json!({"admissionChecks": checks})), gated("p", 1), urgent]);
        assert_eq!(
            (stage.bound("urgent"), stage.all("Pod").len(), stage.usage("q").as_str()),
            (1, left, "1")
        );
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_pod_that_its_scheduler_never_binds_is_deleted() {
    let mut stage = Stage::new(&[2], json!({"admission": {"readyTimeout": "5m"}}));
    stage.add([limited("q", 2), gated("stuck", 1), gated("fine", 1)]);
    stage.change("Pod", "fine", json!({"spec": {"nodeName": "n0"}}));
    stage.run(300);
    assert_eq!(
        (stage.all("Pod").len(), stage.bound("fine"), stage.told("NotScheduled").len()),
        (1, 1, 1)
    );
}

#[test]
fn a_pod_whose_gate_is_taken_away_is_left_to_its_scheduler() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([limited("q", 0), gated("p", 1)]);
    stage.change("Pod", "p", json!({"spec": {"schedulingGates": [], "nodeName": "n0"}}));
    stage.add([limited("q", 2), pod("wide", 2)]);
    assert_eq!((stage.count("admit"), stage.bound("wide"), stage.usage("q").as_str()), (0, 0, "0"));
}

#[test]
fn musters_own_pod_needs_no_gate() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([limited("q", 1), with(gated("p", 1), json!({"spec": {"schedulerName": "muster"}}))]);
    assert_eq!((through(&stage), stage.bound("p")), (1, 1));
}

#[test]
fn a_pod_with_deep_managed_fields_passes_its_gate() {
    let mut stage = Stage::new(&[8], json!({}));
    let deep = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let meta = json!({"managedFields": [{"fieldsV1": deep}]});
    stage.add([limited("q", 2), with(gated("a", 1), json!({"metadata": meta}))]);
    assert_eq!(through(&stage), 1);
}
