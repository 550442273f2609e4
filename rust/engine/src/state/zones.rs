//! A node's NUMA zones: its last report, and the pods that have come or gone since.

use itertools::Itertools;
use smallvec::SmallVec;

use super::kubelet::{Grid, Machine, Row, ZoneNeed};
use super::{Allocation, AllocationId, Ledger, NodeId, Tenure};
use crate::model::{Alignment, Demand, Time, ZoneReport};

/// No node has more pods than this to give room back at once.
const MOST_DEPARTED: usize = 256;
/// Counting takes a step for each pod, and a node may state any number of slots.
const MOST_PODS: u32 = 4096;

/// How far the news of a pod has come. The order is that in which a report is taken to show pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sighting {
    /// The node's report has its resources as taken.
    Reported,
    Admitted(Time),
    /// With the time when it was made.
    Bound(Time),
    #[default]
    Unbound,
}

#[derive(Clone, Debug)]
pub struct Zones {
    machine: Machine,
    available: Grid,
    /// Pods that are gone and that the report still counts, oldest first.
    departed: Vec<ZoneNeed>,
    /// A pod that no report showed may have come and gone. So those that are not reported yet need
    /// not be in the lowest zones that would do.
    is_muddled: bool,
}

/// The zones as they may be when the pods that are pending come up for admission.
struct Outset {
    states: Vec<Grid>,
    pending: Vec<(ZoneNeed, u32)>,
}

impl Zones {
    fn need_of(&self, allocation: &Allocation) -> Option<ZoneNeed> {
        match allocation.is_holder() {
            true => self.machine.holder_need(),
            false => self.machine.need(&allocation.demand),
        }
    }

    pub(super) fn emptied(&self) -> Self {
        let (machine, available) = (self.machine.clone(), self.machine.allocatable.clone());
        Self { machine, available, departed: Vec::new(), is_muddled: false }
    }

    pub fn is_strict(&self) -> bool {
        self.machine.alignment != Alignment::Loose
    }

    pub fn aligns(&self, demand: &Demand) -> bool {
        self.is_strict() && self.machine.need(demand).is_some()
    }

    fn admits(&self, outset: &Outset, more: Option<(&ZoneNeed, u32)>) -> bool {
        let mut pods: SmallVec<[_; 4]> =
            outset.pending.iter().map(|(need, n)| (need, *n)).collect();
        if let Some((need, count)) = more {
            match pods.iter_mut().find(|(other, _)| *other == need) {
                Some((_, others)) => *others += count,
                None => pods.push((need, count)),
            }
        }
        outset.states.iter().all(|free| self.machine.admits_all(free, &pods))
    }
}

impl Ledger {
    /// Takes a node's report, and works out which pods it shows.
    pub fn set_zones(&mut self, node: NodeId, report: Option<&ZoneReport>) {
        let before = self.node_mut(node).zones.take();
        let after = report.and_then(Machine::new);
        let is_same = before.as_ref().map(|zones| &zones.machine) == after.as_ref().map(|it| &it.0);
        // Who was there before the first report is not known either.
        let (departed, is_muddled) = before
            .filter(|_| is_same)
            .map_or((Vec::new(), true), |zones| (zones.departed, zones.is_muddled));
        self.node_mut(node).zones = after.map(|(machine, available)| {
            Box::new(Zones { machine, available, departed, is_muddled })
        });
        if !is_same {
            self.reshape(node);
        }
        self.reconcile_zones(node);
    }

    /// For an allocation that has just been released.
    pub(super) fn note_zones_left(&mut self, allocation: &Allocation) {
        let node = allocation.node;
        let Some(mut zones) = self.node_mut(node).zones.take() else { return };
        match (allocation.sighting, zones.need_of(allocation)) {
            (Sighting::Unbound, _) | (_, None) => {}
            (Sighting::Reported, Some(need)) => {
                zones.departed.extend((zones.departed.len() < MOST_DEPARTED).then_some(need))
            }
            _ => zones.is_muddled = self.has_unreported(&zones, node),
        }
        self.node_mut(node).zones = Some(zones);
    }

    fn has_unreported(&self, zones: &Zones, node: NodeId) -> bool {
        self.on(node).any(|each| {
            matches!(each.sighting, Sighting::Admitted(_) | Sighting::Bound(_))
                && zones.need_of(each).is_some()
        })
    }

