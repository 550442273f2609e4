//! Whether the reason that a pod waits with is true.

use muster_kube::Kind;

use super::claims::{expiry, gpus_held, is_about, others_holds, unheld};
use super::quota::{are_plain, leaf, overrun, unlent};
use super::room::gpu_cost;
use crate::cluster::{Cluster, PodState};
use crate::objects::Node;

/// Room and quota are judged for lone pods only.
pub fn judge_reason(cluster: &Cluster, pod: &PodState, reason: &str, message: &str) {
    let (spec, holds) = (&pod.spec, others_holds(cluster, pod));
    let has_room = |node: &&Node| unheld(cluster, node, &holds, |_| false).fits(spec);
    let has_quota = |node: &Node| {
        overrun(cluster, spec, gpu_cost(spec, node) + gpus_held(cluster, &holds)).is_none()
    };
    let is_true = match reason {
        "TimeLimitExceeded" => expiry(cluster, pod).is_some(),
        "WaitingInLine" => cluster.pods.values().any(|other| {
            other.waits()
                && leaf(&other.spec) == leaf(spec)
                && other.why().is_some_and(|why| why.0 != reason)
        }),
        "OverLimit" if !are_plain(cluster) => true,
        "OverLimit" if message.contains("does not lend") => unlent(cluster, spec) > 0,
        _ if spec.gang.is_some() => true,
        "Unschedulable" => !cluster.nodes.values().any(|node| has_room(&node)),
        "OverLimit" => {
            !cluster.nodes.values().filter(has_room).any(has_quota)
                && !cluster.nodes.values().all(has_quota)
        }
        _ => true,
    };
    let has_hold = || {
        cluster
            .all(Kind::GangRecord)
            .any(|record| is_about(record, pod) && record["spec"].get("claim").is_some())
    };
    assert!(
        is_true && (!message.contains("Room is held for it") || has_hold()),
        "{} waits with an untrue reason, {reason}: {message}",
        spec.name
    );
}
