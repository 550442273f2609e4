//! Volumes. The checker sees to it that no pod is bound before its gang's claims are.

use muster_kube::Kind;
use muster_sim::{Claim, DRIVER, DYNAMIC, Provisioner, STATIC, claim, class, volume};

use crate::scene::*;

/// Nodes `a0` and `b0` of four GPUs, in the zones `A` and `B`.
fn two_zones() -> Sim {
    let mut sim = zones(&[&[&[4]], &[&[4]]]);
    sim.install_storage();
    sim
}

fn one_node(attach_limit: usize) -> Sim {
    let mut sim = cluster([node("n", 8).attaches(attach_limit)]);
    sim.install_storage();
    sim
}

/// Gives each pod a claim of its own name.
fn with_claims(sim: &mut Sim, class: &str, pods: Vec<Pod>) -> Vec<Pod> {
    pods.iter().for_each(|pod| sim.add_claim(claim(&pod.name, class, 2)));
    pods.into_iter().map(|pod| pod.clone().mounts(&pod.name)).collect()
}

fn play_with_claims(sim: &mut Sim, class: &str, pods: Vec<Pod>) {
    let pods = with_claims(sim, class, pods);
    sim.play(pods);
}

/// A pod with a bound claim, both of this name.
fn with_disk(sim: &mut Sim, name: &str) -> Pod {
    sim.add_bound_claim(claim(name, STATIC, 1), volume(name, 1));
    pod(name, 1).mounts(name)
}

fn volume_of<'a>(sim: &'a Sim, claim: &str) -> &'a Value {
    &sim.cluster.object(Kind::VolumeClaim, claim).unwrap()["spec"]["volumeName"]
}

fn slow(delay: Option<i64>) -> Provisioner {
    Provisioner { delay, ..Provisioner::default() }
}

#[test]
fn a_bound_volumes_node_affinity_is_kept() {
    let mut sim = two_zones();
    sim.add_bound_claim(claim("data", STATIC, 1), volume("v", 1).at("zone", "B"));
    sim.play(pod("p", 4).mounts("data").times(2));
    assert_eq!((sim.node_of("p-0"), sim.count("bind-volume")), (Some("b0"), 0));
    sim.assert_waits("p-1", "Unschedulable", "");
}

#[test]
fn a_bound_volumes_zone_label_is_kept() {
    let zone = "topology.kubernetes.io/zone";
    for (value, expected) in [("b", Some("b")), ("x__c", Some("c")), ("x", None)] {
        let mut sim = cluster(["a", "b", "c"].map(|name| node(name, 1).label(zone, name)));
        sim.install_storage();
        let labelled = volume("v", 1).with(json!({"metadata": {"labels": {zone: value}}}));
        sim.add_bound_claim(claim("data", STATIC, 1), labelled);
        sim.play([pod("p", 1).mounts("data")]);
        assert_eq!(sim.node_of("p"), expected);
        assert_eq!(sim.message("p").contains("data"), expected.is_none());
    }
}

#[test]
fn a_claim_takes_the_smallest_free_volume_that_matches_and_is_in_reach() {
    let mut sim = two_zones();
    let gold =
        |name, size| volume(name, size).with(json!({"metadata": {"labels": {"tier": "gold"}}}));
    let specs = [
        json!({"storageClassName": "other"}),
        json!({"accessModes": ["ReadOnlyMany"]}),
        json!({"volumeMode": "Block"}),
        json!({"claimRef": {"namespace": "team", "name": "someone"}}),
    ];
    for (name, spec) in ["class", "access", "mode", "taken"].into_iter().zip(specs) {
        sim.add_volume(gold(name, 2).with(json!({"spec": spec})));
    }
    let others =
        [gold("small", 1), gold("far", 2).at("zone", "B"), volume("plain", 2), gold("large", 9)];
    others.into_iter().chain([gold("right", 3)]).for_each(|volume| sim.add_volume(volume));
    sim.add_claim(
        claim("data", STATIC, 2)
            .with(json!({"spec": {"selector": {"matchLabels": {"tier": "gold"}}}})),
    );
    sim.play([pod("p", 1).mounts("data").select("zone", "A")]);
    assert_eq!((sim.node_of("p"), volume_of(&sim, "data")), (Some("a0"), &json!("right")));
}

