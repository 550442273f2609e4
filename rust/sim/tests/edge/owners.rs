use serde_json::{Value, json};

use crate::stage::*;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub fn job(name: &str, spec: Value) -> Value {
    object("batch/v1", "Job", name, spec)
}

/// An owner, and so many pods of one GPU named after it.
pub fn family(owner: Value, count: u32) -> Vec<Value> {
    let name = owner["metadata"]["name"].as_str().unwrap();
    let pods = pods(name, count, 1, |pod, index| {
        labelled(owned(pod, &owner), json!({INDEX: index.to_string()}))
    });
    [owner].into_iter().chain(pods).collect()
}

pub fn pytorch(spec: Value) -> Value {
    let specs = json!({"pytorchReplicaSpecs": {"Master": {}, "Worker": {"replicas": 3}}});
    object("kubeflow.org/v1", "PyTorchJob", "torch", with(specs, spec))
}

pub fn replicas(owner: &Value, role: &str, count: u32, gpus: u32) -> Vec<Value> {
    pods(role, count, gpus, |pod, index| {
        let labels = json!({"training.kubeflow.org/replica-type": role, "training.kubeflow.org/replica-index": index.to_string()});
        labelled(owned(pod, owner), labels)
    })
}

#[test]
fn a_job_is_a_gang_of_its_parallelism() {
    let mut stage = Stage::new(&[3], json!({}));
    stage.add(family(job("j", json!({"parallelism": 4})), 4));
    stage.assert_waits("j-0", &["Unschedulable"]);
    stage.assert_quiet_after_restart();
    stage.add([node("more", 1, json!({}))]);
    assert_eq!(stage.bound("j-"), 4);
    assert_eq!(stage.told("Scheduled"), ["gang Job/j is whole, with 4 pods on 2 nodes"]);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_job_can_say_otherwise() {
    for key in ["muster.sh/min-member", "kai.scheduler/batch-min-member"] {
        let mut stage = Stage::new(&[3], json!({}));
        let mut family =
            family(annotated(job("j", json!({"parallelism": 4})), json!({key: "2"})), 4);
        stage.add(family.drain(..2));
        stage.assert_waits("j-0", &["WaitingForMembers", "Job/j needs 2 pods"]);
        stage.add(family);
        assert_eq!(stage.bound("j-"), 3);
    }
}

#[test]
fn a_job_for_a_scheduler_that_is_taken_over_starts_pod_by_pod_as_it_did() {
    let mut stage = Stage::new(&[3], json!({"takeOver": ["volcano"]}));
    let family = family(job("j", json!({"parallelism": 4})), 4).into_iter();
    stage.add(family.map(|it| with(it, json!({"spec": {"schedulerName": "volcano"}}))));
    assert_eq!(stage.bound("j-"), 3);
}

#[test]
fn the_last_completions_start_though_the_earlier_pods_were_never_seen() {
    for status in [json!({"succeeded": 4}), json!({"succeeded": 1, "failedIndexes": "0,2-3"})] {
        let mut stage = Stage::new(&[4], json!({}));
        let job =
            with(job("j", json!({"parallelism": 4, "completions": 6})), json!({"status": status}));
        let mut family = family(job, 2);
        stage.add(family.drain(..2));
        assert_eq!(stage.bound("j-"), 0);
        stage.add(family);
        assert_eq!(stage.bound("j-"), 2);
    }
}

#[test]
fn members_that_succeeded_count_after_a_restart_that_lists_them_before_their_owner() {
    let (mut stage, owner) = (Stage::new(&[4], json!({})), pytorch(json!({})));
    stage.add(
        [owner.clone()]
            .into_iter()
            .chain(replicas(&owner, "master", 1, 1))
            .chain(replicas(&owner, "worker", 3, 1)),
    );
    stage.succeed("worker-0");
    stage.restart();
    stage.remove("Pod", "worker-1");
    stage.add([labelled(
        owned(pod("again", 1), &owner),
        json!({"training.kubeflow.org/replica-type": "worker"}),
    )]);
    stage.run(300);
    assert_eq!((stage.bound("again"), stage.count("evict")), (1, 0));
}

#[test]
fn a_pod_that_overtakes_its_owner_waits_for_it() {
    let mut stage = Stage::new(&[1], json!({}));
    stage.lagging = Some("Job");
    stage.add(family(job("j", json!({"parallelism": 2})), 2));
    assert_eq!((stage.bound("j-"), stage.why("j-0")), (0, ": ".to_owned()));
    stage.run(20);
    stage.assert_waits("j-0", &["InvalidRequest", "Job/j", "no list or watch shows it"]);
    stage.lagging = None;
    stage.change("Job", "j", json!({}));
    stage.assert_waits("j-0", &["Unschedulable"]);
}

#[test]
fn a_pod_whose_owner_does_not_exist_is_alone_and_one_whose_owner_is_forbidden_says_so() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([
        owned(pod("orphan", 1), &job("gone", json!({}))),
        owned(pod("odd", 0), &job("../x?y", json!({}))),
    ]);
    assert_eq!((stage.bound("o"), stage.count("find-owner")), (2, 1));
    stage.forbidden.push("find-owner");
    stage.add([owned(pod("p", 1), &pytorch(json!({})))]);
    stage.assert_waits("p", &["InvalidRequest", "PyTorchJob/torch", "helm upgrade"]);
}

