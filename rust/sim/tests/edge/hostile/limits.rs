//! Each limit of `docs/limits.md` that an object can reach: work at it is taken, and work past it is refused in words
//! that name it, while other work goes on.

use serde_json::{Value, json};

use super::cap::capped;
use crate::admission::{job, native, with_pods};
use crate::stage::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn cluster() -> Stage {
    let mut stage = Stage::new(&[], json!({"takeOver": ["kai", "volcano", "koordinator"]}));
    stage.add([node("n0", 8, json!({"rack": "r"}))]);
    stage
}

/// At once, and with time for their reasons.
fn show(stage: &mut Stage, objects: impl IntoIterator<Item = Value>) {
    objects.into_iter().for_each(|it| stage.put(it, "ADDED"));
    stage.run(3);
}

fn assert_unharmed(stage: &mut Stage) {
    stage.add([pod("bystander", 1)]);
    assert_eq!(stage.nodes_of("bystander"), ["n0"], "{}", stage.why("bystander"));
}

/// `make` gives the objects for a size, among them a pod `p`. At the limit, that pod is bound or else waits for
/// `usual`. The last size is about what one object can hold.
#[track_caller]
fn assert_limit(
    [most, absurd]: [usize; 2],
    usual: &str,
    words: &str,
    make: impl Fn(usize) -> Vec<Value>,
) {
    for size in [most, most + 1, absurd] {
        let mut stage = cluster();
        show(&mut stage, make(size));
        match size > most {
            false if usual.is_empty() => assert_eq!(stage.bound("p"), 1, "{}", stage.why("p")),
            false => stage.assert_waits("p", &[usual]),
            true => stage.assert_waits("p", &["Invalid", words]),
        }
        assert_unharmed(&mut stage);
    }
}

fn each(count: usize, make: impl Fn(usize) -> Value) -> Value {
    (0..count).map(make).collect()
}

fn pod_with(spec: Value) -> Value {
    with(pod("p", 1), json!({"spec": spec}))
}

fn near(terms: usize) -> Value {
    let term = |at| json!({"topologyKey": "rack", "labelSelector": {"matchExpressions": [{"key": format!("k{at}"), "operator": "DoesNotExist"}]}});
    json!({"affinity": {"podAffinity": {REQUIRED: each(terms, term)}}})
}

fn asking(resources: usize) -> Value {
    let requests: Value = (0..resources).map(|at| (format!("example.com/r{at}"), "1")).collect();
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

/// A selector of so many keys and values.
fn listing(entries: usize) -> Value {
    json!({"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": each(entries - 1, |at| at.to_string().into())}]})
}

#[test]
fn the_parts_of_a_pod() {
    capped(|| {
        assert_limit([32, 10_000], "", "spread, and Muster supports 32;", |it| {
            vec![pod_with(near(it))]
        });
        assert_limit([20_000, 150_000], "", "tolerations, and Muster supports 20000;", |size| {
            vec![pod_with(
                json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [listing(size)]}}}}),
            )]
        });
        assert_limit(
            [64, 20_000],
            "Unschedulable",
            "kinds of resource, and Muster supports 64;",
            |it| vec![pod_with(asking(it))],
        );
        assert_limit([1024, 30_000], "", "host ports, and Muster supports 1024;", |size| {
            vec![pod_with(
                json!({"containers": [{"ports": each(size, |at| json!({"hostPort": at + 1}))}]}),
            )]
        });
        assert_limit([256, 10_000], "", "volumes, and Muster supports 256;", |size| {
            vec![pod_with(
                json!({"volumes": each(size, |at| json!({"iscsi": {"iqn": at.to_string()}}))}),
            )]
        });
        assert_limit(
            [32, 10_000],
            "WaitingForClaim",
            "resourceClaims, and Muster supports 32;",
            |size| {
                vec![pod_with(
                    json!({"resourceClaims": each(size, |at| json!({"name": format!("c{at}")}))}),
                )]
            },
        );
    });
}

