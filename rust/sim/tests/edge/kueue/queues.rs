//! ClusterQueues, LocalQueues and Cohorts: quota, policies and status.

use super::*;

fn in_cohort(more: Value) -> Value {
    with(json!({"cohortName": "all"}), more)
}

fn active(stage: &Stage, kind: &str, name: &str) -> String {
    let condition = &stage.get(kind, name)["status"]["conditions"][0];
    assert_eq!(condition["type"], "Active");
    ["status", "reason", "message"].map(|key| condition[key].as_str().unwrap()).join(" ")
}

#[test]
fn outside_a_cohort_the_nominal_quota_is_the_limit_in_either_version() {
    for version in [NEW, OLD] {
        let mut stage = Stage::new(&[8], json!({"takeOver": ["kueue"]}));
        let objects = [flavor("any", json!({})), cluster_queue("big", json!(2), json!({}))];
        let objects = objects.into_iter().chain([local_queue("a", "big")]);
        stage.add(work("a", 3));
        stage.add(objects.map(|it| with(it, json!({"apiVersion": version}))));
        assert_eq!((stage.bound("a-"), stage.queue_of("a-0")), (2, "big"));
        stage.assert_waits("a-2", &["OverLimit", "queue big"]);
        assert_eq!(counts(&stage, "ClusterQueue", "big"), [1, 2]);
        assert_told(&stage, &[]);
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_cohort_lends_its_members_quota_within_the_borrowing_and_lending_limits() {
    let cases = [
        (json!(2), json!(4), 6),
        (json!({"nominalQuota": 2, "borrowingLimit": 1}), json!(4), 3),
        (json!({"nominalQuota": 2, "borrowingLimit": 0}), json!(4), 2),
        (json!(2), json!({"nominalQuota": 4, "lendingLimit": "3"}), 5),
        (json!(0), json!({"nominalQuota": 4, "lendingLimit": 0}), 0),
    ];
    for (own, other, most) in cases {
        let mut stage = in_its_place(&[16]);
        stage.add(team("a", own, in_cohort(json!({}))));
        stage.add(team("b", other, in_cohort(json!({}))));
        stage.add(team("outside", json!(8), json!({})));
        stage.add(work("a", 7));
        assert_eq!(stage.bound("a-"), most);
        stage.assert_waits("a-6", &["OverLimit"]);
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn cohorts_nest_and_have_quota_and_limits_of_their_own() {
    let cohort = |name, gpus, parent: Value| {
        let groups = [group(GPU, &[("any", gpus)])];
        cluster_object(NEW, "Cohort", name, json!({"parentName": parent, "resourceGroups": groups}))
    };
    let mut stage = in_its_place(&[16]);
    stage.add([cohort("top", json!(4), Value::Null)]);
    // In Kueue a Cohort and a ClusterQueue may have one name.
    stage.add([cohort("a", json!({"nominalQuota": 1, "borrowingLimit": 2}), json!("top"))]);
    stage.add(team("a", json!(1), json!({"cohortName": "a"})));
    stage.add(team("b", json!(0), json!({"cohortName": "top"})));
    stage.add(work("a", 5).into_iter().chain(work("b", 3)));
    assert_eq!([stage.bound("a-"), stage.bound("b-")], [4, 2]);
    stage.assert_waits("a-4", &["OverLimit"]);
    assert_told(&stage, &[]);
    stage.assert_quiet_after_restart();
}

#[test]
fn quota_is_reclaimed_as_the_claimants_policy_says() {
    let cases = [
        ("Never", "high", 0),
        ("LowerPriority", "low", 0),
        ("LowerPriority", "high", 1),
        ("Any", "low", 1),
    ];
    for (policy, class, started) in cases {
        let mut stage = in_its_place(&[16]);
        stage.add([workload_class("low", 0), workload_class("high", 10)]);
        let spec = in_cohort(json!({"preemption": {"reclaimWithinCohort": policy}}));
        stage.add(team("a", json!(1), spec));
        stage.add(team("b", json!(2), in_cohort(json!({}))));
        stage.add(work("b", 3));
        stage.add(work("a", 2).into_iter().map(|pod| of_class(pod, class)));
        assert_eq!([stage.bound("a-"), stage.bound("b-")], [started, 3 - started], "{policy}");
        stage.assert_quiet_after_restart();
    }
}

#[test]
fn a_workload_priority_class_preempts_within_a_queue_whose_policy_says_so() {
    for (policy, started) in [("Never", 0), ("LowerPriority", 1), ("LowerOrNewerEqualPriority", 1)]
    {
        let mut stage = in_its_place(&[8]);
        stage.add([workload_class("high", 10), workload_class("default", 5)]);
        stage.add(team("a", json!(1), json!({"preemption": {"withinClusterQueue": policy}})));
        // A pod's own priority counts only where no class does.
        stage.add([with(queued(pod("old", 1), "a"), json!({"spec": {"priority": 99}}))]);
        stage.add([of_class(queued(pod("new", 1), "a"), "high")]);
        assert_eq!([stage.bound("new"), stage.bound("old")], [started, 1 - started], "{policy}");
        assert_told(&stage, &["withinClusterQueue"][..usize::from(policy.contains("Newer"))]);
    }
}

#[test]
fn a_borrower_preempts_borrowers_of_a_lower_priority_up_to_the_threshold() {
    let lower = |most: i32| json!({"policy": "LowerPriority", "maxPriorityThreshold": most});
    for (policy, started) in [(json!({"policy": "Never"}), 0), (lower(4), 0), (lower(5), 1)] {
        let mut stage = in_its_place(&[16]);
        stage.add([workload_class("low", 5), workload_class("high", 10)]);
        let preemption = json!({"reclaimWithinCohort": "Any", "borrowWithinCohort": policy});
        stage.add(team("a", json!(0), in_cohort(json!({"preemption": preemption}))));
        stage.add(team("b", json!(0), in_cohort(json!({}))));
        stage.add(team("idle", json!(4), in_cohort(json!({}))));
        stage.add(work("b", 4).into_iter().map(|pod| of_class(pod, "low")));
        stage.add([of_class(queued(pod("new", 1), "a"), "high")]);
        assert_eq!([stage.bound("new"), stage.bound("b-")], [started, 4 - started], "{policy}");
    }
}

#[test]
fn under_strict_fifo_nothing_passes() {
    for (order, passed) in [("BestEffortFIFO", 1), ("StrictFIFO", 0)] {
        let mut stage = in_its_place(&[8]);
        stage.add(team("a", json!(3), json!({"queueingStrategy": order})));
        stage.add(
            [("first", 2), ("second", 2), ("small", 1)]
                .map(|(name, gpus)| queued(pod(name, gpus), "a")),
        );
        assert_eq!([stage.bound("second"), stage.bound("small")], [0, passed]);
    }
}

#[test]
fn a_stopped_cluster_queue_starts_nothing_and_a_drained_one_also_evicts() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(4), json!({})).into_iter().chain(work("a", 1)));
    let stop = |policy| json!({"spec": {"stopPolicy": policy}});
    stage.change("ClusterQueue", "a", stop("Hold"));
    stage.add([queued(pod("late", 1), "a")]);
    stage.assert_waits("late", &["QueueClosed", "stopPolicy"]);
    assert!(active(&stage, "ClusterQueue", "a").starts_with("False Stopped"));
    assert!(active(&stage, "LocalQueue", "a").starts_with("False ClusterQueueIsInactive"));
    assert_eq!(stage.bound("a-"), 1);
    stage.change("ClusterQueue", "a", stop("HoldAndDrain"));
    assert_eq!(stage.bound(""), 0);
    stage.change("ClusterQueue", "a", stop("None"));
    assert_eq!(stage.bound("late"), 1);
    assert!(active(&stage, "LocalQueue", "a").starts_with("True Ready"));
}

#[test]
fn a_stopped_local_queue_holds_only_its_own_work() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(4), json!({})).into_iter().chain([local_queue("b", "a")]));
    stage.change("LocalQueue", "a", json!({"spec": {"stopPolicy": "Hold"}}));
    stage.add(work("a", 1).into_iter().chain(work("b", 2)));
    stage.assert_waits("a-0", &["QueueClosed", "LocalQueue team/a is stopped"]);
    assert!(active(&stage, "LocalQueue", "a").starts_with("False Stopped"));
    let all = [("LocalQueue", "a"), ("LocalQueue", "b"), ("ClusterQueue", "a")];
    assert_eq!(all.map(|(kind, name)| counts(&stage, kind, name)), [[1, 0], [0, 2], [1, 2]]);
    stage.assert_quiet_after_restart();
    stage.change("LocalQueue", "a", json!({"spec": {"stopPolicy": "None"}}));
    assert_eq!(stage.bound("a-"), 1);
}