#[test]
fn owners_that_own_each_other_harm_nothing() {
    let (one, other) = (job("one", json!({})), job("other", json!({})));
    let mut stage = Stage::new(&[1], json!({}));
    stage.add([owned(one.clone(), &other), owned(other, &one), owned(pod("p", 1), &one)]);
    assert_eq!(stage.bound("p"), 1);
}

#[test]
fn keys_come_from_every_owner_and_the_nearest_wins() {
    let mut stage = Stage::new(&[8], json!({}));
    let cron = labelled(
        object("batch/v1", "CronJob", "nightly", json!({})),
        json!({"muster.sh/queue": "far"}),
    );
    let cron = annotated(cron, json!({"muster.sh/max-runtime": "10m"}));
    let near = labelled(job("near", json!({})), json!({"muster.sh/queue": "near"}));
    stage.add([queue("far", json!({})), queue("near", json!({})), cron.clone()]);
    stage.add(
        [job("plain", json!({"parallelism": 2})), near]
            .into_iter()
            .flat_map(|it| family(owned(it, &cron), 2)),
    );
    assert_eq!([stage.queue_of("plain-0"), stage.queue_of("near-0")], ["far", "near"]);
    stage.run(600);
    assert_eq!(stage.bound(""), 0);
}

#[test]
fn a_bad_key_on_an_owner_is_named_with_that_owner() {
    for (key, value, way_out) in [
        ("muster.sh/min-member", "few", "whole number"),
        ("muster.sh/gpu-fraction", "0.5", "pod template"),
    ] {
        let mut stage = Stage::new(&[8], json!({}));
        stage.add(family(annotated(job("j", json!({})), json!({key: value})), 1));
        stage.assert_waits("j-0", &["InvalidRequest", "Job j", key, value, way_out]);
        stage.change("Job", "j", json!({"metadata": {"annotations": null}}));
        assert_eq!(stage.bound("j-"), 1);
    }
}

