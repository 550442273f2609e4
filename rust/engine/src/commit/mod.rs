//! From facts to decisions to writes.
//!
//! Facts only update the state and mark what they touch as stale ([`observe`], [`pods`], [`affiliation`], [`holders`], [`zones`], [`device_claims`]),
//! so they may come in any order. A [`Engine::step`] then reviews what is stale ([`companies`], [`review`], [`requests`],
//! [`broken`], [`cards`]) and places what it can ([`schedule`], [`grades`]). A placement becomes a plan, which is
//! prepared and launched ([`plan`], [`volumes`], [`reserving`]). Work that finds no room looks for some among the running work
//! ([`contend`]), and either evicts ([`claims`], [`evictions`]) or gathers ([`gathering`]). The writes that all this calls for wait in an outbox until the
//! caller has room for them, and their outcomes come back ([`writes`]). Work that others will bind takes the same way ([`entry`]).
//! Some room is kept from new pods ([`aside`]), for [`reservations`] or for its node's [`load`], which may also move pods ([`rebalancing`]).
//! People's questions are answered by [`report`], [`survey`], the [`meter`] and a [`rehearsal`].

mod affiliation;
mod aside;
mod broken;
mod cards;
mod churn;
mod claims;
mod clocks;
mod companies;
mod contend;
mod credit;
mod demand;
mod device_claims;
mod effort;
mod entry;
mod evictions;
mod futility;
mod gathering;
mod grades;
mod history;
mod holders;
mod holds;
mod lasting;
mod load;
mod meter;
mod needs;
mod notice;
mod observe;
mod outbox;
mod owners;
mod passage;
mod plan;
mod pods;
mod rebalancing;
mod record;
mod rehearsal;
mod report;
mod requests;
mod reservations;
mod reserving;
mod review;
mod schedule;
mod siting;
mod stages;
mod survey;
mod volumes;
mod waking;
mod writes;
mod zones;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use slotmap::SlotMap;

use self::cards::Cards;
use self::churn::Churn;
use self::companies::Companies;
use self::device_claims::DeviceClaims;
use self::effort::Effort;
pub use self::effort::Searches;
pub use self::entry::Launched;
use self::entry::Notional;
use self::evictions::Chronicle;
pub use self::evictions::Evicted;
use self::futility::Futility;
use self::history::Sampling;
pub use self::lasting::Reopened;
use self::load::Loads;
use self::meter::Meter;
pub use self::meter::{MeterMark, MeterReading, Payer, Spent};
pub use self::notice::{ClockEvent, GangEvent, HolderFault, Notice};
use self::outbox::Outbox;
use self::owners::{Estate, OwnerName};
use self::rebalancing::Moves;
use self::record::Records;
pub use self::rehearsal::{Curtain, Happening, PodTurn, Rehearsal};
pub use self::report::{Census, GangPhase, GangStatus, QueueStatus};
use self::reservations::Reservations;
pub use self::reserving::{ClaimChange, NewAllotment};
pub use self::survey::{GpuUse, NodeSurvey, SharedCard, WorkloadSurvey};
pub use self::writes::{Errand, Outcome, Write};
use crate::evict::Field;
use crate::model::{
    ClaimBody, Company, Crowd, Demand, Explanation, Filter, Grade, Interned, Interner, Name, Needs,
    Owner, PodTerm, Rules, Settings, Shape, Time,
};
use crate::place::{Placer, holder_requests};
use crate::share::{Backlog, Lines};
use crate::state::{
    Budgets, CardId, Catalog, Charter, ChronicleId, ClaimId, Cursor, Ledger, LineId, NodeId,
    PlanId, PodId, QueueId, RecordId, Roster, Traits, WorkloadId,
};

/// Something to look at again when its time has come. One that rings for nothing does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Workload(WorkloadId),
    Rested(PodId),
    Card(CardId),
    Suspect(NodeId),
    Clock(WorkloadId),
    Record(RecordId),
    Plan(PlanId),
    Zones(NodeId),
    Claim(ClaimId),
    Reading(NodeId),
    Reservations,
    Stir,
    Berths,
    Sample,
    Detachment,
}

