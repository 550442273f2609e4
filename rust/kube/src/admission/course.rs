//! What is to be written next for one job or pod, given how it stands.
//!
//! ```text
//! Queued ---> Reserved ---> Admitted
//!  ^  '----------|------------^ |
//!  |             v              |
//!  '--------- Evicting <--------'
//! ```

use itertools::Itertools;
use muster_engine::model::Time;

use super::Tally;
use super::application::{Application, Form};
use super::booking::{Booking, Grant, PAUSED, Phase, Verdict};
use super::house::House;
use super::outline::Change;
use crate::clock::{format_second, format_span};
use crate::names;

pub const EXPIRED: &str = "TimeLimitExceeded";

impl Tally {
    /// Those with which a grant is taken back.
    pub const REASONS: [&str; 4] = ["Evicted", "BackingOff", PAUSED, EXPIRED];
}

/// Why a grant is taken back.
#[derive(Clone)]
pub enum Setback {
    /// It waits for its turn again at once.
    Evicted(String),
    /// It backs off first.
    Failed(String),
    Paused(String),
    Expired(String),
}

#[expect(clippy::large_enum_variant, reason = "it is only ever returned")]
pub enum Step {
    Book(Change),
    /// Clears a Job's `startTime`, so that its template can be changed.
    Rewind,
    /// Lifts the gates of a pod that Muster binds.
    Open,
    /// Deletes a pod that passed its gate and was never bound.
    Discard,
    Wait(Option<Time>),
}

pub struct Situation<'a> {
    pub application: &'a Application,
    pub house: &'a House,
    pub offer: Option<&'a Grant>,
    pub setback: Option<&'a Setback>,
    /// Its grant, if that is to be smaller.
    pub shrunk: Option<Grant>,
    /// Its queue starts nothing.
    pub is_closed: bool,
    /// Of its checks and its autoscaler together.
    pub verdict: Verdict,
    /// When it is given up, unless its pods are ready by then.
    pub deadline: Option<Time>,
    /// Nothing of it runs, or is about to.
    pub is_quiet: bool,
    pub now: Time,
}

