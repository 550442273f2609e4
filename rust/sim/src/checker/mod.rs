//! The judge. It reads only the cluster, counts with its own arithmetic, and panics at the first
//! broken promise.
//!
//! A scheduler cannot know what happened a moment ago. So where something outside it changed a node
//! or a queue within the longest lag of the network, a write is not held against it. An eviction takes
//! several writes, so it is judged by all that it may have been decided on.

mod arrival;
mod claims;
mod company;
mod devices;
mod eviction;
mod gangs;
mod neighbours;
mod owed;
mod plan;
mod policy;
mod quota;
mod reasons;
mod rest;
mod room;
mod runtime;
mod spare;
mod startable;
mod storage;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use muster_kube::Kind;

use self::company::Doubt;
pub use self::devices::{judge_allocation, judge_claims_of, judge_reservations};
use self::eviction::Papers;
use self::plan::Plan;
pub use self::startable::can_start;
use crate::MINUTE;
use crate::cluster::{Cluster, PodState};
use crate::objects::Node;

/// How long a decision may wait for its turn to be sent: on a sound network, and with retries.
const PROMPT: i64 = 100;
const RETRIED: i64 = 3 * MINUTE;

#[derive(Default)]
pub struct Checker {
    lag: i64,
    has_retries: bool,
    nodes_changed: BTreeMap<String, i64>,
    /// When a node last joined.
    nodes_joined: i64,
    queues_changed: i64,
    /// When a crash or a refusal last kept a placed pod from being bound.
    upset_at: i64,
    crashed_at: i64,
    doubts: Vec<Doubt>,
    /// When each card last lost its holder to something other than the scheduler.
    cards_lost: BTreeMap<String, i64>,
    succeeded: BTreeMap<String, u64>,
    /// Those of them that were being evicted.
    succeeded_as_victims: BTreeMap<String, u64>,
    /// Since when each gang that runs below its minimum has done so.
    short_since: BTreeMap<String, i64>,
    /// When each gang had last been short for the whole timeout.
    overdue_at: BTreeMap<String, i64>,
    /// Gangs that were short while no scheduler ran, with no record of it yet. If no pod is left to show the loss,
    /// it cannot be told from a success that was cleaned up, and the gang is rightly left running.
    unrecorded: BTreeSet<String>,
    departures: Vec<Departure>,
    /// By the victim's UID.
    papers: BTreeMap<String, Papers>,
    plans: Vec<Plan>,
    /// When a write of a GangRecord was last refused.
    record_refused: Option<i64>,
}

/// A pod that has stopped running, as it was just before.
struct Departure {
    at: i64,
    pod: PodState,
    /// It was evicted for a cause that must heed disruption budgets.
    is_budgeted: bool,
}

/// Whether the typed fields tell all: what a scenario adds as raw JSON is beyond the checker.
fn knows_all(cluster: &Cluster) -> bool {
    cluster.pods.values().all(|pod| pod.is_holder || pod.spec.extra.is_null())
        && cluster.nodes.values().all(|node| node.extra.is_null())
        && cluster.all(Kind::PodGroup).chain(cluster.all(Kind::Namespace)).next().is_none()
}

impl Checker {
    pub fn allow_lag(&mut self, lag: i64) {
        self.lag = self.lag.max(lag);
    }

    pub fn allow_retries(&mut self) {
        self.has_retries = true;
    }

    pub fn note_change(&mut self, node: &str, now: i64) {
        self.nodes_changed.insert(node.to_owned(), now);
    }

    /// Its zones and its attach limit are in other objects, which may be seen later than it is.
    pub fn note_join(&mut self, node: &Node, now: i64) {
        self.nodes_joined = now;
        if node.numa.is_some() || node.attach_limit.is_some() {
            self.note_change(&node.name, now);
        }
    }

    pub fn note_upset(&mut self, now: i64) {
        self.upset_at = now;
    }

    pub fn note_queue_change(&mut self, now: i64) {
        self.queues_changed = now;
    }

    /// For a pod that something other than the scheduler is about to end.
    pub fn note_loss(&mut self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        if let (true, Some(node)) = (pod.is_holder, &pod.node) {
            self.note_change(node, cluster.now);
            self.cards_lost.extend(pod.devices.iter().map(|card| (card.clone(), cluster.now)));
        } else if pod.runs() {
            self.departures.push(Departure {
                at: cluster.now,
                pod: pod.clone(),
                is_budgeted: false,
            });
        }
    }

    fn is_recent(&self, time: i64, now: i64) -> bool {
        now - time <= self.lag + 2
    }

    /// Whether the scheduler must know of a pod that has a node: it bound it, or has had time to see it.
    fn is_known(&self, cluster: &Cluster, pod: &PodState) -> bool {
        pod.spec.node.is_none() || !self.is_recent(pod.created, cluster.now)
    }

    /// The age of the oldest news that the first write of a decision may rest on.
    fn patience(&self) -> i64 {
        self.lag + if self.has_retries { RETRIED } else { PROMPT }
    }

    fn departed_since(&self, time: i64) -> impl Iterator<Item = &Departure> {
        self.departures.iter().rev().take_while(move |departure| departure.at >= time)
    }
}
