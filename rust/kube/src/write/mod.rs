//! The engine's writes as API requests, and their answers as outcomes.

mod chronicle;
mod device_claim;
mod holder;
mod outcome;
mod share;

use std::collections::BTreeMap;

use muster_engine::Write;
use muster_engine::model::{Eviction, Owner, PodRef, RecordKey, Span, Time};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::outcome::{message_of, outcome, plain_outcome};
use crate::clock::{format_second, format_time};
use crate::names;
use crate::pool::Pool;
use crate::read::{StoredRecord, StoredUsage, record_name};
use crate::report::{Sight, eviction_message};
use crate::settings::{Holders, Shares};

pub const JSON: &str = "application/json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// What it is for, as a metric label.
    pub purpose: &'static str,
    pub method: &'static str,
    pub path: String,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn new(purpose: &'static str, method: &'static str, path: String) -> Self {
        Self { purpose, method, path, content_type: JSON, body: Vec::new() }
    }

    pub(crate) fn with(self, content_type: &'static str, body: &impl Serialize) -> Self {
        Self {
            content_type,
            body: serde_json::to_vec(body).expect("every key is a string"),
            ..self
        }
    }
}

/// The one request that is made for every pod, so it is not built as a tree of values.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Binding<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: BindingMeta<'a>,
    target: Target<'a>,
}

#[derive(Serialize)]
struct BindingMeta<'a> {
    name: &'a str,
    uid: &'a str,
    /// The API server copies these to the pod in the same write.
    annotations: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Target<'a> {
    kind: &'a str,
    name: &'a str,
}

/// The API server has checked every name that goes into a path.
pub fn pod_path(pod: &PodRef, rest: &str) -> String {
    format!("/api/v1/namespaces/{}/pods/{}{rest}", pod.namespace, pod.name)
}

pub fn request(
    write: &Write,
    (namespace, pool): (&str, &Pool),
    holders: &Holders,
    shares: &Shares,
    now: Time,
) -> Request {
    match write {
        Write::Bind { pod, node, queue, protected, devices, share, gang_start, dry_run } => {
            let share = share.filter(|_| !devices.is_empty());
            let share =
                share.map(|(portion, card)| share::annotations(devices, portion, card, shares));
            let start = gang_start.map(|start| (names::GANG_START, format_time(start)));
            let binding = Binding {
                api_version: "v1",
                kind: "Binding",
                metadata: BindingMeta {
                    name: &pod.name,
                    uid: &pod.uid,
                    annotations: share
                        .into_iter()
                        .flatten()
                        .chain(start)
                        .chain(protected.then(|| (names::PROTECTED, "true".to_owned())))
                        .chain([(names::CHARGED_TO, queue.to_string())])
                        .collect(),
                },
                target: Target { kind: "Node", name: node },
            };
            let (purpose, rest) = if *dry_run {
                ("dry-run-bind", "/binding?dryRun=All")
            } else {
                ("bind", "/binding")
            };
            Request::new(purpose, "POST", pod_path(pod, rest)).with(JSON, &binding)
        }
        Write::Verify { pod } => Request::new("verify-bind", "GET", pod_path(pod, "")),
        Write::Chronicle { pods, why } => {
            let path = format!(
                "/apis/{}/namespaces/{}/evictionrecords",
                names::API_VERSION,
                pods[0].pod.namespace
            );
            Request::new("eviction-record", "POST", path)
                .with(JSON, &chronicle::record(pods, why, pool, now))
        }
        Write::MarkDisrupted { pod, why } => disruption(pod, why, now),
        Write::Delete { pod, grace } => deletion(pod, *grace),
        Write::ReserveVolume { volume, version, claim, uid, was_free } => {
            let reference = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace, "name": claim.name, "uid": uid});
            let mut metadata = json!({"resourceVersion": version});
            // With this the volume is freed if the claim gets another, which a user's own reservation must not be.
            if *was_free {
                metadata["annotations"] = json!({names::BOUND_BY_CONTROLLER: "yes"});
            }
            Request::new("bind-volume", "PATCH", format!("/api/v1/persistentvolumes/{volume}"))
                .with(MERGE_PATCH, &json!({"metadata": metadata, "spec": {"claimRef": reference}}))
        }
        Write::SelectNode { claim, version, node } => {
            let path = format!(
                "/api/v1/namespaces/{}/persistentvolumeclaims/{}",
                claim.namespace, claim.name
            );
            let metadata =
                json!({"resourceVersion": version, "annotations": {names::SELECTED_NODE: node}});
            Request::new("bind-volume", "PATCH", path)
                .with(MERGE_PATCH, &json!({"metadata": metadata}))
        }
        Write::DeviceClaim { claim, uid, version, change } => {
            device_claim::request(claim, uid, version, change)
        }
        Write::CreateHolder { name, node } => {
            Request::new("create-holder", "POST", format!("/api/v1/namespaces/{namespace}/pods"))
                .with(JSON, &holder::pod(name, node, holders))
        }
        Write::DeleteHolder { name } => Request::new(
            "delete-holder",
            "DELETE",
            format!("/api/v1/namespaces/{namespace}/pods/{name}"),
        ),
        Write::Record { key: RecordKey { namespace, subject }, record } => {
            let name = record_name(subject, pool);
            let path =
                format!("/apis/{}/namespaces/{namespace}/gangrecords/{name}", names::API_VERSION);
            let Some(record) = record else { return Request::new("record", "DELETE", path) };
            let mut metadata = pool.metadata(&name);
            if let Some(Owner { api_version, kind, name, uid, .. }) = &record.owner {
                metadata["ownerReferences"] =
                    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]);
            }
            store("record", &path, "GangRecord", metadata, StoredRecord::new(subject, record))
        }
        Write::Checkpoint(checkpoint) => {
            let name = pool.history();
            let path = format!("/apis/{}/usagerecords/{name}", names::API_VERSION);
            store(
                "usage-record",
                &path,
                "UsageRecord",
                pool.metadata(&name),
                StoredUsage::new(checkpoint),
            )
        }
    }
}

