//! What a change would start, keep waiting, and evict.
//!
//! What is under way is first played to its end, so that all that happens after the change is its doing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::model::{Amount, Name, NodeSpec, Taint, TaintEffect};
use muster_engine::{Curtain, Happening, PodTurn, Rehearsal, Searches};
use serde::Deserialize;
use serde_json::{Value, json};

use super::explain::with;
use super::jobs::{Row, Shared};
use super::subject::{Subject, Title};
use super::{Asker, Refusal, number};
use crate::names;
use crate::report::{cause_name, eviction_message, pods};
use crate::scheduler::Scheduler;
use crate::settings::Settings;

/// About twenty seconds.
const BUDGET: u64 = 60_000_000;
/// One step, in which the work that the change has woken looks for victims.
const THRIFTY_BUDGET: u64 = 1;

#[derive(Deserialize)]
pub struct Change {
    #[serde(default)]
    objects: Vec<Value>,
    #[serde(default)]
    drain: Vec<Name>,
    settings: Option<Value>,
}

/// What would become of one job's pods.
#[derive(Default)]
struct Fate<'h> {
    /// By UID, those that would be bound in the end, and are not now or would be so anew.
    started: BTreeMap<&'h Name, &'h Happening>,
    evicted: Vec<&'h Happening>,
}

fn gpus<'h>(pods: impl Iterator<Item = &'h Happening>) -> Value {
    number(pods.fold(Amount::ZERO, |sum, it| sum + it.gpus))
}

impl Scheduler {
    pub(super) fn what_if(&mut self, change: Change, asker: &Asker) -> Result<Value, Refusal> {
        change.drain.iter().try_for_each(|name| self.find_node(name))?;
        let was_settled = Rehearsal::new(&mut self.engine).settle(BUDGET) == Curtain::Quiet;
        let (before, faults) = (self.waiting_reasons(asker), self.queue_faults());

        change.settings.iter().try_for_each(|settings| self.try_settings(settings))?;
        let (new, mut notes) = self.apply(change.objects, asker)?;
        change.drain.iter().for_each(|name| self.cordon(name));
        self.catch_up(asker.now);
        if asker.is_thrifty {
            self.engine.limit_searches(Searches::InTurn);
        }
        let mut rehearsal = Rehearsal::new(&mut self.engine);
        let others = rehearsal.drain(&change.drain);
        let is_settled = rehearsal.settle(if asker.is_thrifty { THRIFTY_BUDGET } else { BUDGET })
            == Curtain::Quiet;
        if !is_settled {
            // What has been decided is seen through.
            rehearsal.engine.limit_searches(Searches::None);
            rehearsal.settle(BUDGET);
        }
        let happenings = std::mem::take(&mut rehearsal.happenings);
        notes.extend(self.queue_faults().into_iter().filter(|it| !faults.contains(it)));
        if asker.is_thrifty {
            notes.push("On so large a cluster, only the first consequences are worked out: work that waits afterwards might still evict in its turn. --thorough follows that too, and takes longer.".into());
        } else if !is_settled || !was_settled {
            notes.push("More would happen than can be worked out in one answer, so this is only the beginning.".into());
        }
        if others > 0 {
            notes.push(format!("What is drained also has {} of other schedulers or of DaemonSets, which are not followed.", pods(others as u32)));
        }

        let mut fates: BTreeMap<Title, Fate<'_>> = BTreeMap::new();
        for each in &happenings {
            let fate = fates.entry(self.pod_title(&each.pod, each.gang.as_ref())).or_default();
            match each.turn {
                PodTurn::Started => _ = fate.started.insert(&each.pod.uid, each),
                _ if fate.started.remove(&each.pod.uid).is_some() => {}
                _ => fate.evicted.push(each),
            }
        }
        let (mut start, mut evict) = (Vec::new(), Vec::new());
        for (title, Fate { started, evicted }) in &fates {
            let nodes = |pods: &[&Happening]| {
                pods.iter().map(|it| it.node.clone()).sorted().dedup().collect_vec()
            };
            let pods = started.values().copied().collect_vec();
            if let Some(first) = pods.first() {
                let more = json!({
                    "state": "Starting", "pods": pods.len(), "runningPods": pods.len(), "gpus": gpus(pods.iter().copied()),
                    "nodes": nodes(&pods), "isNew": new.contains(title),
                });
                start.push(with(&Row::of_title(title, &first.queue, asker), more));
            }
            if let Some(first) = evicted.first() {
                let (cause, why) = cause(&first.turn, asker);
                let more = json!({
                    "state": "Stopping", "pods": evicted.len(), "gpus": gpus(evicted.iter().copied()), "nodes": nodes(evicted),
                    "cause": cause, "why": why.filter(|_| asker.sees(&title.namespace)), "restarts": !pods.is_empty(),
                });
                evict.push(with(&Row::of_title(title, &first.queue, asker), more));
            }
        }

        let (subjects, mut shared) = (self.subjects(|_| true, true), Shared::default());
        let rows = subjects.iter().map(|it| (it, self.row(it, &mut shared, asker)));
        let is_new_or_hit = |title: &Title| {
            new.contains(title) || fates.get(title).is_some_and(|it| !it.evicted.is_empty())
        };
        let is_news = |(Subject { title, .. }, row): &(&Subject, Row)| {
            row.waits() && (is_new_or_hit(title) || before.get(title) != Some(&row.reason))
        };
        let mut waiting = rows.filter(is_news).collect_vec();
        let is_estimated =
            |title: &Title| new.contains(title) || (is_new_or_hit(title) && !asker.is_thrifty);
        let own = waiting.iter_mut().filter(|(it, _)| is_estimated(&it.title));
        let mut estimates =
            self.estimate(own.map(|(it, row)| (*it, row)).collect(), asker).into_iter();
        let wait = waiting.iter().map(|(subject, row)| {
            let estimate = is_estimated(&subject.title).then(|| estimates.next()).flatten();
            with(row, json!({"isNew": new.contains(&subject.title), "estimate": estimate}))
        });
        Ok(json!({"start": start, "wait": wait.collect_vec(), "evict": evict, "notes": notes}))
    }

