//! Moving pods off nodes that stay hot.
//!
//! ```text
//! hot for long enough -> destination held -> stored -> evicted -> its replacement takes the hold
//! ```
//!
//! No pod goes back and forth. A destination stays cool with what the pod is measured to use, takes
//! one pod until that has been measured there, and is never a node that its owner's pods have
//! lately been moved off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::commit::{Engine, Notice};
use crate::model::{
    Departure, Eviction, LoadRules, Name, PodRef, Rebalancing, Span, Time, Usage, Want,
};
use crate::place::Attempt;
use crate::state::{Allocation, NodeId, PodId, Stage, Tenure, so_many};

const HOUR: Span = Span::seconds(3600);
/// How many of a node's pods a destination is sought for, each time.
const TRIES: usize = 16;
/// A pod that uses less than this part of its node is not worth its restart.
const TRIFLE: f64 = 0.01;

#[derive(Default)]
pub struct Moves {
    /// Hot nodes of whose pods there is news.
    due: BTreeSet<NodeId>,
    /// Those that wait for their holds to be stored, each with its destination.
    prepared: Vec<(PodId, Name)>,
    /// By the pod's UID, each with whether it was only a dry run.
    departures: BTreeMap<Name, (Departure, bool)>,
    /// Until when a node takes no other moved pod.
    settling: FxHashMap<Name, Time>,
}

impl Moves {
    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn forget_dry_runs(&mut self) {
        self.departures.retain(|_, (_, is_dry_run)| !*is_dry_run);
        self.settling.clear();
    }
}

impl Engine {
    /// For the moves of earlier engines.
    pub fn observe_departure(&mut self, pod: &Name, departure: Departure) {
        self.moves.departures.insert(pod.clone(), (departure, false));
    }

