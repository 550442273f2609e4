//! A gang's pods, counted by where they sit in it.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::Arc;

use muster_engine::model::{Name, Segments, Topology};

/// All that a pod tells about its gang's tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    pub gang: Name,
    pub source: Describer,
    pub role: Option<Name>,
    /// Set if the replicas of its role are subgroups.
    pub replica: Option<Name>,
    /// These two are for its replica, or else its role.
    pub topology: Option<Topology>,
    pub minimum: Option<u32>,
    /// These two are for the gang.
    pub total: Option<u32>,
    pub segments: Option<Segments>,
    /// It starts by itself, and only counts toward its group's status.
    pub is_loose: bool,
}

/// What describes a gang.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Describer {
    /// The group of this name, if there is one.
    Group(Name),
    /// Those of these names, as one.
    Union(Vec<Name>),
    /// By UID.
    Owner(Name),
    /// The framework in this row.
    Framework(usize),
    /// Nothing but the minimum that its pods state.
    Request,
    /// An owner that has not been seen.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// By a scheduling gate.
    Gated,
    /// It waits, and has not been judged with its owner.
    Fresh,
    Judged,
    Bound,
    Leaving,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub waiting: u32,
    pub bound: u32,
    pub leaving: u32,
    pub succeeded: u32,
    pub failed: u32,
}

impl Counts {
    pub fn live(&self) -> u32 {
        self.waiting + self.bound
    }

    pub fn all(&self) -> u32 {
        self.live() + self.leaving + self.succeeded + self.failed
    }

    fn at(&mut self, state: State) -> &mut u32 {
        match state {
            State::Gated | State::Fresh | State::Judged => &mut self.waiting,
            State::Bound => &mut self.bound,
            State::Leaving => &mut self.leaving,
            State::Succeeded => &mut self.succeeded,
            State::Failed => &mut self.failed,
        }
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, each| Self {
            waiting: sum.waiting + each.waiting,
            bound: sum.bound + each.bound,
            leaving: sum.leaving + each.leaving,
            succeeded: sum.succeeded + each.succeeded,
            failed: sum.failed + each.failed,
        })
    }
}

#[derive(Default)]
pub struct Census(BTreeMap<Arc<Seat>, Counts>);

impl Census {
    /// Returns the one copy of the seat.
    pub fn enter(&mut self, seat: Seat, state: State) -> Arc<Seat> {
        let entry = self.0.entry(Arc::new(seat));
        let seat = Arc::clone(entry.key());
        *entry.or_default().at(state) += 1;
        seat
    }

    pub fn leave(&mut self, seat: &Seat, state: State) {
        let counts = self.0.get_mut(seat).expect("it has entered");
        *counts.at(state) -= 1;
        if counts.all() == 0 {
            self.0.remove(seat);
        }
    }

    /// Those with live pods first, since pods that have ended may be of an earlier job of the same name.
    pub fn seats(&self) -> impl Iterator<Item = (&Seat, &Counts)> {
        let with = |is_live| self.0.iter().filter(move |(_, pods)| (pods.live() > 0) == is_live);
        with(true).chain(with(false)).map(|(seat, pods)| (&**seat, pods))
    }
}
