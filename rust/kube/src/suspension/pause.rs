//! From the first victim of a job to its being suspended. Its victims' deletions wait meanwhile, but not for long:
//! whatever goes wrong here leaves an ordinary eviction.

use std::collections::BTreeSet;

use muster_engine::model::{Eviction, GroupSpec, Name, Time};
use serde_json::Value;

use super::memo::{Memo, Sample};
use super::{Suspensions, Switch};
use crate::grouping::State;
use crate::read::Audience;
use crate::stand_ins::{COURTESY, PATIENCE, sends_back};

pub struct Pause {
    gang: GroupSpec,
    /// Its controller could delete these before they have been told why they go.
    unmarked: BTreeSet<Name>,
    samples: Vec<Sample>,
    is_asked: bool,
    until: Time,
}

impl Suspensions {
    pub fn hear_eviction(&mut self, pod: &Name, why: &Eviction, to: &mut Audience<'_>, now: Time) {
        if !(self.is_on && sends_back(why) && to.engine.is_leaving_whole(pod)) {
            return;
        }
        let Some(job) = to.grouping.job_of(pod) else { return };
        if !job.facts.may_be_suspended || job.facts.is_suspended {
            return;
        }
        let uid = job.uid.clone();
        let pause = self.pauses.entry(uid.clone()).or_insert_with(|| {
            self.alarms.insert((now + PATIENCE, uid.clone()));
            let (unmarked, samples) = Default::default();
            Pause {
                gang: to.grouping.needs_again(pod),
                unmarked,
                samples,
                is_asked: false,
                until: now + PATIENCE,
            }
        });
        pause.unmarked.insert(pod.clone());
        to.grouping.set_paused(&uid, true);
        to.grouping.set_watched(&uid, true);
    }

    /// Takes the answer to a victim's marking, which is the pod if it was accepted.
    pub fn hear_mark(&mut self, pod: &Name, answer: &[u8], to: &mut Audience<'_>, now: Time) {
        let Some((uid, pause)) = self.pauses.iter_mut().find(|(_, it)| it.unmarked.contains(pod))
        else {
            return;
        };
        pause.unmarked.remove(pod);
        pause.until = now + PATIENCE;
        let (role, is_one_of_many) = to.grouping.role_of(pod);
        let shown = || serde_json::from_slice::<Value>(answer).unwrap_or_default();
        match pause.samples.iter_mut().find(|sample| sample.role == role) {
            Some(sample) if is_one_of_many => sample.generalise(&shown()),
            Some(_) => {}
            None => {
                let terms = to.engine.terms_of(pod);
                pause
                    .samples
                    .extend(terms.and_then(|it| Sample::new(&shown(), role, it, is_one_of_many)));
            }
        }
        if pause.unmarked.is_empty() {
            self.alarms.insert((now, uid.clone()));
        }
    }

    pub(super) fn delays(&self, pod: &Name, to: &Audience<'_>, now: Time) -> bool {
        let pause = || self.pauses.get(&to.grouping.top_of(pod)?);
        !self.pauses.is_empty() && pause().is_some_and(|pause| now < pause.until)
    }

    pub(super) fn advance_pause(&mut self, uid: &Name, to: &mut Audience<'_>, now: Time) {
        let Some(pause) = self.pauses.get_mut(uid) else { return };
        pause.unmarked.retain(|pod| to.grouping.state_of(pod) == Some(State::Bound));
        let job = to.grouping.job(uid);
        if pause.unmarked.is_empty() && !std::mem::replace(&mut pause.is_asked, true) {
            let is_free = job.as_ref().is_some_and(|job| !job.facts.is_suspended);
            let memo = Memo::write(&pause.gang, &pause.samples, &to.grouping.pool, now);
            match memo.filter(|_| is_free) {
                None => pause.until = now,
                memo => {
                    pause.until = now + PATIENCE;
                    self.switches.insert(uid.clone(), Switch { memo, failures: 0, due: Some(now) });
                }
            }
        }
        let is_emptied = job.is_none_or(|job| job.facts.memo.is_some())
            && to.grouping.pods_below(uid).iter().all(|(_, state)| *state != State::Bound);
        if pause.until <= now || is_emptied {
            self.pauses.remove(uid);
            self.switches.retain(|job, switch| job != uid || switch.memo.is_none());
            to.grouping.set_paused(uid, false);
        } else {
            self.alarms.insert((pause.until, uid.clone()));
        }
    }

    pub(super) fn end_pause(&mut self, uid: &Name, is_suspended: bool, now: Time) {
        if let Some(pause) = self.pauses.get_mut(uid) {
            pause.until = if is_suspended { now + COURTESY } else { now };
            self.alarms.insert((pause.until, uid.clone()));
        }
    }
}
