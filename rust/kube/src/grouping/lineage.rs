//! Who owns whom.

use itertools::Itertools;
use muster_engine::model::{GroupSpec, Name, Owner, Time};
use rustc_hash::FxHashMap;

use super::census::{Counts, Describer, Seat, State};
use super::layout::FIRST;
use super::tree::leaf_name;
use super::wishes::Wishes;
use super::{Filed, Grouping, gang_key, least_pods};
use crate::owners::{OwnerFacts, OwnerKind};

/// The longest real chain, that of a LeaderWorkerSet's worker, has four. References can form a cycle.
pub(super) const MOST_OWNERS: usize = 10;

pub(super) struct Link<'a> {
    pub reference: &'a Owner,
    pub wishes: &'a Wishes,
    /// `None` for a pod.
    pub facts: Option<&'a OwnerFacts>,
}

#[derive(Default)]
pub(super) struct Lineage<'a> {
    /// The nearest first.
    pub links: Vec<Link<'a>>,
    /// The owner above those, which is not known.
    pub beyond: Option<&'a Owner>,
    /// It has more owners than are followed.
    pub is_cut: bool,
    /// How many of the links are parts of the pod's own job. Those above only started it.
    pub within_job: usize,
}

/// The topmost owner of one job.
pub struct Job<'a> {
    pub uid: &'a Name,
    pub namespace: &'a Name,
    pub facts: &'a OwnerFacts,
    pub kind: &'a OwnerKind,
}

impl Lineage<'_> {
    /// `None` if the job has parts that are not known, which might undo what is done to the rest.
    fn top(&self) -> Option<&Link<'_>> {
        let is_complete = self.within_job < self.links.len() || self.beyond.is_none();
        self.links[..self.within_job].last().filter(|_| is_complete)
    }
}

impl Grouping {
    pub(super) fn lineage<'a>(&'a self, filed: &'a Filed) -> Lineage<'a> {
        let mut lineage = Lineage { beyond: filed.maker.as_deref(), ..Lineage::default() };
        while let Some(reference) = lineage.beyond.filter(|_| lineage.links.len() < MOST_OWNERS) {
            let owner =
                self.owners.get(&reference.uid).filter(|it| it.namespace == filed.namespace);
            let pod = || self.pods.get(&reference.uid).filter(|it| it.namespace == filed.namespace);
            let (wishes, facts, next) = match owner.map(|owner| &owner.facts) {
                Some(facts) => (&*facts.wishes, Some(facts), facts.parent.as_ref()),
                None => match pod() {
                    Some(pod) => (&pod.own.wishes, None, pod.maker.as_deref()),
                    None => break,
                },
            };
            lineage.links.push(Link { reference, wishes, facts });
            lineage.beyond = next;
        }
        lineage.is_cut = lineage.beyond.take_if(|_| lineage.links.len() == MOST_OWNERS).is_some();
        let is_part = |(index, link): &(usize, &Link)| {
            link.facts.is_some_and(|facts| *index == 0 || !self.kinds[facts.row].makes_jobs)
        };
        lineage.within_job = lineage.links.iter().enumerate().take_while(is_part).count();
        lineage
    }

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

    pub fn top_of(&self, pod: &Name) -> Option<Name> {
        Some(self.lineage(self.pods.get(pod)?).top()?.reference.uid.clone())
    }

    /// The topmost owner within the pod's own job, as far as that is known.
    pub fn outermost_owner(&self, pod: &Name) -> Option<&Owner> {
        let filed = self.pods.get(pod)?;
        let lineage = self.lineage(filed);
        let top = lineage.links[..lineage.within_job].last().map(|link| link.reference);
        top.or(filed.maker.as_deref())
    }

    /// The namespace, kind, name and UID of each. One that only its pods tell of comes once for each of them.
    pub fn known_owners(&self) -> impl Iterator<Item = (&Name, &Name, &Name, &Name)> {
        let jobs = self.owners.keys().filter_map(|uid| self.job(uid));
        let makers =
            self.pods.values().filter_map(|it| Some((&it.namespace, it.maker.as_deref()?)));
        let unread =
            makers.filter(|(_, it)| !self.owners.contains_key(&it.uid) && it.kind != "Pod");
        let jobs = jobs.map(|it| (it.namespace, &it.kind.kind, &it.facts.name, it.uid));
        jobs.chain(unread.map(|(namespace, it)| (namespace, &it.kind, &it.name, &it.uid)))
    }

    pub fn owners_below(&self, owner: &Name) -> impl Iterator<Item = Job<'_>> + use<'_> {
        self.below(owner).into_iter().filter_map(|uid| self.job(uid))
    }

    pub fn state_of(&self, pod: &Name) -> Option<State> {
        Some(self.pods.get(pod)?.state)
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

    pub fn pods_below(&self, owner: &Name) -> Vec<(&Name, State)> {
        let namespace = self.owners.get(owner).map(|known| &known.namespace);
        let is_its = |pod: &&Filed| namespace.is_none_or(|it| *it == pod.namespace);
        let filed = |uid| Some((uid, self.pods.get(uid).filter(is_its)?.state));
        self.below(owner).into_iter().filter_map(filed).collect()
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

    pub(super) fn touch_below(&mut self, uid: &Name) {
        let pods = self.pods_below(uid).into_iter().map(|(uid, _)| uid.clone()).collect_vec();
        self.stale_pods.extend(pods);
    }

    pub(super) fn relink(&mut self, uid: &Name, before: Option<Name>, after: Option<Name>) {
        if before != after {
            self.dependents.extend(after.map(|owner| (owner, uid.clone())));
            if let Some(owner) = before {
                self.dependents.remove(&(owner.clone(), uid.clone()));
                self.tidy_owner(&owner);
            }
        }
    }

    /// Drops what was kept of an owner only for the sake of what it owned.
    pub(super) fn tidy_owner(&mut self, uid: &Name) {
        if self.children(uid).next().is_some() {
            return;
        }
        self.inquiries.close(uid);
        if self.owners.get(uid).is_some_and(|known| known.is_gone) {
            let parent = self.owners.remove(uid).and_then(|known| known.facts.parent);
            self.relink(uid, parent.map(|parent| parent.uid), None);
        }
    }

    fn children(&self, uid: &Name) -> impl Iterator<Item = &Name> + use<'_> {
        let (from, uid) = (self.dependents.range((uid.clone(), Name::default())..), uid.clone());
        from.take_while(move |(owner, _)| *owner == uid).map(|(_, child)| child)
    }

    fn below(&self, uid: &Name) -> Vec<&Name> {
        let (mut found, mut done) = (self.children(uid).collect_vec(), 0);
        for _ in 1..MOST_OWNERS {
            let next = found[done..].iter().filter(|each| **each != uid);
            let next = next.flat_map(|each| self.children(each)).collect_vec();
            done = found.len();
            found.extend(next);
        }
        found
    }
}
