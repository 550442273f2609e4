//! Reservations, as room that is [set aside](super).
//!
//! A reservation has *slots* on nodes ([`siting`](super::siting)). The hold on a node is for those
//! slots, less what its users have there. Before its start, work passes the hold if it will have
//! ended or can be evicted by then. From its start only its users do, and what else is in the way
//! is evicted.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::commit::{Alarm, Engine};
use crate::model::{
    Amount, Eviction, Name, ReservationPhase as Phase, ReservationSpec, ReservationStatus,
    Resource, Resources, Span, Time, Users, closest,
};
use crate::state::{Allocation, AllocationId, Ledger, NodeId, PodId, Stage, Tenure};

/// The least time between two reviews that only other changes call for, and how many allocations
/// add a millisecond.
const PAUSE: Span = Span::seconds(1);
const ALLOCATIONS_A_MILLISECOND: usize = 15;

pub(crate) struct Reservation {
    pub spec: ReservationSpec,
    pub phase: Phase,
    /// By the node's name.
    pub slots: BTreeMap<Name, Slots>,
}

/// Those of one reservation on one node.
#[derive(Default)]
pub(crate) struct Slots {
    pub count: u32,
    hold: Option<AllocationId>,
    /// With what they have of the slots between them.
    users: Vec<PodId>,
    used: Resources,
}

#[derive(Default)]
pub struct Reservations {
    pub(crate) all: BTreeMap<Name, Reservation>,
    /// One has changed, or its start or end has come.
    pub(crate) is_urgent: bool,
    /// The state of affairs at the last review, and the earliest time for the next.
    reviewed: (u64, Time),
}

impl Reservation {
    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Booked | Phase::Active)
    }

    pub fn holds(&self) -> impl Iterator<Item = AllocationId> {
        self.slots.values().filter_map(|slots| slots.hold)
    }
}

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn holds(&self) -> impl Iterator<Item = AllocationId> {
        self.all.values().flat_map(Reservation::holds)
    }

    pub fn users(&self) -> FxHashSet<PodId> {
        let slots = self.in_phase(Phase::Active).flat_map(|(_, it)| it.slots.values());
        slots.flat_map(|slots| &slots.users).copied().collect()
    }

    pub(crate) fn in_phase(&self, phase: Phase) -> impl Iterator<Item = (&Name, &Reservation)> {
        self.all.iter().filter(move |(_, it)| it.phase == phase)
    }
}

impl Engine {
    /// `slots` says where the cluster shows it to be, which counts when it is first seen.
    pub fn observe_reservation(
        &mut self,
        name: &Name,
        spec: Option<ReservationSpec>,
        slots: &[(Name, u32)],
    ) {
        let known = self.reservations.all.get(name).map(|it| &it.spec);
        if known == spec.as_ref() {
            return;
        } else if known.map(|it| &it.uid) != spec.as_ref().map(|it| &it.uid) {
            let gone = self.reservations.all.remove(name);
            gone.iter().flat_map(Reservation::holds).for_each(|it| _ = self.ledger.release(it));
        }
        if let Some(spec) = spec {
            let stored = |(node, count): &(Name, u32)| {
                (node.clone(), Slots { count: *count, ..Slots::default() })
            };
            let (phase, slots) = (Phase::default(), slots.iter().map(stored).collect());
            let new = || Reservation { spec: spec.clone(), phase, slots };
            self.reservations.all.entry(name.clone()).or_insert_with(new).spec = spec.clone();
        }
        self.reservations.is_urgent = true;
    }

    pub(crate) fn review_reservations(&mut self) {
        let (is_urgent, (affairs, next)) =
            (std::mem::take(&mut self.reservations.is_urgent), self.reservations.reviewed);
        let is_due =
            self.reservations.all.values().any(Reservation::is_live) && affairs != self.affairs();
        if !(is_urgent || (is_due && self.passed_or_alarm(next, Alarm::Stir))) {
            return;
        }
        for each in self.reservations.all.values_mut().filter(|it| it.phase != Phase::Spent) {
            each.phase = each.spec.phase(self.now);
            let next = [Some(each.spec.start), each.spec.end].into_iter().flatten();
            self.agenda
                .alarms
                .extend(next.filter(|&it| it > self.now).map(|it| (it, Alarm::Reservations)));
        }
        let has_moved = self.site_reservations();
        let names = self.reservations.all.values().flat_map(|it| it.slots.keys());
        for node in names.filter_map(|name| self.ledger.find_node(name)).unique().collect_vec() {
            self.follow_slots(node);
        }
        if is_urgent || has_moved {
            self.churn.note_change();
            self.field = None;
            self.roster.touch_where(|workload| workload.count(Stage::UNPLACED) > 0);
            self.lines
                .ids()
                .collect_vec()
                .into_iter()
                .for_each(|id| self.lines.wake(&self.ledger, id));
        }
        let active = self.reservations.in_phase(Phase::Active).filter(|(_, it)| !it.spec.is_meek);
        active.map(|(name, _)| name.clone()).collect_vec().iter().for_each(|it| self.clear_for(it));
        let pause =
            Span(PAUSE.0 + (self.ledger.allocations().len() / ALLOCATIONS_A_MILLISECOND) as u64);
        self.reservations.reviewed = (self.affairs(), self.now + pause);
    }

