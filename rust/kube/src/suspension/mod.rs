//! Suspending a job that is evicted whole, and resuming it in its turn.
//!
//! ```text
//! victims marked -> suspended -> its pods gone -> stand-ins wait -> placed -> resumed -> its pods come
//! ```
//!
//! The job is suspended before its pods are deleted, or its controller would take them for failures
//! ([`pause`]). It then waits in its queue as *stand-ins*: pods that only the engine knows, made from the
//! [`memo`] on the job. Their binds are never sent. They resume the job, and keep its room until its own pods
//! ask for it.

mod memo;
mod pause;

use std::collections::{BTreeMap, BTreeSet};

use muster_engine::model::{Name, PodRef, Span, Time, WorkloadName};
use muster_engine::{Outcome, Write};
use serde_json::json;

use self::memo::Memo;
pub use self::memo::author_of;
use self::pause::Pause;
use crate::grouping::{Grouping, Job, State};
use crate::names;
use crate::owners::OwnerKind;
use crate::read::{Audience, standing_in};
use crate::report::{Cause, Regarding, Sight};
use crate::stand_ins::gang_for;
use crate::write::{MERGE_PATCH, Request};

/// How long room is kept for a job that has been resumed, after the last of its pods came.
const HANDOVER: Span = Span::seconds(60);
/// Work that is placed within this time is given no reason.
const SETTLE: Span = Span::seconds(1);

struct Wait {
    gang: WorkloadName,
    memo: Memo,
    stand_ins: Vec<Name>,
    /// Set once it has its room.
    kept_until: Option<Time>,
    /// How many pods of its own it had when last looked at.
    come: usize,
    /// When to see whether its reason has changed.
    look_at: Option<Time>,
    told: Told,
}

#[derive(Clone, Copy, PartialEq)]
enum Told {
    Nothing,
    /// It waited before this process began, and has presumably been told.
    Earlier,
    This(Cause),
}

/// A write that suspends or resumes a job.
#[derive(Default)]
struct Switch {
    /// Given if it suspends.
    memo: Option<String>,
    failures: u32,
    /// `None` while it is on its way, and once it has been accepted.
    due: Option<Time>,
}

/// A switch on its way.
pub struct Flip {
    job: Name,
    is_resume: bool,
}

/// All maps are by the job's UID.
#[derive(Default)]
pub struct Suspensions {
    is_on: bool,
    pauses: BTreeMap<Name, Pause>,
    waits: BTreeMap<Name, Wait>,
    switches: BTreeMap<Name, Switch>,
    alarms: BTreeSet<(Time, Name)>,
    has_begun: bool,
}

fn regarding(job: &Job<'_>) -> Regarding {
    let object = PodRef {
        uid: job.uid.clone(),
        namespace: job.namespace.clone(),
        name: job.facts.name.clone(),
    };
    Regarding { api_version: job.kind.api_version.clone(), kind: job.kind.kind.clone(), object }
}

/// Suspends a job and leaves this memo on it, or without one, resumes it.
pub fn switch_request(kind: &OwnerKind, job: &PodRef, memo: Option<&str>) -> Option<Request> {
    let (PodRef { uid, namespace, name }, OwnerKind { api_version, plural, .. }) = (job, kind);
    let mut patch = kind.suspend.as_ref()?.patch(memo.is_some().into());
    // A UID cannot be changed, so naming it keeps the patch off a namesake.
    patch["metadata"] = json!({"uid": uid, "annotations": {names::SUSPENDED: memo}});
    let path = format!("/apis/{api_version}/namespaces/{namespace}/{plural}/{name}");
    let purpose = if memo.is_some() { "suspend" } else { "resume" };
    Some(Request::new(purpose, "PATCH", path).with(MERGE_PATCH, &patch))
}

impl Suspensions {
    /// Turning it off resumes the jobs that wait.
    pub fn configure(&mut self, is_on: bool) {
        self.is_on = is_on;
        self.alarms.extend(self.waits.keys().map(|uid| (Time::default(), uid.clone())));
    }

    /// Call before each step of the engine.
    pub fn catch_up(&mut self, to: &mut Audience<'_>, now: Time) {
        let mut stirred = std::mem::take(&mut to.grouping.stirred_jobs);
        while self.alarms.first().is_some_and(|(time, _)| *time <= now) {
            stirred.extend(self.alarms.pop_first().map(|(_, job)| job));
        }
        for job in stirred {
            self.advance_pause(&job, to, now);
            self.advance_wait(&job, to, now);
            let has_memo = to.grouping.job(&job).is_some_and(|job| job.facts.memo.is_some());
            let is_watched =
                has_memo || self.pauses.contains_key(&job) || self.waits.contains_key(&job);
            to.grouping.set_watched(&job, is_watched);
        }
        self.has_begun = true;
    }

