//! Where a gang with a topology rule starts.

use crate::scene::*;

const CLIQUE: &str = "nvidia.com/gpu.clique";

#[test]
fn a_gang_takes_the_tightest_domain_that_fits() {
    for rule in [Pod::requires, Pod::prefers] {
        for strategy in ["pack", "spread"] {
            let mut sim = racks(&[&[4, 4, 4, 4], &[4], &[4, 4, 4], &[3, 3, 3]]);
            sim.configure(json!({"placement": {"strategy": strategy}}));
            sim.play(rule(member("g", 4, 2), "rack").times(2));
            assert_eq!(sim.seats("g", "rack"), "cc");
        }
    }
}

#[test]
fn room_is_what_other_pods_have_left() {
    let mut sim = racks(&[&[4, 4, 4], &[4, 4, 4, 4]]);
    sim.launch(fillers(&["b0", "b1"], 4));
    sim.play(member("g", 4, 2).requires("rack").times(2));
    assert_eq!(sim.seats("g", "rack"), "bb");
}

#[test]
fn a_required_level_is_not_spilled_and_the_gang_starts_when_a_domain_has_room() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    sim.launch(fillers(&["a0", "b0"], 4));
    sim.play(member("g", 4, 2).requires("rack").times(2));
    sim.assert_waits("g-0", "Unschedulable", "rack");
    sim.finish("xb0", Phase::Succeeded);
    sim.settle_and_restart();
    assert_eq!(sim.seats("g", "rack"), "bb");
}

#[test]
fn a_node_without_the_label_serves_a_preferred_level_and_not_a_required_one() {
    let mut sim = racks(&[&[4]]);
    sim.add_node(node("bare", 8));
    sim.play(member("must", 4, 2).requires("rack").times(2));
    sim.play(member("should", 4, 3).prefers("rack").times(3));
    assert_eq!((sim.running("must").len(), sim.running("should").len()), (0, 3));
}

#[test]
fn a_new_label_on_a_node_lets_the_gang_start() {
    let mut sim = racks(&[&[4], &[4]]);
    sim.play(member("g", 4, 2).requires("rack").times(2));
    sim.add_node(node("b0", 4).label("zone", "A").label("rack", "a"));
    sim.settle_and_restart();
    assert_eq!(sim.seats("g", "rack"), "aa");
}

#[test]
fn a_gang_that_spills_spans_the_fewest_domains_the_roomiest_and_then_the_tightest() {
    let mut sim = racks(&[&[1], &[1, 1, 1], &[1, 1, 1, 1], &[1, 1], &[1]]);
    sim.play(member("g", 1, 6).prefers("rack").times(6));
    assert_eq!(sim.spans("g", "rack"), "ccccdd");
}

#[test]
fn a_gang_that_no_rack_fits_keeps_to_one_zone() {
    let mut sim = zones(&[&[&[1, 1, 1]], &[&[1, 1], &[1, 1]]]);
    sim.play(member("g", 1, 4).prefers("rack").times(4));
    assert_eq!(sim.spans("g", "rack"), "bbcc");
}

#[test]
fn a_preferred_level_widens_only_as_far_as_the_required_one() {
    for (size, expected) in [(2, "cc"), (3, "ddd"), (4, "cddd"), (6, "")] {
        let mut sim = zones(&[&[&[1], &[1]], &[&[1, 1], &[1, 1, 1]]]);
        sim.play(member("g", 1, size).requires("zone").prefers("rack").times(size as usize));
        assert_eq!(sim.spans("g", "rack"), expected);
    }
}

#[test]
fn within_a_required_domain_the_fewest_racks_and_nodes_are_spanned() {
    let mut sim = racks(&[&[1, 1, 1], &[1, 2, 1, 4], &[1]]);
    sim.configure(json!({"placement": {"strategy": "spread"}}));
    sim.play(member("g", 1, 6).requires("zone").times(6));
    assert_eq!(["b1", "b3"].map(|node| sim.cluster.pods_on(node).count()), [2, 4]);
}

#[test]
fn a_domain_with_room_for_the_elastic_pods_goes_first() {
    let mut sim = racks(&[&[1, 1], &[1, 1, 1], &[1, 1, 1, 1]]);
    sim.play(member("g", 1, 2).requires("rack").times(3));
    assert_eq!(sim.seats("g", "rack"), "bbb");
}

#[test]
fn cliques_hosts_and_any_label_on_a_node_are_levels_with_no_set_up() {
    for level in [CLIQUE, HOST, "example.com/row"] {
        let sizes = [("a", 2, "x"), ("b", 2, "y"), ("c", 4, "z")];
        let mut sim = cluster(sizes.map(|(name, gpus, domain)| {
            node(name, gpus).label(CLIQUE, domain).label("example.com/row", domain)
        }));
        sim.play(member("g", 2, 2).requires(level).times(2));
        assert_eq!(sim.seats("g", HOST), "cc", "{level}");
    }
}

#[test]
fn a_well_known_level_that_no_node_has_yet_asks_for_nodes() {
    for level in [CLIQUE, "topology.kubernetes.io/zone", "topology.kubernetes.io/region"] {
        let mut sim = cluster([node("n", 1)]);
        sim.play([member("g", 1, 1).requires(level)]);
        sim.assert_waits("g", "Unschedulable", level);
    }
}

#[test]
fn one_rack_name_in_two_zones_is_two_racks_if_the_levels_are_listed() {
    for (levels, running) in [(&["zone", "rack"][..], 0), (&[], 2)] {
        let mut sim =
            cluster(["A", "B"].map(|zone| node(zone, 1).label("zone", zone).label("rack", "1")));
        sim.configure(json!({"topology": {"levels": levels}}));
        sim.play(member("g", 1, 2).requires("rack").times(2));
        assert_eq!(sim.running("g").len(), running);
    }
}