fn disruption(pod: &PodRef, why: &Eviction, now: Time) -> Request {
    let (message, time) = (eviction_message(why, Sight::of(&pod.namespace)), format_second(now));
    let condition = |kind: &str, reason: &str| json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": time});
    let is_preempted = matches!(why, Eviction::Displaced { .. });
    let reason = if is_preempted { "PreemptionByScheduler" } else { "TerminationByScheduler" };
    let mut conditions = vec![condition("DisruptionTarget", reason)];
    if let Eviction::TimeLimit { .. } = why {
        conditions.push(condition(names::TIME_LIMIT_EXCEEDED, "TimeLimitExceeded"));
    }
    // A UID cannot be changed, so naming it keeps the patch off a namesake.
    let patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": conditions}});
    Request::new("mark-disrupted", "PATCH", pod_path(pod, "/status")).with(STRATEGIC_PATCH, &patch)
}

/// `grace` is given if the pod is to have less than its own.
pub fn deletion(pod: &PodRef, grace: Option<Span>) -> Request {
    let mut options =
        json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}});
    if let Some(grace) = grace {
        // Zero would remove the object while the containers still ran.
        options["gracePeriodSeconds"] = grace.0.div_ceil(1000).max(1).into();
    }
    Request::new("evict", "DELETE", pod_path(pod, "")).with(JSON, &options)
}

/// For one of Muster's own kinds.
fn store(
    purpose: &'static str,
    path: &str,
    kind: &str,
    metadata: Value,
    spec: impl Serialize,
) -> Request {
    let object =
        json!({"apiVersion": names::API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
    apply(purpose, path, &object)
}

/// Makes or replaces an object.
pub fn apply(purpose: &'static str, path: &str, object: &Value) -> Request {
    Request::new(purpose, "PATCH", format!("{path}?fieldManager=muster&force=true"))
        .with(APPLY, object)
}
