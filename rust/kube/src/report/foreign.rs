//! The status of other systems' queues and groups, while Muster stands in for those systems. Only the fields that
//! the scheduler is to write are touched.

use std::collections::BTreeMap;

use muster_engine::model::{Amount, Name, ReservationSpec, Resources, Time};
use muster_engine::{Engine, QueueStatus};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value, json};

use super::kueue::{self, Workloads};
use super::reservations;
use super::sight::Sight;
use super::status::{MOST_RESOURCES, Shown};
use super::volcano::{Group, Phase, admit};
use super::words::{WHEN_WRITTEN, Wording};
use crate::clock::format_second;
use crate::dialect::{DIALECTS, StatusForm, reservation_name};
use crate::grouping::{Counts, Grouping, Layout, inlet_name};
use crate::owners::is_blank;
use crate::pool::Elsewhere;
use crate::read::Key;
use crate::write::{MERGE_PATCH, Request};
use crate::{names, quantity};

/// Its dialect and its name.
pub type ForeignKey = (usize, Key);

#[derive(PartialEq)]
pub struct ForeignObject {
    pub shown: Shown,
    pub created: Time,
    /// By its label. That decides who writes its status, unless it is a LocalQueue whose ClusterQueue exists.
    pub is_ours: bool,
    /// For a group.
    pub layout: Option<Layout>,
    pub reservation: Option<ReservationSpec>,
}

#[derive(Default)]
pub struct ForeignStatuses {
    objects: BTreeMap<ForeignKey, ForeignObject>,
    /// The fields that are yet to be written.
    wanted: FxHashMap<ForeignKey, Value>,
    /// Whether a CRD has the status subresource differs with its version, and only a 404 tells.
    to_write_whole: FxHashSet<ForeignKey>,
    lacks_subresource: FxHashSet<usize>,
}

type Queues = FxHashMap<Name, QueueStatus>;

impl ForeignStatuses {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Returns whether it is news.
    pub fn saw(&mut self, key: ForeignKey, object: Option<ForeignObject>) -> bool {
        let is_news = self.objects.remove(&key) != object;
        if object.is_none() {
            self.wanted.remove(&key);
            self.to_write_whole.remove(&key);
        }
        let first = (key.0, Key { namespace: Name::default(), name: Name::default() });
        self.objects.extend(object.map(|object| (key, object)));
        // With its last object, the CRD may have gone.
        if self.objects.range(&first..).next().is_none_or(|((dialect, _), _)| *dialect != first.0) {
            self.lacks_subresource.remove(&first.0);
        }
        is_news
    }

