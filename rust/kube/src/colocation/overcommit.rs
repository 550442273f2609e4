//! Publishing what each node's agent finds reclaimable, as that node's batch resources.

use std::collections::BTreeSet;

use muster_engine::model::{Amount, Name, Span, Time};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::Chore;
use crate::names;
use crate::settings;
use crate::write::{MERGE_PATCH, Request};

/// A change of less than this part of a node is never a real one.
const NOISE: f64 = 0.01;

/// Millicores and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch(pub [u64; 2]);

impl Batch {
    pub fn of_cpu_and_memory([cpu, memory]: [Amount; 2]) -> Self {
        let whole = |amount: Amount, unit: Amount| {
            (amount.nanos() / unit.nanos()).try_into().unwrap_or(u64::MAX)
        };
        Self([whole(cpu, Amount::MILLI), whole(memory, Amount::ONE)])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct ShownNode {
    pub size: Batch,
    /// `None` unless Muster has published it.
    pub batch: Option<Batch>,
}

#[derive(Default)]
struct Entry {
    node: Option<ShownNode>,
    reclaimable: Option<(Time, Batch)>,
    /// When to look at it again.
    due: Option<Time>,
    is_in_flight: bool,
    failures: u32,
}

#[derive(Default)]
pub struct Overcommit {
    rules: settings::Overcommit,
    entries: FxHashMap<Name, Entry>,
    due: BTreeSet<(Time, Name)>,
}

impl Overcommit {
    pub fn configure(&mut self, rules: settings::Overcommit) {
        if std::mem::replace(&mut self.rules, rules) != rules {
            let names: Vec<_> = self.entries.keys().cloned().collect();
            names.iter().for_each(|name| self.schedule(name, Some(Time::default())));
        }
    }

    /// `None` for a node that is gone, or is another pool's.
    pub fn saw_node(&mut self, name: &Name, node: Option<ShownNode>) {
        self.change(name, |entry| std::mem::replace(&mut entry.node, node) != node);
    }

    pub fn saw_usage(&mut self, name: &Name, reclaimable: Option<(Time, Batch)>) {
        self.change(name, |entry| {
            std::mem::replace(&mut entry.reclaimable, reclaimable) != reclaimable
        });
    }

    fn change(&mut self, name: &Name, is_news: impl FnOnce(&mut Entry) -> bool) {
        let entry = self.entries.entry(name.clone()).or_default();
        let is_news = is_news(entry) && entry.failures == 0;
        let has_figures =
            entry.reclaimable.is_some() || entry.node.is_some_and(|it| it.batch.is_some());
        if entry.node.is_none() && entry.reclaimable.is_none() {
            self.schedule(name, None);
            self.entries.remove(name);
        } else if is_news && has_figures {
            self.schedule(name, Some(Time::default()));
        }
    }

    fn schedule(&mut self, name: &Name, time: Option<Time>) {
        let Some(entry) = self.entries.get_mut(name).filter(|it| !it.is_in_flight) else { return };
        std::mem::replace(&mut entry.due, time)
            .map(|before| self.due.remove(&(before, name.clone())));
        self.due.extend(time.map(|time| (time, name.clone())));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.due.first().map(|&(time, _)| time)
    }

    pub fn next(&mut self, now: Time) -> Option<(Request, Chore)> {
        while let Some((_, name)) = self.due.first().filter(|(time, _)| *time <= now).cloned() {
            let (Entry { node, reclaimable, .. }, rules) = (&self.entries[&name], self.rules);
            let is_fresh = |(time, _): &(Time, _)| {
                now < *time + rules.stale_after && *time < now + rules.stale_after
            };
            let (node, fresh) = (*node, reclaimable.filter(is_fresh).filter(|_| rules.enabled));
            self.schedule(&name, fresh.map(|(time, _)| time + rules.stale_after));
            let Some(ShownNode { size, batch: shown }) = node else { continue };
            let wanted = fresh.map(|(_, it)| Batch([0, 1].map(|at| it.0[at].min(size.0[at]))));
            let differs = |(wanted, shown): (Batch, Batch)| {
                (0..2).any(|at| {
                    let least = (shown.0[at] as f64 * rules.least_change / 100.0)
                        .max(size.0[at] as f64 * NOISE);
                    wanted.0[at].abs_diff(shown.0[at]) as f64 > least
                        || (wanted.0[at] == 0 && shown.0[at] > 0)
                })
            };
            if wanted.zip(shown).map_or(wanted != shown, differs) {
                self.schedule(&name, None);
                self.entries.entry(name.clone()).and_modify(|it| it.is_in_flight = true);
                return Some((publication(&name, wanted), Chore::Publish(name, wanted)));
            }
            self.entries.entry(name).and_modify(|it| it.failures = 0);
        }
        None
    }

    /// `written` is given if the write was accepted.
    pub fn settle(&mut self, name: &Name, written: Option<Option<Batch>>, now: Time) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.is_in_flight = false;
        entry.failures = if written.is_some() { 0 } else { entry.failures + 1 };
        entry.node.iter_mut().zip(written).for_each(|(node, batch)| node.batch = batch);
        let pause = if written.is_some() { Span(0) } else { Span::backoff(entry.failures) };
        self.schedule(name, Some(now + pause));
    }

    /// On how many nodes there are batch resources.
    pub fn nodes(&self) -> usize {
        self.entries.values().filter(|it| it.node.is_some_and(|it| it.batch.is_some())).count()
    }
}

/// The annotation tells a later Muster that these are its own to withdraw.
pub fn publication(node: &Name, batch: Option<Batch>) -> Request {
    let amount = |at: usize| (names::BATCH[at], batch.map(|it| it.0[at].to_string()));
    let amounts = Value::from_iter([0, 1].map(amount));
    let patch = json!({
        "metadata": {"annotations": {names::OVERCOMMIT: batch.map(|_| "true")}},
        "status": {"capacity": amounts, "allocatable": amounts},
    });
    Request::new("batch-resources", "PATCH", format!("/api/v1/nodes/{node}/status"))
        .with(MERGE_PATCH, &patch)
}
