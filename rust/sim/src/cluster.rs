//! The truth: every object as the API server has it, and a journal of their changes.

use std::collections::BTreeMap;

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::numa::Zones;
use crate::objects::{Budget, Job, Node, Owner, Pod, Queue, merge, timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
pub struct PodState {
    pub spec: Pod,
    pub uid: String,
    pub owner: Option<Owner>,
    pub created: i64,
    pub node: Option<String>,
    pub nominated: Option<String>,
    pub bound_at: Option<i64>,
    pub phase: Phase,
    pub ended_at: Option<i64>,
    pub deleted_at: Option<i64>,
    pub is_holder: bool,
    /// The whole cards that the kubelet gave it.
    pub devices: Vec<String>,
    /// What it has of each NUMA zone.
    pub zones: Zones,
    /// It is on a node with zones, and has yet to be admitted.
    pub(crate) awaits_kubelet: bool,
    /// What a holder says its card is.
    pub reported: Option<String>,
    /// Those that its Binding carried.
    pub annotations: BTreeMap<String, String>,
    pub conditions: BTreeMap<String, Value>,
    /// The claim that was made from its template.
    pub made_claim: Option<String>,
    pub(crate) version: u64,
}

impl PodState {
    pub fn has_given_up_evicting(&self) -> bool {
        let mut messages = self.conditions.values().filter_map(|it| it["message"].as_str());
        messages.any(|message| message.contains("and evicts no more"))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn takes_room(&self) -> bool {
        self.node.is_some() && !self.has_ended()
    }

    /// Bound, and not on its way out.
    pub fn runs(&self) -> bool {
        self.takes_room() && self.deleted_at.is_none()
    }

    pub fn waits(&self) -> bool {
        self.node.is_none() && !self.has_ended()
    }

    /// What a disruption budget counts.
    pub fn is_healthy(&self) -> bool {
        self.runs() && self.phase == Phase::Running
    }

    /// Its gang's name, or its own.
    pub fn workload(&self) -> &str {
        self.spec.gang.as_ref().unwrap_or(&self.spec.name)
    }

    pub fn shared_cards(&self) -> Vec<&str> {
        self.annotations.get("muster.sh/gpu-devices").map_or(Vec::new(), |list| {
            list.split(',').filter_map(|card| card.rsplit('=').next()).collect()
        })
    }

    /// The reason and message that say why it waits.
    pub fn why(&self) -> Option<(&str, &str)> {
        let condition = self
            .conditions
            .get("PodScheduled")
            .filter(|condition| condition["status"] == "False")?;
        Some((condition["reason"].as_str()?, condition["message"].as_str()?))
    }

    pub(crate) fn manifest(&self) -> Value {
        let mut manifest = self.spec.manifest();
        let report = self.reported.as_ref().map(|card| json!({"name": "report", "state": {"terminated": {"exitCode": 0, "message": card}}}));
        let state = json!({
            "metadata": {
                "uid": self.uid,
                "resourceVersion": self.version.to_string(),
                "creationTimestamp": timestamp(self.created),
                "deletionTimestamp": self.deleted_at.map(|time| timestamp(time + self.spec.grace)),
                "annotations": self.annotations,
            },
            "spec": {"nodeName": self.node.clone().unwrap_or_default()},
            "status": {"phase": format!("{:?}", self.phase), "initContainerStatuses": Vec::from_iter(report)},
        });
        merge(&mut manifest, &state);
        if let Some(owner) = &self.owner {
            manifest["metadata"]["ownerReferences"] = json!([owner.reference()]);
        }
        if let Some(node) = &self.nominated {
            manifest["status"]["nominatedNodeName"] = node.as_str().into();
        }
        if let Some(claim) = &self.made_claim {
            manifest["status"]["resourceClaimStatuses"] =
                json!([{"name": "gpu", "resourceClaimName": claim}]);
        }
        if self.spec.guaranteed {
            manifest["status"]["qosClass"] = "Guaranteed".into();
        }
        if let Some(bound) = self.bound_at.filter(|_| !self.awaits_kubelet) {
            manifest["status"]["startTime"] = timestamp(bound).into();
        }
        if let Some(ended) = self.ended_at {
            manifest["status"]["containerStatuses"] = json!([{"name": "main", "state": {"terminated": {"finishedAt": timestamp(ended)}}}]);
        }
        let given = manifest["status"]["conditions"].as_array().cloned().unwrap_or_default();
        manifest["status"]["conditions"] =
            given.into_iter().chain(self.conditions.values().cloned()).collect();
        manifest
    }
}

/// The condition that a pod gets when it is bound.
pub(crate) fn scheduled(now: i64) -> (String, Value) {
    let condition =
        json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(now)});
    ("PodScheduled".to_owned(), condition)
}

#[derive(Default)]
pub struct Cluster {
    pub now: i64,
    pub nodes: BTreeMap<String, Node>,
    /// By name alone: a scenario uses each name once.
    pub pods: BTreeMap<String, PodState>,
    pub queues: BTreeMap<String, Queue>,
    pub jobs: BTreeMap<String, Job>,
    pub budgets: BTreeMap<String, Budget>,
    /// The controllers of pods and of Jobs, by name.
    pub owners: BTreeMap<String, Owner>,
    /// The manifests of every kind but pods, by name; an EvictionRecord by `namespace/name`.
    pub objects: BTreeMap<(Kind, String), Value>,
    pub events: Vec<Value>,
    /// The setting `topology.levels`.
    pub(crate) levels: Vec<String>,
    /// The pods that have been removed, and when.
    gone: Vec<(i64, PodState)>,
    /// Watch lines that have not been sent on their way yet.
    pub(crate) journal: Vec<(Kind, String)>,
    /// Every object as its last watch line had it, so that a list need not make it again.
    texts: BTreeMap<(Kind, String), String>,
    version: u64,
}

