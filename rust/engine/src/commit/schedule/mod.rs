//! Giving lines their turn, until each is empty or asleep.
//!
//! A line that fails sleeps until [`waking`] finds a change that could help it, and may keep
//! [`holds`] meanwhile. Work that others will bind takes the same way ([`entry`]). Past use bears
//! on whose turn it is ([`history`]).

pub mod entry;
pub mod history;
pub mod holds;
pub mod waking;

use itertools::Itertools;

use crate::commit::{Engine, Notice};
use crate::model::{Blocker, Resources};
use crate::place::{Attempt, cause, faulty_claim, impossibility, missing_partner, sort_for_ranks};
use crate::share::{Prospect, Verdict};
use crate::state::{AllocationId, Cohort, LineId, Tenure, Ticket, Turn};

/// About how many pods one step may place, so that the first binds are on their way soon and the
/// caller is never held up for long.
const STEP_BUDGET: usize = 2048;
/// What a failed attempt counts for: it may look at every node, or search.
const FAILURE: usize = 16;
/// How many running pods a search can look at in the time that placing one takes.
const SEARCHED_A_POD: usize = 32;
/// How many sleeping lines each attempt pays for looking at. Thousands of claimants, each in a line
/// of its own, would otherwise all be looked at after each one's turn.
const LINES_AN_ATTEMPT: usize = 64;

impl Engine {
    /// Returns whether everything that can be placed has been.
    pub(crate) fn schedule(&mut self) -> bool {
        let mut budget = STEP_BUDGET;
        self.reconsider();
        loop {
            self.follow_nodes();
            self.wake_lines();
            if !self.lines.any_awake() {
                return true;
            }
            self.lines.forget_bids();
            let mut looked_at = 0;
            while let Some((line, ticket)) =
                self.next_gatherer().or_else(|| self.lines.next(&self.ledger))
            {
                if budget == 0 {
                    return false;
                }
                let (line, ticket) = self.best_of_equals(line, ticket);
                budget = budget.saturating_sub(self.attempt(line, ticket));
                self.review_stale();
                self.fill(ticket.workload);
                self.follow_nodes();
                // A workload with many asks files them all again after each placement.
                budget = budget.saturating_sub(
                    self.roster.workloads.get(ticket.workload).map_or(0, |each| each.tickets.len()),
                );
                looked_at += LINES_AN_ATTEMPT;
                let has_eased = self.agenda.eased != self.ledger.eased.end();
                if self.lines.unblocked || (has_eased && looked_at >= self.lines.len()) {
                    // Holds moved, and lines that rank higher must have the first chance at the
                    // room.
                    break;
                }
            }
        }
    }

    /// Places the first workload of a line or puts the line to sleep, and returns the work done.
    fn attempt(&mut self, id: LineId, ticket: Ticket) -> usize {
        self.yield_to_reservations(id, ticket);
        let mut passes = false;
        let outcome = if self.must_wait_its_turn(id, ticket) {
            Err(Blocker::Order(self.lines[id].ask.account.queue.clone()))
        } else {
            self.place(id, ticket, &[]).or_else(|blocker| {
                let mut passable = self.passable(id, ticket, true);
                if ticket.turn() == Turn::Repair {
                    passable.extend(self.loads.heat());
                }
                passes = !passable.is_empty();
                match if passes { self.place(id, ticket, &passable) } else { Err(blocker) } {
                    Err(Blocker::Room) => Err(self.obstacle(id, ticket, &passable)),
                    outcome => outcome,
                }
            })
        };
        let mut verdict = match outcome {
            Ok(pods) => return pods,
            Err(blocker) => self.verdict(id, blocker, passes),
        };
        if ticket.turn() == Turn::Repair {
            self.hold_for_repair(id, ticket);
        }
        let effort = self.effort.total;
        verdict.searched = self.contend(id, ticket, &mut verdict);
        let searching = (self.effort.total - effort) as usize / SEARCHED_A_POD;
        let work =
            searching + if verdict.blocker == Blocker::Budget { STEP_BUDGET } else { FAILURE };
        // A workload that has made a claim leaves for a line of its own, and the next has its
        // chance.
        let (line, workload) = (&self.lines[id], &self.roster[ticket.workload]);
        if line.ask.only_for.is_none()
            && workload.claim.is_some()
            && self.roster.is_stale(ticket.workload)
        {
            return work;
        }
        if line.verdict.as_ref().is_none_or(|last| last.reason != verdict.reason) {
            self.notices.extend(line.tickets.iter().map(|ticket| Notice::Changed(ticket.workload)));
        }
        self.lines.sleep(&self.ledger, id, verdict);
        self.reconsider_shared_claims(id);
        work
    }

    /// Work that could never start is let through to find that out, since it is the truer reason.
    fn must_wait_its_turn(&mut self, id: LineId, ticket: Ticket) -> bool {
        self.lines.ahead_of(&self.lines[id]).is_some()
            && self.roster[ticket.workload].eviction_in(id).is_none()
            && !self.update_prospect(id).is_hopeless
    }

