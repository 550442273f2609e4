//! The settings that admission goes by.

use muster_engine::model::{NodeSpec, Span};

use crate::pool::Pool;
use crate::settings::{Admission, Flavor, Flavors};

#[derive(Default, PartialEq)]
pub struct House {
    pub rules: Admission,
    /// With those of other systems.
    pub flavors: Flavors,
    pub dispatches: bool,
    pub pool: Pool,
}

impl House {
    /// Whether there are nodes to come.
    pub fn grows(&self) -> bool {
        let rest = self.flavors.is_empty().then(Flavor::default);
        self.flavors.values().chain(&rest).any(|flavor| flavor.grows(&self.rules))
    }

    pub fn flavor_of(&self, node: &NodeSpec) -> Flavor {
        node.flavor.as_ref().and_then(|name| self.flavors.get(name)).cloned().unwrap_or_default()
    }

    /// The wait after so many failed admissions.
    pub fn backoff(&self, retries: u32) -> Span {
        let factor = 2u64.saturating_pow(retries.saturating_sub(1));
        Span(self.rules.backoff.0.saturating_mul(factor)).min(self.rules.max_backoff)
    }
}
