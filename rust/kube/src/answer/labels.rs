//! What a node selector that matches nothing may have meant.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{Name, closest};

use crate::names::quoted;
use crate::report::suggest;

/// So many values are listed.
const VALUES: usize = 8;

/// The values that the nodes have for each key.
pub struct NodeLabels(BTreeMap<Name, BTreeSet<Name>>);

impl NodeLabels {
    pub fn new(engine: &Engine) -> Self {
        let mut values: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (key, value) in engine.nodes().flat_map(|(_, node)| node.labels.iter()) {
            values.entry(key.clone()).or_default().insert(value.clone());
        }
        Self(values)
    }

    /// A sentence to add to a message, unless some node has this label.
    pub fn hint(&self, key: &Name, value: &Name) -> Option<String> {
        match self.0.get(key) {
            None => Some(format!(
                " No node has the key {}{}",
                quoted(key),
                suggest(&closest(key, self.0.keys()))
            )),
            Some(values) if values.contains(value) => None,
            Some(values) => {
                let more = if values.len() > VALUES { " and more" } else { "" };
                let listed = values.iter().take(VALUES).map(|it| quoted(it)).join(", ");
                Some(format!(" For {key}, nodes have {listed}{more}."))
            }
        }
    }
}
