//! Counting GPU time, for those who ask what was used. Nothing is decided by it.
//!
//! A pod *draws* GPUs from when the cluster shows it on a node until its room is released. The
//! draws of one queue are summed on its *tab*, which is brought up to date only when one of them
//! changes or the meter is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::commit::Engine;
use crate::model::{Amount, Eviction, Name, Span, Time};
use crate::state::{PodId, Queues};

const HOUR: i64 = 3_600_000;
/// The cluster's time of a bind may be this much later than it was seen.
const ROUNDING: Span = Span::seconds(1);
/// How far back anything is counted, since each hour takes a cell. An object can state any time.
const LONGEST_PAST: i64 = 400 * 24 * HOUR;

/// `user` and `flavor` are empty if there is none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Payer {
    pub queue: Name,
    pub namespace: Name,
    pub user: Name,
    pub flavor: Name,
}

/// In GPU-seconds. `lost` has been counted as one of the others too, perhaps in an earlier reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub guaranteed: f64,
    pub borrowed: f64,
    pub lost: f64,
}

/// How far an earlier meter had counted, and who drew how much then.
#[derive(Clone, Debug)]
pub struct MeterMark {
    pub until: Time,
    /// Pods that have gone since are taken to have run until then.
    pub believed_until: Time,
    pub rates: Vec<(Payer, Amount)>,
}

pub struct MeterReading {
    pub until: Time,
    pub rates: Vec<(Arc<Payer>, Amount)>,
    /// By the start of each hour.
    pub cells: BTreeMap<(Time, Arc<Payer>), Spent>,
}

struct Draw {
    payer: Arc<Payer>,
    nanos: u64,
    since: Time,
    is_evicted: bool,
}

#[derive(Default)]
struct Tab {
    as_of: Time,
    rates: BTreeMap<Arc<Payer>, Amount>,
}

#[derive(Default)]
pub struct Meter {
    /// Tells pods from what only keeps room for them. The meter is off without it.
    is_pod: Option<fn(&str) -> bool>,
    /// Until the next step has caught up with it.
    mark: Option<MeterMark>,
    /// What was counted before, perhaps by a clock that ran ahead, is not counted again.
    floor: Time,
    draws: FxHashMap<PodId, Draw>,
    /// By queue.
    tabs: BTreeMap<Name, Tab>,
    cells: BTreeMap<(Time, Arc<Payer>), Spent>,
    stale: Vec<PodId>,
    changes: u64,
}

/// Each hour that a period touches, with how many seconds of it.
fn hours(from: Time, to: Time) -> impl Iterator<Item = (Time, f64)> {
    let starts = (from.0 - from.0.rem_euclid(HOUR)..to.0).step_by(HOUR as usize);
    let part = move |start: i64| (to.0.min(start + HOUR) - from.0.max(start)) as f64 / 1000.0;
    starts.map(move |start| (Time(start), part(start))).filter(|(_, seconds)| *seconds > 0.0)
}

impl Draw {
    fn gpus(&self) -> Amount {
        Amount::from_nanos(self.nanos.into())
    }
}

impl Tab {
    /// For each flavor, the part of what is drawn there that the queue's guarantee covers.
    fn cover(&self, queues: &Queues, queue: &Name) -> FxHashMap<&Name, f64> {
        let owed = |flavor: Option<&Name>| -> f64 {
            let all = queues.find(queue).into_iter().flat_map(|id| &queues[id].owed);
            let own = all.filter(|(it, _)| it.flavor() == flavor && it.plain().is_gpu());
            own.map(|(_, amount)| amount.approximate()).sum()
        };
        let mut drawn: BTreeMap<&Name, f64> = BTreeMap::new();
        for (payer, gpus) in &self.rates {
            *drawn.entry(&payer.flavor).or_default() += gpus.approximate();
        }
        let on_flavor = |flavor, gpus: f64| gpus.min(owed(Some(flavor)));
        let covered: f64 = drawn.iter().map(|(flavor, &gpus)| on_flavor(flavor, gpus)).sum();
        let rest = drawn.values().sum::<f64>() - covered;
        let part = if rest > 0.0 { ((owed(None) - covered) / rest).clamp(0.0, 1.0) } else { 0.0 };
        let cover = |(flavor, gpus): (_, f64)| {
            let own = on_flavor(flavor, gpus);
            (flavor, (own + (gpus - own) * part) / gpus)
        };
        drawn.into_iter().map(cover).collect()
    }
}