#[test]
fn a_lower_minimum_comes_out_of_the_workers() {
    for spec in [
        json!({"elasticPolicy": {"minReplicas": 3}}),
        json!({"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}),
    ] {
        let (mut stage, owner) = (Stage::new(&[3], json!({})), pytorch(spec));
        stage.add([owner.clone()].into_iter().chain(replicas(&owner, "worker", 3, 1)));
        stage.assert_waits("worker-0", &["WaitingForMembers", "master"]);
        stage.add(replicas(&owner, "master", 1, 1));
        assert_eq!((stage.bound("master"), stage.bound("worker")), (1, 2));
        stage.assert_waits("worker-2", &["Unschedulable"]);
    }
}

#[test]
fn pods_that_name_no_role_still_start_together() {
    let mut stage = Stage::new(&[4], json!({}));
    let mut family = family(pytorch(json!({})), 4);
    stage.add(family.drain(..4));
    assert_eq!(stage.bound("torch"), 0);
    stage.add(family);
    assert_eq!(stage.bound("torch"), 4);
}

#[test]
fn a_launcher_is_waited_for_unless_it_waits_for_its_workers() {
    for (policy, early) in [("AtStartup", 0), ("WaitForWorkersReady", 2)] {
        let spec = json!({"launcherCreationPolicy": policy, "mpiReplicaSpecs": {"Launcher": {}, "Worker": {"replicas": 2}}});
        let owner = object("kubeflow.org/v2beta1", "MPIJob", "mpi", spec);
        let (mut stage, launcher) =
            (Stage::new(&[2], json!({})), owned(job("launcher", json!({})), &owner));
        let role = |pod, role: &str| labelled(pod, json!({"training.kubeflow.org/job-role": role}));
        stage.add([owner.clone(), role(owned(pod("worker-0", 1), &owner), "worker")]);
        assert_eq!(stage.bound(""), 0);
        stage.add([role(owned(pod("worker-1", 1), &owner), "worker")]);
        stage.run(300);
        assert_eq!(stage.bound("worker"), early);
        stage.add([launcher.clone(), role(owned(pod("launcher", 0), &launcher), "launcher")]);
        assert_eq!((stage.bound(""), stage.count("evict")), (3, 0));
        stage.assert_quiet_after_restart();
    }
}

pub fn jobset(jobs: Value) -> Value {
    object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", json!({"replicatedJobs": jobs}))
}

pub fn child(set: &Value, role: &str, index: u32, count: u32, annotations: Value) -> Vec<Value> {
    let labels = json!({"jobset.sigs.k8s.io/replicatedjob-name": role, "jobset.sigs.k8s.io/job-index": index.to_string()});
    let job = annotated(
        owned(job(&format!("{role}-{index}"), json!({"parallelism": count})), set),
        annotations,
    );
    family(job, count).into_iter().map(|it| labelled(it, labels.clone())).collect()
}

#[test]
fn the_stages_of_a_jobset_each_start_whole() {
    let after = json!([{"name": "fetch", "status": "Complete"}]);
    let set = jobset(
        json!([{"name": "fetch"}, {"name": "train", "replicas": 2, "dependsOn": after, "template": {"spec": {"parallelism": 2}}}]),
    );
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([set.clone()].into_iter().chain(child(&set, "fetch", 0, 1, json!({}))));
    assert_eq!(stage.bound("fetch"), 1);
    stage.succeed("fetch-0-0");
    stage.add(child(&set, "train", 0, 2, json!({})));
    stage.assert_waits("train-0-0", &["WaitingForMembers", "4 pods"]);
    stage.add(child(&set, "train", 1, 2, json!({})));
    assert_eq!(stage.bound("train"), 4);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_topology_on_the_jobs_of_a_jobset_is_for_each_job() {
    let set =
        jobset(json!([{"name": "slice", "replicas": 2, "template": {"spec": {"parallelism": 2}}}]));
    let mut stage = Stage::new(&[], json!({}));
    stage.add(
        ["a1", "b1", "b2", "c1", "d1", "d2"].map(|name| node(name, 1, json!({"rack": name[..1]}))),
    );
    let rule = json!({"muster.sh/topology-required": "rack"});
    stage.add([set.clone()].into_iter().chain(child(&set, "slice", 0, 2, rule.clone())));
    assert_eq!(stage.bound(""), 0);
    stage.add(child(&set, "slice", 1, 2, rule));
    assert_eq!(stage.nodes_of("slice"), ["b1", "b2", "d1", "d2"]);
}

#[test]
fn ranks_run_on_from_one_job_of_a_jobset_to_the_next() {
    let set =
        jobset(json!([{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 3}}}]));
    let set = annotated(
        set,
        json!({"muster.sh/segment-size": "2", "muster.sh/segment-topology-required": "host"}),
    );
    let mut stage = Stage::new(&[], json!({}));
    stage.add(["a", "b", "c"].map(|name| node(name, 2, json!({"host": name}))));
    stage.add(
        [set.clone()]
            .into_iter()
            .chain([1, 0].into_iter().flat_map(|at| child(&set, "w", at, 3, json!({})))),
    );
    assert_eq!(stage.nodes_of("w-"), ["a", "a", "b", "b", "c", "c"]);
}

#[test]
fn with_exclusive_placement_the_first_pods_start_before_the_rest_are_made() {
    let set =
        jobset(json!([{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 3}}}]));
    let set = annotated(set, json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}));
    let mut stage = Stage::new(&[6], json!({}));
    let [mut one, mut other] = [0, 1].map(|at| child(&set, "w", at, 3, json!({})));
    stage.add([set].into_iter().chain(one.drain(..2)).chain(other.drain(..2)));
    stage.add(one);
    assert_eq!(stage.bound("w-"), 2);
    stage.add(other);
    assert_eq!(stage.bound("w-"), 6);
}

