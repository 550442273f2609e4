use serde_json::{Value, json};

use crate::stage::*;

pub const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
pub const SIGS: &str = "scheduling.sigs.k8s.io/v1alpha1";

fn taking_over(system: &str, nodes: &[u32]) -> Stage {
    Stage::new(nodes, json!({"takeOver": [system]}))
}

pub fn kai_queue(name: &str, gpu: Value) -> Value {
    let free = json!({"quota": -1, "limit": -1, "overQuotaWeight": 1});
    let resources = json!({"gpu": with(free.clone(), gpu), "cpu": free, "memory": free});
    cluster_object("scheduling.run.ai/v2", "Queue", name, json!({"resources": resources}))
}

fn in_volcano(pod: Value, group: &str, task: &str) -> Value {
    annotated(pod, json!({"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": task}))
}

#[test]
fn every_way_to_name_a_gang_of_two_makes_one() {
    let group = |version, spec| Some(object(version, "PodGroup", "g", spec));
    let two = || json!({"minMember": 2});
    let upstream = || json!({"schedulingPolicy": {"gang": {"minCount": 2}}});
    let by_field = json!({"spec": {"schedulingGroup": {"podGroupName": "g"}}});
    let label = |key: &str| json!({"metadata": {"labels": {key: "g"}}});
    let annotation = |key: &str| json!({"metadata": {"annotations": {key: "g"}}});
    let workload = json!({"podGroups": [{"name": "w", "policy": {"gang": {"minCount": 2}}}]});
    let cases = [
        (annotation("pod-group-name"), group("scheduling.run.ai/v2alpha2", two())),
        (annotation("scheduling.k8s.io/group-name"), group(VOLCANO, two())),
        (label("scheduling.x-k8s.io/pod-group"), group("scheduling.x-k8s.io/v1alpha1", two())),
        (label("pod-group.scheduling.sigs.k8s.io"), group(SIGS, two())),
        (annotation("scheduling.k8s.io/group-name"), group("muster.sh/v1alpha1", two())),
        (
            labelled(
                label("pod-group.scheduling.sigs.k8s.io/name"),
                json!({"pod-group.scheduling.sigs.k8s.io/min-available": "2"}),
            ),
            None,
        ),
        (
            annotated(
                annotation("gang.scheduling.koordinator.sh/name"),
                json!({"gang.scheduling.koordinator.sh/min-available": "2"}),
            ),
            None,
        ),
        (by_field.clone(), group("scheduling.k8s.io/v1alpha2", upstream())),
        (by_field, group("scheduling.k8s.io/v1beta1", upstream())),
        (
            json!({"spec": {"workloadRef": {"name": "g", "podGroup": "w", "podGroupReplicaKey": "0"}}}),
            Some(object("scheduling.k8s.io/v1alpha1", "Workload", "g", workload)),
        ),
    ];
    for (key, group) in cases {
        let mut stage = Stage::new(&[1], json!({}));
        stage.add(pods("p", 2, 1, |pod, _| with(pod, key.clone())).into_iter().chain(group));
        stage.assert_waits("p-0", &["Unschedulable"]);
        stage.add([node("more", 1, json!({}))]);
        assert_eq!((stage.bound("p-"), stage.count("foreign-status")), (2, 0), "{key}");
        assert_eq!(stage.told("FieldIgnored"), [""; 0]);
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn an_upstream_group_may_be_basic_and_a_hard_rule_that_is_not_supported_is_refused() {
    let group = |name, spec| object("scheduling.k8s.io/v1beta1", "PodGroup", name, spec);
    let member = |name: &str| {
        with(pod(name, 1), json!({"spec": {"schedulingGroup": {"podGroupName": name}}}))
    };
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([member("basic"), member("part")]);
    stage.assert_waits("basic", &["WaitingForMembers"]);
    stage.add([
        group("basic", json!({"schedulingPolicy": {"basic": {}}})),
        group("part", json!({"parentCompositePodGroupName": "all"})),
    ]);
    assert_eq!(stage.bound("basic"), 1);
    stage.assert_waits("part", &["InvalidRequest", "PodGroup part", "parentCompositePodGroupName"]);
}

#[test]
fn a_foreign_queue_counts_under_take_over_or_if_muster_has_one_of_its_name() {
    let member = |name| labelled(pod(name, 1), json!({"kai.scheduler/queue": "team"}));
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([
        kai_queue("team", json!({"limit": 0})),
        member("early"),
        queue("team", json!({})),
        member("late"),
    ]);
    assert_eq!([stage.queue_of("early"), stage.queue_of("late")], ["default", "team"]);
    assert!(stage.told("FieldIgnored")[0].contains("add kai to the setting takeOver"));

    let mut stage = taking_over("kai", &[4]);
    stage.add([member("p")]);
    stage.assert_waits("p", &["QueueNotFound"]);
    stage.add([kai_queue("team", json!({"limit": 0}))]);
    stage.assert_waits("p", &["OverLimit"]);
    stage.change("Queue", "team", json!({"spec": {"resources": {"gpu": {"limit": 1}}}}));
    assert_eq!(stage.get("Queue", "team")["status"]["allocated"]["nvidia.com/gpu"], "1");
    stage.remove("Pod", "p");
    assert_eq!(stage.get("Queue", "team")["status"]["allocated"], json!({}));
    stage.assert_quiet_after_restart();
}

#[test]
fn in_kai_a_priority_of_100_is_not_preemptible_unless_it_says_so() {
    let mut stage = taking_over("kai", &[8]);
    let kai = |name, labels| {
        labelled(with(pod(name, 1), json!({"spec": {"schedulerName": "kai-scheduler"}})), labels)
    };
    let [set, web] =
        ["ReplicaSet", "Deployment"].map(|kind| object("apps/v1", kind, "web", json!({})));
    stage.add([
        priority_class("train", 50),
        priority_class("build", 100),
        priority_class("inference", 125),
    ]);
    stage.add([kai_queue("default-queue", json!({"quota": 0})), owned(set.clone(), &web), web]);
    stage.add([
        kai("train", json!({})),
        kai("build", json!({"priorityClassName": "build"})),
        kai(
            "spot",
            json!({"priorityClassName": "build", "kai.scheduler/preemptibility": "preemptible"}),
        ),
        owned(kai("web", json!({})), &set),
        with(
            kai("idle", json!({"priorityClassName": "build"})),
            json!({"spec": {"containers": [{"name": "c"}]}}),
        ),
    ]);
    assert_eq!(["train", "spot", "idle"].map(|pod| stage.queue_of(pod)), ["default-queue"; 3]);
    ["build", "web"].iter().for_each(|pod| stage.assert_waits(pod, &["OverGuarantee"]));
}

#[test]
fn kais_subgroups_keep_levels_that_are_named_by_alias() {
    let rack = json!({"topology": "t", "requiredTopologyLevel": "rack"});
    let subgroups = ["a", "b", "c"]
        .map(|name| json!({"name": name, "minMember": 2, "topologyConstraint": rack}));
    let group = object(
        "scheduling.run.ai/v2alpha2",
        "PodGroup",
        "g",
        json!({"minSubGroup": 2, "subGroups": subgroups}),
    );
    let levels = json!({"levels": [{"nodeLabel": "example.com/r", "alias": "rack"}]});
    let mut stage = Stage::new(&[], json!({}));
    stage.add(
        [("x", 1), ("y", 2), ("z", 3)]
            .map(|(name, gpus)| node(name, gpus, json!({"example.com/r": name}))),
    );
    let member = |pod, name| {
        annotated(
            labelled(pod, json!({"kai.scheduler/subgroup-name": name})),
            json!({"pod-group-name": "g"}),
        )
    };
    stage.add(
        ["a", "b", "c"]
            .into_iter()
            .flat_map(|name| pods(name, 2, 1, |pod, _| member(pod, name)))
            .chain([group]),
    );
    stage.assert_waits("a-0", &["InvalidRequest", "rack"]);
    stage.add([cluster_object("kai.scheduler/v1alpha1", "Topology", "t", levels)]);
    assert_eq!(stage.nodes_of(""), ["y", "y", "z", "z"]);
}

#[test]
fn a_volcano_group_is_admitted_on_its_resources_and_follows_its_pods() {
    let mut stage = taking_over("volcano", &[8]);
    let group = |name, gpus: u32| {
        let asked =
            json!({"count/pods": "1", "requests.nvidia.com/gpu": gpus, "limits.cpu": "999"});
        object(
            VOLCANO,
            "PodGroup",
            name,
            json!({"queue": "q", "minMember": 1, "minResources": asked}),
        )
    };
    let phases = |stage: &Stage| {
        ["huge", "one", "two"].map(|it| stage.get("PodGroup", it)["status"]["phase"].clone())
    };
    stage.add([group("huge", 9), group("one", 3), group("two", 3)]);
    assert_eq!(phases(&stage), ["Pending"; 3]);
    stage.add([cluster_object(
        VOLCANO,
        "Queue",
        "q",
        json!({"capability": {"nvidia.com/gpu": 4}}),
    )]);
    assert_eq!(phases(&stage), ["Pending", "Inqueue", "Pending"]);
    assert_eq!(stage.get("Queue", "q")["status"]["state"], "Open");
    let message = &stage.get("PodGroup", "huge")["status"]["conditions"][0]["message"];
    assert_eq!(
        message,
        "its minResources has 9 nvidia.com/gpu, which is more than the 4 of queue q's limit."
    );
    stage.assert_quiet_after_restart();
    stage.add([in_volcano(pod("p", 3), "one", "main")]);
    assert_eq!(
        (phases(&stage), stage.queue_of("p")),
        (["Pending", "Running", "Pending"].map(Value::from), "q")
    );
    stage.succeed("p");
    assert_eq!(phases(&stage), ["Pending", "Completed", "Inqueue"]);
    stage.remove("Pod", "p");
    assert_eq!(phases(&stage)[1], "Completed");
}

#[test]
fn volcanos_roles_each_have_a_minimum_and_any_of_them_make_up_the_total() {
    let mut stage = Stage::new(&[8], json!({}));
    let task =
        |name: &'static str, count| pods(name, count, 1, move |pod, _| in_volcano(pod, "g", name));
    stage.add([object(
        VOLCANO,
        "PodGroup",
        "g",
        json!({"minMember": 4, "minTaskMember": {"ps": 1, "worker": 2}}),
    )]);
    stage.add(task("worker", 4));
    stage.assert_waits("worker-0", &["WaitingForMembers", "ps"]);
    stage.remove("Pod", "worker-3");
    stage.remove("Pod", "worker-2");
    stage.add(task("ps", 1));
    assert_eq!(stage.bound(""), 0);
    stage.add(task("ps", 2).split_off(1));
    assert_eq!(stage.bound(""), 4);
    stage.assert_quiet_after_restart();
}

#[test]
fn volcanos_subgroups_each_keep_to_a_hypernode() {
    let mut stage = Stage::new(&[1, 1, 1, 1, 1, 1], json!({}));
    let hypernode = |name, tier: u32, kind: &str, selector: Value| {
        cluster_object(
            "topology.volcano.sh/v1alpha1",
            "HyperNode",
            name,
            json!({"tier": tier, "members": [{"type": kind, "selector": selector}]}),
        )
    };
    let pattern = |pattern: &str| json!({"regexMatch": {"pattern": pattern}});
    let within = |tier: u32| json!({"mode": "hard", "highestTierAllowed": tier});
    let policy = json!({"name": "w", "matchLabelKeys": ["part"], "subGroupSize": 2, "networkTopology": within(1)});
    stage.add([object(
        VOLCANO,
        "PodGroup",
        "g",
        json!({"minMember": 4, "networkTopology": within(2), "subGroupPolicy": [policy]}),
    )]);
    stage.add(pods("p", 4, 1, |pod, at| {
        labelled(in_volcano(pod, "g", "w"), json!({"part": (at % 2).to_string()}))
    }));
    stage.assert_waits("p-0", &["InvalidRequest", "HyperNode of tier 2 or lower"]);
    stage.add([
        hypernode("spine-0", 2, "HyperNode", json!({"exactMatch": {"name": "leaf-0"}})),
        hypernode("spine-1", 2, "HyperNode", pattern("leaf-[12]")),
        hypernode("leaf-0", 1, "Node", pattern("^n[01]$")),
        hypernode("leaf-1", 1, "Node", pattern("^n[23]$")),
    ]);
    stage.assert_waits("p-0", &["Unschedulable"]);
    stage.add([hypernode("leaf-2", 1, "Node", pattern("^n[45]$"))]);
    assert_eq!(stage.nodes_of("p-"), ["n2", "n4", "n3", "n5"]);
    stage.assert_quiet_after_restart();
}

#[test]
fn koordinators_gang_groups_start_together_within_one_namespace() {
    let member = |name: &'static str, groups: &str| {
        let keys = [("name", name), ("min-available", "2"), ("groups", groups)];
        let keys = Value::from_iter(
            keys.map(|(key, it)| (format!("gang.scheduling.koordinator.sh/{key}"), it)),
        );
        pods(name, 2, 1, |pod, _| annotated(pod, keys.clone()))
    };
    let (mut stage, both) = (Stage::new(&[8], json!({})), r#"["team/ps", "team/worker"]"#);
    stage.add(member("ps", both));
    stage.assert_waits("ps-0", &["WaitingForMembers", "worker"]);
    stage.add(member("worker", both).into_iter().chain(member("far", r#"["other/ps"]"#)));
    assert_eq!(stage.bound(""), 4);
    stage.assert_waits("far-0", &["InvalidRequest", "namespace \"other\""]);
}

#[test]
fn an_elastic_quota_takes_the_pods_of_its_namespace() {
    let mut stage = taking_over("koordinator", &[8]);
    stage.add([object(
        SIGS,
        "ElasticQuota",
        "team",
        json!({"max": {"koordinator.sh/gpu-memory-ratio": "200"}}),
    )]);
    stage.add(pods("p", 3, 1, |pod, _| {
        with(pod, json!({"spec": {"schedulerName": "koord-scheduler"}}))
    }));
    stage.assert_waits("p-2", &["OverLimit", "team"]);
    assert_eq!(stage.get("ElasticQuota", "team")["status"]["used"]["nvidia.com/gpu"], "2");
}

#[test]
fn what_is_not_honoured_is_told_once_and_a_hard_rule_is_refused() {
    let mut stage = taking_over("volcano", &[8]);
    stage.add([cluster_object(
        VOLCANO,
        "Queue",
        "q",
        json!({"reclaimable": false, "novelty": {"size": 1}}),
    )]);
    let maker = object("example.com/v1", "Maker", "m", json!({}));
    stage.add(pods("p", 2, 1, |pod, _| {
        annotated(
            owned(pod, &maker),
            json!({"volcano.sh/cooldown-time": "1m", "volcano.sh/preemptable": "false"}),
        )
    }));
    let fields: Vec<_> =
        stage.told("FieldIgnored").iter().map(|it| it.split(" is not").next().unwrap()).collect();
    assert_eq!(
        fields,
        [
            "spec.reclaimable",
            "spec.novelty.size",
            "annotation volcano.sh/cooldown-time",
            "being non-preemptible"
        ]
    );
    assert_eq!(stage.bound("p-"), 2);

    let asking = json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"volcano.sh/vgpu-number": "1"}}}]}});
    stage.add([
        annotated(pod("typed", 1), json!({"nvidia.com/use-gputype": "A100"})),
        with(pod("raw", 0), asking),
    ]);
    stage.assert_waits("typed", &["InvalidRequest", "nvidia.com/gpu.product"]);
    stage.assert_waits("raw", &["InvalidRequest", "volcano.sh/vgpu-number", "webhook"]);
}

