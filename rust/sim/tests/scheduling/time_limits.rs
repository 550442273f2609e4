//! Work is stopped when its time is up, and that is final.

use muster_kube::Kind;

use crate::scene::*;

/// The time, in minutes and tenths, at which the first pod is evicted, if any is.
fn stopped_at(sim: &mut Sim) -> Option<f64> {
    let end = sim.elapsed() + 3 * HOUR;
    while sim.evicted.is_empty() && sim.elapsed() < end {
        sim.run_for(SECOND);
    }
    (!sim.evicted.is_empty()).then(|| ((sim.elapsed() + 2 * SECOND) / (6 * SECOND)) as f64 / 10.0)
}

fn one_node() -> Sim {
    cluster([node("n", 4)])
}

#[test]
fn a_pod_is_warned_and_then_stopped() {
    let mut sim = one_node();
    sim.submit([pod("p", 1).max_runtime(20 * MINUTE)]);
    sim.run_for(15 * MINUTE - 2 * SECOND);
    assert_eq!(sim.told("TimeLimitNear"), NONE);
    sim.run_for(4 * SECOND);
    assert_eq!(sim.told("TimeLimitNear"), ["p"]);
    assert_eq!(stopped_at(&mut sim), Some(20.0));
    assert_eq!(sim.metric("muster_evictions_total", "time-limit"), 1.0);
    sim.settle_and_restart();
    assert_eq!(
        (sim.causes(), sim.told("TimeLimitExceeded"), sim.told("TimeLimitNear")),
        (vec!["TimeLimit"], vec!["p"], vec!["p"])
    );
}

#[test]
fn a_short_limit_is_warned_of_halfway() {
    let mut sim = one_node();
    sim.submit([pod("p", 1).max_runtime(4 * MINUTE)]);
    sim.run_until(|sim| !sim.told("TimeLimitNear").is_empty());
    assert!((sim.elapsed() - 2 * MINUTE).abs() <= SECOND, "{}", sim.elapsed());
}

#[test]
fn the_clock_starts_with_the_gang_and_a_restart_does_not_reset_it() {
    for pods in [vec![pod("p", 4)], gang("g", &[2, 2])] {
        let mut sim = one_node();
        sim.launch([pod("before", 4).lasts(5 * MINUTE - SECOND)]);
        sim.submit(pods.into_iter().map(|pod| pod.max_runtime(10 * MINUTE)));
        sim.run_for(12 * MINUTE);
        sim.restart_after(SECOND);
        assert_eq!(stopped_at(&mut sim), Some(15.0));
    }
}

#[test]
fn a_limit_that_passed_while_no_scheduler_ran_is_enforced_at_once() {
    let mut sim = one_node();
    sim.launch([pod("p", 1).max_runtime(5 * MINUTE)]);
    sim.restart_after(10 * MINUTE - 2 * SECOND);
    assert_eq!(stopped_at(&mut sim), Some(10.0));
}

#[test]
fn the_shortest_limit_of_a_gangs_pods_stops_them_all() {
    let mut sim = one_node();
    sim.submit(
        [pod("a", 1).max_runtime(HOUR), pod("b", 1).max_runtime(10 * MINUTE), pod("c", 1)]
            .map(|pod| pod.gang("g", 2)),
    );
    assert_eq!(stopped_at(&mut sim), Some(10.0));
    sim.settle_and_restart();
    assert_eq!((sim.victims(), sim.causes()), (vec!["a", "b", "c"], vec!["TimeLimit"]));
}

#[test]
fn a_replaced_member_gets_no_fresh_clock() {
    let mut sim = one_node();
    sim.submit(pod("g", 1).gang("g", 2).recreated().max_runtime(10 * MINUTE).times(2));
    for member in ["g-0", "g-1"] {
        sim.run_for(3 * MINUTE);
        sim.finish(member, Phase::Failed);
    }
    sim.run_for(MINUTE);
    sim.restart_after(SECOND);
    assert_eq!(stopped_at(&mut sim), Some(10.0));
}

