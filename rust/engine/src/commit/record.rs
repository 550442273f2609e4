//! A gang's record: what a new engine could not tell from the gang's pods.

use super::Engine;
use super::outbox::Intent;
use crate::model::{Demand, HeldRoom, Record, Span};
use crate::state::{Account, Allocation, Stage, Tenure, WorkloadId};

/// A gang that is deleted pod by pod, or repaired at once, is partial for a moment. That is not
/// worth a write.
const DELAY: Span = Span(200);

impl Engine {
    pub(super) fn keep_record(&mut self, id: WorkloadId) {
        if self.is_record_stale(id) {
            self.outbox.add_at(Intent::Record(id), self.now + DELAY);
        }
    }

    pub(super) fn is_record_stale(&self, id: WorkloadId) -> bool {
        let Some(gang) = self.roster.workloads.get(id).and_then(|workload| workload.gang.as_ref())
        else {
            return false;
        };
        // Until a release is through, the record is what would tell a new engine to finish it.
        let is_releasing = || {
            let mut leaving = self.roster.members_at(id, &[Stage::Leaving]);
            gang.broken_since.is_none()
                && leaving.any(|pod| self.roster.member(pod).eviction.is_some())
        };
        self.record(id) != gang.stored && !(gang.stored.is_some() && is_releasing())
    }

    /// `None` if there is nothing to remember.
    pub(super) fn record(&self, id: WorkloadId) -> Option<Record> {
        let (workload, gang) = (&self.roster[id], self.roster[id].gang.as_ref()?);
        let holds = workload.holds.iter().filter(|_| gang.broken_since.is_some()).map(|&hold| {
            let Allocation { node, demand, .. } = &self.ledger[hold];
            HeldRoom { node: self.ledger[*node].name.clone(), demand: Demand::clone(demand) }
        });
        let record = Record {
            broken_since: gang.broken_since,
            departed: gang.departed.clone(),
            holds: holds.collect(),
        };
        Some(record).filter(|record| *record != Record::default())
    }

    /// Charges the holds of a stored record, where their room is still free.
    pub(super) fn restore_holds(&mut self, id: WorkloadId, account: &Account) {
        let stored = self.roster[id].gang_mut().stored.clone().unwrap_or_default();
        for HeldRoom { node, demand } in stored.holds {
            let demand = self.interners.demands.intern(demand);
            let Some(node) = self.ledger.find_node(&node) else { continue };
            let room = self.ledger[node].room(Tenure::Held).filter(|room| room.slots(&demand) > 0);
            let Some(pick) = room.map(|room| room.tightest(&demand)) else { continue };
            let cards = pick
                .open
                .into_iter()
                .chain((0..pick.fresh).map(|_| self.ledger.new_card()))
                .collect();
            let account = Some(account.clone());
            let hold = Allocation { node, demand, cards, account, tenure: Tenure::Held, pod: None };
            self.roster[id].holds.push(self.ledger.charge(hold));
        }
    }

    /// Whether a workload without pods must be kept for its description or its record.
    pub(super) fn has_paperwork(&self, id: WorkloadId) -> bool {
        self.roster[id].gang.as_ref().is_some_and(|gang| {
            gang.spec.is_some() || gang.stored.is_some() || self.outbox.contains(Intent::Record(id))
        })
    }
}
