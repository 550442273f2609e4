//! Choosing among flavors, and between whole cards and parts of them.
//!
//! A placement waits in one line for each grade that it may use, and is made in the first that has
//! room. Each line has its own cost, and so its own turn and its own rights. Running work is
//! disturbed only if no grade has room.

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use crate::commit::Engine;
use crate::model::{
    Amount, Blocker, Flavor, Grade, Name, NodeSpec, Obstacle, Rate, Reason, Resource, Want,
};
use crate::state::{Account, LineId, QueueId, Stage, Ticket, Workload, WorkloadId};

/// A want as it is on one grade.
pub struct Variant {
    pub want: Want,
    pub grade: Option<Grade>,
    pub reluctance: u16,
}

impl Engine {
    /// Sets what follows for a node from the settings.
    pub(crate) fn classify(&self, spec: &mut NodeSpec) {
        if spec.is_notional() {
            return;
        }
        let flavors = &self.settings.flavors;
        spec.flavor = Flavor::of(&spec.labels, flavors);
        let own = flavors.iter().find(|flavor| Some(&flavor.name) == spec.flavor.as_ref());
        spec.tolerations = own.map(|flavor| flavor.tolerations.clone()).unwrap_or_default();
        let is_sliced = spec.rates.gpu != Rate::WHOLE;
        spec.takes_shares =
            !is_sliced && (spec.card_memory.is_some() || !self.settings.shares_need_size);
    }

    /// Waiting work has other lines to stand in if the cluster has other grades.
    pub(crate) fn follow_grades(&mut self) {
        let totals = self.ledger.totals();
        let grades = Some(&totals.grades).filter(|_| totals.is_graded());
        if self.agenda.grades.as_ref() != grades {
            self.agenda.grades = grades.cloned();
            self.roster.touch_where(|workload| workload.count(Stage::UNPLACED) > 0);
        }
    }

    /// The preferred first, or why there are none.
    pub(crate) fn variants(
        &mut self,
        id: WorkloadId,
        (queue, account): (QueueId, &Account),
        want: Want,
    ) -> Result<SmallVec<[Variant; 1]>, Reason> {
        let is_ungraded = self.agenda.grades.is_none();
        if is_ungraded && !self.is_confined(queue) {
            return Ok(smallvec![Variant { want, grade: None, reluctance: 0 }]);
        }
        let workload = &self.roster[id];
        // A launcher without GPUs does not have to be on its workers' flavor.
        let is_accelerated =
            workload.cohorts.iter().any(|cohort| cohort.traits.shape.wants_accelerators());
        if is_accelerated && want.offers().iter().all(|offer| !offer.shape.wants_accelerators()) {
            return Ok(smallvec![Variant { want, grade: None, reluctance: 0 }]);
        }
        // That no node is of its queue's flavors does not open the others to it.
        if is_ungraded {
            let is_open = workload.count(Stage::PLACED) > 0
                || self.may_use(queue, &want, None, is_accelerated);
            return match is_open {
                true => Ok(smallvec![Variant { want, grade: None, reluctance: 0 }]),
                false => Err(Reason::NoFlavor { queue: account.queue.clone() }),
            };
        }
        let gpus = want
            .offers()
            .iter()
            .map(|offer| offer.shape.demand.requests.get(&Resource::Gpu))
            .max()
            .unwrap_or_default();
        let home = self.home_grade(workload, is_accelerated);
        let order = self.ledger.queues.flavor_order(queue);
        let grades = self
            .ledger
            .totals()
            .grades
            .iter()
            .map(|(grade, &has_accelerators)| (grade.clone(), has_accelerators));
        let is_open = |grade: &Grade| match &home {
            Some(home) => home.covers(grade.flavor.as_ref(), grade.rate.unwrap_or_default()),
            None => self.may_use(queue, &want, grade.flavor.as_ref(), is_accelerated),
        };
        let grades = grades
            .filter(|(grade, _)| is_open(grade))
            .chain(home.clone().filter(|home| home.rate.is_some()).map(|home| (home, false)));
        let grades = grades.map(|(grade, has)| {
            (Grade { rate: grade.rate.filter(|_| !gpus.is_zero()), ..grade }, has)
        });
        let reluctance = |grade: &Grade, has_accelerators: bool| {
            let place = order
                .iter()
                .position(|flavor| Some(flavor) == grade.flavor.as_ref())
                .unwrap_or(order.len());
            // Several replicas may all be of one card.
            let is_short_measure = gpus > Amount::ONE && grade.rate != Some(Rate::WHOLE);
            u16::from(has_accelerators != is_accelerated) << 15
                | (place.min(1 << 13) as u16) << 1
                | u16::from(is_short_measure)
        };
        let ranked = grades
            .into_grouping_map()
            .max()
            .into_iter()
            .map(|(grade, has)| (reluctance(&grade, has), grade))
            .sorted();
        let mut variants: SmallVec<[Variant; 1]> = ranked
            .map(|(reluctance, grade)| Variant {
                want: self.placer.graded(&want, &grade, is_accelerated),
                grade: Some(grade),
                reluctance,
            })
            .collect();
        if let (true, Some(home)) = (variants.is_empty(), home) {
            variants.push(Variant {
                want: self.placer.graded(&want, &home, is_accelerated),
                grade: Some(home),
                reluctance: 0,
            });
        } else if variants.is_empty() {
            return Err(Reason::NoFlavor { queue: account.queue.clone() });
        } else if account.protected && self.roster[id].count(Stage::PLACED) == 0 {
            let guarantee = &self.ledger.queues[queue].spec.guarantee;
            variants.retain(|variant| {
                let mut cost = self.ledger.least_cost(&variant.want);
                for offer in variant.want.offers() {
                    cost += &self.ledger.paid_for(&offer.shape, variant.grade.as_ref());
                }
                cost.iter().any(|(resource, _)| guarantee.contains_key(&resource))
            });
        }
        if variants.is_empty() {
            return Err(Reason::NotGuaranteed { queue: account.queue.clone() });
        }
        Ok(variants)
    }

