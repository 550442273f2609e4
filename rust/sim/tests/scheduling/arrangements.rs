//! Gangs with rules, against trying every arrangement on tiny clusters.

use std::panic::catch_unwind;

use muster_sim::can_start;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::properties::seeds;
use crate::scene::*;

const KEYS: [&str; 3] = ["zone", "rack", HOST];
const APPS: [&str; 2] = ["x", "y"];

struct Dice(ChaCha8Rng);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    /// Four or five nodes, and a few pods of another scheduler.
    fn cluster(&mut self) -> Sim {
        let mut sim = racks(&[]);
        sim.configure(json!({"placement": {"strategy": self.pick(&["pack", "spread"])}}));
        for node in nodes(self.pick(&[4, 5]), 0) {
            let node = Node { gpus: self.pick(&[1, 2, 2, 3, 4]), ..node };
            let node = node.label("zone", self.pick(&["A", "A", "B"]));
            let old =
                pod(&format!("old-{}", node.name), 0).app(self.pick(&APPS)).foreign_on(&node.name);
            sim.add_node(node.label("rack", self.pick(&["a", "b"])));
            match self.0.random_range(0..12) {
                0 | 1 => sim.submit([old]),
                2 => sim.submit([old.apart(self.pick(&APPS), self.pick(&KEYS[1..]))]),
                _ => {}
            }
        }
        sim
    }

    /// The gang `g`, of like pods or of two kinds.
    fn gang(&mut self, dress: fn(&mut Self, Pod) -> Pod) -> Vec<Pod> {
        let size = self.pick(&[2, 3, 4, 4]);
        let minimum = self.pick(&[size, size, size, size - 1]);
        let [first, second] = [(); 2].map(|()| {
            let gpus = self.pick(&[1, 1, 2]);
            dress(self, member("g", gpus, minimum as u64)).ranked(size)
        });
        let split = self.pick(&[0, 0, 1, 2]);
        first.into_iter().take(split).chain(second.into_iter().skip(split)).collect()
    }

    fn neighbourly(&mut self, pod: Pod) -> Pod {
        let (own, other, key) = (self.pick(&APPS), self.pick(&APPS), self.pick(&KEYS));
        match self.0.random_range(0..6) {
            0 => pod.app(own).apart(other, key),
            1 => pod.app(own).apart(own, key),
            2 => pod.app(own).near(other, key),
            3 => pod.app(own).near(own, self.pick(&KEYS[..2])).apart(own, HOST),
            4 => pod.app(own).spread(own, key, 1),
            _ => pod.app(own),
        }
    }

    fn in_one_domain(&mut self, pods: Vec<Pod>) -> Vec<Pod> {
        let level = self.pick(&KEYS[..2]);
        pods.into_iter().map(|pod| pod.requires(level)).collect()
    }

    fn nested(&mut self, sim: &mut Sim) -> Vec<Pod> {
        let (mut parts, mut pods) = (Vec::new(), Vec::new());
        for name in ["g0", "g1", "g2"] {
            let (size, gpus, level) =
                (self.pick(&[1, 2, 2]), self.pick(&[1, 2]), self.pick(&KEYS[1..]));
            parts.push(json!({"name": name, "minMember": size, "topology": {"required": level}}));
            pods.extend(pod(name, gpus).group("g").subgroup(name).times(size));
        }
        let topology = json!({self.pick(&["required", "preferred"]): "zone"});
        let minimum = self.pick(&[2, 3, 3]);
        sim.add_group(
            "g",
            json!({"subGroups": parts, "minSubGroups": minimum, "topology": topology}),
        );
        pods
    }
}

/// `make` gives the pods of the gang `g`.
#[track_caller]
fn assert_exact(make: fn(&mut Dice, &mut Sim) -> Vec<Pod>) {
    let (mut outcomes, mut wrong) = ([0, 0], Vec::new());
    for seed in seeds(150) {
        let outcome = catch_unwind(|| {
            let mut dice = Dice(ChaCha8Rng::seed_from_u64(seed));
            let mut sim = dice.cluster();
            sim.run_for(SECOND);
            let pods = make(&mut dice, &mut sim);
            sim.submit(pods);
            let fits = can_start(&sim.cluster, "g");
            sim.settle();
            assert_eq!(!sim.running("g").is_empty(), fits, "seed {seed}");
            fits
        });
        match outcome {
            Ok(fits) => outcomes[usize::from(fits)] += 1,
            Err(_) => wrong.push(seed),
        }
    }
    assert_eq!(wrong, [0; 0], "these seeds go wrong");
    let is_balanced = outcomes[0] * 6 > outcomes[1] && outcomes[1] * 6 > outcomes[0];
    assert!(is_balanced, "too one-sided to prove much: {outcomes:?}");
}

#[test]
fn a_gang_with_a_required_level_is_placed_whenever_it_can_be() {
    assert_exact(|dice, _| {
        let pods = dice.gang(|dice, mut pod| {
            pod.gpus += dice.pick(&[0, 1]);
            pod
        });
        dice.in_one_domain(pods)
    });
}

#[test]
fn segments_are_placed_whenever_they_can_be() {
    assert_exact(|dice, _| {
        let (size, gpus, level) =
            (dice.pick(&[4, 5]), dice.pick(&[1, 1, 2]), dice.pick(&KEYS[1..]));
        let pod = member("g", gpus, size as u64).segments(dice.pick(&[2, 3]), level);
        if dice.pick(&[false, true]) { pod.requires("zone") } else { pod }.ranked(size)
    });
}

#[test]
fn subgroups_are_placed_whenever_they_can_be() {
    assert_exact(Dice::nested);
}

#[test]
fn a_gang_with_rules_between_pods_is_placed_whenever_it_can_be() {
    assert_exact(|dice, _| dice.gang(Dice::neighbourly));
}

#[test]
fn a_gang_with_both_kinds_of_rule_is_placed_whenever_it_can_be() {
    assert_exact(|dice, _| {
        let pods = dice.gang(Dice::neighbourly);
        dice.in_one_domain(pods)
    });
}
