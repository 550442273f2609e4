//! From a placement to binds.
//!
//! Placed pods have their room, and nothing has been sent for them. A plan is *prepared* when each
//! pod that was refused before has passed a dry run and each card has a holder that knows it. It is
//! *launched* when its turn in the outbox comes, if it is still sound by then. Up to that moment it
//! can be abandoned at no cost.

use super::outbox::Intent;
use super::{Alarm, Engine};
use crate::model::{Reason, Span};
use crate::place::Placed;
use crate::state::{CardId, Plan, PodId, Stage, Ticket, WorkloadId};

/// Holders that start sooner than this cost their pods no write to say that they wait.
const SLOW: Span = Span::seconds(5);
/// How many nodes that refused a bind a workload remembers.
const AVOIDED_NODES: usize = 16;

impl Engine {
    /// Gives the room that was found to the oldest waiting pods.
    pub(super) fn plan(&mut self, ticket: Ticket, placed: &[Placed]) {
        let id = ticket.workload;
        for Placed { cohort, allocation, opened } in placed {
            let &(_, pod) =
                self.roster[id].cohorts[*cohort].oldest_waiting().expect("it was offered");
            self.roster.set_stage(pod, Stage::Planned);
            self.roster.pods[pod].allocation = Some(*allocation);
            self.ledger.assign(*allocation, pod);
            opened.iter().for_each(|&(card, holder)| self.open_card(card, holder));
            let since = self.now;
            self.roster[id]
                .plan
                .get_or_insert_with(|| Plan { pods: Default::default(), since })
                .pods
                .push(pod);
        }
        if let Some(gang) = &mut self.roster[id].gang {
            gang.launching |= !ticket.elastic;
        }
        self.agenda.preparing.push(id);
    }

    pub(super) fn prepare_plans(&mut self) {
        let mut preparing = std::mem::take(&mut self.agenda.preparing);
        // An elastic gang comes once for each pod. Its first turn keeps the order of the decisions.
        let mut seen = rustc_hash::FxHashSet::default();
        preparing.retain(|&id| seen.insert(id));
        for id in preparing {
            if let Some(pod) = self.unproven(id) {
                self.outbox.add(Intent::Probe(pod));
                continue;
            }
            let cards = self.unready_cards(id);
            cards.iter().for_each(|&card| self.order_holder(card));
            if cards.is_empty() && !self.planned(id).is_empty() {
                self.outbox.add(Intent::Launch(id));
            }
        }
    }

    /// Turns a plan into binds, all of which go before any other plan's.
    pub(super) fn launch(&mut self, id: WorkloadId) {
        // Pods that joined the plan after it was prepared will bring it back here.
        if self.unproven(id).is_some() || !self.unready_cards(id).is_empty() {
            return;
        }
        if !(0..self.planned(id).len()).all(|index| self.is_sound(self.planned(id)[index])) {
            return self.abandon_plan(id);
        }
        let Some(plan) =
            self.roster.workloads.get_mut(id).and_then(|workload| workload.plan.take())
        else {
            return;
        };
        if let Some(gang) = &mut self.roster[id].gang {
            gang.started.get_or_insert(self.now);
        }
        for pod in plan.pods {
            self.roster.set_stage(pod, Stage::Binding);
            self.seat_cards(pod).for_each(|card| self.cards.note_use(card));
            self.outbox.add(Intent::Bind(pod));
        }
    }

    /// Whether a placed pod's node still suits it and is not overfilled. The node may have been
    /// cordoned since, or another scheduler's pod may have landed there.
    pub(super) fn is_sound(&mut self, pod: PodId) -> bool {
        let Some(seat) = self.roster.pods[pod].allocation else { return false };
        let shape = &self.roster.member(pod).traits.shape;
        self.ledger[seat].demand == shape.demand
            && self
                .placer
                .suitable(&self.ledger, &shape.rules)
                .contains(self.ledger[seat].node.index())
            && self.ledger.check(seat).is_ok()
    }

    /// Puts a workload's planned pods back in their line.
    pub(super) fn abandon_plan(&mut self, id: WorkloadId) {
        let Some(plan) = self.roster[id].plan.take() else { return };
        self.outbox.cancel(Intent::Launch(id));
        for pod in plan.pods {
            self.outbox.cancel(Intent::Probe(pod));
            self.roster.set_stage(pod, Stage::Waiting);
            self.hold_place_of(pod);
            self.unseat(pod);
        }
    }

    /// Frees a placed pod's room, and keeps the pod out of line for longer each time.
    pub(super) fn set_back(&mut self, pod: PodId, reason: Reason) {
        let refused = matches!(reason, Reason::BindRefused { .. });
        if let Some(seat) = self.roster.pods[pod].allocation.filter(|_| refused) {
            let (node, id) = (self.ledger[seat].node, self.roster.member(pod).workload);
            let avoid = &mut self.roster[id].avoid;
            avoid.retain(|&other| other != node);
            avoid.insert(0, node);
            avoid.truncate(AVOIDED_NODES);
        }
        self.move_to(pod, Stage::Resting);
        let setback = self.roster.member_mut(pod).setback.get_or_insert_default();
        setback.count += 1;
        setback.reason = Some(reason);
        setback.unproven |= refused;
        self.agenda.alarms.insert((self.now + Span::backoff(setback.count), Alarm::Rested(pod)));
    }

    pub(super) fn end_rest(&mut self, pod: PodId) {
        if self.roster.stage(pod) == Some(Stage::Resting) {
            self.move_to(pod, Stage::Waiting);
        }
    }

    /// Whether a plan has waited for holders long enough to say so.
    pub(super) fn is_slow(&mut self, id: WorkloadId) -> bool {
        let Some(since) = self.roster[id].plan.as_ref().map(|plan| plan.since) else {
            return false;
        };
        let shares =
            self.roster[id].cohorts.iter().any(|cohort| cohort.traits.shape.demand.share.is_some());
        shares && self.has_passed(since + SLOW, Alarm::Workload(id))
    }

    pub(super) fn unready_cards(&self, id: WorkloadId) -> Vec<CardId> {
        let cards = self.planned(id).iter().flat_map(|&pod| self.seat_cards(pod));
        cards.filter(|&card| !self.cards.is_ready(card)).collect()
    }

    pub(super) fn seat_cards(&self, pod: PodId) -> impl Iterator<Item = CardId> + use<> {
        let cards = self.roster.pods[pod].allocation.map(|seat| self.ledger[seat].cards.clone());
        cards.into_iter().flatten()
    }

    fn unproven(&self, id: WorkloadId) -> Option<PodId> {
        let is_unproven = |&pod: &PodId| {
            self.roster.member(pod).setback.as_ref().is_some_and(|each| each.unproven)
        };
        self.planned(id).iter().copied().find(is_unproven)
    }

    fn planned(&self, id: WorkloadId) -> &[PodId] {
        let plan = self.roster.workloads.get(id).and_then(|workload| workload.plan.as_ref());
        plan.map_or(&[], |plan| &plan.pods)
    }
}
