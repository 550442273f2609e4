//! What GangRecords say.

use muster_kube::Kind;
use serde_json::Value;

use super::room::{Room, gpu_cost};
use crate::cluster::{Cluster, PodState};
use crate::objects::{GPU, Node, Pod, Share, items, pod, text};

/// Whether the record is that of this pod, or of its gang.
pub fn is_about(record: &Value, pod: &PodState) -> bool {
    match &pod.spec.gang {
        Some(gang) => record["spec"]["gang"] == *gang,
        None => text(&record["metadata"]["name"]).strip_prefix("pod.") == Some(&pod.uid),
    }
}

/// The record that ends the pod's owner, or the object that made its Job.
pub fn expiry<'a>(cluster: &'a Cluster, pod: &PodState) -> Option<&'a Value> {
    let owner = pod.owner.as_ref()?;
    let maker = cluster.jobs.get(&owner.name).and_then(|job| job.maker.as_ref());
    let maker =
        maker.filter(|(kind, _)| *kind != "CronJob").and_then(|(_, name)| cluster.owners.get(name));
    let record = cluster.object(Kind::GangRecord, &format!("owner.{}", maker.unwrap_or(owner).uid));
    record?["spec"].get("expired")
}

/// A quantity, in thousandths of `unit`, rounded up.
fn thousandths(quantity: &Value, unit: u128) -> u64 {
    let quantity = quantity.as_str().unwrap_or("0");
    let digits = quantity.trim_end_matches(char::is_alphabetic);
    let scale: u128 = match &quantity[digits.len()..] {
        "m" => 1,
        "" => 1000,
        "Ki" => 1000 << 10,
        "Mi" => 1000 << 20,
        "Gi" => 1000 << 30,
        "Ti" => 1000 << 40,
        _ => panic!("the checker cannot read the quantity {quantity}"),
    };
    (digits.parse::<u128>().expect("a whole number") * scale).div_ceil(unit) as u64
}

/// A hold, as the pod that would fill it.
pub fn held(hold: &Value) -> Pod {
    let whole = |quantity: &Value, unit| thousandths(quantity, unit).div_ceil(1000);
    let requests = &hold["requests"];
    let fraction = hold.get("gpuFraction").map(|part| Share::Thousandths(thousandths(part, 1)));
    let memory = hold.get("gpuMemory").map(|size| Share::Mebibytes(whole(size, 1 << 20)));
    let held = pod("hold", whole(&requests[GPU], 1))
        .host(whole(&requests["cpu"], 1), whole(&requests["memory"], 1 << 30))
        .cards(hold["gpuCount"].as_u64().unwrap_or(1));
    Pod { share: fraction.or(memory), ..held.on(text(&hold["node"])) }
}

/// The room that is held for work other than this pod's, and for every moved pod.
pub fn others_holds(cluster: &Cluster, pod: &PodState) -> Vec<Pod> {
    let mut holds = Vec::new();
    for record in cluster.all(Kind::GangRecord) {
        let spec = &record["spec"];
        holds.extend(items(&spec["moves"]).map(|moved| held(&moved["hold"])));
        if !is_about(record, pod) {
            holds.extend(items(&spec["holds"]).chain(items(&spec["claim"]["holds"])).map(held));
        }
    }
    holds
}

/// What is left of a node beside the holds, once these pods have left.
pub fn unheld<'a>(
    cluster: &Cluster,
    node: &'a Node,
    holds: &[Pod],
    leaves: impl Fn(&PodState) -> bool,
) -> Room<'a> {
    let mut room = Room::without(cluster, node, leaves);
    holds
        .iter()
        .filter(|hold| hold.node.as_ref() == Some(&node.name))
        .for_each(|hold| room.set_aside(hold));
    room
}

pub fn gpus_held(cluster: &Cluster, holds: &[Pod]) -> u64 {
    holds
        .iter()
        .filter_map(|hold| Some(gpu_cost(hold, cluster.nodes.get(hold.node.as_ref()?)?)))
        .sum()
}
