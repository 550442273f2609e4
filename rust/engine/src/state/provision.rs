//! Finding a volume on a node for each of a pod's claims that has none.

use rustc_hash::FxHashMap;

use super::sign::Sign;
use super::{Ledger, NodeId, Storage};
use crate::model::{
    Amount, Labels, Name, NodeTerm, StorageClassSpec, Time, VolumeClaimSpec, VolumeSpec,
    WorkloadName, all_hold,
};

/// The volume that a claim is to get if its pod is bound where it was placed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provision {
    pub claim: WorkloadName,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Existing(Name),
    /// It is to be made for this node, and takes so much of a pool.
    New {
        node: NodeId,
        draw: Option<(WorkloadName, Amount)>,
    },
}

/// The provisions of all allocations.
#[derive(Default)]
pub struct Promises {
    /// One for each pod that has the claim.
    by_claim: FxHashMap<WorkloadName, Vec<Source>>,
    volumes: FxHashMap<Name, u32>,
    drawn: FxHashMap<WorkloadName, Amount>,
    /// By claim. A write may land after its plan was given up, so the next plan keeps to it.
    written: FxHashMap<WorkloadName, Written>,
}

struct Written {
    source: Source,
    /// Of the volume or the claim that was written to.
    version: Name,
    until: Time,
}

impl Promises {
    pub(super) fn count(&mut self, Provision { claim, source }: &Provision, sign: Sign) {
        let sources = self.by_claim.entry(claim.clone()).or_default();
        match (sign, sources.iter().rposition(|other| other == source)) {
            (Sign::Release, Some(index)) => drop(sources.remove(index)),
            _ => sources.push(source.clone()),
        }
        if sources.is_empty() {
            self.by_claim.remove(claim);
        }
        match source {
            Source::Existing(volume) => sign.apply_at(&mut self.volumes, volume, 1),
            Source::New { draw: Some((pool, size)), .. } => {
                sign.apply_at(&mut self.drawn, pool, *size)
            }
            Source::New { draw: None, .. } => {}
        }
    }
}

/// A node, as volumes see it.
#[derive(Clone, Copy)]
struct Host<'a> {
    id: NodeId,
    name: &'a Name,
    labels: &'a Labels,
}

impl Host<'_> {
    fn meets(self, terms: &[NodeTerm]) -> bool {
        terms.iter().any(|term| term.holds(self.name, self.labels))
    }

    fn is_served_by(self, class: &StorageClassSpec) -> bool {
        class.topologies.is_empty() || self.meets(&class.topologies)
    }

    fn reaches(self, volume: &VolumeSpec) -> bool {
        volume.affinity.as_ref().is_none_or(|terms| self.meets(terms))
    }
}

fn is_compatible(claim: &VolumeClaimSpec, volume: &VolumeSpec) -> bool {
    let (asked, offered) = (&claim.traits, &volume.traits);
    asked.class == offered.class
        && asked.size <= offered.size
        && asked.is_block == offered.is_block
        && asked.attributes_class == offered.attributes_class
}

impl Storage {
    pub fn note_write(&mut self, provision: Provision, version: Name, until: Time) {
        let Provision { claim, source } = provision;
        self.promises.written.insert(claim, Written { source, version, until });
    }

    pub fn note_refused_write(&mut self, claim: &WorkloadName) {
        self.promises.written.remove(claim);
    }

    /// What was written for a claim, while the cluster shows neither that nor anything later.
    fn unseen_write(&self, name: &WorkloadName) -> Option<&Source> {
        let Written { source, version, .. } = self.promises.written.get(name)?;
        let shown = match source {
            Source::Existing(volume) => &self.volumes.get(volume)?.version,
            Source::New { .. } => &self.claims.get(name)?.version,
        };
        (shown == version).then_some(source)
    }

