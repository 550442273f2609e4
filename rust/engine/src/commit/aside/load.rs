//! Keeping pods off nodes that are hot, or would be.
//!
//! A node's *estimate* is its last reading, and a guess for each pod that is too new to show in
//! that. The free room that would take the estimate past a threshold is set aside as its *heat*.

use rustc_hash::FxHashMap;

use crate::commit::{Alarm, Engine};
use crate::model::{Amount, LoadRules, MEASURED, Name, Reading, Resource, Resources, Time, Usage};
use crate::state::{Allocation, AllocationId, NodeId, PodId, Tenure, Warmth};

/// What a pod that states neither a request nor a limit is taken to use.
const UNSTATED: Usage = [0.25, 200.0 * 1024.0 * 1024.0];

#[derive(Default)]
pub struct Loads {
    /// By name, since a reading may come before its node and outlast it.
    pub(crate) readings: FxHashMap<Name, Readings>,
    /// By node.
    heat: Vec<Option<AllocationId>>,
}

pub(crate) struct Readings {
    pub reading: Reading,
    /// The first of the readings that have all been hot, with no gap between them.
    pub hot_since: Option<Time>,
    /// Of the pods that were there when it was last hot.
    pub pods: Vec<(PodId, Usage)>,
}

impl Loads {
    pub fn heat_on(&self, node: NodeId) -> Option<AllocationId> {
        *self.heat.get(node.index())?
    }

    pub fn heat(&self) -> impl Iterator<Item = AllocationId> {
        self.heat.iter().flatten().copied()
    }
}

impl LoadRules {
    /// One from far ahead is of a clock that cannot be trusted either.
    fn is_fresh(&self, reading: &Reading, now: Time) -> bool {
        now < reading.time + self.stale_after && reading.time < now + self.stale_after
    }
}

impl Engine {
    pub fn observe_reading(&mut self, node: &Name, reading: Option<Reading>) {
        let Some(rules) = &self.settings.load else { return };
        let before = self.loads.readings.remove(node);
        let is_news = before.as_ref().map(|it| it.reading) != reading;
        self.loads.readings.extend(reading.map(|reading| {
            let before = before.filter(|it| rules.is_fresh(&it.reading, reading.time));
            let (hot_since, pods) = before.map(|it| (it.hot_since, it.pods)).unwrap_or_default();
            (node.clone(), Readings { reading, hot_since, pods })
        }));
        if let Some(id) = self.ledger.find_node(node).filter(|_| is_news) {
            self.ledger.note_news_of(id);
            self.note_heat(id);
        }
    }

    /// How many nodes are cool, hot, and without a fresh reading.
    pub fn nodes_by_load(&self) -> [u32; 3] {
        let mut counts = [0; 3];
        for id in self.ledger.node_ids().filter(|&id| self.ledger[id].warmth.is_some()) {
            counts[self.fresh_reading(id).map_or(2, |it| usize::from(self.is_hot(id, &it)))] += 1;
        }
        counts
    }

    pub(crate) fn is_hot(&self, node: NodeId, reading: &Reading) -> bool {
        let known = self.settings.load.as_ref().zip(self.size_of(node));
        known.is_some_and(|(rules, size)| {
            (0..2).any(|at| reading.used[at] > size[at] * rules.thresholds[at])
        })
    }

    /// For when the rules have changed.
    pub(crate) fn reset_loads(&mut self) {
        if self.settings.load.is_none() {
            self.loads.readings.clear();
        }
        self.loads.readings.values_mut().for_each(|readings| readings.hot_since = None);
        self.ledger.node_ids().for_each(|node| self.follow_load(node));
    }

    pub(crate) fn fresh_reading(&self, node: NodeId) -> Option<Reading> {
        let (rules, readings) =
            (self.settings.load.as_ref()?, self.loads.readings.get(&self.ledger[node].name)?);
        Some(readings.reading).filter(|reading| rules.is_fresh(reading, self.now))
    }

