//! Taking work off one node, where no claimant asks for the room.

use itertools::Itertools;

use super::field::{DueTo, Field, UnitId};
use crate::model::Amount;
use crate::state::{Ledger, NodeId, PodId, Tenure, Transaction};

impl Field {
    /// The pods on a node that are never evicted for another queue.
    pub fn firm_on(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        let seats = self.seats_on(node).iter().map(|&seat| &self.seats[seat]);
        seats.filter(|seat| self.chain(seat.unit).all(|id| self.is_firm(id))).map(|seat| seat.pod)
    }

    fn is_firm(&self, id: UnitId) -> bool {
        let measured = self.chain(id).find(|&id| self[id].is_measured).unwrap_or(id);
        self[id].is_protected || self[measured].is_guaranteed
    }

    /// Takes the least work whose going makes the node clear, or none if no going would. Without
    /// `is_clear` it takes all that it can. The pods are supposed to be leaving from then on.
    pub fn clear(
        &mut self,
        txn: &mut Transaction<'_>,
        node: NodeId,
        may_go: impl Fn(PodId) -> bool,
        is_clear: Option<&dyn Fn(&Ledger) -> bool>,
    ) -> Vec<PodId> {
        let units = self.seats_on(node).iter().flat_map(|&seat| self.chain(self.seats[seat].unit));
        let is_open = |&id: &UnitId| {
            !(self[id].is_vetoed || self.is_firm(id) || self.is_gone(id))
                && self.pods_of(id).all(&may_go)
        };
        let price = |&id: &UnitId| (self[id].parent.is_none(), self[id].priority, self[id].work);
        let mut taken = Vec::new();
        for id in units.unique().filter(is_open).sorted_by_key(price).collect_vec() {
            taken.push(id);
            match self.try_taking(txn, &taken, is_clear) {
                None => _ = taken.pop(),
                Some(true) => break,
                Some(false) => {}
            }
        }
        if is_clear.is_some() && self.try_taking(txn, &taken, is_clear) != Some(true) {
            return Vec::new();
        }
        for index in (0..taken.len()).rev().filter(|_| is_clear.is_some()) {
            let spared = taken.remove(index);
            if self.try_taking(txn, &taken, is_clear) != Some(true) {
                taken.insert(index, spared);
            }
        }
        let pods = self.suppose_gone(txn, &taken).unwrap_or_default();
        self.gauges.commit();
        taken.into_iter().for_each(|id| self.units[id].is_taken = true);
        pods
    }

    /// Whether that makes the node clear, or `None` if they may not all go.
    fn try_taking(
        &mut self,
        txn: &mut Transaction<'_>,
        units: &[UnitId],
        is_clear: Option<&dyn Fn(&Ledger) -> bool>,
    ) -> Option<bool> {
        let (mark, start) = (self.gauges.mark(), txn.savepoint());
        let outcome = self.suppose_gone(txn, units).map(|_| is_clear.is_some_and(|it| it(txn)));
        self.gauges.roll_back(mark);
        txn.roll_back(start);
        outcome
    }

    fn suppose_gone(&mut self, txn: &mut Transaction<'_>, units: &[UnitId]) -> Option<Vec<PodId>> {
        let mut pods = Vec::new();
        for &id in units {
            if self.chain(id).skip(1).any(|above| units.contains(&above)) {
                continue;
            }
            self.draw_dues(id, false).then_some(())?;
            for seat in self.seats_hanging_on(id) {
                txn.suppose(seat.allocation, Tenure::Leaving);
                pods.push(seat.pod);
            }
        }
        Some(pods)
    }

    /// The pods on a node that could each be moved alone, with their priorities.
    pub fn movable_on(&self, node: NodeId) -> impl Iterator<Item = (PodId, i32)> {
        self.seats_on(node).iter().map(|&seat| &self.seats[seat]).filter_map(|seat| {
            let unit = &self[seat.unit];
            let is_free = !(unit.is_vetoed || unit.is_reserved || self.is_gone(seat.unit));
            (is_free && unit.is_movable && unit.seats.len() == 1)
                .then_some((seat.pod, unit.priority))
        })
    }

    /// Takes one of those, unless its budget, its gang or its owner cannot spare it.
    pub fn take_to_move(&mut self, node: NodeId, pod: PodId) -> bool {
        let mut seats = self.seats_on(node).iter().map(|&seat| &self.seats[seat]);
        let Some(id) = seats.find(|seat| seat.pod == pod).map(|seat| seat.unit) else {
            return false;
        };
        let mark = self.gauges.mark();
        self.units[id].is_taken = self.draw_dues(id, true);
        if self[id].is_taken {
            self.gauges.commit()
        } else {
            self.gauges.roll_back(mark)
        }
        self[id].is_taken
    }

    /// Returns whether there was enough. If not, the gauges are to be rolled back.
    pub(super) fn draw_dues(&mut self, id: UnitId, is_move: bool) -> bool {
        let mut dues = self.units[id].dues.iter().filter(|due| is_move || due.to != DueTo::Owner);
        dues.all(|due| self.gauges.draw(due.gauge, Amount::ONE.times(due.pods), Amount::ZERO))
    }

    fn pods_of(&self, id: UnitId) -> impl Iterator<Item = PodId> {
        self.seats[self[id].seats.clone()].iter().map(|seat| seat.pod)
    }
}
