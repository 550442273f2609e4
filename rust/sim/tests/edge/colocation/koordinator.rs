//! Koordinator's Reservations.

use super::*;

fn theirs(more: Value) -> Value {
    let template = json!({"spec": pod("any", 6)["spec"]});
    let spec = json!({"template": template, "owners": [{"labelSelector": {"matchLabels": {"app": "web"}}}]});
    cluster_object("scheduling.koordinator.sh/v1alpha1", "Reservation", "r", with(spec, more))
}

fn web(name: &str) -> Value {
    labelled(pod(name, 4), json!({"app": "web"}))
}

fn in_its_place() -> Stage {
    Stage::new(&[8], json!({"takeOver": ["koordinator"]}))
}

#[test]
fn it_keeps_its_room_for_the_first_of_its_owners() {
    let mut stage = in_its_place();
    stage.add([theirs(json!({})), pod("other", 4)]);
    let status = stage.reservation("r");
    assert_eq!(
        [&status["phase"], &status["nodeName"], &status["allocatable"][GPU]],
        ["Available", "n0", "6"],
        "{status}"
    );
    stage.assert_waits("other", &["reservation koordinator/r"]);
    stage.assert_quiet_after_restart();
    stage.add([web("web")]);
    let status = stage.reservation("r");
    assert_eq!(
        [&status["phase"], &status["currentOwners"][0]["name"], &status["allocated"][GPU]],
        ["Succeeded", "web", "4"]
    );
    assert_eq!((stage.bound(""), stage.told("FieldIgnored")), (2, vec![]));
    stage.assert_quiet_after_restart();
}

#[test]
fn it_waits_for_free_room_and_may_be_used_again_until_it_expires() {
    let mut stage = in_its_place();
    stage.add([pod("first", 4), theirs(json!({"allocateOnce": false, "ttl": "1h30m0s"}))]);
    assert_eq!((&stage.reservation("r")["phase"], stage.bound("first")), (&json!("Pending"), 1));
    stage.remove("Pod", "first");
    stage.add([web("web"), pod("other", 4)]);
    stage.remove("Pod", "web");
    assert_eq!((&stage.reservation("r")["phase"], stage.bound("other")), (&json!("Available"), 0));
    stage.run(5400);
    assert_eq!((&stage.reservation("r")["phase"], stage.bound("other")), (&json!("Failed"), 1));
}

#[test]
fn owners_are_told_by_their_name_or_their_controller() {
    let set = object("apps/v1", "StatefulSet", "db", json!({}));
    let controller = json!({"controller": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true, "namespace": "team"}});
    for owner in [json!({"object": {"name": "db-0", "namespace": "team"}}), controller] {
        let mut stage = in_its_place();
        stage.add([set.clone(), theirs(json!({"owners": [owner], "allocateOnce": false}))]);
        stage.add([pod("other", 4), owned(pod("db-0", 4), &set)]);
        assert_eq!(["other", "db-0"].map(|it| stage.bound(it)), [0, 1]);
    }
}

#[test]
fn without_take_over_it_is_not_read() {
    let mut stage = Stage::new(&[8], json!({}));
    stage.add([theirs(json!({})), pod("other", 4)]);
    assert_eq!((stage.bound("other"), stage.reservation("r")), (1, &Value::Null));
}
