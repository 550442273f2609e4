//! Trying things out on the ledger. This is the only undo in the engine.

use std::ops::Deref;

use smallvec::SmallVec;

use super::sign::Sign;
use super::{Allocation, AllocationId, CardId, Grants, Ledger, NodeId, Tenure};
use crate::model::{Interned, Needs};

/// A list of charges and releases that is rolled back on drop unless it is committed.
pub struct Transaction<'a> {
    ledger: &'a mut Ledger,
    entries: SmallVec<[(AllocationId, Entry); 4]>,
}

#[derive(Clone, Copy)]
enum Entry {
    Charged,
    Released,
    /// Released only for as long as the transaction lasts.
    Lifted,
    /// Released, and charged with another tenure than this.
    Was(Tenure),
}

/// A point to roll back to.
#[derive(Clone, Copy)]
pub struct Savepoint(usize);

impl<'a> Transaction<'a> {
    pub(super) fn new(ledger: &'a mut Ledger) -> Self {
        Self { ledger, entries: SmallVec::new() }
    }

    pub fn charge(&mut self, allocation: Allocation) -> AllocationId {
        let id = self.ledger.enter(allocation);
        self.entries.push((id, Entry::Charged));
        id
    }

    /// The allocation stops counting at once, and keeps its id until the commit.
    pub fn release(&mut self, id: AllocationId) {
        self.set_aside(id, Entry::Released);
    }

    /// The allocation counts again when the transaction ends, in either way.
    pub fn lift(&mut self, id: AllocationId) {
        self.set_aside(id, Entry::Lifted);
    }

    fn set_aside(&mut self, id: AllocationId, entry: Entry) {
        self.ledger.count(id, Sign::Release);
        self.ledger.node_mut(self.ledger[id].node).uncounted.push(id);
        self.entries.push((id, entry));
    }

    /// Supposes another tenure. It is the old one again when the transaction ends, in either way.
    pub fn suppose(&mut self, id: AllocationId, tenure: Tenure) {
        let before = self.ledger.recount(id, tenure);
        self.entries.push((id, Entry::Was(before)));
    }

    pub fn new_card(&mut self) -> CardId {
        self.ledger.new_card()
    }

    /// Devices for a pod's claims. `is_thrifty` tries the cheapest alternatives first, not the
    /// preferred.
    pub fn allot(
        &mut self,
        needs: &Interned<Needs>,
        node: NodeId,
        tenure: Tenure,
        is_thrifty: bool,
    ) -> Option<Grants> {
        self.ledger.allot(needs, node, tenure, is_thrifty)
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.entries.len())
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        for (id, entry) in self.entries.drain(to.0..).rev() {
            undo(self.ledger, id, entry);
        }
    }

    pub fn commit(mut self) {
        self.ledger.note_change();
        for (id, entry) in self.entries.drain(..).rev() {
            match entry {
                Entry::Charged => self.ledger.arrive(id),
                Entry::Released => {
                    let node = self.ledger.depart(id).node;
                    self.ledger.node_mut(node).uncounted.pop();
                }
                Entry::Lifted | Entry::Was(_) => undo(self.ledger, id, entry),
            }
        }
    }
}

fn undo(ledger: &mut Ledger, id: AllocationId, entry: Entry) {
    match entry {
        Entry::Charged => {
            ledger.count(id, Sign::Release);
            ledger.discard(id);
        }
        Entry::Released | Entry::Lifted => {
            ledger.node_mut(ledger[id].node).uncounted.pop();
            ledger.count(id, Sign::Charge);
        }
        Entry::Was(tenure) => _ = ledger.recount(id, tenure),
    }
}

impl Deref for Transaction<'_> {
    type Target = Ledger;
    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back(Savepoint(0));
    }
}
