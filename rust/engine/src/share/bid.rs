//! How sibling queues compete for the next placement.

use std::cmp::{Ordering, Reverse};

use super::surplus::{Holding, Split};
use crate::model::Resources;
use crate::state::{Ledger, LineId, QueueId, Seniority, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Repair,
    Guaranteed,
    Surplus,
}

/// A queue's claim for the best work in or below it. The lowest bid wins.
#[derive(Clone, Copy, Debug)]
pub struct Bid {
    tier: Tier,
    priority: Reverse<i32>,
    /// In the guaranteed tier, how full the guarantee is. Otherwise the dominant share of the
    /// surplus and of its past, over the weight.
    share: f64,
    /// Tells apart queues of weight zero.
    unweighted: f64,
    seniority: Seniority,
    pub line: LineId,
}

impl Bid {
    /// The work at the head of a line, before any queue has bid for it.
    pub fn opening(ticket: Ticket, line: LineId) -> Self {
        let tier = if ticket.repair.0 { Tier::Repair } else { Tier::Surplus };
        Self {
            tier,
            priority: Reverse(0),
            share: 0.0,
            unweighted: 0.0,
            seniority: ticket.seniority,
            line,
        }
    }

    /// The bid that a queue makes among its siblings for the work that won below it.
    pub fn raised_by(self, ledger: &Ledger, id: QueueId, cost: &Resources) -> Self {
        let queue = &ledger.queues[id];
        let usage = queue.later();
        let tier = match (self.tier, queue.guarantees(cost, &usage.all)) {
            (Tier::Repair, _) => return self,
            // A guarantee that names nothing of this work leaves the matter to the queue below.
            (below, None) => below,
            (_, Some(true)) => Tier::Guaranteed,
            (_, Some(false)) => Tier::Surplus,
        };
        let priority = Reverse(queue.spec.priority);
        if tier == Tier::Guaranteed {
            let share = Split::new(usage, &queue.owed, cost.flavor()).fill;
            return Self { tier, priority, share, unweighted: 0.0, ..self };
        }
        // The past is kept for the cluster as a whole, so turns are taken on that.
        let holding = Holding::on(ledger, id, cost.flavor().filter(|_| !ledger.history.is_on()));
        Self { tier, priority, share: holding.score(), unweighted: holding.unweighted(), ..self }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        (self.tier, self.priority)
            .cmp(&(other.tier, other.priority))
            .then(self.share.total_cmp(&other.share))
            .then(self.unweighted.total_cmp(&other.unweighted))
            .then(self.seniority.cmp(&other.seniority))
    }
}
