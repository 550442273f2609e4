//! Giving back every victim that the claimant can do without, the dearest first.

use std::cmp::Reverse;

use itertools::Itertools;

use super::field::UnitId;
use super::hunt::Hunt;
use crate::model::{Blocker, Company, Offer, Want};
use crate::place::{Attempt, Placement};
use crate::state::{Ledger, Savepoint, Sketch, Tenure};

/// The pods that may be placed on trial. Past it, a victim of a gang of mixed sizes or of shares is
/// known to be needed only by the arrangement that was found.
const TRIAL_PODS: u64 = 200_000;

impl Hunt<'_, '_> {
    /// Charges the claimant's holds.
    pub fn place(&mut self) -> Result<Placement, Blocker> {
        let seeker = self.seeker;
        let (account, avoid, holder) = (Some(seeker.account), seeker.avoid, seeker.holder);
        let attempt = Attempt {
            placer: self.placer,
            txn: self.txn,
            account,
            tenure: Tenure::Held,
            avoid,
            holder,
        };
        let placed = attempt.place_knowing(seeker.want, seeker.cost, &self.sites);
        if self.is_ruled {
            self.tab.work += self.txn.span() as u64 / 4;
            if let Ok(placed) = &placed {
                self.sites = placed.iter().map(|each| self.txn[each.allocation].node).collect();
            }
        }
        self.tab.work += if matches!(placed, Err(Blocker::Budget)) {
            TRIAL_PODS / 4
        } else {
            seeker.want.fewest_pods().into()
        };
        placed
    }

    /// Returns whether the claimant fits. `is_entitled` must hold while other queues' work is
    /// taken. With `is_wholesale`, units were taken without regard to need.
    pub fn spare(&mut self, is_entitled: &impl Fn(&Ledger) -> bool, is_wholesale: bool) -> bool {
        let uniform = match self.seeker.want {
            Want::Pods { need, offers } if !self.is_ruled => {
                offers.iter().exactly_one().ok().map(|only| (only, *need))
            }
            _ => None,
        };
        let is_countable = uniform.is_some_and(|(offer, _)| offer.shape.demand.share.is_none());
        if is_countable
            && self.is_tight
            && uniform.is_some_and(|(offer, need)| self.slots(offer) == need)
        {
            return true;
        }
        self.is_tight = false;

        // A unit goes before those within it, which may then be needed in its stead.
        let field = &*self.field;
        self.taken.sort_by_cached_key(|&(price, unit)| {
            (field.chain(unit).count(), Reverse(price), field[unit].rank)
        });

        if !is_countable && !self.spare_around_one_arrangement(is_entitled) {
            return false;
        }
        let limit = self.tab.work + TRIAL_PODS;
        let mut slots = uniform.map_or(0, |(offer, _)| self.slots(offer));
        for index in 0..self.taken.len() {
            let unit = self.taken[index].1;
            let is_needed = uniform.is_some_and(|(offer, need)| {
                slots.saturating_sub(self.slots_lost(unit, offer)) < need
            });
            if is_needed || self.field.is_superseded(unit) {
                continue;
            } else if !is_countable && self.tab.work > limit {
                if is_wholesale && self.is_related(unit, Company::is_hindered_by) {
                    return false;
                }
                continue;
            }
            let mark = self.give_back(unit);
            let fits = match uniform.filter(|_| is_countable) {
                Some((offer, need)) => {
                    let (account, cost) = (self.seeker.account, self.seeker.cost);
                    self.slots(offer) >= need
                        && self.txn.would_overrun(account, cost, Tenure::Held).is_none()
                }
                None => self.could_place(),
            };
            if fits && self.is_justified(is_entitled) {
                slots = uniform.map_or(0, |(offer, _)| self.slots(offer));
            } else {
                self.take_again(unit, mark);
            }
        }
        self.taken.retain(|&(_, unit)| self.field[unit].is_taken);
        true
    }