    fn source(&self, name: &WorkloadName, host: Host<'_>, taken: &[Provision]) -> Option<Source> {
        let claim = self.claims.get(name)?;
        let promised = self.promises.by_claim.get(name).and_then(|sources| sources.first());
        match promised.or_else(|| self.unseen_write(name)) {
            Some(source @ Source::Existing(volume)) => {
                host.reaches(self.volumes.get(volume)?).then(|| source.clone())
            }
            Some(&Source::New { node, .. }) => {
                // Whether the volume does reach the other nodes is known when it is bound, and
                // judged then.
                let class = self.classes.get(claim.traits.class.as_ref()?)?;
                let may_reach = claim.is_for_many_nodes && host.is_served_by(class);
                (node == host.id || may_reach).then_some(Source::New { node, draw: None })
            }
            None => match &claim.node {
                Some(node) => self.new_volume(claim, host).filter(|_| node == host.name),
                None => (self.existing(name, claim, host, taken).cloned().map(Source::Existing))
                    .or_else(|| self.new_volume(claim, host)),
            },
        }
    }

    fn existing(
        &self,
        name: &WorkloadName,
        claim: &VolumeClaimSpec,
        host: Host<'_>,
        taken: &[Provision],
    ) -> Option<&Name> {
        let is_its = |volume: &&Name| {
            let volume = &self.volumes[*volume];
            let uid = volume.kept_for.as_ref().and_then(|(_, uid)| uid.as_ref());
            uid.is_none_or(|uid| *uid == claim.uid) && is_compatible(claim, volume)
        };
        if let Some(own) = self.kept_for.get(name).into_iter().flatten().find(is_its) {
            return host.reaches(&self.volumes[own]).then_some(own);
        }
        let is_taken = |volume: &Name| {
            self.promises.volumes.contains_key(volume)
                || taken
                    .iter()
                    .any(|each| matches!(&each.source, Source::Existing(other) if other == volume))
        };
        let matching = self.free_volumes.candidates(host.labels).filter_map(|name| {
            let volume = &self.volumes[name];
            let suits = is_compatible(claim, volume)
                && claim.traits.modes.iter().all(|mode| volume.traits.modes.contains(mode))
                && all_hold(&claim.selector, &volume.labels)
                && host.reaches(volume)
                && !is_taken(name);
            suits.then_some((volume.traits.size, name))
        });
        matching.min().map(|(_, name)| name)
    }

    fn new_volume(&self, claim: &VolumeClaimSpec, host: Host<'_>) -> Option<Source> {
        let (class_name, size) = (claim.traits.class.as_ref()?, claim.traits.size);
        let class = self.classes.get(class_name)?;
        let provisioner = class.provisioner.as_ref()?;
        if !host.is_served_by(class) {
            return None;
        } else if !self.drivers_with_pools.contains(provisioner) {
            return Some(Source::New { node: host.id, draw: None });
        }
        let suits = |&name: &&WorkloadName| {
            let pool = &self.pools[name];
            let drawn = self.promises.drawn.get(name);
            pool.class == *class_name
                && all_hold(&pool.nodes, host.labels)
                && pool.largest_volume.or(pool.free).is_some_and(|most| size <= most)
                && drawn.zip(pool.free).is_none_or(|(&drawn, free)| drawn + size <= free)
        };
        let pool = self.pools_by_node.candidates(host.labels).filter(suits).min()?;
        Some(Source::New { node: host.id, draw: Some((pool.clone(), size)) })
    }
}

impl Ledger {
    /// Those that have not shown by now were lost.
    pub fn forget_old_volume_writes(&mut self, now: Time) {
        let mut old = self.storage.promises.written.iter().filter(|(_, it)| it.until <= now);
        if old.any(|(claim, _)| self.storage.unseen_write(claim).is_some()) {
            self.storage.is_stirred = true;
            self.note_change();
        }
        self.storage.promises.written.retain(|_, it| it.until > now);
    }

    /// A volume on this node for each claim, or else a claim that can have none there.
    pub fn provide<'c>(
        &self,
        claims: &'c [WorkloadName],
        id: NodeId,
    ) -> Result<Vec<Provision>, &'c WorkloadName> {
        let mut provisions = Vec::new();
        for claim in claims.iter().filter(|_| !self.is_imagined) {
            let labels = &self[id].spec.as_ref().ok_or(claim)?.labels;
            let host = Host { id, name: &self[id].name, labels };
            let source = self.storage.source(claim, host, &provisions).ok_or(claim)?;
            provisions.push(Provision { claim: claim.clone(), source });
        }
        Ok(provisions)
    }
}
