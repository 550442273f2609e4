//! Members that succeeded are not missing.
//!
//! They count toward their gang's minimum, but only for the run that they were part of: a gang's
//! name is used again each time its job is.

use itertools::Itertools;

use crate::commit::Engine;
use crate::model::{Departed, Name, Time, Tree};
use crate::state::{Charter, PodId, Stage, Tally, WorkloadId};

/// What tells a gang's present run from earlier ones. It follows from the live pods alone, so it is
/// the same after a restart.
struct Run {
    began: Time,
    owners: Vec<Name>,
}

impl Run {
    fn includes(&self, ended: Time, owner: Option<&Name>) -> bool {
        ended >= self.began || owner.is_some_and(|owner| self.owners.contains(owner))
    }
}

impl Engine {
    /// Lays a workload's members over its tree, with credit for those that succeeded.
    pub(crate) fn tally(&mut self, id: WorkloadId, charter: &Charter) -> Tally {
        let workload = &self.roster[id];
        let mut tally = Tally::new(charter.tree.clone(), workload);
        let has_departed = workload.gang.as_ref().is_some_and(|gang| gang.departed.is_some());
        if !has_departed && workload.count(&[Stage::Succeeded]) == 0 {
            return tally;
        }
        // A gang that runs nothing starts with its whole minimum, if it has that many pods.
        let starts_afresh = workload.count(Stage::PLACED) == 0
            && tally.unmet(workload, Stage::UNPLACED).first() != Some(&Tree::ROOT);
        // Between a release and the replacements' coming, nothing tells yet whether the run goes
        // on.
        let is_undecided =
            workload.count(Stage::LIVE) == 0 && workload.count(&[Stage::Leaving]) > 0;
        let run = self.run(id);
        let counts = |ended, owner: Option<&Name>| {
            run.as_ref().is_some_and(|run| run.includes(ended, owner))
        };

        for pod in self.roster.members_at(id, &[Stage::Succeeded]).collect_vec() {
            let member = self.roster.member_mut(pod);
            // Where the cluster does not say when it ended, that is when it was first seen to.
            member.credited = counts(
                *member.succeeded_at.get_or_insert(self.now),
                member.owner.as_ref().map(|owner| &owner.uid),
            );
            if member.credited && !starts_afresh {
                tally.credit(member.traits.leaf(), 1);
            }
        }
        let departed = &mut self.roster[id].gang_mut().departed;
        departed
            .take_if(|departed| !is_undecided && !counts(departed.ended, departed.owner.as_ref()));
        for (subgroup, members) in departed.iter_mut().flat_map(|departed| &mut departed.members) {
            // More credit than the minimum would change nothing but the record.
            let need = tally.tree.leaf(subgroup.as_ref()).map(|leaf| tally.tree.parts[leaf].need);
            *members =
                need.filter(|_| charter.bar.is_none()).map_or(*members, |need| need.min(*members));
            tally.credit(subgroup.as_ref(), if starts_afresh { 0 } else { *members });
        }
        tally
    }

    /// Keeps the credit of a member whose pod is about to be forgotten.
    pub(crate) fn note_departure(&mut self, pod: PodId) {
        let member = self.roster.member(pod).clone();
        if let Some(gang) = self.roster[member.workload].gang.as_mut().filter(|_| member.credited) {
            let ended = member.succeeded_at.unwrap_or(self.now);
            let first = || Departed {
                ended,
                owner: member.owner.map(|owner| owner.uid.clone()),
                members: Default::default(),
            };
            let members = &mut gang.departed.get_or_insert_with(first).members;
            let members = members.entry(member.traits.leaf().cloned()).or_default();
            *members = members.saturating_add(1);
        }
    }

    fn run(&self, id: WorkloadId) -> Option<Run> {
        let live = || self.roster.members_at(id, Stage::LIVE).map(|pod| self.roster.member(pod));
        let oldest = live().map(|member| member.age.created).min()?;
        // The first members may all have been replaced. Times in the cluster are whole seconds.
        let started = self.roster[id].gang.as_ref()?.started.map(Time::whole_second);
        let owners = live()
            .filter_map(|member| Some(member.owner.as_ref()?.uid.clone()))
            .dedup()
            .unique()
            .collect();
        Some(Run { began: started.map_or(oldest, |started| started.min(oldest)), owners })
    }
}
