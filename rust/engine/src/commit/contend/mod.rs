//! Looking for room among the running work, for a line that has found none free.
//!
//! A plan that is found becomes a claim ([`claims`]), with [`berths`] for the pods that it moves,
//! and leads to [`evictions`]. Work that finds none may wait for room to clear ([`gathering`]).
//! Searches that fail are rationed ([`effort`]) and shared ([`futility`]), and [`churn`] is what
//! ends loops.

pub mod berths;
pub mod churn;
pub mod claims;
pub mod effort;
pub mod evictions;
pub mod futility;
pub mod gathering;

use itertools::Itertools;

use self::futility::{Futility, Question};
use crate::commit::Engine;
use crate::evict::{Field, Proposal, Running, Search, Seeker, Tab};
use crate::model::{Blocker, ClaimKind, Restraint, Time, earliest};
use crate::share::{Line, Verdict};
use crate::state::{AllocationId, Claim, LineId, Stage, Ticket, Turn};

/// What waking a line for nothing counts for.
const WAKING: u64 = 30;
/// How many elastic pods a workload claims for before other work has its turn.
const ELASTIC_BATCH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Planning {
    First,
    /// In place of a claim that no longer fits.
    Anew,
    /// To add to a claim for elastic pods.
    More,
}

impl Engine {
    /// Changes with anything that could change what a search finds.
    pub(crate) fn affairs(&self) -> u64 {
        self.ledger.version() + self.agenda.stirs
    }

    /// Wakes the lines that have not searched since things changed, if that can be afforded.
    pub(crate) fn reconsider(&mut self) {
        if self.effort.is_in_round || self.effort.next_round(self.now) != Some(self.now) {
            return;
        }
        let due = self.lines.sleeping().filter(|(_, _, verdict)| self.is_outdated(verdict));
        let due = due.map(|(id, ..)| id).collect_vec();
        self.effort.is_in_round |= !due.is_empty() || self.is_drain_due();
        self.effort.spend(WAKING * due.len() as u64, self.now);
        due.into_iter().for_each(|id| self.lines.wake(&self.ledger, id));
    }

    fn is_outdated(&self, verdict: &Verdict) -> bool {
        verdict.searched.is_some_and(|then| then != self.affairs())
    }

    /// Ends the step's searching, and sets when it is to go on.
    pub(crate) fn adjourn(&mut self) {
        (self.field, self.futility) = (None, Futility::default());
        let field_cost = std::mem::take(&mut self.effort.field_cost);
        self.effort.spend(field_cost, self.now);
        self.effort.is_in_round &= self.lines.any_awake();
        let verdicts = || self.lines.sleeping().map(|(.., verdict)| verdict);
        if !self.is_draining() && verdicts().all(|verdict| verdict.searched.is_none()) {
            self.agenda.recheck = None;
        }
        self.agenda.reconsider = earliest(self.agenda.recheck, self.next_search());
    }

    /// When the searches that are due can be afforded.
    pub(crate) fn next_search(&self) -> Option<Time> {
        let is_due =
            self.is_drain_due() || self.lines.sleeping().any(|(.., it)| self.is_outdated(it));
        self.effort.next_round(self.now).filter(|_| is_due)
    }