#[test]
fn a_free_volume_goes_to_one_claim_and_a_new_one_wakes_the_next() {
    let mut sim = two_zones();
    sim.add_volume(volume("first", 2).at("zone", "B"));
    play_with_claims(&mut sim, STATIC, pod("p", 1).times(2));
    assert_eq!(sim.seats("p", "zone"), "B");
    sim.assert_waits("p-1", "Unschedulable", "p-1");
    sim.add_volume(volume("second", 2).at("zone", "A"));
    sim.settle_and_restart();
    assert_eq!(sim.seats("p", "zone"), "BA");
}

#[test]
fn a_gang_takes_no_volume_until_there_is_one_for_every_member() {
    let mut sim = two_zones();
    sim.add_volume(volume("first", 2).at(HOST, "a0"));
    play_with_claims(&mut sim, STATIC, gang("g", &[1, 1]));
    assert_eq!(sim.count("bind-volume"), 0);
    sim.add_volume(volume("second", 2).at(HOST, "b0"));
    sim.settle_and_restart();
    assert_eq!(sim.spans("g", "zone"), "AB");
}

#[test]
fn a_free_volume_is_taken_before_one_is_provisioned() {
    let mut sim = two_zones();
    sim.add_volume(volume("free", 2).with(json!({"spec": {"storageClassName": DYNAMIC}})));
    play_with_claims(&mut sim, DYNAMIC, pod("p", 1).times(2));
    assert_eq!([volume_of(&sim, "p-0"), volume_of(&sim, "p-1")], ["free", "pv-p-1"]);
}

#[test]
fn a_volume_is_provisioned_only_where_its_class_allows() {
    let mut sim = two_zones();
    let mut class = class(DYNAMIC, DRIVER);
    class["allowedTopologies"] =
        json!([{"matchLabelExpressions": [{"key": "zone", "values": ["B"]}]}]);
    sim.apply(Kind::StorageClass, class);
    play_with_claims(&mut sim, DYNAMIC, pod("p", 4).times(2));
    assert_eq!((sim.seats("p", "zone"), sim.count("bind-volume")), ("B".into(), 1));
}

#[test]
fn a_gang_does_not_overdraw_the_storage_capacity() {
    for (gibibytes, expected) in [(4, "ABB"), (3, "")] {
        let mut sim = two_zones();
        sim.add_capacity("A", 3);
        sim.add_capacity("B", gibibytes);
        play_with_claims(&mut sim, DYNAMIC, gang("g", &[1, 1, 1]));
        assert_eq!((&*sim.spans("g", "zone"), sim.claims_given_back), (expected, 0));
    }
}

#[test]
fn volumes_that_are_being_provisioned_count_against_the_capacity_until_more_is_published() {
    let mut sim = two_zones();
    sim.add_capacity("B", 3);
    sim.set_provisioner(slow(Some(MINUTE)));
    for pod in with_claims(&mut sim, DYNAMIC, pod("p", 1).times(2)) {
        sim.launch([pod]);
        sim.restart_after(SECOND);
    }
    sim.settle_and_restart();
    assert_eq!((&*sim.seats("p", "zone"), sim.claims_given_back), ("B", 0));
    sim.add_capacity("A", 2);
    sim.settle_and_restart();
    assert_eq!(sim.seats("p", "zone"), "BA");
}

#[test]
fn members_that_share_a_new_claim_go_where_its_volume_is() {
    for (gpus, expected) in [(2, 2), (4, 0)] {
        let mut sim = two_zones();
        sim.add_claim(claim("data", DYNAMIC, 1));
        sim.play(member("g", gpus, 2).mounts("data").times(2));
        assert_eq!((sim.running("g").len(), sim.count("bind-volume")), (expected, expected / 2));
    }
}

#[test]
fn a_claim_that_cannot_be_used_has_the_pod_wait_for_it_and_not_for_nodes() {
    let data = |class| claim("data", class, 1);
    let cases: [Option<Claim>; 5] = [
        None,
        Some(data("immediate")),
        Some(data("missing")),
        Some(data(DYNAMIC).with(json!({"status": {"phase": "Lost"}}))),
        Some(
            data(DYNAMIC).with(json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}})),
        ),
    ];
    for case in cases {
        let mut sim = two_zones();
        let mut immediate = class("immediate", DRIVER);
        immediate["volumeBindingMode"] = "Immediate".into();
        sim.apply(Kind::StorageClass, immediate);
        case.into_iter().for_each(|claim| sim.add_claim(claim));
        sim.play([pod("p", 1).gang("g", 2).mounts("data"), pod("mate", 1).gang("g", 2)]);
        sim.assert_waits("p", "WaitingForVolume", "data");
        sim.assert_waits("mate", "WaitingForVolume", "");
        sim.add_bound_claim(data(STATIC), volume("v", 1));
        sim.settle_and_restart();
        assert_eq!((sim.running("").len(), sim.count("bind-volume")), (2, 0));
    }
}

