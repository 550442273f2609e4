//! Facts about devices and their claims, and what the ledger is told of a claim that has devices.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine};
use crate::model::{DeviceClaimSpec, DeviceFact, DeviceUse, Name, Time, WorkloadName};
use crate::state::{DeviceClaimId, Grant, GrantId, Grants, Pod, PodId, Stage, Tenure, file};

pub struct DeviceClaim {
    pub name: WorkloadName,
    pub spec: Option<DeviceClaimSpec>,
    /// Those of Muster's pods that name it.
    pub users: BTreeSet<PodId>,
    /// What the cluster shows, or may be about to.
    pub grant: Option<Arc<Grant>>,
    /// Set from when a write is sent until it is known what came of it.
    pub write: Option<Underway>,
    /// Since when no pod that Muster knows has had its devices.
    idle_since: Option<Time>,
    /// Its devices, planned or written, as the lines of its waiting pods last heard of them.
    told: Option<GrantId>,
}

/// A write to a claim's present version. It is conditional on that, so any later version settles
/// it.
#[derive(Clone, Copy)]
pub struct Underway {
    /// When it can no longer take effect, or should have been seen to.
    pub until: Time,
    pub is_accepted: bool,
}

#[derive(Default)]
pub struct DeviceClaims {
    claims: SlotMap<DeviceClaimId, DeviceClaim>,
    by_name: FxHashMap<WorkloadName, DeviceClaimId>,
    /// By a pod's UID, those that are reserved for it.
    reserved: FxHashMap<Name, BTreeSet<DeviceClaimId>>,
    stale: BTreeSet<DeviceClaimId>,
}

impl Index<DeviceClaimId> for DeviceClaims {
    type Output = DeviceClaim;

    fn index(&self, id: DeviceClaimId) -> &DeviceClaim {
        &self.claims[id]
    }
}

impl IndexMut<DeviceClaimId> for DeviceClaims {
    fn index_mut(&mut self, id: DeviceClaimId) -> &mut DeviceClaim {
        &mut self.claims[id]
    }
}

/// The claims that a pod names, each once, with what it calls them.
pub fn claims_of(pod: &Pod) -> impl Iterator<Item = (&DeviceUse, WorkloadName)> {
    let uses = pod.mounts.iter().flat_map(|mounts| &mounts.devices);
    let named = uses.filter_map(|each| {
        Some((
            each,
            WorkloadName { namespace: pod.name.namespace.clone(), name: each.claim.clone()? },
        ))
    });
    named.unique_by(|(each, _)| &each.claim)
}

impl DeviceClaims {
    pub fn find(&self, name: &WorkloadName) -> Option<DeviceClaimId> {
        self.by_name.get(name).copied()
    }

    pub fn get(&self, name: &WorkloadName) -> Option<&DeviceClaim> {
        self.find(name).map(|id| &self[id])
    }

    /// Asks for a claim, if it still exists, to be reviewed.
    pub fn touch(&mut self, id: DeviceClaimId) {
        self.stale.extend(self.claims.contains_key(id).then_some(id));
    }

    /// The same for all that a pod names or that are reserved for it.
    pub fn touch_those_of(&mut self, pod: &Pod) {
        if !self.claims.is_empty() {
            self.stale.extend(claims_of(pod).filter_map(|(_, name)| self.by_name.get(&name)));
            self.stale.extend(self.reserved.get(&pod.name.uid).into_iter().flatten());
        }
    }

