//! The topology of subgroups, and segments.

use crate::scene::*;

fn in_a_rack(name: &str, minimum: u64) -> Value {
    json!({"name": name, "minMember": minimum, "topology": {"required": "rack"}})
}

/// The pods of a subgroup of the gang `g`.
fn part(name: &str, gpus: u64, count: usize) -> Vec<Pod> {
    pod(name, gpus).group("g").subgroup(name).recreated().ranked(count)
}

#[test]
fn each_subgroup_has_its_own_domain_within_its_parents() {
    let mut sim = zones(&[&[&[1, 1, 1], &[1], &[1]], &[&[1, 1], &[1, 1, 1]]]);
    let parts = [in_a_rack("p", 2), in_a_rack("q", 3)];
    sim.add_group("g", json!({"topology": {"required": "zone"}, "subGroups": parts}));
    sim.play([part("p", 1, 2), part("q", 1, 3)].concat());
    assert_eq!(sim.seats("", "rack"), "ddeee");
}

#[test]
fn a_parent_in_the_middle_keeps_its_children_together() {
    let mut sim = zones(&[&[&[1, 1], &[8]], &[&[1, 1], &[1, 1]]]);
    let mut parts = [in_a_rack("d0", 2), in_a_rack("d1", 2), in_a_rack("p", 1), json!({})];
    (0..2).for_each(|child| parts[child]["parent"] = "d".into());
    parts[3] = json!({"name": "d", "topology": {"required": "zone"}});
    sim.add_group("g", json!({"subGroups": parts}));
    sim.play([part("d0", 1, 2), part("d1", 1, 2), part("p", 8, 1)].concat());
    assert_eq!((sim.spans("d", "rack"), sim.seats("p", "rack")), ("ccdd".into(), "b".into()));
}

#[test]
fn subgroups_go_near_their_siblings() {
    let mut sim = zones(&[&[&[1, 1]], &[&[1, 1, 1], &[1, 1, 1]], &[&[1, 1]]]);
    sim.add_group("g", json!({"subGroups": [in_a_rack("p", 3), in_a_rack("q", 2)]}));
    sim.play([part("p", 1, 3), part("q", 1, 2)].concat());
    assert_eq!(sim.seats("", "zone"), "BBBBB");
}

#[test]
fn unlike_subgroups_are_fitted_where_each_ones_best_domain_would_not_do() {
    // The largest would take the tightest rack, the only one in which the two smallest fit together.
    let mut sim = racks(&[&[4], &[5]]);
    let sizes = [("p", 3), ("q", 2), ("r", 2), ("s", 2)];
    let parts = sizes.map(|(name, size)| in_a_rack(name, size));
    sim.add_group("g", json!({"subGroups": parts}));
    sim.play(sizes.into_iter().flat_map(|(name, size)| part(name, 1, size as usize)));
    assert_eq!((sim.seats("p", "rack"), sim.running("").len()), ("bbb".into(), 9));
}

/// Two of three subgroups, each in a rack, and all in a zone.
fn two_of_three(mut sim: Sim) -> Sim {
    let parts = ["p", "q", "r"].map(|name| in_a_rack(name, 2));
    let spec = json!({"minSubGroups": 2, "topology": {"required": "zone"}, "subGroups": parts});
    sim.add_group("g", spec);
    sim.play(["p", "q", "r"].map(|name| part(name, 1, 2)).concat());
    sim
}

#[test]
fn k_of_n_children_must_find_their_domains() {
    let sim = two_of_three(zones(&[&[&[1, 1], &[1], &[1]], &[&[1, 1]]]));
    sim.assert_waits("p-0", "Unschedulable", "");
    let sim = two_of_three(zones(&[&[&[1, 1]], &[&[1, 1], &[1], &[1, 1], &[1]]]));
    assert_eq!(sim.spans("", "rack"), "bbdd");
}

