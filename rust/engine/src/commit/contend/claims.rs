//! The life of a claim.
//!
//! ```text
//! made -> (dry run, if a bind was refused) -> stored -> victims evicted -> room free -> placed
//! ```
//!
//! Its holds are charged, and its victims count as leaving, from the moment that it is made. Until
//! they are evicted it can be dropped at no cost. A claim that is only gathering has no victims.

use std::sync::Arc;

use itertools::Itertools;

use crate::commit::observe::owners::OwnerName;
use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine, Notice};
use crate::evict::Proposal;
use crate::model::{
    ClaimKind, Claimant, Eviction, Ground, Offer, Span, Stopping, StoredClaim, Text, Want,
    WorkloadName,
};
use crate::state::{AllocationId, Claim, LineId, PodId, Stage, Tenure, Victim, WorkloadId};

/// How long a claim whose room is free may wait for the pods that others hold room for.
const DEADLOCK: Span = Span::seconds(600);

impl Engine {
    /// Makes a claim, or adds to the workload's own.
    pub(crate) fn claim(&mut self, line: LineId, id: WorkloadId, proposal: Proposal) {
        let Proposal { holds, victims, berths, strength } = proposal;
        self.drop_deposit(id);
        for &pod in victims.iter().flat_map(|victim| &victim.pods) {
            let member = self.roster.member_mut(pod);
            (member.is_doomed, member.displaced_by) = (true, Some(id));
            self.follow_tenure(pod);
        }
        let uid = |&pod: &PodId| self.roster.pods[pod].name.uid.clone();
        let together = victims.iter().filter(|victim| victim.pods.len() > 1);
        let stopping = together.map(|victim| Stopping {
            ground: victim.ground,
            pods: victim.pods.iter().map(uid).collect(),
        });
        let stopping = stopping.collect_vec();

        let is_looping = |pod| self.churn.is_looping(self.roster.member(pod));
        let is_shielded =
            !victims.is_empty() && self.roster.members_at(id, &[Stage::Waiting]).any(is_looping);
        let workload = &mut self.roster[id];
        if is_shielded {
            workload.shield = workload.shield.max(Some((self.churn.epoch, strength)));
        }
        let claim = workload
            .claim
            .get_or_insert_with(|| Box::new(Claim::new(ClaimKind::Evicting, Vec::new())));
        claim.holds.extend(holds.into_iter().map(|hold| self.ledger.charge(hold)));
        claim.made_for =
            Some(workload.cohorts[self.lines[line].ask.want.offers()[0].cohort].traits.clone());
        claim.stopping.extend(stopping);
        claim.doomed.extend(victims);
        berths.into_iter().for_each(|(pod, berth)| self.reserve_berth(pod, berth));
        self.roster.touch(id);
    }

    /// Gives up a claim's holds, and spares the victims that have not been evicted yet.
    pub(crate) fn drop_claim(&mut self, id: WorkloadId) {
        let Some(claim) = self.roster[id].claim.take() else { return };
        claim.holds.iter().for_each(|&hold| _ = self.ledger.release(hold));
        if let Some(line) = claim.line.filter(|&line| self.lines.get(line).is_some()) {
            self.lines.wake(&self.ledger, line);
        }
        self.end_claim(id, *claim);
    }

    /// Two claims can each keep to a spread or an affinity only thanks to the other's holds, so
    /// that neither can be bound first. Returns whether a claim has waited too long in that way. It
    /// then counts as let down, so that making it anew has an end.
    pub(crate) fn note_if_deadlocked(&mut self, line: LineId, id: WorkloadId) -> bool {
        let Some(claim) = self.roster[id].claim.as_mut() else { return false };
        let offers = self.lines[line].ask.want.offers();
        let needs_others =
            offers.iter().flat_map(|offer| offer.ties()).any(|tie| tie.term.is_eased_by_others());
        let is_clear = |&hold: &AllocationId| {
            self.ledger.on(self.ledger[hold].node).all(|each| each.tenure != Tenure::Leaving)
        };
        let is_stalled =
            needs_others && claim.doomed.is_empty() && claim.holds.iter().all(is_clear);
        drop(offers);
        claim.clear_since = is_stalled.then(|| claim.clear_since.unwrap_or(self.now));
        let Some(since) = claim.clear_since else { return false };
        let is_deadlocked = self.passed_or_alarm(since + DEADLOCK, Alarm::Line(line));
        if is_deadlocked {
            self.roster[id].letdowns.get_or_insert_default().count += 1;
        }
        is_deadlocked
    }

