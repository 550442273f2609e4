//! Moving pods off nodes that stay hot. A destination must stay below 35.2 CPUs.

use super::*;

fn set(name: &str) -> Value {
    object("apps/v1", "ReplicaSet", name, json!({"replicas": 1}))
}

fn replica(name: &str, of: &str) -> Value {
    labelled(owned(of_cpus(name, 2), &set(of)), json!({"app": of}))
}

/// With the pod `web-0` on `n0`.
fn serving(nodes: usize, rebalancing: Value) -> Stage {
    let rebalancing = with(json!({"enabled": true}), rebalancing);
    let mut stage = Stage::new(
        &vec![0; nodes],
        json!({"load": {"source": "agent"}, "rebalancing": rebalancing}),
    );
    stage.add([set("web"), on(replica("web-0", "web"), "n0")]);
    stage
}

/// Each node uses so much by itself, and each pod `each`.
fn measure(stage: &mut Stage, minutes: u32, own: &[f64], each: f64) {
    for _ in 0..minutes {
        for (own, at) in own.iter().zip(0..) {
            let (node, pods) = (format!("n{at}"), stage.all("Pod"));
            let here = pods.iter().filter(|it| it["spec"]["nodeName"] == *node);
            let entry = |it: &&Value| {
                with(usage(each), json!({"namespace": "team", "name": it["metadata"]["name"]}))
            };
            let pods: Vec<_> = here.map(entry).collect();
            stage.report(&node, own + each * pods.len() as f64, json!({"pods": pods}));
        }
        stage.run(60);
    }
}

#[test]
fn a_pod_is_moved_off_a_node_that_stays_hot_once_its_destination_is_held() {
    let mut stage = serving(3, json!({}));
    measure(&mut stage, 4, &[40.0, 28.0, 5.0], 10.0);
    measure(&mut stage, 1, &[20.0, 28.0, 5.0], 10.0);
    measure(&mut stage, 5, &[40.0, 28.0, 5.0], 10.0);
    assert_eq!(stage.bound("web-0"), 1);
    measure(&mut stage, 1, &[40.0, 28.0, 5.0], 10.0);
    let purposes = stage.requests.iter().map(|it| it.purpose);
    let order: Vec<_> = purposes.filter(|it| ["record", "evict"].contains(it)).collect();
    assert_eq!((order, stage.causes()), (vec!["record", "evict"], vec!["Rebalanced"]));

    stage.restart();
    stage.add([of_cpus("greedy", 63)]);
    stage.report_all(&[1.0, 28.0, 5.0]);
    stage.remove("Pod", "greedy");
    stage.add([replica("web-1", "web")]);
    assert_eq!((stage.nodes_of("web"), stage.all("GangRecord").len()), (vec!["n2"], 0));
}

#[test]
fn a_pod_that_would_heat_any_node_stays_where_it_is() {
    let mut stage = serving(2, json!({}));
    measure(&mut stage, 60, &[10.0, 2.0], 34.0);
    assert_eq!(stage.nodes_of("web"), ["n0"]);
}

#[test]
fn a_pod_is_not_moved_back_even_by_a_new_leader() {
    let mut stage = serving(2, json!({"noReturnFor": "2h"}));
    measure(&mut stage, 7, &[40.0, 5.0], 10.0);
    stage.add([replica("web-1", "web")]);
    stage.restart();
    measure(&mut stage, 110, &[5.0, 40.0], 10.0);
    assert_eq!(stage.nodes_of("web"), ["n1"]);
    measure(&mut stage, 15, &[5.0, 40.0], 10.0);
    assert_eq!(stage.causes().len(), 2);
}

