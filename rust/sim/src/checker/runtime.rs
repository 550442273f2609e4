//! How long work has run, and how long it may.

use super::Checker;
use super::quota::lineage;
use crate::SECOND;
use crate::cluster::{Cluster, PodState};

/// The limit at which the scheduler itself must stop the pod.
pub fn time_limit(cluster: &Cluster, pod: &PodState) -> Option<i64> {
    let job = pod.owner.as_ref().and_then(|owner| cluster.jobs.get(&owner.name));
    let members = || cluster.pods.values().filter(|other| other.workload() == pod.workload());
    let stated = members()
        .filter_map(|member| member.spec.max_runtime)
        .chain(job.and_then(|job| job.max_runtime))
        .min();
    let has_deadline = job.is_some_and(|job| job.deadline.is_some())
        || members().all(|member| member.spec.deadline.is_some());
    let default = lineage(cluster, &pod.spec)
        .find_map(|queue| queue.default_runtime)
        .filter(|_| !has_deadline);
    lineage(cluster, &pod.spec)
        .filter_map(|queue| queue.max_runtime)
        .chain(stated.or(default))
        .min()
}

pub fn min_runtime(cluster: &Cluster, pod: &PodState) -> i64 {
    lineage(cluster, &pod.spec).find_map(|queue| queue.min_runtime).unwrap_or(0)
}

impl Checker {
    /// The longest that the scheduler may believe the pod's gang to have run. Kubernetes gives it whole
    /// seconds, and a gang's run goes on for as long as its members overlap.
    pub(super) fn longest_run(&self, cluster: &Cluster, pod: &PodState) -> i64 {
        let is_member = |other: &PodState| other.workload() == pod.workload();
        let members = cluster.pods.values().filter(|other| is_member(other));
        let mut start = members.filter_map(|member| member.bound_at).min().unwrap_or(cluster.now);
        for departure in self.departures.iter().rev().filter(|departure| is_member(&departure.pod))
        {
            if departure.at + self.patience() >= start {
                start = start.min(departure.pod.bound_at.expect("it ran"));
            }
        }
        cluster.now - start + SECOND + self.patience()
    }

    /// At rest, nothing that has a time limit still runs.
    pub(super) fn judge_clocks(&self, cluster: &Cluster) {
        for pod in cluster.pods.values().filter(|pod| pod.runs() && !pod.spec.foreign) {
            assert_eq!(time_limit(cluster, pod), None, "{} outlives its time limit", pod.spec.name);
        }
    }
}
