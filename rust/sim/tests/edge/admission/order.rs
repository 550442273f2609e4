//! Who is admitted, with what, and how it is charged.

use super::*;

#[test]
fn a_job_is_admitted_in_one_write_and_charged_once_as_its_pods_come() {
    let mut stage = Stage::new(&[2, 2], json!({"gangs": {"holdAfter": "1d"}}));
    stage.add([limited("q", 3), job("first", "q", 2, 1), job("second", "q", 2, 1)]);
    assert_eq!(stage.states(["first", "second"]), ["Admitted", "Queued"]);
    stage.assert_told("second", &["OverLimit: ", "limit of 3"]);
    assert_eq!((stage.count("admit"), stage.count("job-reason"), stage.count("bind")), (1, 1, 0));
    assert_eq!(stage.usage("q"), "2");
    stage.assert_quiet_after_restart();

    stage.make("first", "first-0", Some("n1"));
    assert_eq!(stage.usage("q"), "2");
    stage.make("first", "first-1", None);
    assert_eq!(stage.usage("q"), "2");
    stage.change("Pod", "first-1", json!({"spec": {"nodeName": "n0"}}));
    assert_eq!(stage.usage("q"), "2");
    stage.assert_quiet_after_restart();
    // The room has followed the pods.
    stage.add([pod("wide", 2), pod("narrow", 1)]);
    assert_eq!((stage.bound("wide"), stage.bound("narrow")), (0, 1));
}

#[test]
fn quota_is_not_enough_without_nodes_unless_the_check_is_off() {
    let mut stage = Stage::new(&[3, 3], json!({}));
    stage.add([limited("q", 8), job("j", "q", 3, 2)]);
    stage.assert_told("j", &["Unschedulable: ", "3 pods"]);

    let mut stage = Stage::new(&[], json!({"admission": {"checkFit": false}}));
    stage.add([limited("q", 8), job("j", "q", 3, 2), job("more", "q", 3, 2), pod("own", 1)]);
    assert_eq!(stage.states(["j", "more"]), ["Admitted", "Queued"]);
    stage.assert_waits("own", &["the cluster has no nodes"]);
    stage.assert_quiet_after_restart();
    stage.add([node("new", 7, json!({}))]);
    stage.start("j", &["new", "new", "new"]);
    assert_eq!(stage.usage("q"), "6");
}

#[test]
fn quota_comes_back_as_pods_finish_but_not_while_more_are_to_come() {
    let mut stage = Stage::new(&[8], json!({}));
    let long = with(job("long", "q", 2, 1), json!({"spec": {"completions": 3}}));
    stage.add([limited("q", 2), long, job("next", "q", 1, 1)]);
    stage.start("long", &["n0", "n0"]);
    stage.succeed("long-0");
    assert_eq!((stage.usage("q").as_str(), stage.states(["next"])), ("2", ["Queued"]));
    stage.make("long", "long-2", Some("n0"));
    stage.change("Pod", "long-1", json!({"status": {"phase": "Failed"}}));
    assert_eq!(stage.states(["next"]), ["Queued"]);
    stage.succeed("long-2");
    assert_eq!(stage.states(["long", "next"]), ["Admitted"; 2]);
    stage.assert_quiet_after_restart();
    stage.complete("long");
    assert_eq!((stage.usage("q").as_str(), stage.count("record")), ("1", 0));
}

#[test]
fn musters_own_pods_take_over_the_room_that_their_job_was_admitted_with() {
    let mut stage = Stage::new(&[2], json!({}));
    let guaranteed = queue("q", json!({"guarantee": {GPU: 2}, "limit": {GPU: 2}}));
    stage.add([guaranteed, native(job("j", "q", 2, 1)), pod("rival", 1)]);
    stage.make("j", "j-0", None);
    stage.run(100);
    assert_eq!(stage.bound(""), 0);
    stage.assert_waits("rival", &["Unschedulable"]);
    stage.restart();
    stage.assert_waits("rival", &["Unschedulable"]);
    stage.make("j", "j-1", None);
    assert_eq!((stage.bound("j-"), stage.usage("q").as_str()), (2, "2"));
    stage.assert_waits("rival", &["Unschedulable"]);
    stage.succeed("j-0");
    assert_eq!(stage.bound("rival"), 1);
}

