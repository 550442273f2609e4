//! NUMA zones. The checker fails any case in which the topology manager rejects a pod.

use muster_kube::Kind;

use crate::scene::*;

const SINGLE: &str = "single-numa-node";

/// Two zones, each of 4 GPUs and 8 CPUs.
fn zoned(name: &str, policy: &'static str) -> Node {
    node(name, 8).host(16, 64).numa(2, policy, "container")
}

/// The node `n`, with one GPU free in its first zone and two in its second.
fn uneven(policy: &'static str) -> Sim {
    let mut sim = cluster([zoned("n", policy)]);
    sim.play([pod("three", 3)]);
    sim.play([pod("two", 2)]);
    sim
}

fn binds(mut sim: Sim, pod: Pod) -> bool {
    let name = pod.name.clone();
    sim.play([pod]);
    let binds = sim.node_of(&name).is_some();
    if !binds {
        sim.assert_waits(&name, "Unschedulable", "NUMA");
    }
    binds
}

#[test]
fn a_pod_that_fits_the_node_and_no_zone_waits_under_a_strict_policy() {
    for (policy, expected) in
        [(SINGLE, false), ("restricted", false), ("best-effort", true), ("none", true)]
    {
        assert_eq!(binds(uneven(policy), pod("p", 3)), expected, "{policy}");
        assert!(binds(uneven(policy), pod("p", 2)), "{policy}");
    }
}

#[test]
fn restricted_takes_as_many_zones_as_are_needed_if_every_resource_needs_that_many() {
    let cases = [
        (SINGLE, pod("p", 6), false),
        ("restricted", pod("p", 6), true),
        ("restricted", pod("p", 6).guaranteed(12), true),
        ("restricted", pod("p", 6).guaranteed(4), false),
    ];
    for (index, (policy, pod, expected)) in cases.into_iter().enumerate() {
        assert_eq!(binds(cluster([zoned("n", policy)]), pod), expected, "case {index}");
    }
}

#[test]
fn only_a_guaranteed_pods_cpus_are_aligned() {
    assert!(binds(cluster([zoned("n", SINGLE)]), pod("p", 1).host(12, 2)));
    assert!(!binds(cluster([zoned("n", SINGLE)]), pod("p", 1).guaranteed(12)));
}

#[test]
fn gpus_and_cpus_must_be_free_in_the_same_zone() {
    for (cpus, expected) in [(2, true), (4, false)] {
        let mut sim = cluster([zoned("n", SINGLE)]);
        sim.play([pod("gpus", 4).guaranteed(4)]);
        sim.play([pod("cpus", 0).guaranteed(6)]);
        assert_eq!(binds(sim, pod("p", 1).guaranteed(cpus)), expected);
    }
}

#[test]
fn the_scope_says_whether_each_container_or_the_whole_pod_needs_one_zone() {
    for (scope, expected) in [("container", true), ("pod", false)] {
        let sim = cluster([node("n", 8).numa(2, SINGLE, scope)]);
        assert_eq!(binds(sim, pod("p", 6).containers(2)), expected, "{scope}");
    }
}

/// A report for the node `n`, whose two zones each have this of one resource, in the older form.
fn reported(resource: &str, amount: &str) -> Sim {
    let resource =
        json!({"name": resource, "capacity": amount, "allocatable": amount, "available": amount});
    let zones = ["node-0", "node-1"]
        .map(|name| json!({"name": name, "type": "Node", "resources": [resource]}));
    let policies = ["SingleNUMANodeContainerLevel"];
    let mut sim =
        cluster([node("n", 8).with(json!({"status": {"allocatable": {"hugepages-1Gi": "8Gi"}}}))]);
    sim.apply(
        Kind::NodeTopology,
        json!({"metadata": {"name": "n"}, "topologyPolicies": policies, "zones": zones}),
    );
    sim
}

#[test]
fn what_the_zones_list_is_aligned_as_the_kubelet_has_it() {
    let cases = [
        ("memory", "4Gi", "6Gi", true, false),
        ("memory", "4Gi", "6Gi", false, true),
        ("hugepages-1Gi", "4Gi", "6Gi", true, false),
        ("cpu", "4", "6", true, false),
        ("cpu", "4", "5500m", true, true),
        (GPU, "4", "6", false, false),
    ];
    for (resource, zone, asked, is_guaranteed, expected) in cases {
        let mut requests = json!({"cpu": "1", "memory": "1Gi"});
        requests[resource] = asked.into();
        let limits = if is_guaranteed { requests.clone() } else { json!({}) };
        let container =
            json!({"name": "main", "resources": {"requests": requests, "limits": limits}});
        let pod = Pod { guaranteed: is_guaranteed, ..pod("p", 0) };
        let pod = pod.with(json!({"spec": {"containers": [container]}}));
        assert_eq!(binds(reported(resource, zone), pod), expected, "{asked} {resource}");
    }
    assert!(binds(reported("cpu", "4"), pod("p", 6)));
}

#[test]
fn a_report_that_is_removed_stops_counting() {
    let mut sim = reported(GPU, "4");
    sim.play([pod("p", 6)]);
    assert_eq!(sim.node_of("p"), None);
    sim.remove(Kind::NodeTopology, "n");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("n"));
}

#[test]
fn a_node_where_the_pod_fits_one_zone_is_preferred_under_every_policy() {
    for policy in ["best-effort", "none"] {
        let mut sim = uneven(policy);
        sim.add_node(zoned("roomy", policy));
        sim.play([pod("p", 3)]);
        assert_eq!(sim.node_of("p"), Some("roomy"), "{policy}");
    }
}

