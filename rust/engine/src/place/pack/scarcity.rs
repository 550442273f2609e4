//! Which nodes' GPUs are sought after by pods that can use no others.
//!
//! Pods with the same rules spread their part of all demand over the GPUs that they may use. A
//! node's *pressure* is what falls on it from all of them, and is one on average. This needs no
//! notion of a GPU model: a selector for a zone or a pool makes those nodes scarce in the same way.

use itertools::Itertools;

use crate::model::{Interned, Resource, Rules};
use crate::state::{Cursor, Ledger, NodeId};

/// Only the sets of rules with the most demand count.
const MOST_RULES: usize = 32;

#[derive(Default)]
pub struct Pressures {
    /// What each set of rules adds to the pressure on a node that it allows.
    rules: Vec<(Interned<Rules>, f32)>,
    /// By node.
    pressures: Vec<f32>,
    /// The pressure on the nodes that are least sought after.
    least: f32,
    cursor: Cursor,
}

impl Pressures {
    /// From the GPUs that pods with each set of rules asked for.
    pub fn learn(ledger: &Ledger, mut demand: Vec<(Interned<Rules>, f32)>) -> Self {
        demand.sort_by(|one, other| other.1.total_cmp(&one.1));
        demand.truncate(MOST_RULES);
        let gpus = |id: NodeId| {
            let capacity = ledger[id].real().map(|spec| spec.capacity.get(&Resource::Gpu));
            capacity.unwrap_or_default().approximate() as f32
        };
        let nodes = ledger.node_ids().filter(|&id| gpus(id) > 0.0).collect_vec();
        let supply: f32 = nodes.iter().map(|&id| gpus(id)).sum();
        let total: f32 = demand.iter().map(|(_, asked)| asked).sum();

        let (mut rules, mut pressures) = (Vec::new(), vec![0.0; ledger.span()]);
        for (each, asked) in demand {
            let allowed = nodes.iter().filter(|&&id| allows(ledger, &each, id)).collect_vec();
            if !allowed.is_empty() {
                let part = allowed.iter().map(|&&id| gpus(id)).sum::<f32>() / supply;
                let pressure = asked / total / part;
                allowed.into_iter().for_each(|id| pressures[id.index()] += pressure);
                rules.push((each, pressure));
            }
        }
        let least = pressures.iter().copied().filter(|&each| each > 0.0).fold(1.0, f32::min);
        Self { rules, pressures, least, cursor: ledger.reshaped.end() }
    }

    /// Judges the nodes that are new or have changed.
    pub fn follow(&mut self, ledger: &Ledger) {
        self.pressures.resize(ledger.span(), 0.0);
        let judge = |id: NodeId| {
            let pressing = self.rules.iter().filter(|(rules, _)| allows(ledger, rules, id));
            self.pressures[id.index()] = pressing.map(|(_, pressure)| pressure).sum();
        };
        match ledger.reshaped.read(&mut self.cursor) {
            Some(changed) => changed.iter().copied().for_each(judge),
            None => ledger.node_ids().for_each(judge),
        }
    }

    /// From 0 to 1.
    pub fn of(&self, node: NodeId) -> f32 {
        self.pressures.get(node.index()).map_or(0.0, |each| (each - self.least).clamp(0.0, 1.0))
    }
}

fn allows(ledger: &Ledger, rules: &Rules, id: NodeId) -> bool {
    ledger[id].spec.as_ref().is_some_and(|spec| rules.allow(&ledger[id].name, spec))
}