#[derive(Default)]
struct Interners {
    labels: Interner<(Name, Name)>,
    demands: Interner<Demand>,
    rules: Interner<Rules>,
    shapes: Interner<Shape>,
    traits: Interner<Traits>,
    terms: Interner<PodTerm>,
    crowds: Interner<Crowd>,
    companies: Interner<Company>,
    owners: Interner<Owner>,
    bodies: Interner<ClaimBody>,
    filters: Interner<Filter>,
    needs: Interner<Needs>,
}

/// What the next step has to do, besides reviewing stale workloads and cards.
#[derive(Default)]
struct Agenda {
    /// The first step has been taken. Until then, stored records are taken in.
    begun: bool,
    queues_changed: bool,
    /// How far the sleeping lines have been compared with the ledger.
    eased: Cursor,
    reshaped: Cursor,
    touched: Cursor,
    /// How far what is set aside has followed it.
    changed: Cursor,
    version: u64,
    /// Waiting workloads whose terms depend on the nodes, as a level does, and the state of the nodes then.
    levelled: BTreeSet<WorkloadId>,
    levels_as_of: Cursor,
    /// Those by which waiting work is filed, if there are any to choose among.
    grades: Option<BTreeMap<Grade, bool>>,
    /// Nodes with NUMA zones on which there is news of a pod.
    sighted: BTreeSet<NodeId>,
    /// Plans that may be able to move on.
    preparing: Vec<PlanId>,
    /// Broken gangs whose time is up, unless this step completes them.
    overdue: BTreeSet<WorkloadId>,
    alarms: BTreeSet<(Time, Alarm)>,
    changed_owners: FxHashSet<OwnerName>,
    /// How many berths all estates have.
    berths: usize,
    /// Workloads whose claims have victims to evict, and those whose time is up.
    claiming: BTreeSet<WorkloadId>,
    expiring: BTreeSet<WorkloadId>,
    /// Those of either kind that wait for an owner's record to be stored.
    awaiting_owners: BTreeSet<WorkloadId>,
    /// Terminating pods, by when they should be gone.
    exits: BTreeSet<(Time, PodId)>,
    /// Counts the changes that the ledger does not show, and how many the last step knew of.
    stirs: u64,
    stirs_seen: u64,
    /// When time alone may change what a search finds.
    recheck: Option<Time>,
    /// When to search again.
    reconsider: Option<Time>,
    /// The queues that are being drained, and the state of affairs in which they last were.
    draining: Vec<QueueId>,
    drained: u64,
}

pub struct Engine {
    now: Time,
    settings: Settings,
    catalog: Catalog,
    ledger: Ledger,
    roster: Roster,
    companies: Companies,
    cards: Cards,
    device_claims: DeviceClaims,
    lines: Lines,
    backlog: Backlog,
    placer: Placer,
    budgets: Budgets,
    estates: FxHashMap<OwnerName, Estate>,
    /// The workloads for which room is being gathered.
    gatherers: Vec<WorkloadId>,
    reservations: Reservations,
    loads: Loads,
    moves: Moves,
    /// Kept within a step, until a pod in it loses its room or is spared.
    field: Option<Field>,
    futility: Futility,
    effort: Effort,
    churn: Churn,
    notional: Notional,
    sampling: Sampling,
    meter: Meter,
    records: Records,
    chronicles: SlotMap<ChronicleId, Chronicle>,
    outbox: Outbox,
    agenda: Agenda,
    interners: Interners,
    holder_demand: Interned<Demand>,
    notices: Vec<Notice>,
    /// Lines' explanations, for as long as nothing changes.
    explained: FxHashMap<LineId, Explanation>,
    revision: u64,
}

