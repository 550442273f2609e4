//! Whose a node is, and what the others see of it.

use muster_sim::{GPU_DRIVER, device_claim, gpu_slice};

use super::*;

#[test]
fn each_muster_binds_its_own_pods_to_its_own_nodes() {
    let mut stage = two_pools(&[1], &[1], json!({}));
    let stray = with(pod("stray", 0), json!({"spec": {"schedulerName": "muster-b"}}));
    stage.add([labelled(node("b0", 8, json!({})), json!({POOL: "b"})), stray]);
    stage.add(pods("p", 2, 1, |pod, _| in_a(pod)));
    stage.add(pods("q", 2, 1, |pod, _| for_a(pod)));
    assert_eq!((stage.nodes_of("p-"), stage.nodes_of("q-")), (vec!["n0"], vec!["a0"]));
    stage.assert_waits("p-1", &["Unschedulable"]);
    stage.assert_waits("q-1", &["Unschedulable"]);
    assert_eq!(stage.count("bind"), 2);
    stage.assert_quiet_after_restart();
}

#[test]
fn the_taint_of_a_pool_keeps_none_of_its_own_pods_away() {
    let mut stage = two_pools(&[], &[], json!({}));
    let tainted = |name, pool| {
        let taint = json!({"key": POOL, "value": pool, "effect": "NoSchedule"});
        with(in_a(node(name, 1, json!({}))), json!({"spec": {"taints": [taint]}}))
    };
    stage.add([tainted("a0", "b"), tainted("a1", "a")]);
    stage.add(pods("p", 2, 1, |pod, _| for_a(pod)));
    assert_eq!(stage.nodes_of("p-"), ["a1"]);
}

#[test]
fn a_node_that_changes_pool_keeps_its_gang_which_counts_for_both() {
    let mut stage = two_pools(&[2, 4], &[], json!({}));
    stage.add([queue("q", json!({}))]);
    stage.add(pods("g", 2, 2, |pod, index| {
        let host = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [format!("n{index}")]}]}]});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": host}});
        with(in_queue(member(pod, "g", 2), "q"), json!({"spec": {"affinity": affinity}}))
    }));
    relabel(&mut stage, "Node", "n1", Some("a"));
    stage.add([in_queue(pod("late", 1), "q"), for_a(pod("x", 2)), urgent(for_a(pod("y", 3)))]);
    assert_eq!(stage.bound("x"), 0, "its last Muster may still be binding to it");
    stage.run(15);
    assert_eq!((stage.nodes_of("x"), stage.bound("y"), stage.bound("late")), (vec!["n1"], 0, 0));
    stage.assert_quiet_after_restart();
    assert_eq!(stage.nodes_of("g-"), vec!["n0", "n1"]);
    assert_eq!(stage.usage("q"), "4");
    assert_eq!(stage.get("Queue", "q")["status"]["fairShare"][GPU], "4");

    relabel(&mut stage, "Node", "n1", None);
    stage.remove("Pod", "x");
    stage.run(15);
    assert_eq!((stage.nodes_of("late"), stage.count("evict")), (vec!["n1"], 0));
}

#[test]
fn a_hold_on_a_node_that_changes_pool_is_given_up() {
    let mut stage = two_pools(&[2], &[], json!({"gangs": {"holdAfter": "10s"}}));
    stage.add([pod("small", 1), pod("large", 2)]);
    stage.run(30);
    assert_eq!(stage.all("GangRecord")[0]["spec"]["claim"]["holds"][0]["node"], "n0");
    relabel(&mut stage, "Node", "n0", Some("a"));
    stage.run(30);
    assert_eq!(stage.all("GangRecord").len(), 0);
    stage.remove("Pod", "small");
    stage.assert_waits("large", &["Unschedulable"]);
}

