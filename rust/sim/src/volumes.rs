//! The volume controller, and the provisioner of the one CSI driver.

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::SECOND;
use crate::objects::{
    Claim, DRIVER, DYNAMIC, HOST, NAMESPACE, STATIC, Volume, class, gibibytes, merge, text, volume,
};
use crate::sim::{Action, Sim};

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

const REACTION: i64 = 30;

/// It makes volumes that the selected node's `zone` can reach, or the node alone if it has none.
#[derive(Clone, Debug)]
pub struct Provisioner {
    /// How long it takes. With `None` it never answers.
    pub delay: Option<i64>,
    /// It gives back the claims that select these nodes, and those for which it has no capacity.
    pub fails_on: Vec<String>,
}

impl Default for Provisioner {
    fn default() -> Self {
        Self { delay: Some(SECOND), fails_on: Vec::new() }
    }
}

pub fn is_bound(claim: &Value) -> bool {
    claim["metadata"]["annotations"].get(BIND_COMPLETED).is_some()
}

pub fn selected_node(claim: &Value) -> Option<&str> {
    claim["metadata"]["annotations"][SELECTED_NODE].as_str()
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Makes the volume one that is meant for the claim, and suits it.
fn meant_for(volume: Volume, claim: &Value) -> Value {
    let reference =
        json!({"namespace": NAMESPACE, "name": name_of(claim), "uid": claim["metadata"]["uid"]});
    let mut manifest = volume.0;
    manifest["spec"]["claimRef"] = reference;
    for field in ["storageClassName", "accessModes"] {
        manifest["spec"][field] = claim["spec"][field].clone();
    }
    manifest
}

impl Sim {
    /// Installs the driver, and a static and a dynamic class.
    pub fn install_storage(&mut self) {
        self.apply(Kind::StorageClass, class(STATIC, "kubernetes.io/no-provisioner"));
        self.apply(Kind::StorageClass, class(DYNAMIC, DRIVER));
        self.apply(Kind::CsiDriver, json!({"metadata": {"name": DRIVER}, "spec": {}}));
    }

    /// Publishes how much the driver can still provision for a `zone`. It has none for other zones.
    pub fn add_capacity(&mut self, zone: &str, gibibytes: u64) {
        let driver = json!({"metadata": {"name": DRIVER}, "spec": {"storageCapacity": true}});
        self.apply(Kind::CsiDriver, driver);
        let capacity = json!({
            "metadata": {"name": zone, "namespace": "kube-system"},
            "storageClassName": DYNAMIC,
            "nodeTopology": {"matchLabels": {"zone": zone}},
            "capacity": format!("{gibibytes}Gi"),
        });
        self.apply(Kind::StorageCapacity, capacity);
    }

    pub fn add_claim(&mut self, claim: Claim) {
        self.apply(Kind::VolumeClaim, claim.0);
    }

    pub fn add_volume(&mut self, volume: Volume) {
        self.apply(Kind::Volume, volume.0);
    }

    pub fn add_bound_claim(&mut self, claim: Claim, volume: Volume) {
        self.complete_binding(meant_for(volume, &claim.0), claim.0);
    }

    pub fn set_provisioner(&mut self, provisioner: Provisioner) {
        self.provisioner = provisioner;
        let claims = self.cluster.all(Kind::VolumeClaim).filter(|claim| !is_bound(claim));
        let names: Vec<String> = claims.map(|claim| name_of(claim).to_owned()).collect();
        names.iter().for_each(|name| self.wake_volume_controllers(name));
    }

    /// For a claim that has been given a volume or a node.
    pub(crate) fn wake_volume_controllers(&mut self, name: &str) {
        self.after(REACTION, Action::BindVolumes);
        let selected = self.cluster.object(Kind::VolumeClaim, name).and_then(selected_node);
        if let (Some(node), Some(delay)) = (selected, self.provisioner.delay) {
            self.after(delay, Action::Provision { claim: name.to_owned(), node: node.to_owned() });
        }
    }

    pub(crate) fn bind_volumes(&mut self) {
        let pair = |volume: &Value| {
            let reference = &volume["spec"]["claimRef"];
            let claim = self.cluster.object(Kind::VolumeClaim, text(&reference["name"]))?;
            let is_due = !is_bound(claim) && claim["metadata"]["uid"] == reference["uid"];
            is_due.then(|| (volume.clone(), claim.clone()))
        };
        let pairs: Vec<_> = self.cluster.all(Kind::Volume).filter_map(pair).collect();
        pairs.into_iter().for_each(|(volume, claim)| self.complete_binding(volume, claim));
    }

    fn complete_binding(&mut self, mut volume: Value, mut claim: Value) {
        volume["status"]["phase"] = "Bound".into();
        let bound = json!({
            "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
            "spec": {"volumeName": name_of(&volume)},
            "status": {"phase": "Bound"},
        });
        merge(&mut claim, &bound);
        self.cluster.put(Kind::Volume, volume);
        self.cluster.put(Kind::VolumeClaim, claim);
    }

    pub(crate) fn provision(&mut self, name: &str, node: &str) {
        let Some(mut claim) = self.cluster.object(Kind::VolumeClaim, name).cloned() else { return };
        let made = format!("pv-{name}");
        if selected_node(&claim) != Some(node) || self.cluster.object(Kind::Volume, &made).is_some()
        {
            return;
        }
        let size = gibibytes(&claim["spec"]["resources"]["requests"]["storage"]);
        let zone = self.cluster.nodes.get(node).and_then(|node| node.labels.get("zone")).cloned();
        if self.provisioner.fails_on.iter().any(|each| each == node)
            || !self.draw(zone.as_deref(), size)
        {
            self.claims_given_back += 1;
            let annotations = claim["metadata"]["annotations"].as_object_mut();
            annotations.expect("it selects a node").remove(SELECTED_NODE);
            return self.cluster.put(Kind::VolumeClaim, claim);
        }
        let volume = match &zone {
            Some(zone) => volume(&made, size).at("zone", zone),
            None => volume(&made, size).at(HOST, node),
        };
        self.cluster.put(Kind::Volume, meant_for(volume, &claim));
        self.after(REACTION, Action::BindVolumes);
    }

    /// Takes so much from the zone's capacity, if that is published, and tells whether it was there.
    fn draw(&mut self, zone: Option<&str>, size: u64) -> bool {
        let Some(zone) = zone else { return true };
        let Some(capacity) = self.cluster.object(Kind::StorageCapacity, zone) else { return true };
        let left = gibibytes(&capacity["capacity"]).checked_sub(size);
        left.inspect(|&left| self.add_capacity(zone, left)).is_some()
    }
}