    fn waiting_reasons(&mut self, asker: &Asker) -> BTreeMap<Title, Option<Name>> {
        let (subjects, mut shared) = (self.subjects(|_| true, true), Shared::default());
        subjects
            .into_iter()
            .map(|it| (it.title.clone(), self.row(&it, &mut shared, asker).reason))
            .collect()
    }

    fn queue_faults(&self) -> Vec<String> {
        let queues = self.queues();
        let faults = queues["queues"].as_array().into_iter().flatten().flat_map(|queue| {
            let name = queue["name"].as_str().unwrap_or_default();
            let faults = [&queue["problem"]["message"], &queue["conflict"]].into_iter();
            let own = format!("queue {name}: ");
            faults
                .filter_map(Value::as_str)
                .map(move |it| format!("Queue {name}: {}", it.strip_prefix(&own).unwrap_or(it)))
        });
        faults.collect()
    }

    pub(super) fn try_settings(&mut self, settings: &Value) -> Result<(), Refusal> {
        let refuse = |cause| Refusal::bad_input(format!("{cause}"));
        let (text, before) =
            (settings.to_string(), self.settings_text.parse::<Value>().unwrap_or_default());
        let systems: BTreeSet<_> =
            Settings::read(&text).map_err(refuse)?.take_over.into_iter().collect();
        let owners = |of: &Value| of["owners"].as_array().cloned().unwrap_or_default();
        if systems != self.grouping.taken_over.iter().copied().collect()
            || owners(settings) != owners(&before)
        {
            return Err(Refusal::bad_input(
                "a change of takeOver or owners cannot be tried, since Muster would have to read other kinds. Leave both as they are".into(),
            ));
        }
        self.configure(&text).map_err(refuse)
    }

    fn cordon(&mut self, name: &Name) {
        let Some(spec) = self.engine.node(name).cloned() else { return };
        let taint = Taint {
            key: names::CORDONED.into(),
            value: Name::default(),
            effect: TaintEffect::NoSchedule,
        };
        let taints = spec.taints.iter().cloned().chain([taint]).sorted().dedup().collect();
        self.engine.observe_node(name, Some(NodeSpec { is_closed: true, taints, ..spec }));
    }
}

/// Its name as in an EvictionRecord, and its message.
pub fn cause(turn: &PodTurn, asker: &Asker) -> (&'static str, Option<String>) {
    match turn {
        PodTurn::Evicted { why: Some(why), .. } => {
            (cause_name(why).0, Some(eviction_message(why, asker.sight())))
        }
        PodTurn::Evicted { why: None, returns: true } => ("NodeDrain", Some("its node is drained".into())),
        PodTurn::Evicted { why: None, returns: false } => {
            ("NodeDrain", Some("a node of it is drained, and it has no owner, or its Job no retries, to make its pods again".into()))
        }
        PodTurn::Started | PodTurn::Ended => ("TimeLimit", Some("its time would be up".into())),
    }
}