#[test]
fn work_that_was_evicted_whole_starts_a_new_clock() {
    for low in [vec![pod("low", 4)], gang("low", &[2, 2])] {
        let mut sim = one_node();
        sim.submit(low.into_iter().map(|pod| pod.recreated().max_runtime(10 * MINUTE)));
        sim.run_for(8 * MINUTE);
        sim.launch([pod("high", 4).priority(10).lasts(MINUTE)]);
        sim.evicted.clear();
        assert_eq!(stopped_at(&mut sim), Some(19.0));
    }
}

#[test]
fn the_limit_may_be_on_the_job() {
    let mut sim = one_node();
    sim.add_job(job("j").max_runtime(10 * MINUTE));
    sim.submit([pod("p", 1).owned_by("Job", "j").max_runtime(HOUR)]);
    assert_eq!(stopped_at(&mut sim), Some(10.0));
}

#[test]
fn the_nearest_default_applies_if_none_is_stated_and_the_shortest_maximum_in_any_case() {
    let tree = [
        queue("top").default_runtime(5 * MINUTE).max_runtime(30 * MINUTE),
        queue("mid").under("top").default_runtime(10 * MINUTE).max_runtime(HOUR),
        queue("default").under("mid"),
    ];
    for (stated, expected, cut) in
        [(None, 10.0, 0), (Some(20 * MINUTE), 20.0, 0), (Some(45 * MINUTE), 30.0, 1)]
    {
        let mut sim = one_node().queues(tree.clone());
        sim.submit([Pod { max_runtime: stated, ..pod("p", 1) }]);
        assert_eq!((stopped_at(&mut sim), sim.told("TimeLimitCut").len()), (Some(expected), cut));
    }
}

#[test]
fn a_deadline_on_every_pod_or_on_the_job_is_a_stated_limit_that_kubernetes_enforces() {
    for on_job in [false, true] {
        let mut sim = one_node().queues([queue("default").default_runtime(5 * MINUTE)]);
        if on_job {
            sim.add_job(job("j").deadline(20 * MINUTE));
        }
        let dress =
            |pod: Pod| if on_job { pod.owned_by("Job", "j") } else { pod.deadline(20 * MINUTE) };
        sim.submit(gang("g", &[1, 1]).into_iter().map(dress));
        sim.run_for(19 * MINUTE);
        assert_eq!((sim.running("").len(), sim.told("TimeLimitNear").len()), (2, 1));
        sim.settle_and_restart();
        assert_eq!((sim.running(""), sim.victims()), (vec![], vec![]));
    }
}

#[test]
fn a_deadline_on_only_some_pods_or_past_the_maximum_leaves_the_queues_limit() {
    let mut sim = one_node().queues([queue("default").default_runtime(5 * MINUTE)]);
    sim.submit([pod("a", 1).gang("g", 2).deadline(HOUR), pod("b", 1).gang("g", 2)]);
    assert_eq!(stopped_at(&mut sim), Some(5.0));

    let mut sim = one_node().queues([queue("default").max_runtime(10 * MINUTE)]);
    sim.submit([pod("p", 1).deadline(HOUR)]);
    assert_eq!((stopped_at(&mut sim), sim.told("TimeLimitCut")), (Some(10.0), vec!["p"]));
}

#[test]
fn a_change_reaches_running_work() {
    type Change = fn(&mut Sim);
    let changes: [(Change, Option<f64>); 5] = [
        (|sim| sim.change_pod("p", |pod| pod.max_runtime(30 * MINUTE)), Some(30.0)),
        (|sim| sim.change_pod("p", |pod| pod.max_runtime(MINUTE)), Some(5.0)),
        (|sim| sim.change_pod("p", |pod| Pod { max_runtime: None, ..pod }), None),
        (|sim| sim.add_job(job("j").max_runtime(8 * MINUTE)), Some(8.0)),
        (|sim| sim.add_queue(queue("default").max_runtime(7 * MINUTE)), Some(7.0)),
    ];
    for (change, expected) in changes {
        let mut sim = one_node();
        sim.add_job(job("j"));
        sim.submit([pod("p", 1).owned_by("Job", "j").max_runtime(10 * MINUTE)]);
        sim.run_for(5 * MINUTE);
        change(&mut sim);
        assert_eq!(stopped_at(&mut sim), expected);
    }
}

