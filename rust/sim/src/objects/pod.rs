use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{GPU, NAMESPACE, Rules, duration, merge};
use crate::SECOND;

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
    /// That controller's kind and name. Without them it is a ReplicaSet of the gang's or the pod's own.
    pub owner: Option<(&'static str, String)>,
    /// How many pods came before it, each replaced by the next.
    pub predecessors: u32,
    /// How long it takes to go once deleted, if it ever does.
    pub exit_time: Option<i64>,
    pub grace: i64,
    /// It succeeds this long after it starts.
    pub duration: Option<i64>,
    pub max_runtime: Option<i64>,
    /// `activeDeadlineSeconds`, in milliseconds.
    pub deadline: Option<i64>,
    pub preempts: bool,
    pub user: Option<String>,
    /// The disruption budget that selects it.
    pub budget: Option<String>,
    pub rules: Rules,
    /// How many containers part its requests evenly.
    pub containers: u64,
    /// Its limits are its requests, which must be of both CPUs and memory.
    pub guaranteed: bool,
    /// What the claim that is made for it asks for.
    pub template: Option<Value>,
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
        owner: None,
        predecessors: 0,
        exit_time: Some(100),
        grace: 30 * SECOND,
        duration: None,
        max_runtime: None,
        deadline: None,
        preempts: true,
        user: None,
        budget: None,
        rules: Rules::default(),
        containers: 1,
        guaranteed: false,
        template: None,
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

    pub fn guaranteed(self, cpus: u64) -> Self {
        Self { guaranteed: true, ..self.host(cpus, 2) }
    }

    pub fn containers(self, containers: u64) -> Self {
        Self { containers, ..self }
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

    pub fn owned_by(self, kind: &'static str, name: &str) -> Self {
        Self { owner: Some((kind, name.to_owned())), ..self.recreated() }
    }

    pub fn exits_in(self, exit_time: i64) -> Self {
        Self { exit_time: Some(exit_time), ..self }
    }

    pub fn never_exits(self) -> Self {
        Self { exit_time: None, ..self }
    }

    pub fn grace(self, grace: i64) -> Self {
        Self { grace, ..self }
    }

    pub fn lasts(self, duration: i64) -> Self {
        Self { duration: Some(duration), ..self }
    }

    pub fn max_runtime(self, limit: i64) -> Self {
        Self { max_runtime: Some(limit), ..self }
    }

    pub fn deadline(self, deadline: i64) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub fn never_preempts(self) -> Self {
        Self { preempts: false, ..self }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn user(self, user: &str) -> Self {
        Self { user: Some(user.to_owned()), ..self }
    }

    pub fn budget(self, budget: &str) -> Self {
        Self { budget: Some(budget.to_owned()), ..self }
    }

    /// It has a claim `gpu` from a template, which is made under the pod's own name.
    pub fn asks(self, devices: Value) -> Self {
        let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "template"}]}});
        Self { template: Some(devices), ..self.with(claims) }
    }

    /// It has a claim `gpu` that exists by itself.
    pub fn uses(self, claim: &str) -> Self {
        self.with(
            json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}}),
        )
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

    /// The pod that replaces `p` is `pr`, and those after it are `pr2`, `pr3`, ...
    pub(crate) fn successor(&self) -> Self {
        let predecessors = self.predecessors + 1;
        let name = match predecessors {
            1 => format!("{}r", self.name),
            _ => format!("{}{predecessors}", self.name.trim_end_matches(char::is_numeric)),
        };
        Self { name, predecessors, node: None, ..self.clone() }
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
            ("user", self.user.clone()),
            ("preemptible", self.protected.then(|| "false".to_owned())),
        ]);
        let annotations = entries(vec![
            ("min-member", self.min_member.map(|minimum| minimum.to_string())),
            ("max-runtime", self.max_runtime.map(duration)),
            ("gpu-count", (self.cards > 1).then(|| self.cards.to_string())),
            match self.share {
                Some(Share::Thousandths(part)) => ("gpu-fraction", Some(format!("0.{part:03}"))),
                Some(Share::Mebibytes(size)) => ("gpu-memory", Some(format!("{size}Mi"))),
                None => ("", None),
            },
        ]);
        let [gpus, cpus, gibibytes] =
            [self.gpus, self.cpus, self.gibibytes].map(|amount| amount / self.containers);
        let requests = json!({GPU: gpus.to_string(), "cpu": cpus.to_string(), "memory": format!("{gibibytes}Gi")});
        let container = |index| {
            let name = if index == 0 { "main".to_owned() } else { format!("side-{index}") };
            let mut container = json!({"name": name, "resources": {"requests": requests}});
            if index == 0
                && (self.share.is_some()
                    || self.extra["metadata"]["annotations"].to_string().contains("muster.sh/gpu-"))
            {
                let source = json!({"fieldRef": {"fieldPath": "metadata.annotations['muster.sh/gpu-devices']"}});
                container["env"] = json!([{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": source}]);
            }
            if self.guaranteed {
                container["resources"]["limits"] = requests.clone();
            }
            container
        };
        let mut manifest = json!({
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "labels": labels,
                "annotations": annotations,
            },
            "spec": {
                "schedulerName": if self.foreign { "default-scheduler" } else { "muster" },
                "priority": self.priority,
                "preemptionPolicy": if self.preempts { "PreemptLowerPriority" } else { "Never" },
                "terminationGracePeriodSeconds": self.grace / SECOND,
                "nodeSelector": self.selector,
                "containers": (0..self.containers).map(container).collect::<Value>(),
            },
        });
        if let Some(budget) = &self.budget {
            manifest["metadata"]["labels"]["budget"] = budget.as_str().into();
        }
        if let Some(deadline) = self.deadline {
            manifest["spec"]["activeDeadlineSeconds"] = (deadline / SECOND).into();
        }
        self.rules.write_into(&mut manifest);
        merge(&mut manifest, &self.extra);
        manifest
    }
}
