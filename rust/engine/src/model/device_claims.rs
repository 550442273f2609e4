//! The claims by which pods ask for devices.

use std::sync::Arc;

use super::{
    Amount, ClassSpec, Filter, Interned, Name, NodeTerm, PoolName, Qualified, Selector, SliceSpec,
    TaintRule, Text, Toleration, WorkloadName,
};

/// One of a pod's claims.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceUse {
    /// What the pod calls it.
    pub entry: Name,
    /// `None` until it has been made from its template.
    pub claim: Option<Name>,
    /// It is made for the pod, which must own it.
    pub is_templated: bool,
}

/// One way to meet a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alternative {
    /// With that of its request, if that has several.
    pub name: Name,
    pub class: Name,
    pub selectors: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    /// As they were written, since the allocation repeats them.
    pub stated_tolerations: Option<Text>,
    pub capacities: Vec<(Name, Amount)>,
    /// `None` is all that it selects on the node.
    pub count: Option<u32>,
    /// It only watches its devices, and takes them from nobody.
    pub is_admin: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    pub name: Name,
    /// The preferred first.
    pub alternatives: Vec<Alternative>,
}

/// The devices of some requests must all have the same value of an attribute, or all different
/// ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    /// Requests or alternatives. None means all.
    pub requests: Vec<Name>,
    pub attribute: Qualified,
    pub is_distinct: bool,
}

/// What a claim asks for. It never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimBody {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<Constraint>,
    /// For drivers, each with the requests that it is for. The engine only carries it.
    pub config: Vec<(Vec<Name>, Text)>,
    /// Why it cannot be met as it is written.
    pub flaw: Option<Text>,
}

/// A device, or a share of one, that a claim has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Take {
    pub pool: PoolName,
    pub device: Name,
    /// For a share, what it takes of each capacity, sorted by name.
    pub consumed: Option<Vec<(Name, Amount)>>,
    pub is_admin: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allotment {
    pub takes: Vec<Take>,
    /// If given, one of these must hold on the node of each pod that uses it.
    pub nodes: Option<Vec<NodeTerm>>,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceClaimSpec {
    pub uid: Name,
    pub version: Name,
    /// The UID of its controller.
    pub owner: Option<Name>,
    pub is_deleted: bool,
    /// It is marked so that the cluster frees its devices when its last pod is gone.
    pub is_protected: bool,
    pub body: Arc<ClaimBody>,
    pub allotment: Option<Allotment>,
    /// The UIDs of pods.
    pub reserved_for: Vec<Name>,
    /// It is reserved for something that is no pod.
    pub has_other_users: bool,
    /// For how many more it can be reserved.
    pub places: usize,
}

/// `None` means that the object is gone.
#[derive(Clone, Debug)]
pub enum DeviceFact {
    Slice(Name, Option<SliceSpec>),
    Class(Name, Option<ClassSpec>),
    TaintRule(Name, Option<TaintRule>),
    Claim(WorkloadName, Option<DeviceClaimSpec>),
}

/// Why a pod's claim cannot be given devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeviceFault {
    NotFound,
    /// It has yet to be made from its template.
    NotMade,
    NotOwned,
    Deleted,
    Full,
    ClassNotFound {
        class: Name,
        closest: Option<Name>,
    },
    /// It, or one of its selectors, cannot be used as it is written.
    Unreadable(Text),
    /// All the devices that would do have this field.
    Unsupported(Name),
    /// The search for its devices ran out of budget.
    TooIntricate,
    Refused(Text),
}

/// An alternative, with its class looked up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    pub filter: Interned<Filter>,
    pub count: Option<u32>,
    pub is_admin: bool,
    /// The attributes that constraints are about, each with the constraint's index and whether it
    /// must differ.
    pub constraints: Vec<(usize, Qualified, bool)>,
}

/// A claim, as far as it bears on where a pod can go. Pods from one template have the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    /// What the pod calls it.
    pub entry: Name,
    pub requests: Vec<Vec<Choice>>,
    /// Set if other pods use it too, or it has its devices already.
    pub shared: Option<WorkloadName>,
}

/// All of one pod's.
pub type Needs = Vec<Need>;
