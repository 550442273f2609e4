//! Guarantees, limits, fair shares and reclaim on each kind of node, and the order in which they are tried.

use muster_kube::Kind;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::properties::{assert_all_pass, seeds};
use crate::scene::*;

/// Nodes `a0`, `h0`, ... of so many GPUs, of the flavor that their letter is. `x` is none.
fn pools(nodes: &[(&str, u64)]) -> Sim {
    let node =
        |&(name, gpus): &(&str, u64)| node(name, gpus).label("model", &name[..1]).with(json!({}));
    let mut sim = cluster(nodes.iter().map(node));
    sim.configure(json!({"flavors": {"a": {"nodeSelector": {"model": "a"}}, "h": {"nodeSelector": {"model": "h"}}}}));
    sim
}

fn on(flavor: &str, field: &str, gpus: u64) -> Value {
    json!({"flavors": {flavor: {field: {GPU: gpus}}}})
}

fn prefers(name: &str, order: &[&str]) -> Queue {
    queue(name).with(json!({"flavorOrder": order}))
}

#[test]
fn flavors_are_tried_in_order_and_then_the_rest() {
    let mut sim = pools(&[("a0", 2), ("h0", 2), ("x0", 2)])
        .queues([prefers("top", &["h", "a"]), queue("q").under("top")]);
    sim.play(pod("p", 1).queue("q").times(7));
    assert_eq!(sim.seats("p", "model"), "hhaaxx");
    sim.assert_waits(
        "p-6",
        "Unschedulable",
        "no one kind of node can take it; on flavor h, no suitable node has room",
    );
}

#[test]
fn a_limit_on_one_flavor_sends_work_to_the_next() {
    let limits = prefers("q", &["h"]).with(on("h", "limit", 1)).with(on("a", "limit", 2));
    let mut sim = pools(&[("a0", 4), ("h0", 4)]).queues([limits]);
    sim.play(pod("p", 1).queue("q").times(4));
    assert_eq!(sim.seats("p", "model"), "haa");
    sim.assert_waits("p-3", "OverLimit", "a limit of 1 nvidia.com/gpu on flavor h");
    let status = sim.status(Kind::Queue, "q");
    assert_eq!([&status["allocated"][GPU], &status["flavors"]["a"]["allocated"][GPU]], ["3", "2"]);
    assert_eq!(sim.metric("muster_queue_flavor_limit", "a"), 2.0);
}

#[test]
fn a_total_limit_holds_across_flavors() {
    let mut sim = pools(&[("a0", 2), ("h0", 2)]).queues([queue("q").limit(3.0)]);
    sim.play(pod("p", 1).queue("q").times(4));
    assert_eq!(sim.running("p").len(), 3);
}

#[test]
fn with_no_order_a_pods_own_preference_counts() {
    let mut sim = pools(&[("a0", 4), ("h0", 4)]);
    let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "model", "operator": "In", "values": ["h"]}]}});
    let affinity =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    sim.play([pod("p", 1).with(json!({"spec": {"affinity": affinity}}))]);
    assert_eq!(sim.node_of("p"), Some("h0"));
}

#[test]
fn a_gang_stays_on_one_flavor() {
    let mut sim = pools(&[("a0", 4), ("h0", 4), ("h1", 4)]).queues([prefers("q", &["a", "h"])]);
    sim.play(member("g", 4, 2).queue("q").times(3));
    assert_eq!(sim.seats("g", "model"), "hh");
    sim.assert_waits("g-2", "Unschedulable", "it must be on flavor h");
    sim.play(member("wide", 4, 3).times(3));
    sim.assert_waits("wide-0", "Unschedulable", "no one kind of node can take it");
}

#[test]
fn a_lost_member_is_not_replaced_on_another_flavor() {
    let mut sim = pools(&[("a0", 4), ("h0", 4), ("h1", 4)]);
    sim.play(member("g", 4, 2).recreated().times(2));
    let lost = sim.node_of("g-1").unwrap().to_owned();
    sim.change_node(&lost, |node| node.cordoned = true);
    sim.delete("g-1");
    sim.run_for(30 * SECOND);
    assert_eq!(sim.running("g"), ["g-0"]);
}

