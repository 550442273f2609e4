//! Why work waits, or is stopped. The edge puts these into words.

use super::{
    Amount, Demand, DeviceFault, Grade, Interned, Name, QueueState, Resource, Rules, Span, Taint,
    Text, Time, VolumeFault, WorkloadName,
};

/// A cause, and how things stood when it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub reason: Reason,
    pub figures: Figures,
}

impl From<Reason> for Explanation {
    fn from(reason: Reason) -> Self {
        Self { reason, figures: Figures::None }
    }
}

/// A cause of waiting. It holds nothing that moves while the cause stays the same, so two reasons
/// differ only when the pod's owner should be told again. What moves is in [`Figures`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Invalid(Flaw),
    /// The gang has neither a description nor a stated minimum.
    NoMinimum {
        gang: Name,
    },
    TooFewMembers {
        gang: Name,
        subgroup: Option<Name>,
        minimum: u32,
    },
    QueueNotFound {
        queue: Name,
        closest: Option<Name>,
    },
    /// `queue` is the pod's own or one above it; so in the two that follow.
    QueueInvalid {
        queue: Name,
        flaw: QueueFlaw,
    },
    QueueClosed {
        queue: Name,
        state: QueueState,
    },
    QueueForbidden {
        queue: Name,
        namespace: Name,
    },
    Over(Overrun),
    /// Protected work asks for nothing that its queue is guaranteed.
    NotGuaranteed {
        queue: Name,
    },
    NoNodes,
    /// No node is of a flavor that its queue lets it use, and whose taints it tolerates.
    NoFlavor {
        queue: Name,
    },
    /// Rules keep the pod off every node. The obstacle is that of the nodes that got furthest.
    NoNodeSuits {
        rules: Interned<Rules>,
        obstacle: Obstacle,
    },
    /// Even if it were empty. `short` is `None` if each thing that it asks for is on some node.
    NoNodeLargeEnough {
        demand: Interned<Demand>,
        short: Option<Shortfall>,
    },
    /// Each pod fits some node, but the gang would not fit even if the nodes were empty.
    GangTooLarge {
        pods: u32,
        demand: Interned<Demand>,
    },
    /// There are enough places for each size of pod, but not for all together or not by all their
    /// rules, even on empty nodes.
    NeverFits {
        pods: u32,
        provisos: Vec<Proviso>,
    },
    /// `demand` is given if the pods all ask for the same.
    NoRoom {
        pods: u32,
        demand: Option<Interned<Demand>>,
        provisos: Vec<Proviso>,
    },
    /// There is room, but only on nodes that are hot, or would be with it.
    Load,
    /// There is room, but this reservation has it.
    Reserved {
        reservation: Name,
    },
    /// The search for an arrangement ran out of budget.
    TooIntricate {
        pods: u32,
        provisos: Vec<Proviso>,
    },
    /// No pod is placed that it must be near, within one value of this label.
    NoPartner {
        key: Name,
    },
    /// It must be on a node that other pods have settled, and does not fit there.
    NoRoomBeside,
    Volume {
        claim: Name,
        fault: VolumeFault,
    },
    Devices {
        claim: Name,
        fault: DeviceFault,
    },
    /// It waits for this reason on one grade, and no other can take it. With `is_only`, it may use
    /// no other.
    OnGrade {
        grade: Grade,
        is_only: bool,
        reason: Box<Reason>,
    },
    /// Placed, and its own or its gang's claims are being bound.
    VolumesStarting {
        timeout: Span,
    },
    /// The queue starts work strictly in order, and earlier work is blocked.
    Behind {
        queue: Name,
    },
    /// Its room is held, and the pods that have it are leaving.
    Clearing,
    /// It could evict, but the hold could not be stored.
    HoldRefused {
        answer: Text,
    },
    /// It waits for this reason, and room is being gathered for it.
    Gathering {
        reason: Box<Reason>,
        is_timed: bool,
    },
    /// Other work of its owner reached this time limit.
    Expired {
        limit: Span,
    },
    BindRefused {
        pod: Name,
        answer: Text,
    },
    /// Placed, but a holder has not reported its card yet.
    CardStarting {
        timeout: Span,
    },
    /// A holder could not be made.
    CardRefused {
        answer: Text,
    },
    /// A holder ended before the pod was bound.
    CardFailed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Figures {
    None,
    Members {
        present: u32,
        gated: u32,
        invalid: u32,
    },
    /// Of the resource in an [`Overrun`].
    InUse {
        used: Amount,
        gathered: Amount,
    },
    Gathering {
        figures: Box<Figures>,
        start: Option<Time>,
    },
    Nodes(usize),
    /// The most that a suitable node has of what is short.
    Largest(Amount),
    /// `fit` of the `of` pods that ask for `demand` could be placed.
    Room {
        demand: Interned<Demand>,
        fit: u32,
        of: u32,
        scarcity: Option<Scarcity>,
    },
    /// Of the `of` pods that must share a domain of the level, the roomiest that they may use takes
    /// `fit`.
    Domain {
        level: Name,
        domain: Option<Name>,
        fit: u32,
        of: u32,
    },
    /// No device can be had for one request of a claim, though so many are `selected`.
    NoDevices {
        claim: Name,
        selected: usize,
    },
    Holder {
        node: Name,
    },
    /// The one that the reason is about.
    Claim(Name),
    Restrained {
        figures: Box<Figures>,
        by: Restraint,
    },
    /// It may not use a reservation's room on so many of the nodes that suit it.
    KeptOut {
        figures: Box<Figures>,
        reservation: Name,
        nodes: usize,
    },
    /// The first in a strict queue.
    Ahead(WorkloadName),
    /// Where room is held for the pod.
    Nominated {
        node: Name,
    },
}

