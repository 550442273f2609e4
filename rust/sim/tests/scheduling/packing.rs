//! What `pack` learns from the pods that it has seen.

use crate::scene::*;

/// Nothing is moved afterwards, so each case shows the first choice.
fn packing(nodes: impl IntoIterator<Item = Node>) -> Sim {
    let mut sim = cluster(nodes);
    sim.configure(json!({"evictions": {"consolidate": false}}));
    sim
}

fn one_by_one(sim: &mut Sim, pods: impl IntoIterator<Item = Pod>) {
    pods.into_iter().for_each(|pod| sim.launch([pod]));
}

fn share(index: usize, thousandths: u64) -> Pod {
    pod(&format!("s{index:03}"), 0).fraction(thousandths)
}

#[test]
fn small_shares_leave_room_for_the_large_ones_that_usually_follow() {
    let mut sim = packing(nodes(8, 8));
    let sizes = [300, 300, 300, 700, 700, 700].into_iter().cycle().take(96);
    one_by_one(&mut sim, sizes.enumerate().map(|(index, size)| share(index, size)));
    // The fullest card first would put each three small ones together, and take 64 cards for the 48.
    assert_eq!(sim.running("s").len(), 96);
    assert!(sim.holder_names().len() <= 52, "{}", sim.holder_names().len());
}

#[test]
fn the_first_few_shares_are_no_grounds_for_opening_another_card() {
    for sizes in [[300, 500, 200], [500, 300, 200], [400, 300, 300], [100, 600, 250]] {
        let mut sim = packing(nodes(2, 8));
        one_by_one(&mut sim, sizes.into_iter().enumerate().map(|(index, size)| share(index, size)));
        assert_eq!((sim.running("s").len(), sim.holder_names().len()), (3, 1), "{sizes:?}");
    }
}

#[test]
fn shares_of_memory_are_learned_for_the_size_of_each_card() {
    let small = (0..8).map(|index| node(&format!("n{index}"), 8).card(10_000).label("pool", "a"));
    let mut sim = packing(small.chain([node("large", 8).card(80_000)]));
    let sizes = [3000, 3000, 3000, 7000, 7000, 7000].into_iter().cycle().take(96).enumerate();
    let pod = |(index, size)| pod(&format!("s{index:03}"), 0).gpu_memory(size).select("pool", "a");
    one_by_one(&mut sim, sizes.map(pod));
    assert_eq!(sim.running("s").len(), 96);
    assert!(sim.holder_names().len() <= 52, "{}", sim.holder_names().len());
}

#[test]
fn a_hungry_pod_does_not_starve_the_other_gpus_of_a_lean_node() {
    for (lean, hungry) in [((16, 512), (14, 8)), ((64, 64), (4, 56))] {
        let mut sim = packing([node("lean", 4).host(lean.0, lean.1), node("rich", 4)]);
        one_by_one(&mut sim, [pod("hungry", 1).host(hungry.0, hungry.1)]);
        one_by_one(&mut sim, pod("usual", 1).host(4, 16).times(7));
        assert_eq!((sim.node_of("hungry"), sim.running("usual").len()), (Some("rich"), 7));
    }
}

#[test]
fn a_pod_without_gpus_takes_the_cpu_that_no_gpu_needs() {
    let mut sim = packing([node("a", 4).host(32, 512), node("b", 8).host(128, 512)]);
    sim.launch([pod("first", 1).host(8, 8).on("a")]);
    sim.launch([pod("plain", 0).host(24, 8)]);
    sim.launch(pod("usual", 1).host(8, 8).times(11));
    assert_eq!((sim.node_of("plain"), sim.running("usual").len()), (Some("b"), 11));
}

#[test]
fn a_pod_leaves_no_odd_gpu_where_nearly_all_ask_for_two() {
    let mut sim = packing([node("even", 8), node("full", 64), node("odd", 8)]);
    sim.launch(pod("pair", 2).on("full").times(32));
    sim.launch([pod("x", 6).foreign_on("even"), pod("y", 5).foreign_on("odd")]);
    sim.launch([pod("single", 1)]);
    assert_eq!(sim.node_of("single"), Some("odd"));
}

#[test]
fn small_pods_leave_whole_nodes_for_a_gang_that_was_never_seen() {
    let mut sim = packing(nodes(8, 8));
    let sizes = [1, 2, 1, 4, 1, 1, 2].into_iter().cycle().take(14).enumerate();
    one_by_one(
        &mut sim,
        sizes.map(|(index, gpus)| pod(&format!("small{index}"), gpus).host(4, 16)),
    );
    sim.play(member("large", 8, 5).times(5));
    assert_eq!(sim.running("large").len(), 5);
}

#[test]
fn pods_that_can_go_anywhere_keep_off_a_model_that_others_need() {
    let model = |index| if index < 2 { "rare" } else { "common" };
    let mut sim =
        packing((0..10).map(|index| node(&format!("n{index}"), 8).label("model", model(index))));
    let pod = |index| match index % 5 {
        0 => pod(&format!("picky{index}"), 1).select("model", "rare"),
        _ => pod(&format!("easy{index}"), 1),
    };
    one_by_one(&mut sim, (0..80).map(pod));
    assert_eq!((sim.running("picky").len(), sim.running("easy").len()), (16, 64));
}

#[test]
fn a_node_that_joins_a_scarce_pool_is_scarce_too() {
    let mut sim = packing(nodes(20, 8).into_iter().chain([node("r0", 8).label("model", "rare")]));
    sim.launch(pod("picky", 1).select("model", "rare").times(8));
    sim.add_node(node("a", 8).label("model", "rare"));
    sim.launch([pod("easy", 1)]);
    assert_eq!(sim.node_of("easy"), Some("n0"));
}

#[test]
fn a_pod_that_no_node_could_hold_teaches_nothing() {
    let placements = |others: Vec<Pod>| {
        let mut sim = packing([node("a", 4).host(32, 512), node("b", 8).host(128, 512)]);
        sim.submit(others);
        sim.launch([pod("first", 1).host(8, 8).on("a")]);
        sim.launch([pod("plain", 0).host(24, 8)]);
        sim.seats("plain", HOST)
    };
    assert_eq!(placements(pod("absurd", 1).host(1_000_000, 8).times(3)), placements(Vec::new()));
}

#[test]
fn pods_of_two_and_three_gpus_begin_no_more_nodes_than_they_fill() {
    let mut sim = packing(nodes(12, 8));
    let sizes = [3, 3, 2, 2, 2, 3, 2, 3, 2, 2].into_iter().cycle().take(30).enumerate();
    one_by_one(&mut sim, sizes.map(|(index, gpus)| pod(&format!("s{index}"), gpus).host(4, 16)));
    sim.play(member("large", 8, 2).times(2));
    assert_eq!((sim.running("s").len(), sim.running("large").len()), (30, 2));
}

#[test]
fn pods_without_gpus_do_not_take_a_little_of_every_empty_node() {
    let mut sim = packing((0..10).map(|index| node(&format!("n{index}"), 8).host(64, 512)));
    sim.launch(pod("usual", 1).host(8, 16).times(16));
    one_by_one(&mut sim, pod("plain", 0).host(4, 16).times(12));
    sim.play(member("large", 8, 7).host(64, 16).times(7));
    assert_eq!(sim.running("large").len(), 7);
}
