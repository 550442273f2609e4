//! A job as the engine has it: one gang, first of stand-ins that wait, and then of *seats*.
//!
//! A seat is the room for one pod, and is charged exactly once. A stand-in keeps it until a *guest*, a real pod of
//! the job, takes it. A guest that another scheduler has bound joins the gang in the stand-in's place, and when it
//! ends, the stand-in returns if the job will make another. A guest of Muster's own inherits the room for its own
//! gang, which from then on looks after itself.

use std::sync::Arc;

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{
    Affiliation, GroupSpec, MemberFacts, Name, PodFacts, PodRef, Role, Time, WorkloadName,
};
use rustc_hash::FxHashMap;

use super::application::Application;
use super::booking::{Allowance, Grant};
use super::desk::{Guest, Guests};
use super::party::{Ask, Cast, Party};
use crate::grouping::State;
use crate::owners::Progress;
use crate::read::{StandIn, stand_in_uid};
use crate::stand_ins::gang_for;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Taker {
    StandIn,
    /// The engine has nothing there, and is about to have a stand-in or be done with it.
    Vacant,
    /// It has been given back, and only a guest takes it again.
    Nobody,
    /// A guest that is on its way out, and yields to its replacement.
    Leaving,
    Guest,
}

struct Seat {
    role: usize,
    /// A node, and the cards of a share.
    spot: Name,
    taker: Taker,
}

pub struct Room {
    pub gang: WorkloadName,
    job: PodRef,
    created: Time,
    /// As the engine was last told.
    party: Arc<Party>,
    state: Occupancy,
}

enum Occupancy {
    Waiting(Vec<Ask>),
    Seated(Box<Seats>),
}

struct Seats {
    grant: Grant,
    /// In the order of their stand-ins' numbers.
    seats: Vec<Seat>,
    /// The seat of each guest. Muster's own have only used theirs up.
    taken: FxHashMap<Name, Option<usize>>,
    minimum: u32,
}

/// How much longer a role's stand-ins are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    Open,
    /// Its pods will not say whose they are, so Muster's own could never take their seats.
    Unlinked,
    /// It is being evicted, and none returns.
    Ousted,
}

impl Room {
    pub fn new(application: &Application, party: &Arc<Party>) -> Self {
        Self {
            gang: gang_for(&application.object, "admission"),
            job: application.object.object.clone(),
            created: application.created,
            party: Arc::clone(party),
            state: Occupancy::Waiting(Vec::new()),
        }
    }

    /// What it waits with, if it does.
    pub fn asks(&self) -> Option<(&Arc<Party>, &[Ask])> {
        if let Occupancy::Waiting(asks) = &self.state { Some((&self.party, asks)) } else { None }
    }

    pub fn waiting_pods(&self) -> usize {
        self.asks().map_or(0, |(_, asks)| asks.iter().map(|ask| ask.pods as usize).sum())
    }

    /// Whether it can go on to serve for this grant, or to wait if there is none.
    pub fn suits(&self, grant: Option<&Grant>) -> bool {
        let Occupancy::Seated(seating) = &self.state else { return true };
        // A stored grant may list fewer spots.
        let is_same = |(one, other): (&Allowance, &Allowance)| {
            one.pods == other.pods
                && one.spots.iter().zip(&other.spots).all(|(one, other)| one == other)
        };
        let own = &seating.grant;
        grant.is_some_and(|grant| {
            own.id == grant.id && own.roles.iter().zip(&grant.roles).all(is_same)
        })
    }

    pub fn wait(&mut self, party: &Arc<Party>, asks: Vec<Ask>, engine: &mut Engine) {
        if self.asks().is_some_and(|(known, own)| Arc::ptr_eq(known, party) && *own == asks) {
            return;
        }
        engine.observe_group(&self.gang, Some(party.gang(&asks)));
        let pods = party
            .casts
            .iter()
            .zip(&asks)
            .flat_map(|(cast, ask)| (0..ask.pods).map(move |it| (cast, it)));
        for (number, (cast, index)) in pods.enumerate() {
            let (leaf, rank) = party.leaf(cast, index);
            engine.observe_pod(
                cast.model
                    .copy((&self.job, number), self.created, &self.gang.name, leaf.as_ref(), rank)
                    .0,
            );
        }
        let before = self.waiting_pods();
        (self.party, self.state) = (Arc::clone(party), Occupancy::Waiting(asks));
        self.dismiss(self.waiting_pods()..before, engine);
    }

