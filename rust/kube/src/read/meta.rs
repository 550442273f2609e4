//! What all objects have.

use std::collections::BTreeMap;

use muster_engine::model::{Labels, Name, Owner, PodRef, Time, WorkloadName};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::keys::Annotations;
use crate::clock::parse_time;
use crate::report::Regarding;

/// An object's namespace and name; for a pod or its owner, its namespace and UID.
pub type Key = WorkloadName;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    creation_timestamp: Option<Name>,
    pub deletion_timestamp: Option<Name>,
    pub labels: BTreeMap<Name, Name>,
    pub annotations: Annotations,
    owner_references: Vec<OwnerReference>,
    pub finalizers: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: Name,
    kind: Name,
    name: Name,
    uid: Name,
    controller: bool,
}

/// The kinds that make a pod again when one is deleted.
const REPLACING: [(&str, &str); 4] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
    ("batch/v1", "Job"),
];

impl OwnerReference {
    fn read(&self) -> Owner {
        let Self { api_version, kind, name, uid, .. } = self;
        Owner {
            // No real owner has a longer UID, and no record could be named after it.
            replaces_pods: REPLACING.contains(&(api_version, kind)) && uid.len() <= 100,
            uid: uid.clone(),
            api_version: api_version.clone(),
            kind: kind.clone(),
            name: name.clone(),
        }
    }
}

impl Meta {
    /// A copy with only what tells the object and its version.
    pub fn identity(&self) -> Self {
        Self {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            resource_version: self.resource_version.clone(),
            ..Self::default()
        }
    }

    pub fn created(&self) -> Time {
        self.creation_timestamp.as_deref().and_then(parse_time).unwrap_or_default()
    }

    /// A label that is empty counts as absent.
    pub fn label(&self, key: &str) -> Option<&Name> {
        self.labels.get(key).filter(|value| !value.is_empty())
    }

    /// For a key that some controllers write as a label and others as an annotation.
    pub fn label_or_annotation(&self, key: &str) -> Option<&str> {
        self.label(key).map(Name::as_str).or_else(|| self.annotations.get(key))
    }

    pub fn take_labels(&mut self) -> Labels {
        std::mem::take(&mut self.labels).into_iter().collect()
    }

    pub fn controller(&self) -> Option<Owner> {
        self.owner_references.iter().find(|owner| owner.controller).map(OwnerReference::read)
    }

    /// Not every operator calls itself the controller of what it makes.
    pub fn maker(&self) -> Option<Owner> {
        self.controller().or_else(|| self.first_owner())
    }

    pub fn first_owner(&self) -> Option<Owner> {
        self.owner_references.first().map(OwnerReference::read)
    }

    pub fn regarding(&self, api_version: &str, kind: &str) -> Regarding {
        let Self { uid, namespace, name, .. } = self.identity();
        Regarding {
            api_version: api_version.into(),
            kind: kind.into(),
            object: PodRef { uid, namespace, name },
        }
    }

    pub fn key_by_uid(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.uid.clone() }
    }
}

/// A field that takes a bare number as well as a string. The schema cannot give it a type, so it
/// may hold anything.
#[derive(Deserialize)]
pub struct Scalar(Box<RawValue>);

impl Scalar {
    pub fn text(&self) -> String {
        serde_json::from_str(self.0.get()).unwrap_or_else(|_| self.0.get().to_owned())
    }
}
