//! What waiting work is entitled to, level by level up its queue's tree.

use smallvec::SmallVec;

use crate::model::{Amount, Resource, Resources};
use crate::state::{Entitlement, Ledger, QueueId};

/// Shares are rounded to the nearest thousandth, which must not put work beyond them.
pub(super) fn share_bound(share: &Resources, resource: &Resource) -> Amount {
    share.get(resource) + Amount::from_nanos(Amount::MILLI.nanos() / 2)
}

#[derive(Clone, Copy)]
pub(super) struct Rung {
    pub queue: QueueId,
    /// A guarantee here or below counts against work outside this queue.
    pub is_guaranteed: bool,
    pub is_within_share: bool,
}

pub struct Rights {
    /// From the leaf up.
    pub(super) rungs: SmallVec<[Rung; 4]>,
}

/// Two queues' paths up to the lowest queue that holds both.
pub(super) struct Sides {
    /// The top of the claimant's.
    pub own: Rung,
    /// The other's, from the bottom.
    pub other: SmallVec<[QueueId; 4]>,
}

impl Rights {
    /// `shares` is by queue, and may be empty if only guarantees are of interest.
    pub fn new(ledger: &Ledger, leaf: QueueId, cost: &Resources, shares: &[Resources]) -> Self {
        let (queues, mut is_guaranteed) = (&ledger.queues, false);
        let rung = |id: QueueId| {
            let used = &queues[id].later().all;
            is_guaranteed = match queues[id].guarantees(cost, used) {
                Some(true) => true,
                // Promising its children more than it has must not give a queue more.
                Some(false) => is_guaranteed && queues.overpromise(id).is_none(),
                None => is_guaranteed,
            };
            let is_within_share = shares.get(id.0).is_some_and(|share| {
                cost.contested()
                    .all(|(each, amount)| used.get(&each) + amount <= share_bound(share, &each))
            });
            Rung { queue: id, is_guaranteed, is_within_share }
        };
        Self { rungs: queues.lineage(leaf).map(rung).collect() }
    }

    pub fn entitlement(&self) -> Entitlement {
        if self.rungs.iter().any(|rung| rung.is_guaranteed) {
            Entitlement::Guarantee
        } else if self.rungs.iter().any(|rung| rung.is_within_share) {
            Entitlement::FairShare
        } else {
            Entitlement::Surplus
        }
    }

    /// Whether this work has a guarantee to set against `other`, and `other` has none to set
    /// against it.
    pub fn prevails_over(&self, other: &Self) -> bool {
        let is_guaranteed = |one: &Self, other: &Self| {
            let mut own = one.rungs.iter().take_while(|rung| other.depth_of(rung.queue).is_none());
            own.by_ref().last().is_some_and(|rung| rung.is_guaranteed)
        };
        is_guaranteed(self, other) && !is_guaranteed(other, self)
    }

    /// `None` for the claimant's own queue.
    pub(super) fn sides(&self, ledger: &Ledger, other: QueueId) -> Option<Sides> {
        let lineage = || ledger.queues.lineage(other);
        let shared = lineage().find_map(|id| self.depth_of(id)).unwrap_or(self.rungs.len());
        let other = lineage().take_while(|&id| self.depth_of(id).is_none()).collect();
        Some(Sides { own: self.rungs[shared.checked_sub(1)?], other })
    }

    fn depth_of(&self, queue: QueueId) -> Option<usize> {
        self.rungs.iter().position(|rung| rung.queue == queue)
    }
}
