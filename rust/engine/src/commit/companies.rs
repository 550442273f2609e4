//! Keeping up to date what follows for a pod from other objects: the crowds that it is in, what its
//! volumes ask of a node, and its segment.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Engine, Interners};
use crate::model::{
    Bond, Company, Crowd, Interned, Mounts, Name, NodeTerm, PodFacts, PodTerm, Reach, Rules, Shape,
    StorageFact, Tie, WorkloadName,
};
use crate::state::{Affected, Pod, PodId, Readiness, Selectors, Storage, Traits, file};

#[derive(Default)]
pub struct Companies {
    pub selectors: Selectors,
    /// By claim.
    users: FxHashMap<WorkloadName, BTreeSet<PodId>>,
    pub outdated: Vec<PodId>,
}

impl Companies {
    pub fn have_changed(&self) -> bool {
        !self.outdated.is_empty() || self.selectors.has_changed()
    }

    /// Enters or removes a pod's ties and claims.
    pub fn file(&mut self, id: PodId, pod: &Pod, is_in: bool) {
        for Tie { crowd, .. } in &pod.ties {
            if is_in { self.selectors.add(crowd) } else { self.selectors.remove(crowd) }
        }
        for mount in pod.mounts.iter().flat_map(|mounts| &mounts.claims) {
            file(&mut self.users, &pod.claim_name(mount), &id, is_in);
        }
    }
}

impl Interners {
    fn tie(&mut self, term: PodTerm) -> Tie {
        Tie { crowd: self.crowds.intern(term.crowd.clone()), term: self.terms.intern(term) }
    }
}

impl Engine {
    pub fn observe_storage(&mut self, fact: StorageFact) {
        let Companies { users, outdated, .. } = &mut self.companies;
        match self.ledger.observe_storage(fact) {
            Affected::These(claims) => {
                outdated.extend(claims.iter().filter_map(|claim| users.get(claim)).flatten())
            }
            Affected::All => outdated.extend(users.values().flatten()),
        }
    }

    /// Takes from a pod's facts what its company follows from.
    pub(super) fn note_relations(&mut self, id: PodId, facts: &mut PodFacts) {
        let pod = &mut self.roster.pods[id];
        let mut is_outdated =
            pod.labels != facts.labels && !self.companies.selectors.index.is_empty();
        pod.labels = std::mem::take(&mut facts.labels);
        if !pod.ties.iter().map(|tie| &*tie.term).eq(&facts.ties) || pod.mounts != facts.mounts {
            self.companies.file(id, pod, false);
            pod.ties = facts.ties.drain(..).map(|term| self.interners.tie(term)).collect();
            pod.mounts = facts.mounts.take();
            self.companies.file(id, pod, true);
            is_outdated = true;
        }
        self.companies.outdated.extend(is_outdated.then_some(id));
    }

    pub(super) fn update_companies(&mut self) {
        let mut outdated = std::mem::take(&mut self.companies.outdated);
        if let Some(changed) = self.companies.selectors.take_changed() {
            let is_affected = |pod: &Pod| {
                let namespace = &pod.name.namespace;
                let mut crowds = pod.company.iter().flat_map(|company| &company.crowds);
                changed.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
                    && (crowds.any(|crowd| changed.crowds.contains(crowd))
                        || changed
                            .index
                            .of_pod(&pod.labels, namespace, || self.catalog.labels_of(namespace))
                            .next()
                            .is_some())
            };
            outdated.extend(
                self.roster.pods.iter().filter(|(_, pod)| is_affected(pod)).map(|(id, _)| id),
            );
        }
        outdated.retain(|&id| self.roster.pods.contains_key(id));
        outdated.into_iter().sorted_unstable().dedup().for_each(|id| self.update_company(id));
    }

