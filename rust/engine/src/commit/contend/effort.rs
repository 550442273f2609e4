//! Rationing the searches that find nothing.
//!
//! Almost any change can alter who may be evicted, and a search looks at all that runs. So the
//! lines that have searched in vain do so again, in a *round*, whenever anything has changed, but
//! rounds are allowed only so much work for the time that passes. Searches between rounds have an
//! allowance of their own, so that neither kind can starve the other.

use crate::model::{Span, Time};

/// A unit of work is about one pod looked at, or a third of a microsecond. So each allowance is
/// about 1% of a core, with a burst of a twentieth of a second.
const WORK_A_MILLISECOND: u64 = 30;
const BURST: u64 = 150_000;

/// Which searches are made. A rehearsal of a large cluster cannot afford them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Searches {
    #[default]
    Rationed,
    /// Those of lines that have their turn in any case, and no rounds. No room is gathered, and
    /// work that has gathered some only evicts.
    InTurn,
    None,
}

#[derive(Default)]
pub struct Effort {
    pub searches: Searches,
    /// When the work done so far will have been paid for: between rounds, and in them.
    paid_by: [Time; 2],
    pub is_in_round: bool,
    /// What the present field cost, unless it has led to a claim.
    pub field_cost: u64,
    /// All that has been spent, for a step to bound itself by.
    pub total: u64,
}

impl Effort {
    pub fn spend(&mut self, work: u64, now: Time) {
        self.total += work;
        let paid_by = &mut self.paid_by[usize::from(self.is_in_round)];
        *paid_by = now.max(*paid_by) + Span(work.div_ceil(WORK_A_MILLISECOND));
    }

    /// A round that has begun is seen through.
    pub fn allows_search(&self, now: Time) -> bool {
        match self.searches {
            Searches::Rationed => self.is_in_round || self.allowed_from(false, now) <= now,
            searches => searches == Searches::InTurn,
        }
    }

    pub fn allows_gathering(&self) -> bool {
        self.searches == Searches::Rationed
    }

    pub fn allows_draining(&self) -> bool {
        self.is_in_round || self.searches == Searches::InTurn
    }

    pub fn next_round(&self, now: Time) -> Option<Time> {
        (self.searches == Searches::Rationed).then(|| self.allowed_from(true, now))
    }

    /// As if enough time had passed.
    pub fn forgive(&mut self) {
        self.paid_by = Default::default();
    }

    fn allowed_from(&self, is_round: bool, now: Time) -> Time {
        let debt = self.paid_by[usize::from(is_round)].since(now);
        now + Span(debt.0.saturating_sub(BURST / WORK_A_MILLISECOND))
    }
}