#[test]
fn kais_share_is_in_mebibytes_with_no_unit() {
    let check = |memory: &str| {
        let variable = json!({"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['muster.sh/gpu-devices']"}}});
        let pod =
            with(pod("p", 0), json!({"spec": {"containers": [{"name": "c", "env": [variable]}]}}));
        muster_kube::check_pod(annotated(pod, json!({"gpu-memory": memory})).to_string().as_bytes())
            .unwrap()
    };
    assert_eq!(check("2000"), None);
    assert_eq!(
        check("2Gi").unwrap(),
        "annotation gpu-memory \"2Gi\" must be a whole number of MiB, with no unit"
    );
}

#[test]
fn pods_wait_while_their_systems_queues_cannot_be_listed() {
    let mut stage = taking_over("koordinator", &[8]);
    stage.unlistable = Some("elasticquotas.scheduling.sigs.k8s.io/v1alpha1");
    stage.restart();
    stage.add([
        with(pod("theirs", 1), json!({"spec": {"schedulerName": "koord-scheduler"}})),
        pod("ours", 1),
    ]);
    stage.assert_waits("theirs", &["Koordinator's queues cannot be listed"]);
    assert_eq!(stage.bound("ours"), 1);
}

#[test]
fn a_quota_in_one_namespace_does_not_limit_the_default_queue() {
    let mut stage = taking_over("koordinator", &[8]);
    stage.add([
        object(SIGS, "ElasticQuota", "default", json!({"max": {"nvidia.com/gpu": 0}})),
        pod("p", 1),
    ]);
    assert_eq!((stage.bound("p"), stage.told("FieldIgnored").len()), (1, 1));
}

