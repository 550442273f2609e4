//! Whether the reason that a pod waits with is true.

use muster_kube::Kind;

use super::claims::{expiry, gpus_held, is_about, others_holds, unheld};
use super::neighbours::{Seat, is_drawn};
use super::quota::{are_plain, leaf, overrun, unlent};
use super::room::gpu_cost;
use super::startable::{allows, can_start};
use super::storage::{contends, has_its_volumes};
use crate::cluster::{Cluster, PodState};
use crate::objects::Node;

/// Quota is judged for lone pods only, and room also for small gangs.
pub fn judge_reason(cluster: &Cluster, pod: &PodState, reason: &str, message: &str) {
    let (spec, holds) = (&pod.spec, others_holds(cluster, pod));
    let seats = Seat::all(cluster, cluster.pods.values().filter(|pod| pod.takes_room()));
    let members = || cluster.pods.values().filter(|other| other.workload() == pod.workload());
    let waiting = || members().filter(|member| member.waits()).map(|member| &member.spec);
    // A hold does not say whom it repels, nor which volumes or zone it needs.
    let is_in_doubt = |node: &Node| {
        let is_ruled = spec.rules.app.is_some() || !spec.rules.claims.is_empty();
        !holds.is_empty() && (is_ruled || node.numa.is_some())
    };
    let has_room = |node: &&Node| {
        unheld(cluster, node, &holds, |_| false).fits(spec)
            && !is_in_doubt(node)
            && allows(cluster, Seat { pod: spec, node }, &seats)
    };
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
        "WaitingForPods" if message.contains("same node") => {
            spec.gang.is_some()
                || (!spec.rules.near.is_empty()
                    && !cluster.nodes.values().any(|node| has_room(&node)))
        }
        "WaitingForPods" => waiting().any(|member| {
            !member.rules.near.is_empty() && !seats.iter().any(|seat| is_drawn(member, seat.pod))
        }),
        "WaitingForVolume" => waiting().any(|member| {
            let mut others = cluster.pods.values().filter(|other| other.spec.name != member.name);
            !has_its_volumes(cluster, member)
                || others.any(|other| !other.has_ended() && contends(cluster, member, &other.spec))
        }),
        "Unschedulable" if spec.gang.is_some() => {
            let is_simple = |member: &PodState| {
                let rules = &member.spec.rules;
                member.waits() && member.spec.share.is_none() && rules.segments.is_none()
            };
            let is_judged = holds.is_empty()
                && members().count() <= 4
                && members().all(is_simple)
                && cluster.nodes.values().all(|node| node.numa.is_none());
            !(is_judged && can_start(cluster, pod.workload()))
        }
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
