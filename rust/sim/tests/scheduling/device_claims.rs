//! The life of a claim: waiting for it, sharing it, and taking back what was written.

use muster_sim::Faults;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::device_scene::*;
use crate::properties::{assert_all_pass, seeds};

#[test]
fn a_claim_costs_two_writes_and_its_devices_come_back_after_its_pod() {
    let mut sim = gpu_nodes(2, 2);
    sim.play(pod("p", 0).asks(gpus(1)).times(4));
    assert_eq!(
        [
            sim.count("protect-claim"),
            sim.count("reserve-claim"),
            sim.count("bind"),
            sim.requests.len()
        ],
        [4, 4, 4, 12]
    );
    sim.play([pod("late", 0).asks(gpus(1))]);
    sim.assert_waits("late", "Unschedulable", "with devices for its resource claim gpu");
    sim.finish("p-2", Phase::Succeeded);
    sim.settle_and_restart();
    assert_eq!(sim.node_of("late"), sim.node_of("p-2"));
}

#[test]
fn a_pod_waits_for_its_claim_and_its_class() {
    let mut sim = gpu_nodes(1, 2);
    sim.play([pod("p", 0).uses("mine")]);
    sim.assert_waits("p", "WaitingForClaim", "resource claim \"mine\" is not found");
    sim.apply(Kind::DeviceClaim, device_claim("mine", &only(some("gpus", 1, Value::Null))));
    sim.settle();
    sim.assert_waits("p", "WaitingForClaim", "did you mean \"gpu\"?");
    let mut class = device_class("gpus", GPU_DRIVER);
    class["spec"]["config"] = json!([{"opaque": {"driver": GPU_DRIVER, "parameters": {}}}]);
    sim.apply(Kind::DeviceClass, class);
    sim.settle_and_restart();
    let config = &allocation(&sim, "mine")["devices"]["config"][0];
    assert_eq!(
        (sim.running(""), &config["source"], &config["requests"]),
        (vec!["p"], &json!("FromClass"), &json!(["main"]))
    );
}

#[test]
fn a_gang_reserves_nothing_until_all_of_it_fits() {
    let mut sim = gpu_nodes(2, 4);
    sim.play([pod("first", 0).asks(gpus(1))]);
    sim.play(member("g", 0, 2).asks(gpus(4)).times(2));
    assert_eq!((sim.running("g").len(), sim.count("reserve-claim")), (0, 1));
    sim.delete("first");
    sim.settle_and_restart();
    assert_eq!(sim.running("g").len(), 2);
}

#[test]
fn pods_that_share_a_claim_go_where_they_all_fit_and_pay_for_it_once() {
    let mut sim = gpu_nodes(2, 1).queues([queue("q").with(json!({"limit": {GPU: 1}}))]);
    sim.change_node("n0", |node| node.cpus = 2);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.play(member("g", 0, 3).host(1, 1).queue("q").uses("ours").times(3));
    sim.play([pod("guest", 0).queue("q").uses("ours")]);
    assert_eq!((sim.seats("g", HOST), sim.count("reserve-claim")), ("n1n1n1n1".to_owned(), 2));
    assert_eq!(sim.status(Kind::Queue, "q")["allocated"][GPU], "1");
}

#[test]
fn a_claim_takes_as_many_pods_as_kubernetes_allows() {
    let mut sim = cluster((0..4).map(|index| node(&format!("n{index}"), 0)));
    let mut far = slice("", "nic.example.com", [json!({"name": "link"})]);
    far["spec"]["allNodes"] = true.into();
    sim.apply(Kind::DeviceClass, device_class("nic", "nic.example.com"));
    sim.apply(Kind::DeviceSlice, far);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &only(some("nic", 1, Value::Null))));
    sim.play(pod("p", 0).host(0, 0).uses("ours").times(260));
    assert_eq!(sim.running("").len(), 256);
    let late = sim.cluster.pods.keys().find(|pod| sim.node_of(pod).is_none()).unwrap();
    sim.assert_waits(late, "WaitingForClaim", "more than the 256 pods");
}

#[test]
fn what_another_scheduler_allocated_is_counted_and_can_be_joined() {
    let mut sim = gpu_nodes(2, 1);
    sim.apply(Kind::DeviceClaim, allocated("theirs", "n1", "gpu-0"));
    sim.play(pod("p", 0).asks(gpus(1)).times(2));
    sim.play([pod("guest", 0).uses("theirs")]);
    assert_eq!((sim.seats("p", HOST), sim.node_of("guest")), ("n0".to_owned(), Some("n1")));
}

