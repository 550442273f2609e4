//! On what terms one claimant can have each unit: on what ground, at what price, and against which
//! gauges.

use smallvec::SmallVec;

use super::field::{DueTo, Excess, Field, Group, Turnstile, Unit, UnitId};
use super::propose::Seeker;
use super::rights::{Rights, Sides};
use crate::model::{Amount, Ground, Resource, Span, Time, earliest};
use crate::share::Holding;
use crate::state::{Entitlement, Ledger, QueueId, Strength};

/// The longer work has run, the longer it is likely to go on. This is added to its age, so that
/// among new work fewer endings are sooner than more.
const FRESH_RUN: Span = Span::seconds(3600);

/// What is to become of the units in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    Evict,
    Move,
    /// They are left to end, unless they can be evicted when the rest have.
    Await,
}

/// Lower is better. Several units cost the highest of their peaks, and the total of their sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price {
    pub peak: u64,
    pub sum: u64,
}

impl Price {
    pub fn and(self, other: Self) -> Self {
        Self { peak: self.peak.max(other.peak), sum: self.sum.saturating_add(other.sum) }
    }
}

/// How the claimant stands to one group.
#[derive(Default)]
struct Access {
    is_own: bool,
    /// Priority aside.
    ground: Option<Ground>,
    /// The queues whose guarantees protect the group from it, from the bottom.
    side: SmallVec<[QueueId; 4]>,
    /// For a turn, what the group or the top of its side must keep.
    floor: Amount,
    /// The highest priority that the claimant's queue lets it evict there, if any.
    up_to: Option<i32>,
}

impl Access {
    fn reaches(&self, priority: Option<i32>) -> bool {
        priority.is_some() && priority <= self.up_to
    }
}

pub struct Terms {
    pub aim: Aim,
    pub strength: Strength,
    /// Prices go by size alone, which makes gauges last longest.
    pub is_thrifty: bool,
    /// By group.
    accesses: Vec<Access>,
    may_evict: bool,
    has_reservation: bool,
    now: Time,
    least_turn: Span,
}

impl Terms {
    /// `pledged` is what the claimant will be within once it has preempted in its own queue.
    pub fn new(
        field: &Field,
        ledger: &Ledger,
        seeker: &Seeker<'_>,
        aim: Aim,
        pledged: Entitlement,
    ) -> Self {
        let rights = Rights::new(ledger, seeker.queue, seeker.cost, &field.shares);
        let access = |group: &Group| {
            let Some(queue) = group.queue else {
                return Access::default();
            };
            match rights.sides(ledger, queue) {
                None => own_access(ledger, seeker, group),
                Some(sides) => other_access(field, ledger, seeker, sides),
            }
        };
        Self {
            aim,
            strength: Strength(rights.entitlement().max(pledged), seeker.priority),
            is_thrifty: false,
            accesses: field.groups.iter().map(access).collect(),
            may_evict: seeker.may_evict,
            has_reservation: seeker.has_reservation,
            now: seeker.now,

            least_turn: seeker.settings.least_turn,
        }
    }

    /// Whether any unit at all might be had. Most waiting work has none, and learns so here.
    pub fn has_prospects(&self, field: &Field) -> bool {
        field.groups.iter().zip(&self.accesses).any(|(group, access)| match self.aim {
            Aim::Evict | Aim::Move if !access.reaches(group.lowest_priority) => false,
            Aim::Evict => self.has_ground(group, access),
            Aim::Move => group.has_movable && (access.is_own || group.has_surplus),
            Aim::Await => true,
        })
    }

    /// Whether some work is spared only because it has not had its minimum runtime.
    pub fn waits_for_young(&self, field: &Field) -> bool {
        field.groups.iter().zip(&self.accesses).any(|(group, access)| {
            let is_over = |queue: &QueueId| !field.surpluses[queue.0].over_share.is_empty();
            let lowest = group.lowest_young.filter(|_| access.reaches(group.lowest_young));
            lowest.is_some_and(|lowest| match access.is_own {
                true => lowest < self.strength.1,
                false => access.ground.is_some() && access.side.iter().any(is_over),
            })
        })
    }

    pub fn can_preempt(&self, field: &Field) -> bool {
        field
            .groups
            .iter()
            .zip(&self.accesses)
            .any(|(group, access)| access.is_own && access.up_to.is_some() && self.outranks(group))
    }

    /// Whether its queue's policy keeps it from all of a group that it has a ground against.
    pub fn is_forbidden(&self, field: &Field) -> bool {
        field.groups.iter().zip(&self.accesses).any(|(group, access)| {
            group.lowest_priority.is_some()
                && !access.reaches(group.lowest_priority)
                && self.has_ground(group, access)
        })
    }

    fn has_ground(&self, group: &Group, access: &Access) -> bool {
        match access.is_own {
            true => access.ground.is_some() || self.outranks(group),
            false => access.ground.is_some() && group.has_surplus,
        }
    }

