//! What the status of a gang or a queue says.

use crate::commit::Engine;
use crate::model::{
    Conflict, Explanation, Figures, Name, QueueSpec, Quota, Reason, Resources, Tree, WorkloadName,
};
use crate::state::Stage;

#[derive(Clone, Debug)]
pub struct QueueStatus {
    pub name: Name,
    pub spec: QueueSpec,
    /// `None` also if the one that it names is missing, or is in a cycle with it.
    pub parent: Option<Name>,
    /// Its guarantee, or else the sum of its children's.
    pub owed: Quota,
    pub allocated: Resources,
    /// What is allocated, and what waiting pods ask for.
    pub requested: Resources,
    pub fair_share: Resources,
    pub waiting: u32,
    /// Why it starts no work.
    pub problem: Option<Reason>,
    pub conflict: Option<Conflict>,
    /// Its decayed mean share of the surplus.
    pub past: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangPhase {
    Pending,
    Running,
    /// It runs below its minimum.
    Degraded,
    Finished,
    /// It has no pods, whether not yet or no longer.
    Empty,
}

#[derive(Clone, Debug)]
pub struct GangStatus {
    pub phase: GangPhase,
    pub queue: Name,
    pub minimum: u32,
    pub bound: u32,
    pub waiting: u32,
    pub succeeded: u32,
    /// Why it is pending or degraded, if that is known yet.
    pub explanation: Option<Explanation>,
}

impl Engine {
    pub fn gang_status(&mut self, name: &WorkloadName) -> Option<GangStatus> {
        let id = self.roster.find_gang(name)?;
        let workload = &self.roster[id];
        let (gang, charter) = (workload.gang.as_ref()?, self.charter(id));
        let [bound, succeeded] =
            [Stage::Bound, Stage::Succeeded].map(|stage| workload.count(&[stage]));
        let waiting = workload.count(Stage::UNBOUND);
        let phase = match () {
            () if gang.broken_since.is_some() => GangPhase::Degraded,
            () if bound > 0 && !gang.launching => GangPhase::Running,
            () if succeeded > 0 && workload.count(Stage::LIVE) == 0 => GangPhase::Finished,
            () if workload.members.is_empty() => GangPhase::Empty,
            () => GangPhase::Pending,
        };
        let departed = gang.departed.iter().flat_map(|departed| departed.members.values());
        let (minimum, succeeded) = (
            charter.tree.fewest_pods(Tree::ROOT),
            departed.fold(succeeded, |sum, &members| sum.saturating_add(members)),
        );
        let too_few = Explanation {
            reason: Reason::TooFewMembers { gang: name.name.clone(), subgroup: None, minimum },
            figures: Figures::Members {
                present: bound,
                gated: workload.count(&[Stage::Gated]),
                invalid: 0,
            },
        };
        let explanation = match (phase, self.oldest_at(id, Stage::UNBOUND)) {
            (GangPhase::Running | GangPhase::Finished, _) => None,
            (_, Some(pod)) => self.explain_pod(pod),
            (_, None) => Some(charter.bar.map_or(too_few, Explanation::from)),
        };
        Some(GangStatus {
            phase,
            queue: charter.account.queue,
            minimum,
            bound,
            waiting,
            succeeded,
            explanation,
        })
    }

    pub fn queue_statuses(&self) -> Vec<QueueStatus> {
        let (queues, waiting) = (&self.ledger.queues, self.backlog.by_queue(&self.ledger));
        let statuses = queues.ids().zip(self.fair_shares()).map(|(id, fair_share)| {
            let queue = &queues[id];
            let mut requested = queue.now().all.clone();
            requested += &waiting[id.0].requests;
            QueueStatus {
                name: queue.name.clone(),
                spec: queue.spec.clone(),
                parent: queue.parent.map(|parent| queues[parent].name.clone()),
                owed: queue.owed.clone(),
                allocated: queue.now().all.clone(),
                requested,
                fair_share,
                waiting: waiting[id.0].pods,
                problem: queues.defect(id).or_else(|| queues.closure(id)),
                conflict: self.ledger.conflict(id),
                past: self.ledger.history.past(&queue.name, None),
            }
        });
        statuses.collect()
    }

    /// The queue of each workload that waits or runs, its inlet, and whether it runs.
    pub fn queued_workloads(&self) -> impl Iterator<Item = (&Name, Option<&Name>, bool)> {
        self.roster.workloads.iter().filter_map(|(id, workload)| {
            let at = |stages| workload.cohorts.iter().find(|cohort| cohort.count(stages) > 0);
            let running = at(Stage::SENT);
            let cohort = running.or_else(|| at(Stage::UNBOUND))?;
            let inlet = cohort.traits.terms.inlet.as_ref().map(|inlet| &inlet.name);
            let first = self.roster.members_at(id, Stage::SENT).next();
            let charged = first.and_then(|pod| self.roster.member(pod).charged_to.as_ref());
            let queue = charged.or(cohort.account.as_ref().map(|account| &account.queue))?;
            Some((queue, inlet, running.is_some()))
        })
    }
}
