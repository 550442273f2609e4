use super::*;
use crate::admission::{job as queued_job, limited, template};
use crate::owners::{family, job};

fn new(object: Value) -> Value {
    with(object, json!({"metadata": {"uid": null}}))
}

fn ours(gpus: u32) -> Value {
    with(template(gpus), json!({"spec": {"schedulerName": "muster"}}))
}

impl Stage {
    #[track_caller]
    fn what_if(&mut self, objects: impl IntoIterator<Item = Value>) -> Value {
        self.ask(
            json!({"ask": "what-if", "objects": objects.into_iter().map(new).collect::<Value>()}),
        )
    }
}

#[test]
fn the_pods_of_each_kind_are_those_that_its_controller_would_make() {
    let roles =
        json!({"Master": {"template": ours(1)}, "Worker": {"replicas": 3, "template": ours(2)}});
    let jobs = json!([{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 2, "template": ours(2)}}}]);
    let workers = json!([{"groupName": "w", "replicas": 2, "minReplicas": 2, "template": ours(3)}]);
    let ray = json!({"headGroupSpec": {"template": ours(1)}, "workerGroupSpecs": workers});
    for (owner, pods, gpus) in [
        (job("x", json!({"parallelism": 3, "template": ours(2)})), 3, 6),
        (job("x", json!({"parallelism": 9, "completions": 2, "template": ours(2)})), 2, 4),
        (queued_job("x", "default", 2, 2), 2, 4),
        (object("apps/v1", "Deployment", "x", json!({"replicas": 2, "template": ours(4)})), 2, 8),
        (object("kubeflow.org/v1", "PyTorchJob", "x", json!({"pytorchReplicaSpecs": roles})), 4, 7),
        (object("jobset.x-k8s.io/v1alpha2", "JobSet", "x", json!({"replicatedJobs": jobs})), 4, 8),
        (object("ray.io/v1", "RayJob", "x", json!({"rayClusterSpec": ray})), 3, 7),
    ] {
        let answer = Stage::new(&[8], json!({})).what_if([owner.clone()]);
        assert_has(&answer, json!({"wait": [], "evict": [], "notes": []}));
        assert_has(
            &answer["start"][0],
            json!({"kind": owner["kind"], "name": "x", "pods": pods, "gpus": gpus, "isNew": true}),
        );
        let answer = Stage::new(&[3], json!({})).what_if([owner]);
        assert_has(&answer["wait"][0], json!({"outlook": "never", "waitingPods": pods}));
    }
}

#[test]
fn shares_fill_cards_without_any_holder_being_made() {
    let mut stage = Stage::new(&[2], json!({}));
    let answer = stage.what_if(pods("half", 5, 0, |pod, _| {
        annotated(pod, json!({"muster.sh/gpu-fraction": "0.5"}))
    }));
    assert_eq!(column(&answer["start"], "gpus"), [0.5; 4]);
    assert_eq!(column(&answer["wait"], "name"), ["half-4"]);
}

#[test]
fn a_job_that_would_wait_is_told_until_when() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([timed(pod("busy", 2), "2h"), pod("waits-already", 3)]);
    let answer = stage.what_if([pod("p", 2)]);
    assert_eq!(column(&answer["wait"], "estimatedStart"), [&json!(stage.time(7200 - 4))]);
}

#[test]
fn a_drain_moves_what_has_an_owner_and_releases_a_gang_that_cannot_be_repaired() {
    let mut stage = Stage::new(&[4, 2], json!({}));
    let on = |pod: Value, node| {
        if pod["kind"] == "Pod" { with(pod, json!({"spec": {"nodeName": node}})) } else { pod }
    };
    stage.add(
        family(object("apps/v1", "ReplicaSet", "web", json!({"replicas": 1})), 1)
            .into_iter()
            .map(|it| on(it, "n0")),
    );
    stage.add([on(pod("bare", 1), "n0")]);
    let answer = stage.ask(json!({"ask": "what-if", "drain": ["n0"]}));
    assert_eq!(column(&answer["evict"], "name"), ["bare", "web"]);
    assert_eq!(column(&answer["evict"], "restarts"), [false, true]);
    assert_has(&answer["start"][0], json!({"name": "web", "nodes": ["n1"]}));

    let mut stage = Stage::new(&[1, 1], json!({}));
    stage.add(family(job("j", json!({"parallelism": 2})), 2));
    let answer = stage.ask(json!({"ask": "what-if", "drain": ["n0"]}));
    assert_has(&answer["evict"][0], json!({"name": "j", "pods": 2, "restarts": false}));
    assert_has(&answer["wait"][0], json!({"name": "j", "waitingPods": 2}));
}

#[test]
fn a_drain_fails_a_job_that_has_no_retries_left() {
    let mut stage = Stage::new(&[2, 2], json!({}));
    let fragile = job("j", json!({"parallelism": 2, "backoffLimit": 0}));
    stage.add(family(with(fragile, json!({"status": {"active": 2}})), 2));
    let node = stage.nodes_of("j-0")[0].to_owned();
    let answer = stage.ask(json!({"ask": "what-if", "drain": [node]}));
    assert_has(&answer["evict"][0], json!({"pods": 2, "restarts": false, "why": "no retries"}));
    assert_has(&answer, json!({"start": [], "wait": []}));
}

