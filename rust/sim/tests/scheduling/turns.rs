//! Fair share over time: past use shifts the surplus, and queues take turns.

use muster_kube::Kind;

use crate::scene::*;

fn with_history(queues: impl IntoIterator<Item = Queue>) -> Sim {
    let mut sim = cluster([node("n", 4)]).queues(queues);
    sim.configure(json!({"fairShare": {"strength": 1, "halfLife": "2h"}}));
    sim
}

/// Runs for twelve hours, and gives each turn of `a` and `b` in order, with its minutes.
fn turns(sim: &mut Sim, mut each_minute: impl FnMut(&mut Sim)) -> Vec<(char, usize)> {
    let mut holders = Vec::new();
    for _ in 0..12 * 60 {
        sim.run_for(MINUTE);
        holders.push(sim.running("").first().and_then(|name| name.chars().next()));
        each_minute(sim);
    }
    let holders: Vec<char> = holders.into_iter().flatten().collect();
    holders.chunk_by(|one, next| one == next).map(|turn| (turn[0], turn.len())).collect()
}

fn minutes_of(turns: &[(char, usize)], holder: char) -> usize {
    turns.iter().filter(|turn| turn.0 == holder).map(|turn| turn.1).sum()
}

fn whole_cluster_jobs(sim: &mut Sim) {
    ["a", "b"]
        .into_iter()
        .for_each(|name| sim.launch(pod(name, 2).gang(name, 2).queue(name).recreated().times(2)));
}

#[track_caller]
fn assert_even(turns: &[(char, usize)]) {
    let (_, finished) = turns.split_last().unwrap();
    assert!(finished.len() >= 6 && finished.iter().all(|turn| turn.1 >= 29), "{turns:?}");
    assert!(minutes_of(turns, 'a').abs_diff(minutes_of(turns, 'b')) <= 90, "{turns:?}");
}

#[test]
fn history_is_off_by_default() {
    let mut sim = cluster([node("n", 4)]).queues(["a", "b"].map(queue));
    whole_cluster_jobs(&mut sim);
    assert_eq!((turns(&mut sim, |_| ()), sim.count("usage-record")), (vec![('a', 720)], 0));
}

#[test]
fn two_queues_with_whole_cluster_jobs_alternate_no_faster_than_the_least_turn() {
    let mut sim = with_history(["a", "b"].map(queue));
    whole_cluster_jobs(&mut sim);
    assert_even(&turns(&mut sim, |_| ()));
    assert_eq!(
        (sim.causes(), sim.metric("muster_evictions_total", "turn")),
        (vec!["Turn"], sim.evicted.len() as f64)
    );
}

#[test]
fn restarts_neither_hasten_nor_stop_the_turns() {
    let mut sim = with_history(["a", "b"].map(queue));
    whole_cluster_jobs(&mut sim);
    assert_even(&turns(&mut sim, |sim| {
        if sim.elapsed() / MINUTE % 7 == 0 {
            sim.restart_after(SECOND);
        }
    }));
}

#[test]
fn turns_go_on_while_the_history_cannot_be_stored() {
    let mut sim = with_history(["a", "b"].map(queue));
    sim.refused_writes = vec![("usage-record", "")];
    whole_cluster_jobs(&mut sim);
    assert_even(&turns(&mut sim, |_| ()));
}

#[test]
fn a_heavier_queue_gets_more_of_the_time() {
    let mut sim = with_history([queue("a"), queue("b").with(json!({"weight": 3}))]);
    whole_cluster_jobs(&mut sim);
    let turns = turns(&mut sim, |_| ());
    assert!((90..270).contains(&minutes_of(&turns, 'a')), "{turns:?}");
}

#[test]
fn users_of_one_queue_take_turns() {
    let mut sim = with_history([queue("default").with(json!({"shareBetween": "Users"}))]);
    ["a", "b"].into_iter().for_each(|name| sim.launch([pod(name, 4).user(name).recreated()]));
    assert_even(&turns(&mut sim, |_| ()));
    assert_eq!(sim.causes(), ["Turn"]);
}

