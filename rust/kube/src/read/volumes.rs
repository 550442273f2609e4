//! PersistentVolumes and their claims.

use std::collections::BTreeMap;

use muster_engine::model::{
    Name, NodeTerm, Operator, Requirement, StorageFact, VolumeClaimSpec, VolumeSpec, VolumeTraits,
};
use serde::Deserialize;

use super::meta::{Key, Meta};
use super::mounts::VolumeSource;
use super::selector::{NodeSelector, Selector, is_in};
use super::{Audience, Object, unless_empty};
use crate::dialect::Note;
use crate::{names, quantity};

/// The labels by which a volume tells where it is, each with the node label that may stand in for it.
const ZONE_LABELS: [[&str; 2]; 4] = [
    [names::ZONE, names::ZONE],
    [names::REGION, names::REGION],
    ["failure-domain.beta.kubernetes.io/zone", names::ZONE],
    ["failure-domain.beta.kubernetes.io/region", names::REGION],
];

#[derive(Deserialize)]
pub struct VolumeClaim {
    metadata: Meta,
    #[serde(default)]
    spec: ClaimSpec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
pub struct Volume {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Traits {
    storage_class_name: Option<Name>,
    access_modes: Vec<Name>,
    volume_mode: Name,
    volume_attributes_class_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    #[serde(flatten)]
    traits: Traits,
    resources: Requests,
    selector: Selector,
    volume_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: BTreeMap<Name, Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(flatten)]
    traits: Traits,
    #[serde(flatten)]
    source: VolumeSource,
    capacity: BTreeMap<Name, Name>,
    claim_ref: Option<ClaimRef>,
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: Name,
    name: Name,
    uid: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    required: Option<NodeSelector>,
}

impl Traits {
    fn read(self, meta: &Meta, sizes: &BTreeMap<Name, Name>) -> VolumeTraits {
        let class =
            meta.annotations.get(names::STORAGE_CLASS).map(Name::from).or(self.storage_class_name);
        VolumeTraits {
            class: class.and_then(unless_empty),
            size: sizes.get("storage").and_then(|size| quantity::parse(size)).unwrap_or_default(),
            modes: self.access_modes,
            is_block: self.volume_mode == "Block",
            attributes_class: unless_empty(self.volume_attributes_class_name),
        }
    }
}

/// A node without any of these labels is taken to be in a cluster of one zone.
fn zones(meta: &Meta) -> Vec<Vec<NodeTerm>> {
    let lacks = |key: &str| Requirement { key: key.into(), operator: Operator::DoesNotExist };
    let rule = |[key, stand_in]: [&str; 2]| {
        let values = meta.label(key)?.split("__");
        let ways = [
            vec![is_in(key, values.clone())],
            vec![lacks(key), is_in(stand_in, values)],
            ZONE_LABELS.map(|[key, _]| lacks(key)).into(),
        ];
        Some(ways.map(|labels| NodeTerm { labels, name: Vec::new() }).into())
    };
    ZONE_LABELS.into_iter().filter_map(rule).collect()
}

impl Object for VolumeClaim {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let (meta, spec) = (&self.metadata, self.spec);
        let selector = spec.selector.requirements().unwrap_or_else(|problem| {
            let note = Note::new("spec.selector", format!("it {problem}, and selects no volume"));
            to.tell(meta.regarding("v1", "PersistentVolumeClaim"), note);
            vec![is_in("", [""; 0])]
        });
        let claim = VolumeClaimSpec {
            uid: meta.uid.clone(),
            version: meta.resource_version.clone(),
            owner: meta.controller().map(|owner| owner.uid),
            is_for_one_pod: spec.traits.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"),
            is_for_many_nodes: spec.traits.access_modes.iter().any(|mode| mode.ends_with("Many")),
            traits: spec.traits.read(meta, &spec.resources.requests),
            selector,
            volume: unless_empty(spec.volume_name),
            is_bound: meta.annotations.get(names::BIND_COMPLETED).is_some(),
            is_lost: self.status.phase == "Lost",
            is_deleted: meta.deletion_timestamp.is_some(),
            node: meta.annotations.get(names::SELECTED_NODE).map(Name::from),
        };
        to.engine.observe_storage(StorageFact::Claim(Self::key(meta), Some(Box::new(claim))));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Claim(key.clone(), None));
    }
}

impl Object for Volume {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(mut self, to: &mut Audience<'_>) {
        let (meta, spec) = (&mut self.metadata, self.spec);
        let is_deleted = meta.deletion_timestamp.is_some();
        let claim =
            |ClaimRef { namespace, name, uid }| (Key { namespace, name }, unless_empty(uid));
        let volume = VolumeSpec {
            version: meta.resource_version.clone(),
            traits: spec.traits.read(meta, &spec.capacity),
            is_free: spec.claim_ref.is_none() && self.status.phase == "Available" && !is_deleted,
            kept_for: spec.claim_ref.filter(|_| !is_deleted).map(claim),
            affinity: spec
                .node_affinity
                .required
                .map(|selector| selector.terms().flatten().collect()),
            zones: zones(meta),
            attachment: spec.source.attachment(),
            labels: meta.take_labels(),
        };
        to.engine.observe_storage(StorageFact::Volume(meta.name.clone(), Some(Box::new(volume))));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_storage(StorageFact::Volume(key.name.clone(), None));
    }
}
