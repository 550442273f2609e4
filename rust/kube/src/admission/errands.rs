//! What the engine does and tells about admitted work, turned into what that means for its job.

use itertools::Itertools;
use muster_engine::model::{Eviction, Name, Time, WorkloadName};
use muster_engine::{ClockEvent, Launched, Outcome, Write};

use super::Admissions;
use super::booking::{Grant, Phase};
use super::course::{self, Setback};
use super::offer::Placement;
use super::writes::patch;
use crate::read::{Audience, standing_in};
use crate::report::{Sight, clock_event, eviction_message};
use crate::stand_ins::{COURTESY, PATIENCE, sends_back};
use crate::write::Request;

pub enum Handling {
    /// It is not to be sent, or not yet.
    Settled(Outcome),
    /// This is sent in its place.
    Replaced(Request),
}

impl Admissions {
    /// `None` for a write that is to be sent as it is.
    pub fn intercept(
        &mut self,
        write: &Write,
        to: &mut Audience<'_>,
        now: Time,
    ) -> Option<Handling> {
        let (Write::Bind { pod, .. }
        | Write::MarkDisrupted { pod, .. }
        | Write::Delete { pod, .. }) = write
        else {
            return None;
        };
        let uid = self.host_of(&pod.uid, to)?;
        let case = &self.cases[&uid];
        let (is_stand_in, is_gated) = (standing_in(&pod.uid).is_some(), uid == pod.uid);
        let outcome = match write {
            Write::Bind { .. } if is_gated && !case.application.is_ours() => {
                return self.lift_gate(write, to, now);
            }
            Write::Bind { dry_run: false, .. } if is_stand_in => {
                self.offer(&uid, write, to, now);
                Outcome::Accepted
            }
            // It goes once its job has been seen to stop.
            Write::Delete { .. } if is_stand_in || (is_gated && case.application.is_held) => {
                case.refusal.clone().map_or(Outcome::Unknown, Outcome::Refused)
            }
            _ if is_stand_in || (is_gated && case.application.is_held) => Outcome::Accepted,
            Write::Delete { grace: None, .. } if !is_gated => {
                let wait = if case.application.is_held { COURTESY } else { PATIENCE };
                let is_awaited =
                    |(_, since): &(Setback, Time)| now < *since + wait && case.refusal.is_none();
                case.setback.as_ref().is_some_and(is_awaited).then_some(Outcome::Unknown)?
            }
            _ => return None,
        };
        Some(Handling::Settled(outcome))
    }

    /// The case that a stand-in, a guest or a gated pod belongs to.
    fn host_of(&self, pod: &Name, to: &Audience<'_>) -> Option<Name> {
        if self.cases.is_empty() {
            return None;
        } else if let Some((job, _)) = standing_in(pod) {
            return self.cases.get(&job)?.room.is_some().then_some(job);
        }
        let is_its = |job: &&Name| {
            let (Some(case), Some(guest)) =
                (self.cases.get(*job), to.desk.guests.get(*job).and_then(|it| it.get(pod)))
            else {
                return false;
            };
            let grant = case.application.booking.grant.as_ref().or(case.offer.as_ref());
            grant.is_some_and(|it| it.id == guest.link.grant)
        };
        to.desk
            .hosts
            .get(pod)
            .filter(is_its)
            .or(self.cases.contains_key(pod).then_some(pod))
            .cloned()
    }

