//! Making admission's own requests, and taking in their answers.

use std::sync::Arc;

use muster_engine::Outcome;
use muster_engine::model::{QueueState, Time};
use serde_json::{Value, json};

use super::application::{Application, Form};
use super::booking::{Grant, Phase, Verdict};
use super::case::Case;
use super::course::{self, Setback, Situation, Step};
use super::desk::Desk;
use super::outline::{Change, place};
use super::post::{Act, Letter, is_stale, patch_outcome};
use super::provisioning;
use super::{Admissions, Tally};
use crate::clock::format_span;
use crate::read::Audience;
use crate::write::{self, JSON_PATCH, MERGE_PATCH, Request, plain_outcome};

/// How many jobs one call may look at without finding a reason to write.
const LOOKS: usize = 1024;

pub fn patch(application: &Application, change: &Change, dry_run: bool) -> Request {
    let job = application.job().map(|job| (!job.is_dispatched, job.scales_completions));
    let (purpose, query) = match (application.booking.phase, change.booking.phase) {
        _ if dry_run => ("dry-run-admit", "&dryRun=All"),
        (Phase::Queued | Phase::Reserved, Phase::Admitted) => ("admit", ""),
        (Phase::Queued, Phase::Reserved) => ("reserve", ""),
        _ => ("requeue", ""),
    };
    let request =
        Request::new(purpose, "PATCH", format!("{}?fieldManager=muster{query}", application.path));
    request.with(JSON_PATCH, &application.outline.patch(&application.booking, change, job))
}

/// Clears a Job's `startTime`, so that its template can be changed.
pub fn rewind(application: &Application) -> Request {
    let patch = json!({"metadata": {"uid": application.uid()}, "status": {"startTime": null}});
    Request::new("requeue", "PATCH", format!("{}/status", application.path))
        .with(MERGE_PATCH, &patch)
}

fn letter(application: &Application, act: Act) -> Letter {
    Letter {
        uid: application.uid().clone(),
        act,
        serial: application.booking.serial,
        admits: false,
        news: None,
    }
}

impl Admissions {
    /// The next write that moves a job or a pod on.
    pub fn next(&mut self, to: &mut Audience<'_>, now: Time) -> Option<(Request, Letter)> {
        while let Some(uid) = self.due.pop_front() {
            let alarm = match self.cases.get(&uid).map(|case| self.compose(case, to, now)) {
                None => continue,
                Some(Err(alarm)) => alarm,
                Some(Ok((request, letter))) => {
                    let case = self.cases.get_mut(&uid).expect("it is there");
                    let Err(alarm) = case.post.begin(letter.act, now) else {
                        let grant =
                            case.application.booking.grant.as_ref().filter(|_| letter.admits);
                        grant.inspect(|grant| {
                            self.batches.decide(&grant.id, Verdict::Ready, to.desk)
                        });
                        return Some((request, letter));
                    };
                    alarm
                }
            };
            self.set_alarm(&uid, alarm);
        }
        None
    }

    /// The error has the time at which to look again.
    fn compose(
        &self,
        case: &Case,
        to: &Audience<'_>,
        now: Time,
    ) -> Result<(Request, Letter), Option<Time>> {
        let (application, desk) = (&*case.application, &*to.desk);
        let (verdict, patience, lacks_nodes) = self.verdict(application, desk, now);
        let mut situation = self.situation(case, now);
        situation.verdict = verdict;
        // The pods of a group go by what was decided for all of them.
        let grant = application.booking.grant.iter().filter(|grant| grant.fellows == 0);
        let mut queues = grant.flat_map(|grant| to.engine.lineage(&grant.queue));
        situation.is_closed = queues.any(|queue| queue.state != QueueState::Open);
        let (request, act) = match situation.step() {
            Step::Book(change) => {
                return Ok((
                    patch(application, &change, false),
                    booking_letter(application, &change),
                ));
            }
            Step::Open => {
                let request = Request::new("admit", "PATCH", application.path.clone());
                (request.with(JSON_PATCH, &application.outline.opening()), Act::Open)
            }
            Step::Rewind => (rewind(application), Act::Rewind),
            Step::Discard => {
                let timeout = format_span(self.house.rules.ready_timeout);
                let news = Some((
                    "NotScheduled",
                    format!(
                        "its scheduler did not bind it within {timeout} of its admission, so it is deleted to free its quota"
                    ),
                ));
                let request = write::deletion(&application.object.object, None);
                return Ok((request, Letter { news, ..letter(application, Act::Discard) }));
            }
            Step::Wait(alarm) => match case.unproven.as_ref().filter(|_| case.is_in_line()) {
                Some(grant) => {
                    (patch(application, &course::grant(application, grant), true), Act::Try)
                }
                None => self.provision(case, lacks_nodes, desk).ok_or(alarm.or(patience))?,
            },
        };
        Ok((request, letter(application, act)))
    }

