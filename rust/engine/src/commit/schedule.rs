//! Giving lines their turn, until each is empty or asleep.

use itertools::Itertools;

use super::{Engine, Notice};
use crate::model::{Blocker, Offer, Want};
use crate::place::{Attempt, Placer, cause};
use crate::share::{Line, Verdict};
use crate::state::{AllocationId, Ledger, LineId, NodeId, Tenure, Ticket};

/// About how many pods one step may place, so that the first binds are on their way soon and the
/// caller is never held up for long.
const STEP_BUDGET: usize = 2048;
/// What a failed attempt counts for: it may look at every node, or search.
const FAILURE: usize = 16;

impl Engine {
    /// Returns whether everything that can be placed has been.
    pub(super) fn schedule(&mut self) -> bool {
        let mut budget = STEP_BUDGET;
        loop {
            self.wake_lines();
            if !self.lines.any_awake() {
                return true;
            }
            self.lines.forget_bids();
            while let Some((line, ticket)) = self.lines.next(&self.ledger) {
                if budget == 0 {
                    return false;
                }
                budget = budget.saturating_sub(self.attempt(line, ticket));
                self.review_stale();
                // A workload with many asks files them all again after each placement.
                budget = budget.saturating_sub(
                    self.roster.workloads.get(ticket.workload).map_or(0, |each| each.tickets.len()),
                );
                if self.agenda.eased != self.ledger.eased.end() {
                    // Holds moved, and lines that rank higher must have the first chance at the room.
                    break;
                }
            }
        }
    }

    /// Wakes the lines that the changes to the ledger could help, or could give another reason.
    fn wake_lines(&mut self) {
        let Self { ledger, lines, placer, agenda, .. } = self;
        if std::mem::replace(&mut agenda.version, ledger.version()) == agenda.version {
            return;
        }
        let eased = match ledger.eased.read(&mut agenda.eased) {
            Some(eased) => eased.iter().copied().sorted_unstable().dedup().collect_vec(),
            None => ledger.node_ids().collect(),
        };
        let reshaped =
            std::mem::replace(&mut agenda.reshaped, ledger.reshaped.end()) != agenda.reshaped;
        if reshaped {
            lines.reprice(ledger);
        }
        let woken = lines.sleeping().filter(|(_, line, verdict)| {
            could_fare_otherwise(line, &verdict.blocker, &eased, ledger, placer)
                || (reshaped
                    && cause(placer, ledger, &line.ask.want, &verdict.blocker) != verdict.reason)
        });
        for id in woken.map(|(id, ..)| id).collect_vec() {
            lines.wake(ledger, id);
        }
    }

    /// Places the first workload of a line or puts the line to sleep, and returns the work done.
    fn attempt(&mut self, id: LineId, ticket: Ticket) -> usize {
        let Self { ledger, lines, placer, roster, holder_demand: holder, .. } = self;
        let (line, workload) = (&lines[id], &mut roster.workloads[ticket.workload]);
        let (account, want, avoid) = (Some(&line.ask.account), &line.ask.want, &workload.avoid[..]);
        let is_repair = ticket.repair.0;
        let needs_holds = is_repair && !holds_suffice(&workload.holds, want, ledger, placer);

        let mut txn = ledger.begin();
        workload.holds.iter().filter(|_| is_repair).for_each(|&hold| txn.release(hold));
        let attempt =
            Attempt { placer, txn: &mut txn, account, tenure: Tenure::Staying, avoid, holder };
        let blocker = match attempt.place(want, &line.cost) {
            Err(blocker) => blocker,
            Ok(placed) => {
                txn.commit();
                workload.holds.retain(|_| !is_repair);
                self.plan(ticket, &placed);
                return placed.len();
            }
        };

        let as_of = txn.reshaped.end();
        let reason = match &line.verdict {
            Some(last) if last.blocker == blocker && last.as_of == as_of => last.reason.clone(),
            _ => cause(placer, &txn, want, &blocker),
        };
        if line.verdict.as_ref().is_none_or(|last| last.reason != reason) {
            self.notices.extend(line.tickets.iter().map(|ticket| Notice::Changed(ticket.workload)));
        }

        // A repair that will fit once terminating pods are gone has that room held for it.
        let attempt =
            Attempt { placer, txn: &mut txn, account, tenure: Tenure::Held, avoid, holder };
        if let Some(Ok(held)) = needs_holds.then(|| attempt.place(want, &line.cost)) {
            txn.commit();
            workload.holds = held.iter().map(|placed| placed.allocation).collect();
            roster.touch(ticket.workload);
        } else {
            drop(txn);
        }
        let work = if blocker == Blocker::Budget { STEP_BUDGET } else { FAILURE };
        lines.sleep(ledger, id, Verdict { blocker, reason, as_of });
        work
    }
}

fn could_fare_otherwise(
    line: &Line,
    blocker: &Blocker,
    eased: &[NodeId],
    ledger: &Ledger,
    placer: &mut Placer,
) -> bool {
    if line.tickets.first().is_some_and(|ticket| ticket.repair.0) {
        // Its own holds are in the way of the tests below.
        return true;
    }
    let mut has_room_for = |offer: &Offer, node: NodeId| {
        let room = ledger[node].room(Tenure::Staying);
        room.is_some_and(|room| room.slots(&offer.shape.demand) > 0)
            && placer.suitable(ledger, &offer.shape.rules).contains(node.index())
    };
    match (blocker, &ledger.queues.would_overrun(&line.ask.account, &line.cost, Tenure::Staying)) {
        (Blocker::Quota(before), Some(now)) => before != now,
        (Blocker::Quota(_), None) | (_, Some(_)) => true,
        (_, None) => {
            !eased.is_empty()
                && line
                    .ask
                    .want
                    .offers()
                    .iter()
                    .any(|offer| eased.iter().any(|&node| has_room_for(offer, node)))
        }
    }
}

/// Whether there are enough holds, each still sound and of use to some waiting pod.
fn holds_suffice(
    holds: &[AllocationId],
    want: &Want,
    ledger: &Ledger,
    placer: &mut Placer,
) -> bool {
    let offers = want.offers();
    let is_useful = |&&id: &&AllocationId| {
        let hold = &ledger[id];
        let mut shapes =
            offers.iter().map(|offer| &offer.shape).filter(|shape| shape.demand == hold.demand);
        ledger.check(id).is_ok()
            && shapes.any(|shape| placer.suitable(ledger, &shape.rules).contains(hold.node.index()))
    };
    holds.iter().filter(is_useful).count() >= want.fewest_pods() as usize
}