#[test]
fn pods_without_gpus_are_not_drawn_to_a_flavor_with_them() {
    let mut sim = pools(&[("h0", 4), ("x0", 0)]).queues([prefers("q", &["h"])]);
    let launcher = pod("g-launcher", 0).host(1, 1).select("model", "x");
    sim.play([launcher, pod("g-worker", 4)].map(|pod| pod.gang("g", 2).queue("q")));
    sim.play([pod("cpu", 0).host(1, 1).queue("q")]);
    assert_eq!(
        (sim.seats("g", "model"), sim.seats("cpu", "model")),
        ("xh".to_owned(), "x".to_owned())
    );
}

#[test]
fn a_guarantee_is_reclaimed_on_its_own_flavor() {
    let owner =
        prefers("owner", &["a", "h"]).with(on("h", "guarantee", 4)).with(json!({"priority": -1}));
    let mut sim = pools(&[("a0", 4), ("h0", 4)]).queues([owner, queue("other")]);
    sim.play(pod("other", 2).queue("other").recreated().times(4));
    sim.play(pod("owner", 2).queue("owner").times(3));
    assert_eq!(
        (sim.seats("owner", "model"), sim.evicted.len(), sim.causes()),
        ("hh".to_owned(), 2, vec!["Guarantee"])
    );
}

#[test]
fn nothing_is_evicted_while_another_flavor_has_room() {
    let mut sim = pools(&[("a0", 4), ("h0", 4)]).queues([prefers("owner", &["h"]).with(on(
        "h",
        "guarantee",
        4,
    ))]);
    sim.play([pod("other", 4).select("model", "h")]);
    sim.play([pod("first", 4).queue("owner")]);
    assert_eq!((sim.node_of("first"), sim.victims(), sim.count("record")), (Some("a0"), vec![], 0));
    sim.play([pod("second", 4).queue("owner")]);
    assert_eq!((sim.node_of("second"), sim.victims()), (Some("h0"), vec!["other"]));
}

#[test]
fn preemption_begins_on_the_preferred_flavor() {
    let mut sim = pools(&[("a0", 4), ("h0", 4), ("x0", 4)]).queues([prefers("q", &["h", "a"])]);
    sim.play(
        ["a", "h"].map(|model| pod(&format!("low-{model}"), 4).queue("q").select("model", model)),
    );
    sim.play(pod("high", 4).queue("q").priority(10).times(2));
    assert_eq!((sim.spans("high", "model"), sim.victims()), ("hx".to_owned(), vec!["low-h"]));
}

#[test]
fn work_within_its_flavors_guarantee_is_safe_and_the_rest_is_not() {
    let holder = queue("holder").with(on("h", "guarantee", 4));
    let mut sim = pools(&[("a0", 4), ("h0", 4)]).queues([holder, queue("b").guarantee(8.0)]);
    sim.play(pod("holder", 4).queue("holder").times(2));
    sim.play(pod("b", 4).queue("b").times(2));
    assert_eq!(
        (sim.seats("holder", "model"), sim.seats("b", "model")),
        ("h".to_owned(), "a".to_owned())
    );
}

#[test]
fn each_flavor_is_divided_fairly_by_itself() {
    let mut sim = pools(&[("a0", 8), ("h0", 4)]).queues([queue("both"), queue("one")]);
    sim.play(pod("both-a", 1).queue("both").select("model", "a").recreated().times(8));
    sim.play(pod("one", 1).queue("one").select("model", "h").recreated().times(4));
    sim.play(pod("both-h", 1).queue("both").select("model", "h").recreated().times(4));
    assert_eq!(
        [sim.running("both-a").len(), sim.running("both-h").len(), sim.running("one").len()],
        [8, 2, 2]
    );
    assert_eq!(sim.status(Kind::Queue, "both")["fairShare"][GPU], "10");
}

#[test]
fn protected_work_runs_only_where_it_is_guaranteed() {
    let mut sim =
        pools(&[("a0", 4), ("h0", 4)]).queues([prefers("q", &["a"]).with(on("h", "guarantee", 2))]);
    sim.play(pod("p", 2).queue("q").protected().times(2));
    assert_eq!(sim.seats("p", "model"), "h");
    sim.assert_waits("p-1", "OverGuarantee", "2 nvidia.com/gpu on flavor h");
}

#[test]
fn gathering_on_one_flavor_does_not_keep_work_from_another() {
    let mut sim = pools(&[("a0", 4), ("h0", 4)]).queues([prefers("q", &["h"])]);
    sim.play(
        ["a", "h"]
            .into_iter()
            .flat_map(|model| pod(model, 2).queue("q").select("model", model).times(2)),
    );
    sim.play([pod("large", 4).queue("q")]);
    assert_eq!(sim.held("Gathering"), ["h0"]);
    ["a-0", "a-1"].iter().for_each(|pod| sim.finish(pod, Phase::Succeeded));
    sim.settle_and_restart();
    assert_eq!((sim.node_of("large"), sim.held("Gathering")), (Some("a0"), vec![]));
}

