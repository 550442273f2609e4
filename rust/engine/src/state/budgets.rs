//! Disruption budgets.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{BudgetSpec, Labels, Name, WorkloadName, all_hold};

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BudgetId(u64);

pub struct Budget {
    pub id: BudgetId,
    pub spec: BudgetSpec,
    /// Evictions since the cluster last counted.
    pub spent: u32,
}

#[derive(Default)]
pub struct Budgets {
    by_namespace: FxHashMap<Name, BTreeMap<Name, Budget>>,
    made: u64,
}

impl Budgets {
    pub fn set(&mut self, name: &WorkloadName, spec: Option<BudgetSpec>) {
        let budgets = self.by_namespace.entry(name.namespace.clone()).or_default();
        match spec {
            Some(spec) if budgets.get(&name.name).is_some_and(|known| known.spec == spec) => {}
            Some(spec) => {
                self.made += 1;
                budgets
                    .insert(name.name.clone(), Budget { id: BudgetId(self.made), spec, spent: 0 });
            }
            None => _ = budgets.remove(&name.name),
        }
        if budgets.is_empty() {
            self.by_namespace.remove(&name.namespace);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }

    pub fn covering(&self, namespace: &Name, pod: &Labels) -> impl Iterator<Item = &Budget> {
        let budgets = self.by_namespace.get(namespace).into_iter().flat_map(BTreeMap::values);
        budgets.filter(|budget| all_hold(&budget.spec.pods, pod))
    }

    pub fn spend(&mut self, namespace: &Name, pod: &Labels) {
        for budget in
            self.by_namespace.get_mut(namespace).into_iter().flat_map(BTreeMap::values_mut)
        {
            budget.spent += u32::from(all_hold(&budget.spec.pods, pod));
        }
    }
}
