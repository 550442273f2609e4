//! When to look at each subject of a report.

use std::collections::{BTreeMap, VecDeque};

use muster_engine::WorkloadId;
use muster_engine::model::{Name, Span, Time, WorkloadName};
use rustc_hash::FxHashMap;

use super::Ration;
use super::foreign::ForeignKey;
use crate::dialect::DIALECTS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// Stands for its waiting pods and its PodGroup.
    Workload(WorkloadId),
    /// Stands for each Queue.
    Queues,
    /// By UID.
    Pod(Name),
    Queue(Name),
    Group(WorkloadName),
    Reservation(Name),
    /// Stands for each object of a system that Muster has taken over.
    Foreigners,
    Foreign(ForeignKey),
}

#[derive(Default)]
struct Entry {
    is_open: bool,
    /// It changed again while it was open.
    again: bool,
    failures: u32,
}

/// A subject is on the timetable once, however often it is added. It is open from when it is taken
/// until it is closed, so that it never has two writes in flight.
#[derive(Default)]
pub struct Timetable {
    entries: FxHashMap<Subject, Entry>,
    timed: BTreeMap<(Time, u64), Subject>,
    /// There may be very many pods, so they wait behind all else that is due.
    pods: VecDeque<Subject>,
    /// Queues that have news, and wait for the ration.
    rationed: VecDeque<Subject>,
    ration: Ration,
    /// Added while the time was not known.
    untimed: Vec<Subject>,
    added: u64,
}

impl Timetable {
    /// Changes within this time are reported as one, and work that is placed within it gets no reason.
    const SETTLE: Span = Span::seconds(1);

    pub fn contains(&self, subject: &Subject) -> bool {
        self.entries.contains_key(subject)
    }

    /// For a subject that may still be changing.
    pub fn add(&mut self, subject: Subject) {
        if self.register(&subject) {
            self.untimed.push(subject);
        }
    }

    /// For a subject that has had its time to settle.
    pub fn add_due(&mut self, subject: Subject, now: Time) {
        if self.register(&subject) {
            match subject {
                Subject::Pod(_) => self.pods.push_back(subject),
                _ => self.schedule(subject, now),
            }
        }
    }

    /// For a subject that is worth a report at once, even if it was given time to settle. It may then be
    /// looked at twice.
    pub fn hasten(&mut self, subject: Subject, now: Time) {
        self.register(&subject);
        self.schedule(subject, now);
    }

    pub fn start_clocks(&mut self, now: Time) {
        for subject in std::mem::take(&mut self.untimed) {
            self.schedule(subject, now + Self::SETTLE);
        }
    }

    pub fn open(&mut self, now: Time) -> Option<Subject> {
        let due = self.timed.first_entry().filter(|entry| entry.key().0 <= now);
        let subject = match due {
            _ if !self.rationed.is_empty() && self.ration.next() <= now => {
                self.rationed.pop_front()
            }
            Some(entry) => Some(entry.remove()),
            None => self.pods.pop_front(),
        }?;
        let entry = self.entries.entry(subject.clone()).or_default();
        (entry.is_open, entry.again) = (true, false);
        Some(subject)
    }

    /// For an open subject that has something to write. If it must wait, it is opened again in its turn.
    pub fn may_write(&mut self, subject: &Subject, now: Time) -> bool {
        let is_queue = match subject {
            Subject::Foreign((at, _)) => DIALECTS[*at].is_queue() || DIALECTS[*at].is_part(),
            _ => matches!(subject, Subject::Queue(_)),
        };
        if !is_queue || self.ration.take(now) {
            return true;
        }
        self.entries.entry(subject.clone()).or_default().is_open = false;
        self.rationed.push_back(subject.clone());
        false
    }

    pub fn close(&mut self, subject: Subject, succeeded: bool, now: Time) {
        let Some(entry) = self.entries.remove(&subject) else { return };
        if !succeeded || entry.again {
            let failures = if succeeded { 0 } else { entry.failures + 1 };
            self.entries.insert(subject.clone(), Entry { failures, ..Entry::default() });
            self.schedule(subject, now + Span::backoff(failures));
        }
    }

    pub fn next_due(&self, now: Time) -> Option<Time> {
        let is_due = !self.pods.is_empty() || !self.untimed.is_empty();
        let ration = (!self.rationed.is_empty()).then(|| self.ration.next());
        let timed = self.timed.keys().next().map(|&(time, _)| time);
        is_due.then_some(now).or(timed.into_iter().chain(ration).min())
    }

    fn register(&mut self, subject: &Subject) -> bool {
        if let Some(entry) = self.entries.get_mut(subject) {
            entry.again |= entry.is_open;
            return false;
        }
        self.entries.insert(subject.clone(), Entry::default());
        true
    }

    fn schedule(&mut self, subject: Subject, time: Time) {
        self.added += 1;
        self.timed.insert((time, self.added), subject);
    }
}