#[test]
fn pods_count_beside_a_report_that_lags_also_after_a_restart() {
    for restarts in [false, true] {
        let mut sim = cluster([zoned("n", SINGLE)]);
        sim.report_lag = MINUTE;
        sim.launch(pod("three", 3).times(2));
        if restarts {
            sim.restart_after(SECOND);
        }
        sim.launch([pod("two", 2)]);
        sim.launch([pod("one", 1)]);
        assert_eq!(sim.running(""), ["one", "three-0", "three-1"]);
    }
}

#[test]
fn a_pod_that_came_and_went_between_two_reports_may_have_kept_another_out_of_its_zone() {
    for restarts in [false, true] {
        let mut sim = cluster([zoned("n", SINGLE)]);
        sim.play([pod("old", 2)]);
        sim.report_lag = MINUTE;
        sim.launch([pod("brief", 2)]);
        sim.launch([pod("pushed", 2)]);
        sim.finish("brief", Phase::Succeeded);
        if restarts {
            sim.restart_after(SECOND);
        }
        sim.play([pod("whole", 4)]);
        assert_eq!(sim.running(""), ["old", "pushed"]);
    }
}

#[test]
fn a_pod_may_have_taken_the_zone_of_one_that_the_report_still_shows() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.play([pod("gone", 1).guaranteed(2)]);
    sim.play([pod("old", 0).guaranteed(1)]);
    sim.play([pod("other", 0).guaranteed(6)]);
    sim.report_lag = MINUTE;
    sim.finish("gone", Phase::Succeeded);
    sim.launch([pod("heir", 4)]);
    sim.play([pod("late", 1).guaranteed(4)]);
    assert_eq!(sim.running(""), ["heir", "old", "other"]);
}

#[test]
fn a_pod_is_not_counted_twice_once_a_report_shows_it() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    (0..4).for_each(|index| sim.play([pod(&format!("p{index}"), 2)]));
    assert_eq!(sim.running("").len(), 4);
}

#[test]
fn a_report_from_before_a_pods_admission_does_not_excuse_it() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.report_lag = MINUTE;
    sim.launch([pod("first", 3)]);
    sim.submit([pod("second", 3)]);
    sim.run_until(|sim| sim.node_of("second").is_some());
    sim.report_zones();
    sim.run_for(SECOND);
    assert!(!binds(sim, pod("p", 2)));
}

#[test]
fn a_gang_of_like_pods_fills_the_zones_at_once() {
    for (gpus, size, expected) in [(2, 4, 4), (3, 2, 2), (1, 8, 8)] {
        let mut sim = cluster([zoned("n", SINGLE)]);
        sim.play(member("g", gpus, size).times(size as usize));
        assert_eq!(sim.running("g").len(), expected);
    }
}

#[test]
fn a_gang_is_kept_off_a_node_that_it_would_fit_in_some_orders_only() {
    // If both small ones come first, they share a zone, and one of the large ones has none.
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.play(gang("g", &[3, 1, 3, 1]));
    assert_eq!(sim.running("g"), NONE);
    sim.add_node(zoned("other", SINGLE));
    sim.settle_and_restart();
    assert_eq!(sim.running("g").len(), 4);
}

#[test]
fn lone_pods_that_fit_in_some_orders_only_wait_for_the_kubelet() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.play([pod("a", 3), pod("b", 3), pod("c", 1), pod("d", 1)]);
    assert!(sim.running("").len() >= 3);
}

#[test]
fn room_that_a_pod_leaves_is_free_when_a_report_says_so() {
    let mut sim = uneven(SINGLE);
    sim.report_lag = MINUTE;
    sim.finish("two", Phase::Succeeded);
    sim.launch([pod("p", 4)]);
    assert_eq!(sim.node_of("p"), None);
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("n"));
}

#[test]
fn enough_is_evicted_to_free_a_zone_whichever_the_victims_are_in() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    // The two of the lowest priority are in different zones.
    for (index, priority) in [0, 5, 0, 5].into_iter().enumerate() {
        sim.play([pod(&format!("old{index}"), 2).priority(priority)]);
    }
    sim.play([pod("p", 4).priority(9)]);
    assert_eq!((sim.node_of("p"), sim.victims().len()), (Some("n"), 3));
}

#[test]
fn nothing_is_evicted_for_a_pod_that_no_zone_could_hold() {
    let mut sim = uneven(SINGLE);
    sim.play([pod("p", 5).priority(9)]);
    sim.assert_waits("p", "Unschedulable", "NUMA");
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_claimant_keeps_its_zone_across_a_restart() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.play([pod("stays", 3).priority(20)]);
    sim.play([pod("old", 4).exits_in(20 * SECOND)]);
    sim.launch([pod("p", 3).priority(9)]);
    sim.restart_after(SECOND);
    sim.play([pod("rival", 2)]);
    assert_eq!((sim.running(""), sim.victims()), (vec!["p", "stays"], vec!["old"]));
}

#[test]
fn a_holder_takes_a_card_of_some_zone() {
    let mut sim = cluster([zoned("n", SINGLE)]);
    sim.report_lag = MINUTE;
    sim.launch([pod("three", 3)]);
    sim.launch(pod("sharer", 0).fraction(600).times(3));
    sim.launch([pod("two", 2)]);
    sim.settle_and_restart();
    assert_eq!(sim.running("").len(), 5);
}
