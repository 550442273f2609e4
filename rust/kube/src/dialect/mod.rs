//! Other schedulers' objects and keys, said in Muster's terms. The same translation serves a running Muster and
//! [`migrate`]. What it cannot say becomes a [`Note`], and so does every field that it does not know.

mod fields;
mod kai;
mod keys;
mod koordinator;
pub mod kueue;
mod migrate;
mod reservation;
mod upstream;
mod volcano;

use muster_engine::model::{Name, ReservationSpec};
use serde::Deserialize;

use self::fields::Fields;
pub use self::keys::{
    EXCLUSIVE, KAI_SHARE, UNSIZED, check_resources, is_exclusive, is_read, is_share_resource,
    read_keys,
};
use self::kueue::Part;
pub use self::migrate::{migrate, migrated_kinds};
pub use self::reservation::reservation_name;
pub use self::upstream::GroupReference;
use crate::grouping::{Domain, ForeignQueue, Layout, Level};
use crate::names;
use crate::read::{Loose, Meta};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Kai,
    Volcano,
    Koordinator,
    Kueue,
}

impl System {
    pub const ALL: [Self; 4] = [Self::Kai, Self::Volcano, Self::Koordinator, Self::Kueue];

    /// In the setting `takeOver`, in a sentence, and as a pod's `schedulerName`. Kueue binds no pods.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Kai => ["kai", "KAI", "kai-scheduler"],
            Self::Volcano => ["volcano", "Volcano", "volcano"],
            Self::Koordinator => ["koordinator", "Koordinator", "koord-scheduler"],
            Self::Kueue => ["kueue", "Kueue", ""],
        }
    }

    pub fn key(self) -> &'static str {
        self.names()[0]
    }

    pub fn title(self) -> &'static str {
        self.names()[1]
    }

    pub fn answers_to(self, scheduler: &str) -> bool {
        !scheduler.is_empty() && scheduler == self.names()[2]
    }
}

/// For one object.
const MOST_NOTES: usize = 32;

/// A field that is not honoured, or not quite.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub field: String,
    pub message: String,
}

impl Note {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    pub fn shadowed() -> Self {
        Self::new("spec", "another queue has this name, and counts; rename one")
    }
}

pub enum Meaning {
    Queue(ForeignQueue),
    /// By name.
    Groups(Vec<(Name, Layout)>),
    Levels(Vec<Level>),
    Domain(Domain),
    Reservation(Box<ReservationSpec>),
    /// It means something only together with others.
    Part(Part),
    Nothing,
}

/// The form of the status that Muster writes while it stands in for a system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusForm {
    KaiQueue,
    KaiGroup,
    VolcanoQueue,
    VolcanoGroup,
    Quota,
    CoschedulingGroup,
    ClusterQueue,
    LocalQueue,
    Reservation,
}

pub struct Dialect {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub system: Option<System>,
    pub status: Option<StatusForm>,
    read: fn(&Meta, &mut Fields) -> Meaning,
}

