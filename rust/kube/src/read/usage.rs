//! The stored form of the history of use. It is read and written here, so that the two cannot part.

use muster_engine::model::{Checkpoint, Name, Party, Use};
use serde::{Deserialize, Serialize};

use super::meta::{Key, Meta};
use super::{Audience, Object, unless_empty};
use crate::clock::{format_time, parse_time};

#[derive(Deserialize)]
pub struct UsageRecord {
    metadata: Meta,
    #[serde(default)]
    spec: StoredUsage,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct StoredUsage {
    time: String,
    entries: Vec<Entry>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Entry {
    queue: Name,
    /// Empty for the queue itself.
    member: Name,
    past: f64,
    share: f64,
}

impl StoredUsage {
    pub fn new(checkpoint: &Checkpoint) -> Self {
        let entry = |(Party { queue, tenant }, &Use { past, share }): (&Party, &Use)| Entry {
            queue: queue.clone(),
            member: tenant.clone().unwrap_or_default(),
            past,
            share,
        };
        Self {
            time: format_time(checkpoint.time),
            entries: checkpoint.entries.iter().map(entry).collect(),
        }
    }
}

impl Object for UsageRecord {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let entry = |Entry { queue, member, past, share }| {
            (
                Party { queue, tenant: unless_empty(member) },
                Use { past: past.max(0.0), share: share.max(0.0) },
            )
        };
        let is_ours = self.metadata.name == to.grouping.pool.history();
        if let Some(time) = parse_time(&self.spec.time).filter(|_| is_ours) {
            to.engine.observe_history(Checkpoint {
                time,
                entries: self.spec.entries.into_iter().map(entry).collect(),
            });
        }
    }

    fn forget(_: &Key, _: bool, _: &mut Audience<'_>) {}
}
