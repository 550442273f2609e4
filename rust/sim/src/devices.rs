//! The controller of claims for devices, and the API server's handling of them.

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::api::{Answer, failure};
use crate::checker::judge_allocation;
use crate::objects::{device_claim, items, text};
use crate::sim::{Action, Sim};

impl Sim {
    pub(crate) fn patch_device_claim(
        &mut self,
        name: &str,
        patch: &Value,
        is_status: bool,
    ) -> Answer {
        let Some(mut claim) = self.cluster.object(Kind::DeviceClaim, name).cloned() else {
            return failure(404, "not found");
        };
        if patch["metadata"]["resourceVersion"] != claim["metadata"]["resourceVersion"] {
            return failure(409, "the object has been modified");
        } else if !is_status {
            claim["metadata"]["finalizers"] = patch["metadata"]["finalizers"].clone();
        }
        for (field, value) in
            patch["status"].as_object().into_iter().flatten().filter(|_| is_status)
        {
            claim["status"][field] = match (field.as_str(), value) {
                ("reservedFor", Value::Array(entries)) => {
                    let kept = items(&claim["status"][field])
                        .filter(|old| entries.iter().all(|new| new["uid"] != old["uid"]));
                    kept.chain(entries.iter().filter(|new| new.get("$patch").is_none()))
                        .cloned()
                        .collect()
                }
                ("allocation", Value::Object(_)) => {
                    judge_allocation(&self.cluster, &claim, value);
                    value.clone()
                }
                _ => value.clone(),
            };
        }
        self.put_device_claim(claim);
        (200, "{}".to_owned())
    }

    fn put_device_claim(&mut self, mut claim: Value) {
        let status = &mut claim["status"];
        status
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        assert!(
            status.get("allocation").is_some() || items(&status["reservedFor"]).next().is_none(),
            "a claim without devices is reserved"
        );
        if status.is_null() {
            *status = json!({});
        }
        self.cluster.put(Kind::DeviceClaim, claim);
    }

    pub(crate) fn wake_claim_controller(&mut self) {
        let has_work = || {
            self.cluster
                .all(Kind::DeviceClass)
                .chain(self.cluster.all(Kind::DeviceClaim))
                .next()
                .is_some()
        };
        if let Some(lag) = self.claim_lag.filter(|_| !self.is_sync_due && has_work()) {
            self.is_sync_due = true;
            self.after(lag, Action::SyncClaims);
        }
    }

    /// Takes one step with each claim and pod, and is woken again by what that changes.
    pub(crate) fn sync_claims(&mut self) {
        self.is_sync_due = false;
        for mut claim in self.cluster.all(Kind::DeviceClaim).cloned().collect::<Vec<_>>() {
            let is_there = |user: &&Value| {
                self.cluster.pods.values().any(|pod| pod.uid == user["uid"] && !pod.has_ended())
            };
            let users: Vec<Value> =
                items(&claim["status"]["reservedFor"]).filter(is_there).cloned().collect();
            let is_protected = items(&claim["metadata"]["finalizers"]).next().is_some();
            let is_orphan =
                items(&claim["metadata"]["ownerReferences"]).any(|owner| !is_there(&owner));
            if users.len() < items(&claim["status"]["reservedFor"]).count() {
                let is_freed = users.is_empty() && is_protected;
                claim["status"]["reservedFor"] = users.into();
                if is_freed {
                    claim["status"]["allocation"] = Value::Null;
                    self.put_device_claim(claim.clone());
                    claim["metadata"]["finalizers"] = json!([]);
                }
                self.put_device_claim(claim);
            } else if is_orphan && users.is_empty() {
                self.cluster.remove(Kind::DeviceClaim, text(&claim["metadata"]["name"]));
            }
        }
        let lacking =
            self.cluster.pods.values().filter(|pod| pod.made_claim.is_none() && !pod.has_ended());
        let lacking = lacking.filter_map(|pod| {
            Some((pod.spec.name.clone(), pod.uid.clone(), pod.spec.template.clone()?))
        });
        for (name, uid, devices) in lacking.collect::<Vec<_>>() {
            let mut claim = device_claim(&name, &devices);
            claim["metadata"]["ownerReferences"] =
                json!([{"kind": "Pod", "name": name, "uid": uid, "controller": true}]);
            self.put_device_claim(claim);
            self.cluster.change_pod(&name, |pod| pod.made_claim = Some(name.clone()));
        }
    }
}
