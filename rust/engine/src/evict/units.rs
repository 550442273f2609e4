//! Making a field: cutting workloads into units.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::field::{CostId, Due, DueTo, Field, Group, Joint, Seat, Unit, UnitId};
use super::gauges::GaugeId;
use super::rights::share_bound;
use crate::model::{
    Amount, Demand, Interned, Name, PartId, Resource, Resources, Settings, Span, Time, Tree,
    WorkloadName, earliest,
};

use crate::state::{
    Account, BudgetId, Budgets, Catalog, Ledger, PodId, Roster, Stage, Tally, Tenure, WorkloadId,
};

/// Added to the time that a pod has run, so that among new pods fewer are cheaper than more.
const START_UP: Span = Span::seconds(60);
/// How soon to look again at work whose binds are on their way.
const SETTLING: Span = Span::seconds(1);

/// All that a field is made from.
pub struct Running<'a> {
    pub now: Time,
    pub settings: &'a Settings,
    pub ledger: &'a Ledger,
    pub roster: &'a Roster,
    pub catalog: &'a Catalog,
    pub budgets: &'a Budgets,
    /// Of the gangs that have placed members.
    pub tallies: &'a FxHashMap<WorkloadId, Tally>,
    /// The pods that use reservations.
    pub reserved: FxHashSet<PodId>,
    pub epoch: u64,
}

struct Builder<'a> {
    of: Running<'a>,
    field: Field,
    groups: FxHashMap<(&'a Name, Option<&'a Name>), usize>,
    /// By demand and tariff.
    costs: FxHashMap<(Interned<Demand>, usize), (CostId, u64)>,
    /// By node, the first that has the same tariff.
    tariffs: Vec<usize>,
    leaving: Leaving,
    budgets: FxHashMap<BudgetId, GaugeId>,
    owners: FxHashMap<WorkloadName, GaugeId>,
    /// The parts of the gang at hand that are about to lose a member.
    doomed: FxHashSet<PartId>,
}

/// Pods that their budgets and owners may not have counted as gone yet.
#[derive(Default)]
struct Leaving {
    by_budget: FxHashMap<BudgetId, Going>,
    by_owner: FxHashMap<WorkloadName, u32>,
}

#[derive(Clone, Copy, Default)]
struct Going {
    terminating: u32,
    doomed: u32,
}

impl Running<'_> {
    /// `shares` are the queues' fair shares.
    pub fn into_field(self, shares: Vec<Resources>) -> Field {
        let roster = self.roster;
        let mut builder = Builder {
            leaving: self.leaving(),
            tariffs: self.tariffs(),
            of: self,
            field: Field { shares, ..Field::default() },
            groups: FxHashMap::default(),
            costs: FxHashMap::default(),
            budgets: FxHashMap::default(),
            owners: FxHashMap::default(),
            doomed: FxHashSet::default(),
        };
        let allocations = builder.of.ledger.allocations().len();
        builder.field.units.reserve(allocations);
        builder.field.seats.reserve(allocations);
        roster.placed().for_each(|id| builder.add_workload(id));
        builder.index_nodes();
        builder.field.measure(builder.of.ledger, roster);
        builder.field
    }

    fn tariffs(&self) -> Vec<usize> {
        let mut firsts = FxHashMap::default();
        self.ledger
            .node_ids()
            .map(|id| *firsts.entry(self.ledger[id].tariff()).or_insert(id.index()))
            .collect()
    }

    fn leaving(&self) -> Leaving {
        let mut leaving = Leaving::default();
        let is_counted = !self.budgets.is_empty() || !self.catalog.owners.is_empty();
        let seats = self.ledger.allocations().take_while(|_| is_counted);
        for id in seats.filter(|seat| seat.tenure == Tenure::Leaving).filter_map(|seat| seat.pod) {
            let pod = &self.roster.pods[id];
            let Some(member) = &pod.member else { continue };
            if let Some(owner) = &member.owner {
                let name =
                    WorkloadName { namespace: pod.name.namespace.clone(), name: owner.uid.clone() };
                *leaving.by_owner.entry(name).or_default() += 1;
            }
            for budget in self.budgets.covering(&pod.name.namespace, &pod.labels) {
                let count = leaving.by_budget.entry(budget.id).or_default();
                *if member.is_doomed { &mut count.doomed } else { &mut count.terminating } += 1;
            }
        }
        leaving
    }
}

