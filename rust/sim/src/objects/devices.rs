use serde_json::{Value, json};

use super::{NAMESPACE, merge};

pub const GPU_DRIVER: &str = "gpu.nvidia.com";

/// A pool of one slice, named after the node that has it and its driver.
pub fn slice(node: &str, driver: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    json!({
        "metadata": {"name": format!("{node}-{driver}")},
        "spec": {
            "driver": driver,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": devices.into_iter().collect::<Value>(),
        },
    })
}

/// Whole GPUs `gpu-0`, `gpu-1`, ... with the attribute `index`, each with whatever `more` gives for that.
pub fn gpu_slice(node: &str, gpus: u64, more: impl Fn(u64) -> Value) -> Value {
    let device = |index| {
        let mut device = json!({"name": format!("gpu-{index}"), "attributes": {"type": {"string": "gpu"}, "index": {"int": index}}});
        merge(&mut device, &more(index));
        device
    };
    slice(node, GPU_DRIVER, (0..gpus).map(device))
}

/// The class of all of a driver's devices.
pub fn device_class(name: &str, driver: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}]}})
}

/// `devices` is what a claim's spec has under that key.
pub fn device_claim(name: &str, devices: &Value) -> Value {
    json!({"metadata": {"name": name, "namespace": NAMESPACE, "uid": format!("uid-{name}")}, "spec": {"devices": devices}})
}
