//! Storage. The checker and the controllers go by the manifests, as these change in the API.

use serde_json::{Value, json};

use super::{NAMESPACE, merge};

/// The one CSI driver.
pub const DRIVER: &str = "disk.example.com";
/// The class whose volumes the driver provisions.
pub const DYNAMIC: &str = "dynamic";
/// The class whose volumes are made beforehand.
pub const STATIC: &str = "static";

/// A StorageClass that waits for the first consumer.
pub fn class(name: &str, provisioner: &str) -> Value {
    json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"})
}

#[derive(Clone, Debug)]
pub struct Claim(pub(crate) Value);

/// A claim that is not bound.
pub fn claim(name: &str, class: &str, gibibytes: u64) -> Claim {
    Claim(json!({
        "metadata": {"name": name, "namespace": NAMESPACE, "uid": format!("uid-{name}")},
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "volumeMode": "Filesystem",
            "resources": {"requests": {"storage": format!("{gibibytes}Gi")}},
        },
        "status": {"phase": "Pending"},
    }))
}

impl Claim {
    pub fn for_one_pod(self) -> Self {
        self.with(json!({"spec": {"accessModes": ["ReadWriteOncePod"]}}))
    }

    pub fn with(mut self, extra: Value) -> Self {
        merge(&mut self.0, &extra);
        self
    }
}

#[derive(Clone, Debug)]
pub struct Volume(pub(crate) Value);

/// A free volume of the static class, which every node can reach.
pub fn volume(name: &str, gibibytes: u64) -> Volume {
    Volume(json!({
        "metadata": {"name": name, "uid": format!("uid-{name}")},
        "spec": {
            "storageClassName": STATIC,
            "accessModes": ["ReadWriteOnce"],
            "volumeMode": "Filesystem",
            "capacity": {"storage": format!("{gibibytes}Gi")},
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
        "status": {"phase": "Available"},
    }))
}

impl Volume {
    /// Only nodes with this label can reach it.
    pub fn at(self, key: &str, value: &str) -> Self {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        self.with(json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}))
    }

    pub fn with(mut self, extra: Value) -> Self {
        merge(&mut self.0, &extra);
        self
    }
}

/// Reads a size that the simulator wrote.
pub fn gibibytes(size: &Value) -> u64 {
    let digits = size.as_str().and_then(|size| size.strip_suffix("Gi"));
    digits.and_then(|digits| digits.parse().ok()).expect("a size is in whole Gi")
}
