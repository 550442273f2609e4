//! What a change would start, keep waiting, and evict.
//!
//! What is under way is first played to its end, so that all that happens after the change is its doing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::model::{Amount, Eviction, Name, NodeSpec, Taint, TaintEffect};
use muster_engine::{Curtain, Happening, PodTurn, Rehearsal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::explain::{with, without_claimant};
use super::jobs::{LineUps, Row};
use super::subject::{Subject, Title};
use super::{Asker, Refusal, number};
use crate::names;
use crate::report::{cause_name, eviction_message, pods};
use crate::scheduler::Scheduler;
use crate::settings::Settings;

/// About five seconds.
const BUDGET: u64 = 15_000_000;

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
        let mut rehearsal = Rehearsal::new(&mut self.engine);
        let was_settled = rehearsal.settle(BUDGET) == Curtain::Quiet;
        let now = rehearsal.now();
        let before = self.waiting_reasons(asker);

        change.settings.iter().try_for_each(|settings| self.try_settings(settings))?;
        let (new, mut notes) = self.apply(change.objects, asker, now)?;
        change.drain.iter().for_each(|name| self.cordon(name));
        self.catch_up(now);
        let mut rehearsal = Rehearsal::new(&mut self.engine);
        let others: usize = change.drain.iter().map(|name| rehearsal.drain(name)).sum();
        if rehearsal.settle(BUDGET) != Curtain::Quiet || !was_settled {
            notes.push("More would happen than can be worked out in one answer, so this is only the beginning.".into());
        }
        let (happenings, now) = (std::mem::take(&mut rehearsal.happenings), rehearsal.now());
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
                let (cause, why) = cause(&first.turn, &first.node, asker);
                let more = json!({
                    "state": "Stopping", "pods": evicted.len(), "gpus": gpus(evicted.iter().copied()), "nodes": nodes(evicted),
                    "cause": cause, "why": why.filter(|_| asker.sees(&title.namespace)), "restarts": !pods.is_empty(),
                });
                evict.push(with(&Row::of_title(title, &first.queue, asker), more));
            }
        }

        let (subjects, mut line_ups) = (self.subjects(|_| true, true), LineUps::default());
        let rows = subjects.iter().map(|it| (it, self.row(it, &mut line_ups, asker)));
        let is_news = |(Subject { title, .. }, row): &(&Subject, Row)| {
            let is_hit = fates.get(title).is_some_and(|it| !it.evicted.is_empty());
            row.waits() && (is_hit || new.contains(title) || before.get(title) != Some(&row.reason))
        };
        let mut waiting = rows.filter(is_news).collect_vec();
        let own = waiting.iter_mut().filter(|(it, _)| new.contains(&it.title));
        let mut estimates =
            self.estimate(own.map(|(it, row)| (*it, row)).collect(), now).into_iter();
        let wait = waiting.iter().map(|(subject, row)| {
            let is_new = new.contains(&subject.title);
            with(
                row,
                json!({"isNew": is_new, "estimate": is_new.then(|| estimates.next()).flatten()}),
            )
        });
        Ok(json!({"start": start, "wait": wait.collect_vec(), "evict": evict, "notes": notes}))
    }

    fn waiting_reasons(&mut self, asker: &Asker) -> BTreeMap<Title, Option<Name>> {
        let (subjects, mut line_ups) = (self.subjects(|_| true, true), LineUps::default());
        subjects
            .into_iter()
            .map(|it| (it.title.clone(), self.row(&it, &mut line_ups, asker).reason))
            .collect()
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
pub fn cause(turn: &PodTurn, node: &Name, asker: &Asker) -> (&'static str, Option<String>) {
    match turn {
        PodTurn::Evicted { why: Some(why), .. } => {
            let message = match (&**why, eviction_message(why)) {
                (Eviction::Displaced { by, .. }, message) if !asker.sees(&by.name.namespace) => {
                    without_claimant(&message, &by.name.namespace, &by.name.name)
                }
                (_, message) => message,
            };
            (cause_name(why).0, Some(message))
        }
        PodTurn::Evicted { why: None, .. } => {
            ("NodeDrain", Some(format!("node {node} is drained")))
        }
        PodTurn::Started | PodTurn::Ended => ("TimeLimit", Some("its time would be up".into())),
    }
}