    /// Works out every status, and returns the objects that show another.
    pub fn survey(
        &mut self,
        engine: &mut Engine,
        (grouping, elsewhere): (&Grouping, &Elsewhere),
        now: Time,
    ) -> Vec<ForeignKey> {
        let queues: Queues =
            engine.queue_statuses().into_iter().map(|it| (it.name.clone(), it)).collect();
        let of_form = |form| {
            self.objects.iter().filter(move |((it, _), _)| DIALECTS[*it].status == Some(form))
        };
        let groups = of_form(StatusForm::VolcanoGroup).filter_map(|((_, key), object)| {
            Some(Group::new(
                key,
                object,
                object.layout.as_ref().filter(|_| object.is_ours)?,
                grouping.members_of(key),
                engine,
            ))
        });
        let phases = admit(groups.collect(), &queues, &engine.capacity());
        let has_kueues = of_form(StatusForm::ClusterQueue)
            .chain(of_form(StatusForm::LocalQueue))
            .next()
            .is_some();
        let workloads = if has_kueues { Workloads::count(engine) } else { Workloads::default() };

        self.wanted.clear();
        let mut changed = Vec::new();
        for (key @ (dialect, name), object) in &self.objects {
            let shown = &object.shown.status;
            let mut why = || {
                let explanation = engine.gang_status(&names::gang(name))?.explanation?;
                (grouping.members_of(name).waiting > 0)
                    .then(|| Wording::new(&explanation, Sight::of(&name.namespace)))
            };
            let status = match DIALECTS[*dialect].status.expect("only those are kept") {
                form if !object.is_ours && form != StatusForm::LocalQueue => continue,
                StatusForm::KaiGroup => of_kai_group(why(), shown, now),
                StatusForm::VolcanoGroup => {
                    let Some(phase) = phases.get(name) else { continue };
                    with_counts(
                        of_volcano_group(phase, why(), shown, now),
                        grouping.members_of(name),
                    )
                }
                StatusForm::CoschedulingGroup => {
                    of_coscheduling_group(object, grouping.members_of(name))
                }
                StatusForm::Reservation => {
                    let status = engine.reservation_status(&reservation_name(&name.name));
                    let Some((status, spec)) = status.zip(object.reservation.as_ref()) else {
                        continue;
                    };
                    reservations::of_koordinators(&status, (spec, &object.shown), now)
                }
                _ if DIALECTS[*dialect].is_part() && !grouping.kueue.counts(*dialect) => continue,
                StatusForm::ClusterQueue => {
                    let Some(queue) = queues.get(&name.name) else { continue };
                    let (meters, counts) =
                        (grouping.kueue.meters(&name.name), workloads.of(&name.name));
                    kueue::of_cluster_queue(queue, meters, counts, &object.shown, now)
                }
                StatusForm::LocalQueue => {
                    let Some((queue, is_stopped)) = grouping.kueue.local_queue(name) else {
                        continue;
                    };
                    let is_left_to_us = object.is_ours && elsewhere.pool_of(queue).is_none();
                    if !queues.contains_key(queue) && !is_left_to_us {
                        continue;
                    }
                    let (own, queue) = ((inlet_name(name), is_stopped), (queue, queues.get(queue)));
                    kueue::of_local_queue(own, queue, &workloads, &object.shown, now)
                }
                form => of_queue(form, queues.get(&name.name), shown),
            };
            if !shows(shown, &status) {
                self.wanted.insert(key.clone(), status);
                changed.push(key.clone());
            }
        }
        changed
    }

    pub fn request(&self, key: &ForeignKey) -> Option<(Request, Value)> {
        let ((dialect, Key { namespace, name }), status) = (key, self.wanted.get(key)?);
        let (version, plural) = (DIALECTS[*dialect].api_version, DIALECTS[*dialect].plural);
        let within =
            if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
        let is_whole =
            self.lacks_subresource.contains(dialect) || self.to_write_whole.contains(key);
        let path = format!(
            "/apis/{version}/{within}{plural}/{name}{}",
            if is_whole { "" } else { "/status" }
        );
        let patch =
            json!({"metadata": {"uid": self.objects.get(key)?.shown.uid}, "status": status});
        Some((
            Request::new("foreign-status", "PATCH", path).with(MERGE_PATCH, &patch),
            status.clone(),
        ))
    }

    /// Returns whether the write is to be made again at once, another way.
    pub fn settle(
        &mut self,
        key: &ForeignKey,
        (written, is_shown): (Value, bool),
        status: u16,
    ) -> bool {
        let was_whole = self.to_write_whole.remove(key) || self.lacks_subresource.contains(&key.0);
        let Some(object) = self.objects.get_mut(key) else { return false };
        if (200..300).contains(&status) {
            self.lacks_subresource.extend(was_whole.then_some(key.0));
            if self.wanted.get(key) == Some(&written) {
                self.wanted.remove(key);
            }
            if is_shown {
                merge(&mut object.shown.status, written);
            }
        }
        status == 404 && !was_whole && self.to_write_whole.insert(key.clone())
    }
}

fn of_queue(form: StatusForm, queue: Option<&QueueStatus>, shown: &Value) -> Value {
    let field = if form == StatusForm::Quota { "used" } else { "allocated" };
    let mut status = json!({field: amounts(queue.map(|it| &it.allocated), &shown[field])});
    if form == StatusForm::KaiQueue {
        status["requested"] = amounts(queue.map(|it| &it.requested), &shown["requested"]).into();
    } else if form == StatusForm::VolcanoQueue && is_blank(&shown["state"]) {
        status["state"] = "Open".into();
    }
    status
}

