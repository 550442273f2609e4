//! Running work is moved so that the free room comes together.

use muster_kube::Kind;

use crate::scene::*;

/// Two 8-GPU nodes, each half taken by a pod that `dress` describes.
fn fragmented(dress: impl Fn(Pod) -> Pod) -> Sim {
    let mut sim = cluster(nodes(2, 8));
    sim.submit([dress(pod("x", 4)).on("n0"), dress(pod("y", 4)).on("n1")]);
    sim
}

fn is_moved_for(mut sim: Sim, claimant: Pod) -> bool {
    sim.settle();
    let name = claimant.name.clone();
    sim.play([claimant]);
    let is_moved = sim.node_of(&name).is_some();
    if is_moved {
        assert_eq!((sim.evicted.len(), sim.causes(), sim.running("").len()), (1, vec!["Moved"], 3));
    } else {
        assert_eq!(sim.victims(), NONE);
    }
    is_moved
}

#[test]
fn a_pod_is_moved_only_if_its_owner_will_make_it_again() {
    for (kind, expected) in [
        ("ReplicaSet", true),
        ("StatefulSet", true),
        ("ReplicationController", true),
        ("Job", true),
        ("Workflow", false),
    ] {
        assert_eq!(
            is_moved_for(fragmented(|pod| pod.owned_by(kind, "owner")), pod("large", 8)),
            expected,
            "{kind}"
        );
    }
    assert!(!is_moved_for(fragmented(|pod| pod), pod("large", 8)));
}

#[test]
fn a_pod_is_moved_for_work_that_has_gathered_room_meanwhile() {
    let sim = fragmented(|pod| pod.owned_by("ReplicaSet", "owner"));
    assert!(is_moved_for(sim.queues([queue("default").min_runtime(30 * MINUTE)]), pod("large", 8)));
}

#[test]
fn a_jobs_pod_is_moved_only_if_the_job_has_failures_to_spare_or_ignores_disruptions() {
    let strict = job("j").backoff_limit(0);
    for (job, expected) in [
        (job("j").backoff_limit(1), true),
        (strict.clone(), false),
        (strict.ignores_disruptions(), true),
    ] {
        let mut sim = fragmented(|pod| pod.owned_by("Job", "j"));
        sim.add_job(job);
        assert_eq!(is_moved_for(sim, pod("large", 8)), expected);
    }
}

