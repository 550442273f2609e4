//! Why one job or one queue stands as it does.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::{DEFAULT_QUEUE, Name};
use serde_json::{Value, json};

use super::jobs::{Row, Shared, State};
use super::subject::{GANG, POD, QUEUE, Subject, Title, is_called};
use super::{Asker, Refusal};
use crate::clock::format_second;
use crate::report::{Outlook, PastEviction, PastVictim, pods};
use crate::scheduler::Scheduler;

/// How many of the jobs ahead, of its nodes and of its evictions are named.
const AHEAD: usize = 5;
const NODES: usize = 1000;
const EVICTIONS: usize = 10;

pub fn with(row: &Row, more: Value) -> Value {
    let (Value::Object(mut row), Value::Object(more)) = (json!(row), more) else {
        unreachable!("both are maps")
    };
    row.extend(more);
    row.into()
}

impl Scheduler {
    pub(super) fn explain(
        &mut self,
        kind: Option<&str>,
        name: &Name,
        asker: &Asker,
    ) -> Result<Value, Refusal> {
        if kind.is_some_and(|typed| is_called(&QUEUE, typed)) {
            return self.explain_queue(name, asker);
        }
        match self.find(kind, name, asker) {
            Ok(subject) => self.explain_job(&subject, asker),
            Err(refusal) if refusal.kind != "NotFound" => Err(refusal),
            Err(_) if kind.is_none() && self.find_queue(name).is_ok() => {
                self.explain_queue(name, asker)
            }
            Err(refusal) => {
                let title = self.evicted_title(kind, name, asker).ok_or(refusal)?;
                self.explain_job(&Subject { title, uid: None, workloads: Vec::new() }, asker)
            }
        }
    }

    fn explain_job(&mut self, subject: &Subject, asker: &Asker) -> Result<Value, Refusal> {
        let mut shared = Shared::default();
        let mut row = self.row(subject, &mut shared, asker);
        let (evictions, last_queue) = self.evictions_of(subject);
        let is_suspended = subject
            .uid
            .iter()
            .filter_map(|uid| self.grouping.job(uid))
            .any(|it| it.facts.is_suspended);
        match (row.state, evictions.first()) {
            _ if row.reason.is_some() => {}
            (State::Finished, _) if is_suspended => {
                row.tell("Suspended", "it is suspended, and not by Muster. Unsuspend it; to have Muster do that in its turn, create it with the label muster.sh/queue.");
                (row.state, row.outlook) = (State::Paused, Some(Outlook::Never));
            }
            (State::Finished | State::Stopping, Some(last)) => {
                row.tell("Evicted", &format!("{}.", last["message"].as_str().unwrap_or_default()));
                row.queue = last_queue.unwrap_or(row.queue);
            }
            (State::Finished, None) if subject.workloads.is_empty() => {
                return Err(Refusal::not_found(format!(
                    "{} has no pod that waits or runs under Muster. It has ended, its pods name another scheduler, or its controller has not made them; its Events tell which",
                    subject.title.reference()
                )));
            }
            (State::Finished, None) => row.tell("Finished", "its pods have ended."),
            (State::Stopping, None) => {
                row.tell("Stopping", "it is being deleted, and has its room until it is gone.")
            }
            (State::Starting, _) => row.tell(
                "Starting",
                "it has its room, and is bound as soon as the scheduler gets to it.",
            ),
            (State::Running, _) => row.tell(
                "Running",
                &format!("it has {} bound, and none waits.", pods(row.running_pods)),
            ),
            _ => {}
        }

        let only = self.lone_pod(subject);
        let own = only.and_then(|uid| self.engine.node_of(uid));
        let all = subject.workloads.iter().flat_map(|&id| self.engine.nodes_of(id));
        let nodes = own.map_or_else(
            || all.sorted().dedup().take(NODES).cloned().collect(),
            |it| vec![it.clone()],
        );
        let whole = subject.workloads.first().and_then(|&id| self.title_of(id));
        let part_of = whole.map(|(title, _)| title).filter(|it| *it != subject.title);

        let before = row.position.map_or(0, |position| position - 1);
        let ahead =
            shared.line_up(&row.queue, self).0[before.saturating_sub(AHEAD)..before].to_vec();
        let ahead = ahead
            .into_iter()
            .map(|it| self.row(&self.completed(it), &mut shared, asker))
            .collect_vec();
        let estimate = self.estimate(vec![(subject, &mut row)], asker).remove(0);
        let more = json!({
            "estimate": estimate,
            "ahead": ahead,
            "aheadCount": before,
            "nodes": nodes,
            "partOf": part_of.map(|it| it.reference()),
            "evictions": evictions,
        });
        Ok(with(&row, more))
    }

