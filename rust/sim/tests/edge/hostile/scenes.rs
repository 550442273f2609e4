//! Sound objects of every form that Muster reads, in the order in which a cluster might show them.
//!
//! An entry is an object in short. `is` gives its version, kind and name, and `owner` its controller's kind and name.
//! `copies` makes several, with their number for each `#`. `gpus` is for a pod or a node, and `from` says where the
//! owner has the pod's template. A `template` of `"ours"` or `"theirs"` is one for Muster or another scheduler.
//! An entry for an object that exists changes it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::admission::template;
use crate::stage::*;

const CLUSTER: &str = include_str!("scenes/cluster.json");
const TEXTS: [&str; 9] = [
    include_str!("scenes/gangs.json"),
    include_str!("scenes/rules.json"),
    include_str!("scenes/claims.json"),
    include_str!("scenes/owners.json"),
    include_str!("scenes/admission.json"),
    include_str!("scenes/schedulers.json"),
    include_str!("scenes/kueue.json"),
    include_str!("scenes/agents.json"),
    include_str!("scenes/metrics.json"),
];
const NAMESPACED: &str = "Pod PodGroup GangRecord EvictionRecord PodDisruptionBudget PersistentVolumeClaim \
    CSIStorageCapacity ResourceClaim ProvisioningRequest ElasticQuota Workload LocalQueue";

pub struct Scene {
    pub settings: Value,
    /// By path, the answers of the metrics API.
    pub served: Vec<(String, Value)>,
    pub entries: Vec<Value>,
}

/// Each begins with the same small cluster.
pub static SCENES: LazyLock<[Scene; 9]> = LazyLock::new(|| {
    TEXTS.map(|text| {
        let [cluster, own] = [CLUSTER, text].map(|it| it.parse::<Value>().unwrap());
        let entries = [&cluster, &own].into_iter().flat_map(|it| it["objects"].as_array().unwrap());
        Scene {
            settings: with(cluster["settings"].clone(), own["settings"].clone()),
            served: own["served"].as_object().cloned().into_iter().flatten().collect(),
            entries: entries.flat_map(copies).collect(),
        }
    })
});

fn copies(entry: &Value) -> Vec<Value> {
    let mut theirs = template(2);
    let resources = &mut theirs["spec"]["containers"][0]["resources"];
    resources["requests"] = resources["limits"].clone();
    let ours = with(theirs.clone(), json!({"spec": {"schedulerName": "muster"}}));
    let text = entry.to_string().replace("\"ours\"", &ours.to_string());
    let text = text.replace(":\"theirs\"", &format!(":{theirs}"));
    let Some(count) = entry["copies"].as_u64() else { return vec![text.parse().unwrap()] };
    let copy = |number: u64| {
        let is = format!("{}-{number}", entry["is"].as_str().unwrap());
        with(text.replace('#', &number.to_string()).parse().unwrap(), json!({"is": is}))
    };
    (0..count).map(copy).collect()
}

/// The whole object, given what the cluster has now.
pub fn expand(entry: &Value, stage: &Stage) -> Value {
    let (version, title) = entry["is"].as_str().unwrap().split_once(' ').unwrap();
    let ((kind, name), gpus) =
        (title.split_once('/').unwrap(), entry["gpus"].as_u64().unwrap_or(0) as u32);
    let is_owner = ["batch", "apps", "jobset", "leaderworkerset", "kubeflow", "trainer", "ray"]
        .iter()
        .any(|it| version.starts_with(it));
    let mut made = match (stage.find(kind, name), kind) {
        (Some(known), _) => known.clone(),
        (_, "Pod") => pod(name, gpus),
        (_, "Node") => node(name, gpus, json!({})),
        _ if is_owner || NAMESPACED.split_whitespace().any(|it| it == kind) => {
            object(version, kind, name, json!({}))
        }
        _ => cluster_object(version, kind, name, json!({})),
    };
    if let Some((kind, name)) = entry["owner"].as_str().and_then(|it| it.split_once('/')) {
        let absent = object("v1", kind, name, json!({}));
        let owner = stage.find(kind, name).unwrap_or(&absent);
        if let Some(template) = entry["from"].as_str().and_then(|it| owner.pointer(it)) {
            made["spec"] = template["spec"].clone();
            let Value::Object(_) = &template["metadata"] else { return owned(made, owner) };
            merge(&mut made["metadata"], &template["metadata"]);
        }
        made = owned(made, owner);
    }
    let meta = json!({"metadata": {"generation": 1, "creationTimestamp": stage.time(0)}});
    let short = json!({"is": null, "owner": null, "copies": null, "gpus": null, "from": null});
    with(with(meta, made), with(entry.clone(), short))
}

#[test]
fn the_scenes_are_sound_and_reach_every_reader_and_kind_of_write() {
    let mut purposes = vec![
        "bind",
        "create-holder",
        "evict",
        "eviction-record",
        "record",
        "bind-volume",
        "reserve-claim",
        "suspend",
        "admit",
        "reserve",
        "requeue",
        "provision",
        "foreign-status",
        "batch-resources",
        "read-metrics",
        "reservation-status",
        "group-status",
    ];
    let mut unread = muster_kube::Kind::ALL.to_vec();
    for scene in SCENES.iter() {
        let mut stage = Stage::new(&[], scene.settings.clone());
        stage.served.extend(scene.served.clone());
        for entry in &scene.entries {
            let object = expand(entry, &stage);
            let kind = stage.kind(&object).unwrap_or_else(|| panic!("{} is not read", entry["is"]));
            unread.retain(|it| *it != kind);
            stage.put(object, "MODIFIED");
            stage.run(2);
        }
        stage.run(30);
        let written: String =
            stage.requests.iter().map(|it| String::from_utf8_lossy(&it.body)).collect();
        let fault = ["InvalidRequest", "QueueInvalid", "QueueNotFound", "cannot be read"]
            .map(|it| written.find(it));
        assert_eq!(
            fault
                .into_iter()
                .flatten()
                .next()
                .map(|at| format!("{:.300}", &written[at.saturating_sub(200)..])),
            None
        );
        purposes.retain(|it| stage.count(it) == 0);
    }
    assert_eq!((unread, purposes), (vec![], vec![]));
}