#[test]
fn an_ephemeral_volume_waits_for_a_claim_that_the_pod_owns() {
    let mut sim = two_zones();
    sim.play([pod("p", 1).with(json!({"spec": {"volumes": [{"name": "tmp", "ephemeral": {}}]}}))]);
    for uid in ["another".to_owned(), sim.cluster.pods["p"].uid.clone()] {
        sim.assert_waits("p", "WaitingForVolume", "p-tmp");
        let owner =
            json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid, "controller": true});
        sim.add_claim(
            claim("p-tmp", DYNAMIC, 1).with(json!({"metadata": {"ownerReferences": [owner]}})),
        );
        sim.settle_and_restart();
    }
    assert_eq!((sim.running(""), volume_of(&sim, "p-tmp")), (vec!["p"], &json!("pv-p-tmp")));
}

#[test]
fn a_claim_for_one_pod_goes_to_one_at_a_time_and_is_taken_by_priority() {
    let mut sim = two_zones();
    sim.add_bound_claim(claim("data", STATIC, 1).for_one_pod(), volume("v", 1));
    sim.play(pod("p", 1).mounts("data").exits_in(20 * SECOND).times(2));
    sim.assert_waits("p-1", "WaitingForVolume", "data");
    sim.finish("p-0", Phase::Succeeded);
    sim.settle_and_restart();
    sim.play([pod("high", 1).mounts("data").priority(9)]);
    assert_eq!((sim.running(""), sim.victims()), (vec!["high"], vec!["p-1"]));
}

#[test]
fn an_attach_limit_counts_each_volume_once_and_other_schedulers_too() {
    let mut sim = one_node(2);
    let [theirs, first, second] =
        ["theirs", "first", "second"].map(|name| with_disk(&mut sim, name));
    sim.launch([theirs.foreign_on("n"), first]);
    sim.play([second, pod("again", 1).mounts("first").mounts("theirs")]);
    assert_eq!(sim.running(""), ["again", "first", "theirs"]);
    sim.assert_waits("second", "Unschedulable", "");
    sim.change_node("n", |node| node.attach_limit = Some(3));
    sim.settle_and_restart();
    assert_eq!(sim.node_of("second"), Some("n"));
}

#[test]
fn volumes_that_are_yet_to_be_made_count_against_an_attach_limit() {
    let mut sim = one_node(2);
    play_with_claims(&mut sim, DYNAMIC, pod("p", 1).times(3));
    assert_eq!((sim.running("p").len(), sim.count("bind-volume")), (2, 2));
}

#[test]
fn an_attachment_that_no_pod_uses_counts_until_it_is_gone() {
    let mut sim = one_node(1);
    sim.add_volume(volume("left", 1));
    let spec =
        json!({"attacher": DRIVER, "nodeName": "n", "source": {"persistentVolumeName": "left"}});
    sim.apply(Kind::VolumeAttachment, json!({"metadata": {"name": "stale"}, "spec": spec}));
    let pod = with_disk(&mut sim, "p");
    sim.play([pod]);
    assert_eq!(sim.node_of("p"), None);
    sim.remove(Kind::VolumeAttachment, "stale");
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("n"));
}

#[test]
fn in_tree_disks_count_against_the_driver_that_they_have_moved_to() {
    let mut sim = cluster([node("n", 8)]);
    let driver = json!({"name": "ebs.csi.aws.com", "nodeID": "n", "allocatable": {"count": 1}});
    let moved = json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"});
    sim.apply(
        Kind::CsiNode,
        json!({"metadata": {"name": "n", "annotations": moved}, "spec": {"drivers": [driver]}}),
    );
    sim.play(["p", "q"].map(|name| {
        let disk = json!({"name": "disk", "awsElasticBlockStore": {"volumeID": name}});
        pod(name, 1).with(json!({"spec": {"volumes": [disk]}}))
    }));
    assert_eq!(sim.running(""), ["p"]);
}

