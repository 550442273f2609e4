//! Counts of everything, for metrics.

use crate::commit::Engine;
use crate::commit::prepare::cards::CardState;
use crate::model::{Reason, Resources};
use crate::state::{Stage, Wait};

#[derive(Clone, Debug, Default)]
pub struct Census {
    pub nodes: usize,
    pub capacity: Resources,
    /// Pods that have their room and are not bound yet.
    pub placed: u32,
    pub bound: u32,
    /// Waiting pods; without a reason, they have not had their turn yet.
    pub waiting: Vec<(Option<Reason>, u32)>,
    pub broken_gangs: u32,
    pub holds: usize,
    pub stuck: u32,
    pub cards_starting: u32,
    pub cards_ready: u32,
    pub cards_closing: u32,
}

impl Census {
    fn add_waiting(&mut self, reason: Option<&Reason>, pods: u32) {
        match self.waiting.last_mut() {
            Some((last, count)) if last.as_ref() == reason => *count += pods,
            _ => self.waiting.push((reason.cloned(), pods)),
        }
    }
}

impl Engine {
    /// Counts of everything. It takes time in proportion to the number of workloads.
    pub fn census(&self) -> Census {
        let totals = self.ledger.totals();
        let mut census =
            Census { nodes: totals.nodes, capacity: totals.capacity.clone(), ..Census::default() };
        for card in self.cards.all() {
            *match card.state {
                CardState::Starting { .. } => &mut census.cards_starting,
                CardState::Ready => &mut census.cards_ready,
                CardState::Closing(_) => &mut census.cards_closing,
            } += 1;
        }
        census.holds = self.agenda.berths;
        census.stuck = self.roster.pods.values().filter(|pod| pod.is_stuck).count() as u32;
        for (id, workload) in &self.roster.workloads {
            census.placed += workload.count(&[Stage::Planned, Stage::Binding]);
            census.bound += workload.count(&[Stage::Bound]);
            census.holds += workload.holds.len()
                + workload.deposit.len()
                + workload.claim.as_ref().map_or(0, |claim| claim.holds.len());
            census.broken_gangs +=
                u32::from(workload.gang.as_ref().is_some_and(|gang| gang.broken_since.is_some()));
            for cohort in
                workload.cohorts.iter().filter(|cohort| cohort.count(&[Stage::Waiting]) > 0)
            {
                let line = self.telling_line(workload, cohort.lines());
                let claiming = line.and_then(|line| self.claim_reason(workload, line));
                let reason = match &cohort.wait {
                    _ if claiming.is_some() => claiming.as_ref(),
                    Some(Wait::Barred(explanation)) => Some(&explanation.reason),
                    _ => {
                        line.and_then(|line| Some(&self.lines.get(line)?.verdict.as_ref()?.reason))
                    }
                };
                census.add_waiting(reason, cohort.count(&[Stage::Waiting]));
            }
            if workload.count(&[Stage::Resting]) > 0 {
                for member in
                    self.roster.members_at(id, &[Stage::Resting]).map(|pod| self.roster.member(pod))
                {
                    census.add_waiting(
                        member.setback.as_ref().and_then(|setback| setback.reason.as_ref()),
                        1,
                    );
                }
            }
        }
        census
    }
}
