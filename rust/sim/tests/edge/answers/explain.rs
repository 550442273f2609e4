use super::*;
use crate::admission::{job as queued_job, limited, native};
use crate::owners::{family, job, pytorch, replicas};

#[test]
fn never_is_told_from_not_yet() {
    let mut stage = Stage::new(&[8], json!({}));
    let picky = with(pod("picky", 1), json!({"spec": {"nodeSelector": {"rack": "r9"}}}));
    stage.add([limited("small", 2), pod("filler", 6), in_queue(pod("first", 2), "small")]);
    stage.add([pod("huge", 9), picky, pod("later", 4), in_queue(pod("lost", 1), "smal")]);
    stage.add([in_queue(pod("over", 4), "small"), in_queue(pod("second", 1), "small")]);
    for (name, reason, outlook, message, position) in [
        ("huge", "Unschedulable", "never", "the largest had 8", None),
        ("picky", "Unschedulable", "never", "of the nodeSelector", None),
        ("lost", "QueueNotFound", "never", "did you mean \"small\"", None),
        ("over", "OverLimit", "never", "alone asks for 4", None),
        ("second", "OverLimit", "notYet", "When asked: 2 in use", Some(1)),
        ("later", "Unschedulable", "notYet", "no suitable node has room", Some(1)),
    ] {
        let wanted = json!({"reason": reason, "outlook": outlook, "message": message, "position": position, "estimatedStart": null});
        assert_has(&stage.explain(&format!("pod/{name}")), wanted);
    }
    assert_has(&stage.explain("later"), json!({"estimate": "no known end"}));
    assert_has(&stage.explain("filler"), json!({"state": "Running", "nodes": ["n0"], "gpus": 6}));
}

#[test]
fn a_cordon_is_not_for_ever_and_hides_nothing_that_is() {
    let mut stage = Stage::new(&[8, 4], json!({}));
    stage.change("Node", "n0", json!({"spec": {"unschedulable": true}}));
    stage.add([vec![pod("wide", 8), pod("huge", 9)], gang("g", 3, 4), gang("many", 4, 4)].concat());
    for name in ["wide", "g"] {
        let wanted = json!({"outlook": "notYet", "message": "cordoned or not ready", "estimatedStart": null});
        assert_has(&stage.explain(name), wanted);
    }
    assert_has(&stage.explain("huge"), json!({"outlook": "never", "message": "the largest had 8"}));
    assert_has(&stage.explain("many"), json!({"outlook": "never", "message": "only 3 of 4"}));
}

#[test]
fn a_full_queue_does_not_hide_that_no_node_suits() {
    let mut stage = Stage::new(&[8], json!({}));
    let picky = with(pod("picky", 1), json!({"spec": {"nodeSelector": {"rack": "r9"}}}));
    stage.add([limited("q", 2), timed(in_queue(pod("first", 2), "q"), "1h")]);
    stage.add([in_queue(picky, "q")]);
    assert_has(
        &stage.explain("picky"),
        json!({"outlook": "never", "message": "of the nodeSelector"}),
    );
}

#[test]
fn a_pod_that_follows_another_and_fits_no_node_is_told_the_latter() {
    let mut stage = Stage::new(&[8, 0], json!({}));
    let term = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "rack"});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    stage.change("Node", "n0", json!({"metadata": {"labels": {"rack": "r0"}}}));
    stage.add([labelled(pod("db", 1), json!({"app": "db"}))]);
    stage.change("Node", "n1", json!({"spec": {"unschedulable": true}}));
    stage.add([with(pod("p", 9), json!({"spec": {"affinity": affinity}}))]);
    assert_has(&stage.explain("p"), json!({"outlook": "never", "message": "the largest had 8"}));
}

#[test]
fn a_reservation_of_something_else_is_not_blamed() {
    let mut stage = Stage::new(&[8], json!({}));
    let spec = json!({"count": 1, "resources": {"cpu": 1}});
    stage.add([cluster_object("muster.sh/v1alpha1", "Reservation", "r", spec), pod("full", 8)]);
    stage.add([pod("p", 8)]);
    let message = stage.explain("p")["message"].to_string();
    assert!(message.contains("0 free") && !message.contains("reservation"), "{message}");
}

#[test]
fn a_reservation_that_keeps_work_from_evicting_is_named() {
    let mut stage = Stage::new(&[8], json!({}));
    let far = json!({"start": stage.time(200 * 86_400), "duration": "1h"});
    stage.add([cluster_object("muster.sh/v1alpha1", "Reservation", "launch", far)]);
    stage.add([guaranteed("sure", 8), pod("borrower", 6)]);
    stage.add([in_queue(pod("p", 6), "sure")]);
    let wanted =
        json!({"message": "reservation launch on 1 of the nodes", "estimate": "no known end"});
    assert_has(&stage.explain("p"), wanted);
    stage.remove("Reservation", "launch");
    stage.run(15);
    assert_eq!(stage.bound("p"), 1);
}