    /// For stand-ins of which too few were placed. They wait again when they are next told to.
    pub fn start_over(&mut self, engine: &mut Engine) {
        self.dismiss(0..self.waiting_pods(), engine);
        self.state = Occupancy::Waiting(Vec::new());
    }

    /// For stand-ins that have just been placed. Muster's own pods reach the engine before they reach their seats.
    pub fn expect_heirs(&self, grant: &Grant, engine: &mut Engine) {
        let casts = self.party.casts.iter().zip(&grant.roles);
        let seats = casts.flat_map(|(cast, role)| std::iter::repeat_n(cast, role.pods as usize));
        for (number, _) in seats.enumerate().filter(|(_, cast)| cast.is_native) {
            engine.expect_successor(&stand_in_uid(&self.job.uid, number));
        }
    }

    /// Takes all but the guests out of the engine. They must then be [lodged](lodge).
    pub fn close(self, guests: &mut Guests, engine: &mut Engine) {
        let seats = if let Occupancy::Seated(it) = &self.state {
            it.seats.len()
        } else {
            self.waiting_pods()
        };
        self.dismiss(0..seats, engine);
        engine.observe_group(&self.gang, None);
        guests.values_mut().for_each(|guest| guest.is_stale = true);
    }

    fn dismiss(&self, numbers: impl Iterator<Item = usize>, engine: &mut Engine) {
        numbers.for_each(|number| engine.forget_pod(&stand_in_uid(&self.job.uid, number), true));
    }

    /// Brings the seats up to date. Guests that get none must then be [lodged](lodge).
    pub fn seat(
        &mut self,
        (party, grant): (&Arc<Party>, &Grant),
        guests: &mut Guests,
        (progress, keeping): (&Progress, Keeping),
        engine: &mut Engine,
    ) {
        let mut is_fresh =
            !Arc::ptr_eq(&std::mem::replace(&mut self.party, Arc::clone(party)), party);
        let waiting = self.waiting_pods();
        let is_restored = self.asks().is_some() && waiting == 0;
        let mut seating = match std::mem::replace(&mut self.state, Occupancy::Waiting(Vec::new())) {
            Occupancy::Seated(seating) => seating,
            Occupancy::Waiting(_) => {
                let seating = Seats::new(grant, waiting);
                self.dismiss(seating.seats.len()..waiting, engine);
                is_fresh = true;
                Box::new(seating)
            }
        };
        if std::mem::replace(&mut seating.grant.since, grant.since) != grant.since {
            grant.since.inspect(|&since| engine.restart_clock(&self.gang, since));
        }
        guests.values_mut().for_each(|guest| guest.is_stale |= is_fresh);

        seating.taken.retain(|uid, seat| {
            let stays = guests.get(uid).is_some_and(|guest| seat.is_none() || guest.takes_room());
            seat.filter(|_| !stays).inspect(|&seat| seating.seats[seat].taker = Taker::Vacant);
            stays
        });
        let stale = guests.iter_mut().filter(|(_, it)| it.is_stale && it.link.grant == grant.id);
        // Those that have a node choose first, since theirs is the room that is no longer free.
        for (uid, guest) in stale.sorted_by_key(|(_, it)| it.node.is_none()) {
            match guest.facts {
                None => self.bequeath(&mut seating, uid, guest, keeping, engine),
                Some(_) if guest.takes_room() => self.usher(&mut seating, uid, guest, engine),
                Some(_) => {}
            }
        }
        for role in 0..grant.roles.len() {
            let cast = party.find(&grant.roles[role].name);
            // The booking does not say which seats Muster's own pods have used up, and others may have that room by now.
            let has_begun = || {
                progress.has_start_time || count(guests, grant, role, |it| it.node.is_some()) > 0
            };
            let left = cast.map_or(0, |cast| match keeping {
                _ if cast.is_native && is_restored && has_begun() => 0,
                Keeping::Unlinked if cast.is_native => 0,
                _ => cast.left(progress, succeeded(guests, role)),
            });
            self.fill(&mut seating, (role, cast), (left, keeping, is_fresh), engine);
        }

        // It is evicted whole, and is never short of members.
        let members =
            seating.seats.iter().filter(|it| matches!(it.taker, Taker::StandIn | Taker::Guest));
        let minimum = if keeping == Keeping::Ousted { 1 } else { members.count().max(1) as u32 };
        if std::mem::replace(&mut seating.minimum, minimum) != minimum {
            let gang =
                GroupSpec { min_member: Some(minimum), is_entry: true, ..GroupSpec::default() };
            engine.observe_group(&self.gang, Some(gang));
        }
        self.state = Occupancy::Seated(seating);
    }