#[test]
fn a_pod_that_is_in_the_way_by_an_attach_limit_is_evicted() {
    let mut sim = one_node(1);
    let [low, high] = ["low", "high"].map(|name| with_disk(&mut sim, name));
    sim.launch([low.priority(1), pod("bystander", 1)]);
    sim.play([high.priority(9)]);
    assert_eq!((sim.running(""), sim.victims()), (vec!["bystander", "high"], vec!["low"]));
}

#[test]
fn the_victims_successor_does_not_keep_its_volume_attached_in_the_claimants_way() {
    let mut sim = one_node(1);
    let [low, high] = ["low", "high"].map(|name| with_disk(&mut sim, name));
    sim.launch([low.grace(30 * SECOND)]);
    sim.launch([high.priority(9)]);
    sim.play([pod("successor", 1).mounts("low")]);
    assert_eq!((sim.running(""), sim.victims()), (vec!["high"], vec!["low"]));
}

#[test]
fn a_pod_evicts_only_where_its_volume_is() {
    let mut sim = two_zones();
    sim.launch([pod("low", 4).on("a0"), pod("mid", 4).on("b0").priority(5)]);
    sim.add_bound_claim(claim("data", STATIC, 1), volume("v", 1).at("zone", "B"));
    sim.play([pod("p", 4).mounts("data").priority(9)]);
    assert_eq!(sim.victims(), ["mid"]);
}

/// The gang `g` has all the GPUs, and waits for the volume of one member.
fn provisioning(delay: Option<i64>) -> Sim {
    let mut sim = two_zones();
    sim.set_provisioner(slow(delay));
    sim.add_claim(claim("data", DYNAMIC, 1));
    sim.launch([pod("g-0", 4).gang("g", 2), pod("g-1", 4).gang("g", 2).mounts("data")]);
    sim
}

#[test]
fn a_gang_keeps_its_room_and_binds_no_one_while_a_volume_is_made() {
    for restarts in [false, true] {
        let mut sim = provisioning(Some(5 * MINUTE));
        if restarts {
            sim.restart_after(SECOND);
        }
        sim.submit([pod("late", 1)]);
        sim.run_for(4 * MINUTE);
        assert_eq!(sim.running(""), NONE);
        sim.assert_waits("g-0", "WaitingForVolume", "");
        sim.assert_waits("g-1", "WaitingForVolume", "data");
        sim.settle_and_restart();
        assert_eq!((sim.running(""), sim.count("bind-volume")), (vec!["g-0", "g-1"], 1));
    }
}

#[test]
fn the_room_is_freed_when_the_bind_timeout_passes() {
    let mut sim = provisioning(None);
    sim.submit([pod("late", 1).lasts(MINUTE)]);
    sim.run_for(9 * MINUTE);
    assert_eq!(sim.node_of("late"), None);
    sim.run_for(2 * MINUTE);
    assert!(sim.node_of("late").is_some());
    sim.set_provisioner(Provisioner::default());
    sim.settle_and_restart();
    assert_eq!((sim.running("g").len(), sim.count("bind-volume")), (2, 1));
}

#[test]
fn a_gang_whose_claim_is_given_back_is_placed_on_other_nodes() {
    let mut sim = two_zones();
    sim.set_provisioner(Provisioner { fails_on: vec!["a0".into()], ..Provisioner::default() });
    play_with_claims(&mut sim, DYNAMIC, gang("g", &[1, 1]));
    assert_eq!((&*sim.seats("g", "zone"), sim.claims_given_back), ("BB", 2));
}

#[test]
fn a_claim_that_is_always_given_back_is_tried_again_at_a_modest_rate() {
    let mut sim = one_node(8);
    sim.set_provisioner(Provisioner { fails_on: vec!["n".into()], delay: Some(10) });
    let pods = with_claims(&mut sim, DYNAMIC, vec![pod("p", 8)]);
    sim.submit(pods);
    sim.run_for(10 * MINUTE);
    assert!((2..60).contains(&sim.claims_given_back), "{}", sim.claims_given_back);
    sim.assert_waits("p", "WaitingForVolume", "");
    sim.set_provisioner(Provisioner::default());
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["p"]);
}

#[test]
fn a_claim_that_has_its_node_keeps_it() {
    let mut sim = two_zones();
    let selected =
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "b0"}}});
    sim.add_claim(claim("data", DYNAMIC, 1).with(selected));
    sim.launch([pod("p", 1).mounts("data")]);
    sim.set_provisioner(Provisioner::default());
    sim.settle_and_restart();
    assert_eq!((sim.node_of("p"), sim.count("bind-volume")), (Some("b0"), 0));
}

