//! The engine's figures as metric families. No label names a pod or a gang.

use std::collections::BTreeMap;

use muster_engine::model::{Quota, Resources};
use muster_engine::{Engine, QueueStatus};
use serde::Serialize;

use crate::admission::{Admissions, Tally};
use crate::names::resource_name;
use crate::report::{HOLDER_FAULTS, REASON_NAMES, cause_labels, reason_name};

#[derive(Debug, Serialize)]
pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Serialize)]
pub struct Sample {
    pub labels: BTreeMap<&'static str, String>,
    pub value: f64,
}

impl Sample {
    pub fn new<const N: usize>(labels: [(&'static str, &str); N], value: f64) -> Self {
        Self {
            labels: labels.into_iter().map(|(key, value)| (key, value.to_owned())).collect(),
            value,
        }
    }
}

impl Family {
    /// A counter if its name ends in `_total`, and otherwise a gauge.
    pub fn new(
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = Sample>,
    ) -> Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        Self { name, help, kind, samples: samples.into_iter().collect() }
    }

    fn single(name: &'static str, help: &'static str, value: f64) -> Self {
        Self::new(name, help, [Sample::new([], value)])
    }

    fn by<N: Into<f64>>(
        name: &'static str,
        help: &'static str,
        label: &'static str,
        counts: impl IntoIterator<Item = (&'static str, N)>,
    ) -> Self {
        Self::new(
            name,
            help,
            counts.into_iter().map(|(value, count)| Sample::new([(label, value)], count.into())),
        )
    }
}

#[derive(Default)]
pub struct Counters {
    pub binds: f64,
    pub gangs_started: f64,
    pub dry_moves: f64,
    pub evictions: BTreeMap<&'static str, f64>,
    pub holder_faults: BTreeMap<&'static str, f64>,
}

/// Prometheus sees no increase in a series that was absent before.
fn from_zero(
    labels: impl IntoIterator<Item = &'static str>,
    counts: &BTreeMap<&'static str, f64>,
) -> BTreeMap<&'static str, f64> {
    labels.into_iter().map(|label| (label, 0.0)).chain(counts.clone()).collect()
}

pub fn counters(counters: &Counters, admissions: &Tally) -> Vec<Family> {
    vec![
        Family::single(
            "muster_admitted_total",
            "Jobs and gated pods admitted.",
            admissions.admitted,
        ),
        Family::by(
            "muster_requeued_total",
            "Jobs and gated pods whose room was taken back, by reason.",
            "reason",
            from_zero(Tally::REASONS, &admissions.taken_back),
        ),
        Family::single("muster_binds_total", "Pods bound.", counters.binds),
        Family::single(
            "muster_gangs_started_total",
            "Gangs started or repaired.",
            counters.gangs_started,
        ),
        Family::by(
            "muster_evictions_total",
            "Pods evicted, by cause.",
            "cause",
            from_zero(cause_labels(), &counters.evictions),
        ),
        Family::single(
            "muster_dry_run_moves_total",
            "Pods that rebalancing would have moved.",
            counters.dry_moves,
        ),
        Family::by(
            "muster_holder_faults_total",
            "Holders given up or lost, by fault.",
            "fault",
            from_zero(HOLDER_FAULTS, &counters.holder_faults),
        ),
    ]
}

pub fn colocation(engine: &Engine, overcommitted: usize) -> [Family; 2] {
    let [cool, hot, unmeasured] = engine.nodes_by_load();
    let states = [("cool", cool), ("hot", hot), ("unmeasured", unmeasured)];
    [
        Family::by(
            "muster_nodes_by_load",
            "Nodes, by their last reading, while load counts.",
            "state",
            states,
        ),
        Family::single(
            "muster_overcommitted_nodes",
            "Nodes that have been given batch resources.",
            overcommitted as f64,
        ),
    ]
}

pub fn gauges(engine: &Engine, admissions: &Admissions) -> Vec<Family> {
    let census = engine.census();
    let mut reasons: BTreeMap<_, u32> = REASON_NAMES.into_iter().map(|name| (name, 0)).collect();
    for (reason, pods) in &census.waiting {
        reason.iter().for_each(|reason| *reasons.entry(reason_name(reason)).or_default() += pods);
    }
    let waiting = census.waiting.iter().map(|(_, pods)| pods).sum();
    let pods = [("waiting", waiting), ("placed", census.placed), ("bound", census.bound)];
    let cards = [
        ("starting", census.cards_starting),
        ("ready", census.cards_ready),
        ("closing", census.cards_closing),
    ];
    let capacity =
        census.capacity.iter().filter(|(each, _)| each.flavor().is_none()).map(|(each, amount)| {
            Sample::new([("resource", resource_name(&each))], amount.approximate())
        });

    let queues = engine.queue_statuses();
    // Amounts on flavors are families of their own, so that no sum counts a GPU twice.
    let amounts = |is_flavored: bool, name, help, of: &dyn Fn(&QueueStatus) -> Quota| {
        let samples = queues.iter().flat_map(|queue| {
            of(queue)
                .into_iter()
                .filter(|(resource, _)| resource.flavor().is_some() == is_flavored)
                .map(|(resource, amount)| {
                    let mut sample = Sample::new(
                        [("queue", &queue.name), ("resource", resource_name(&resource))],
                        amount.approximate(),
                    );
                    sample
                        .labels
                        .extend(resource.flavor().map(|flavor| ("flavor", flavor.to_string())));
                    sample
                })
        });
        Family::new(name, help, samples)
    };
    let per_queue = |name, help, of: &dyn Fn(&QueueStatus) -> Quota| amounts(false, name, help, of);
    let per_flavor = |name, help, of: &dyn Fn(&QueueStatus) -> Quota| amounts(true, name, help, of);
    // A pod can ask for a resource of any name, so only those that nodes have become labels.
    let known = |resources: &Resources| {
        census.capacity.iter().map(|(each, _)| (each.clone(), resources.get(&each))).collect()
    };
    let queue_gauge = |name, help, of: &dyn Fn(&QueueStatus) -> u32| {
        Family::new(
            name,
            help,
            queues.iter().map(|queue| Sample::new([("queue", &queue.name)], of(queue).into())),
        )
    };
    vec![
        Family::single("muster_nodes", "Nodes.", census.nodes as f64),
        Family::new("muster_capacity", "What the nodes have in all.", capacity),
        Family::by(
            "muster_pods",
            "Muster's pods, by state. A job in admission counts as the pods that it will have.",
            "state",
            pods,
        ),
        Family::by(
            "muster_applications",
            "Unfinished jobs and unbound gated pods in admission, by state.",
            "state",
            admissions.census(),
        ),
        Family::by("muster_waiting_pods", "Waiting pods, by reason.", "reason", reasons),
        Family::single(
            "muster_broken_gangs",
            "Gangs that run below their minimum.",
            census.broken_gangs.into(),
        ),
        Family::single(
            "muster_holds",
            "Places held for pods that are not bound yet: of claimants, blocked and broken gangs, and moved pods.",
            census.holds as f64,
        ),
        Family::single(
            "muster_stuck_pods",
            "Pods still terminating evictions.exitTimeout after their grace period.",
            census.stuck.into(),
        ),
        Family::by("muster_shared_cards", "Shared cards, by state.", "state", cards),
        per_queue("muster_queue_allocated", "What a queue's pods use.", &|queue| {
            known(&queue.allocated)
        }),
        per_queue("muster_queue_requested", "What a queue's pods use or wait for.", &|queue| {
            known(&queue.requested)
        }),
        per_queue(
            "muster_queue_fair_share",
            "A queue's due, given every queue's demand.",
            &|queue| known(&queue.fair_share),
        ),
        per_queue("muster_queue_guarantee", "A queue's guarantee.", &|queue| {
            queue.spec.guarantee.clone()
        }),
        per_queue("muster_queue_limit", "A queue's limit.", &|queue| queue.spec.limit.clone()),
        per_flavor(
            "muster_queue_flavor_allocated",
            "What a queue's pods use on a flavor.",
            &|queue| known(&queue.allocated),
        ),
        per_flavor("muster_queue_flavor_fair_share", "A queue's due on a flavor.", &|queue| {
            known(&queue.fair_share)
        }),
        per_flavor("muster_queue_flavor_guarantee", "A queue's guarantee on a flavor.", &|queue| {
            queue.spec.guarantee.clone()
        }),
        per_flavor("muster_queue_flavor_limit", "A queue's limit on a flavor.", &|queue| {
            queue.spec.limit.clone()
        }),
        queue_gauge("muster_queue_waiting_pods", "Pods waiting in and below a queue.", &|queue| {
            queue.waiting
        }),
        Family::new(
            "muster_queue_past_share",
            "A queue's past share of the surplus, as a mean that decays.",
            queues.iter().map(|queue| Sample::new([("queue", &queue.name)], queue.past)),
        ),
        queue_gauge("muster_queue_ready", "1 if a queue is sound and open.", &|queue| {
            queue.problem.is_none().into()
        }),
    ]
}
