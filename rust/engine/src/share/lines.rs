//! Waiting work, in lines.
//!
//! Workloads that ask the same of the same queue stand in one line. If the first cannot be placed,
//! neither can the others, so the whole line sleeps until something happens that could help it.
//! The cost of a step therefore follows the number of different asks, not the number of pods.

use std::collections::BTreeSet;
use std::ops::Index;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::bid::Bid;
use crate::model::{Blocker, Reason, Resources, Want};
use crate::state::{Account, Cursor, Ledger, LineId, QueueId, Ticket, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ask {
    pub account: Account,
    pub want: Want,
    /// Set if the workload's holds or history make its chances its own.
    pub only_for: Option<WorkloadId>,
}

/// How a line's last attempt failed.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub blocker: Blocker,
    pub reason: Reason,
    /// The state of the nodes' specs that `reason` was worked out for.
    pub as_of: Cursor,
}

pub struct Line {
    pub ask: Ask,
    /// The least that a placement costs the queue.
    pub cost: Resources,
    pub tickets: BTreeSet<Ticket>,
    pub verdict: Option<Verdict>,
    queue: QueueId,
    awake: bool,
}

/// What is known of a queue's bid.
#[derive(Clone, Copy)]
enum Known {
    Outdated,
    Bid(Option<Bid>),
}

#[derive(Default)]
pub struct Lines {
    lines: SlotMap<LineId, Line>,
    by_ask: FxHashMap<Ask, LineId>,
    /// For each queue, the first ticket of each of its lines that is awake.
    heads: Vec<BTreeSet<(Ticket, LineId)>>,
    /// By queue.
    bids: Vec<Known>,
    awake: usize,
}

impl Index<LineId> for Lines {
    type Output = Line;
    fn index(&self, id: LineId) -> &Line {
        &self.lines[id]
    }
}

impl Lines {
    /// Empties every line, for a new tree of so many queues.
    pub fn reset(&mut self, queues: usize) {
        *self = Self {
            heads: vec![BTreeSet::new(); queues],
            bids: vec![Known::Outdated; queues],
            ..Self::default()
        };
    }

    pub fn get(&self, id: LineId) -> Option<&Line> {
        self.lines.get(id)
    }

    pub fn join(&mut self, ledger: &Ledger, queue: QueueId, ask: Ask, ticket: Ticket) -> LineId {
        let id = self.by_ask.get(&ask).copied().unwrap_or_else(|| {
            let id = self.lines.insert(Line {
                cost: ask.want.least_cost(ledger.totals().largest_card),
                ask: ask.clone(),
                tickets: BTreeSet::new(),
                verdict: None,
                queue,
                awake: true,
            });
            self.by_ask.insert(ask, id);
            id
        });
        self.change(ledger, id, |line| _ = line.tickets.insert(ticket));
        id
    }

    /// The line stays, with its verdict, until [`Lines::tidy`]: the workload may join it again.
    pub fn leave(&mut self, ledger: &Ledger, id: LineId, ticket: Ticket) {
        self.change(ledger, id, |line| _ = line.tickets.remove(&ticket));
    }

    pub fn tidy(&mut self, id: LineId) {
        if self.lines.get(id).is_some_and(|line| line.tickets.is_empty()) {
            self.by_ask.remove(&self.lines[id].ask);
            self.lines.remove(id);
        }
    }

    pub fn sleep(&mut self, ledger: &Ledger, id: LineId, verdict: Verdict) {
        self.change(ledger, id, |line| {
            line.awake = false;
            line.verdict = Some(verdict);
        });
    }

    pub fn wake(&mut self, ledger: &Ledger, id: LineId) {
        self.change(ledger, id, |line| line.awake = true);
    }

    /// For when the nodes' specs changed, and with them perhaps the size of the largest card.
    pub fn reprice(&mut self, ledger: &Ledger) {
        for line in self.lines.values_mut() {
            line.cost = line.ask.want.least_cost(ledger.totals().largest_card);
        }
    }

    pub fn sleeping(&self) -> impl Iterator<Item = (LineId, &Line, &Verdict)> {
        let asleep = self.lines.iter().filter(|(_, line)| !line.awake);
        asleep.filter_map(|(id, line)| Some((id, line, line.verdict.as_ref()?)))
    }

    pub fn any_awake(&self) -> bool {
        self.awake > 0
    }

    /// For when usage changed other than by placing the head of a line.
    pub fn forget_bids(&mut self) {
        self.bids.fill(Known::Outdated);
    }

    /// The line whose turn it is, and its first ticket.
    pub fn next(&mut self, ledger: &Ledger) -> Option<(LineId, Ticket)> {
        let line = self.best_of(ledger, ledger.queues.roots())?.line;
        Some((line, *self.lines[line].tickets.first()?))
    }

    fn best_of(&mut self, ledger: &Ledger, siblings: &[QueueId]) -> Option<Bid> {
        siblings.iter().filter_map(|&id| self.bid(ledger, id)).min_by(Bid::compare)
    }

    fn bid(&mut self, ledger: &Ledger, id: QueueId) -> Option<Bid> {
        if let Known::Bid(known) = self.bids[id.0] {
            return known;
        }
        let below = match self.heads[id.0].first() {
            Some(&(ticket, line)) => Some(Bid::opening(ticket, line)),
            None => self.best_of(ledger, &ledger.queues[id].children),
        };
        let bid = below.map(|bid| bid.raised_by(ledger, id, &self.lines[bid.line].cost));
        self.bids[id.0] = Known::Bid(bid);
        bid
    }

    fn change(&mut self, ledger: &Ledger, id: LineId, change: impl FnOnce(&mut Line)) {
        let head = |line: &Line| line.tickets.first().copied().filter(|_| line.awake);
        let line = &mut self.lines[id];
        let before = head(line);
        change(line);
        let after = head(line);
        if before == after {
            return;
        }
        let heads = &mut self.heads[line.queue.0];
        if let Some(ticket) = before {
            heads.remove(&(ticket, id));
            self.awake -= 1;
        }
        if let Some(ticket) = after {
            heads.insert((ticket, id));
            self.awake += 1;
        }
        ledger.queues.lineage(line.queue).for_each(|queue| self.bids[queue.0] = Known::Outdated);
    }
}