    /// Makes a claim if one can be made. Returns the state of affairs in which the line searched,
    /// which is an old one if it could not afford to, or `None` if it has no need to.
    pub(crate) fn contend(
        &mut self,
        id: LineId,
        ticket: Ticket,
        verdict: &mut Verdict,
    ) -> Option<u64> {
        let letdowns = self.roster[ticket.workload].letdowns.iter_mut();
        letdowns.for_each(|letdowns| letdowns.follow_epoch(self.churn.epoch));
        // Only a start gathers room. A gang that began to bind before a restart may have such a
        // claim left over.
        let is_gathering = |claim: &Claim| claim.kind == ClaimKind::Gathering;
        if ticket.turn() != Turn::Start
            && self.roster[ticket.workload].claim_in(id).is_some_and(is_gathering)
        {
            self.drop_claim(ticket.workload);
        }
        let workload = &self.roster[ticket.workload];
        let kind = workload.claim_in(id).map(|claim| claim.kind);
        if self.lines[id].prospect.is_hopeless
            || matches!(verdict.blocker, Blocker::Order(_) | Blocker::Load)
        {
            kind.inspect(|_| self.drop_claim(ticket.workload));
            return None;
        }
        let is_elsewhere = kind.is_none() && workload.claim.is_some();
        let claiming = self.claiming_line(id, ticket);
        if is_elsewhere && !workload.claim_in(claiming).is_some_and(is_gathering) {
            // It has its chance when the claim that the workload has made in another line is over.
            // Only gathering on one grade does not keep it from evicting on another.
            return Some(self.affairs());
        }
        let holds = workload.holds_for(id, ticket).collect_vec();
        let has_room = kind != Some(ClaimKind::Gathering)
            && self.holds_suffice(id, &holds)
            && !(kind.is_some() && self.note_if_deadlocked(id, ticket.workload));
        if has_room && !(kind.is_some() && self.has_unclaimed_pods(id, ticket)) {
            return None;
        } else if !has_room && kind == Some(ClaimKind::Evicting) {
            // It plans anew at once, before others can take what its victims have left.
            let letdowns = self.roster[ticket.workload].letdowns.get_or_insert_default();
            letdowns.note_lost_claim(self.churn.epoch);
            self.drop_claim(ticket.workload);
        } else if !self.effort.allows_search(self.now)
            || (kind.is_none() && self.defers_to_another_grade(id, ticket))
        {
            let claim = self.roster[ticket.workload].claim.iter_mut().filter(|_| !is_elsewhere);
            claim.for_each(|claim| claim.is_outlook_stale = true);
            return Some(0);
        }

        let first = match kind {
            _ if has_room => Planning::More,
            Some(ClaimKind::Evicting) => Planning::Anew,
            _ => Planning::First,
        };
        let mut claims = 0;
        while claims < ELASTIC_BATCH
            && (claims == 0 || self.has_unclaimed_pods(id, ticket))
            && let Some(proposal) =
                self.propose(id, ticket, if claims > 0 { Planning::More } else { first }, verdict)
        {
            if !has_room && claims == 0 {
                self.drop_claim(ticket.workload);
                if ticket.turn() == Turn::Repair {
                    self.drop_holds(ticket.workload);
                }
            }
            self.claim(id, ticket.workload, proposal);
            (self.effort.field_cost, claims) = (0, claims + 1);
        }
        if claims == 0
            && ticket.turn() == Turn::Start
            && !is_elsewhere
            && self.effort.allows_gathering()
        {
            self.gather(id, ticket);
        }
        Some(self.affairs())
    }

    /// For a line of elastic pods, which are claimed for one by one.
    fn has_unclaimed_pods(&self, id: LineId, ticket: Ticket) -> bool {
        let (workload, line) = (&self.roster[ticket.workload], &self.lines[id]);
        let held = workload.claim.as_ref().map_or(0, |claim| claim.holds.len());
        line.ask.is_elastic
            && workload.cohorts[line.ask.want.offers()[0].cohort].count(&[Stage::Waiting]) as usize
                > held
    }

    fn propose(
        &mut self,
        id: LineId,
        ticket: Ticket,
        plan: Planning,
        verdict: &mut Verdict,
    ) -> Option<Proposal> {
        if !self.lines[id].ask.may_evict {
            verdict.restraint = Some(Restraint::Policy);
            return None;
        }
        if let Some(letdowns) = &self.roster[ticket.workload].letdowns {
            if letdowns.are_too_many() {
                verdict.restraint = Some(Restraint::Letdowns);
                return None;
            } else if letdowns.is_going_round() {
                return None;
            } else if let Some(&(_, until)) =
                letdowns.refusal.as_ref().filter(|(_, until)| *until > self.now)
            {
                self.agenda.recheck = earliest(self.agenda.recheck, Some(until));
                return None;
            }
        }
        let mut lifted = self.passable(id, ticket, false);
        lifted.extend(
            self.roster[ticket.workload]
                .holds_for(self.claiming_line(id, ticket), ticket)
                .filter(|_| plan != Planning::More),
        );
        let may_move = self.settings.consolidate
            && ticket.turn() != Turn::Grow
            && (self.effort.allows_gathering() || self.roster[ticket.workload].claim.is_none());
        let (proposal, tab) = self.search_once((id, ticket), Question::Claim, lifted, |search| {
            search.seeker.was_claimant = plan == Planning::Anew;
            search.evict().or_else(|| {
                // The reason that is given is about evicting, not moving.
                let evicting = search.tab;
                let proposal = may_move.then(|| search.consolidate()).flatten();
                search.tab = Tab { work: search.tab.work, ..evicting };
                proposal
            })
        });
        (verdict.reach, verdict.restraint) = (tab.reach, tab.restraint);
        self.effort.spend(if proposal.is_none() { tab.work } else { 0 }, self.now);
        proposal
    }