#[test]
fn a_deadline_that_the_kubelet_keeps_gives_an_estimate_too() {
    let mut stage = Stage::new(&[2], json!({}));
    let deadline =
        json!({"spec": {"activeDeadlineSeconds": 600, "terminationGracePeriodSeconds": 20}});
    stage.add([with(pod("first", 2), deadline)]);
    stage.add([pod("second", 2)]);
    let start = stage.explain("second")["estimatedStart"].take();
    assert!((600..=620).any(|it| start == stage.time(it)), "{start}");
}

#[test]
fn the_line_goes_by_priority_and_then_by_age() {
    let mut stage = Stage::new(&[2], json!({}));
    let urgent = json!({"spec": {"priority": 5, "preemptionPolicy": "Never"}});
    stage.add([pod("filler", 2), pod("old", 2), pod("huge", 3)]);
    stage.add(family(job("j", json!({"parallelism": 2})), 2));
    stage.add([with(pod("urgent", 1), urgent)]);
    let answer = stage.explain("job/j");
    assert_has(&answer, json!({"position": 3, "aheadCount": 2, "waitingPods": 2, "wantedGpus": 2}));
    assert_eq!(column(&answer["ahead"], "name"), ["urgent", "old"]);
    assert_has(&stage.explain("j-1"), json!({"position": 3, "partOf": "Job/j", "waitingPods": 1}));
}

#[test]
fn a_teammate_is_next_though_a_sweep_came_first() {
    let mut stage = Stage::new(&[2], json!({}));
    let of = |pod, user: &str| labelled(in_queue(pod, "lab"), json!({"muster.sh/user": user}));
    stage.add([queue("lab", json!({"shareBetween": "Users"}))]);
    stage.add(pods("sweep", 6, 1, |pod, _| of(pod, "ann")));
    stage.add([of(pod("mine", 1), "bo")]);
    assert_has(&stage.explain("mine"), json!({"position": 1, "user": "bo"}));
    stage.remove("Pod", "sweep-0");
    assert_eq!(stage.bound("mine"), 1);
}

#[test]
fn a_job_of_any_kind_is_found_as_kubectl_would_name_it() {
    let (mut stage, torch) = (Stage::new(&[3], json!({})), pytorch(json!({})));
    stage.add(
        [vec![torch.clone()], replicas(&torch, "master", 1, 1), replicas(&torch, "worker", 3, 1)]
            .concat(),
    );
    stage.add(gang("g", 2, 4));
    for name in ["torch", "pytorchjob/torch", "PyTorchJobs.kubeflow.org/torch", "gang/torch"] {
        assert_has(
            &stage.explain(name),
            json!({"kind": "PyTorchJob", "waitingPods": 4, "outlook": "never"}),
        );
    }
    assert_has(&stage.explain("podgroup/g"), json!({"kind": "Gang", "wantedGpus": 8}));
    for (typed, message) in [
        ("torhc", "did you mean \"torch\"?"),
        ("job/torch", "did you mean \"PyTorchJob/torch\"?"),
        ("pytorchjbo/torch", "did you mean \"pytorchjob/torch\"?"),
        ("node/n0", "Try: muster nodes n0"),
        ("queue/defualt", "did you mean \"default\"?"),
    ] {
        assert_has(&stage.explain(typed)["error"], json!({"kind": "NotFound", "message": message}));
    }
}

#[test]
fn a_job_in_admission_is_explained_before_it_has_pods() {
    let mut stage = Stage::new(&[4], json!({}));
    let paused =
        labelled(queued_job("paused", "q", 1, 1), json!({"muster.sh/admission": "Paused"}));
    let limit = json!({"muster.sh/max-runtime": "1h"});
    stage.add([
        limited("q", 4),
        annotated(queued_job("a", "q", 2, 2), limit),
        queued_job("b", "q", 2, 2),
        paused,
    ]);
    assert_has(&stage.explain("job/a"), json!({"state": "Starting", "reason": "Admitted"}));
    stage.start("a", &["n0", "n0"]);
    assert_has(&stage.explain("job/a"), json!({"state": "Running", "runningPods": 2}));
    let answer = stage.explain("job/b");
    assert_has(
        &answer,
        json!({"reason": "OverLimit", "position": 1, "queue": "q", "wantedGpus": 4}),
    );
    assert!(answer["estimatedStart"].as_str() > Some(&stage.time(3500)), "{answer}");
    assert_has(
        &stage.explain("paused"),
        json!({"state": "Paused", "queue": "q", "message": "set its label"}),
    );
}

#[test]
fn an_admitted_job_that_muster_places_runs_like_any_other() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([limited("q", 4), native(queued_job("a", "q", 2, 2))]);
    ["a-0", "a-1"].into_iter().for_each(|pod| stage.make("a", pod, None));
    let wanted = json!({"state": "Running", "reason": "Running", "runningPods": 2, "waitingPods": 0, "gpus": 4});
    assert_has(&stage.explain("job/a"), wanted);
}

