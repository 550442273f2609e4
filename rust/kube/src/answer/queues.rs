//! The tree of queues, with what each has and wants.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::QueueStatus;
use muster_engine::model::{Amount, Flavor, Name, Quota, Resource, Resources, closest};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use super::{Refusal, number};
use crate::names::{quoted, resource_name};
use crate::report::{Sight, WHEN_WRITTEN, consistency, suggest};
use crate::scheduler::Scheduler;

/// Of all the resources that `counts` picks, together.
fn amounts(queue: &QueueStatus, counts: impl Fn(&Resource) -> bool) -> Value {
    let stated = |quota: &Quota| {
        quota
            .iter()
            .filter(|(it, _)| counts(it))
            .map(|(_, &amount)| amount)
            .reduce(|sum, it| sum + it)
    };
    let sum = |all: &Resources| stated(&all.iter().collect()).unwrap_or_default();
    let (guarantee, used) = (stated(&queue.owed), sum(&queue.allocated));
    // A guarantee on flavors alone is one of the plain resource too.
    let on_flavors =
        queue.owed.iter().filter(|(it, _)| it.flavor().is_some() && counts(it.plain()));
    let (mut owed, mut covered) = (Amount::ZERO, Amount::ZERO);
    for (resource, &amount) in on_flavors {
        (owed, covered) = (owed + amount, covered + amount.min(queue.allocated.get(resource)));
    }
    json!({
        "guarantee": number(guarantee.unwrap_or(owed)),
        "limit": stated(&queue.spec.limit).map(number),
        "used": number(used),
        "borrowed": number(used.saturating_sub(covered.max(guarantee.unwrap_or_default()))),
        "backlog": number(sum(&queue.requested).saturating_sub(used)),
        "fairShare": number(sum(&queue.fair_share)),
    })
}

impl Scheduler {
    pub(super) fn queues(&self) -> Value {
        let (statuses, capacity) = (self.engine.queue_statuses(), self.engine.capacity());
        let mut children = statuses.iter().rev().into_group_map_by(|it| it.parent.as_ref());
        let roots = children.remove(&None).unwrap_or_default();
        let used = roots.iter().fold(Amount::ZERO, |sum, it| sum + it.allocated.gpus());
        let (mut open, mut queues) =
            (roots.into_iter().map(|it| (it, 0)).collect_vec(), Vec::new());
        while let Some((queue, depth)) = open.pop() {
            let below = children.remove(&Some(&queue.name)).unwrap_or_default();
            let mut row = self.queue_row(queue, &capacity);
            (row["depth"], row["isLeaf"]) = (depth.into(), below.is_empty().into());
            queues.push(row);
            open.extend(below.into_iter().map(|it| (it, depth + 1)));
        }
        json!({"gpus": {"capacity": number(capacity.gpus()), "used": number(used)}, "queues": queues})
    }

    fn queue_row(&self, queue: &QueueStatus, capacity: &Resources) -> Value {
        // A pod can ask for a resource of any name, so only those that nodes have or the spec names are shown.
        let used =
            queue.requested.iter().map(|(it, _)| it).filter(|it| !capacity.get(it).is_zero());
        let named = queue.owed.keys().chain(queue.spec.limit.keys()).cloned();
        let mut by_flavor: BTreeMap<Option<Name>, Map<String, Value>> = BTreeMap::new();
        for resource in used.chain(named).chain([Resource::Gpu, Resource::Cpu, Resource::Memory]) {
            let figures = amounts(queue, |it| *it == resource);
            let on_flavor = by_flavor.entry(resource.flavor().cloned()).or_default();
            on_flavor.insert(resource_name(&resource).into(), figures);
        }
        let resources = by_flavor.remove(&None);
        let flavors = by_flavor.into_iter().filter_map(|(name, it)| Some((name?, it)));
        let problem =
            queue.problem.clone().map(|reason| self.reporter.word(&reason.into(), Sight::NONE));
        let conflict = queue.conflict.as_ref().map(|it| consistency(Some(it)).message);
        json!({
            "name": queue.name,
            "parent": queue.parent,
            "state": format!("{:?}", queue.spec.state),
            "weight": queue.spec.weight,
            "priority": queue.spec.priority,
            "problem": problem.map(|it| json!({"reason": it.reason, "message": it.message})),
            "conflict": conflict.map(|it| it.replace(WHEN_WRITTEN, " When asked: ")),
            "waitingPods": queue.waiting,
            "gpus": amounts(queue, Resource::is_gpu),
            "resources": resources,
            "flavors": flavors.filter(|(name, _)| *name != Flavor::REST).collect::<BTreeMap<_, _>>(),
        })
    }

    /// Its entry in the tree.
    pub(super) fn find_queue(&self, name: &Name) -> Result<Value, Refusal> {
        let Value::Array(queues) = self.queues()["queues"].take() else {
            unreachable!("it is a list")
        };
        let names =
            queues.iter().filter_map(|it| it["name"].as_str()).map(Name::from).collect_vec();
        queues.into_iter().find(|it| it["name"] == name.as_str()).ok_or_else(|| {
            let near = suggest(&closest(name, names.iter()));
            Refusal::not_found(format!("queue {} not found{near}", quoted(name)))
        })
    }

    /// With itself.
    pub(super) fn queues_under(&self, name: &Name) -> FxHashSet<Name> {
        let statuses = self.engine.queue_statuses();
        let children = statuses.iter().into_group_map_by(|it| it.parent.as_ref());
        let (mut open, mut found) = (vec![name], FxHashSet::default());
        while let Some(name) = open.pop() {
            open.extend(children.get(&Some(name)).into_iter().flatten().map(|it| &it.name));
            found.insert(name.clone());
        }
        found
    }
}
