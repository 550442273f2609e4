//! What the engine is told about the cluster.

use std::sync::Arc;

use super::{
    Amount, Demand, Labels, Limits, Mounts, Name, PodTerm, Portion, Quota, Rank, Rates,
    Requirement, Resources, Rules, Segments, Span, Taint, Tariff, Text, Time, Toleration, Topology,
    Usage,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSpec {
    pub labels: Labels,
    /// A cordon and a node that is not ready are taints too.
    pub taints: Vec<Taint>,
    /// It is cordoned or not ready, so its free room is nobody's share.
    pub is_closed: bool,
    pub capacity: Resources,
    /// Of one card, in whole bytes.
    pub card_memory: Option<Amount>,
    pub rates: Rates,
    /// The rest follow from the settings, and the engine sets them.
    pub flavor: Option<Name>,
    pub takes_shares: bool,
    pub site: Site,
    /// What work is given when it is admitted on its flavor.
    pub tolerations: Vec<Toleration>,
}

/// Where a node is. The last two are notional.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Site {
    #[default]
    Here,
    /// It is another Muster's. Nothing is placed there, but what runs there counts, and has
    /// neighbours.
    OtherPool,
    /// An autoscaler will add it.
    ToCome,
    /// In another cluster.
    Elsewhere,
}

impl NodeSpec {
    pub(crate) fn is_notional(&self) -> bool {
        matches!(self.site, Site::ToCome | Site::Elsewhere)
    }

    pub(crate) fn tariff(&self) -> Tariff {
        Tariff {
            card_memory: self.card_memory,
            rates: self.rates.clone(),
            flavor: self.flavor.clone(),
        }
    }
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
    /// For a terminating pod, the end of its grace period.
    pub due_out: Option<Time>,
    pub demand: Demand,
    /// The greater of its requests and its limits. `None` if it gives way to other pods, and so is
    /// no load.
    pub peak: Option<Usage>,
    /// When the kubelet admitted it.
    pub admitted: Option<Time>,
    /// When the last of its containers started. `None` while they are yet to, as when an image is
    /// pulled.
    pub started: Option<Time>,
    pub labels: Labels,
    pub ties: Vec<PodTerm>,
    pub mounts: Option<Box<Mounts>>,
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

/// Where a pod belongs. Other objects have a say in it, so it can change while the pod does not.
#[derive(Clone, Debug, Default)]
pub struct Affiliation {
    pub gang: Option<Name>,
    pub terms: Terms,
    pub rank: Option<Rank>,
    /// When Muster started its gang.
    pub gang_start: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct MemberFacts {
    pub affiliation: Affiliation,
    pub rules: Rules,
    pub owner: Option<Owner>,
    pub bound_at: Option<Time>,
    /// The shared cards that it was bound with.
    pub devices: Vec<Name>,
    /// The part of each that it was booked for.
    pub granted: Option<Portion>,
    /// The queue that it was bound in.
    pub charged_to: Option<Name>,
    /// It was bound as work that is not preemptible.
    pub bound_protected: bool,
    /// Its last bind was refused.
    pub refused: bool,
}

/// The object that made a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub uid: Name,
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    /// Its kind is known to make a pod again when one is deleted.
    pub replaces_pods: bool,
}

/// What is known of an owner that Muster watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnerSpec {
    /// The object that would make this one again if it failed.
    pub parent: Option<Owner>,
    pub limits: Limits,
    /// How many more pods it would surely replace; `None` is any number.
    pub replacements: Option<u32>,
    /// It surely fails if it loses more pods than this.
    pub retries: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub never_preempts: bool,
}

/// A disruption budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetSpec {
    pub pods: Vec<Requirement>,
    pub allowed: u32,
    /// Changes whenever the cluster has counted anew.
    pub version: Name,
}

