//! Gathering room for work that has waited long, and who may use that room meanwhile.

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::futility::Question;
use crate::commit::Engine;
use crate::evict::Rights;
use crate::model::{Amount, ClaimKind, End, Resource, Span, Time, earliest};
use crate::share::Line;
use crate::state::{
    Allocation, AllocationId, Claim, Entitlement, LineId, Stage, Tenure, Ticket, Turn, WorkloadId,
};

/// For taking over a hold, the wait of a gang that needs several nodes counts so many times that of
/// work that fits one. The latter starts whenever one node clears, which the gang cannot, and yet
/// it must not starve.
const WIDE: u64 = 4;

/// Waiting work, as one side of a comparison.
struct Side<'a> {
    line: &'a Line,
    priority: i32,
    rights: Rights,
    created: Time,
    /// It is larger than any node.
    is_wide: bool,
}

impl Side<'_> {
    /// Whether it could evict the other, if that ran.
    fn outranks(&self, other: &Self) -> bool {
        match self.line.queue == other.line.queue {
            true => self.priority > other.priority,
            false => self.rights.prevails_over(&other.rights),
        }
    }

    /// From when on it may take over the other's hold. Unlike outranking, this cannot go round in a
    /// circle: each step raises the guarantee, or else the priority, or else the width.
    fn takes_over_from(&self, other: &Self) -> Option<Time> {
        let [own, others] =
            [self, other].map(|side| side.rights.entitlement() == Entitlement::Guarantee);
        if self.outranks(other)
            && if own == others { self.line.queue == other.line.queue } else { own }
        {
            return Some(self.created);
        }
        let is_no_weaker =
            (own, self.priority) >= (others, other.priority) && !other.outranks(self);
        let lag = self.created.since(other.created);
        (self.is_wide && !other.is_wide && is_no_weaker)
            .then(|| self.created + Span(lag.0 / (WIDE - 1)))
    }
}

impl Engine {
    /// Begins, moves or gives up the gathering of room for the first workload of a line. While a
    /// limit is in its way, nodes would only stand idle for it, so it gathers just the quota.
    pub(crate) fn gather(&mut self, line: LineId, ticket: Ticket) {
        let Line { ask, cost, .. } = &self.lines[line];
        let is_quota_only = self.ledger.would_overrun_meanwhile(&ask.account, cost).is_some();
        let (id, due) = (ticket.workload, ticket.seniority.created + self.settings.hold_after);
        // A gang whose first members were replaced looks younger after a restart, and keeps its
        // hold.
        if due > self.now && self.roster[id].claim.is_none() {
            self.agenda.recheck = earliest(self.agenda.recheck, Some(due));
            return;
        }
        if self.roster[id].claim.as_ref().is_some_and(|claim| claim.is_quota_only != is_quota_only)
        {
            self.drop_claim(id);
        }
        let is_barred = self.roster[id].letdowns.as_ref().is_some_and(|it| it.is_going_round());
        if self.roster[id].claim.is_none() && (is_barred || self.is_smallest(&self.lines[line])) {
            return;
        }
        let Some(rivals) = self.rivals_to_displace(line, ticket, is_quota_only) else {
            return self.drop_claim(id);
        };
        let present =
            self.roster[id].claim.iter().flat_map(|claim| claim.holds.clone()).collect_vec();
        if !is_quota_only {
            present.iter().for_each(|&hold| self.tighten(hold));
        }
        let mut lifted = present.clone();
        let others = if is_quota_only { &self.gatherers } else { &rivals };
        lifted.extend(
            others.iter().filter(|&&other| other != id).flat_map(|&other| self.gathered_by(other)),
        );

        let before = present.iter().map(|&hold| self.ledger[hold].clone()).collect_vec();
        let is_sound = self.holds_suffice(line, &present);
        let (found, tab) = self.search_once((line, ticket), Question::Gather, lifted, |search| {
            let best = search.gather(present.is_empty());
            let kept = match (is_sound, is_quota_only) {
                (false, _) => None,
                // Quota is the same on any node.
                (true, true) => best.as_ref().map(|&(_, outlook)| outlook),
                (true, false) => search.outlook(&before),
            };
            (best.is_some() || kept.is_some()).then_some((best, kept))
        });
        let (mut best, mut kept) = found.unwrap_or_default();
        // Finding the same again is the usual outcome, so the work is charged in any case.
        self.effort.spend(tab.work, self.now);
        let places = |holds: &[Allocation]| {
            holds.iter().map(|hold| (hold.node, hold.demand.clone())).counts()
        };
        // Beginning anew with the same room would wake the line for ever. The new outlook is the
        // truer, since holds that were restored may have been lent to the wrong pods.
        if let Some((_, outlook)) = best.take_if(|(holds, _)| places(holds) == places(&before)) {
            kept = Some(outlook);
        }
        let may_move = self.roster[id]
            .claim
            .as_ref()
            .is_none_or(|claim| claim.restored_in != Some(self.churn.epoch));
        let is_better =
            |(_, outlook): &(_, _)| kept.is_none_or(|kept| may_move && kept.is_worse_than(outlook));
        if let Some((holds, outlook)) = best.filter(is_better) {
            rivals.into_iter().chain([id]).for_each(|each| self.drop_claim(each));
            let holds = holds.into_iter().map(|mut hold| {
                // Quota keeps nobody from a volume.
                if is_quota_only {
                    hold.provisions = Default::default();
                }
                self.ledger
                    .charge(Allocation { tenure: Tenure::Gathered { is_quota_only }, ..hold })
            });
            let claim = Claim {
                outlook: outlook.end,
                is_quota_only,
                ..Claim::new(ClaimKind::Gathering, holds.collect())
            };
            self.roster[id].claim = Some(Box::new(claim));
            self.gatherers.push(id);
            self.roster.touch(id);
        } else if let Some((claim, kept)) = self.roster[id].claim.as_mut().zip(kept) {
            // An end that has come is as good as any other that has.
            let coming = |end: Option<End>| end.map(|end| (end.stop > self.now).then_some(end));
            let before = std::mem::replace(&mut claim.outlook, kept.end);
            if std::mem::take(&mut claim.is_outlook_stale) || coming(before) != coming(kept.end) {
                self.roster.touch(id);
            }
        } else if self.roster[id].claim.is_some() {
            self.roster[id].letdowns.get_or_insert_default().note_false_start(self.churn.epoch);
            self.drop_claim(id);
        }
    }