#[test]
fn evicted_work_is_told_who_took_its_place() {
    let mut stage = Stage::new(&[3], json!({}));
    stage.add([guaranteed("serving", 3), pod("bare", 1)]);
    stage.add(family(job("j", json!({"parallelism": 2})), 2));
    stage.add([in_queue(pod("server", 3), "serving")]);
    stage.run(15);
    let by = json!({"cause": "Guarantee", "by": {"namespace": "team", "name": "server", "queue": "serving"}});
    let (job, gone) = (stage.explain("job/j"), stage.explain("pod/bare"));
    let created = &stage.get("Job", "j")["metadata"]["creationTimestamp"];
    assert_has(&job, json!({"state": "Waiting", "waitingPods": 2, "created": created}));
    assert_has(
        &gone,
        json!({"state": "Finished", "reason": "Evicted", "message": "for pod team/server"}),
    );
    [job, gone].iter().for_each(|answer| assert_has(&answer["evictions"][0], by.clone()));
}

#[test]
fn a_selector_that_matches_nothing_is_told_what_nodes_have() {
    let mut stage = Stage::new(&[], json!({}));
    stage.add(["a", "b"].map(|rack| node(rack, 1, json!({"example.com/rack": rack}))));
    let selecting =
        |name, selector| with(pod(name, 1), json!({"spec": {"nodeSelector": selector}}));
    stage.add([
        selecting("key", json!({"example.com/rakc": "a"})),
        selecting("value", json!({"example.com/rack": "c"})),
    ]);
    assert_has(&stage.explain("key"), json!({"message": r#"did you mean "example.com/rack"?"#}));
    assert_has(&stage.explain("value"), json!({"message": r#"nodes have "a", "b"."#}));
}

#[test]
fn a_pod_that_owns_another_is_listed_for_both() {
    let (mut stage, driver) = (Stage::new(&[1], json!({})), pod("driver", 2));
    stage.add([driver.clone(), owned(pod("made", 3), &driver)]);
    assert_has(
        &stage.ask(json!({"ask": "jobs"}))["jobs"][0],
        json!({"name": "driver", "waitingPods": 2}),
    );
}

#[test]
fn a_queue_tells_what_keeps_its_first_job() {
    let mut stage = Stage::new(&[8], json!({}));
    stage.add([limited("q", 2), queue("orphan", json!({"parent": "nobody"}))]);
    stage.add(pods("p", 4, 1, |pod, _| timed(in_queue(pod, "q"), "1h")));
    let answer = stage.explain("q");
    assert_has(
        &answer,
        json!({"reason": "OverLimit", "message": "2 jobs wait in it. The first is Pod/p-2", "reasons": {"OverLimit": 2}}),
    );
    assert_eq!(answer["estimatedStart"], stage.time(3600 - 8));
    assert_has(
        &stage.explain("queue/orphan"),
        json!({"reason": "QueueInvalid", "outlook": "never"}),
    );
    assert_has(&stage.explain("queue/default"), json!({"reason": "Open", "aheadCount": 0}));
}

#[test]
fn no_answer_names_work_that_the_asker_may_not_see() {
    let mut stage = Stage::new(&[4], json!({}));
    let strict = queue("strict", json!({"order": "StrictFIFO"}));
    let running =
        |pod| with(elsewhere(in_queue(pod, "serving")), json!({"spec": {"nodeName": "n0"}}));

    stage.add([strict, guaranteed("serving", 2), running(pod("hush-a", 2)), pod("mine", 1)]);

    let first = labelled(
        elsewhere(in_queue(pod("hush-b", 4), "strict")),
        json!({"muster.sh/user": "hush"}),
    );
    stage.add([first, in_queue(pod("behind", 1), "strict")]);
    let questions = [
        json!({"ask": "overview"}),
        json!({"ask": "jobs"}),
        json!({"ask": "explain", "name": "behind"}),
        json!({"ask": "explain", "name": "strict"}),
        json!({"ask": "explain", "name": "hsh-b"}),
        json!({"ask": "what-if", "drain": ["n0"]}),
        json!({"ask": "what-if", "objects": [guaranteed("serving", 0), with(guaranteed("strict", 4), json!({"metadata": {"uid": null}}))]}),
    ];
    for question in questions {
        let all = stage.ask(question.clone()).to_string();
        let own = stage.ask(with(question, json!({"visible": ["team"]}))).to_string();
        assert!(all.contains("hush"), "{all}");
        assert!(!own.contains("hush") && !own.contains("secret"), "{own}");
    }
    let trespass =
        json!({"ask": "what-if", "objects": [elsewhere(pod("p", 1))], "visible": ["team"]});
    assert_has(&stage.ask(trespass)["error"], json!({"document": 0, "message": "may not see"}));
}
