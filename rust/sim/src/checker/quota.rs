//! The tree of queues, and the GPUs that each is owed and uses.

use super::room::{CARD, gpu_cost};
use crate::cluster::{Cluster, PodState};
use crate::objects::{Pod, Queue, items};

pub fn leaf(pod: &Pod) -> &str {
    pod.queue.as_deref().unwrap_or("default")
}

/// A pod's queue and those above it. One that was made on a node counts only where it is admitted.
pub fn lineage<'a>(cluster: &'a Cluster, pod: &Pod) -> impl Iterator<Item = &'a Queue> + use<'a> {
    let refuses = |queue: &Queue| {
        queue
            .spec
            .get("namespaces")
            .is_some_and(|only| items(only).all(|each| *each != pod.namespace))
    };
    let is_intruder = pod.node.is_some() && upward(cluster, leaf(pod)).any(refuses);
    upward(cluster, if is_intruder { "default" } else { leaf(pod) })
}

/// As far as they exist and do not repeat.
fn upward<'a>(cluster: &'a Cluster, leaf: &str) -> impl Iterator<Item = &'a Queue> + use<'a> {
    let first = cluster.queues.get(leaf);
    let queues = std::iter::successors(first, |queue| cluster.queues.get(queue.parent.as_ref()?));
    queues.take(cluster.queues.len())
}

pub fn is_under(cluster: &Cluster, pod: &Pod, queue: &str) -> bool {
    !pod.foreign && lineage(cluster, pod).any(|each| each.name == queue)
}

/// The queues that hold `pod` and not `other`.
pub fn side<'a>(cluster: &'a Cluster, pod: &Pod, other: &Pod) -> Vec<&'a Queue> {
    lineage(cluster, pod).filter(|queue| !is_under(cluster, other, &queue.name)).collect()
}

pub fn from_thousandths(thousandths: u64) -> u64 {
    thousandths * CARD / 1000
}

/// Its own guarantee, or else its children's. The queue must be in no cycle.
pub fn guarantee(cluster: &Cluster, queue: &Queue) -> u64 {
    queue.guarantee.map_or_else(|| promised(cluster, queue), from_thousandths)
}

/// The sum of its children's guarantees.
pub fn promised(cluster: &Cluster, queue: &Queue) -> u64 {
    let children = cluster.queues.values().filter(|each| each.parent.as_ref() == Some(&queue.name));
    children.map(|child| guarantee(cluster, child)).sum()
}

/// What a pod takes on its node, or while it has none, the most that it could take on any.
pub fn gpus_taken(cluster: &Cluster, pod: &PodState) -> u64 {
    let nodes =
        cluster.nodes.values().filter(|node| pod.node.as_ref().is_none_or(|own| *own == node.name));
    nodes.map(|node| gpu_cost(&pod.spec, node)).max().unwrap_or(0)
}

/// The GPUs of those of the pods that are in or below the queue.
pub fn gpus_of<'a>(
    cluster: &Cluster,
    queue: &str,
    pods: impl IntoIterator<Item = &'a PodState>,
) -> u64 {
    let within = pods.into_iter().filter(|pod| is_under(cluster, &pod.spec, queue));
    within.map(|pod| gpus_taken(cluster, pod)).sum()
}

pub fn gpus_used(cluster: &Cluster, queue: &str, only_protected: bool) -> u64 {
    let counts = |pod: &&PodState| pod.takes_room() && (pod.spec.protected || !only_protected);
    gpus_of(cluster, queue, cluster.pods.values().filter(counts))
}

/// A queue whose limit, or guarantee for protected work, so much more would pass.
pub fn overrun<'a>(cluster: &'a Cluster, pod: &Pod, more: u64) -> Option<&'a str> {
    let passes = |queue: &Queue, ceiling: Option<u64>, only_protected| {
        ceiling.is_some_and(|ceiling| {
            gpus_used(cluster, &queue.name, only_protected) + more > from_thousandths(ceiling)
        })
    };
    let mut queues = lineage(cluster, pod).filter(|_| pod.gpus > 0 || pod.share.is_some());
    let passed = queues.find(|queue| {
        passes(queue, queue.limit, false) || (pod.protected && passes(queue, queue.guarantee, true))
    });
    passed.map(|queue| queue.name.as_str())
}

/// What other queues keep free for themselves, and do not lend to this pod.
pub fn unlent(cluster: &Cluster, pod: &Pod) -> u64 {
    let kept = |queue: &Queue| {
        let lent = from_thousandths(queue.lending_limit?);
        guarantee(cluster, queue).checked_sub(
            lent + gpus_of(cluster, &queue.name, cluster.pods.values().filter(|pod| pod.runs())),
        )
    };
    let others = cluster.queues.values().filter(|queue| !is_under(cluster, pod, &queue.name));
    others.filter_map(kept).sum()
}

/// Whether every guarantee and limit is in the typed fields.
pub fn are_plain(cluster: &Cluster) -> bool {
    let is_plain = |queue: &Queue| {
        ["guarantee", "limit", "lendingLimit"].iter().all(|field| queue.spec.get(field).is_none())
    };
    cluster.queues.values().all(is_plain)
}
