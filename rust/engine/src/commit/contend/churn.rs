//! Telling changes that come from outside from those that Muster's own evictions bring about. An
//! *epoch* is the time between two of the former.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::model::{Demand, Interned, Name};
use crate::state::{Member, Traits};

/// A pod whose forerunners were evicted so often in one epoch may be in a loop.
const SUSPICIOUS: u32 = 2;

/// Victims that are never replaced would otherwise be awaited for ever.
const MOST_KINDS: usize = 4096;

type Kind = (Interned<Demand>, Option<Name>, i32);

#[derive(Default)]
pub struct Churn {
    pub epoch: u64,
    awaited: FxHashMap<Kind, Awaited>,
}

#[derive(Default)]
struct Awaited {
    pods: u32,
    /// The most that one of them has been through, as in [`Member::evictions`].
    evictions: (u64, u32),
}

fn kind(traits: &Traits) -> Kind {
    (traits.shape.demand.clone(), traits.terms.queue.clone(), traits.terms.priority)
}

impl Churn {
    pub fn note_change(&mut self) {
        self.epoch += 1;
    }

    pub fn is_looping(&self, pod: &Member) -> bool {
        pod.evictions >= (self.epoch, SUSPICIOUS)
    }

    pub fn expect_replacement(&mut self, victim: &Member) {
        self.expect(victim, 1);
    }

    /// For a pod that hands its room to another, which is no eviction.
    pub fn expect_successor(&mut self, pod: &Member) {
        self.expect(pod, 0);
    }

    fn expect(&mut self, victim: &Member, evictions: u32) {
        if self.awaited.len() >= MOST_KINDS {
            self.awaited.clear();
        }
        let (epoch, before) = victim.evictions.max((self.epoch, 0));
        let awaited = self.awaited.entry(kind(&victim.traits)).or_default();
        awaited.pods += 1;
        awaited.evictions = awaited.evictions.max((epoch, before + evictions));
    }

    /// A new pod that is like a victim is taken for its replacement. Returns its
    /// [`Member::evictions`].
    pub fn note_arrival(&mut self, pod: &Traits) -> (u64, u32) {
        let Entry::Occupied(mut awaited) = self.awaited.entry(kind(pod)) else {
            self.note_change();
            return (self.epoch, 0);
        };
        awaited.get_mut().pods -= 1;
        if awaited.get().pods == 0 { awaited.remove().evictions } else { awaited.get().evictions }
    }
}
