use serde_json::{Value, json};

use super::{GPU, duration, merge};

/// Its guarantee and limits are of GPUs, in thousandths.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub name: String,
    pub parent: Option<String>,
    pub guarantee: Option<u64>,
    pub limit: Option<u64>,
    pub lending_limit: Option<u64>,
    pub min_runtime: Option<i64>,
    pub default_runtime: Option<i64>,
    pub max_runtime: Option<i64>,
    pub drains: bool,
    /// Its `preemption`, as it is written.
    pub preemption: Option<Value>,
    pub spec: Value,
}

pub fn queue(name: &str) -> Queue {
    Queue { name: name.to_owned(), ..Queue::default() }
}

impl Queue {
    pub fn under(self, parent: &str) -> Self {
        Self { parent: Some(parent.to_owned()), ..self }
    }

    pub fn guarantee(self, gpus: f64) -> Self {
        Self { guarantee: Some((gpus * 1000.0).round() as u64), ..self }
    }

    pub fn limit(self, gpus: f64) -> Self {
        Self { limit: Some((gpus * 1000.0).round() as u64), ..self }
    }

    pub fn lends(self, gpus: f64) -> Self {
        Self { lending_limit: Some((gpus * 1000.0).round() as u64), ..self }
    }

    pub fn min_runtime(self, runtime: i64) -> Self {
        Self { min_runtime: Some(runtime), ..self }
    }

    pub fn default_runtime(self, runtime: i64) -> Self {
        Self { default_runtime: Some(runtime), ..self }
    }

    pub fn max_runtime(self, runtime: i64) -> Self {
        Self { max_runtime: Some(runtime), ..self }
    }

    pub fn drain(self) -> Self {
        Self { drains: true, ..self }
    }

    pub fn preempts(self, policy: Value) -> Self {
        Self { preemption: Some(policy), ..self }
    }

    /// Adds to its spec.
    pub fn with(mut self, spec: Value) -> Self {
        merge(&mut self.spec, &spec);
        self
    }

    pub(crate) fn manifest(&self) -> Value {
        let mut spec = json!({"parent": self.parent.clone().unwrap_or_default()});
        for (field, thousandths) in [
            ("guarantee", self.guarantee),
            ("limit", self.limit),
            ("lendingLimit", self.lending_limit),
        ] {
            // A bare number, as people write it.
            spec[field] =
                thousandths.map_or(json!({}), |amount| json!({GPU: amount as f64 / 1000.0}));
        }
        for (field, runtime) in [
            ("minRuntime", self.min_runtime),
            ("defaultRuntime", self.default_runtime),
            ("maxRuntime", self.max_runtime),
        ] {
            if let Some(runtime) = runtime {
                spec[field] = duration(runtime).into();
            }
        }
        if self.drains {
            spec["state"] = "Drain".into();
        }
        if let Some(policy) = &self.preemption {
            spec["preemption"] = policy.clone();
        }
        merge(&mut spec, &self.spec);
        json!({"metadata": {"name": self.name}, "spec": spec})
    }
}
