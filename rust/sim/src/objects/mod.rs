//! What a scenario is made of. The typed fields are what the checker goes by; `with` adds any other
//! JSON, which only the scheduler reads.

mod budget;
mod node;
mod owner;
mod pod;
mod queue;

use serde_json::Value;

pub use self::budget::{Budget, budget};
pub use self::node::{Node, node};
pub use self::owner::{Job, Owner, job};
pub use self::pod::{Pod, Share, gang, pod};
pub use self::queue::{Queue, queue};

pub const GPU: &str = "nvidia.com/gpu";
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

fn duration(milliseconds: i64) -> String {
    format!("{milliseconds}ms")
}

/// In whole seconds, as Kubernetes has them.
pub fn timestamp(time: i64) -> String {
    jiff::Timestamp::from_second(time / 1000).expect("the clock is in range").to_string()
}