    pub(crate) fn update_prospect(&mut self, id: LineId) -> &Prospect {
        let (line, as_of) = (&self.lines[id], self.ledger.reshaped.end());
        let (want, is_current) = (&line.ask.want, line.prospect.as_of == as_of);
        if !is_current || !want.is_plain() {
            let impossibility = match is_current {
                true => line.prospect.impossibility.clone(),
                false => impossibility(&mut self.placer, &self.ledger, want, &self.holder_demand),
            };
            let overrun = self.ledger.would_overrun_meanwhile(&line.ask.account, &line.cost);
            let is_hopeless = impossibility.is_some()
                || overrun.is_some_and(|overrun| overrun.is_hopeless())
                || missing_partner(&self.ledger, want).is_some()
                || faulty_claim(&mut self.placer, &self.ledger, want).is_some();
            self.lines.set_prospect(
                &self.ledger,
                id,
                Prospect { as_of, impossibility, is_hopeless },
            );
        }
        &self.lines[id].prospect
    }

    /// Places a workload as if its own holds and the `lifted` ones were not there. Returns how many
    /// pods.
    pub(crate) fn place(
        &mut self,
        id: LineId,
        ticket: Ticket,
        lifted: &[AllocationId],
    ) -> Result<usize, Blocker> {
        let claiming = self.claiming_line(id, ticket);
        let (doomed, privilege) =
            (self.doomed_for(ticket.workload, claiming), self.privilege(id, ticket));
        let Self { ledger, lines, placer, roster, holder_demand: holder, .. } = self;
        let (line, workload) = (&lines[id], &mut roster.workloads[ticket.workload]);
        let (account, avoid) = (Some(&line.ask.account), &workload.avoid[..]);
        let mut txn = ledger.begin();
        let held: Vec<_> =
            workload.holds_for(claiming, ticket).map(|hold| txn[hold].node).collect();
        workload.holds_for(claiming, ticket).for_each(|hold| txn.release(hold));
        lifted.iter().chain(&privilege.holds).unique().for_each(|&hold| txn.lift(hold));
        // Where it has cleared room it starts there. Its record names only that room, so a crash
        // would lose any other, and this to whoever was bound in it meanwhile.
        let is_cleared = doomed.is_empty() && workload.eviction_in(id).is_some();
        let cleared = held.iter().copied().filter(|_| is_cleared).unique().collect_vec();
        // Its victims are spared if it is placed before they are evicted.
        doomed.into_iter().for_each(|seat| txn.suppose(seat, Tenure::Staying));
        // A claimant has its quota already, whatever has been gathered since.
        let (mut cost, nothing) = (&line.cost, Resources::default());
        if workload.eviction_in(id).is_some() {
            txn.would_overrun_meanwhile(&line.ask.account, cost)
                .map(Blocker::Quota)
                .map_or(Ok(()), Err)?;
            cost = &nothing;
        }
        let (want, tenure) = (&line.ask.want, Tenure::Staying);
        let mut choices = [&privilege.nodes, &cleared].into_iter().filter(|it| !it.is_empty());
        let first = choices.find_map(|nodes| {
            Attempt { placer, txn: &mut txn, account, tenure, avoid, holder }
                .place_among(want, nodes)
        });
        let attempt = Attempt { placer, txn: &mut txn, account, tenure, avoid, holder };
        let known = if want.is_plain() { &[] } else { &held[..] };
        let mut placed = first.map_or_else(|| attempt.place_knowing(want, cost, known), Ok)?;
        txn.commit();
        let is_ranked =
            |cohort: &Cohort| cohort.oldest_waiting().is_some_and(|(age, _)| age.rank.is_some());
        if placed.len() > 1 && workload.cohorts.iter().any(is_ranked) {
            sort_for_ranks(ledger, &line.ask.want, &mut placed);
        }
        workload.deposit.clear();
        workload.holds.retain(|_| ticket.turn() != Turn::Repair);
        if let Some(claim) = workload.claim.take_if(|claim| claim.line == Some(claiming)) {
            self.end_claim(ticket.workload, *claim);
        }
        self.plan(ticket, &placed);
        Ok(placed.len())
    }

    fn verdict(&mut self, id: LineId, blocker: Blocker, passes: bool) -> Verdict {
        let is_hopeless = self.update_prospect(id).is_hopeless;
        let (line, as_of) = (&self.lines[id], self.ledger.reshaped.end());
        // What others gather is beside the point for work that can never start.
        let overrun = || self.ledger.would_overrun_meanwhile(&line.ask.account, &line.cost);
        let blocker = match blocker {
            Blocker::Quota(_) if is_hopeless => overrun().map_or(Blocker::Room, Blocker::Quota),
            blocker => blocker,
        };
        let (want, never) = (&line.ask.want, line.prospect.impossibility.as_ref());
        let reason = match &line.verdict {
            Some(last) if last.blocker == blocker && last.as_of == as_of && want.is_plain() => {
                last.reason.clone()
            }
            _ => cause(&mut self.placer, &self.ledger, want, &blocker, never),
        };
        Verdict { blocker, reason, as_of, passes, searched: None, reach: 0, restraint: None }
    }
}
