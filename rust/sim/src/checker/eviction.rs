//! An eviction: its grounds, and the papers that must come before it.

use serde_json::Value;

use super::claims::expiry;
use super::quota::lineage;
use super::room::card_load;
use super::runtime::{min_runtime, time_limit};
use super::{Checker, Departure, knows_all};
use crate::MINUTE;
use crate::cluster::{Cluster, PodState};
use crate::objects::{items, text};

/// The scenarios keep the default.
const MAX_GRACE: i64 = 60 * MINUTE;

/// What the scheduler has written, or tried to write, about one victim.
#[derive(Default)]
pub struct Papers {
    /// Each cause that it gave, and when it first did.
    causes: Vec<(String, i64)>,
    is_recorded: bool,
    is_record_refused: bool,
    is_mark_refused: bool,
    pub is_deletion_refused: bool,
}

fn uids(spec: &Value) -> impl Iterator<Item = &str> {
    items(&spec["pods"]).map(|pod| text(&pod["uid"]))
}

fn is_displacement(cause: &str) -> bool {
    matches!(cause, "Guarantee" | "FairShare" | "Turn" | "Priority" | "Moved")
}

impl Checker {
    pub fn note_refusal(&mut self, now: i64, purpose: &str, body: &Value) {
        self.allow_retries();
        match purpose {
            "record" => self.record_refused = Some(now),
            "mark-disrupted" => {
                self.papers_of(text(&body["metadata"]["uid"])).is_mark_refused = true
            }
            "evict" => {
                self.papers_of(text(&body["preconditions"]["uid"])).is_deletion_refused = true
            }
            "eviction-record" => {
                uids(&body["spec"]).for_each(|uid| self.papers_of(uid).is_record_refused = true)
            }
            _ => {}
        }
    }

    /// For an EvictionRecord that is being stored.
    pub fn note_stored(&mut self, cluster: &Cluster, record: &Value) {
        let spec = &record["spec"];
        assert!(uids(spec).count() <= 500, "an EvictionRecord is too long");
        for listed in items(&spec["pods"]) {
            if let Some(pod) = cluster.pods.get(text(&listed["name"])) {
                assert_eq!(
                    record["metadata"]["namespace"], pod.spec.namespace,
                    "{listed} is recorded in another namespace"
                );
            }
            self.papers_of(text(&listed["uid"])).is_recorded = true;
        }
    }

    /// Judges the grounds that an EvictionRecord gives, whether or not it is then stored.
    pub fn judge_record(&mut self, cluster: &Cluster, spec: &Value) {
        let cause = text(&spec["cause"]);
        assert_eq!(
            spec.get("claimant").is_some(),
            is_displacement(cause),
            "the claimant is wrong in {spec}"
        );
        if is_displacement(cause) {
            self.judge_plan(cluster, spec);
        }
        for uid in uids(spec) {
            let causes = &mut self.papers_of(uid).causes;
            if causes.iter().all(|(given, _)| given != cause) {
                causes.push((cause.to_owned(), cluster.now));
                if let Some(pod) = cluster.pods.values().find(|pod| pod.uid == uid && pod.runs()) {
                    self.judge_grounds(cluster, pod, cause);
                }
            }
        }
    }

    fn judge_grounds(&self, cluster: &Cluster, pod: &PodState, cause: &str) {
        let name = &pod.spec.name;
        let knows_queue = knows_all(cluster) && self.queues_changed < cluster.now - self.patience();
        match cause {
            "TimeLimit" => {
                let is_up = time_limit(cluster, pod)
                    .is_some_and(|limit| limit <= self.longest_run(cluster, pod));
                assert!(is_up || !knows_queue, "{name} is stopped before its time");
            }
            "Drain" if knows_queue => {
                assert!(
                    lineage(cluster, &pod.spec).any(|queue| queue.drains),
                    "{name} is drained from an open queue"
                );
                assert!(
                    self.longest_run(cluster, pod) >= min_runtime(cluster, pod),
                    "{name} is drained within minRuntime"
                );
            }
            _ => {}
        }
    }

