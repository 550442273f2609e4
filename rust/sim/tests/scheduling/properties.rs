//! Seeded properties. `MUSTER_SEEDS=1000..2000` runs other seeds than the usual hundred or so. Long
//! runs of histories and contests are for the program `seeds`.

use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::sync::Mutex;

use muster_sim::{parse_seeds, run_contest, run_history};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::scene::*;

pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("MUSTER_SEEDS") else { return 0..usual };
    parse_seeds(&range).expect("MUSTER_SEEDS is a range such as 0..100")
}

#[track_caller]
pub fn assert_all_pass(
    seeds: impl IntoIterator<Item = u64>,
    run: impl Fn(u64) -> Sim + RefUnwindSafe,
) {
    let failed: Vec<u64> =
        seeds.into_iter().filter(|&seed| catch_unwind(|| run(seed)).is_err()).take(10).collect();
    assert_eq!(failed, [0; 0], "these seeds break a promise");
}

/// Plays so many seeds. Between them they must reach each of `missing`, which is the purpose of a
/// request or the cause of an eviction.
#[track_caller]
fn assert_all_pass_and_reach(usual: u64, run: fn(u64) -> Sim, missing: Vec<&str>) {
    let missing = Mutex::new(missing);
    assert_all_pass(seeds(usual), |seed| {
        let sim = run(seed);
        missing.lock().unwrap().retain(|each| sim.count(each) == 0 && !sim.causes().contains(each));
        sim
    });
    if seeds(usual) == (0..usual) {
        assert_eq!(missing.into_inner().unwrap(), NONE, "no seed reaches these");
    }
}

#[test]
fn the_promises_hold_under_lost_replies_late_watches_and_crashes() {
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
    assert_all_pass_and_reach(80, run_history, [&binds[..], &others, &causes].concat());
}

#[test]
fn contests_come_to_rest_with_guarantees_met_and_no_needless_victim() {
    assert_all_pass_and_reach(
        100,
        run_contest,
        vec!["Guarantee", "FairShare", "Priority", "Moved"],
    );
}

/// Each once broke a promise. Other dice would give these seeds other histories.
#[test]
fn the_histories_that_have_failed_pass() {
    let pinned = [
        698,   // A lone claimant's record was listed before its pod, and then left behind.
        928,   // A restart moved gathered room to a place that was only as good.
        1121,  // Two workloads of one second changed places in a strict queue.
        1400,  // A write for a volume was repeated after its pod had gone.
        1595,  // A holder came and went between two reports of the zones.
        2726,  // A member was bound in another domain before the last one there was deleted.
        3929,  // A count of a budget from before an eviction was seen after its pod had gone.
        6185,  // Two claims each kept to a spread only with the other's holds.
        6734,  // A restart forgot that a gang had given up evicting.
        7957,  // A claimant whose victims could not be deleted planned anew with the same holds.
        8732,  // Restored holds were for other pods than the gang's first choice.
        10319, // The same, with NUMA zones.
        10541, // A victim that had lost its card was let run on.
        11137, // Work that had often given up its gathered room gathered no more.
        13772, // Restored holds were lent to the wrong pods of one size.
        15376, // A restart ended the shield of a gang that had been evicted twice.
        16079, // A waiting member took the berth of a moved one that had not been deleted yet.
        17319, // A victim succeeded just before its deletion.
        19886, // A report of the zones voided a claim while its victim left, again and again.
        19902, // A status that came late was hidden by the answer to a newer one.
        21193, // A gang whose pods had all been replaced looked younger after a restart.
        24788, // A held share left no zone for its holder.
        24833, // The same.
        27812, // Two gatherers undid each other without end.
        28390, // Room that was held for a refused member filled its queue's guarantee.
        37921, // Gathered room cost more than the least that its gang could.
        39566, // A plan was given up with a write to a volume on its way, and the next chose another.
        49211, // After a restart, a report of the zones still counted a pod that had gone.
        50756, // A claim was made and found wanting without end.
        52481, // A holder kept its zone though all its sharers would end.
        55624, // For a moment, the only member that ran had lost its card.
        66039, // The only node within the quota was one to avoid.
        67692, // A gang broke while the deletion of an elastic member was refused.
        68789, // Two claims voided each other before any eviction, and again after a restart.
        69282, // A victim whose deletion had been refused was never chosen again.
        74153, // As 39566.
        75674, // A member's success looked, after a restart, as if its gang had begun to go.
        75752, // As 39566.
    ];
    // These failed in one of the same ways.
    let alike = [
        12324, 16939, 18494, 19279, 21464, 22481, 24089, 27167, 28312, 29807, 29945, 36678, 40609,
        41719, 44783, 47363, 47501, 49947, 67577, 69605, 79315, 81938, 82560, 83740, 84242, 89121,
        90487, 90782, 94645, 99149,
    ];
    assert_all_pass(pinned.into_iter().chain(alike), run_history);
}

#[test]
fn the_contests_that_have_failed_pass() {
    let pinned = [
        985,  // A restart put a gathered share on another card.
        2326, // A victim was spared whose room was needed beside room that was being gathered.
        2351, // A gang went without a member that another claim had chosen.
        2420, // Gathered quota kept another gang from its volumes.
    ];
    assert_all_pass(pinned, run_contest);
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