impl<'a> Builder<'a> {
    fn add_workload(&mut self, id: WorkloadId) {
        let Running { roster, ledger, now, settings, .. } = self.of;
        let workload = &roster[id];
        let mut pods =
            roster.members_at(id, Stage::PLACED).filter(|&pod| !roster.member(pod).is_doomed);
        let Some(first) = pods.next() else { return };
        let seat = roster.pods[first].allocation.map(|seat| &ledger[seat]);
        let Some(account) = seat.and_then(|seat| seat.account.as_ref()) else { return };
        let group = self.group(account);
        let queue = self.field.groups[group].queue;

        let started = workload.run.as_ref().map_or(now, |run| run.started);
        self.field.last_start = self.field.last_start.max(Some(started));
        let min_runtime = queue.and_then(|queue| ledger.queues[queue].policy.min_runtime);
        let is_young =
            min_runtime.is_some_and(|span| span > Span(0) && !self.has_passed(started + span));
        if is_young && !account.protected {
            let lowest = &mut self.field.groups[group].lowest_young;
            *lowest = earliest(*lowest, Some(workload.standing.priority));
        }
        let is_settling = workload.count(&[Stage::Planned, Stage::Binding]) > 0;
        if is_settling {
            self.has_passed(now + SETTLING);
        }
        let root = self.field.units.len();
        self.field.units.push(Unit {
            workload: id,
            parent: None,
            end: root,
            seats: self.field.seats.len()..0,
            group,
            cost: 0,
            least_cost: 0,
            priority: workload.standing.priority,
            since: started,
            size: 0,
            work: 0,
            rank: 0,
            ending: workload.end(),
            shield: workload
                .shield
                .filter(|(epoch, _)| *epoch == self.of.epoch)
                .map(|(_, strength)| strength),
            dues: Vec::new(),
            is_measured: workload.count(&[Stage::Bound]) > 0,
            is_protected: account.protected,
            is_vetoed: account.protected || is_young || is_settling || queue.is_none(),
            is_sheltered: false,
            is_reserved: false,
            is_movable: true,
            is_guaranteed: false,
            is_within_share: false,
            is_taken: false,
        });
        match self.of.tallies.get(&id) {
            None => self.add_seat(root, first),
            Some(tally) => {
                let leaf = |&pod: &PodId| tally.tree.leaf(roster.member(pod).traits.leaf());
                let placed =
                    roster.members_at(id, Stage::PLACED).take_while(|_| !tally.tree.is_flat());
                let leaves =
                    placed.filter(|&pod| roster.member(pod).is_doomed).filter_map(|pod| leaf(&pod));
                self.doomed = leaves.flat_map(|leaf| tally.tree.lineage(leaf)).collect();
                let mut by_leaf = [first].into_iter().chain(pods).into_group_map_by(leaf);
                by_leaf
                    .remove(&None)
                    .into_iter()
                    .flatten()
                    .for_each(|pod| self.add_seat(root, pod));
                self.add_part(root, tally, Tree::ROOT, &mut |part| {
                    by_leaf.remove(&Some(part)).unwrap_or_default()
                });
            }
        }
        self.close(root);

        let has_waited =
            workload.seniority().is_some_and(|age| age.created + settings.hold_after <= started);
        if let Some(queue) = queue.filter(|_| has_waited) {
            let (least, share) =
                (&self.field.costs[self.field[root].least_cost], &self.field.shares[queue.0]);
            let is_oversized =
                least.contested().any(|(each, amount)| amount > share_bound(share, &each));
            self.field.units[root].is_sheltered =
                is_oversized && !self.has_passed(started + settings.least_turn);
        }
    }

