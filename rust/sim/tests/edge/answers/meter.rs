use std::collections::BTreeMap;

use super::*;
use crate::admission::{job as queued_job, two_flavors};

impl Stage {
    /// `since` is a reading, and pods that have gone are believed to have run for so many seconds more.
    fn start_meter(&mut self, since: Option<(&Value, i64)>) {
        let (scheduler, now) = self.scheduler();
        let (until, rates) = since.map_or((now, json!([])), |(it, _)| {
            (it["until"].as_i64().unwrap(), it["rates"].clone())
        });
        let believed = until + since.map_or(0, |(_, seconds)| 1000 * seconds);
        scheduler
            .start_meter(
                &json!({"until": until, "believedUntil": believed, "rates": rates}).to_string(),
            )
            .unwrap();
        self.run(0);
    }

    fn read_meter(&mut self) -> Value {
        let (scheduler, now) = self.scheduler();
        scheduler.read_meter(now).unwrap().parse().unwrap()
    }
}

/// Guaranteed, borrowed and lost, in whole GPU-seconds.
fn by(field: &str, reading: &Value) -> Value {
    let mut sums: BTreeMap<&str, [f64; 3]> = BTreeMap::new();
    for cell in reading["cells"].as_array().unwrap() {
        let sum = sums.entry(cell[field].as_str().unwrap()).or_default();
        for (sum, part) in sum.iter_mut().zip(["guaranteed", "borrowed", "lost"]) {
            *sum += cell[part].as_f64().unwrap();
        }
    }
    sums.into_iter().map(|(key, sum)| (key, json!(sum.map(|it| it.round() as i64)))).collect()
}

#[test]
fn time_is_split_by_the_guarantee_and_an_evicted_run_is_lost_in_the_hours_that_it_took() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.add([guaranteed("a", 1), guaranteed("b", 3)]);
    stage.start_meter(None);
    stage.add([in_queue(pod("borrower", 4), "a")]);
    stage.run(4998);
    assert_eq!(by("queue", &stage.read_meter()), json!({"a": [5000, 15_000, 0]}));
    stage.add([timed(in_queue(pod("owner", 3), "b"), "100s")]);
    stage.run(1000);
    let reading = stage.read_meter();
    assert_eq!(by("queue", &reading), json!({"a": [0, 0, 20_000], "b": [303, 0, 0]}));
    assert_eq!(column(&reading["cells"], "lost").into_iter().filter(|it| **it != 0.0).count(), 2);
    assert_eq!(reading["rates"], json!([]));
}

#[test]
fn a_flavors_guarantee_covers_only_that_flavor_and_a_changed_one_counts_from_then() {
    let mut stage = Stage::new(&[], two_flavors());
    let on = |card: &str| {
        with(in_queue(pod(card, 2), "q"), json!({"spec": {"nodeSelector": {"card": card}}}))
    };
    stage.add(["a100", "h100"].map(|card| node(card, 2, json!({"card": card}))));
    stage.add([
        queue("q", json!({"flavors": {"h100": {"guarantee": {GPU: 2}}}})),
        on("a100"),
        on("h100"),
    ]);
    stage.start_meter(None);
    stage.run(100);
    stage.change("Queue", "q", json!({"spec": {"guarantee": {GPU: 3}}}));
    stage.run(98);
    assert_eq!(
        by("flavor", &stage.read_meter()),
        json!({"a100": [100, 300, 0], "h100": [400, 0, 0]})
    );
}

#[test]
fn an_admitted_job_counts_once_its_pods_run() {
    let mut stage = Stage::new(&[4], json!({}));
    stage.start_meter(None);
    stage.add([queued_job("j", "default", 1, 2)]);
    stage.run(100);
    stage.make("j", "j-0", Some("n0"));
    stage.run(48);
    assert_eq!(by("namespace", &stage.read_meter()), json!({"team": [0, 100, 0]}));
}

#[test]
fn a_new_meter_counts_what_happened_since_the_last_reading() {
    let mut stage = Stage::new(&[8], json!({}));
    let of = |user: &str| labelled(pod(user, 1), json!({"muster.sh/user": user}));
    stage.start_meter(None);
    stage.add([of("stays"), of("goes")]);
    let last = stage.read_meter();
    stage.run(400);
    stage.add([of("comes")]);
    stage.remove("Pod", "goes");
    stage.run(594);
    stage.restart();
    stage.start_meter(Some((&last, 300)));
    let wanted = json!({"stays": [0, 1000, 0], "goes": [0, 300, 0], "comes": [0, 600, 0]});
    assert_eq!(by("user", &stage.read_meter()), wanted);
}