    /// For a claim whose holds have been released.
    pub(crate) fn end_claim(&mut self, id: WorkloadId, claim: Claim) {
        self.gatherers.retain(|&other| other != id);
        for pod in claim.doomed.iter().flat_map(|victim| self.still_doomed(victim)).collect_vec() {
            self.roster.member_mut(pod).is_doomed = false;
            self.follow_tenure(pod);
            self.cancel_berth(pod);
            self.field = None;
        }
        self.nominate(id, None);
        self.roster.touch(id);
    }

    /// The room of the victims that a line's claim has yet to evict.
    pub(crate) fn doomed_for(&self, id: WorkloadId, line: LineId) -> Vec<AllocationId> {
        let victims = self.roster[id].claim_in(line).into_iter().flat_map(|claim| &claim.doomed);
        victims
            .flat_map(|victim| self.still_doomed(victim))
            .filter_map(|pod| self.roster.pods[pod].allocation)
            .collect()
    }

    fn still_doomed(&self, victim: &Victim) -> impl Iterator<Item = PodId> {
        let is_doomed =
            |&pod: &PodId| self.roster.stage(pod).is_some() && self.roster.member(pod).is_doomed;
        victim.pods.iter().copied().filter(is_doomed)
    }

    /// Whether the workload's claim has yet to find its line, and is for these pods.
    pub(crate) fn is_claimed(&self, id: WorkloadId, want: &Want) -> bool {
        let claim = self.roster[id].claim.as_ref().filter(|claim| claim.line.is_none());
        let holds = claim.map_or(&[][..], |claim| &claim.holds);
        let (offers, hold) = (want.offers(), |&id: &AllocationId| &self.ledger[id]);
        let is_on_grade = |offer: &&Offer| {
            offer.shape.rules.grade.as_ref().is_none_or(|grade| {
                let own = holds.iter().map(hold).filter(|hold| hold.demand == offer.shape.demand);
                own.map(|hold| self.ledger[hold.node].tariff())
                    .all(|each| grade.covers(each.flavor.as_ref(), each.rates.gpu))
            })
        };
        holds.first().map(hold).is_some_and(|first| {
            offers.iter().any(|offer| offer.shape.demand == first.demand)
                && offers.iter().all(is_on_grade)
        })
    }

    /// Gives each hold of a claim to one of the pods that it is for, and takes back all others.
    pub(crate) fn nominate(&mut self, id: WorkloadId, want: Option<&Want>) {
        for pod in self.roster[id].members.iter().copied().collect_vec() {
            self.roster.member_mut(pod).nominated = None;
        }
        let workload = &self.roster[id];
        let claim = workload.claim.as_ref().filter(|claim| claim.kind == ClaimKind::Evicting);
        let Some((claim, want)) = claim.zip(want) else { return };
        let holds = claim.holds.iter().map(|&hold| &self.ledger[hold]);
        let mut nodes = holds.rev().map(|hold| (&hold.demand, hold.node)).into_group_map();
        let mut nominations = Vec::new();
        for offer in want.offers() {
            let Some(nodes) = nodes.get_mut(&offer.shape.demand) else { continue };
            let pods = workload.cohorts[offer.cohort].waiting().take(offer.count as usize);
            nominations.extend(pods.map_while(|pod| Some((pod, nodes.pop()?))));
        }
        for (pod, node) in nominations {
            self.roster.member_mut(pod).nominated = Some(node);
        }
    }

