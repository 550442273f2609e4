//! Taking units until the claimant would fit: on each node the cheapest that make room for one more
//! pod, and among the nodes the cheapest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::field::{DueTo, Field, Leads, Unit, UnitId};
use super::propose::Seeker;
use super::terms::{Aim, Price, Terms};
use crate::model::{Ceiling, Demand, Interned, Offer, Resource, Restraint, Shape};
use crate::place::{Placer, first_choice};
use crate::state::{Ledger, NodeId, Savepoint, Sketch, Tenure, Transaction};

type Priced = SmallVec<[(Price, UnitId); 16]>;

/// What the hunts of one search have come to.
#[derive(Clone, Copy, Default)]
pub struct Tab {
    /// About one for each pod that was looked at.
    pub work: u64,
    /// The most pods that evictions made room for.
    pub reach: u32,
    pub restraint: Option<Restraint>,
}

impl Tab {
    fn note_refusal(&mut self, unit: &Unit) {
        if unit.dues.iter().any(|due| due.to == DueTo::Budget) {
            self.restraint = Some(Restraint::Budget);
        }
    }
}

/// One try. Whatever it takes is given back when it is dropped.
pub struct Hunt<'h, 'l> {
    pub field: &'h mut Field,
    pub txn: &'h mut Transaction<'l>,
    pub placer: &'h mut Placer,
    pub seeker: &'h Seeker<'h>,
    pub terms: Terms,
    pub taken: Vec<(Price, UnitId)>,
    pub leads: Leads,
    /// A gauge refused some unit, so that another choice might have gone further.
    pub was_refused: bool,
    /// Every unit is one pod, and was found to be needed on its node with all that has been taken there.
    pub is_tight: bool,
    /// The nodes on which units were taken.
    cleared: FxHashSet<NodeId>,
    pub tab: &'h mut Tab,
    /// The nodes with the units taken so far gone, and the claimant's pods so far in their place.
    sketches: FxHashMap<NodeId, Sketch>,
    start: Savepoint,
}

impl Drop for Hunt<'_, '_> {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl<'h, 'l> Hunt<'h, 'l> {
    pub fn new(
        field: &'h mut Field,
        txn: &'h mut Transaction<'l>,
        placer: &'h mut Placer,
        seeker: &'h Seeker<'h>,
        terms: Terms,
        tab: &'h mut Tab,
    ) -> Self {
        let (start, leads, sketches) = (txn.savepoint(), Leads::default(), FxHashMap::default());
        Self {
            field,
            txn,
            placer,
            seeker,
            terms,
            taken: Vec::new(),
            leads,
            was_refused: false,
            is_tight: true,
            cleared: FxHashSet::default(),
            tab,
            sketches,
            start,
        }
    }

    pub fn give_up(&mut self) {
        self.taken.drain(..).for_each(|(_, unit)| self.field.units[unit].is_taken = false);
        self.field.gauges.roll_back(0);
        self.txn.roll_back(self.start);
    }

    /// Makes room for the pods that the claimant would choose first, the largest first.
    pub fn clear_nodes(&mut self) -> bool {
        let mut offers = SmallVec::<[Offer; 1]>::new();
        first_choice(self.seeker.want, &mut offers);
        offers.sort_by_cached_key(|offer| {
            let cost = offer.shape.demand.cost(None);
            Reverse([Resource::Gpu, Resource::Cpu, Resource::Memory].map(|each| cost.get(&each)))
        });
        let is_clear = offers.iter().all(|offer| self.clear_for(&offer.shape, offer.count));
        is_clear.then(|| self.suppose_gone()).is_some()
    }

    /// The same, for pods whose nodes are given.
    pub fn clear_these(&mut self, pods: &[(NodeId, Interned<Demand>)]) -> bool {
        for (node, demand) in pods {
            let Some((_, units)) = self.weigh(*node, demand) else { return false };
            self.seat(*node, demand, &units);
        }
        self.suppose_gone();
        true
    }

