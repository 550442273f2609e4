//! The search for victims, against trying every set of victims on tiny clusters.
//!
//! The rules of `docs/queues/evictions.md` are written out here a second time, for whole GPUs and sibling
//! queues. To see the figures, run this test with `--nocapture`.

use std::cmp::Reverse;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::properties::{can_fit, seeds};
use crate::scene::*;

const QUEUES: [&str; 3] = ["a", "b", "c"];
const MOST_PODS: usize = 10;

/// A gang of equal pods. The first `minimum` are its minimum.
#[derive(Debug)]
struct Work {
    queue: usize,
    priority: i32,
    gpus: u64,
    minimum: usize,
    is_protected: bool,
}

#[derive(Debug)]
struct Puzzle {
    nodes: Vec<u64>,
    guarantees: [u64; 3],
    /// Of the claimant's queue, which is the first.
    limit: u64,
    /// The oldest first.
    running: Vec<Work>,
    /// The work and the node of each running pod.
    pods: Vec<(usize, usize)>,
    claimant: Work,
}

/// A set of running pods, one bit for each.
type Victims = u32;

impl Puzzle {
    fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut below = |end: usize| random.random_range(0..end);
        let nodes: Vec<u64> = (0..2 + below(2)).map(|_| [4, 4, 6, 8][below(4)]).collect();
        let total: u64 = nodes.iter().sum();
        let guarantees = [2, 4, 4].map(|part| below((total / part) as usize + 1) as u64);
        let (mut free, mut running, mut pods) = (nodes.clone(), Vec::new(), Vec::new());
        for _ in 0..20 {
            let (gpus, size) = ([1, 1, 2, 2, 3, 4][below(6)], [1, 1, 1, 2, 3][below(5)]);
            let before = pods.len();
            for node in (0..size).map(|_| below(nodes.len())) {
                if free[node] >= gpus && pods.len() < MOST_PODS {
                    free[node] -= gpus;
                    pods.push((running.len(), node));
                }
            }
            if pods.len() > before {
                let minimum = 1 + below(pods.len() - before);
                running.push(Work {
                    queue: below(3),
                    priority: below(3) as i32,
                    gpus,
                    minimum,
                    is_protected: below(10) == 0,
                });
            }
        }
        let claimant = Work {
            queue: 0,
            priority: below(4) as i32,
            gpus: 1 + below(4) as u64,
            minimum: [1, 1, 2][below(3)],
            is_protected: false,
        };
        let mut puzzle = Self { nodes, guarantees, limit: total, running, pods, claimant };
        if below(4) == 0 {
            puzzle.limit =
                (puzzle.used(0, 0) + below(3) as u64).max(guarantees[0]).max(puzzle.wanted());
        }
        puzzle
    }

    fn wanted(&self) -> u64 {
        self.claimant.gpus * self.claimant.minimum as u64
    }

    fn staying(&self, victims: Victims) -> impl Iterator<Item = (usize, usize)> {
        self.pods
            .iter()
            .enumerate()
            .filter(move |(index, _)| victims >> index & 1 == 0)
            .map(|(_, &pod)| pod)
    }

    fn size(&self, work: usize, victims: Victims) -> usize {
        self.staying(victims).filter(|pod| pod.0 == work).count()
    }

    fn used(&self, queue: usize, victims: Victims) -> u64 {
        let works = self.staying(victims).map(|(work, _)| &self.running[work]);
        works.filter(|work| work.queue == queue).map(|work| work.gpus).sum()
    }

    fn cost(&self, victims: Victims) -> u64 {
        (0..3).map(|queue| self.used(queue, 0) - self.used(queue, victims)).sum()
    }

    /// Guarantees first, and the rest in equal parts. It is rounded down, as all work is whole GPUs.
    fn fair_shares(&self) -> [u64; 3] {
        let mut demands = [0, 1, 2].map(|queue| self.used(queue, 0));
        demands[0] = (demands[0] + self.wanted()).min(self.limit);
        // In sixths, so that two or three queues can part a GPU evenly.
        let at_level = |level: u64| {
            [0, 1, 2].map(|queue| (6 * demands[queue]).min(6 * self.guarantees[queue] + level))
        };
        let total = 6 * self.nodes.iter().sum::<u64>();
        let shares = (0..=total)
            .map(at_level)
            .take_while(|shares| shares.iter().sum::<u64>() <= total)
            .last();
        shares.unwrap().map(|share| share / 6)
    }

    /// How much of its running work a queue has within an amount. Elastic pods count only with their
    /// minimum.
    fn within(&self, queue: usize, amount: u64) -> u64 {
        let mut parts = Vec::new();
        for (age, work) in self.running.iter().enumerate().filter(|(_, work)| work.queue == queue) {
            parts.push((Reverse(work.priority), false, age, work.gpus * work.minimum as u64));
            parts.extend(
                (work.minimum..self.size(age, 0))
                    .map(|_| (Reverse(work.priority), true, age, work.gpus)),
            );
        }
        parts.sort_unstable();
        let (mut laid, mut passed_over) = (0, Vec::new());
        for (_, is_elastic, age, gpus) in parts {
            if laid + gpus <= amount && !passed_over.contains(&age) {
                laid += gpus;
            } else if !is_elastic {
                passed_over.push(age);
            }
        }
        laid
    }

    fn is_plan(&self, victims: Victims, fair_shares: [u64; 3]) -> bool {
        let may_lose = |(index, work): (usize, &Work)| {
            let left = self.size(index, victims);
            left == self.size(index, 0)
                || (!work.is_protected
                    && (left == 0 || left >= work.minimum)
                    && (work.queue != 0 || work.priority < self.claimant.priority))
        };
        let claim = self.used(0, victims) + self.wanted();
        let may_give = |queue: usize| {
            let keeps = |amount| self.used(queue, victims) >= self.within(queue, amount);
            keeps(u64::MAX)
                || (keeps(self.guarantees[queue])
                    && (claim <= self.guarantees[0]
                        || (claim <= fair_shares[0] && keeps(fair_shares[queue]))))
        };
        let mut free: Vec<(u64, u64)> = self.nodes.iter().map(|&gpus| (gpus, 0)).collect();
        self.staying(victims).for_each(|(work, node)| free[node].0 -= self.running[work].gpus);
        let Work { gpus, minimum, .. } = self.claimant;
        claim <= self.limit
            && self.running.iter().enumerate().all(may_lose)
            && (1..3).all(may_give)
            && can_fit(&vec![(gpus, 0); minimum], minimum, &mut free)
    }

    fn plans(&self) -> Vec<Victims> {
        let fair_shares = self.fair_shares();
        (0..1 << self.pods.len()).filter(|&victims| self.is_plan(victims, fair_shares)).collect()
    }

    /// Whom Muster evicts, and whether the claimant then runs.
    fn play(&self) -> (Victims, bool) {
        let member = |name: &str, gang: &str, work: &Work| {
            let pod = pod(name, work.gpus)
                .gang(gang, work.minimum as u64)
                .queue(QUEUES[work.queue])
                .priority(work.priority);
            Pod { protected: work.is_protected, ..pod }
        };
        let mut queues =
            [0, 1, 2].map(|index| queue(QUEUES[index]).guarantee(self.guarantees[index] as f64));
        queues[0].limit = Some(1000 * self.limit);
        let mut sim = cluster(
            self.nodes.iter().enumerate().map(|(index, &gpus)| node(&format!("n{index}"), gpus)),
        )
        .queues(queues);
        for (index, work) in self.running.iter().enumerate() {
            let pods = self.pods.iter().enumerate().filter(|(_, pod)| pod.0 == index);
            sim.launch(pods.map(|(name, pod)| {
                member(&name.to_string(), &format!("w{index}"), work).on(&format!("n{}", pod.1))
            }));
        }
        sim.launch(member("claimant", "claimant", &self.claimant).times(self.claimant.minimum));
        let victims = sim.evicted.iter().map(|name| 1 << name.parse::<u32>().unwrap()).sum();
        (victims, !sim.running("claimant").is_empty())
    }
}