#[test]
fn an_allocation_that_nobody_reserves_and_its_pod_cannot_use_is_cleared() {
    let mut sim = gpu_nodes(2, 1);
    sim.apply(Kind::DeviceClaim, allocated("stale", "n0", "gpu-0"));
    sim.play([pod("p", 0).uses("stale").select(HOST, "n1")]);
    assert_eq!(sim.node_of("p"), Some("n1"));
}

#[test]
fn a_refused_bind_undoes_its_reservation() {
    let mut sim = gpu_nodes(1, 2);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.refused = vec!["own".to_owned(), "guest".to_owned()];
    sim.launch([pod("host", 0).uses("ours")]);
    sim.launch([pod("own", 0).asks(gpus(1)), pod("guest", 0).uses("ours")]);
    sim.run_for(5 * MINUTE);
    assert_eq!((given(&sim, "own"), given(&sim, "ours").len()), (vec![], 1));
    assert_eq!(sim.status(Kind::DeviceClaim, "ours")["reservedFor"].as_array().unwrap().len(), 1);
    assert_eq!(sim.count("release-claim"), 2);
    sim.refused.clear();
    sim.settle_and_restart();
    assert_eq!(sim.running("").len(), 3);
}

#[test]
fn a_refused_reservation_frees_the_room_and_takes_back_the_gangs_others() {
    let mut sim = gpu_nodes(1, 2);
    sim.refused_writes.push(("reserve-claim", "g-1"));
    sim.launch(member("g", 0, 2).asks(gpus(1)).times(2));
    sim.run_for(100 * SECOND);
    sim.assert_waits("g-1", "WaitingForClaim", "denied by policy");
    sim.launch([pod("other", 0).asks(gpus(2))]);
    assert_eq!(sim.running(""), ["other"]);
}

#[test]
fn a_restart_at_any_write_gives_no_device_twice_and_strands_none() {
    for writes in 1..14 {
        let mut sim = gpu_nodes(2, 2);
        sim.concurrency = 1;
        sim.submit(member("g", 0, 3).asks(gpus(1)).times(3));
        sim.submit(pod("p", 0).asks(gpus(1)).times(2));
        sim.run_until(|sim| sim.requests.len() >= writes);
        sim.restart_after(SECOND);
        sim.settle_and_restart();
        let running = (sim.running("g").len(), sim.running("p").len());
        assert!(matches!(running, (3, 1) | (0, 2)), "after {writes} writes: {running:?}");
    }
}

fn history(seed: u64) -> Sim {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let slices =
        [gpu_slice("n0", 4, |_| Value::Null), gpu_slice("n1", 2, shareable), mig_slice("n2", 1)];
    let mut sim = equipped(slices)
        .queues([queue("q").with(json!({"guarantee": {GPU: 2}, "limit": {GPU: 4}}))]);
    sim.apply(Kind::DeviceClaim, device_claim("ours", &gpus(1)));
    sim.set_faults(Faults {
        loss: 0.1,
        delay: *[5, 300].choose(&mut random).unwrap(),
        crash: 0.02,
        expiry: 0.01,
    });
    for wave in 0..16 {
        let (name, size) = (format!("w{wave}x"), random.random_range(1..4));
        let each = pod(&name, 0)
            .priority(random.random_range(0..3))
            .queue(["q", "default"].choose(&mut random).unwrap());
        let each = match random.random_range(0..6) {
            0 => each.uses("ours"),
            1 => each.asks(gibibytes(15)),
            count => each.asks(gpus(count / 2)),
        };
        let each = if random.random_bool(0.5) { each.gang(&name, size as u64) } else { each };
        sim.submit(if random.random_bool(0.5) { each.recreated() } else { each }.times(size));
        sim.run_for(*[20, SECOND, 100 * SECOND].choose(&mut random).unwrap());
        let pods: Vec<_> = sim.cluster.pods.keys().cloned().collect();
        pods.choose(&mut random)
            .filter(|_| random.random_bool(0.5))
            .into_iter()
            .for_each(|pod| sim.delete(pod));
    }
    sim.set_faults(Faults::default());
    sim.settle_and_restart();
    // All that is not in use can be had.
    sim.controllers_stall = true;
    sim.cluster.pods.keys().cloned().collect::<Vec<_>>().iter().for_each(|pod| sim.delete(pod));
    sim.settle();
    sim.play([pod("last", 0).asks(gpus(4)).select(HOST, "n0")]);
    assert_eq!(sim.running(""), ["last"]);
    sim
}

#[test]
fn no_device_is_given_twice_under_lost_replies_late_watches_and_crashes() {
    assert_all_pass(seeds(30), history);
    let reached = |purpose| (0..10).any(|seed| history(seed).count(purpose) > 0);
    assert!(reached("release-claim") && reached("evict"));
}
