//! The placements that a workload waits for.

use smallvec::{SmallVec, smallvec};

use crate::commit::Engine;
use crate::model::{Explanation, Figures, PartId, Reason, Tree, Want};
use crate::state::{Stage, Tally, Turn, Wait, Workload, WorkloadId, offer};

/// A placement to wait for, and the cohorts that wait on it.
pub struct Request {
    pub turn: Turn,
    pub want: Want,
    pub cohorts: SmallVec<[usize; 1]>,
    /// It is for one pod beyond a minimum.
    pub is_elastic: bool,
}

impl Engine {
    /// Each unmet part asks for all that it lacks, and each pod beyond a minimum asks by itself.
    pub(crate) fn requests(&mut self, id: WorkloadId, tally: &Tally) -> SmallVec<[Request; 1]> {
        let mut requests = SmallVec::<[Request; 1]>::new();
        let mut repairs = (Vec::new(), SmallVec::new());
        let mut is_spare: SmallVec<[bool; 8]> = smallvec![true; self.roster[id].cohorts.len()];

        for part in tally.unmet(&self.roster[id], Stage::PLACED) {
            let (workload, cohorts) = (&self.roster[id], tally.cohorts(part));
            cohorts.iter().for_each(|&index| is_spare[index] = false);
            let Some(want) = tally.want(workload, part) else {
                let wait = barred(self.shortage(workload, tally, part));
                set_wait(&mut self.roster[id], &cohorts, &wait);
                continue;
            };
            let want = tally.under_parents(workload, part, want);
            if tally.count(workload, part, Stage::SENT) > 0 {
                repairs.0.push(want);
                repairs.1.extend(cohorts);
            } else if let Some(last) =
                requests.last_mut().filter(|last| want.is_confined() && last.want.is_like(&want))
            {
                // Segments beyond the minimum start in order, and what keeps one waiting keeps the
                // next.
                last.cohorts.extend(cohorts);
            } else {
                let is_due = part == Tree::ROOT || tally.tree.parts[part].is_due;
                let turn = if is_due { Turn::Start } else { Turn::Grow };
                requests.push(Request { turn, want, cohorts, is_elastic: false });
            }
        }
        // The repairs go as one, because they draw on the same holds.
        if let (parts @ [_, ..], cohorts) = (&repairs.0[..], repairs.1) {
            let want = Want::Parts { need: parts.len() as u32, parts: parts.to_vec() };
            requests.push(Request { turn: Turn::Repair, want, cohorts, is_elastic: false });
        }

        let cohorts = self.roster[id].cohorts.iter().enumerate();
        let spare = cohorts
            .filter(|&(index, _)| is_spare[index])
            .filter_map(|(index, cohort)| offer(cohort, index, 1));
        requests.extend(spare.map(|offer| Request {
            turn: Turn::Grow,
            is_elastic: true,
            cohorts: smallvec![offer.cohort],
            want: tally.want_one(&self.roster[id], offer),
        }));
        // A claim goes to the first request that it could be for.
        let workload = &self.roster[id];
        if let Some(traits) = workload.claim.as_ref().and_then(|claim| claim.made_for.as_ref()) {
            requests.sort_by_key(|request| {
                request.cohorts.iter().all(|&index| workload.cohorts[index].traits != *traits)
            });
        }
        requests
    }

    /// Why an unmet part has too few pods to offer.
    fn shortage(&self, workload: &Workload, tally: &Tally, part: PartId) -> Explanation {
        let leaf = tally.short_leaf(workload, part);
        let cohorts = tally.cohorts(leaf);
        let cohorts = || cohorts.iter().map(|&index| &workload.cohorts[index]);
        let invalid = cohorts()
            .filter(|cohort| cohort.wait.is_some())
            .map(|cohort| cohort.count(Stage::UNPLACED))
            .sum();
        let gated = tally.count(workload, leaf, &[Stage::Gated]);
        let present = tally.have(workload, leaf, Stage::LIVE) - gated - invalid;
        let leaf = &tally.tree.parts[leaf];

        // Pods that only wait for their claims are not missing.
        let awaiting = || {
            cohorts()
                .filter_map(|cohort| Some((cohort.awaited_claim()?, cohort.count(Stage::UNPLACED))))
                .filter(|&(_, pods)| pods > 0)
        };
        if let Some((reason, _)) = awaiting().next()
            && present + awaiting().map(|(_, pods)| pods).sum::<u32>() >= leaf.need
        {
            return reason.clone().into();
        }

        // If the pods are all there, some are resting, and their setback is everyone's reason.
        let members = workload.members.iter().map(|&pod| self.roster.member(pod));
        let mut setbacks = members
            .filter(|member| member.stage == Stage::Resting)
            .filter_map(|member| member.setback.as_ref());
        if present >= leaf.need
            && let Some(reason) = setbacks.find_map(|setback| setback.reason.clone())
        {
            return reason.into();
        }
        let gang = workload.name.name.clone();
        Explanation {
            reason: Reason::TooFewMembers { gang, subgroup: leaf.name.clone(), minimum: leaf.need },
            figures: Figures::Members { present, gated, invalid },
        }
    }
}

pub fn barred(explanation: Explanation) -> Wait {
    Wait::Barred(Box::new(explanation))
}

/// Cohorts that have a reason of their own keep it.
pub fn set_wait(workload: &mut Workload, cohorts: &[usize], wait: &Wait) {
    for &index in cohorts {
        workload.cohorts[index].wait.get_or_insert_with(|| wait.clone());
    }
}