    /// Evicts the victims of the claims that are stored. This comes after placing, which may have
    /// found a claimant other room.
    pub(crate) fn carry_out_claims(&mut self) {
        while let Some(id) = self.agenda.claiming.pop_first() {
            let workload = self.roster.workloads.get(id);
            if workload
                .and_then(|workload| workload.claim.as_ref())
                .is_none_or(|claim| claim.doomed.is_empty())
            {
                continue;
            }
            if let Some(pod) = self.unproven_claimant(id) {
                self.outbox.add(Intent::Probe(pod));
            } else if let Some(answer) = self.take_refusal(id) {
                // Room must not stay held, nor victims chosen, for as long as that lasts.
                self.drop_claim(id);
                let letdowns = self.roster[id].letdowns.get_or_insert_default();
                letdowns.refusals += 1;
                letdowns.refusal = Some((answer, self.now + Span::backoff(letdowns.refusals)));
            } else if self.is_claim_stored(id) {
                let letdowns = self.roster[id].letdowns.get_or_insert_default();
                (letdowns.has_evicted, letdowns.refusal) = (true, None);
                let claim = self.roster[id].claim.iter_mut();
                let victims =
                    claim.flat_map(|claim| std::mem::take(&mut claim.doomed)).collect_vec();
                let pods = victims
                    .iter()
                    .flat_map(|victim| self.going(victim).map(|pod| (victim.ground, pod)));
                let (pods, workload) = (pods.collect(), &self.roster[id]);
                let (name, is_gang) = (workload.name.clone(), workload.gang.is_some());
                self.displace(
                    Claimant { name, is_gang, queue: self.charter(id).account.queue },
                    pods,
                );
                self.notices.push(Notice::Nominated(id));
            }
        }
    }

    /// A gang that goes whole takes along the members that it has gained since it was chosen, and
    /// those that another claim has chosen, since that may yet be dropped.
    fn going(&self, victim: &Victim) -> impl Iterator<Item = PodId> {
        let gang = victim
            .whole
            .filter(|&id| self.roster.workloads.get(id).is_some_and(|each| each.gang.is_some()));
        let gained = gang.into_iter().flat_map(|id| self.roster.members_at(id, Stage::SENT));
        self.still_doomed(victim).chain(gained).unique()
    }

    fn displace(&mut self, by: Claimant, mut pods: Vec<(Ground, PodId)>) {
        pods.sort_by_key(|&(ground, _)| ground);
        for alike in pods.chunk_by(|one, other| one.0 == other.0) {
            let why = Eviction::Displaced { ground: alike[0].0, by: by.clone() };
            self.evict(alike.iter().map(|&(_, pod)| pod).collect(), Arc::new(why));
        }
    }

    fn unproven_claimant(&self, id: WorkloadId) -> Option<PodId> {
        self.roster.members_at(id, &[Stage::Waiting]).find(|&pod| {
            let member = self.roster.member(pod);
            member.nominated.is_some()
                && member.setback.as_ref().is_some_and(|setback| setback.unproven)
        })
    }

    fn owners_of_moved(&self, id: WorkloadId) -> impl Iterator<Item = OwnerName> {
        let victims = self.roster[id].claim.iter().flat_map(|claim| &claim.doomed);
        let moved = victims
            .filter(|victim| victim.ground == Ground::Moved)
            .flat_map(|victim| self.still_doomed(victim));
        moved.filter_map(|pod| self.owner_of(pod)).unique()
    }

    /// The answer with which one of the records that a claim needs was refused.
    fn take_refusal(&mut self, id: WorkloadId) -> Option<Text> {
        let owners = self.owners_of_moved(id).filter_map(|owner| self.estate_record_id(&owner));
        let records = owners.chain(self.roster[id].record).collect_vec();
        records.into_iter().find_map(|id| self.records.entries.get_mut(id)?.refusal.take())
    }