    /// Judges a pod that the scheduler is about to delete.
    pub fn judge_eviction(&mut self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        if pod.is_holder {
            return self.judge_holder_deletion(cluster, pod);
        }
        assert!(!pod.spec.foreign, "{name} is another scheduler's");
        let papers =
            self.papers.get(&pod.uid).unwrap_or_else(|| panic!("{name} is evicted with no papers"));
        assert!(papers.is_recorded || papers.is_record_refused, "{name} is evicted with no record");
        let mark = pod.conditions.get("DisruptionTarget").filter(|mark| mark["status"] == "True");
        assert!(mark.is_some() || papers.is_mark_refused, "{name} is evicted with no mark");

        let (cause, recorded_at) = papers.causes.last().expect("a record gives a cause").clone();
        let is_budgeted = is_displacement(&cause) || cause == "Drain";
        match cause.as_str() {
            "GangBroken" | "CardLost" => {
                assert!(self.is_unsound(pod), "{name} is evicted for nothing")
            }
            "TimeLimit" => assert!(
                pod.owner.is_none()
                    || expiry(cluster, pod).is_some()
                    || self.record_refused.is_some(),
                "{name} is stopped before its owner's expiry is stored"
            ),
            "Drain" => self.judge_budget(cluster, pod, recorded_at),
            _ => {
                assert!(is_displacement(&cause), "{name} is evicted for the unknown cause {cause}");
                let stored_at = self.judge_displacement(cluster, pod);
                self.judge_budget(cluster, pod, stored_at);
            }
        }
        assert!(!(is_budgeted && pod.spec.protected), "{name} is not preemptible");
        if pod.runs() {
            self.departures.push(Departure { at: cluster.now, pod: pod.clone(), is_budgeted });
        }
    }

    /// Judges a grace period that a deletion sets in place of the pod's own.
    pub fn judge_grace(&self, pod: &PodState, grace: i64) {
        assert_eq!(
            grace,
            pod.spec.grace.min(MAX_GRACE),
            "{} gets the wrong grace period",
            pod.spec.name
        );
    }

    fn judge_holder_deletion(&self, cluster: &Cluster, holder: &PodState) {
        let node = &cluster.nodes[holder.node.as_ref().expect("it is bound")];
        let in_use = |card: &&String| {
            card_load(cluster, node, card) > 0 && !self.cards_lost.contains_key(*card)
        };
        assert_eq!(
            holder.reported.iter().find(in_use),
            None,
            "holder {} is deleted under its sharers",
            holder.spec.name
        );
    }

    /// Whether the pod has lost a card, or its gang has been short for too long. A gang with parts
    /// is not followed.
    fn is_unsound(&self, pod: &PodState) -> bool {
        let in_its_life =
            |time: Option<&i64>| time.is_some_and(|&time| time >= pod.created - self.lag);
        let lost_card = match pod.node {
            Some(_) => {
                pod.shared_cards().iter().any(|&card| in_its_life(self.cards_lost.get(card)))
            }
            // Its bind was on its way when the card was lost.
            None => pod.spec.share.is_some() && in_its_life(self.cards_lost.values().max()),
        };
        let described = pod.spec.rules.segments.is_some()
            || (pod.spec.gang.is_some() && pod.spec.min_member.is_none());
        let overdue =
            pod.spec.gang.as_ref().is_some_and(|gang| in_its_life(self.overdue_at.get(gang)));
        lost_card || overdue || described
    }

    /// Pods that the budget has lost in other ways since the decision are not held against it.
    fn judge_budget(&self, cluster: &Cluster, pod: &PodState, decided_at: i64) {
        let budget = pod.spec.budget.as_ref().and_then(|name| cluster.budgets.get(name));
        let Some(budget) = budget.filter(|_| pod.is_healthy()) else { return };
        let lost = self
            .departed_since(decided_at - self.patience())
            .filter(|departure| !departure.is_budgeted);
        let pods = cluster.pods.values().chain(lost.map(|departure| &departure.pod));
        let healthy =
            pods.filter(|other| other.is_healthy() && other.spec.budget == pod.spec.budget).count();
        assert!(
            healthy as u64 > budget.min_available,
            "{} is evicted past budget {}",
            pod.spec.name,
            budget.name
        );
    }

    fn papers_of(&mut self, uid: &str) -> &mut Papers {
        self.papers.entry(uid.to_owned()).or_default()
    }
}
