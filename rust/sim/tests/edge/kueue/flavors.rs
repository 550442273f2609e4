//! ResourceFlavors, and quota on each.

use super::*;

/// The team `q`, with these resource groups, and nodes of the models `a`, `h` and `x`.
fn with_groups(groups: Value) -> Stage {
    let mut stage = in_its_place(&[]);
    stage.add([model("a"), model("h")]);
    stage.add(["a0", "h0", "x0"].map(|name| model_node(name, 4)));
    stage.add(team("q", Value::Null, json!({"resourceGroups": groups})));
    stage
}

#[test]
fn flavors_are_tried_in_their_order_and_no_other_is() {
    let gpus = group(GPU, &[("h", json!(1)), ("a", json!(2))]);
    let mut stage = with_groups(json!([group("cpu", &[("any", json!(3))]), gpus]));
    stage.add(work("q", 4));
    assert_eq!(stage.nodes_of("q-"), ["h0", "a0", "a0"]);
    stage.assert_waits("q-3", &["OverLimit", "on flavor"]);
    let usage = &stage.get("ClusterQueue", "q")["status"]["flavorsUsage"];
    let of_a = usage.as_array().unwrap().iter().find(|it| it["name"] == "a").unwrap();
    assert_eq!(of_a["resources"], json!([{"name": GPU, "total": "2", "borrowed": "0"}]));

    let container = json!({"name": "main", "resources": {"requests": {"cpu": "2"}}});
    let spec = json!({"spec": {"containers": [container], "nodeSelector": {"model": "x"}}});
    stage.add(pods("cpu", 2, 0, |pod, _| with(queued(pod, "q"), spec.clone())));
    assert_eq!(stage.nodes_of("cpu"), ["x0"]);
    assert_told(&stage, &[]);
    stage.assert_quiet_after_restart();
}

#[test]
fn a_queue_borrows_only_on_the_flavors_that_it_lists() {
    let mut stage = with_groups(json!([group(GPU, &[("a", json!(0))])]));
    stage.change("ClusterQueue", "q", json!({"spec": {"cohortName": "all"}}));
    let groups = [group(GPU, &[("a", json!(2)), ("h", json!(4))])];
    stage.add(team("rich", Value::Null, json!({"cohortName": "all", "resourceGroups": groups})));
    stage.add(work("q", 3));
    assert_eq!(stage.nodes_of("q-"), ["a0", "a0"]);
}

#[test]
fn a_queue_of_a_flavor_without_labels_borrows_only_of_that() {
    let mut stage = with_groups(json!([group(GPU, &[("any", json!(1))])]));
    stage.change("ClusterQueue", "q", json!({"spec": {"cohortName": "all"}}));
    let groups = [group(GPU, &[("h", json!(4))])];
    stage.add(team("rich", Value::Null, json!({"cohortName": "all", "resourceGroups": groups})));
    stage.add(team("alike", json!(1), json!({"cohortName": "all"})));
    stage.add(work("q", 3));
    assert_eq!(stage.bound("q-"), 2);
}

#[test]
fn a_flavor_that_may_lose_nodes_to_one_with_other_keys_is_told() {
    let mut stage = with_groups(json!([group(GPU, &[("h", json!(1))])]));
    stage.add([flavor("spot", json!({"nodeLabels": {"capacity": "spot"}}))]);
    let groups = [group(GPU, &[("spot", json!(4))])];
    stage.add(team("thrifty", Value::Null, json!({"resourceGroups": groups})));
    assert_told(&stage, &["also have the labels of h"]);
}

#[test]
fn a_queue_that_lists_no_gpus_gets_none() {
    let mut stage = with_groups(json!([group("cpu", &[("any", json!(8))])]));
    stage.add(work("q", 1));
    stage.assert_waits("q-0", &["OverLimit", GPU]);
}

#[test]
fn work_must_tolerate_a_flavors_taints() {
    let mut stage = with_groups(json!([group(GPU, &[("h", json!(4)), ("a", json!(4))])]));
    let taints = json!([{"key": "spot", "value": "true", "effect": "NoSchedule"}]);
    stage.change("ResourceFlavor", "h", json!({"spec": {"nodeTaints": taints}}));
    let tolerations = json!({"spec": {"tolerations": [{"key": "spot", "operator": "Exists"}]}});
    stage.add([queued(pod("plain", 1), "q"), with(queued(pod("tolerant", 1), "q"), tolerations)]);
    assert_eq!(stage.nodes_of(""), ["a0", "h0"]);
}

#[test]
fn a_pod_that_is_not_admitted_gets_no_toleration_from_its_flavor() {
    let mut stage = with_groups(json!([group(GPU, &[("h", json!(4))])]));
    let taints = json!([{"key": "gpu", "effect": "NoSchedule"}]);
    stage.change("Node", "h0", json!({"spec": {"taints": taints}}));
    let tolerations = json!([{"key": "gpu", "operator": "Exists"}]);
    stage.change("ResourceFlavor", "h", json!({"spec": {"tolerations": tolerations}}));
    stage.add(work("q", 1));
    stage.assert_waits("q-0", &["Unschedulable"]);
}

#[test]
fn flavors_that_a_node_could_have_both_of_are_added_up_and_told() {
    let mut stage = with_groups(json!([group(GPU, &[("h", json!(1)), ("any", json!(2))])]));
    stage.add(work("q", 4));
    assert_eq!(stage.bound("q-"), 3);
    assert_told(&stage, &["spec.resourceGroups[0].flavors"]);
}

#[test]
fn flavors_with_the_same_labels_are_one() {
    let mut stage = with_groups(json!([group(GPU, &[("h", json!(1)), ("spare", json!(2))])]));
    stage.add([flavor("spare", json!({"nodeLabels": {"model": "h"}}))]);
    stage.add(work("q", 4));
    assert_eq!(stage.nodes_of("q-"), ["h0"; 3]);
}
