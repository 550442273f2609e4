//! Which sleeping lines a change to the ledger is of interest to.

use itertools::Itertools;

use super::holds::are_enough;
use crate::commit::Engine;
use crate::model::{Blocker, ClaimKind, Offer};
use crate::place::{Placer, cause};
use crate::share::Line;
use crate::state::{AllocationId, Ledger, LineId, NodeId, Roster, Tenure, Turn};

impl Engine {
    /// Wakes the lines that the changes to the ledger could help, or could give another reason.
    pub(crate) fn wake_lines(&mut self) {
        let Self { ledger, lines, placer, agenda, roster, .. } = self;
        let is_unblocked = std::mem::take(&mut lines.unblocked);
        if std::mem::replace(&mut agenda.version, ledger.version()) == agenda.version
            && !is_unblocked
        {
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
        let (stirred, is_storage_stirred) = (
            std::mem::take(&mut ledger.crowds.stirred),
            std::mem::take(&mut ledger.storage.is_stirred),
        );
        let are_devices_stirred = std::mem::take(&mut ledger.devices.is_stirred)
            && ledger.devices.inventory.has_pools_afar();
        let is_stirred = |offer: &&Offer| {
            (are_devices_stirred && offer.shape.needs.is_some())
                || offer.company.as_ref().is_some_and(|company| {
                    (is_storage_stirred && company.has_volumes())
                        || company.concerns().any(|crowd| stirred.contains(crowd))
                })
        };
        let is_any_stirred = is_storage_stirred || are_devices_stirred || !stirred.is_empty();
        let news = News {
            has_eased: !eased.is_empty(),
            may_be_unsound: reshaped
                || match ledger.touched.read(&mut agenda.touched) {
                    _ if lines.sleeping().all(|(_, line, _)| line.ask.only_for.is_none()) => false,
                    Some(touched) => {
                        touched.iter().dedup().any(|&node| ledger.has_unsound_hold(node))
                    }
                    None => true,
                },
        };
        let woken = lines.sleeping().filter(|&(id, line, verdict)| match verdict.blocker {
            Blocker::Order(_) => lines.ahead_of(line).is_none(),
            _ => {
                (verdict.passes && !eased.is_empty())
                    || (is_any_stirred && line.ask.want.offers().iter().any(is_stirred))
                    || could_fare_otherwise(line, &verdict.blocker, &eased, ledger, placer)
                    || has_news_of_holds(id, line, news, roster, ledger, placer)
            }
        });
        for id in woken.map(|(id, ..)| id).collect_vec() {
            lines.wake(ledger, id);
        }
        for id in lines.sleeping().take_while(|_| reshaped).map(|(id, ..)| id).collect_vec() {
            if self.is_swayed_by_nodes(id) {
                self.lines.wake(&self.ledger, id);
            }
        }
    }

    /// Whether a sleeping line's verdict may be another, now that some node's spec is.
    fn is_swayed_by_nodes(&mut self, id: LineId) -> bool {
        let line = &self.lines[id];
        if line.prospect.is_hopeless
            || !line.ask.want.is_plain()
            || self.update_prospect(id).is_hopeless
        {
            return true;
        }
        let Line { ask, verdict, .. } = &self.lines[id];
        verdict.as_ref().is_some_and(|verdict| {
            cause(&mut self.placer, &self.ledger, &ask.want, &verdict.blocker, None)
                != verdict.reason
        })
    }
}

fn could_fare_otherwise(
    line: &Line,
    blocker: &Blocker,
    eased: &[NodeId],
    ledger: &Ledger,
    placer: &mut Placer,
) -> bool {
    let mut has_room_for = |offer: &Offer, node: NodeId| {
        let room = ledger[node].room(Tenure::Staying);
        room.is_some_and(|room| room.slots(&offer.shape.demand) > 0)
            && placer.suitable(ledger, &offer.shape.rules).contains(node.index())
    };
    let overrun = match line.prospect.is_hopeless {
        true => ledger.would_overrun_meanwhile(&line.ask.account, &line.cost),
        false => ledger.would_overrun(&line.ask.account, &line.cost, Tenure::Staying),
    };
    match (blocker, &overrun) {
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

#[derive(Clone, Copy)]
struct News {
    has_eased: bool,
    /// Some hold may have been overrun, or be on a node that no longer suits it.
    may_be_unsound: bool,
}

/// A workload's own holds are in the way of the other tests. This is whether they have all cleared,
/// or are no longer enough.
fn has_news_of_holds(
    id: LineId,
    line: &Line,
    news: News,
    roster: &Roster,
    ledger: &Ledger,
    placer: &mut Placer,
) -> bool {
    let Some(&ticket) = line.tickets.first().filter(|_| line.ask.only_for.is_some()) else {
        return false;
    };
    let Some(claim) = roster[ticket.workload].claim_in(id) else {
        let has_deposit = !roster[ticket.workload].deposit.is_empty();
        return ticket.turn() == Turn::Repair
            || (has_deposit && (news.has_eased || news.may_be_unsound));
    };
    let is_clear = |&hold: &AllocationId| {
        let hold = &ledger[hold];
        ledger[hold.node].room(Tenure::Leaving).is_some_and(|now| now.slots(&hold.demand) > 0)
    };
    // Victims go in the order of the holds, so one that is not clear is soonest found from the end.
    let spare = claim.holds.len().saturating_sub(line.ask.want.fewest_pods() as usize);
    let are_clear = || claim.holds.iter().rev().filter(|hold| !is_clear(hold)).nth(spare).is_none();
    // A limit that is passed shows on any hold.
    let may_be_unsound =
        || news.may_be_unsound || claim.holds.first().is_none_or(|&hold| !ledger.is_sound(hold));
    match claim.kind {
        _ if ticket.turn() == Turn::Repair => true,
        ClaimKind::Gathering => news.has_eased,
        ClaimKind::Evicting => {
            are_clear()
                || (may_be_unsound() && !are_enough(&claim.holds, &line.ask.want, ledger, placer))
        }
    }
}
