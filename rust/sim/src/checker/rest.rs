//! A cluster in which nothing more will happen.

use std::collections::BTreeSet;

use muster_kube::Kind;

use super::claims::is_about;
use super::owed::judge_wait;
use super::quota::gpus_used;
use super::reasons::judge_reason;
use super::room::CARD;
use super::{Checker, knows_all};
use crate::cluster::{Cluster, PodState};
use crate::objects::{GPU, Pod, items, text};

impl Checker {
    pub fn judge_rest(&self, cluster: &Cluster) {
        self.judge_gangs_at_rest(cluster);
        judge_holders(cluster);
        judge_records(cluster);
        let (knows_all, mut judged) = (knows_all(cluster), BTreeSet::new());
        let is_gated = |pod: &PodState| pod.spec.extra["spec"].get("schedulingGates").is_some();
        for pod in cluster.pods.values().filter(|pod| pod.waits() && !is_gated(pod)) {
            let name = &pod.spec.name;
            let (reason, message) =
                pod.why().unwrap_or_else(|| panic!("{name} waits with no reason"));
            assert_ne!(reason, "WaitingForRoom", "{name} waits for room that never comes");
            assert_eq!(pod.nominated, None, "{name} keeps a nomination");
            if knows_all && judged.insert(likeness(cluster, pod)) {
                judge_reason(cluster, pod, reason, message);
                if reason == "Unschedulable" {
                    judge_wait(cluster, pod);
                }
            }
        }
        if knows_all {
            self.judge_clocks(cluster);
            judge_statuses(cluster);
        }
    }
}

/// Lone pods that differ only in their names, with no owner or record, are judged as one.
fn likeness(cluster: &Cluster, pod: &PodState) -> String {
    let is_plain = pod.spec.gang.is_none()
        && pod.owner.is_none()
        && cluster.all(Kind::GangRecord).all(|record| !is_about(record, pod));
    let name = if is_plain { String::new() } else { pod.spec.name.clone() };
    format!("{:?} {:?}", Pod { name, ..pod.spec.clone() }, pod.why())
}

fn judge_holders(cluster: &Cluster) {
    let held: BTreeSet<&str> =
        cluster.holders().map(|holder| holder.reported.as_deref().unwrap_or("none")).collect();
    let sharers = cluster.pods.values().filter(|pod| pod.takes_room());
    let shared: BTreeSet<&str> = sharers.flat_map(PodState::shared_cards).collect();
    assert_eq!(held, shared, "the cards that are held are not those that are shared");
}

/// What may stay is an expiry, a memory of successes, and the hold of work that still waits.
fn judge_records(cluster: &Cluster) {
    for record in cluster.all(Kind::GangRecord) {
        let spec = &record["spec"];
        let mut pods = cluster.pods.values().filter(|pod| is_about(record, pod));
        let is_needed = match spec.get("claim") {
            Some(claim) => claim["kind"] == "Gathering" && pods.any(PodState::waits),
            None => {
                spec.get("expired").is_some()
                    || (spec.get("succeeded").is_some() && pods.any(|pod| !pod.has_ended()))
            }
        };
        let is_unfinished =
            spec.get("brokenSince").is_some() || items(&spec["moves"]).next().is_some();
        assert!(
            is_needed && !is_unfinished,
            "record {} is left behind: {spec}",
            text(&record["metadata"]["name"])
        );
    }
}

fn judge_statuses(cluster: &Cluster) {
    for queue in cluster.queues.keys() {
        let status = &cluster.object(Kind::Queue, queue).expect("it is there")["status"];
        if status["conditions"][0]["reason"] != "QueueInvalid" {
            let thousandths = (gpus_used(cluster, queue, false) * 1000).div_ceil(CARD);
            let text = if thousandths.is_multiple_of(1000) {
                (thousandths / 1000).to_string()
            } else {
                format!("{thousandths}m")
            };
            assert_eq!(status["allocated"][GPU], text, "the status of queue {queue} is wrong");
        }
    }
}