#[test]
fn a_pod_past_the_limits_that_has_a_node_still_takes_its_room() {
    capped(|| {
        let mut stage = cluster();
        let mut spec = with(asking(10_000), near(5000));
        spec["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] = "7".into();
        show(
            &mut stage,
            [
                queue("default", json!({})),
                pod_with(with(spec, json!({"nodeName": "n0"}))),
                pod("two", 2),
            ],
        );
        stage.assert_waits("two", &["Unschedulable"]);
        assert_eq!(
            stage.get("Queue", "default")["status"]["allocated"].as_object().unwrap().len(),
            64
        );
        assert_unharmed(&mut stage);
    });
}

#[test]
fn the_size_and_shape_of_a_gang() {
    let member =
        |labels: Value| labelled(labelled(pod("p", 1), json!({"muster.sh/group": "g"})), labels);
    let kai = |subgroups: Value, leaf: &str| {
        let spec = json!({"queue": "default", "minSubGroup": 1, "subGroups": subgroups});
        let labels = json!({"pod-group-name": "g", "kai.scheduler/subgroup-name": leaf});
        vec![
            object("scheduling.run.ai/v2alpha2", "PodGroup", "g", spec),
            labelled(pod("p", 1), labels),
        ]
    };
    capped(|| {
        assert_limit(
            [150_000, u32::MAX as usize],
            "WaitingForMembers",
            "more than 150000 pods",
            |size| {
                vec![annotated(
                    member(json!({})),
                    json!({"muster.sh/min-member": size.to_string()}),
                )]
            },
        );
        assert_limit([1024, 20_000], "", "more than 1024 entries", |size| {
            kai(each(size, |at| json!({"name": format!("s{at}")})), "s0")
        });
        assert_limit([8, 1024], "", "more than 8 levels", |size| {
            let level = |at| json!({"name": format!("s{at}"), "parent": (at + 1 < size).then(|| format!("s{}", at + 1))});
            kai(each(size, level), "s0")
        });
        assert_limit([4096, 150_000], "WaitingForMembers", "more than 4096 segments", |size| {
            let keys =
                json!({"muster.sh/min-member": size.to_string(), "muster.sh/segment-size": "1"});
            vec![annotated(member(json!({"muster.sh/rank": "0"})), keys)]
        });
        assert_limit([1024, 20_000], "WaitingForMembers", "more than 1024 roles", |size| {
            let spec =
                json!({"replicatedJobs": each(size, |at| json!({"name": format!("r{at}")}))});
            let set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "s", spec);
            vec![owned(pod("p", 1), &set), set]
        });
        assert_limit(
            [1024, i32::MAX as usize],
            "WaitingForMembers",
            "more than 1024 replicas",
            |size| {
                let policy = json!({"name": "r", "minSubGroups": size, "matchLabelKeys": ["part"]});
                let group = object(
                    "scheduling.volcano.sh/v1beta1",
                    "PodGroup",
                    "g",
                    json!({"subGroupPolicy": [policy]}),
                );
                vec![
                    group,
                    labelled(
                        pod("p", 1),
                        json!({"scheduling.k8s.io/group-name": "g", "part": "0"}),
                    ),
                ]
            },
        );
        assert_limit([1024, 20_000], "WaitingForMembers", "more than 1024 gangs", |size| {
            let keys = json!({"gang.scheduling.koordinator.sh/name": "0", "gang.scheduling.koordinator.sh/groups": each(size, |at| at.to_string().into()).to_string()});
            vec![annotated(pod("p", 1), keys)]
        });
    });
}

#[test]
fn a_long_name_gets_no_suggestion_and_stays_short_in_the_message() {
    capped(|| {
        let (mut stage, name) = (cluster(), "a".repeat(400_000));
        let subgroups = json!([{"name": name}, {"name": "leaf", "parent": format!("{name}b")}]);
        let group =
            object("scheduling.run.ai/v2alpha2", "PodGroup", "g", json!({"subGroups": subgroups}));
        show(&mut stage, [group, labelled(pod("p", 1), json!({"pod-group-name": "g"}))]);
        stage.assert_waits("p", &["InvalidRequest", "aaa...\" not found. Correct"]);
        let keys = json!({"gang.scheduling.koordinator.sh/name": "0", "gang.scheduling.koordinator.sh/groups": json!([format!("team/a/{name:.60000}")]).to_string()});
        show(&mut stage, [annotated(pod("peer", 1), keys)]);
        assert!((2000..2200).contains(&stage.why("peer").len()), "{:.300}", stage.why("peer"));
        assert_unharmed(&mut stage);
    });
}

#[test]
fn the_tree_of_queues() {
    let in_queue = |name: &str| labelled(pod("p", 1), json!({"muster.sh/queue": name}));
    let queues = |count: usize, parent: &dyn Fn(usize) -> Option<usize>| {
        let one =
            |at| queue(&format!("q{at}"), json!({"parent": parent(at).map(|it| format!("q{it}"))}));
        (0..count).map(one).chain([in_queue("q0")]).collect::<Vec<_>>()
    };
    capped(|| {
        assert_limit([16, 300], "", "more than 16 levels", |size| {
            queues(size, &|at| Some(at + 1).filter(|&it| it < size))
        });
        let mut stage = cluster();
        stage.forbidden.push("queue-status");
        show(&mut stage, queues(5000, &|at| Some((at + 1) % 5000)));
        stage.assert_waits("p", &["QueueInvalid", "form a cycle"]);
        assert_unharmed(&mut stage);
    });
}

