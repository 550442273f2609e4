//! People's questions, and the meter.

mod explain;
mod foresight;
mod lists;
mod meter;
mod privacy;
mod what_if;

use serde_json::{Value, json};

use crate::stage::*;

const GPU: &str = "nvidia.com/gpu";

fn guaranteed(name: &str, gpus: u32) -> Value {
    queue(name, json!({"guarantee": {GPU: gpus}}))
}

fn in_queue(object: Value, queue: &str) -> Value {
    labelled(object, json!({"muster.sh/queue": queue}))
}

fn elsewhere(object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": "secret"}}))
}

/// It has no grace period, since the stage gives none.
fn timed(pod: Value, limit: &str) -> Value {
    let pod = with(pod, json!({"spec": {"terminationGracePeriodSeconds": 0}}));
    annotated(pod, json!({"muster.sh/max-runtime": limit}))
}

fn gang(name: &str, count: u32, gpus: u32) -> Vec<Value> {
    pods(name, count, gpus, |pod, _| {
        let pod = labelled(pod, json!({"muster.sh/group": name}));
        annotated(pod, json!({"muster.sh/min-member": count.to_string()}))
    })
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[field]).collect()
}

/// It has these fields, and text has these words.
#[track_caller]
fn assert_has(answer: &Value, wanted: Value) {
    for (field, value) in wanted.as_object().unwrap() {
        match (&answer[field], value) {
            (Value::String(text), Value::String(words)) if words.contains(' ') => {
                assert!(text.contains(words), "{field}: {answer:#}")
            }
            (inner @ Value::Object(_), Value::Object(_)) => assert_has(inner, value.clone()),
            (actual, _) => assert_eq!(actual, value, "{field}: {answer:#}"),
        }
    }
}

impl Stage {
    /// A scheduler that has only just started must say the same.
    #[track_caller]
    fn ask(&mut self, question: Value) -> Value {
        let [live, fresh] = self.answers(&question);
        assert_eq!(live, fresh, "{live:#}\n{fresh:#}");
        live
    }

    #[track_caller]
    fn explain(&mut self, subject: &str) -> Value {
        let (kind, name) = subject.split_once('/').map_or((None, subject), |it| (Some(it.0), it.1));
        self.ask(json!({"ask": "explain", "kind": kind, "name": name, "namespace": "team"}))
    }
}