/// Why work that might have been evicted was not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restraint {
    /// The claimant's own.
    Policy,
    /// That of its queue.
    QueuePolicy,
    /// It has evicted more than once, and then failed to start.
    Letdowns,
    MinRuntime,
    Budget,
}

/// What no suitable node has enough of, even when empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    Resource(Resource),
    CardMemory,
}

/// What the suitable nodes lack for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scarcity {
    Resource {
        resource: Resource,
        most: Amount,
        total: Amount,
    },
    HostPort,
    /// There will be room once terminating pods are gone.
    Clearing,
    /// The count takes in all that it may evict.
    OutOfReach,
    /// There is room, but it is held for other work.
    Held,
    /// The same, for work that has waited long, so that shorter work could use it.
    Gathered,
    /// This kept the pod off the most of the `nodes` that had room.
    Proviso {
        proviso: Proviso,
        nodes: usize,
    },
}

/// What a pod needs of a node besides room. A name is a label key, unless it is said to be another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Proviso {
    /// With `is_fixed`, members that run have settled which domain.
    Within {
        level: Name,
        is_fixed: bool,
    },
    Near(Name),
    Apart(Name),
    /// Another pod's wish to be apart.
    Repelled(Name),
    Spread(Name),
    /// The sole use of this claim.
    SoleClaim(Name),
    SoleDisk,
    /// A volume for this claim.
    Volume(Name),
    /// This driver's limit.
    Attachments(Name),
    /// Devices for the claim that the pod calls so.
    Devices(Name),
    Zones,
}

/// In the order in which they are tried.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Selector,
    Affinity,
    Taint(Taint),
    /// It lacks this label.
    Key(Name),
    /// The index in [`Rules::volumes`].
    Volume(usize),
    /// Its GPUs are not whole cards, or their size must be known and is not.
    Unshareable,
    Grade(Grade),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ceiling {
    Limit,
    /// Protected work may not go beyond it.
    Guarantee,
    /// What another queue keeps for itself: the overrun's queue is that one, and `allowed` is what
    /// it keeps.
    Unlent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overrun {
    pub queue: Name,
    pub ceiling: Ceiling,
    pub resource: Resource,
    pub allowed: Amount,
    pub wanted: Amount,
}

impl Overrun {
    /// It would not fit even if the queue ran nothing else.
    pub fn is_hopeless(&self) -> bool {
        self.ceiling != Ceiling::Unlent && self.wanted > self.allowed
    }
}

/// What an attempt to place ran into. It decides what is worth another attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    Quota(Overrun),
    Room,
    Load,
    Reserved(Name),
    /// The search gave up.
    Budget,
    /// It is not its turn in a strict queue, which has this name.
    Order(Name),
}

/// What is wrong with a pod or with its gang's description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Unreadable(Text),
    MixedQueues(Name, Name),
    MixedMinimums(u32, u32),
    MixedTopologies,
    MixedSegments,
    UnknownLevel {
        level: Name,
        closest: Option<Name>,
    },
    /// The pod is in a leaf with segments.
    NoRank,
    SegmentsOnParent {
        subgroup: Option<Name>,
    },
    TooManySegments {
        most: usize,
    },
    TooManyPods {
        most: u32,
    },
    UnknownPriorityClass {
        class: Name,
        closest: Option<Name>,
    },
    /// The pod's subgroup is no leaf of its gang.
    UnknownSubgroup {
        subgroup: Option<Name>,
        closest: Option<Name>,
    },
    UnknownParent {
        subgroup: Name,
        parent: Name,
        closest: Option<Name>,
    },
    SubgroupCycle {
        subgroup: Name,
    },
    SubgroupsTooDeep {
        most: usize,
    },
    /// A subgroup, or the gang itself, needs more children than it has.
    TooFewSubgroups {
        subgroup: Option<Name>,
        need: u32,
        has: u32,
    },
    /// A minimum of pods on a part that has children.
    MinimumOnParent {
        subgroup: Option<Name>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueFlaw {
    Unreadable(Text),
    Orphaned {
        parent: Name,
        closest: Option<Name>,
    },
    /// The first queues of the cycle, each followed by its parent.
    Cycle {
        queues: Vec<Name>,
        is_whole: bool,
    },
    TooDeep {
        most: usize,
    },
    NotALeaf {
        child: Name,
    },
}

/// Why Muster stops a bound pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    GangBroken {
        gang: Name,
        timeout: Span,
    },
    CardLost {
        node: Name,
        device: Option<Name>,
    },
    Displaced {
        ground: Ground,
        by: Claimant,
    },
    TimeLimit {
        limit: Span,
    },
    Drained {
        queue: Name,
    },
    Reserved {
        reservation: Name,
    },
    /// With the hot node, and the one where room is held for its replacement.
    Rebalanced {
        from: Name,
        to: Name,
    },
}

/// The right by which waiting work takes the place of running work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    Guarantee,
    FairShare,
    /// The victim's queue or tenant has had more, counting the past.
    Turn,
    Priority,
    /// The victim has another place to go.
    Moved,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claimant {
    pub name: WorkloadName,
    pub is_gang: bool,
    pub queue: Name,
}

/// Parts of a queue's spec that cannot all be kept. The queue works all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    LimitBelowGuarantee { resource: Resource, limit: Amount, guarantee: Amount },
    ChildrenOverGuarantee { resource: Resource, children: Amount, guarantee: Amount },
    GuaranteesOverCluster { resource: Resource, guarantees: Amount, capacity: Amount },
    LendingOverGuarantee { resource: Resource, lent: Amount, guarantee: Amount },
    DefaultOverMaxRuntime { default: Span, max: Span },
    UnknownFlavor { flavor: Name, closest: Option<Name> },
}
