//! Disruption budgets.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{BudgetSpec, Labels, Name, Time, WorkloadName, all_hold};

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BudgetId(u64);

pub struct Budget {
    pub id: BudgetId,
    pub spec: BudgetSpec,
    /// Evictions since the cluster last counted.
    spent: u32,
    /// Earlier ones that no count has been seen to take in, and until when they are held against
    /// it. A count may have been made before them, and be seen only after their pods are gone.
    uncounted: (u32, Time),
}

impl Budget {
    /// The evictions that its count may not have taken in.
    pub fn owed(&self) -> u32 {
        self.spent + self.uncounted.0
    }
}

#[derive(Default)]
pub struct Budgets {
    by_namespace: FxHashMap<Name, BTreeMap<Name, Budget>>,
    made: u64,
}

impl Budgets {
    /// Returns whether it has evictions to [forgive](Self::forgive) at `until`.
    pub fn set(&mut self, name: &WorkloadName, spec: Option<BudgetSpec>, until: Time) -> bool {
        let mut uncounted = 0;
        let budgets = self.by_namespace.entry(name.namespace.clone()).or_default();
        match spec {
            Some(spec) if budgets.get(&name.name).is_some_and(|known| known.spec == spec) => {}
            Some(spec) => {
                self.made += 1;
                if let Some(known) = budgets.get(&name.name) {
                    uncounted = known
                        .owed()
                        .saturating_sub(known.spec.allowed.saturating_sub(spec.allowed));
                }
                // Only a new eviction puts the time off, or a budget that is counted often would
                // never be forgiven.
                let earlier = budgets
                    .get(&name.name)
                    .filter(|known| known.spent == 0)
                    .map(|known| known.uncounted.1);
                let (id, uncounted) = (BudgetId(self.made), (uncounted, earlier.unwrap_or(until)));
                budgets.insert(name.name.clone(), Budget { id, spec, spent: 0, uncounted });
            }
            None => _ = budgets.remove(&name.name),
        }
        if budgets.is_empty() {
            self.by_namespace.remove(&name.namespace);
        }
        uncounted > 0
    }

    pub fn forgive(&mut self, now: Time) {
        let budgets = self.by_namespace.values_mut().flat_map(BTreeMap::values_mut);
        budgets
            .filter(|budget| budget.uncounted.1 <= now)
            .for_each(|budget| budget.uncounted.0 = 0);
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
