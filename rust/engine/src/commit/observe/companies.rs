//! Keeping up to date what follows for a pod from other objects: the crowds that it is in, what its
//! volumes and devices ask of a node, and its segment.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::commit::{Engine, Interners};
use crate::model::{
    Bond, Company, Crowd, Interned, Mounts, Name, NodeTerm, PodFacts, PodRef, PodTerm, Reach,
    Rules, StorageFact, Tie, WorkloadName,
};
use crate::state::{
    Affected, Changed, Pod, PodId, Readiness, Regrouping, Selectors, Storage, Traits, file,
};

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
    fn file(&mut self, id: PodId, pod: &Pod, is_in: bool) {
        for Tie { crowd, .. } in &pod.ties {
            if is_in { self.selectors.add(crowd) } else { self.selectors.remove(crowd) }
        }
        for mount in pod.mounts.iter().flat_map(|mounts| &mounts.claims) {
            file(&mut self.users, &pod.claim_name(mount), &id, is_in);
        }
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

    pub(crate) fn file_relations(&mut self, id: PodId, is_in: bool) {
        let pod = &self.roster.pods[id];
        self.companies.file(id, pod, is_in);
        self.companies.outdated.extend(self.device_claims.file(id, pod, is_in));
    }

    /// Takes from a pod's facts what its company follows from.
    pub(crate) fn note_relations(&mut self, id: PodId, facts: &mut PodFacts) {
        let pod = &mut self.roster.pods[id];
        let mut is_outdated = false;
        if pod.labels != facts.labels {
            is_outdated = !self.companies.selectors.index.is_empty();
            pod.labels = std::mem::take(&mut facts.labels);
            pod.labels.share(&mut self.interners.labels);
        }
        if !pod.ties.iter().map(|tie| &*tie.term).eq(&facts.ties) || pod.mounts != facts.mounts {
            self.file_relations(id, false);
            let pod = &mut self.roster.pods[id];
            pod.ties = facts.ties.drain(..).map(|term| self.interners.tie(term)).collect();
            pod.mounts = facts.mounts.take();
            self.file_relations(id, true);
            is_outdated = true;
        }
        self.companies.outdated.extend(is_outdated.then_some(id));
    }

    pub(crate) fn update_companies(&mut self) {
        let mut outdated = std::mem::take(&mut self.companies.outdated);
        outdated.retain(|&id| self.roster.pods.contains_key(id));
        outdated.into_iter().sorted_unstable().dedup().for_each(|id| self.update_company(id));
        if let Some(changed) = self.companies.selectors.take_changed() {
            self.regroup(&changed);
        }
    }

    /// Jobs that each keep away from all others put every pod in every job's crowd. So pods that
    /// had one company get their next together, and the ledger hears only of the difference.
    fn regroup(&mut self, changed: &Changed) {
        let (mut known, mut moves) = (FxHashMap::default(), Vec::new());
        for (id, Pod { name: PodRef { namespace, .. }, labels, company, .. }) in &self.roster.pods {
            if changed.namespaces.as_ref().is_some_and(|namespaces| !namespaces.contains(namespace))
            {
                continue;
            }
            let crowds = changed
                .index
                .of_pod(labels, namespace, || self.catalog.labels_of(namespace))
                .collect_vec();
            if crowds.is_empty() && company.is_none() {
                continue;
            }
            let regrouping = known.entry((company, crowds)).or_insert_with_key(|(_, crowds)| {
                let before = company.as_ref().map_or(&[][..], |company| &company.crowds);
                let is_left = |crowd: &&Interned<Crowd>| {
                    changed.crowds.contains(crowd) && !crowds.contains(crowd)
                };
                let left = before.iter().filter(is_left).cloned().collect_vec();
                let joined = crowds
                    .iter()
                    .copied()
                    .unique()
                    .filter(|crowd| !before.contains(crowd))
                    .cloned()
                    .collect_vec();
                (!left.is_empty() || !joined.is_empty()).then(|| {
                    let mut company = company.as_deref().cloned().unwrap_or_default();
                    company.crowds.retain(|crowd| !is_left(&crowd));
                    company.crowds.extend(joined.iter().cloned());
                    Rc::new(Regrouping { company: self.interners.company(company), left, joined })
                })
            });
            moves.extend(regrouping.clone().map(|regrouping| (id, regrouping)));
        }
        for (id, regrouping) in moves {
            let pod = &mut self.roster.pods[id];
            pod.company = regrouping.company.clone();
            pod.allocation.inspect(|&seat| self.ledger.regroup(seat, &regrouping));
            if let Some(member) = &pod.member {
                let traits =
                    Traits { company: pod.company.clone(), ..Traits::clone(&member.traits) };
                self.roster.set_traits(id, self.interners.traits.intern(traits));
            }
        }
    }

    /// A plan stands. Whether its pods still suit their nodes is asked before it is launched.
    fn update_company(&mut self, id: PodId) {
        let has_claims =
            self.roster.pods[id].member.is_some() && self.roster.pods[id].mounts.is_some();
        let (needs, unclaimed) = match has_claims.then(|| self.needs_of(id)) {
            Some(Err(fault)) => (None, Some(fault)),
            needs => (needs.and_then(Result::ok).flatten(), None),
        };
        let pod = &self.roster.pods[id];
        let (namespace, index) = (&pod.name.namespace, &self.companies.selectors.index);
        let crowds = index.of_pod(&pod.labels, namespace, || self.catalog.labels_of(namespace));
        let mut company = Company {
            crowds: crowds.cloned().collect(),
            ties: pod.ties.to_vec(),
            needs: needs.clone(),
            unclaimed,
            ..Company::default()
        };
        let mut volumes = Vec::new();
        if let Some(mounts) = &pod.mounts {
            add_users(&mut company, pod, mounts, &self.ledger.storage, &mut self.interners);
            if let Some(member) = &pod.member {
                volumes = add_claims(&mut company, pod, mounts, &self.ledger.storage);
                // Volumes are made for the node on which the pod itself lands.
                company.unbound.retain(|_| member.traits.shape.rules.site.is_none());
            }
        }
        let company = self.interners.company(company);

        if let Some(member) = &pod.member {
            self.agenda.preparing.extend(member.plan.filter(|_| pod.mounts.is_some()));
            let mut shape = member.traits.shape.clone();
            if shape.rules.volumes != volumes || shape.needs != needs {
                shape = self.interners.shape(
                    shape.demand.clone(),
                    Rules { volumes, ..Rules::clone(&shape.rules) },
                    needs,
                );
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
