//! Gangs that run below their minimum.
//!
//! Kubernetes cannot bind several pods in one write, and members fail. So a gang can be partial.
//! Its lost members' room is then held, its repair goes before all other work, and if it is still
//! partial after the timeout it is released whole.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::commit::write::outbox::Intent;
use crate::commit::{Alarm, Engine, GangEvent, Notice};
use crate::model::{Eviction, PartId, Span, Tree};
use crate::state::{
    Allocation, Charter, LineId, PodId, Sighting, Stage, Tally, Tenure, Ticket, WorkloadId,
};

/// The most that a repair which waits for holders or a dry run may take past the timeout. After a
/// long outage the timeout has passed before the repair could even begin.
const REPAIR_GRACE: Span = Span::seconds(30);

/// Members at these stages show that a short gang is not simply finishing.
const TROUBLED: &[Stage] =
    &[Stage::Gated, Stage::Waiting, Stage::Resting, Stage::Leaving, Stage::Failed];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    /// Every part that runs has its minimum bound. So has a gang that runs nothing.
    Whole,
    /// What it lacks has been placed, and is not bound yet.
    Mending,
    Broken,
    /// It is short of members that vanished unseen. They may have succeeded and been cleaned up,
    /// and healthy work is not stopped on a guess.
    PerhapsFinishing,
}

impl Engine {
    pub(crate) fn review_gang(&mut self, id: WorkloadId, charter: &Charter, tally: &Tally) {
        let health = self.health(id, tally);
        let workload = &mut self.roster[id];
        let bound = workload.count(&[Stage::Bound]);
        let is_underway = workload.count(&[Stage::Planned, Stage::Binding]) > 0;
        let gang = workload.gang_mut();
        match health {
            Health::Whole => (gang.broken_since, gang.overdue_since) = (None, None),
            Health::Broken if bound > 0 => _ = gang.broken_since.get_or_insert(self.now),
            _ => {}
        }
        let has_started =
            health == Health::Whole && !is_underway && std::mem::take(&mut gang.launching);
        let (broken_since, is_restoring) = (gang.broken_since, std::mem::take(&mut gang.restoring));

        if health == Health::Broken {
            self.withdraw_unsent_binds(id, tally);
            if is_restoring {
                self.restore_holds(id, &charter.account);
            }
        } else {
            self.drop_holds(id);
        }
        if let Some(since) = broken_since
            && self.passed_or_alarm(since + self.settings.broken_timeout, Alarm::Workload(id))
        {
            self.agenda.overdue.insert(id);
        }
        if has_started && bound > 0 {
            self.roster[id].avoid.clear();
            let seats = self
                .roster
                .members_at(id, &[Stage::Bound])
                .filter_map(|pod| self.roster.pods[pod].allocation);
            let nodes = seats.map(|seat| self.ledger[seat].node).unique().count();
            self.announce(id, GangEvent::Started { pods: bound, nodes });
        }
    }

    fn health(&mut self, id: WorkloadId, tally: &Tally) -> Health {
        let workload = &mut self.roster[id];
        let lacks = |stages| !tally.partial(workload, stages, Stage::SENT).is_empty();
        let (lacks_bound, lacks_placed) = (lacks(&[Stage::Bound]), lacks(Stage::PLACED));
        let is_troubled = workload.count(TROUBLED) > 0;
        let gang = workload.gang_mut();
        // Only a gang that Muster started is known to have been whole.
        gang.bereaved = lacks_bound && (gang.bereaved || is_troubled || gang.started.is_none());
        match (lacks_bound, lacks_placed, gang.bereaved) {
            (false, ..) => Health::Whole,
            (true, false, _) => Health::Mending,
            (true, true, true) => Health::Broken,
            (true, true, false) => Health::PerhapsFinishing,
        }
    }

