//! What is left for a later step to do, and when.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::Engine;

use super::observe::owners::OwnerName;
use crate::model::{Grade, Time};
use crate::state::{
    CardId, Cursor, DeviceClaimId, LineId, NodeId, PlanId, PodId, QueueId, RecordId, WorkloadId,
};

/// Something to look at again when its time has come. One that rings for nothing does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    Workload(WorkloadId),
    Rested(PodId),
    Card(CardId),
    Suspect(NodeId),
    Clock(WorkloadId),
    Record(RecordId),
    Plan(PlanId),
    Line(LineId),
    Zones(NodeId),
    DeviceClaim(DeviceClaimId),
    Reading(NodeId),
    Reservations,
    Stir,
    Berths,
    Budgets,
    VolumeWrites,
    Sample,
    Detachment,
}

/// What the next step has to do, besides reviewing stale workloads and cards.
#[derive(Default)]
pub struct Agenda {
    /// The first step has been taken. Until then, stored records are taken in.
    pub begun: bool,
    pub queues_changed: bool,
    /// How far the sleeping lines have been compared with the ledger.
    pub eased: Cursor,
    pub reshaped: Cursor,
    pub touched: Cursor,
    /// How far what is set aside has followed it.
    pub changed: Cursor,
    pub version: u64,
    /// Waiting workloads whose terms depend on the nodes, as a level does, and the state of the
    /// nodes then.
    pub levelled: BTreeSet<WorkloadId>,
    pub levels_as_of: Cursor,
    /// Those by which waiting work is filed, if there are any to choose among.
    pub grades: Option<BTreeMap<Grade, bool>>,
    /// Nodes with NUMA zones on which there is news of a pod.
    pub sighted: BTreeSet<NodeId>,
    /// Plans that may be able to move on.
    pub preparing: Vec<PlanId>,
    /// Broken gangs whose time is up, unless this step completes them.
    pub overdue: BTreeSet<WorkloadId>,
    pub alarms: BTreeSet<(Time, Alarm)>,
    pub changed_owners: FxHashSet<OwnerName>,
    /// How many berths all estates have.
    pub berths: usize,
    /// Workloads whose claims have victims to evict, and those whose time is up.
    pub claiming: BTreeSet<WorkloadId>,
    pub expiring: BTreeSet<WorkloadId>,
    /// Those of either kind that wait for an owner's record to be stored.
    pub awaiting_owners: BTreeSet<WorkloadId>,
    /// Terminating pods, by when they should be gone.
    pub exits: BTreeSet<(Time, PodId)>,
    /// Counts the changes that the ledger does not show, and how many the last step knew of.
    pub stirs: u64,
    pub stirs_seen: u64,
    /// When time alone may change what a search finds.
    pub recheck: Option<Time>,
    /// When to search again.
    pub reconsider: Option<Time>,
    /// The queues that are being drained, and the state of affairs in which they last were.
    pub draining: Vec<QueueId>,
    pub drained: u64,
}

impl Engine {
    /// When to step again if nothing else happens. Writes that are ready do not count.
    pub fn next_wakeup(&self) -> Option<Time> {
        let alarm = self.agenda.alarms.first().map(|&(time, _)| time);
        [
            self.has_work().then_some(self.now),
            alarm,
            self.outbox.next_due(),
            self.next_stuck(),
            self.agenda.reconsider,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.agenda.queues_changed
            || self.roster.has_stale()
            || self.cards.has_work()
            || self.device_claims.has_work()
            || self.ledger.devices.inventory.is_outdated()
            || self.companies.have_changed()
            || self.lines.any_awake()
            || self.agenda.version != self.ledger.version()
            || !self.agenda.preparing.is_empty()
            || !self.agenda.overdue.is_empty()
            || !self.agenda.changed_owners.is_empty()
            || !self.agenda.claiming.is_empty()
            || !self.agenda.expiring.is_empty()
            || !self.records.unchecked.is_empty()
            || self.lines.unblocked
            || self.reservations.is_urgent
            || self.moves.has_work()
            || self.agenda.stirs != self.agenda.stirs_seen
            || self.agenda.reconsider.is_some_and(|time| time <= self.now)
    }

    /// Whether `time` has passed. If not, this sets an alarm for it.
    pub(crate) fn passed_or_alarm(&mut self, time: Time, alarm: Alarm) -> bool {
        if time > self.now {
            self.agenda.alarms.insert((time, alarm));
        }
        time <= self.now
    }

    pub(crate) fn ring_alarms(&mut self) {
        self.give_up_on_stuck_pods();
        if self.agenda.recheck.take_if(|time| *time <= self.now).is_some() {
            self.agenda.stirs += 1;
        }
        while let Some(&(time, alarm)) = self.agenda.alarms.first()
            && time <= self.now
        {
            self.agenda.alarms.pop_first();
            match alarm {
                Alarm::Workload(id) | Alarm::Clock(id) => self.roster.touch(id),
                Alarm::Record(id) => self.records.unchecked.push(id),
                Alarm::Line(id) if self.lines.get(id).is_some() => {
                    self.lines.wake(&self.ledger, id)
                }
                Alarm::Line(_) => {}
                Alarm::Plan(id) => self.agenda.preparing.push(id),
                Alarm::DeviceClaim(id) => self.device_claims.touch(id),
                Alarm::Zones(node) => self.ledger.reconcile_zones(node),
                Alarm::Budgets => {
                    self.budgets.forgive(self.now);
                    self.agenda.stirs += 1;
                }
                Alarm::VolumeWrites => self.ledger.forget_old_volume_writes(self.now),
                Alarm::Berths => self.release_lapsed_berths(),
                Alarm::Sample | Alarm::Detachment | Alarm::Stir => self.agenda.stirs += 1,
                Alarm::Reading(node) => self.ledger.note_news_of(node),
                Alarm::Reservations => self.reservations.is_urgent = true,
                Alarm::Rested(pod) => self.end_rest(pod),
                Alarm::Card(card) => self.cards.touch(card),
                Alarm::Suspect(node) => self.refresh_access(node),
            }
        }
    }
}
