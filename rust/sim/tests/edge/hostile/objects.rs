//! Scenes whose objects are spoilt, before Muster first sees them and after it has written to them.

use muster_kube::{Door, Request, check_pod, migrate};
use rand::RngExt;
use serde_json::{Value, json};

use super::cap::capped_seeds;
use super::mutation::Mutator;
use super::scenes::{SCENES, expand};
use crate::stage::*;

/// The most that Kubernetes allows in a condition.
const LONGEST_MESSAGE: usize = 32 << 10;
const CHECKPOINT: &str = r#"{"until": 1799999000000, "believedUntil": 1800000000000, "rates": []}"#;

struct Trial {
    stage: Stage,
    mutator: Mutator,
    door: Door,
}

impl Trial {
    fn show(&mut self, object: Value) {
        let text = object.to_string();
        if std::env::var_os("MUSTER_TRACE").is_some() {
            eprintln!("{text:.3000}");
        }
        // The webhook may refuse it.
        _ = self.door.review(text.as_bytes(), self.mutator.one_in(2));
        _ = (object["kind"] == "Pod").then(|| check_pod(text.as_bytes()));
        self.stage.put(object, "MODIFIED");
    }

    fn any(&mut self) -> Value {
        let all: Vec<_> = self.stage.everything().collect();
        let written = all.iter().filter(|it| !it["metadata"]["annotations"].is_null());
        let written: Vec<_> = written.copied().collect();
        let is_any = written.is_empty() || self.mutator.one_in(2);
        (*self.mutator.pick(if is_any { &all } else { &written })).clone()
    }

    fn meddle(&mut self) {
        let mut object = self.any();
        match self.mutator.random.random_range(0..12) {
            0 => self.stage.restart(),
            1 => self.stage.run(*self.mutator.pick(&[10, 70, 700])),
            2 if self.stage.everything().count() > 1 => self.stage.put(object, "DELETED"),
            3 => {
                let status = *self.mutator.pick(&[0, 200, 403, 404, 409, 422, 429, 500]);
                let answer = (status, object);
                self.stage
                    .wrong_answers
                    .extend(vec![answer; self.mutator.random.random_range(1..6)]);
            }
            // Forgery: what Muster wrote on one object, on another.
            4 => {
                let other = self.any();
                let [theirs, own] =
                    [&other, &object].map(|it| it["metadata"]["uid"].as_str().unwrap_or("none"));
                let copied = other["metadata"]["annotations"].to_string().replace(theirs, own);
                self.show(annotated(object, copied.parse().unwrap()));
            }
            5 => {
                let owner = self.any();
                self.show(owned(object, &owner));
            }
            _ => {
                let within: &[&str] = match self.mutator.one_in(2) {
                    true => &["/metadata/annotations"],
                    false if object["kind"] == "Pod" => &["/metadata", "/status"],
                    false => &["/"],
                };
                self.mutator.spoil(&mut object, within);
                self.show(object);
            }
        }
    }

    /// Answering spoils the scheduler, so a new one takes its place.
    fn ask(&mut self) {
        let (mut object, named) = (self.any(), self.any());
        self.mutator.spoil(&mut object, &["/"]);
        if self.mutator.one_in(2) {
            object =
                with(object, json!({"metadata": {"uid": null, "name": "new"}, "status": null}));
        }
        let mut questions = [
            json!({"ask": "overview", "limit": 5, "visible": ["team"]}),
            json!({"ask": "explain", "name": named["metadata"]["name"], "kind": named["kind"], "namespace": "team"}),
            json!({"ask": "what-if", "objects": [object], "drain": self.mutator.one_in(4).then_some("n0").as_slice()}),
            json!({"ask": "forecast", "horizon": 7200, "assumedRuntime": 600}),
        ];
        let last = self.mutator.random.random_range(1..4);
        if self.mutator.one_in(4) {
            self.mutator.spoil(&mut questions[last], &["/"]);
        }
        let (scheduler, now) = self.stage.scheduler();
        scheduler.metrics();
        scheduler.read_meter(now);
        for question in [&questions[0], &questions[last]] {
            let answer = scheduler.answer(now, question.to_string().as_bytes());
            assert!(serde_json::from_slice::<Value>(&answer).unwrap().is_object());
        }
        self.stage.restart();
    }

    /// It comes with a node and a queue of its own. Only a Reservation is meant to keep it out.
    fn assert_bystander_is_bound(&mut self) {
        let stage = &mut self.stage;
        stage.wrong_answers.clear();
        stage.remove("Reservation", "");
        let spare = with(
            node("spare", 0, json!({"spare": "yes"})),
            json!({"status": {"allocatable": {"pods": "1000000"}}}),
        );
        let bystander = labelled(pod("bystander", 0), json!({"muster.sh/queue": "bystanders"}));
        let bystander = with(bystander, json!({"spec": {"nodeSelector": {"spare": "yes"}}}));
        stage.add([queue("bystanders", json!({})), spare, bystander]);
        assert_eq!(stage.nodes_of("bystander"), ["spare"], "{}", stage.why("bystander"));
    }
}

/// No object may steer a request to another path, or make a message too long to be stored.
fn assert_sound(request: &Request) {
    fn longest_message(value: &Value) -> usize {
        let own = value["message"].as_str().map_or(0, str::len);
        let below = value.as_object().into_iter().flat_map(|it| it.values());
        below
            .chain(value.as_array().into_iter().flatten())
            .map(longest_message)
            .fold(own, usize::max)
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-.".contains(it);
    let is_segment = |it: &str| {
        it.chars().all(|it| is_plain(it) || it == '_')
            && it.contains(|it| it != '.')
            && it.len() <= 253
    };
    assert!(path.split('/').skip(1).all(is_segment), "{:.500}", request.path);
    assert!(query.chars().all(|it| is_plain(it) || "=&".contains(it)), "{:.500}", request.path);
    let body = serde_json::from_slice(&request.body).unwrap_or_default();
    assert!(longest_message(&body) <= LONGEST_MESSAGE, "{path}: {:.1000}", body.to_string());
}

fn run(seed: u64) {
    let (scene, mut mutator) = (&SCENES[seed as usize % SCENES.len()], Mutator::new(seed));
    let mut stage = Stage::new(&[], scene.settings.clone());
    for (path, mut answer) in scene.served.clone() {
        mutator.spoil(&mut answer, &["/"]);
        stage.served.insert(path, answer);
    }
    stage.scheduler().0.start_meter(CHECKPOINT).unwrap();
    let [spoilt, meddled] = [(); 2].map(|()| *mutator.pick(&[2, 5, 12]));
    let mut trial = Trial { door: Door::new(&stage.settings.to_string()).unwrap(), stage, mutator };
    for entry in &scene.entries {
        let mut object = expand(entry, &trial.stage);
        if trial.mutator.one_in(spoilt) {
            trial.mutator.spoil(&mut object, &["/"]);
        }
        trial.show(object);
        if trial.mutator.one_in(meddled) {
            trial.meddle();
        }
        trial.stage.run(2);
    }
    for _ in 0..6 {
        trial.meddle();
        trial.stage.run(12);
    }
    // Only some seeds ask, so that the bystander also meets a scheduler that has been through it all.
    if trial.mutator.one_in(2) {
        trial.ask();
        _ = migrate(Value::from_iter(trial.stage.everything().cloned()).to_string().as_bytes());
    }
    trial.assert_bystander_is_bound();
    trial.stage.requests.iter().for_each(assert_sound);
}

#[test]
fn no_object_stops_the_scheduler_or_keeps_a_bystander_waiting() {
    capped_seeds(45, run);
}
