//! Writing to claims the devices that were found for them, and taking that back.
//!
//! ```text
//! protected -> given its devices and reserved for its pods -> seen so -> the pods are bound
//! ```
//!
//! Each write follows from the claim as the cluster shows it, and is conditional on that version.
//! So a new engine goes on where another stopped: it places the pods with the devices that they
//! have, or else takes those back.

use std::sync::Arc;

use itertools::Itertools;

use super::device_claims::{DeviceClaim, Underway, claims_of};
use crate::commit::write::DOUBT;
use crate::commit::{Engine, Outcome, Write};
use crate::model::{Allotment, Blocker, ClaimBody, DeviceFault, Name, PodRef, Reason, Text};
use crate::state::{DeviceClaimId, Grant, LineId, PlanId, PodId, Stage};

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimChange {
    /// Has the cluster keep the claim while it has devices, and free them after its last pod.
    Protect,
    Reserve {
        pods: Vec<PodRef>,
        allotment: Option<NewAllotment>,
    },
    /// `pods` are UIDs. With `frees`, its devices go too.
    Release {
        pods: Vec<Name>,
        frees: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewAllotment {
    pub allotment: Allotment,
    pub body: Arc<ClaimBody>,
    /// For each take, its request and alternative.
    pub choices: Vec<(usize, usize)>,
    /// For each alternative that is used, the configuration of its class.
    pub class_config: Vec<((usize, usize), Vec<Text>)>,
}

/// A change, before it is put together.
pub(crate) enum Due {
    Reserve(Vec<PodId>),
    Release(Vec<Name>),
}

impl Engine {
    /// Whether all of a planned pod's claims are reserved for it, with no write on its way that
    /// could undo that.
    pub(crate) fn is_reserved(&self, id: PodId) -> bool {
        let pod = &self.roster.pods[id];
        let shows = |claim: DeviceClaimId| {
            let DeviceClaim { spec, write, .. } = &self.device_claims[claim];
            write.is_none()
                && spec.as_ref().is_some_and(|spec| spec.reserved_for.contains(&pod.name.uid))
                && !self.is_overtaken(id, claim)
        };
        pod.mounts.is_none()
            || claims_of(pod).all(|(_, name)| self.device_claims.find(&name).is_some_and(shows))
    }

    pub(crate) fn reserve(&mut self, id: PlanId) {
        let plan = &mut self.roster.plans[id];
        if !std::mem::replace(&mut plan.is_reserving, true) {
            plan.pods
                .iter()
                .for_each(|&pod| self.device_claims.touch_those_of(&self.roster.pods[pod]));
        }
    }

    fn planned_grant(&self, pod: PodId, id: DeviceClaimId) -> Option<&Arc<Grant>> {
        let grants = &self.ledger[self.roster.pods[pod].allocation?].grants;
        grants.iter().find(|grant| grant.claim.as_ref() == Some(&self.device_claims[id].name))
    }

    /// Whether a claim cannot have the devices that a planned pod counts on.
    pub(crate) fn is_overtaken(&self, pod: PodId, id: DeviceClaimId) -> bool {
        self.planned_grant(pod, id).is_none_or(|planned| match &self.device_claims[id].grant {
            Some(grant) => grant != planned,
            None => planned.choices.len() != planned.allotment.takes.len(),
        })
    }

    /// For a line that has found no room: the devices that its claims have may be what is in its
    /// way.
    pub(crate) fn reconsider_shared_claims(&mut self, line: LineId) {
        for needs in self.lines[line].ask.want.offers().iter().flat_map(|offer| &offer.shape.needs)
        {
            for id in needs
                .iter()
                .filter_map(|need| self.device_claims.find(need.shared.as_ref()?))
                .collect_vec()
            {
                self.device_claims.touch(id);
            }
        }
    }

    pub(crate) fn next_change(&self, id: DeviceClaimId) -> Option<Due> {
        let claim = &self.device_claims[id];
        let spec =
            claim.spec.as_ref().filter(|_| claim.write.is_none_or(|write| !write.is_accepted))?;
        let members = || {
            claim.users.iter().filter_map(|&id| {
                Some((id, &self.roster.pods[id], self.roster.pods[id].member.as_ref()?))
            })
        };
        let due = members().filter(|(_, pod, member)| {
            member.plan.is_some_and(|plan| self.roster.plans[plan].is_reserving)
                && !spec.reserved_for.contains(&pod.name.uid)
        });
        if let pods @ [_, ..] = &due.map(|(id, ..)| id).collect_vec()[..] {
            return Some(Due::Reserve(pods.to_vec()));
        }
        let unplaced = members().filter(|(.., member)| Stage::UNPLACED.contains(&member.stage));
        let stale = unplaced
            .map(|(_, pod, _)| pod.name.uid.clone())
            .filter(|uid| spec.reserved_for.contains(uid))
            .collect_vec();
        let is_blocked = |line: &LineId| {
            self.lines.get(*line).is_some_and(|line| {
                line.head().is_none()
                    && line.verdict.as_ref().is_some_and(|it| it.blocker == Blocker::Room)
            })
        };
        let is_in_the_way = || {
            spec.allotment.is_some()
                && self.is_unwanted(claim, &[])
                && members().any(|(.., member)| {
                    let lines = self.roster[member.workload].cohort(&member.traits).lines();
                    member.stage == Stage::Waiting && lines.iter().any(is_blocked)
                })
        };
        (!stale.is_empty() || is_in_the_way()).then_some(Due::Release(stale))
    }

    /// Whether nobody but these pods has the claim reserved, and no pod counts on its devices.
    fn is_unwanted(&self, claim: &DeviceClaim, but: &[Name]) -> bool {
        claim.spec.as_ref().is_some_and(|spec| {
            !spec.has_other_users && spec.reserved_for.iter().all(|uid| but.contains(uid))
        }) && claim
            .grant
            .as_ref()
            .is_none_or(|grant| self.ledger.devices.users_of(grant).next().is_none())
    }

    pub(crate) fn claim_write(&mut self, id: DeviceClaimId) -> Option<Write> {
        let change = match self.next_change(id)? {
            Due::Release(pods) => ClaimChange::Release {
                frees: self.is_unwanted(&self.device_claims[id], &pods),
                pods,
            },
            Due::Reserve(pods) => {
                if let Some(&pod) =
                    pods.iter().find(|&&pod| self.is_overtaken(pod, id) || !self.is_sound(pod))
                {
                    self.abandon_plan_of(pod);
                    return None;
                }
                let claim = &self.device_claims[id];
                if let Some(&pod) = pods.get(claim.spec.as_ref()?.places) {
                    let (claim, fault) = (claim.name.name.clone(), DeviceFault::Full);
                    self.set_back(pod, Reason::Devices { claim, fault });
                    return None;
                }
                self.reservation(id, &pods)?
            }
        };
        let claim = &mut self.device_claims[id];
        claim.write = Some(Underway { until: self.now + DOUBT, is_accepted: false });
        let spec = claim.spec.as_ref()?;
        Some(Write::DeviceClaim {
            claim: claim.name.clone(),
            uid: spec.uid.clone(),
            version: spec.version.clone(),
            change,
        })
    }

    fn reservation(&mut self, id: DeviceClaimId, pods: &[PodId]) -> Option<ClaimChange> {
        let spec = self.device_claims[id].spec.as_ref()?;
        let names = pods.iter().map(|&pod| self.roster.pods[pod].name.clone()).collect();
        if spec.allotment.is_some() {
            return Some(ClaimChange::Reserve { pods: names, allotment: None });
        } else if !spec.is_protected {
            return Some(ClaimChange::Protect);
        }
        let (grant, body) = (Arc::clone(self.planned_grant(pods[0], id)?), Arc::clone(&spec.body));
        let config = |&(request, alternative): &(usize, usize)| {
            let chosen = body.requests.get(request)?.alternatives.get(alternative)?;
            let class = self.ledger.devices.inventory.classes.get(&chosen.class)?;
            Some(((request, alternative), class.config.clone()))
        };
        let class_config = grant.choices.iter().dedup().filter_map(config).collect();
        let allotment = NewAllotment {
            allotment: grant.allotment.clone(),
            choices: grant.choices.clone(),
            class_config,
            body,
        };
        // From now on the devices may be the claim's, whatever becomes of the plan.
        self.set_grant(id, Some(grant));
        Some(ClaimChange::Reserve { pods: names, allotment: Some(allotment) })
    }

    /// Returns whether the write is done with.
    pub(crate) fn settle_claim(
        &mut self,
        id: DeviceClaimId,
        outcome: Outcome,
        is_in_doubt: bool,
    ) -> bool {
        self.device_claims.touch(id);
        let Outcome::Refused(answer) = outcome else {
            self.device_claims[id].write =
                Some(Underway { until: self.now + DOUBT, is_accepted: true });
            return true;
        };
        if !is_in_doubt {
            self.withdraw_claim_write(id);
        }
        let Some(Due::Reserve(pods)) = self.next_change(id) else { return false };
        for pod in pods {
            if self.roster.stage(pod) == Some(Stage::Planned) {
                let claim = self.device_claims[id].name.name.clone();
                self.set_back(
                    pod,
                    Reason::Devices { claim, fault: DeviceFault::Refused(answer.clone()) },
                );
            }
        }
        true
    }
}
