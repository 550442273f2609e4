//! What no wait would help with: whether work could start if nothing ran, and every node were open.

use crate::commit::Engine;
use crate::model::{Explanation, Name, NodeSpec, Reason};
use crate::place::{Placer, explain_impossibility, impossibility};
use crate::state::{Ledger, Stage, WorkloadId};

/// The nodes, empty, and without the taints that pass.
pub struct Reopened {
    ledger: Ledger,
    placer: Placer,
}

impl Engine {
    /// `None` if no node has a taint with one of these keys.
    pub fn reopened(&self, passing: &[&str]) -> Option<Reopened> {
        let passes = |key: &Name| passing.contains(&key.as_str());
        self.nodes().find(|(_, spec)| spec.taints.iter().any(|taint| passes(&taint.key)))?;
        let mut ledger = self.ledger.emptied();
        for id in ledger.node_ids() {
            let Some(mut spec) = ledger[id].spec.clone() else { continue };
            spec.taints.retain(|taint| !passes(&taint.key));
            ledger.set_node(id, Some(NodeSpec { is_closed: false, ..spec }));
        }
        ledger.survey(|_| false);
        Some(Reopened { ledger, placer: Placer::default() })
    }

    /// Why no nodes could ever take a workload's oldest waiting pod, or the one with this UID, and
    /// those that it needs beside it. The outer `None` is for a pod that does not wait for room, or
    /// of which it cannot be told.
    pub fn lasting_obstacle(
        &mut self,
        (id, only): (WorkloadId, Option<&str>),
        reopened: Option<&mut Reopened>,
    ) -> Option<Option<Explanation>> {
        let pod =
            only.map_or(self.oldest_at(id, &[Stage::Waiting]), |uid| self.roster.find_pod(uid))?;
        let member =
            self.roster.pods[pod].member.as_ref().filter(|it| it.stage == Stage::Waiting)?;
        let lines = self.roster[id].cohort(&member.traits).lines().to_vec();
        let telling = self.telling_line(&self.roster[id], &lines)?;
        let is_open = reopened.is_none();
        let (ledger, placer) = match reopened {
            Some(Reopened { ledger, placer }) => (&*ledger, placer),
            None => (&self.ledger, &mut self.placer),
        };
        let mut obstacle = None;
        for &line in &lines {
            let (want, known) =
                (&self.lines[line].ask.want, &self.lines[line].prospect.impossibility);
            let never = match known {
                Some(_) if !is_open => impossibility(placer, ledger, want, &self.holder_demand),
                known => known.clone(),
            };
            let Some(never) = never else { return Some(None) };
            // That may only follow from a pod or a claim that is awaited, which is then the better
            // cause.
            if matches!(never, Reason::NeverFits { .. }) && !want.is_plain() {
                return None;
            } else if line == telling {
                obstacle = explain_impossibility(placer, ledger, want, &never);
            }
        }
        Some(
            obstacle
                .map(|it| Explanation { reason: self.on_grade(it.reason, telling, &lines), ..it }),
        )
    }
}
