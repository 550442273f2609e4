//! Queues and groups, each with one writer of its status.

use super::*;
use crate::admission::job;
use crate::dialects::VOLCANO;
use crate::migration::migrate;

#[test]
fn a_queue_serves_one_pool_and_work_of_another_is_told_so() {
    let mut stage = two_pools(&[4], &[4], json!({}));
    stage.add([in_queue(pod("lost", 1), "theirs"), job("astray", "theirs", 1, 1)]);
    stage.add([queue("ours", json!({})), in_a(queue("theirs", json!({})))]);
    stage.add([
        in_queue(for_a(pod("right", 3)), "theirs"),
        in_queue(for_a(pod("wrong", 1)), "ours"),
    ]);
    stage.assert_waits(
        "lost",
        &["QueueNotFound", "belongs to pool \"a\"", "schedulerName muster-a"],
    );
    stage.assert_told("astray", &["QueueNotFound", "belongs to pool \"a\""]);
    stage.assert_waits("wrong", &["QueueNotFound", "belongs to the ordinary pool"]);
    assert_eq!([stage.usage("ours"), stage.usage("theirs")], ["0", "3"]);
    stage.assert_quiet_after_restart();

    relabel(&mut stage, "Queue", "ours", Some("a"));
    assert_eq!(stage.nodes_of("wrong"), vec!["a0"]);
    assert_eq!(stage.usage("ours"), "1");
    stage.remove("Queue", "theirs");
    stage.assert_waits("lost", &["not found"]);
}

#[test]
fn a_parent_in_another_pool_is_named_on_the_queue() {
    let mut stage = two_pools(&[], &[], json!({}));
    stage.add([in_a(queue("child", json!({"parent": "top"}))), queue("top", json!({}))]);
    stage.run(15);
    let ready = |name| stage.get("Queue", name)["status"]["conditions"][0].to_string();
    assert!(ready("child").contains("belongs to the ordinary pool"), "{}", ready("child"));
    assert!(ready("top").contains("Open"), "{}", ready("top"));
}

#[test]
fn the_status_of_a_pod_group_is_written_by_one_muster_that_has_its_pods() {
    let mut stage = two_pools(&[4], &[4], json!({}));
    let shown = |stage: &mut Stage| {
        stage.assert_quiet_after_restart();
        let status = &stage.get("PodGroup", "g")["status"];
        json!([status["pool"], status["phase"], status["bound"]])
    };
    let joined = |pod| labelled(pod, json!({"muster.sh/group": "g"}));
    stage.add([object("muster.sh/v1alpha1", "PodGroup", "g", json!({"minMember": 2}))]);
    assert_eq!(shown(&mut stage), json!([null, "Pending", 0]));
    stage.add(pods("theirs", 2, 1, |pod, _| joined(for_a(pod))));
    stage.run(30);
    assert_eq!(shown(&mut stage), json!(["a", "Running", 2]));
    stage.add(pods("ours", 3, 1, |pod, _| joined(pod)));
    assert_eq!(shown(&mut stage), json!(["a", "Running", 2]));
    stage.remove("Pod", "theirs");
    stage.run(30);
    assert_eq!(shown(&mut stage), json!([null, "Running", 3]));
}

#[test]
fn two_musters_that_stand_in_for_one_scheduler_divide_its_objects_by_label() {
    let mut stage = two_pools(&[4], &[4], json!({"takeOver": ["volcano"]}));
    let family = |name: &str, gpus| {
        let pod = with(pod(name, gpus), json!({"spec": {"schedulerName": "volcano"}}));
        [
            cluster_object(VOLCANO, "Queue", name, json!({})),
            object(VOLCANO, "PodGroup", name, json!({"minMember": 1, "queue": name})),
            annotated(pod, json!({"scheduling.k8s.io/group-name": name})),
        ]
    };
    stage.add(family("ours", 1).into_iter().chain(family("theirs", 2).map(in_a)));
    assert_eq!((stage.nodes_of(""), stage.count("bind")), (vec!["n0", "a0"], 2));
    assert_eq!([stage.usage("ours"), stage.usage("theirs")], ["1", "2"]);
    for name in ["ours", "theirs"] {
        assert_eq!(stage.get("PodGroup", name)["status"]["phase"], "Running");
    }
    stage.assert_quiet_after_restart();

    let queues =
        &migrate(family("ours", 1).into_iter().chain(family("theirs", 2).map(in_a)))["queues"];
    assert_eq!(queues[0]["metadata"], json!({"name": "ours"}));
    assert_eq!(queues[1]["metadata"], json!({"name": "theirs", "labels": {POOL: "a"}}));
}

#[test]
fn a_local_queue_goes_with_its_cluster_queue() {
    const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
    let mut stage = two_pools(&[4], &[4], json!({"takeOver": ["kueue"]}));
    let flavor = json!({"name": "any", "resources": [{"name": GPU, "nominalQuota": 4}]});
    let groups = json!([{"coveredResources": [GPU], "flavors": [flavor]}]);
    let spec = json!({"namespaceSelector": {}, "resourceGroups": groups});
    stage.add([
        cluster_object(KUEUE, "ResourceFlavor", "any", json!({})),
        in_a(cluster_object(KUEUE, "ClusterQueue", "big", spec)),
        object(KUEUE, "LocalQueue", "main", json!({"clusterQueue": "big"})),
        object(KUEUE, "LocalQueue", "broken", json!({"clusterQueue": "gone"})),
    ]);
    let queued = |pod| labelled(pod, json!({"kueue.x-k8s.io/queue-name": "main"}));
    stage.add([queued(for_a(pod("right", 1))), queued(pod("wrong", 1))]);
    stage.run(30);
    stage.assert_waits("wrong", &["belongs to pool \"a\""]);
    let status = |name| &stage.get("LocalQueue", name)["status"];
    assert_eq!(status("main")["admittedWorkloads"], 1);
    assert_eq!(status("broken")["conditions"][0]["reason"], "ClusterQueueDoesNotExist");
    stage.assert_quiet_after_restart();
}
