//! What a scenario is made of. The typed fields are what the checker goes by; `with` adds any other
//! JSON, which only the scheduler reads.

mod budget;
mod devices;
mod node;
mod owner;
mod pod;
mod queue;
mod rules;
mod storage;

use serde_json::Value;

pub use self::budget::{Budget, budget};
pub use self::devices::{GPU_DRIVER, device_claim, device_class, gpu_slice, slice};
pub use self::node::{Node, Numa, node};
pub use self::owner::{Job, Owner, job};
pub use self::pod::{Pod, Share, gang, pod};
pub use self::queue::{Queue, queue};
pub use self::rules::{Rules, Term};
pub use self::storage::{Claim, DRIVER, DYNAMIC, STATIC, Volume, claim, class, gibibytes, volume};

pub const GPU: &str = "nvidia.com/gpu";
pub const HOST: &str = "kubernetes.io/hostname";
pub const NAMESPACE: &str = "team";
pub const SYSTEM: &str = "muster-system";

/// Merges objects key by key, and replaces anything else.
pub fn merge(into: &mut Value, patch: &Value) {
    match (into, patch) {
        (_, Value::Null) => {}
        (Value::Object(into), Value::Object(patch)) => {
            patch
                .iter()
                .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, patch) => *into = patch.clone(),
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn duration(milliseconds: i64) -> String {
    format!("{milliseconds}ms")
}

/// In whole seconds, as Kubernetes has them.
pub fn timestamp(time: i64) -> String {
    jiff::Timestamp::from_second(time / 1000).expect("the clock is in range").to_string()
}
