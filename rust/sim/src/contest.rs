//! A random contest: a random tree of queues, and more work than there is room for, on a sound network.
//! Every victim is recreated, so a scheduler that can loop does.

use rand::RngExt;
use serde_json::{Value, json};

use crate::cluster::Phase;
use crate::dice::BUDGET;
use crate::objects::{Pod, Queue, budget};
use crate::{SECOND, Sim};

/// Plays the contest of a seed, and lets it come to rest after each wave of work. It panics if it
/// does not, or if the checker finds a promise broken.
pub fn run_contest(seed: u64) -> Sim {
    play(seed, false)
}

/// The same, among queues that narrow whom their work may evict.
pub fn run_contest_with_policies(seed: u64) -> Sim {
    play(seed, true)
}

fn play(seed: u64, has_policies: bool) -> Sim {
    let mut sim = Sim::new(seed);
    let strategy = sim.one_of(&["pack", "spread"]);
    sim.configure(json!({"placement": {"strategy": strategy}}));
    sim.add_budget(budget(BUDGET, 1));
    for index in 0..sim.one_of(&[1, 2, 3, 4]) + sim.choose_themes(seed) {
        let node = sim.random_node(index);
        sim.add_node(node);
    }
    let leaves = sim.grow_tree(has_policies);
    let leaves: Vec<&str> = leaves.iter().map(String::as_str).collect();
    for wave in 0..8 {
        let queue = sim.one_of(&leaves);
        for index in 0..sim.one_of(&[1, 1, 2, 4]) {
            let queue = if wave % 2 == 0 { queue } else { sim.one_of(&leaves) };
            let pods = sim.random_workload(&format!("w{wave}x{index}"), queue);
            sim.submit(pods.into_iter().map(Pod::recreated));
        }
        if sim.random.random_bool(0.2) {
            let name = sim.some_pod(|pod| pod.runs() && !pod.is_holder && pod.spec.gang.is_none());
            name.into_iter().for_each(|name| sim.finish(&name, Phase::Succeeded));
        }
        sim.settle();
        sim.run_for(SECOND);
    }
    sim.end_with_restart();
    sim
}

impl Sim {
    /// Each queue is at the top, or under an earlier one. Returns the leaves.
    fn grow_tree(&mut self, has_policies: bool) -> Vec<String> {
        let names: Vec<String> =
            (0..self.random.random_range(2..8)).map(|index| format!("q{index}")).collect();
        let mut leaves = names.clone();
        for (index, name) in names.iter().enumerate() {
            let parent = names[..index].get(self.random.random_range(0..=2 * index));
            leaves.retain(|leaf| Some(leaf) != parent);
            let queue = self.random_queue(name, parent.map(String::as_str));
            let preemption = has_policies.then(|| self.random_policy());
            self.add_queue(Queue { preemption, ..queue });
        }
        leaves
    }

    fn random_policy(&mut self) -> Value {
        let mut policy = json!({});
        for field in ["withinQueue", "reclaim", "whileBorrowing"] {
            if self.random.random_bool(0.6) {
                policy[field] = self.one_of(&["Any", "LowerPriority", "Never"]).into();
            }
        }
        if self.random.random_bool(0.3) {
            policy["whileBorrowingUpTo"] = self.one_of(&[0, 10]).into();
        }
        policy
    }
}