    fn is_claim_stored(&mut self, id: WorkloadId) -> bool {
        let workload = &self.roster[id];
        let stored = workload
            .record
            .and_then(|id| self.records.entries.get(id)?.stored.as_ref()?.claim.as_ref());
        if stored.is_none() || stored != self.stored_claim(id).as_ref() {
            return false;
        }
        let are_stored = self.owners_of_moved(id).all(|owner| self.is_estate_stored(&owner));
        self.agenda.awaiting_owners.extend((!are_stored).then_some(id));
        are_stored
    }

    pub(crate) fn stored_claim(&self, id: WorkloadId) -> Option<StoredClaim> {
        let claim = self.roster[id].claim.as_ref()?;
        (claim.doomed.is_empty() || self.unproven_claimant(id).is_none()).then(|| StoredClaim {
            kind: claim.kind,
            is_quota_only: claim.is_quota_only,
            queue: self.charter(id).account.queue,
            holds: claim.holds.iter().map(|&hold| self.held_room(hold)).collect(),
            stopping: claim.stopping.clone(),
        })
    }

    /// Whether a gang among a claim's victims has members whose deletion has yet to be seen.
    pub(crate) fn is_stopping(&self, stored: &StoredClaim) -> bool {
        let pods = stored
            .stopping
            .iter()
            .flat_map(|each| &each.pods)
            .filter_map(|uid| self.roster.find_pod(uid));
        pods.filter_map(|pod| self.roster.pods[pod].member.as_ref())
            .any(|member| member.eviction.is_some())
    }

    /// A gang that had begun to go must go whole, even if its claimant is no longer there.
    pub(crate) fn finish_stopping(
        &mut self,
        name: WorkloadName,
        is_gang: bool,
        stored: &StoredClaim,
    ) {
        let mut rest = Vec::new();
        for Stopping { ground, pods } in &stored.stopping {
            let known = pods.iter().filter_map(|uid| self.roster.find_pod(uid));
            let roster = &self.roster;
            let at = |stage| known.clone().filter(move |&pod| roster.stage(pod) == Some(stage));
            let running = at(Stage::Bound).collect_vec();
            let has_begun = running.len() + at(Stage::Succeeded).count() < pods.len();
            // A record is no licence to evict, should someone else have written it.
            let is_fair_game =
                |&pod: &PodId| self.roster.account(pod).is_some_and(|account| !account.protected);
            if has_begun && running.iter().all(is_fair_game) {
                rest.extend(running.into_iter().map(|pod| (*ground, pod)));
            }
        }
        let gangs = rest.iter().map(|&(_, pod)| self.roster.member(pod).workload).collect_vec();
        self.displace(Claimant { name, is_gang, queue: stored.queue.clone() }, rest);
        gangs.into_iter().for_each(|id| self.roster[id].has_begun_to_go = true);
    }

    /// Victims that were not evicted yet are left running. The holds then do not fit, and the
    /// claimant plans anew by the rules as they are now.
    pub(crate) fn restore_claim(&mut self, id: WorkloadId, stored: &StoredClaim) {
        let account = self.charter(id).account;
        let tenure = match stored.kind {
            ClaimKind::Evicting => Tenure::Held,
            ClaimKind::Gathering => Tenure::Gathered { is_quota_only: stored.is_quota_only },
        };
        let holds = stored
            .holds
            .iter()
            .filter_map(|room| self.restore_hold(room, &account, tenure))
            .collect();
        let claim = Claim {
            stopping: stored.stopping.clone(),
            is_quota_only: stored.is_quota_only,
            restored_in: Some(self.churn.epoch),
            ..Claim::new(stored.kind, holds)
        };
        self.gatherers.extend((stored.kind == ClaimKind::Gathering).then_some(id));
        self.roster[id].claim = Some(Box::new(claim));
        self.roster.touch(id);
    }
}
