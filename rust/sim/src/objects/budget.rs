use serde_json::{Value, json};

use super::NAMESPACE;

/// A PodDisruptionBudget. It selects the pods that name it.
#[derive(Clone, Debug)]
pub struct Budget {
    pub name: String,
    pub min_available: u64,
}

pub fn budget(name: &str, min_available: u64) -> Budget {
    Budget { name: name.to_owned(), min_available }
}

impl Budget {
    pub(crate) fn manifest(&self, generation: u64) -> Value {
        json!({
            "metadata": {"name": self.name, "namespace": NAMESPACE, "generation": generation},
            "spec": {"minAvailable": self.min_available, "selector": {"matchLabels": {"budget": self.name}}},
        })
    }
}
