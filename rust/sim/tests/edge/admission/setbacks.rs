//! Taking an admission back.

use super::*;

fn flavored() -> Stage {
    let mut stage = Stage::new(&[], two_flavors());
    let taints = json!({"spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}]}});
    let spec = json!({"flavorOrder": ["a100", "h100"]});
    stage.add([
        with(node("old", 2, json!({"card": "a100"})), taints),
        queue("q", spec),
        priority_class("high", 10),
    ]);
    stage
}

#[test]
fn an_evicted_job_gets_its_template_back_and_is_admitted_onto_another_flavor() {
    let mut stage = flavored();
    let own = json!({"nodeSelector": null, "tolerations": [{"key": "own", "operator": "Exists"}]});
    stage.add([with_pods(job("j", "q", 2, 1), own)]);
    let given = &stage.template_of("j")["spec"];
    assert_eq!(
        (&given["nodeSelector"], &given["tolerations"][1]),
        (&json!({"card": "a100"}), &json!({"key": "spot", "operator": "Exists"}))
    );
    stage.start("j", &["old", "old"]);

    stage.add([urgent(job("urgent", "q", 2, 1))]);
    assert_eq!(stage.states(["j", "urgent"]), ["Evicting", "Queued"]);
    stage.assert_told("j", &["Evicted: ", "Job/urgent", "higher priority"]);
    stage.restart();
    stage.stop("j");
    assert_eq!(stage.states(["j", "urgent"]), ["Queued", "Admitted"]);
    let restored = stage.template_of("j");
    assert_eq!(
        (&restored["spec"]["nodeSelector"], &restored["metadata"]["annotations"]),
        (&json!({}), &json!({}))
    );
    assert_eq!(restored["spec"]["tolerations"], json!([{"key": "own", "operator": "Exists"}]));
    assert!(stage.get("Job", "j")["status"]["startTime"].is_null());

    stage.add([node("new", 2, json!({"card": "h100"}))]);
    assert_eq!(stage.template_of("j")["spec"]["nodeSelector"], json!({"card": "h100"}));
    assert_eq!(stage.told("Evicted").len(), 1);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_job_is_suspended_before_its_pods_are_deleted() {
    for is_native in [false, true] {
        let mut stage = Stage::new(&[2], json!({}));
        let plain = job("j", "q", 2, 1);
        stage.add([queue("q", json!({})), if is_native { native(plain) } else { plain }]);
        (0..2).for_each(|it| stage.make("j", &format!("j-{it}"), (!is_native).then_some("n0")));
        stage.add([labelled(
            with(pod("urgent", 1), json!({"spec": {"priority": 10}})),
            json!({"muster.sh/queue": "q"}),
        )]);
        stage.run(10);
        let purposes = stage.requests.iter().map(|request| request.purpose);
        let order: Vec<_> =
            purposes.filter(|it| ["requeue", "evict", "suspend"].contains(it)).collect();
        assert_eq!(order, ["requeue", "evict", "evict", "requeue"]);
        assert_eq!((stage.states(["j"]), stage.bound("urgent")), (["Queued"], 1));
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_job_that_has_no_pods_yet_is_evicted_too_and_work_within_its_guarantee_is_not() {
    let mut stage = Stage::new(&[4], json!({}));
    let guaranteed = |name| queue(name, json!({"guarantee": {GPU: 2}}));
    stage.add([
        guaranteed("a"),
        guaranteed("b"),
        job("own", "a", 2, 1),
        job("borrowed", "a", 2, 1),
    ]);
    stage.add([job("owner", "b", 2, 1), job("greedy", "b", 2, 1)]);
    assert_eq!(
        stage.states(["own", "borrowed", "owner", "greedy"]),
        ["Admitted", "Queued", "Admitted", "Queued"]
    );
    stage.assert_quiet_after_restart();
}

#[test]
fn a_pod_that_comes_after_its_job_was_evicted_does_not_take_back_the_room() {
    let mut stage = Stage::new(&[2, 2], json!({}));
    let ranked = |name, priority| {
        let pod = with(pod(name, 2), json!({"spec": {"priority": priority}}));
        labelled(pod, json!({"muster.sh/queue": "q"}))
    };
    stage.add([queue("q", json!({})), native(job("j", "q", 2, 1)), ranked("bystander", 5)]);
    stage.change("Job", "j", json!({"status": {"active": 1}}));
    stage.add([ranked("urgent", 10)]);
    assert_eq!(stage.states(["j"]), ["Evicting"]);
    stage.make("j", "j-0", None);
    stage.run(10);
    stage.stop("j");
    assert_eq!((stage.bound("bystander"), stage.bound("urgent")), (1, 1));
}

#[test]
fn after_a_restart_a_job_does_not_take_back_room_that_its_pods_have_left() {
    for are_replaced in [false, true] {
        let mut stage = Stage::new(&[3], json!({}));
        let ranked = |name, gpus, priority| {
            let pod = with(pod(name, gpus), json!({"spec": {"priority": priority}}));
            labelled(pod, json!({"muster.sh/queue": "q"}))
        };
        stage.add([queue("q", json!({})), native(job("j", "q", 1, 2)), ranked("victim", 1, -1)]);
        stage.change("Job", "j", json!({"status": {"startTime": "2027-01-15T08:00:00Z"}}));
        stage.make("j", "j-0", None);
        stage.remove("Pod", "j-0");
        stage.forbidden.push("evict");
        stage.add([ranked("urgent", 3, 10)]);
        stage.change("Pod", "victim", json!({"metadata": {"deletionTimestamp": stage.time(60)}}));
        if are_replaced {
            stage.make("j", "j-1", None);
        }
        stage.restart();
        stage.run(5);
        stage.remove("Pod", "victim");
        assert_eq!((stage.states(["j"]), stage.bound("urgent")), (["Admitted"], 1));
        assert_eq!(stage.count("eviction-record"), 1);
    }
}

#[test]
fn a_job_that_its_owner_pauses_stays_paused_until_the_owner_says_otherwise() {
    for resume in [
        json!({"spec": {"suspend": false}}),
        json!({"metadata": {"labels": {ADMISSION: "Queued"}}}),
    ] {
        let mut stage = Stage::new(&[2], json!({}));
        stage.add([limited("q", 2), job("j", "q", 2, 1)]);
        stage.start("j", &["n0", "n0"]);
        stage.change("Job", "j", json!({"spec": {"suspend": true}}));
        stage.stop("j");
        stage.assert_quiet_after_restart();
        assert_eq!((stage.states(["j"]), stage.usage("q").as_str()), (["Paused"], "0"));
        stage.add([job("other", "q", 2, 1)]);
        stage.change("Job", "j", resume);
        stage.assert_told("j", &["OverLimit"]);
        stage.remove("Job", "other");
        assert_eq!(stage.states(["j"]), ["Admitted"]);
    }
}

#[test]
fn the_label_pauses_a_job_that_waits() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([limited("q", 0), job("j", "q", 2, 1)]);
    stage.change("Job", "j", json!({"metadata": {"labels": {ADMISSION: "Paused"}}}));
    stage.add([limited("q", 2)]);
    stage.assert_told("j", &["Paused: its label says so"]);
    stage.assert_quiet_after_restart();
    assert_eq!(stage.states(["j"]), ["Paused"]);
}

#[test]
fn a_job_whose_pods_are_not_ready_backs_off_longer_each_time_and_is_then_paused() {
    let rules =
        json!({"readyTimeout": "5m", "backoff": "100s", "maxBackoff": "150s", "retryLimit": 2});
    let mut stage = Stage::new(&[2], json!({"admission": rules}));
    stage.add([limited("q", 2), job("j", "q", 2, 1)]);
    for backoff in [100, 150] {
        stage.run(290);
        assert_eq!(stage.states(["j"]), ["Admitted"]);
        stage.run_until(20, |stage| stage.state_of("Job", "j") == "Queued");
        stage.assert_told("j", &["BackingOff: its pods were not ready for 5m"]);
        stage.restart();
        stage.run(backoff - 4);
        assert_eq!(stage.states(["j"]), ["Queued"]);
        stage.run(4);
    }
    stage.run(301);
    stage.assert_told("j", &["Paused: ", "2 retries"]);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_job_that_was_ready_has_the_whole_timeout_to_recover() {
    let mut stage = Stage::new(&[2], json!({"admission": {"readyTimeout": "5m"}}));
    stage.add([limited("q", 2), job("j", "q", 2, 1)]);
    stage.start("j", &["n0", "n0"]);
    stage.run(3000);
    stage.remove("Pod", "j-1");
    stage.run(290);
    assert_eq!((stage.states(["j"]), stage.usage("q").as_str()), (["Admitted"], "2"));
    // Reading the usage has taken it past the timeout.
    assert_eq!(stage.states(["j"]), ["Evicting"]);
}

#[test]
fn a_job_that_grows_is_queued_again() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([limited("q", 2), job("j", "q", 2, 1)]);
    stage.start("j", &["n0", "n0"]);
    stage.change("Job", "j", json!({"spec": {"parallelism": 3, "completions": 3}}));
    stage.assert_told("j", &["Evicted: it now asks for more"]);
    stage.stop("j");
    stage.assert_told("j", &["OverLimit", "can never start"]);
}

#[test]
fn a_job_that_has_shrunk_does_not_get_its_room_back_by_growing() {
    let mut stage = Stage::new(&[8], json!({}));
    stage.add([limited("q", 4), job("j", "q", 4, 1), job("next", "q", 3, 1)]);
    stage.change("Job", "j", json!({"spec": {"parallelism": 1}}));
    assert_eq!(stage.states(["j", "next"]), ["Admitted"; 2]);
    stage.lagging = Some("Job");
    stage.change("Job", "j", json!({"spec": {"parallelism": 4}}));
    stage.lagging = None;
    stage.restart();
    assert_eq!(
        (stage.states(["j", "next"]), stage.usage("q").as_str()),
        (["Queued", "Admitted"], "3")
    );
}

#[test]
fn a_new_leader_gives_a_job_the_whole_timeout() {
    let mut stage = Stage::new(&[2], json!({"admission": {"readyTimeout": "5m"}}));
    stage.add([limited("q", 2), job("j", "q", 1, 1)]);
    stage.start("j", &["n0"]);
    stage.run(3000);
    stage.remove("Pod", "j-0");
    stage.restart();
    stage.run(290);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
}

#[test]
fn waiting_for_its_turn_between_two_of_musters_own_pods_is_no_failure() {
    let mut stage = Stage::new(&[1], json!({}));
    let long = with(native(job("j", "q", 1, 1)), json!({"spec": {"completions": 3}}));
    stage.add([limited("q", 1), long, pod("rival", 1)]);
    stage.make("j", "j-0", None);
    stage.succeed("j-0");
    stage.make("j", "j-1", None);
    stage.run(4000);
    assert_eq!((stage.bound("rival"), stage.told("BackingOff")), (1, vec![]));
}

#[test]
fn a_job_that_has_left_its_queue_is_not_told_to_wait_for_its_turn() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.add([queue("q", json!({})), job("j", "q", 1, 1)]);
    stage.change("Job", "j", json!({"metadata": {"labels": {"muster.sh/queue": null}}}));
    stage.add([queue("q", json!({"state": "Drain"}))]);
    stage.assert_told("j", &["Paused: ", "no queue label any more"]);
}

#[test]
fn a_time_limit_stops_a_job_for_good() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([
        limited("q", 2),
        annotated(job("j", "q", 1, 1), json!({"muster.sh/max-runtime": "10m"})),
    ]);
    stage.start("j", &["n0"]);
    stage.run(500);
    stage.restart();
    stage.run(80);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
    stage.run(30);
    stage.stop("j");
    stage.change("Job", "j", json!({"spec": {"suspend": false}}));
    stage.assert_told("j", &["TimeLimitExceeded: "]);
    assert_eq!((stage.states(["j"]), stage.usage("q").as_str()), (["Queued"], "0"));
}

#[test]
fn a_refused_admission_frees_its_room_and_takes_none_until_a_dry_run_passes() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.forbidden = vec!["admit", "dry-run-admit"];
    stage.add([limited("q", 2), job("j", "q", 2, 1), pod("next", 2)]);
    stage.run(100);
    stage.assert_told("j", &["AdmissionRefused: ", "forbidden"]);
    assert_eq!((stage.count("admit"), stage.bound("next")), (1, 1));
    stage.forbidden.clear();
    stage.remove("Pod", "next");
    stage.run(35);
    assert_eq!(stage.states(["j"]), ["Admitted"]);
}

#[test]
fn a_drained_queue_suspends_its_jobs() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([queue("q", json!({})), job("j", "q", 2, 1)]);
    stage.start("j", &["n0"]);
    stage.add([queue("q", json!({"state": "Drain"}))]);
    stage.stop("j");
    stage.assert_told("j", &["QueueClosed"]);
    assert_eq!(stage.usage("q"), "0");
}

#[test]
fn the_pods_that_come_for_a_job_that_has_just_lost_its_room_are_not_bound() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([priority_class("high", 10), native(job("low", "default", 2, 2))]);
    let low = stage.get("Job", "low").clone();
    stage.lagging = Some("Job");
    stage.add([with(pod("urgent", 2), json!({"spec": {"priority": 10}}))]);
    assert_eq!(stage.states(["low"]), ["Evicting"]);
    stage.add([node("n1", 4, json!({}))]);
    stage.add(
        ["low-0", "low-1"].map(|name| owned(made(&low["spec"]["template"], name, None), &low)),
    );
    assert_eq!(stage.bound("low-"), 0);
}
