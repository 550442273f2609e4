//! A scratch copy of what is left of the devices that one node reaches.

use smallvec::SmallVec;

use super::grants::{EVENTUALLY, Grant, LATER, NOW, Views};
use super::pool::{Entry, Pool};
use crate::model::{Amount, Take};
use crate::state::{AllocationId, Ledger, NodeId};

/// Of each of a device's capacities.
pub type Parts = SmallVec<[Amount; 2]>;

/// One device.
#[derive(Clone)]
pub struct Slot<'l> {
    pub pool: &'l Pool,
    pub entry: &'l Entry,
    /// Where its pool's counters begin.
    counters: usize,
    pub is_reached: bool,
    is_taken: bool,
    /// How many shares it has in the view that has the most, and whether it has some in every view.
    /// Its counters are drawn for the first.
    shares: u32,
    is_open: bool,
    free: Parts,
}

#[derive(Clone)]
pub struct Stock<'l> {
    /// Each with where its devices begin.
    pub pools: SmallVec<[(&'l Pool, usize); 2]>,
    pub slots: Vec<Slot<'l>>,
    counters: Vec<Amount>,
}

impl Slot<'_> {
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether the two are in the same state, and draw on the same counters.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.is_taken, self.shares, self.is_open, &self.free, &self.entry.draws)
            == (other.is_taken, other.shares, other.is_open, &other.free, &other.entry.draws)
            && (self.entry.draws.is_empty() || self.counters == other.counters)
            && self.entry.device.is_shareable == other.entry.device.is_shareable
            && self.entry.device.capacities == other.entry.device.capacities
    }
}

impl<'l> Stock<'l> {
    /// What is free in all of some views, if the `gone` had left, and without the grants that are
    /// `left_out`.
    pub fn new(
        ledger: &'l Ledger,
        id: NodeId,
        views: Views,
        gone: &[AllocationId],
        left_out: &[&Grant],
    ) -> Option<Self> {
        let (node, labels) = (&ledger[id].name, &ledger[id].spec.as_ref()?.labels);
        let mut whole = Self { pools: SmallVec::new(), slots: Vec::new(), counters: Vec::new() };
        let mut takes: SmallVec<[(Views, &Take); 16]> = SmallVec::new();
        for pool in ledger.devices.inventory.reached_from(node, labels) {
            whole.pools.push((pool, whole.slots.len()));
            whole.slots.extend(pool.entries.iter().map(|entry| Slot {
                pool,
                entry,
                counters: whole.counters.len(),
                is_reached: pool.node.is_some() || entry.device.access.includes(node, labels),
                is_taken: false,
                shares: 0,
                is_open: false,
                free: entry.device.capacities.iter().map(|each| each.total).collect(),
            }));
            whole.counters.extend(&pool.counters);
            for live in ledger
                .devices
                .register
                .in_pool(&pool.name)
                .filter(|live| !left_out.contains(&&*live.grant))
            {
                let (present, own) = (live.views(gone) & views, live.grant.allotment.takes.iter());
                takes.extend(
                    own.filter(|take| present != 0 && take.pool == pool.name)
                        .map(|take| (present, take)),
                );
            }
        }
        let left_in = |mut stock: Self, view: Views| {
            takes
                .iter()
                .filter(|(present, _)| present & view != 0)
                .for_each(|(_, take)| _ = stock.retake(take));
            stock
        };
        if takes.iter().all(|&(present, _)| present == views) {
            return Some(left_in(whole, views));
        }
        let each = [NOW, LATER, EVENTUALLY].into_iter().filter(|view| views & view != 0);
        each.map(|view| left_in(whole.clone(), view)).reduce(Self::least)
    }

    fn least(mut self, other: Self) -> Self {
        let lower = |own: &mut [Amount], others: &[Amount]| {
            own.iter_mut().zip(others).for_each(|(own, other)| *own = (*own).min(*other))
        };
        for (own, other) in self.slots.iter_mut().zip(&other.slots) {
            own.is_taken |= other.is_taken;
            own.is_open &= other.is_open;
            own.shares = own.shares.max(other.shares);
            lower(&mut own.free, &other.free);
        }
        lower(&mut self.counters, &other.counters);
        self
    }

    /// Takes what a claim has already. Returns whether that was free, or `None` if there is no such
    /// device.
    pub fn retake(&mut self, take: &Take) -> Option<bool> {
        let &(pool, first) = self.pools.iter().find(|(pool, _)| pool.name == take.pool)?;
        let slot = first + pool.find(&take.device)?;
        if take.is_admin {
            return Some(true);
        }
        let share: Option<Parts> =
            take.consumed.as_ref().map(|share| self.slots[slot].entry.consumed(share).collect());
        let was_free = self.has(slot, share.as_deref());
        self.take(slot, share.as_deref());
        Some(was_free)
    }

    /// Whether a device is free, or else this share of it.
    pub fn has(&self, slot: usize, share: Option<&[Amount]>) -> bool {
        let Slot { entry, counters, is_taken, shares, is_open, free, .. } = &self.slots[slot];
        !is_taken
            && share.map_or(*shares == 0, |share| {
                share.iter().zip(free).all(|(part, free)| part <= free)
            })
            && (*is_open
                || entry
                    .draws
                    .iter()
                    .all(|&(index, amount)| amount <= self.counters[counters + index]))
    }

    /// Returns whether it drew on the counters.
    pub fn take(&mut self, slot: usize, share: Option<&[Amount]>) -> bool {
        let slot = &mut self.slots[slot];
        let draws = !slot.is_open && !slot.is_taken;
        for &(index, amount) in slot.entry.draws.iter().take_while(|_| draws) {
            let left = &mut self.counters[slot.counters + index];
            *left = left.saturating_sub(amount);
        }
        match share {
            Some(share) => {
                slot.free
                    .iter_mut()
                    .zip(share)
                    .for_each(|(free, &part)| *free = free.saturating_sub(part));
                (slot.shares, slot.is_open) = (slot.shares + 1, true);
            }
            None => slot.is_taken = true,
        }
        draws
    }

    /// Undoes the last taking, which was of something free.
    pub fn put_back(&mut self, slot: usize, share: Option<&[Amount]>, drew: bool) {
        let slot = &mut self.slots[slot];
        for &(index, amount) in slot.entry.draws.iter().take_while(|_| drew) {
            self.counters[slot.counters + index] = self.counters[slot.counters + index] + amount;
        }
        match share {
            Some(share) => {
                slot.free.iter_mut().zip(share).for_each(|(free, &part)| *free = *free + part);
                (slot.shares, slot.is_open) = (slot.shares - 1, !drew);
            }
            None => slot.is_taken = false,
        }
    }

    /// From 0 to 1, how much is left of the device if it is shared, or else of the card that it is
    /// cut from.
    pub fn slack(&self, slot: usize) -> f64 {
        let Slot { pool, entry, counters, free, is_open, .. } = &self.slots[slot];
        let part = |left: Amount, total: Amount| {
            left.approximate() / total.approximate().max(f64::MIN_POSITIVE)
        };
        let mean = |parts: &mut dyn ExactSizeIterator<Item = f64>| {
            if parts.len() == 0 { 1.0 } else { (parts.len() as f64).recip() * parts.sum::<f64>() }
        };
        match is_open {
            true => mean(
                &mut free
                    .iter()
                    .zip(&entry.device.capacities)
                    .map(|(&left, each)| part(left, each.total)),
            ),
            false => mean(
                &mut entry
                    .card
                    .clone()
                    .map(|index| part(self.counters[counters + index], pool.counters[index])),
            ),
        }
    }
}