#[test]
fn neither_protection_nor_a_budget_nor_min_runtime_puts_off_the_end() {
    let mut sim = one_node().queues([queue("default").guarantee(4.0).min_runtime(HOUR)]);
    sim.add_budget(budget("web", 1));
    sim.submit([pod("p", 1).protected().budget("web").max_runtime(10 * MINUTE)]);
    assert_eq!(stopped_at(&mut sim), Some(10.0));
}

/// The Job `j`, whose gang has run out of time.
fn expired(job: muster_sim::Job) -> Sim {
    let mut sim = one_node();
    sim.add_job(job.max_runtime(10 * MINUTE));
    sim.play(pod("g", 1).gang("g", 2).owned_by("Job", "j").times(2));
    sim
}

#[test]
fn no_pod_of_the_owner_starts_again() {
    let mut sim = expired(job("j"));
    sim.play([pod("stray", 1).owned_by("Job", "j"), pod("unrelated", 4)]);
    assert_eq!((sim.victims(), sim.running("")), (vec!["g-0", "g-1"], vec!["unrelated"]));
    ["g-0r", "g-1r", "stray"]
        .into_iter()
        .for_each(|name| sim.assert_waits(name, "TimeLimitExceeded", "10m"));
    assert_eq!(sim.metric("muster_waiting_pods", "TimeLimitExceeded"), 3.0);
}

#[test]
fn a_crash_after_any_write_of_an_expiry_gives_no_fresh_clock() {
    for writes in 1..=7 {
        let mut sim = one_node();
        sim.launch(pod("g", 1).gang("g", 2).recreated().max_runtime(10 * MINUTE).times(2));
        sim.run_for(9 * MINUTE);
        let before = sim.requests.len();
        sim.concurrency = 1;
        sim.run_until(|sim| sim.requests.len() >= before + writes);
        sim.restart_after(5 * SECOND);
        sim.settle_and_restart();
        assert_eq!((sim.running(""), sim.count("bind")), (vec![], 2), "after {writes} writes");
    }
}

#[test]
fn a_job_that_is_submitted_anew_has_a_new_clock() {
    let mut sim = expired(job("j"));
    sim.delete_owner("j");
    sim.add_job(job("j").max_runtime(10 * MINUTE));
    sim.submit(pod("again", 1).gang("g", 2).owned_by("Job", "j").times(2));
    sim.run_for(9 * MINUTE);
    assert_eq!(sim.running("again").len(), 2);
}

#[test]
fn deleting_the_record_gives_a_new_clock() {
    let mut sim = expired(job("j"));
    sim.remove(Kind::GangRecord, &format!("owner.{}", sim.cluster.owners["j"].uid));
    sim.run_for(9 * MINUTE);
    assert_eq!(sim.running(""), ["g-0r", "g-1r"]);
}

#[test]
fn the_object_that_made_a_job_expires_with_it_unless_it_is_a_cronjob() {
    for (kind, starts) in [("JobSet", false), ("CronJob", true)] {
        let mut sim = expired(job("j").made_by(kind, "maker"));
        sim.delete_owner("j");
        sim.add_job(job("next").made_by(kind, "maker"));
        sim.play([pod("next", 1).owned_by("Job", "next")]);
        assert_eq!(sim.node_of("next").is_some(), starts, "{kind}");
    }
}

#[test]
fn a_limit_that_is_no_duration_is_named() {
    for value in ["-5m", "0", "soon", "90", ""] {
        let mut sim = one_node();
        sim.play([pod("bad", 1).annotate("muster.sh/max-runtime", value), pod("good", 1)]);
        sim.assert_waits("bad", "InvalidRequest", &format!("muster.sh/max-runtime \"{value}\""));
        assert_eq!(sim.running(""), ["good"]);
    }
}

#[test]
fn a_limit_that_is_spoilt_or_absurd_on_a_running_pod_does_not_stop_it() {
    for value in ["-5m", "0", "200000000000d"] {
        let mut sim = one_node();
        sim.launch([pod("p", 1)]);
        sim.change_pod("p", |pod| pod.annotate("muster.sh/max-runtime", value));
        assert_eq!(stopped_at(&mut sim), None, "{value}");
    }
}
