//! The phases of Volcano's PodGroups. Its Job controller and Kubeflow's make no pods while a group is `Pending`, so
//! a group is admitted on the resources that it states. That holds no room: its pods then wait like any others.

use std::cmp::Reverse;

use muster_engine::model::{Amount, DEFAULT_QUEUE, Name, Resource, Resources, Time};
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

pub struct Group<'a> {
    key: &'a Key,
    queue: Name,
    priority: i32,
    created: Time,
    asks: &'a Resources,
    has_room: bool,
    phase: &'static str,
}

impl<'a> Group<'a> {
    pub fn new(
        key: &'a Key,
        object: &ForeignObject,
        layout: &'a Layout,
        pods: Counts,
        engine: &mut Engine,
    ) -> Self {
        let shown = object.shown.status["phase"].as_str().unwrap_or_default();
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

/// What the groups ask for, by queue and priority.
type Sums = FxHashMap<(Name, i32), Resources>;

struct Books<'a> {
    queues: &'a FxHashMap<Name, QueueStatus>,
    capacity: &'a Resources,
    /// Admitted and not running yet, under its queue and each above that.
    promised: Sums,
    running: Sums,
}

fn sum(sums: &Sums, queue: &Name, resource: &Resource, counts: impl Fn(i32) -> bool) -> Amount {
    let counted = sums.iter().filter(|((name, priority), _)| name == queue && counts(*priority));
    counted.fold(Amount::ZERO, |sum, (_, each)| sum + each.get(resource))
}

impl<'a> Books<'a> {
    fn lineage(&self, name: &Name) -> impl Iterator<Item = &'a QueueStatus> + use<'a> {
        let queues = self.queues;
        let parent = move |queue: &&QueueStatus| queues.get(queue.spec.parent.as_ref()?);
        std::iter::successors(queues.get(name), parent).take(queues.len())
    }

    fn promise(&mut self, group: &Group<'_>) {
        for queue in self.lineage(&group.queue) {
            *self.promised.entry((queue.name.clone(), group.priority)).or_default() += group.asks;
        }
    }

    fn refusal(&self, group: &Group<'_>) -> Option<String> {
        let Some(own) = self.queues.get(&group.queue) else {
            return Some(format!("queue {} not found.", quoted(&group.queue)));
        };
        let problem = own.problem.as_ref().map(|reason| Wording::of(reason).message);
        let shortage =
            |queue| group.asks.iter().find_map(|(it, _)| self.shortage(group, queue, &it));
        problem.or_else(|| self.lineage(&group.queue).find_map(shortage))
    }

    /// Work of a lower priority is not in the way, since the group's pods could preempt it.
    fn shortage(
        &self,
        group: &Group<'_>,
        queue: &QueueStatus,
        resource: &Resource,
    ) -> Option<String> {
        let (asked, limit) = (group.asks.get(resource), queue.spec.limit.get(resource).copied());
        // Slices of cards and devices that pods claim are not counted as nodes offer them.
        let offered =
            (!matches!(resource, Resource::Other(_))).then(|| self.capacity.get(resource));
        let most = limit.into_iter().chain(offered).min()?;
        let ahead = sum(&self.promised, &queue.name, resource, |other| other >= group.priority);
        let weaker = sum(&self.running, &group.queue, resource, |other| other < group.priority);
        if (queue.allocated.get(resource) + ahead).saturating_sub(weaker) + asked <= most {
            return None;
        }
        let bound = match Some(most) == limit {
            true => format!("queue {}'s limit", queue.name),
            false => "the cluster".into(),
        };
        let so = if asked > most {
            "is more than"
        } else {
            "beside the queue's other work does not fit"
        };
        let (name, [asked, most]) =
            (resource_name(resource), [asked, most].map(|it| plain(resource, it)));
        Some(format!("its minResources has {asked} {name}, which {so} the {most} of {bound}."))
    }
}

pub struct Phase {
    pub name: &'static str,
    /// Why it is not admitted.
    pub refusal: Option<String>,
}

impl Phase {
    pub fn has_started(&self) -> bool {
        [RUNNING, COMPLETED].contains(&self.name)
    }
}

pub fn admit(
    mut groups: Vec<Group<'_>>,
    queues: &FxHashMap<Name, QueueStatus>,
    capacity: &Resources,
) -> FxHashMap<Key, Phase> {
    let mut books = Books { queues, capacity, promised: Sums::default(), running: Sums::default() };
    for group in &groups {
        if group.has_room {
            *books.running.entry((group.queue.clone(), group.priority)).or_default() += group.asks;
        } else if group.phase == ADMITTED {
            books.promise(group);
        }
    }
    groups.sort_by_key(|group| (Reverse(group.priority), group.created, group.key));
    let judge = |group: &Group<'_>| {
        let mut phase = Phase { name: group.phase, refusal: None };
        if phase.name == PENDING {
            phase.refusal = books.refusal(group);
            if phase.refusal.is_none() {
                books.promise(group);
                phase.name = ADMITTED;
            }
        }
        (group.key.clone(), phase)
    };
    groups.iter().map(judge).collect()
}
