//! Seeded properties. `MUSTER_SEEDS=1000..50000` runs other histories than the usual hundred or so.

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

#[track_caller]
pub fn assert_all_pass(seeds: Range<u64>, run: fn(u64) -> Sim) {
    let failed: Vec<u64> =
        seeds.filter(|&seed| catch_unwind(|| run(seed)).is_err()).take(10).collect();
    assert_eq!(failed, [0; 0], "these seeds break a promise");
}

/// Each of `missing` is the purpose of a request or the cause of an eviction.
#[track_caller]
fn assert_reached(run: fn(u64) -> Sim, mut missing: Vec<&str>) {
    for seed in 0..60 {
        let sim = run(seed);
        missing.retain(|each| sim.count(each) == 0 && !sim.causes().contains(each));
        if missing.is_empty() {
            return;
        }
    }
    panic!("no seed reaches {missing:?}");
}

#[test]
fn the_promises_hold_under_lost_replies_late_watches_and_crashes() {
    assert_all_pass(seeds(80), run_history);
}

#[test]
fn contests_come_to_rest_with_guarantees_met_and_no_needless_victim() {
    assert_all_pass(seeds(100), run_contest);
}

#[test]
fn the_contests_reach_every_cause_of_a_claim() {
    assert_reached(run_contest, vec!["Guarantee", "FairShare", "Priority", "Moved"]);
}

#[test]
fn the_histories_reach_every_kind_of_write_and_of_eviction() {
    let binds = ["bind", "dry-run-bind", "verify-bind", "create-holder", "delete-holder"];
    let others =
        ["evict", "mark-disrupted", "eviction-record", "record", "pod-status", "bind-volume"];
    let causes = [
        "Guarantee",
        "FairShare",
        "Priority",
        "Moved",
        "TimeLimit",
        "Drain",
        "GangBroken",
        "CardLost",
    ];
    assert_reached(run_history, [&binds[..], &others, &causes].concat());
}

#[test]
fn the_same_inputs_give_the_same_requests() {
    for seed in 0..12 {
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
