//! The parsers of text that is not an object: watches, lists, settings and checkpoints.

use muster_kube::{Door, Kind, Scheduler, dispatched_kinds};
use muster_sim::default_settings;
use rand::RngExt;
use serde_json::{Value, json};

use super::cap::capped_seeds;
use super::mutation::Mutator;
use super::scenes::SCENES;
use crate::stage::*;

fn listed(settings: &str) -> Option<Scheduler> {
    let mut scheduler = Scheduler::new("muster-system", "test");
    scheduler.configure(settings).ok()?;
    for kind in scheduler.sources().map(|it| it.kind).collect::<Vec<_>>() {
        scheduler.sync(kind, None).unwrap();
    }
    Some(scheduler)
}

fn nodes_known(scheduler: &Scheduler) -> f64 {
    scheduler.metrics().iter().find(|it| it.name == "muster_nodes").unwrap().samples[0].value
}

/// The oracle reads each line as a tree, and stops at the first that is no event.
fn expected(lines: &[u8]) -> Option<Option<String>> {
    let mut version = None;
    for line in String::from_utf8_lossy(lines).lines().filter(|it| !it.trim().is_empty()) {
        let event: Value = line.parse().ok()?;
        let meta = &event["object"].as_object()?.get("metadata").cloned().unwrap_or_default();
        match event["type"].as_str()? {
            "ERROR" => break,
            "ADDED" | "DELETED" | "BOOKMARK" => {
                version = Some(meta["resourceVersion"].as_str().unwrap_or_default().to_owned())
            }
            _ => return None,
        }
    }
    Some(version)
}

#[test]
fn a_damaged_watch_is_refused_or_read_as_a_plain_parser_reads_it() {
    capped_seeds(8, |seed| {
        let (mut mutator, mut scheduler) =
            (Mutator::new(seed), listed(&default_settings().to_string()).unwrap());
        let event = |(version, verb)| {
            let object = with(
                node("né", 8, json!({})),
                json!({"metadata": {"resourceVersion": format!("{version}")}}),
            );
            json!({"type": verb, "object": object}).to_string()
                + ["\n", "\r\n", "\n\n"][version % 3]
        };
        let sound: String =
            ["ADDED", "BOOKMARK", "DELETED", "ERROR"].into_iter().enumerate().map(event).collect();
        for _ in 0..200 {
            let mut lines = mutator.edited(&sound).into_bytes();
            let at = mutator.random.random_range(0..lines.len());
            match mutator.random.random_range(0..4) {
                0 => lines.truncate(at),
                1 => lines[at] = 0xff,
                _ => {}
            }
            let read = scheduler
                .ingest(Kind::Node, &lines)
                .ok()
                .map(|it| it.resource_version.map(String::from));
            assert_eq!(read, expected(&lines), "{}", String::from_utf8_lossy(&lines));
            assert!(
                scheduler.sync(Kind::Node, Some(&lines)).is_err() || expected(&lines).is_none()
            );
        }
        scheduler.sync(Kind::Node, None).unwrap();
        assert_eq!(nodes_known(&scheduler), 0.0, "a list does not undo the damage");
    });
}

#[test]
fn spoilt_settings_and_checkpoints_are_refused_or_used() {
    capped_seeds(40, |seed| {
        let mut mutator = Mutator::new(seed);
        let rate = json!({"queue": "q", "namespace": "team", "user": "", "flavor": "", "gpus": 2});
        let mut checkpoint = json!({"until": 1_799_000_000_000i64, "believedUntil": 1_799_000_900_000i64, "rates": [rate]});
        let mut settings = with(default_settings(), mutator.pick(&*SCENES).settings.clone());
        mutator.spoil(if seed % 4 == 0 { &mut checkpoint } else { &mut settings }, &["/"]);
        let text = if mutator.one_in(4) {
            mutator.edited(&settings.to_string())
        } else {
            settings.to_string()
        };
        let scheduler = listed(&text);
        assert_eq!(
            [Door::new(&text).is_ok(), dispatched_kinds(&text).is_ok()],
            [scheduler.is_some(); 2]
        );
        let Some(mut scheduler) = scheduler else { return };
        _ = scheduler.start_meter(&checkpoint.to_string());
        for (kind, object) in [(Kind::Node, node("n0", 1, json!({}))), (Kind::Pod, pod("p", 1))] {
            scheduler
                .ingest(kind, json!({"type": "ADDED", "object": object}).to_string().as_bytes())
                .unwrap();
        }
        scheduler.read_meter(1_800_000_000_000);
        assert!(
            scheduler.requests(1_800_000_000_000, 32).iter().any(|(_, it)| it.purpose == "bind"),
            "{text}"
        );
    });
}
