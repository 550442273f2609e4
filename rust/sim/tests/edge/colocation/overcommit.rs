//! Batch resources.

use super::*;

const CPU: &str = "kubernetes.io/batch-cpu";
const MEMORY: &str = "kubernetes.io/batch-memory";

fn overcommitted() -> Stage {
    Stage::new(&[0], json!({"overcommit": {"enabled": true}}))
}

/// What the node then shows.
fn reclaim(stage: &mut Stage, cpus: f64) -> Value {
    stage.report("n0", 10.0, json!({"reclaimable": usage(cpus)}));
    stage.run(60);
    shown(stage)
}

fn shown(stage: &Stage) -> Value {
    let status = &stage.get("Node", "n0")["status"];
    assert_eq!(status["capacity"][CPU], status["allocatable"][CPU]);
    status["allocatable"][CPU].clone()
}

#[test]
fn they_are_written_only_on_a_real_change() {
    let mut stage = overcommitted();
    let published =
        [30.0, 32.5, 27.5, 26.0, 0.5, 0.6, 0.0, 1000.0].map(|it| reclaim(&mut stage, it));
    assert_eq!(published, ["30000", "30000", "30000", "26000", "500", "500", "0", "64000"]);
    assert_eq!(stage.count("batch-resources"), 5);
    assert_eq!(stage.get("Node", "n0")["status"]["allocatable"][MEMORY], "1073741824");
    stage.assert_quiet_after_restart();
}

#[test]
fn they_are_withdrawn_when_figures_are_stale_or_absent_or_it_is_turned_off() {
    let ends: [&dyn Fn(&mut Stage); 4] = [
        &|stage| stage.run(841),
        &|stage| stage.report_all(&[10.0]),
        &|stage| stage.remove("NodeUsage", "n0"),
        &|stage| stage.configure(json!({"overcommit": {"enabled": false}})),
    ];
    for end in ends {
        let mut stage = overcommitted();
        assert_eq!(reclaim(&mut stage, 30.0), "30000");
        stage.restart();
        end(&mut stage);
        assert_eq!((shown(&stage), stage.count("batch-resources")), (Value::Null, 2));
    }
}

#[test]
fn those_that_another_has_published_are_left_alone() {
    let mut stage = Stage::new(&[0], json!({}));
    stage.change(
        "Node",
        "n0",
        json!({"status": {"capacity": {CPU: "7"}, "allocatable": {CPU: "7"}}}),
    );
    assert_eq!(reclaim(&mut stage, 30.0), "7");
}

#[test]
fn a_refused_write_is_tried_again_and_holds_nothing_else_up() {
    let mut stage = overcommitted();
    stage.forbidden = vec!["batch-resources"];
    assert_eq!(reclaim(&mut stage, 30.0), Value::Null);
    stage.add([of_cpus("p", 1)]);
    assert!(stage.bound("p") == 1 && stage.count("batch-resources") < 10);
    stage.forbidden.clear();
    stage.run(31);
    assert_eq!(shown(&stage), "30000");
}

#[test]
fn batch_pods_run_on_a_node_that_is_fully_reserved_within_their_queues_limit() {
    let mut stage = overcommitted();
    let batch = |name: &str| in_queue(asking(name, json!({"requests": {CPU: "8000"}})), "batch");
    stage.add([of_cpus("service", 64), queue("batch", json!({"limit": {CPU: 24000}}))]);
    stage.add((0..4).map(|index| batch(&format!("batch-{index}"))));
    stage.assert_waits("batch-0", &["Unschedulable", "only while overcommit is on"]);
    reclaim(&mut stage, 20.0);
    assert_eq!(stage.bound("batch"), 2);
    reclaim(&mut stage, 40.0);
    stage.assert_waits("batch-3", &["OverLimit"]);
}

#[test]
fn no_pod_is_bound_to_room_that_is_just_being_withdrawn() {
    let mut stage = overcommitted();
    reclaim(&mut stage, 20.0);
    stage.report("n0", 10.0, json!({"reclaimable": usage(4.0)}));
    stage.add([asking("batch", json!({"requests": {CPU: "8000"}}))]);
    assert_eq!((shown(&stage), stage.bound("batch")), (json!("4000"), 0));
}
