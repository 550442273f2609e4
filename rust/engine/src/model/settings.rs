//! The settings that bear on decisions.

use super::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Fill cards and nodes before starting on new ones.
    #[default]
    Pack,
    /// Take the least used node.
    Spread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub strategy: Strategy,
    /// How long a gang may run below its minimum before it is released whole.
    pub broken_timeout: Span,
    /// How long a holder may take to report its card before it is given up.
    pub holder_timeout: Span,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            broken_timeout: Span::seconds(60),
            holder_timeout: Span::seconds(120),
        }
    }
}
