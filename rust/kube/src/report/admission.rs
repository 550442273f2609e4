//! The phases of Volcano's PodGroups. Its Job controller and Kubeflow's make no pods while a group is `Pending`, so
//! a group is admitted on the resources that it states. That holds no room: its pods then wait like any others.

use std::cmp::Reverse;

use itertools::Itertools;
use muster_engine::model::{Amount, DEFAULT_QUEUE, Name, Reason, Resource, Resources, Time};
use muster_engine::{Engine, QueueStatus};
use rustc_hash::FxHashMap;

use super::foreign::ForeignObject;
use super::words::Wording;
use crate::grouping::{Counts, Layout};
use crate::names::{self, quoted, resource_name};
use crate::quantity::plain;
use crate::read::Key;

const PENDING: &str = "Pending";
const ADMITTED: &str = "Inqueue";
const RUNNING: &str = "Running";
const COMPLETED: &str = "Completed";

pub struct Applicant<'a> {
    key: &'a Key,
    queue: Name,
    priority: i32,
    created: Time,
    asks: &'a Resources,
    has_room: bool,
    phase: &'static str,
}

impl<'a> Applicant<'a> {
    pub fn new(
        key: &'a Key,
        object: &ForeignObject,
        layout: &'a Layout,
        pods: Counts,
        engine: &mut Engine,
    ) -> Self {
        let shown = object.status["phase"].as_str().unwrap_or_default();
        let (placed, minimum) =
            (pods.bound + pods.succeeded + pods.failed, layout.total.unwrap_or(0).max(1));
        let phase = match shown {
            _ if placed >= minimum && pods.live() == 0 => COMPLETED,
            _ if pods.bound > 0 && pods.bound + pods.succeeded >= minimum => RUNNING,
            // Its pods have been cleaned up, or are about to be made again.
            COMPLETED if pods.live() == 0 => COMPLETED,
            RUNNING if pods.waiting == 0 => RUNNING,
            "" | PENDING if pods.bound == 0 => PENDING,
            _ => ADMITTED,
        };
        let of_pods = engine.gang_status(&names::gang(key)).map(|status| status.queue);
        let class = layout.priority_class.as_ref().and_then(|name| engine.priority_class(name));
        Self {
            key,
            queue: of_pods
                .or(layout.own_queue.clone())
                .or(layout.queue.clone())
                .unwrap_or(DEFAULT_QUEUE),
            priority: class.map_or(0, |class| class.value),
            created: object.created,
            asks: &layout.min_resources,
            has_room: pods.bound > 0,
            phase,
        }
    }
}

/// Each group's phase, and why it is not admitted.
pub fn admit(
    mut groups: Vec<Applicant<'_>>,
    queues: &FxHashMap<Name, QueueStatus>,
    capacity: &Resources,
) -> FxHashMap<Key, (&'static str, Option<String>)> {
    let lineage = |name: &Name| {
        let parent = |queue: &&QueueStatus| queues.get(queue.spec.parent.as_ref()?);
        std::iter::successors(queues.get(name), parent).take(queues.len())
    };
    // What is promised to admitted groups, and what runs that a higher priority could take, by queue.
    let mut promised = FxHashMap::<(&Name, i32), Resources>::default();
    let mut running = FxHashMap::<(Name, i32), Resources>::default();
    let promise = |promised: &mut FxHashMap<_, Resources>, group: &Applicant<'_>| {
        for queue in lineage(&group.queue) {
            *promised.entry((&queue.name, group.priority)).or_default() += group.asks;
        }
    };
    for group in &groups {
        if group.has_room {
            *running.entry((group.queue.clone(), group.priority)).or_default() += group.asks;
        } else if group.phase == ADMITTED {
            promise(&mut promised, group);
        }
    }

    groups.sort_by_key(|group| (Reverse(group.priority), group.created, group.key));
    let judge = |group: &Applicant<'_>| {
        if group.phase != PENDING {
            return (group.phase, None);
        }
        let problem = match queues.get(&group.queue) {
            Some(queue) => queue.problem.clone().map(|it: Reason| Wording::new(&it.into()).message),
            None => Some(format!("queue {} not found.", quoted(&group.queue))),
        };
        let lacks = |(queue, (resource, asked)): (&QueueStatus, (Resource, Amount))| {
            let limit = queue.spec.limit.get(&resource).copied();
            // Slices of cards and devices that pods claim are not counted as nodes offer them.
            let offered =
                Some(capacity.get(&resource)).filter(|_| !matches!(resource, Resource::Other(_)));
            let most = limit.into_iter().chain(offered).min()?;
            let ahead = promised.iter().filter(|((name, priority), _)| {
                **name == queue.name && *priority >= group.priority
            });
            let weaker = running
                .iter()
                .filter(|((name, priority), _)| *name == group.queue && *priority < group.priority);
            let sum = |sum: Amount, each: &Resources| sum + each.get(&resource);
            let used = ahead.map(|(_, it)| it).fold(queue.allocated.get(&resource), sum);
            let used = used.saturating_sub(weaker.map(|(_, it)| it).fold(Amount::ZERO, sum));
            let bound = if Some(most) == limit {
                format!("queue {}'s limit", queue.name)
            } else {
                "the cluster".into()
            };
            let (name, amounts) =
                (resource_name(&resource), [asked, most].map(|it| plain(&resource, it)));
            let so = if asked > most {
                "which is more than"
            } else {
                "which beside the queue's other work does not fit"
            };
            (used + asked > most).then(|| {
                format!(
                    "its minResources has {} {name}, {so} the {} of {bound}.",
                    amounts[0], amounts[1]
                )
            })
        };
        let asks = group.asks.iter().collect_vec();
        let refusal = problem.or_else(|| {
            lineage(&group.queue).collect_vec().into_iter().cartesian_product(asks).find_map(lacks)
        });
        if refusal.is_none() {
            promise(&mut promised, group);
        }
        (if refusal.is_none() { ADMITTED } else { PENDING }, refusal)
    };
    groups.iter().map(|group| group.key.clone()).zip(groups.iter().map(judge)).collect()
}
