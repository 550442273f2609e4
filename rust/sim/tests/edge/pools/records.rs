//! What each Muster stores, and the other must leave alone.

use super::*;
use crate::owners::{family, job};

#[test]
fn gangs_of_one_name_have_a_record_each() {
    let mut stage = two_pools(&[2], &[2], json!({"gangs": {"brokenTimeout": "1h"}}));
    stage.add(pods("ours", 2, 1, |pod, _| member(pod, "g", 2)));
    stage.add(pods("theirs", 2, 1, |pod, _| member(for_a(pod), "g", 2)));
    stage.remove("Pod", "theirs-0");
    assert_eq!(names(&stage, "GangRecord"), ["pool.a.g"]);
    stage.remove("Pod", "ours-0");
    stage.assert_quiet_after_restart();
    assert_eq!(names(&stage, "GangRecord"), ["g", "pool.a.g"]);
    stage.add([member(for_a(pod("theirs-2", 1)), "g", 2)]);
    assert_eq!(names(&stage, "GangRecord"), ["g"]);
}

#[test]
fn the_name_of_a_record_is_short_enough_for_any_gang_and_pool() {
    const LONGEST: &str = "a-pool-with-a-name-of-32-letters";
    let mut stage = Stage::new(&[], json!({}));
    stage.pools = vec![LONGEST];
    stage.restart();
    stage.add([node("n", 2, json!({POOL: LONGEST}))]);
    let scheduler = json!({"spec": {"schedulerName": format!("muster-{LONGEST}")}});
    let long = family(job(&"j".repeat(116), json!({"parallelism": 2})), 2);
    let last = long.last().unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    stage.add(long.into_iter().map(|it| with(it, scheduler.clone())));
    stage.remove("Pod", &last);
    let names = names(&stage, "GangRecord");
    assert!(matches!(names[..], [name] if name.len() <= 253), "{names:?}");
}

#[test]
fn each_clears_away_only_its_own_eviction_records() {
    let mut stage = two_pools(&[], &[1], json!({"evictions": {"keepRecords": "1m"}}));
    stage.add([for_a(pod("victim", 1)), urgent(for_a(pod("claimant", 1)))]);
    assert_eq!(stage.all("EvictionRecord")[0]["metadata"]["labels"], json!({POOL: "a"}));
    stage.remove("EvictionRecord", "");
    let record = |name| object("muster.sh/v1alpha1", "EvictionRecord", name, json!({}));
    stage.add([record("old"), in_a(record("old-a"))]);
    stage.run(120);
    stage.add([record("new")]);
    assert_eq!(names(&stage, "EvictionRecord"), ["new", "old-a"]);
    stage.add([in_a(record("new-a"))]);
    assert_eq!(names(&stage, "EvictionRecord"), ["new", "new-a"]);
}

#[test]
fn each_has_a_history_of_its_own() {
    let mut stage = two_pools(&[1], &[1], json!({"fairShare": {"strength": 1}}));
    stage.add([queue("ours", json!({})), in_a(queue("theirs", json!({})))]);
    stage.add([in_queue(pod("p", 1), "ours"), in_queue(for_a(pod("q", 1)), "theirs")]);
    stage.run(200);
    stage.restart();
    stage.remove("Pod", "");
    stage.run(200);
    for (record, own, other) in [("history", "ours", "theirs"), ("history-a", "theirs", "ours")] {
        let entries = stage.get("UsageRecord", record)["spec"].to_string();
        assert!(entries.contains(own) && !entries.contains(other), "{record}: {entries}");
    }
}

#[test]
fn a_job_is_resumed_only_by_the_muster_that_suspended_it() {
    let mut stage = two_pools(&[8], &[2], json!({}));
    let family = family(job("j", json!({"parallelism": 2})), 2).into_iter();
    stage.add([in_a(queue("q", json!({})))]);
    stage.add(family.map(|it| if it["kind"] == "Pod" { for_a(it) } else { in_queue(it, "q") }));
    stage.add([urgent(for_a(pod("urgent", 1)))]);
    stage.run(30);
    stage.assert_quiet_after_restart();
    assert_eq!(stage.get("Job", "j")["spec"]["suspend"], true);
    assert_eq!(stage.state_of("Job", "j"), "none");
    stage.remove("Pod", "urgent");
    assert_eq!(
        (&stage.get("Job", "j")["spec"]["suspend"], stage.count("resume")),
        (&json!(false), 1)
    );
}