    /// Adds a part's pods to `unit`, and as units within it those that the part can do without.
    fn add_part(
        &mut self,
        unit: UnitId,
        tally: &Tally,
        part: PartId,
        pods_of: &mut dyn FnMut(PartId) -> Vec<PodId>,
    ) {
        let roster = self.of.roster;
        let workload = &roster[self.field[unit].workload];
        let (need, children) = (tally.tree.parts[part].need, &tally.tree.parts[part].children);
        if children.is_empty() {
            let mut pods = pods_of(part);
            pods.sort_by_key(|&pod| Reverse(&roster.member(pod).age));
            let credit = tally.have(workload, part, Stage::PLACED)
                - tally.count(workload, part, Stage::PLACED);
            let spare = (pods.len() as u32)
                .saturating_add(credit)
                .saturating_sub(need)
                .min(pods.len() as u32);
            let allowance = self.field.gauges.add(Amount::ONE.times(spare));
            let likes = pods[..spare as usize]
                .iter()
                .map(|&pod| &roster.member(pod).traits)
                .unique()
                .collect_vec();
            let is_elastic = |pod| likes.contains(&&roster.member(pod).traits);
            for (&pod, place) in pods.iter().zip(0..) {
                if is_elastic(pod) {
                    let since = roster.member(pod).since;
                    let within = self.open(unit, allowance, place < spare, since);
                    self.add_seat(within, pod);
                    self.close(within);
                } else {
                    self.add_seat(unit, pod);
                }
            }
            return;
        }
        let is_met = |&&child: &&PartId| {
            tally.tree.is_met(child, &|leaf| tally.have(workload, leaf, Stage::PLACED))
                && !self.doomed.contains(&child)
        };
        let met = children.iter().filter(is_met).copied().collect_vec();
        let spare = met.len().saturating_sub(need as usize);
        let allowance = self.field.gauges.add(Amount::ONE.times(spare as u32));
        for &child in children {
            let place = met.binary_search(&child).ok().map(|index| met.len() - 1 - index);
            match place.filter(|_| spare > 0 && tally.count(workload, child, Stage::PLACED) > 0) {
                Some(place) => {
                    let within = self.open(unit, allowance, place < spare, None);
                    self.add_part(within, tally, child, pods_of);
                    self.close(within);
                }
                None => self.add_part(unit, tally, child, pods_of),
            }
        }
    }

    fn open(
        &mut self,
        parent: UnitId,
        allowance: GaugeId,
        is_measured: bool,
        since: Option<Time>,
    ) -> UnitId {
        let above = &self.field[parent];
        let is_measured = is_measured
            && self.field.chain(parent).last().is_some_and(|root| self.field[root].is_measured);
        self.field.units.push(Unit {
            parent: Some(parent),
            seats: self.field.seats.len()..0,
            since: since.unwrap_or(above.since),
            size: 0,
            work: 0,
            dues: vec![Due { gauge: allowance, pods: 1, to: DueTo::Gang }],
            is_measured,
            is_reserved: false,
            is_movable: true,
            ..*above
        });
        self.field.units.len() - 1
    }