#[test]
fn a_job_is_not_moved_by_more_pods_than_it_has_failures_left() {
    let mut sim = cluster(nodes(2, 8));
    sim.add_job(job("j").backoff_limit(1));
    sim.play(
        ["n0", "n1"]
            .into_iter()
            .flat_map(|node| pod(node, 2).on(node).owned_by("Job", "j").times(2)),
    );
    sim.play([pod("large", 8)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_borrower_does_not_move_work_that_is_within_its_guarantee() {
    let mut sim = fragmented(|pod| pod.queue("b").recreated())
        .queues([queue("a"), queue("b").guarantee(16.0)]);
    sim.play([pod("large", 8).queue("a")]);
    assert_eq!(sim.victims(), NONE);
    sim.assert_waits("large", "Unschedulable", "fragmented");
}

#[test]
fn another_queues_work_beyond_its_guarantee_is_moved() {
    let sim =
        fragmented(|pod| pod.queue("b").priority(5).recreated()).queues(["a", "b"].map(queue));
    assert!(is_moved_for(sim, pod("large", 8).queue("a")));
}

#[test]
fn work_of_higher_priority_or_that_is_never_a_victim_is_not_moved() {
    let dresses: [fn(Pod) -> Pod; 3] =
        [|pod| pod.priority(1), Pod::protected, |pod| pod.budget("web")];
    for dress in dresses {
        let mut sim =
            fragmented(|pod| dress(pod).recreated()).queues([queue("default").guarantee(16.0)]);
        sim.add_budget(budget("web", 2));
        assert!(!is_moved_for(sim, pod("large", 8)));
    }
}

#[test]
fn work_is_not_moved_within_its_min_runtime() {
    let mut sim = fragmented(Pod::recreated).queues([queue("default").min_runtime(5 * MINUTE)]);
    sim.submit([pod("large", 8)]);
    sim.run_until(|sim| sim.node_of("large").is_some());
    assert_eq!(sim.elapsed() / MINUTE, 5);
}

#[test]
fn a_pod_is_moved_only_to_where_its_own_rules_allow() {
    for (y_selects, expected) in [("n1", &[][..]), ("any", &["y"])] {
        let mut sim =
            cluster(["n0", "n1"].map(|name| node(name, 8).label(name, "yes").label("any", "yes")));
        sim.play(
            [
                pod("x", 4).on("n0").select("n0", "yes"),
                pod("y", 4).on("n1").select(y_selects, "yes"),
            ]
            .map(Pod::recreated),
        );
        sim.play([pod("large", 8)]);
        assert_eq!(sim.victims(), expected);
    }
}

#[test]
fn nothing_is_moved_when_that_is_turned_off_or_for_a_pod_that_never_preempts() {
    let mut sim = fragmented(Pod::recreated);
    sim.configure(json!({"evictions": {"consolidate": false}}));
    assert!(!is_moved_for(sim, pod("large", 8)));
    assert!(!is_moved_for(fragmented(Pod::recreated), pod("large", 8).never_preempts()));
}

#[test]
fn nothing_is_moved_out_of_a_queue_that_would_not_start_the_replacement() {
    let closings = [
        queue("b").with(json!({"state": "Hold"})),
        queue("b").with(json!({"namespaces": ["other"]})),
        queue("child").under("b"),
    ];
    for closing in closings {
        let mut sim = fragmented(|pod| pod.queue("b").recreated()).queues(["a", "b"].map(queue));
        sim.settle();
        assert!(!is_moved_for(sim.queues([closing]), pod("large", 8).queue("a")));
    }
}

#[test]
fn a_jobs_last_failure_is_not_spent_on_two_moves_at_once() {
    let mut sim = cluster(nodes(4, 8));
    sim.add_job(job("j").backoff_limit(1));
    sim.play(
        ["n0", "n1", "n2", "n3"]
            .map(|node| pod(&format!("on-{node}"), 4).on(node).owned_by("Job", "j")),
    );
    sim.play(pod("large", 8).times(2));
    assert_eq!((sim.evicted.len(), sim.running("on").len()), (1, 4));
}

#[test]
fn nothing_is_moved_for_an_elastic_pod() {
    let mut sim = fragmented(Pod::recreated);
    sim.play([pod("minimum", 0).gang("g", 1)]);
    sim.play([pod("elastic", 8).gang("g", 1)]);
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn a_gang_is_moved_whole() {
    let mut sim = cluster([node("n0", 8), node("n1", 8)]);
    sim.play(
        pod("g", 2)
            .gang("g", 2)
            .on("n0")
            .recreated()
            .times(2)
            .into_iter()
            .chain([pod("bare", 4).on("n1")]),
    );
    sim.play([pod("large", 8)]);
    assert_eq!(
        ["g-0r", "g-1r", "large"].map(|name| sim.node_of(name)),
        [Some("n1"), Some("n1"), Some("n0")]
    );
}

#[test]
fn a_sharer_is_moved_to_free_a_whole_card() {
    let mut sim = cluster(nodes(2, 1));
    sim.play(pod("p", 0).fraction(500).recreated().times(4));
    for node in ["n0", "n1"] {
        let sharer = sim.cluster.pods_on(node).find(|pod| !pod.is_holder).unwrap();
        sim.finish(&sharer.spec.name.clone(), Phase::Succeeded);
    }
    assert!(is_moved_for(sim, pod("whole", 1)));
}

/// `y` is moved to `n0`, and its owner is slow to replace it.
fn awaiting_replacement() -> Sim {
    let mut sim = cluster(nodes(2, 8));
    sim.play([pod("x", 4).on("n0"), pod("y", 4).on("n1").owned_by("ReplicaSet", "web").grace(0)]);
    sim.controllers_stall = true;
    sim.launch([pod("large", 8)]);
    sim.launch([pod("newcomer", 4)]);
    sim.restart_after(SECOND);
    sim.run_for(9 * MINUTE);
    assert_eq!(sim.running(""), ["large", "x"]);
    sim
}

#[test]
fn the_destination_is_held_for_the_replacement_across_a_restart() {
    let mut sim = awaiting_replacement();
    sim.play([pod("replacement", 4).owned_by("ReplicaSet", "web")]);
    assert_eq!(sim.running(""), ["large", "replacement", "x"]);
}

#[test]
fn the_destination_is_given_up_at_the_move_timeout() {
    let mut sim = awaiting_replacement();
    sim.run_for(MINUTE);
    assert_eq!(sim.running(""), ["large", "newcomer", "x"]);
    assert_eq!(sim.cluster.all(Kind::GangRecord).count(), 0);
}

#[test]
fn a_crash_after_any_write_of_a_move_leaves_the_moved_pod_its_place() {
    for writes in 1..=10 {
        let mut sim = fragmented(|pod| pod.recreated().exits_in(5 * SECOND));
        sim.settle();
        let before = sim.requests.len();
        sim.concurrency = 1;
        sim.submit([pod("large", 8)]);
        sim.run_until(|sim| {
            sim.requests.len() >= before + writes || sim.node_of("large").is_some()
        });
        sim.restart_after(2 * SECOND);
        let has_begun = !sim.evicted.is_empty();
        sim.play(has_begun.then(|| pod("newcomer", 4)));
        assert_eq!(
            (sim.evicted.len(), sim.running("").len(), sim.running("new")),
            (1, 3, vec![]),
            "after {writes} writes"
        );
    }
}
