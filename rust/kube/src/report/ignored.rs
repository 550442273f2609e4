//! Telling of a field that is not honoured, once for each object or workload.

use std::hash::BuildHasher;

use muster_engine::model::{Name, Time};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Regarding, Reporter};
use crate::dialect::Note;
use crate::scheduler::{Level, Log};

const REASON: &str = "FieldIgnored";
const MOST_REMEMBERED: usize = 100_000;

pub struct Telling {
    about: Regarding,
    /// What stands for all the objects that say the same.
    whom: Name,
    note: Note,
}

impl Regarding {
    pub fn tellings(&self, whom: &Name, notes: &[Note]) -> Vec<Telling> {
        let telling =
            |note: &Note| Telling { about: self.clone(), whom: whom.clone(), note: note.clone() };
        notes.iter().map(telling).collect()
    }
}

#[derive(Default)]
pub struct Ignored {
    /// Digests of what was told to whom.
    told: FxHashSet<u64>,
}

impl Ignored {
    pub fn tell(&mut self, telling: Telling, reporter: &mut Reporter, log: &mut Log, now: Time) {
        let Telling { about, whom, note } = telling;
        if self.told.len() >= MOST_REMEMBERED {
            self.told.clear();
        }
        if !self.told.insert(FxBuildHasher.hash_one((&about.object.namespace, whom, &note))) {
            return;
        }
        let fields = [
            ("kind", about.kind.to_string()),
            ("namespace", about.object.namespace.to_string()),
            ("name", about.object.name.to_string()),
            ("field", note.field.clone()),
            ("why", note.message.clone()),
        ];
        log.push(Level::Warning, "field not honoured", fields);
        let message = format!("{} is not honoured: {}", note.field, note.message);
        match about.is_pod() {
            true => reporter.rationed_event(about, REASON, message, now),
            false => reporter.event(about, true, REASON, message, now),
        }
    }
}