#[test]
fn the_size_of_a_suspended_job() {
    let waiting = |name: &str, pods: u32| job(name, "none", pods, 1);
    let wordy = |name, pods| {
        with_pods(waiting(name, pods), json!({"nodeSelector": {"key": "v".repeat(1 << 20)}}))
    };
    capped(|| {
        let mut stage = cluster();
        show(
            &mut stage,
            [
                waiting("at", 20_000),
                waiting("past", 20_001),
                waiting("absurd", i32::MAX as u32),
                wordy("long", 127),
                wordy("longer", 128),
            ],
        );
        for (job, words) in [
            ("at", "QueueNotFound"),
            ("past", "InvalidRequest: it has 20001 pods at once, and at most 20000"),
            ("absurd", "at most 20000"),
            ("long", "QueueNotFound"),
            ("longer", "more than 128 MiB"),
        ] {
            stage.assert_told(job, &[words]);
        }
        let apart = json!({"affinity": {"podAntiAffinity": near(33)["affinity"]["podAffinity"]}});
        show(&mut stage, [native(with_pods(waiting("tangled", 20_000), apart))]);
        stage.assert_told("tangled", &["InvalidRequest", "Muster supports 32"]);
        assert_unharmed(&mut stage);
    });
}

#[test]
fn a_stored_booking_or_memo_of_too_many_pods_counts_for_nothing() {
    capped(|| {
        let mut stage = cluster();
        let grant = json!({"id": "Job-booked.1", "queue": "default", "roles": [{"pods": u32::MAX, "spots": ["n0"]}]});
        let booking =
            json!({"version": 1, "uid": "Job-booked", "phase": "Admitted", "grant": grant});
        let memo = json!({"version": 1, "since": "", "parts": [{"members": [u32::MAX, 0]}], "pods": [pod("p", 1)]});
        let unlabelled = object("batch/v1", "Job", "noted", job("noted", "", 1, 1)["spec"].take());
        show(
            &mut stage,
            [
                annotated(
                    job("booked", "none", 1, 1),
                    json!({"muster.sh/booking": booking.to_string()}),
                ),
                annotated(unlabelled, json!({"muster.sh/suspended": memo.to_string()})),
            ],
        );
        stage.assert_told("booked", &["QueueNotFound"]);
        assert_eq!(stage.get("Job", "noted")["spec"]["suspend"], false);
        assert_unharmed(&mut stage);
    });
}

/// The Events that tell of something not honoured, once these objects are there.
fn told_of(objects: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut stage = cluster();
    show(&mut stage, objects);
    assert_unharmed(&mut stage);
    stage.told("FieldIgnored").into_iter().map(str::to_owned).collect()
}

#[test]
fn what_is_past_a_limit_and_is_no_work_gets_an_event() {
    let nested = |depth: usize| {
        let spec = (2..depth).fold(json!({}), |inner, _| Value::from_iter([("a", inner)]));
        // No field of a custom resource may be taken for that of an error.
        vec![with(
            object("kubeflow.org/v1", "PyTorchJob", "deep", spec),
            json!({"code": "x", "message": 1}),
        )]
    };
    let chain = |owners: usize| {
        let link = |at| object("apps/v1", "ReplicaSet", &format!("o{at}"), json!({}));
        let links = (0..owners)
            .map(|at| if at + 1 < owners { owned(link(at), &link(at + 1)) } else { link(at) });
        links.chain([owned(pod("p", 1), &link(0))]).collect()
    };
    let selecting = |version, kind| {
        move |size| vec![object(version, kind, "o", json!({"selector": listing(size)}))]
    };
    let cases: [(_, &dyn Fn(usize) -> Vec<Value>, _); 4] = [
        (126, &nested, "nested more than 126 levels"),
        (10, &chain, "the nearest 10 owners"),
        (20_000, &selecting("policy/v1", "PodDisruptionBudget"), "more than 20000 keys and values"),
        (20_000, &selecting("v1", "PersistentVolumeClaim"), "more than 20000 keys and values"),
    ];
    capped(|| {
        for (most, make, words) in cases {
            assert_eq!(told_of(make(most)), [""; 0]);
            let told = told_of(make(most + 1));
            assert!(matches!(&told[..], [only] if only.contains(words)), "{told:?}");
        }
        let keys: Value = (0..10_000).map(|at| (format!("volcano.sh/k{at}"), "x")).collect();
        assert_eq!(told_of([annotated(pod("p", 1), keys)]).len(), 32);
    });
}

#[test]
fn the_largest_reservation_takes_what_there_is() {
    capped(|| {
        let mut stage = cluster();
        let spec = json!({"count": 100_000, "resources": {"cpu": "1m"}});
        show(&mut stage, [cluster_object("muster.sh/v1alpha1", "Reservation", "r", spec)]);
        assert_eq!(stage.get("Reservation", "r")["status"]["slots"], 64_000);
        assert_unharmed(&mut stage);
    });
}

#[test]
fn a_null_that_go_writes_for_what_is_empty_does_not_hide_an_object() {
    let mut stage = cluster();
    let mut running = with(pod("running", 8), json!({"spec": {"nodeName": "n0"}}));
    running["status"] = json!({"containerStatuses": [{"state": {"running": {"startedAt": null}}}]});
    show(&mut stage, [running, pod("p", 1)]);
    stage.assert_waits("p", &["Unschedulable"]);
}
