//! A random history: a small crowded cluster, work coming and going, and every fault at once.

use rand::RngExt;
use serde_json::json;

use crate::cluster::{Phase, PodState};
use crate::dice::BUDGET;
use crate::objects::{Queue, budget, job, pod};
use crate::{Faults, MINUTE, Provisioner, SECOND, Sim};

const LEAVES: [&str; 4] = ["a", "b", "c", "default"];

/// Plays the history of a seed to its end. It panics if the checker finds a promise broken.
pub fn run_history(seed: u64) -> Sim {
    let mut sim = Sim::new(seed);
    let strategy = sim.one_of(&["pack", "spread"]);
    sim.configure(json!({"placement": {"strategy": strategy}, "holders": {"startTimeout": "20s"}}));
    let hold_after = sim.one_of(&["30s", "10m"]);
    sim.configure(json!({"gangs": {"holdAfter": hold_after}}));
    sim.add_budget(budget(BUDGET, 1));
    sim.concurrency = sim.one_of(&[1, 3, 32]);
    let faults = Faults {
        loss: sim.one_of(&[0.0, 0.05, 0.3]),
        delay: sim.one_of(&[1, 50, 1500]),
        crash: sim.one_of(&[0.0, 0.01, 0.08]),
        expiry: sim.one_of(&[0.0, 0.03]),
    };
    sim.set_faults(faults);
    for index in 0..sim.one_of(&[1, 2, 3, 5]) + sim.choose_themes(seed) {
        let node = sim.random_node(index);
        sim.add_node(node);
    }
    for name in ["top", "a", "b", "c"] {
        let queue = sim.queue_with_options(name);
        sim.add_queue(queue);
    }
    for turn in 0..40 {
        sim.take_turn(turn);
        let pause = sim.one_of(&[0, 0, 5, 400, 3 * SECOND, 10 * SECOND, 70 * SECOND]);
        sim.run_for(pause);
    }

    sim.refused.clear();
    sim.refused_writes.clear();
    sim.set_provisioner(Provisioner::default());
    for name in sim.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
        sim.change_node(&name, |node| node.stalls_holders = false);
    }
    sim.run_for(30 * SECOND);
    sim.set_faults(Faults::default());
    sim.end_with_restart();
    sim
}

impl Sim {
    /// `a` and `b` are under `top`.
    fn queue_with_options(&mut self, name: &str) -> Queue {
        let queue = self.random_queue(name, matches!(name, "a" | "b").then_some("top"));
        match self.random.random_range(0..16) {
            0 => queue.drain(),
            1 => queue.lends(0.5),
            2 => queue.default_runtime(4 * MINUTE),
            3 => queue.max_runtime(2 * MINUTE),
            4 => queue.with(json!({"order": "StrictFIFO"})),
            5 => queue.with(json!({"shareBetween": "Users"})),
            _ => queue,
        }
    }

    fn submit_workload(&mut self, name: &str) {
        let (queue, user) = (self.one_of(&LEAVES), self.one_of(&["ann", "bo"]));
        let pods = self.random_workload(name, queue);
        let (option, time) =
            (self.random.random_range(0..12), self.one_of(&[20 * SECOND, 3 * MINUTE]));
        let is_recreated = pods[0].recreated;
        if option == 0 && is_recreated {
            self.add_job(job(name).ignores_disruptions().backoff_limit(100).max_runtime(time));
        }
        self.submit(pods.into_iter().map(|pod| pod.user(user)).map(|pod| match option {
            0 if is_recreated => pod.owned_by("Job", name),
            1 => pod.max_runtime(time),
            2 => pod.lasts(time),
            // A pod that is made again after each deadline would never come to rest.
            3 if !is_recreated => pod.deadline(time),
            _ => pod,
        }));
    }

    fn take_turn(&mut self, turn: usize) {
        let node = format!("n{}", self.random.random_range(0..self.cluster.nodes.len()));
        self.upset_provisioner(&node);
        let is_work = |pod: &PodState| !pod.is_holder && pod.runs();
        match self.random.random_range(0..25) {
            0..=9 => self.submit_workload(&format!("w{turn}")),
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
                let queue = self.queue_with_options(name);
                self.add_queue(if turn.is_multiple_of(5) { queue.drain() } else { queue });
            }
            22 => {
                let (pod, other) =
                    (self.some_pod(PodState::waits), self.one_of(&["holders", &node]).to_owned());
                self.refused =
                    if self.refused.is_empty() { vec![pod.unwrap_or(other)] } else { Vec::new() };
            }
            23 => {
                let purpose = self.one_of(&["eviction-record", "mark-disrupted", "evict"]);
                self.refused_writes =
                    if self.refused_writes.is_empty() { vec![(purpose, "")] } else { Vec::new() };
            }
            _ => {
                let node = self.random_node(self.cluster.nodes.len());
                self.add_node(node);
            }
        }
    }
}
