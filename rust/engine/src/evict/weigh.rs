//! The cheapest units whose going would let one more pod on a node.

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::SmallVec;

use super::field::{Field, UnitId};
use super::hunt::Hunt;
use super::terms::Price;
use crate::model::{Company, Demand, Interned};
use crate::place::Guide;
use crate::state::{AllocationId, Ledger, NodeId, Sketch, Tenure};

/// The most pods on other nodes that are looked at as being in one pod's way.
const MOST_BLOCKERS: usize = 64;

pub type Priced = SmallVec<[(Price, UnitId); 16]>;

/// The claimant's next pod.
pub struct Newcomer<'a> {
    pub demand: &'a Interned<Demand>,
    pub company: Option<&'a Interned<Company>>,
    guide: Option<Guide>,
}

/// One node, with some units gone.
#[derive(Clone)]
struct Scale<'a> {
    node: NodeId,
    pod: &'a Newcomer<'a>,
    sketch: Sketch,
    /// Kept only if more than room counts.
    gone: Option<Vec<AllocationId>>,
}

impl Scale<'_> {
    fn has_room(&self, ledger: &Ledger) -> bool {
        let (node, demand) = (self.node, self.pod.demand);
        let needs = self.pod.company.and_then(|company| company.needs.as_ref());
        self.sketch.slots(&ledger[node], demand) > 0
            && self.gone.as_ref().is_none_or(|gone| {
                ledger.zone_slots(node, demand, Tenure::Held, gone, 1) > 0
                    && ledger.device_fit(node, needs, Tenure::Held, gone, 1).slots > 0
            })
    }

    fn fits(&self, ledger: &Ledger) -> bool {
        let rules = self.pod.guide.as_ref().zip(self.gone.as_ref());
        self.has_room(ledger)
            && rules.is_none_or(|(guide, gone)| guide.allows(ledger, self.node, gone))
    }

    /// Takes a unit off or puts it back, and returns whether the pod then fits.
    fn shift(&mut self, field: &Field, ledger: &Ledger, unit: UnitId, is_back: bool) -> bool {
        let (seats, here) = (field[unit].seats.clone(), field.seats_on(self.node));
        let here = &here[here.partition_point(|&seat| seat < seats.start)..];
        let here = here.iter().copied().take_while(|&seat| seat < seats.end);
        let is_tied = self.pod.company.is_some_and(|own| own.concerns().next().is_some());
        let elsewhere = seats
            .clone()
            .take_while(|_| is_tied)
            .filter(|&seat| field.seats[seat].node != self.node);
        for seat in here.chain(elsewhere).filter(|&seat| field.hangs_on(seat, unit)) {
            let id = field.seats[seat].allocation;
            match is_back {
                _ if ledger[id].node != self.node => {}
                true => self.sketch.restore(&ledger[id]),
                false => self.sketch.remove(&ledger[id]),
            }
            match &mut self.gone {
                Some(gone) if is_back => gone.retain(|&other| other != id),
                Some(gone)
                    if ledger[id].node == self.node || self.pod.is_hindered_by(ledger, id) =>
                {
                    gone.push(id)
                }
                _ => {}
            }
        }
        self.fits(ledger)
    }
}

impl Newcomer<'_> {
    fn is_hindered_by(&self, ledger: &Ledger, other: AllocationId) -> bool {
        self.company
            .zip(ledger[other].company.as_ref())
            .is_some_and(|(own, other)| own.is_hindered_by(other))
    }
}