    /// Returns whether that is a change.
    pub(crate) fn set_slots(&mut self, name: &Name, counts: BTreeMap<Name, u32>) -> bool {
        let Some(Reservation { slots, .. }) = self.reservations.all.get_mut(name) else {
            return false;
        };
        let is_same = slots.iter().map(|(node, it)| (node, &it.count)).eq(&counts);
        let gone = slots.iter().filter(|(node, _)| !counts.contains_key(*node));
        gone.filter_map(|(_, it)| it.hold).for_each(|hold| _ = self.ledger.release(hold));
        slots.retain(|node, _| counts.contains_key(node));
        counts.into_iter().for_each(|(node, count)| slots.entry(node).or_default().count = count);
        !is_same
    }

    pub(crate) fn slots_size(&self, spec: &ReservationSpec, node: NodeId, count: u32) -> Resources {
        match &spec.slot {
            Some(slot) => slot.times(count),
            None => self.ledger[node].real().map(|it| it.capacity.clone()).unwrap_or_default(),
        }
    }

    pub(crate) fn follow_slots(&mut self, node: NodeId) {
        let (node_name, mut counted) = (self.ledger[node].name.clone(), Vec::new());
        let here = self.reservations.all.iter().filter(|(_, it)| it.slots.contains_key(&node_name));
        for name in here.map(|(name, _)| name.clone()).collect_vec() {
            let each = &self.reservations.all[&name];
            let (mut phase, Slots { count, hold, .. }) = (each.phase, &each.slots[&node_name]);
            let size = self.slots_size(&each.spec, node, *count);
            let (users, left) = match phase {
                Phase::Active => self.users_on(node, &each.spec, &size, &mut counted),
                _ => (Vec::new(), size.clone()),
            };
            let is_sent =
                |&pod: &PodId| self.roster.stage(pod).is_some_and(|it| Stage::SENT.contains(&it));
            if each.spec.is_for_once && users.iter().any(is_sent) {
                phase = Phase::Spent;
            }
            let kept = if matches!(phase, Phase::Booked | Phase::Active) {
                left.clone()
            } else {
                Resources::default()
            };
            let hold = self.set_aside(node, *hold, kept);
            let each = self.reservations.all.get_mut(&name).expect("it is there");
            let slots = each.slots.get_mut(&node_name).expect("it is there");
            slots.hold = hold;
            if std::mem::replace(&mut each.phase, phase) != Phase::Spent {
                (slots.users, slots.used) = (users, size);
                slots.used -= &left;
            }
        }
    }

    /// The pods that use a reservation's room on a node, and what they leave of it. Those that were
    /// there before its start do so only where it has no other room. `counted` has those that use
    /// an earlier one.
    fn users_on(
        &self,
        node: NodeId,
        spec: &ReservationSpec,
        size: &Resources,
        counted: &mut Vec<AllocationId>,
    ) -> (Vec<PodId>, Resources) {
        let is_early = |seat: &Allocation| {
            let since = seat.pod.and_then(|pod| self.roster.pods[pod].member.as_ref()?.since);
            since.is_some_and(|since| since < spec.start)
        };
        let seats = self.ledger.ids_on(node).map(|id| (id, &self.ledger[id]));
        let seats = seats.filter(|(id, seat)| !counted.contains(id) && self.is_user(spec, seat));
        let (mut users, mut left, mut cards) = (Vec::new(), size.clone(), FxHashSet::default());
        for (id, seat) in seats.sorted_by_key(|(_, seat)| is_early(seat)).collect_vec() {
            if is_early(seat) && spec.slot.is_some() && has_free(&self.ledger, node, &left) {
                break;
            }
            let mut taken = seat.demand.requests.clone();
            let opened = seat.cards.iter().filter(|&&card| cards.insert(card)).count();
            taken.update(&Resource::Gpu, |whole| whole + Amount::units(opened as u64));
            let after: Resources = left
                .iter()
                .map(|(it, amount)| (it.clone(), amount.saturating_sub(taken.get(&it))))
                .collect();
            if std::mem::replace(&mut left, after) != left || opened < seat.cards.len() {
                counted.push(id);
                users.extend(seat.pod);
            }
        }
        (users, left)
    }