    fn outranks(&self, group: &Group) -> bool {
        group.lowest_priority.is_some_and(|lowest| lowest < self.strength.1)
    }

    /// Turns come with time alone, so a claimant that might have one must look again.
    pub fn note_turns(&self, field: &mut Field, half_life: Span) {
        if self.accesses.iter().any(|it| it.ground == Some(Ground::Turn) && it.up_to.is_some()) {
            let pause = Span((half_life.0 / 32).min(self.least_turn.0 / 8).max(1000));
            field.recheck = earliest(field.recheck, Some(self.now + pause));
        }
    }

    pub fn is_own(&self, unit: &Unit) -> bool {
        self.accesses[unit.group].is_own
    }

    /// The ground on which a unit may go, if the gauges allow it.
    pub fn ground(&self, field: &Field, id: UnitId) -> Option<Ground> {
        let (unit, Strength(_, priority)) = (&field[id], self.strength);
        let access = &self.accesses[unit.group];
        let ground = match self.aim {
            _ if unit.is_vetoed || !self.may_evict => None,
            _ if !access.reaches(Some(unit.priority)) => None,
            Aim::Move if unit.is_reserved => None,
            _ if unit.is_reserved && !(self.has_reservation && access.is_own) => None,
            Aim::Move => {
                let widest = field.cost(id).get(&Resource::Gpu).copies_of(Amount::ONE)
                    / unit.seats.len().max(1) as u32;
                let has_gap = widest <= 1 || Amount::ONE.times(widest) <= field.widest_gap;
                (unit.is_movable && has_gap && (!access.is_own || unit.priority <= priority))
                    .then_some(Ground::Moved)
            }
            _ if access.is_own && unit.priority < priority => Some(Ground::Priority),
            _ if access.is_own && unit.priority > priority => None,
            _ => access.ground,
        }?;
        let is_allowed = match ground {
            Ground::Turn => return (unit.since + self.least_turn <= self.now).then_some(ground),
            Ground::FairShare | Ground::Moved => !unit.is_sheltered,
            Ground::Guarantee | Ground::Priority => true,
        };
        (is_allowed && unit.shield < Some(self.strength)).then_some(ground)
    }

    /// Whether a unit that is awaited can be counted on to be evicted instead.
    pub fn will_yield(&self, field: &Field, id: UnitId) -> bool {
        let unit = &field[id];
        unit.dues.iter().all(|due| due.to == DueTo::Owner)
            && match self.ground(field, id) {
                Some(Ground::Priority) => true,
                Some(Ground::Guarantee) => !unit.is_guaranteed,
                _ => false,
            }
    }

    pub fn price(&self, field: &Field, id: UnitId) -> Option<Price> {
        let unit = &field[id];
        if self.aim == Aim::Await {
            let end = || unit.ending.map_or(u64::MAX, |end| 2 + end.stop.since(Time(0)).0);
            let peak = if self.will_yield(field, id) { 1 } else { end() };
            let sum = field.last_start.map_or(0, |last| last.since(unit.since).0) + FRESH_RUN.0;
            return unit.parent.is_none().then_some(Price { peak, sum });
        }
        self.ground(field, id)?;
        if self.is_thrifty {
            return Some(Price { peak: 1, sum: unit.size });
        }
        let standing = if self.is_own(unit) { 2 } else { u64::from(unit.is_within_share) };
        let class = 1 + 3 * u64::from(unit.parent.is_none()) + standing;
        let priority = unit.priority.abs_diff(i32::MIN);
        Some(Price {
            peak: class << 33 | u64::from(priority) << 1 | u64::from(!unit.is_measured),
            sum: unit.work,
        })
    }

    /// Takes a unit that has a price, unless a gauge refuses. The gauges are then to be rolled
    /// back.
    pub fn take(&self, field: &mut Field, ledger: &Ledger, id: UnitId) -> bool {
        if self.aim != Aim::Await {
            // The units within it are paid for as a part of it from now on.
            let mut within = id + 1;
            while within < field[id].end {
                if field[within].is_taken {
                    self.settle(field, ledger, within, true);
                    within = field[within].end;
                } else {
                    within += 1;
                }
            }
            if !self.settle(field, ledger, id, false) {
                return false;
            }
        }
        field.units[id].is_taken = true;
        true
    }