impl Situation<'_> {
    pub fn step(&self) -> Step {
        let application = self.application;
        match (&application.form, application.booking.phase) {
            _ if application.is_over => Step::Wait(None),
            (Form::Pod { is_ours: true, .. }, _) if application.is_held => Step::Open,
            (Form::Pod { is_ours: true, .. }, _) => Step::Wait(None),
            (Form::Pod { .. }, _) if !application.is_held => self.past_the_gate(),
            (_, Phase::Queued | Phase::Evicting) if !application.is_held => {
                // That is how its owner ends a pause.
                let reason = application.reason.as_deref().filter(|_| !application.is_paused());
                Step::Book(Change {
                    is_paused: false,
                    reason: reason.map(String::from),
                    ..self.unchanged()
                })
            }
            (_, Phase::Queued) => self.queued(),
            (_, Phase::Evicting) if !self.is_quiet => Step::Wait(None),
            (_, Phase::Evicting) if self.has_start_time() => Step::Rewind,
            (_, Phase::Evicting) => {
                let mut change = self.unchanged();
                (change.booking.phase, change.booking.grant) = (Phase::Queued, None);
                Step::Book(change)
            }
            (_, Phase::Reserved | Phase::Admitted) => self.granted(),
        }
    }

    pub fn unchanged(&self) -> Change {
        let application = self.application;
        Change {
            booking: application.booking.next(application.uid()),
            is_paused: application.is_paused(),
            reason: application.reason.as_deref().map(String::from),
        }
    }

    fn has_start_time(&self) -> bool {
        self.application.job().is_some_and(|job| job.progress.has_start_time)
    }

    fn past_the_gate(&self) -> Step {
        let timeout = Some(self.house.rules.ready_timeout).filter(|it| it.0 > 0);
        let since = self.application.booking.grant.as_ref().and_then(|grant| grant.since);
        match since.zip(timeout).map(|(since, timeout)| since + timeout) {
            Some(deadline) if deadline <= self.now => Step::Discard,
            deadline => Step::Wait(deadline),
        }
    }

    fn queued(&self) -> Step {
        let (application, booking) = (self.application, &self.application.booking);
        let is_told =
            application.reason().is_some_and(|(name, _)| [PAUSED, EXPIRED].contains(&name));
        match (self.offer, booking.not_before) {
            _ if application.is_paused() && is_told => Step::Wait(None),
            _ if application.is_paused() => {
                Step::Book(self.set_back(&Setback::Paused("its label says so".into())))
            }
            (_, Some(time)) if time > self.now => Step::Wait(Some(time)),
            (_, Some(_)) => {
                let booking = Booking { not_before: None, ..booking.next(application.uid()) };
                Step::Book(Change { booking, is_paused: false, reason: None })
            }
            (Some(_), _) if self.has_start_time() => Step::Rewind,
            (Some(offer), _) => Step::Book(grant(application, offer)),
            (None, _) => Step::Wait(None),
        }
    }

    fn granted(&self) -> Step {
        let (application, phase) = (self.application, self.application.booking.phase);
        let setback = match &self.verdict {
            _ if application.is_paused() => Some(Setback::Paused("its label says so".into())),
            _ if phase == Phase::Admitted && application.is_held => {
                Some(Setback::Paused("it was suspended while it ran".into()))
            }
            _ if self.setback.is_some() => self.setback.cloned(),
            Verdict::Rejected(why) => Some(Setback::Paused(why.clone())),
            Verdict::Retry(why) => Some(Setback::Failed(why.clone())),
            Verdict::Ready if phase == Phase::Reserved && self.is_closed => {
                Some(Setback::Evicted("its queue was closed before it could start".into()))
            }
            _ => self.deadline.filter(|&it| it <= self.now).map(|_| {
                Setback::Failed(format!(
                    "its pods were not ready for {}",
                    format_span(self.house.rules.ready_timeout)
                ))
            }),
        };
        let mut change = self.unchanged();
        match (setback, phase) {
            (Some(setback), _) => Step::Book(self.set_back(&setback)),
            (None, _) if self.shrunk.is_some() => {
                change.booking.grant = self.shrunk.clone();
                Step::Book(change)
            }
            (None, Phase::Reserved) if self.verdict == Verdict::Ready => {
                change.booking.grant.iter_mut().for_each(|grant| grant.since = Some(self.now));
                (change.booking.phase, change.reason) = (Phase::Admitted, None);
                Step::Book(change)
            }
            (None, Phase::Reserved) if !application.is_held => Step::Book(change),
            (None, _) => Step::Wait(self.deadline),
        }
    }

    fn set_back(&self, setback: &Setback) -> Change {
        let (application, rules) = (self.application, &self.house.rules);
        let mut booking = application.booking.next(application.uid());
        let is_spent = rules.retry_limit.is_some_and(|limit| booking.retries >= limit);
        let paused = |why: &str| {
            let how = if application.job().is_some() { ", or unsuspend it" } else { "" };
            (
                format!(
                    "{PAUSED}: {why}. To queue it again, set its label {} to Queued{how}",
                    names::ADMISSION
                ),
                true,
            )
        };
        let (reason, is_paused) = match setback {
            Setback::Evicted(why) | Setback::Failed(why)
                if application.job().is_some_and(|job| !job.is_labelled) =>
            {
                (
                    format!(
                        "{PAUSED}: {why}, and it has no queue label any more. Unsuspend it, or label it again"
                    ),
                    true,
                )
            }
            Setback::Evicted(why) => {
                (format!("Evicted: {why}. It waits for its turn again"), false)
            }
            Setback::Failed(why) if is_spent => paused(&format!(
                "{why}, and it has had the {} retries of admission.retryLimit",
                booking.retries
            )),
            Setback::Failed(why) => {
                booking.retries = booking.retries.saturating_add(1);
                let time =
                    *booking.not_before.insert(self.now + self.house.backoff(booking.retries));
                (format!("BackingOff: {why}. It is queued again at {}", format_second(time)), false)
            }
            Setback::Paused(why) => paused(why),
            Setback::Expired(why) => {
                booking.expired = true;
                (format!("{EXPIRED}: {why}. Delete it, and submit it again if need be"), true)
            }
        };
        if is_paused {
            (booking.retries, booking.not_before) = (0, None);
        }
        booking.phase = match application.is_held && self.is_quiet && !self.has_start_time() {
            false if booking.grant.is_some() => Phase::Evicting,
            _ => Phase::Queued,
        };
        booking.grant.take_if(|_| booking.phase == Phase::Queued);
        Change { booking, is_paused, reason: Some(reason) }
    }
}

/// The write that gives a queued job or pod its room.
pub fn grant(application: &Application, offer: &Grant) -> Change {
    let checks = offer.checks.iter().chain(application.checks.keys()).unique().collect_vec();
    let reason = match (&checks[..], &offer.provisioning) {
        ([], None) => None,
        ([], Some(_)) => Some("WaitingForNodes: it has its quota, and waits for the nodes of its ProvisioningRequest. That object's status shows how they stand".to_owned()),
        (checks, nodes) => Some(format!(
            "WaitingForChecks: it has its room, and starts when each of these annotations says Ready{}: {}",
            if nodes.is_some() { " and its ProvisioningRequest has been met" } else { "" },
            names::shortened(&checks.iter().map(|name| format!("{}{name}", names::CHECK)).join(", "), 500)
        )),
    };
    let is_final = reason.is_none() && !application.outline.takes_two_steps();
    // A check that is taken off the object is then still due.
    let grant = Grant { checks: checks.into_iter().cloned().collect(), ..offer.abridged() };
    let phase = if is_final { Phase::Admitted } else { Phase::Reserved };
    let booking =
        Booking { phase, grant: Some(grant), ..application.booking.next(application.uid()) };
    Change { booking, is_paused: false, reason }
}