    /// For a guest of Muster's own.
    fn bequeath(
        &self,
        seating: &mut Seats,
        uid: &Name,
        guest: &Guest,
        keeping: Keeping,
        engine: &mut Engine,
    ) {
        let role = guest.link.role;
        let seats = seating.seats.iter().enumerate();
        let free = seats.filter(|(_, seat)| seat.role == role && seat.taker <= Taker::Vacant);
        let is_elsewhere = |seat: &Seat| seat.spot.split(',').next() != guest.node.as_deref();
        if seating.taken.insert(uid.clone(), None).is_some() {
            return;
        }
        let Some((number, _)) = free.min_by_key(|(_, seat)| is_elsewhere(seat)) else { return };
        let stand_in = stand_in_uid(&self.job.uid, number);
        let waits = matches!(guest.state, State::Gated | State::Fresh | State::Judged);
        if waits && keeping != Keeping::Ousted {
            let cast = self.party.find(&seating.grant.roles[role].name);
            if let Some(cast) = cast.filter(|_| seating.seats[number].taker == Taker::Vacant) {
                self.keep(seating, cast, number, engine);
            }
            engine.bequeath(&stand_in, uid);
        } else {
            engine.retire(&stand_in);
        }
        seating.seats[number].taker = Taker::Nobody;
    }

    /// For a guest that another scheduler has bound.
    fn usher(&self, seating: &mut Seats, uid: &Name, guest: &mut Guest, engine: &mut Engine) {
        let (role, node) = (guest.link.role, guest.node.clone().unwrap_or_default());
        let Some(cast) = seating.grant.roles.get(role).and_then(|it| self.party.find(&it.name))
        else {
            return;
        };
        let taker = if guest.is_live() { Taker::Guest } else { Taker::Leaving };
        let best = || {
            let free = seating
                .seats
                .iter()
                .enumerate()
                .filter(|(_, it)| it.role == role && it.taker < taker);
            Some(free.min_by_key(|(_, seat)| (seat.taker, seat.spot != node))?.0)
        };
        let Some(number) = seating.taken.get(uid).copied().flatten().or_else(best) else { return };
        let (before, stand_in) = (seating.seats[number].taker, stand_in_uid(&self.job.uid, number));
        if before == Taker::Leaving {
            seating.taken.retain(|_, seat| *seat != Some(number));
        } else if before == Taker::StandIn {
            engine.expect_successor(&stand_in);
        }
        seating.seats[number] = Seat { role, spot: node, taker };
        seating.taken.insert(uid.clone(), Some(number));
        let member = self.seated(cast, &seating.grant, number).member().clone();
        guest.member = Some(Box::new(member));
        tell(guest, Some(&self.gang.name), engine);
        if before == Taker::StandIn {
            engine.retire(&stand_in);
        }
    }

    /// Keeps as many stand-ins as the role will have pods beside its guests. With `is_fresh`, their terms may be new.
    fn fill(
        &self,
        seating: &mut Seats,
        (role, cast): (usize, Option<&Cast>),
        (left, keeping, is_fresh): (u32, Keeping, bool),
        engine: &mut Engine,
    ) {
        let with = |taker| {
            let seats = seating.seats.iter().enumerate();
            seats
                .filter(move |(_, it)| it.role == role && it.taker == taker)
                .map(|(number, _)| number)
        };
        let wanted =
            (left as usize).saturating_sub(with(Taker::Guest).chain(with(Taker::Leaving)).count());
        let free: Vec<_> = with(Taker::StandIn).chain(with(Taker::Vacant)).collect();
        for (place, number) in free.into_iter().enumerate() {
            let is_there = seating.seats[number].taker == Taker::StandIn;
            let may_stay = place < wanted && (is_there || is_fresh || keeping != Keeping::Ousted);
            match cast.filter(|_| may_stay) {
                Some(_) if is_there && !is_fresh => {}
                Some(cast) => self.keep(seating, cast, number, engine),
                None => {
                    self.dismiss([number].into_iter(), engine);
                    seating.seats[number].taker = Taker::Nobody;
                }
            }
        }
    }