    /// For a new engine, which cannot know who has come and gone since the report.
    pub fn doubt_zones(&mut self, node: NodeId) {
        self.node_mut(node).zones.iter_mut().for_each(|zones| zones.is_muddled = true);
        self.reconcile_zones(node);
    }

    /// A report does not name pods. So it is taken to show as many as its totals can account for.
    pub fn reconcile_zones(&mut self, node: NodeId) {
        let Some(mut zones) = self.node_mut(node).zones.take() else { return };
        let mut unexplained = zones.machine.in_use(&zones.available);
        let mut explains = |need: &ZoneNeed| {
            let left = need.lasting().try_fold(unexplained.clone(), |left, row| {
                left.iter()
                    .zip(row)
                    .map(|(left, taken)| left.checked_sub(*taken))
                    .collect::<Option<Row>>()
            });
            left.map(|left| unexplained = left).is_some()
        };
        let pods = self.counted_on(node).filter(|(_, each)| each.sighting != Sighting::Unbound);
        let pods = pods.filter_map(|(id, each)| Some((each.sighting, id, zones.need_of(each)?)));
        let pods = pods.sorted_by_key(|&(sighting, ..)| sighting).collect_vec();
        let bound = pods.partition_point(|(sighting, ..)| !matches!(sighting, Sighting::Bound(_)));

        let mut shown = pods[..bound].iter().filter(|(.., need)| explains(need)).collect_vec();
        // What is left is more likely a pod that has just gone than one that is not known to run.
        zones.departed.reverse();
        zones.departed.retain(&mut explains);
        zones.departed.reverse();
        shown.extend(pods[bound..].iter().filter(|(.., need)| explains(need)));

        shown.iter().for_each(|&&(_, id, _)| self.allocations[id].sighting = Sighting::Reported);
        zones.is_muddled &= self.has_unreported(&zones, node);
        self.node_mut(node).zones = Some(zones);
        self.rejudge(node);
    }

    /// News only ever goes forward.
    pub fn sight(&mut self, id: AllocationId, sighting: Sighting) {
        let allocation = &mut self.allocations[id];
        if sighting < allocation.sighting {
            allocation.sighting = sighting;
            let node = allocation.node;
            if self[node].zones.is_some() {
                self.rejudge(node);
            }
        }
    }

    /// How many pods of `at_most` the kubelet would admit, if the `gone` had left.
    pub fn zone_slots(
        &self,
        node: NodeId,
        demand: &Demand,
        tenure: Tenure,
        gone: &[AllocationId],
        at_most: u32,
    ) -> u32 {
        let zones = self[node].zones.as_deref().filter(|zones| zones.is_strict() && at_most > 0);
        let Some((zones, need)) = zones.and_then(|it| Some((it, it.machine.need(demand)?))) else {
            return at_most;
        };
        let outsets = self.outsets(zones, node, tenure, gone);
        let admits =
            |count| outsets.iter().all(|outset| zones.admits(outset, Some((&need, count))));
        let (mut fit, mut most, mut next) = (0, at_most.min(MOST_PODS), 1);
        while fit < most {
            if admits(next) {
                fit = next
            } else {
                most = next - 1
            }
            // A small step first, since most nodes take few.
            next = (fit + (most - fit).div_ceil(2)).min(2 * fit + 1);
        }
        fit
    }

    /// Whether the pod would be admitted, but not into one zone.
    pub fn would_straddle(&self, node: NodeId, demand: &Demand) -> bool {
        let Some(zones) = self[node].zones.as_deref() else { return false };
        let (machine, one) = (&zones.machine, Alignment::OneZone);
        let Some(need) = machine.need(demand).filter(|_| machine.alignment != one) else {
            return false;
        };
        let mut outset = self.outset(zones, node, false, &[]);
        let mut free = outset.states.swap_remove(0);
        for (need, count) in &outset.pending {
            (0..*count).for_each(|_| machine.take_if_it_fits(&mut free, need));
        }
        !machine.admit(&mut free, &need, one)
    }

