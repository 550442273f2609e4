//! Telling of a field that is not honoured, once for each object; for pods, once for all of a namespace that say
//! the same within a while.

use std::hash::BuildHasher;

use muster_engine::model::{Span, Time};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Regarding, Reporter};
use crate::dialect::Note;
use crate::scheduler::{Level, Log};

const PODS_APART: Span = Span::seconds(60);
const MOST_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Ignored {
    /// By a digest of what was told to whom.
    told: FxHashMap<u64, Time>,
}

impl Ignored {
    pub fn tell(
        &mut self,
        about: Regarding,
        note: &Note,
        reporter: &mut Reporter,
        log: &mut Log,
        now: Time,
    ) {
        let whom = if about.is_pod() { &about.object.namespace } else { &about.object.uid };
        let digest = FxBuildHasher.hash_one((whom, note));
        if self.told.get(&digest).is_some_and(|&when| !about.is_pod() || now < when + PODS_APART) {
            return;
        } else if self.told.len() >= MOST_REMEMBERED {
            self.told.clear();
        }
        self.told.insert(digest, now);
        let fields = [
            ("kind", about.kind.to_string()),
            ("namespace", about.object.namespace.to_string()),
            ("name", about.object.name.to_string()),
            ("field", note.field.clone()),
            ("why", note.message.clone()),
        ];
        log.push(Level::Warning, "field not honoured", fields);
        let message = format!("{} is not honoured: {}", note.field, note.message);
        reporter.event(about, true, "FieldIgnored", message, now);
    }
}