#[test]
fn running_work_is_counted_anew_when_the_flavors_change() {
    let mut sim = pools(&[("x0", 4)]).queues([queue("q").with(on("new", "limit", 1))]);
    sim.play(pod("p", 1).queue("q").times(2));
    let conflict = &sim.status(Kind::Queue, "q")["conditions"][1];
    assert_eq!(conflict["reason"], "UnknownFlavor");
    sim.configure(json!({"flavors": {"new": {"nodeSelector": {"model": "x"}}}}));
    sim.play([pod("late", 1).queue("q")]);
    sim.assert_waits("late", "OverLimit", "on flavor new");
    assert_eq!(sim.status(Kind::Queue, "q")["flavors"]["new"]["allocated"][GPU], "2");
}

#[test]
fn another_makers_gpus_work_by_their_name() {
    const AMD: &str = "amd.com/gpu";
    let node = |name| {
        node(name, 0).label("model", "a").with(json!({"status": {"allocatable": {AMD: "4"}}}))
    };
    let pod = |name, gpus: u64| {
        pod(name, 0).with(
            json!({"spec": {"containers": [{"resources": {"requests": {AMD: gpus.to_string()}}}]}}),
        )
    };
    let terms = json!({"flavors": {"a": {"guarantee": {AMD: 4}}}, "priority": -1});
    let mut sim = pools(&[]).queues([queue("owner").with(terms)]);
    ["a0", "a1"].into_iter().for_each(|name| sim.add_node(node(name)));
    sim.play(pod("small", 1).times(4));
    assert_eq!(sim.seats("small", HOST), "a0a0a0a0");
    sim.play([pod("borrower", 4)]);
    sim.play([pod("owner", 4).queue("owner")]);
    assert_eq!((sim.running("owner"), sim.causes()), (vec!["owner"], vec!["Guarantee"]));
}

fn contest(seed: u64) -> Sim {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut sim = pools(
        &[("a0", 4), ("a1", 4), ("h0", 4), ("h1", 2), ("x0", 2)][..random.random_range(3..6)],
    );
    let mut terms = Vec::new();
    for name in ["q0", "q1", "q2"] {
        let (flavor, guarantee, limit) = (
            *["a", "h"].choose(&mut random).unwrap(),
            random.random_range(0..2),
            random.random_range(2..7),
        );
        let order: &[&str] = [&[][..], &["h"], &["a", "h"]].choose(&mut random).unwrap();
        sim.add_queue(
            prefers(name, order)
                .with(on(flavor, "guarantee", guarantee))
                .with(on(flavor, "limit", limit)),
        );
        terms.push((name, flavor, limit));
    }
    for wave in 0..10 {
        let (name, size) = (format!("w{wave}x"), random.random_range(1..4));
        let mut each = pod(&name, *[1, 1, 2, 4].choose(&mut random).unwrap())
            .queue(terms.choose(&mut random).unwrap().0);
        each = each
            .priority(random.random_range(0..2))
            .gang(&name, random.random_range(1..=size as u64))
            .recreated();
        sim.submit(
            if random.random_bool(0.2) { each.select("model", "h") } else { each }.times(size),
        );
        sim.settle();
        sim.run_for(SECOND);
        for earlier in 0..=wave {
            let models = sim.seats(&format!("w{earlier}x"), "model");
            assert!(
                models.chars().all(|model| models.starts_with(model)),
                "gang {earlier} is on {models}"
            );
        }
        for &(queue, flavor, limit) in &terms {
            let pods = sim
                .cluster
                .pods
                .values()
                .filter(|pod| pod.takes_room() && pod.spec.queue.as_deref() == Some(queue));
            let used: u64 = pods
                .filter(|pod| pod.node.as_ref().is_some_and(|node| node.starts_with(flavor)))
                .map(|pod| pod.spec.gpus)
                .sum();
            assert!(used <= limit, "{queue} has {used} of {flavor}");
        }
    }
    sim.settle_and_restart();
    sim
}

#[test]
fn contests_for_flavors_come_to_rest_within_their_limits() {
    assert_all_pass(seeds(30), contest);
    assert!((0..5).any(|seed| !contest(seed).evicted.is_empty()));
}
