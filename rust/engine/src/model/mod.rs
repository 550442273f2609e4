//! The words that every other layer uses. Nothing here changes after it is made.

mod amount;
mod company;
mod device_claims;
mod devices;
mod facts;
mod intern;
mod limits;
mod load;
mod reason;
mod record;
mod remembered;
mod reservation;
mod rules;
mod settings;
mod shape;
mod storage;
mod tariff;
mod time;
mod topology;
mod tree;
mod want;
mod zones;

pub use amount::{Amount, Quota, Resource, Resources};
pub use company::{Bond, Crowd, PodSelector, PodTerm, Reach, Spread};
pub(crate) use company::{Company, Tie};
pub use device_claims::{
    Allotment, Alternative, ClaimBody, Constraint, DeviceClaimSpec, DeviceFact, DeviceFault,
    DeviceRequest, DeviceUse, Take,
};
pub(crate) use device_claims::{Choice, Need, Needs};
pub(crate) use devices::Filter;
pub use devices::{
    Access, Attribute, Capacity, ClassSpec, Counter, Device, PoolName, Qualified, Selector,
    SliceSpec, Steps, TaintRule,
};
pub use facts::{
    Affiliation, BudgetSpec, Inlet, Life, MemberFacts, NodeSpec, Owner, OwnerSpec, PodFacts,
    PodRef, Policy, Preemption, PriorityClass, QueueSpec, QueueState, Role, Site, Tenancy, Terms,
    Victims, WorkloadName,
};
pub use intern::{Interned, Interner};
pub use limits::{Cut, Limits};
pub(crate) use limits::{End, Stay, earliest};
pub use load::{Departure, LoadRules, MEASURED, Reading, Rebalancing, Usage};
pub(crate) use reason::Blocker;
pub use reason::{
    Ceiling, Claimant, Conflict, Eviction, Explanation, Figures, Flaw, Ground, Obstacle, Overrun,
    Proviso, QueueFlaw, Reason, Restraint, Scarcity, Shortfall,
};
pub use record::{
    Checkpoint, ClaimKind, Departed, Expiry, HeldDevices, HeldRoom, Party, Record, RecordKey,
    Stopping, StoredClaim, StoredMove, Subject, Use,
};
pub(crate) use remembered::Remembered;
pub use reservation::{PodPattern, ReservationPhase, ReservationSpec, ReservationStatus, Users};
pub use rules::all_hold;
pub use rules::{Labels, NodeTerm, Operator, Requirement, Rules, Taint, TaintEffect, Toleration};
pub use settings::{Settings, Strategy};
pub use shape::{Demand, HostPort, Portion, Shape, Share};
pub use storage::{
    Attached, Attachment, Disk, Mount, Mounts, PoolSpec, StorageClassSpec, StorageFact,
    VolumeClaimSpec, VolumeFault, VolumeSpec, VolumeTraits,
};
pub(crate) use tariff::Tariff;
pub use tariff::{Flavor, Grade, Rate, Rates};
pub use time::{Span, Time};
pub use topology::{Network, Rank, Segments, Topology};
pub use tree::{GroupSpec, SubgroupSpec};
pub(crate) use tree::{PartId, Tree};
pub(crate) use want::{Confine, Offer, Want, pooled, supply};
pub use zones::{Aligned, Alignment, Zone, ZoneReport};

/// A name, label or UID. Cheap to clone.
pub type Name = smol_str::SmolStr;

/// A sentence that was worded at the edge, and that the engine only carries.
pub type Text = std::sync::Arc<str>;

/// The queue of work that names none. It exists without an object.
pub const DEFAULT_QUEUE: Name = Name::new_static("default");

/// That of a label's key, the longest name that Kubernetes has.
const LONGEST_NAME: usize = 317;

/// The candidate that `name` is most likely a misspelling of. Comparing two takes time and memory
/// as the product of their lengths.
pub fn closest<'a>(name: &str, candidates: impl Iterator<Item = &'a Name>) -> Option<Name> {
    let most = name.len() / 3;
    candidates
        .take_while(|_| name.len() <= LONGEST_NAME)
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= most)
        .map(|candidate| (strsim::damerau_levenshtein(name, candidate), candidate))
        .filter(|&(distance, _)| distance > 0 && distance <= most)
        .min()
        .map(|(_, candidate)| candidate.clone())
}
