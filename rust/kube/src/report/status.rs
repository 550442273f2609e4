//! The status of Queues and PodGroups.

use itertools::Itertools;
use muster_engine::model::{Amount, Flavor, Name, Resource, Resources, Time};
use muster_engine::{GangPhase, GangStatus, QueueStatus};
use serde_json::{Map, Value, json};

use super::conflicts::consistency;
use super::words::{Cause, Wording};
use crate::clock::format_second;
use crate::pool::Pool;
use crate::{names, quantity};

/// In one list of a queue's status, besides those that its spec names. Pods can ask for resources of any names.
pub const MOST_RESOURCES: usize = 64;

/// An object as the cluster last showed it, or as it was last written.
#[derive(PartialEq)]
pub struct Shown {
    pub uid: Name,
    pub generation: i64,
    pub status: Value,
}

pub fn of_queue(queue: &QueueStatus, problem: Option<Wording>, shown: &Shown, now: Time) -> Value {
    // Zeros are written where they say something: for GPUs, and for what the spec names.
    let named =
        || queue.spec.guarantee.keys().chain(queue.spec.limit.keys()).chain([&Resource::Gpu]);
    let amounts = |resources: &Resources, flavor: Option<&Name>| -> Map<String, Value> {
        let is_here = |resource: &Resource| resource.flavor() == flavor;
        let named = named().filter(|it| is_here(it)).map(|it| (it.clone(), resources.get(it)));
        let amounts =
            named.chain(resources.iter().filter(|(it, _)| is_here(it)).take(MOST_RESOURCES));
        let entry = |(resource, amount): (Resource, Amount)| {
            let text = quantity::format(&resource, amount.round_up_to(Amount::MILLI));
            (names::resource_name(&resource).to_owned(), text.into())
        };
        amounts.map(entry).collect()
    };
    let open = || Wording { reason: "Open", message: "the queue starts work".to_owned() };
    let wording = problem.unwrap_or_else(open);
    let mut status = json!({
        "allocated": amounts(&queue.allocated, None),
        "requested": amounts(&queue.requested, None),
        "fairShare": amounts(&queue.fair_share, None),
        "waiting": queue.waiting,
        "conditions": [
            condition("Ready", queue.problem.is_none(), wording, shown, now),
            condition("Consistent", queue.conflict.is_none(), consistency(queue.conflict.as_ref()), shown, now),
        ],
    });
    let used = queue.allocated.iter().chain(queue.fair_share.iter()).map(|(resource, _)| resource);
    for flavor in used
        .chain(named().cloned())
        .filter_map(|resource| resource.flavor().cloned())
        .unique()
        .filter(|name| *name != Flavor::REST)
    {
        let of = |resources| amounts(resources, Some(&flavor));
        status["flavors"][flavor.as_str()] =
            json!({"allocated": of(&queue.allocated), "fairShare": of(&queue.fair_share)});
    }
    status
}

pub fn of_group(gang: &GangStatus, wording: Option<Wording>, shown: &Shown, now: Time) -> Value {
    let (phase, settled) = match gang.phase {
        // Cleaning up its pods does not undo its having finished.
        GangPhase::Empty if shown.status["phase"] == "Finished" => return shown.status.clone(),
        GangPhase::Pending | GangPhase::Empty => ("Pending", None),
        GangPhase::Degraded => ("Degraded", None),
        GangPhase::Running => ("Running", Some(("Scheduled", "the gang has started".to_owned()))),
        GangPhase::Finished => ("Finished", Some(("Finished", "its pods have ended".to_owned()))),
    };
    let is_scheduled = settled.is_some();
    let conditions = match settled.map(|(reason, message)| Wording { reason, message }).or(wording)
    {
        Some(wording) => json!([condition("Scheduled", is_scheduled, wording, shown, now)]),
        // It is being placed at this moment.
        None => json!([]),
    };
    json!({
        "phase": phase,
        "queue": gang.queue,
        "minMember": gang.minimum,
        "bound": gang.bound,
        "waiting": gang.waiting,
        "succeeded": gang.succeeded,
        "conditions": conditions,
    })
}

/// A PodGroup's status with the pool that writes it, or `None` if that is left to another. Any Muster may have the
/// group's pods, so the last writer keeps the status until another has more to tell.
pub fn signed(mut status: Value, shown: &Shown, pool: &Pool) -> Option<Value> {
    let news = |status: &Value| {
        let has = |field: &str| status[field].as_u64() > Some(0);
        (has("bound") || has("waiting"), has("succeeded"))
    };
    let writer = Pool::new(shown.status["pool"].as_str().unwrap_or_default());
    if writer != *pool && news(&status) <= news(&shown.status) {
        return None;
    }
    pool.name().inspect(|name| status["pool"] = name.as_str().into());
    Some(status)
}

/// Keeps the message that is shown while its cause is the same, and the time while the status is.
pub fn condition(kind: &str, holds: bool, wording: Wording, shown: &Shown, now: Time) -> Value {
    let status = if holds { "True" } else { "False" };
    let mut conditions = shown.status["conditions"].as_array().into_iter().flatten();
    let shown_as = conditions.find(|each| each["type"] == kind);
    let before = |field: &str| shown_as.and_then(|each| each[field].as_str()).unwrap_or_default();
    let same_cause = Cause::new(before("reason"), before("message")) == wording.cause();
    let since = Some(before("lastTransitionTime"))
        .filter(|since| !since.is_empty() && before("status") == status);
    json!({
        "type": kind,
        "status": status,
        "reason": wording.reason,
        "message": if same_cause { before("message") } else { &wording.message },
        "observedGeneration": shown.generation,
        "lastTransitionTime": since.map_or_else(|| format_second(now), str::to_owned),
    })
}
