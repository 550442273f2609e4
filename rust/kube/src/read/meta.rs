//! What all objects have.

use std::collections::BTreeMap;

use muster_engine::model::{Labels, Name, Time, WorkloadName};
use serde::Deserialize;

use super::keys::Annotations;
use crate::clock::parse_time;

/// An object's namespace and name; for a pod, its namespace and UID.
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
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    uid: Name,
    controller: bool,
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

    pub fn take_labels(&mut self) -> Labels {
        std::mem::take(&mut self.labels).into_iter().collect()
    }

    pub fn controller(&self) -> Option<&Name> {
        self.owner_references.iter().find(|owner| owner.controller).map(|owner| &owner.uid)
    }
}