impl Default for Engine {
    fn default() -> Self {
        let mut interners = Interners::default();
        let holder = Demand { requests: holder_requests(), ..Demand::default() };
        Self {
            now: Time::default(),
            settings: Settings::default(),
            catalog: Catalog::default(),
            ledger: Ledger::default(),
            roster: Roster::default(),
            companies: Companies::default(),
            cards: Cards::default(),
            device_claims: DeviceClaims::default(),
            lines: Lines::default(),
            backlog: Backlog::default(),
            placer: Placer::default(),
            budgets: Budgets::default(),
            estates: FxHashMap::default(),
            gatherers: Vec::new(),
            reservations: Reservations::default(),
            loads: Loads::default(),
            moves: Moves::default(),
            field: None,
            futility: Futility::default(),
            effort: Effort::default(),
            churn: Churn::default(),
            notional: Notional::default(),
            sampling: Sampling::default(),
            meter: Meter::default(),
            records: Records::default(),
            chronicles: SlotMap::default(),
            outbox: Outbox::default(),
            agenda: Agenda { queues_changed: true, ..Agenda::default() },
            holder_demand: interners.demands.intern(holder),
            interners,
            notices: Vec::new(),
            explained: FxHashMap::default(),
            revision: 0,
        }
    }
}

impl Engine {
    /// Works on what changed. Call it only when the facts of every kind are up to date, and before
    /// asking for writes or reports. Its work is bounded; [`Engine::next_wakeup`] tells if more is left.
    pub fn step(&mut self, now: Time) {
        self.now = now;
        self.ring_alarms();
        self.outbox.ring(now);
        if !self.has_work() {
            return self.follow_meter();
        }
        self.revision += 1;
        self.explained.clear();
        let is_first = !std::mem::replace(&mut self.agenda.begun, true);

        self.ledger.survey(|node| self.cards.any_on(node));
        self.placer.learn(&self.ledger);
        self.rebuild_queues();
        self.follow_grades();
        self.review_device_claims();
        self.update_companies();
        self.follow_zones(is_first);
        let next = self.ledger.give_up_on_detachments(now, self.settings.exit_timeout);
        self.agenda.alarms.extend(next.map(|time| (time, Alarm::Detachment)));
        self.recheck_levels();
        self.apply_inheritance();
        self.review_stale();
        if is_first {
            self.restore_records();
        }
        self.expire();
        self.apply_inheritance();
        self.review_stale();
        self.follow_nodes();
        self.review_reservations();
        self.rebalance();
        self.review_stale();
        self.sample_use();
        if self.cards.any_idle() && self.backlog.wants_whole_gpus() {
            // Otherwise a stream of sharers could keep a card from whole-GPU pods that rank higher.
            self.close_idle_cards(|card| card.was_used);
            self.review_stale();
        }
        if self.schedule() {
            self.release_overdue();
            self.close_idle_cards(|_| true);
            self.review_stale();
        }
        self.drain();
        self.carry_out_claims();
        self.review_stale();
        self.prepare_plans();
        self.review_stale();
        self.review_device_claims();
        self.check_records();
        self.follow_nodes();
        self.sample_use();
        self.follow_meter();
        self.adjourn();
        self.agenda.stirs_seen = self.agenda.stirs;
    }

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

    /// Grows whenever a step finds that something has changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn has_work(&self) -> bool {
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

    fn charter(&self, id: WorkloadId) -> Charter {
        self.catalog.charter(&self.roster[id], &self.ledger.queues)
    }

    fn review_stale(&mut self) {
        loop {
            if !self.companies.outdated.is_empty() {
                self.update_companies();
            } else if let Some(card) = self.cards.next_stale() {
                self.review_card(card);
            } else if let Some(workload) = self.roster.next_stale() {
                self.review(workload);
            } else {
                return;
            }
        }
    }

    /// Whether `time` has passed. If not, this sets an alarm for it.
    fn passed_or_alarm(&mut self, time: Time, alarm: Alarm) -> bool {
        if time > self.now {
            self.agenda.alarms.insert((time, alarm));
        }
        time <= self.now
    }

    fn ring_alarms(&mut self) {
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
                Alarm::Plan(id) => self.agenda.preparing.push(id),
                Alarm::Claim(id) => self.device_claims.touch(id),
                Alarm::Zones(node) => self.ledger.reconcile_zones(node),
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