    fn is_confined(&self, queue: QueueId) -> bool {
        let queues = &self.ledger.queues;
        queues.lineage(queue).any(|id| queues[id].spec.forbids_other_flavors)
    }

    /// Whether its queues and the flavor's taints let on a flavor those of a want's pods that are
    /// to be on one.
    fn may_use(
        &self,
        queue: QueueId,
        want: &Want,
        name: Option<&Name>,
        is_accelerated: bool,
    ) -> bool {
        let (queues, rest) = (&self.ledger.queues, Flavor::default());
        let flavor =
            self.settings.flavors.iter().find(|it| Some(&it.name) == name).unwrap_or(&rest);
        let is_confined = self.is_confined(queue);
        let offers = want.offers();
        let shapes = offers.iter().map(|offer| &offer.shape);
        shapes.filter(|shape| shape.wants_accelerators() == is_accelerated).all(|shape| {
            let tolerations = &shape.rules.tolerations;
            let is_allowed = || {
                let mut asked = self.ledger.asking_cost(shape, None, 1);
                asked += &self.ledger.paid_for(shape, None);
                queues.lineage(queue).all(|id| queues[id].allows(flavor, &asked, tolerations))
            };
            flavor.is_tolerated(tolerations) && (!is_confined || is_allowed())
        })
    }

    /// The grade that most of its placed members are on.
    fn home_grade(&self, workload: &Workload, is_accelerated: bool) -> Option<Grade> {
        let placed = workload.members.iter().take_while(|_| workload.count(Stage::PLACED) > 0);
        let grades = placed.filter_map(|&pod| {
            let member = self.roster.member(pod);
            let shape = &member.traits.shape;
            let counts = Stage::PLACED.contains(&member.stage)
                && shape.wants_accelerators() == is_accelerated;
            let grade = self.ledger
                [self.ledger[self.roster.pods[pod].allocation.filter(|_| counts)?].node]
                .tariff()
                .grade();
            Some(Grade { rate: grade.rate.filter(|_| shape.demand.wants_whole_gpus()), ..grade })
        });
        grades
            .counts()
            .into_iter()
            .map(|(grade, members)| (members, grade))
            .max()
            .map(|(_, grade)| grade)
    }

    /// The other lines in which a ticket's placement waits.
    fn other_choices(&self, id: LineId, ticket: Ticket) -> SmallVec<[(LineId, Ticket); 2]> {
        let (ask, workload) = (&self.lines[id].ask, &self.roster[ticket.workload]);
        if ask.grade.is_none() {
            return SmallVec::new();
        }
        let lines = workload
            .cohorts
            .get(ask.want.offers()[0].cohort)
            .map_or(&[][..], |cohort| cohort.lines());
        workload
            .tickets
            .iter()
            .copied()
            .filter(|(line, _)| *line != id && lines.contains(line))
            .collect()
    }

