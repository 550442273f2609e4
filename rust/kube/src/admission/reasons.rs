//! Telling queued jobs why they wait.
//!
//! Each reason is a write to the job, and a long queue must not slow its own admissions down. So only faults are
//! told at once. The rest are rationed, the newest first, and a job that has been told waits longer each time.

use std::collections::BTreeSet;

use muster_engine::model::{Name, Span, Time};

use super::case::Case;
use super::course::EXPIRED;
use super::headcount::MOST_WAITING;
use crate::names::shortened;
use crate::read::Audience;
use crate::report::{Cause, LONGEST_PART, Ration, Sight, Wording};

/// Work that is admitted within this time is given no reason.
const SETTLE: Span = Span::seconds(1);
const LONGEST_PAUSE: u64 = 300;
/// Those that the job's owner or an operator must act on.
const FAULTS: [&str; 6] = [
    "InvalidRequest",
    "QueueNotFound",
    "QueueInvalid",
    "QueueForbidden",
    "AdmissionRefused",
    EXPIRED,
];

/// How soon a job is told again.
#[derive(Default)]
pub struct Pace {
    is_listed: bool,
    told: u32,
    not_before: Time,
}

impl Pace {
    /// For a job that has changed.
    pub fn hasten(&mut self) {
        (self.told, self.not_before) = (0, Time::default());
    }

    pub fn note_told(&mut self, now: Time) {
        self.told += 1;
        self.not_before = now + Span::seconds(2u64.saturating_pow(self.told).min(LONGEST_PAUSE));
    }
}

#[derive(Default)]
pub struct Reasons {
    looks: BTreeSet<(Time, Name)>,
    rationed: Vec<Name>,
    ration: Ration,
}

impl Reasons {
    /// For a job whose reason may have changed.
    pub fn look_at(&mut self, case: &mut Case, now: Time) {
        if case.is_in_line()
            && case.application.job().is_some()
            && !std::mem::replace(&mut case.pace.is_listed, true)
        {
            self.looks
                .insert((case.pace.not_before.max(now + SETTLE), case.application.uid().clone()));
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        let ration = (!self.rationed.is_empty()).then_some(self.ration.next());
        self.looks.first().map(|&(time, _)| time).into_iter().chain(ration).min()
    }

    /// The next job to [judge](Self::judge), and whether it may have a ration.
    pub fn next(&mut self, now: Time) -> Option<(Name, bool)> {
        if self.looks.first().is_some_and(|&(time, _)| time <= now) {
            return self.looks.pop_first().map(|(_, uid)| (uid, false));
        }
        self.rationed.pop_if(|_| self.ration.next() <= now).map(|uid| (uid, true))
    }

    /// What to write now, and whether that is a fault.
    pub fn judge(
        &mut self,
        case: &mut Case,
        has_ration: bool,
        to: &mut Audience<'_>,
        now: Time,
    ) -> Option<(Wording, bool)> {
        case.pace.is_listed = false;
        let shown = case.application.reason().map(|(name, message)| Cause::new(name, message));
        let wording = reason(case, to).filter(|it| Some(it.cause()) != shown)?;
        let is_fault = FAULTS.contains(&wording.reason);
        if !is_fault && !has_ration {
            case.pace.is_listed = true;
            self.rationed.push(case.application.uid().clone());
            return None;
        } else if !is_fault {
            self.ration.take(now);
        }
        Some((wording, is_fault))
    }
}

fn reason(case: &Case, to: &mut Audience<'_>) -> Option<Wording> {
    match case.room.as_ref().filter(|_| case.is_in_line()) {
        Some(room) => {
            let explanation = to.engine.gang_status(&room.gang)?.explanation?;
            Some(to.reporter.word(&explanation, Sight::of(&room.gang.namespace)))
        }
        None => exclusion(case),
    }
}

/// Why a job that is in line asks for no room.
pub fn exclusion(case: &Case) -> Option<Wording> {
    let (reason, message) = match (&case.room, &case.party, &case.refusal) {
        _ if !case.is_in_line() || case.room.is_some() => return None,
        _ if case.application.booking.expired => (EXPIRED, "it has had its time. Delete it, and submit it again if need be".to_owned()),
        (_, _, Some(answer)) if case.unproven.is_some() => (
            "AdmissionRefused",
            format!("the API server refused to let it start: {answer}. Remove what refuses it; Muster keeps trying"),
        ),
        (_, None, _) => ("WaitingForTemplate", "its controller has not made the object that describes its pods. That controller's Events or log tell why".to_owned()),
        (_, Some(party), _) if party.flaw.is_some() => ("InvalidRequest", shortened(party.flaw.as_ref()?, LONGEST_PART)),
        _ if case.kept_out.is_some() => (
            "WaitingInLine",
            format!("the jobs that wait in its namespace have {MOST_WAITING} pods between them, and no more are considered. It has its turn when some have started"),
        ),
        _ => ("WaitingForPods", "it has pods that it was not admitted with. It is queued when its controller has deleted them".to_owned()),
    };
    Some(Wording { reason, message: format!("{message}.") })
}
