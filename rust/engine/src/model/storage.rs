//! Volumes, and the claims by which pods ask for them.

use super::{Amount, DeviceUse, Labels, Name, NodeTerm, Requirement, Span, Text, WorkloadName};

/// A volume as it counts against a node's limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachment {
    pub driver: Name,
    pub volume: Name,
}

/// What a pod says of its volumes, and of its claims for devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mounts {
    pub claims: Vec<Mount>,
    /// Disks that it names itself, without a claim.
    pub disks: Vec<Disk>,
    pub attachments: Vec<Attachment>,
    pub devices: Vec<DeviceUse>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub name: Name,
    /// Others on the node may use it too, if they say the same.
    pub is_shared: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub claim: Name,
    /// The claim is made for the pod, which must own it.
    pub is_ephemeral: bool,
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeTraits {
    pub class: Option<Name>,
    pub size: Amount,
    pub modes: Vec<Name>,
    pub is_block: bool,
    pub attributes_class: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeClaimSpec {
    pub uid: Name,
    pub version: Name,
    /// The UID of its controller.
    pub owner: Option<Name>,
    pub traits: VolumeTraits,
    pub selector: Vec<Requirement>,
    pub is_for_one_pod: bool,
    pub is_for_many_nodes: bool,
    pub volume: Option<Name>,
    pub is_bound: bool,
    pub is_lost: bool,
    pub is_deleted: bool,
    /// The node for which a volume is being made.
    pub node: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeSpec {
    pub version: Name,
    pub labels: Labels,
    pub traits: VolumeTraits,
    /// Any claim may have it.
    pub is_free: bool,
    /// The claim that it is kept for, with that claim's UID if it is stated.
    pub kept_for: Option<(WorkloadName, Option<Name>)>,
    /// If given, one of these must hold.
    pub affinity: Option<Vec<NodeTerm>>,
    /// More of the same, which count only once it is bound.
    pub zones: Vec<Vec<NodeTerm>>,
    pub attachment: Option<Attachment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClassSpec {
    /// Its claims get a volume only when their pod has a node.
    pub waits_for_pod: bool,
    /// `None` if it makes no volumes.
    pub provisioner: Option<Name>,
    /// Whose limit its volumes count against.
    pub driver: Name,
    /// If there are any, one of these must hold.
    pub topologies: Vec<NodeTerm>,
}

/// Storage from which volumes for some nodes are made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolSpec {
    pub class: Name,
    pub nodes: Vec<Requirement>,
    pub free: Option<Amount>,
    pub largest_volume: Option<Amount>,
}

/// `None`, or nothing, means that the object is gone.
#[derive(Clone, Debug)]
pub enum StorageFact {
    Claim(WorkloadName, Option<Box<VolumeClaimSpec>>),
    Volume(Name, Option<Box<VolumeSpec>>),
    Class(Name, Option<StorageClassSpec>),
    Pool(WorkloadName, Option<PoolSpec>),
    /// Whether a driver publishes its pools.
    Driver(Name, bool),
    /// The most volumes of each driver that a node takes.
    Limits(Name, Vec<(Name, u32)>),
    /// An object that shows a volume as attached.
    Attached(Name, Option<Attached>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attached {
    pub node: Name,
    /// The volume object's name.
    pub volume: Name,
}

/// Why a pod's claim is not ready for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeFault {
    NotFound,
    /// An ephemeral claim has yet to be made.
    NotMade,
    NotOwned,
    Deleted,
    Lost,
    VolumeNotFound(Name),
    ClassNotFound(Name),
    /// It is to be bound before its pod is placed, and is not yet.
    Unbound,
    /// It is for one pod only, and another has it or would.
    InUse,
    /// Its volume is to be made for this node, which does not exist.
    NodeGone(Name),

    Refused(Text),
    GivenBack,
    TimedOut {
        timeout: Span,
    },
}

impl VolumeSpec {
    /// What it asks of a node once it is bound.
    pub(crate) fn rules(&self) -> impl Iterator<Item = &Vec<NodeTerm>> {
        self.affinity.iter().chain(&self.zones)
    }
}

impl VolumeFault {
    /// Whether a claim passes through this on its way to being bound.
    pub(crate) fn may_be_underway(&self) -> bool {
        matches!(self, Self::Unbound | Self::VolumeNotFound(_))
    }
}
