//! Trying things out on the ledger. This is the only undo in the engine.

use std::ops::Deref;

use smallvec::SmallVec;

use super::sign::Sign;
use super::{Allocation, AllocationId, CardId, Ledger};

/// A list of charges and releases that is rolled back on drop unless it is committed.
pub struct Transaction<'a> {
    ledger: &'a mut Ledger,
    entries: SmallVec<[(AllocationId, Sign); 4]>,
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
        self.entries.push((id, Sign::Charge));
        id
    }

    /// The allocation stops counting at once, and keeps its id until the commit.
    pub fn release(&mut self, id: AllocationId) {
        self.ledger.count(id, Sign::Release);
        self.entries.push((id, Sign::Release));
    }

    pub fn new_card(&mut self) -> CardId {
        self.ledger.new_card()
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.entries.len())
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        for (id, sign) in self.entries.drain(to.0..).rev() {
            match sign {
                Sign::Charge => {
                    self.ledger.count(id, Sign::Release);
                    self.ledger.discard(id);
                }
                Sign::Release => self.ledger.count(id, Sign::Charge),
            }
        }
    }

    pub fn commit(mut self) {
        self.ledger.note_change();
        for (id, sign) in self.entries.drain(..) {
            if sign == Sign::Release {
                let released = self.ledger.discard(id);
                self.ledger.ease(released.node);
            }
        }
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
