//! What the engine means to write, in order of urgency.
//!
//! An intent names only what it is about. The write itself is made when its turn comes, from the
//! state as it is then, so nothing stale is ever sent.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Span, Time};
use crate::state::{CardId, ChronicleId, DeviceClaimId, PlanId, PodId, RecordId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Intent {
    /// Not a write itself: a prepared plan's place in the order.
    Launch(PlanId),
    Bind(PodId),
    /// A dry run of a bind.
    Probe(PodId),
    /// A read, to settle whether a bind with an unknown outcome took effect.
    Verify(PodId),
    /// For the next of a planned pod's claims that needs a write.
    Provide(PodId),
    /// For whatever a claim for devices needs next.
    DeviceClaim(DeviceClaimId),
    Mark(PodId),
    Delete(PodId),
    CreateHolder(CardId),
    DeleteHolder(CardId),
    Record(RecordId),
    Chronicle(ChronicleId),
    Checkpoint,
}

impl Intent {
    /// What finishes something begun goes first. Beginning to start work and beginning to evict
    /// then take turns, so that thousands of either do not hold up the other.
    fn lane(self) -> usize {
        match self {
            Self::Bind(_)
            | Self::Verify(_)
            | Self::Delete(_)
            | Self::Record(_)
            | Self::Checkpoint => 0,
            Self::Launch(_)
            | Self::Probe(_)
            | Self::Provide(_)
            | Self::DeviceClaim(_)
            | Self::CreateHolder(_)
            | Self::DeleteHolder(_) => 1,
            Self::Chronicle(_) | Self::Mark(_) => 2,
        }
    }
}

/// An intent's history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tries {
    /// Tells this intent from an equal one that was cancelled, whose traces are still in the
    /// queues.
    pub serial: u64,
    sent: u32,
    /// When a try last ended with an unknown outcome. It may have taken effect, or may yet.
    pub in_doubt: Option<Time>,
}

#[derive(Default)]
pub struct Outbox {
    intents: FxHashMap<Intent, Tries>,
    lanes: [VecDeque<(Intent, u64)>; 3],
    evictions_lead: bool,
    later: BTreeSet<(Time, Intent, u64)>,
    serials: u64,
}

impl Outbox {
    /// Does nothing if the intent is there already; nor does [`Outbox::add_at`].
    pub fn add(&mut self, intent: Intent) {
        if let Some(serial) = self.register(intent) {
            self.lanes[intent.lane()].push_back((intent, serial));
        }
    }

    pub fn add_at(&mut self, intent: Intent, time: Time) {
        if let Some(serial) = self.register(intent) {
            self.later.insert((time, intent, serial));
        }
    }

    /// Ends an intent, done or not. The outcome of a write that is in flight for it will be
    /// ignored.
    pub fn cancel(&mut self, intent: Intent) {
        self.intents.remove(&intent);
    }

    /// For a pod that is about to be forgotten.
    pub fn cancel_all_for(&mut self, pod: PodId) {
        let intents = [
            Intent::Bind,
            Intent::Probe,
            Intent::Verify,
            Intent::Provide,
            Intent::Mark,
            Intent::Delete,
        ];
        intents.into_iter().for_each(|intent| self.cancel(intent(pod)));
    }

    pub fn contains(&self, intent: Intent) -> bool {
        self.intents.contains_key(&intent)
    }

    pub fn is_unsent(&self, intent: Intent) -> bool {
        self.intents.get(&intent).is_some_and(|tries| tries.sent == 0)
    }

    /// The history of an intent, unless it has ended since it was handed out with this serial.
    pub fn tries(&self, intent: Intent, serial: u64) -> Option<Tries> {
        self.intents.get(&intent).copied().filter(|tries| tries.serial == serial)
    }

    /// The most urgent intent. It stays until it is cancelled, and comes again only after `retry`.
    pub fn pop(&mut self) -> Option<(Intent, Tries)> {
        loop {
            let order = if self.evictions_lead { [0, 2, 1] } else { [0, 1, 2] };
            let (intent, serial) =
                order.into_iter().find_map(|lane| self.lanes[lane].pop_front())?;
            if intent.lane() > 0 {
                self.evictions_lead = intent.lane() == 1;
            }
            if let Some(tries) =
                self.intents.get_mut(&intent).filter(|tries| tries.serial == serial)
            {
                tries.sent += 1;
                return Some((intent, *tries));
            }
        }
    }

    pub fn retry(&mut self, intent: Intent, now: Time, in_doubt: bool) {
        if let Some(tries) = self.intents.get_mut(&intent) {
            tries.in_doubt = in_doubt.then_some(now).or(tries.in_doubt);
            self.later.insert((now + Span::backoff(tries.sent), intent, tries.serial));
        }
    }

    /// Queues the intents whose time has come.
    pub fn ring(&mut self, now: Time) {
        while let Some(&(time, intent, serial)) = self.later.first()
            && time <= now
        {
            self.later.pop_first();
            self.lanes[intent.lane()].push_back((intent, serial));
        }
    }

    /// Queues again the intents whose outcome is awaited, for when none will come.
    pub fn rewind(&mut self) {
        let later = self.later.iter().map(|&(.., serial)| serial);
        let queued: FxHashSet<_> =
            self.lanes.iter().flatten().map(|it| it.1).chain(later).collect();
        let sent = self.intents.iter().map(|(&intent, tries)| (tries.serial, intent));
        for (serial, intent) in sent.filter(|(serial, _)| !queued.contains(serial)).sorted() {
            self.lanes[intent.lane()].push_back((intent, serial));
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.later.first().map(|&(time, ..)| time)
    }

    fn register(&mut self, intent: Intent) -> Option<u64> {
        let Entry::Vacant(entry) = self.intents.entry(intent) else { return None };
        self.serials += 1;
        Some(entry.insert(Tries { serial: self.serials, ..Tries::default() }).serial)
    }
}
