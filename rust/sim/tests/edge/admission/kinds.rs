//! Every kind that can be suspended.

use super::*;

fn job_set(name: &str) -> Value {
    let part = |name, replicas, pods| json!({"name": name, "replicas": replicas, "template": {"spec": {"parallelism": pods, "completions": pods, "template": template(1)}}});
    let spec = json!({"suspend": true, "replicatedJobs": [part("head", 1, 1), part("work", 2, 2)]});
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec)
}

fn ray() -> Value {
    let workers =
        json!([{"groupName": "w", "replicas": 2, "numOfHosts": 2, "template": template(1)}]);
    json!({"headGroupSpec": {"template": template(1)}, "workerGroupSpecs": workers})
}

/// Each with five pods of one GPU, and where it has the template of its workers.
fn kinds() -> Vec<(Value, &'static str)> {
    let kubeflow = |version, kind, field: &str, lead: &str| {
        let roles = json!({lead: {"template": template(1)}, "Worker": {"replicas": 4, "template": template(1)}});
        object(version, kind, "j", json!({"runPolicy": {"suspend": true}, field: roles}))
    };
    let ray_job =
        json!({"suspend": true, "shutdownAfterJobFinishes": true, "rayClusterSpec": ray()});
    vec![
        (job_set("j"), "/spec/replicatedJobs/1/template/spec/template"),
        (
            kubeflow("kubeflow.org/v1", "PyTorchJob", "pytorchReplicaSpecs", "Master"),
            "/spec/pytorchReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v1", "TFJob", "tfReplicaSpecs", "PS"),
            "/spec/tfReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v1", "XGBoostJob", "xgbReplicaSpecs", "Master"),
            "/spec/xgbReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v1", "JAXJob", "jaxReplicaSpecs", "Master"),
            "/spec/jaxReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v1", "PaddleJob", "paddleReplicaSpecs", "Master"),
            "/spec/paddleReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v1", "MPIJob", "mpiReplicaSpecs", "Launcher"),
            "/spec/mpiReplicaSpecs/Worker/template",
        ),
        (
            kubeflow("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs", "Launcher"),
            "/spec/mpiReplicaSpecs/Worker/template",
        ),
        (
            object("ray.io/v1", "RayCluster", "j", with(ray(), json!({"suspend": true}))),
            "/spec/workerGroupSpecs/0/template",
        ),
        (
            object("ray.io/v1", "RayJob", "j", ray_job),
            "/spec/rayClusterSpec/workerGroupSpecs/0/template",
        ),
    ]
}

fn five_cards() -> Stage {
    let mut stage = Stage::new(&[], two_flavors());
    stage.add([limited("q", 4), node("n", 8, json!({"card": "h100"}))]);
    stage
}

#[test]
fn each_kind_is_admitted_whole_and_restored() {
    for (manifest, at) in kinds() {
        let (mut stage, kind) = (five_cards(), manifest["kind"].as_str().unwrap());
        stage.add([queued(manifest.clone(), "q")]);
        assert!(
            stage.reason(kind, "j").contains("alone asks for 5"),
            "{kind}: {}",
            stage.reason(kind, "j")
        );
        stage.add([limited("q", 5)]);
        let job = stage.get(kind, "j").clone();
        assert!(
            job["spec"]["suspend"] == false || job["spec"]["runPolicy"]["suspend"] == false,
            "{kind}"
        );
        let template = job.pointer(at).unwrap();
        assert_eq!(template["spec"]["nodeSelector"], json!({"card": "h100"}), "{kind}");
        stage.add([made(template, "worker", Some("n"))]);
        assert_eq!(stage.usage("q"), "5", "{kind}");
        stage.assert_quiet_after_restart();

        stage.change(kind, "j", json!({"metadata": {"labels": {ADMISSION: "Paused"}}}));
        stage.remove("Pod", "worker");
        assert_eq!(
            stage.get(kind, "j").pointer(at).unwrap()["spec"]["nodeSelector"],
            json!({}),
            "{kind}"
        );
        assert_eq!(stage.usage("q"), "0", "{kind}");
    }
}

#[test]
fn a_train_job_is_known_by_its_job_set_and_changed_through_a_patch_of_its_runtime() {
    let mut stage = five_cards();
    let job = queued(
        object("trainer.kubeflow.org/v1alpha1", "TrainJob", "j", json!({"suspend": true})),
        "q",
    );
    stage.add([limited("q", 5), job.clone()]);
    assert!(stage.reason("TrainJob", "j").starts_with("WaitingForTemplate"));
    stage.add([queued(owned(job_set("j"), &job), "q")]);
    assert_eq!(
        (stage.state_of("TrainJob", "j"), stage.state_of("JobSet", "j")),
        ("Admitted", "none")
    );
    let patch = &stage.get("TrainJob", "j")["spec"]["runtimePatches"][0];
    let work = &patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"][1];
    assert_eq!(
        (&work["name"], &work["template"]["spec"]["template"]["spec"]["nodeSelector"]),
        (&json!("work"), &json!({"card": "h100"}))
    );
    assert_eq!((stage.count("reserve"), stage.usage("q").as_str()), (1, "5"));
}

#[test]
fn a_role_that_starts_later_keeps_its_room_and_is_not_late() {
    let mut stage = five_cards();
    let in_order = json!({"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}});
    stage.add([limited("q", 5), queued(with(job_set("j"), in_order), "q")]);
    let head =
        &stage.get("JobSet", "j")["spec"]["replicatedJobs"][0]["template"]["spec"]["template"];
    stage.add([made(head, "head", Some("n"))]);
    stage.run(4000);
    assert_eq!((stage.state_of("JobSet", "j"), stage.usage("q").as_str()), ("Admitted", "5"));
    stage.succeed("head");
    assert_eq!(stage.usage("q"), "4");
}

#[test]
fn a_cluster_that_scales_itself_is_admitted_only_for_musters_own_pods() {
    let mut stage = five_cards();
    let scaling = with(ray(), json!({"suspend": true, "enableInTreeAutoscaling": true}));
    stage.add([queued(object("ray.io/v1", "RayCluster", "j", scaling), "q")]);
    assert!(stage.reason("RayCluster", "j").contains("it scales itself"));
    let mut cluster = stage.get("RayCluster", "j").clone();
    for at in ["/spec/headGroupSpec/template/spec", "/spec/workerGroupSpecs/0/template/spec"] {
        cluster.pointer_mut(at).unwrap()["schedulerName"] = "muster".into();
    }
    stage.add([cluster]);
    assert_eq!((stage.state_of("RayCluster", "j"), stage.usage("q").as_str()), ("Admitted", "1"));
}

#[test]
fn a_role_that_has_finished_takes_no_room_again() {
    let mut stage = five_cards();
    stage.add([limited("q", 5), queued(job_set("j"), "q")]);
    let status = json!({"replicatedJobsStatus": [{"name": "work", "succeeded": 2}]});
    stage.change("JobSet", "j", json!({"status": status}));
    assert_eq!(stage.usage("q"), "1");
    stage.change("JobSet", "j", json!({"spec": {"suspend": true}}));
    stage.change("JobSet", "j", json!({"spec": {"suspend": false}}));
    let head =
        &stage.get("JobSet", "j")["spec"]["replicatedJobs"][0]["template"]["spec"]["template"];
    stage.add([made(head, "head", Some("n"))]);
    stage.assert_quiet_after_restart();
    stage.run(4000);
    assert_eq!((stage.usage("q").as_str(), stage.told("BackingOff")), ("1", vec![]));
}
