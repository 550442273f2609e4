use muster_kube::Kind;

use crate::scene::*;

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(name: &str, cpu: &str) -> Value {
    let mut container = container(name, cpu);
    container["restartPolicy"] = "Always".into();
    container
}

/// The CPU that a running pod with this manifest is charged.
fn charge(manifest: Value) -> Value {
    let mut sim = cluster([node("n", 0)]);
    sim.add_queue(queue("default"));
    sim.play([pod("p", 0).with(manifest)]);
    sim.status(Kind::Queue, "default")["allocated"]["cpu"].clone()
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let spec = |init: [Value; 2]| json!({"spec": {"initContainers": init, "containers": [container("main", "3")]}});
    assert_eq!(charge(spec([sidecar("s", "2"), container("i", "5")])), "7");
    assert_eq!(charge(spec([container("i", "6"), sidecar("s", "2")])), "6");
    assert_eq!(charge(spec([container("i", "1"), sidecar("s", "2")])), "5");
}

#[test]
fn pod_level_requests_replace_the_containers_and_overhead_comes_on_top() {
    let spec = json!({"containers": [container("main", "1")], "resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "250m"}});
    assert_eq!(charge(json!({"spec": spec})), "4250m");
}

#[test]
fn a_resize_counts_at_its_larger_size_unless_it_is_infeasible() {
    let resize = |wanted: &str, actual: &str, conditions: Value| {
        let status = json!({"name": "main", "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": actual}});
        charge(
            json!({"spec": {"containers": [container("main", wanted)]}, "status": {"containerStatuses": [status], "conditions": conditions}}),
        )
    };
    assert_eq!(resize("2", "6", json!([])), "6");
    assert_eq!(
        resize(
            "6",
            "2",
            json!([{"type": "PodResizePending", "status": "True", "reason": "Deferred"}])
        ),
        "6"
    );
    assert_eq!(
        resize(
            "6",
            "2",
            json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}])
        ),
        "2"
    );
}

#[test]
fn a_terminating_pods_memory_is_not_free() {
    let mut sim = cluster([node("n", 1).host(8, 16)]);
    sim.play([pod("old", 0).fraction(250).host(0, 12).exits_in(5 * MINUTE)]);
    sim.delete("old");
    sim.submit([pod("new", 0).fraction(250).host(0, 8)]);
    sim.run_for(4 * MINUTE);
    sim.assert_waits("new", "Unschedulable", "terminating pods still had the room");
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["new"]);
}

#[test]
fn a_node_that_shrinks_below_its_use_stops_only_what_needs_that_resource() {
    let mut sim = cluster([node("n", 4)]);
    sim.play(pod("old", 1).times(4));
    sim.change_node("n", |node| node.gpus = 3);
    sim.play([pod("gpu", 1), pod("cpu", 0).host(1, 1)]);
    assert_eq!((sim.node_of("gpu"), sim.node_of("cpu")), (None, Some("n")));
    sim.delete("old-0");
    sim.settle();
    assert_eq!(sim.node_of("gpu"), None);
    sim.delete("old-1");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("gpu"), Some("n"));
    assert_eq!(sim.evicted, NONE);
}

#[test]
fn other_schedulers_pods_and_the_pod_count_take_room() {
    let mut sim = cluster([Node { pods: 3, ..node("n", 4) }]);
    sim.play([pod("theirs", 3).foreign_on("n"), pod("big", 2)]);
    sim.assert_waits("big", "Unschedulable", "1 free in all");
    sim.play(pod("small", 0).times(3));
    assert_eq!(sim.running("small").len(), 2);
    sim.assert_waits("small-2", "Unschedulable", "pods was scarcest");
}

#[test]
fn an_extended_resource_is_found_whichever_kind_is_listed_first() {
    for seed in 0..20 {
        let mut sim = Sim::new(seed);
        nodes(10, 1).into_iter().for_each(|node| sim.add_node(node));
        sim.change_node("n7", |node| {
            node.extra = json!({"status": {"allocatable": {"rdma/hca": "1"}}})
        });
        sim.play(pod("p", 0).with(json!({"spec": {"containers": [{"resources": {"requests": {"rdma/hca": "1"}}}]}})).times(2));
        assert_eq!((sim.node_of("p-0"), sim.node_of("p-1")), (Some("n7"), None));
    }
}

#[test]
fn a_full_node_that_was_not_ready_or_gone_is_still_full() {
    let mut sim = cluster([node("n", 2)]);
    sim.play([pod("old", 2)]);
    sim.add_node(
        node("n", 2)
            .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})),
    );
    sim.play([pod("new", 1)]);
    sim.assert_waits("new", "Unschedulable", "not being ready");
    sim.remove(Kind::Node, "n");
    sim.settle();
    sim.assert_waits("new", "Unschedulable", "no nodes");
    sim.add_node(node("n", 2));
    sim.settle_and_restart();
    sim.assert_waits("new", "Unschedulable", "no suitable node has room");
}