#[test]
fn each_group_of_a_leader_worker_set_is_a_gang() {
    for (policy, leaders) in [("LeaderCreated", 1), ("LeaderReady", 2)] {
        let spec = json!({"startupPolicy": policy, "leaderWorkerTemplate": {"size": 3}});
        let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", spec);
        let stateful = |name: &str, owner: &Value| {
            owned(object("apps/v1", "StatefulSet", name, json!({"replicas": 2})), owner)
        };
        let (mut stage, heads) = (Stage::new(&[5], json!({})), stateful("serve", &set));
        stage.add([set, heads.clone()]);
        for group in 0..2 {
            let place = |pod, index: u32| {
                labelled(
                    pod,
                    json!({"leaderworkerset.sigs.k8s.io/group-index": group.to_string(), "leaderworkerset.sigs.k8s.io/worker-index": index.to_string()}),
                )
            };
            let leader = place(owned(pod(&format!("leader-{group}"), 1), &heads), 0);
            let workers = stateful(&format!("serve-{group}"), &leader);
            stage.add([leader, workers.clone()]);
            stage.add(pods(&format!("worker-{group}"), 2, 1, |pod, at| {
                place(owned(pod, &workers), at + 1)
            }));
        }
        stage.run(100);
        assert_eq!(
            [stage.bound("leader"), stage.bound("worker-0"), stage.bound("worker-1")],
            [leaders, 2, 0]
        );
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_ray_cluster_needs_its_head_and_the_least_of_each_group() {
    let groups = json!([
        {"groupName": "hosts", "replicas": 3, "minReplicas": 1, "numOfHosts": 2},
        {"groupName": "fixed", "replicas": 5, "minReplicas": 0, "maxReplicas": 1},
        {"groupName": "off", "replicas": 4, "suspend": true},
    ]);
    let cluster = object("ray.io/v1", "RayCluster", "ray", json!({"workerGroupSpecs": groups}));
    let group = |name: &'static str, count, kind: &str| {
        pods(name, count, 1, |pod, _| {
            labelled(owned(pod, &cluster), json!({"ray.io/group": name, "ray.io/node-type": kind}))
        })
    };
    let mut stage = Stage::new(&[4], json!({}));
    stage.add(
        [vec![cluster.clone()], group("hosts", 6, "worker"), group("headgroup", 1, "head")]
            .concat(),
    );
    stage.assert_waits("hosts-0", &["WaitingForMembers", "fixed"]);
    stage.add(group("fixed", 1, "worker"));
    assert_eq!([stage.bound("headgroup"), stage.bound("hosts"), stage.bound("fixed")], [1, 2, 1]);

    // Its clean-up Job has the head's labels but for one, and runs when all else has gone.
    stage.remove("Pod", "");
    let labels = json!({"ray.io/group": "headgroup", "ray.io/node-type": "redis-cleanup"});
    stage.add(
        family(owned(job("cleanup", json!({})), &cluster), 1)
            .into_iter()
            .map(|it| labelled(it, labels.clone())),
    );
    assert_eq!(stage.bound("cleanup"), 1);
}

#[test]
fn a_spark_driver_starts_alone_and_its_executors_take_its_keys() {
    for (minimum, early) in [("1", 1), ("3", 0)] {
        let role = |pod, role: &str| {
            labelled(pod, json!({"spark-app-selector": "spark-1", "spark-role": role}))
        };
        let driver = labelled(role(pod("driver", 0), "driver"), json!({"muster.sh/queue": "etl"}));
        let driver = annotated(driver, json!({"muster.sh/min-member": minimum}));
        let mut executors = pods("executor", 3, 1, |pod, _| role(owned(pod, &driver), "executor"));
        let mut stage = Stage::new(&[2], json!({}));
        stage.add([queue("etl", json!({})), driver]);
        stage.add(executors.drain(..1));
        stage.run(300);
        assert_eq!((stage.bound("driver"), stage.bound("executor")), (1, early));
        stage.add(executors);
        assert_eq!((stage.bound("executor"), stage.queue_of("executor-0")), (2, "etl"));
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn executors_do_not_wait_for_a_driver_that_runs_elsewhere() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([labelled(
        pod("executor", 1),
        json!({"spark-app-selector": "spark-1", "spark-role": "executor"}),
    )]);
    assert_eq!(stage.bound("executor"), 1);
}

#[test]
fn a_deployment_is_a_gang_only_if_it_asks_and_then_across_its_revisions() {
    for (annotations, first) in [(json!({}), 1), (json!({"muster.sh/min-member": "2"}), 0)] {
        let web =
            annotated(object("apps/v1", "Deployment", "web", json!({"replicas": 2})), annotations);
        let revision =
            |name| owned(object("apps/v1", "ReplicaSet", name, json!({"replicas": 2})), &web);
        let (mut stage, mut old) = (Stage::new(&[3], json!({})), family(revision("old"), 2));
        stage.add([web.clone()].into_iter().chain(old.drain(..2)));
        assert_eq!(stage.bound("old"), first);
        stage.add(old.into_iter().chain(family(revision("new"), 1)));
        assert_eq!(stage.bound(""), 3);
    }
}

#[test]
fn a_stateful_set_that_makes_its_pods_in_order_cannot_be_a_gang() {
    let set = object(
        "apps/v1",
        "StatefulSet",
        "db",
        json!({"replicas": 2, "podManagementPolicy": "OrderedReady"}),
    );
    let mut stage = Stage::new(&[2], json!({}));
    stage.add(family(annotated(set, json!({"muster.sh/min-member": "2"})), 1));
    stage.assert_waits("db-0", &["InvalidRequest", "spec.podManagementPolicy=OrderedReady"]);
}

#[test]
fn an_operator_adds_a_kind_as_a_row() {
    let row = json!({"apiVersion": "example.com/v1", "kind": "Run", "plural": "runs", "roles": [{"replicas": ["spec.size.nodes"]}]});
    let mut stage = Stage::new(&[2], json!({"owners": [row]}));
    stage.add(family(object("example.com/v1", "Run", "run", json!({"size": {"nodes": 3}})), 3));
    stage.assert_waits("run-0", &["Unschedulable"]);
    stage.change("Run", "run", json!({"spec": {"size": {"nodes": "two"}}}));
    stage.assert_waits("run-0", &["InvalidRequest", "Run run", "spec.size.nodes is \"two\""]);
    stage.change("Run", "run", json!({"spec": {"size": {"nodes": 2}}}));
    assert_eq!(stage.bound("run-"), 2);
}

#[test]
fn the_record_of_a_gang_with_the_longest_name_can_be_stored() {
    let (name, mut stage) = ("x".repeat(250), Stage::new(&[2], json!({})));
    stage.add(family(job(&name, json!({"parallelism": 2})), 2));
    stage.remove("Pod", &format!("{name}-0"));
    let record = stage.requests.iter().find(|request| request.purpose == "record").unwrap();
    assert!(record.path.split(['/', '?']).all(|part| part.len() <= 253), "{}", record.path);
}

#[test]
fn the_subgroups_of_a_leader_worker_set_give_the_size_of_segments() {
    for (size, expected) in [(4, vec!["a", "a", "b", "b"]), (5, vec!["c", "a", "a", "b", "b"])] {
        let spec =
            json!({"leaderWorkerTemplate": {"size": size, "subGroupPolicy": {"subGroupSize": 2}}});
        let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "s", spec);
        let mut stage = Stage::new(&[], json!({}));
        stage.add(
            [("a", 2), ("b", 2), ("c", 1)]
                .map(|(name, gpus)| node(name, gpus, json!({"host": name}))),
        );
        let members = pods("p", size, 1, |pod, index| {
            let labels = json!({"leaderworkerset.sigs.k8s.io/group-index": "0", "leaderworkerset.sigs.k8s.io/worker-index": index.to_string()});
            let level = (index > 0).then_some("host");
            annotated(
                labelled(owned(pod, &set), labels),
                json!({"kai.scheduler/segment-topology-required-placement": level}),
            )
        });
        stage.add([set].into_iter().chain(members));
        assert_eq!(stage.nodes_of("p-"), expected);
    }
}

#[test]
fn a_topology_alone_does_not_make_every_replica_needed() {
    let spec = json!({"replicas": 3, "podManagementPolicy": "OrderedReady"});
    let set = annotated(
        object("apps/v1", "StatefulSet", "db", spec),
        json!({"muster.sh/topology-required": "rack"}),
    );
    let mut stage = Stage::new(&[], json!({}));
    stage.add(["a", "b"].map(|name| node(name, 2, json!({"rack": name}))));
    stage.add(family(set, 3));
    stage.run(300);
    assert_eq!(stage.nodes_of("db"), ["a", "a"]);
}

#[test]
fn a_job_that_another_only_started_is_a_gang_of_its_own() {
    let parents = [
        job("parent", json!({})),
        object("apps/v1", "Deployment", "parent", json!({"replicas": 1})),
    ];
    for parent in parents {
        let child = annotated(
            owned(job("j", json!({"parallelism": 4})), &parent),
            json!({"muster.sh/min-member": "3"}),
        );
        let mut stage = Stage::new(&[2], json!({}));
        stage.add([parent].into_iter().chain(family(child, 4)));
        stage.assert_waits("j-0", &["Unschedulable", "3 pods"]);
    }
}

#[test]
fn a_role_for_another_scheduler_is_not_waited_for() {
    let worker = json!({"template": {"spec": {"schedulerName": "muster"}}});
    let (mut stage, owner) =
        (Stage::new(&[4], json!({})), pytorch(json!({"pytorchReplicaSpecs": {"Worker": worker}})));
    let mut workers = replicas(&owner, "worker", 3, 1);
    stage.add([owner].into_iter().chain(workers.drain(..2)));
    stage.assert_waits("worker-0", &["needs 3 pods", "its controller"]);
    stage.add(workers);
    assert_eq!(stage.bound("worker"), 3);
}

#[test]
fn room_is_gathered_for_a_later_stage() {
    let set = jobset(
        json!([{"name": "driver"}, {"name": "w", "template": {"spec": {"parallelism": 3}}}]),
    );
    let set = with(set, json!({"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}}));
    let mut stage = Stage::new(&[4], json!({}));
    stage.add(
        [
            vec![set.clone()],
            child(&set, "driver", 0, 1, json!({})),
            pods("small", 3, 1, |pod, _| pod),
        ]
        .concat(),
    );
    stage.add(child(&set, "w", 0, 3, json!({})));
    stage.run(700);
    for index in 0..3 {
        stage.add([pod(&format!("later-{index}"), 1)]);
        stage.remove("Pod", &format!("small-{index}"));
    }
    assert_eq!((stage.bound("w-"), stage.bound("later")), (3, 0));
}

#[test]
fn a_gang_whose_kind_cannot_be_listed_is_neither_started_nor_evicted_in_part() {
    let (mut stage, owner) = (Stage::new(&[4], json!({})), pytorch(json!({})));
    stage.add(
        [vec![owner.clone()], replicas(&owner, "master", 1, 1), replicas(&owner, "worker", 3, 1)]
            .concat(),
    );
    stage.unlistable = Some("pytorchjobs.kubeflow.org/v1");
    stage.restart();
    stage.run(300);
    assert_eq!(stage.bound(""), 4);
    stage.add([with(pod("urgent", 1), json!({"spec": {"priority": 1}}))]);
    assert_eq!(stage.nodes_of(""), ["n0"]);
    stage.add(replicas(&owner, "worker", 3, 1));
    stage.run(20);
    stage.restart();
    stage.assert_waits("worker-0", &["InvalidRequest", "PyTorchJob/torch"]);
}

#[test]
fn a_first_pod_that_the_rest_must_join_goes_where_the_most_room_is() {
    let rule = json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"});
    let set = annotated(
        jobset(json!([{"name": "w", "template": {"spec": {"parallelism": 3}}}])),
        rule.clone(),
    );
    let mut stage = Stage::new(&[1, 8], json!({}));
    let first =
        child(&set, "w", 0, 3, json!({})).into_iter().take(2).map(|it| annotated(it, rule.clone()));
    stage.add([set.clone()].into_iter().chain(first).chain([pod("other", 1)]));
    assert_eq!([stage.nodes_of("w-"), stage.nodes_of("other")], [["n1"], ["n0"]]);
}