#[test]
fn a_queue_without_a_namespace_selector_admits_nobody() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(4), json!({"namespaceSelector": null})));
    stage.add(team("b", json!(4), json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}})));
    stage.add(work("a", 1).into_iter().chain(work("b", 1)));
    stage.assert_waits("b-0", &["QueueForbidden", "namespaceSelector"]);
    let namespace = cluster_object("v1", "Namespace", "team", json!({}));
    stage.add([labelled(namespace, json!({"tier": "gold"}))]);
    stage.assert_waits("a-0", &["QueueForbidden"]);
    assert_eq!(stage.bound("b-"), 1);
}

#[test]
fn the_status_shows_use_and_what_is_borrowed_and_counts_a_gang_once() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(1), in_cohort(json!({}))));
    stage.add(team("b", json!(4), in_cohort(json!({}))));
    stage.add(crate::owners::family(
        queued(crate::owners::job("j", json!({"parallelism": 3})), "a"),
        3,
    ));
    let usage = |total, borrowed| json!([{"name": "any", "resources": [{"name": GPU, "total": total, "borrowed": borrowed}]}]);
    let status = &stage.get("ClusterQueue", "a")["status"];
    assert_eq!([&status["flavorsUsage"], &status["flavorsReservation"]], [&usage("3", "2"); 2]);
    assert_eq!(counts(&stage, "LocalQueue", "a"), [0, 1]);
    stage.assert_quiet_after_restart();
    stage.remove("Pod", "j-");
    assert_eq!(stage.get("ClusterQueue", "a")["status"]["flavorsUsage"], usage("0", "0"));
    assert_eq!(counts(&stage, "LocalQueue", "a"), [0, 0]);
}

