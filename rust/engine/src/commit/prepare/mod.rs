//! From a placement to binds.
//!
//! A plan's pods have their room, and nothing has been sent for them. It is *prepared* when each
//! pod that was refused before has passed a dry run, each card has a holder that knows it, and each
//! claim is bound or reserved. It is *launched* when its turn in the outbox comes, if it is still
//! sound by then. Up to that moment it can be abandoned at no cost.
//!
//! A workload has at most one *core* plan, for its minimum. Each placement beyond that is a plan of
//! its own, which waits for the core and falls with it, but never holds it up.
//!
//! Shared [`cards`] get their [`holders`], claims get their [`volumes`], and [`device_claims`] get
//! their devices ([`allotting`]).

pub mod allotting;
pub mod cards;
pub mod device_claims;
pub mod holders;
pub mod volumes;

use itertools::Itertools;

use self::device_claims::claims_of;
use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, ClockEvent, Engine};
use crate::model::{Limits, Reason, Span};
use crate::place::Placed;
use crate::state::{CardId, Plan, PlanId, PodId, Stage, Ticket, Turn, WorkloadId};

/// How many nodes that gave it trouble a workload remembers.
const AVOIDED_NODES: usize = 16;

impl Engine {
    /// Gives the room that was found to the first waiting pods.
    pub(crate) fn plan(&mut self, ticket: Ticket, placed: &[Placed]) {
        let (workload, turn) = (ticket.workload, ticket.turn());
        let core = self.roster[workload].core_plan.filter(|_| turn != Turn::Grow);
        let id = core.unwrap_or_else(|| {
            self.roster.plans.insert(Plan {
                workload,
                turn,
                pods: Default::default(),
                provisioning: None,
                is_reserving: false,
            })
        });
        if turn != Turn::Grow {
            self.roster[workload].core_plan = Some(id);
            self.roster[workload].gang.iter_mut().for_each(|gang| gang.launching = true);
        }
        for Placed { cohort, allocation, opened } in placed {
            let &(_, pod) =
                self.roster[workload].cohorts[*cohort].oldest_waiting().expect("it was offered");
            self.roster.set_stage(pod, Stage::Planned);
            self.roster.member_mut(pod).plan = Some(id);
            self.roster.plans[id].pods.push(pod);
            self.roster.pods[pod].allocation = Some(*allocation);
            self.ledger.assign(*allocation, pod);
            if !self.ledger[*allocation].grants.is_empty() {
                self.ledger.name_grants(
                    *allocation,
                    claims_of(&self.roster.pods[pod]).map(|(_, name)| name),
                );
                self.device_claims.touch_those_of(&self.roster.pods[pod]);
                let claims = claims_of(&self.roster.pods[pod])
                    .filter_map(|(_, name)| self.device_claims.find(&name));
                claims.collect::<Vec<_>>().into_iter().for_each(|claim| self.tell_sharers(claim));
            }
            opened.iter().for_each(|&(card, holder)| self.open_card(card, holder));
        }
        self.agenda.preparing.push(id);
    }

    pub(crate) fn prepare_plans(&mut self) {
        for id in std::mem::take(&mut self.agenda.preparing).into_iter().dedup() {
            if let Some(pod) = self.unproven(id) {
                self.outbox.add(Intent::Probe(pod));
            } else if self.is_prepared(id) {
                self.outbox.add(Intent::Launch(id));
            } else if let cards @ [_, ..] = &self.unready_cards(id)[..] {
                cards.iter().for_each(|&card| self.order_holder(card));
            } else if self.planned(id).iter().any(|&pod| self.awaited_claim(pod).is_some()) {
                self.provide(id);
            } else if self.roster.plans.contains_key(id) {
                self.reserve(id);
            }
        }
    }

    pub(crate) fn is_prepared(&self, id: PlanId) -> bool {
        self.roster.plans.contains_key(id)
            && self.unproven(id).is_none()
            && self.unready_cards(id).is_empty()
            && self
                .planned(id)
                .iter()
                .all(|&pod| self.awaited_claim(pod).is_none() && self.is_reserved(pod))
    }

    /// Turns a plan into binds, all of which go before any other plan's. One that has to wait after
    /// all is brought back by what it waits for.
    pub(crate) fn launch(&mut self, id: PlanId) {
        let Some(&Plan { workload, .. }) = self.roster.plans.get(id) else { return };
        if !self.is_prepared(id) || self.roster[workload].core_plan.is_some_and(|core| core != id) {
            return;
        }
        if !(0..self.planned(id).len()).all(|index| self.is_sound(self.planned(id)[index])) {
            return self.abandon(id);
        }
        let (now, standing) = (self.now, &self.roster[workload].standing);
        let is_timed = standing.limits != Limits::default();
        if let Some(cut) = standing.cut.clone().filter(|_| self.roster[workload].run.is_none()) {
            self.tell_time(workload, ClockEvent::Cut(*cut));
        }
        if is_timed {
            self.roster.touch(workload);
        }
        for pod in self.roster.plans.remove(id).into_iter().flat_map(|plan| plan.pods) {
            self.roster.set_stage(pod, Stage::Binding);
            let account = self.roster.account(pod);
            let member = self.roster.member_mut(pod);
            member.since = Some(now);
            member.bound_protected = account.as_ref().is_some_and(|account| account.protected);
            (member.plan, member.charged_to) = (None, account.map(|account| account.queue));
            let queue = member.charged_to.clone();
            self.roster[workload].join_run(now, now, queue);
            self.roster[workload]
                .gang
                .iter_mut()
                .for_each(|gang| _ = gang.started.get_or_insert(now));
            self.seat_cards(pod).for_each(|card| self.cards.note_use(card));
            self.outbox.add(Intent::Bind(pod));
        }
        if self.roster[workload].core_plan.take().is_some() {
            self.agenda.preparing.extend(self.plans_of(workload));
        }
    }

