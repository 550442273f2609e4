//! All that is listed and watched.

use crate::dialect::{DIALECTS, Dialect, System};
use crate::owners::OwnerKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    Node,
    Namespace,
    PriorityClass,
    Job,
    DisruptionBudget,
    VolumeClaim,
    Volume,
    StorageClass,
    CsiNode,
    CsiDriver,
    StorageCapacity,
    VolumeAttachment,
    Queue,
    PodGroup,
    Reservation,
    NodeUsage,
    GangRecord,
    EvictionRecord,
    UsageRecord,
    NodeTopology,
    DeviceClass,
    DeviceSlice,
    DeviceClaim,
    DeviceTaintRule,
    /// The same rules, where a newer version serves them.
    BetaDeviceTaintRule,
    ProvisioningRequest,
    /// By its row in the table of owners. Jobs are not among these, since nothing is decided without them.
    Owner(usize),
    /// By its place among the dialects.
    Foreign(usize),
}

#[derive(Clone, Debug)]
pub struct Source {
    pub kind: Kind,
    /// No two are the same.
    pub name: String,
    /// Of its collection, in all namespaces.
    pub path: String,
}

impl Source {
    pub fn all(owners: &[OwnerKind], taken_over: &[System]) -> Vec<Self> {
        let fixed =
            |kind: Kind| Self { kind, name: kind.plural().into(), path: kind.path().into() };
        let listed = |kind, version: &str, plural: &str| {
            let (name, path) = (format!("{plural}.{version}"), format!("/apis/{version}/{plural}"));
            Self { kind, name, path }
        };
        let owners = owners.iter().enumerate().filter(|&(row, _)| row != OwnerKind::JOB);
        let is_read = |it: &Dialect| {
            !it.needs_take_over() || it.system.is_some_and(|it| taken_over.contains(&it))
        };
        let dialects = DIALECTS.iter().enumerate().filter(|(_, dialect)| is_read(dialect));
        (Kind::ALL.into_iter().map(fixed))
            .chain(owners.map(|(row, it)| listed(Kind::Owner(row), &it.api_version, &it.plural)))
            .chain(dialects.map(|(at, it)| listed(Kind::Foreign(at), it.api_version, it.plural)))
            .collect()
    }
}

impl Kind {
    /// Those that no table lists.
    pub const ALL: [Self; 27] = [
        Self::Pod,
        Self::Node,
        Self::Namespace,
        Self::PriorityClass,
        Self::Job,
        Self::DisruptionBudget,
        Self::VolumeClaim,
        Self::Volume,
        Self::StorageClass,
        Self::CsiNode,
        Self::CsiDriver,
        Self::StorageCapacity,
        Self::VolumeAttachment,
        Self::Queue,
        Self::PodGroup,
        Self::Reservation,
        Self::NodeUsage,
        Self::GangRecord,
        Self::EvictionRecord,
        Self::UsageRecord,
        Self::NodeTopology,
        Self::DeviceClass,
        Self::DeviceSlice,
        Self::DeviceClaim,
        Self::DeviceTaintRule,
        Self::BetaDeviceTaintRule,
        Self::ProvisioningRequest,
    ];

    fn path(self) -> &'static str {
        match self {
            Self::Pod => "/api/v1/pods",
            Self::Node => "/api/v1/nodes",
            Self::Namespace => "/api/v1/namespaces",
            Self::PriorityClass => "/apis/scheduling.k8s.io/v1/priorityclasses",
            Self::Job => "/apis/batch/v1/jobs",
            Self::DisruptionBudget => "/apis/policy/v1/poddisruptionbudgets",
            Self::VolumeClaim => "/api/v1/persistentvolumeclaims",
            Self::Volume => "/api/v1/persistentvolumes",
            Self::StorageClass => "/apis/storage.k8s.io/v1/storageclasses",
            Self::CsiNode => "/apis/storage.k8s.io/v1/csinodes",
            Self::CsiDriver => "/apis/storage.k8s.io/v1/csidrivers",
            Self::StorageCapacity => "/apis/storage.k8s.io/v1/csistoragecapacities",
            Self::VolumeAttachment => "/apis/storage.k8s.io/v1/volumeattachments",
            Self::Queue => "/apis/muster.sh/v1alpha1/queues",
            Self::PodGroup => "/apis/muster.sh/v1alpha1/podgroups",
            Self::Reservation => "/apis/muster.sh/v1alpha1/reservations",
            Self::NodeUsage => "/apis/muster.sh/v1alpha1/nodeusages",
            Self::GangRecord => "/apis/muster.sh/v1alpha1/gangrecords",
            Self::EvictionRecord => "/apis/muster.sh/v1alpha1/evictionrecords",
            Self::UsageRecord => "/apis/muster.sh/v1alpha1/usagerecords",
            Self::NodeTopology => "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies",
            Self::DeviceClass => "/apis/resource.k8s.io/v1/deviceclasses",
            Self::DeviceSlice => "/apis/resource.k8s.io/v1/resourceslices",
            Self::DeviceClaim => "/apis/resource.k8s.io/v1/resourceclaims",
            Self::DeviceTaintRule => "/apis/resource.k8s.io/v1alpha3/devicetaintrules",
            Self::BetaDeviceTaintRule => "/apis/resource.k8s.io/v1beta2/devicetaintrules",
            Self::ProvisioningRequest => "/apis/autoscaling.x-k8s.io/v1/provisioningrequests",
            Self::Owner(_) | Self::Foreign(_) => unreachable!("its table has its path"),
        }
    }

    fn plural(self) -> &'static str {
        match self {
            Self::BetaDeviceTaintRule => "devicetaintrules.v1beta2",
            _ => self.path().rsplit('/').next().unwrap_or_default(),
        }
    }

    /// For an owner, its row in their table.
    pub(crate) fn row(self) -> usize {
        if let Self::Owner(row) = self { row } else { OwnerKind::JOB }
    }

    pub fn may_be_lacking(self) -> bool {
        self >= Self::Queue
    }

    /// Scheduling can go on while it cannot be listed.
    pub fn is_dispensable(self) -> bool {
        matches!(self, Self::ProvisioningRequest | Self::Owner(_) | Self::Foreign(_))
    }
}