    fn advance_wait(&mut self, uid: &Name, to: &mut Audience<'_>, now: Time) {
        let job = to.grouping.job(uid);
        let text = job.as_ref().and_then(|job| job.facts.memo.clone());
        let is_suspended = job.as_ref().is_some_and(|job| job.facts.is_suspended);
        if text.is_none() && self.switches.get(uid).is_some_and(|it| it.memo.is_none()) {
            self.switches.remove(uid);
        }
        if self.waits.get(uid).is_some_and(|wait| wait.kept_until.is_some()) {
            // With no memo, it is its user who has suspended it again.
            let is_given_up = job.is_none() || (is_suspended && text.is_none());
            return if is_given_up {
                self.dismiss(uid, to)
            } else {
                self.hand_over(uid, is_suspended, to, now)
            };
        }
        // A job that has been admitted is not this one's to hold, whatever it carries.
        let text = text.filter(|_| !to.desk.knows(uid));
        let memo = text.as_deref().filter(|_| is_suspended && self.is_on).and_then(Memo::read);
        if self.waits.get(uid).is_some_and(|wait| Some(&wait.memo) != memo.as_ref()) {
            self.dismiss(uid, to);
        }
        let is_running =
            to.grouping.pods_below(uid).iter().any(|(_, state)| *state == State::Bound);
        match memo {
            _ if text.is_none() || self.switches.get(uid).is_some_and(|it| it.memo.is_none()) => {}
            _ if self.waits.contains_key(uid) => self.explain(uid, to, now),
            Some(_) if is_running => {}
            Some(memo) => self.send_in(uid, memo, to, now),
            // Someone has resumed it, or nothing could tell when its turn has come.
            None => self.resume(uid, now),
        }
    }

    /// The stand-ins of each role go once its own pods can ask for their room.
    fn hand_over(&mut self, uid: &Name, is_suspended: bool, to: &mut Audience<'_>, now: Time) {
        let wait = self.waits.get_mut(uid).expect("it is placed");
        let come = to.grouping.pods_below(uid).len();
        if std::mem::replace(&mut wait.come, come) < come && wait.kept_until > Some(now) {
            wait.kept_until = Some(now + HANDOVER);
            self.alarms.insert((now + HANDOVER, uid.clone()));
        }
        let roles = if is_suspended { Vec::new() } else { to.grouping.mustered_roles(uid) };
        let places = wait.memo.hand_over(&roles);
        if wait.memo.is_handed_over() || wait.kept_until <= Some(now) {
            self.dismiss(uid, to);
        } else if !places.is_empty() {
            places.into_iter().for_each(|place| to.engine.retire(&wait.stand_ins[place]));
            to.engine.observe_group(&wait.gang, Some(wait.memo.gang()));
        }
    }

    fn send_in(&mut self, uid: &Name, memo: Memo, to: &mut Audience<'_>, now: Time) {
        let Some(job) = to.grouping.job(uid).map(|job| regarding(&job)) else { return };
        let gang = gang_for(&job, "suspended");
        let Some(pods) = memo.stand_ins(&job.object, &gang.name) else {
            return self.resume(uid, now);
        };
        // A namesake that was deleted has not been heard of yet.
        if let Some(earlier) = to.stand_ins.job_of(&gang).cloned() {
            self.dismiss(&earlier, to);
        }
        let stand_ins = pods.iter().map(|facts| facts.pod.uid.clone()).collect();
        to.engine.observe_group(&gang, Some(memo.gang()));
        pods.into_iter().for_each(|facts| to.engine.observe_pod(facts));
        to.stand_ins.enter(uid, &gang);
        let told = if self.has_begun { Told::Nothing } else { Told::Earlier };
        self.waits.insert(
            uid.clone(),
            Wait { gang, memo, stand_ins, kept_until: None, come: 0, look_at: None, told },
        );
    }

    fn dismiss(&mut self, uid: &Name, to: &mut Audience<'_>) {
        let Some(wait) = self.waits.remove(uid) else { return };
        wait.stand_ins.iter().for_each(|uid| to.engine.retire(uid));
        to.engine.observe_group(&wait.gang, None);
        to.grouping.set_seniority(uid, None);
        to.stand_ins.leave(&wait.gang);
    }

    fn resume(&mut self, uid: &Name, now: Time) {
        self.switches.insert(uid.clone(), Switch { due: Some(now), ..Switch::default() });
    }

    /// For a job whose stand-ins may have another reason.
    pub fn hear_of(&mut self, job: &Name, now: Time) {
        if let Some(wait) = self.waits.get_mut(job) {
            self.alarms.insert((*wait.look_at.get_or_insert(now + SETTLE), job.clone()));
        }
    }