    /// Puts a question to the field, as if the `lifted` holds were not there. Returns the answer,
    /// and what it took.
    pub(crate) fn search<T>(
        &mut self,
        id: LineId,
        ticket: Ticket,
        lifted: &[AllocationId],
        question: impl FnOnce(&mut Search<'_, '_>) -> T,
    ) -> (T, Tab) {
        let mut field = self.take_field();
        // What a node's load would be without the victims is not known.
        let reserved = self.reserved_for(id, ticket).holds;
        let has_reservation = self.own_reservations(id, ticket).next().is_some();
        let lifted = lifted.iter().copied().chain(reserved).chain(self.loads.heat()).collect_vec();
        let Self { ledger, lines, placer, roster, catalog, .. } = self;
        let Line { ask, cost, queue, .. } = &lines[id];
        let one = ask.is_elastic.then(|| {
            let mut want = ask.want.clone();
            want.set_elastic_count(1);
            (ledger.least_cost(&want), want)
        });
        let (cost, want) = one.as_ref().map_or((cost, &ask.want), |(cost, want)| (cost, want));
        let seeker = Seeker {
            line: id,
            workload: ticket.workload,
            queue: *queue,
            account: &ask.account,
            priority: ticket.priority.0,
            may_evict: ask.may_evict && !roster[ticket.workload].has_given_up_evicting(),
            has_reservation,
            was_claimant: false,
            want,
            cost,
            avoid: &roster[ticket.workload].avoid,
            holder: &self.holder_demand,
            now: self.now,
            settings: &self.settings,
            roster,
            catalog,
        };
        let mut txn = ledger.begin();
        lifted.iter().for_each(|&hold| txn.lift(hold));
        let mut search = Search {
            field: &mut field,
            txn: &mut txn,
            placer,
            seeker,
            tab: Tab { work: lifted.len() as u64, ..Tab::default() },
        };
        let answer = (question(&mut search), search.tab);
        drop(txn);
        self.keep_field(field);
        answer
    }

    pub(crate) fn take_field(&mut self) -> Field {
        if let Some(field) = self.field.take() {
            return field;
        }
        // Lines that have not had their turn yet bear on the shares too.
        self.lines.ids().collect_vec().into_iter().for_each(|id| _ = self.update_prospect(id));
        let gangs = self.roster.placed().filter(|&id| self.roster[id].gang.is_some());
        let tallies = gangs
            .collect_vec()
            .into_iter()
            .map(|id| (id, self.tally(id, &self.charter(id))))
            .collect();
        let Self { now, settings, ledger, roster, catalog, budgets, churn, .. } = &*self;
        let running = Running {
            now: *now,
            settings,
            ledger,
            roster,
            catalog,
            budgets,
            tallies: &tallies,
            reserved: self.reservations.users(),
            epoch: churn.epoch,
        };
        let field = running.into_field(self.fair_shares());
        self.effort.field_cost += (self.ledger.allocations().len()
            + self.ledger.span()
            + 10 * self.ledger.queues.ids().len()) as u64;
        field
    }

    pub(crate) fn keep_field(&mut self, field: Field) {
        self.agenda.recheck = earliest(self.agenda.recheck, field.recheck);
        self.field = Some(field);
    }
}