    fn situation<'a>(&'a self, case: &'a Case, now: Time) -> Situation<'a> {
        Situation {
            application: &case.application,
            house: &self.house,
            // The engine itself sends a pod's.
            offer: case
                .offer
                .as_ref()
                .filter(|_| case.application.job().is_some() && case.setback.is_none()),
            setback: case.setback.as_ref().map(|(setback, _)| setback),
            shrunk: case.shrunk(),
            is_closed: false,
            verdict: Verdict::Pending,
            deadline: case
                .readiness
                .as_ref()
                .and_then(|it| it.deadline(self.house.rules.ready_timeout)),
            is_quiet: case.is_quiet,
            now,
        }
    }

    /// With when it could change by itself, and whether nodes are yet to be asked for. None are before the checks
    /// have passed.
    fn verdict(
        &self,
        application: &Application,
        desk: &Desk,
        now: Time,
    ) -> (Verdict, Option<Time>, bool) {
        let Some(grant) = &application.booking.grant else {
            return (Verdict::Pending, None, false);
        };
        let (checks, patience) = match (application.job(), self.batches.outcome(grant)) {
            (Some(_), _) => (application.verdict(), None),
            (None, Some(outcome)) => return (outcome.clone(), None, false),
            (None, None) => self.batches.verdict(application, grant, desk, now),
        };
        let key = provisioning::key(application.namespace(), &grant.id);
        let answer = desk.answers.get(&Grant::leader(&grant.id)).and_then(|all| all.get(&key));
        match (answer, application.booking.phase) {
            _ if grant.provisioning.is_none() => (checks, patience, false),
            (Some(answer), Phase::Reserved) => {
                (checks.max(answer.verdict.clone()), patience, false)
            }
            (None, Phase::Reserved) => {
                (checks.clone().max(Verdict::Pending), patience, checks == Verdict::Ready)
            }
            (answer, _) => (
                answer.and_then(|it| it.revocation.clone()).map_or(checks, Verdict::Rejected),
                None,
                false,
            ),
        }
    }

    fn provision(&self, case: &Case, lacks_nodes: bool, desk: &Desk) -> Option<(Request, Act)> {
        let (application, owner) = (&case.application, &case.application.object);
        let grant = application.booking.grant.as_ref().filter(|_| !application.is_over);
        let asked = desk.answers.get(application.uid()).into_iter().flat_map(|all| all.keys());
        let mut asked =
            asked.filter_map(|key| key.strip_prefix(&*owner.object.namespace)?.strip_prefix('/'));
        if let Some(earlier) = asked.find(|id| grant.is_none_or(|grant| grant.id != *id)) {
            return Some((provisioning::cancel(owner, earlier), Act::Cancel));
        }
        let grant =
            grant.filter(|grant| lacks_nodes && Grant::leader(&grant.id) == *application.uid())?;
        let sets = self.pod_sets(case, grant, desk);
        Some(match sets.get(case.supplied) {
            Some((template, _)) => {
                (provisioning::supply(owner, case.supplied, template), Act::Supply)
            }
            None => {
                (provisioning::order(owner, grant, sets.iter().map(|&(_, pods)| pods)), Act::Order)
            }
        })
    }

    /// Each template as its pods will be, with their number.
    fn pod_sets(&self, case: &Case, grant: &Grant, desk: &Desk) -> Vec<(Value, u32)> {
        let of_job = grant
            .roles
            .iter()
            .filter_map(|role| Some((&case.party.as_ref()?.find(&role.name)?.template, role)));
        let of_pods = self.batches.members(grant, desk).filter_map(|pod| match &pod.form {
            Form::Pod { template, .. } => {
                Some((template, pod.booking.grant.as_ref()?.roles.first()?))
            }
            Form::Job(_) => None,
        });
        let mut sets: Vec<(Value, u32)> = Vec::new();
        for (template, role) in of_job.chain(of_pods).filter(|(_, role)| role.pods > 0) {
            let mut template = serde_json::from_str(template).unwrap_or_default();
            place(&mut template, role);
            match sets.iter_mut().find(|(known, _)| *known == template) {
                Some((_, pods)) => *pods += role.pods,
                None => sets.push((template, role.pods)),
            }
        }
        sets
    }

