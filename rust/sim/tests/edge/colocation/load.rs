//! Placement by what nodes really use. A node is hot above 41.6 CPUs, and a new pod counts as 85% of its request.

use super::*;

fn measured(nodes: &[u32], cpus: &[f64]) -> Stage {
    let mut stage = Stage::new(nodes, json!({"load": {"source": "agent"}}));
    stage.report_all(cpus);
    stage
}

#[test]
fn load_plays_no_part_until_it_has_a_source() {
    let mut stage = Stage::new(&[0], json!({}));
    stage.report_all(&[60.0]);
    stage.add([of_cpus("p", 1)]);
    assert_eq!((stage.bound("p"), stage.count("read-metrics")), (1, 0));
}

#[test]
fn a_pod_goes_to_the_coolest_node_and_waits_while_all_are_hot() {
    let mut stage = measured(&[0; 3], &[50.0, 30.0, 10.0]);
    stage.add([of_cpus("first", 1)]);
    stage.report_all(&[50.0; 3]);
    stage.add([of_cpus("second", 1), pod("bare", 0)]);
    assert_eq!(stage.nodes_of(""), ["n2"]);
    stage.assert_waits("second", &["Unschedulable", "load.thresholds"]);
    stage.report_all(&[50.0, 30.0, 50.0]);
    assert_eq!(stage.nodes_of(""), ["n1", "n2", "n1"]);
}

#[test]
fn a_burst_does_not_pile_on_the_one_cool_node() {
    let limited =
        |name: &str| asking(name, json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "10"}}));
    let large = |name: &str| of_cpus(name, 10);
    for (make, expected) in [(&large as &dyn Fn(&str) -> Value, [4, 2]), (&limited, [5, 3])] {
        let mut stage = measured(&[0; 2], &[2.0, 20.0]);
        (0..10).for_each(|index| {
            stage.put(
                with(
                    make(&format!("p{index}")),
                    json!({"metadata": {"creationTimestamp": stage.time(0)}}),
                ),
                "ADDED",
            )
        });
        stage.run(2);
        let count = |node| stage.nodes_of("p").into_iter().filter(|&it| it == node).count();
        assert_eq!(["n0", "n1"].map(count), expected);
    }
}

#[test]
fn a_pod_is_estimated_until_a_reading_shows_it() {
    let mut stage = measured(&[0], &[1.0]);
    stage.add([of_cpus("idle", 40), of_cpus("next", 20)]);
    stage.run(30);
    stage.report_all(&[2.0]);
    stage.restart();
    assert_eq!(stage.bound("next"), 0);
    stage.run(30);
    stage.report_all(&[2.0]);
    assert_eq!(stage.bound("next"), 1);
}

#[test]
fn stale_figures_never_count_as_idle() {
    let mut stage = measured(&[0; 2], &[1.0, 30.0]);
    stage.add([on(of_cpus("old", 44), "n0")]);
    stage.run(100);
    stage.report_all(&[1.0, 30.0]);
    stage.run(180);
    stage.report("n1", 30.0, json!({}));
    stage.add([of_cpus("a", 4), of_cpus("b", 8), of_cpus("c", 8), of_cpus("d", 4)]);
    // The last resort takes only what the requests of its pods would leave.
    assert_eq!(
        ["a", "b", "c", "d"].map(|it| stage.nodes_of(it)),
        [vec!["n1"], vec!["n1"], vec![], vec!["n0"]]
    );
}

#[test]
fn a_hot_node_that_falls_silent_stays_closed() {
    let mut stage = measured(&[0], &[60.0]);
    stage.run(600);
    stage.add([of_cpus("p", 1)]);
    stage.assert_waits("p", &["load.thresholds"]);
    stage.report_all(&[1.0]);
    assert_eq!(stage.bound("p"), 1);
}

#[test]
fn a_pod_is_estimated_while_its_image_is_pulled_and_from_its_containers_start() {
    let mut stage = measured(&[0], &[1.0]);
    let pulling = json!({"status": {"phase": "Pending", "startTime": stage.time(0)}});
    stage.add([with(on(of_cpus("slow", 40), "n0"), pulling), of_cpus("next", 20)]);
    stage.run(150);
    stage.report_all(&[1.0]);
    let running = json!({"name": "main", "state": {"running": {"startedAt": stage.time(0)}}});
    let status = json!({"phase": "Running", "containerStatuses": [running]});
    stage.change("Pod", "slow", json!({"status": status}));
    for expected in [0, 1] {
        stage.run(35);
        stage.report_all(&[1.0]);
        assert_eq!(stage.bound("next"), expected);
    }
}

#[test]
fn load_does_not_keep_a_queue_out_of_its_reservation() {
    let mut stage = measured(&[8], &[60.0]);
    let spec = json!({"queue": "own", "count": 1, "resources": {GPU: 4}});
    stage.add([queue("own", json!({})), reservation("r", spec)]);
    stage.add([in_queue(pod("user", 4), "own"), pod("other", 4)]);
    assert_eq!(["user", "other"].map(|it| stage.bound(it)), [1, 0]);
}

#[test]
fn a_pod_that_asks_for_a_whole_node_gets_one_that_is_empty_and_cool() {
    let mut stage = measured(&[0; 2], &[50.0, 1.0]);
    stage.add([of_cpus("whole", 64)]);
    assert_eq!(stage.nodes_of("whole"), ["n1"]);
}

#[test]
fn a_guarantee_is_reclaimed_on_a_hot_node_and_nothing_is_evicted_for_load_alone() {
    let mut stage = measured(&[8], &[1.0]);
    stage.add([queue("sure", json!({"guarantee": {GPU: 8}})), pod("borrower", 4)]);
    stage.report_all(&[60.0]);
    stage.add([in_queue(pod("fits", 4), "sure")]);
    assert_eq!((stage.bound("fits"), stage.causes()), (0, vec![]));
    stage.remove("Pod", "fits");
    stage.add([in_queue(pod("owner", 8), "sure")]);
    assert_eq!((stage.bound("owner"), stage.causes()), (1, vec!["Guarantee"]));
}

#[test]
fn what_batch_pods_use_keeps_no_service_away() {
    let mut stage = measured(&[0], &[]);
    stage.report("n0", 55.0, json!({"batch": usage(40.0)}));
    stage.add([of_cpus("service", 8)]);
    assert_eq!(stage.bound("service"), 1);
}

#[test]
fn the_metrics_api_is_polled_and_scheduling_goes_on_without_it() {
    let mut stage = Stage::new(&[0; 2], json!({"load": {"source": "metrics"}}));
    stage.add([of_cpus("blind", 1)]);
    let item = |name, cpu| json!({"metadata": {"name": name}, "timestamp": stage.time(30), "window": "20s", "usage": {"cpu": cpu, "memory": "1024Ki"}});
    let list =
        json!({"items": [item("n0", "1000000n"), item("n1", "50000000000n"), item("gone", "1")]});
    stage.served.insert("/apis/metrics.k8s.io/v1beta1/nodes".into(), list);
    stage.run(60);
    stage.add([of_cpus("seeing", 1), with(of_cpus("hot", 1), json!({"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]}}}}}))]);
    assert_eq!((stage.nodes_of(""), stage.count("read-metrics")), (vec!["n0", "n0"], 3));
    stage.configure(json!({"load": {"source": "none"}}));
    stage.run(100);
    assert_eq!((stage.bound("hot"), stage.count("read-metrics")), (1, 3));
}
