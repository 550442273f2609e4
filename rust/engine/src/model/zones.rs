//! A node's NUMA zones, and what a pod needs of them.

use super::Resources;

/// What the kubelet insists on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Alignment {
    #[default]
    Loose,
    /// As few zones as could ever hold the request.
    Narrowest,
    OneZone,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Zone {
    pub capacity: Resources,
    pub allocatable: Resources,
    pub available: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ZoneReport {
    pub alignment: Alignment,
    /// A pod is aligned as a whole, and not container by container.
    pub is_by_pod: bool,
    /// In the order in which the kubelet tries them.
    pub zones: Vec<Zone>,
}

/// A container, with those of its requests that the kubelet would align.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Aligned {
    pub requests: Resources,
    /// It ends before the next starts, which may then use what it had.
    pub is_init: bool,
}
