//! What the kubelet does.

use std::collections::BTreeSet;

use rand::RngExt;

use crate::cluster::Phase;
use crate::sim::{Action, Sim};

/// How long a pod takes to start.
const START: i64 = 300;

impl Sim {
    /// Gives a pod that has come to a node its whole cards, the lowest that no pod has, or fails it.
    /// Like the real kubelet, this knows nothing of sharers.
    pub(crate) fn admit(&mut self, name: &str) {
        let pod = &self.cluster.pods[name];
        let (node, uid, wanted) =
            (pod.node.clone().expect("it is bound"), pod.uid.clone(), pod.spec.gpus as usize);
        let cards = (0..self.cluster.nodes.get(&node).map_or(0, |node| node.gpus))
            .map(|index| format!("GPU-{node}-{index}"));
        let others = self.cluster.pods_on(&node).take_while(|_| wanted > 0);
        let taken: BTreeSet<&String> = others.flat_map(|pod| &pod.devices).collect();
        let devices: Vec<String> =
            cards.filter(|card| !taken.contains(card)).take(wanted).collect();
        let is_admitted = devices.len() == wanted;
        let success = pod.spec.duration.map(|duration| (START + duration, Phase::Succeeded));
        let failure = pod.spec.deadline.map(|deadline| (deadline, Phase::Failed));
        if let Some((delay, phase)) = success.into_iter().chain(failure).min_by_key(|end| end.0) {
            self.after(delay, Action::End { name: name.to_owned(), uid: uid.clone(), phase });
        }
        self.cluster.pods.get_mut(name).expect("it is there").devices = devices;
        let name = name.to_owned();
        if is_admitted && self.cluster.has_zones(&node) {
            // So pods that come at once are admitted in any order.
            let delay = self.random.random_range(1..START);
            self.after(delay, Action::Align { name: name.clone(), uid: uid.clone() });
        }
        self.after(
            START,
            if is_admitted { Action::Start { name, uid } } else { Action::Reject { name, uid } },
        );
    }

    pub(crate) fn start(&mut self, name: &str) {
        let pod = &self.cluster.pods[name];
        let stalls =
            |node: &String| self.cluster.nodes.get(node).is_none_or(|node| node.stalls_holders);
        if pod.runs() && !(pod.is_holder && pod.node.as_ref().is_some_and(stalls)) {
            self.cluster.change_pod(name, |pod| {
                pod.phase = Phase::Running;
                pod.reported = pod.devices.first().cloned().filter(|_| pod.is_holder);
            });
        }
    }

    /// Ends a pod. Its object stays.
    pub fn finish(&mut self, name: &str, phase: Phase) {
        let now = self.cluster.now;
        if self.cluster.pods[name].has_ended() {
            return;
        }
        self.checker.note_loss(&self.cluster, name);
        self.cluster.change_pod(name, |pod| (pod.phase, pod.ended_at) = (phase, Some(now)));
        let pod = self.cluster.pods[name].clone();
        if phase == Phase::Succeeded {
            self.checker.note_success(&pod);
        } else if pod.deleted_at.is_none() {
            self.replace(pod);
        }
    }

    /// Deletes a pod as a user would, with its grace period.
    pub fn delete(&mut self, name: &str) {
        self.checker.note_loss(&self.cluster, name);
        self.start_deletion(name);
    }

    pub(crate) fn start_deletion(&mut self, name: &str) {
        let (pod, now) = (self.cluster.pods[name].clone(), self.cluster.now);
        if pod.deleted_at.is_some() {
            return;
        }
        if pod.takes_room() {
            self.cluster.change_pod(name, |pod| pod.deleted_at = Some(now));
            if let Some(exit_time) = pod.spec.exit_time {
                self.after(exit_time, Action::Exit { name: name.to_owned(), uid: pod.uid.clone() });
            }
        } else {
            self.cluster.remove_pod(name);
        }
        if !pod.has_ended() {
            self.replace(pod);
        }
    }
}
