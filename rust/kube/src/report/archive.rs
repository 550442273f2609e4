//! Removing old EvictionRecords. That is done only when there is a newer one, so that a quiet cluster
//! sees no writes.

use std::collections::BTreeSet;

use muster_engine::model::{Span, Time, WorkloadName};
use rustc_hash::FxHashMap;

use crate::names::API_VERSION;
use crate::write::Request;

const MOST_RECORDS: usize = 10_000;

#[derive(Default)]
pub struct Archive {
    pub keep_for: Span,
    by_age: BTreeSet<(Time, WorkloadName)>,
    made: FxHashMap<WorkloadName, Time>,
}

impl Archive {
    pub fn saw(&mut self, name: &WorkloadName, made: Option<Time>) {
        if let Some(before) = self.made.remove(name) {
            self.by_age.remove(&(before, name.clone()));
        }
        self.made.extend(made.map(|made| (name.clone(), made)));
        self.by_age.extend(made.map(|made| (made, name.clone())));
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