    pub(crate) fn size_of(&self, node: NodeId) -> Option<Usage> {
        let capacity = &self.ledger[node].real()?.capacity;
        Some(MEASURED.map(|each| capacity.get(&each).approximate().max(f64::MIN_POSITIVE)))
    }

    /// Without a fresh reading, every pod is guessed at, and the node is no cooler than it last
    /// was.
    pub(crate) fn estimate(&self, node: NodeId, rules: &LoadRules) -> Usage {
        let reading = self.fresh_reading(node);
        let guess = |seat: &Allocation| {
            let pod = seat.pod.map(|pod| &self.roster.pods[pod]);
            let peak = match (seat.tenure, pod) {
                (Tenure::Held, _) => MEASURED.map(|it| seat.demand.requests.get(&it).approximate()),
                (Tenure::Staying, Some(pod)) => pod.peak?,
                _ => return None,
            };
            let since = pod.and_then(|pod| match &pod.member {
                Some(member) => Some(member.since?.max(pod.started?)),
                None => pod.started,
            });
            let is_shown =
                since.zip(reading).is_some_and(|(since, it)| since + rules.warm_up <= it.time);
            let guess = |at: usize| {
                if peak[at] > 0.0 { peak[at] * rules.estimates[at] } else { UNSTATED[at] }
            };
            (!is_shown).then(|| [0, 1].map(guess))
        };
        let guesses = self.ledger.on(node).filter_map(guess);
        let measured = reading.map_or([0.0; 2], |it| it.used);
        let sum = guesses.fold(measured, |sum, it| [0, 1].map(|at| sum[at] + it[at]));
        let last = self.loads.readings.get(&self.ledger[node].name);
        last.map_or(sum, |last| [0, 1].map(|at| sum[at].max(last.reading.used[at])))
    }

    pub(crate) fn follow_load(&mut self, node: NodeId) {
        let (mut heat, mut warmth) = (Resources::default(), None);
        if let Some((rules, size)) = self.settings.load.as_ref().zip(self.size_of(node)) {
            let (estimate, reading) = (self.estimate(node, rules), self.fresh_reading(node));
            let headroom = [0, 1].map(|at| size[at] * rules.thresholds[at] - estimate[at]);
            // Otherwise a pod that asks for most of a node could never start.
            let is_empty = self
                .ledger
                .on(node)
                .all(|seat| seat.account.is_none() || seat.tenure == Tenure::Leaving);
            if !is_empty || headroom.iter().any(|&left| left < 0.0) {
                heat = self.beyond(node, headroom, rules);
            }
            let level = (estimate[0] / size[0] + estimate[1] / size[1]) / 2.0;
            warmth = Some(Warmth { level, is_measured: reading.is_some() });
            let expiry = reading.map(|it| (it.time + rules.stale_after, Alarm::Reading(node)));
            self.agenda.alarms.extend(expiry);
        }
        self.ledger.set_warmth(node, warmth);
        self.loads.heat.resize(self.ledger.span(), None);
        self.loads.heat[node.index()] = self.set_aside(node, self.loads.heat_on(node), heat);
    }

    /// The free room of a node, less the requests that are estimated to use up its headroom.
    fn beyond(&self, node: NodeId, headroom: Usage, rules: &LoadRules) -> Resources {
        let Some(room) = self.ledger[node].room_meanwhile(Tenure::Held) else {
            return Resources::default();
        };
        let pods = (headroom[0] / UNSTATED[0]).min(headroom[1] / UNSTATED[1]).floor();
        let open = [0, 1].map(|at| (MEASURED[at].clone(), headroom[at] / rules.estimates[at]));
        let closed = |(resource, open): (Resource, f64)| {
            let thousandths = (open.max(0.0) * 1e3) as u128;
            let open = Amount::from_nanos(thousandths.saturating_mul(Amount::MILLI.nanos()));
            let closed = room.free(&resource).saturating_sub(open);
            (resource, closed)
        };
        open.into_iter().chain([(Resource::Pods, pods)]).map(closed).collect()
    }
}
