//! What a scenario is made of. The typed fields are what the checker goes by; `with` adds any other
//! JSON, which only the scheduler reads.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

pub const GPU: &str = "nvidia.com/gpu";
pub const NAMESPACE: &str = "team";
pub const SYSTEM: &str = "muster-system";

/// Merges objects key by key, and replaces anything else.
pub fn merge(into: &mut Value, patch: &Value) {
    match (into, patch) {
        (_, Value::Null) => {}
        (Value::Object(into), Value::Object(patch)) => {
            patch
                .iter()
                .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, patch) => *into = patch.clone(),
    }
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
        labels: BTreeMap::new(),
        cordoned: false,
        stalls_holders: false,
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

    pub fn with(mut self, extra: Value) -> Self {
        merge(&mut self.extra, &extra);
        self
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Thousandths(u64),
    Mebibytes(u64),
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub gpus: u64,
    pub cpus: u64,
    pub gibibytes: u64,
    pub share: Option<Share>,
    pub cards: u64,
    pub queue: Option<String>,
    pub gang: Option<String>,
    pub min_member: Option<u64>,
    pub priority: i32,
    pub protected: bool,
    pub selector: BTreeMap<String, String>,
    /// Another scheduler's.
    pub foreign: bool,
    /// It is created on this node.
    pub node: Option<String>,
    /// A controller makes another when it is deleted or fails.
    pub recreated: bool,
    /// How long it takes to go once deleted.
    pub exit_time: i64,
    pub extra: Value,
}

/// A pod of Muster's that asks for this many whole GPUs.
pub fn pod(name: &str, gpus: u64) -> Pod {
    Pod {
        name: name.to_owned(),
        namespace: NAMESPACE.to_owned(),
        gpus,
        cpus: 0,
        gibibytes: 0,
        share: None,
        cards: 1,
        queue: None,
        gang: None,
        min_member: None,
        priority: 0,
        protected: false,
        selector: BTreeMap::new(),
        foreign: false,
        node: None,
        recreated: false,
        exit_time: 100,
        extra: Value::Null,
    }
}

/// The pods `name-0`, `name-1`, ... of a gang that needs them all, one for each count of GPUs.
pub fn gang(name: &str, gpus: &[u64]) -> Vec<Pod> {
    let member =
        |(index, &each)| pod(&format!("{name}-{index}"), each).gang(name, gpus.len() as u64);
    gpus.iter().enumerate().map(member).collect()
}

impl Pod {
    pub fn host(self, cpus: u64, gibibytes: u64) -> Self {
        Self { cpus, gibibytes, ..self }
    }

    pub fn fraction(self, thousandths: u64) -> Self {
        Self { share: Some(Share::Thousandths(thousandths)), ..self }
    }

    pub fn gpu_memory(self, mebibytes: u64) -> Self {
        Self { share: Some(Share::Mebibytes(mebibytes)), ..self }
    }

    pub fn cards(self, cards: u64) -> Self {
        Self { cards, ..self }
    }

    pub fn queue(self, queue: &str) -> Self {
        Self { queue: Some(queue.to_owned()), ..self }
    }

    pub fn gang(self, gang: &str, min_member: u64) -> Self {
        Self { min_member: Some(min_member), ..self.group(gang) }
    }

    /// Names its gang and leaves the minimum to a PodGroup.
    pub fn group(self, gang: &str) -> Self {
        Self { gang: Some(gang.to_owned()), ..self }
    }

    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    pub fn protected(self) -> Self {
        Self { protected: true, ..self }
    }

    pub fn select(mut self, key: &str, value: &str) -> Self {
        self.selector.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..self }
    }

    pub fn foreign_on(self, node: &str) -> Self {
        Self { foreign: true, ..self.on(node) }
    }

    pub fn recreated(self) -> Self {
        Self { recreated: true, ..self }
    }

    pub fn exits_in(self, exit_time: i64) -> Self {
        Self { exit_time, ..self }
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn with(mut self, extra: Value) -> Self {
        merge(&mut self.extra, &extra);
        self
    }

    /// `count` copies, named `name-0`, `name-1`, ...
    pub fn times(self, count: usize) -> Vec<Self> {
        (0..count)
            .map(|index| Self { name: format!("{}-{index}", self.name), ..self.clone() })
            .collect()
    }

    pub(crate) fn manifest(&self) -> Value {
        let entries = |pairs: Vec<(&str, Option<String>)>| -> Map<String, Value> {
            pairs
                .into_iter()
                .filter_map(|(key, value)| Some((format!("muster.sh/{key}"), value?.into())))
                .collect()
        };
        let labels = entries(vec![
            ("queue", self.queue.clone()),
            ("group", self.gang.clone()),
            ("preemptible", self.protected.then(|| "false".to_owned())),
        ]);
        let annotations = entries(vec![
            ("min-member", self.min_member.map(|minimum| minimum.to_string())),
            ("gpu-count", (self.cards > 1).then(|| self.cards.to_string())),
            match self.share {
                Some(Share::Thousandths(part)) => ("gpu-fraction", Some(format!("0.{part:03}"))),
                Some(Share::Mebibytes(size)) => ("gpu-memory", Some(format!("{size}Mi"))),
                None => ("", None),
            },
        ]);
        let requests = json!({GPU: self.gpus.to_string(), "cpu": self.cpus.to_string(), "memory": format!("{}Gi", self.gibibytes)});
        let owner = self
            .recreated
            .then(|| json!({"uid": self.gang.as_ref().unwrap_or(&self.name), "controller": true}));
        let mut manifest = json!({
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "labels": labels,
                "annotations": annotations,
                "ownerReferences": Vec::from_iter(owner),
            },
            "spec": {
                "schedulerName": if self.foreign { "default-scheduler" } else { "muster" },
                "priority": self.priority,
                "nodeSelector": self.selector,
                "containers": [{"name": "main", "resources": {"requests": requests}}],
            },
        });
        merge(&mut manifest, &self.extra);
        manifest
    }
}

/// Its guarantee and limit are of GPUs, in thousandths.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub name: String,
    pub parent: Option<String>,
    pub guarantee: Option<u64>,
    pub limit: Option<u64>,
    pub spec: Value,
}

pub fn queue(name: &str) -> Queue {
    Queue { name: name.to_owned(), ..Queue::default() }
}

impl Queue {
    pub fn under(self, parent: &str) -> Self {
        Self { parent: Some(parent.to_owned()), ..self }
    }

    pub fn guarantee(self, gpus: f64) -> Self {
        Self { guarantee: Some((gpus * 1000.0).round() as u64), ..self }
    }

    pub fn limit(self, gpus: f64) -> Self {
        Self { limit: Some((gpus * 1000.0).round() as u64), ..self }
    }

    /// Adds to its spec.
    pub fn with(mut self, spec: Value) -> Self {
        merge(&mut self.spec, &spec);
        self
    }

    pub(crate) fn manifest(&self) -> Value {
        let mut spec = json!({"parent": self.parent.clone().unwrap_or_default()});
        for (field, thousandths) in [("guarantee", self.guarantee), ("limit", self.limit)] {
            // A bare number, as people write it.
            spec[field] =
                thousandths.map_or(json!({}), |amount| json!({GPU: amount as f64 / 1000.0}));
        }
        merge(&mut spec, &self.spec);
        json!({"metadata": {"name": self.name}, "spec": spec})
    }
}
