//! Asking an autoscaler for all the nodes of a job at once, and reading its answer.

use muster_engine::model::Name;
use serde_json::{Value, json};
use smol_str::format_smolstr;

use super::booking::{Grant, Verdict};
use crate::names::one_line;
use crate::report::Regarding;
use crate::write::{Request, apply};

/// On a pod, these tell the autoscaler that its nodes have been asked for.
pub const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub const CLASS: &str = "autoscaling.x-k8s.io/provisioning-class-name";
const API_VERSION: &str = "autoscaling.x-k8s.io/v1";
/// A request's name is this and the id of its grant.
const PREFIX: &str = "muster-";
const PURPOSE: &str = "provision";

#[derive(Clone, PartialEq)]
pub struct Answer {
    /// For work that has not been admitted yet.
    pub verdict: Verdict,
    /// Why the nodes are being taken away again, if they are.
    pub revocation: Option<String>,
}

impl Answer {
    pub fn read(status: &Value) -> Self {
        let told = |kind: &str, what: &str| {
            let mut conditions = status["conditions"].as_array()?.iter();
            let found = conditions.find(|it| it["type"] == kind && it["status"] == "True")?;
            let why = one_line(found["message"].as_str().unwrap_or_default().trim(), 500);
            Some(match why.trim_end_matches('.') {
                "" => format!("its ProvisioningRequest {what}"),
                why => format!("its ProvisioningRequest {what}: {why}"),
            })
        };
        let revocation = told("CapacityRevoked", "was revoked");
        let failure = told("Failed", "failed").or_else(|| told("BookingExpired", "expired"));
        let verdict = revocation.clone().map(Verdict::Rejected).or(failure.map(Verdict::Retry));
        let otherwise = told("Provisioned", "").map_or(Verdict::Pending, |_| Verdict::Ready);
        Self { verdict: verdict.unwrap_or(otherwise), revocation }
    }
}

pub fn grant_of(request: &str) -> Option<Name> {
    request.strip_prefix(PREFIX).map(Name::from)
}

/// A request counts only in the namespace of its job.
pub fn key(namespace: &str, grant: &str) -> Name {
    format_smolstr!("{namespace}/{grant}")
}

pub fn annotations(grant: &Grant) -> impl Iterator<Item = (&'static str, String)> {
    let both =
        |class: &Name| [(CONSUMES, format!("{PREFIX}{}", grant.id)), (CLASS, class.to_string())];
    grant.provisioning.iter().flat_map(move |it| both(&it.class_name))
}

/// Those of a job's next admission replace them.
fn template_name(owner: &Regarding, index: usize) -> String {
    format!("{PREFIX}{}-{index}", owner.object.uid)
}

fn metadata(name: &str, Regarding { api_version, kind, object }: &Regarding) -> Value {
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": object.name, "uid": object.uid});
    json!({"name": name, "ownerReferences": [owner]})
}

fn path(owner: &Regarding, grant: &str) -> String {
    format!(
        "/apis/{API_VERSION}/namespaces/{}/provisioningrequests/{PREFIX}{grant}",
        owner.object.namespace
    )
}

pub fn supply(owner: &Regarding, index: usize, template: &Value) -> Request {
    let (name, mut spec) = (template_name(owner, index), template["spec"].clone());
    // The claims that these name are not in a trimmed template.
    for field in ["containers", "initContainers"] {
        let containers = spec.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten();
        let resources = containers.filter_map(|it| it.get_mut("resources")?.as_object_mut());
        resources.for_each(|it| _ = it.remove("claims"));
    }
    let template = json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": spec});
    let object = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata(&name, owner), "template": template});
    apply(
        PURPOSE,
        &format!("/api/v1/namespaces/{}/podtemplates/{name}", owner.object.namespace),
        &object,
    )
}

/// `counts` has the number of pods for each template that was supplied.
pub fn order(owner: &Regarding, grant: &Grant, counts: impl Iterator<Item = u32>) -> Request {
    let set = |(index, count)| json!({"podTemplateRef": {"name": template_name(owner, index)}, "count": count});
    let spec = grant.provisioning.as_ref().map(|it| {
        let sets: Value = counts.enumerate().map(set).collect();
        json!({"provisioningClassName": it.class_name, "parameters": it.parameters, "podSets": sets})
    });
    let metadata = metadata(&format!("{PREFIX}{}", grant.id), owner);
    let object = json!({"apiVersion": API_VERSION, "kind": "ProvisioningRequest", "metadata": metadata, "spec": spec});
    apply(PURPOSE, &path(owner, &grant.id), &object)
}

pub fn cancel(owner: &Regarding, grant: &str) -> Request {
    Request::new(PURPOSE, "DELETE", path(owner, grant))
}
