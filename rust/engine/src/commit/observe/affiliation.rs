//! Which workload a pod belongs to, and on what terms.

use crate::commit::Engine;
use crate::model::{Affiliation, Interned, Name, Rank, Time, WorkloadName, earliest};
use crate::state::{Member, PodId, Stage, Traits, WorkloadId};

impl Engine {
    /// For a pod that has not changed itself. `is_gated` counts only if it is not bound yet.
    pub fn reaffiliate(&mut self, uid: &str, affiliation: Affiliation, is_gated: bool) {
        let Affiliation { gang, terms, rank, gang_start } = affiliation;
        let Some(id) = self.roster.find_pod(uid) else { return };
        let Some(member) = &self.roster.pods[id].member else { return };
        let (before, stage) = (member.workload, member.stage);
        if gang.is_none() && matches!(stage, Stage::Succeeded | Stage::Failed) {
            return self.forget_in_roster(uid, true);
        }
        let traits =
            self.interners.traits.intern(Traits { terms, ..Traits::clone(&member.traits) });
        self.affiliate(id, gang.as_ref(), rank, traits);
        let member = self.roster.member(id);
        match (member.stage, is_gated) {
            (Stage::Gated, false) => self.move_to(id, Stage::Waiting),
            (Stage::Waiting | Stage::Resting | Stage::Planned, true) => {
                self.move_to(id, Stage::Gated)
            }
            (Stage::Binding | Stage::Bound, _) if member.workload != before => {
                self.join_run(id, gang_start)
            }
            _ => {}
        }
    }

    /// Says that a pod only keeps its room for a like one, whose coming is then no news.
    pub fn expect_successor(&mut self, uid: &str) {
        let member = self.roster.find_pod(uid).and_then(|id| self.roster.pods[id].member.as_ref());
        member.inspect(|member| self.churn.expect_successor(member));
    }

    /// Forgets such a pod.
    pub fn retire(&mut self, uid: &str) {
        let id = self.roster.find_pod(uid).filter(|&id| self.roster.stage(id).is_some());
        id.inspect(|&id| self.move_to(id, Stage::Failed));
        self.forget_in_roster(uid, true);
    }

    pub(crate) fn affiliate(
        &mut self,
        id: PodId,
        gang: Option<&Name>,
        rank: Option<Rank>,
        traits: Interned<Traits>,
    ) {
        let known = self.roster.member(id);
        let before = (known.workload, known.age.rank, known.traits.clone());
        let workload = self.workload_for(id, gang);
        if before == (workload, rank, traits.clone()) {
            return;
        }
        if workload != before.0 {
            self.abandon_plan_of(id);
            self.roster[before.0].bereave();
            let deposit = self.roster[before.0].deposit.pop();
            self.roster[workload].deposit.extend(deposit);
            let member = self.roster.leave(id).expect("it is a member");
            self.roster.join(id, Member { workload, ..member });
            self.follow_account(id);
        }
        if rank != before.1 {
            self.roster.set_rank(id, rank);
        }
        self.change_traits(id, traits);
        self.follow_segment(id);
    }

    pub(crate) fn workload_for(&mut self, id: PodId, gang: Option<&Name>) -> WorkloadId {
        let pod = &self.roster.pods[id];
        let name = WorkloadName {
            namespace: pod.name.namespace.clone(),
            name: gang.unwrap_or(&pod.name.name).clone(),
        };
        match (gang, pod.member.as_ref().map(|known| known.workload)) {
            (Some(_), _) => self.roster.gang_id(&name),
            (None, Some(lone)) if self.roster[lone].gang.is_none() => lone,
            (None, _) => self.roster.add_lone(name),
        }
    }

    pub(crate) fn follow_segment(&mut self, id: PodId) {
        let Member { workload, traits, .. } = self.roster.member(id);
        if traits.segment.is_some() || self.roster[*workload].segments_of(&traits.terms).1.is_some()
        {
            self.companies.outdated.push(id);
        }
    }

    /// Counts a bound member in its workload's run.
    pub(crate) fn join_run(&mut self, id: PodId, gang_start: Option<Time>) {
        let member = self.roster.member(id);
        let (workload, queue) = (member.workload, member.charged_to.clone());
        let since = member.since.unwrap_or(self.now);
        let workload = &mut self.roster[workload];
        let stated = gang_start.filter(|_| workload.gang.is_some());
        workload.join_run(stated.map_or(since, |stated| stated.min(since)), since, queue);
        workload.gang.iter_mut().for_each(|gang| gang.started = earliest(gang.started, stated));
    }
}