    /// The next write that only tells a job why it waits.
    pub fn next_reason(&mut self, to: &mut Audience<'_>, now: Time) -> Option<(Request, Letter)> {
        for _ in 0..LOOKS {
            let (uid, has_ration) = self.reasons.next(now)?;
            let Some(case) = self.cases.get_mut(&uid) else { continue };
            let Some((wording, is_fault)) = self.reasons.judge(case, has_ration, to, now) else {
                continue;
            };
            if case.post.begin(Act::Tell, now).is_err() {
                self.reasons.look_at(case, now);
                continue;
            }
            case.pace.note_told(now);
            let application = Arc::clone(&case.application);
            let reason = Some(format!("{}: {}", wording.reason, wording.message));
            let change = Change { reason, ..self.situation(&self.cases[&uid], now).unchanged() };
            let request = Request { purpose: "job-reason", ..patch(&application, &change, false) };
            let news = is_fault.then_some((wording.reason, wording.message));
            return Some((request, Letter { news, ..letter(&application, Act::Tell) }));
        }
        None
    }

    /// Returns whether the answer is worth a line in the log.
    pub fn settle(
        &mut self,
        letter: Letter,
        status: u16,
        body: &[u8],
        to: &mut Audience<'_>,
        now: Time,
    ) -> bool {
        let outcome = match letter.act {
            Act::Discard | Act::Cancel if status == 404 => Outcome::Accepted,
            Act::Supply | Act::Order => plain_outcome(status, body),
            _ => patch_outcome(status, body),
        };
        self.tally.admitted += f64::from(letter.admits && outcome == Outcome::Accepted);
        let Some(case) = self.cases.get_mut(&letter.uid) else { return false };
        let failures = case.post.end(&letter, &outcome, &case.application, now);
        let about = case.application.object.clone();
        to.desk.stir(&letter.uid);
        match outcome {
            Outcome::Accepted => {
                case.refusal.take_if(|_| letter.act != Act::Tell);
                case.unproven.take_if(|_| letter.act == Act::Try);
                case.supplied += usize::from(letter.act == Act::Supply);
                if let Some((reason, message)) = letter.news {
                    if letter.act == Act::Book {
                        *self.tally.taken_back.entry(reason).or_default() += 1.0;
                    }
                    to.reporter.rationed_event(about, reason, message, now);
                }
                false
            }
            Outcome::Refused(answer) => {
                match letter.act {
                    Act::Supply | Act::Order => case.set_back(
                        Setback::Failed(format!(
                            "its ProvisioningRequest could not be made: {answer}"
                        )),
                        now,
                    ),
                    Act::Book | Act::Rewind if case.offer.is_some() => {
                        case.unproven = case.offer.take()
                    }
                    Act::Book if letter.admits => case.set_back(
                        Setback::Failed(format!(
                            "the API server refused to let it start: {answer}"
                        )),
                        now,
                    ),
                    _ => {}
                }
                let is_known = case.refusal.is_some();
                case.refusal = case
                    .refusal
                    .take()
                    .filter(|_| letter.act == Act::Tell)
                    .or(Some(answer.clone()));
                if !is_known {
                    to.reporter.rationed_event(
                        about,
                        "WriteRefused",
                        format!("the API server refused Muster's write: {answer}"),
                        now,
                    );
                }
                true
            }
            // That an object has changed or gone meanwhile is nothing unusual.
            _ => failures > 2 || !(status == 404 || is_stale(status, body)),
        }
    }
}

fn booking_letter(application: &Application, change: &Change) -> Letter {
    let (before, after) = (application.booking.phase, change.booking.phase);
    let is_taken_back = matches!(
        (before, after),
        (Phase::Reserved | Phase::Admitted, Phase::Queued | Phase::Evicting)
    );
    let reason =
        change.reason.as_deref().filter(|_| is_taken_back).and_then(|it| it.split_once(": "));
    let news = reason.and_then(|(name, message)| {
        Some((Tally::REASONS.into_iter().find(|it| *it == name)?, message.to_owned()))
    });
    Letter {
        admits: before != after && after == Phase::Admitted,
        news,
        ..letter(application, Act::Book)
    }
}
