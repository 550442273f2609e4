//! What an Event says, which object it goes on, and whether it is rationed.

use muster_engine::model::{PodRef, Time, WorkloadName};
use muster_engine::{ClockEvent, GangEvent};

use super::events::{Event, Regarding};
use super::{Reporter, stops, words};
use crate::clock::format_span;
use crate::names::API_VERSION;

impl Reporter {
    pub fn gang_event(
        &mut self,
        gang: &WorkloadName,
        member: PodRef,
        event: &GangEvent,
        now: Time,
    ) -> String {
        let name = &gang.name;
        let (is_warning, reason, message) = match *event {
            GangEvent::Started { pods, nodes } => {
                let nodes = if nodes == 1 { "1 node".to_owned() } else { format!("{nodes} nodes") };
                (
                    false,
                    "Scheduled",
                    format!("gang {name} is whole, with {} on {nodes}", words::pods(pods)),
                )
            }
            GangEvent::Released { pods, timeout } => {
                let (timeout, pods) = (format_span(timeout), words::pods(pods as u32));
                (
                    true,
                    "GangReleased",
                    format!("gang {name} was below its minimum for {timeout}; stopping {pods}"),
                )
            }
        };
        let about = self.face(Some(gang), member);
        // A gang of one costs one write, as a lone pod does.
        if is_warning || !about.is_pod() || !matches!(event, GangEvent::Started { pods: 1, .. }) {
            self.events.push(Event { about, is_warning, reason, message: message.clone() }, now);
        }
        message
    }

    pub fn clock_event(
        &mut self,
        gang: Option<&WorkloadName>,
        member: PodRef,
        event: &ClockEvent,
        now: Time,
    ) {
        let (about, (reason, message)) = (self.face(gang, member), stops::clock_event(event));
        let is_urgent = gang.is_some() || matches!(event, ClockEvent::Near { .. });
        let event = Event { about, is_warning: true, reason, message };
        if is_urgent {
            self.events.push(event, now)
        } else {
            self.events.push_if_allowed(event, now)
        }
    }

    pub fn event(
        &mut self,
        about: Regarding,
        is_warning: bool,
        reason: &'static str,
        message: String,
        now: Time,
    ) {
        self.events.push(Event { about, is_warning, reason, message }, now);
    }

    /// For a warning of which there may be thousands at once.
    pub fn rationed_event(
        &mut self,
        about: Regarding,
        reason: &'static str,
        message: String,
        now: Time,
    ) {
        self.events.push_if_allowed(Event { about, is_warning: true, reason, message }, now);
    }

    /// The object that an Event about a workload goes on: its PodGroup, or else this pod.
    pub(super) fn face(&self, gang: Option<&WorkloadName>, pod: PodRef) -> Regarding {
        match gang.and_then(|gang| Some((gang, self.groups.get(gang)?))) {
            Some((gang, shown)) => Regarding {
                api_version: API_VERSION.into(),
                kind: "PodGroup".into(),
                object: PodRef { uid: shown.uid.clone(), name: gang.name.clone(), ..pod },
            },
            None => Regarding::pod(pod),
        }
    }
}
