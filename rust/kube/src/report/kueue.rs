//! The status of Kueue's ClusterQueues and LocalQueues.

use itertools::Itertools;
use muster_engine::model::{Amount, Name, QueueState, Reason, Time};
use muster_engine::{Engine, QueueStatus};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::status::{Shown, condition};
use super::words::Wording;
use crate::dialect::kueue::Meter;
use crate::{names, quantity};

/// How many workloads wait and run, by queue and by inlet.
#[derive(Default)]
pub struct Workloads(FxHashMap<Name, [u32; 2]>);

impl Workloads {
    pub fn count(engine: &Engine) -> Self {
        let mut counts = Self::default();
        for (queue, inlet, is_running) in engine.queued_workloads() {
            for name in inlet.into_iter().chain([queue]) {
                counts.0.entry(name.clone()).or_default()[usize::from(is_running)] += 1;
            }
        }
        counts
    }

    pub fn of(&self, name: &Name) -> [u32; 2] {
        self.0.get(name).copied().unwrap_or_default()
    }
}

pub fn of_cluster_queue(
    queue: &QueueStatus,
    meters: &[Meter],
    workloads: [u32; 2],
    shown: &Shown,
    now: Time,
) -> Value {
    let usage = |Meter { resource, nominal, .. }: &Meter| {
        let total = queue.allocated.get(resource).round_up_to(Amount::MILLI);
        json!({
            "name": names::resource_name(resource),
            "total": quantity::format(resource, total),
            "borrowed": quantity::format(resource, total.saturating_sub(*nominal)),
        })
    };
    let of_flavor = |flavor: &Name| {
        let resources = meters.iter().filter(|it| it.flavor == *flavor).map(usage).collect_vec();
        json!({"name": flavor, "resources": resources})
    };
    let flavors: Value = meters.iter().map(|it| &it.flavor).unique().map(of_flavor).collect();
    let problem = queue.problem.as_ref().map(|problem| match problem {
        Reason::QueueClosed { .. } => worded("Stopped", problem),
        _ => worded("Invalid", problem),
    });
    let mut status = status(problem, workloads, shown, now);
    (status["flavorsReservation"], status["flavorsUsage"]) = (flavors.clone(), flavors);
    status
}

/// `queue` is the one that it names, and its status if that exists.
pub fn of_local_queue(
    (name, is_stopped): (Name, bool),
    queue: (&Name, Option<&QueueStatus>),
    workloads: &Workloads,
    shown: &Shown,
    now: Time,
) -> Value {
    let problem = match queue {
        _ if is_stopped => {
            let state = QueueState::Hold;
            Some(worded("Stopped", &Reason::QueueClosed { queue: name.clone(), state }))
        }
        (_, Some(queue)) => queue.problem.as_ref().map(|it| worded("ClusterQueueIsInactive", it)),
        (missing, None) => Some(Wording {
            reason: "ClusterQueueDoesNotExist",
            message: format!(
                "ClusterQueue {} not found. Create it, or use another LocalQueue.",
                names::quoted(missing)
            ),
        }),
    };
    let mut status = status(problem, workloads.of(&name), shown, now);
    // Use is not kept by LocalQueue, and what Kueue last wrote would be taken for today's.
    for field in ["flavorsReservation", "flavorsUsage", "flavorUsage"] {
        status[field] = Value::Null;
    }
    status
}

fn worded(reason: &'static str, problem: &Reason) -> Wording {
    Wording { reason, ..Wording::of(problem) }
}

fn status(
    problem: Option<Wording>,
    [waiting, running]: [u32; 2],
    shown: &Shown,
    now: Time,
) -> Value {
    let ready = || Wording { reason: "Ready", message: "the queue starts work".to_owned() };
    json!({
        "conditions": [condition("Active", problem.is_none(), problem.unwrap_or_else(ready), shown, now)],
        "pendingWorkloads": waiting,
        "reservingWorkloads": running,
        "admittedWorkloads": running,
        "fairSharing": null,
    })
}