#[test]
fn suspending_a_job_gives_its_room_to_the_next() {
    let mut stage = Stage::new(&[2], json!({}));
    let running = job("j", json!({"parallelism": 2, "template": ours(1)}));
    stage.add(family(running.clone(), 2));
    stage.add([pod("next", 2)]);
    let suspended = with(running, json!({"spec": {"suspend": true}}));
    let answer = stage.ask(json!({"ask": "what-if", "objects": [suspended]}));
    assert_eq!(column(&answer["start"], "name"), ["next"]);
}

#[test]
fn a_queue_that_would_be_at_fault_is_noted() {
    let mut stage = Stage::new(&[8], json!({}));
    stage.add([guaranteed("lab", 4)]);
    let child = with(guaranteed("vision", 6), json!({"spec": {"parent": "lab"}}));
    let answer = stage.what_if([child, queue("orphan", json!({"parent": "nobody"}))]);
    let notes = answer["notes"].to_string();
    assert!(notes.contains("Queue lab: ") && notes.contains("Queue orphan: "), "{notes}");
}

#[test]
fn a_pod_does_not_wait_for_claims_that_only_its_creation_would_make() {
    let claims =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}});
    let answer = Stage::new(&[8], json!({})).what_if([with(pod("p", 0), claims)]);
    assert_eq!(column(&answer["start"], "name"), ["p"]);
    assert!(answer["notes"].to_string().contains("do not exist yet"), "{answer}");
}

#[test]
fn scaling_an_owner_adds_or_removes_only_the_difference() {
    let mut stage = Stage::new(&[4], json!({}));
    let web = |replicas| {
        object("apps/v1", "ReplicaSet", "web", json!({"replicas": replicas, "template": ours(1)}))
    };
    stage.add(family(web(3), 3));
    stage.add([pod("pair", 2)]);
    let answer = stage.ask(json!({"ask": "what-if", "objects": [web(4)]}));
    assert_has(&answer["start"][0], json!({"name": "web", "pods": 1}));
    let answer = stage.ask(json!({"ask": "what-if", "objects": [web(2)]}));
    assert_eq!(column(&answer["start"], "name"), ["pair"]);
}

#[test]
fn settings_are_tried_but_not_those_that_read_other_kinds() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([limited("q", 8), queued_job("wide", "q", 2, 4)]);
    let mut ask = |change| {
        stage.ask(
            json!({"ask": "what-if", "settings": with(muster_sim::default_settings(), change)}),
        )
    };
    assert_eq!(column(&ask(json!({"admission": {"checkFit": false}}))["start"], "name"), ["wide"]);
    assert_has(
        &ask(json!({"takeOver": ["kai"]}))["error"],
        json!({"message": "takeOver or owners"}),
    );
}

#[test]
fn a_bad_manifest_is_refused_with_its_field() {
    let mut stage = Stage::new(&[4], json!({}));
    for (object, message) in [
        (queue("q", json!({"gaurantee": {GPU: 1}})), "spec.gaurantee: unknown field"),
        (queue("q", json!({"state": "hold"})), "spec.state: \"hold\" is not one of"),
        (queue("q", json!({"limit": {GPU: "many"}})), "is not a quantity"),
        (
            cluster_object("muster.sh/v1alpha1", "Reservation", "r", json!({"start": "noon"})),
            "spec.start \"noon\" is not a time",
        ),
        (
            with(
                pod("p", 1),
                json!({"spec": {"containers": [{"resources": {"limits": {GPU: 0.5}}}]}}),
            ),
            "limits.nvidia.com/gpu: \"0.5\" is not a whole number",
        ),
        (with(job("j", json!({})), json!({"kind": "job"})), "case counts"),
        (queue("q", json!({"priority": "high"})), "spec.priority: invalid type"),
        (
            with(queue("q", json!({})), json!({"apiVersion": "muster.sh/v1"})),
            "as muster.sh/v1alpha1",
        ),
        (with(queue("q", json!({})), json!({"kind": "Qeue"})), "did you mean"),
        (
            with(pod("p", 1), json!({"spec": {"nodeSelector": 3}})),
            "spec.nodeSelector: invalid type",
        ),
        (with(pod("p", 1), json!({"spec": 3})), "spec.containers: a pod"),
        (
            with(pod("p", 1), json!({"spec": {"priorityClassName": "top"}})),
            "spec.priorityClassName: PriorityClass",
        ),
        (job("j", json!({"parallelism": "two", "template": ours(1)})), "spec.parallelism is"),
        (job("j", json!({"parallelism": 30_000, "template": ours(1)})), "more than 20000"),
        (job("j", json!({})), "no spec.template"),
    ] {
        let answer = stage.what_if([pod("sound", 1), object]);
        assert_has(
            &answer["error"],
            json!({"kind": "BadInput", "document": 1, "message": message}),
        );
    }
    let answer = stage.what_if([job("j", json!({"template": template(1)}))]);
    assert!(
        answer["notes"][0].as_str().unwrap().starts_with("Job/j is not this Muster's"),
        "{answer}"
    );
}
