//! A random history: a small crowded cluster, work coming and going, and every fault at once.

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::cluster::{Phase, PodState};
use crate::objects::{Node, Pod, Queue, node, pod, queue};
use crate::{Faults, SECOND, Sim};

const LEAVES: [&str; 4] = ["a", "b", "c", "default"];

/// Plays the history of a seed to its end. It panics if the checker finds a promise broken.
pub fn run_history(seed: u64) -> Sim {
    let mut sim = Sim::new(seed);
    let strategy = sim.one_of(&["pack", "spread"]);
    sim.configure(json!({"placement": {"strategy": strategy}, "holders": {"startTimeout": "20s"}}));
    sim.concurrency = sim.one_of(&[1, 3, 32]);
    let faults = Faults {
        loss: sim.one_of(&[0.0, 0.05, 0.3]),
        delay: sim.one_of(&[1, 50, 1500]),
        crash: sim.one_of(&[0.0, 0.01, 0.08]),
        expiry: sim.one_of(&[0.0, 0.03]),
    };
    sim.set_faults(faults);
    for index in 0..sim.one_of(&[1, 2, 3, 5]) {
        let node = sim.random_node(index);
        sim.add_node(node);
    }
    for name in ["top", "a", "b", "c"] {
        let queue = sim.random_queue(name);
        sim.add_queue(queue);
    }
    for turn in 0..40 {
        sim.take_turn(turn);
        let pause = sim.one_of(&[0, 0, 5, 400, 3 * SECOND, 10 * SECOND, 70 * SECOND]);
        sim.run_for(pause);
    }

    sim.refused.clear();
    for name in sim.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
        sim.change_node(&name, |node| node.stalls_holders = false);
    }
    sim.run_for(30 * SECOND);
    sim.set_faults(Faults::default());
    sim.settle_and_restart();
    sim
}

impl Sim {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there are choices")
    }

    fn some_pod(&mut self, filter: impl Fn(&PodState) -> bool) -> Option<String> {
        let names: Vec<_> = self
            .cluster
            .pods
            .values()
            .filter(|pod| filter(pod))
            .map(|pod| pod.spec.name.clone())
            .collect();
        names.choose(&mut self.random).cloned()
    }

    fn random_node(&mut self, index: usize) -> Node {
        let node = node(&format!("n{index}"), self.one_of(&[1, 2, 4, 4, 8]))
            .host(self.one_of(&[8, 32]), self.one_of(&[32, 128]))
            .card(self.one_of(&[16_384, 40_960]))
            .label("zone", self.one_of(&["east", "west"]));
        Node { pods: self.one_of(&[6, 110, 110]), ..node }
    }

    fn random_queue(&mut self, name: &str) -> Queue {
        let guarantee = self.one_of(&[None, Some(1500), Some(4000)]);
        let limit = self.one_of(&[None, None, Some(4500), Some(9000)]);
        let parent = matches!(name, "a" | "b").then(|| "top".to_owned());
        let spec =
            json!({"weight": self.one_of(&[0, 1, 1, 3]), "priority": self.one_of(&[0, 0, 1])});
        Queue { guarantee, limit, parent, ..queue(name).with(spec) }
    }

    fn random_pod(&mut self, name: &str) -> Pod {
        let pod = pod(name, 0).host(self.one_of(&[0, 1, 1, 4]), self.one_of(&[0, 2, 16]));
        let pod = match self.random.random_range(0..10) {
            0 => pod,
            1..=5 => Pod { gpus: self.one_of(&[1, 1, 2, 4]), ..pod },
            6..=7 => {
                pod.fraction(self.one_of(&[100, 300, 500, 700])).cards(self.one_of(&[1, 1, 1, 2]))
            }
            _ => pod.gpu_memory(self.one_of(&[1800, 8192, 20_480])),
        };
        let pod = if self.random.random_bool(0.15) { pod.select("zone", "east") } else { pod };
        pod.exits_in(self.one_of(&[10, 2 * SECOND, 30 * SECOND]))
    }

    fn random_workload(&mut self, name: &str) -> Vec<Pod> {
        let (size, is_uniform) = (self.one_of(&[1, 1, 1, 2, 3, 4]), self.random.random_bool(0.6));
        let minimum = self.one_of(&[size, size, size.max(2) - 1]);
        let (queue, priority) = (self.one_of(&LEAVES), self.one_of(&[0, 0, 10]));
        let (protected, recreated) = (self.random.random_bool(0.1), self.random.random_bool(0.6));
        let first = self.random_pod(name);
        let member = |index| {
            let shape = if is_uniform { first.clone() } else { self.random_pod(name) };
            let pod = Pod { name: format!("{name}-{index}"), protected, recreated, ..shape }
                .queue(queue)
                .priority(priority);
            if size > 1 { pod.gang(name, minimum) } else { pod }
        };
        (0..size).map(member).collect()
    }

    fn take_turn(&mut self, turn: usize) {
        let node = format!("n{}", self.random.random_range(0..self.cluster.nodes.len()));
        let is_work = |pod: &PodState| !pod.is_holder && pod.runs();
        match self.random.random_range(0..24) {
            0..=9 => {
                let pods = self.random_workload(&format!("w{turn}"));
                self.submit(pods);
            }
            10..=13 => self
                .some_pod(is_work)
                .into_iter()
                .for_each(|name| self.finish(&name, Phase::Succeeded)),
            14 => self
                .some_pod(PodState::runs)
                .into_iter()
                .for_each(|name| self.finish(&name, Phase::Failed)),
            // A bare member that is deleted while no scheduler watches cannot be told from one that
            // succeeded and was cleaned up, so its gang is rightly left as it is.
            15..=16 => {
                let name = self.some_pod(|pod| {
                    !pod.has_ended() && (pod.spec.recreated || pod.spec.gang.is_none())
                });
                name.into_iter().for_each(|name| self.delete(&name));
            }
            17 => {
                let name =
                    self.some_pod(|pod| pod.phase == Phase::Succeeded && pod.spec.gang.is_none());
                name.into_iter().for_each(|name| self.delete(&name));
            }
            18 => self.change_node(&node, |node| node.cordoned = !node.cordoned),
            19 => self.change_node(&node, |node| node.stalls_holders = !node.stalls_holders),
            20 => {
                let foreign =
                    pod(&format!("f{turn}"), self.one_of(&[0, 1])).host(2, 8).foreign_on(&node);
                self.submit([foreign]);
            }
            21 => {
                let name = self.one_of(&["top", "a", "b", "c"]);
                let queue = self.random_queue(name);
                self.add_queue(queue);
            }
            22 => {
                let (pod, other) =
                    (self.some_pod(PodState::waits), self.one_of(&["holders", &node]).to_owned());
                self.refused =
                    if self.refused.is_empty() { vec![pod.unwrap_or(other)] } else { Vec::new() };
            }
            _ => {
                let node = self.random_node(self.cluster.nodes.len());
                self.add_node(node);
            }
        }
    }
}
