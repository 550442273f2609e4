//! What `muster migrate` makes of Kueue's objects.

use super::*;
use crate::migration::{fields, migrate};

#[test]
fn both_versions_give_the_same_queues_and_flavors() {
    let terms = json!({"nominalQuota": 8, "borrowingLimit": 2, "lendingLimit": 6});
    let spec = json!({
        "resourceGroups": [group(GPU, &[("h", terms)]), group("memory", &[("any", json!("1Ti"))])],
        "namespaceSelector": {"matchLabels": {"tier": "gold"}},
        "queueingStrategy": "StrictFIFO",
        "fairSharing": {"weight": "2.5"},
        "preemption": {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 0}},
    });
    let new = json!({"cohortName": "all", "admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}});
    let old = json!({"cohort": "all", "admissionChecks": ["budget"], "flavorFungibility": {"whenCanBorrow": "Borrow"}});
    let (taints, tolerations) = (
        json!([{"key": "spot", "value": "", "effect": "NoSchedule"}]),
        json!([{"key": "gpu", "operator": "Exists"}]),
    );
    for (version, own) in [(NEW, new), (OLD, old)] {
        let objects = [
            cluster_queue("a", Value::Null, with(spec.clone(), own)),
            flavor("any", json!({})),
            with(model("h"), json!({"spec": {"nodeTaints": taints, "tolerations": tolerations}})),
            cluster_object(NEW, "Topology", "t", json!({"levels": [{"nodeLabel": "rack"}]})),
        ];
        let result = migrate(objects.map(|it| with(it, json!({"apiVersion": version}))));
        let (memory, gpus) = (json!({"memory": "1Ti"}), |count: &str| json!({GPU: count}));
        let cohort = json!({"guarantee": memory, "limit": memory, "flavors": {"h": {"guarantee": gpus("8"), "limit": gpus("8")}}});
        let leaf = json!({
            "parent": "all",
            "guarantee": memory,
            "flavors": {"h": {"guarantee": gpus("8"), "limit": gpus("10"), "lendingLimit": gpus("6")}},
            "flavorOrder": ["h", "any"],
            "otherFlavors": "Forbidden",
            "namespaceSelector": {"matchLabels": {"tier": "gold"}},
            "order": "StrictFIFO",
            "weight": 2.5,
            "admissionChecks": ["budget"],
            "preemption": {"withinQueue": "Never", "reclaim": "Any", "whileBorrowing": "LowerPriority", "whileBorrowingUpTo": 0},
        });
        assert_eq!([&result["queues"][0]["spec"], &result["queues"][1]["spec"]], [&cohort, &leaf]);
        let h =
            json!({"nodeSelector": {"model": "h"}, "taints": taints, "tolerations": tolerations});
        let settings = json!({"takeOver": ["kueue"], "topology": {"levels": ["rack"]}, "flavors": {"any": {}, "h": h}});
        assert_eq!((&result["settings"], fields(&result)), (&settings, vec![]));
    }
}

#[test]
fn what_has_no_equivalent_is_listed_and_a_broken_queue_is_left_out() {
    let job = annotated(
        queued(crate::owners::job("j", json!({})), "a"),
        json!({"kueue.x-k8s.io/elastic-job": "true"}),
    );
    let result = migrate([
        local_queue("a", "gone"),
        workload_class("high", 10),
        cluster_object(NEW, "AdmissionCheck", "budget", json!({"controllerName": "example.com/x"})),
        object(NEW, "Workload", "job-j-1a2b3", json!({"queueName": "a"})),
        object(NEW, "Workload", "job-k-4c5d6", json!({"queueName": "a", "active": false})),
        job,
        cluster_queue("flavorless", json!(1), json!({})),
    ]);
    let expected = [
        "spec.clusterQueue",
        "value",
        "spec",
        "spec.active",
        "annotation kueue.x-k8s.io/elastic-job",
        "spec.resourceGroups",
        "metadata.name",
    ];
    assert_eq!((fields(&result), &result["queues"]), (expected.into(), &json!([])));
    assert!(result["notes"][0]["message"].as_str().unwrap().contains("muster.sh/queue=gone"));
}

#[test]
fn a_cohort_without_an_object_is_in_its_members_pool() {
    let member = cluster_queue("a", json!(1), json!({"cohortName": "all"}));
    let pool = json!({"muster.sh/pool": "east"});
    let result = migrate([flavor("any", json!({})), labelled(member, pool.clone())]);
    assert_eq!(result["queues"][0]["metadata"], json!({"name": "all", "labels": pool}));
}
