//! What is remembered of one application beside what the cluster shows. None of it outlasts a restart, or needs to.

use std::sync::Arc;

use muster_engine::model::{Name, Text, Time};

use super::application::{Application, Job};
use super::booking::{Allowance, Grant, Phase};
use super::course::Setback;
use super::desk::{Desk, Guest, Guests};
use super::house::House;
use super::offer::Placement;
use super::party::Party;
use super::post::Post;
use super::readiness::Readiness;
use super::reasons::Pace;
use super::room::{self, Keeping, Room};
use crate::grouping::Wishes;
use crate::owners::Blueprint;
use crate::read::Audience;

/// All that a party follows from.
#[derive(PartialEq)]
struct Basis {
    wishes: Arc<Wishes>,
    priority_class: Option<Name>,
    blueprint: Arc<Blueprint>,
    epoch: u64,
}

pub struct Case {
    pub application: Arc<Application>,
    pub party: Option<Arc<Party>>,
    basis: Option<Basis>,
    pub room: Option<Room>,
    /// A grant that the cluster does not show yet, and for a job, the party that it was made for.
    pub offer: Option<Grant>,
    offered_to: Option<Arc<Party>>,
    /// With when it happened.
    pub setback: Option<(Setback, Time)>,
    /// The answer to its last write, if that was refused.
    pub refusal: Option<Text>,
    /// A grant that was refused. Until a dry run of it passes, the job neither takes room nor evicts.
    pub unproven: Option<Grant>,
    pub readiness: Option<Readiness>,
    /// How many stand-ins it would have, if its namespace had not too many already.
    pub kept_out: Option<usize>,
    pub is_quiet: bool,
    /// Its waiting pods are kept from being placed.
    pub holds_pods: bool,
    /// How many of the templates for its ProvisioningRequest have been made.
    pub supplied: usize,
    pub alarm: Option<Time>,
    pub post: Post,
    pub pace: Pace,
}

impl Case {
    pub fn new(application: Arc<Application>) -> Self {
        Self {
            application,
            party: None,
            basis: None,
            room: None,
            offer: None,
            offered_to: None,
            setback: None,
            refusal: None,
            unproven: None,
            readiness: None,
            kept_out: None,
            is_quiet: true,
            holds_pods: false,
            supplied: 0,
            alarm: None,
            post: Post::default(),
            pace: Pace::default(),
        }
    }

    pub fn observe(&mut self, application: Arc<Application>) {
        if Arc::ptr_eq(&self.application, &application) {
            return;
        }
        let [before, after] =
            [&self.application, &application].map(|it| it.booking.grant.as_ref().map(|it| &it.id));
        if before != after {
            let was_offered = self.offer.take().is_some_and(|offer| Some(&offer.id) == after);
            self.setback.take_if(|_| !was_offered);
            (self.unproven, self.readiness, self.supplied) = (None, None, 0);
        }
        self.post.hear_news(&application);
        self.application = application;
    }

    /// A job's offer is made for its party as it is now.
    pub fn make_offer(&mut self, grant: Grant) {
        (self.offer, self.offered_to) = (Some(grant), self.party.clone());
    }

    pub fn set_back(&mut self, setback: Setback, now: Time) {
        self.setback.get_or_insert((setback, now));
    }

    /// Whether nothing keeps it from asking for room.
    pub fn is_in_line(&self) -> bool {
        let (application, booking) = (&self.application, &self.application.booking);
        booking.phase == Phase::Queued
            && booking.not_before.is_none()
            && application.is_held
            && !(application.is_over || application.is_paused())
            && self.offer.is_none()
    }

