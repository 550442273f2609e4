//! Seeded properties. `MUSTER_SEEDS=1000..50000` runs other histories than the usual few hundred.

use std::ops::Range;
use std::panic::catch_unwind;

use muster_sim::{run_contest, run_history};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::scene::*;

pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("MUSTER_SEEDS") else { return 0..usual };
    let (start, end) = range.split_once("..").expect("MUSTER_SEEDS is a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_promises_hold_under_lost_replies_late_watches_and_crashes() {
    let failed: Vec<u64> =
        seeds(400).filter(|&seed| catch_unwind(|| run_history(seed)).is_err()).take(10).collect();
    assert_eq!(failed, [0; 0], "these seeds break a promise");
}

#[test]
fn contests_come_to_rest_with_guarantees_met_and_no_needless_victim() {
    let failed: Vec<u64> =
        seeds(300).filter(|&seed| catch_unwind(|| run_contest(seed)).is_err()).take(10).collect();
    assert_eq!(failed, [0; 0], "these seeds break a promise");
}

#[test]
fn the_contests_reach_every_cause_of_a_claim() {
    let sims: Vec<Sim> = (0..80).map(run_contest).collect();
    for cause in ["Guarantee", "FairShare", "Priority", "Moved"] {
        assert!(sims.iter().any(|sim| sim.causes().contains(&cause)), "no contest has {cause}");
    }
}

#[test]
fn the_histories_reach_every_kind_of_write() {
    let sims: Vec<Sim> = (0..60).map(run_history).collect();
    let purposes = [
        "bind",
        "dry-run-bind",
        "verify-bind",
        "evict",
        "create-holder",
        "delete-holder",
        "record",
        "eviction-record",
        "mark-disrupted",
        "pod-status",
    ];
    for purpose in purposes {
        assert!(sims.iter().any(|sim| sim.count(purpose) > 0), "no history has a {purpose}");
    }
    for cause in ["Guarantee", "FairShare", "Priority", "TimeLimit", "Drain", "GangBroken"] {
        assert!(sims.iter().any(|sim| sim.causes().contains(&cause)), "no history has {cause}");
    }
}

#[test]
fn the_same_inputs_give_the_same_requests() {
    for seed in 0..30 {
        assert!(run_history(seed).requests == run_history(seed).requests, "seed {seed}");
    }
}

/// Whether `need` of the pods, each a pair of GPUs and CPUs, fit the free room, by trying everything.
pub fn can_fit(pods: &[(u64, u64)], need: usize, free: &mut [(u64, u64)]) -> bool {
    let Some((&(gpus, cpus), rest)) = pods.split_first().filter(|_| need > 0) else {
        return need == 0;
    };
    let fits_on = |index: usize, free: &mut [(u64, u64)]| {
        let before = free[index];
        let (Some(gpus), Some(cpus)) = (before.0.checked_sub(gpus), before.1.checked_sub(cpus))
        else {
            return false;
        };
        free[index] = (gpus, cpus);
        let fits = can_fit(rest, need - 1, free);
        free[index] = before;
        fits
    };
    (0..free.len()).any(|index| fits_on(index, free)) || can_fit(rest, need, free)
}

#[test]
fn a_gang_is_placed_exactly_when_some_arrangement_fits() {
    let mut outcomes = [0, 0];
    for seed in 0..600 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut pair = |gpus: Range<u64>, cpus: Range<u64>| {
            (random.random_range(gpus), random.random_range(cpus))
        };
        let mut free: Vec<_> = (0..3).map(|_| pair(5..9, 7..12)).collect();
        let pods: Vec<_> = (0..7).map(|_| pair(1..5, 1..7)).collect();
        let need = pods.len() - usize::from(seed % 3 == 0);

        let mut sim = cluster(
            free.iter()
                .enumerate()
                .map(|(index, room)| node(&format!("n{index}"), room.0).host(room.1, 1)),
        );
        sim.configure(
            json!({"placement": {"strategy": if seed % 2 == 0 { "pack" } else { "spread" }}}),
        );
        sim.submit(pods.iter().enumerate().map(|(index, ask)| {
            pod(&format!("p{index}"), ask.0).host(ask.1, 0).gang("g", need as u64)
        }));
        sim.settle();
        let fits = can_fit(&pods, need, &mut free);
        assert_eq!(sim.running("").len() >= need, fits, "seed {seed}");
        outcomes[usize::from(fits)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "too one-sided to prove much: {outcomes:?}");
}
