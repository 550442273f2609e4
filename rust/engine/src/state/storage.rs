//! What is known of claims, volumes and their classes, and what follows from it for a pod.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use super::NodeId;
use super::attachments::Detaching;
use super::label_index::LabelIndex;
use super::provision::Promises;
use crate::model::{
    Attached, Attachment, Mount, Name, PodRef, PoolSpec, Requirement, StorageClassSpec,
    StorageFact, VolumeClaimSpec, VolumeFault, VolumeSpec, WorkloadName,
};

#[derive(Default)]
pub struct Storage {
    pub claims: FxHashMap<WorkloadName, VolumeClaimSpec>,
    pub volumes: FxHashMap<Name, VolumeSpec>,
    pub(super) classes: FxHashMap<Name, StorageClassSpec>,
    pub(super) pools: FxHashMap<WorkloadName, PoolSpec>,
    pub(super) drivers_with_pools: FxHashSet<Name>,
    /// By node.
    pub(super) limits: FxHashMap<Name, Vec<(Name, u32)>>,
    attached: FxHashMap<Name, Attached>,
    /// By node, the volume of each of those objects.
    pub(super) attached_to: FxHashMap<Name, BTreeMap<Name, Name>>,
    pub(super) detaching: FxHashMap<NodeId, Vec<Detaching>>,
    /// The claims that name each volume, and the volumes that are kept for each claim.
    named_by: FxHashMap<Name, BTreeSet<WorkloadName>>,
    pub(super) kept_for: FxHashMap<WorkloadName, BTreeSet<Name>>,
    /// Each by the nodes that can reach it.
    pub(super) free_volumes: LabelIndex<Name>,
    pub(super) pools_by_node: LabelIndex<WorkloadName>,
    pub(super) promises: Promises,
    /// Something has changed since this was last reset.
    pub is_stirred: bool,
}

/// The claims whose pods a change bears on.
pub enum Affected {
    These(Vec<WorkloadName>),
    All,
}

/// A claim that a pod can be placed with.
pub enum Readiness<'a> {
    Bound(&'a VolumeSpec),
    /// It gets its volume when the pod has a node.
    Waiting,
}

fn replace<K: Eq + std::hash::Hash, V>(
    map: &mut FxHashMap<K, V>,
    key: K,
    to: Option<V>,
) -> Option<V> {
    match to {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

/// Adds to or removes from the set under a key, and keeps no empty set.
pub fn file<K: Clone + Eq + std::hash::Hash, V: Clone + Ord>(
    sets: &mut FxHashMap<K, BTreeSet<V>>,
    key: &K,
    value: &V,
    is_in: bool,
) {
    let set = sets.entry(key.clone()).or_default();
    _ = if is_in { set.insert(value.clone()) } else { set.remove(value) };
    if set.is_empty() {
        sets.remove(key);
    }
}

impl Storage {
    pub(super) fn observe(&mut self, fact: StorageFact) -> Affected {
        self.is_stirred = true;
        match fact {
            StorageFact::Claim(name, spec) => {
                self.file_claim(&name, false);
                replace(&mut self.claims, name.clone(), spec.map(|spec| *spec));
                self.file_claim(&name, true);
                return Affected::These(vec![name]);
            }
            StorageFact::Volume(name, spec) => {
                self.file_volume(&name, false);
                replace(&mut self.volumes, name.clone(), spec.map(|spec| *spec));
                self.file_volume(&name, true);
                return Affected::These(
                    self.named_by.get(&name).into_iter().flatten().cloned().collect(),
                );
            }
            StorageFact::Class(name, spec) => {
                if replace(&mut self.classes, name, spec.clone()) != spec {
                    return Affected::All;
                }
            }
            StorageFact::Pool(name, spec) => {
                let before = replace(&mut self.pools, name.clone(), spec.clone());
                before.inspect(|pool| self.pools_by_node.remove(&pool.nodes, &name));
                spec.inspect(|pool| self.pools_by_node.insert(&pool.nodes, &name));
            }
            StorageFact::Driver(name, true) => _ = self.drivers_with_pools.insert(name),
            StorageFact::Driver(name, false) => _ = self.drivers_with_pools.remove(&name),
            StorageFact::Limits(node, limits) => {
                replace(&mut self.limits, node, Some(limits).filter(|limits| !limits.is_empty()));
            }
            StorageFact::Attached(name, now) => self.note_attached(name, now),
        }
        Affected::These(Vec::new())
    }

    fn file_claim(&mut self, name: &WorkloadName, is_in: bool) {
        if let Some(volume) = self.claims.get(name).and_then(|claim| claim.volume.as_ref()) {
            file(&mut self.named_by, volume, name, is_in);
        }
    }

    fn file_volume(&mut self, name: &Name, is_in: bool) {
        let Some(volume) = self.volumes.get(name) else { return };
        if let Some((claim, _)) = &volume.kept_for {
            file(&mut self.kept_for, claim, name, is_in);
        }
        let terms = volume.affinity.iter().flatten().map(|term| &term.labels[..]);
        let anywhere = volume.affinity.is_none().then_some::<&[Requirement]>(&[]);
        for selector in terms.chain(anywhere).filter(|_| volume.is_free) {
            match is_in {
                true => self.free_volumes.insert(selector, name),
                false => self.free_volumes.remove(selector, name),
            }
        }
    }

    fn note_attached(&mut self, name: Name, now: Option<Attached>) {
        if let Some(Attached { node, .. }) = replace(&mut self.attached, name.clone(), now.clone())
        {
            let here = self.attached_to.entry(node.clone()).or_default();
            here.remove(&name);
            if here.is_empty() {
                self.attached_to.remove(&node);
            }
        }
        if let Some(Attached { node, volume }) = now {
            self.attached_to.entry(node).or_default().insert(name, volume);
        }
    }

    pub fn readiness(&self, pod: &PodRef, mount: &Mount) -> Result<Readiness<'_>, VolumeFault> {
        let missing = if mount.is_ephemeral { VolumeFault::NotMade } else { VolumeFault::NotFound };
        let name = WorkloadName { namespace: pod.namespace.clone(), name: mount.claim.clone() };
        let claim = self.claims.get(&name).ok_or(missing)?;
        match (&claim.volume, &claim.traits.class) {
            _ if claim.is_lost => Err(VolumeFault::Lost),
            _ if claim.is_deleted => Err(VolumeFault::Deleted),
            _ if mount.is_ephemeral && claim.owner.as_ref() != Some(&pod.uid) => {
                Err(VolumeFault::NotOwned)
            }
            (Some(volume), _) if claim.is_bound => (self.volumes.get(volume).map(Readiness::Bound))
                .ok_or_else(|| VolumeFault::VolumeNotFound(volume.clone())),
            (None, Some(class)) => match self.classes.get(class) {
                Some(class) if class.waits_for_pod => Ok(Readiness::Waiting),
                Some(_) => Err(VolumeFault::Unbound),
                None => Err(VolumeFault::ClassNotFound(class.clone())),
            },
            _ => Err(VolumeFault::Unbound),
        }
    }

    /// How a claim's volume counts, or will, against a node's limit.
    pub fn attachment(&self, name: &WorkloadName) -> Option<Attachment> {
        let claim = self.claims.get(name)?;
        match claim.volume.as_ref().and_then(|volume| self.volumes.get(volume)) {
            Some(volume) => volume.attachment.clone(),
            None => Some(Attachment {
                driver: self.classes.get(claim.traits.class.as_ref()?)?.driver.clone(),
                volume: format_smolstr!("{}/{}", name.namespace, name.name),
            }),
        }
    }
}