    /// Moves a gathered share to cards that have room by now, if that frees a GPU. A restart would
    /// put it there too.
    fn tighten(&mut self, hold: AllocationId) {
        let Allocation { node, demand, cards, .. } = self.ledger[hold].clone();
        let is_shared = |card| {
            let others = self.ledger.ids_on(node).filter(|&it| it != hold);
            let mut others = others.map(|it| &self.ledger[it]);
            others.any(|it| it.tenure != Tenure::Leaving && it.cards.contains(card))
        };
        let shared = cards.iter().filter(|&card| is_shared(card)).count();
        if shared == cards.len() {
            return;
        }
        let mut txn = self.ledger.begin();
        txn.lift(hold);
        let room = txn[node].room(Tenure::Held).filter(|room| room.slots(&demand) > 0);
        let mut open = room.map(|room| room.tightest(&demand).open).unwrap_or_default();
        drop(txn);
        if open.len() > shared {
            open.resize_with(cards.len(), || self.ledger.new_card());
            self.ledger.amend(hold, |hold| hold.cards = open);
        }
    }

    /// A gatherer goes before the lines that might fill its gaps, so that they are judged by how
    /// things stand now.
    pub(crate) fn next_gatherer(&self) -> Option<(LineId, Ticket)> {
        let mut lines =
            self.gatherers.iter().filter_map(|&id| self.roster[id].claim.as_ref()?.line);
        lines.find_map(|line| Some((line, self.lines[line].head()?)))
    }

    /// Whether any GPU that is freed would do for it. That spares most lines the search.
    fn is_smallest(&self, line: &Line) -> bool {
        let largest = &self.ledger.totals().largest;
        let is_small = |each: Resource| line.cost.get(&each).times(8) <= largest.get(&each);
        line.ask.want.fewest_pods() == 1
            && line.ask.want.is_plain()
            && line.cost.get(&Resource::Gpu) == Amount::ONE
            && self.cards.all().next().is_none()
            && [Resource::Cpu, Resource::Memory].into_iter().all(is_small)
    }