    /// Whether an allocation, already charged, and all else that is pending on its node will be
    /// admitted.
    pub(super) fn zones_bear(&self, allocation: &Allocation) -> bool {
        let zones = self[allocation.node].zones.as_deref().filter(|zones| zones.is_strict());
        zones.is_none_or(|zones| {
            let outsets = || self.outsets(zones, allocation.node, allocation.tenure, &[]);
            allocation.sighting != Sighting::Unbound
                || (allocation.cards.is_empty() && zones.need_of(allocation).is_none())
                || outsets().iter().all(|outset| zones.admits(outset, None))
        })
    }

    /// Whether pods are leaving a node's zones, and which zones those are has yet to be reported.
    pub(super) fn are_zones_clearing(&self, node: NodeId) -> bool {
        self[node].zones.as_deref().is_some_and(|zones| {
            let is_leaving =
                |it: &Allocation| it.tenure == Tenure::Leaving && zones.need_of(it).is_some();
            !zones.departed.is_empty() || self.counted_on(node).any(|(_, each)| is_leaving(each))
        })
    }

    /// For each view that an allocation of this tenure must fit.
    fn outsets(
        &self,
        zones: &Zones,
        node: NodeId,
        tenure: Tenure,
        gone: &[AllocationId],
    ) -> SmallVec<[Outset; 2]> {
        let is_hold = tenure == Tenure::Held;
        let has_holds = || self.counted_on(node).any(|(_, each)| each.tenure == Tenure::Held);
        let views = [(!is_hold).then_some(false), (is_hold || has_holds()).then_some(true)];
        views
            .into_iter()
            .flatten()
            .map(|is_later| self.outset(zones, node, is_later, gone))
            .collect()
    }

    fn outset(&self, zones: &Zones, node: NodeId, is_later: bool, gone: &[AllocationId]) -> Outset {
        let machine = &zones.machine;
        let mut leaving = if is_later { zones.departed.clone() } else { Vec::new() };
        let (mut admitted, mut pending) = (Vec::new(), Vec::<(ZoneNeed, u32)>::new());
        let mut expect = |need| match pending.iter_mut().find(|(other, _)| *other == need) {
            Some((_, count)) => *count += 1,
            None => pending.push((need, 1)),
        };
        // A card that is only held has no holder yet.
        let holds = self.counted_on(node).filter(|(_, it)| is_later && it.tenure == Tenure::Held);
        let cards = holds.flat_map(|(_, it)| &it.cards).filter(|&&it| !self[node].is_open_now(it));
        cards.unique().filter_map(|_| machine.holder_need()).for_each(&mut expect);
        let counts = |id, each: &Allocation| {
            !gone.contains(&id)
                && match each.tenure {
                    Tenure::Staying => true,
                    Tenure::Leaving => !is_later,
                    Tenure::Held => is_later,
                    Tenure::Gathered { .. } => false,
                }
        };
        // A holder goes with its last sharer.
        let has_sharer = |holder: &Allocation| {
            let mut others = self.counted_on(node).filter(|(_, it)| !it.is_holder());
            others.any(|(id, it)| counts(id, it) && it.cards.contains(&holder.cards[0]))
        };
        for (id, each) in self.counted_on(node) {
            let is_there = counts(id, each) && (!is_later || !each.is_holder() || has_sharer(each));
            if is_there == (each.sighting == Sighting::Reported) {
                continue;
            }
            let Some(need) = zones.need_of(each) else { continue };
            match each.sighting {
                Sighting::Reported => leaving.push(need),
                Sighting::Admitted(time) => admitted.push((time, need)),
                _ => expect(need),
            }
        }
        // The largest have the fewest places to have been in, and so tell most about the rest.
        leaving.sort_by_cached_key(|need| std::cmp::Reverse(need.lasting().max().cloned()));
        let start = vec![zones.available.clone()];
        let mut states =
            leaving.iter().fold(start, |states, need| machine.after_leaving(states, need));
        if !is_later && !admitted.is_empty() && !zones.departed.is_empty() {
            // Those that came since may have taken the zones of those that have gone.
            let vacated = zones
                .departed
                .iter()
                .fold(states.clone(), |states, need| machine.after_leaving(states, need));
            states.extend(vacated);
        }
        admitted.sort_by_key(|&(time, _)| time);
        for (_, need) in &admitted {
            states = machine.after_coming(states, need, zones.is_muddled);
        }
        Outset { states, pending }
    }
}