    fn placement<'a>(
        &'a self,
        bind: &'a Write,
        pods: Vec<Launched>,
        to: &'a Audience<'_>,
        now: Time,
    ) -> Placement<'a> {
        let Write::Bind { queue, protected, gang_start, .. } = bind else {
            unreachable!("only a bind places")
        };
        Placement {
            pods,
            queue,
            protected: *protected,
            gang_start: *gang_start,
            engine: to.engine,
            house: &self.house,
            now,
        }
    }

    /// The first bind of a job's stand-ins speaks for all.
    fn offer(&mut self, uid: &Name, bind: &Write, to: &mut Audience<'_>, now: Time) {
        let (case, Write::Bind { pod, .. }) = (&self.cases[uid], bind) else { return };
        let Some((party, asks)) =
            case.room.as_ref().and_then(|room| room.asks()).filter(|_| case.offer.is_none())
        else {
            return;
        };
        let grant = self.placement(bind, to.engine.launched_with(&pod.uid), to, now).for_job(
            &case.application,
            party,
            asks,
        );
        let case = self.cases.get_mut(uid).expect("it is there");
        match (grant, &mut case.room) {
            (Some(grant), Some(room)) => {
                room.expect_heirs(&grant, to.engine);
                case.make_offer(grant);
                self.due.push_front(uid.clone());
            }
            (_, room) => room.iter_mut().for_each(|room| room.start_over(to.engine)),
        }
        to.desk.stir(uid);
    }

    fn lift_gate(&mut self, bind: &Write, to: &Audience<'_>, now: Time) -> Option<Handling> {
        let Write::Bind { pod, node, dry_run, .. } = bind else { return None };
        let has_offer = |Launched { pod, node, .. }: &Launched| {
            let offer = self.cases.get(&pod.uid).and_then(|case| case.offer.as_ref());
            offer.is_some_and(|offer| offer.roles.iter().any(|role| role.spots.contains(node)))
        };
        let own = Launched { pod: pod.clone(), node: node.clone(), devices: Vec::new() };
        if *dry_run || !has_offer(&own) {
            let mut pods = if *dry_run { vec![own] } else { to.engine.launched_with(&pod.uid) };
            pods.retain(|it| {
                *dry_run
                    || (!has_offer(it)
                        && self.cases.get(&it.pod.uid).is_some_and(|it| !it.application.is_ours()))
            });
            let (placement, leader) =
                (self.placement(bind, pods, to, now), &self.cases[&pod.uid].application);
            let offer = |it: &Launched| {
                (
                    it.pod.uid.clone(),
                    placement.for_pod(leader, &self.cases[&it.pod.uid].application),
                )
            };
            for (uid, offer) in placement.pods.iter().map(offer).collect_vec() {
                self.cases.entry(uid).and_modify(|case| case.offer = offer);
            }
        }
        let case = self.cases.get_mut(&pod.uid)?;
        let offer = if *dry_run { case.offer.take() } else { case.offer.clone() };
        Some(match offer {
            Some(offer) => Handling::Replaced(patch(
                &case.application,
                &course::grant(&case.application, &offer),
                *dry_run,
            )),
            None => Handling::Settled(Outcome::Refused("its node has gone".into())),
        })
    }

    /// Takes the outcome of a write that [replaced](Handling::Replaced) a bind.
    pub fn settle_gate(&mut self, write: &Write, outcome: &Outcome) {
        let Write::Bind { pod, dry_run: false, .. } = write else { return };
        let Some(case) = self.cases.get_mut(&pod.uid) else { return };
        let is_final = |it: &Grant| it.checks.is_empty() && it.provisioning.is_none();
        self.tally.admitted +=
            f64::from(*outcome == Outcome::Accepted && case.offer.as_ref().is_none_or(is_final));
        case.offer.take_if(|_| matches!(outcome, Outcome::Refused(_)));
    }

    /// For a job whose stand-ins may have another reason.
    pub fn hear_of(&mut self, job: &Name, now: Time) {
        if let Some(case) = self.cases.get_mut(job) {
            self.reasons.look_at(case, now);
        }
    }

    /// Returns whether the gang is a job's. Its clock counts only once it is admitted.
    pub fn hear_clock(
        &self,
        gang: &WorkloadName,
        event: &ClockEvent,
        to: &mut Audience<'_>,
        now: Time,
    ) -> bool {
        let Some(case) = to.stand_ins.job_of(gang).and_then(|uid| self.cases.get(uid)) else {
            return false;
        };
        if case.application.booking.phase != Phase::Reserved
            && !matches!(event, ClockEvent::Up { .. })
        {
            let (reason, message) = clock_event(event);
            to.reporter.event(case.application.object.clone(), true, reason, message, now);
        }
        true
    }

    /// A job whose pods are wanted back at once keeps its admission.
    pub fn hear_eviction(&mut self, pod: &Name, why: &Eviction, to: &mut Audience<'_>, now: Time) {
        let Some(uid) = self.host_of(pod, to) else { return };
        let case = self.cases.get_mut(&uid).expect("it is there");
        let sight = Sight::of(case.application.namespace());
        let message = eviction_message(why, sight).replace("this pod's", "its");
        let is_placeholder = standing_in(pod).is_some() || uid == *pod;
        let mut running = to
            .desk
            .guests
            .get(&uid)
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.takes_room() && it.is_live());
        let is_whole = !is_placeholder
            && case.setback.is_none()
            && running.all(|(pod, _)| to.engine.is_leaving_whole(pod));
        let setback = match why {
            Eviction::TimeLimit { .. } if case.application.booking.phase == Phase::Reserved => {
                Setback::Failed(
                    "it waited for its checks or its nodes for as long as it may run".into(),
                )
            }
            Eviction::TimeLimit { .. } => Setback::Expired(message),
            _ if is_placeholder || (is_whole && sends_back(why)) => Setback::Evicted(message),
            _ => return,
        };
        case.set_back(setback, now);
        self.due.push_front(uid.clone());
        to.desk.stir(&uid);
    }
}