    /// A plan stands. Whether its pods still suit their nodes is asked before it is launched.
    fn update_company(&mut self, id: PodId) {
        let pod = &self.roster.pods[id];
        let (namespace, index) = (&pod.name.namespace, &self.companies.selectors.index);
        let crowds = index.of_pod(&pod.labels, namespace, || self.catalog.labels_of(namespace));
        let mut company = Company {
            crowds: crowds.cloned().collect(),
            ties: pod.ties.clone(),
            ..Company::default()
        };
        let mut volumes = Vec::new();
        if let Some(mounts) = &pod.mounts {
            add_users(&mut company, pod, mounts, &self.ledger.storage, &mut self.interners);
            if pod.member.is_some() {
                volumes = add_claims(&mut company, pod, mounts, &self.ledger.storage);
            }
        }
        company.crowds.sort_unstable_by_key(Interned::address);
        company.crowds.dedup();
        let company =
            (company != Company::default()).then(|| self.interners.companies.intern(company));

        if let Some(member) = &pod.member {
            self.agenda.preparing.extend(member.plan.filter(|_| pod.mounts.is_some()));
            let mut shape = member.traits.shape.clone();
            if shape.rules.volumes != volumes {
                let rules =
                    self.interners.rules.intern(Rules { volumes, ..Rules::clone(&shape.rules) });
                shape = self.interners.shapes.intern(Shape { rules, demand: shape.demand.clone() });
            }
            let traits = Traits {
                shape,
                company: company.clone(),
                segment: self.segment_of(id),
                ..Traits::clone(&member.traits)
            };
            if traits != *member.traits {
                self.roster.set_traits(id, self.interners.traits.intern(traits));
            }
        }
        let pod = &mut self.roster.pods[id];
        pod.company = company;
        if let Some(seat) = pod.allocation {
            self.ledger.amend(seat, |seat| seat.set_company(pod.company.clone()));
        }
    }

    fn segment_of(&self, id: PodId) -> Option<Name> {
        let member = self.roster.member(id);
        let (subgroup, segments) = self.roster[member.workload].segments_of(&member.traits.terms);
        Some(segments?.name(subgroup, member.age.rank?))
    }
}

/// What a pod's volumes keep other pods from.
fn add_users(
    company: &mut Company,
    pod: &Pod,
    mounts: &Mounts,
    storage: &Storage,
    interners: &mut Interners,
) {
    let claims = || mounts.claims.iter().map(|mount| pod.claim_name(mount));
    let sole =
        claims().filter(|name| storage.claims.get(name).is_some_and(|claim| claim.is_for_one_pod));
    let disks = mounts
        .disks
        .iter()
        .map(|disk| (Crowd::Disk(disk.name.clone()), Reach::Node, disk.is_shared));
    for (crowd, reach, is_shared) in
        sole.map(|name| (Crowd::Claim(name), Reach::Cluster, false)).chain(disks).unique()
    {
        let tie = interners.tie(PodTerm { crowd, reach, bond: Bond::Apart });
        company.crowds.push(tie.crowd.clone());
        company.ties.extend((!is_shared).then_some(tie));
    }
    let attachments = claims()
        .filter_map(|name| storage.attachment(&name))
        .chain(mounts.attachments.iter().cloned());
    company.attachments = attachments.sorted().dedup().collect();
}

/// What they ask of its node. Returns the rules of those that are bound.
fn add_claims(
    company: &mut Company,
    pod: &Pod,
    mounts: &Mounts,
    storage: &Storage,
) -> Vec<Vec<NodeTerm>> {
    let (mut rules, mut faults) = (Vec::new(), Vec::new());
    for mount in mounts.claims.iter().unique_by(|mount| &mount.claim) {
        match storage.readiness(&pod.name, mount) {
            Ok(Readiness::Bound(volume)) => rules.extend(volume.rules().cloned()),
            Ok(Readiness::Waiting) => company.unbound.push(pod.claim_name(mount)),
            Err(fault) => faults.push((mount.claim.clone(), fault)),
        }
    }
    company.unready = faults.into_iter().min_by_key(|(_, fault)| fault.may_be_underway());
    company.unbound.sort_by_key(|name| storage.claims[name].traits.size);
    rules.into_iter().unique().collect()
}
