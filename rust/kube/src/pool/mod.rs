//! Which of a cluster's Musters an object belongs to.
//!
//! Each Muster has a *pool*: nodes, queues and work that no other has. All of them read everything, and none talks to
//! another, so whose an object is must follow from that object alone.

mod arrivals;
mod elsewhere;

use std::fmt;

use muster_engine::model::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::format_smolstr;

pub use self::arrivals::Arrivals;
pub use self::elsewhere::Elsewhere;
use crate::names::{self, quoted};
use crate::read::Meta;

/// The default is the ordinary Muster's, which has no name, and all that names no other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pool(Name);

impl Pool {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// By its label.
    pub fn of(meta: &Meta) -> Self {
        meta.label(names::POOL).cloned().map(Self).unwrap_or_default()
    }

    /// `None` for a scheduler that is no Muster.
    pub fn of_scheduler(scheduler: &str) -> Option<Self> {
        match scheduler.strip_prefix(names::SCHEDULER)? {
            "" => Some(Self::default()),
            rest => rest.strip_prefix('-').filter(|name| !name.is_empty()).map(Self::new),
        }
    }

    /// A pod that names a Muster is that one's, whatever its label says.
    pub fn of_pod(scheduler: &str, meta: &Meta) -> Self {
        Self::of_scheduler(scheduler).unwrap_or_else(|| Self::of(meta))
    }

    /// The same for a pod's template. `None` if it does not say.
    pub fn of_template(template: &Value) -> Option<Self> {
        let label = template["metadata"]["labels"][names::POOL].as_str();
        let scheduler = template["spec"]["schedulerName"].as_str().and_then(Self::of_scheduler);
        scheduler.or(label.filter(|name| !name.is_empty()).map(Self::new))
    }

    pub fn name(&self) -> Option<&Name> {
        Some(&self.0).filter(|name| !name.is_empty())
    }

    pub fn is_ordinary(&self) -> bool {
        self.0.is_empty()
    }

    pub fn scheduler(&self) -> Name {
        self.suffixed(names::SCHEDULER)
    }

    /// The name of its UsageRecord.
    pub fn history(&self) -> Name {
        self.suffixed(names::HISTORY)
    }

    /// How the names of its GangRecords begin. The ordinary Muster reads no name that begins so.
    pub fn record_prefix(&self) -> String {
        self.name().map(|name| format!("pool.{name}.")).unwrap_or_default()
    }

    /// For an object that it makes.
    pub fn metadata(&self, name: &str) -> Value {
        let mut metadata = json!({"name": name});
        self.name().inspect(|pool| metadata["labels"] = json!({names::POOL: pool}));
        metadata
    }

    /// For the taint that keeps other schedulers' pods off its nodes.
    pub fn toleration(&self) -> Option<Value> {
        Some(json!({"key": names::POOL, "operator": "Equal", "value": self.name()?}))
    }

    fn suffixed(&self, stem: &str) -> Name {
        self.name().map_or(stem.into(), |name| format_smolstr!("{stem}-{name}"))
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "pool {}", quoted(name)),
            None => f.write_str("the ordinary pool"),
        }
    }
}
