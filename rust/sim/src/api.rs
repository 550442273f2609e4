//! The API server's answers to the scheduler's requests.

use muster_kube::{Kind, Request};
use serde_json::{Value, json};

use crate::SECOND;
use crate::checker::judge_claims_of;
use crate::cluster::scheduled;
use crate::objects::{NAMESPACE, Pod, SYSTEM, merge, pod, text, timestamp};
use crate::sim::Sim;
use crate::volumes::selected_node;

pub(crate) type Answer = (u16, String);

pub(crate) fn failure(status: u16, message: &str) -> Answer {
    (status, json!({"kind": "Status", "message": message, "reason": if status == 404 { "NotFound" } else { "" }}).to_string())
}

fn success() -> Answer {
    (200, "{}".to_owned())
}

impl Sim {
    pub(crate) fn serve(&mut self, request: &Request) -> Answer {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let segments: Vec<&str> =
            path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 }).collect();
        if request.purpose == "eviction-record" && request.method == "POST" {
            self.checker.judge_record(&self.cluster, &body["spec"]);
        }
        if self
            .refused_writes
            .iter()
            .any(|(purpose, part)| *purpose == request.purpose && path.contains(part))
        {
            self.checker.note_refusal(self.cluster.now, request.purpose, &body);
            return failure(403, "denied by policy");
        }
        match (request.method, &segments[..]) {
            ("POST", ["namespaces", _, "events"]) => {
                self.cluster.events.push(body);
                success()
            }
            ("POST", ["namespaces", SYSTEM, "pods"]) => self.create_holder(&body),
            (_, ["namespaces", _, "pods", name, ..]) if !self.cluster.pods.contains_key(*name) => {
                failure(404, &format!("pods \"{name}\" not found"))
            }
            ("POST", ["namespaces", _, "pods", name, "binding"]) => {
                self.bind(name, &body, query == "dryRun=All")
            }
            ("PATCH", ["namespaces", _, "pods", name, "status"]) => self.patch_pod(name, &body),
            ("GET", ["namespaces", _, "pods", name]) => {
                (200, self.cluster.pods[*name].manifest().to_string())
            }
            ("DELETE", ["namespaces", _, "pods", name]) => self.evict(name, &body),
            ("GET", ["namespaces", _, "jobs", name]) => {
                let job = self.cluster.object(Kind::Job, name);
                job.map_or(failure(404, "not found"), |job| (200, job.to_string()))
            }
            ("PATCH", ["queues", name, "status"]) => self.patch_status(Kind::Queue, name, &body),
            ("PATCH", ["namespaces", _, "podgroups", name, "status"]) => {
                self.patch_status(Kind::PodGroup, name, &body)
            }
            ("PATCH", ["namespaces", namespace, "gangrecords", _]) => {
                let mut record = body;
                record["metadata"]["namespace"] = (*namespace).into();
                self.checker.note_claim(&self.cluster, &record);
                self.cluster.put(Kind::GangRecord, record);
                self.collect_garbage();
                success()
            }
            ("DELETE", ["namespaces", _, "gangrecords", name]) => {
                self.delete_object(Kind::GangRecord, name)
            }
            ("POST", ["namespaces", namespace, "evictionrecords"]) => {
                self.create_eviction_record(namespace, body)
            }
            ("DELETE", ["namespaces", namespace, "evictionrecords", name]) => {
                self.delete_object(Kind::EvictionRecord, &format!("{namespace}/{name}"))
            }
            ("PATCH", ["usagerecords", "history"]) => {
                self.cluster.put(Kind::UsageRecord, body);
                success()
            }
            ("PATCH", ["namespaces", NAMESPACE, "resourceclaims", name, rest @ ..]) => {
                self.patch_device_claim(name, &body, rest == ["status"])
            }
            ("PATCH", ["persistentvolumes", name]) => self.patch_storage(Kind::Volume, name, &body),
            ("PATCH", ["namespaces", NAMESPACE, "persistentvolumeclaims", name]) => {
                self.patch_storage(Kind::VolumeClaim, name, &body)
            }
            _ => panic!("the scheduler has no right to {} {path}", request.method),
        }
    }

    /// Like the real one, this checks neither room nor rules. The checker does.
    fn bind(&mut self, name: &str, binding: &Value, dry_run: bool) -> Answer {
        let (pod, node) =
            (&self.cluster.pods[name], binding["target"]["name"].as_str().expect("a node"));
        // Admission comes before storage, so it refuses a repeat of a bind that went through, too.
        if self.refused.iter().any(|refused| refused == name || refused == node) {
            self.checker.note_upset(self.cluster.now);
            return failure(403, "denied by policy");
        } else if binding["metadata"]["uid"] != pod.uid {
            return failure(409, "Precondition failed: UID in precondition differs");
        } else if let Some(node) = &pod.node {
            return failure(409, &format!("pod {name} is already assigned to node \"{node}\""));
        } else if dry_run {
            return success();
        }
        judge_claims_of(&self.cluster, pod, node);
        let (now, has_zones) = (self.cluster.now, self.cluster.has_zones(node));
        self.cluster.change_pod(name, |pod| {
            (pod.node, pod.bound_at) = (Some(node.to_owned()), Some(now));
            pod.awaits_kubelet = has_zones;
            pod.annotations = serde_json::from_value(binding["metadata"]["annotations"].clone())
                .expect("strings");
            pod.conditions.extend([scheduled(now)]);
        });
        self.admit(name);
        self.checker.judge_arrival(&self.cluster, name);
        success()
    }

    fn create_holder(&mut self, manifest: &Value) -> Answer {
        let name = manifest["metadata"]["name"].as_str().expect("a name");
        if self.refused.iter().any(|refused| refused == "holders") {
            return failure(403, &format!("pods \"{name}\" is forbidden: exceeded quota"));
        } else if self.cluster.pods.contains_key(name) {
            return failure(409, &format!("pods \"{name}\" already exists"));
        }
        let node = manifest["spec"]["nodeName"].as_str().expect("a node");
        let spec = json!({"initContainers": manifest["spec"]["initContainers"], "containers": manifest["spec"]["containers"]});
        let holder = pod(name, 1)
            .foreign_on(node)
            .with(json!({"metadata": manifest["metadata"], "spec": spec}));
        self.cluster.create_pod(Pod { namespace: SYSTEM.to_owned(), ..holder }, true);
        self.admit(name);
        self.checker.judge_arrival(&self.cluster, name);
        success()
    }

    fn patch_pod(&mut self, name: &str, patch: &Value) -> Answer {
        let pod = &self.cluster.pods[name];
        let version = patch["metadata"]["resourceVersion"].as_str();
        if version.is_some_and(|version| version.parse() != Ok(pod.version)) {
            return failure(409, "the object has been modified");
        } else if patch["metadata"].get("uid").is_some_and(|uid| *uid != pod.uid) {
            return failure(422, "metadata.uid: field is immutable");
        }
        self.cluster.change_pod(name, |pod| {
            for condition in patch["status"]["conditions"].as_array().into_iter().flatten() {
                let kind = condition["type"].as_str().expect("a type");
                assert!(
                    kind != "PodScheduled" || pod.node.is_none(),
                    "bound pod {name} is said to wait"
                );
                pod.conditions.insert(kind.to_owned(), condition.clone());
            }
            if let Some(node) = patch["status"].get("nominatedNodeName") {
                pod.nominated = node.as_str().filter(|node| !node.is_empty()).map(str::to_owned);
            }
        });
        success()
    }

    fn evict(&mut self, name: &str, options: &Value) -> Answer {
        let pod = &self.cluster.pods[name];
        if options["preconditions"].get("uid").is_some_and(|uid| *uid != pod.uid) {
            return failure(409, "the UID in the precondition does not match the UID in record");
        }
        if let Some(seconds) = options["gracePeriodSeconds"].as_i64() {
            self.checker.judge_grace(pod, seconds * SECOND);
            let spec = &mut self.cluster.pods.get_mut(name).expect("it is there").spec;
            spec.grace = seconds * SECOND;
            spec.exit_time = spec.exit_time.map(|time| time.min(spec.grace));
        }
        let pod = &self.cluster.pods[name];
        if pod.deleted_at.is_none() && !pod.has_ended() {
            self.checker.judge_eviction(&self.cluster, name);
            self.evicted.extend((!pod.is_holder).then(|| name.to_owned()));
        }
        self.start_deletion(name);
        success()
    }

    fn create_eviction_record(&mut self, namespace: &str, mut record: Value) -> Answer {
        let name = record["metadata"]["name"].as_str().expect("a name");
        if self.cluster.object(Kind::EvictionRecord, &format!("{namespace}/{name}")).is_some() {
            return failure(409, &format!("evictionrecords.muster.sh \"{name}\" already exists"));
        }
        record["metadata"]["namespace"] = namespace.into();
        record["metadata"]["creationTimestamp"] = timestamp(self.cluster.now).into();
        self.checker.note_stored(&self.cluster, &record);
        self.cluster.put(Kind::EvictionRecord, record);
        success()
    }

    fn patch_storage(&mut self, kind: Kind, name: &str, patch: &Value) -> Answer {
        let Some(mut object) = self.cluster.object(kind, name).cloned() else {
            return failure(404, "not found");
        };
        let version = &patch["metadata"]["resourceVersion"];
        assert!(version.is_string(), "{name} is patched with no precondition");
        if *version != object["metadata"]["resourceVersion"] {
            return failure(409, "the object has been modified");
        }
        let claim = if kind == Kind::Volume {
            self.checker.judge_claim_ref(&self.cluster, &object, &patch["spec"]["claimRef"]);
            text(&patch["spec"]["claimRef"]["name"])
        } else {
            self.checker.judge_selection(&object, selected_node(patch));
            name
        };
        merge(&mut object, patch);
        self.cluster.put(kind, object);
        self.wake_volume_controllers(claim);
        (200, self.cluster.object(kind, name).expect("it is there").to_string())
    }

    fn delete_object(&mut self, kind: Kind, name: &str) -> Answer {
        if self.cluster.remove(kind, name) { success() } else { failure(404, "not found") }
    }

    fn patch_status(&mut self, kind: Kind, name: &str, patch: &Value) -> Answer {
        let Some(mut object) = self.cluster.object(kind, name).cloned() else {
            return failure(404, "not found");
        };
        object["status"] = patch[0]["value"].clone();
        self.cluster.put(kind, object);
        success()
    }
}