#[test]
fn what_is_missing_or_cannot_be_read_is_named_and_stops_only_its_own_work() {
    let mut stage = in_its_place(&[8]);
    let on_typo = json!({"resourceGroups": [group(GPU, &[("ayn", json!(4))])]});
    stage.add(team("typo", json!(4), in_cohort(on_typo)));
    stage.add(team("odd", json!("many"), in_cohort(json!({}))));
    stage.add(team("sound", json!(4), in_cohort(json!({}))));
    stage.add(team("dizzy", json!(4), json!({"cohortName": "loop"})));
    stage.add([cluster_object(NEW, "Cohort", "loop", json!({"parentName": "loop"}))]);
    stage.add([local_queue("astray", "gone"), workload_class("urgent", 1)]);
    stage.add(
        ["typo", "odd", "sound", "dizzy", "astray", "lost"].into_iter().flat_map(|it| work(it, 1)),
    );
    stage.add([of_class(queued(pod("eager", 1), "sound"), "urgnet")]);
    stage.assert_waits("typo-0", &["QueueInvalid", "ResourceFlavor \"ayn\""]);
    stage.assert_waits("odd-0", &["QueueInvalid", "nominalQuota \"many\" is not a quantity"]);
    stage.assert_waits("dizzy-0", &["QueueInvalid", "loop"]);
    stage.assert_waits("astray-0", &["QueueNotFound", "\"gone\""]);
    stage.assert_waits("lost-0", &["QueueNotFound", "LocalQueue \"team/lost\""]);
    stage.assert_waits(
        "eager",
        &["InvalidRequest", "WorkloadPriorityClass", "did you mean \"urgent\""],
    );
    assert_eq!(stage.bound(""), 1);
    assert!(active(&stage, "ClusterQueue", "typo").contains("\"ayn\", which is not found"));
    assert!(active(&stage, "LocalQueue", "astray").starts_with("False ClusterQueueDoesNotExist"));
    stage.add([
        flavor("ayn", json!({})),
        workload_class("urgnet", 1),
        local_queue("lost", "sound"),
    ]);
    assert_eq!(["typo", "eager", "lost"].map(|it| stage.bound(it)), [1; 3]);
}

#[test]
fn no_value_of_any_field_harms_another_queue() {
    let terms = json!({"nominalQuota": 1, "borrowingLimit": 1, "lendingLimit": 1});
    let spec = json!({
        "cohortName": "all",
        "resourceGroups": [group(GPU, &[("odd", terms)])],
        "namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]},
        "fairSharing": {"weight": 2},
        "preemption": {"borrowWithinCohort": {"maxPriorityThreshold": 1}},
        "admissionChecks": ["a"],
    });
    let taints = json!([{"key": "a", "effect": "NoSchedule"}]);
    let objects = [
        cluster_queue("odd", Value::Null, spec),
        flavor(
            "odd",
            json!({"nodeLabels": {"a": "b"}, "nodeTaints": taints, "tolerations": taints}),
        ),
        cluster_object(NEW, "Cohort", "all", json!({"parentName": "top"})),
        local_queue("odd", "odd"),
    ];
    let mut stage = in_its_place(&[8]);
    stage.add(
        objects.clone().into_iter().chain(team("a", json!(1), json!({}))).chain(work("odd", 1)),
    );
    for object in objects {
        for path in paths(&object["spec"], "/spec".into()) {
            for value in
                [json!(null), json!(-1), json!("1e30"), json!("a/b"), json!([7]), json!({})]
            {
                let mut spoilt = object.clone();
                *spoilt.pointer_mut(&path).unwrap() = value.clone();
                crate::migration::migrate([spoilt.clone()]);
                stage.add([spoilt].into_iter().chain(work("a", 1)));
                assert_eq!(stage.bound("a-"), 1, "{path}: {value}");
                stage.remove("Pod", "a-");
            }
        }
        stage.add([object]);
    }
}

