//! Kueue's objects and keys, and the builders that their cases share.

mod beside;
mod flavors;
mod jobs;
mod keys;
mod migration;
mod queues;

use serde_json::{Value, json};

use crate::stage::*;

const NEW: &str = "kueue.x-k8s.io/v1beta2";
const OLD: &str = "kueue.x-k8s.io/v1beta1";
const GPU: &str = "nvidia.com/gpu";
const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";

/// With the ResourceFlavor `any`, which has no labels.
fn in_its_place(nodes: &[u32]) -> Stage {
    let mut stage = Stage::new(nodes, json!({"takeOver": ["kueue"]}));
    stage.add([flavor("any", json!({}))]);
    stage
}

fn flavor(name: &str, spec: Value) -> Value {
    cluster_object(NEW, "ResourceFlavor", name, spec)
}

/// Of the nodes whose label `model` is its name.
fn model(name: &str) -> Value {
    flavor(name, json!({"nodeLabels": {"model": name}}))
}

/// Of the model that its first letter is.
fn model_node(name: &str, gpus: u32) -> Value {
    node(name, gpus, json!({"model": name[..1]}))
}

/// A resource group, from each flavor's nominal quota or all its terms.
fn group(resource: &str, flavors: &[(&str, Value)]) -> Value {
    let each = |(name, terms): &(&str, Value)| {
        let terms = if terms.is_object() { terms.clone() } else { json!({"nominalQuota": terms}) };
        json!({"name": name, "resources": [with(terms, json!({"name": resource}))]})
    };
    json!({"coveredResources": [resource], "flavors": Value::from_iter(flavors.iter().map(each))})
}

/// With that quota of GPUs on the flavor `any`, and the defaults that the API server fills in.
fn cluster_queue(name: &str, gpus: Value, spec: Value) -> Value {
    let usual = json!({
        "namespaceSelector": {},
        "resourceGroups": [group(GPU, &[("any", gpus)])],
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {"withinClusterQueue": "Never", "reclaimWithinCohort": "Never", "borrowWithinCohort": {"policy": "Never"}},
    });
    cluster_object(NEW, "ClusterQueue", name, with(usual, spec))
}

fn local_queue(name: &str, cluster_queue: &str) -> Value {
    object(NEW, "LocalQueue", name, json!({"clusterQueue": cluster_queue, "stopPolicy": "None"}))
}

/// A ClusterQueue, and a LocalQueue of the same name that leads to it.
fn team(name: &str, gpus: Value, spec: Value) -> [Value; 2] {
    [cluster_queue(name, gpus, spec), local_queue(name, name)]
}

fn workload_class(name: &str, value: i32) -> Value {
    let class = cluster_object(NEW, "WorkloadPriorityClass", name, Value::Null);
    with(class, json!({"value": value, "description": "for tests"}))
}

fn queued(object: Value, local_queue: &str) -> Value {
    labelled(object, json!({QUEUE_NAME: local_queue}))
}

fn of_class(object: Value, class: &str) -> Value {
    labelled(object, json!({"kueue.x-k8s.io/priority-class": class}))
}

/// Pods of one GPU, named after their LocalQueue.
fn work(local_queue: &str, count: u32) -> Vec<Value> {
    pods(local_queue, count, 1, |pod, _| queued(pod, local_queue))
}

fn counts(stage: &Stage, kind: &str, name: &str) -> [u64; 2] {
    let status = &stage.get(kind, name)["status"];
    ["pendingWorkloads", "admittedWorkloads"].map(|key| status[key].as_u64().unwrap())
}

#[track_caller]
fn assert_told(stage: &Stage, words: &[&str]) {
    let told = stage.told("FieldIgnored");
    let is_told = |word: &&str| told.iter().any(|it| it.contains(word));
    assert!(words.iter().all(is_told) && told.len() <= words.len(), "{told:#?}");
}