impl Cluster {
    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a PodState> {
        self.pods.values().filter(move |pod| pod.takes_room() && pod.node.as_deref() == Some(node))
    }

    /// The pods that were there, and had not ended, at some moment since then.
    pub(crate) fn pods_since(&self, time: i64) -> impl Iterator<Item = &PodState> {
        let gone = self.gone.iter().rev().take_while(move |(at, _)| *at >= time);
        let pods = self.pods.values().chain(gone.map(|(_, pod)| pod));
        pods.filter(move |pod| pod.ended_at.is_none_or(|ended| ended >= time))
    }

    pub(crate) fn has_zones(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.numa.is_some())
    }

    pub fn holders(&self) -> impl Iterator<Item = &PodState> {
        self.pods.values().filter(|pod| pod.is_holder)
    }

    pub fn object(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.to_owned()))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        let from_first = self.objects.range((kind, String::new())..);
        from_first.take_while(move |((other, _), _)| *other == kind).map(|(_, object)| object)
    }

    /// The owner of this name, made now if there is none.
    pub(crate) fn owner(&mut self, kind: &'static str, name: &str) -> Owner {
        self.version += 1;
        let new = Owner { kind, name: name.to_owned(), uid: format!("uid-{}", self.version) };
        self.owners.entry(name.to_owned()).or_insert(new).clone()
    }

    /// Creates or replaces an object. Its status stays unless the manifest has one.
    pub(crate) fn put(&mut self, kind: Kind, mut manifest: Value) {
        self.version += 1;
        let field = |key: &str| manifest["metadata"][key].as_str().expect("it is named");
        let key = match kind {
            Kind::EvictionRecord => (kind, format!("{}/{}", field("namespace"), field("name"))),
            _ => (kind, field("name").to_owned()),
        };
        let before = self.objects.get(&key);
        if let Some(status) = before
            .and_then(|before| before.get("status"))
            .filter(|_| manifest.get("status").is_none())
        {
            manifest["status"] = status.clone();
        }
        manifest["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.note_change(kind, &key.1, &manifest);
        self.objects.insert(key, manifest);
    }

    pub(crate) fn remove(&mut self, kind: Kind, name: &str) -> bool {
        let removed = self.objects.remove(&(kind, name.to_owned()));
        removed.inspect(|_| self.note_removal(kind, name)).is_some()
    }

    pub(crate) fn create_pod(&mut self, mut spec: Pod, is_holder: bool) {
        assert!(!self.pods.contains_key(&spec.name), "there is a pod {} already", spec.name);
        if spec.recreated && spec.owner.is_none() {
            spec.owner = Some(("ReplicaSet", spec.gang.as_ref().unwrap_or(&spec.name).clone()));
        }
        let owner = spec.owner.as_ref().map(|(kind, name)| self.owner(kind, name));
        self.version += 1;
        let pod = PodState {
            owner,
            nominated: None,
            uid: format!("uid-{}", self.version),
            created: self.now,
            node: spec.node.clone(),
            bound_at: spec.node.as_ref().map(|_| self.now),
            phase: Phase::Pending,
            ended_at: None,
            deleted_at: None,
            is_holder,
            devices: Vec::new(),
            zones: Vec::new(),
            awaits_kubelet: spec.node.as_ref().is_some_and(|node| self.has_zones(node)),
            reported: None,
            made_claim: None,
            annotations: BTreeMap::new(),
            conditions: spec.node.iter().map(|_| scheduled(self.now)).collect(),
            version: self.version,
            spec,
        };
        self.note_change(Kind::Pod, &pod.spec.name, &pod.manifest());
        self.pods.insert(pod.spec.name.clone(), pod);
    }

    pub(crate) fn change_pod(&mut self, name: &str, change: impl FnOnce(&mut PodState)) {
        self.version += 1;
        let pod = self.pods.get_mut(name).unwrap_or_else(|| panic!("there is no pod {name}"));
        change(pod);
        pod.version = self.version;
        let manifest = pod.manifest();
        self.note_change(Kind::Pod, name, &manifest);
    }

    pub(crate) fn remove_pod(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap_or_else(|| panic!("there is no pod {name}"));
        self.note_removal(Kind::Pod, name);
        self.gone.push((self.now, pod));
    }

    /// The pages of a list, in the order of names.
    pub(crate) fn list(&self, kind: Kind, page_size: usize) -> Vec<String> {
        let from_first = self.texts.range((kind, String::new())..);
        let items: Vec<&str> = from_first
            .take_while(|((other, _), _)| *other == kind)
            .map(|(_, text)| text.as_str())
            .collect();
        let page = |items: &[&str], next: &str| {
            let metadata = json!({"resourceVersion": self.version.to_string(), "continue": next});
            format!(r#"{{"items":[{}],"metadata":{metadata}}}"#, items.join(","))
        };
        items.chunks(page_size).map(|items| page(items, "more")).chain([page(&[], "")]).collect()
    }

    fn note_change(&mut self, kind: Kind, name: &str, manifest: &Value) {
        let (key, text) = ((kind, name.to_owned()), manifest.to_string());
        let verb = if self.texts.contains_key(&key) { "MODIFIED" } else { "ADDED" };
        self.journal.push((kind, watch_line(verb, &text)));
        self.texts.insert(key, text);
    }

    fn note_removal(&mut self, kind: Kind, name: &str) {
        let text = self.texts.remove(&(kind, name.to_owned())).expect("it was there");
        self.journal.push((kind, watch_line("DELETED", &text)));
    }
}

fn watch_line(verb: &str, object: &str) -> String {
    format!("{{\"type\":\"{verb}\",\"object\":{object}}}\n")
}