    /// Whether a placed pod's node still suits it and is not overfilled. The node may have been
    /// cordoned since, or another scheduler's pod may have landed there.
    pub(crate) fn is_sound(&mut self, pod: PodId) -> bool {
        let Some(seat) = self.roster.pods[pod].allocation else { return false };
        let shape = &self.roster.member(pod).traits.shape;
        let unbound = self.ledger[seat].company.as_ref().map_or(0, |company| company.unbound.len());
        self.ledger[seat].demand == shape.demand
            && self.ledger[seat].provisions.len() == unbound
            && self
                .placer
                .suitable(&self.ledger, &shape.rules)
                .contains(self.ledger[seat].node.index())
            && self.ledger.check(seat).is_ok()
    }

    /// Abandons the plan that a pod is in, if any.
    pub(crate) fn abandon_plan_of(&mut self, pod: PodId) {
        if let Some(id) = self.roster.member(pod).plan {
            self.abandon(id);
        }
    }

    /// Puts a plan's pods back in their line.
    pub(crate) fn abandon(&mut self, id: PlanId) {
        let Some(plan) = self.roster.plans.remove(id) else { return };
        self.outbox.cancel(Intent::Launch(id));
        for pod in plan.pods {
            self.outbox.cancel(Intent::Probe(pod));
            self.outbox.cancel(Intent::Provide(pod));
            self.roster.member_mut(pod).plan = None;
            self.roster.set_stage(pod, Stage::Waiting);
            self.hold_place_of(pod);
            self.unseat(pod);
        }
        if self.roster[plan.workload].core_plan.take_if(|core| *core == id).is_some() {
            self.plans_of(plan.workload).into_iter().for_each(|id| self.abandon(id));
        }
    }

    pub(crate) fn plans_of(&self, id: WorkloadId) -> Vec<PlanId> {
        self.roster
            .members_at(id, &[Stage::Planned])
            .filter_map(|pod| self.roster.member(pod).plan)
            .unique()
            .collect()
    }

    /// Frees a placed pod's room, and keeps the pod out of line for longer each time.
    pub(crate) fn set_back(&mut self, pod: PodId, reason: Reason) {
        let refused = matches!(reason, Reason::BindRefused { .. });
        if let Some(seat) = self.roster.pods[pod]
            .allocation
            .filter(|_| refused || matches!(reason, Reason::Volume { .. } | Reason::Devices { .. }))
        {
            let (node, id) = (self.ledger[seat].node, self.roster.member(pod).workload);
            let avoid = &mut self.roster[id].avoid;
            avoid.retain(|&other| other != node);
            avoid.insert(0, node);
            avoid.truncate(AVOIDED_NODES);
        }
        self.move_to(pod, Stage::Resting);
        let workload = self.roster.member(pod).workload;
        self.roster[workload].note_setback();
        let setback = self.roster.member_mut(pod).setback.get_or_insert_default();
        setback.count += 1;
        setback.reason = Some(reason);
        setback.unproven |= refused;
        self.agenda.alarms.insert((self.now + Span::backoff(setback.count), Alarm::Rested(pod)));
    }

    pub(crate) fn resting_pods(&self) -> impl Iterator<Item = PodId> {
        self.agenda.alarms.iter().filter_map(|&(_, alarm)| match alarm {
            Alarm::Rested(pod) if self.roster.stage(pod) == Some(Stage::Resting) => Some(pod),
            _ => None,
        })
    }

    pub(crate) fn end_rest(&mut self, pod: PodId) {
        if self.roster.stage(pod) == Some(Stage::Resting) {
            self.move_to(pod, Stage::Waiting);
        }
    }

    pub(crate) fn unready_cards(&self, id: PlanId) -> Vec<CardId> {
        let cards = self.planned(id).iter().flat_map(|&pod| self.seat_cards(pod));
        cards.filter(|&card| !self.cards.is_ready(card)).collect()
    }

    fn seat_cards(&self, pod: PodId) -> impl Iterator<Item = CardId> + use<> {
        let cards = self.roster.pods[pod].allocation.map(|seat| self.ledger[seat].cards.clone());
        cards.into_iter().flatten()
    }

    fn unproven(&self, id: PlanId) -> Option<PodId> {
        let is_unproven = |&pod: &PodId| {
            self.roster.member(pod).setback.as_ref().is_some_and(|each| each.unproven)
        };
        self.planned(id).iter().copied().find(is_unproven)
    }

    pub(crate) fn planned(&self, id: PlanId) -> &[PodId] {
        self.roster.plans.get(id).map_or(&[], |plan| &plan.pods)
    }
}
