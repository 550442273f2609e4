//! Events. They are a courtesy: sent last, never retried, and dropped when there are too many.

use std::collections::VecDeque;

use muster_engine::model::{Name, PodRef, Time};
use serde_json::json;

use super::Ration;
use super::words::LONGEST_PART;
use crate::clock::format_second;
use crate::names;
use crate::write::{JSON, Request};

const MOST_QUEUED: usize = 2000;

/// The object that an Event is about.
#[derive(Clone, PartialEq, Eq)]
pub struct Regarding {
    pub api_version: Name,
    pub kind: Name,
    /// Its namespace is empty if it has none.
    pub object: PodRef,
}

impl Regarding {
    pub fn pod(object: PodRef) -> Self {
        Self { api_version: "v1".into(), kind: "Pod".into(), object }
    }

    pub fn is_pod(&self) -> bool {
        self.kind == "Pod"
    }
}

pub struct Event {
    pub about: Regarding,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

pub struct Events {
    instance: Name,
    queued: VecDeque<(Time, Event)>,
    /// For single pods. A sweep of thousands that wait would otherwise double its writes.
    ration: Ration,
    sent: u64,
}

impl Events {
    pub fn new(instance: Name) -> Self {
        Self { instance, queued: VecDeque::new(), ration: Ration::default(), sent: 0 }
    }

    pub fn push(&mut self, event: Event, now: Time) {
        if self.queued.len() < MOST_QUEUED {
            self.queued.push_back((now, event));
        }
    }

    pub fn push_if_allowed(&mut self, event: Event, now: Time) {
        if self.ration.take(now) {
            self.push(event, now);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    pub fn next(&mut self) -> Option<Request> {
        let (time, Event { about, is_warning, reason, message }) = self.queued.pop_front()?;
        self.sent += 1;
        let Regarding { api_version, kind, object: PodRef { uid, namespace, name } } = about;
        let stem = names::stem(&name);
        let home = if namespace.is_empty() { "default" } else { &namespace };
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{stem}.{:x}{:x}", time.0, self.sent)},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": names::shortened(&message, 2 * LONGEST_PART),
            "count": 1,
            "firstTimestamp": format_second(time),
            "lastTimestamp": format_second(time),
            "source": {"component": names::SCHEDULER},
            "reportingComponent": names::SCHEDULER,
            "reportingInstance": self.instance,
        });
        Some(
            Request::new("event", "POST", format!("/api/v1/namespaces/{home}/events"))
                .with(JSON, &event),
        )
    }
}
