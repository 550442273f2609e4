//! What must be stored because pods do not show it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Demand, Ground, Name, Owner, Span, Take, Time, WorkloadName};

/// Whom a record is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKey {
    pub namespace: Name,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Gang(Name),
    /// A lone pod, by UID.
    Pod(Name),
    /// An object that makes pods, by UID.
    Owner(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub broken_since: Option<Time>,
    pub departed: Option<Departed>,
    /// The room of a broken gang's lost members.
    pub holds: Vec<HeldRoom>,
    pub claim: Option<StoredClaim>,
    /// A lone pod's name, for people.
    pub pod: Option<Name>,
    /// An owner's record goes when the owner does.
    pub owner: Option<Owner>,
    pub moves: Vec<StoredMove>,
    pub expiry: Option<Expiry>,
}

/// Members that succeeded and whose pods are gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departed {
    /// When the first of them ended, and its owner. These tell which run they were part of.
    pub ended: Time,
    pub owner: Option<Name>,
    /// By subgroup.
    pub members: BTreeMap<Option<Name>, u32>,
}

/// Room for one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldRoom {
    pub node: Name,
    pub demand: Arc<Demand>,
    pub devices: Vec<HeldDevices>,
}

/// Those for one claim, which is named if several pods share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldDevices {
    pub claim: Option<WorkloadName>,
    pub takes: Vec<Take>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimKind {
    /// The pods in the way are leaving, or about to be evicted.
    Evicting,
    /// The pods in the way are left to end by themselves.
    Gathering,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredClaim {
    pub kind: ClaimKind,
    pub is_quota_only: bool,
    pub queue: Name,
    pub holds: Vec<HeldRoom>,
    pub stopping: Vec<Stopping>,
}

/// Victims that go together or not at all, so that a new engine can finish what was begun.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stopping {
    pub ground: Ground,
    /// UIDs.
    pub pods: Vec<Name>,
}

/// The destination of a moved pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMove {
    /// The UID of the pod whose replacement is awaited.
    pub pod: Name,
    pub queue: Name,
    pub hold: HeldRoom,
    pub until: Time,
}

/// Work of an owner has reached its time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expiry {
    pub at: Time,
    pub limit: Span,
}

/// Past use of the surplus. Nothing changes between checkpoints but by decay toward each `share`,
/// so a quiet cluster needs no new one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub time: Time,
    pub entries: BTreeMap<Party, Use>,
}

/// A queue, or one of the users or namespaces that share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party {
    pub queue: Name,
    pub tenant: Option<Name>,
}

/// As dominant shares of the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Use {
    pub past: f64,
    pub share: f64,
}
