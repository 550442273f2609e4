//! The disruption controller, which keeps the status of PodDisruptionBudgets a moment behind the pods.

use muster_kube::Kind;
use serde_json::json;

use crate::objects::Budget;
use crate::sim::{Action, Sim};

const REACTION: i64 = 20;

impl Sim {
    /// Creates or replaces a budget.
    pub fn add_budget(&mut self, budget: Budget) {
        let before = self.cluster.object(Kind::DisruptionBudget, &budget.name);
        let generation = before.and_then(|before| before["metadata"]["generation"].as_u64());
        self.cluster.put(Kind::DisruptionBudget, budget.manifest(generation.unwrap_or(0) + 1));
        self.cluster.budgets.insert(budget.name.clone(), budget);
        self.wake_disruption_controller();
    }

    pub fn wake_disruption_controller(&mut self) {
        if !self.cluster.budgets.is_empty() && !self.budgets_stall {
            self.after(REACTION, Action::CountBudgets);
        }
    }

    pub(crate) fn count_budgets(&mut self) {
        for (name, budget) in self.cluster.budgets.clone() {
            let pods =
                self.cluster.pods.values().filter(|pod| pod.spec.budget.as_ref() == Some(&name));
            let healthy = pods.filter(|pod| pod.is_healthy()).count() as u64;
            let mut manifest =
                self.cluster.object(Kind::DisruptionBudget, &name).expect("it is there").clone();
            let status = json!({
                "observedGeneration": manifest["metadata"]["generation"],
                "currentHealthy": healthy,
                "disruptionsAllowed": healthy.saturating_sub(budget.min_available),
            });
            if manifest["status"] != status {
                manifest["status"] = status;
                self.cluster.put(Kind::DisruptionBudget, manifest);
            }
        }
    }
}