    fn add_seat(&mut self, unit: UnitId, id: PodId) {
        let Running { roster, ledger, now, budgets, catalog, .. } = self.of;
        let (pod, member) = (&roster.pods[id], roster.member(id));
        let Some(allocation) = pod.allocation else { return };
        self.field.seats.push(Seat { pod: id, allocation, node: ledger[allocation].node, unit });

        let mut dues = Vec::new();
        for budget in budgets.covering(&pod.name.namespace, &pod.labels) {
            let Going { terminating, doomed } =
                self.leaving.by_budget.get(&budget.id).copied().unwrap_or_default();
            let left = budget.spec.allowed.saturating_sub(budget.owed().max(terminating) + doomed);
            let gauge = self
                .budgets
                .entry(budget.id)
                .or_insert_with(|| self.field.gauges.add(Amount::ONE.times(left)));
            dues.push((*gauge, DueTo::Budget));
        }
        // A replacement that could not be placed as it is written would be a stop, not a move.
        let is_sound = member.traits.terms.flaw.is_none()
            && member.traits.inherited.expiry.is_none()
            && pod
                .company
                .as_ref()
                .is_none_or(|company| company.unready.is_none() && company.unclaimed.is_none());
        let queue = self.field.groups[self.field[unit].group].queue;
        let would_start = || {
            let namespace = (&pod.name.namespace, catalog.labels_of(&pod.name.namespace));
            // Such a pod counts in another queue than its replacement would ask for.
            let is_intruder = member.charged_to.is_none()
                && roster[member.workload].cohort(&member.traits).is_refused;
            !is_intruder
                && member.traits.terms.inlet.as_ref().is_none_or(|inlet| !inlet.is_closed)
                && queue.is_some_and(|queue| ledger.queues.would_start(queue, namespace))
        };
        let owner =
            member.owner.as_ref().filter(|owner| owner.replaces_pods && is_sound && would_start());
        if let Some(owner) = owner {
            let name =
                WorkloadName { namespace: pod.name.namespace.clone(), name: owner.uid.clone() };
            if let Some(left) = catalog.owners.get(&name).and_then(|spec| spec.replacements) {
                let left =
                    left.saturating_sub(self.leaving.by_owner.get(&name).copied().unwrap_or(0));
                let gauge = self
                    .owners
                    .entry(name)
                    .or_insert_with(|| self.field.gauges.add(Amount::ONE.times(left)));
                dues.push((*gauge, DueTo::Owner));
            }
        }

        let is_fixed = member.pardoned_until.is_some_and(|until| !self.has_passed(until))
            || ledger[allocation].account.as_ref().is_some_and(|account| account.protected);
        let size = self.cost_of(self.field.seats.len() - 1).1;
        let work = size.saturating_mul(now.since(member.since.unwrap_or(now)).0 + START_UP.0);
        let mut next = Some(unit);
        while let Some(unit) = next.map(|id| &mut self.field.units[id]) {
            (unit.size, unit.work) =
                (unit.size.saturating_add(size), unit.work.saturating_add(work));
            unit.is_movable &= owner.is_some();
            unit.is_vetoed |= is_fixed;
            unit.is_reserved |= self.of.reserved.contains(&id);
            for &(gauge, to) in &dues {
                match unit.dues.iter_mut().find(|due| due.gauge == gauge) {
                    Some(due) => due.pods += 1,
                    None => unit.dues.push(Due { gauge, pods: 1, to }),
                }
            }
            next = unit.parent;
        }
    }

    /// Ends a unit, and sums its costs.
    fn close(&mut self, id: UnitId) {
        let seats = self.field[id].seats.start..self.field.seats.len();
        let (cost, least_cost) = if seats.len() == 1 && self.field.units.len() == id + 1 {
            self.note_joint(id, seats.start);
            let cost = self.cost_of(seats.start).0;
            (cost, cost)
        } else {
            let (mut cost, mut least) = (Resources::default(), Resources::default());
            for seat in seats.clone() {
                let each = self.cost_of(seat).0;
                cost += &self.field.costs[each];
                let is_own = self
                    .field
                    .chain(self.field.seats[seat].unit)
                    .take_while(|&unit| unit != id)
                    .all(|unit| !self.field[unit].is_measured);
                if is_own {
                    least += &self.field.costs[each];
                    self.note_joint(id, seat);
                }
            }
            self.field.costs.extend([cost, least]);
            (self.field.costs.len() - 2, self.field.costs.len() - 1)
        };
        let end = self.field.units.len();
        let unit = &mut self.field.units[id];
        (unit.seats, unit.end, unit.cost, unit.least_cost) = (seats, end, cost, least_cost);
    }

