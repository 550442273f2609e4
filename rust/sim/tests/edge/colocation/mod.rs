//! Reservations, load and overcommit. Each node has 64 CPUs and 256Gi.

mod histories;
mod koordinator;
mod load;
mod overcommit;
mod rebalancing;
mod reservations;

use serde_json::{Value, json};

use crate::stage::*;

const GPU: &str = "nvidia.com/gpu";

fn reservation(name: &str, spec: Value) -> Value {
    cluster_object("muster.sh/v1alpha1", "Reservation", name, spec)
}

fn in_queue(pod: Value, queue: &str) -> Value {
    labelled(pod, json!({"muster.sh/queue": queue}))
}

fn asking(name: &str, resources: Value) -> Value {
    with(pod(name, 0), json!({"spec": {"containers": [{"name": "main", "resources": resources}]}}))
}

fn of_cpus(name: &str, cpus: u32) -> Value {
    asking(name, json!({"requests": {"cpu": cpus.to_string(), "memory": "1Gi"}}))
}

fn on(pod: Value, node: &str) -> Value {
    with(pod, json!({"spec": {"nodeName": node}}))
}

fn usage(cpus: f64) -> Value {
    json!({"cpu": cpus.to_string(), "memory": "1Gi"})
}

impl Stage {
    /// As the agent of a node would, now.
    fn report(&mut self, node: &str, cpus: f64, more: Value) {
        let spec = with(json!({"time": self.time(0), "node": usage(cpus)}), more);
        self.put(cluster_object("muster.sh/v1alpha1", "NodeUsage", node, spec), "MODIFIED");
    }

    /// For `n0` and so on.
    fn report_all(&mut self, cpus: &[f64]) {
        cpus.iter()
            .zip(0..)
            .for_each(|(&cpus, at)| self.report(&format!("n{at}"), cpus, json!({})));
        self.run(2);
    }

    fn reservation(&self, name: &str) -> &Value {
        &self.get("Reservation", name)["status"]
    }

    fn causes(&self) -> Vec<&str> {
        self.all("EvictionRecord").iter().filter_map(|it| it["spec"]["cause"].as_str()).collect()
    }
}
