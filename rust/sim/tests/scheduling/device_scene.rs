//! Setting up cases with DRA.

pub use muster_kube::Kind;
pub use muster_sim::{GPU_DRIVER, device_claim, device_class, gpu_slice, merge, slice};

pub use crate::scene::*;

/// A node for each slice that names one, and the classes `gpu` and `nic`.
pub fn equipped(slices: impl IntoIterator<Item = Value>) -> Sim {
    let mut sim = cluster([]);
    sim.apply(Kind::DeviceClass, device_class("gpu", GPU_DRIVER));
    sim.apply(Kind::DeviceClass, device_class("nic", "nic.example.com"));
    for slice in slices {
        if let Some(name) = slice["spec"]["nodeName"].as_str().filter(|name| !name.is_empty()) {
            sim.add_node(node(name, 0).with(json!({})));
        }
        sim.apply(Kind::DeviceSlice, slice);
    }
    sim
}

/// Nodes `n0`, `n1`, ... with so many plain GPUs.
pub fn gpu_nodes(count: usize, gpus: u64) -> Sim {
    equipped((0..count).map(|index| gpu_slice(&format!("n{index}"), gpus, |_| Value::Null)))
}

/// What `exactly` or an alternative says.
pub fn some(class: &str, count: u64, more: Value) -> Value {
    let mut request =
        json!({"deviceClassName": class, "allocationMode": "ExactCount", "count": count});
    merge(&mut request, &more);
    request
}

pub fn only(request: Value) -> Value {
    json!({"requests": [{"name": "main", "exactly": request}]})
}

pub fn gpus(count: u64) -> Value {
    only(some("gpu", count, Value::Null))
}

pub fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

pub fn gibibytes(count: u64) -> Value {
    only(some("gpu", 1, json!({"capacity": {"requests": {"memory": format!("{count}Gi")}}})))
}

/// For a GPU of 40 GiB that is handed out in steps of 5.
pub fn shareable(_: u64) -> Value {
    let policy = json!({"default": "40Gi", "validRange": {"min": "5Gi", "step": "5Gi"}});
    json!({"allowMultipleAllocations": true, "capacity": {"memory": {"value": "40Gi", "requestPolicy": policy}}})
}

/// Cards that can be used whole, or cut into seven slices, or into 4g and 3g.
pub fn mig_slice(node: &str, cards: u64) -> Value {
    let parts = |range: std::ops::Range<u64>| -> Value {
        range.map(|part| (format!("part-{part}"), json!({"value": "1"}))).collect()
    };
    let device = |card: u64, profile: &str, range: std::ops::Range<u64>| {
        json!({
            "name": format!("gpu-{card}-{}-{}", &profile[..2], range.start),
            "attributes": {"profile": {"string": profile}},
            "consumesCounters": [{"counterSet": format!("card-{card}"), "counters": parts(range)}],
        })
    };
    let devices = (0..cards).flat_map(|card| {
        let larger = [("7g.40gb", 0..7), ("4g.20gb", 0..4), ("3g.20gb", 0..3), ("3g.20gb", 4..7)];
        (0..7)
            .map(|part| ("1g.5gb", part..part + 1))
            .chain(larger)
            .map(move |(profile, range)| device(card, profile, range))
    });
    let mut slice = slice(node, GPU_DRIVER, devices);
    slice["spec"]["sharedCounters"] = (0..cards)
        .map(|card| json!({"name": format!("card-{card}"), "counters": parts(0..7)}))
        .collect();
    slice
}

pub fn profile(name: &str) -> Value {
    only(some(
        "gpu",
        1,
        selecting(&format!("device.attributes['{GPU_DRIVER}'].profile == '{name}'")),
    ))
}

/// A claim that another scheduler has given a GPU of this node.
pub fn allocated(name: &str, node: &str, device: &str) -> Value {
    let mut claim = device_claim(name, &gpus(1));
    let result = json!({"request": "main", "driver": GPU_DRIVER, "pool": node, "device": device});
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    claim["status"] = json!({"allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}});
    claim
}

pub fn allocation<'s>(sim: &'s Sim, claim: &str) -> &'s Value {
    &sim.status(Kind::DeviceClaim, claim)["allocation"]
}

/// The names of a claim's devices.
pub fn given<'s>(sim: &'s Sim, claim: &str) -> Vec<&'s str> {
    let results = allocation(sim, claim)["devices"]["results"].as_array().into_iter().flatten();
    results.map(|result| result["device"].as_str().unwrap()).collect()
}
