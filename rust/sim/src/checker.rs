//! The judge. It reads only the cluster, counts with its own arithmetic, and panics at the first
//! broken promise.
//!
//! A scheduler cannot know what happened a moment ago. So where something outside it changed a node
//! or a queue within the longest lag of the network, a write is not held against it.

use std::collections::{BTreeMap, BTreeSet};

use muster_kube::Kind;

use crate::SECOND;
use crate::cluster::{Cluster, Phase, PodState};
use crate::objects::{GPU, Node, Pod, Share};

/// The scenarios keep the default.
const BROKEN_TIMEOUT: i64 = 60 * SECOND;

/// One card. Every thousandth is whole in these units, and so is every MiB of a card whose size
/// divides 2¹⁶·3·5, as 16, 24, 40 and 80 GiB do.
const CARD: u64 = (1 << 16) * 15 * 25;

#[derive(Default)]
pub struct Checker {
    lag: i64,
    nodes_changed: BTreeMap<String, i64>,
    queues_changed: i64,
    /// When each card last lost its holder to something other than the scheduler.
    cards_lost: BTreeMap<String, i64>,
    succeeded: BTreeMap<String, u64>,
    /// Since when each gang that runs below its minimum has done so.
    short_since: BTreeMap<String, i64>,
    /// When each gang had last been short for the whole timeout.
    overdue_at: BTreeMap<String, i64>,
    /// Gangs that were short at a crash, with no record of it yet. If no pod is left to show the loss,
    /// it cannot be told from a success that was cleaned up, and the gang is rightly left running.
    unrecorded: BTreeSet<String>,
}

fn part_of_card(share: Share, node: &Node) -> u64 {
    match share {
        Share::Thousandths(part) => part * CARD / 1000,
        Share::Mebibytes(size) => size * CARD / node.card_mebibytes,
    }
}

fn gpu_cost(pod: &Pod, node: &Node) -> u64 {
    pod.gpus * CARD + pod.share.map_or(0, |share| part_of_card(share, node) * pod.cards)
}

fn card_load(cluster: &Cluster, node: &Node, card: &str) -> u64 {
    let sharers = cluster.pods_on(&node.name).filter(|pod| pod.shared_cards().contains(&card));
    sharers.filter_map(|pod| pod.spec.share).map(|share| part_of_card(share, node)).sum()
}

/// What is left of GPUs, CPUs, memory and pod slots. It is negative where the node is overfilled.
fn free(cluster: &Cluster, node: &Node) -> [i64; 4] {
    let capacity = [node.gpus, node.cpus, node.gibibytes, node.pods].map(|amount| amount as i64);
    cluster
        .pods_on(&node.name)
        .fold(capacity, |free, pod| std::array::from_fn(|each| free[each] - needs(&pod.spec)[each]))
}

fn needs(pod: &Pod) -> [i64; 4] {
    [pod.gpus, pod.cpus, pod.gibibytes, 1].map(|amount| amount as i64)
}

fn suits(pod: &Pod, node: &Node) -> bool {
    !node.cordoned && pod.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
}

/// A pod's queue and those above it, as far as they exist and do not repeat.
fn lineage<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<&'a crate::Queue> {
    let first = cluster.queues.get(pod.queue.as_deref().unwrap_or("default"));
    let queues = std::iter::successors(first, |queue| cluster.queues.get(queue.parent.as_ref()?));
    queues.take(cluster.queues.len()).collect()
}

fn gpus_used(cluster: &Cluster, queue: &str, only_protected: bool) -> u64 {
    let counts = |pod: &&PodState| {
        pod.takes_room()
            && !pod.spec.foreign
            && (pod.spec.protected || !only_protected)
            && lineage(cluster, &pod.spec).iter().any(|each| each.name == queue)
    };
    let cost = |pod: &PodState| {
        cluster.nodes.get(pod.node.as_ref()?).map(|node| gpu_cost(&pod.spec, node))
    };
    cluster.pods.values().filter(counts).filter_map(cost).sum()
}

/// A queue whose limit, or guarantee for protected work, so much more would pass.
fn overrun<'a>(cluster: &'a Cluster, pod: &Pod, more: u64) -> Option<&'a str> {
    let passes = |queue: &crate::Queue, ceiling: Option<u64>, only_protected| {
        ceiling.is_some_and(|ceiling| {
            gpus_used(cluster, &queue.name, only_protected) + more > ceiling * CARD / 1000
        })
    };
    let mut queues =
        lineage(cluster, pod).into_iter().filter(|_| pod.gpus > 0 || pod.share.is_some());
    let passed = queues.find(|queue| {
        passes(queue, queue.limit, false) || (pod.protected && passes(queue, queue.guarantee, true))
    });
    passed.map(|queue| queue.name.as_str())
}

