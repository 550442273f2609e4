//! How a random run ends: the cluster comes to rest, and a new scheduler takes it over.

use muster_kube::Kind;
use serde_json::Value;

use crate::cluster::PodState;
use crate::objects::items;
use crate::{SECOND, Sim};

impl Sim {
    /// The new scheduler must keep every promise. If all that the old one knew is stored, it must also write nothing.
    pub(crate) fn end_with_restart(&mut self) {
        self.settle();
        if self.has_unstored_memories() {
            self.restart_after(SECOND);
            self.settle();
        } else {
            self.settle_and_restart();
        }
    }

    /// Each of these is a limit that the manual states.
    fn has_unstored_memories(&self) -> bool {
        let pods = || self.cluster.pods.values();
        let waiting = || pods().filter(|pod| pod.waits());
        let mut claims = self.cluster.all(Kind::GangRecord).map(|record| &record["spec"]["claim"]);
        // A gathered share's card.
        claims.any(|claim| items(&claim["holds"]).any(|hold| hold["gpuCount"].is_number()))
            || waiting().any(|pod| waiting().any(|other| may_overtake(pod, other)))
            || waiting().any(PodState::has_given_up_evicting)
            || (waiting().next().is_some() && pods().any(is_shielded))
            || pods().any(|pod| self.was_pardoned(pod))
            || waiting().any(|pod| self.has_made_a_false_start(pod))
    }

    /// Its gang stored a claim, and gave it up before any victim was evicted.
    fn has_made_a_false_start(&self, pod: &PodState) -> bool {
        let Some(gang) = &pod.spec.gang else { return false };
        let runs = |uid: &Value| self.cluster.pods.values().any(|it| it.runs() && *uid == it.uid);
        let writes = self.requests.iter().filter(|it| it.purpose == "record");
        let mut records = writes.filter_map(|it| serde_json::from_slice::<Value>(&it.body).ok());
        records.any(|record| {
            let stopping = items(&record["spec"]["claim"]["stopping"]);
            let mut victims = stopping.flat_map(|each| items(&each["pods"])).peekable();
            record["spec"]["gang"] == *gang && victims.peek().is_some() && victims.all(runs)
        })
    }

    /// Its deletion was refused until it was given up.
    fn was_pardoned(&self, pod: &PodState) -> bool {
        let end = format!("/{}", pod.spec.name);
        pod.runs()
            && self.requests.iter().any(|it| it.purpose == "evict" && it.path.ends_with(&end))
    }
}

/// It was evicted twice, and a plan started it again.
fn is_shielded(pod: &PodState) -> bool {
    pod.runs() && pod.nominated.is_some() && pod.spec.predecessors >= 2
}

/// Times are stored in whole seconds, and a gang is only as old as its oldest pod.
fn may_overtake(pod: &PodState, other: &PodState) -> bool {
    let looks_younger = other.spec.gang.is_some() && other.spec.predecessors > 0;
    pod.why().is_some_and(|why| why.0 == "WaitingInLine")
        && other.workload() != pod.workload()
        && (&other.spec.queue, other.spec.priority) == (&pod.spec.queue, pod.spec.priority)
        && (other.created / SECOND == pod.created / SECOND || looks_younger)
}
