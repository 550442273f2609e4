//! The status of Reservations: Muster's own, and Koordinator's.

use itertools::Itertools;
use muster_engine::model::{
    Amount, Name, ReservationPhase as Phase, ReservationSpec, ReservationStatus, Resource,
    Resources, Time, Users,
};
use serde_json::{Map, Value, json};

use super::status::{Shown, condition};
use super::words::{Wording, suggest};
use crate::clock::format_second;
use crate::names::{self, quoted, shortened};
use crate::quantity;

#[derive(PartialEq)]
pub struct ShownReservation {
    pub shown: Shown,
    pub spec: ReservationSpec,
}

pub fn of_own(status: &ReservationStatus, it: &ShownReservation, now: Time) -> Value {
    let (ShownReservation { shown, spec }, problem) = (it, problem(status, &it.spec));
    let phase = match status.phase {
        Phase::Invalid => "Invalid",
        Phase::Booked => "Booked",
        Phase::Active => "Active",
        Phase::Expired | Phase::Spent => "Expired",
    };
    let is_ready = problem.is_none();
    let wording =
        problem.unwrap_or(Wording { reason: "Reserved", message: "it has all its room".into() });
    let mut used = amounts(&status.reserved, |_| Amount::ZERO);
    used.extend(amounts(&status.used, |amount| amount));
    let mut written = json!({
        "phase": phase,
        "start": format_second(spec.start),
        "slots": slots(status),
        "nodes": Value::from_iter(status.nodes.iter().map(|(name, slots)| json!({"name": name, "slots": slots}))),
        "reserved": amounts(&status.reserved, |amount| amount),
        "used": used,
        "pods": status.users.len(),
        "conditions": [condition("Ready", is_ready, wording, shown, now)],
    });
    spec.end.inspect(|&end| written["end"] = format_second(end).into());
    written
}

/// As a merge patch.
pub fn of_koordinators(
    status: &ReservationStatus,
    (spec, shown): (&ReservationSpec, &Shown),
    now: Time,
) -> Value {
    let node = status.nodes.first().map(|(name, _)| name);
    let (phase, reason) = match (status.phase, node) {
        (Phase::Spent, _) => ("Succeeded", "Succeeded"),
        (Phase::Expired, _) => ("Failed", "Expired"),
        (Phase::Active, Some(_)) => ("Available", "Available"),
        _ => ("Pending", "Unschedulable"),
    };
    let message = problem(status, spec).filter(|_| phase == "Pending").map(|it| it.message);
    let wording = Wording { reason, message: message.unwrap_or_default() };
    let mut ready = condition("Ready", phase == "Available", wording, shown, now);
    ready.as_object_mut().map(|fields| fields.remove("observedGeneration"));
    let replacing = |field: &str, resources: &Resources| {
        let shown = shown.status[field].as_object().into_iter().flatten();
        Map::from_iter(
            shown.map(|(name, _)| (name.clone(), Value::Null)).chain(amounts(resources, |it| it)),
        )
    };
    let owners = status
        .users
        .iter()
        .map(|it| json!({"namespace": it.namespace, "name": it.name, "uid": it.uid}));
    json!({
        "phase": phase,
        "nodeName": node,
        "conditions": [ready],
        "allocatable": replacing("allocatable", &status.reserved),
        "allocated": replacing("allocated", &status.used),
        "currentOwners": Value::from_iter(owners),
    })
}

fn slots(status: &ReservationStatus) -> u32 {
    status.nodes.iter().map(|(_, slots)| slots).sum()
}

fn amounts(resources: &Resources, shown: fn(Amount) -> Amount) -> Map<String, Value> {
    let amounts = resources.iter().filter(|(resource, _)| *resource != Resource::Pods);
    let entry = |(resource, amount): (Resource, Amount)| {
        (
            names::resource_name(&resource).to_owned(),
            quantity::format(&resource, shown(amount)).into(),
        )
    };
    amounts.map(entry).collect()
}

fn problem(status: &ReservationStatus, spec: &ReservationSpec) -> Option<Wording> {
    let count = spec.count.unwrap_or(0);
    let (reason, message) = match (&spec.flaw, &spec.users, &status.missing_queue) {
        (Some(flaw), ..) => ("Invalid", format!("{flaw}.")),
        _ if !matches!(status.phase, Phase::Booked | Phase::Active) => ("Expired", "its time is over.".into()),
        (_, Users::Queue(queue), Some(closest)) => (
            "QueueNotFound",
            format!("queue {} not found{} Nobody can use the room until it is created, or spec.queue is corrected.", quoted(queue), suggest(closest)),
        ),
        _ if spec.count.is_none() && status.nodes.is_empty() => (
            "NoNodes",
            "its nodeSelector matches no node that is not reserved for another queue at that time. Correct it, or choose another time.".into(),
        ),
        _ if slots(status) < count => (
            "TooFewNodes",
            format!(
                "only {} of its {count} slots fit the nodes that it selects{}. It takes the rest when there is room; or ask for less.",
                slots(status),
                if spec.is_meek { ", in the room that is free" } else { ", beside other reservations and other schedulers' pods" }
            ),
        ),
        _ if !status.occupied.is_empty() => (
            "Occupied",
            format!(
                "work that may not be evicted has some of its room, on {}. That is work within a guarantee, a minRuntime or a disruption budget, or work that is not preemptible. Wait for it to end, or delete it.",
                shortened(&status.occupied.iter().map(Name::as_str).join(", "), 300)
            ),
        ),
        _ => return None,
    };
    Some(Wording { reason, message })
}