fn is_recorded(cluster: &Cluster, gang: &str) -> bool {
    cluster
        .object(Kind::GangRecord, gang)
        .is_some_and(|record| record["spec"].get("brokenSince").is_some())
}

impl Checker {
    pub fn allow_lag(&mut self, lag: i64) {
        self.lag = self.lag.max(lag);
    }

    pub fn note_change(&mut self, node: &str, now: i64) {
        self.nodes_changed.insert(node.to_owned(), now);
    }

    pub fn note_queue_change(&mut self, now: i64) {
        self.queues_changed = now;
    }

    /// For a pod that something other than the scheduler is about to end.
    pub fn note_loss(&mut self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        if let (true, Some(node)) = (pod.is_holder, &pod.node) {
            self.note_change(node, cluster.now);
            self.cards_lost.extend(pod.devices.iter().map(|card| (card.clone(), cluster.now)));
        }
    }

    pub fn note_crash(&mut self, cluster: &Cluster) {
        self.unrecorded.extend(
            self.short_gangs(cluster).into_iter().filter(|gang| !is_recorded(cluster, gang)),
        );
    }

    pub fn note_success(&mut self, pod: &PodState) {
        if let Some(gang) = pod.spec.gang.clone().filter(|_| pod.deleted_at.is_none()) {
            *self.succeeded.entry(gang).or_default() += 1;
        }
    }

    fn is_recent(&self, time: i64, now: i64) -> bool {
        now - time <= self.lag + 2
    }

    /// Judges a pod that the scheduler has just bound, or a holder that it has just made.
    pub fn judge_arrival(&self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        let node_name = pod.node.as_ref().expect("it is bound");
        if self.nodes_changed.get(node_name).is_some_and(|&time| self.is_recent(time, cluster.now))
        {
            return;
        }
        let node = &cluster.nodes[node_name];
        for (resource, (free, need)) in ["GPUs", "CPUs", "memory", "pods"]
            .iter()
            .zip(free(cluster, node).iter().zip(needs(&pod.spec)))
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
    }

    /// Judges a pod that the scheduler is about to delete.
    pub fn judge_eviction(&self, cluster: &Cluster, name: &str) {
        let pod = &cluster.pods[name];
        if pod.is_holder {
            let node = &cluster.nodes[pod.node.as_ref().expect("it is bound")];
            let in_use = |card: &&String| {
                card_load(cluster, node, card) > 0 && !self.cards_lost.contains_key(*card)
            };
            return assert_eq!(
                pod.reported.iter().find(in_use),
                None,
                "holder {name} is deleted under its sharers"
            );
        }
        assert!(!pod.spec.foreign, "{name} is another scheduler's");
        let in_its_life =
            |time: Option<&i64>| time.is_some_and(|&time| time >= pod.created - self.lag);
        let lost_card = match pod.node {
            Some(_) => {
                pod.shared_cards().iter().any(|&card| in_its_life(self.cards_lost.get(card)))
            }
            // Its bind was on its way when the card was lost.
            None => pod.spec.share.is_some() && in_its_life(self.cards_lost.values().max()),
        };
        let described = pod.spec.gang.is_some() && pod.spec.min_member.is_none();
        let overdue =
            pod.spec.gang.as_ref().is_some_and(|gang| in_its_life(self.overdue_at.get(gang)));
        assert!(lost_card || overdue || described, "{name} is evicted for nothing");
    }

    /// The gangs, of those given by labels, that run below their minimum.
    fn short_gangs(&self, cluster: &Cluster) -> Vec<String> {
        let mut gangs: BTreeMap<&String, (u64, u64)> = BTreeMap::new();
        let has_its_cards = |pod: &PodState| {
            pod.shared_cards().iter().all(|&card| {
                self.cards_lost.get(card).is_none_or(|&lost| Some(lost + self.lag) < pod.bound_at)
            })
        };
        for pod in cluster.pods.values().filter(|pod| pod.runs() && has_its_cards(pod)) {
            if let (Some(gang), Some(minimum)) = (&pod.spec.gang, pod.spec.min_member) {
                gangs.entry(gang).or_insert((0, minimum)).0 += 1;
            }
        }
        gangs.retain(|&gang, (running, minimum)| {
            *running + self.succeeded.get(gang).unwrap_or(&0) < *minimum
        });
        gangs.into_keys().cloned().collect()
    }

    /// Call before time passes.
    pub fn watch_gangs(&mut self, cluster: &Cluster) {
        let short = self.short_gangs(cluster);
        for (gang, &since) in &self.short_since {
            if cluster.now - since >= BROKEN_TIMEOUT - self.lag - 2 {
                self.overdue_at.insert(gang.clone(), cluster.now);
            }
        }
        // While the record stands, a new scheduler cannot know that the gang was whole in between.
        self.short_since.retain(|gang, _| short.contains(gang) || is_recorded(cluster, gang));
        short.into_iter().for_each(|gang| _ = self.short_since.entry(gang).or_insert(cluster.now));
    }

