//! A pod that the scheduler has just bound, or a holder that it has just made.

use std::collections::BTreeSet;

use super::Checker;
use super::claims::expiry;
use super::neighbours::Seat;
use super::quota::overrun;
use super::room::{CARD, Room, card_load, needs, suits};
use crate::cluster::Cluster;
use crate::objects::text;

const LONGEST_REPORT_LAG: i64 = crate::MINUTE;

impl Checker {
    pub fn judge_arrival(&mut self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        let node_name = pod.node.as_ref().expect("it is bound");
        if self.nodes_changed.get(node_name).is_some_and(|&time| self.is_recent(time, cluster.now))
        {
            return;
        }
        let node = &cluster.nodes[node_name];
        for (resource, (free, need)) in ["GPUs", "CPUs", "memory", "pods"]
            .iter()
            .zip(Room::now(cluster, node).free.iter().zip(needs(&pod.spec)))
        {
            assert!(need == 0 || *free >= 0, "{name} overfills the {resource} of {node_name}");
        }
        for card in &pod.devices {
            assert_eq!(
                card_load(cluster, node, card),
                0,
                "{name} is given {card}, which is shared"
            );
        }
        if pod.is_holder {
            return;
        }
        assert!(suits(&pod.spec, node), "{name} may not run on {node_name}");
        let seat = Seat { pod: &pod.spec, node };
        self.judge_topology(cluster, pod, seat);
        self.judge_company(cluster, pod, seat);
        self.judge_volumes(cluster, pod, seat);

        let cards: BTreeSet<&str> = pod.shared_cards().into_iter().collect();
        assert_eq!(
            cards.len() as u64,
            pod.spec.share.map_or(0, |_| pod.spec.cards),
            "{name} has the wrong number of cards"
        );
        for card in cards {
            let is_held = cluster
                .pods_on(node_name)
                .any(|pod| pod.runs() && pod.reported.as_deref() == Some(card));
            assert!(is_held, "{name} shares {card}, which has no holder");
            assert!(card_load(cluster, node, card) <= CARD, "{name} overfills {card}");
        }
        if !self.is_recent(self.queues_changed, cluster.now) {
            assert_eq!(
                overrun(cluster, &pod.spec, 0),
                None,
                "{name} takes a queue past its ceiling"
            );
        }
        if let Some(expired) = expiry(cluster, pod) {
            let at: jiff::Timestamp = text(&expired["at"]).parse().expect("a time");
            assert!(
                cluster.now - at.as_millisecond() <= self.patience(),
                "{name} starts though its owner's time is up"
            );
        }
    }

    /// Judges a pod that the kubelet's topology manager rejects.
    pub fn judge_rejection(&self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        let node = pod.node.as_ref().expect("it is bound");
        let changed = self.nodes_changed.get(node).copied().unwrap_or(0);
        // A new scheduler cannot know that the node's report still counts a pod that has gone.
        let is_misled = self
            .departed_since(cluster.now - LONGEST_REPORT_LAG)
            .any(|it| it.pod.node.as_ref() == Some(node) && it.at <= self.crashed_at);
        assert!(
            is_misled
                || (pod.spec.node.is_some() && !pod.is_holder)
                || self.is_recent(changed, pod.bound_at.expect("it is bound")),
            "the topology manager of {node} rejects {name}"
        );
    }
}
