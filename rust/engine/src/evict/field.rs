//! The running work as possible victims. A field is made when it is first needed and lasts for one
//! step, so that many claims share the cost of making it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Index, Range};

use rustc_hash::FxHashMap;

use super::gauges::{GaugeId, Gauges};
use super::terms::Price;
use crate::model::{Amount, End, Ground, Interned, Name, Resource, Resources, Shape, Time};
use crate::share::Holding;
use crate::state::{
    AllocationId, GrantId, LineId, NodeId, PodId, QueueId, Strength, Victim, WorkloadId,
};

pub type UnitId = usize;
pub type CostId = usize;

/// Pods that can go together: a whole workload, or within it an optional subgroup or an elastic
/// pod. Each unit is followed by those within it.
pub struct Unit {
    pub workload: WorkloadId,
    pub parent: Option<UnitId>,
    /// One past the last unit within it.
    pub end: UnitId,
    pub seats: Range<usize>,
    pub group: usize,
    pub cost: CostId,
    /// The cost without what it could do without.
    pub least_cost: CostId,
    pub priority: i32,
    pub since: Time,
    /// About its GPUs in thousandths, and that times how long they have run.
    pub size: u64,
    pub work: u64,
    /// Its place in the order in which work is laid into a guarantee.
    pub rank: u32,
    pub ending: Option<End>,
    pub shield: Option<Strength>,
    pub dues: Vec<Due>,
    /// It is laid into its queue's guarantee and share as an item of its own. Any of a part's like
    /// members may go, but only the newest are beyond its minimum. And work that is placed but not
    /// bound may yet come to nothing.
    pub is_measured: bool,
    pub is_protected: bool,
    /// It is no victim now, for anyone.
    pub is_vetoed: bool,
    /// It is too large for its queue's share, has waited long, and is having its turn.
    pub is_sheltered: bool,
    /// It uses a reservation, whose room nobody else could take.
    pub is_reserved: bool,
    pub is_movable: bool,
    pub is_guaranteed: bool,
    pub is_within_share: bool,
    pub is_taken: bool,
}

/// Pods to be drawn from a gauge that counts pods.
#[derive(Clone, Copy)]
pub struct Due {
    pub gauge: GaugeId,
    pub pods: u32,
    pub to: DueTo,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DueTo {
    /// What its gang can do without.
    Gang,
    Budget,
    /// How many pods its owner would replace. That matters only to a move.
    Owner,
}

/// A placed pod.
pub struct Seat {
    pub pod: PodId,
    pub allocation: AllocationId,
    pub node: NodeId,
    /// The smallest that it is in.
    pub unit: UnitId,
}

/// The units of one queue and tenant.
pub struct Group {
    /// `None` if it does not exist or is flawed. Its work is then left alone.
    pub queue: Option<QueueId>,
    pub tenant: Option<Name>,
    pub turn: Option<Turnstile>,
    /// Of its units that are not vetoed: the lowest priority, and whether any is beyond a
    /// guarantee.
    pub lowest_priority: Option<i32>,
    pub has_surplus: bool,
    pub has_movable: bool,
    /// The lowest priority of those that only their minimum runtime vetoes.
    pub lowest_young: Option<i32>,
}

/// A resource of which a queue's work takes more than some quota.
pub struct Excess {
    pub resource: Resource,
    pub gauge: GaugeId,
    pub allowed: Amount,
    /// What is within the quota, and so must stay.
    pub within: Amount,
    /// The highest priority of the work that is not.
    pub highest_beyond: i32,
}

/// For a queue or a tenant that takes turns.
pub struct Turnstile {
    pub holding: Holding,
    pub gauge: GaugeId,
}

/// What one queue has beyond its quotas. Each list has the resource that is furthest over first.
#[derive(Default)]
pub struct Surplus {
    pub over_guarantee: Vec<Excess>,
    pub over_share: Vec<Excess>,
    pub turn: Option<Turnstile>,
}

/// A node, with the price of one more place there and its place in the order of names.
type Lead = Reverse<(Price, u32, NodeId)>;

/// Where a line's last claim left off. It only tells the next where to look first.
#[derive(Default)]
pub struct Leads {
    pub nodes: FxHashMap<Interned<Shape>, BinaryHeap<Lead>>,
    pub cheapest_first: Option<Vec<UnitId>>,
}

/// Devices that a unit's least cost has a part of, since other pods use them too.
pub struct Joint {
    pub grant: GrantId,
    pub part: Resources,
    pub whole: Resources,
}

#[derive(Default)]
pub struct Field {
    pub(super) units: Vec<Unit>,
    pub(super) seats: Vec<Seat>,
    pub(super) costs: Vec<Resources>,
    pub(super) joint: FxHashMap<UnitId, Vec<Joint>>,
    pub(super) groups: Vec<Group>,
    /// By queue, as are the shares.
    pub(super) surpluses: Vec<Surplus>,
    pub(super) shares: Vec<Resources>,
    /// Seats, sorted by node, and where each node's begin.
    pub(super) by_node: Vec<usize>,
    pub(super) node_starts: Vec<usize>,
    /// The most GPUs that one node has free, and what all have free together.
    pub(super) widest_gap: Amount,
    pub(super) free: Resources,
    /// Of any running work. Ages are taken as of then, so that neither time alone nor a restart
    /// moves a hold.
    pub(super) last_start: Option<Time>,
    pub(super) gauges: Gauges,
    pub(super) leads: FxHashMap<(LineId, i32), Leads>,
    /// When time alone may next change what a search finds.
    pub recheck: Option<Time>,
}

impl Index<UnitId> for Field {
    type Output = Unit;
    fn index(&self, id: UnitId) -> &Unit {
        &self.units[id]
    }
}

impl Field {
    pub(super) fn cost(&self, id: UnitId) -> &Resources {
        &self.costs[self[id].cost]
    }