#[test]
fn a_job_is_admitted_with_as_many_pods_as_fit_and_gets_its_size_back() {
    let mut stage = Stage::new(&[3, 2], json!({}));
    let partial = |name| annotated(job(name, "q", 8, 1), json!({"muster.sh/min-parallelism": "2"}));
    stage.add([limited("q", 99), partial("j"), partial("late")]);
    assert_eq!(stage.states(["j", "late"]), ["Admitted", "Queued"]);
    assert_eq!(stage.get("Job", "j")["spec"]["parallelism"], 5);
    stage.assert_quiet_after_restart();
    stage.change("Job", "j", json!({"spec": {"suspend": true}}));
    assert_eq!(stage.states(["j", "late"]), ["Paused", "Admitted"]);
    assert_eq!(stage.get("Job", "j")["spec"]["parallelism"], 8);
}

#[test]
fn another_schedulers_pods_are_pinned_to_the_domain_that_was_chosen() {
    let mut stage = Stage::new(&[], json!({}));
    let racked = |name, rack| node(name, 2, json!({"rack": rack}));
    stage.add([limited("q", 9), racked("a", "r1"), racked("b", "r2"), racked("c", "r2")]);
    stage.add([annotated(job("j", "q", 3, 1), json!({"muster.sh/topology-required": "rack"}))]);
    assert_eq!(stage.template_of("j")["spec"]["nodeSelector"], json!({"rack": "r2"}));
}

#[test]
fn what_is_wrong_with_a_job_is_named_on_it_and_blocks_nothing() {
    let mut stage = Stage::new(&[4], json!({}));
    let segments = json!({"muster.sh/segment-size": "2", "muster.sh/segment-topology-required": "kubernetes.io/hostname"});
    stage.add([
        limited("vision", 4),
        job("lost", "visoin", 1, 1),
        urgent(job("classless", "vision", 1, 1)),
        job("huge", "vision", 1_000_000, 1),
        annotated(job("cut", "vision", 2, 1), segments),
        annotated(job("odd", "vision", 2, 1), json!({"muster.sh/min-parallelism": "few"})),
        with(job("abroad", "vision", 1, 1), json!({"spec": {"managedBy": "muster.sh/dispatch"}})),
        job("fine", "vision", 1, 1),
    ]);
    stage.assert_told("lost", &["QueueNotFound: ", "did you mean \"vision\""]);
    stage.assert_told("classless", &["InvalidRequest: ", "\"high\" not found"]);
    stage.assert_told("huge", &["InvalidRequest: ", "1000000 pods"]);
    stage.assert_told("cut", &["InvalidRequest: ", "schedulerName muster"]);
    stage.assert_told("odd", &["InvalidRequest: ", "\"few\""]);
    stage.assert_told("abroad", &["InvalidRequest: ", "dispatch.workers"]);
    assert_eq!((stage.states(["fine"]), stage.told("QueueNotFound").len()), (["Admitted"], 1));
    stage.assert_quiet_after_restart();
    stage.add([priority_class("high", 10), limited("visoin", 1)]);
    assert_eq!(stage.states(["lost", "classless"]), ["Admitted"; 2]);
    assert_eq!(stage.reason("Job", "lost"), "");
}

#[test]
fn only_a_labelled_job_that_was_made_suspended_is_musters_to_release() {
    let mut stage = Stage::new(&[4], json!({}));
    let unlabelled = labelled(job("unlabelled", "q", 1, 1), json!({"muster.sh/queue": null}));
    let kueues = labelled(job("kueues", "q", 1, 1), json!({"kueue.x-k8s.io/queue-name": "q"}));
    let running = with(job("running", "q", 1, 1), json!({"spec": {"suspend": false}}));
    stage.add([limited("q", 4), unlabelled, kueues, running]);
    stage.start("running", &["n0"]);
    stage.change("Job", "running", json!({"spec": {"suspend": true}}));
    stage.restart();
    assert_eq!(stage.states(["unlabelled", "kueues", "running"]), ["none"; 3]);
}

#[test]
fn a_deep_queue_is_admitted_by_priority_and_age_with_at_most_two_writes_each() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.add([priority_class("high", 10), queue("q", json!({"state": "Hold"}))]);
    stage.add((0..30).map(|index| job(&format!("j{index:02}"), "q", 1, 1)));
    stage.add([urgent(job("last", "q", 1, 1))]);
    stage.latency = 1;
    stage.put(queue("q", json!({})), "MODIFIED");
    for name in ["last".to_owned()].into_iter().chain((0..30).map(|index| format!("j{index:02}"))) {
        stage.run_until(1, |stage| stage.state_of("Job", &name) == "Admitted");
        assert_eq!(stage.states([&name]), ["Admitted"]);
        stage.put(stage.get("Job", &name).clone(), "DELETED");
    }
    assert_eq!((stage.count("admit"), stage.count("job-reason")), (31, 31));
}