#[test]
fn every_plan_is_permitted_and_has_no_needless_victim_and_few_are_missed() {
    let (mut solvable, mut missed, mut dearer, mut hopeless) = (0, Vec::new(), 0, 0);
    for seed in seeds(1000) {
        let puzzle = Puzzle::new(seed);
        let (plans, (victims, runs)) = (puzzle.plans(), puzzle.play());
        if runs {
            assert!(plans.contains(&victims), "seed {seed}: {victims:b} is no plan for {puzzle:?}");
            let smaller = plans.iter().find(|&&plan| plan != victims && plan & victims == plan);
            assert_eq!(
                smaller, None,
                "seed {seed}: fewer than {victims:b} would do for {puzzle:?}"
            );
            dearer +=
                usize::from(plans.iter().any(|&plan| puzzle.cost(plan) < puzzle.cost(victims)));
        } else {
            assert_eq!(victims, 0, "seed {seed}: evicted for nothing in {puzzle:?}");
            missed.extend((!plans.is_empty()).then_some(seed));
        }
        hopeless += usize::from(plans.is_empty());
        solvable += usize::from(plans.first().is_some_and(|&plan| plan != 0));
    }
    println!("clusters with no plan: {hopeless}");
    println!("clusters with a plan that needs victims: {solvable}");
    println!("  missed: {} {missed:?}", missed.len());
    println!("  solved with more GPUs evicted than the fewest that would do: {dearer}");
    assert!(solvable > hopeless / 2 && hopeless > solvable / 2, "too one-sided to prove much");
    assert!(missed.len() * 100 <= solvable * 2, "more than 2% are missed");
}