    /// Brings the engine up to date with a job. `space` is how many waiting stand-ins it may have.
    pub fn follow(
        &mut self,
        (house, epoch): (&House, u64),
        space: usize,
        to: &mut Audience<'_>,
        now: Time,
    ) {
        let application = Arc::clone(&self.application);
        let Some(job) = application.job() else { return };
        self.follow_party(job, (house, epoch), to, now);
        let is_outdated = !self
            .party
            .as_ref()
            .zip(self.offered_to.as_ref())
            .is_some_and(|(one, other)| Arc::ptr_eq(one, other));
        let is_off = application.is_paused() || self.setback.is_some() || is_outdated;
        if application.booking.grant.is_none() && is_off && !self.post.is_under_way(now) {
            (self.offer, self.offered_to, self.setback) = (None, None, None);
        }

        let (Desk { guests, .. }, mut none) = (&mut *to.desk, Guests::new());
        let guests = guests.get_mut(application.uid()).unwrap_or(&mut none);

        self.is_quiet = match job.is_dispatched {
            true => !job.is_abroad,
            false => !job.progress.is_active && !guests.values().any(Guest::is_live),
        };
        let party = self.party.clone();
        let may_ask = self.is_in_line()
            && self.is_quiet
            && self.unproven.is_none()
            && !application.booking.expired;
        let mut asks = party
            .as_ref()
            .filter(|it| may_ask && it.flaw.is_none())
            .map(|it| it.asks(&job.progress));
        let pods = asks.iter().flatten().map(|ask| ask.pods as usize).sum::<usize>();
        self.kept_out = asks.take_if(|_| pods > space).map(|_| pods);
        if asks.take_if(|_| pods == 0).is_some() {
            self.make_offer(Placement::nothing(&application, now));
        }

        let phase = application.booking.phase;
        // Its controller is about to delete the pods that it makes meanwhile.
        let is_ousted =
            phase == Phase::Evicting || (self.setback.is_some() && self.refusal.is_none());
        if std::mem::replace(&mut self.holds_pods, is_ousted) != is_ousted {
            to.grouping.set_paused(application.uid(), is_ousted);
        }
        let is_done = application.is_over || (phase == Phase::Evicting && self.is_quiet);
        let grant = application
            .booking
            .grant
            .as_ref()
            .or(self.offer.as_ref())
            .filter(|_| !is_done && party.is_some());
        if let Some(room) =
            self.room.take_if(|room| !room.suits(grant) || (grant.is_none() && asks.is_none()))
        {
            room.close(guests, to.engine);
        }
        if let Some(party) = party.as_ref().filter(|_| grant.is_some() || asks.is_some()) {
            let room = self.room.get_or_insert_with(|| Room::new(&application, party));
            let keeping = match phase {
                _ if self.setback.is_some() => Keeping::Ousted,
                Phase::Evicting => Keeping::Ousted,
                Phase::Admitted if !job.is_linked => Keeping::Unlinked,
                _ => Keeping::Open,
            };
            match grant {
                Some(grant) => {
                    room.seat((party, grant), guests, (&job.progress, keeping), to.engine)
                }
                None => room.wait(party, asks.unwrap_or_default(), to.engine),
            }
            if let Some(grant) = grant.filter(|_| phase == Phase::Admitted && job.is_linked) {
                let readiness = self.readiness.get_or_insert_default();
                readiness.follow((party, grant), guests, &job.progress, now);
            }
        }
        room::lodge(guests, party.as_deref(), to.engine);
    }

    fn follow_party(
        &mut self,
        job: &Job,
        (house, epoch): (&House, u64),
        to: &mut Audience<'_>,
        now: Time,
    ) {
        let application = Arc::clone(&self.application);
        let namespace = application.namespace();
        let made =
            to.desk.products.get(application.uid()).filter(|(key, _)| key.namespace == *namespace);
        let made = made.map(|(_, blueprint)| blueprint);
        let blueprint = job.blueprint.as_ref().or(made).filter(|_| !application.is_over);
        let basis = blueprint.map(|blueprint| Basis {
            wishes: Arc::clone(&job.wishes),
            priority_class: job.priority_class.clone(),
            blueprint: Arc::clone(blueprint),
            epoch,
        });
        // An operator may make its product anew, and what runs meanwhile must go on counting.
        if basis == self.basis || (basis.is_none() && !application.is_over) {
            return;
        }
        let party = basis.as_ref().map(|it| Party::new(namespace, job, &it.blueprint, house, to));
        if let Some(party) = &party {
            to.grouping.notes.extend(application.object.tellings(application.uid(), &party.notes));
            if application
                .booking
                .grant
                .as_ref()
                .is_some_and(|grant| self.has_outgrown(job, party, grant))
            {
                self.set_back(
                    Setback::Evicted(
                        "it now asks for more or other pods than it was admitted with".into(),
                    ),
                    now,
                );
            }
        }
        (self.basis, self.party, self.unproven) = (basis, party.map(Arc::new), None);
        self.pace.hasten();
    }

    /// Its grant, less the room that it has given back by shrinking.
    pub fn shrunk(&self) -> Option<Grant> {
        let (party, grant) = (self.party.as_ref()?, self.application.booking.grant.as_ref()?);
        let size = |role: &Allowance| {
            let cast = party.find(&role.name).filter(|cast| !cast.is_native);
            cast.map_or(role.pods, |cast| cast.most.min(role.pods))
        };
        grant.roles.iter().any(|role| size(role) < role.pods).then(|| {
            let roles = grant.roles.iter().map(|it| Allowance { pods: size(it), ..it.clone() });
            Grant { roles: roles.collect(), parallelism: None, ..grant.clone() }
        })
    }

    /// Muster's own pods wait for their room in any case.
    fn has_outgrown(&self, job: &Job, party: &Party, grant: &Grant) -> bool {
        party.casts.iter().zip(party.asks(&job.progress)).any(|(cast, ask)| {
            let given = grant.roles.iter().find(|it| it.name == cast.name).map_or(0, |it| it.pods);
            let before = self.party.as_ref().and_then(|party| party.find(&cast.name));
            let differs = before.is_some_and(|it| {
                it.model.0.demand.requests != cast.model.0.demand.requests
                    || it.left(&job.progress, 0) < ask.pods
            });
            !cast.is_native && (ask.pods > given || differs)
        })
    }
}
