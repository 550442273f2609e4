//! What waiting work asks of each queue, and the fair shares that follow.

use itertools::Itertools;

use crate::commit::Engine;
use crate::model::{ClaimKind, Resources, Shape};
use crate::share::fair_shares;
use crate::state::{Cohort, LineId, QueueId, Stage, Usage, Workload, WorkloadId};

impl Engine {
    /// Enters a workload's pods in the backlog of their lines, after its review.
    pub(crate) fn list_in_lines(&mut self, id: WorkloadId) {
        for cohort in
            self.roster.workloads[id].cohorts.iter_mut().filter(|cohort| !cohort.lines().is_empty())
        {
            cohort.in_lines = cohort.lines().into();
            self.backlog.replace_in_lines(
                &cohort.in_lines,
                &cohort.asked_shape(),
                0,
                cohort.in_backlog,
            );
        }
    }

    pub(crate) fn unlist_from_lines(&mut self, id: WorkloadId) {
        for cohort in self.roster.workloads[id]
            .cohorts
            .iter_mut()
            .filter(|cohort| !cohort.in_lines.is_empty())
        {
            let lines = std::mem::take(&mut cohort.in_lines);
            self.backlog.replace_in_lines(&lines, &cohort.asked_shape(), cohort.in_backlog, 0);
        }
    }

    /// By queue. The cost follows the number of lines, and not that of waiting pods.
    pub(crate) fn fair_shares(&self) -> Vec<Resources> {
        let queues = &self.ledger.queues;
        let mut waiting = vec![Usage::default(); queues.ids().len()];
        let mut add = |queue: QueueId, cost: Resources| {
            queues.lineage(queue).for_each(|id| waiting[id.0].add(&queues[id].owed, &cost));
        };
        // For a few workloads the backlog's counts are not the whole truth.
        let own_lines = self.lines.ids().filter_map(|id| self.lines[id].ask.only_for);
        let resting = self.resting_pods().map(|pod| self.roster.member(pod).workload);
        let special = own_lines.chain(resting).chain(self.roster.stale()).unique();
        let mut listed = self.backlog.by_lines().clone();
        for workload in special.filter_map(|id| self.roster.workloads.get(id)) {
            for cohort in &workload.cohorts {
                let key = (cohort.in_lines.clone(), cohort.asked_shape());
                listed.get_mut(&key).into_iter().for_each(|pods| *pods -= cohort.in_backlog);
            }
            self.unheld(workload).into_iter().for_each(|(queue, cost)| add(queue, cost));
        }
        for ((lines, shape), pods) in listed {
            if let Some((queue, cost)) = self.demand_in(&lines, &shape, pods) {
                add(queue, cost);
            }
        }
        fair_shares(&self.ledger, waiting)
    }

    /// What some pods ask, of each flavor on which they could start. Work that could not in any
    /// case must not sway the shares.
    fn demand_in(
        &self,
        lines: &[LineId],
        shape: &Shape,
        pods: u32,
    ) -> Option<(QueueId, Resources)> {
        let hopeful = lines
            .iter()
            .filter_map(|&id| self.lines.get(id))
            .filter(|line| !line.prospect.is_hopeless);
        let costs = hopeful.map(|line| {
            (line.queue, self.ledger.asking_cost(shape, line.ask.grade.as_ref(), pods))
        });
        costs.reduce(|(queue, mut most), (_, cost)| {
            most.raise_to(&cost);
            (queue, most)
        })
    }

    /// What a workload has yet to find room for. What is held for it counts as used already.
    fn unheld(&self, workload: &Workload) -> Vec<(QueueId, Resources)> {
        let claim = workload.claim.as_ref().filter(|claim| claim.kind == ClaimKind::Evicting);
        let holds = claim.iter().flat_map(|claim| &claim.holds).chain(&workload.holds);
        let holds = holds.chain(&workload.deposit);
        let mut held = holds.map(|&hold| self.ledger[hold].demand.clone()).counts();
        let unheld = |cohort: &Cohort| {
            let (shape, pods) = (&cohort.traits.shape, cohort.count(Stage::UNPLACED));
            let held = held.entry(shape.demand.clone()).or_default();
            let unheld = pods.saturating_sub(*held as u32);
            let cost = match cohort.lines() {
                [] if workload.count(&[Stage::Resting]) > 0 => {
                    self.ledger.asking_cost(shape, None, unheld)
                }
                lines => self.demand_in(lines, shape, unheld)?.1,
            };
            let queue = self.ledger.queues.find(&cohort.account.as_ref()?.queue)?;
            *held -= (pods - unheld) as usize;
            Some((queue, cost))
        };
        workload.cohorts.iter().filter_map(unheld).collect()
    }
}
