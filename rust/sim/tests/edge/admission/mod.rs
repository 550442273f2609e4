//! Admission. A case plays the job's controller and the other scheduler itself.

mod checks;
mod door;
mod gates;
mod kinds;
mod order;
mod setbacks;

use serde_json::{Value, json};

use crate::stage::*;

const ADMISSION: &str = "muster.sh/admission";
const GPU: &str = "nvidia.com/gpu";

/// For another scheduler.
pub fn template(gpus: u32) -> Value {
    let container =
        json!({"name": "main", "image": "x", "resources": {"limits": {GPU: gpus.to_string()}}});
    json!({"metadata": {}, "spec": {"containers": [container]}})
}

/// As the webhook leaves it.
pub fn queued(job: Value, queue: &str) -> Value {
    with(job, json!({"metadata": {"generation": 1, "labels": {"muster.sh/queue": queue}}}))
}

pub fn job(name: &str, queue: &str, pods: u32, gpus: u32) -> Value {
    let spec = json!({"suspend": true, "parallelism": pods, "completions": pods, "template": template(gpus)});
    queued(object("batch/v1", "Job", name, spec), queue)
}

pub fn with_pods(job: Value, spec: Value) -> Value {
    with(job, json!({"spec": {"template": {"spec": spec}}}))
}

pub fn native(job: Value) -> Value {
    with_pods(job, json!({"schedulerName": "muster"}))
}

pub fn urgent(job: Value) -> Value {
    with_pods(job, json!({"priorityClassName": "high"}))
}

pub fn limited(name: &str, gpus: u32) -> Value {
    queue(name, json!({"limit": {GPU: gpus}}))
}

pub fn two_flavors() -> Value {
    let toleration = json!({"key": "spot", "operator": "Exists", "value": "", "effect": null});
    json!({"flavors": {
        "a100": {"nodeSelector": {"card": "a100"}, "tolerations": [toleration]},
        "h100": {"nodeSelector": {"card": "h100"}},
    }})
}

/// The pod that a controller would make from a template, on a node or not yet.
pub fn made(template: &Value, name: &str, node: Option<&str>) -> Value {
    let mut pod = with(object("v1", "Pod", name, json!({})), template.clone());
    let resources = &mut pod["spec"]["containers"][0]["resources"];
    resources["requests"] = resources["limits"].clone();
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    match node {
        Some(node) => with(pod, json!({"spec": {"nodeName": node}, "status": ready})),
        None => pod,
    }
}

impl Stage {
    pub fn state_of(&self, kind: &str, name: &str) -> &'static str {
        let label = &self.get(kind, name)["metadata"]["labels"][ADMISSION];
        let mut states = ["Queued", "Reserved", "Admitted", "Evicting", "Paused"].into_iter();
        states.find(|state| label == state).unwrap_or("none")
    }

    /// Of Jobs. Only one that is admitted is unsuspended.
    #[track_caller]
    pub fn states<const N: usize>(&self, names: [&str; N]) -> [&'static str; N] {
        names.map(|name| {
            let (state, spec) = (self.state_of("Job", name), &self.get("Job", name)["spec"]);
            assert_eq!(spec["suspend"], state != "Admitted", "{name} is {state}");
            state
        })
    }

    pub fn reason(&self, kind: &str, name: &str) -> &str {
        self.get(kind, name)["metadata"]["annotations"]["muster.sh/reason"]
            .as_str()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_told(&self, job: &str, words: &[&str]) {
        let reason = self.reason("Job", job);
        assert!(words.iter().all(|word| reason.contains(word)), "{job}: {reason}");
    }

    pub fn template_of(&self, job: &str) -> &Value {
        &self.get("Job", job)["spec"]["template"]
    }

    /// Makes one pod of a Job.
    pub fn make(&mut self, job: &str, pod: &str, node: Option<&str>) {
        let pod = owned(made(self.template_of(job), pod, node), self.get("Job", job));
        self.add([pod]);
    }

    /// Starts a Job's pods on these nodes.
    pub fn start(&mut self, job: &str, nodes: &[&str]) {
        let status = json!({"startTime": "2027-01-15T08:00:00Z", "active": nodes.len()});
        self.change("Job", job, json!({"status": status}));
        for (index, node) in nodes.iter().enumerate() {
            self.make(job, &format!("{job}-{index}"), Some(node));
        }
    }

    /// What the controller does for a Job that has been suspended.
    pub fn stop(&mut self, job: &str) {
        self.remove("Pod", &format!("{job}-"));
        self.change("Job", job, json!({"status": {"active": null}}));
    }

    pub fn complete(&mut self, job: &str) {
        self.change(
            "Job",
            job,
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
        );
    }

    /// In GPUs, as its status shows it.
    pub fn usage(&mut self, queue: &str) -> String {
        self.run(15);
        self.get("Queue", queue)["status"]["allocated"][GPU].as_str().unwrap_or("0").to_owned()
    }
}
