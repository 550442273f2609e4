//! Charging again the room that the records of an earlier engine hold.

use crate::commit::Engine;
use crate::model::{Allotment, HeldDevices, HeldRoom, NodeTerm, Operator, Subject, WorkloadName};
use crate::state::{Account, Allocation, AllocationId, Tenure, WorkloadId};

impl Engine {
    /// Takes up the stored claims and moves. For the first step, once every workload has been
    /// reviewed.
    pub(crate) fn restore_records(&mut self) {
        let stored = self
            .records
            .entries
            .values()
            .filter_map(|entry| Some((entry.key.clone(), entry.stored.clone()?)));
        let stored: Vec<_> = stored.collect();
        for (key, record) in &stored {
            let Some(claim) = &record.claim else { continue };
            let (name, is_gang) = match &key.subject {
                Subject::Gang(name) => (name.clone(), true),
                _ => (record.pod.clone().unwrap_or_default(), false),
            };
            self.finish_stopping(
                WorkloadName { namespace: key.namespace.clone(), name },
                is_gang,
                claim,
            );
            if let Some(id) = self.subject_of(key) {
                // The record may have been listed before the pod that it is about.
                self.roster[id].record = self.records.find(key);
                self.restore_claim(id, claim);
            }
        }
        self.drop_overbooked_deposits();
        for (key, record) in stored {
            if let Some(owner) = record.owner {
                self.restore_berths(&key.namespace, &owner, record.moves);
            }
        }
    }

    /// Charges the stored holds of a broken gang, where their room is still free.
    pub(crate) fn restore_holds(&mut self, id: WorkloadId, account: &Account) {
        let stored =
            self.roster[id].record.and_then(|id| self.records.entries.get(id)?.stored.clone());
        for room in stored.unwrap_or_default().holds {
            let node = self
                .ledger
                .find_node(&room.node)
                .and_then(|node| self.ledger[node].room(Tenure::Held));
            if node.is_some_and(|node| node.slots(&room.demand) > 0) {
                let hold = self.restore_hold(&room, account, Tenure::Held);
                self.roster[id].holds.extend(hold);
            }
        }
    }

    /// Charges a stored hold, whether or not its room is still free.
    pub(crate) fn restore_hold(
        &mut self,
        room: &HeldRoom,
        account: &Account,
        tenure: Tenure,
    ) -> Option<AllocationId> {
        let node = self.ledger.find_node(&room.node)?;
        let demand = self.interners.demands.intern((*room.demand).clone());
        let fitting = self.ledger[node].room(Tenure::Held).filter(|room| room.slots(&demand) > 0);
        let mut cards = fitting.map(|room| room.tightest(&demand).open).unwrap_or_default();
        cards.resize_with(demand.share.map_or(0, |share| share.cards as usize), || {
            self.ledger.new_card()
        });
        let account = Some(account.clone());
        let here =
            NodeTerm { labels: Vec::new(), name: vec![Operator::In(vec![room.node.clone()])] };
        let grant = |HeldDevices { claim, takes }: &HeldDevices| {
            let devices = &mut self.ledger.devices;
            claim.as_ref().and_then(|claim| devices.grant_of(claim).cloned()).unwrap_or_else(|| {
                devices.new_grant(
                    claim.clone(),
                    Allotment { takes: takes.clone(), nodes: Some(vec![here.clone()]) },
                    Vec::new(),
                )
            })
        };
        let grants = room.devices.iter().map(grant).collect();
        Some(self.ledger.charge(Allocation {
            account,
            grants,
            ..Allocation::new(node, demand, cards, tenure)
        }))
    }
}
