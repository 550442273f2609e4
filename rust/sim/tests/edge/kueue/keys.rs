//! Kueue's labels and annotations, with Muster in its place.

use super::*;
use crate::owners::{child, family, job, jobset};

/// With the team `q`, and nodes of one GPU in the rack that their first letter is.
fn racks(nodes: &[&str]) -> Stage {
    let mut stage = in_its_place(&[]);
    let levels =
        json!({"levels": [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]});
    stage.add([cluster_object(NEW, "Topology", "default", levels)]);
    stage.change("ResourceFlavor", "any", json!({"spec": {"topologyName": "default"}}));
    stage.add(team("q", json!(99), json!({})));
    let labels = |name: &str| json!({"rack": name[..1], "kubernetes.io/hostname": name});
    stage.add(nodes.iter().map(|name| node(name, 1, labels(name))));
    stage
}

/// The annotations are on the pods alone.
fn job_with(count: u32, annotations: Value) -> impl Iterator<Item = Value> {
    let family = family(queued(job("j", json!({"parallelism": count})), "q"), count).into_iter();
    family.map(move |it| if it["kind"] == "Pod" { annotated(it, annotations.clone()) } else { it })
}

#[test]
fn a_pod_set_keeps_to_its_required_level_and_leaves_its_preferred_one_if_it_must() {
    for (key, count, nodes) in [
        ("required", 2, &["b1", "b2"][..]),
        ("required", 3, &[]),
        ("preferred", 2, &["b1", "b2"]),
        ("preferred", 3, &["a1", "b1", "b2"]),
    ] {
        let mut stage = racks(&["a1", "b1", "b2"]);
        stage
            .add(job_with(count, json!({format!("kueue.x-k8s.io/podset-{key}-topology"): "rack"})));
        let mut found = stage.nodes_of("j-");
        found.sort_unstable();
        assert_eq!(found, nodes, "{key}");
        assert_told(&stage, &[]);
    }
}

#[test]
fn each_slice_is_in_one_domain() {
    let forms = [
        json!({"kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/podset-slice-size": "2"}),
        json!({"kueue.x-k8s.io/podset-slice-required-topology-constraints": r#"[{"topology": "rack", "size": 2}]"#}),
    ];
    for annotations in forms {
        let mut stage = racks(&["a1", "b1", "b2", "c1", "d1", "d2"]);
        stage.add(job_with(4, annotations));
        assert_eq!(stage.nodes_of("j-"), ["b1", "b2", "d1", "d2"]);
    }
}

#[test]
fn the_slices_of_a_jobset_are_its_jobs() {
    let mut stage = racks(&["a1", "b1", "b2", "c1", "d1", "d2"]);
    let roles = json!([{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 2}}}]);
    let set = queued(jobset(roles), "q");
    let rule = json!({"kueue.x-k8s.io/podset-slice-required-topology": "rack"});
    let parts = (0..2).flat_map(|index| child(&set, "w", index, 2, json!({})));
    let parts = parts.map(|it| if it["kind"] == "Pod" { annotated(it, rule.clone()) } else { it });
    stage.add([set.clone()].into_iter().chain(parts));
    assert_eq!(
        (stage.nodes_of("w-"), stage.queue_of("w-0-0")),
        (vec!["b1", "b2", "d1", "d2"], "q")
    );
}

#[test]
fn a_pod_group_is_a_gang_of_its_total_count() {
    let member = |pod, _| {
        let pod = labelled(queued(pod, "q"), json!({"kueue.x-k8s.io/pod-group-name": "g"}));
        annotated(pod, json!({"kueue.x-k8s.io/pod-group-total-count": "2"}))
    };
    let (mut stage, members) = (racks(&["a1", "a2"]), pods("g", 2, 1, member));
    stage.add([members[0].clone()]);
    stage.assert_waits("g-0", &["WaitingForMembers"]);
    stage.add([members[1].clone()]);
    assert_eq!(stage.bound("g-"), 2);
}

#[test]
fn the_maximum_execution_time_is_a_time_limit() {
    let mut stage = racks(&["a1"]);
    stage.add([labelled(
        queued(pod("p", 1), "q"),
        json!({"kueue.x-k8s.io/max-exec-time-seconds": "60"}),
    )]);
    stage.run(50);
    assert_eq!(stage.bound("p"), 1);
    stage.run(20);
    assert!(stage.find("Pod", "p").is_none());
}

#[test]
fn a_key_that_cannot_be_read_or_kept_is_named_and_one_that_is_not_honoured_is_told() {
    let mut stage = racks(&["a1"]);
    let two_levels = r#"[{"topology": "zone", "size": 4}, {"topology": "rack", "size": 2}]"#;
    let cases = [
        ("labels", "max-exec-time-seconds", "soon", "a whole number"),
        ("labels", "pod-group-name", "g", "pod-group-total-count"),
        ("annotations", "podset-slice-size", "2", "needs kueue.x-k8s.io/podset-slice-required"),
        ("annotations", "podset-slice-required-topology-constraints", "[", "a JSON list"),
        ("annotations", "podset-slice-required-topology-constraints", two_levels, "one level"),
        ("annotations", "admission-gated-by", "example.com/budget", "holds it back"),
    ];
    for (index, (field, key, value, words)) in cases.into_iter().enumerate() {
        let (name, key) = (format!("p{index}"), format!("kueue.x-k8s.io/{key}"));
        stage.add([with(queued(pod(&name, 1), "q"), json!({"metadata": {field: {&key: value}}}))]);
        stage.assert_waits(&name, &["InvalidRequest", &key, words]);
    }
    let keys = json!({"kueue.x-k8s.io/podset-group-name": "g", "kueue.x-k8s.io/novelty": "1"});
    stage.add([annotated(queued(pod("fine", 1), "q"), keys)]);
    assert_eq!(stage.nodes_of(""), ["a1"]);
    assert_told(&stage, &["podset-group-name", "novelty"]);
}

#[test]
fn musters_own_label_for_a_queue_wins() {
    let mut stage = racks(&["a1"]);
    stage.add([labelled(queued(pod("p", 1), "q"), json!({"muster.sh/queue": "default"}))]);
    assert_eq!(stage.queue_of("p"), "default");
}
