//! Volumes: the writes that bind them, and the pods that use them.

use std::collections::BTreeSet;

use muster_kube::Kind;
use serde_json::Value;

use super::Checker;
use super::neighbours::Seat;
use crate::cluster::{Cluster, PodState};
use crate::objects::{Node, Pod, gibibytes, items, text};
use crate::volumes::{is_bound, selected_node};

const ZONE: &str = "topology.kubernetes.io/zone";

fn bound_claim<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a Value> {
    cluster.object(Kind::VolumeClaim, name).filter(|claim| is_bound(claim))
}

pub fn has_its_volumes(cluster: &Cluster, pod: &Pod) -> bool {
    pod.rules.claims.iter().all(|name| bound_claim(cluster, name).is_some())
}

fn volumes<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a str> {
    let claims = pod.rules.claims.iter().filter_map(|name| bound_claim(cluster, name));
    claims.map(|claim| text(&claim["spec"]["volumeName"]))
}

fn reaches(node: &Node, volume: &Value) -> bool {
    let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
    let zones = volume["metadata"]["labels"][ZONE].as_str().zip(node.labels.get(ZONE));
    zones.is_none_or(|(zones, own)| zones.split("__").any(|zone| zone == own))
        && items(&term["matchExpressions"]).all(|each| {
            let label = node.labels.get(text(&each["key"]));
            label.is_some_and(|label| items(&each["values"]).any(|value| value == label))
        })
}

/// Whether the pod has a `ReadWriteOncePod` claim that the other has too.
pub fn contends(cluster: &Cluster, pod: &Pod, other: &Pod) -> bool {
    let shared = pod.rules.claims.iter().filter(|name| other.rules.claims.contains(name));
    shared
        .filter_map(|name| cluster.object(Kind::VolumeClaim, name))
        .any(|claim| claim["spec"]["accessModes"][0] == "ReadWriteOncePod")
}

/// What its volumes have against the pod's taking this seat.
pub fn objection(cluster: &Cluster, seat: Seat, others: &[Seat]) -> Option<&'static str> {
    if seat.pod.rules.claims.is_empty() {
        return None;
    }
    let own = || volumes(cluster, seat.pod);
    let beside = others.iter().filter(|other| other.node.name == seat.node.name);
    let attachments = cluster.all(Kind::VolumeAttachment).map(|each| &each["spec"]);
    let mut attached: BTreeSet<&str> = attachments
        .filter(|spec| spec["nodeName"] == seat.node.name)
        .map(|spec| text(&spec["source"]["persistentVolumeName"]))
        .chain(beside.flat_map(|other| volumes(cluster, other.pod)))
        .collect();
    let before = attached.len();
    attached.extend(own());
    let mut objects = own().filter_map(|name| cluster.object(Kind::Volume, name));
    if !has_its_volumes(cluster, seat.pod) {
        Some("a claim is not bound")
    } else if !objects.all(|volume| reaches(seat.node, volume)) {
        Some("a volume is out of reach")
    } else if seat.node.attach_limit.is_some_and(|limit| attached.len() > limit.max(before)) {
        Some("the attach limit is passed")
    } else if others.iter().any(|other| contends(cluster, seat.pod, other.pod)) {
        Some("another pod has its ReadWriteOncePod claim")
    } else {
        None
    }
}

impl Checker {
    pub(super) fn judge_volumes(&self, cluster: &Cluster, pod: &PodState, seat: Seat) {
        let name = &pod.spec.name;
        let others = cluster.pods.values().filter(|other| {
            other.uid != pod.uid && other.takes_room() && self.is_known(cluster, other)
        });
        let objection = objection(cluster, seat, &Seat::all(cluster, others));
        assert_eq!(objection, None, "{name} is bound to {}", seat.node.name);

        let (gang, Some(minimum)) = (pod.workload(), pod.spec.min_member) else { return };
        let members = cluster.pods_since(pod.created - self.lag - 2);
        let (ready, unready): (Vec<_>, Vec<_>) = members
            .filter(|member| member.workload() == gang)
            .partition(|member| has_its_volumes(cluster, &member.spec));
        let present = ready.len() as u64 + self.succeeded.get(gang).unwrap_or(&0);
        assert!(
            unready.is_empty() || present >= minimum,
            "{name} is bound before the volumes of {}",
            unready[0].spec.name
        );
    }

    /// For a patch that is about to give a volume to a claim.
    pub fn judge_claim_ref(&self, cluster: &Cluster, volume: &Value, reference: &Value) {
        let (name, spec) = (text(&volume["metadata"]["name"]), &volume["spec"]);
        let is_its = |spec: &Value| spec["claimRef"]["name"] == reference["name"];
        assert!(spec.get("claimRef").is_none() || is_its(spec), "{name} is taken from its claim");
        let Some(claim) = cluster.object(Kind::VolumeClaim, text(&reference["name"])) else {
            return;
        };
        let mut others =
            cluster.all(Kind::Volume).filter(|other| other["metadata"]["name"] != name);
        assert!(
            selected_node(claim).is_none() && !others.any(|other| is_its(&other["spec"])),
            "{name} is a second volume for {reference}"
        );
        let wanted = &claim["spec"];
        let suits = spec["storageClassName"] == wanted["storageClassName"]
            && items(&spec["accessModes"]).any(|mode| *mode == wanted["accessModes"][0])
            && gibibytes(&spec["capacity"]["storage"])
                >= gibibytes(&wanted["resources"]["requests"]["storage"]);
        assert!(
            suits && reference["uid"] == claim["metadata"]["uid"],
            "{name} does not suit {reference}"
        );
    }

    /// For a patch that is about to select a node for a claim.
    pub fn judge_selection(&self, claim: &Value, node: Option<&str>) {
        assert!(
            node.is_some()
                && selected_node(claim).map_or(!is_bound(claim), |old| Some(old) == node),
            "claim {} loses its node or volume to {node:?}",
            claim["metadata"]["name"]
        );
    }
}
