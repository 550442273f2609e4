//! Gangs that run below their minimum.

use std::collections::BTreeMap;

use muster_kube::Kind;

use super::Checker;
use crate::SECOND;
use crate::cluster::{Cluster, Phase, PodState};

/// The scenarios keep the default.
const BROKEN_TIMEOUT: i64 = 60 * SECOND;

fn is_recorded(cluster: &Cluster, gang: &str) -> bool {
    cluster
        .object(Kind::GangRecord, gang)
        .is_some_and(|record| record["spec"].get("brokenSince").is_some())
}

impl Checker {
    pub fn note_crash(&mut self, cluster: &Cluster) {
        self.crashed_at = cluster.now;
        self.note_upset(cluster.now);
        self.note_absence(cluster);
    }

    /// No scheduler has been watching pods, so none could record a loss.
    pub fn note_absence(&mut self, cluster: &Cluster) {
        self.unrecorded.extend(
            self.short_gangs(cluster, false).into_iter().filter(|gang| !is_recorded(cluster, gang)),
        );
    }

    pub fn note_success(&mut self, pod: &PodState) {
        if let Some(gang) = pod.spec.gang.clone().filter(|_| pod.deleted_at.is_none()) {
            *self.succeeded.entry(gang.clone()).or_default() += 1;
            *self.succeeded_as_victims.entry(gang).or_default() +=
                u64::from(self.papers.contains_key(&pod.uid));
        }
    }

    /// The gangs, of those given by labels, that run below their minimum.
    /// With `is_wary`, victims count as missing: those whose deletion is refused, and those that succeed a moment
    /// before it, which the scheduler may never see.
    fn short_gangs(&self, cluster: &Cluster, is_wary: bool) -> Vec<String> {
        let mut gangs: BTreeMap<&String, (u64, u64)> = BTreeMap::new();
        let has_its_cards = |pod: &PodState| {
            pod.shared_cards().iter().all(|&card| {
                self.cards_lost.get(card).is_none_or(|&lost| Some(lost + self.lag) < pod.bound_at)
            })
        };
        let is_victim = |pod: &PodState| is_wary && self.papers.contains_key(&pod.uid);
        for pod in cluster.pods.values().filter(|pod| pod.runs() && (is_wary || has_its_cards(pod)))
        {
            if let (Some(gang), Some(minimum)) = (&pod.spec.gang, pod.spec.min_member) {
                gangs.entry(gang).or_insert((0, minimum)).0 +=
                    u64::from(has_its_cards(pod) && !is_victim(pod));
            }
        }
        gangs.retain(|&gang, (running, minimum)| {
            let unsure = self.succeeded_as_victims.get(gang).filter(|_| is_wary).unwrap_or(&0);
            *running + self.succeeded.get(gang).unwrap_or(&0) < *minimum + unsure
        });
        gangs.into_keys().cloned().collect()
    }

    /// Call before time passes.
    pub fn watch_gangs(&mut self, cluster: &Cluster) {
        let short = self.short_gangs(cluster, true);
        for (gang, &since) in &self.short_since {
            if cluster.now - since >= BROKEN_TIMEOUT - self.lag - 2 {
                self.overdue_at.insert(gang.clone(), cluster.now);
            }
        }
        // While the record stands, a new scheduler cannot know that the gang was whole in between.
        self.short_since.retain(|gang, _| short.contains(gang) || is_recorded(cluster, gang));
        short.into_iter().for_each(|gang| _ = self.short_since.entry(gang).or_insert(cluster.now));
    }

    pub(super) fn judge_gangs_at_rest(&self, cluster: &Cluster) {
        let mut partial = self.short_gangs(cluster, false);
        partial.retain(|gang| {
            !self.unrecorded.contains(gang)
                || cluster.pods.values().any(|pod| {
                    pod.spec.gang.as_ref() == Some(gang)
                        && !pod.runs()
                        && pod.phase != Phase::Succeeded
                })
        });
        assert_eq!(partial, [""; 0], "gangs are left partial");
    }
}
