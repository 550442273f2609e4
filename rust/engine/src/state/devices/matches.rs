//! Which devices a filter lets through. That is worked out once for each pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::Devices;
use super::pool::Pool;
use crate::model::{
    Amount, Choice, DeviceFault, Filter, Interned, Name, Need, PoolName, Resources, Selector, Text,
    earliest,
};
use crate::state::Ledger;

#[derive(Clone, Default)]
pub struct Matches {
    /// The version of the inventory.
    as_of: u64,
    /// Only those in which something is selected.
    pub pools: FxHashMap<PoolName, Matched>,
    /// For each pool in which a selector fails, the first such device.
    faults: BTreeMap<PoolName, (usize, Text)>,
    /// A field that keeps some device from being selected.
    unsupported: BTreeMap<PoolName, Name>,
    /// What the cheapest usable device costs.
    least: Resources,
}

/// By the devices' indexes.
#[derive(Clone)]
pub struct Matched {
    pub selected: FixedBitSet,
    /// Those that it tolerates, in a pool that is sound.
    pub usable: FixedBitSet,
    least: Option<Resources>,
}

impl Matches {
    fn judge(&mut self, filter: &Filter, pool: &Pool) {
        let none = || FixedBitSet::with_capacity(pool.entries.len());
        let (mut selected, mut usable, mut least) = (none(), none(), None::<Amount>);
        for (index, entry) in pool.entries.iter().enumerate() {
            let consumed = match Selector::all_select(&filter.selectors, &entry.device) {
                Ok(is_selected) => is_selected.then(|| filter.consumption(&entry.device)).flatten(),
                Err(fault) => {
                    self.faults.insert(pool.name.clone(), (index, fault));
                    return;
                }
            };
            let Some(consumed) = consumed else { continue };
            if let Some(field) = &entry.device.unsupported {
                self.unsupported.insert(pool.name.clone(), field.clone());
                continue;
            }
            selected.insert(index);
            if pool.is_sound
                && entry
                    .taints
                    .iter()
                    .all(|taint| filter.tolerations.iter().any(|each| each.covers(taint)))
            {
                usable.insert(index);
                least = earliest(least, Some(entry.worth_of(consumed.into_iter())));
            }
        }
        if !selected.is_clear() {
            self.pools.insert(
                pool.name.clone(),
                Matched { selected, usable, least: least.map(|least| pool.counted(least)) },
            );
        }
    }
}

/// Of each resource, the least that any of them has.
fn lowest(costs: impl Iterator<Item = Resources>) -> Resources {
    let lower = |one: Resources, other: Resources| {
        one.iter().map(|(each, amount)| (each.clone(), amount.min(other.get(&each)))).collect()
    };
    costs.reduce(lower).unwrap_or_default()
}

impl Devices {
    pub(super) fn matches(&self, filter: &Interned<Filter>) -> Arc<Matches> {
        let mut all = self.matches.borrow_mut();
        let (known, pools) = (all.entry(filter), &self.inventory.pools);
        if known.as_of != self.inventory.version {
            let matches = Arc::make_mut(known);
            let as_of = std::mem::replace(&mut matches.as_of, self.inventory.version);
            let is_same = |name: &PoolName| pools.get(name).is_some_and(|pool| pool.stamp <= as_of);
            matches.pools.retain(|name, _| is_same(name));
            matches.faults.retain(|name, _| is_same(name));
            matches.unsupported.retain(|name, _| is_same(name));
            pools
                .values()
                .filter(|pool| pool.stamp > as_of)
                .for_each(|pool| matches.judge(filter, pool));
            matches.least =
                lowest(matches.pools.values().filter_map(|matched| matched.least.clone()));
        }
        Arc::clone(known)
    }

    /// What a queue pays at least for one choice, or `None` if it has no device.
    pub(super) fn least_for(&self, choice: &Choice) -> Option<Resources> {
        let matches = self.matches(&choice.filter);
        let count = if choice.is_admin { 0 } else { choice.count.unwrap_or(1) };
        (!matches.pools.is_empty()).then(|| matches.least.times(count))
    }

    pub fn least_worth(&self, need: &Need) -> Resources {
        let mut sum = Resources::default();
        for choices in &need.requests {
            sum += &lowest(choices.iter().filter_map(|choice| self.least_for(choice)));
        }
        sum
    }

    /// If one of its requests has no usable device, how many that selects.
    pub fn selected_in_vain(&self, need: &Need) -> Option<usize> {
        need.requests.iter().find_map(|choices| {
            let (mut selected, mut usable) = (0, 0);
            for matches in choices.iter().map(|choice| self.matches(&choice.filter)) {
                for matched in matches.pools.values() {
                    selected += matched.selected.count_ones(..);
                    usable += matched.usable.count_ones(..);
                }
            }
            (usable == 0).then_some(selected)
        })
    }
}

impl Ledger {
    /// What is wrong with a claim, given the devices that some nodes reach.
    pub fn fault_of(&self, need: &Need, nodes: &FixedBitSet) -> Option<DeviceFault> {
        let is_reached = |name: &PoolName, index: usize| {
            let pool = &self.devices.inventory.pools[name];
            let access = &pool.entries[index].device.access;
            match &pool.node {
                Some(node) => self.find_node(node).is_some_and(|id| nodes.contains(id.index())),
                None => self.node_ids().filter(|id| nodes.contains(id.index())).any(|id| {
                    self[id]
                        .spec
                        .as_ref()
                        .is_some_and(|spec| access.includes(&self[id].name, &spec.labels))
                }),
            }
        };
        need.requests.iter().find_map(|choices| {
            let all = || choices.iter().map(|choice| self.devices.matches(&choice.filter));
            let broken = all().find_map(|matches| {
                let (_, (_, fault)) =
                    matches.faults.iter().find(|(name, (index, _))| is_reached(name, *index))?;
                Some(DeviceFault::Unreadable(fault.clone()))
            });
            let unsupported =
                || all().find_map(|matches| matches.unsupported.values().next().cloned());
            broken.or_else(|| {
                unsupported()
                    .filter(|_| all().all(|matches| matches.pools.is_empty()))
                    .map(DeviceFault::Unsupported)
            })
        })
    }
}
