//! Telling changes that come from outside from those that Muster's own evictions bring about. An
//! *epoch* is the time between two of the former.

use rustc_hash::FxHashMap;

use crate::model::{Demand, Interned, Name};
use crate::state::Traits;

/// Victims that are never replaced would otherwise be awaited for ever.
const MOST_KINDS: usize = 4096;

type Kind = (Interned<Demand>, Option<Name>, i32);

#[derive(Default)]
pub struct Churn {
    pub epoch: u64,
    awaited: FxHashMap<Kind, u32>,
}

fn kind(traits: &Traits) -> Kind {
    (traits.shape.demand.clone(), traits.terms.queue.clone(), traits.terms.priority)
}

impl Churn {
    pub fn note_change(&mut self) {
        self.epoch += 1;
    }

    pub fn expect_replacement(&mut self, victim: &Traits) {
        if self.awaited.len() >= MOST_KINDS {
            self.awaited.clear();
        }
        *self.awaited.entry(kind(victim)).or_default() += 1;
    }

    /// A new pod that is like a victim is taken for its replacement.
    pub fn note_arrival(&mut self, pod: &Traits) {
        let kind = kind(pod);
        match self.awaited.get_mut(&kind) {
            None => self.note_change(),
            Some(1) => _ = self.awaited.remove(&kind),
            Some(awaited) => *awaited -= 1,
        }
    }
}