#[test]
fn only_what_would_come_back_and_may_be_evicted_is_moved() {
    let mut stage = serving(2, json!({}));
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "b",
        json!({"selector": {"matchLabels": {"app": "web"}}}),
    );
    let firm = labelled(
        in_queue(replica("db-0", "db"), "sure"),
        json!({"muster.sh/preemptible": "false"}),
    );
    stage.add([
        with(budget, json!({"status": {"disruptionsAllowed": 0}})),
        queue("sure", json!({"guarantee": {"cpu": 8}})),
        set("db"),
    ]);
    stage.report_all(&[0.0, 60.0]);
    stage.add([firm, of_cpus("bare", 2)]);
    measure(&mut stage, 20, &[40.0, 5.0], 5.0);
    assert_eq!(stage.nodes_of(""), ["n0"; 3]);
    stage.change("PodDisruptionBudget", "b", json!({"status": {"disruptionsAllowed": 1}}));
    measure(&mut stage, 20, &[40.0, 5.0], 5.0);
    assert_eq!(["web", "db", "bare"].map(|it| stage.bound(it)), [0, 1, 1]);
}

#[test]
fn moves_keep_to_their_hourly_limit_across_a_restart() {
    let mut stage = serving(3, json!({"maxMovesPerHour": 2}));
    stage.add((1..5).map(|index| on(replica(&format!("web-{index}"), "web"), "n0")));
    measure(&mut stage, 30, &[45.0, 5.0, 5.0], 2.0);
    stage.restart();
    measure(&mut stage, 30, &[45.0, 5.0, 5.0], 2.0);
    assert_eq!(stage.causes().len(), 2);
    measure(&mut stage, 10, &[45.0, 5.0, 5.0], 2.0);
    assert_eq!(stage.causes().len(), 3);
}

#[test]
fn nothing_is_moved_whose_hold_cannot_be_stored_or_in_a_dry_run() {
    let mut stage = serving(2, json!({"dryRun": true}));
    measure(&mut stage, 7, &[40.0, 5.0], 10.0);
    assert!(matches!(stage.told("WouldRebalance")[..], [only] if only.contains("to node n1")));
    assert_eq!(stage.count("record"), 0);
    stage.forbidden = vec!["record"];
    stage.configure(json!({"rebalancing": {"dryRun": false}}));
    measure(&mut stage, 10, &[40.0, 5.0], 10.0);
    assert!(stage.count("record") > 0 && stage.bound("web") == 1);
}

#[test]
fn pods_are_read_from_the_metrics_api_only_for_a_node_that_has_stayed_hot() {
    let mut stage = serving(2, json!({}));
    stage.configure(json!({"load": {"source": "metrics"}}));
    let root = "/apis/metrics.k8s.io/v1beta1";
    let pod = json!({"metadata": {"namespace": "team", "name": "web-0"}, "containers": [{"usage": usage(10.0)}]});
    stage.served.insert(format!("{root}/namespaces/team/pods"), json!({"items": [pod]}));
    for _ in 0..7 {
        let item = |name, cpus| json!({"metadata": {"name": name}, "timestamp": stage.time(0), "usage": usage(cpus)});
        stage
            .served
            .insert(format!("{root}/nodes"), json!({"items": [item("n0", 50.0), item("n1", 5.0)]}));
        stage.run(60);
    }
    let reads = stage.requests.iter().filter(|it| it.path.ends_with("team/pods")).count();
    assert_eq!((reads, stage.causes()), (1, vec!["Rebalanced"]));
}

#[test]
fn a_batch_pod_is_not_moved() {
    let settings = json!({"load": {"source": "agent"}, "rebalancing": {"enabled": true}});
    let mut stage = Stage::new(&[], settings);
    let batch = json!({"kubernetes.io/batch-cpu": "2000"});
    let lending = |name| with(node(name, 0, json!({})), json!({"status": {"allocatable": batch}}));
    let job = owned(asking("job-0", json!({"requests": batch})), &set("job"));
    stage.add([lending("n0"), lending("n1"), set("job"), on(job, "n0")]);
    measure(&mut stage, 10, &[50.0, 5.0], 2.0);
    assert_eq!((stage.bound("job-0"), stage.causes()), (1, vec![]));
}
