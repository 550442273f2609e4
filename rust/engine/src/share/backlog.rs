//! What waiting pods ask of each queue.

use rustc_hash::FxHashMap;

use crate::model::{Demand, Interned, Name, Resources};
use crate::state::Ledger;

#[derive(Default)]
pub struct Backlog {
    pods: FxHashMap<(Name, Interned<Demand>), u32>,
}

/// Of a queue and all below it.
#[derive(Clone, Default)]
pub struct Waiting {
    pub pods: u32,
    pub requests: Resources,
}

impl Backlog {
    /// Changes the number of such pods that a cohort contributes.
    pub fn replace(&mut self, queue: &Name, demand: &Interned<Demand>, before: u32, after: u32) {
        if before == after {
            return;
        }
        let key = (queue.clone(), demand.clone());
        match self.pods.get(&key).copied().unwrap_or(0) + after - before {
            0 => self.pods.remove(&key),
            pods => self.pods.insert(key, pods),
        };
    }

    pub fn wants_whole_gpus(&self) -> bool {
        self.pods.keys().any(|(_, demand)| demand.wants_whole_gpus())
    }

    /// Indexed by queue id. A share of memory counts as on the cluster's largest card.
    pub fn by_queue(&self, ledger: &Ledger) -> Vec<Waiting> {
        let (queues, totals) = (&ledger.queues, ledger.totals());
        let mut waiting = vec![Waiting::default(); queues.ids().len()];
        for ((queue, demand), &pods) in &self.pods {
            let cost = demand.cost(totals.largest_card).times(pods);

            for id in queues.find(queue).into_iter().flat_map(|id| queues.lineage(id)) {
                let waiting = &mut waiting[id.0];
                waiting.pods += pods;
                waiting.requests += &cost;
            }
        }
        waiting
    }
}