    /// The nodes that have been hot for long enough. Nothing is moved off one until its pods' use
    /// is observed.
    pub fn overheated(&self) -> Vec<Name> {
        let names = self.loads.readings.keys().filter(|name| self.is_overheated(name));
        names.cloned().sorted().collect()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &PodRef> {
        let seats = self.ledger.find_node(node).into_iter().flat_map(|id| self.ledger.on(id));
        let pods = seats.filter_map(|seat| seat.pod).map(|pod| &self.roster.pods[pod]);
        pods.filter(|pod| pod.member.is_some()).map(|pod| &pod.name)
    }

    pub fn observe_pod_use(&mut self, node: &Name, find: impl Fn(&PodRef) -> Option<Usage>) {
        let Some(id) = self.ledger.find_node(node).filter(|_| self.is_overheated(node)) else {
            return;
        };
        let pods = self.ledger.on(id).filter_map(|seat| seat.pod);
        let pods = pods.filter_map(|pod| Some((pod, find(&self.roster.pods[pod].name)?))).collect();
        self.loads.readings.entry(node.clone()).and_modify(|readings| readings.pods = pods);
        self.moves.due.insert(id);
    }

    fn rebalancing(&self) -> Option<(&LoadRules, &Rebalancing)> {
        let rules = self.settings.load.as_ref()?;
        Some((rules, rules.rebalancing.as_ref()?))
    }

    /// For a node that has a new reading.
    pub(crate) fn note_heat(&mut self, node: NodeId) {
        let name = &self.ledger[node].name;
        let is_hot = self.loads.readings.get(name).is_some_and(|it| self.is_hot(node, &it.reading));
        if let Some(readings) = self.loads.readings.get_mut(name) {
            readings.hot_since =
                readings.hot_since.or(Some(readings.reading.time)).filter(|_| is_hot);
        }
    }

    fn is_overheated(&self, node: &Name) -> bool {
        let found = self.rebalancing().zip(self.loads.readings.get(node));
        found.is_some_and(|((_, policy), readings)| {
            readings.hot_since.is_some_and(|since| since + policy.hot_for <= readings.reading.time)
        })
    }

    pub(crate) fn rebalance(&mut self) {
        let due = std::mem::take(&mut self.moves.due);
        if let Some((rules, policy)) = self.rebalancing().filter(|_| !due.is_empty()) {
            let (rules, policy, now) = (rules.clone(), policy.clone(), self.now);
            self.moves.settling.retain(|_, until| *until > now);
            self.moves.departures.retain(|_, (it, _)| it.time + policy.no_return.max(HOUR) > now);
            for node in due {
                let recent = self.moves.departures.values().filter(|(it, _)| it.time + HOUR > now);
                if recent.count() + self.moves.prepared.len() < policy.most_an_hour as usize {
                    self.relieve(node, &rules, &policy);
                }
            }
        }
        for (pod, destination) in std::mem::take(&mut self.moves.prepared) {
            self.carry_out_move(pod, destination);
        }
    }

    /// Prepares one move off a node, if it finds one.
    fn relieve(&mut self, node: NodeId, rules: &LoadRules, policy: &Rebalancing) {
        let name = self.ledger[node].name.clone();
        let known = self.fresh_reading(node).zip(self.size_of(node));
        let Some((reading, size)) = known.filter(|_| self.is_overheated(&name)) else { return };
        let readings = self.loads.readings.get_mut(&name).expect("it has a reading");
        let uses: FxHashMap<_, _> = std::mem::take(&mut readings.pods).into_iter().collect();
        let excess = |at: usize| reading.used[at] / size[at] - rules.thresholds[at];
        let at = usize::from(excess(1) > excess(0));

        let mut field = self.take_field();
        let measured = field.movable_on(node).filter_map(|(pod, priority)| {
            // A batch pod gives way where it is.
            self.roster.pods[pod].peak?;
            let is_settled = self.roster.member(pod).since? + rules.warm_up <= reading.time;
            let used = uses.get(&pod).filter(|it| is_settled && it[at] >= size[at] * TRIFLE)?;
            Some((priority, pod, *used))
        });
        let order = measured.sorted_by(|a, b| a.0.cmp(&b.0).then(b.2[at].total_cmp(&a.2[at])));
        let found = order.take(TRIES).collect_vec().into_iter().find_map(|(_, pod, used)| {
            let nodes = self.cool_nodes(pod, used, (rules, policy));
            let hold = self.destination(pod, &nodes)?;
            field.take_to_move(node, pod).then_some((pod, hold))
        });
        self.keep_field(field);
        let Some((pod, hold)) = found else { return };

        let destination = self.ledger[hold.node].name.clone();
        let grace = self.grace_of(pod);
        let measured_by = self.now + grace + rules.warm_up + rules.stale_after;
        self.moves.settling.insert(destination.clone(), measured_by);
        // It must be hot anew, in readings that no longer have this pod.
        let anew = Some(self.now + grace + rules.warm_up);
        self.loads.readings.entry(name.clone()).and_modify(|readings| readings.hot_since = anew);
        if policy.is_dry_run {
            self.note_move(pod, &name, true);
            let pod = self.roster.pods[pod].name.clone();
            self.notices.push(Notice::WouldMove { pod, from: name, to: destination });
        } else {
            self.roster.member_mut(pod).is_doomed = true;
            self.follow_tenure(pod);
            self.reserve_berth(pod, hold);
            self.moves.prepared.push((pod, destination));
        }
    }

    /// The nodes that would cost its queue the same, and stay cool with it.
    fn cool_nodes(
        &mut self,
        pod: PodId,
        used: Usage,
        (rules, policy): (&LoadRules, &Rebalancing),
    ) -> Vec<NodeId> {
        let (known, member) = (&self.roster.pods[pod], self.roster.member(pod));
        let Some((seat, owner)) = known.allocation.zip(member.owner.as_ref()) else {
            return Vec::new();
        };
        let (home, owner) = (self.ledger[seat].node, [owner.kind.clone(), owner.name.clone()]);
        let departures = self.moves.departures.values().map(|(it, _)| it);
        let left = departures.filter(|it| {
            (&it.namespace, &it.owner) == (&known.name.namespace, &owner)
                && it.time + policy.no_return > self.now
        });
        let left = left.map(|it| &it.node).collect_vec();
        let suitable = self.placer.suitable(&self.ledger, &member.traits.shape.rules).clone();
        let is_cool = |&id: &NodeId| {
            let (node, size) = (&self.ledger[id], self.size_of(id).unwrap_or_default());
            let has_headroom = |estimate: Usage| {
                (0..2).all(|at| {
                    estimate[at] + used[at] <= size[at] * (rules.thresholds[at] - policy.margin)
                })
            };
            id != home
                && node.tariff().grade() == self.ledger[home].tariff().grade()
                && !(left.contains(&&node.name) || self.moves.settling.contains_key(&node.name))
                && self.fresh_reading(id).is_some()
                && has_headroom(self.estimate(id, rules))
        };
        suitable.ones().map(NodeId::new).filter(is_cool).collect()
    }

    /// A member of a gang that has a topology rule has none, since it would leave the others'
    /// domain.
    fn destination(&mut self, pod: PodId, nodes: &[NodeId]) -> Option<Allocation> {
        let (member, seat) = (self.roster.member(pod), self.roster.pods[pod].allocation?);
        if nodes.is_empty() || self.charter(member.workload).tree.levels().next().is_some() {
            return None;
        }
        let workload = &self.roster[member.workload];
        let cohort = workload.cohort_index(&member.traits);
        let want = Want::all_of(so_many(&workload.cohorts[cohort], cohort, 1));
        let account = self.ledger[seat].account.clone();
        let txn = &mut self.ledger.begin();
        txn.suppose(seat, Tenure::Leaving);
        let (placer, holder, account) = (&mut self.placer, &self.holder_demand, account.as_ref());
        let attempt = Attempt { placer, txn, account, tenure: Tenure::Held, avoid: &[], holder };
        let placed = attempt.place_among(&want, nodes)?;
        Some(txn[placed.first()?.allocation].clone())
    }

    fn carry_out_move(&mut self, id: PodId, to: Name) {
        let pod = self.roster.pods.get(id).filter(|pod| {
            pod.member.as_ref().is_some_and(|it| it.is_doomed && it.stage == Stage::Bound)
        });
        let Some(seat) = pod.and_then(|pod| pod.allocation) else { return };
        let is_on = self.rebalancing().is_some_and(|(_, policy)| !policy.is_dry_run);
        match self.owner_of(id).filter(|owner| is_on && !self.is_estate_refused(owner)) {
            Some(owner) if !self.is_estate_stored(&owner) => self.moves.prepared.push((id, to)),
            Some(_) if self.has_berth(id) => {
                let from = self.ledger[self.ledger[seat].node].name.clone();
                self.note_move(id, &from, false);
                self.evict(vec![id], Arc::new(Eviction::Rebalanced { from, to }));
            }
            _ => {
                self.roster.member_mut(id).is_doomed = false;
                self.follow_tenure(id);
                self.cancel_berth(id);
                self.field = None;
            }
        }
    }

    fn note_move(&mut self, id: PodId, node: &Name, is_dry_run: bool) {
        let pod = &self.roster.pods[id].name;
        let Some(owner) = &self.roster.member(id).owner else { return };
        let departure = Departure {
            time: self.now,
            node: node.clone(),
            namespace: pod.namespace.clone(),
            owner: [owner.kind.clone(), owner.name.clone()],
        };
        self.moves.departures.insert(pod.uid.clone(), (departure, is_dry_run));
    }
}
