//! What nodes and pods really use, as opposed to what they ask for.

use super::{Name, Resource, Span, Time};

/// The resources that are measured.
pub const MEASURED: [Resource; 2] = [Resource::Cpu, Resource::Memory];

/// A figure for each of [`MEASURED`]: cores and bytes, or parts of a node. It guides, and is never
/// charged.
pub type Usage = [f64; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub time: Time,
    pub used: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoadRules {
    /// Above this part of it, a node is hot.
    pub thresholds: Usage,
    /// The part of its request or limit that a pod is taken to use until it is measured.
    pub estimates: Usage,
    /// A pod shows in the readings that are taken so long after its start.
    pub warm_up: Span,
    pub stale_after: Span,
    pub rebalancing: Option<Rebalancing>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rebalancing {
    pub is_dry_run: bool,
    pub hot_for: Span,
    /// How far below the thresholds a destination must stay, as a part of the node.
    pub margin: f64,
    pub most_an_hour: u32,
    /// For so long, no pod is moved to a node that a pod of the same owner was moved off.
    pub no_return: Span,
}

/// A pod was moved off a hot node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub time: Time,
    pub node: Name,
    pub namespace: Name,
    /// The kind and the name of its owner.
    pub owner: [Name; 2],
}