impl Hunt<'_, '_> {
    /// Valid until the next pod is seated.
    pub fn newcomer<'a>(
        &mut self,
        demand: &'a Interned<Demand>,
        company: Option<&'a Interned<Company>>,
    ) -> Newcomer<'a> {
        let guide = company.map(|company| self.placer.guide(self.txn, company, Tenure::Held));
        self.tab.work += guide.as_ref().map_or(0, |_| self.txn.span() as u64 / 64);
        Newcomer { demand, company, guide }
    }

    pub fn weigh(&mut self, node: NodeId, pod: &Newcomer<'_>) -> Option<(Price, Priced)> {
        let sketch =
            self.sketches.get(&node).cloned().unwrap_or_else(|| Sketch::of(&self.txn[node]));
        let scale = Scale { node, pod, sketch, gone: self.is_ruled.then(Vec::new) };
        if scale.fits(self.txn) {
            return Some(Default::default());
        }
        let mut units = self.in_the_way(&scale);
        let size = self.field[units.first()?.1].size;
        let are_alike = units.iter().all(|&(_, unit)| self.field[unit].size == size);
        let cards = self.cards_by_price(node, &units);

        let mut best = self.weigh_in_order(scale.clone(), &units);
        let mut consider = |hunt: &mut Self, units: &Priced| {
            let other = hunt.weigh_in_order(scale.clone(), units);
            best = best.take().into_iter().chain(other).min_by_key(|(price, _)| *price);
        };
        // Small cheap units can add up to more than one large one, or use up a gauge to no purpose.
        if !are_alike {
            units.sort_by_key(|&(_, unit)| Reverse(self.field[unit].size));
            consider(self, &units);
        }
        cards.iter().for_each(|units| consider(self, units));
        best
    }

    /// The units whose going might help, the cheapest first.
    fn in_the_way(&mut self, scale: &Scale<'_>) -> Priced {
        let (field, ledger, Scale { node, pod, .. }) = (&*self.field, &**self.txn, scale);
        let seats_on = |node| field.seats_on(node).iter().map(|&seat| &field.seats[seat]);
        let has_room = pod.guide.is_some() && scale.has_room(ledger);
        let here =
            seats_on(*node).filter(|seat| !has_room || ledger[seat.allocation].company.is_some());
        let sources =
            pod.guide.iter().flat_map(|guide| guide.sources(ledger, *node, MOST_BLOCKERS));
        let elsewhere =
            sources.flat_map(seats_on).filter(|seat| pod.is_hindered_by(ledger, seat.allocation));
        let present = here
            .chain(elsewhere.take(MOST_BLOCKERS))
            .map(|seat| seat.unit)
            .filter(|&unit| !field.is_gone(unit));
        let units = present.flat_map(|unit| field.chain(unit));
        let mut units: Priced = units.filter_map(|unit| Some((self.price(unit)?, unit))).collect();
        self.tab.work += 1 + units.len().max(field.seats_on(*node).len()) as u64;
        units.sort_unstable_by_key(|&(price, unit)| (price, Reverse(field[unit].rank)));
        units.dedup();
        units
    }

    /// If a node has shared cards, the units card by card, the cheapest to empty first.
    fn cards_by_price(&self, node: NodeId, units: &Priced) -> Option<Priced> {
        let seats = || {
            self.field
                .seats_on(node)
                .iter()
                .map(|&seat| (seat, &self.txn[self.field.seats[seat].allocation]))
        };
        seats().find(|(_, allocation)| !allocation.cards.is_empty())?;
        let card_of = |unit: UnitId| {
            let mut own = seats().filter(|(seat, _)| self.field[unit].seats.contains(seat));
            own.find_map(|(_, allocation)| allocation.cards.first().copied()).ok_or(unit)
        };
        let cards = units.iter().map(|&(_, unit)| card_of(unit)).collect_vec();
        // Ids differ after a restart, so cards of one price go by their first unit's place.
        let total = |card| {
            let same = units.iter().zip(&cards).filter(|&(_, other)| *other == card);
            let price = same.fold(Price::default(), |sum, ((price, _), _)| sum.and(*price));
            (price, cards.iter().position(|other| *other == card))
        };
        let by_card = units.iter().zip(&cards).sorted_by_cached_key(|&(_, &card)| total(card));
        Some(by_card.map(|(unit, _)| *unit).collect())
    }

    /// Takes units in this order until the pod fits, and gives back those that it fits without.
    fn weigh_in_order(&mut self, mut scale: Scale<'_>, units: &Priced) -> Option<(Price, Priced)> {
        let (field, ledger) = (&mut *self.field, &**self.txn);
        let (start, mut chosen, mut fits) = (field.gauges.mark(), Priced::new(), false);
        for &(price, unit) in units {
            if fits || field.is_gone(unit) {
                continue;
            }
            let mark = field.gauges.mark();
            if self.terms.take(field, ledger, unit) {
                chosen.push((price, unit));
                fits = scale.shift(field, ledger, unit, false);
            } else {
                field.gauges.roll_back(mark);
                self.was_refused = true;
                self.tab.note_refusal(&field[unit]);
            }
        }
        // The last one made the difference, so it is needed.
        for &(_, unit) in chosen.iter().rev().skip(1).take_while(|_| fits) {
            if scale.shift(field, ledger, unit, true) {
                field.units[unit].is_taken = false;
            } else {
                scale.shift(field, ledger, unit, false);
            }
        }
        chosen.retain(|&mut (_, unit)| std::mem::take(&mut field.units[unit].is_taken));
        field.gauges.roll_back(start);
        fits.then(|| {
            (chosen.iter().fold(Price::default(), |sum, (price, _)| sum.and(*price)), chosen)
        })
    }
}