    /// Draws or refunds all that a unit's going takes. Returns whether there was enough.
    fn settle(&self, field: &mut Field, ledger: &Ledger, id: UnitId, is_refund: bool) -> bool {
        let ground = self.ground(field, id);
        let root = field.chain(id).last().unwrap_or(id);
        let Field { units, costs, groups, surpluses, gauges, .. } = field;
        let (unit, access) = (&units[id], &self.accesses[units[id].group]);
        let (cost, least, group) =
            (&costs[unit.cost], &costs[unit.least_cost], &groups[unit.group]);
        let mut is_enough = true;
        let mut draw = |gauge, amount, floor| {
            if is_refund {
                gauges.refund(gauge, amount)
            } else {
                is_enough &= gauges.draw(gauge, amount, floor)
            }
        };
        for due in unit.dues.iter().filter(|due| self.aim == Aim::Move || due.to != DueTo::Owner) {
            draw(due.gauge, Amount::ONE.times(due.pods), Amount::ZERO);
        }
        let turn = |turnstile: &Turnstile, counts: bool| {
            let floor =
                if counts && ground == Some(Ground::Turn) { access.floor } else { Amount::ZERO };
            (turnstile.gauge, cost.get(&turnstile.holding.resource), floor)
        };
        if let Some((gauge, amount, floor)) =
            group.turn.as_ref().map(|each| turn(each, access.is_own))
        {
            draw(gauge, amount, floor);
        }

        let mut is_beyond = true;
        for queue in group.queue.into_iter().flat_map(|queue| ledger.queues.lineage(queue)) {
            let (surplus, is_top) = (&surpluses[queue.0], access.side.last() == Some(&queue));
            let is_named =
                || ledger.queues[queue].spec.guarantee.keys().any(|each| !cost.get(each).is_zero());
            let quotas = [
                (
                    &surplus.over_guarantee,
                    access.side.contains(&queue) && is_named(),
                    units[root].is_guaranteed,
                ),
                (
                    &surplus.over_share,
                    is_top && ground == Some(Ground::FairShare),
                    units[root].is_within_share,
                ),
            ];
            for (excesses, protects, is_root_within) in quotas {
                let measure = excesses.iter().position(|each| !cost.get(&each.resource).is_zero());
                is_beyond &= !protects || measure.is_some();
                for (index, excess) in excesses.iter().enumerate() {
                    let Excess { resource, gauge, allowed, within, highest_beyond } = excess;
                    let mut floor = Amount::ZERO;
                    if protects && measure == Some(index) {
                        is_beyond &= Some(queue) != group.queue || unit.priority <= *highest_beyond;
                        // No victim may fit back in. An elastic pod would need its minimum to fit
                        // too.
                        let core = costs[units[root].least_cost].get(resource);
                        let size = least.get(resource).max(if is_root_within {
                            Amount::ZERO
                        } else {
                            core
                        });
                        floor =
                            (*allowed + Amount::from_nanos(1)).saturating_sub(size).max(*within);
                    }
                    draw(*gauge, cost.get(resource), floor);
                }
            }
            if let Some((gauge, amount, floor)) =
                surplus.turn.as_ref().map(|each| turn(each, is_top))
            {
                draw(gauge, amount, floor);
            }
        }
        is_enough && is_beyond
    }
}

fn own_access(ledger: &Ledger, seeker: &Seeker<'_>, group: &Group) -> Access {
    let tenant = seeker.account.tenant.as_ref().filter(|&own| group.tenant.as_ref() != Some(own));
    let floor = tenant.zip(group.turn.as_ref()).map(|(tenant, turn)| {
        let rival = Holding::of(ledger, seeker.queue, Some(tenant)).score();
        turn.holding.least_to_stay_above(rival, &ledger.totals().capacity)
    });
    let victims = ledger.queues[seeker.queue].policy.preemption.within_queue;
    Access {
        is_own: true,
        up_to: victims.unwrap_or_default().up_to(seeker.priority),
        ground: floor.map(|_| Ground::Turn),
        floor: floor.unwrap_or_default(),
        ..Access::default()
    }
}

fn other_access(
    field: &Field,
    ledger: &Ledger,
    seeker: &Seeker<'_>,
    Sides { own, other }: Sides,
) -> Access {
    let surplus = other.last().map(|top| (top, &field.surpluses[top.0]));
    let is_equal = |other: QueueId| {
        ledger.queues[other].spec.priority == ledger.queues[own.queue].spec.priority
    };
    let turn = surplus.and_then(|(&top, surplus)| surplus.turn.as_ref().filter(|_| is_equal(top)));
    let (ground, floor) = match turn {
        _ if own.is_guaranteed => (Some(Ground::Guarantee), Amount::ZERO),
        Some(turn) => {
            let rival = Holding::of(ledger, own.queue, None).score();
            (Some(Ground::Turn), turn.holding.least_to_stay_above(rival, &ledger.totals().capacity))
        }
        None => {
            let is_over = surplus.is_some_and(|(_, surplus)| !surplus.over_share.is_empty());
            ((own.is_within_share && is_over).then_some(Ground::FairShare), Amount::ZERO)
        }
    };
    let policy = ledger.queues[seeker.queue].policy.preemption;
    let (victims, cap) = match own.is_guaranteed {
        true => (policy.reclaim, None),
        false => (policy.while_borrowing, policy.while_borrowing_up_to),
    };
    let up_to = victims.unwrap_or_default().up_to(seeker.priority);
    let up_to = up_to.map(|priority| priority.min(cap.unwrap_or(i32::MAX)));
    Access { is_own: false, ground, side: other, floor, up_to }
}