impl Meter {
    pub fn touch(&mut self, pod: PodId) {
        self.stale.extend(self.is_pod.map(|_| pod));
    }

    /// `None` if the eviction is called off. Work that has had its time loses nothing.
    pub fn note_eviction(&mut self, pod: PodId, why: Option<&Eviction>) {
        if let Some(draw) = self.draws.get_mut(&pod) {
            draw.is_evicted = why.is_some_and(|why| !matches!(why, Eviction::TimeLimit { .. }));
        }
    }

    /// Call before a guarantee changes.
    pub fn accrue_all(&mut self, queues: &Queues, now: Time) {
        self.tabs.keys().cloned().collect_vec().iter().for_each(|it| self.accrue(it, queues, now));
    }

    fn accrue(&mut self, queue: &Name, queues: &Queues, now: Time) {
        let fresh = Tab { as_of: now.max(self.floor), ..Tab::default() };
        let tab = self.tabs.entry(queue.clone()).or_insert(fresh);
        if now <= tab.as_of {
            return;
        }
        let cover = tab.cover(queues, queue);
        for ((hour, seconds), (payer, gpus)) in
            hours(tab.as_of, now).cartesian_product(tab.rates.iter())
        {
            let cell = self.cells.entry((hour, Arc::clone(payer))).or_default();
            let (all, part) = (seconds * gpus.approximate(), cover[&payer.flavor]);
            cell.guaranteed += all * part;
            cell.borrowed += all * (1.0 - part);
        }
        tab.as_of = now;
    }

    /// Returns the payer that its other draws share.
    fn raise(&mut self, payer: &Payer, gpus: Amount, queues: &Queues, now: Time) -> Arc<Payer> {
        self.accrue(&payer.queue, queues, now);
        let rates = &mut self.tabs.get_mut(&payer.queue).expect("it was accrued").rates;
        let known = rates.get_key_value(payer).map(|(known, _)| Arc::clone(known));
        let payer = known.unwrap_or_else(|| Arc::new(payer.clone()));
        rates.entry(Arc::clone(&payer)).and_modify(|sum| *sum = *sum + gpus).or_insert(gpus);
        self.changes += 1;
        payer
    }

    fn lower(&mut self, payer: &Payer, gpus: Amount, queues: &Queues, now: Time) {
        self.accrue(&payer.queue, queues, now);
        let rates = &mut self.tabs.get_mut(&payer.queue).expect("it was accrued").rates;
        let sum = rates.get_mut(payer).expect("it was raised");
        *sum = *sum - gpus;
        if sum.is_zero() {
            rates.remove(payer);
        }
        if rates.is_empty() {
            self.tabs.remove(&payer.queue);
        }
        self.changes += 1;
    }

    fn write_off(&mut self, draw: &Draw, now: Time) {
        for (hour, seconds) in hours(draw.since.max(Time(now.0 - LONGEST_PAST)), now) {
            let cell = self.cells.entry((hour, Arc::clone(&draw.payer))).or_default();
            cell.lost += seconds * draw.gpus().approximate();
        }
    }
}

impl Engine {
    /// It starts with the next step. `is_pod` is asked with a UID.
    pub fn start_meter(&mut self, mark: MeterMark, is_pod: fn(&str) -> bool) {
        let (floor, changes) = (mark.until, self.meter.changes);
        self.meter =
            Meter { is_pod: Some(is_pod), floor, changes, mark: Some(mark), ..Meter::default() };
    }

    /// Takes what has been counted up to the last step. `None` until the meter has started.
    pub fn read_meter(&mut self) -> Option<MeterReading> {
        let meter = &mut self.meter;
        meter.is_pod.filter(|_| meter.mark.is_none())?;
        meter.accrue_all(&self.ledger.queues, self.now);
        let rates = meter.tabs.values().flat_map(|tab| tab.rates.clone()).collect();
        Some(MeterReading {
            until: self.now.max(meter.floor),
            rates,
            cells: std::mem::take(&mut meter.cells),
        })
    }

    /// Grows whenever a pod begins or ceases to draw.
    pub fn meter_changes(&self) -> u64 {
        self.meter.changes
    }

