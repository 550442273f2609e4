//! From facts to decisions to writes.
//!
//! Facts only update the state and mark what they touch as stale ([`observe`], [`pods`], [`holders`]),
//! so they may come in any order. A [`Engine::step`] then reviews what is stale ([`review`],
//! [`broken`], [`cards`]) and places what it can ([`schedule`]). A placement becomes a plan, which is
//! prepared and launched ([`plan`]). The writes that all this calls for wait in an outbox until the
//! caller has room for them, and their outcomes come back ([`writes`]).

mod broken;
mod cards;
mod credit;
mod holders;
mod notice;
mod observe;
mod outbox;
mod plan;
mod pods;
mod record;
mod report;
mod repulsions;
mod review;
mod schedule;
mod stages;
mod writes;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::cards::Cards;
pub use self::notice::{GangEvent, HolderFault, Notice};
use self::outbox::Outbox;
pub use self::report::{Census, GangPhase, GangStatus, QueueStatus};
pub use self::writes::{Errand, Outcome, Write};
use crate::model::{
    Demand, Explanation, Interned, Interner, Repulsion, Rules, Settings, Shape, Time,
};
use crate::place::{Placer, holder_requests};
use crate::share::{Backlog, Lines};
use crate::state::{
    CardId, Catalog, Cursor, Ledger, LineId, NodeId, PlanId, PodId, Repellers, Roster, Traits,
    WorkloadId,
};

/// Something to look at again when its time has come. One that rings for nothing does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Workload(WorkloadId),
    Rested(PodId),
    Card(CardId),
    Suspect(NodeId),
}

#[derive(Default)]
struct Interners {
    demands: Interner<Demand>,
    rules: Interner<Rules>,
    shapes: Interner<Shape>,
    traits: Interner<Traits>,
    repulsions: Interner<Repulsion>,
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
    version: u64,
    /// Plans that may be able to move on.
    preparing: Vec<PlanId>,
    /// Broken gangs whose time is up, unless this step completes them.
    overdue: BTreeSet<WorkloadId>,
    alarms: BTreeSet<(Time, Alarm)>,
}

pub struct Engine {
    now: Time,
    settings: Settings,
    catalog: Catalog,
    ledger: Ledger,
    roster: Roster,
    repellers: Repellers,
    cards: Cards,
    lines: Lines,
    backlog: Backlog,
    placer: Placer,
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
            repellers: Repellers::default(),
            cards: Cards::default(),
            lines: Lines::default(),
            backlog: Backlog::default(),
            placer: Placer::default(),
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
            return;
        }
        self.revision += 1;
        self.explained.clear();
        self.agenda.begun = true;

        self.ledger.survey(|node| self.cards.any_on(node));
        self.rebuild_queues();
        self.apply_repulsions();
        self.review_stale();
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
        self.prepare_plans();
    }

    /// When to step again if nothing else happens. Writes that are ready do not count.
    pub fn next_wakeup(&self) -> Option<Time> {
        let alarm = self.agenda.alarms.first().map(|&(time, _)| time);
        [self.has_work().then_some(self.now), alarm, self.outbox.next_due()]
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
            || self.repellers.has_changed()
            || self.lines.any_awake()
            || self.agenda.version != self.ledger.version()
            || !self.agenda.preparing.is_empty()
            || !self.agenda.overdue.is_empty()
    }

    fn review_stale(&mut self) {
        loop {
            if let Some(card) = self.cards.next_stale() {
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
        while let Some(&(time, alarm)) = self.agenda.alarms.first()
            && time <= self.now
        {
            self.agenda.alarms.pop_first();
            match alarm {
                Alarm::Workload(id) => self.roster.touch(id),
                Alarm::Rested(pod) => self.end_rest(pod),
                Alarm::Card(card) => self.cards.touch(card),
                Alarm::Suspect(node) => self.refresh_access(node),
            }
        }
    }
}