    fn note_joint(&mut self, id: UnitId, seat: usize) {
        let ledger = self.of.ledger;
        let seat = &ledger[self.field.seats[seat].allocation];
        for grant in
            seat.grants.iter().filter(|grant| ledger.devices.users_of(grant).nth(1).is_some())
        {
            let whole =
                ledger.devices.cost_of(grant).on(ledger[seat.node].tariff().flavor.as_ref());
            let joint = Joint { grant: grant.id, part: ledger.part_of_grant(grant, seat), whole };
            self.field.joint.entry(id).or_default().push(joint);
        }
    }

    /// A seat's cost and size. A pod without GPUs counts as one GPU if it fills the largest node.
    fn cost_of(&mut self, seat: usize) -> (CostId, u64) {
        let ledger = self.of.ledger;
        let seat = &ledger[self.field.seats[seat].allocation];
        let mut add = || {
            let cost = ledger.cost_of(seat).into_owned();
            let part = |each| {
                cost.get(&each).approximate()
                    / ledger.totals().largest.get(&each).approximate().max(1.0)
            };
            let host = part(Resource::Cpu).max(part(Resource::Memory)).min(1.0);
            let gpus = cost.get(&Resource::Gpu).approximate();
            self.field.costs.push(cost);
            (
                self.field.costs.len() - 1,
                1.max((if gpus > 0.0 { gpus } else { host } * 1000.0) as u64),
            )
        };
        match seat.grants.is_empty() {
            true => *self
                .costs
                .entry((seat.demand.clone(), self.tariffs[seat.node.index()]))
                .or_insert_with(add),
            false => add(),
        }
    }

    fn group(&mut self, account: &'a Account) -> usize {
        let key = (&account.queue, account.tenant.as_ref());
        if let Some(&group) = self.groups.get(&key) {
            return group;
        }
        let queues = &self.of.ledger.queues;
        let queue = queues.find(&account.queue).filter(|&queue| queues.defect(queue).is_none());
        let turn = queue
            .zip(key.1)
            .and_then(|(queue, tenant)| self.field.turnstile(self.of.ledger, queue, Some(tenant)));
        self.field.groups.push(Group {
            queue,
            tenant: account.tenant.clone(),
            turn,
            lowest_priority: None,
            has_surplus: false,
            has_movable: false,
            lowest_young: None,
        });
        *self.groups.entry(key).or_insert(self.field.groups.len() - 1)
    }

    fn has_passed(&mut self, time: Time) -> bool {
        if time > self.of.now {
            self.field.recheck = earliest(self.field.recheck, Some(time));
        }
        time <= self.of.now
    }

    fn index_nodes(&mut self) {
        let (ledger, field) = (self.of.ledger, &mut self.field);
        let mut starts = vec![0; ledger.span() + 2];
        field.seats.iter().for_each(|seat| starts[seat.node.index() + 2] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        field.by_node = vec![0; field.seats.len()];
        for (index, seat) in field.seats.iter().enumerate() {
            let place = &mut starts[seat.node.index() + 1];
            field.by_node[*place] = index;
            *place += 1;
        }
        field.node_starts = starts;

        let real = ledger.node_ids().filter(|&id| ledger[id].real().is_some());
        for (id, room) in real.filter_map(|id| Some((id, ledger[id].room(Tenure::Held)?))) {
            for resource in Resource::MAIN {
                let free = ledger.free_on(id, room, &resource);
                field.free.update(&resource, |sum| sum + free);
                if resource == Resource::Gpu {
                    field.widest_gap = field.widest_gap.max(free);
                }
            }
        }
    }
}