#[test]
fn reasons_are_rationed_and_faults_are_not() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.add([limited("q", 0)]);
    (0..400).for_each(|index| stage.put(job(&format!("j{index}"), "q", 1, 1), "ADDED"));
    stage.put(job("lost", "none", 1, 1), "ADDED");
    stage.run(2);
    assert_eq!(stage.count("job-reason"), 100 + 5 + 1);
    stage.assert_told("lost", &["QueueNotFound"]);
    stage.run(60);
    assert_eq!(stage.count("job-reason"), 401);
}

#[test]
fn a_job_that_changes_while_it_is_being_admitted_is_judged_anew() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([limited("q", 0), job("j", "q", 2, 1)]);
    stage.lagging = Some("Job");
    stage.change("Job", "j", json!({"spec": {"parallelism": 4, "completions": 4}}));
    stage.add([limited("q", 3)]);
    assert!(stage.count("admit") > 0);
    stage.lagging = None;
    stage.change("Job", "j", json!({}));
    assert_eq!((stage.states(["j"]), stage.usage("q").as_str()), (["Queued"], "0"));
}

#[test]
fn a_namesake_does_not_inherit_an_admission() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([limited("q", 2), job("j", "q", 2, 1)]);
    stage.start("j", &["n0", "n0"]);
    let copy = json!({"metadata": {"uid": "another"}, "spec": {"suspend": true}, "status": null});
    let copy = with(stage.get("Job", "j").clone(), copy);
    stage.remove("Job", "j");
    stage.add([copy]);
    // The first one's pods still count for its queue.
    assert_eq!(stage.states(["j"]), ["Queued"]);
    stage.remove("Pod", "j-");
    assert_eq!(stage.states(["j"]), ["Admitted"]);
}

#[test]
fn a_job_on_nodes_of_no_flavor_is_kept_off_the_flavors() {
    let mut stage = Stage::new(&[], two_flavors());
    let barred = queue("q", json!({"flavors": {"h100": {"limit": {GPU: 0}}}}));
    let nodes = ["h100", "v100"].map(|card| node(card, 2, json!({"card": card})));
    stage.add(nodes.into_iter().chain([barred, job("j", "q", 1, 1)]));
    assert_eq!(stage.template_of("j")["spec"]["nodeSelector"], json!({"card": "v100"}));
}

#[test]
fn a_job_tolerates_the_taint_that_is_named_after_a_device_that_it_asks_for() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.change("Node", "n0", json!({"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}}));
    stage.add([limited("q", 1), job("j", "q", 1, 1)]);
    let given = json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
    assert_eq!(stage.template_of("j")["spec"]["tolerations"], given);
}

#[test]
fn claims_that_no_quota_would_count_need_an_operators_leave() {
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]});
    let gate = json!({"schedulerName": "other", "schedulingGates": [{"name": ADMISSION}]});
    for is_allowed in [false, true] {
        let mut stage = Stage::new(&[1], json!({"admission": {"allowClaims": is_allowed}}));
        let gated = with(pod("p", 0), json!({"spec": with(gate.clone(), claims.clone())}));
        stage.add([limited("q", 1), with_pods(job("j", "q", 1, 0), claims.clone()), gated]);
        let told = [stage.reason("Job", "j").to_owned(), stage.why("p")];
        assert_eq!(told.map(|it| it.contains("admission.allowClaims")), [!is_allowed; 2]);
        assert_eq!(stage.count("admit"), 2 * usize::from(is_allowed));
    }
}

#[test]
fn completions_are_lowered_only_for_an_indexed_job() {
    let mut stage = Stage::new(&[2], json!({}));
    let keys = json!({"muster.sh/min-parallelism": "1", "muster.sh/completions-equal-parallelism": "true"});
    let plain = |name| annotated(job(name, "q", 4, 1), keys.clone());
    let indexed = with(plain("indexed"), json!({"spec": {"completionMode": "Indexed"}}));
    stage.add([limited("q", 9), plain("plain"), indexed]);
    stage.assert_told("plain", &["InvalidRequest", "completionMode Indexed"]);
    assert_eq!(stage.get("Job", "indexed")["spec"]["completions"], 2);
}
