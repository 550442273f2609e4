//! On seeded clusters, what was foretold is what then happens.

use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

const QUEUES: [&str; 3] = ["a", "b", "c"];

fn some_queue(dice: &mut ChaCha8Rng, name: &str) -> Value {
    let limit = dice.random_bool(0.3).then(|| json!({GPU: dice.random_range(4..12)}));
    with(guaranteed(name, dice.random_range(0..7)), json!({"spec": {"limit": limit}}))
}

fn some_work(dice: &mut ChaCha8Rng, name: &str, is_timed: bool) -> Vec<Value> {
    let (queue, priority) = (QUEUES[dice.random_range(0..3)], dice.random_range(0..3));
    let limit = format!("{}m", dice.random_range(5..300));
    let pods = gang(name, dice.random_range(1..4), dice.random_range(1..5)).into_iter();
    let pods = pods.map(|it| with(in_queue(it, queue), json!({"spec": {"priority": priority}})));
    pods.map(|pod| if is_timed { timed(pod, &limit) } else { pod }).collect()
}

fn crowded(dice: &mut ChaCha8Rng, is_timed: bool) -> Stage {
    let mut stage = Stage::new(&[8, 4, 4], json!({}));
    stage.add(QUEUES.map(|name| some_queue(dice, name)));
    (0..8).for_each(|number| stage.add(some_work(dice, &format!("w{number}"), is_timed)));
    stage.run(10);
    stage
}

/// By gang, the nodes of those that run.
fn running(stage: &Stage) -> BTreeMap<String, Vec<String>> {
    let mut gangs: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for pod in stage.all("Pod") {
        if let Some(node) = pod["spec"]["nodeName"].as_str() {
            let nodes = gangs
                .entry(pod["metadata"]["labels"]["muster.sh/group"].as_str().unwrap().into())
                .or_default();
            nodes.extend((!nodes.iter().any(|it| it == node)).then(|| node.to_owned()));
            nodes.sort();
        }
    }
    gangs
}

#[test]
fn a_change_starts_and_evicts_just_what_was_foretold() {
    let (mut starts, mut evictions) = (0, 0);
    for seed in 0..100 {
        let dice = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut stage = crowded(dice, false);
        let change = match dice.random_bool(0.5) {
            true => some_work(dice, "new", false),
            false => QUEUES.map(|name| some_queue(dice, name)).into(),
        };
        let objects: Value =
            change.iter().map(|it| with(it.clone(), json!({"metadata": {"uid": null}}))).collect();
        // The scheduler that goes on is a new one too.
        let [_, answer] = stage.answers(&json!({"ask": "what-if", "objects": objects}));
        stage.run(1);
        let mut foretold = running(&stage);
        for row in answer["evict"].as_array().unwrap() {
            evictions += usize::from(foretold.remove(row["name"].as_str().unwrap()).is_some());
        }
        for row in answer["start"].as_array().unwrap() {
            foretold.insert(
                row["name"].as_str().unwrap().into(),
                serde_json::from_value(row["nodes"].clone()).unwrap(),
            );
            starts += 1;
        }
        for object in change {
            stage.put(
                with(object, json!({"metadata": {"creationTimestamp": stage.time(0)}})),
                "MODIFIED",
            );
        }
        stage.run(30);
        assert_eq!(running(&stage), foretold, "seed {seed}: {answer:#}");
    }
    assert!(starts > 10 && evictions > 10, "{starts} starts and {evictions} evictions");
}

#[test]
fn the_shortcuts_for_a_large_cluster_keep_the_first_consequences() {
    let mut stage = Stage::new(&[4, 4], json!({}));
    stage.add([guaranteed("a", 0), guaranteed("c", 0)]);
    stage.add(pods("running", 8, 1, |pod, _| timed(in_queue(pod, "a"), "3h")));
    stage.run(1);
    let patient = |pod| with(in_queue(pod, "a"), json!({"spec": {"preemptionPolicy": "Never"}}));
    stage.add(gang("wide", 2, 4).into_iter().map(patient));
    stage.run(3600);
    let urgent = with(in_queue(pod("urgent", 2), "c"), json!({"metadata": {"uid": null}}));
    let what_if = json!({"ask": "what-if", "objects": [guaranteed("c", 2), urgent]});
    let [quick, full] =
        [false, true].map(|it| stage.ask(with(what_if.clone(), json!({"thorough": it}))));
    assert_eq!(column(&quick["start"], "name"), ["urgent"]);
    assert_eq!((&quick["start"], &quick["evict"]), (&full["start"], &full["evict"]));
    assert!(quick["notes"].to_string().contains("--thorough") && full["notes"] == json!([]));

    let explain = json!({"ask": "explain", "name": "wide"});
    let [quick, full] =
        [false, true].map(|it| stage.ask(with(explain.clone(), json!({"thorough": it}))));
    assert!(
        quick["estimatedStart"].is_string() && quick["estimatedStart"] == full["estimatedStart"]
    );
    assert_has(&quick, json!({"estimate": "later holds and evictions are left out"}));
}

#[test]
fn work_starts_when_it_was_estimated_to() {
    let mut estimates = 0;
    for seed in 0..20 {
        let dice = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut stage = crowded(dice, true);
        let waiting = stage.ask(json!({"ask": "jobs", "waiting": true}));
        let Some(last) =
            waiting["jobs"].as_array().unwrap().iter().rfind(|it| it["position"].is_u64())
        else {
            continue;
        };
        let name = last["name"].as_str().unwrap();
        let [_, answer] = stage.answers(&json!({"ask": "explain", "name": name}));
        stage.run_until(7 * 86_400, |stage| stage.bound(&format!("{name}-")) > 0);
        let times = [-1, 0, 1].map(|slack| json!(stage.time(slack)));
        assert!(times.contains(&answer["estimatedStart"]), "seed {seed}: {times:?} {answer:#}");
        estimates += 1;
    }
    assert!(estimates > 10);
}

#[test]
fn a_forecast_runs_until_nothing_more_would_happen() {
    let mut stage = Stage::new(&[2], json!({}));
    stage.add([timed(pod("first", 2), "1h"), pod("second", 2), pod("third", 2)]);
    let mut forecast = |runtime| {
        stage.ask(json!({"ask": "forecast", "horizon": 86_400, "assumedRuntime": runtime}))
    };
    let (open, assumed) = (forecast(None), forecast(Some(600)));
    assert_eq!(column(&open["events"], "name"), ["first", "second"]);
    assert_eq!(column(&open["waiting"], "name"), ["third"]);
    assert_eq!(column(&assumed["events"], "event"), ["end", "start", "end", "start", "end"]);
    assert_eq!(column(&assumed["series"], "waitingPods"), [2, 1, 0, 0]);
    assert_eq!(column(&assumed["series"], "gpus"), [2, 2, 2, 0]);
    assert_has(&assumed, json!({"stoppedBy": "quiet", "until": stage.time(3600 + 1200 - 6)}));
}