#[test]
fn a_change_of_the_levels_reaches_work_that_waits() {
    let mut sim = racks(&[&[1]]);
    sim.add_node(node("far", 1).label("zone", "B").label("rack", "a"));
    sim.play(member("g", 1, 2).requires("rack").times(2));
    sim.configure(json!({"topology": {"levels": ["rack"]}}));
    sim.play([pod("other", 0)]);
    assert_eq!(sim.running("g").len(), 2);
}

#[test]
fn a_podgroups_topology_overrides_the_annotations() {
    let mut sim = racks(&[&[1], &[1, 1]]);
    sim.add_group("g", json!({"minMember": 2, "topology": {"required": "rack"}}));
    sim.play(pod("g", 1).group("g").requires(HOST).times(2));
    assert_eq!(sim.seats("g", "rack"), "bb");
}

#[test]
fn members_that_differ_in_size_and_selector_share_one_domain() {
    let mut sim = racks(&[&[7, 7], &[7, 7], &[8]]);
    sim.change_node("b1", |node| _ = node.labels.insert("disk".into(), "fast".into()));
    let mut pods = gang("g", &[2, 3, 2, 2, 3, 2]);
    pods[0] = pods[0].clone().select("disk", "fast");
    sim.play(pods.into_iter().map(|pod| pod.requires("rack")));
    assert_eq!(sim.seats("g", "rack"), "bbbbbb");
}

#[test]
fn sharers_of_cards_keep_to_one_domain() {
    let mut sim = racks(&[&[1], &[1, 1], &[1]]);
    sim.play(member("g", 0, 4).fraction(500).requires("rack").times(4));
    assert_eq!(sim.seats("g", "rack"), "bbbb");
}

#[test]
fn two_gangs_that_come_at_once_each_get_a_domain() {
    let mut sim = racks(&[&[4, 4], &[4, 4]]);
    sim.play(["g", "h"].into_iter().flat_map(|name| member(name, 2, 3).requires("rack").times(3)));
    assert_eq!(sim.spans("", "rack"), "aaabbb");
}

#[test]
fn a_crash_after_the_first_bind_leaves_the_gang_in_one_domain() {
    let mut sim = racks(&[&[1, 1, 1], &[1, 1, 1, 1]]);
    sim.concurrency = 1;
    sim.submit(member("g", 1, 3).requires("rack").times(3));
    sim.run_until(|sim| sim.count("bind") == 1);
    sim.restart_after(SECOND);
    // Now the other rack is the tighter fit for what is missing.
    sim.submit(fillers(&["b0", "b1"], 1));
    sim.add_node(node("a3", 1).label("zone", "A").label("rack", "a"));
    sim.settle_and_restart();
    assert_eq!(sim.seats("g", "rack"), "aaa");
}

/// The ranks of the pods `g-0`, `g-1`, ..., so that neither name nor age tells them.
const RANKS: [u64; 12] = [7, 10, 2, 5, 0, 11, 9, 3, 6, 1, 8, 4];

/// Starts a gang on two racks whose nodes alternate by name, and checks that the ranks of each node
/// and of each rack are consecutive.
#[track_caller]
fn assert_in_rank_order(dress: impl Fn(Pod, u64) -> Pod) {
    let mut sim = racks(&[]);
    for (node, rack) in nodes(6, 2).into_iter().zip(["a", "b"].into_iter().cycle()) {
        sim.add_node(node.label("zone", "A").label("rack", rack));
    }
    let pods = member("g", 1, 12).prefers("rack").times(12);
    sim.play(pods.into_iter().zip(RANKS).map(|(pod, rank)| dress(pod, rank)));
    for (key, domains) in [(HOST, 6), ("rack", 2)] {
        let seat =
            |index| &sim.cluster.nodes[sim.node_of(&format!("g-{index}")).unwrap()].labels[key];
        let mut seats: Vec<_> = (0..12).map(|index| (RANKS[index], seat(index))).collect();
        seats.sort();
        assert_eq!(seats.chunk_by(|one, next| one.1 == next.1).count(), domains, "{seats:?}");
    }
}

#[test]
fn neighbouring_ranks_go_on_neighbouring_nodes_by_the_first_key_that_a_pod_has() {
    let keys = [
        "muster.sh/rank",
        "batch.kubernetes.io/job-completion-index",
        "leaderworkerset.sigs.k8s.io/worker-index",
        "training.kubeflow.org/replica-index",
        "apps.kubernetes.io/pod-index",
    ];
    for (index, key) in keys.into_iter().enumerate() {
        for put in [Pod::label, Pod::annotate] {
            assert_in_rank_order(|pod, rank| {
                let misleading = (rank * 5 % 12).to_string();
                let later = keys[index + 1..].iter();
                later.fold(put(pod, key, &rank.to_string()), |pod, key| pod.label(key, &misleading))
            });
        }
    }
}

#[test]
fn the_jobs_of_a_jobset_follow_each_other() {
    assert_in_rank_order(|pod, rank| {
        pod.label("jobset.sigs.k8s.io/job-global-index", &(rank / 4).to_string())
            .label("batch.kubernetes.io/job-completion-index", &(rank % 4).to_string())
    });
}

#[test]
fn the_lowest_ranks_make_up_the_minimum() {
    let mut sim = racks(&[&[2]]);
    let pods = member("g", 1, 2).requires("rack").times(4);
    sim.play(pods.into_iter().zip([3, 1, 2, 0]).map(|(pod, rank)| pod.rank(rank)));
    assert_eq!(sim.running("g"), ["g-1", "g-3"]);
}
