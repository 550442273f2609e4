//! Patches to a ResourceClaim.

use std::hash::BuildHasher;

use itertools::Itertools;
use muster_engine::model::{Name, NodeTerm, Operator, PodRef, Take, WorkloadName};
use muster_engine::{ClaimChange, NewAllotment};
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::{Request, STRATEGIC_PATCH};
use crate::{names, quantity};

/// Finalizers and `reservedFor` are merged with what is there.
pub fn request(claim: &WorkloadName, uid: &Name, version: &Name, change: &ClaimChange) -> Request {
    let mut patch = json!({"metadata": {"resourceVersion": version}});
    let (purpose, part) = match change {
        ClaimChange::Protect => {
            patch["metadata"]["finalizers"] = json!([names::CLAIM_FINALIZER]);
            ("protect-claim", "")
        }
        ClaimChange::Reserve { pods, allotment } => {
            let user = |PodRef { name, uid, .. }: &PodRef| json!({"resource": "pods", "name": name, "uid": uid});
            patch["status"]["reservedFor"] = pods.iter().map(user).collect();
            if let Some(allotment) = allotment {
                patch["status"]["allocation"] = allocation(allotment, (uid, version));
            }
            ("reserve-claim", "/status")
        }
        ClaimChange::Release { frees: true, .. } => {
            patch["status"] = json!({"reservedFor": null, "allocation": null, "devices": null});
            ("release-claim", "/status")
        }
        ClaimChange::Release { pods, .. } => {
            patch["status"]["reservedFor"] =
                pods.iter().map(|uid| json!({"$patch": "delete", "uid": uid})).collect();
            ("release-claim", "/status")
        }
    };
    let path = format!(
        "/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}{part}",
        claim.namespace, claim.name
    );
    Request::new(purpose, "PATCH", path).with(STRATEGIC_PATCH, &patch)
}

/// What the engine has carried was JSON when it was read.
fn carried(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn allocation(
    NewAllotment { allotment, body, choices, class_config }: &NewAllotment,
    occasion: (&Name, &Name),
) -> Value {
    let alternative = |&(request, alternative): &(usize, usize)| {
        &body.requests[request].alternatives[alternative]
    };
    let result = |(index, (Take { pool, device, consumed, is_admin }, choice)): (
        usize,
        (&Take, _),
    )| {
        let request = alternative(choice);
        let mut result = json!({"request": request.name, "driver": pool.driver, "pool": pool.pool, "device": device});
        if let Some(consumed) = consumed {
            result["shareID"] = share_id(occasion, index).into();
            result["consumedCapacity"] = json!(quantity::format_all(consumed));
        }
        if let Some(tolerations) = &request.stated_tolerations {
            result["tolerations"] = carried(tolerations);
        }
        if *is_admin {
            result["adminAccess"] = true.into();
        }
        result
    };
    let entry = |text: &str, source: &str| {
        let mut entry = carried(text);
        entry["source"] = source.into();
        entry
    };
    let classes = class_config.iter().unique_by(|(choice, _)| &alternative(choice).class).flat_map(
        |(first, config)| {
            let of_class = class_config
                .iter()
                .map(|(choice, _)| alternative(choice))
                .filter(|each| each.class == alternative(first).class);
            let requests: Value = of_class.map(|each| each.name.as_str()).collect();
            config.iter().map(move |text| {
                let mut entry = entry(text, "FromClass");
                entry["requests"] = requests.clone();
                entry
            })
        },
    );
    let is_used = |name: &Name| {
        choices.iter().any(|choice| {
            body.requests[choice.0].name == *name || alternative(choice).name == *name
        })
    };
    let own = body
        .config
        .iter()
        .filter(|(requests, _)| requests.is_empty() || requests.iter().any(is_used));
    let mut allocation = json!({"devices": {
        "results": allotment.takes.iter().zip(choices).enumerate().map(result).collect::<Value>(),
        "config": classes.chain(own.map(|(_, text)| entry(text, "FromClaim"))).collect::<Value>(),
    }});
    if let Some(terms) = &allotment.nodes {
        allocation["nodeSelector"] =
            json!({"nodeSelectorTerms": terms.iter().map(term).collect::<Value>()});
    }
    allocation
}

/// A UUID that follows from the claim and its version, so that a repeat of the write is the same write.
fn share_id(occasion: (&Name, &Name), index: usize) -> String {
    let [high, low] = [0u8, 1].map(|half| FxBuildHasher.hash_one((half, index, occasion, half)));
    format!(
        "{:08x}-{:04x}-8{:03x}-8{:03x}-{:012x}",
        high >> 32,
        high >> 16 & 0xffff,
        high & 0xfff,
        low >> 52,
        low & 0xffff_ffff_ffff
    )
}

fn term(NodeTerm { labels, name }: &NodeTerm) -> Value {
    let expression = |key: &str, operator: &Operator| {
        let (operator, values) = match operator {
            Operator::In(values) => ("In", json!(values)),
            Operator::NotIn(values) => ("NotIn", json!(values)),
            Operator::Exists => ("Exists", json!([])),
            Operator::DoesNotExist => ("DoesNotExist", json!([])),
            Operator::Above(bound) => ("Gt", json!([bound.to_string()])),
            Operator::Below(bound) => ("Lt", json!([bound.to_string()])),
        };
        json!({"key": key, "operator": operator, "values": values})
    };
    json!({
        "matchExpressions": labels.iter().map(|each| expression(&each.key, &each.operator)).collect::<Value>(),
        "matchFields": name.iter().map(|operator| expression("metadata.name", operator)).collect::<Value>(),
    })
}