    pub(crate) fn follow_meter(&mut self) {
        if let Some(mark) = self.meter.mark.take() {
            self.catch_up_with(mark);
        }
        for id in std::mem::take(&mut self.meter.stale) {
            let after = self.draw_of(id);
            let (meter, queues, now) = (&mut self.meter, &self.ledger.queues, self.now);
            let known = meter.draws.get(&id).map(|draw| (&*draw.payer, draw.nanos));
            if known == after.as_ref().map(|(payer, nanos)| (payer, *nanos)) {
                continue;
            }
            let before = meter.draws.remove(&id);
            before.iter().for_each(|draw| meter.lower(&draw.payer, draw.gpus(), queues, now));
            let is_evicted = before.as_ref().is_some_and(|draw| draw.is_evicted);
            before.filter(|_| is_evicted).iter().for_each(|draw| meter.write_off(draw, now));
            if let Some((payer, nanos)) = after {
                let payer = meter.raise(&payer, Amount::from_nanos(nanos.into()), queues, now);
                meter.draws.insert(id, Draw { payer, nanos, since: now, is_evicted });
            }
        }
    }

    /// Counts the time for which no meter ran.
    fn catch_up_with(&mut self, MeterMark { until, believed_until, rates }: MeterMark) {
        let (now, until) = (self.now, until.clamp(Time(self.now.0 - LONGEST_PAST), self.now));
        let mut gone: BTreeMap<Payer, Amount> = rates.into_iter().collect();
        let (mut starts, mut evicted) = (Vec::new(), Vec::new());
        for id in self.roster.pods.keys() {
            let Some((payer, nanos)) = self.draw_of(id) else { continue };
            let member = self.roster.member(id);
            let since = member.since.map_or(now, |it| Time(it.0 - ROUNDING.0 as i64 / 2)).min(now);
            evicted.extend(member.eviction.clone().map(|why| (id, why)));
            if let Some(rest) = gone.get_mut(&payer).filter(|_| since <= until + ROUNDING) {
                *rest = rest.saturating_sub(Amount::from_nanos(nanos.into()));
            }
            starts.push((since, id, payer, nanos));
        }
        gone.retain(|_, gpus| !gpus.is_zero());
        starts.sort_by_key(|&(since, id, ..)| (since, id));

        let (meter, queues) = (&mut self.meter, &self.ledger.queues);
        gone.iter().for_each(|(payer, &gpus)| _ = meter.raise(payer, gpus, queues, until));
        let end = believed_until.clamp(until, now);
        let later = starts.split_off(starts.partition_point(|&(since, ..)| since <= end));
        let start = |meter: &mut Meter, (since, id, payer, nanos): (Time, PodId, Payer, u64)| {
            let payer =
                meter.raise(&payer, Amount::from_nanos(nanos.into()), queues, since.max(until));
            meter.draws.insert(id, Draw { payer, nanos, since, is_evicted: false });
        };
        starts.into_iter().for_each(|each| start(meter, each));
        gone.iter().for_each(|(payer, &gpus)| meter.lower(payer, gpus, queues, end));
        later.into_iter().for_each(|each| start(meter, each));
        evicted.iter().for_each(|(id, why)| meter.note_eviction(*id, Some(why)));
        meter.stale = Vec::new();
    }

    fn draw_of(&self, id: PodId) -> Option<(Payer, u64)> {
        let pod = self.roster.pods.get(id)?;
        let member = pod.member.as_ref().filter(|member| member.seen_bound)?;
        let seat = &self.ledger[pod.allocation?];
        let (node, gpus) = (&self.ledger[seat.node], self.ledger.cost_of(seat).gpus());
        let is_notional = node.spec.as_ref().is_some_and(|spec| spec.is_notional());
        if gpus.is_zero() || is_notional || !self.meter.is_pod?(&pod.name.uid) {
            return None;
        }
        let payer = Payer {
            queue: seat.account.as_ref()?.queue.clone(),
            namespace: pod.name.namespace.clone(),
            user: member.traits.terms.user.clone().unwrap_or_default(),
            flavor: node.tariff().flavor.clone().unwrap_or_default(),
        };
        Some((payer, gpus.nanos().try_into().ok()?))
    }
}
