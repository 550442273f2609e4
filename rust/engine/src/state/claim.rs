//! Room that waiting work has been promised, and that other pods still have.

use smallvec::SmallVec;

use super::{AllocationId, LineId, PodId, Traits, WorkloadId};
use crate::model::{ClaimKind, End, Ground, Interned, Stopping, Text, Time};

#[derive(Clone, Debug)]
pub struct Claim {
    pub kind: ClaimKind,
    /// It gathers a part of a limit, and keeps nobody off a node.
    pub is_quota_only: bool,
    /// One for each pod.
    pub holds: Vec<AllocationId>,
    /// The line of the placement that it is for. Each review of the workload sets it.
    pub line: Option<LineId>,
    /// A cohort that it was made for, which tells it from the workload's other placements of the
    /// same size.
    pub made_for: Option<Interned<Traits>>,
    /// They are evicted when the claim has been stored.
    pub doomed: Vec<Victim>,
    pub stopping: Vec<Stopping>,
    /// While gathering, when the last pod in the way ends, if that is known.
    pub outlook: Option<End>,
    /// Pods have ended since, so that it may be too late.
    pub is_outlook_stale: bool,
    /// The epoch in which it was read from a record. Gathered room does not move within that, since
    /// a new engine may find another place that is only as good.
    pub restored_in: Option<u64>,
    /// Since when nothing has been leaving its nodes, while its pods' ties keep them from starting.
    pub clear_since: Option<Time>,
}

impl Claim {
    pub fn new(kind: ClaimKind, holds: Vec<AllocationId>) -> Self {
        Self {
            kind,
            is_quota_only: false,
            holds,
            line: None,
            made_for: None,
            doomed: Vec::new(),
            stopping: Vec::new(),
            outlook: None,
            is_outlook_stale: false,
            restored_in: None,
            clear_since: None,
        }
    }
}

/// How a workload's claims have fared since it last had a pod bound.
#[derive(Clone, Debug, Default)]
pub struct Letdowns {
    /// It has evicted, and has not been set back since.
    pub has_evicted: bool,
    /// How often it was set back after evicting: its holder failed, or its bind was refused.
    pub count: u32,
    /// How many claims it has lost in `epoch`, after evicting. If that keeps happening with no
    /// change from outside, its own evictions are the cause.
    lost: u32,
    /// How often in `epoch` it has claimed or gathered room that was then of no use. Its searches
    /// could otherwise go round for ever, or undo those of another.
    false_starts: u32,
    epoch: u64,
    /// Why its last claim could not be stored, and when it may make the next.
    pub refusal: Option<(Text, Time)>,
    pub refusals: u32,
}

impl Letdowns {
    /// Its victims' replacements would take the room each time, and be evicted again.
    pub fn are_too_many(&self) -> bool {
        self.count >= 2 || self.lost >= 3
    }

    pub fn note_lost_claim(&mut self, epoch: u64) {
        self.note_false_start(epoch);
        self.lost += u32::from(self.has_evicted);
    }

    pub fn note_false_start(&mut self, epoch: u64) {
        self.follow_epoch(epoch);
        self.false_starts += 1;
    }

    pub fn is_going_round(&self) -> bool {
        self.false_starts >= 16
    }

    pub fn follow_epoch(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            (self.lost, self.false_starts) = (0, 0);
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

/// Work that keeps being evicted, and that a plan has started again, makes way only for a stronger
/// plan until something changes from outside. That ends any loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Strength(pub Entitlement, pub i32);