/// The JSON pointers to a value and all within it.
fn paths(value: &Value, own: String) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    let items =
        value.as_array().into_iter().flatten().zip(0..).map(|(it, at)| (format!("{at}"), it));
    let below = fields.chain(items).flat_map(|(key, it)| paths(it, format!("{own}/{key}")));
    below.chain([own.clone()]).collect()
}

#[test]
fn running_work_outlives_its_queues() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(1), json!({})).into_iter().chain(work("a", 2)));
    stage.remove("LocalQueue", "a");
    stage.assert_waits("a-1", &["QueueNotFound"]);
    assert_eq!(counts(&stage, "ClusterQueue", "a"), [0, 1]);
    stage.remove("ClusterQueue", "a");
    stage.assert_quiet_after_restart();
    assert_eq!(stage.bound("a-"), 1);
}

#[test]
fn fields_that_are_not_honoured_are_told_once() {
    let mut stage = in_its_place(&[8]);
    let spec = json!({
        "flavorFungibility": {"whenCanPreempt": "MayStopSearch"},
        "concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}},
    });
    stage.add(team("a", json!(4), spec).into_iter().chain(work("a", 1)));
    let spec = json!({"stopPolicy": "HoldAndDrain", "fairSharing": {"weight": "2"}});
    stage.add([with(local_queue("default", "a"), json!({"spec": spec}))]);
    stage.change("ClusterQueue", "a", json!({"spec": {"fairSharing": {"weight": "500m"}}}));
    assert_eq!(stage.bound("a-"), 1);
    let fields = [
        "whenCanPreempt",
        "concurrentAdmissionPolicy",
        "stopPolicy",
        "fairSharing.weight",
        "default",
    ];
    assert_told(&stage, &fields);
}

#[test]
fn musters_own_queue_of_the_same_name_counts_in_its_place() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(1), json!({})).into_iter().chain(work("a", 4)));
    stage.add([queue("a", json!({"limit": {GPU: 3}}))]);
    assert_eq!((stage.bound("a-"), counts(&stage, "ClusterQueue", "a")), (3, [1, 3]));
}

#[test]
fn one_version_is_enough_and_with_none_the_work_waits() {
    let mut stage = in_its_place(&[8]);
    stage.add(team("a", json!(1), json!({})));
    stage.unlistable = Some("clusterqueues.kueue.x-k8s.io/v1beta1");
    stage.restart();
    stage.add(work("a", 2));
    stage.assert_waits("a-1", &["OverLimit"]);
    stage.unlistable = Some("cohorts.kueue.x-k8s.io/v1beta2");
    stage.restart();
    stage.assert_waits("a-1", &["InvalidRequest", "Kueue's queues cannot be listed"]);
}

#[test]
fn a_version_that_is_converted_no_longer_brings_back_nothing_that_was_deleted() {
    let mut stage = in_its_place(&[8]);
    let [queue, local] = team("a", json!(1), json!({}));
    stage.add([with(queue.clone(), json!({"apiVersion": OLD})), queue, local]);
    stage.lose("clusterqueues.kueue.x-k8s.io/v1beta1");
    stage.remove("ClusterQueue", "a");
    stage.add(work("a", 1));
    stage.assert_waits("a-0", &["QueueNotFound"]);
}

#[test]
fn many_busy_queues_share_a_ration_of_status_writes_and_all_end_up_true() {
    let mut stage = in_its_place(&[100, 100]);
    let names: Vec<_> = (0..150).map(|index| format!("q{index}")).collect();
    let teams = names.iter().flat_map(|name| team(name, json!(1), json!({})));
    teams.chain(names.iter().flat_map(|name| work(name, 1))).for_each(|it| stage.put(it, "ADDED"));
    stage.run(10);
    let written = stage.requests.iter().filter(|it| it.path.contains("queues/")).count();
    assert!((100..=150).contains(&written), "{written}");
    stage.run(60);
    assert!(names.iter().all(|name| counts(&stage, "ClusterQueue", name) == [0, 1]));
}
