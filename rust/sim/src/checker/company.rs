//! A bind, judged by the rules between pods.
//!
//! Pods count from when they are placed, and binds land in any order. So a pod that waits may already
//! be a partner, or fill an empty domain. On a sound network it must then be bound within a moment.

use super::Checker;
use super::neighbours::{Seat, is_counted, is_drawn};
use crate::SECOND;
use crate::cluster::{Cluster, PodState};

const MOMENT: i64 = SECOND;

/// A bind that is right only if pods that still wait have been placed.
pub struct Doubt {
    pod: PodState,
    /// The pods that were surely there when it was placed.
    elders: Vec<PodState>,
    /// It was placed on news no older than this.
    since: i64,
}

impl Doubt {
    fn is_cleared(&self, cluster: &Cluster, helpers: &[&PodState]) -> bool {
        let Some(seat) = Seat::of(cluster, &self.pod) else { return true };
        let present = cluster.pods_since(self.since).filter(|other| other.uid != self.pod.uid);
        let (present, elders) =
            (Seat::all(cluster, present), Seat::all(cluster, self.elders.iter()));
        let fillers = helpers.iter().filter(|other| is_counted(seat.pod, &other.spec)).count();
        let has_partner = helpers.iter().any(|other| is_drawn(seat.pod, &other.spec));
        (has_partner || seat.has_company(&present, &elders))
            && seat.unevenness(cluster, &elders, &present) <= fillers
    }

    /// The pods that may have been placed, and have not been bound.
    fn helpers<'a>(&self, cluster: &'a Cluster) -> Vec<&'a PodState> {
        let spec = &self.pod.spec;
        let matters =
            |other: &PodState| is_counted(spec, &other.spec) || is_drawn(spec, &other.spec);
        cluster
            .pods_since(self.since)
            .filter(|other| other.node.is_none() && matters(other))
            .collect()
    }

    #[track_caller]
    fn judge(&self, cluster: &Cluster, helpers: &[&PodState]) {
        let (spec, node) = (&self.pod.spec, &self.pod.node);
        assert!(
            self.is_cleared(cluster, helpers),
            "{} on {node:?} breaks its affinity {:?} or its spread {:?}",
            spec.name,
            spec.rules.near,
            spec.rules.spread
        );
    }
}

/// Whether the pod may wait for holders or volumes once it is placed.
fn is_slow(cluster: &Cluster, pod: &PodState) -> bool {
    let mut members = cluster.pods.values().filter(|other| other.workload() == pod.workload());
    members.any(|member| member.spec.share.is_some() || !member.spec.rules.claims.is_empty())
}

impl Checker {
    pub(super) fn judge_company(&mut self, cluster: &Cluster, pod: &PodState, seat: Seat) {
        let others = || {
            let others = cluster.pods.values().filter(|other| other.uid != pod.uid);
            others.filter(|other| other.takes_room() && self.is_known(cluster, other))
        };
        for other in Seat::all(cluster, others()) {
            assert!(
                !seat.clashes(other),
                "{} and {} repel each other",
                seat.pod.name,
                other.pod.name
            );
        }
        let rules = &pod.spec.rules;
        let since = match is_slow(cluster, pod) {
            true => pod.created - self.lag - 2,
            false => cluster.now - self.patience(),
        };
        if (rules.near.is_empty() && rules.spread.is_none()) || self.nodes_joined >= since {
            return;
        }
        // Of two pods with the same rules, the one that was placed later had to heed the other.
        let is_elder = |other: &&PodState| {
            let (theirs, selector) = (&other.spec.rules, &other.spec.selector);
            let is_alike = (&theirs.near, &theirs.spread, theirs.app, selector)
                == (&rules.near, &rules.spread, rules.app, &pod.spec.selector);
            other.runs()
                && (other.bound_at < Some(since) || (is_alike && other.spec.node.is_none()))
        };
        let elders = others().filter(is_elder).cloned().collect();
        let doubt = Doubt { pod: pod.clone(), elders, since };
        doubt.judge(cluster, &doubt.helpers(cluster));
        if !self.has_retries && !doubt.is_cleared(cluster, &[]) {
            self.doubts.push(doubt);
        }
    }

    /// Call before time passes on to `next`.
    pub fn judge_doubts(&mut self, cluster: &Cluster, next: i64) {
        let is_due = |doubt: &mut Doubt| doubt.pod.bound_at < Some(next - MOMENT);
        for doubt in self.doubts.extract_if(.., is_due).collect::<Vec<_>>() {
            let is_upset = self
                .nodes_changed
                .values()
                .chain([&self.upset_at, &self.queues_changed])
                .any(|&time| time >= doubt.since);
            let mut helpers = doubt.helpers(cluster);
            helpers.retain(|helper| {
                is_upset
                    || is_slow(cluster, helper)
                    || !cluster.pods.contains_key(&helper.spec.name)
            });
            doubt.judge(cluster, &helpers);
        }
    }
}