    fn explain(&mut self, uid: &Name, to: &mut Audience<'_>, now: Time) {
        let wait = self.waits.get_mut(uid).expect("it waits");
        if wait.look_at.take_if(|time| *time <= now).is_none() {
            return;
        }
        let explanation = to.engine.gang_status(&wait.gang).and_then(|status| status.explanation);
        let (Some(explanation), Some(job)) = (explanation, to.grouping.job(uid)) else { return };
        let wording = to.reporter.word(&explanation, Sight::of(job.namespace));
        let told = std::mem::replace(&mut wait.told, Told::This(wording.cause()));
        if ["InvalidRequest", "WaitingForMembers"].contains(&wording.reason) {
            // The fault may be only the copies'. If not, its own pods will tell.
            self.dismiss(uid, to);
            self.resume(uid, now);
        } else if told != Told::Earlier && told != wait.told {
            let message = format!("{}: {}", wording.reason, wording.message);
            to.reporter.event(regarding(&job), true, "FailedScheduling", message, now);
        }
    }

    /// The outcome of a write that is not to be sent, or not yet.
    pub fn intercept(
        &mut self,
        write: &Write,
        to: &mut Audience<'_>,
        now: Time,
    ) -> Option<Outcome> {
        let pod = match write {
            Write::Bind { pod, .. }
            | Write::MarkDisrupted { pod, .. }
            | Write::Delete { pod, .. } => pod,
            _ => return None,
        };
        let Some((uid, _)) = standing_in(&pod.uid) else {
            let must_wait = matches!(write, Write::Delete { grace: None, .. })
                && self.delays(&pod.uid, to, now);
            return must_wait.then_some(Outcome::Unknown);
        };
        let Some(wait) = self.waits.get_mut(&uid) else { return Some(Outcome::Absent) };
        match write {
            Write::Bind { dry_run: false, .. } if wait.kept_until.is_none() => {
                wait.kept_until = Some(now + HANDOVER);
                wait.stand_ins.iter().for_each(|uid| to.engine.expect_successor(uid));
                to.grouping.set_seniority(&uid, Some(wait.memo.since()));
                self.alarms.insert((now + HANDOVER, uid.clone()));
                self.resume(&uid, now);
            }
            // It has lost its room again, and its own pods will wait for the next.
            Write::Delete { .. } => {
                wait.kept_until = Some(now);
                self.alarms.insert((now, uid));
            }
            _ => {}
        }
        Some(Outcome::Accepted)
    }

    /// A switch counts only if there is room to send it.
    pub fn next_due(&self, has_room: bool) -> Option<Time> {
        let switches = self.switches.values().filter(|_| has_room).filter_map(|switch| switch.due);
        switches.chain(self.alarms.first().map(|&(time, _)| time)).min()
    }

    pub fn next(&mut self, grouping: &Grouping, now: Time) -> Option<(Request, Flip)> {
        self.switches
            .retain(|uid, _| grouping.job(uid).is_some_and(|it| it.kind.suspend.is_some()));
        let is_due = |switch: &Switch| switch.due.is_some_and(|due| due <= now);
        let (uid, switch) = self.switches.iter_mut().find(|(_, switch)| is_due(switch))?;
        let job = grouping.job(uid)?;
        switch.due = None;
        let request = switch_request(job.kind, &regarding(&job).object, switch.memo.as_deref())?;
        Some((request, Flip { job: uid.clone(), is_resume: switch.memo.is_none() }))
    }

    pub fn settle(
        &mut self,
        &Flip { job: ref uid, is_resume }: &Flip,
        outcome: Outcome,
        to: &mut Audience<'_>,
        now: Time,
    ) {
        let was_placed = self.waits.get(uid).is_some_and(|wait| wait.kept_until.is_some());
        let job = to.grouping.job(uid).map(|job| regarding(&job));
        if let Some(job) =
            job.filter(|_| outcome == Outcome::Accepted && (was_placed || !is_resume))
        {
            let (reason, message) = match is_resume {
                true => ("Resumed", "its turn has come, and Muster keeps room for its pods"),
                false => (
                    "Suspended",
                    "its pods are being evicted, so Muster has suspended it until its turn comes again",
                ),
            };
            to.reporter.event(job, !is_resume, reason, message.to_owned(), now);
        }
        let Some(switch) = self.switches.get_mut(uid).filter(|it| it.memo.is_none() == is_resume)
        else {
            return;
        };
        match outcome {
            // The entry stays until the job is seen without its memo, so that it is not taken to wait again.
            Outcome::Accepted if is_resume => {}
            Outcome::Accepted | Outcome::Refused(_) | Outcome::Absent if !is_resume => {
                self.switches.remove(uid);
                self.end_pause(uid, outcome == Outcome::Accepted, now);
            }
            _ => {
                switch.failures += 1;
                switch.due = Some(now + Span::backoff(switch.failures));
            }
        }
    }
}