    /// What all the active reservations of slots still keep on a node.
    fn still_due(&self, node: &Name) -> Resources {
        let (mut due, active) = (Resources::default(), self.reservations.in_phase(Phase::Active));
        let holds = active
            .filter(|(_, it)| it.spec.slot.is_some())
            .filter_map(|(_, it)| it.slots.get(node)?.hold);
        holds.for_each(|hold| due += &self.ledger[hold].demand.requests);
        due
    }

    /// The nodes of an active reservation on which other pods of Muster's are in its way.
    fn occupied(&self, each: &Reservation) -> Vec<NodeId> {
        let is_occupied = |&node: &NodeId| {
            let is_other = |it: &Allocation| {
                it.tenure == Tenure::Staying
                    && it.account.is_some()
                    && !self.is_user(&each.spec, it)
            };
            self.ledger.on(node).any(is_other)
                && (each.spec.slot.is_none()
                    || !has_free(&self.ledger, node, &self.still_due(&self.ledger[node].name)))
        };
        each.slots
            .keys()
            .filter_map(|name| self.ledger.find_node(name))
            .filter(is_occupied)
            .collect()
    }

    fn clear_for(&mut self, name: &Name) {
        let nodes = self.occupied(&self.reservations.all[name]);
        if nodes.is_empty() {
            return;
        }
        let (mut field, mut staying) = (self.take_field(), FxHashSet::default());
        let spec = &self.reservations.all[name].spec;
        if spec.users != Users::Nobody {
            staying = self.reservations.users();
        }
        let mut promised = Vec::new();
        for id in nodes.iter().flat_map(|&node| self.ledger.ids_on(node)) {
            match &self.ledger[id] {
                seat if self.is_user(spec, seat) => staying.extend(seat.pod),
                seat => promised.extend((seat.tenure == Tenure::Held).then_some(id)),
            }
        }
        let dues = nodes
            .iter()
            .map(|&node| spec.slot.as_ref().map(|_| self.still_due(&self.ledger[node].name)));
        let (dues, mut victims) = (dues.collect_vec(), Vec::new());
        let mut txn = self.ledger.begin();
        promised.into_iter().for_each(|hold| txn.lift(hold));
        for (node, due) in nodes.into_iter().zip(dues) {
            let is_clear = due.map(|due| move |ledger: &Ledger| has_free(ledger, node, &due));
            let is_clear = is_clear.as_ref().map(|it| it as &dyn Fn(&Ledger) -> bool);
            victims.extend(field.clear(&mut txn, node, |pod| !staying.contains(&pod), is_clear));
        }
        drop(txn);
        self.keep_field(field);
        if !victims.is_empty() {
            self.evict(victims, Arc::new(Eviction::Reserved { reservation: name.clone() }));
        }
    }

    pub fn reservation_status(&self, name: &str) -> Option<ReservationStatus> {
        let each = self.reservations.all.get(name).filter(|_| !self.reservations.is_urgent)?;
        let mut status = ReservationStatus { phase: each.phase, ..ReservationStatus::default() };
        for (name, slots) in &each.slots {
            let Some(node) = self.ledger.find_node(name) else { continue };
            status.nodes.push((name.clone(), slots.count));
            status.reserved += &self.slots_size(&each.spec, node, slots.count);
            status.used += &slots.used;
            status.users.extend(
                slots.users.iter().filter_map(|&pod| Some(self.roster.pods.get(pod)?.name.clone())),
            );
        }
        if each.phase == Phase::Active {
            status.occupied =
                self.occupied(each).into_iter().map(|id| self.ledger[id].name.clone()).collect();
        }
        let queues = &self.ledger.queues;
        if let Users::Queue(queue) = &each.spec.users
            && queues.find(queue).is_none()
        {
            status.missing_queue = Some(closest(queue, queues.ids().map(|id| &queues[id].name)));
        }
        Some(status)
    }
}

/// Whether a node has so much free, once what is leaving has gone.
pub(crate) fn has_free(ledger: &Ledger, node: NodeId, amounts: &Resources) -> bool {
    let room = ledger[node].room_meanwhile(Tenure::Held);
    room.is_some_and(|room| amounts.iter().all(|(each, amount)| room.free(&each) >= amount))
}
