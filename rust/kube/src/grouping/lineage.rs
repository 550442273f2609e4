//! Who owns whom.

use itertools::Itertools;
use muster_engine::model::{Name, Owner};

use super::census::State;
use super::jobs::Job;
use super::wishes::Wishes;
use super::{Filed, Grouping};
use crate::owners::OwnerFacts;

/// The longest real chain, that of a LeaderWorkerSet's worker, has four. References can form a cycle.
pub(super) const MOST_OWNERS: usize = 10;

pub(super) struct Ancestor<'a> {
    pub reference: &'a Owner,
    pub wishes: &'a Wishes,
    /// `None` for a pod.
    pub facts: Option<&'a OwnerFacts>,
}

#[derive(Default)]
pub(super) struct Lineage<'a> {
    /// The nearest first.
    pub links: Vec<Ancestor<'a>>,
    /// The owner above those, which is not known.
    pub beyond: Option<&'a Owner>,
    /// It has more owners than are followed.
    pub is_cut: bool,
    /// How many of the links are parts of the pod's own job. Those above only started it.
    pub within_job: usize,
}

impl Lineage<'_> {
    /// `None` if the job has parts that are not known, which might undo what is done to the rest.
    pub fn top(&self) -> Option<&Ancestor<'_>> {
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
            lineage.links.push(Ancestor { reference, wishes, facts });
            lineage.beyond = next;
        }
        lineage.is_cut = lineage.beyond.take_if(|_| lineage.links.len() == MOST_OWNERS).is_some();
        let is_part = |(index, link): &(usize, &Ancestor)| {
            link.facts.is_some_and(|facts| *index == 0 || !self.kinds[facts.row].makes_jobs)
        };
        lineage.within_job = lineage.links.iter().enumerate().take_while(is_part).count();
        lineage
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

    pub fn pods_below(&self, owner: &Name) -> Vec<(&Name, State)> {
        let namespace = self.owners.get(owner).map(|known| &known.namespace);
        let is_its = |pod: &&Filed| namespace.is_none_or(|it| *it == pod.namespace);
        let filed = |uid| Some((uid, self.pods.get(uid).filter(is_its)?.state));
        self.below(owner).into_iter().filter_map(filed).collect()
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
