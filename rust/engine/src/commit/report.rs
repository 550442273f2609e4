//! Answers to questions about the state. Ask after a step.

use super::Engine;
use super::cards::CardState;
use crate::model::{
    ClaimKind, Conflict, Explanation, Figures, Labels, Mount, Name, NodeSpec, Obstacle, PodRef,
    PriorityClass, QueueSpec, Quota, Reason, Resources, Scarcity, Terms, Tree, WorkloadName,
};
use crate::place::diagnose;

use crate::state::{LineId, PodId, Readiness, Stage, Wait, Workload, WorkloadId};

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

impl Engine {
    /// The name of a workload that is a gang.
    pub fn gang_name(&self, id: WorkloadId) -> Option<&WorkloadName> {
        self.roster
            .workloads
            .get(id)
            .filter(|workload| workload.gang.is_some())
            .map(|workload| &workload.name)
    }

    pub fn unbound_members(&self, id: WorkloadId) -> impl Iterator<Item = &PodRef> {
        let members =
            self.roster.workloads.get(id).into_iter().flat_map(|workload| &workload.members);
        let unbound =
            members.filter(|&&pod| Stage::UNBOUND.contains(&self.roster.member(pod).stage));
        unbound.map(|&pod| &self.roster.pods[pod].name)
    }

    pub fn pod(&self, uid: &str) -> Option<(&PodRef, &Labels)> {
        let pod = &self.roster.pods[self.roster.find_pod(uid)?];
        Some((&pod.name, &pod.labels))
    }

    pub fn terms_of(&self, uid: &str) -> Option<&Terms> {
        Some(&self.roster.pods[self.roster.find_pod(uid)?].member.as_ref()?.traits.terms)
    }

    /// Whether nothing is left running of this pod's workload, but what is on its way out.
    pub fn is_leaving_whole(&self, uid: &str) -> bool {
        let member = self.roster.find_pod(uid).and_then(|id| self.roster.pods[id].member.as_ref());
        member.is_some_and(|member| self.roster[member.workload].count(Stage::SENT) == 0)
    }

    pub fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.catalog.priority_classes.get(name).copied()
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Name, &NodeSpec)> {
        let nodes = self.ledger.node_ids().map(|id| &self.ledger[id]);
        nodes.filter_map(|node| Some((&node.name, node.real()?)))
    }

    pub fn capacity(&self) -> Resources {
        self.ledger.totals().capacity.clone()
    }

    /// A workload's oldest live pod, which stands for it where it has no object of its own.
    pub(super) fn spokesman(&self, id: WorkloadId) -> Option<PodRef> {
        Some(self.roster.pods[self.oldest_at(id, Stage::LIVE)?].name.clone())
    }

    /// Why a pod waits. `None` if it does not, or is about to be bound, or has not had its turn yet.
    pub fn explain(&mut self, uid: &str) -> Option<(PodRef, Explanation)> {
        let pod = self.roster.find_pod(uid)?;
        Some((self.roster.pods[pod].name.clone(), self.explain_pod(pod)?))
    }

    pub(super) fn explain_pod(&mut self, pod: PodId) -> Option<Explanation> {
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
    fn claim_reason(&self, workload: &Workload, line: LineId) -> Option<Reason> {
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

    pub(super) fn oldest_at(&self, id: WorkloadId, stages: &[Stage]) -> Option<PodId> {
        self.roster.members_at(id, stages).min_by_key(|&pod| &self.roster.member(pod).age)
    }
}

impl Census {
    fn add_waiting(&mut self, reason: Option<&Reason>, pods: u32) {
        match self.waiting.last_mut() {
            Some((last, count)) if last.as_ref() == reason => *count += pods,
            _ => self.waiting.push((reason.cloned(), pods)),
        }
    }
}
