//! A plan to put one workload in the place of others: who may go for whom.

use serde_json::Value;

use super::claims::{held, is_about, items, text};
use super::quota::{are_plain, gpus_of, guarantee, leaf, side};
use super::runtime::min_runtime;
use super::spare::judge_need;
use super::{Checker, knows_all};
use crate::cluster::{Cluster, PodState};
use crate::objects::Pod;

/// A claim as it was stored, with the victims that were new in it.
pub struct Plan {
    record: String,
    stored_at: i64,
    /// One of the claimant's pods, unless all had gone.
    pub claimant: Option<PodState>,
    pub holds: Vec<Pod>,
    /// Each with its cause.
    pub victims: Vec<(PodState, String)>,
    has_begun: bool,
}

impl Plan {
    pub fn takes(&self, pod: &PodState) -> bool {
        self.victims.iter().any(|(victim, _)| victim.uid == pod.uid)
    }

    pub fn taken_from<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a PodState> {
        self.victims
            .iter()
            .map(|(victim, _)| victim)
            .filter(move |victim| victim.workload() == workload)
    }
}

impl Checker {
    /// Judges the plan in a GangRecord that is being stored, if it has a new one.
    pub fn judge_claim(&mut self, cluster: &Cluster, record: &Value) {
        let (name, claim) = (text(&record["metadata"]["name"]), &record["spec"]["claim"]);
        let mut victims = Vec::new();
        for stopping in items(&claim["stopping"]) {
            let is_named = |pod: &&PodState| items(&stopping["pods"]).any(|uid| *uid == pod.uid);
            let is_new = |pod: &&PodState| {
                !self.plans.iter().any(|plan| plan.record == name && plan.takes(pod))
            };
            let pods =
                cluster.pods.values().filter(|pod| pod.deleted_at.is_none() && !pod.has_ended());
            victims.extend(
                pods.filter(is_named)
                    .filter(is_new)
                    .map(|pod| (pod.clone(), text(&stopping["cause"]).to_owned())),
            );
        }
        if victims.is_empty() {
            return;
        }
        let plan = Plan {
            record: name.to_owned(),
            stored_at: cluster.now,
            claimant: cluster.pods.values().find(|pod| is_about(record, pod)).cloned(),
            holds: items(&claim["holds"]).map(held).collect(),
            victims,
            has_begun: false,
        };
        if let Some(claimant) = plan.claimant.as_ref().filter(|_| knows_all(cluster)) {
            assert!(claimant.spec.preempts, "{} may take no one's place", claimant.spec.name);
            for (victim, cause) in &plan.victims {
                judge_rank(&claimant.spec, &victim.spec, cause);
                self.judge_wholeness(cluster, &plan, victim);
                if self.queues_changed < cluster.now - self.patience() {
                    let name = &victim.spec.name;
                    assert!(
                        self.longest_run(cluster, victim) >= min_runtime(cluster, victim),
                        "{name} is within minRuntime"
                    );
                    self.judge_guarantees(cluster, &plan, victim, cause);
                }
            }
        }
        self.plans.push(plan);
    }

    /// Judges a victim that is about to be deleted, and tells when its plan was stored.
    pub(super) fn judge_displacement(&mut self, cluster: &Cluster, pod: &PodState) -> i64 {
        let name = &pod.spec.name;
        let index = self.plans.iter().rposition(|plan| plan.takes(pod) && !plan.holds.is_empty());
        let index = index.unwrap_or_else(|| panic!("{name} is evicted with no hold stored"));
        if let Some(mark) = pod.conditions.get("DisruptionTarget").filter(|_| !self.has_retries) {
            assert_eq!(mark["reason"], "PreemptionByScheduler", "{name} has the wrong mark");
        }
        let has_begun = std::mem::replace(&mut self.plans[index].has_begun, true);
        let plan = &self.plans[index];
        // By the first deletion, all else that was decided with the plan has landed too.
        let since = plan.stored_at - self.patience();
        let is_fresh = cluster.now - plan.stored_at <= self.patience()
            && self.departed_since(since).next().is_none()
            && self.nodes_changed.values().chain([&self.queues_changed]).all(|&time| time < since);
        if !has_begun && !self.has_retries && is_fresh && knows_all(cluster) {
            judge_need(cluster, plan);
        }
        plan.stored_at
    }

    /// A gang keeps its minimum, or goes whole.
    fn judge_wholeness(&self, cluster: &Cluster, plan: &Plan, victim: &PodState) {
        let (gang, Some(minimum)) = (victim.workload(), victim.spec.min_member) else { return };
        let is_left = |pod: &&PodState| {
            pod.workload() == gang
                && pod.runs()
                && !self.plans.iter().chain([plan]).any(|plan| plan.takes(pod))
        };
        let left = cluster.pods.values().filter(is_left).count() as u64;
        let is_unsettled = self
            .departed_since(cluster.now - self.patience())
            .any(|departure| departure.pod.workload() == gang)
            || (self.has_retries
                && cluster.pods.values().any(|pod| pod.workload() == gang && pod.waits()));
        assert!(
            left == 0 || left + self.succeeded.get(gang).unwrap_or(&0) >= minimum || is_unsettled,
            "a plan leaves gang {gang} partial"
        );
    }

    /// At no level of its side does a victim fit back into the guarantee. A moved pod is only beyond it.
    fn judge_guarantees(&self, cluster: &Cluster, plan: &Plan, victim: &PodState, cause: &str) {
        let Some(claimant) = plan.claimant.as_ref().filter(|_| are_plain(cluster)) else { return };
        let departed =
            self.departed_since(cluster.now - self.patience()).map(|departure| &departure.pod);
        let ran = cluster.pods.values().filter(|pod| pod.runs()).chain(departed);
        let counts = |pod: &&PodState| {
            cause == "Moved" || pod.workload() == victim.workload() || !plan.takes(pod)
        };
        let with_victim: Vec<&PodState> = ran.filter(counts).collect();
        for queue in side(cluster, &victim.spec, &claimant.spec) {
            assert!(
                gpus_of(cluster, &queue.name, [victim]) == 0
                    || gpus_of(cluster, &queue.name, with_victim.iter().copied())
                        > guarantee(cluster, queue),
                "{} is within the guarantee of queue {}, and goes for {}",
                victim.spec.name,
                queue.name,
                claimant.spec.name
            );
        }
    }
}

fn judge_rank(claimant: &Pod, victim: &Pod, cause: &str) {
    let is_own = leaf(claimant) == leaf(victim);
    let may_go = match cause {
        "Priority" => is_own && victim.priority < claimant.priority,
        "Guarantee" | "FairShare" => !is_own,
        "Turn" | "Moved" => !is_own || victim.priority <= claimant.priority,
        _ => false,
    };
    assert!(may_go, "{} may not go for {} with the cause {cause}", victim.name, claimant.name);
}