fn of_kai_group(why: Option<Wording>, shown: &Value, now: Time) -> Value {
    let waiting = why.map(|it| ("UnschedulableOnNodePool", it.reason, it.message));
    json!({"schedulingConditions": conditions(waiting, &shown["schedulingConditions"], now)})
}

fn of_volcano_group(phase: &Phase, why: Option<Wording>, shown: &Value, now: Time) -> Value {
    let message = phase.refusal.clone().or(why.map(|it| it.message));
    let waiting = message.map(|message| ("Unschedulable", "NotEnoughResources", message));
    let started =
        phase.has_started().then(|| ("Scheduled", "Scheduled", "the gang has started".into()));
    json!({"phase": phase.name, "conditions": conditions(waiting.or(started), &shown["conditions"], now)})
}

fn of_coscheduling_group(object: &ForeignObject, pods: Counts) -> Value {
    let minimum = object.layout.as_ref().and_then(|it| it.total).unwrap_or(1).max(1);
    let phase = match () {
        // Cleaning up its pods changes nothing.
        () if pods.all() == 0 && !is_blank(&object.shown.status["phase"]) => return json!({}),
        () if pods.succeeded >= minimum => "Finished",
        () if pods.bound > 0 && pods.bound + pods.succeeded >= minimum => "Running",
        () if pods.failed > 0 && pods.live() == 0 => "Failed",
        () => "Pending",
    };
    with_counts(json!({"phase": phase}), pods)
}

fn with_counts(mut status: Value, pods: Counts) -> Value {
    (status["running"], status["succeeded"], status["failed"]) =
        (pods.bound.into(), pods.succeeded.into(), pods.failed.into());
    status
}

/// As a merge patch, which names what has gone.
fn amounts(resources: Option<&Resources>, shown: &Value) -> Map<String, Value> {
    let gone = shown.as_object().into_iter().flatten().map(|(name, _)| (name.clone(), Value::Null));
    let amounts = resources
        .into_iter()
        .flat_map(Resources::iter)
        .filter(|(it, _)| it.flavor().is_none())
        .take(MOST_RESOURCES);
    gone.chain(amounts.map(|(resource, amount)| {
        let text = quantity::format(&resource, amount.round_up_to(Amount::MILLI));
        (names::resource_name(&resource).to_owned(), text.into())
    }))
    .collect()
}

/// From a type, a reason and a message. The figures that move are left out.
fn conditions(condition: Option<(&str, &str, String)>, shown: &Value, now: Time) -> Value {
    let Some((kind, reason, message)) = condition else { return json!([]) };
    let since = Some(&shown[0]["lastTransitionTime"])
        .filter(|it| shown[0]["type"] == kind && !it.is_null());
    json!([{
        "type": kind,
        "status": "True",
        "reason": reason,
        "message": message.split(WHEN_WRITTEN).next(),
        "lastTransitionTime": since.cloned().unwrap_or_else(|| format_second(now).into()),
    }])
}

/// Whether a merge patch would change nothing that matters. Go leaves out zeros, and adds empty fields.
fn shows(shown: &Value, patch: &Value) -> bool {
    match (patch, shown) {
        (Value::Object(fields), _) => fields.iter().all(|(key, it)| shows(&shown[key], it)),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len()
                && others.iter().zip(items).all(|(shown, it)| shows(shown, it))
        }
        (_, Value::Null) => is_blank(patch) || *patch == 0,
        _ => patch == shown,
    }
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    let mut merged = target.as_object().cloned().unwrap_or_default();
    for (key, value) in fields {
        match value {
            Value::Null => _ = merged.remove(&key),
            value => merge(merged.entry(key).or_insert(Value::Null), value),
        }
    }
    *target = merged.into();
}
