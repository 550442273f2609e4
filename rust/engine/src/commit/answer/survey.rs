//! Workloads as a person is shown them.

use crate::commit::Engine;
use crate::model::{Amount, ClaimKind, Name, Time};
use crate::state::{Stage, WorkloadId};

#[derive(Clone, Debug)]
pub struct WorkloadSurvey {
    pub queue: Name,
    pub user: Option<Name>,
    pub priority: i32,
    /// Pods that are gated, wait for room, have it and are not bound yet, are bound, and are on
    /// their way out.
    pub gated: u32,
    pub waiting: u32,
    pub starting: u32,
    pub running: u32,
    pub leaving: u32,
    pub gpus: Amount,
    pub wanted_gpus: Amount,
    pub created: Option<Time>,
    pub started: Option<Time>,
    pub ends: Option<Time>,
    /// By when the room that is held for it will be clear.
    pub expected: Option<Time>,
}

impl Engine {
    /// Those of Muster's pods that are bound, or on their way out.
    pub fn gpus_bound(&self) -> Amount {
        let is_bound = |id| matches!(self.roster.stage(id), Some(Stage::Bound | Stage::Leaving));
        let seats = self.ledger.allocations().filter(|seat| seat.pod.is_some_and(is_bound));
        seats.fold(Amount::ZERO, |sum, seat| sum + self.ledger.cost_of(seat).gpus())
    }

    /// With `only`, of that one member.
    pub fn survey(&self, id: WorkloadId, only: Option<&str>) -> WorkloadSurvey {
        let (workload, charter) = (&self.roster[id], self.charter(id));
        let only = only.and_then(|uid| self.roster.find_pod(uid));
        let pods =
            || workload.members.iter().copied().filter(|&it| only.is_none_or(|own| own == it));
        let count = |stages: &[Stage]| match only {
            Some(pod) => stages.contains(&self.roster.member(pod).stage).into(),
            None => workload.count(stages),
        };
        let (mut gpus, mut wanted_gpus, mut queue) = (Amount::ZERO, Amount::ZERO, None);
        for pod in pods() {
            let member = self.roster.member(pod);
            if let Some(seat) = self.roster.pods[pod].allocation.map(|it| &self.ledger[it]) {
                gpus = gpus + self.ledger.cost_of(seat).gpus();
                queue = queue.or(seat.account.as_ref().map(|account| &account.queue));
            } else if Stage::LIVE.contains(&member.stage) {
                let cost = self.ledger.asking_cost(&member.traits.shape, None, 1);
                wanted_gpus = wanted_gpus + cost.gpus();
            }
        }
        let gathering = workload.claim.as_ref().filter(|it| it.kind == ClaimKind::Gathering);
        WorkloadSurvey {
            queue: queue.cloned().unwrap_or(charter.account.queue),
            user: workload.cohorts.iter().find_map(|it| it.traits.terms.user.clone()),
            priority: charter.priority,
            gated: count(&[Stage::Gated]),
            waiting: count(Stage::UNPLACED),
            starting: count(&[Stage::Planned, Stage::Binding]),
            running: count(&[Stage::Bound]),
            leaving: count(&[Stage::Leaving]),
            gpus,
            wanted_gpus,
            created: pods().map(|pod| self.roster.member(pod).age.created).min(),
            started: workload.run.as_ref().map(|run| run.started),
            ends: workload.end().map(|end| end.stop),
            expected: gathering.and_then(|claim| claim.outlook).map(|end| end.gone),
        }
    }

    /// The work of a leaf that could start, in the order in which it has its turn.
    pub fn line_up(&self, queue: &str) -> Vec<WorkloadId> {
        let queue = self.ledger.queues.find(queue);
        queue.map(|id| self.lines.line_up(&self.ledger, id)).unwrap_or_default()
    }
}
