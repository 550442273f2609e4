//! Room that waiting work has been promised, and that other pods still have.

use smallvec::SmallVec;

use super::{AllocationId, LineId, PodId, WorkloadId};
use crate::model::{ClaimKind, End, Ground, Stopping};

#[derive(Clone, Debug)]
pub struct Claim {
    pub kind: ClaimKind,
    /// One for each pod.
    pub holds: Vec<AllocationId>,
    /// The line of the placement that it is for. Each review of the workload sets it.
    pub line: Option<LineId>,
    /// They are evicted when the claim has been stored.
    pub doomed: Vec<Victim>,
    pub stopping: Vec<Stopping>,
    /// While gathering, when the last pod in the way ends, if that is known.
    pub outlook: Option<End>,
    /// Pods have ended since, so that it may be too late.
    pub is_outlook_stale: bool,
}

impl Claim {
    pub fn new(kind: ClaimKind, holds: Vec<AllocationId>) -> Self {
        Self {
            kind,
            holds,
            line: None,
            doomed: Vec::new(),
            stopping: Vec::new(),
            outlook: None,
            is_outlook_stale: false,
        }
    }
}

/// Pods that go together.
#[derive(Clone, Debug)]
pub struct Victim {
    pub pods: SmallVec<[PodId; 1]>,
    /// Set if they are all that a workload runs.
    pub whole: Option<WorkloadId>,
    pub ground: Ground,
}

/// The most that some work is within.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entitlement {
    Surplus,
    FairShare,
    Guarantee,
}

/// Work that a plan started makes way only for a stronger plan, until something changes from
/// outside. That is what makes evictions stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Strength(pub Entitlement, pub i32);