    /// Those who gather nodes or quota that this work needs, or `None` if it must let one go on.
    fn rivals_to_displace(
        &mut self,
        line: LineId,
        ticket: Ticket,
        is_quota_only: bool,
    ) -> Option<Vec<WorkloadId>> {
        if self.roster[ticket.workload].claim.is_some() {
            return Some(Vec::new());
        }
        let (pool, mut rivals) = (self.pool(line), Vec::new());
        for id in self.gatherers.clone() {
            let Some(&Claim { line: Some(other), is_quota_only: is_other_quota_only, .. }) =
                self.roster[id].claim.as_deref()
            else {
                continue;
            };
            let shares_nodes =
                !is_quota_only && !is_other_quota_only && !self.pool(other).is_disjoint(&pool);
            let (queues, own) = (&self.ledger.queues, &self.lines[line]);
            let mut shared = queues
                .lineage(own.queue)
                .filter(|&queue| queues.lineage(self.lines[other].queue).contains(&queue));
            if !shares_nodes
                && !shared
                    .any(|queue| queues[queue].is_overbooked(&own.cost, own.ask.account.protected))
            {
                continue;
            }
            let (own, other) = (self.side(line, ticket.workload), self.side(other, id));
            let from = own.takes_over_from(&other)?;
            if from > self.now {
                self.agenda.recheck = earliest(self.agenda.recheck, Some(from));
                return None;
            }
            rivals.push(id);
        }
        Some(rivals)
    }

    fn pool(&mut self, line: LineId) -> FixedBitSet {
        let mut pool = FixedBitSet::new();
        for offer in self.lines[line].ask.want.offers() {
            pool.union_with(self.placer.suitable(&self.ledger, &offer.shape.rules));
        }
        pool
    }

    fn side(&self, line: LineId, id: WorkloadId) -> Side<'_> {
        let line = &self.lines[line];
        let rights = Rights::new(&self.ledger, line.queue, &line.cost, &[]);
        let (workload, largest) = (&self.roster[id], &self.ledger.totals().largest_cost);
        Side {
            line,
            priority: workload.standing.priority,
            rights,
            created: workload.seniority().map_or(self.now, |age| age.created),
            is_wide: line.cost.iter().any(|(each, amount)| {
                *each.plain() != Resource::Pods && amount > largest.get(&each)
            }),
        }
    }

    fn gathered_by(&self, id: WorkloadId) -> impl Iterator<Item = AllocationId> {
        self.roster[id].claim.iter().flat_map(|claim| claim.holds.iter().copied())
    }

    /// The gathered or reserved room that a line's first workload may use. `as_victim` allows it
    /// also where it would be evicted again.
    pub(crate) fn passable(
        &self,
        line: LineId,
        ticket: Ticket,
        as_victim: bool,
    ) -> Vec<AllocationId> {
        let mut holds = self.passable_reservations(line, ticket);
        for &id in self.gatherers.iter().filter(|&&id| id != ticket.workload) {
            let Some(Claim { line: Some(other), outlook, is_outlook_stale, .. }) =
                self.roster[id].claim.as_deref()
            else {
                continue;
            };
            let (own, other) = (self.side(line, ticket.workload), self.side(*other, id));
            let ends_in_time = || {
                own.line
                    .ask
                    .stay
                    .end(self.now)
                    .zip(outlook.filter(|_| !is_outlook_stale))
                    .is_some_and(|(end, start)| end.is_by(start))
            };
            let will_yield = || {
                as_victim
                    && other.line.ask.may_evict
                    && !self.roster[id].has_given_up_evicting()
                    && other.outranks(&own)
                    && self.is_evictable(own.line, ticket, Span(0))
            };
            if ticket.turn() == Turn::Repair
                || ends_in_time()
                || own.outranks(&other)
                || will_yield()
            {
                holds.extend(self.gathered_by(id));
            } else if let Some(claim) = self.roster[ticket.workload].eviction_in(line) {
                // Its own room was its own first.
                let nodes: FxHashSet<_> =
                    claim.holds.iter().map(|&hold| self.ledger[hold].node).collect();
                holds.extend(
                    self.gathered_by(id).filter(|&hold| nodes.contains(&self.ledger[hold].node)),
                );
            }
        }
        holds
    }

    /// Whether nothing would veto the eviction of waiting work, once it had run so long.
    pub(crate) fn is_evictable(&self, line: &Line, ticket: Ticket, after: Span) -> bool {
        let has_budget = |pod| {
            let pod = &self.roster.pods[pod];
            self.budgets.covering(&pod.name.namespace, &pod.labels).next().is_some()
        };
        !line.ask.account.protected
            && self.ledger.queues[line.queue].policy.min_runtime.is_none_or(|span| span <= after)
            && (self.budgets.is_empty()
                || !self.roster.members_at(ticket.workload, &[Stage::Waiting]).any(has_budget))
    }
}
