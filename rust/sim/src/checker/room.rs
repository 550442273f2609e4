//! What is left of a node.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, PodState};
use crate::objects::{Node, Pod, Share};

/// One card. Every thousandth is whole in these units, and so is every MiB of a card whose size
/// divides 2¹⁶·3·5, as 16, 24, 40 and 80 GiB do.
pub const CARD: u64 = (1 << 16) * 15 * 25;

fn part_of_card(share: Share, node: &Node) -> u64 {
    match share {
        Share::Thousandths(part) => part * CARD / 1000,
        Share::Mebibytes(size) => size * CARD / node.card_mebibytes,
    }
}

pub fn gpu_cost(pod: &Pod, node: &Node) -> u64 {
    pod.gpus * CARD + pod.share.map_or(0, |share| part_of_card(share, node) * pod.cards)
}

pub fn card_load(cluster: &Cluster, node: &Node, card: &str) -> u64 {
    let sharers = cluster.pods_on(&node.name).filter(|pod| pod.shared_cards().contains(&card));
    sharers.filter_map(|pod| pod.spec.share).map(|share| part_of_card(share, node)).sum()
}

/// GPUs, CPUs, memory and pod slots.
pub fn needs(pod: &Pod) -> [i64; 4] {
    [pod.gpus, pod.cpus, pod.gibibytes, 1].map(|amount| amount as i64)
}

pub fn suits(pod: &Pod, node: &Node) -> bool {
    !node.cordoned && pod.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
}

#[derive(Clone)]
pub struct Room<'a> {
    pub node: &'a Node,
    /// As [`needs`] counts. It is negative where the node is overfilled.
    pub free: [i64; 4],
    /// The load of each shared card.
    cards: Vec<u64>,
}

impl<'a> Room<'a> {
    pub fn now(cluster: &Cluster, node: &'a Node) -> Self {
        Self::without(cluster, node, |_| false)
    }

    /// Once these pods have left, and the holders of the cards that only they share.
    pub fn without(cluster: &Cluster, node: &'a Node, leaves: impl Fn(&PodState) -> bool) -> Self {
        let mut loads: BTreeMap<&str, u64> = BTreeMap::new();
        for pod in cluster.pods_on(&node.name) {
            let share = pod.spec.share.filter(|_| !leaves(pod));
            for card in pod.shared_cards() {
                *loads.entry(card).or_default() +=
                    share.map_or(0, |share| part_of_card(share, node));
            }
        }
        let free = [node.gpus, node.cpus, node.gibibytes, node.pods].map(|amount| amount as i64);
        let mut room = Self { node, free, cards: Vec::new() };
        for pod in cluster.pods_on(&node.name).filter(|pod| !leaves(pod)) {
            let load = pod.reported.as_deref().map(|card| loads.get(card));
            if load != Some(Some(&0)) {
                room.charge(needs(&pod.spec));
                room.cards.extend(load.map(|load| load.copied().unwrap_or(0)));
            }
        }
        room
    }

    /// Takes the pod's room, on the fullest cards that will do, and tells whether it was there.
    pub fn take(&mut self, pod: &Pod) -> bool {
        let mut needs = needs(pod);
        let mut is_sound = true;
        if let Some(share) = pod.share {
            let part = part_of_card(share, self.node);
            self.cards.sort_unstable_by(|one, other| other.cmp(one));
            let open = self.cards.iter_mut().filter(|load| **load + part <= CARD);
            let mut missing = pod.cards as usize;
            for load in open.take(missing) {
                *load += part;
                missing -= 1;
            }
            self.cards.extend(std::iter::repeat_n(part, missing));
            (needs[0], needs[3]) = (needs[0] + missing as i64, needs[3] + missing as i64);
            is_sound = part <= CARD && self.free[0] >= 0;
        }
        self.charge(needs);
        is_sound && needs.iter().zip(self.free).all(|(&need, free)| need == 0 || free >= 0)
    }

    /// Takes room that is held. A share may be meant for any card, or for a new one.
    pub fn set_aside(&mut self, hold: &Pod) {
        self.charge(needs(hold));
        if hold.share.is_some() {
            self.cards.clear();
            self.charge([hold.cards as i64, 0, 0, hold.cards as i64]);
        }
    }

    pub fn fits(&self, pod: &Pod) -> bool {
        suits(pod, self.node) && self.clone().take(pod)
    }

    fn charge(&mut self, needs: [i64; 4]) {
        self.free = std::array::from_fn(|each| self.free[each] - needs[each]);
    }
}
