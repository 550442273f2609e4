//! What the engine is told about the cluster.

use std::collections::BTreeMap;

use super::{Amount, Demand, Labels, Name, Quota, Repulsion, Resources, Rules, Taint, Text, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSpec {
    pub labels: Labels,
    /// A cordon and a node that is not ready are taints too.
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    /// Of one card, in whole bytes.
    pub card_memory: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub uid: Name,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Not to be scheduled yet.
    Gated,
    Live,
    Terminating,
    Succeeded {
        at: Option<Time>,
    },
    Failed,
}

#[derive(Clone, Debug)]
pub struct PodFacts {
    pub pod: PodRef,
    pub created: Time,
    pub node: Option<Name>,
    pub life: Life,
    pub demand: Demand,
    pub repulsions: Vec<Repulsion>,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub enum Role {
    /// Another scheduler's. It only takes room.
    Foreign,
    /// Keeps a shared card away from whole-GPU pods, and tells which card that is.
    Holder { device: Option<Name> },
    /// Muster's to place.
    Member(Box<MemberFacts>),
}

#[derive(Clone, Debug, Default)]
pub struct MemberFacts {
    pub gang: Option<Name>,
    pub terms: Terms,
    pub rules: Rules,
    pub labels: Labels,
    /// The UID of the object that made the pod.
    pub owner: Option<Name>,
    /// The shared cards that it was bound with.
    pub devices: Vec<Name>,
    /// The queue that it was bound in.
    pub charged_to: Option<Name>,
    /// When Muster started its gang.
    pub gang_start: Option<Time>,
    /// Its last bind was refused.
    pub refused: bool,
}

/// What a pod says about its queue and its gang.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    pub queue: Option<Name>,
    pub subgroup: Option<Name>,
    pub min_member: Option<u32>,
    pub priority: i32,
    /// Not preemptible.
    pub protected: bool,
    /// Why the pod cannot be scheduled as it is written.
    pub flaw: Option<Text>,
}

/// A gang, or a lone pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadName {
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueState {
    #[default]
    Open,
    Hold,
    Drain,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    pub parent: Option<Name>,
    pub guarantee: Quota,
    pub limit: Quota,
    pub weight: f64,
    pub priority: i32,
    /// Who may submit; `None` is anyone.
    pub namespaces: Option<Vec<Name>>,
    pub state: QueueState,
    /// Why the queue cannot be used as it is written.
    pub flaw: Option<Text>,
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self {
            parent: None,
            guarantee: Quota::new(),
            limit: Quota::new(),
            weight: 1.0,
            priority: 0,
            namespaces: None,
            state: QueueState::Open,
            flaw: None,
        }
    }
}

/// What must be remembered about a gang that its pods do not show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub broken_since: Option<Time>,
    pub departed: Option<Departed>,
    pub holds: Vec<HeldRoom>,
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
    pub demand: Demand,
}
