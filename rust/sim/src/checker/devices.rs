//! No device is given twice, no pod is bound without its devices, and none that waits keeps any.

use std::collections::BTreeMap;

use muster_kube::Kind;
use serde_json::Value;

use crate::cluster::{Cluster, PodState};
use crate::objects::{items, text};

fn results(allocation: &Value) -> impl Iterator<Item = &Value> {
    items(&allocation["devices"]["results"]).filter(|result| result["adminAccess"] != true)
}

/// Scenarios write whole numbers, or those of GiB.
fn number(quantity: &Value) -> u64 {
    let text = text(quantity);
    text.strip_suffix("Gi")
        .map_or_else(|| text.parse(), |gibibytes| gibibytes.parse().map(|count: u64| count << 30))
        .expect("it is plain")
}

/// For an allocation that is about to be written.
pub fn judge_allocation(cluster: &Cluster, claim: &Value, allocation: &Value) {
    let name = &claim["metadata"]["name"];
    assert!(claim["status"].get("allocation").is_none(), "claim {name} has devices already");
    assert!(
        items(&claim["metadata"]["finalizers"]).next().is_some(),
        "claim {name} gets devices that nothing will free"
    );
    let given = cluster.all(Kind::DeviceClaim).map(|claim| &claim["status"]["allocation"]);
    let all: Vec<&Value> = given.chain([allocation]).flat_map(results).collect();
    for slice in cluster.all(Kind::DeviceSlice).map(|slice| &slice["spec"]) {
        let mut drawn: BTreeMap<(&str, &str), u64> = BTreeMap::new();
        for device in items(&slice["devices"]) {
            let is_it = |result: &&&Value| {
                (&result["driver"], &result["pool"], &result["device"])
                    == (&slice["driver"], &slice["pool"]["name"], &device["name"])
            };
            let users: Vec<_> = all.iter().filter(is_it).collect();
            assert!(
                users.len() < 2 || users.iter().all(|user| user.get("shareID").is_some()),
                "{name} gets {} a second time",
                device["name"]
            );
            for (capacity, total) in device["capacity"].as_object().into_iter().flatten() {
                let used: u64 = users
                    .iter()
                    .filter_map(|user| user["consumedCapacity"].get(capacity))
                    .map(number)
                    .sum();
                assert!(
                    used <= number(&total["value"]),
                    "{name} overfills the {capacity} of {}",
                    device["name"]
                );
            }
            for set in items(&device["consumesCounters"]).filter(|_| !users.is_empty()) {
                for (counter, amount) in set["counters"].as_object().into_iter().flatten() {
                    *drawn.entry((text(&set["counterSet"]), counter)).or_default() +=
                        number(&amount["value"]);
                }
            }
        }
        for ((set, counter), drawn) in drawn {
            let total = items(&slice["sharedCounters"])
                .find(|each| each["name"] == set)
                .map(|set| number(&set["counters"][counter]["value"]));
            assert!(
                total.is_none_or(|total| drawn <= total),
                "{name} overdraws {counter} of {set}"
            );
        }
    }
}

/// For a pod that is about to be bound.
pub fn judge_claims_of(cluster: &Cluster, pod: &PodState, node: &str) {
    for entry in items(&pod.spec.extra["spec"]["resourceClaims"]) {
        let name = entry["resourceClaimName"]
            .as_str()
            .or(pod.made_claim.as_deref())
            .expect("its claim has been made");
        let status = &cluster.object(Kind::DeviceClaim, name).expect("its claim exists")["status"];
        assert!(
            items(&status["reservedFor"]).any(|user| user["uid"] == pod.uid),
            "{name} is not reserved for {}",
            pod.spec.name
        );
        let only = &status["allocation"]["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]
            ["values"][0];
        assert!(
            only.is_null() || only == node,
            "{} is bound to {node}, and its devices are on {only}",
            pod.spec.name
        );
    }
}

pub fn judge_reservations(cluster: &Cluster) {
    for claim in cluster.all(Kind::DeviceClaim) {
        let mut waiting = cluster.pods.values().filter(|pod| pod.waits() && !pod.spec.foreign);
        let keeper = waiting
            .find(|pod| items(&claim["status"]["reservedFor"]).any(|user| user["uid"] == pod.uid));
        assert_eq!(keeper.map(|pod| &pod.spec.name), None, "it waits, and keeps a claim reserved");
    }
}
