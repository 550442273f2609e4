//! Gangs that run below their minimum.
//!
//! Kubernetes cannot bind several pods in one write, and members fail. So a gang can be partial. Its
//! lost members' room is then held, its repair goes before all other work, and if it is still partial
//! after the timeout it is released whole. A record keeps the clock and the holds across a restart.

use itertools::Itertools;

use super::outbox::Intent;
use super::{Alarm, Engine, GangEvent, Notice};
use crate::model::{Demand, Eviction, HeldRoom, Record, Span, Tree};
use crate::state::{Account, Allocation, Charter, PodId, Stage, Tally, Tenure, WorkloadId};

/// A gang that is deleted pod by pod, or repaired at once, is partial for a moment. That is not
/// worth a write.
const RECORD_DELAY: Span = Span(200);

/// Members at these stages show that a short gang is not simply finishing.
const TROUBLED: &[Stage] =
    &[Stage::Gated, Stage::Waiting, Stage::Resting, Stage::Leaving, Stage::Failed];

impl Engine {
    /// Lays a workload's members over its tree, with credit for those that succeeded.
    pub(super) fn tally(&mut self, id: WorkloadId, charter: &Charter) -> Tally {
        let workload = &self.roster[id];
        let mut tally = Tally::new(charter.tree.clone(), workload);
        let (Some(gang), Some(began)) = (&workload.gang, workload.began) else { return tally };
        if gang.departed.is_empty() && workload.count(&[Stage::Succeeded]) == 0 {
            return tally;
        }
        // A gang that runs nothing starts with its whole minimum, if it has that many pods.
        let afresh = workload.count(Stage::PLACED) == 0
            && tally.unmet(workload, Stage::UNPLACED).first() != Some(&Tree::ROOT);
        if !afresh {
            gang.departed
                .iter()
                .for_each(|(subgroup, &members)| tally.credit(subgroup.as_ref(), members));
        }

        // Pods of an earlier run under the same name do not count. A pod is of this run if it ended
        // after the run's oldest pod was made, or has the same owner as a live one.
        let members = || workload.members.iter().map(|&pod| (pod, self.roster.member(pod)));
        let live = members().filter(|(_, member)| Stage::LIVE.contains(&member.stage));
        let owners = live.filter_map(|(_, member)| member.owner.clone()).unique().collect_vec();
        let succeeded = members().filter(|(_, member)| member.stage == Stage::Succeeded);
        for pod in succeeded.map(|(pod, _)| pod).collect_vec() {
            let member = self.roster.member_mut(pod);
            member.credited = member.succeeded_at.is_none_or(|ended| ended >= began)
                || member.owner.as_ref().is_some_and(|owner| owners.contains(owner));
            if member.credited && !afresh {
                tally.credit(member.traits.terms.subgroup.as_ref(), 1);
            }
        }
        tally
    }

    pub(super) fn review_gang(&mut self, id: WorkloadId, charter: &Charter, tally: &Tally) {
        self.note_endings(id);
        let workload = &mut self.roster[id];
        let is_whole = tally.partial(workload, &[Stage::Bound], Stage::SENT).is_empty();
        let is_short = !tally.partial(workload, Stage::PLACED, Stage::SENT).is_empty();
        let [bound, binding] = [Stage::Bound, Stage::Binding].map(|stage| workload.count(&[stage]));
        let is_underway = workload.count(&[Stage::Planned, Stage::Binding]) > 0;
        let is_troubled = workload.count(TROUBLED) > 0;
        let is_over = workload.count(Stage::LIVE) + workload.count(&[Stage::Leaving]) == 0;
        if is_whole && workload.count(Stage::UNBOUND) == 0 {
            workload.avoid.clear();
        }

        let gang = workload.gang_mut();
        gang.departed.retain(|subgroup, members| {
            // More credit than the minimum would change nothing but the record.
            let leaf = tally.tree.leaf(subgroup.as_ref());
            *members = leaf.map_or(*members, |leaf| tally.tree.parts[leaf].need.min(*members));
            !is_over
        });
        if bound + binding == 0 {
            gang.started = None;
        }
        // A member that vanished unseen, from a gang that Muster started whole, may have succeeded
        // and been cleaned up. Healthy work is not stopped on a guess.
        gang.bereaved = !is_whole && (gang.bereaved || is_troubled || gang.started.is_none());
        let is_broken = is_short && gang.bereaved;
        if is_whole {
            gang.broken_since = None;
        } else if is_broken && bound > 0 {
            gang.broken_since.get_or_insert(self.now);
        }
        let launched = is_whole && !is_underway && std::mem::take(&mut gang.launching);
        let (since, restoring) = (gang.broken_since, std::mem::take(&mut gang.restoring));

        if !is_broken {
            self.drop_holds(id);
        } else if restoring {
            self.restore_holds(id, &charter.account);
        }
        if let Some(since) = since.filter(|_| is_broken && binding == 0)
            && self.has_passed(since + self.settings.broken_timeout, Alarm::Workload(id))
        {
            self.agenda.overdue.insert(id);
        }
        if launched && bound > 0 {
            let seats =
                self.roster[id].members.iter().filter_map(|&pod| self.roster.pods[pod].allocation);
            let nodes = seats.filter(|&seat| self.ledger[seat].tenure == Tenure::Staying);
            let nodes = nodes.map(|seat| self.ledger[seat].node).unique().count();
            self.announce(id, GangEvent::Started { pods: bound, nodes });
        }
        if self.record_to_store(id).is_some() {
            self.outbox.add_at(Intent::Record(id), self.now + RECORD_DELAY);
        }
    }