    pub fn has_work(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Enters or removes a pod as a user. Returns the pods whose claims thereby become shared, or
    /// cease to be.
    pub fn file(&mut self, id: PodId, pod: &Pod, is_in: bool) -> Vec<PodId> {
        let mut affected = Vec::new();
        for (_, name) in claims_of(pod) {
            let claim = self.open(name);
            self.stale.insert(claim);
            let users = &mut self.claims[claim].users;
            users.remove(&id);
            affected.extend(users.iter().exactly_one().ok());
            users.extend(is_in.then_some(id));
        }
        affected
    }

    fn open(&mut self, name: WorkloadName) -> DeviceClaimId {
        *self.by_name.entry(name).or_insert_with_key(|name| {
            let (name, users) = (name.clone(), BTreeSet::new());
            self.claims.insert(DeviceClaim {
                name,
                spec: None,
                users,
                grant: None,
                write: None,
                idle_since: None,
                told: None,
            })
        })
    }
}

impl Engine {
    pub fn observe_devices(&mut self, fact: DeviceFact) {
        let inventory = &mut self.ledger.devices.inventory;
        let is_new = match fact {
            DeviceFact::Claim(name, spec) => return self.observe_device_claim(name, spec),
            DeviceFact::Slice(name, spec) => inventory.set_slice(name, spec),
            DeviceFact::TaintRule(name, rule) => inventory.set_rule(name, rule),
            DeviceFact::Class(name, spec) => {
                let is_new = inventory.set_class(name, spec);
                let claims = self.device_claims.claims.values().take_while(|_| is_new);
                self.companies.outdated.extend(claims.flat_map(|claim| &claim.users));
                is_new
            }
        };
        if is_new {
            self.churn.note_change();
        }
    }

    fn observe_device_claim(&mut self, name: WorkloadName, mut spec: Option<DeviceClaimSpec>) {
        let id = self.device_claims.open(name);
        let claim = &mut self.device_claims[id];
        let identity = |spec: &Option<DeviceClaimSpec>| {
            spec.as_ref().map(|spec| (spec.uid.clone(), spec.version.clone()))
        };
        let (before, after) = (identity(&claim.spec), identity(&spec));
        if before == after && before.is_some() {
            return;
        }
        // Thousands of claims from one template ask for the same.
        spec.iter_mut().for_each(|spec| {
            spec.body = self.interners.bodies.intern(Clone::clone(&*spec.body)).share()
        });
        let is_another = before.map(|(uid, _)| uid) != after.map(|(uid, _)| uid);
        let before = std::mem::replace(&mut claim.spec, spec);
        claim.write = None;
        self.outbox.cancel(Intent::DeviceClaim(id));
        let users = claim.users.clone();
        self.follow_allotment(id);
        let DeviceClaims { claims, reserved, stale, .. } = &mut self.device_claims;
        let mut pods = Vec::new();
        for (spec, is_in) in [(&before, false), (&claims[id].spec, true)] {
            for uid in spec.iter().flat_map(|spec| &spec.reserved_for) {
                file(reserved, uid, &id, is_in);
                pods.extend(self.roster.find_pod(uid));
            }
        }
        stale.insert(id);
        pods.into_iter().unique().for_each(|pod| self.follow_grants(pod));
        for pod in users {
            self.companies.outdated.push(pod);
            if self.roster.stage(pod) == Some(Stage::Planned)
                && (is_another || self.is_overtaken(pod, id))
            {
                self.abandon_plan_of(pod);
            }
        }
    }

    /// Has a claim's grant be what the cluster shows. One that this engine found for it stays the
    /// same grant.
    fn follow_allotment(&mut self, id: DeviceClaimId) {
        let DeviceClaim { name, spec, grant, .. } = &mut self.device_claims[id];
        let allotment = spec.as_ref().and_then(|spec| spec.allotment.as_ref());
        let known = grant.as_ref().or(self.ledger.devices.grant_of(name));
        let after = allotment.map(|allotment| {
            let same = known.filter(|known| known.allotment.takes == allotment.takes).cloned();
            (same, allotment.clone())
        });
        let after = after.map(|(same, allotment)| {
            same.unwrap_or_else(|| {
                self.ledger.devices.new_grant(Some(name.clone()), allotment, Vec::new())
            })
        });
        self.set_grant(id, after);
    }

    pub(crate) fn set_grant(&mut self, id: DeviceClaimId, grant: Option<Arc<Grant>>) {
        let claim = &mut self.device_claims[id];
        if claim.grant != grant {
            grant.iter().for_each(|grant| self.ledger.pin(grant, Some(Tenure::Staying)));
            std::mem::replace(&mut claim.grant, grant)
                .iter()
                .for_each(|before| self.ledger.pin(before, None));
            claim.idle_since = None;
            self.companies.outdated.extend(&claim.users);
            self.device_claims.touch(id);
        }
    }

