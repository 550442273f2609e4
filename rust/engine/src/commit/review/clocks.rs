//! Time limits: the warning, and the end.

use std::sync::Arc;

use itertools::Itertools;

use crate::commit::{Alarm, ClockEvent, Engine, Notice};
use crate::model::{Eviction, Expiry, Span, Time};
use crate::state::{Stage, WorkloadId};

impl Engine {
    pub(crate) fn review_clock(&mut self, id: WorkloadId) {
        let next = self.read_clock(id);
        // Limits are days long, so an alarm that is not needed any more must not be left to ring.
        let before = std::mem::replace(&mut self.roster[id].standing.alarm, next);
        before.inspect(|&time| _ = self.agenda.alarms.remove(&(time, Alarm::Clock(id))));
        self.agenda.alarms.extend(next.map(|time| (time, Alarm::Clock(id))));
    }

    /// Does what is due, and returns when something next will be.
    fn read_clock(&mut self, id: WorkloadId) -> Option<Time> {
        let workload = &mut self.roster[id];
        let end = workload.end()?.stop;
        let run = workload.run.as_mut()?;
        let deadline = workload.standing.limits.max_runtime.map(|limit| run.started + limit);
        if deadline.is_some_and(|deadline| deadline <= self.now) {
            self.agenda.expiring.insert(id);
            return None;
        }
        let length = end.since(run.started).0;
        let warning = run.started + Span(length - self.settings.warn_before.0.min(length / 2));
        let was_warned = std::mem::replace(&mut run.is_warned, warning <= self.now);
        if warning > self.now {
            return Some(warning);
        } else if !was_warned && end > self.now {
            self.tell_time(id, ClockEvent::Near { end });
        }
        deadline
    }

    /// Stops the workloads whose time is up, once it is stored that their owners have had theirs.
    pub(crate) fn expire(&mut self) {
        while let Some(id) = self.agenda.expiring.pop_first() {
            let workload =
                self.roster.workloads.get(id).filter(|workload| workload.count(Stage::SENT) > 0);
            let Some(limit) = workload.and_then(|workload| workload.standing.limits.max_runtime)
            else {
                continue;
            };
            let pods = self.roster.members_at(id, Stage::LIVE).collect_vec();
            let owners =
                pods.iter().filter_map(|&pod| self.top_owner_of(pod)).unique().collect_vec();
            let expiry = Expiry { at: self.now, limit };
            let owners = owners
                .into_iter()
                .map(|(namespace, owner)| self.note_expiry(&namespace, &owner, expiry))
                .collect_vec();
            // A limit that could be escaped by keeping records from being written would be none.
            if owners
                .iter()
                .all(|owner| self.is_estate_stored(owner) || self.is_estate_refused(owner))
            {
                self.tell_time(id, ClockEvent::Up { limit });
                self.evict(pods, Arc::new(Eviction::TimeLimit { limit }));
            } else {
                self.agenda.awaiting_owners.insert(id);
            }
        }
    }

    pub(crate) fn tell_time(&mut self, id: WorkloadId, event: ClockEvent) {
        if let Some(member) = self.spokesman(id) {
            self.notices.push(Notice::Clock { gang: self.gang_name(id).cloned(), member, event });
        }
    }
}
