//! What makes and attaches volumes: classes, drivers, their capacity and their limits.

use muster_engine::model::{Attached, Name, NodeTerm, PoolSpec, StorageClassSpec, StorageFact};
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::mounts::driver_of;
use super::selector::{Selector, is_in};
use super::{Audience, Object};
use crate::quantity;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    metadata: Meta,
    provisioner: Name,
    volume_binding_mode: Name,
    allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyTerm {
    match_label_expressions: Vec<LabelValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LabelValues {
    key: Name,
    values: Vec<Name>,
}

impl Object for StorageClass {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let term = |term: TopologyTerm| NodeTerm {
            labels: term
                .match_label_expressions
                .into_iter()
                .map(|each| is_in(&each.key, each.values))
                .collect(),
            name: Vec::new(),
        };
        let class = StorageClassSpec {
            waits_for_pod: self.volume_binding_mode == "WaitForFirstConsumer",
            driver: driver_of(&self.provisioner),
            provisioner: Some(self.provisioner)
                .filter(|name| name != "kubernetes.io/no-provisioner"),
            topologies: self.allowed_topologies.into_iter().map(term).collect(),
        };
        to.engine.observe_storage(StorageFact::Class(self.metadata.name, Some(class)));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Class(key.name.clone(), None));
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsiDriver {
    metadata: Meta,
    spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DriverSpec {
    storage_capacity: bool,
}

impl Object for CsiDriver {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        to.engine
            .observe_storage(StorageFact::Driver(self.metadata.name, self.spec.storage_capacity));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Driver(key.name.clone(), false));
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageCapacity {
    metadata: Meta,
    storage_class_name: Name,
    /// Without it, no node can reach the storage.
    node_topology: Option<Selector>,
    capacity: Option<Name>,
    maximum_volume_size: Option<Name>,
}

impl Object for StorageCapacity {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let pool =
            self.node_topology.and_then(|nodes| nodes.requirements().ok()).map(|nodes| PoolSpec {
                class: self.storage_class_name,
                nodes,
                free: self.capacity.as_deref().and_then(quantity::parse),
                largest_volume: self.maximum_volume_size.as_deref().and_then(quantity::parse),
            });
        to.engine.observe_storage(StorageFact::Pool(Self::key(&self.metadata), pool));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Pool(key.clone(), None));
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    metadata: Meta,
    spec: Drivers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Drivers {
    drivers: Option<Vec<NodeDriver>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeDriver {
    name: Name,
    allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<u32>,
}

impl Object for CsiNode {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let limits = self
            .spec
            .drivers
            .into_iter()
            .flatten()
            .filter_map(|driver| Some((driver.name, driver.allocatable.count?)));
        to.engine.observe_storage(StorageFact::Limits(self.metadata.name, limits.collect()));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Limits(key.name.clone(), Vec::new()));
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeAttachment {
    metadata: Meta,
    spec: AttachmentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: Name,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<Name>,
}

impl Object for VolumeAttachment {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let AttachmentSpec { node_name: node, source } = self.spec;
        let attached = source.persistent_volume_name.map(|volume| Attached { node, volume });
        to.engine.observe_storage(StorageFact::Attached(self.metadata.name, attached));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Attached(key.name.clone(), None));
    }
}