    /// A quick first pass, which places the claimant only once.
    fn spare_around_one_arrangement(&mut self, is_entitled: &impl Fn(&Ledger) -> bool) -> bool {
        let start = self.txn.savepoint();
        let Ok(placed) = self.place() else { return false };
        let holds = placed
            .iter()
            .map(|each| each.allocation)
            .into_group_map_by(|&hold| self.txn[hold].node);
        // Some limit may bind each shape, wherever it is.
        let samples =
            placed.iter().unique_by(|each| each.cohort).map(|each| each.allocation).collect_vec();
        let mut spared = Vec::new();
        for index in 0..self.taken.len() {
            let unit = self.taken[index].1;
            // One that is in the way by a tie may be so from anywhere.
            if self.field.is_superseded(unit) || self.is_related(unit, Company::is_hindered_by) {
                continue;
            }
            let mark = self.give_back(unit);
            let seats = &self.field.seats[self.field[unit].seats.clone()];
            let beside = seats.iter().filter_map(|seat| holds.get(&seat.node)).flatten();
            if beside.chain(&samples).all(|&hold| self.txn.check(hold).is_ok()) {
                spared.push(unit);
            } else {
                self.take_again(unit, mark);
            }
        }
        // Entitlement is judged without the holds, and so on a second pass.
        self.txn.roll_back(start);
        spared.iter().for_each(|&unit| self.field.units[unit].is_taken = true);
        for &unit in &spared {
            if !self.field.is_superseded(unit) {
                let mark = self.give_back(unit);
                if !self.is_justified(is_entitled) {
                    self.take_again(unit, mark);
                }
            }
        }
        // Checking a hold leaves out what others gather, and placing it does not.
        if !spared.is_empty() && !self.could_place() {
            spared.iter().for_each(|&unit| self.field.units[unit].is_taken = true);
            self.txn.roll_back(start);
        }
        self.taken.retain(|&(_, unit)| self.field[unit].is_taken);
        true
    }

    fn could_place(&mut self) -> bool {
        let before = self.txn.savepoint();
        let fits = self.place().is_ok();
        self.txn.roll_back(before);
        fits
    }

    fn is_justified(&self, is_entitled: &impl Fn(&Ledger) -> bool) -> bool {
        let is_foreign = |&(_, unit): &(_, UnitId)| {
            self.field[unit].is_taken && !self.terms.is_own(&self.field[unit])
        };
        is_entitled(self.txn) || !self.taken.iter().any(is_foreign)
    }

    fn give_back(&mut self, unit: UnitId) -> Savepoint {
        let mark = self.txn.savepoint();
        self.field.units[unit].is_taken = false;
        self.field
            .seats_hanging_on(unit)
            .for_each(|seat| self.txn.suppose(seat.allocation, Tenure::Staying));
        mark
    }

    fn take_again(&mut self, unit: UnitId, mark: Savepoint) {
        self.field.units[unit].is_taken = true;
        self.txn.roll_back(mark);
    }

    fn slots(&mut self, offer: &Offer) -> u32 {
        self.placer.ranking(self.txn, &offer.shape, Tenure::Held).total_slots()
    }

    /// At least so many slots would go if a unit stayed. It spares the ledger most trials.
    fn slots_lost(&mut self, unit: UnitId, offer: &Offer) -> u32 {
        let seat = &self.field.seats[self.field[unit].seats.start];
        let suits = self.placer.suitable(self.txn, &offer.shape.rules).contains(seat.node.index());
        if !suits || self.field[unit].end > unit + 1 {
            return 0;
        }
        let (node, demand) = (&self.txn[seat.node], &offer.shape.demand);
        let mut sketch = Sketch::of(node);
        let before = sketch.slots(node, demand);
        sketch.restore(&self.txn[seat.allocation]);
        // A count of shares is only an upper bound, so its differences tell nothing.
        if demand.share.is_some() { 0 } else { before.saturating_sub(sketch.slots(node, demand)) }
    }
}