fn affinity(terms: Value) -> Value {
    json!({"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}})
}

#[test]
fn node_affinity_has_all_its_operators() {
    let expression = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let cases = [
        (json!([expression("gen", "In", &["7", "9"])]), Some("b")),
        (json!([expression("gen", "NotIn", &["5", "9"])]), Some("c")),
        (json!([expression("gen", "Gt", &["5"])]), Some("b")),
        (json!([expression("gen", "Lt", &["9"])]), Some("a")),
        (json!([expression("gen", "DoesNotExist", &[])]), Some("c")),
        (json!([expression("other", "Exists", &[]), expression("gen", "In", &["9"])]), Some("b")),
        (
            json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c"]}]}]),
            Some("c"),
        ),
        (json!([{}]), None),
    ];
    for (terms, expected) in cases {
        let mut sim =
            cluster([node("a", 1).label("gen", "5"), node("b", 1).label("gen", "9"), node("c", 1)]);
        sim.play([pod("p", 1).with(affinity(terms.clone()))]);
        assert_eq!(sim.node_of("p"), expected, "{terms}");
    }
}

#[test]
fn a_selector_that_matches_nothing_is_named_and_a_new_label_mends_it() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("p", 1).select("zone", "east")]);
    sim.assert_waits("p", "Unschedulable", "zone=east");
    sim.add_node(node("n", 1).label("zone", "east"));
    sim.settle();
    assert_eq!(sim.node_of("p"), Some("n"));
}

#[test]
fn hard_taints_must_be_tolerated() {
    let taints = json!([{"key": "team", "value": "x", "effect": "NoSchedule"}, {"key": "soft", "effect": "PreferNoSchedule"}]);
    let cases = [
        (json!([]), false),
        (json!([{"key": "team", "value": "x"}]), true),
        (json!([{"key": "team", "value": "y"}]), false),
        (json!([{"key": "team", "operator": "Exists", "effect": "NoExecute"}]), false),
        (json!([{"key": "team", "operator": "Exists", "effect": "PreferNoSchedule"}]), false),
        (json!([{"operator": "Exists"}]), true),
    ];
    for (tolerations, binds) in cases {
        let mut sim = cluster([node("n", 1).with(json!({"spec": {"taints": taints}}))]);
        sim.play([pod("p", 1).with(json!({"spec": {"tolerations": tolerations}}))]);
        assert_eq!(sim.node_of("p").is_some(), binds, "{tolerations}");
        assert_eq!(sim.message("p").contains("team=x:NoSchedule"), !binds);
    }
}

#[test]
fn host_ports_clash_by_protocol_and_address() {
    let with_port = |name, protocol, address| {
        let port = json!({"hostPort": 80, "protocol": protocol, "hostIP": address});
        pod(name, 0).with(json!({"spec": {"containers": [{"ports": [port]}]}}))
    };
    let mut sim = cluster([node("n", 0)]);
    sim.play([
        with_port("a", "TCP", "10.0.0.1"),
        with_port("b", "TCP", "10.0.0.2"),
        with_port("c", "UDP", ""),
        with_port("d", "TCP", "0.0.0.0"),
        with_port("e", "UDP", "10.0.0.1"),
    ]);
    assert_eq!(sim.running(""), ["a", "b", "c"]);
    sim.assert_waits("d", "Unschedulable", "host port");
}

#[test]
fn a_gated_pod_is_left_alone_and_keeps_its_gang_waiting() {
    let mut sim = cluster([node("n", 2)]);
    sim.play([
        pod("a", 1).gang("g", 2),
        pod("b", 1).gang("g", 2).with(json!({"spec": {"schedulingGates": [{"name": "x"}]}})),
    ]);
    sim.assert_waits("a", "WaitingForMembers", "1 of 2, and 1 more gated");
    assert_eq!(sim.message("b"), "");
    sim.change_pod("b", |pod| Pod { extra: Value::Null, ..pod });
    sim.settle();
    assert_eq!(sim.running(""), ["a", "b"]);
}

#[test]
fn a_running_pods_anti_affinity_is_kept() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "noisy"}}, "topologyKey": "zone"});
    let repels = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    let mut sim = cluster([
        node("a", 1).label("zone", "1"),
        node("b", 1).label("zone", "1"),
        node("c", 1).label("zone", "2"),
    ]);
    sim.submit([pod("shy", 0).foreign_on("a").with(repels)]);
    sim.play(pod("noisy", 1).label("app", "noisy").times(2).into_iter().chain([pod("quiet", 1)]));
    assert_eq!(
        [sim.node_of("noisy-0"), sim.node_of("noisy-1"), sim.node_of("quiet")],
        [Some("c"), None, Some("a")]
    );
    sim.delete("shy");
    sim.settle();
    assert_eq!(sim.node_of("noisy-1"), Some("b"));
}

#[test]
fn pack_fills_nodes_and_spread_levels_them() {
    for (strategy, expected) in [("pack", [4, 2, 0]), ("spread", [2, 2, 2])] {
        let mut sim = cluster(nodes(3, 4));
        sim.configure(json!({"placement": {"strategy": strategy}}));
        sim.play(pod("p", 1).times(6));
        assert_eq!(["n0", "n1", "n2"].map(|node| sim.cluster.pods_on(node).count()), expected);
    }
}

#[test]
fn pack_keeps_pods_without_gpus_off_gpu_nodes() {
    let mut sim = cluster([node("a-gpu", 1), node("b-cpu", 0)]);
    sim.play([pod("gpu", 1).host(8, 8), pod("plain", 0).host(1, 1)]);
    assert_eq!(sim.node_of("plain"), Some("b-cpu"));
}