    fn clear_for(&mut self, shape: &Interned<Shape>, pods: u32) -> bool {
        let suitable = self.placer.suitable(self.txn, &shape.rules).clone();
        let lead = |ledger: &Ledger, price, node: NodeId| {
            Reverse((price, ledger.name_order()[node.index()], node))
        };
        let mut heap = self.leads.nodes.remove(shape).unwrap_or_else(|| {
            let nodes = suitable.ones().map(NodeId::new);
            let leads = nodes.filter_map(|node| {
                let (price, _) = self.weigh(node, &shape.demand)?;
                Some(lead(self.txn, price, node))
            });
            leads.collect::<BinaryHeap<_>>()
        });
        // A lead's price may be out of date, so each is weighed again when it comes to the top.
        for seated in 1..=pods {
            let (node, units) = loop {
                let Some(Reverse((hoped, _, node))) = heap.pop() else { return false };
                match self.weigh(node, &shape.demand) {
                    Some((price, _)) if price > hoped => heap.push(lead(self.txn, price, node)),
                    Some((_, units)) => break (node, units),
                    None => {}
                }
            };
            if self.terms.aim == Aim::Evict {
                self.tab.reach = self.tab.reach.max(seated);
            }
            // A gang is paid for once, so its other nodes have become cheaper.
            let eased = self.seat(node, &shape.demand, &units);
            let eased = eased.into_iter().filter(|node| suitable.contains(node.index()));
            heap.extend(eased.map(|node| lead(self.txn, Price::default(), node)));
        }
        self.leads.nodes.insert(shape.clone(), heap);
        true
    }

