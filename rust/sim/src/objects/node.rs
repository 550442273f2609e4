use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{DRIVER, GPU, HOST, merge};

/// The kubelet's topology manager. The node's GPUs and CPUs are parted evenly among the zones.
#[derive(Clone, Copy, Debug)]
pub struct Numa {
    pub zones: u64,
    pub policy: &'static str,
    pub scope: &'static str,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub gpus: u64,
    pub cpus: u64,
    pub gibibytes: u64,
    pub pods: u64,
    pub card_mebibytes: u64,
    pub labels: BTreeMap<String, String>,
    pub cordoned: bool,
    /// Holders here never report a card.
    pub stalls_holders: bool,
    pub numa: Option<Numa>,
    pub attach_limit: Option<usize>,
    pub extra: Value,
}

/// A node with this many GPUs, and plenty of all else.
pub fn node(name: &str, gpus: u64) -> Node {
    Node {
        name: name.to_owned(),
        gpus,
        cpus: 64,
        gibibytes: 512,
        pods: 110,
        card_mebibytes: 40_960,
        labels: BTreeMap::from([(HOST.to_owned(), name.to_owned())]),
        cordoned: false,
        stalls_holders: false,
        numa: None,
        attach_limit: None,
        extra: Value::Null,
    }
}

impl Node {
    pub fn host(self, cpus: u64, gibibytes: u64) -> Self {
        Self { cpus, gibibytes, ..self }
    }

    pub fn card(self, card_mebibytes: u64) -> Self {
        Self { card_mebibytes, ..self }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn numa(self, zones: u64, policy: &'static str, scope: &'static str) -> Self {
        Self { numa: Some(Numa { zones, policy, scope }), ..self }
    }

    pub fn attaches(self, limit: usize) -> Self {
        Self { attach_limit: Some(limit), ..self }
    }

    pub fn with(mut self, extra: Value) -> Self {
        merge(&mut self.extra, &extra);
        self
    }

    /// Its CSINode, if it has an attach limit.
    pub(crate) fn csi_manifest(&self) -> Option<Value> {
        let count = self.attach_limit?;
        let driver = json!({"name": DRIVER, "nodeID": self.name, "allocatable": {"count": count}});
        Some(json!({"metadata": {"name": self.name}, "spec": {"drivers": [driver]}}))
    }

    pub(crate) fn manifest(&self) -> Value {
        let allocatable = json!({
            GPU: self.gpus.to_string(),
            "cpu": self.cpus.to_string(),
            "memory": format!("{}Gi", self.gibibytes),
            "pods": self.pods.to_string(),
        });
        let mut manifest = json!({
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"unschedulable": self.cordoned},
            "status": {"allocatable": allocatable},
        });
        manifest["metadata"]["labels"]["nvidia.com/gpu.memory"] =
            self.card_mebibytes.to_string().into();
        merge(&mut manifest, &self.extra);
        manifest
    }
}