#[test]
fn a_child_that_no_domain_fits_is_passed_over_for_one_that_fits() {
    let mut sim = racks(&[&[1, 1], &[1]]);
    sim.add_group(
        "g",
        json!({"minSubGroups": 1, "subGroups": [in_a_rack("p", 3), in_a_rack("q", 2)]}),
    );
    sim.play([part("p", 1, 3), part("q", 1, 2)].concat());
    assert_eq!(sim.running(""), ["q-0", "q-1"]);
}

#[test]
fn a_subgroup_that_joins_later_goes_whole_in_its_gangs_domain() {
    let mut sim = two_of_three(zones(&[&[&[1, 1]], &[&[1, 1], &[1, 1], &[1]]]));
    assert_eq!(sim.spans("", "rack"), "bbcc");
    sim.add_node(node("d1", 1).label("zone", "B").label("rack", "d"));
    sim.settle_and_restart();
    assert_eq!(sim.spans("", "rack"), "bbccdd");
}

#[test]
fn a_subgroups_replacement_waits_for_its_own_domain() {
    let mut sim = two_of_three(racks(&[&[1, 1], &[1, 1], &[1]]));
    let (lost, node) = ("p-0", sim.node_of("p-0").unwrap().to_owned());
    sim.change_node(&node, |node| node.cordoned = true);
    sim.delete(lost);
    sim.run_for(30 * SECOND);
    sim.assert_waits("p-0r", "Unschedulable", "rack");
    sim.change_node(&node, |node| node.cordoned = false);
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p-0r"), Some(&*node));
}

#[test]
fn a_gang_evicts_for_all_its_subgroups_in_one_zone() {
    let mut sim = zones(&[&[&[1, 1], &[1]], &[&[1, 1], &[1, 1]]]);
    sim.launch(fillers(&["b0", "c0", "d0"], 1));
    let parts = [in_a_rack("p", 2), in_a_rack("q", 2)];
    sim.add_group("g", json!({"topology": {"required": "zone"}, "subGroups": parts}));
    sim.play([part("p", 1, 2), part("q", 1, 2)].concat().into_iter().map(|pod| pod.priority(9)));
    assert_eq!((sim.victims(), sim.spans("", "rack")), (vec!["xc0", "xd0"], "bccdd".into()));
}

/// The racks of each two consecutive ranks of the gang `g`, which must be the same, sorted.
#[track_caller]
fn pairs(sim: &Sim) -> String {
    let seats: Vec<char> = sim.seats("g", "rack").chars().collect();
    assert!(seats.chunks(2).all(|pair| pair.len() == 2 && pair[0] == pair[1]), "{seats:?}");
    sim.spans("g", "rack").chars().step_by(2).collect()
}

#[test]
fn every_segment_is_in_one_domain() {
    for (size, expected) in [(6, "abc"), (8, "")] {
        let mut sim = racks(&[&[1, 1, 1], &[1, 1, 1], &[1, 1, 1]]);
        sim.play(member("g", 1, size).segments(2, "rack").ranked(size as usize));
        assert_eq!(pairs(&sim), expected);
    }
}

#[test]
fn a_podgroups_segments_lie_within_its_own_domain() {
    let mut sim = zones(&[&[&[1, 1, 1], &[1], &[1]], &[&[1, 1, 1], &[1, 1, 1]]]);
    let segments = json!({"size": 2, "topology": {"required": "rack"}});
    sim.add_group(
        "g",
        json!({"minMember": 4, "topology": {"required": "zone"}, "segments": segments}),
    );
    sim.play(pod("g", 1).group("g").ranked(4));
    assert_eq!(pairs(&sim), "de");
}

#[test]
fn a_leaf_subgroup_has_segments_of_its_own() {
    let mut sim = racks(&[&[1, 1, 1], &[1, 1]]);
    let segments = json!({"size": 2, "topology": {"required": "rack"}});
    let parts = json!([{"name": "lead"}, {"name": "g", "minMember": 4, "segments": segments}]);
    sim.add_group("g", json!({"subGroups": parts}));
    sim.play([part("lead", 1, 1), part("g", 1, 4)].concat());
    assert_eq!((pairs(&sim), sim.seats("lead", "rack")), ("ab".into(), "a".into()));
}

