//! Taking units until the claimant would fit: on each node the cheapest that make room for one more
//! pod, and among the nodes the cheapest first.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::field::{DueTo, Field, Leads, Unit, UnitId};
use super::propose::Seeker;
use super::terms::{Aim, Price, Terms};
use super::weigh::{Newcomer, Priced};
use crate::model::{Ceiling, Company, Interned, Offer, Resource, Restraint, Want};
use crate::place::Placer;
use crate::state::{Allocation, Ledger, NodeId, Pick, Savepoint, Sketch, Tenure, Transaction};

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
    pub(super) fn note_refusal(&mut self, unit: &Unit) {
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
    /// Every unit is one pod, and was found to be needed on its node with all that has been taken
    /// there.
    pub is_tight: bool,
    /// The nodes on which units were taken.
    cleared: FxHashSet<NodeId>,
    pub tab: &'h mut Tab,
    /// The nodes with the units taken so far gone, and the claimant's pods so far in their place.
    pub sketches: FxHashMap<NodeId, Sketch>,
    /// More than a node's room decides where the claimant's pods may go. A sketch cannot show that,
    /// so the slower ledger is used in its place.
    pub is_ruled: bool,
    /// In that case, nodes that the claimant is known to fit.
    pub sites: Vec<NodeId>,
    /// Those of the claimant's pods, one for each set of ties and crowds.
    companies: Vec<&'h Company>,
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
        let is_ruled = !seeker.want.is_plain() || txn.totals().has_strict_zones;
        let companies =
            seeker.want.offers().into_iter().filter_map(|offer| offer.company.as_deref());
        Self {
            is_ruled,
            sites: Vec::new(),
            companies: companies.unique_by(|each| (&each.ties, &each.crowds)).collect(),
            field,
            txn,
            placer,
            seeker,
            terms,
            taken: Vec::new(),
            leads,
            was_refused: false,
            is_tight: !is_ruled,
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

    /// Makes room for the pods that the claimant would choose first.
    pub fn clear_nodes(&mut self) -> bool {
        let (start, want) = (self.txn.savepoint(), self.seeker.want);
        let is_clear = if want.is_confined() {
            self.clear_domains(&want.hardest_first())
        } else {
            self.clear_pods(want, None)
        };
        is_clear.then(|| self.suppose_gone(start)).is_some()
    }

    /// The same, for pods whose nodes are given.
    pub fn clear_these(&mut self, holds: &[Allocation]) -> bool {
        let start = self.txn.savepoint();
        for Allocation { node, demand, company, .. } in holds {
            let pod = self.newcomer(demand, company.as_ref());
            let Some((_, units)) = self.weigh(*node, &pod) else { return false };
            self.seat(*node, &pod, &units);
        }
        self.suppose_gone(start);
        true
    }

    /// For a want without topology rules, among some nodes or all. The largest pods go first.
    pub fn clear_pods(&mut self, want: &Want, among: Option<&[NodeId]>) -> bool {
        let (all, mut offers) = (want.offers(), want.first_choice());
        offers.sort_by_cached_key(|offer| {
            let cost = offer.shape.demand.cost(None);
            (
                offer.follows(all.iter().copied()),
                Reverse(Resource::MAIN.map(|each| cost.get(&each))),
            )
        });
        let is_clear = offers.iter().all(|offer| self.clear_for(offer, among));
        if among.is_some() {
            self.leads.nodes.clear();
        }
        is_clear
    }

    fn clear_for(&mut self, offer: &Offer, among: Option<&[NodeId]>) -> bool {
        let Offer { shape, company, count, .. } = offer;
        let mut suitable = self.placer.suitable(self.txn, &shape.rules).clone();
        if let Some(nodes) = among {
            suitable = nodes
                .iter()
                .map(|node| node.index())
                .filter(|&node| suitable.contains(node))
                .collect();
        }
        let lead = |ledger: &Ledger, price, node: NodeId| {
            Reverse((price, ledger.name_order()[node.index()], node))
        };
        let mut heap = self.leads.nodes.remove(shape);
        for seated in 1..=*count {
            let pod = self.newcomer(&shape.demand, company.as_ref());
            // A node that was closed to an earlier pod may be open to this one, as when a spread
            // has evened out.
            let mut may_look_anew = heap.is_none() || company.is_some();
            let heap = heap.get_or_insert_default();
            // A lead's price may be out of date, so each is weighed again when it comes to the top.
            let (node, units) = loop {
                let Some(Reverse((hoped, _, node))) = heap.pop() else {
                    if !std::mem::take(&mut may_look_anew) {
                        return false;
                    }
                    heap.extend(suitable.ones().map(NodeId::new).filter_map(|node| {
                        let (price, _) = self.weigh(node, &pod)?;
                        Some(lead(self.txn, price, node))
                    }));
                    continue;
                };
                match self.weigh(node, &pod) {
                    Some((price, _)) if price > hoped => heap.push(lead(self.txn, price, node)),
                    Some((_, units)) => break (node, units),
                    None => {}
                }
            };
            if self.terms.aim == Aim::Evict {
                self.tab.reach = self.tab.reach.max(seated);
            }
            // A gang is paid for once, so its other nodes have become cheaper.
            let eased = self.seat(node, &pod, &units);
            let eased = eased.into_iter().filter(|node| suitable.contains(node.index()));
            heap.extend(eased.map(|node| lead(self.txn, Price::default(), node)));
        }
        self.leads.nodes.extend(heap.map(|heap| (shape.clone(), heap)));
        true
    }

    /// Takes units that were just weighed, and puts a pod in their place. Returns the nodes that
    /// changed.
    fn seat(&mut self, node: NodeId, pod: &Newcomer<'_>, units: &Priced) -> SmallVec<[NodeId; 2]> {
        let mut changed: SmallVec<[NodeId; 2]> = smallvec![node];
        self.is_tight &= units.is_empty() || self.cleared.insert(node);
        for &(price, unit) in units {
            self.is_tight &= self.field[unit].seats.len() == 1;
            self.terms.take(self.field, self.txn, unit);
            self.field.units[unit].is_taken = true;
            self.taken.push((price, unit));
            for seat in self.field.seats_hanging_on(unit) {
                if self.is_ruled {
                    self.txn.suppose(seat.allocation, Tenure::Leaving);
                } else {
                    let sketch = self
                        .sketches
                        .entry(seat.node)
                        .or_insert_with(|| Sketch::of(&self.txn[seat.node]));
                    sketch.remove(&self.txn[seat.allocation]);
                }
                changed.push(seat.node);
            }
        }
        if self.is_ruled {
            self.stand_in(node, pod);
        } else {
            let sketch = self.sketches.entry(node).or_insert_with(|| Sketch::of(&self.txn[node]));
            sketch.add(&self.txn[node], pod.demand);
        }
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    /// Charges a hold, for the pods that follow to be judged beside it.
    fn stand_in(&mut self, node: NodeId, Newcomer { demand, company, .. }: &Newcomer<'_>) {
        let pick = self.txn[node].room(Tenure::Held).map(|room| room.tightest(demand));
        let Pick { open: mut cards, fresh } = pick.unwrap_or_default();
        cards.extend((0..fresh).map(|_| self.txn.new_card()));
        let provisions = company.and_then(|company| self.txn.provide(&company.unbound, node).ok());
        let needs = company.and_then(|company| company.needs.as_ref());
        let grants = needs.and_then(|needs| self.txn.allot(needs, node, Tenure::Held, false));
        self.txn.charge(Allocation {
            company: company.cloned(),
            grants: grants.unwrap_or_default(),
            provisions: provisions.unwrap_or_default(),
            ..Allocation::new(node, Interned::clone(demand), cards, Tenure::Held)
        });
        self.sites.push(node);
    }

    /// `None` for a unit that may not go, that is the claimant's own, or that it must be near.
    pub fn price(&self, unit: UnitId) -> Option<Price> {
        let is_partner = |own: &Company, other: &Company| own.attraction_to(other).is_some();
        self.terms.price(self.field, unit).filter(|_| {
            self.field[unit].workload != self.seeker.workload && !self.is_related(unit, is_partner)
        })
    }

    /// Whether one of the claimant's pods stands in some relation to one of a unit's.
    pub fn is_related(&self, unit: UnitId, relation: impl Fn(&Company, &Company) -> bool) -> bool {
        let seats = || self.field.seats[self.field[unit].seats.clone()].iter();
        let others =
            || seats().filter_map(|seat| self.txn[seat.allocation].company.as_ref()).dedup();
        self.companies.iter().any(|own| others().any(|other| relation(own, other)))
    }

    /// Has the ledger suppose that the units taken are leaving, and nothing else that it has since
    /// `start`.
    fn suppose_gone(&mut self, start: Savepoint) {
        self.sketches.clear();
        self.txn.roll_back(start);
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
            let priced = (0..self.field.units.len())
                .filter_map(|unit| Some((self.price(unit)?, Reverse(self.field[unit].rank), unit)));
            priced.sorted_unstable().map(|(.., unit)| unit).collect()
        });
        let mut is_done = is_enough(self.txn);
        for &unit in &units {
            if is_done {
                break;
            } else if self.field.is_gone(unit) || !helps(self.field, self.txn, unit) {
                continue;
            }
            let Some(price) = self.price(unit) else { continue };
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
