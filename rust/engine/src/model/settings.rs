//! The settings that bear on decisions.

use super::{Flavor, LoadRules, Name, Network, Resource, Span};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Leave the least GPU that the pods to come cannot use.
    #[default]
    Pack,
    /// Take the least used node.
    Spread,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub strategy: Strategy,
    pub network: Network,
    pub flavors: Vec<Flavor>,
    /// As for a flavor, where there are none.
    pub grows: bool,
    /// Work can be admitted for other clusters.
    pub dispatches: bool,
    /// Shares go only to cards whose size is known.
    pub shares_need_size: bool,
    /// What the devices of these drivers count as, whatever their slices say.
    pub device_resources: Vec<(Name, Resource)>,
    /// How long placed pods wait for their volumes before their room is given up.
    pub volume_timeout: Span,
    /// How long a gang may run below its minimum before it is released whole.
    pub broken_timeout: Span,
    /// How long a holder may take to report its card before it is given up.
    pub holder_timeout: Span,
    /// How long work waits before room is gathered for it.
    pub hold_after: Span,
    /// How long past its grace period a terminating pod is still counted on to go.
    pub exit_timeout: Span,
    /// The longest grace period that an evicted pod gets.
    pub max_grace: Span,
    pub consolidate: bool,
    /// How long a moved pod's destination is held for its replacement.
    pub move_timeout: Span,
    pub warn_before: Span,
    /// How much past use counts beside present use. At zero there is no history.
    pub history_strength: f64,
    pub half_life: Span,
    /// How long work runs before it makes way for history's sake.
    pub least_turn: Span,
    /// Without these, what nodes really use plays no part.
    pub load: Option<LoadRules>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            network: Network::default(),
            flavors: Vec::new(),
            grows: false,
            dispatches: false,
            shares_need_size: false,
            device_resources: Vec::new(),
            volume_timeout: Span::seconds(600),
            broken_timeout: Span::seconds(60),
            holder_timeout: Span::seconds(120),
            hold_after: Span::seconds(600),
            exit_timeout: Span::seconds(60),
            max_grace: Span::seconds(3600),
            consolidate: true,
            move_timeout: Span::seconds(600),
            warn_before: Span::seconds(300),
            history_strength: 0.0,
            half_life: Span::seconds(86_400),
            least_turn: Span::seconds(1800),
            load: None,
        }
    }
}