    /// Where the cluster does not say when a member succeeded, it is when that was first seen.
    fn note_endings(&mut self, id: WorkloadId) {
        if self.roster[id].count(&[Stage::Succeeded]) > 0 {
            for pod in self.roster[id].members.iter().copied().collect_vec() {
                let member = self.roster.member_mut(pod);
                if member.stage == Stage::Succeeded {
                    member.succeeded_at.get_or_insert(self.now);
                }
            }
        }
    }

    /// Releases the gangs whose time is up and that could not be completed.
    pub(super) fn release_overdue(&mut self) {
        while let Some(id) = self.agenda.overdue.pop_first() {
            let Some(workload) = self.roster.workloads.get(id) else { continue };
            if workload.count(&[Stage::Binding]) > 0 {
                continue;
            }
            let tally = self.tally(id, &self.catalog.charter(workload));
            let workload = &self.roster[id];
            let parts = tally.partial(workload, Stage::PLACED, Stage::SENT);
            let is_doomed = |&pod: &PodId| {
                let member = self.roster.member(pod);
                let mut cohorts = parts.iter().flat_map(|&part| tally.cohorts(part));
                member.stage == Stage::Bound
                    && (parts[..] == [Tree::ROOT]
                        || cohorts.any(|index| workload.cohorts[index].traits == member.traits))
            };
            let victims = workload.members.iter().copied().filter(is_doomed).collect_vec();
            if victims.is_empty() {
                continue;
            }
            let (gang, timeout) = (workload.name.name.clone(), self.settings.broken_timeout);
            self.announce(id, GangEvent::Released { pods: victims.len(), timeout });
            for pod in victims {
                self.evict(pod, Eviction::GangBroken { gang: gang.clone(), timeout });
            }
        }
    }

    /// Holds the room of a member that has just lost its place, in case its gang needs it back. The
    /// hold goes at the next review unless the gang is broken.
    pub(super) fn hold_place_of(&mut self, pod: PodId) {
        let id = self.roster.member(pod).workload;
        if let Some(seat) = self.roster.pods[pod].allocation
            && self.roster[id].count(Stage::SENT) > 0
        {
            let hold = Allocation { tenure: Tenure::Held, pod: None, ..self.ledger[seat].clone() };
            self.roster[id].holds.push(self.ledger.charge(hold));
        }
    }

    fn drop_holds(&mut self, id: WorkloadId) {
        for hold in std::mem::take(&mut self.roster[id].holds) {
            self.ledger.release(hold);
        }
    }

    /// Charges the holds of a stored record, where their room is still free.
    fn restore_holds(&mut self, id: WorkloadId, account: &Account) {
        let stored = self.roster[id].gang_mut().stored.clone().unwrap_or_default();
        for HeldRoom { node, requests, share } in stored.holds {
            let demand =
                self.interners.demands.intern(Demand { requests, share, ports: Vec::new() });
            let Some(node) = self.ledger.find_node(&node) else { continue };
            let room = self.ledger[node].room(Tenure::Held).filter(|room| room.slots(&demand) > 0);
            let Some(pick) = room.map(|room| room.tightest(&demand)) else { continue };
            let cards = pick
                .open
                .into_iter()
                .chain((0..pick.fresh).map(|_| self.ledger.new_card()))
                .collect();
            let account = Some(account.clone());
            let hold = Allocation { node, demand, cards, account, tenure: Tenure::Held, pod: None };
            self.roster[id].holds.push(self.ledger.charge(hold));
        }
    }

    /// What a gang's record should be, if that is not what is stored. `Some(None)` is no record.
    pub(super) fn record_to_store(&self, id: WorkloadId) -> Option<Option<Record>> {
        let workload = self.roster.workloads.get(id)?;
        let gang = workload.gang.as_ref()?;
        // Until a release is through, the record is what would tell a new engine to finish it.
        let is_evicting = |&pod: &PodId| self.roster.member(pod).eviction.is_some();
        if gang.broken_since.is_none()
            && gang.stored.is_some()
            && workload.members.iter().any(is_evicting)
        {
            return None;
        }
        let holds = workload.holds.iter().filter(|_| gang.broken_since.is_some()).map(|&hold| {
            let Allocation { node, demand, .. } = &self.ledger[hold];
            HeldRoom {
                node: self.ledger[*node].name.clone(),
                requests: demand.requests.clone(),
                share: demand.share,
            }
        });
        let record = Record {
            broken_since: gang.broken_since,
            succeeded: gang.departed.clone(),
            holds: holds.collect(),
        };
        Some(Some(record).filter(|record| *record != Record::default()))
            .filter(|record| *record != gang.stored)
    }

    /// Whether a workload without pods must be kept for its description or its record.
    pub(super) fn has_paperwork(&self, id: WorkloadId) -> bool {
        self.roster[id].gang.as_ref().is_some_and(|gang| {
            gang.spec.is_some() || gang.stored.is_some() || self.outbox.contains(Intent::Record(id))
        })
    }

    fn announce(&mut self, id: WorkloadId, event: GangEvent) {
        if let Some(member) = self.spokesman(id) {
            self.notices.push(Notice::Gang { gang: self.roster[id].name.clone(), member, event });
        }
    }
}