#[test]
fn a_crash_between_two_volume_writes_keeps_the_first() {
    let mut sim = two_zones();
    sim.concurrency = 1;
    ["v", "w", "x"].into_iter().for_each(|name| sim.add_volume(volume(name, 2)));
    let pods = with_claims(&mut sim, STATIC, gang("g", &[1, 1]));
    sim.submit(pods);
    sim.run_until(|sim| sim.count("bind-volume") == 1);
    sim.restart_after(0);
    sim.settle_and_restart();
    assert_eq!((sim.running("g").len(), sim.count("bind-volume")), (2, 2));
}

#[test]
fn a_refused_volume_write_binds_no_pod_and_is_tried_again() {
    let mut sim = two_zones();
    sim.refused_writes = vec![("bind-volume", "")];
    let pods = with_claims(&mut sim, DYNAMIC, vec![pod("p", 1)]);
    sim.submit(pods);
    sim.run_for(MINUTE);
    sim.assert_waits("p", "WaitingForVolume", "");
    sim.refused_writes.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["p"]);
}

#[test]
fn a_broken_gang_waits_for_a_replacements_volume_no_longer_than_its_timeout() {
    let mut sim = two_zones();
    sim.play(gang("g", &[1, 1]));
    sim.set_provisioner(slow(Some(5 * MINUTE)));
    sim.delete("g-1");
    let pods = with_claims(&mut sim, DYNAMIC, vec![pod("new", 1).gang("g", 2)]);
    sim.submit(pods);
    sim.run_for(100 * SECOND);
    assert_eq!((sim.victims(), sim.causes()), (vec!["g-0"], vec!["GangBroken"]));
}

#[test]
fn a_gang_on_several_nodes_shares_a_new_claim_that_many_may_use() {
    let mut sim = racks(&[&[8, 8, 8]]);
    sim.install_storage();
    sim.add_claim(
        claim("data", DYNAMIC, 1).with(json!({"spec": {"accessModes": ["ReadWriteMany"]}})),
    );
    sim.play(member("g", 8, 2).mounts("data").times(2));
    assert_eq!((sim.running("g").len(), sim.count("bind-volume")), (2, 1));
}

#[test]
fn an_attachment_that_is_stuck_is_not_waited_for() {
    let mut sim = cluster([node("n0", 8).attaches(1), node("n1", 8).attaches(1)]);
    sim.install_storage();
    sim.add_volume(volume("left", 1));
    let spec =
        json!({"attacher": DRIVER, "nodeName": "n0", "source": {"persistentVolumeName": "left"}});
    sim.apply(Kind::VolumeAttachment, json!({"metadata": {"name": "stuck"}, "spec": spec}));
    sim.launch([pod("low", 8).on("n1")]);
    play_with_claims(&mut sim, DYNAMIC, vec![pod("p", 8).priority(9)]);
    assert_eq!((sim.victims(), sim.node_of("p")), (vec!["low"], Some("n1")));
}

#[test]
fn a_claim_whose_node_is_gone_says_so() {
    let mut sim = two_zones();
    let annotations = json!({"volume.kubernetes.io/selected-node": "gone"});
    sim.add_claim(
        claim("data", DYNAMIC, 1).with(json!({"metadata": {"annotations": annotations}})),
    );
    sim.play([pod("p", 1).mounts("data")]);
    sim.assert_waits("p", "WaitingForVolume", "node \"gone\"");
}

#[test]
fn members_with_a_claim_each_find_the_one_rack_that_takes_them_all() {
    let rack = |rack: usize| {
        (0..if rack == 120 { 16 } else { 7 })
            .map(move |index| node(&format!("r{rack}n{index}"), 8).label("rack", &rack.to_string()))
    };
    let mut sim = cluster((0..=120).flat_map(rack));
    sim.install_storage();
    let pods =
        with_claims(&mut sim, DYNAMIC, member("g", 2, 64).app("g").near("g", "rack").times(64));
    sim.launch(pods);
    assert_eq!(sim.running("g").len(), 64);
}

#[test]
fn members_with_a_claim_each_are_told_that_they_can_never_be_apart() {
    let mut sim = cluster(nodes(9, 8));
    sim.install_storage();
    play_with_claims(&mut sim, DYNAMIC, member("g", 1, 10).app("g").apart("g", HOST).times(10));
    sim.assert_waits("g-0", "Unschedulable", "never");
}
