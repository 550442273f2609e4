use serde_json::{Value, json};

use crate::dialects::{SIGS, VOLCANO, kai_queue};
use crate::stage::*;

pub fn migrate(objects: impl IntoIterator<Item = Value>) -> Value {
    let objects = Value::from_iter(objects).to_string();
    muster_kube::migrate(objects.as_bytes()).unwrap().parse().unwrap()
}

pub fn fields(result: &Value) -> Vec<&str> {
    result["notes"].as_array().unwrap().iter().map(|note| note["field"].as_str().unwrap()).collect()
}

#[test]
fn kais_numbers_are_millicores_and_megabytes_and_one_left_out_is_zero() {
    let resources = json!({
        "gpu": {"quota": 2.5, "limit": -1, "overQuotaWeight": 3},
        "cpu": {"quota": 1500, "limit": 64000, "overQuotaWeight": 1},
        "memory": {"quota": 0},
    });
    let spec =
        json!({"resources": resources, "reclaimMinRuntime": "1h5m", "preemptMinRuntime": "30s"});
    let result = migrate([cluster_object("scheduling.run.ai/v2", "Queue", "q", spec)]);
    let expected = json!({
        "guarantee": {"nvidia.com/gpu": "2.5", "cpu": "1.5"},
        "limit": {"cpu": "64", "memory": "0"},
        "weight": 3,
        "priority": 100,
        "minRuntime": "1h5m",
    });
    assert_eq!(result["queues"][0]["spec"], expected);
    assert_eq!(fields(&result), ["spec.resources.cpu.overQuotaWeight", "spec.preemptMinRuntime"]);
    let memory = with(
        kai_queue("q", json!({})),
        json!({"spec": {"resources": {"memory": {"limit": 2000}}}}),
    );
    assert_eq!(migrate([memory])["queues"][0]["spec"]["limit"], json!({"memory": "2G"}));
}

#[test]
fn what_volcano_guarantees_is_never_lent_and_its_root_is_no_queue() {
    let spec = json!({"parent": "root", "weight": 2, "deserved": {"cpu": "10"}, "guarantee": {"resource": {"cpu": 4, "memory": "1Gi"}}, "reclaimable": true});
    let closed =
        with(cluster_object(VOLCANO, "Queue", "q", spec), json!({"status": {"state": "Closed"}}));
    let result =
        migrate([cluster_object(VOLCANO, "Queue", "root", json!({"reclaimable": false})), closed]);
    let expected = json!({"guarantee": {"cpu": "10", "memory": "1Gi"}, "lendingLimit": {"cpu": "6", "memory": "0"}, "weight": 2, "state": "Hold"});
    assert_eq!(
        result["queues"],
        json!([{"apiVersion": "muster.sh/v1alpha1", "kind": "Queue", "metadata": {"name": "q"}, "spec": expected}])
    );
    assert_eq!((fields(&result), &result["settings"]), (vec![], &json!({"takeOver": ["volcano"]})));
}

#[test]
fn a_quota_weighs_as_its_maximum_and_parents_come_first() {
    let quota = |name, labels| {
        labelled(
            object(
                SIGS,
                "ElasticQuota",
                name,
                json!({"min": {"nvidia.com/gpu": 2}, "max": {"nvidia.com/gpu": 8}}),
            ),
            labels,
        )
    };
    let labels = json!({"quota.scheduling.koordinator.sh/parent": "z", "quota.scheduling.koordinator.sh/allow-lent-resource": "false"});
    let result = migrate([quota("team", labels), quota("z", json!({}))]);
    let gpus = |count: &str| json!({"nvidia.com/gpu": count});
    let expected = json!({"parent": "z", "guarantee": gpus("2"), "limit": gpus("8"), "lendingLimit": gpus("0"), "weight": 8});
    assert_eq!(result["queues"][1]["spec"], expected);
    assert_eq!(result["notes"][0]["message"], "give that namespace the label muster.sh/queue=team");
}

#[test]
fn keys_in_templates_unknown_kinds_and_clashes_are_all_listed() {
    let template = json!({"metadata": {"labels": {"kai.scheduler/task-priority": "5"}}, "spec": {"schedulerName": "kai-scheduler"}});
    let result = migrate([
        object("batch/v1", "Job", "j", json!({"template": template})),
        cluster_object("kai.scheduler/v1", "SchedulingShard", "default", json!({})),
        kai_queue("q", json!({})),
        cluster_object(VOLCANO, "Queue", "q", json!({})),
        cluster_object(VOLCANO, "Queue", "bad", json!({"capability": {"cpu": "many"}})),
        object("v1", "Service", "unrelated", json!({"ports": [{"port": 80}]})),
    ]);
    let expected = [
        "spec.template: label kai.scheduler/task-priority",
        "spec",
        "metadata.name",
        "spec.capability",
        "metadata.name",
    ];
    assert_eq!((fields(&result), result["queues"].as_array().unwrap().len()), (expected.into(), 1));
}
