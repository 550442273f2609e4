//! Other pools' queues, kept only to tell work that names one why it is not found.

use std::collections::BTreeMap;

use muster_engine::model::{Name, QueueFlaw, Reason};

use super::Pool;
use crate::names::{self, quoted};
use crate::read::{Key, Kind};

/// By the queue's name, and then by the kind and namespace of its object.
#[derive(Default)]
pub struct Elsewhere(BTreeMap<Name, BTreeMap<(Kind, Name), Pool>>);

impl Elsewhere {
    /// `pool` is `None` for a queue that has gone, or is this pool's. Returns whether that is news.
    pub fn observe(&mut self, kind: Kind, key: &Key, pool: Option<Pool>) -> bool {
        let (all, origin) =
            (self.0.entry(key.name.clone()).or_default(), (kind, key.namespace.clone()));
        let is_news = all.remove(&origin) != pool;
        all.extend(pool.map(|pool| (origin, pool)));
        if all.is_empty() {
            self.0.remove(&key.name);
        }
        is_news
    }

    pub fn pool_of(&self, queue: &Name) -> Option<&Pool> {
        self.0.get(queue)?.values().next()
    }

    /// The message for a reason whose real cause is that a queue is another pool's.
    pub fn explain(&self, reason: &Reason) -> Option<String> {
        match reason {
            Reason::QueueNotFound { queue, .. } => {
                let pool = self.pool_of(queue)?;
                Some(format!(
                    "queue {} belongs to {pool}, and this work to another. Use a queue of its own pool, or submit it with schedulerName {} or {}.",
                    quoted(queue),
                    pool.scheduler(),
                    pool.name().map_or(format!("no label {}", names::POOL), |name| {
                        format!("the label {}={name}", names::POOL)
                    })
                ))
            }
            Reason::QueueInvalid { queue, flaw: QueueFlaw::Orphaned { parent, .. } } => {
                Some(format!(
                    "queue {queue}: parent {} belongs to {}. Give both the same label {}.",
                    quoted(parent),
                    self.pool_of(parent)?,
                    names::POOL
                ))
            }
            _ => None,
        }
    }
}