    /// Judges a cluster in which nothing more will happen.
    pub fn judge_rest(&self, cluster: &Cluster) {
        let mut partial = self.short_gangs(cluster);
        partial.retain(|gang| {
            !self.unrecorded.contains(gang)
                || cluster.pods.values().any(|pod| {
                    pod.spec.gang.as_ref() == Some(gang)
                        && !pod.runs()
                        && pod.phase != Phase::Succeeded
                })
        });
        assert_eq!(partial, [""; 0], "gangs are left partial");
        let held: BTreeSet<&str> =
            cluster.holders().map(|holder| holder.reported.as_deref().unwrap_or("none")).collect();
        let shared: BTreeSet<&str> = cluster
            .pods
            .values()
            .filter(|pod| pod.takes_room())
            .flat_map(PodState::shared_cards)
            .collect();
        assert_eq!(held, shared, "the cards that are held are not those that are shared");
        for ((_, name), record) in
            cluster.objects.iter().filter(|((kind, _), _)| *kind == Kind::GangRecord)
        {
            let is_needed = cluster.pods.values().any(|pod| {
                !pod.has_ended() && pod.spec.gang.as_deref() == record["spec"]["gang"].as_str()
            });
            assert!(
                is_needed && record["spec"].get("brokenSince").is_none(),
                "record {name} is left behind"
            );
        }

        // What a scenario adds as raw JSON is beyond the checker.
        let is_plain = |pod: &PodState| pod.is_holder || pod.spec.extra.is_null();
        let knows_all = cluster.pods.values().all(is_plain)
            && cluster.nodes.values().all(|node| node.extra.is_null())
            && cluster
                .objects
                .keys()
                .all(|(kind, _)| !matches!(kind, Kind::PodGroup | Kind::Namespace));
        for pod in cluster
            .pods
            .values()
            .filter(|pod| pod.waits() && pod.spec.extra["spec"].get("schedulingGates").is_none())
        {
            let (reason, message) =
                pod.why().unwrap_or_else(|| panic!("{} waits with no reason", pod.spec.name));
            if knows_all && pod.spec.gang.is_none() {
                judge_reason(cluster, &pod.spec, reason, message);
            }
        }
        for queue in cluster.queues.keys().filter(|_| knows_all) {
            let status = &cluster.object(Kind::Queue, queue).expect("it is there")["status"];
            if status["conditions"][0]["reason"] != "QueueInvalid" {
                let thousandths = (gpus_used(cluster, queue, false) * 1000).div_ceil(CARD);
                let text = if thousandths.is_multiple_of(1000) {
                    (thousandths / 1000).to_string()
                } else {
                    format!("{thousandths}m")
                };
                assert_eq!(status["allocated"][GPU], text, "the status of queue {queue} is wrong");
            }
        }
    }
}

/// A lone pod that waits for room or quota really has none, and is told which.
fn judge_reason(cluster: &Cluster, pod: &Pod, reason: &str, message: &str) {
    let has_room = |node: &&Node| {
        let free = free(cluster, node);
        let new_cards = pod.share.map_or(0, |share| {
            let held = cluster.pods_on(&node.name).filter_map(|pod| pod.reported.as_ref());
            let open = held
                .filter(|card| card_load(cluster, node, card) + part_of_card(share, node) <= CARD)
                .count();
            if part_of_card(share, node) > CARD {
                i64::from(u32::MAX)
            } else {
                pod.cards.saturating_sub(open as u64) as i64
            }
        });
        let mut needs = needs(pod);
        (needs[0], needs[3]) = (needs[0] + new_cards, needs[3] + new_cards);
        let gpus_are_sound = pod.share.is_none() || free[0] >= 0;
        suits(pod, node)
            && gpus_are_sound
            && needs.iter().zip(free).all(|(&need, free)| need == 0 || need <= free)
    };
    let has_quota = |node: &&Node| overrun(cluster, pod, gpu_cost(pod, node)).is_none();
    let plain_queues = cluster
        .queues
        .values()
        .all(|queue| queue.spec.get("limit").is_none() && queue.spec.get("guarantee").is_none());
    let is_true = match reason {
        "Unschedulable" => !cluster.nodes.values().any(|node| has_room(&node)),
        "OverLimit" if plain_queues => {
            !cluster.nodes.values().filter(has_room).any(|node| has_quota(&node))
                && !cluster.nodes.values().all(|node| has_quota(&node))
        }
        _ => true,
    };
    assert!(is_true, "{} waits with an untrue reason, {reason}: {message}", pod.name);
}