    /// Binding more of a part that cannot be whole would only give more to release.
    fn withdraw_unsent_binds(&mut self, id: WorkloadId, tally: &Tally) {
        let parts = tally.partial(&self.roster[id], Stage::PLACED, Stage::SENT);
        for pod in self.members_in(id, tally, &parts, Stage::Binding) {
            if self.outbox.is_unsent(Intent::Bind(pod)) {
                self.move_to(pod, Stage::Waiting);
            }
        }
    }

    /// Releases the gangs whose time is up and that could not be completed.
    pub(crate) fn release_overdue(&mut self) {
        while let Some(id) = self.agenda.overdue.pop_first() {
            if !self.roster.workloads.contains_key(id) || self.is_about_to_mend(id) {
                continue;
            }
            let tally = self.tally(id, &self.charter(id));
            let parts = tally.partial(&self.roster[id], Stage::SENT, Stage::SENT);
            let victims = self.members_in(id, &tally, &parts, Stage::Bound);
            if victims.is_empty() {
                continue;
            }
            self.roster[id].core_plan.into_iter().for_each(|plan| self.abandon(plan));
            let (gang, timeout) = (self.roster[id].name.name.clone(), self.settings.broken_timeout);
            self.announce(id, GangEvent::Released { pods: victims.len(), timeout });
            self.evict(victims, Arc::new(Eviction::GangBroken { gang, timeout }));
        }
    }

    /// Whatever ends this state also brings the gang up for review, and so back here.
    fn is_about_to_mend(&mut self, id: WorkloadId) -> bool {
        let since = *self.roster[id].gang_mut().overdue_since.get_or_insert(self.now);
        let grace = REPAIR_GRACE.min(self.settings.broken_timeout);
        // Victims must not have gone for nothing.
        let is_repair = |&(line, ticket): &(LineId, Ticket)| {
            ticket.repair.0
                && self.roster[id].claim_in(line).is_some_and(|claim| claim.doomed.is_empty())
        };
        self.roster[id].tickets.iter().any(is_repair)
            || self.roster[id].count(&[Stage::Binding]) > 0
            || self.roster[id].core_plan.is_some_and(|plan| {
                !self.passed_or_alarm(since + grace, Alarm::Workload(id)) || self.is_prepared(plan)
            })
    }

    /// The members of these parts that are at a stage. The root has even those of no known
    /// subgroup.
    fn members_in(
        &self,
        id: WorkloadId,
        tally: &Tally,
        parts: &[PartId],
        stage: Stage,
    ) -> Vec<PodId> {
        let cohorts = parts.iter().flat_map(|&part| tally.cohorts(part));
        let traits: FxHashSet<_> =
            cohorts.map(|index| &self.roster[id].cohorts[index].traits).collect();
        let is_in = |&pod: &PodId| {
            parts == [Tree::ROOT] || traits.contains(&self.roster.member(pod).traits)
        };
        self.roster.members_at(id, &[stage]).filter(is_in).collect()
    }

    /// Holds the room of a member that has just lost its place, in case its gang needs it back. The
    /// hold goes at the next review unless the gang is broken.
    pub(crate) fn hold_place_of(&mut self, pod: PodId) {
        let id = self.roster.member(pod).workload;
        if let Some(seat) = self.roster.pods[pod].allocation
            && self.roster[id].count(Stage::SENT) > 0
        {
            let grants = self.ledger.grants_for_successor(seat);
            let hold = Allocation {
                tenure: Tenure::Held,
                grants,
                pod: None,
                sighting: Sighting::Unbound,
                is_deleted: false,
                ..self.ledger[seat].clone()
            };
            self.roster[id].holds.push(self.ledger.charge(hold));
        }
    }

    pub(crate) fn drop_holds(&mut self, id: WorkloadId) {
        for hold in std::mem::take(&mut self.roster[id].holds) {
            self.ledger.release(hold);
        }
    }

    fn announce(&mut self, id: WorkloadId, event: GangEvent) {
        if let Some(member) = self.spokesman(id) {
            self.notices.push(Notice::Gang { gang: self.roster[id].name.clone(), member, event });
        }
    }
}
