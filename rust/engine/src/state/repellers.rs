//! Running pods whose anti-affinity keeps other pods away.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ledger, NodeId};
use crate::model::{Interned, Labels, Name, Repulsion};

#[derive(Default)]
pub struct Repellers {
    /// How many pods on each node have the repulsion.
    nodes: FxHashMap<Interned<Repulsion>, BTreeMap<NodeId, u32>>,
    /// Repulsions whose reach may have changed, so that waiting pods must be looked at again.
    changed: FxHashSet<Interned<Repulsion>>,
}

impl Repellers {
    pub fn add(&mut self, repulsion: &Interned<Repulsion>, node: NodeId) {
        *self.nodes.entry(repulsion.clone()).or_default().entry(node).or_default() += 1;
        self.changed.insert(repulsion.clone());
    }

    pub fn remove(&mut self, repulsion: &Interned<Repulsion>, node: NodeId) {
        let nodes = self.nodes.get_mut(repulsion).expect("it was added");
        match nodes[&node] {
            1 => nodes.remove(&node),
            count => nodes.insert(node, count - 1),
        };
        if nodes.is_empty() {
            self.nodes.remove(repulsion);
        }
        self.changed.insert(repulsion.clone());
    }

    /// For when a node's labels are about to become `after`.
    pub fn relabel_node(&mut self, ledger: &Ledger, node: NodeId, after: Option<&Labels>) {
        let before = ledger[node].spec.as_ref().map(|spec| &spec.labels);
        let moves = |key: &Name| {
            before.and_then(|labels| labels.get(key)) != after.and_then(|labels| labels.get(key))
        };
        self.mark_where(|repulsion, nodes| {
            nodes.contains_key(&node) && moves(&repulsion.topology_key)
        });
    }

    pub fn relabel_namespace(&mut self) {
        self.mark_where(|repulsion, _| repulsion.namespace_labels.is_some());
    }

    fn mark_where(&mut self, affected: impl Fn(&Repulsion, &BTreeMap<NodeId, u32>) -> bool) {
        let affected = self.nodes.iter().filter(|(repulsion, nodes)| affected(repulsion, nodes));
        self.changed.extend(affected.map(|(repulsion, _)| repulsion.clone()));
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn take_changed(&mut self) -> FxHashSet<Interned<Repulsion>> {
        std::mem::take(&mut self.changed)
    }

    /// The node labels that a pod must stay away from, sorted.
    pub fn domains(
        &self,
        ledger: &Ledger,
        pod: &Labels,
        namespace: &Name,
        namespace_labels: &Labels,
    ) -> Vec<(Name, Name)> {
        let mut domains = Vec::new();
        for (repulsion, nodes) in &self.nodes {
            if repulsion.repels(pod, namespace, namespace_labels) {
                let key = &repulsion.topology_key;
                let values =
                    nodes.keys().filter_map(|&node| ledger[node].spec.as_ref()?.labels.get(key));
                domains.extend(values.map(|value| (key.clone(), value.clone())));
            }
        }
        domains.sort();
        domains.dedup();
        domains
    }
}
