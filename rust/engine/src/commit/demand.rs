//! What waiting work asks of each queue, and the fair shares that follow.

use itertools::Itertools;

use super::Engine;
use crate::model::{ClaimKind, Demand, Interned, Resources};
use crate::share::fair_shares;
use crate::state::{LineId, QueueId, Stage, Usage, Wait, Workload, WorkloadId};

impl Engine {
    /// Enters a workload's pods in the backlog of their lines, after its review.
    pub(super) fn list_in_lines(&mut self, id: WorkloadId) {
        for cohort in &mut self.roster.workloads[id].cohorts {
            if let Some(Wait::Line(line)) = cohort.wait {
                cohort.in_line = Some(line);
                self.backlog.replace_in_line(
                    line,
                    &cohort.traits.shape.demand,
                    0,
                    cohort.in_backlog,
                );
            }
        }
    }

    pub(super) fn unlist_from_lines(&mut self, id: WorkloadId) {
        for cohort in &mut self.roster.workloads[id].cohorts {
            if let Some(line) = cohort.in_line.take() {
                self.backlog.replace_in_line(
                    line,
                    &cohort.traits.shape.demand,
                    cohort.in_backlog,
                    0,
                );
            }
        }
    }

    /// By queue. The cost follows the number of lines, and not that of waiting pods.
    pub(super) fn fair_shares(&self) -> Vec<Resources> {
        let (queues, card) = (&self.ledger.queues, self.ledger.totals().largest_card);
        let mut waiting = vec![Usage::default(); queues.ids().len()];
        let mut add = |queue: QueueId, demand: &Demand, pods: u32| {
            let cost = demand.cost(card).times(pods);
            queues.lineage(queue).for_each(|id| waiting[id.0].add(&queues[id].owed, &cost));
        };

        // For a few workloads the backlog's counts are not the whole truth.
        let own_lines = self.lines.ids().filter_map(|id| self.lines[id].ask.only_for);
        let resting = self.resting_pods().map(|pod| self.roster.member(pod).workload);
        let special = own_lines.chain(resting).chain(self.roster.stale()).unique();
        let mut listed = self.backlog.by_line().clone();
        for workload in special.filter_map(|id| self.roster.workloads.get(id)) {
            for cohort in &workload.cohorts {
                let key = cohort.in_line.map(|line| (line, cohort.traits.shape.demand.clone()));
                key.and_then(|key| listed.get_mut(&key))
                    .into_iter()
                    .for_each(|pods| *pods -= cohort.in_backlog);
            }
            self.unheld(workload)
                .into_iter()
                .for_each(|(queue, demand, pods)| add(queue, demand, pods));
        }
        for ((line, demand), pods) in listed {
            if self.could_start(line) {
                add(self.lines[line].queue, &demand, pods);
            }
        }
        fair_shares(&self.ledger, waiting)
    }

    /// Work that could not start in any case must not sway the shares.
    fn could_start(&self, line: LineId) -> bool {
        self.lines.get(line).is_some_and(|line| !line.prospect.is_hopeless)
    }

    /// The pods that a workload has yet to find room for. What is held for it counts as used already.
    fn unheld<'a>(&self, workload: &'a Workload) -> Vec<(QueueId, &'a Interned<Demand>, u32)> {
        let claimed = workload.claim.iter().filter(|claim| claim.kind == ClaimKind::Evicting);
        let holds = claimed.flat_map(|claim| &claim.holds).chain(&workload.holds);
        let mut held = holds.map(|&hold| self.ledger[hold].demand.clone()).counts();

        let cohorts = workload.cohorts.iter().filter(|cohort| match cohort.wait {
            Some(Wait::Line(line)) => self.could_start(line),
            _ => workload.count(&[Stage::Resting]) > 0,
        });
        let unheld = cohorts.filter_map(|cohort| {
            let queue = self.ledger.queues.find(&cohort.account.as_ref()?.queue)?;
            let (demand, pods) = (&cohort.traits.shape.demand, cohort.count(Stage::UNPLACED));
            let held = held.entry(demand.clone()).or_default();
            let unheld = pods.saturating_sub(*held as u32);
            *held -= (pods - unheld) as usize;
            Some((queue, demand, unheld))
        });
        unheld.collect()
    }
}
