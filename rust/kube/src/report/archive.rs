//! The EvictionRecords. An old one is removed only when there is a newer one, so that a quiet cluster
//! sees no writes.

use std::collections::BTreeSet;

use muster_engine::model::{Name, Span, Time, WorkloadName};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::names::API_VERSION;
use crate::write::Request;

const MOST_RECORDS: usize = 10_000;

pub struct PastEviction {
    pub time: Time,
    pub cause: Name,
    pub message: Name,
    pub claimant: Option<PastClaimant>,
    pub victims: Vec<PastVictim>,
}

/// One of another namespace has only its queue.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PastClaimant {
    namespace: Option<Name>,
    name: Option<Name>,
    queue: Name,
}

/// `gang` and `owner` are empty if it had none.
pub struct PastVictim {
    pub name: Name,
    pub queue: Name,
    pub gang: Name,
    pub owner: Name,
}

#[derive(Default)]
pub struct Archive {
    pub keep_for: Span,
    by_age: BTreeSet<(Time, WorkloadName)>,
    records: FxHashMap<WorkloadName, PastEviction>,
}

impl Archive {
    pub fn saw(&mut self, name: &WorkloadName, record: Option<PastEviction>) {
        if let Some(before) = self.records.remove(name) {
            self.by_age.remove(&(before.time, name.clone()));
        }
        self.by_age.extend(record.as_ref().map(|it| (it.time, name.clone())));
        self.records.extend(record.map(|it| (name.clone(), it)));
    }

    /// Each with its namespace.
    pub fn newest_first(&self) -> impl Iterator<Item = (&Name, &PastEviction)> {
        self.by_age.iter().rev().map(|(_, name)| (&name.namespace, &self.records[name]))
    }

    pub fn has_surplus(&self) -> bool {
        let ends = self.by_age.first().zip(self.by_age.last());
        self.by_age.len() > MOST_RECORDS
            || ends.is_some_and(|((oldest, _), (newest, _))| *oldest + self.keep_for < *newest)
    }

    /// One that could not be removed is tried again when it is next listed.
    pub fn next(&mut self) -> Option<Request> {
        let (_, name) = self.by_age.first().filter(|_| self.has_surplus())?.clone();
        self.saw(&name, None);
        let path = format!(
            "/apis/{API_VERSION}/namespaces/{}/evictionrecords/{}",
            name.namespace, name.name
        );
        Some(Request::new("eviction-record", "DELETE", path))
    }
}
