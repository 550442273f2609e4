//! Admitting suspended jobs and gated pods, whichever scheduler will bind them.
//!
//! The [`desk`] has what the cluster shows. A job becomes a [`party`], which waits in the engine as a gang of
//! stand-ins ([`room`]), so it has the same queues, order, holds and evictions as any other. The engine's binds for
//! them are never sent: they become an [`offer`], which is stored on the job as its [`booking`] in the write that
//! unsuspends it. A gated pod waits as itself, and its bind becomes the write that lifts its gate ([`errands`]).
//! Whatever else is to be written follows from how each stands ([`course`], [`writes`]).

mod application;
mod batches;
mod booking;
mod case;
mod course;
mod desk;
mod door;
mod errands;
mod headcount;
mod house;
mod offer;
mod outline;
mod parting;
mod party;
mod post;
mod provisioning;
mod readiness;
mod reasons;
mod room;
mod serving;
mod status;
mod writes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use itertools::Itertools;
use muster_engine::model::{Name, Time};
use rustc_hash::FxHashMap;

pub use self::application::{Application, is_our_gate};
use self::batches::Batches;
pub use self::booking::{Booking, Link, PAUSED};
use self::case::Case;
use self::desk::Guests;
pub use self::desk::{Desk, Guest};
pub use self::door::{Door, ORIGIN};
pub use self::errands::Handling;
use self::headcount::Headcounts;
pub use self::house::House;
pub use self::party::UNCOUNTED_CLAIMS;
pub use self::post::{Letter, patch_outcome};
pub use self::provisioning::Answer;
use self::reasons::Reasons;
use self::room::Room;
use crate::read::Audience;

#[derive(Default)]
pub struct Tally {
    pub admitted: f64,
    /// By the reason that each was given.
    pub taken_back: BTreeMap<&'static str, f64>,
}

/// Jobs and pods go by their UIDs.
#[derive(Default)]
pub struct Admissions {
    house: House,
    /// Grows when the settings change. With that of the grouping, it tells that parties are out of date.
    edition: u64,
    epoch: u64,
    cases: FxHashMap<Name, Case>,
    batches: Batches,
    headcounts: Headcounts,
    alarms: BTreeSet<(Time, Name)>,
    /// Those that may have something to write.
    due: VecDeque<Name>,
    reasons: Reasons,
    pub tally: Tally,
}

impl Admissions {
    pub fn configure(&mut self, house: House) {
        self.edition += u64::from(house != self.house);
        self.house = house;
    }

    /// Call before each step of the engine.
    pub fn catch_up(&mut self, to: &mut Audience<'_>, now: Time) {
        if std::mem::replace(&mut self.epoch, self.edition + to.grouping.epoch) != self.epoch {
            let all = self.cases.iter().map(|(uid, case)| (case.application.created, uid));
            all.sorted().for_each(|(_, uid)| to.desk.stir(uid));
        }
        while let Some((_, uid)) = self.alarms.first().filter(|(time, _)| *time <= now) {
            to.desk.stir(uid);
            self.alarms.pop_first();
        }
        while to.desk.has_news() {
            // A job that has gone gives up its gang's name before a namesake takes that.
            let stirred =
                to.desk.take_stirred().into_iter().sorted_by_key(|uid| to.desk.knows(uid));
            stirred.for_each(|uid| self.follow(&uid, to, now));
        }
    }

    fn follow(&mut self, uid: &Name, to: &mut Audience<'_>, now: Time) {
        let after = to.desk.applications.get(uid).cloned();
        let before = self.cases.get(uid).map(|case| Arc::clone(&case.application));
        let is_news = before.as_ref().map(Arc::as_ptr) != after.as_ref().map(Arc::as_ptr);
        if is_news {
            self.batches.follow(uid, [before.as_deref(), after.as_deref()], to.desk, now);
        }
        let Some(application) = after else { return self.close(uid, to) };
        let case =
            self.cases.entry(uid.clone()).or_insert_with(|| Case::new(Arc::clone(&application)));
        case.observe(Arc::clone(&application));
        self.due.push_back(uid.clone());
        if application.job().is_none() {
            return;
        }
        let waiting = |case: &Case| case.room.as_ref().map_or(0, Room::waiting_pods);
        let gang = |case: &Case| case.room.as_ref().map(|room| room.gang.clone());
        let (waited, was_in) = (waiting(case), gang(case));
        case.follow(
            (&self.house, self.epoch),
            self.headcounts.space(&application, waited),
            to,
            now,
        );
        self.headcounts.update(&application, [waited, waiting(case)], case.kept_out, to.desk);
        if was_in != gang(case) {
            was_in.inspect(|gang| to.stand_ins.leave(gang));
            gang(case).inspect(|gang| to.stand_ins.enter(uid, gang));
        }
        self.reasons.look_at(case, now);
    }

    fn close(&mut self, uid: &Name, to: &mut Audience<'_>) {
        self.set_alarm(uid, None);
        let (case, mut none) = (self.cases.remove(uid), Guests::new());
        if let Some(case) = case.as_ref().filter(|case| case.application.job().is_some()) {
            let waited = case.room.as_ref().map_or(0, Room::waiting_pods);
            self.headcounts.update(&case.application, [waited, 0], None, to.desk);
            if case.holds_pods {
                to.grouping.set_paused(uid, false);
            }
        }
        let guests = to.desk.guests.get_mut(uid).unwrap_or(&mut none);
        if let Some(room) = case.and_then(|case| case.room) {
            to.stand_ins.leave(&room.gang);
            room.close(guests, to.engine);
        }
        room::lodge(guests, None, to.engine);
    }

    fn set_alarm(&mut self, uid: &Name, time: Option<Time>) {
        let Some(case) = self.cases.get_mut(uid) else { return };
        std::mem::replace(&mut case.alarm, time)
            .map(|before| self.alarms.remove(&(before, uid.clone())));
        self.alarms.extend(time.map(|time| (time, uid.clone())));
    }

    /// Whether [`Admissions::catch_up`] has anything to do, besides the desk's news.
    pub fn is_behind(&self, grouping_epoch: u64, now: Time) -> bool {
        self.epoch != self.edition + grouping_epoch
            || self.alarms.first().is_some_and(|&(time, _)| time <= now)
    }

    /// Writes count only if there is room for them.
    pub fn next_due(&self, (has_room, may_report): (bool, bool), now: Time) -> Option<Time> {
        let writes = (has_room && !self.due.is_empty()).then_some(now);
        let alarm = self.alarms.first().map(|&(time, _)| time);
        [writes, alarm, self.reasons.next_due().filter(|_| may_report)].into_iter().flatten().min()
    }

    /// How many jobs and gated pods there are with each value of the label.
    pub fn census(&self) -> BTreeMap<&'static str, u32> {
        let mut counts = BTreeMap::from(
            ["Queued", "Reserved", "Admitted", "Evicting", PAUSED].map(|it| (it, 0)),
        );
        for application in
            self.cases.values().map(|case| &case.application).filter(|it| !it.is_over)
        {
            let label =
                if application.is_paused() { PAUSED } else { application.booking.phase.label() };
            *counts.entry(label).or_default() += 1;
        }
        counts
    }
}
