//! The ordinary Muster and that of pool `a`, side by side.

mod jobs;
mod nodes;
mod queues;
mod records;

use serde_json::{Value, json};

use crate::stage::*;

const POOL: &str = "muster.sh/pool";
const GPU: &str = "nvidia.com/gpu";

/// With the ordinary nodes `n0` and so on, and the pool's `a0` and so on, of these many GPUs.
fn two_pools(ordinary: &[u32], pooled: &[u32], settings: Value) -> Stage {
    let mut stage = Stage::new(ordinary, settings);
    stage.pools.push("a");
    stage.restart();
    let each = |(&gpus, at)| in_a(node(&format!("a{at}"), gpus, json!({})));
    stage.add(pooled.iter().zip(0..).map(each));
    stage
}

fn in_a(object: Value) -> Value {
    labelled(object, json!({POOL: "a"}))
}

fn for_a(pod: Value) -> Value {
    with(pod, json!({"spec": {"schedulerName": "muster-a"}}))
}

fn in_queue(object: Value, queue: &str) -> Value {
    labelled(object, json!({"muster.sh/queue": queue}))
}

fn member(pod: Value, gang: &str, minimum: u32) -> Value {
    let pod = labelled(pod, json!({"muster.sh/group": gang}));
    annotated(pod, json!({"muster.sh/min-member": minimum.to_string()}))
}

fn urgent(pod: Value) -> Value {
    with(pod, json!({"spec": {"priority": 10}}))
}

fn relabel(stage: &mut Stage, kind: &str, name: &str, pool: Option<&str>) {
    stage.change(kind, name, json!({"metadata": {"labels": {POOL: pool}}}));
}

fn names<'a>(stage: &'a Stage, kind: &str) -> Vec<&'a str> {
    stage.all(kind).iter().map(|it| it["metadata"]["name"].as_str().unwrap()).collect()
}