#[test]
fn a_shared_card_stays_with_the_muster_of_its_holder() {
    let mut stage = two_pools(&[], &[], json!({}));
    let report =
        json!({"name": "report", "state": {"terminated": {"exitCode": 0, "message": "GPU-1"}}});
    let holder = json!({
        "metadata": {"namespace": "muster-system", "labels": {"muster.sh/holder": "true"}},
        "spec": {"schedulerName": "default-scheduler", "nodeName": "n0", "initContainers": [{"name": "report"}]},
        "status": {"initContainerStatuses": [report]},
    });
    let sharer = |name| {
        let source =
            json!({"fieldRef": {"fieldPath": "metadata.annotations['muster.sh/gpu-devices']"}});
        let main = json!({"name": "main", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": source}]});
        let pod = with(pod(name, 0), json!({"spec": {"containers": [main]}}));
        annotated(pod, json!({"muster.sh/gpu-fraction": "0.25"}))
    };
    for object in [node("n0", 2, json!({})), with(pod("holder", 1), holder), sharer("first")] {
        stage.put(object, "ADDED");
    }
    stage.run(2);
    relabel(&mut stage, "Node", "n0", Some("a"));
    stage.add([sharer("second")]);
    stage.add(pods("whole", 2, 1, |pod, _| for_a(pod)));
    stage.run(15);
    assert_eq!(["first", "second", "whole"].map(|it| stage.bound(it)), [1, 0, 1]);
    assert_eq!(stage.count("delete-holder") + stage.count("evict"), 0);
    stage.assert_quiet_after_restart();
}

#[test]
fn what_runs_in_another_pool_takes_nothing_from_the_fair_shares() {
    let mut stage = two_pools(&[4], &[8], json!({}));
    let dra =
        |kind, object| with(object, json!({"apiVersion": "resource.k8s.io/v1", "kind": kind}));
    let result = json!({"request": "main", "driver": GPU_DRIVER, "pool": "a0", "device": "gpu-0"});
    let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    stage.add([
        dra("ResourceSlice", gpu_slice("a0", 2, |_| Value::Null)),
        dra("ResourceClaim", with(device_claim("theirs", &json!({})), status)),
        for_a(pod("big", 8)),
        queue("q", json!({})),
    ]);
    stage.add(pods("p", 6, 1, |pod, _| in_queue(pod, "q")));
    let share = |stage: &mut Stage| {
        stage.run(30);
        stage.get("Queue", "q")["status"]["fairShare"][GPU].clone()
    };
    assert_eq!(share(&mut stage), "4");
    stage.assert_quiet_after_restart();
    relabel(&mut stage, "Node", "a0", None);
    assert_eq!(share(&mut stage), "5");
    relabel(&mut stage, "Node", "a0", Some("a"));
    assert_eq!(share(&mut stage), "4");
}

#[test]
fn rules_between_pods_see_other_pools_which_add_no_domain_to_a_spread() {
    let mut stage = two_pools(&[], &[], json!({}));
    let zoned = |name: &str| node(name, 8, json!({"zone": name[1..]}));
    stage.add([zoned("nx"), zoned("ny"), in_a(zoned("ax")), in_a(zoned("az"))]);
    let web = |name: &str, spec| {
        with(labelled(pod(name, 1), json!({"app": "web"})), json!({"spec": spec}))
    };
    stage.add([for_a(web("theirs", json!({"nodeSelector": {"zone": "x"}})))]);
    let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}});
    for (name, rule) in [("near", "podAffinity"), ("apart", "podAntiAffinity")] {
        let affinity = json!({rule: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        stage.add([with(pod(name, 1), json!({"spec": {"affinity": affinity}}))]);
    }
    assert_eq!((stage.nodes_of("near"), stage.nodes_of("apart")), (vec!["nx"], vec!["ny"]));
    stage.remove("Pod", "apart");
    let spread = with(term, json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    stage.add(
        (0..5).map(|at| web(&format!("s-{at}"), json!({"topologySpreadConstraints": [spread]}))),
    );
    let nodes = stage.nodes_of("s-");
    assert_eq!(
        (nodes[0], nodes.len(), nodes.iter().filter(|it| **it == "ny").count()),
        ("ny", 5, 3)
    );
}
