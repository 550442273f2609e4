//! From facts to decisions to writes. Each part is a set of methods of the one [`Engine`].
//!
//! ```text
//! observe -> review -> schedule -> prepare -> write
//!                        |  ^
//!                        v  |
//!                       contend
//! ```
//!
//! | Part | Does |
//! | --- | --- |
//! | [`observe`] | Takes in facts, and marks what they touch as stale. |
//! | [`review`] | Works out what a stale workload asks for, and puts it in lines. |
//! | [`schedule`] | Gives each line its turn at the free room. |
//! | [`contend`] | Looks among the running work for a line that found none, and evicts. |
//! | [`prepare`] | Gets placed pods their holders, volumes and devices, and launches their binds. |
//! | [`mod@write`] | Hands out writes, takes in how they ended, and recovers after a restart. |
//! | [`aside`] | Keeps room from new pods, for reservations and on hot nodes. |
//! | [`answer`] | Answers questions. |
//!
//! [`Engine::step`] runs them in order, and the [`agenda`] has what is left for a later step.

mod agenda;
mod answer;
mod aside;
mod contend;
mod interners;
mod notice;
mod observe;
mod prepare;
mod review;
mod schedule;
mod write;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use self::agenda::{Agenda, Alarm};
pub use self::answer::census::Census;
pub use self::answer::lasting::Reopened;
use self::answer::meter::Meter;
pub use self::answer::meter::{MeterMark, MeterReading, Payer, Spent};
pub use self::answer::nodes::{GpuUse, NodeSurvey, SharedCard};
pub use self::answer::rehearsal::{Curtain, Happening, PodTurn, Rehearsal};
pub use self::answer::status::{GangPhase, GangStatus, QueueStatus};
pub use self::answer::survey::WorkloadSurvey;
use self::aside::load::Loads;
use self::aside::rebalancing::Moves;
use self::aside::reservations::Reservations;
use self::contend::churn::Churn;
use self::contend::effort::Effort;
pub use self::contend::effort::Searches;
use self::contend::evictions::Chronicle;
pub use self::contend::evictions::Evicted;
use self::contend::futility::Futility;
use self::interners::Interners;
pub use self::notice::{ClockEvent, GangEvent, HolderFault, Notice};
use self::observe::companies::Companies;
use self::observe::owners::{Estate, OwnerName};
pub use self::prepare::allotting::{ClaimChange, NewAllotment};
use self::prepare::cards::Cards;
use self::prepare::device_claims::DeviceClaims;
pub use self::schedule::entry::Launched;
use self::schedule::entry::Notional;
use self::schedule::history::Sampling;
use self::write::outbox::Outbox;
use self::write::records::Records;
pub use self::write::{Errand, Outcome, Write};
use crate::evict::Field;
use crate::model::{Demand, Explanation, Interned, Settings, Time};
use crate::place::{Placer, holder_requests};
use crate::share::{Backlog, Lines};
use crate::state::{Budgets, Catalog, Charter, ChronicleId, Ledger, LineId, Roster, WorkloadId};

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
    /// asking for writes or reports. Its work is bounded; [`Engine::next_wakeup`] tells if more is
    /// left.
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

    /// Grows whenever a step finds that something has changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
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
}