#[test]
fn the_last_segment_may_be_short() {
    let mut sim = racks(&[&[1], &[1, 1, 1]]);
    sim.play(member("g", 1, 4).segments(3, "rack").ranked(4));
    assert_eq!(sim.seats("g", "rack"), "bbba");
}

#[test]
fn a_segment_that_only_prefers_a_level_spills_if_it_must() {
    let mut sim = racks(&[&[1], &[1, 1], &[1]]);
    let pod = member("g", 1, 4).annotate("muster.sh/segment-size", "2");
    sim.play(pod.annotate("muster.sh/segment-topology-preferred", "rack").ranked(4));
    let seats = sim.seats("g", "rack");
    assert!(seats.len() == 4 && (seats.starts_with("bb") || seats.ends_with("bb")), "{seats}");
}

#[test]
fn segments_beyond_the_minimum_start_whole_and_are_evicted_whole() {
    let mut sim = racks(&[&[1, 1], &[1, 1], &[1]]);
    sim.play(member("g", 1, 2).segments(2, "rack").ranked(6));
    assert_eq!(sim.running("g"), ["g-0", "g-1", "g-2", "g-3"]);
    sim.play(pod("high", 1).priority(9).times(2));
    assert_eq!(sim.victims(), ["g-2", "g-3"]);
}

#[test]
fn a_replacement_rejoins_the_segment_of_its_rank() {
    let mut sim = racks(&[&[2, 2], &[2, 2]]);
    sim.launch(fillers(&["a1", "b1"], 2));
    sim.play(member("g", 1, 4).segments(2, "rack").recreated().exits_in(20 * SECOND).ranked(4));
    ["xa1", "xb1"].into_iter().for_each(|name| sim.finish(name, Phase::Succeeded));
    let before = sim.seats("g", "rack");
    ["g-3", "g-0"].into_iter().for_each(|name| sim.delete(name));
    sim.restart_after(SECOND);
    sim.settle_and_restart();
    assert_eq!(sim.seats("g", "rack"), before);
}

#[test]
fn segments_evict_in_as_many_domains_as_they_need() {
    let mut sim = racks(&[&[1, 1], &[1, 1], &[1, 1]]);
    sim.launch(fillers(&["a0", "a1", "b0", "c0"], 1));
    sim.play(member("g", 1, 4).segments(2, "rack").priority(9).ranked(4));
    assert_eq!((sim.victims(), pairs(&sim)), (vec!["xb0", "xc0"], "bc".into()));
}

#[test]
fn segments_find_cliques_that_span_racks() {
    let mut sim =
        cluster((0..60).map(|index| node(&format!("cpu{index}"), 0).label("rack", "cpu")));
    sim.configure(json!({"topology": {"levels": ["rack"]}}));
    for index in 0..80 {
        let (clique, rack) = ((index % 40).to_string(), (index / 2).to_string());
        sim.add_node(
            node(&format!("n{index}"), 4)
                .label("rack", &rack)
                .label("nvidia.com/gpu.clique", &clique),
        );
    }
    sim.launch(member("g", 4, 80).segments(2, "nvidia.com/gpu.clique").ranked(80));
    assert_eq!(sim.running("g").len(), 80);
}

#[test]
fn ranks_that_repeat_are_given_as_a_cause() {
    let mut sim = racks(&[&[8]]);
    let ranked = |(name, rank)| pod(name, 1).gang("g", 4).segments(2, "rack").rank(rank);
    sim.play([("master", 0), ("w0", 0), ("w1", 1), ("w2", 2)].map(ranked));
    sim.assert_waits("master", "WaitingForMembers", "gaps or repeats");
}
