//! Why a pod or a workload waits.

use crate::commit::Engine;
use crate::model::{ClaimKind, Explanation, Figures, Mount, Obstacle, PodRef, Reason, Scarcity};
use crate::place::diagnose;
use crate::state::{LineId, PodId, Readiness, Stage, Wait, Workload, WorkloadId};

impl Engine {
    /// Why a pod waits. `None` if it does not, or is about to be bound, or has not had its turn
    /// yet.
    pub fn explain(&mut self, uid: &str) -> Option<(PodRef, Explanation)> {
        let pod = self.roster.find_pod(uid)?;
        Some((self.roster.pods[pod].name.clone(), self.explain_pod(pod)?))
    }

    pub(crate) fn explain_pod(&mut self, pod: PodId) -> Option<Explanation> {
        let member = self.roster.pods[pod].member.as_ref()?;
        let id = member.workload;
        match member.stage {
            Stage::Resting => member.setback.as_ref()?.reason.clone().map(Explanation::from),
            Stage::Waiting => match self.roster[id].cohort(&member.traits).wait.as_ref()? {
                Wait::Barred(explanation) => Some(Explanation::clone(explanation)),
                Wait::Lines(lines) => {
                    let (lines, line) =
                        (lines.clone(), self.telling_line(&self.roster[id], lines)?);
                    let node = member.nominated.map(|node| self.ledger[node].name.clone());
                    match (self.claim_reason(&self.roster[id], line), node) {
                        (Some(Reason::Clearing), Some(node)) => Some(Explanation {
                            reason: Reason::Clearing,
                            figures: Figures::Nominated { node },
                        }),
                        (Some(reason), _) => Some(reason.into()),
                        (None, _) => {
                            let explanation = self.explain_line(line)?;
                            let Explanation { reason, figures } =
                                self.name_the_claim(pod, explanation);
                            Some(Explanation {
                                reason: self.on_grade(reason, line, &lines),
                                figures,
                            })
                        }
                    }
                }
            },
            Stage::Planned => {
                let plans = || member.plan.into_iter().chain(self.roster[id].core_plan);
                let providing =
                    plans().filter(|&plan| self.roster.plans[plan].provisioning.is_some());
                let mut pods = providing
                    .flat_map(|plan| [pod].into_iter().chain(self.planned(plan).iter().copied()));
                if let Some(claim) = pods.find_map(|pod| self.awaited_claim(pod)) {
                    let reason = Reason::VolumesStarting { timeout: self.settings.volume_timeout };
                    return Some(Explanation { reason, figures: Figures::Claim(claim.clone()) });
                }
                let mut cards = plans().flat_map(|plan| self.unready_cards(plan));
                let card = &self.cards[cards.find(|&card| self.is_slow(card))?];
                Some(Explanation {
                    reason: Reason::CardStarting { timeout: self.settings.holder_timeout },
                    figures: Figures::Holder { node: self.ledger[card.node].name.clone() },
                })
            }
            _ => None,
        }
    }

    /// Pods whose volumes are in one zone have the same rules, which therefore name no claim.
    fn name_the_claim(&self, pod: PodId, explanation: Explanation) -> Explanation {
        let Reason::NoNodeSuits { rules, obstacle: Obstacle::Volume(index) } = &explanation.reason
        else {
            return explanation;
        };
        let pod = &self.roster.pods[pod];
        let has_rule = |mount: &&Mount| matches!(self.ledger.storage.readiness(&pod.name, mount), Ok(Readiness::Bound(volume)) if volume.rules().any(|rule| *rule == rules.volumes[*index]));
        match pod.mounts.iter().flat_map(|mounts| &mounts.claims).find(has_rule) {
            Some(mount) => {
                Explanation { figures: Figures::Claim(mount.claim.clone()), ..explanation }
            }
            None => explanation,
        }
    }

    /// Why a claimant waits. Until its claim is stored, it still does so for want of room.
    pub(crate) fn claim_reason(&self, workload: &Workload, line: LineId) -> Option<Reason> {
        let claim = workload.eviction_in(line);
        let refusal =
            || Some(Reason::HoldRefused { answer: workload.letdowns.as_ref()?.refusal.clone()?.0 });
        claim.filter(|claim| claim.doomed.is_empty()).map(|_| Reason::Clearing).or_else(refusal)
    }

    fn explain_line(&mut self, id: LineId) -> Option<Explanation> {
        if let Some(known) = self.explained.get(&id) {
            return Some(known.clone());
        }
        let line = &self.lines[id];
        let (verdict, &first) = (line.verdict.as_ref()?, line.tickets.first()?);
        // A workload's own holds are not in its way.
        let (mut txn, workload) = (self.ledger.begin(), &self.roster[first.workload]);
        workload.holds_for(id, first).for_each(|hold| txn.release(hold));
        let mut explanation = diagnose(
            &mut self.placer,
            &txn,
            &line.ask.want,
            &verdict.blocker,
            line.prospect.impossibility.as_ref(),
        );
        if let (Reason::Behind { .. }, Some(ahead)) =
            (&explanation.reason, self.lines.ahead_of(line))
        {
            explanation.figures = Figures::Ahead(self.roster[ahead].name.clone());
        }
        let scarcest = match &explanation.figures {
            Figures::Room { scarcity: Some(Scarcity::Resource { resource, .. }), .. } => {
                Some(resource.clone())
            }
            _ => None,
        };
        if let Figures::Room { fit, of, scarcity, .. } = &mut explanation.figures
            && line.ask.want.offers().len() == 1
            && (*fit + 1..*of).contains(&verdict.reach)
        {
            (*fit, *scarcity) = (verdict.reach, Some(Scarcity::OutOfReach));
        }
        drop(txn);
        if let Some(scarcest) = scarcest.filter(|_| !self.reservations.is_empty()) {
            let rules = &line.ask.want.offers()[0].shape.rules;
            let suitable = self.placer.suitable(&self.ledger, rules).clone();
            let in_the_way = self.reservation_in_the_way(id, first, |hold| {
                suitable.contains(hold.node.index())
                    && !hold.demand.requests.get(&scarcest).is_zero()
            });
            if let Some((reservation, nodes)) = in_the_way {
                explanation.figures =
                    Figures::KeptOut { figures: Box::new(explanation.figures), reservation, nodes };
            }
        }
        if let Some(by) = verdict.restraint {
            explanation.figures =
                Figures::Restrained { figures: Box::new(explanation.figures), by };
        }
        if let Some(claim) =
            workload.claim_in(id).filter(|claim| claim.kind == ClaimKind::Gathering)
        {
            let (reason, figures) = (Box::new(explanation.reason), Box::new(explanation.figures));
            let start = claim.outlook.map(|end| end.gone);
            explanation = Explanation {
                reason: Reason::Gathering { reason, is_timed: start.is_some() },
                figures: Figures::Gathering { figures, start },
            };
        }
        self.explained.insert(id, explanation.clone());
        Some(explanation)
    }

    /// Why its oldest unbound pod waits, or why it is not whole.
    pub fn explain_workload(&mut self, id: WorkloadId) -> Option<Explanation> {
        let oldest = self.oldest_at(id, Stage::UNPLACED).or(self.oldest_at(id, Stage::UNBOUND));
        match oldest {
            Some(pod) => self.explain_pod(pod),
            None if self.roster[id].count(Stage::LIVE) == 0
                && !self.roster[id].members.is_empty() =>
            {
                None
            }
            None => self.gang_status(&self.gang_name(id)?.clone())?.explanation,
        }
    }
}
