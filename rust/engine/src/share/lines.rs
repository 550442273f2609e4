//! Waiting work, in lines.
//!
//! Workloads that ask the same of the same queue stand in one line. If the first cannot be placed,
//! neither can the others, so the whole line sleeps until something happens that could help it.
//! The cost of a step therefore follows the number of different asks, not the number of pods.

use std::collections::BTreeSet;
use std::ops::Index;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::Holding;
use super::bid::Bid;
use crate::model::{Blocker, Grade, Name, Reason, Resources, Restraint, Stay, Want};
use crate::state::{Account, Cursor, Ledger, LineId, QueueId, Ticket, Turn, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ask {
    pub account: Account,
    pub want: Want,
    /// The grade to which the want's rules keep it.
    pub grade: Option<Grade>,
    /// The pods are each beyond a minimum, and so do not depend on each other.
    pub is_elastic: bool,
    pub may_evict: bool,
    pub stay: Stay,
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

    /// It may use room that is being gathered for other work.
    pub passes: bool,
    /// The state of affairs in which it last looked for room among the running work, if it has need
    /// to.
    pub searched: Option<u64>,
    /// How many of its pods that search found room for.
    pub reach: u32,
    pub restraint: Option<Restraint>,
}

/// Whether a line's work could start if nothing else ran.
#[derive(Clone, Debug, Default)]
pub struct Prospect {
    /// The state of the nodes' specs that this was worked out for.
    pub as_of: Cursor,
    /// Why not, as far as the nodes go.
    pub impossibility: Option<Reason>,
    /// For that reason, or because it would pass a ceiling all by itself, or needs a pod that is
    /// not there.
    pub is_hopeless: bool,
}

pub struct Line {
    pub ask: Ask,
    /// The least that a placement costs the queue.
    pub cost: Resources,
    pub tickets: BTreeSet<Ticket>,
    pub verdict: Option<Verdict>,
    pub prospect: Prospect,
    pub queue: QueueId,
    awake: bool,
}

impl Line {
    /// Its first ticket, if it is awake.
    pub fn head(&self) -> Option<Ticket> {
        self.tickets.first().copied().filter(|_| self.awake)
    }
    /// Its first ticket, if it is asleep and a strict queue must let nothing pass it.
    fn blocking(&self) -> Option<Ticket> {
        let verdict =
            self.verdict.as_ref().filter(|_| !self.awake && !self.prospect.is_hopeless)?;
        let blocks = |ticket: &Ticket| {
            ticket.turn() == Turn::Start && !matches!(verdict.blocker, Blocker::Order(_))
        };
        self.tickets.first().copied().filter(blocks)
    }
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
    /// For each strict queue, the tickets that nothing may pass.
    blocking: Vec<BTreeSet<Ticket>>,
    /// One of those has gone since this was last reset.
    pub unblocked: bool,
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
            blocking: vec![BTreeSet::new(); queues],
            bids: vec![Known::Outdated; queues],
            ..Self::default()
        };
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn get(&self, id: LineId) -> Option<&Line> {
        self.lines.get(id)
    }

    pub fn join(&mut self, ledger: &Ledger, queue: QueueId, ask: Ask, ticket: Ticket) -> LineId {
        let id = self.by_ask.get(&ask).copied().unwrap_or_else(|| {
            let id = self.lines.insert(Line {
                cost: ledger.least_cost(&ask.want),
                ask: ask.clone(),
                tickets: BTreeSet::new(),
                verdict: None,
                prospect: Prospect::default(),
                queue,
                awake: true,
            });
            self.by_ask.insert(ask, id);
            id
        });
        self.change(ledger, id, |line| {
            // It may be able to evict what the others cannot.
            line.awake |=
                line.tickets.first().is_some_and(|first| ticket.priority < first.priority);
            line.tickets.insert(ticket);
        });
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

    pub fn set_prospect(&mut self, ledger: &Ledger, id: LineId, prospect: Prospect) {
        self.change(ledger, id, |line| line.prospect = prospect);
    }

    pub fn ids(&self) -> impl Iterator<Item = LineId> {
        self.lines.keys()
    }

    pub fn wake(&mut self, ledger: &Ledger, id: LineId) {
        self.change(ledger, id, |line| line.awake = true);
    }

    /// For when the nodes' specs changed, and with them perhaps what things cost.
    pub fn reprice(&mut self, ledger: &Ledger) {
        for line in self.lines.values_mut() {
            line.cost = ledger.least_cost(&line.ask.want);
        }
    }

    /// The same for one line, which tries again.
    pub fn renew(&mut self, ledger: &Ledger, id: LineId) {
        self.change(ledger, id, |line| {
            (line.cost, line.awake) = (ledger.least_cost(&line.ask.want), true)
        });
    }

    pub fn sleeping(&self) -> impl Iterator<Item = (LineId, &Line, &Verdict)> {
        let asleep = self.lines.iter().filter(|(_, line)| !line.awake);
        asleep.filter_map(|(id, line)| Some((id, line, line.verdict.as_ref()?)))
    }

    /// The earlier work that is blocked, if a line's queue is strict.
    pub fn ahead_of(&self, line: &Line) -> Option<WorkloadId> {
        let own = line.tickets.first().filter(|ticket| ticket.turn() != Turn::Repair)?;
        self.blocking[line.queue.0]
            .iter()
            .find(|other| other.workload != own.workload)
            .filter(|&other| other < own)
            .map(|other| other.workload)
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
        let below = match self.head_of(ledger, id) {
            Some((ticket, line)) => Some(Bid::opening(ticket, line)),
            None => self.best_of(ledger, &ledger.queues[id].children),
        };
        let bid = below.map(|bid| bid.raised_by(ledger, id, &self.lines[bid.line].cost));
        self.bids[id.0] = Known::Bid(bid);
        bid
    }

    /// A leaf's first ticket. Among those of equal rank, tenants that have less go first.
    fn head_of(&self, ledger: &Ledger, id: QueueId) -> Option<(Ticket, LineId)> {
        let (heads, tenant) =
            (&self.heads[id.0], |line: LineId| self[line].ask.account.tenant.as_ref());
        let &(first, line) = heads.first()?;
        if tenant(line).is_none() || ledger.queues[id].policy.strict == Some(true) {
            return Some((first, line));
        }
        let equals = heads.iter().take_while(|(ticket, _)| ticket.rank() == first.rank());
        let firsts = equals.unique_by(|&&(_, line)| tenant(line));
        let scored = firsts.map(|&head| (Holding::of(ledger, id, tenant(head.1)).score(), head));
        scored.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, head)| head)
    }

    /// The order in which [`Lines::head_of`] would give a leaf's work, if each were placed in its
    /// turn. Work that could never start has none.
    pub fn line_up<'a>(&'a self, ledger: &Ledger, id: QueueId) -> Vec<WorkloadId> {
        let lines = self.lines.values().filter(|it| it.queue == id && !it.prospect.is_hopeless);
        let tickets = lines.flat_map(|line| line.tickets.iter().map(move |&it| (it, line)));
        let tickets = tickets.sorted_by_key(|it| it.0).unique_by(|it| it.0.workload).collect_vec();
        let is_strict = ledger.queues[id].policy.strict == Some(true);
        let mut given: FxHashMap<&Name, Resources> = FxHashMap::default();
        let mut order = Vec::new();
        for equals in tickets.chunk_by(|one, other| one.0.rank() == other.0.rank()) {
            // A tenant's score only grows, so taking the lowest each time is sorting by the score
            // at each turn.
            let mut score = |line: &'a Line| {
                let Some(tenant) = line.ask.account.tenant.as_ref().filter(|_| !is_strict) else {
                    return 0.0;
                };
                let more = given.entry(tenant).or_default();
                let score = Holding::of_tenant(ledger, id, tenant, more).score();
                *more += &line.cost;
                score
            };
            let scored = equals.iter().map(|&(ticket, line)| (score(line), ticket.workload));
            order.extend(scored.sorted_by(|one, other| one.0.total_cmp(&other.0)).map(|it| it.1));
        }
        order
    }

    fn change(&mut self, ledger: &Ledger, id: LineId, change: impl FnOnce(&mut Line)) {
        let line = &mut self.lines[id];
        let (before, blocked) = (line.head(), line.blocking());
        change(line);
        let (after, blocks) = (line.head(), line.blocking());
        if blocked != blocks && ledger.queues[line.queue].policy.strict == Some(true) {
            let blocking = &mut self.blocking[line.queue.0];
            self.unblocked |= blocked.is_some_and(|ticket| blocking.remove(&ticket));
            blocking.extend(blocks);
        }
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