const fn dialect(
    [api_version, kind, plural]: [&'static str; 3],
    system: Option<System>,
    status: Option<StatusForm>,
    read: fn(&Meta, &mut Fields) -> Meaning,
) -> Dialect {
    Dialect { api_version, kind, plural, system, status, read }
}

/// Of two groups or queues with one name, the earlier here counts, and so does the earlier of two versions.
pub const DIALECTS: [Dialect; 27] = {
    use StatusForm::*;
    let (kai, volcano, koordinator) =
        (Some(System::Kai), Some(System::Volcano), Some(System::Koordinator));
    const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
    const SIGS: &str = "scheduling.sigs.k8s.io/v1alpha1";
    const fn groups(api_version: &str) -> [&str; 3] {
        [api_version, "PodGroup", "podgroups"]
    }
    const fn of_kueue(
        [kind, plural]: [&'static str; 2],
        status: Option<StatusForm>,
        read: fn(&Meta, &mut Fields) -> Meaning,
    ) -> (Dialect, Dialect) {
        let system = Some(System::Kueue);
        (
            dialect(["kueue.x-k8s.io/v1beta2", kind, plural], system, status, read),
            dialect(["kueue.x-k8s.io/v1beta1", kind, plural], system, status, read),
        )
    }
    let queues =
        of_kueue(["ClusterQueue", "clusterqueues"], Some(ClusterQueue), kueue::cluster_queue);
    let cohorts = of_kueue(["Cohort", "cohorts"], None, kueue::cohort);
    let inlets = of_kueue(["LocalQueue", "localqueues"], Some(LocalQueue), kueue::local_queue);
    let flavors = of_kueue(["ResourceFlavor", "resourceflavors"], None, kueue::flavor);
    let levels = of_kueue(["Topology", "topologies"], None, kai::topology);
    let classes =
        of_kueue(["WorkloadPriorityClass", "workloadpriorityclasses"], None, kueue::priority_class);
    let layers = [
        "scheduling.koordinator.sh/v1alpha1",
        "ClusterNetworkTopology",
        "clusternetworktopologies",
    ];
    [
        dialect(["scheduling.run.ai/v2", "Queue", "queues"], kai, Some(KaiQueue), kai::queue),
        dialect(groups("scheduling.run.ai/v2alpha2"), kai, Some(KaiGroup), kai::group),
        dialect(["kai.scheduler/v1alpha1", "Topology", "topologies"], kai, None, kai::topology),
        dialect([VOLCANO, "Queue", "queues"], volcano, Some(VolcanoQueue), volcano::queue),
        dialect(groups(VOLCANO), volcano, Some(VolcanoGroup), volcano::group),
        dialect(
            ["topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes"],
            volcano,
            None,
            volcano::domain,
        ),
        dialect(
            [SIGS, "ElasticQuota", "elasticquotas"],
            koordinator,
            Some(Quota),
            koordinator::quota,
        ),
        dialect(groups(SIGS), koordinator, Some(CoschedulingGroup), upstream::coscheduling),
        dialect(layers, koordinator, None, koordinator::layers),
        dialect(
            [layers[0], "Reservation", "reservations"],
            koordinator,
            Some(Reservation),
            reservation::read,
        ),
        dialect(groups("scheduling.x-k8s.io/v1alpha1"), None, None, upstream::coscheduling),
        dialect(groups("scheduling.k8s.io/v1beta1"), None, None, upstream::group),
        dialect(groups("scheduling.k8s.io/v1alpha3"), None, None, upstream::group),
        dialect(groups("scheduling.k8s.io/v1alpha2"), None, None, upstream::group),
        dialect(
            ["scheduling.k8s.io/v1alpha1", "Workload", "workloads"],
            None,
            None,
            upstream::workload,
        ),
        queues.0,
        queues.1,
        cohorts.0,
        cohorts.1,
        inlets.0,
        inlets.1,
        flavors.0,
        flavors.1,
        levels.0,
        levels.1,
        classes.0,
        classes.1,
    ]
};

impl Dialect {
    /// Queues and reservations are read only while Muster stands in for their system, and so is all of Kueue's.
    pub fn needs_take_over(&self) -> bool {
        self.is_pooled() || self.system == Some(System::Kueue)
    }

    pub fn is_part(&self) -> bool {
        self.system == Some(System::Kueue) && self.kind != "Topology"
    }

    /// Whether each such object is one pool's. Groups, flavors, networks and the like are the same to all.
    pub fn is_pooled(&self) -> bool {
        self.is_queue() || ["ClusterQueue", "Cohort", "Reservation"].contains(&self.kind)
    }

    /// Whether one such object makes one queue by itself.
    pub fn is_queue(&self) -> bool {
        use StatusForm::*;
        matches!(self.status, Some(KaiQueue | VolcanoQueue | Quota))
    }

    pub fn translate(&self, object: &Loose) -> (Meaning, Vec<Note>) {
        let mut fields = Fields::new(&object.fields);
        let mut meaning = (self.read)(&object.metadata, &mut fields);
        let (notes, flaw) = fields.finish();
        let flaw = flaw.map(|flaw| format!("{} {}: {flaw}", self.kind, object.metadata.name));
        match &mut meaning {
            Meaning::Queue(queue) => queue.flaw = flaw,
            Meaning::Part(Part::ClusterQueue(member) | Part::Cohort(member)) => {
                member.queue.flaw = flaw
            }
            Meaning::Reservation(spec) => spec.flaw = flaw.map(Into::into),
            // What names it then finds none, and waits.
            Meaning::Part(_) if flaw.is_some() => meaning = Meaning::Nothing,
            Meaning::Groups(groups) => {
                for (_, layout) in groups {
                    layout.own_queue = object.metadata.label(names::QUEUE).cloned();
                    (layout.system, layout.flaw) = (self.system, flaw.as_deref().map(Into::into));
                }
            }
            Meaning::Levels(_) | Meaning::Domain(_) | Meaning::Part(_) | Meaning::Nothing => {}
        }
        (meaning, notes)
    }
}