    fn explain_queue(&mut self, name: &Name, asker: &Asker) -> Result<Value, Refusal> {
        let (queue, below, mut shared) =
            (self.find_queue(name)?, self.queues_under(name), Shared::default());
        let subjects = self.subjects(|_| true, true);
        let jobs = subjects.iter().map(|it| (it, self.row(it, &mut shared, asker)));
        let mut jobs =
            jobs.filter(|(_, row)| row.waits() && below.contains(&row.queue)).collect_vec();
        jobs.sort_by_key(|(_, row)| (row.position.is_none(), row.position));
        let mut reasons: BTreeMap<Name, usize> = BTreeMap::new();
        jobs.iter()
            .filter_map(|(_, row)| row.reason.clone())
            .for_each(|it| *reasons.entry(it).or_default() += 1);
        let (count, ahead) =
            (jobs.len(), jobs.iter().take(AHEAD).map(|(_, row)| row.clone()).collect_vec());

        let gpus = &queue["gpus"];
        let figures = format!(
            "it uses {} GPUs, with a guarantee of {} and a fair share of {}",
            gpus["used"], gpus["guarantee"], gpus["fairShare"]
        );
        let mut first = jobs.first_mut();
        let estimate = first.iter_mut().map(|(subject, row)| (*subject, row)).collect_vec();
        let estimate = self.estimate(estimate, asker).pop().flatten();
        let (reason, message, outlook) =
            match (&queue["problem"], first.as_ref().map(|(_, row)| row)) {
                (Value::Null, None) => {
                    (json!("Open"), json!(format!("{figures}, and nothing waits in it.")), None)
                }
                (Value::Null, Some(row)) => {
                    let title = row
                        .name
                        .as_ref()
                        .map(|it| format!("{}/{it}", row.kind.as_deref().unwrap_or_default()));
                    let why = match title.zip(row.message.as_ref()) {
                        Some((title, message)) => format!("The first is {title}: {message}"),
                        None => "The first is another namespace's.".to_owned(),
                    };
                    let waiting = if count == 1 {
                        "1 job waits".to_owned()
                    } else {
                        format!("{count} jobs wait")
                    };
                    (
                        json!(row.reason),
                        json!(format!("{figures}, and {waiting} in it. {why}")),
                        row.outlook,
                    )
                }
                (problem, _) => {
                    let outlook = problem["reason"].as_str().map(Outlook::of_name);
                    (problem["reason"].clone(), problem["message"].clone(), outlook)
                }
            };
        Ok(json!({
            "kind": QUEUE,
            "name": name,
            "reason": reason,
            "message": message,
            "outlook": outlook,
            "position": null,
            "estimatedStart": first.and_then(|(_, row)| row.estimated_start.clone()),
            "estimate": estimate,
            "queue": queue,
            "reasons": reasons,
            "ahead": ahead,
            "aheadCount": count,
        }))
    }

    /// What an eviction record calls something that has gone since.
    fn evicted_title(&self, kind: Option<&str>, name: &Name, asker: &Asker) -> Option<Title> {
        let records = self
            .reporter
            .archive
            .newest_first()
            .filter(|(namespace, _)| asker.asks_about(namespace));
        let mut titles = records.flat_map(|(namespace, record)| {
            record.victims.iter().flat_map(|it| titles(namespace, it))
        });
        titles.find(|it| it.name == *name && kind.is_none_or(|typed| is_called(&it.kind, typed)))
    }

    /// The newest first, with the queue of that one. A namesake that was deleted before this was made is left out.
    fn evictions_of(&self, subject: &Subject) -> (Vec<Value>, Option<Name>) {
        let Subject { title, uid, .. } = subject;
        let below = uid.iter().flat_map(|uid| self.grouping.owners_below(uid));
        let own = below.map(|job| Title::new(job.namespace, &job.kind.kind, &job.facts.name));
        let own = own.chain([title.clone()]).collect_vec();
        let of_job =
            uid.as_ref().and_then(|uid| self.grouping.job(uid)).map(|job| job.facts.created);
        let own_pod = subject.workloads.first().filter(|_| title.kind == POD);
        let since = own_pod.map_or(of_job, |&id| self.engine.survey(id, uid.as_deref()).created);
        let records = self.reporter.archive.newest_first().filter(|(namespace, it)| {
            **namespace == title.namespace && since.is_none_or(|since| since <= it.time)
        });
        let found = records.filter_map(|(namespace, record)| {
            let victims = record
                .victims
                .iter()
                .filter(|it| titles(namespace, it).any(|it| own.contains(&it)));
            let victims = victims.collect_vec();
            Some((eviction(record, victims.len()), victims.first()?.queue.clone()))
        });
        let (evictions, queues): (Vec<_>, Vec<_>) = found.take(EVICTIONS).unzip();
        (
            evictions,
            queues.into_iter().next().map(|it| if it.is_empty() { DEFAULT_QUEUE } else { it }),
        )
    }
}

/// All that a victim may be asked for by. A gang that an owner makes is named after it.
fn titles(namespace: &Name, victim: &PastVictim) -> impl Iterator<Item = Title> {
    let of_owner = |reference: &str| {
        let (kind, name) = reference.split_once('/')?;
        Some(Title::new(namespace, &kind.into(), &name.split([' ', '/']).next()?.into()))
    };
    let gang =
        Some(&victim.gang).filter(|it| !it.is_empty()).map(|it| Title::new(namespace, &GANG, it));
    [
        of_owner(&victim.gang),
        of_owner(&victim.owner),
        gang,
        Some(Title::new(namespace, &POD, &victim.name)),
    ]
    .into_iter()
    .flatten()
}

/// A record names only work of its own namespace, which the asker sees.
fn eviction(record: &PastEviction, pods: usize) -> Value {
    json!({
        "time": format_second(record.time),
        "cause": record.cause,
        "message": record.message,
        "pods": pods,
        "by": record.claimant,
    })
}
