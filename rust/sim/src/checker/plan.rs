//! A plan to put one workload in the place of others: who may go for whom.

use muster_kube::Kind;
use serde_json::Value;

use super::claims::{held, is_about};
use super::policy::judge_policy;
use super::quota::{are_plain, from_thousandths, gpus_of, leaf, side};
use super::runtime::min_runtime;
use super::spare::judge_need;
use super::{Checker, knows_all};
use crate::MINUTE;
use crate::cluster::{Cluster, PodState};
use crate::objects::{Pod, items, text};

/// The scenarios keep the default.
const EXIT_TIMEOUT: i64 = MINUTE;

/// A claim as it was stored, and the victims that EvictionRecords have named for it since.
#[derive(Clone)]
pub struct Plan {
    /// The claimant's namespace and name.
    made_for: (String, String),
    queue: String,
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
    /// For a GangRecord that is being stored.
    pub fn note_claim(&mut self, cluster: &Cluster, record: &Value) {
        let spec = &record["spec"];
        if spec["claim"]["kind"] == "Evicting" && items(&spec["claim"]["holds"]).next().is_some() {
            let name = spec.get("pod").unwrap_or(&spec["gang"]);
            self.plans.push(Plan {
                made_for: (
                    text(&record["metadata"]["namespace"]).to_owned(),
                    text(name).to_owned(),
                ),
                queue: text(&spec["claim"]["queue"]).to_owned(),
                stored_at: cluster.now,
                claimant: cluster.pods.values().find(|pod| is_about(record, pod)).cloned(),
                holds: items(&spec["claim"]["holds"]).map(held).collect(),
                victims: Vec::new(),
                has_begun: false,
            });
        }
    }

    /// Adds the victims of an EvictionRecord to their claimant's plan, and judges that.
    pub(super) fn judge_plan(&mut self, cluster: &Cluster, spec: &Value) {
        let claimant = &spec["claimant"];
        let is_listed = |pod: &&PodState| items(&spec["pods"]).any(|it| it["uid"] == pod.uid);
        let home = cluster.pods.values().find(is_listed).map(|pod| &pod.spec.namespace);
        let is_its = |plan: &Plan| match claimant["name"].as_str() {
            Some(name) => {
                claimant["namespace"] == plan.made_for.0
                    && name == plan.made_for.1
                    && home.is_none_or(|home| *home == plan.made_for.0)
            }
            // One of another namespace must not be named.
            None => claimant["queue"] == plan.queue && home != Some(&plan.made_for.0),
        };
        let index = self.plans.iter().rposition(is_its);
        let mut index = index.unwrap_or_else(|| panic!("no hold is stored for {claimant}"));
        let is_new = |pod: &&PodState| {
            is_listed(pod) && !self.plans.iter().any(|plan| is_its(plan) && plan.takes(pod))
        };
        let victims =
            cluster.pods.values().filter(|pod| pod.deleted_at.is_none() && !pod.has_ended());
        let victims: Vec<_> = victims
            .filter(is_new)
            .map(|pod| (pod.clone(), text(&spec["cause"]).to_owned()))
            .collect();
        if victims.is_empty() {
            return;
        }
        // A claimant whose victims cannot be deleted plans anew, and stores nothing if its holds are the same.
        let is_stuck = |(victim, _): &(PodState, String)| {
            self.papers.get(&victim.uid).is_some_and(|papers| papers.is_deletion_refused)
        };
        let plan = &self.plans[index];
        if cluster.now - plan.stored_at >= EXIT_TIMEOUT && plan.victims.iter().any(is_stuck) {
            self.plans.push(Plan { victims: Vec::new(), has_begun: false, ..plan.clone() });
            index = self.plans.len() - 1;
        }
        self.plans[index].victims.extend(victims);
        let plan = &self.plans[index];
        let Some(claimant) = plan.claimant.as_ref().filter(|_| knows_all(cluster)) else { return };
        let is_held = |record: &Value| {
            is_about(record, claimant) && record["spec"]["claim"]["kind"] == "Evicting"
        };
        assert!(
            self.has_retries || cluster.all(Kind::GangRecord).any(is_held),
            "the hold of {} is gone",
            claimant.spec.name
        );
        assert!(claimant.spec.preempts, "{} may take no one's place", claimant.spec.name);
        for (victim, cause) in &plan.victims {
            judge_rank(&claimant.spec, &victim.spec, cause);
            if self.queues_changed < plan.stored_at - self.patience() {
                let name = &victim.spec.name;
                assert!(
                    self.longest_run(cluster, victim) >= min_runtime(cluster, victim),
                    "{name} is within minRuntime"
                );
                judge_policy(cluster, &claimant.spec, &victim.spec, cause);
                self.judge_guarantees(cluster, plan, victim, cause);
            }
        }
    }

