//! A job as a whole, for those who suspend it: which job a pod is of, what that needs to start again, and keeping
//! its pods back meanwhile.

use itertools::Itertools;
use muster_engine::model::{GroupSpec, Name, Time};
use rustc_hash::FxHashMap;

use super::census::{Counts, Describer, Seat, State};
use super::layout::FIRST;
use super::lineage::Lineage;
use super::tree::leaf_name;
use super::{Filed, Grouping, gang_key, least_pods};
use crate::owners::{OwnerFacts, OwnerKind};

/// The topmost owner of one job.
pub struct Job<'a> {
    pub uid: &'a Name,
    pub namespace: &'a Name,
    pub facts: &'a OwnerFacts,
    pub kind: &'a OwnerKind,
}

impl Grouping {
    pub fn job(&self, uid: &Name) -> Option<Job<'_>> {
        let (uid, known) = self.owners.get_key_value(uid).filter(|(_, known)| !known.is_gone)?;
        let kind = &self.kinds[known.facts.row];
        Some(Job { uid, namespace: &known.namespace, facts: &known.facts, kind })
    }

    pub(super) fn job_in(&self, lineage: &Lineage<'_>) -> Option<Job<'_>> {
        self.job(&lineage.top()?.reference.uid)
    }

    /// The job that would stop with this pod's gang. A pod by itself counts if it is all that its job runs.
    pub fn job_of(&self, pod: &Name) -> Option<Job<'_>> {
        // Kueue may manage a job that has no label of its, and would resume it.
        let filed = self.pods.get(pod).filter(|filed| !filed.own.wishes.is_kueues)?;
        let lineage = self.lineage(filed);
        let job = self.job_in(&lineage)?;
        let is_alone =
            || self.pods_below(job.uid).iter().all(|&(uid, it)| uid == pod || it != State::Bound);
        let is_whole = match filed.seat.as_deref() {
            Some(seat) => matches!(seat.source, Describer::Owner(_)),
            None => lineage.links.first()?.facts?.layout.is_single && is_alone(),
        };
        is_whole.then_some(job)
    }

    /// What this pod's gang will need to start again. Members that have succeeded will not come back.
    pub fn needs_again(&self, pod: &Name) -> GroupSpec {
        let key =
            self.pods.get(pod).and_then(|it| Some(gang_key(&it.namespace, it.seat.as_ref()?)));
        let Some(gang) = key.and_then(|key| self.gangs.get(&key)) else {
            return GroupSpec::default();
        };
        let (mut spec, mut leaves) = (gang.spec.clone().unwrap_or_default(), FxHashMap::default());
        for (seat, pods) in gang.census.seats() {
            let leaf = seat.role.as_ref().map(|role| leaf_name(role, seat.replica.as_ref()));
            *leaves.entry(leaf).or_insert(0) += pods.live() + pods.leaving;
        }
        let below =
            spec.subgroups.iter_mut().map(|each| (Some(each.name.clone()), &mut each.min_member));
        for (leaf, minimum) in below.chain([(None, &mut spec.min_member)]) {
            *minimum = minimum.map(|minimum| minimum.min(leaves.get(&leaf).copied().unwrap_or(0)));
        }
        spec
    }

    /// With whether the role has several replicas, each made by an owner of its own.
    pub fn role_of(&self, pod: &Name) -> (Option<Name>, bool) {
        let Some(filed) = self.pods.get(pod) else { return (None, false) };
        let Some(seat) = &filed.seat else { return (None, false) };
        let is_direct =
            filed.maker.as_ref().is_some_and(|it| seat.source == Describer::Owner(it.uid.clone()));
        (seat.role.clone(), seat.role.is_some() && !is_direct)
    }

    /// The pods that a job makes from now on count as made at this time.
    pub fn set_seniority(&mut self, job: &Name, since: Option<Time>) {
        self.seniorities.remove(job);
        self.seniorities.extend(since.map(|since| (job.clone(), since)));
    }

    pub fn seniority_of(&self, pod: &Name) -> Option<Time> {
        let job = (!self.seniorities.is_empty()).then(|| self.top_of(pod))??;
        self.seniorities.get(&job).copied()
    }

    /// The roles of a job's waiting pods that have all they need to ask for room. `None` is a gang that has no roles.
    pub fn mustered_roles(&self, job: &Name) -> Vec<Option<Name>> {
        let is_waiting = |state| matches!(state, State::Fresh | State::Judged);
        let waiting = self.pods_below(job).into_iter().filter(|&(_, state)| is_waiting(state));
        let seats =
            waiting.map(|(uid, _)| &self.pods[uid]).map(|it| (&it.namespace, it.seat.as_deref()));
        let is_mustered = |(namespace, seat): &(&Name, Option<&Seat>)| {
            let Some(gang) = seat.map(|seat| &self.gangs[&gang_key(namespace, seat)]) else {
                return true;
            };
            let pods: Counts = gang.census.seats().map(|(_, pods)| *pods).sum();
            // Every stage that has pods counts, and not only those that have started.
            let all = gang.spec.clone().map(|spec| GroupSpec { min_subgroups: None, ..spec });
            let needed = all.iter().flat_map(least_pods).map(|(_, pods)| u64::from(pods));
            u64::from(pods.live() + pods.succeeded) >= needed.sum()
        };
        let seats = seats.unique().into_group_map_by(|(_, seat)| seat.map(|seat| &seat.gang));
        let mustered = seats.into_values().filter(|seats| is_mustered(&seats[0])).flatten();
        // The rest of a role follow its first pods, so room that is kept for them elsewhere is only in the way.
        let with_rest = |role: Option<&Name>| {
            [role.cloned(), role.map(|it| it.strip_suffix(FIRST).unwrap_or(it).into())]
        };
        mustered
            .flat_map(|(_, seat)| with_rest(seat.and_then(|it| it.role.as_ref())))
            .sorted()
            .dedup()
            .collect()
    }

    /// While a job is paused, its waiting pods are not placed.
    pub fn set_paused(&mut self, job: &Name, is_paused: bool) {
        if if is_paused { self.paused.insert(job.clone()) } else { self.paused.remove(job) } {
            self.touch_below(job);
        }
    }

    /// Asks to hear of each change to a job's pods, in `stirred_jobs`.
    pub fn set_watched(&mut self, job: &Name, is_watched: bool) {
        _ = if is_watched { self.watched.insert(job.clone()) } else { self.watched.remove(job) };
    }

    pub(super) fn stir_job_of(&mut self, filed: &Filed) {
        if !self.watched.is_empty() {
            let lineage = self.lineage(filed);
            let owners = lineage.links.iter().map(|link| &link.reference.uid);
            let watched = owners.filter(|uid| self.watched.contains(*uid)).cloned().collect_vec();
            self.stirred_jobs.extend(watched);
        }
    }
}