#[test]
fn subgroups_that_repeat_or_are_too_many_are_refused() {
    let many = (0..1025).map(|at| json!({"name": format!("s{at}")})).collect();
    for (subgroups, words) in
        [(vec![json!({"name": "a", "parent": "a"}); 20], "\"a\" twice"), (many, "more than 1024")]
    {
        let mut stage = Stage::new(&[8], json!({}));
        let group =
            object("scheduling.run.ai/v2alpha2", "PodGroup", "g", json!({"subGroups": subgroups}));
        stage.add([group, annotated(pod("p", 1), json!({"pod-group-name": "g"}))]);
        stage.assert_waits("p", &["InvalidRequest", words]);
    }
}

#[test]
fn a_member_waits_for_its_groups_object_whatever_minimum_its_owner_would_have() {
    let keys = [
        ("kai.scheduler/skip-podgrouper", "true"),
        ("kai.scheduler/batch-min-member", "1"),
        ("scheduling.volcano.sh/group-min-member", "1"),
        ("leaderworkerset.sigs.k8s.io/size", "1"),
    ];
    for (key, value) in keys {
        let mut stage = Stage::new(&[8], json!({}));
        stage.add([annotated(pod("p", 1), json!({"pod-group-name": "g", key: value}))]);
        stage.assert_waits("p", &["WaitingForMembers", "no PodGroup g"]);
        stage.add([object("scheduling.run.ai/v2alpha2", "PodGroup", "g", json!({}))]);
        assert_eq!(stage.bound("p"), 1);
    }
}
