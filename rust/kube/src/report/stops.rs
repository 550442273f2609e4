//! Why running work is stopped, or is about to be, put into words.

use muster_engine::ClockEvent;
use muster_engine::model::{Claimant, Cut, Eviction, Ground};

use crate::clock::{format_second, format_span};
use crate::names::quoted;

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

/// The name in records, and the metric label.
pub fn cause_name(why: &Eviction) -> (&'static str, &'static str) {
    match *why {
        Eviction::GangBroken { .. } => ("GangBroken", "gang-broken"),
        Eviction::CardLost { .. } => ("CardLost", "card-lost"),
        Eviction::TimeLimit { .. } => ("TimeLimit", "time-limit"),
        Eviction::Drained { .. } => ("Drain", "drain"),
        Eviction::Displaced { ground, .. } => (ground_name(ground), GROUNDS[ground as usize].2),
    }
}

pub fn eviction_message(why: &Eviction) -> String {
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
        Eviction::TimeLimit { limit } => {
            format!("it reached its time limit of {}", format_span(*limit))
        }
        Eviction::Drained { queue } => format!("queue {queue} is in state Drain"),
        Eviction::Displaced { ground, by: Claimant { name, is_gang, queue } } => {
            let kind = if *is_gang { "gang" } else { "pod" };
            let because = match ground {
                Ground::Guarantee => "That is within a guarantee, and this was on borrowed room",
                Ground::FairShare => "That is within its fair share, and this was beyond its own",
                Ground::Turn => "This has had its turn, and counting the past, that has had less",
                Ground::Priority => "That has a higher priority",
                Ground::Moved => {
                    "This is being moved, and room is held elsewhere for its replacement"
                }
            };
            format!(
                "made way for {kind} {}/{} of queue {queue}. {because}",
                name.namespace, name.name
            )
        }
    }
}

/// An Event's reason and message.
pub fn clock_event(event: &ClockEvent) -> (&'static str, String) {
    match event {
        ClockEvent::Cut(Cut { queue, asked, allowed }) => (
            "TimeLimitCut",
            format!(
                "it asks to run for {}, and queue {queue} allows {}. It will be stopped then",
                format_span(*asked),
                format_span(*allowed)
            ),
        ),
        ClockEvent::Near { end } => (
            "TimeLimitNear",
            format!("its time limit ends at {}, and it will be stopped then", format_second(*end)),
        ),
        ClockEvent::Up { limit } => (
            "TimeLimitExceeded",
            format!(
                "it reached its time limit of {}, and is being stopped for good",
                format_span(*limit)
            ),
        ),
    }
}
