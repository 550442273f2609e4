//! The pools that there are, and which nodes reach them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::pool::Pool;
use crate::model::{
    ClassSpec, Device, Labels, Name, PoolName, Resource, Resources, Selector, SliceSpec, TaintRule,
};
use crate::state::{Ledger, file};

#[derive(Clone, Default)]
pub struct Inventory {
    slices: FxHashMap<Name, Arc<SliceSpec>>,
    slices_of: FxHashMap<PoolName, BTreeSet<Name>>,
    pub classes: FxHashMap<Name, Arc<ClassSpec>>,
    rules: BTreeMap<Name, TaintRule>,
    resources: Vec<(Name, Resource)>,
    /// Those to make anew.
    outdated: BTreeSet<PoolName>,
    pub(super) pools: FxHashMap<PoolName, Arc<Pool>>,
    /// By node, those that only it reaches. The others are *afar*.
    local: FxHashMap<Name, Vec<Arc<Pool>>>,
    afar: Vec<Arc<Pool>>,
    pub(super) version: u64,
}

impl Inventory {
    /// Returns whether anything changed.
    pub fn set_slice(&mut self, name: Name, spec: Option<SliceSpec>) -> bool {
        if self.slices.get(&name).map(|known| &**known) == spec.as_ref() {
            return false;
        }
        let before = self.slices.remove(&name);
        for (slice, is_in) in before
            .as_deref()
            .map(|it| (it, false))
            .into_iter()
            .chain(spec.as_ref().map(|it| (it, true)))
        {
            file(&mut self.slices_of, &slice.pool, &name, is_in);
            self.outdated.insert(slice.pool.clone());
        }
        self.slices.extend(spec.map(|spec| (name, Arc::new(spec))));
        true
    }

    /// Returns whether anything changed.
    pub fn set_class(&mut self, name: Name, spec: Option<ClassSpec>) -> bool {
        if self.rules.values().any(|rule| rule.class.as_ref() == Some(&name)) {
            self.outdate_all();
        }
        let before = self.classes.remove(&name);
        let is_new = before.as_deref() != spec.as_ref();
        self.classes.extend(spec.map(|spec| (name, Arc::new(spec))));
        is_new
    }

    /// Returns whether anything changed.
    pub fn set_rule(&mut self, name: Name, rule: Option<TaintRule>) -> bool {
        let is_new = self.rules.remove(&name) != rule;
        self.rules.extend(rule.map(|rule| (name, rule)));
        if is_new {
            self.outdate_all();
        }
        is_new
    }

    pub fn set_resources(&mut self, resources: &[(Name, Resource)]) {
        if self.resources != resources {
            self.resources = resources.to_vec();
            self.outdate_all();
        }
    }

    fn outdate_all(&mut self) {
        self.outdated.extend(self.slices_of.keys().cloned());
    }

    pub fn is_outdated(&self) -> bool {
        !self.outdated.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    pub fn has_pools_afar(&self) -> bool {
        !self.afar.is_empty()
    }

    pub(super) fn local(&self, node: &Name) -> &[Arc<Pool>] {
        self.local.get(node).map_or(&[], Vec::as_slice)
    }

    pub(super) fn reached_from<'i>(
        &'i self,
        node: &'i Name,
        labels: &'i Labels,
    ) -> impl Iterator<Item = &'i Pool> {
        let reaches = |pool: &&Arc<Pool>| {
            pool.entries.iter().any(|entry| entry.device.access.includes(node, labels))
        };
        self.local(node).iter().chain(self.afar.iter().filter(reaches)).map(|pool| &**pool)
    }

    /// What a node's own pools count as.
    pub fn on(&self, node: &Name) -> Resources {
        sum(self.local(node))
    }

    pub fn afar(&self) -> Resources {
        sum(&self.afar)
    }

    /// Returns the pool as it was and as it is.
    fn remake(&mut self, name: &PoolName) -> [Option<Arc<Pool>>; 2] {
        let slices = self
            .slices_of
            .get(name)
            .into_iter()
            .flatten()
            .map(|slice| &*self.slices[slice])
            .collect_vec();
        let after = slices.first().map(|first| {
            let named = self.resources.iter().find(|(driver, _)| *driver == name.driver);
            let resource = named.map(|(_, resource)| resource).or(first.resource.as_ref());
            let taints = |device: &Device| {
                self.rules
                    .values()
                    .filter(|rule| self.applies(rule, name, device))
                    .map(|rule| rule.taint.clone())
                    .collect()
            };
            Arc::new(Pool::new(&slices, resource.cloned(), taints, self.version))
        });
        let before = self.pools.remove(name);
        if let Some(pool) = &before {
            self.shelf(pool).retain(|other| other.name != *name);
            if let Some(node) = pool.node.as_ref().filter(|node| self.local(node).is_empty()) {
                self.local.remove(node);
            }
        }
        if let Some(pool) = &after {
            self.pools.insert(name.clone(), Arc::clone(pool));
            // A driver publishes an empty slice where it has no devices. That is no pool afar.
            if !pool.entries.is_empty() {
                let shelf = self.shelf(pool);
                shelf.insert(shelf.partition_point(|other| other.name < *name), Arc::clone(pool));
            }
        }
        [before, after]
    }

    fn shelf(&mut self, pool: &Pool) -> &mut Vec<Arc<Pool>> {
        match &pool.node {
            Some(node) => self.local.entry(node.clone()).or_default(),
            None => &mut self.afar,
        }
    }

    /// As in Kubernetes, a rule whose selector fails on a device does not taint it.
    fn applies(&self, rule: &TaintRule, pool: &PoolName, device: &Device) -> bool {
        let selects = |selectors: &[Selector]| Selector::all_select(selectors, device) == Ok(true);
        [(&rule.driver, &pool.driver), (&rule.pool, &pool.pool), (&rule.device, &device.name)]
            .iter()
            .all(|(named, own)| named.as_ref().is_none_or(|named| named == *own))
            && rule.class.as_ref().is_none_or(|class| {
                self.classes.get(class).is_some_and(|class| selects(&class.selectors))
            })
            && selects(&rule.selectors)
    }
}

fn sum(pools: &[Arc<Pool>]) -> Resources {
    let mut sum = Resources::default();
    pools.iter().for_each(|pool| sum += &pool.counted(pool.size));
    sum
}

impl Ledger {
    /// Makes anew the pools whose slices or taints have changed.
    pub(in crate::state) fn take_stock(&mut self) {
        self.devices.steps += 1;
        let outdated = std::mem::take(&mut self.devices.inventory.outdated);
        self.devices.inventory.version += u64::from(!outdated.is_empty());
        let mut is_afar = false;
        for name in outdated {
            let pools = self.devices.inventory.remake(&name);
            for node in pools
                .iter()
                .flatten()
                .filter(|pool| !pool.entries.is_empty())
                .map(|pool| &pool.node)
                .dedup()
            {
                is_afar |= node.is_none();
                node.as_ref()
                    .and_then(|node| self.find_node(node))
                    .into_iter()
                    .for_each(|id| self.reshape(id));
            }
            self.reprice_pool(&name);
        }
        self.node_ids().take_while(|_| is_afar).for_each(|id| self.reshape(id));
    }
}
