//! What each queue can spare: its work is laid into its guarantee and into its share, in order of
//! rank and passing over what does not fit. What is left over is beyond them.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::field::{Excess, Field, Surplus, Turnstile, Unit, UnitId};
use super::rights::share_bound;
use crate::model::{Amount, Name, Resource, Resources, Time, earliest};
use crate::share::Holding;
use crate::state::{Ledger, QueueId, Roster};

/// The little of a unit that measuring needs. The units themselves are too many to visit out of
/// order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    priority: Reverse<i32>,
    is_elastic: bool,
    since: Time,
    unit: u32,
    least_cost: u32,
    group: u32,
    is_measured: bool,
}

/// What measuring finds out about a unit, in its own queue.
#[derive(Clone, Copy, Default)]
struct Finding {
    rank: u32,
    is_within_guarantee: bool,
    is_within_share: bool,
}

impl Field {
    pub(super) fn measure(&mut self, ledger: &Ledger, roster: &Roster) {
        let queues = &ledger.queues;
        let mut findings = vec![Finding::default(); self.units.len()];
        let mut by_queue = vec![Vec::new(); queues.ids().len()];
        for (item, rank) in self.ranked(roster).into_iter().zip(0..) {
            findings[item.unit as usize].rank = rank;
            let queue = self.groups[item.group as usize].queue.filter(|_| item.is_measured);
            let lineage = queue.into_iter().flat_map(|queue| queues.lineage(queue));
            lineage.for_each(|queue| by_queue[queue.0].push(item));
        }

        let mut is_within = vec![false; self.units.len()];
        for (id, items) in queues.ids().zip(by_queue) {
            let mut used = Resources::default();
            items.iter().for_each(|item| used += &self.costs[item.least_cost as usize]);
            let own = || {
                items
                    .iter()
                    .take_while(|_| queues[id].children.is_empty())
                    .map(|item| item.unit as usize)
            };

            let quota =
                queues[id].spec.guarantee.iter().map(|(each, &amount)| (each.clone(), amount));
            let over_guarantee = self.lay_into(quota, &used, &items, &mut is_within);
            own().for_each(|unit| findings[unit].is_within_guarantee = is_within[unit]);

            let share = self.shares[id.0].clone();
            let quota =
                used.contested().map(|(each, _)| (each.clone(), share_bound(&share, &each)));
            let over_share = self.lay_into(quota, &used, &items, &mut is_within);
            own().for_each(|unit| findings[unit].is_within_share = is_within[unit]);

            let turn = self.turnstile(ledger, id, None);
            self.surpluses.push(Surplus { over_guarantee, over_share, turn });
        }

        for (unit, finding) in self.units.iter_mut().zip(findings) {
            let (group, cost) = (&mut self.groups[unit.group], &self.costs[unit.cost]);
            let is_named = |queue: QueueId| {
                queues[queue].spec.guarantee.keys().any(|each| !cost.get(each).is_zero())
            };
            unit.rank = finding.rank;
            unit.is_guaranteed = finding.is_within_guarantee && group.queue.is_some_and(is_named);
            unit.is_within_share = finding.is_within_share || !unit.is_measured;
            if !unit.is_vetoed {
                group.lowest_priority = earliest(group.lowest_priority, Some(unit.priority));
                group.has_surplus |= unit.is_measured && !unit.is_guaranteed;
                group.has_movable |= unit.is_movable;
            }
        }
    }

    /// Equals go by name, so that the order is the same after a restart.
    fn ranked(&self, roster: &Roster) -> Vec<Item> {
        let item = |(unit, id): (&Unit, u32)| Item {
            priority: Reverse(unit.priority),
            is_elastic: unit.parent.is_some(),
            since: unit.since,
            unit: id,
            least_cost: unit.least_cost as u32,
            group: unit.group as u32,
            is_measured: unit.is_measured,
        };
        let name = |item: &Item| {
            let unit = &self[item.unit as usize];
            let seat = self.seats.get(unit.seats.start).filter(|_| item.is_elastic);
            (&roster[unit.workload].name, seat.map(|seat| &roster.member(seat.pod).age))
        };
        let key = |item: &Item| (item.priority, item.is_elastic, item.since);
        let mut items = self.units.iter().zip(0..).map(item).collect_vec();
        items.sort_unstable();
        items
            .chunk_by_mut(|one, other| key(one) == key(other))
            .for_each(|equals| equals.sort_by_cached_key(name));
        items
    }

    /// Sets, for the unit of each item, whether it is within the quota on every resource.
    fn lay_into(
        &mut self,
        quota: impl Iterator<Item = (Resource, Amount)>,
        used: &Resources,
        items: &[Item],
        is_within: &mut [bool],
    ) -> Vec<Excess> {
        let fill = |(resource, allowed): &(Resource, Amount)| {
            used.get(resource).approximate() / allowed.approximate()
        };
        let over = quota.filter(|(resource, allowed)| used.get(resource) > *allowed);
        let over = over.sorted_by(|one, other| fill(other).total_cmp(&fill(one)));
        let excess = |(resource, allowed): (Resource, Amount)| {
            let gauge = self.gauges.add(used.get(&resource));
            Excess { resource, gauge, allowed, within: Amount::ZERO, highest_beyond: i32::MIN }
        };
        let mut excesses = over.map(excess).collect_vec();
        let mut laid = FxHashSet::default();
        for item in items {
            let id = item.unit as UnitId;
            let joint = self.joint.get(&id).map_or(&[][..], Vec::as_slice);
            // Shared devices are within a quota whole or not at all, since no one pod's end frees
            // them.
            let cost = |resource: &Resource| {
                let own = self.costs[item.least_cost as usize].get(resource);
                if joint.is_empty() {
                    return own;
                }
                let own =
                    joint.iter().fold(own, |own, each| own.saturating_sub(each.part.get(resource)));
                let new = joint
                    .iter()
                    .filter(|each| !laid.contains(&each.grant))
                    .unique_by(|each| each.grant);
                new.fold(own, |sum, each| sum + each.whole.get(resource))
            };
            // Elastic pods are within nothing that their minimum is not.
            let minimum = || self.chain(id).skip(1).find(|&above| self[above].is_measured);
            is_within[id] = (!item.is_elastic || minimum().is_none_or(|above| is_within[above]))
                && excesses.iter().all(|each| each.within + cost(&each.resource) <= each.allowed);
            for each in &mut excesses {
                let amount = cost(&each.resource);
                if is_within[id] {
                    each.within = each.within + amount;
                } else if !amount.is_zero() {
                    each.highest_beyond = each.highest_beyond.max(item.priority.0);
                }
            }
            laid.extend(joint.iter().filter(|_| is_within[id]).map(|each| each.grant));
        }
        excesses
    }

    pub(super) fn turnstile(
        &mut self,
        ledger: &Ledger,
        id: QueueId,
        tenant: Option<&Name>,
    ) -> Option<Turnstile> {
        let holding = ledger.history.is_on().then(|| Holding::of(ledger, id, tenant))?;
        let queue = &ledger.queues[id];
        let used = tenant.map_or(Some(&queue.later().all), |tenant| queue.tenants.get(tenant))?;
        Some(Turnstile { gauge: self.gauges.add(used.get(&holding.resource)), holding })
    }
}