#[test]
fn history_never_touches_a_guarantee_or_a_higher_sibling() {
    for favoured in [queue("a").guarantee(4.0), queue("a").with(json!({"priority": 1}))] {
        let mut sim = with_history([favoured, queue("b")]);
        whole_cluster_jobs(&mut sim);
        assert_eq!(turns(&mut sim, |_| ()), [('a', 720)]);
    }
}

#[test]
fn a_guarantee_is_reclaimed_at_once_and_a_fair_share_only_after_the_least_turn() {
    let mut sim = with_history([queue("a"), queue("b").guarantee(1.0)]);
    sim.launch(pod("a", 1).queue("a").recreated().times(4));
    sim.launch(pod("b", 1).queue("b").times(2));
    sim.run_for(29 * MINUTE);
    assert_eq!((sim.running("b").len(), sim.causes()), (1, vec!["Guarantee"]));
    sim.run_for(5 * MINUTE);
    assert_eq!((sim.running("b").len(), sim.causes()), (2, vec!["Guarantee", "Turn"]));
}

/// `a` has had the whole cluster for two hours, which is one half-life.
fn after_a_long_run() -> Sim {
    let mut sim = with_history(["a", "b"].map(queue));
    sim.submit([pod("past", 4).queue("a").lasts(2 * HOUR)]);
    sim.run_for(2 * HOUR + 2 * MINUTE);
    sim
}

#[test]
fn the_queue_that_used_less_goes_first_after_a_restart_too() {
    let mut sim = after_a_long_run();
    sim.restart_after(SECOND);
    sim.launch(["a", "b"].map(|name| pod(name, 4).queue(name)));
    assert_eq!(sim.running(""), ["b"]);
}

#[test]
fn the_past_halves_with_each_half_life_whether_or_not_a_scheduler_runs() {
    let mut sim = after_a_long_run();
    for (downtime, expected) in [(0, 0.5), (2 * HOUR, 0.25)] {
        sim.restart_after(downtime);
        sim.run_for(downtime + SECOND);
        let past = sim.metric("muster_queue_past_share", "a");
        assert!((past - expected).abs() < 0.01, "{past}");
    }
}

#[test]
fn use_within_a_guarantee_leaves_no_past() {
    let mut sim = with_history([queue("a").guarantee(2.0), queue("b")]);
    sim.launch(["a", "b"].map(|name| pod(name, 2).queue(name)));
    sim.run_for(2 * HOUR);
    sim.restart_after(0);
    sim.run_for(SECOND);
    let pasts =
        ["a", "b"].map(|name| (sim.metric("muster_queue_past_share", name) * 100.0).round());
    assert_eq!(pasts, [0.0, 25.0]);
}

#[test]
fn history_is_written_at_most_once_a_minute_and_only_when_use_changed() {
    let mut sim = with_history([queue("a")]);
    sim.launch([pod("steady", 1).queue("a")]);
    for index in 0..60 {
        sim.submit([pod(&format!("p{index}"), 1 + index % 3).queue("a").lasts(9 * SECOND)]);
        sim.run_for(10 * SECOND);
    }
    assert!((2..=11).contains(&sim.count("usage-record")), "{}", sim.count("usage-record"));
    sim.settle_and_restart();
    let entry = &sim.cluster.object(Kind::UsageRecord, "history").unwrap()["spec"]["entries"][0];
    assert_eq!((&entry["queue"], &entry["share"]), (&json!("a"), &json!(0.25)));
}

#[test]
fn an_absurd_history_harms_nothing() {
    let mut sim = with_history(["a", "b"].map(queue));
    let entries = json!([{"queue": "a", "member": "", "past": -1e300, "share": 1e300}, {"queue": "gone", "member": "", "past": 1, "share": 1}]);
    sim.apply(Kind::UsageRecord, json!({"metadata": {"name": "history"}, "spec": {"time": "2100-01-01T00:00:00Z", "entries": entries}}));
    whole_cluster_jobs(&mut sim);
    assert_even(&turns(&mut sim, |_| ()));
}
