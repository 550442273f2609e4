use serde_json::{Value, json};

use super::{NAMESPACE, duration, merge};
use crate::SECOND;

/// A controller of pods, or of a Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: &'static str,
    pub name: String,
    pub uid: String,
}

impl Owner {
    pub(crate) fn reference(&self) -> Value {
        let api_version = match self.kind {
            "Job" | "CronJob" => "batch/v1",
            "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
            "ReplicationController" => "v1",
            _ => "example.com/v1",
        };
        json!({"apiVersion": api_version, "kind": self.kind, "name": self.name, "uid": self.uid, "controller": true})
    }
}

/// Its pods are submitted apart from it, `owned_by("Job", name)`.
#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub max_runtime: Option<i64>,
    /// `activeDeadlineSeconds`, in milliseconds.
    pub deadline: Option<i64>,
    pub backoff_limit: u64,
    pub ignores_disruptions: bool,
    /// The kind and name of the object that made it.
    pub maker: Option<(&'static str, String)>,
    /// It makes no more pods.
    pub(crate) has_failed: bool,
}

pub fn job(name: &str) -> Job {
    Job {
        name: name.to_owned(),
        max_runtime: None,
        deadline: None,
        backoff_limit: 6,
        ignores_disruptions: false,
        maker: None,
        has_failed: false,
    }
}

impl Job {
    pub fn max_runtime(self, limit: i64) -> Self {
        Self { max_runtime: Some(limit), ..self }
    }

    pub fn deadline(self, deadline: i64) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub fn backoff_limit(self, backoff_limit: u64) -> Self {
        Self { backoff_limit, ..self }
    }

    pub fn ignores_disruptions(self) -> Self {
        Self { ignores_disruptions: true, ..self }
    }

    pub fn made_by(self, kind: &'static str, name: &str) -> Self {
        Self { maker: Some((kind, name.to_owned())), ..self }
    }

    pub(crate) fn manifest(&self, uid: &str, maker: Option<&Owner>) -> Value {
        let makers = Vec::from_iter(maker.map(Owner::reference));
        let mut manifest = json!({
            "metadata": {"name": self.name, "namespace": NAMESPACE, "uid": uid, "ownerReferences": makers},
            "spec": {"backoffLimit": self.backoff_limit},
        });
        let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
        let options = [
            self.max_runtime.map(|limit| json!({"metadata": {"annotations": {"muster.sh/max-runtime": duration(limit)}}})),
            self.deadline.map(|deadline| json!({"spec": {"activeDeadlineSeconds": deadline / SECOND}})),
            self.ignores_disruptions.then(|| json!({"spec": {"podFailurePolicy": {"rules": [rule]}}})),
        ];
        options.iter().flatten().for_each(|option| merge(&mut manifest, option));
        manifest
    }
}
