//! Whether the room that is held for a line is still of use to it.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::commit::Engine;
use crate::model::{Offer, Want};
use crate::place::{Attempt, Placer};
use crate::state::{Allocation, AllocationId, Ledger, LineId, Tenure, Ticket};

impl Engine {
    pub(crate) fn holds_suffice(&mut self, line: LineId, holds: &[AllocationId]) -> bool {
        let Self { ledger, lines, placer, roster, holder_demand: holder, .. } = self;
        let want = &lines[line].ask.want;
        if !are_enough(holds, want, ledger, placer) {
            return false;
        } else if want.is_plain() || holds.iter().any(|&hold| ledger[hold].tenure != Tenure::Held) {
            return true;
        }
        // Rules between pods hold only for them all together. What is being gathered came later.
        let nodes = holds.iter().map(|&hold| ledger[hold].node).collect_vec();
        let gathered = self
            .gatherers
            .iter()
            .filter_map(|&id| roster[id].claim.as_ref())
            .flat_map(|claim| &claim.holds);
        let mut txn = ledger.begin();
        holds.iter().chain(gathered).for_each(|&hold| txn.lift(hold));
        let attempt = Attempt {
            placer,
            txn: &mut txn,
            account: None,
            tenure: Tenure::Held,
            avoid: &[],
            holder,
        };
        !attempt.rules_out(want, nodes.into_iter())
    }

    /// A repair that will fit once terminating pods are gone has that room held for it.
    pub(crate) fn hold_for_repair(&mut self, id: LineId, ticket: Ticket) {
        let workload = &self.roster[ticket.workload];
        if workload.claim_in(id).is_some() || self.holds_suffice(id, &workload.holds.clone()) {
            return;
        }
        let mut lifted = self.passable(id, ticket, true);
        lifted.extend(self.reserved_for(id, ticket).holds.into_iter().chain(self.loads.heat()));
        let Self { ledger, lines, placer, roster, holder_demand: holder, .. } = self;
        let (line, workload) = (&lines[id], &mut roster.workloads[ticket.workload]);
        let (account, avoid) = (Some(&line.ask.account), &workload.avoid[..]);
        let mut txn = ledger.begin();
        workload.holds.iter().for_each(|&hold| txn.release(hold));
        lifted.iter().for_each(|&hold| txn.lift(hold));
        let attempt =
            Attempt { placer, txn: &mut txn, account, tenure: Tenure::Held, avoid, holder };
        let Ok(held) = attempt.place(&line.ask.want, &line.cost) else { return };
        let held = held.iter().map(|placed| placed.allocation).collect_vec();
        // Holding the same room anew would wake the line for ever.
        let places = |holds: &[AllocationId]| {
            holds
                .iter()
                .map(|&hold| &txn[hold])
                .map(|hold| (hold.node, hold.demand.clone(), hold.company.clone()))
                .counts()
        };
        if line.ask.want.is_plain() || places(&held) != places(&workload.holds) {
            txn.commit();
            workload.holds = held.into();
            roster.touch(ticket.workload);
        }
    }

    /// Stored holds tell only what they take. This gives them the companies of the pods that they
    /// are for.
    pub(crate) fn lend_companies(&mut self, line: LineId, ticket: Ticket) {
        let holds = self.roster[ticket.workload].holds_for(line, ticket).collect_vec();
        if holds.is_empty()
            || self.lines[line].ask.want.is_plain()
            || holds.iter().any(|&hold| self.ledger[hold].company.is_some())
        {
            return;
        }
        let Self { ledger, lines, placer, .. } = self;
        let want = &lines[line].ask.want;
        // The holds are most likely for its first choice of pods, but may be for any.
        let first: FxHashSet<_> = want.first_choice().iter().map(|offer| offer.cohort).collect();
        let offers = want.offers().into_iter().sorted_by_key(|it| !first.contains(&it.cohort));
        let offers = offers.map(|offer| (offer, offer.count));
        let mut offers = offers.into_group_map_by(|(offer, _)| &offer.shape.demand);
        for hold in holds {
            let Allocation { node, demand, .. } = &ledger[hold];
            let Some(offers) = offers.get_mut(demand) else { continue };
            let is_for_it = |(offer, _): &(&Offer, u32)| {
                placer.suitable(ledger, &offer.shape.rules).contains(node.index())
            };
            let Some(index) = offers.iter().position(is_for_it) else { continue };
            let company = offers[index].0.company.clone();
            offers[index].1 = offers[index].1.saturating_sub(1);
            if offers[index].1 == 0 {
                offers.remove(index);
            }
            ledger.amend(hold, |hold| hold.set_company(company));
        }
    }
}

/// Whether there are enough holds, each still sound and of use to some waiting pod.
pub(crate) fn are_enough(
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
        (hold.tenure != Tenure::Held || ledger.is_sound(id))
            && shapes.any(|shape| placer.suitable(ledger, &shape.rules).contains(hold.node.index()))
    };
    holds.iter().filter(is_useful).count() >= want.fewest_pods() as usize
}