/// What a pod says about its queue and its gang.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    pub queue: Option<Name>,
    pub inlet: Option<Arc<Inlet>>,
    pub subgroup: Option<Name>,
    pub min_member: Option<u32>,
    pub topology: Option<Arc<Topology>>,
    pub segments: Option<Arc<Segments>>,
    pub priority: i32,
    /// Not preemptible.
    pub protected: bool,
    /// It takes no running work's place.
    pub never_preempts: bool,
    pub user: Option<Name>,
    pub limits: Limits,
    pub grace: Span,
    /// Why the pod cannot be scheduled as it is written.
    pub flaw: Option<Text>,
}

/// A namespace's own way into a queue, which can be closed while the queue is open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inlet {
    /// No queue can have such a name.
    pub name: Name,
    pub is_closed: bool,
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
    /// The most of an unused guarantee that others may use.
    pub lending_limit: Quota,
    /// The flavors to try first. If there are none, its parent's.
    pub flavor_order: Vec<Name>,
    /// Its work keeps to the flavors that it names.
    pub forbids_other_flavors: bool,
    pub weight: f64,
    pub priority: i32,
    /// Who may submit; `None` is anyone.
    pub namespaces: Option<Vec<Name>>,
    /// What the labels of their namespaces must meet besides.
    pub namespace_selector: Vec<Requirement>,
    pub state: QueueState,
    /// What must approve each admission here and below.
    pub checks: Vec<Name>,
    pub policy: Policy,
    /// Why the queue cannot be used as it is written.
    pub flaw: Option<Text>,
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self {
            parent: None,
            guarantee: Quota::new(),
            limit: Quota::new(),
            lending_limit: Quota::new(),
            flavor_order: Vec::new(),
            forbids_other_flavors: false,
            weight: 1.0,
            priority: 0,
            namespaces: None,
            namespace_selector: Vec::new(),
            state: QueueState::Open,
            checks: Vec::new(),
            policy: Policy::default(),
            flaw: None,
        }
    }
}

/// The part of a queue's spec that the queues below it inherit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub min_runtime: Option<Span>,
    pub default_runtime: Option<Span>,
    pub max_runtime: Option<Span>,
    /// Nothing passes work that is blocked.
    pub strict: Option<bool>,
    pub tenancy: Option<Tenancy>,
    pub preemption: Preemption,
}

impl Policy {
    pub(crate) fn under(self, parent: Self) -> Self {
        Self {
            min_runtime: self.min_runtime.or(parent.min_runtime),
            default_runtime: self.default_runtime.or(parent.default_runtime),
            max_runtime: super::earliest(self.max_runtime, parent.max_runtime),
            strict: self.strict.or(parent.strict),
            tenancy: self.tenancy.or(parent.tenancy),
            preemption: self.preemption.under(parent.preemption),
        }
    }
}

/// Whom a queue's work may evict, of those that it has a ground to. This only ever takes victims
/// away, so it cannot keep evictions from stopping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemption {
    pub within_queue: Option<Victims>,
    /// In other queues, by right of a guarantee.
    pub reclaim: Option<Victims>,
    /// In other queues, with no such right.
    pub while_borrowing: Option<Victims>,
    /// The highest priority of those.
    pub while_borrowing_up_to: Option<i32>,
}

impl Preemption {
    fn under(self, parent: Self) -> Self {
        Self {
            within_queue: self.within_queue.or(parent.within_queue),
            reclaim: self.reclaim.or(parent.reclaim),
            while_borrowing: self.while_borrowing.or(parent.while_borrowing),
            while_borrowing_up_to: self.while_borrowing_up_to.or(parent.while_borrowing_up_to),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Victims {
    #[default]
    Any,
    LowerPriority,
    Nobody,
}

impl Victims {
    /// The highest priority that a victim of a claimant of this one may have.
    pub(crate) fn up_to(self, claimant: i32) -> Option<i32> {
        match self {
            Self::Any => Some(i32::MAX),
            Self::LowerPriority => claimant.checked_sub(1),
            Self::Nobody => None,
        }
    }
}

/// Between whom a leaf is shared fairly. Each of them is a *tenant*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenancy {
    Undivided,
    Namespaces,
    Users,
}