    /// Of those, the one in which it has a claim; or else this one.
    pub(crate) fn claiming_line(&self, id: LineId, ticket: Ticket) -> LineId {
        let claimed = self.roster[ticket.workload].claim.as_ref().and_then(|claim| claim.line);
        claimed
            .filter(|&line| self.other_choices(id, ticket).iter().any(|&(other, _)| other == line))
            .unwrap_or(id)
    }

    /// Among grades that its queue likes as much, one on which it is guaranteed, and then the one
    /// with the best node.
    pub(crate) fn best_of_equals(&mut self, id: LineId, ticket: Ticket) -> (LineId, Ticket) {
        let mut equals = self.other_choices(id, ticket);
        equals.retain(|&mut (line, other)| {
            other.reluctance == ticket.reluctance && self.lines[line].head() == Some(other)
        });
        if equals.is_empty() {
            return (id, ticket);
        }
        let Self { ledger, lines, placer, .. } = self;
        let merit = |&(id, ticket): &(LineId, Ticket)| {
            let (line, offers) = (&lines[id], lines[id].ask.want.offers());
            let queue = &ledger.queues[line.queue];
            let graded = offers.iter().find(|offer| offer.shape.rules.grade.is_some());
            let standing = graded.and_then(|offer| placer.best_standing(ledger, &offer.shape));
            (
                standing.is_none(),
                queue.guarantees(&line.cost, &queue.later().all) != Some(true),
                standing,
                ticket,
            )
        };
        equals.into_iter().chain([(id, ticket)]).min_by_key(merit).unwrap_or((id, ticket))
    }

    /// Whether a line that has found no room should leave running work alone for now: another grade
    /// has room, or one that is preferred has yet to look among its own.
    pub(crate) fn defers_to_another_grade(&mut self, id: LineId, ticket: Ticket) -> bool {
        let others = self.other_choices(id, ticket);
        if others.iter().any(|&(line, ticket)| {
            self.lines[line].head().is_some() && self.nodes_if_placed(line, ticket, &[]).is_some()
        }) {
            return true;
        }
        let has_deferred = |&&(line, other): &&(LineId, Ticket)| {
            let line = &self.lines[line];
            other.reluctance < ticket.reluctance
                && line.head().is_none()
                && line.verdict.as_ref().is_some_and(|verdict| verdict.searched == Some(0))
        };
        let preferred =
            others.iter().find(has_deferred).filter(|_| self.effort.allows_search(self.now));
        preferred.inspect(|&&(line, _)| self.lines.wake(&self.ledger, line)).is_some()
    }

    /// Of a placement's lines, the one whose verdict tells its owner most.
    pub(crate) fn telling_line(&self, workload: &Workload, lines: &[LineId]) -> Option<LineId> {
        let distance = |&&id: &&LineId| {
            let Some((line, verdict)) =
                self.lines.get(id).and_then(|line| Some((line, line.verdict.as_ref()?)))
            else {
                return (workload.claim_in(id).is_none(), 0);
            };
            let distance = match (&line.prospect.impossibility, &verdict.blocker) {
                (None, Blocker::Quota(_)) if !line.prospect.is_hopeless => 2,
                (None, _) if !line.prospect.is_hopeless => 1,
                (None, _) => 3,
                (Some(Reason::NoNodeSuits { obstacle: Obstacle::Grade(_), .. }), _) => 7,
                (Some(Reason::NoNodeSuits { .. }), _) => 6,
                (Some(Reason::NoNodeLargeEnough { .. }), _) => 5,
                (Some(_), _) => 4,
            };
            (workload.claim_in(id).is_none(), distance)
        };
        lines.iter().min_by_key(distance).copied()
    }

    /// Says on which grade a reason holds, if it is about nodes and there are several.
    pub(crate) fn on_grade(&self, reason: Reason, id: LineId, lines: &[LineId]) -> Reason {
        let inner = if let Reason::Gathering { reason, .. } = &reason { reason } else { &reason };
        let is_about_nodes = matches!(
            inner,
            Reason::NoRoom { .. }
                | Reason::GangTooLarge { .. }
                | Reason::NeverFits { .. }
                | Reason::TooIntricate { .. }
                | Reason::NoNodeLargeEnough { .. }
        );
        match self.lines[id]
            .ask
            .grade
            .clone()
            .filter(|_| is_about_nodes && self.ledger.totals().grades.len() > 1)
        {
            Some(grade) if grade != Grade::default() => {
                Reason::OnGrade { grade, is_only: lines.len() == 1, reason: Box::new(reason) }
            }
            _ => reason,
        }
    }

    pub(crate) fn flavor_names(&self) -> Vec<Name> {
        self.settings.flavors.iter().map(|flavor| flavor.name.clone()).collect()
    }
}