    /// Gives a pod that is on its node the devices of the claims that are reserved for it.
    pub(crate) fn follow_grants(&mut self, id: PodId) {
        let (pod, claims) = (&self.roster.pods[id], &self.device_claims);
        let is_planned = matches!(self.roster.stage(id), Some(Stage::Planned | Stage::Binding));
        if let Some(seat) = pod.allocation.filter(|_| !is_planned && !claims.claims.is_empty()) {
            let reserved =
                claims.reserved.get(&pod.name.uid).into_iter().flatten().map(|&id| &claims[id]);
            let grants =
                reserved.sorted_by_key(|claim| &claim.name).filter_map(|claim| claim.grant.clone());
            let grants: Grants = grants.collect();
            let known = &self.ledger[seat].grants;
            if grants.len() != known.len() || !grants.iter().all(|grant| known.contains(grant)) {
                self.ledger.amend(seat, |seat| seat.grants = grants);
                self.meter.touch(id);
                self.device_claims.touch_those_of(pod);
            }
        }
    }

    pub(crate) fn review_device_claims(&mut self) {
        while let Some(id) = self.device_claims.stale.pop_first() {
            self.end_doubt(id);
            self.review_pin(id);
            self.tell_sharers(id);
            if self.next_change(id).is_some() {
                self.outbox.add(Intent::DeviceClaim(id));
            }
            let claim = &self.device_claims[id];
            if claim.spec.is_none() && claim.users.is_empty() {
                self.device_claims.by_name.remove(&claim.name.clone());
                self.device_claims.claims.remove(id);
                self.device_claims.stale.remove(&id);
            }
        }
    }

    /// A claim's devices cost its other pods nothing, from the moment that one pod is planned with
    /// them.
    pub(crate) fn tell_sharers(&mut self, id: DeviceClaimId) {
        let DeviceClaim { name, users, told, .. } = &mut self.device_claims[id];
        let kept = self.ledger.devices.kept_by(name).map(|grant| grant.id);
        if std::mem::replace(told, kept) != kept {
            let members = users.iter().filter_map(|&pod| self.roster.pods[pod].member.as_ref());
            let workloads = members
                .filter(|member| {
                    member.stage == Stage::Waiting
                        && member.traits.shape.shared_needs().next().is_some()
                })
                .map(|member| member.workload)
                .unique();
            let tickets = workloads.flat_map(|workload| &self.roster[workload].tickets);
            tickets
                .map(|&(line, _)| line)
                .unique()
                .for_each(|line| self.lines.renew(&self.ledger, line));
        }
    }

    /// A write that has not been seen to take effect by now never will.
    fn end_doubt(&mut self, id: DeviceClaimId) {
        let write = self.device_claims[id].write;
        if write.is_some_and(|write| self.passed_or_alarm(write.until, Alarm::DeviceClaim(id))) {
            self.withdraw_claim_write(id);
        }
    }

    /// For a write that is known not to take effect.
    pub(crate) fn withdraw_claim_write(&mut self, id: DeviceClaimId) {
        self.device_claims[id].write = None;
        self.follow_allotment(id);
        let users = self.device_claims[id].users.iter();
        self.agenda
            .preparing
            .extend(users.filter_map(|&pod| self.roster.pods[pod].member.as_ref()?.plan));
    }

    /// The cluster frees a claim's devices soon after its last pod. So they count later only
    /// through its pods, unless the claim is not of that kind or has been idle for too long.
    fn review_pin(&mut self, id: DeviceClaimId) {
        let DeviceClaim { spec: Some(spec), grant: Some(grant), idle_since, .. } =
            &mut self.device_claims[id]
        else {
            return;
        };
        let is_used =
            self.ledger.devices.users_of(grant).any(|(seat, _)| self.ledger[seat].pod.is_some());
        *idle_since = (!is_used).then(|| idle_since.unwrap_or(self.now));
        let is_freed = (spec.is_protected || spec.owner.is_some())
            && !spec.has_other_users
            && (spec.is_deleted || !spec.reserved_for.is_empty());
        let (grant, due) =
            (Arc::clone(grant), idle_since.map(|since| since + self.settings.exit_timeout));
        let goes =
            is_freed && due.is_none_or(|due| !self.passed_or_alarm(due, Alarm::DeviceClaim(id)));
        self.ledger.pin(&grant, Some(if goes { Tenure::Leaving } else { Tenure::Staying }));
    }
}