    /// A unit and those that it is within.
    pub(super) fn chain(&self, id: UnitId) -> impl Iterator<Item = UnitId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    pub(super) fn is_gone(&self, id: UnitId) -> bool {
        self.chain(id).any(|id| self[id].is_taken)
    }

    /// Whether it would be gone even if it were not taken itself.
    pub(super) fn is_superseded(&self, id: UnitId) -> bool {
        self[id].parent.is_some_and(|parent| self.is_gone(parent))
    }

    pub(super) fn seats_on(&self, node: NodeId) -> &[usize] {
        &self.by_node[self.node_starts[node.index()]..self.node_starts[node.index() + 1]]
    }

    /// Whether a seat of this unit comes and goes with it, and not with another that is taken.
    pub(super) fn hangs_on(&self, seat: usize, id: UnitId) -> bool {
        self.chain(self.seats[seat].unit).all(|other| other == id || !self[other].is_taken)
    }

    pub(super) fn seats_hanging_on(&self, id: UnitId) -> impl Iterator<Item = &Seat> {
        let seats = self[id].seats.clone().filter(move |&seat| self.hangs_on(seat, id));
        seats.map(|seat| &self.seats[seat])
    }

    pub(super) fn victim(&self, id: UnitId, ground: Ground) -> Victim {
        let unit = &self[id];
        let pods = self.seats[unit.seats.clone()].iter().map(|seat| seat.pod).collect();
        Victim { pods, whole: unit.parent.is_none().then_some(unit.workload), ground }
    }

    /// Takes the workloads of these queues that nothing vetoes.
    pub fn drain(&mut self, is_drained: impl Fn(QueueId) -> bool) -> Vec<(QueueId, WorkloadId)> {
        let mut drained = Vec::new();
        for id in 0..self.units.len() {
            let unit = &self.units[id];
            let queue = self.groups[unit.group].queue.filter(|&queue| is_drained(queue));
            let Some(queue) = queue.filter(|_| unit.parent.is_none() && !unit.is_vetoed) else {
                continue;
            };
            let (workload, mark) = (unit.workload, self.gauges.mark());
            if self.draw_dues(id, false) {
                drained.push((queue, workload));
            } else {
                self.gauges.roll_back(mark);
            }
        }
        drained
    }
}