    /// Takes units that were just weighed, and puts a pod in their place. Returns the nodes that changed.
    fn seat(&mut self, node: NodeId, demand: &Demand, units: &Priced) -> SmallVec<[NodeId; 2]> {
        let mut changed = SmallVec::<[NodeId; 2]>::new();
        self.is_tight &= units.is_empty() || self.cleared.insert(node);
        for &(price, unit) in units {
            self.is_tight &= self.field[unit].seats.len() == 1;
            self.terms.take(self.field, self.txn, unit);
            self.field.units[unit].is_taken = true;
            self.taken.push((price, unit));
            for seat in self.field.seats_hanging_on(unit) {
                let sketch = self
                    .sketches
                    .entry(seat.node)
                    .or_insert_with(|| Sketch::of(&self.txn[seat.node]));
                sketch.remove(&self.txn[seat.allocation]);
                changed.push(seat.node);
                changed.dedup();
            }
        }
        let sketch = self.sketches.entry(node).or_insert_with(|| Sketch::of(&self.txn[node]));
        sketch.add(&self.txn[node], demand);
        changed.push(node);
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    /// The cheapest units whose going would let one more pod on a node.
    fn weigh(&mut self, id: NodeId, demand: &Demand) -> Option<(Price, Priced)> {
        let node = &self.txn[id];
        let sketch = self.sketches.get(&id).cloned().unwrap_or_else(|| Sketch::of(node));
        if sketch.slots(node, demand) > 0 {
            return Some(Default::default());
        }
        let (field, seats) = (&*self.field, self.field.seats_on(id));
        self.tab.work += 1 + seats.len() as u64;
        let present =
            seats.iter().map(|&seat| field.seats[seat].unit).filter(|&unit| !field.is_gone(unit));
        let units = present.flat_map(|unit| field.chain(unit));
        let mut units: Priced =
            units.filter_map(|unit| Some((self.terms.price(field, unit)?, unit))).collect();
        units.sort_unstable_by_key(|&(price, unit)| (price, Reverse(field[unit].rank)));
        units.dedup();
        let size = field[units.first()?.1].size;
        let are_alike = units.iter().all(|&(_, unit)| field[unit].size == size);
        let cards = self.cards_by_price(id, &units);

        let mut best = self.weigh_in_order(id, demand, sketch.clone(), &units);
        let mut consider = |hunt: &mut Self, units: &Priced| {
            let other = hunt.weigh_in_order(id, demand, sketch.clone(), units);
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
        let total = |card| {
            let same = units.iter().zip(&cards).filter(|&(_, other)| *other == card);
            same.fold(Price::default(), |sum, ((price, _), _)| sum.and(*price))
        };
        let by_card =
            units.iter().zip(&cards).sorted_by_cached_key(|&(_, &card)| (total(card), card));
        Some(by_card.map(|(unit, _)| *unit).collect())
    }

    /// Takes units in this order until the pod fits, and gives back those that it fits without.
    fn weigh_in_order(
        &mut self,
        id: NodeId,
        demand: &Demand,
        mut sketch: Sketch,
        units: &Priced,
    ) -> Option<(Price, Priced)> {
        let (field, ledger) = (&mut *self.field, &**self.txn);
        let shift = |field: &Field, sketch: &mut Sketch, unit: UnitId, is_back: bool| {
            let here = field.seats_on(id);
            let here = &here[here.partition_point(|&seat| seat < field[unit].seats.start)..];
            let own = here.iter().take_while(|&&seat| seat < field[unit].seats.end);
            for &seat in own.filter(|&&seat| field.hangs_on(seat, unit)) {
                let allocation = &ledger[field.seats[seat].allocation];
                if is_back { sketch.restore(allocation) } else { sketch.remove(allocation) }
            }
            sketch.slots(&ledger[id], demand) > 0
        };
        let (start, mut chosen, mut fits) = (field.gauges.mark(), Priced::new(), false);
        for &(price, unit) in units {
            if fits || field.is_gone(unit) {
                continue;
            }
            let mark = field.gauges.mark();
            if self.terms.take(field, ledger, unit) {
                chosen.push((price, unit));
                fits = shift(field, &mut sketch, unit, false);
            } else {
                field.gauges.roll_back(mark);
                self.was_refused = true;
                self.tab.note_refusal(&field[unit]);
            }
        }
        // The last one made the difference, so it is needed.
        for &(_, unit) in chosen.iter().rev().skip(1).take_while(|_| fits) {
            if shift(field, &mut sketch, unit, true) {
                field.units[unit].is_taken = false;
            } else {
                shift(field, &mut sketch, unit, false);
            }
        }
        chosen.retain(|&mut (_, unit)| std::mem::take(&mut field.units[unit].is_taken));
        field.gauges.roll_back(start);
        fits.then(|| {
            (chosen.iter().fold(Price::default(), |sum, (price, _)| sum.and(*price)), chosen)
        })
    }

    /// Has the ledger suppose that the units taken are leaving.
    fn suppose_gone(&mut self) {
        self.sketches.clear();
        for &(_, unit) in &self.taken {
            for seat in &self.field.seats[self.field[unit].seats.clone()] {
                if self.txn[seat.allocation].tenure == Tenure::Staying {
                    self.txn.suppose(seat.allocation, Tenure::Leaving);
                }
            }
        }
    }

    /// Takes units until no limit is in the claimant's way.
    pub fn clear_limits(&mut self) -> bool {
        let Seeker { account, cost, .. } = *self.seeker;
        let overrun = |ledger: &Ledger| ledger.would_overrun(account, cost, Tenure::Held);
        while let Some(first) = overrun(self.txn) {
            let queue = self.txn.queues.find(&first.queue);
            let helps = |field: &Field, ledger: &Ledger, unit: UnitId| {
                let own = field.groups[field[unit].group].queue;
                let is_below =
                    own.is_some_and(|own| ledger.queues.lineage(own).any(|id| Some(id) == queue));
                let counts = match first.ceiling {
                    Ceiling::Limit => is_below,
                    Ceiling::Guarantee => is_below && field[unit].is_protected,
                    Ceiling::Unlent => !is_below,
                };
                counts && !field.cost(unit).get(&first.resource).is_zero()
            };
            if !self.take_until(helps, |ledger| overrun(ledger).as_ref() != Some(&first)) {
                return false;
            }
        }
        true
    }

    /// Takes the units that help, the cheapest first, until that is enough.
    pub fn take_until(
        &mut self,
        helps: impl Fn(&Field, &Ledger, UnitId) -> bool,
        is_enough: impl Fn(&Ledger) -> bool,
    ) -> bool {
        let units = self.leads.cheapest_first.take().unwrap_or_else(|| {
            self.tab.work += self.field.units.len() as u64;
            let priced = (0..self.field.units.len()).filter_map(|unit| {
                Some((self.terms.price(self.field, unit)?, Reverse(self.field[unit].rank), unit))
            });
            priced.sorted_unstable().map(|(.., unit)| unit).collect()
        });
        let mut is_done = is_enough(self.txn);
        for &unit in &units {
            if is_done {
                break;
            } else if self.field.is_gone(unit) || !helps(self.field, self.txn, unit) {
                continue;
            }
            let Some(price) = self.terms.price(self.field, unit) else { continue };
            let mark = self.field.gauges.mark();
            if self.terms.take(self.field, self.txn, unit) {
                self.tab.work += self.field[unit].seats.len() as u64;
                self.is_tight = false;
                self.taken.push((price, unit));
                self.field
                    .seats_hanging_on(unit)
                    .for_each(|seat| self.txn.suppose(seat.allocation, Tenure::Leaving));
                is_done = is_enough(self.txn);
            } else {
                self.field.gauges.roll_back(mark);
                self.was_refused = true;
                self.tab.note_refusal(&self.field[unit]);
            }
        }
        self.leads.cheapest_first = Some(units);
        is_done
    }
}
