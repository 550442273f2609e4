//! PodDisruptionBudgets.

use muster_engine::model::BudgetSpec;
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::selector::Selector;
use super::{Audience, Object};
use crate::dialect::Note;

#[derive(Deserialize)]
pub struct DisruptionBudget {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    /// A missing selector selects no pod, and an empty one all.
    selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: u32,
    observed_generation: i64,
}

impl Object for DisruptionBudget {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let is_current = self.status.observed_generation >= self.metadata.generation;
        let pods = self.spec.selector.map(|selector| selector.requirements()).transpose();
        let pods = pods.unwrap_or_else(|problem| {
            let note = Note::new("the budget", format!("its selector {problem}"));
            to.tell(self.metadata.regarding("policy/v1", "PodDisruptionBudget"), note);
            None
        });
        let spec = pods.map(|pods| BudgetSpec {
            pods,
            allowed: if is_current { self.status.disruptions_allowed } else { 0 },
            version: self.metadata.resource_version.clone(),
        });
        to.engine.observe_budget(&Self::key(&self.metadata), spec);
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_budget(key, None);
    }
}
