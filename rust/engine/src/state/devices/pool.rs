//! One pool, as its newest slices show it, and what its devices count for in a queue.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::{
    Access, Amount, Counter, Device, Name, PoolName, Resource, Resources, SliceSpec, Taint, Take,
};

pub struct Pool {
    pub name: PoolName,
    pub entries: Vec<Entry>,
    by_name: FxHashMap<Name, usize>,
    /// What there is of each counter.
    pub counters: Vec<Amount>,
    /// Set if all its devices are on one node.
    pub node: Option<Name>,
    /// All its slices have come, and they agree. Otherwise nothing more of it is given out.
    pub is_sound: bool,
    pub resource: Option<Resource>,
    /// What it is worth when all of it is in use.
    pub size: Amount,
    /// The version of the inventory in which it was made.
    pub stamp: u64,
}

pub struct Entry {
    pub device: Arc<Device>,
    /// With those of rules.
    pub taints: Vec<Taint>,
    /// By the counter's index.
    pub draws: SmallVec<[(usize, Amount); 2]>,
    /// In cards.
    pub worth: Amount,
    /// Spans all the counters of the sets that it draws on: its card's.
    pub card: Range<usize>,
    /// What the devices are worth that draw on each of its counters.
    pub rivals: Amount,
}

impl Entry {
    /// A share is worth its largest part of any capacity.
    pub fn worth_of(&self, consumed: impl Iterator<Item = Amount>) -> Amount {
        let parts = consumed
            .zip(&self.device.capacities)
            .map(|(part, each)| self.worth.scaled(part, each.total));
        parts.max().filter(|_| self.device.is_shareable).unwrap_or(self.worth)
    }

    /// What a share takes of each capacity.
    pub fn consumed<'a>(&'a self, share: &'a [(Name, Amount)]) -> impl Iterator<Item = Amount> {
        let of = |name: &Name| {
            share.iter().find(|(other, _)| other == name).map_or(Amount::ZERO, |&(_, part)| part)
        };
        self.device.capacities.iter().map(move |each| of(&each.name))
    }
}

impl Pool {
    /// `slices` is not empty, and `more_taints` tells those that rules give a device.
    pub fn new(
        slices: &[&SliceSpec],
        resource: Option<Resource>,
        more_taints: impl Fn(&Device) -> Vec<Taint>,
        stamp: u64,
    ) -> Self {
        let newest = slices.iter().copied().max_set_by_key(|slice| slice.generation);
        let counters = newest
            .iter()
            .enumerate()
            .flat_map(|(slice, spec)| spec.counters.iter().map(move |each| (slice, each)));
        let counters = counters.collect_vec();
        let places = counters
            .iter()
            .enumerate()
            .map(|(index, &(slice, each))| ((&each.set, &each.name), (slice, index)))
            .into_group_map();
        let sets = counters
            .iter()
            .enumerate()
            .map(|(index, &(slice, each))| ((slice, &each.set), index))
            .into_group_map();
        let mut is_sound = newest.len() == newest[0].count;
        let mut entries = Vec::new();
        for (own, slice) in newest.iter().enumerate() {
            for device in &slice.devices {
                // Older clusters keep a set's name to its slice, and newer ones to its pool.
                let find = |Counter { set, name, amount }: &Counter| {
                    let &(_, index) =
                        places.get(&(set, name))?.iter().min_by_key(|&&(slice, _)| slice != own)?;
                    Some((index, *amount))
                };
                let draws: SmallVec<[(usize, Amount); 2]> =
                    device.draws.iter().filter_map(find).collect();
                is_sound &= draws.len() == device.draws.len();
                let parts = draws.iter().map(|&(index, amount)| {
                    (&counters[index].1.set, Amount::ONE.scaled(amount, counters[index].1.amount))
                });
                let drawn =
                    parts.into_grouping_map().max().into_values().reduce(|sum, part| sum + part);
                let card = draws.iter().flat_map(|&(index, _)| {
                    let set = &sets[&(counters[index].0, &counters[index].1.set)];
                    [set[0], set[set.len() - 1] + 1]
                });
                let card = card.minmax().into_option().map_or(0..0, |(start, end)| start..end);
                entries.push(Entry {
                    taints: device.taints.iter().cloned().chain(more_taints(device)).collect(),
                    worth: device
                        .size
                        .map(|rate| rate.in_cards(Amount::ONE))
                        .or(drawn)
                        .unwrap_or(Amount::ONE),
                    device: Arc::clone(device),
                    draws,
                    card,
                    rivals: Amount::ZERO,
                });
            }
        }
        let mut drawers = vec![Amount::ZERO; counters.len()];
        for entry in &entries {
            entry
                .draws
                .iter()
                .for_each(|&(index, _)| drawers[index] = drawers[index] + entry.worth);
        }
        for entry in &mut entries {
            entry.rivals =
                entry.draws.iter().fold(Amount::ZERO, |sum, &(index, _)| sum + drawers[index]);
        }
        let by_name: FxHashMap<_, _> =
            entries.iter().map(|entry| entry.device.name.clone()).zip(0..).collect();
        let counters = counters.iter().map(|(_, each)| each.amount).collect_vec();
        Self {
            name: newest[0].pool.clone(),
            is_sound: is_sound && by_name.len() == entries.len(),
            node: match entries.iter().map(|entry| &entry.device.access).all_equal_value() {
                Ok(Access::Node(node)) => Some(node.clone()),
                _ => None,
            },
            size: size(&entries, counters.clone()),
            entries,
            by_name,
            counters,
            resource,
            stamp,
        }
    }

    pub fn find(&self, device: &Name) -> Option<usize> {
        self.by_name.get(device).copied()
    }

    pub fn counted(&self, worth: Amount) -> Resources {
        self.resource.iter().map(|resource| (resource.clone(), worth)).collect()
    }

    /// `None` if it has no such device.
    pub fn worth_of(&self, take: &Take) -> Option<Amount> {
        let entry = &self.entries[self.find(&take.device)?];
        Some(match &take.consumed {
            _ if take.is_admin => Amount::ZERO,
            Some(share) => entry.worth_of(entry.consumed(share)),
            None => entry.worth,
        })
    }
}

/// Partitions overlap, so only those count that could be in use together, the largest first.
fn size(entries: &[Entry], mut counters: Vec<Amount>) -> Amount {
    let mut size = Amount::ZERO;
    for entry in entries.iter().sorted_by_key(|entry| Reverse(entry.worth)) {
        if entry.draws.iter().all(|&(index, amount)| amount <= counters[index]) {
            entry.draws.iter().for_each(|&(index, amount)| {
                counters[index] = counters[index].saturating_sub(amount)
            });
            size = size + entry.worth;
        }
    }
    // Each slice was rounded down.
    size.round_up_to(Amount::MILLI)
}