    /// Puts a stand-in on a seat.
    fn keep(&self, seating: &mut Seats, cast: &Cast, number: usize, engine: &mut Engine) {
        let mut stand_in = self.seated(cast, &seating.grant, number);
        let mut spot = seating.seats[number].spot.split(',').map(Name::from);
        stand_in.0.node = spot.next();
        stand_in.member().devices = spot.collect();
        engine.observe_pod(stand_in.0);
        seating.seats[number].taker = Taker::StandIn;
    }

    fn seated(&self, cast: &Cast, grant: &Grant, number: usize) -> StandIn {
        let mut stand_in = cast.model.copy(
            (&self.job, number),
            self.created,
            &self.gang.name,
            None,
            number as u32,
        );
        let member = stand_in.member();
        (member.affiliation.terms.segments, member.affiliation.gang_start) = (None, grant.since);
        (member.charged_to, member.bound_protected) = (Some(grant.queue.clone()), grant.protected);
        member.bound_at = grant.since;
        stand_in
    }
}

impl Seats {
    /// The engine has the first `present` stand-ins already.
    fn new(grant: &Grant, present: usize) -> Self {
        let roles = grant.roles.iter().enumerate();
        let spots = roles.flat_map(|(role, it)| {
            it.spots.iter().cycle().take(it.pods as usize).map(move |spot| (role, spot))
        });
        let seat = |(number, (role, spot)): (usize, (usize, &Name))| Seat {
            role,
            spot: spot.clone(),
            taker: if number < present { Taker::StandIn } else { Taker::Vacant },
        };
        Self {
            grant: grant.clone(),
            seats: spots.enumerate().map(seat).collect(),
            taken: FxHashMap::default(),
            minimum: 0,
        }
    }
}

/// How many guests of one role are like this.
pub fn count(
    guests: &Guests,
    grant: &Grant,
    role: usize,
    is_counted: impl Fn(&Guest) -> bool,
) -> u32 {
    guests
        .values()
        .filter(|it| it.link.role == role && is_counted(it) && it.link.grant == grant.id)
        .count() as u32
}

/// Those of earlier admissions too, since a controller that keeps them does not run them again.
pub fn succeeded(guests: &Guests, role: usize) -> u32 {
    guests.values().filter(|it| it.link.role == role && it.state == State::Succeeded).count() as u32
}

/// Tells the engine of the guests that have no seat. They count for their job's queue one by one, if that is known.
pub fn lodge(guests: &mut Guests, party: Option<&Party>, engine: &mut Engine) {
    for (uid, guest) in guests.iter_mut().filter(|(_, guest)| guest.is_stale) {
        let model =
            party.and_then(|party| party.casts.get(guest.link.role)).map(|cast| &cast.model);
        if let Some(model) = model.filter(|_| guest.member.is_none()) {
            guest.member = Some(Box::new(model.clone().member().clone()));
        }
        if guest.facts.is_some() && !guest.takes_room() {
            engine.forget_pod(uid, true);
        }
        tell(guest, None, engine);
    }
}

fn tell(guest: &mut Guest, gang: Option<&Name>, engine: &mut Engine) {
    guest.is_stale = false;
    let Some(facts) = guest.facts.clone().filter(|_| guest.takes_room()) else { return };
    let role = guest.member.clone().map_or(Role::Foreign, |member| {
        let mut affiliation = Affiliation { gang: gang.cloned(), ..member.affiliation };
        affiliation.terms.segments = None;
        Role::Member(Box::new(MemberFacts { affiliation, ..*member }))
    });
    engine.observe_pod(PodFacts { role, ..facts });
}