    /// Judges a victim that is about to be deleted, and tells when its plan was stored.
    pub(super) fn judge_displacement(&mut self, cluster: &Cluster, pod: &PodState) -> i64 {
        let name = &pod.spec.name;
        let index = self.plans.iter().rposition(|plan| plan.takes(pod));
        let index = index.unwrap_or_else(|| panic!("{name} is evicted with no hold stored"));
        if let Some(mark) = pod.conditions.get("DisruptionTarget").filter(|_| !self.has_retries) {
            assert_eq!(mark["reason"], "PreemptionByScheduler", "{name} has the wrong mark");
        }
        let has_begun = std::mem::replace(&mut self.plans[index].has_begun, true);
        let plan = &self.plans[index];
        // By the first deletion, all else that was decided with the plan has landed too.
        let since = plan.stored_at - self.patience();
        let is_fresh = cluster.now - plan.stored_at <= self.patience()
            && self.departed_since(since).all(|departure| departure.is_budgeted)
            && self.nodes_changed.values().chain([&self.queues_changed]).all(|&time| time < since);
        if !has_begun && !self.has_retries && is_fresh && knows_all(cluster) {
            plan.victims.iter().for_each(|(victim, _)| self.judge_wholeness(cluster, victim));
            judge_need(cluster, plan);
        }
        plan.stored_at
    }

    /// A gang keeps its minimum, or goes whole.
    fn judge_wholeness(&self, cluster: &Cluster, victim: &PodState) {
        let (gang, Some(minimum)) = (victim.workload(), victim.spec.min_member) else { return };
        let is_left = |pod: &&PodState| {
            pod.workload() == gang && pod.runs() && !self.papers.contains_key(&pod.uid)
        };
        let left = cluster.pods.values().filter(is_left).count() as u64;
        assert!(
            left == 0 || left + self.succeeded.get(gang).unwrap_or(&0) >= minimum,
            "a plan leaves gang {gang} partial"
        );
    }

    /// At no level of its side does a victim fit back into the guarantee. A moved pod is only beyond it.
    /// Pods that show no reason to wait may have been placed already, and so count as running. So
    /// do those whose bind was refused, since room may be held for them.
    fn judge_guarantees(&self, cluster: &Cluster, plan: &Plan, victim: &PodState, cause: &str) {
        let Some(claimant) = plan.claimant.as_ref().filter(|_| are_plain(cluster)) else { return };
        if side(cluster, &victim.spec, &claimant.spec).is_empty() {
            return;
        }
        let departed =
            self.departed_since(plan.stored_at - self.patience()).map(|departure| &departure.pod);
        let is_placed = |pod: &PodState| {
            pod.waits()
                && pod.why().is_none_or(|why| {
                    matches!(why.0, "WaitingForCard" | "WaitingForVolume" | "BindRefused")
                })
        };
        let ran = cluster.pods.values().filter(|pod| pod.runs() || is_placed(pod)).chain(departed);
        let counts = |pod: &&PodState| {
            cause == "Moved" || pod.workload() == victim.workload() || !plan.takes(pod)
        };
        let with_victim: Vec<&PodState> = ran.filter(counts).collect();
        for queue in side(cluster, &victim.spec, &claimant.spec) {
            assert!(
                gpus_of(cluster, &queue.name, [victim]) == 0
                    || gpus_of(cluster, &queue.name, with_victim.iter().copied())
                        > from_thousandths(queue.guarantee.unwrap_or(0)),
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
