//! Why running work is stopped, or is about to be, put into words.

use muster_engine::ClockEvent;
use muster_engine::model::{Claimant, Cut, Eviction, Ground, Span};

use super::Sight;
use crate::clock::{format_second, format_span};
use crate::names::{MAX_RUNTIME, quoted};

pub const REBALANCED: &str = "Rebalanced";

/// Each ground with its name in records, and its metric label.
const GROUNDS: [(Ground, &str, &str); 5] = [
    (Ground::Guarantee, "Guarantee", "guarantee"),
    (Ground::FairShare, "FairShare", "fair-share"),
    (Ground::Turn, "Turn", "turn"),
    (Ground::Priority, "Priority", "priority"),
    (Ground::Moved, "Moved", "moved"),
];

pub fn ground_name(ground: Ground) -> &'static str {
    GROUNDS[ground as usize].1
}

pub fn ground_named(name: &str) -> Option<Ground> {
    GROUNDS.iter().find(|each| each.1 == name).map(|each| each.0)
}

pub fn cause_labels() -> impl Iterator<Item = &'static str> {
    let others = ["gang-broken", "card-lost", "time-limit", "drain", "reservation", "rebalanced"];
    GROUNDS.iter().map(|each| each.2).chain(others)
}

/// The name in records, and the metric label.
pub fn cause_name(why: &Eviction) -> (&'static str, &'static str) {
    match *why {
        Eviction::GangBroken { .. } => ("GangBroken", "gang-broken"),
        Eviction::CardLost { .. } => ("CardLost", "card-lost"),
        Eviction::TimeLimit { .. } => ("TimeLimit", "time-limit"),
        Eviction::Drained { .. } => ("Drain", "drain"),
        Eviction::Reserved { .. } => ("Reservation", "reservation"),
        Eviction::Rebalanced { .. } => (REBALANCED, "rebalanced"),
        Eviction::Displaced { ground, .. } => (ground_name(ground), GROUNDS[ground as usize].2),
    }
}

pub fn eviction_message(why: &Eviction, sight: Sight<'_>) -> String {
    match why {
        Eviction::GangBroken { gang, timeout } => {
            format!(
                "gang {gang} was below its minimum for {}, and is released whole",
                format_span(*timeout)
            )
        }
        Eviction::CardLost { node, device } => format!(
            "shared card {} on node {node} lost its holder pod, so the kubelet may give it to another pod",
            quoted(device.as_deref().unwrap_or_default())
        ),
        Eviction::TimeLimit { limit } => time_is_up(*limit),
        Eviction::Drained { queue } => format!("queue {queue} is in state Drain"),
        Eviction::Reserved { reservation } => {
            format!("reservation {reservation} has begun, and has the room that this was using")
        }
        Eviction::Rebalanced { from, to } => {
            format!(
                "moved off node {from}, which has stayed hot. Room is held on node {to} for this pod's replacement"
            )
        }
        Eviction::Displaced { ground, by: Claimant { name, is_gang, queue } } => {
            let kind = if *is_gang { "gang" } else { "pod" };
            let claimant = match sight.sees(&name.namespace) {
                true => format!("{kind} {}/{} of queue {queue}", name.namespace, name.name),
                false => format!("another namespace's work in queue {queue}"),
            };
            let (verb, because) = match ground {
                Ground::Guarantee => (
                    "evicted",
                    "which is within its guarantee, while this pod's queue was borrowing",
                ),
                Ground::FairShare => (
                    "evicted",
                    "which is within its fair share, while this pod's queue was beyond its own",
                ),
                Ground::Turn => (
                    "evicted",
                    "whose turn it is, since this pod's queue or user has had more of late",
                ),
                Ground::Priority => ("evicted", "which has a higher priority"),
                Ground::Moved => (
                    "moved",
                    "which needs the room in one piece. Room is held elsewhere for this pod's replacement",
                ),
            };
            format!("{verb} for {claimant}, {because}")
        }
    }
}

fn time_is_up(limit: Span) -> String {
    format!(
        "it reached its time limit of {}, from {MAX_RUNTIME} or its queue's defaultRuntime or maxRuntime",
        format_span(limit)
    )
}

/// An Event's reason and message.
pub fn clock_event(event: &ClockEvent) -> (&'static str, String) {
    match event {
        ClockEvent::Cut(Cut { queue, asked, allowed }) => (
            "TimeLimitCut",
            format!(
                "it asks to run for {}, and the maxRuntime of queue {queue}, or of one above it, is {}. It will be stopped then",
                format_span(*asked),
                format_span(*allowed)
            ),
        ),
        ClockEvent::Near { end } => (
            "TimeLimitNear",
            format!("its time limit ends at {}, and it will be stopped then", format_second(*end)),
        ),
        ClockEvent::Up { limit } => {
            ("TimeLimitExceeded", format!("{}, and is being stopped for good", time_is_up(*limit)))
        }
    }
}
