//! What waiting pods ask of each queue.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::model::{Interned, Name, Resources, Shape};
use crate::state::{Choices, Ledger};

#[derive(Default)]
pub struct Backlog {
    pods: FxHashMap<(Name, Interned<Shape>), u32>,
    /// Those of them that stand in lines.
    in_lines: FxHashMap<(Choices, Interned<Shape>), u32>,
}

/// Of a queue and all below it.
#[derive(Clone, Default)]
pub struct Waiting {
    pub pods: u32,
    pub requests: Resources,
}

impl Backlog {
    /// Changes the number of such pods that a cohort contributes.
    pub fn replace(&mut self, queue: &Name, shape: &Interned<Shape>, before: u32, after: u32) {
        replace(&mut self.pods, queue, shape, before, after);
    }

    pub fn replace_in_lines(
        &mut self,
        lines: &Choices,
        shape: &Interned<Shape>,
        before: u32,
        after: u32,
    ) {
        replace(&mut self.in_lines, lines, shape, before, after);
    }

    pub fn forget_lines(&mut self) {
        self.in_lines.clear();
    }

    pub fn by_lines(&self) -> &FxHashMap<(Choices, Interned<Shape>), u32> {
        &self.in_lines
    }

    pub fn wants_whole_gpus(&self) -> bool {
        self.pods.keys().any(|(_, shape)| shape.demand.wants_whole_gpus())
    }

    /// Indexed by queue id. A share of memory counts as on the cluster's largest card.
    pub fn by_queue(&self, ledger: &Ledger) -> Vec<Waiting> {
        let queues = &ledger.queues;
        let mut waiting = vec![Waiting::default(); queues.ids().len()];
        for ((queue, shape), &pods) in &self.pods {
            let cost = ledger.asking_cost(shape, None, pods);
            for id in queues.find(queue).into_iter().flat_map(|id| queues.lineage(id)) {
                let waiting = &mut waiting[id.0];
                waiting.pods += pods;
                waiting.requests += &cost;
            }
        }
        waiting
    }
}

fn replace<K: Clone + Eq + Hash>(
    counts: &mut FxHashMap<(K, Interned<Shape>), u32>,
    place: &K,
    shape: &Interned<Shape>,
    before: u32,
    after: u32,
) {
    if before != after {
        let key = (place.clone(), shape.clone());
        match counts.get(&key).unwrap_or(&0) + after - before {
            0 => counts.remove(&key),
            pods => counts.insert(key, pods),
        };
    }
}
